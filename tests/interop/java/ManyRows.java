import java.io.IOException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.BufferedMutator;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Creates a table, writes rows out of order, and scans them while it changes rows ahead of the scan. It fails at the
 * first row that is not the next one as it was when the scan opened. Arguments: the way in, and the number of rows.
 */
public final class ManyRows {
  /** A prime, so that stepping by it visits every row of a round number. */
  private static final long STRIDE = 7919;

  private ManyRows() {}

  public static void main(String[] args) throws IOException {
    int rows = Integer.parseInt(args[1]);
    TableName name = TableName.valueOf("many");
    try (Connection connection = Tables.connect(args[0]);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(name)) {
      // The stock client takes one snapshot for each region.
      admin.createTable(TableDescriptorBuilder.newBuilder(Tables.descriptor(name)).setSplitEnabled(false).build());
      try (BufferedMutator mutator = connection.getBufferedMutator(name)) {
        for (long step = 0; step < rows; step++) {
          long row = step * STRIDE % rows;
          mutator.mutate(Tables.put(key(row), "value " + row));
        }
      }
      int seen = 0;
      try (ResultScanner scanner = table.getScanner(new Scan().setCaching(1000))) {
        for (Result result : scanner) {
          String found = Bytes.toString(result.getRow()) + " " + Bytes.toString(result.value());
          if (!found.equals(key(seen) + " value " + seen)) {
            throw new AssertionError("row " + seen + " is " + found);
          }
          if (seen++ == 0) {
            table.put(Tables.put(key(rows - 1), "changed"));
            table.delete(new Delete(Bytes.toBytes(key(rows - 2))));
            table.put(Tables.put(key(rows), "added"));
            admin.flush(name);
          }
        }
      }
      System.out.println(seen + " rows in order");
      try (ResultScanner scanner = table.getScanner(new Scan().withStartRow(Bytes.toBytes(key(rows - 2))))) {
        scanner.forEach(result -> System.out.println(Bytes.toString(result.value())));
      }
    }
  }

  private static String key(long row) {
    return "row" + (1_000_000_000 + row);
  }
}
