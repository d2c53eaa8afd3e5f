import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HColumnDescriptor;
import org.apache.hadoop.hbase.HTableDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * OldClient ZOOKEEPER calls|old-lost|old-expiry LEASE_MILLIS: the HBase 1.2 client makes its usual calls, loses two
 * replies of a scan, or lets its lease end.
 */
public final class OldClient {
  private static final byte[] FAMILY = ScanTally.FAMILY;
  private static final byte[] COLUMN = Bytes.toBytes("q");

  private OldClient() {}

  public static void main(String[] arguments) throws IOException, InterruptedException {
    Configuration configuration = HBaseConfiguration.create();
    String[] zookeeper = arguments[0].split(":");
    configuration.set("hbase.zookeeper.quorum", zookeeper[0]);
    configuration.set("hbase.zookeeper.property.clientPort", zookeeper[1]);
    TableName name = TableName.valueOf(arguments[1]);
    boolean makesCalls = arguments[1].equals("calls");
    try (Connection connection = ConnectionFactory.createConnection(configuration);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(name)) {
      HTableDescriptor descriptor = new HTableDescriptor(name).addFamily(new HColumnDescriptor(FAMILY));
      admin.createTable(descriptor, makesCalls ? new byte[][] {bytes("c")} : null);
      if (makesCalls) {
        calls(admin, table);
      } else {
        table.put(ScanTally.puts(ScanTally.OLD));
        String outcome = arguments[1].equals("old-lost")
            ? loseTwoReplies(new Configuration(configuration), name)
            : outlastLease(table, Long.parseLong(arguments[2]));
        System.out.println(name + "=" + outcome);
        LossySockets.checkSpent();
      }
    }
  }

  private static void calls(Admin admin, Table table) throws IOException {
    System.out.println("exists=" + admin.tableExists(table.getName()));
    System.out.println("describe=" + table.getTableDescriptor().getColumnFamilies()[0].getNameAsString());
    table.put(put("a", "1"));
    table.put(List.of(put("b", "2"), put("c", "3"), put("cc", "4"), put("e", "5").addColumn(FAMILY, FAMILY, COLUMN)));
    System.out.println("get=" + shown(List.of(table.get(new Get(bytes("a"))))));
    System.out.println("get batch=" + shown(List.of(table.get(List.of(new Get(bytes("c")), new Get(bytes("b")))))));
    Get closest = new Get(bytes("d")).setClosestRowBefore(true).addFamily(FAMILY);
    System.out.println("closest=" + shown(List.of(table.get(closest))));
    table.delete(new Delete(bytes("b")));
    System.out.println("check and put=" + table.checkAndPut(bytes("a"), FAMILY, COLUMN, bytes("1"), put("a", "6")));
    Append append = new Append(bytes("a")).add(FAMILY, COLUMN, bytes("7"));
    System.out.println("append=" + shown(List.of(table.append(append))));
    System.out.println("scan=" + scanned(table, new Scan().setCaching(1)));
    System.out.println("scan in parts=" + scanned(table, new Scan().setMaxResultSize(1)));
    System.out.println("small scan=" + scanned(table, new Scan().setSmall(true).setMaxResultSize(1)));
    System.out.println("reversed=" + scanned(table, new Scan().setReversed(true)));
    System.out.println("prefix=" + scanned(table, new Scan().setFilter(new PrefixFilter(bytes("c")))));
    System.out.println("increment=" + table.incrementColumnValue(bytes("n"), FAMILY, COLUMN, 8));
  }

  private static String loseTwoReplies(Configuration configuration, TableName name) {
    configuration.set(LossySockets.SETTING, LossySockets.class.getName());
    configuration.setInt("hbase.rpc.timeout", 1000);
    ScanTally tally = new ScanTally();
    try (Connection connection = ConnectionFactory.createConnection(configuration);
        Table table = connection.getTable(name);
        ResultScanner scanner = table.getScanner(new Scan().setCaching(ScanTally.CACHING))) {
      for (Result result = scanner.next(); result != null; result = scanner.next()) {
        if (tally.add(result)) {
          LossySockets.TO_LOSE.set(2);
        }
      }
      return tally.toString();
    } catch (IOException error) {
      return ScanTally.failure(error);
    }
  }

  private static String outlastLease(Table table, long leaseMillis) throws InterruptedException {
    ScanTally tally = new ScanTally();
    try (ResultScanner scanner = table.getScanner(new Scan().setCaching(ScanTally.CACHING))) {
      for (Result result = scanner.next(); result != null; result = scanner.next()) {
        if (tally.add(result)) {
          table.put(ScanTally.puts("new"));
          Thread.sleep(leaseMillis + 1500);
        }
      }
      return tally.toString();
    } catch (IOException error) {
      return ScanTally.failure(error);
    }
  }

  private static byte[] bytes(String text) {
    return Bytes.toBytes(text);
  }

  private static Put put(String row, String value) {
    return new Put(bytes(row)).addColumn(FAMILY, COLUMN, bytes(value));
  }

  private static String scanned(Table table, Scan scan) throws IOException {
    try (ResultScanner scanner = table.getScanner(scan)) {
      return shown(scanner);
    }
  }

  private static String shown(Iterable<Result> results) {
    List<String> rows = new ArrayList<>();
    for (Result result : results) {
      StringBuilder row = new StringBuilder(Bytes.toString(result.getRow()));
      for (Cell cell : result.rawCells()) {
        row.append(':').append(Bytes.toString(CellUtil.cloneValue(cell)));
      }
      rows.add(row.toString());
    }
    return String.join(" ", rows);
  }
}
