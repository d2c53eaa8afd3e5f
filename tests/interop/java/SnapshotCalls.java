import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.regex.Pattern;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.SnapshotDescription;
import org.apache.hadoop.hbase.client.SnapshotType;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/** Makes the Admin's calls about snapshots, and prints how each ends. Argument: the way in. */
public final class SnapshotCalls {
  private static final TableName TABLE = TableName.valueOf("snapshot_calls");
  private static final TableName CLONE = TableName.valueOf("snapshot_calls_clone");
  private static final Pattern OURS = Pattern.compile("calls-.*");

  private interface Change {
    void run() throws Exception;
  }

  private SnapshotCalls() {}

  public static void main(String[] args) throws Exception {
    try (Connection connection = Tables.connect(args[0]); Admin admin = connection.getAdmin()) {
      admin.createTable(Tables.descriptor(TABLE), new byte[][] {Bytes.toBytes("m")});
      put(connection, TABLE, "a", "z");
      print("take", () -> admin.snapshot("calls-1", TABLE));
      print("take again", () -> admin.snapshot("calls-1", TABLE));
      print("take of no table", () -> admin.snapshot("calls-none", TableName.valueOf("none")));
      print("take with a ttl", () -> admin.snapshot("calls-2", TABLE, SnapshotType.SKIPFLUSH, Map.of("TTL", 9000L)));
      Outcome.print("is finished", () -> admin.isSnapshotFinished(new SnapshotDescription("calls-1", TABLE)));
      Outcome.print("is none finished", () -> admin.isSnapshotFinished(new SnapshotDescription("calls-none", TABLE)));

      put(connection, TABLE, "b");
      admin.addColumnFamily(TABLE, ColumnFamilyDescriptorBuilder.of("later"));
      Outcome.print("clone", after(() -> admin.cloneSnapshot("calls-1", CLONE), connection, CLONE));
      print("clone onto a table", () -> admin.cloneSnapshot("calls-1", CLONE));
      print("clone none", () -> admin.cloneSnapshot("calls-none", TableName.valueOf("none")));
      print("clone into no namespace", () -> admin.cloneSnapshot("calls-1", TableName.valueOf("none:t")));
      print("restore while enabled", () -> admin.restoreSnapshot("calls-1"));
      print("restore none", () -> admin.restoreSnapshot("calls-none"));
      admin.disableTable(TABLE);
      print("take while disabled", () -> admin.snapshot("calls-3", TABLE));
      Outcome.print("restore", after(() -> {
        admin.restoreSnapshot("calls-1", true);
        admin.enableTable(TABLE);
      }, connection, TABLE));
      Outcome.print("list", () -> admin.listSnapshots(OURS).stream()
          .map(it -> List.of(it.getName(), it.getTableName(), it.getType(), it.getTtl(), it.getVersion()).toString())
          .sorted().toList());

      drop(admin, TABLE);
      Outcome.print("restore after a drop", after(() -> admin.restoreSnapshot("calls-3"), connection, TABLE));
      print("delete", () -> admin.deleteSnapshot("calls-1"));
      print("delete again", () -> admin.deleteSnapshot("calls-1"));
      Outcome.print("clone after the delete", after(() -> admin.deleteSnapshots(OURS), connection, CLONE));
      Outcome.print("left", () -> admin.listSnapshots(OURS));
      Outcome.print("cleanup", () -> List.of(admin.snapshotCleanupSwitch(false, true), admin.isSnapshotCleanupEnabled(),
          admin.snapshotCleanupSwitch(true, true)));
      drop(admin, TABLE);
      drop(admin, CLONE);
    }
  }

  private static void print(String name, Change change) {
    Outcome.print(name, () -> {
      change.run();
      return "done";
    });
  }

  /** What the table is like after a change. */
  private static Callable<Object> after(Change change, Connection connection, TableName name) {
    return () -> {
      change.run();
      StringBuilder rows = new StringBuilder();
      try (Table table = connection.getTable(name); ResultScanner scanner = table.getScanner(new Scan())) {
        for (Result row : scanner) rows.append(Bytes.toString(row.getRow()));
        return "rows " + rows + ", " + table.getDescriptor().getColumnFamilyCount() + " families, "
            + table.getRegionLocator().getStartKeys().length + " regions";
      }
    };
  }

  private static void put(Connection connection, TableName name, String... rows) throws IOException {
    try (Table table = connection.getTable(name)) {
      for (String row : rows) table.put(Tables.put(row, row));
    }
  }

  private static void drop(Admin admin, TableName name) throws IOException {
    admin.disableTable(name);
    admin.deleteTable(name);
  }
}
