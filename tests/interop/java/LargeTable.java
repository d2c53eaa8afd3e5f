import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.BufferedMutator;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Loads random values out of order, or scans them and checks each. Arguments: the way in, "load" or "scan", the number
 * of rows, and the bytes of a value.
 */
public final class LargeTable {
  private static final TableName NAME = TableName.valueOf("large");
  private static final int WRITERS = 4;
  /** A prime, so that stepping by it visits every row of a round number. */
  private static final long STRIDE = 7919;

  private LargeTable() {}

  public static void main(String[] args) throws IOException {
    long rows = Long.parseLong(args[2]);
    int valueBytes = Integer.parseInt(args[3]);
    try (Connection connection = Tables.connect(args[0]);
        Admin admin = connection.getAdmin()) {
      if (args[1].equals("load")) {
        admin.createTable(Tables.descriptor(NAME));
        IntStream.range(0, WRITERS).parallel().forEach(writer -> load(connection, writer, rows, valueBytes));
      } else {
        System.out.println(scan(connection, valueBytes));
      }
    }
  }

  private static void load(Connection connection, int writer, long rows, int valueBytes) {
    try (BufferedMutator mutator = connection.getBufferedMutator(NAME)) {
      for (long step = writer; step < rows; step += WRITERS) {
        long row = step * STRIDE % rows;
        mutator.mutate(new Put(Bytes.toBytes(row)).addColumn(Tables.FAMILY, Tables.COLUMN, value(row, valueBytes)));
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static long scan(Connection connection, int valueBytes) throws IOException {
    long row = 0;
    try (Table table = connection.getTable(NAME);
        ResultScanner scanner = table.getScanner(new Scan())) {
      for (Result result : scanner) {
        if (Bytes.toLong(result.getRow()) != row || !Arrays.equals(result.value(), value(row, valueBytes))) {
          throw new AssertionError("row " + row + " is missing or has another value");
        }
        row++;
      }
    }
    return row;
  }

  private static byte[] value(long row, int bytes) {
    byte[] value = new byte[bytes];
    new SplittableRandom(row).nextBytes(value);
    return value;
  }
}
