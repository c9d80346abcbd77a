import java.nio.file.Files;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.functions.sink.legacy.RichSinkFunction;

/**
 * Times one auction query at parallelism 2, with state on the heap and exactly-once checkpoints to disk.
 * Half the events are run first to warm up. Arguments: QUERY EVENTS.
 */
public final class Auctions {
  private static final AtomicLong rows = new AtomicLong();
  private static final AtomicLong checksum = new AtomicLong();

  /** Counts rows, and adds up their hashes. */
  static final class Digest extends RichSinkFunction<Tuple3<Long, Long, Long>> {
    private long count;
    private long sum;

    @Override
    public void invoke(Tuple3<Long, Long, Long> row, Context context) {
      count++;
      sum += Event.mix(row.f0 ^ Event.mix(row.f1 ^ Event.mix(row.f2)));
    }

    @Override
    public void close() {
      rows.addAndGet(count);
      checksum.addAndGet(sum);
    }
  }

  /** Returns the job's own seconds, without planning and the start of the cluster. */
  private static double run(String query, long n) throws Exception {
    var environment = Local.environment(2, Map.of(
        "execution.checkpointing.mode", "EXACTLY_ONCE",
        "execution.checkpointing.dir", Files.createTempDirectory("checkpoints").toUri().toString(),
        "state.backend.type", "hashmap",
        "taskmanager.memory.managed.size", "512mb"));
    // Each of the two readers has half of the range, which is turned into every other event.
    var events = environment.fromSequence(0, n - 1)
        .map(i -> Event.generate(i < n / 2 ? 2 * i : 2 * (i - n / 2) + 1), Types.POJO(Event.class))
        .assignTimestampsAndWatermarks(
            WatermarkStrategy.<Event>forMonotonousTimestamps().withTimestampAssigner((e, earlier) -> e.ms));
    Queries.wire(query, events).addSink(new Digest());
    rows.set(0);
    checksum.set(0);
    return environment.execute().getNetRuntime() / 1e3;
  }

  public static void main(String[] args) throws Exception {
    String query = args[0];
    long n = Long.parseLong(args[1]);
    run(query, n / 4 * 2);
    double cpuBefore = Local.cpuSeconds();
    double seconds = run(query, n);
    System.out.printf(Locale.ROOT,
        "{\"peer\":\"flink\",\"workload\":\"%s\",\"roots_per_s\":%.0f,\"cpu_s_per_mroot\":%.3f,\"rss_mb\":%d,"
            + "\"events\":%d,\"rows\":%d,\"checksum\":\"%016x\"}%n",
        query, n / seconds, (Local.cpuSeconds() - cpuBefore) / n * 1e6, Local.peakMegabytes(),
        n, rows.get(), checksum.get());
    System.exit(0);
  }
}
