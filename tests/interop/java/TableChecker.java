import java.io.IOException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Prints the name of each table, having read from it, and the key of each row that TableWriters left, having checked
 * its value. Argument: the way in.
 */
public final class TableChecker {
  private TableChecker() {}

  public static void main(String[] args) throws IOException {
    try (Connection connection = Tables.connect(args[0])) {
      for (TableName name : connection.getAdmin().listTableNames()) {
        connection.getTable(name).get(new Get(Tables.COLUMN));
        System.out.println(name);
      }
      for (Result result : connection.getTable(TableWriters.NAME).getScanner(new Scan())) {
        String row = Bytes.toString(result.getRow());
        if (!Bytes.toString(result.value()).equals(row.repeat(TableWriters.REPEATS))) {
          throw new AssertionError("row " + row + " has the wrong value");
        }
        System.out.println(row);
      }
    }
  }
}
