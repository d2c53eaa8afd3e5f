import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/** OneBatch WAY ROWS: writes small rows in one call of put, and counts those that come back right. */
public final class OneBatch {
  private OneBatch() {}

  public static void main(String[] arguments) throws IOException {
    TableName name = TableName.valueOf("one-batch");
    Configuration configuration = Tables.configuration(arguments[0]);
    // A debug build on a busy machine may need more than the usual minute.
    configuration.setInt("hbase.rpc.timeout", 280_000);
    try (Connection connection = ConnectionFactory.createConnection(configuration);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(name)) {
      admin.createTable(Tables.descriptor(name));
      List<Put> puts = new ArrayList<>();
      for (int row = 0; row < Integer.parseInt(arguments[1]); row++) {
        puts.add(Tables.put(Integer.toString(row), Integer.toString(row)));
      }
      table.put(puts);
      int rows = 0;
      try (ResultScanner scanner = table.getScanner(new Scan())) {
        for (Result result : scanner) {
          rows += Bytes.equals(result.getRow(), result.value()) ? 1 : 0;
        }
      }
      System.out.println(rows + " rows");
    }
  }
}
