import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.apache.hadoop.hbase.HConstants;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.AsyncAdmin;
import org.apache.hadoop.hbase.client.AsyncConnection;
import org.apache.hadoop.hbase.client.AsyncTable;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** Takes a table through its life with each of the two clients, and prints every outcome. Argument: the way in. */
public final class TableCalls {
  private static final TableName NAME = TableName.valueOf("calls");
  private static final TableName MISSING = TableName.valueOf("missing");
  private static final byte[][] SPLITS = {toBytes("c"), toBytes("c,d")};
  private static final TableDescriptor DESCRIPTOR = TableDescriptorBuilder.newBuilder(NAME)
      .setValue("owner", "ada")
      .setColumnFamily(ColumnFamilyDescriptorBuilder.newBuilder(Tables.FAMILY).setMaxVersions(3).build())
      .build();

  private interface Change {
    void make() throws Exception;
  }

  private TableCalls() {}

  public static void main(String[] args) throws Exception {
    try (Connection connection = Tables.connect(args[0]);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(NAME)) {
      create(connection, admin);
      readAndWrite(connection, table);
      flush(connection, admin);
      remove(admin, table);
    }
    try (AsyncConnection connection = ConnectionFactory.createAsyncConnection(Tables.configuration(args[0])).get()) {
      asynchronously(connection.getAdmin(), connection.getTable(NAME));
    }
  }

  private static void create(Connection connection, Admin admin) {
    change("create", () -> admin.createTable(DESCRIPTOR, SPLITS));
    change("create again", () -> admin.createTable(DESCRIPTOR));
    change("create in no namespace", () -> admin.createTable(Tables.descriptor(TableName.valueOf("none:t"))));
    change("create without families", () -> admin.createTable(TableDescriptorBuilder.newBuilder(MISSING).build()));
    Outcome.print("exists", () -> List.of(admin.tableExists(NAME), admin.tableExists(MISSING)));
    Outcome.print("available", () -> admin.isTableAvailable(NAME));
    Outcome.print("list", () -> Arrays.toString(admin.listTableNames(Pattern.compile("cal+s"))));
    Outcome.print("list namespace", () -> List.of(admin.listTableNamesByNamespace("default")).contains(NAME));
    Outcome.print("describe", () -> {
      TableDescriptor found = admin.getDescriptor(NAME);
      return found.getValue("owner") + " " + found.getColumnFamily(Tables.FAMILY).getMaxVersions();
    });
    Outcome.print("describe missing", () -> admin.getDescriptor(MISSING));
    Outcome.print("regions", () ->
        Arrays.stream(connection.getRegionLocator(NAME).getEndKeys()).map(Bytes::toString).toList());
  }

  private static void readAndWrite(Connection connection, Table table) {
    change("put", () -> table.put(Tables.put("a", "1")));
    change("put batch", () -> table.put(List.of(Tables.put("z", "4"), Tables.put("c", "2"), Tables.put("c,d", "3"))));
    change("put no family", () -> table.put(new Put(toBytes("a")).addColumn(toBytes("g"), Tables.COLUMN, toBytes(""))));
    Outcome.print("get batch", () -> show(Arrays.asList(table.get(List.of(get("z"), get("b"), get("a"))))));
    Outcome.print("get missing table", () -> connection.getTable(MISSING).get(get("a")));
    change("delete", () -> table.delete(new Delete(toBytes("z"))));
    Outcome.print("row exists", () -> List.of(table.exists(get("a")), table.exists(get("z"))));
    Outcome.print("scan", () -> scan(table, new Scan().setCaching(1)));
    Outcome.print("scan range", () -> scan(table, new Scan().withStartRow(toBytes("a"), false).setLimit(1)));
  }

  private static void flush(Connection connection, Admin admin) {
    change("flush", () -> admin.flush(NAME));
    change("flush missing", () -> admin.flush(MISSING));
    change("flush by procedure", () -> admin.execProcedure("flush-table-proc", "calls", Map.of()));
    Outcome.print("flush region", () -> {
      RegionInfo region = admin.getRegions(NAME).get(0);
      admin.flushRegion(region.getRegionName());
      var location = connection.getRegionLocator(NAME).getRegionLocation(HConstants.EMPTY_START_ROW);
      return admin.getRegions(location.getServerName()).contains(region);
    });
  }

  private static void remove(Admin admin, Table table) {
    change("delete enabled", () -> admin.deleteTable(NAME));
    change("enable enabled", () -> admin.enableTable(NAME));
    change("disable", () -> admin.disableTable(NAME));
    change("disable again", () -> admin.disableTable(NAME));
    Outcome.print("disabled", () -> admin.isTableDisabled(NAME));
    Outcome.print("get disabled", () -> table.get(get("a")));
    change("enable", () -> admin.enableTable(NAME));
    Outcome.print("scan enabled", () -> scan(table, new Scan()));
    change("drop", () -> {
      admin.disableTable(NAME);
      admin.deleteTable(NAME);
    });
    Outcome.print("get dropped", () -> table.get(get("a")));
  }

  private static void asynchronously(AsyncAdmin admin, AsyncTable<?> table) {
    change("async create", () -> admin.createTable(DESCRIPTOR, SPLITS).get());
    change("async put", () -> table.putAll(List.of(Tables.put("b", "5"), Tables.put("y", "6"))).get());
    change("async flush", () -> admin.flush(NAME).get());
    Outcome.print("async scan", () -> show(table.scanAll(new Scan()).get()));
    change("async drop", () -> admin.disableTable(NAME).thenCompose(done -> admin.deleteTable(NAME)).get());
    Outcome.print("async exists", () -> admin.tableExists(NAME).get());
  }

  private static void change(String name, Change change) {
    Outcome.print(name, () -> {
      change.make();
      return "done";
    });
  }

  private static Get get(String row) {
    return new Get(toBytes(row));
  }

  private static String scan(Table table, Scan scan) throws IOException {
    try (ResultScanner scanner = table.getScanner(scan)) {
      return show(scanner);
    }
  }

  private static String show(Iterable<Result> results) {
    List<String> words = new ArrayList<>();
    for (Result result : results) {
      words.add(result.isEmpty() ? "-" : Bytes.toString(result.getRow()) + ":" + Bytes.toString(result.value()));
    }
    return String.join(" ", words);
  }
}
