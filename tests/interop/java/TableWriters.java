import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Changes tables in several ways at once, until the cluster fails, and prints "KIND NAME" after each acknowledgement.
 * Each row's value is its key, repeated. Argument: the way in.
 */
public final class TableWriters {
  static final TableName NAME = TableName.valueOf("crash");
  static final int REPEATS = 20;

  /** Each writer stops here if nothing stops it sooner. */
  private static final int STEPS = 20_000;

  private interface Step {
    /** Gives the names of what was acknowledged. */
    List<String> take(Table table, String name) throws IOException;
  }

  private TableWriters() {}

  public static void main(String[] args) throws IOException {
    Connection connection = Tables.connect(args[0]);
    Admin admin = connection.getAdmin();
    admin.createTable(Tables.descriptor(NAME), new byte[][] {{'3'}, {'6'}});
    start(connection, "put", (table, row) -> {
      table.put(put(row));
      return List.of(row);
    });
    start(connection, "batch", (table, name) -> {
      List<String> rows = new ArrayList<>();
      for (int index = 0; index < 50; index++) {
        rows.add(index % 10 + name + index);
      }
      table.put(rows.stream().map(TableWriters::put).toList());
      return rows;
    });
    start(connection, "delete", (table, row) -> {
      table.put(put(row));
      table.delete(new Delete(Bytes.toBytes(row)));
      return List.of(row);
    });
    start(connection, "create", (table, name) -> {
      admin.flush(NAME);
      admin.createTable(Tables.descriptor(TableName.valueOf(name)));
      return List.of(name);
    });
  }

  private static Put put(String row) {
    return Tables.put(row, row.repeat(REPEATS));
  }

  private static void start(Connection connection, String kind, Step step) {
    new Thread(() -> {
      try (Table table = connection.getTable(NAME)) {
        for (int count = 0; count < STEPS; count++) {
          step.take(table, count + kind).forEach(name -> System.out.println(kind + " " + name));
        }
      } catch (IOException failure) {
        System.err.println("a writer stopped: " + failure);
      }
    }).start();
  }
}
