import java.util.List;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.util.Bytes;

/** Draws from the few rows, columns, times and values that a round uses, so that its calls keep meeting. */
final class Dice {
  static final List<String> FAMILIES = List.of("e", "f", "g");
  static final List<String> ROWS =
      List.of("a0", "a00", "a01", "a1", "a2", "b0", "b1", "b1\\x00", "b2", "b\\xFF", "c0", "c1", "c2", "\\xFF\\xFF");
  static final String SPLIT_ROW = "b1";
  /** Always holds a long. */
  static final String COUNTER = "n";
  private static final List<String> QUALIFIERS = List.of("p", "p1", "pq", "q", "r", COUNTER);

  static final int HOUR_MILLIS = 3_600_000;
  private static final long START = System.currentTimeMillis();
  /** Times are counted in slots. The first few lie hours back, where a family's TTL of one hour has run out. */
  static final int PAST_SLOTS = 3;
  static final int SLOTS = 9;
  private static final long PAST = START - 5L * HOUR_MILLIS;
  /** An increment of a cell from the future is stamped one later, whatever the server's clock says. */
  private static final long FUTURE = START + 24L * HOUR_MILLIS;

  private final SplittableRandom random;
  /** Whether the empty qualifier is used. Such a round has no filters, and deletes no family. */
  final boolean emptyQualifier;

  Dice(long seed, boolean emptyQualifier) {
    this.random = new SplittableRandom(seed);
    this.emptyQualifier = emptyQualifier;
  }

  int below(int bound) {
    return random.nextInt(bound);
  }

  boolean oneIn(int times) {
    return below(times) == 0;
  }

  <T> T of(List<T> choices) {
    return choices.get(below(choices.size()));
  }

  <T> List<T> upTo(int most, Supplier<T> draw) {
    return Stream.generate(draw).limit(1 + below(most)).toList();
  }

  String row() {
    return of(ROWS);
  }

  /** A row, or a key between rows. */
  String bound() {
    return oneIn(3) ? of(List.of("0", "a", "a0\\x00", "a3", "b", "b11", "c", "d")) : row();
  }

  String family() {
    return of(FAMILIES);
  }

  String qualifier() {
    return emptyQualifier && oneIn(4) ? "" : of(QUALIFIERS);
  }

  String value(String qualifier) {
    return qualifier.equals(COUNTER) ? number() : of(List.of("", "x", "x1", "xy", "Xz", "y", "y2", "\\xFE"));
  }

  String number() {
    return Bytes.toStringBinary(Bytes.toBytes((long) below(8) - 2));
  }

  long time() {
    return time(below(SLOTS));
  }

  long futureTime() {
    return time(PAST_SLOTS + below(SLOTS - PAST_SLOTS));
  }

  /** From inclusive, to exclusive. It may be empty. */
  long[] timeRange(int firstSlot) {
    int from = firstSlot + below(SLOTS - firstSlot);
    return new long[] {time(from), oneIn(3) ? Long.MAX_VALUE : time(from + below(SLOTS))};
  }

  static long time(int slot) {
    return (slot < PAST_SLOTS ? PAST : FUTURE) + 2L * slot;
  }

  /** The same in every run. The two servers' own timestamps differ, so all of those are "now". */
  static String shown(long time) {
    if (time == Long.MAX_VALUE) {
      return "latest";
    }
    return time >= FUTURE ? "t" + (time - FUTURE) : time < START ? "t" + (time - PAST) : "now";
  }

  static String shown(long[] range) {
    return shown(range[0]) + ".." + shown(range[1]);
  }

  static byte[] bytes(String escaped) {
    return Bytes.toBytesBinary(escaped);
  }
}
