/** A new person, a new auction or a bid, as bench/internal/auction/events.go defines them. */
public final class Event {
  static final int PERSON = 0;
  static final int AUCTION = 1;
  static final int BID = 2;
  static final String[] PLACES = {"Oregon", "Idaho", "California", "Arizona", "Wyoming", "Washington"};

  private static final long FIRST_MILLI = 1_700_000_000_000L;
  private static final int EVENTS_PER_MILLI = 100;
  private static final int EVENTS_PER_ROUND = 50;
  private static final int AUCTIONS_PER_ROUND = 3;

  public int kind;
  public int category;
  public long id;
  public long who;
  public long price;
  public long ms;
  public String place;

  /** The SplitMix64 hash. */
  static long mix(long x) {
    x += 0x9E3779B97F4A7C15L;
    x = (x ^ x >>> 30) * 0xBF58476D1CE4E5B9L;
    x = (x ^ x >>> 27) * 0x94D049BB133111EBL;
    return x ^ x >>> 31;
  }

  /** Returns event n. */
  static Event generate(long n) {
    long random = mix(n);
    long forWho = random & 0xFFFF;
    long forAuction = random >>> 16 & 0xFFFF;
    long forRest = random >>> 32;
    long round = n / EVENTS_PER_ROUND;
    long slot = n % EVENTS_PER_ROUND;
    long newestAuction = (round + 1) * AUCTIONS_PER_ROUND - 1;

    Event e = new Event();
    e.category = (int) (10 + forRest % 5);
    e.who = forWho % 4 != 0 ? round / 100 * 100 : Math.max(0, round - forWho / 4 % 1000);
    e.price = 100 + forRest % 1_000_000;
    e.ms = FIRST_MILLI + n / EVENTS_PER_MILLI;
    e.place = PLACES[(int) (forRest % 6)];
    if (slot == 0) {
      e.kind = PERSON;
      e.id = round;
    } else if (slot <= AUCTIONS_PER_ROUND) {
      e.kind = AUCTION;
      e.id = round * AUCTIONS_PER_ROUND + slot - 1;
    } else {
      e.kind = BID;
      e.id = forAuction % 2 != 0 ? newestAuction / 100 * 100 : Math.max(0, newestAuction - forAuction / 2 % 100);
    }
    return e;
  }
}
