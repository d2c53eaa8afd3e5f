import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.RetriesExhaustedWithDetailsException;
import org.apache.hadoop.hbase.client.RowMutations;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/** Makes everyday calls on rows and prints how each ended. Arguments: the way in, and "codec" or "inline". */
public final class RowCalls {
  private static final int LEASE_MILLIS = 2000;

  private RowCalls() {}

  public static void main(String[] args) throws Exception {
    Configuration settings = Tables.configuration(args[0]);
    if (args[1].equals("inline")) {
      settings.set("hbase.client.default.rpc.codec", "");
    }
    try (Connection connection = ConnectionFactory.createConnection(settings);
        Table table = Rows.create(connection, args[1], Rows.family("f"), Rows.family("g").setMaxVersions(3))) {
      table.put(List.of(Tables.put("a", "1"), Tables.put("b", "2"), Tables.put("c", "3")));
      gets(table);
      scans(table);
      Rows.flush(connection, table);
      mutations(table);
      Outcome.print("async scan", () -> {
        try (var async = ConnectionFactory.createAsyncConnection(settings).get()) {
          return Rows.shown(async.getTable(table.getName()).scanAll(new Scan().setCaching(1)).get()
              .toArray(Result[]::new));
        }
      });
    }
  }

  private static Get get(String row) {
    return new Get(toBytes(row));
  }

  private static void gets(Table table) {
    Outcome.print("get", () -> Rows.shown(table.get(get("a"))));
    Outcome.print("get of no row", () -> table.get(get("x")).isEmpty());
    Outcome.print("gets", () -> Rows.shown(table.get(List.of(get("c"), get("x"), get("a")))));
    Outcome.print("exists", () -> Arrays.toString(table.exists(List.of(get("a"), get("x")))));
    Outcome.print("get of no family", () -> table.get(get("a").addFamily(toBytes("h"))));
  }

  private static void scans(Table table) {
    Scan afterAThroughC = new Scan().withStartRow(toBytes("a"), false).withStopRow(toBytes("c"), true);
    Outcome.print("range", () -> Rows.shown(table, afterAThroughC));
    Outcome.print("prefix", () -> Rows.shown(table, new Scan().setStartStopRowForPrefixScan(toBytes("b"))));
    Outcome.print("limit", () -> Rows.shown(table, new Scan().setCaching(1).setLimit(2)));
    Outcome.print("tiny replies", () -> Rows.shown(table, new Scan().setMaxResultSize(1)));
    Outcome.print("renewed and expired", () -> {
      try (ResultScanner scanner = table.getScanner(new Scan().setCaching(1))) {
        Result first = scanner.next();
        boolean renewed = scanner.renewLease();
        Result second = scanner.next();
        table.put(Tables.put("bb", "too late"));
        Thread.sleep(2 * LEASE_MILLIS);
        String rows = Rows.shown(first, second, scanner.next());
        table.delete(new Delete(toBytes("bb")));
        return renewed + " " + rows;
      }
    });
  }

  private static void mutations(Table table) throws IOException {
    byte[] g = toBytes("g");
    Put versions = new Put(toBytes("v"));
    for (long time = 1; time <= 3; time++) {
      versions.addColumn(g, Tables.COLUMN, time, toBytes("t" + time));
    }
    table.put(versions);
    table.delete(new Delete(toBytes("v")).addColumn(g, Tables.COLUMN));
    Outcome.print("without its latest version", () -> Rows.shown(table.get(get("v").readAllVersions())));
    Outcome.print("row mutations", () -> {
      table.mutateRow(RowMutations.of(List.of(Tables.put("v", "new"), new Delete(toBytes("v")).addFamily(g))));
      return Rows.shown(table.get(get("v")));
    });
    Outcome.print("batch with a bad put", () -> {
      try {
        Put bad = new Put(toBytes("d")).addColumn(toBytes("h"), Tables.COLUMN, toBytes("4"));
        table.put(List.of(bad, Tables.put("e", "5")));
        return "accepted";
      } catch (RetriesExhaustedWithDetailsException failure) {
        return failure.getNumExceptions() + " " + failure.getCause(0).getClass().getSimpleName();
      }
    });
    table.delete(new Delete(toBytes("b")));
  }
}
