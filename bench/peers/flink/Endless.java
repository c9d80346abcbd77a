import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.util.IteratorSourceReader;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.legacy.RichSinkFunction;
import org.apache.flink.util.Collector;
import org.apache.flink.util.NumberSequenceIterator;

/**
 * Times wordcount, chain or chain-unchained after a warm-up, and checks that the counts add up. The source's offsets
 * are checkpointed, at least once, and the counts are not. Arguments: WORKLOAD MILLISECONDS. The text of wordcount
 * comes on standard input. The parallelism and the size of network segments were tuned on two cores.
 */
public final class Endless {
  private static final long WARM_UP_MILLIS = 10_000;
  private static final byte[] PAYLOAD = "0123456789".repeat(10).getBytes(StandardCharsets.US_ASCII);

  private static final AtomicLong emitted = new AtomicLong();
  private static final AtomicLong sunk = new AtomicLong();
  private static final AtomicLong lastCheckpoint = new AtomicLong();
  private static final Map<String, Long> wordsRead = new ConcurrentHashMap<>();
  private static final Map<String, Long> wordsCounted = new ConcurrentHashMap<>();
  private static volatile boolean stopped;
  private static String[] lines;

  /** A checkpointed sequence of offsets, which ends when it is stopped. */
  static final class Offsets extends NumberSequenceSource {
    Offsets() {
      super(0, Long.MAX_VALUE - 1);
    }

    @Override
    public SourceReader<Long, NumberSequenceSplit> createReader(SourceReaderContext context) {
      return new IteratorSourceReader<Long, NumberSequenceIterator, NumberSequenceSplit>(context) {
        @Override
        public InputStatus pollNext(ReaderOutput<Long> out) {
          return stopped ? InputStatus.END_OF_INPUT : super.pollNext(out);
        }
      };
    }
  }

  static final class Payloads extends RichMapFunction<Long, byte[]> {
    private long count;

    @Override
    public byte[] map(Long offset) {
      count++;
      return PAYLOAD;
    }

    @Override
    public void close() {
      emitted.addAndGet(count);
    }
  }

  /** Emits the runs of characters above the ASCII space, in the line at an offset of the looped text. */
  static final class Split extends RichFlatMapFunction<Long, String> {
    private final long[] reads = new long[lines.length];

    @Override
    public void flatMap(Long offset, Collector<String> out) {
      int index = (int) (offset % lines.length);
      reads[index]++;
      String line = lines[index];
      for (int i = 0; i < line.length(); i++) {
        int start = i;
        while (i < line.length() && line.charAt(i) > ' ') {
          i++;
        }
        if (i > start) {
          out.collect(line.substring(start, i));
        }
      }
    }

    @Override
    public void close() {
      for (int i = 0; i < lines.length && reads[i] > 0; i++) {
        for (String word : words(lines[i])) {
          wordsRead.merge(word, reads[i], Long::sum);
        }
      }
    }
  }

  static class Sink<T> extends RichSinkFunction<T> implements CheckpointListener {
    private static final int REPORT_EVERY = 1024;
    private long count;

    @Override
    public void invoke(T value, Context context) {
      count++;
      if (count % REPORT_EVERY == 0) {
        sunk.addAndGet(REPORT_EVERY);
      }
    }

    @Override
    public void notifyCheckpointComplete(long id) {
      lastCheckpoint.set(id);
    }

    @Override
    public void close() {
      sunk.addAndGet(count % REPORT_EVERY);
    }
  }

  static final class Count extends Sink<String> {
    private final HashMap<String, long[]> counts = new HashMap<>();

    @Override
    public void invoke(String word, Context context) {
      counts.computeIfAbsent(word, w -> new long[1])[0]++;
      super.invoke(word, context);
    }

    @Override
    public void close() {
      counts.forEach((word, count) -> wordsCounted.merge(word, count[0], Long::sum));
    }
  }

  private static List<String> words(String line) {
    return Arrays.stream(line.split("[\\x00- ]+")).filter(word -> !word.isEmpty()).toList();
  }

  private static DataStream<Long> offsets(int parallelism, String segmentSize) {
    var environment = Local.environment(parallelism, Map.of(
        "execution.checkpointing.mode", "AT_LEAST_ONCE",
        "taskmanager.memory.segment-size", segmentSize));
    return environment.fromSource(new Offsets(), WatermarkStrategy.noWatermarks(), "source");
  }

  /** The source and the split are chained, and each word is sent to one of two counters. */
  private static StreamExecutionEnvironment wordcount() {
    var offsets = offsets(1, "32kb");
    offsets.flatMap(new Split())
        .partitionCustom((String word, int counters) -> (word.hashCode() * 0x9E3779B1) >>> 31, word -> word)
        .addSink(new Count())
        .setParallelism(2);
    return offsets.getExecutionEnvironment();
  }

  /** Chained, all steps share a thread. Unchained, each payload is serialised twice. */
  private static StreamExecutionEnvironment chain(boolean chained) {
    var pass = offsets(2, "256kb").map(new Payloads()).map(payload -> payload);
    if (!chained) {
      pass.disableChaining();
    }
    pass.addSink(new Sink<>());
    return pass.getExecutionEnvironment();
  }

  public static void main(String[] args) throws Exception {
    String workload = args[0];
    lines = new String(System.in.readAllBytes(), StandardCharsets.ISO_8859_1).split("\n", -1);
    double sunkPerMessage = workload.equals("wordcount")
        ? Arrays.stream(lines).mapToInt(line -> words(line).size()).average().orElseThrow()
        : 1;
    var environment = switch (workload) {
      case "wordcount" -> wordcount();
      case "chain" -> chain(true);
      case "chain-unchained" -> chain(false);
      default -> throw new IllegalArgumentException("there is no workload " + workload);
    };
    var job = environment.executeAsync().getJobExecutionResult();
    while (sunk.get() == 0 && !job.isDone()) {
      Thread.sleep(50);
    }
    Thread.sleep(WARM_UP_MILLIS);

    long began = System.nanoTime();
    long sunkBefore = sunk.get();
    double cpuBefore = Local.cpuSeconds();
    Thread.sleep(Long.parseLong(args[1]));
    double seconds = (System.nanoTime() - began) / 1e9;
    double messages = (sunk.get() - sunkBefore) / sunkPerMessage;
    double cpuSeconds = Local.cpuSeconds() - cpuBefore;
    long peakMegabytes = Local.peakMegabytes();

    stopped = true;
    job.get(30, TimeUnit.SECONDS);
    boolean addsUp = workload.equals("wordcount") ? wordsRead.equals(wordsCounted) : emitted.get() == sunk.get();
    if (messages == 0 || lastCheckpoint.get() == 0 || !addsUp) {
      System.err.println("the counts do not add up, or no checkpoint has completed");
      System.exit(1);
    }
    System.out.printf(Locale.ROOT,
        "{\"peer\":\"flink\",\"workload\":\"%s\",\"roots_per_s\":%.0f,\"cpu_s_per_mroot\":%.3f,\"rss_mb\":%d}%n",
        workload, messages / seconds, cpuSeconds / messages * 1e6, peakMegabytes);
    System.exit(0);
  }
}
