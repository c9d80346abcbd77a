import java.io.Serializable;
import java.time.Duration;
import java.util.Arrays;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.util.Collector;

/**
 * The auction queries, each in the faster of its DataStream and SQL forms. That is SQL for q5 and q7,
 * where the planner slices the windows and aggregates before the shuffle.
 */
final class Queries {
  private static final Duration TEN_SECONDS = Duration.ofSeconds(10);
  private static final TypeInformation<Tuple3<Long, Long, Long>> ROW = Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);

  private static final String HOT_AUCTIONS = """
      SELECT 1000 * UNIX_TIMESTAMP(CAST(window_end AS STRING)), MAX(n), CAST(0 AS BIGINT)
      FROM (
        SELECT window_start, window_end, COUNT(*) AS n
        FROM HOP(TABLE bids, DESCRIPTOR(t), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
        GROUP BY window_start, window_end, id)
      GROUP BY window_start, window_end""";

  private static final String HIGHEST_BID = """
      SELECT 1000 * UNIX_TIMESTAMP(CAST(window_end AS STRING)), MAX(price), CAST(0 AS BIGINT)
      FROM TUMBLE(TABLE bids, DESCRIPTOR(t), INTERVAL '10' SECOND)
      GROUP BY window_start, window_end""";

  private Queries() {}

  static DataStream<Tuple3<Long, Long, Long>> wire(String query, DataStream<Event> events) {
    return switch (query) {
      case "q2" -> only(Event.BID, events)
          .filter(e -> e.id % 123 == 0)
          .map(e -> row(e.id, e.price, 0), ROW);
      case "q3" -> events
          .filter(e -> e.kind == Event.AUCTION ? e.category == 10 : e.kind == Event.PERSON && isLocal(e.place))
          .keyBy(e -> e.kind == Event.PERSON ? e.id : e.who, Types.LONG)
          .process(new Sellers());
      case "q5" -> sql(HOT_AUCTIONS, only(Event.BID, events));
      case "q7" -> sql(HIGHEST_BID, only(Event.BID, events));
      case "q8" -> only(Event.PERSON, events)
          .join(only(Event.AUCTION, events))
          .where(e -> e.id, Types.LONG)
          .equalTo(e -> e.who, Types.LONG)
          .window(TumblingEventTimeWindows.of(TEN_SECONDS))
          .apply((Event person, Event auction) -> row(person.id, auction.id, 0), ROW);
      case "q11" -> only(Event.BID, events)
          .keyBy(e -> e.who, Types.LONG)
          .window(EventTimeSessionWindows.withGap(TEN_SECONDS))
          .aggregate(new Totals(), new Close((who, window, totals) -> row(who, window.getStart(), totals[0])));
      case "q17" -> only(Event.BID, events)
          .keyBy(e -> e.id, Types.LONG)
          .window(TumblingEventTimeWindows.of(Duration.ofDays(1)))
          .aggregate(new Totals(), new Close((id, window, totals) -> row(id, totals[0], totals[1])));
      default -> throw new IllegalArgumentException("there is no query " + query);
    };
  }

  private static DataStream<Event> only(int kind, DataStream<Event> events) {
    return events.filter(e -> e.kind == kind);
  }

  private static boolean isLocal(String place) {
    return Arrays.asList(Event.PLACES).indexOf(place) < 3;
  }

  private static Tuple3<Long, Long, Long> row(long a, long b, long c) {
    return Tuple3.of(a, b, c);
  }

  private static DataStream<Tuple3<Long, Long, Long>> sql(String query, DataStream<Event> bids) {
    var tables = StreamTableEnvironment.create(bids.getExecutionEnvironment());
    tables.getConfig().set("table.local-time-zone", "UTC").set("table.optimizer.agg-phase-strategy", "TWO_PHASE");
    Schema schema = Schema.newBuilder()
        .columnByMetadata("t", DataTypes.TIMESTAMP_LTZ(3), "rowtime")
        .watermark("t", "SOURCE_WATERMARK()")
        .build();
    tables.createTemporaryView("bids", bids, schema);
    return tables.toDataStream(tables.sqlQuery(query))
        .map(r -> row(r.<Long>getFieldAs(0), r.<Long>getFieldAs(1), r.<Long>getFieldAs(2)), ROW);
  }

  /** Folds bids into their number and the sum of their prices. */
  static final class Totals implements AggregateFunction<Event, long[], long[]> {
    @Override
    public long[] createAccumulator() {
      return new long[2];
    }

    @Override
    public long[] add(Event bid, long[] totals) {
      totals[0]++;
      totals[1] += bid.price;
      return totals;
    }

    @Override
    public long[] merge(long[] a, long[] b) {
      return new long[] {a[0] + b[0], a[1] + b[1]};
    }

    @Override
    public long[] getResult(long[] totals) {
      return totals;
    }
  }

  interface RowMaker extends Serializable {
    Tuple3<Long, Long, Long> make(long key, TimeWindow window, long[] totals);
  }

  /** Gives the row of a window that has closed. */
  static final class Close extends ProcessWindowFunction<long[], Tuple3<Long, Long, Long>, Long, TimeWindow> {
    private final RowMaker maker;

    Close(RowMaker maker) {
      this.maker = maker;
    }

    @Override
    public void process(Long key, Context context, Iterable<long[]> totals, Collector<Tuple3<Long, Long, Long>> out) {
      out.collect(maker.make(key, context.window(), totals.iterator().next()));
    }
  }

  /** Joins a person to the auctions that they open, whichever comes first. */
  static final class Sellers extends KeyedProcessFunction<Long, Event, Tuple3<Long, Long, Long>> {
    private transient ValueState<Boolean> known;
    private transient ListState<Long> waiting;

    @Override
    public void open(OpenContext context) {
      known = getRuntimeContext().getState(new ValueStateDescriptor<>("known", Types.BOOLEAN));
      waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.LONG));
    }

    @Override
    public void processElement(Event e, Context context, Collector<Tuple3<Long, Long, Long>> out) throws Exception {
      if (e.kind == Event.PERSON) {
        known.update(true);
        for (long auction : waiting.get()) {
          out.collect(row(e.id, auction, 0));
        }
        waiting.clear();
      } else if (known.value() != null) {
        out.collect(row(e.who, e.id, 0));
      } else {
        waiting.add(e.id);
      }
    }
  }
}
