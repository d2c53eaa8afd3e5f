import java.io.IOException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/** Opens so many scanners, reads two rows of each, and keeps them open until its input ends. */
public final class OpenScanners {
  private OpenScanners() {}

  public static void main(String[] args) throws IOException {
    TableName name = TableName.valueOf("scanned");
    try (Connection connection = Tables.connect(args[0]); Table table = connection.getTable(name)) {
      connection.getAdmin().createTable(Tables.descriptor(name));
      for (String row : "a b c d".split(" ")) {
        table.put(Tables.put(row, row));
      }
      for (int count = Integer.parseInt(args[1]); count > 0; count--) {
        table.getScanner(new Scan().setCaching(1)).next(2);
      }
      System.out.println("open");
      System.in.read();
    }
  }
}
