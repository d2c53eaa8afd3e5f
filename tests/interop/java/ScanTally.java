import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.RetriesExhaustedException;
import org.apache.hadoop.hbase.util.Bytes;

/** The rows of a scan that meets a fault, and what the application got of them. It suits every client. */
final class ScanTally {
  static final byte[] FAMILY = Bytes.toBytes("f");
  static final int ROWS = 2000;
  static final int CACHING = 115;
  /** The fault comes between two batches. */
  static final int BEFORE_FAULT = 3 * CACHING;
  static final String OLD = "old";

  private final Set<String> seen = new HashSet<>();
  private int rows;
  private int newer;

  static byte[] row(int number) {
    return Bytes.toBytes(String.format(Locale.ROOT, "row%04d", number));
  }

  static List<Put> puts(String value) {
    List<Put> puts = new ArrayList<>();
    for (int number = 0; number < ROWS; number++) {
      puts.add(new Put(row(number)).addColumn(FAMILY, Bytes.toBytes("q"), Bytes.toBytes(value)));
    }
    return puts;
  }

  /** Says whether it is time for the fault. */
  boolean add(Result result) {
    seen.add(Bytes.toString(result.getRow()));
    newer += Bytes.toString(result.value()).equals(OLD) ? 0 : 1;
    return ++rows == BEFORE_FAULT;
  }

  static String failure(Throwable error) {
    boolean wraps = error instanceof RetriesExhaustedException && error.getCause() != null;
    Throwable telling = wraps ? error.getCause() : error;
    return "error: " + String.valueOf(telling.getMessage()).lines().findFirst().orElse("");
  }

  @Override
  public String toString() {
    return String.format(Locale.ROOT, "%,d rows", rows)
        + (rows > seen.size() ? String.format(Locale.ROOT, ", %,d of them repeats", rows - seen.size()) : "")
        + (newer > 0 ? String.format(Locale.ROOT, ", %,d of them from after the snapshot", newer) : "");
  }
}
