import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.AdvancedScanResultConsumer;
import org.apache.hadoop.hbase.client.AsyncConnection;
import org.apache.hadoop.hbase.client.CompactionState;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.RegionLocator;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.filter.PageFilter;

/**
 * BrokenScans WAY LEASE_MILLIS CASE...: for each case a scan meets a fault, just after every row has been overwritten.
 *
 * <p>It runs on the clients of HBase 2 and 3, and a case of the latter begins with "v3-".
 *
 * <p>It prints "CASE=OUTCOME". To have a server killed it prints "server to kill=PORT", and waits for a line.
 */
public final class BrokenScans {
  private interface Fault {
    void strike() throws Exception;
  }

  private final String way;
  private final Connection connection;
  private final Admin admin;
  private final TableName name;
  /** How long the async consumer is to dwell on its next batch. Unlike a suspended scan, it renews no lease. */
  private final AtomicLong dwellMillis = new AtomicLong();

  private BrokenScans(String way, Connection connection, Admin admin, TableName name) {
    this.way = way;
    this.connection = connection;
    this.admin = admin;
    this.name = name;
  }

  public static void main(String[] arguments) throws Exception {
    try (Connection connection = Tables.connect(arguments[0]); Admin admin = connection.getAdmin()) {
      for (String label : Arrays.copyOfRange(arguments, 2, arguments.length)) {
        BrokenScans scans = new BrokenScans(arguments[0], connection, admin, TableName.valueOf("broken-" + label));
        admin.createTable(Tables.descriptor(scans.name));
        scans.write(ScanTally.OLD);
        System.out.println(label + "=" + scans.run(label.replace("v3-", ""), Long.parseLong(arguments[1])));
        LossySockets.checkSpent();
      }
    }
  }

  private String run(String label, long leaseMillis) throws Exception {
    Scan all = new Scan().setCaching(ScanTally.CACHING);
    Scan page = new Scan(all).setFilter(new PageFilter(1000));
    Fault expire = () -> Thread.sleep(leaseMillis + 1500);
    Configuration stock = Tables.configuration(way);
    return switch (label) {
      case "async-cut" -> scanAsync(lossy(), all, () -> LossySockets.TO_CUT.set(true));
      case "async-move" -> scanAsync(stock, all, thenCompact(this::move));
      case "async-expiry" -> scanAsync(stock, all, thenCompact(() -> dwellMillis.set(leaseMillis + 1500)));
      case "page-lost" -> scan(lossy(), page, () -> LossySockets.TO_LOSE.set(1));
      case "page-expiry" -> scan(stock, page, expire);
      case "expiry" -> scan(stock, all, thenCompact(expire));
      case "disable" -> scan(stock, all, thenCompact(this::disableAndEnable));
      case "split" -> scan(stock, all, thenCompact(this::split));
      case "split-expiry" -> scan(stock, all, thenCompact(() -> {
        split();
        expire.strike();
      }));
      case "move" -> scan(stock, all, thenCompact(this::move));
      case "kill" -> scan(stock, all, thenCompact(this::kill));
      default -> throw new IllegalArgumentException(label);
    };
  }

  private Configuration lossy() {
    Configuration configuration = Tables.configuration(way);
    configuration.set("hbase.rpc.client.impl", "org.apache.hadoop.hbase.ipc.BlockingRpcClient");
    configuration.set(LossySockets.SETTING, LossySockets.class.getName());
    configuration.setInt("hbase.rpc.timeout", 1000);
    return configuration;
  }

  private String scan(Configuration configuration, Scan scan, Fault fault) throws Exception {
    ScanTally tally = new ScanTally();
    try (Connection own = ConnectionFactory.createConnection(configuration);
        Table table = own.getTable(name);
        ResultScanner scanner = table.getScanner(scan)) {
      while (true) {
        Result result;
        try {
          result = scanner.next();
        } catch (IOException error) {
          return ScanTally.failure(error);
        }
        if (result == null) {
          return tally.toString();
        }
        if (tally.add(result)) {
          write("new");
          fault.strike();
        }
      }
    }
  }

  private String scanAsync(Configuration configuration, Scan scan, Fault fault) throws Exception {
    ScanTally tally = new ScanTally();
    CompletableFuture<AdvancedScanResultConsumer.ScanResumer> suspended = new CompletableFuture<>();
    CompletableFuture<String> outcome = new CompletableFuture<>();
    try (AsyncConnection own = ConnectionFactory.createAsyncConnection(configuration).get()) {
      own.getTable(name).scan(scan, new AdvancedScanResultConsumer() {
        @Override
        public void onNext(Result[] results, ScanController controller) {
          try {
            Thread.sleep(dwellMillis.getAndSet(0));
          } catch (InterruptedException interrupted) {
            throw new AssertionError(interrupted);
          }
          for (Result result : results) {
            if (tally.add(result)) {
              suspended.complete(controller.suspend());
            }
          }
        }

        @Override
        public void onError(Throwable error) {
          suspended.completeExceptionally(error);
          outcome.complete(ScanTally.failure(error));
        }

        @Override
        public void onComplete() {
          suspended.completeExceptionally(new AssertionError("the scan ended before its fault"));
          outcome.complete(tally.toString());
        }
      });
      AdvancedScanResultConsumer.ScanResumer resumer = suspended.get();
      write("new");
      fault.strike();
      resumer.resume();
      return outcome.get();
    }
  }

  private void write(String value) throws IOException {
    try (Table table = connection.getTable(name)) {
      table.put(ScanTally.puts(value));
    }
  }

  /** The rows are overwritten once more, so that a flush and a compaction have work whatever the fault has flushed. */
  private Fault thenCompact(Fault fault) {
    return () -> {
      fault.strike();
      write("newer");
      admin.flush(name);
      admin.majorCompact(name);
      await(() -> admin.getCompactionState(name) == CompactionState.NONE);
    };
  }

  private void disableAndEnable() throws IOException {
    admin.disableTable(name);
    admin.enableTable(name);
  }

  private void split() throws IOException, InterruptedException, ExecutionException {
    admin.splitRegionAsync(admin.getRegions(name).get(0).getRegionName(), ScanTally.row(ScanTally.ROWS / 2)).get();
  }

  private void move() throws Exception {
    ServerName from = server();
    ServerName to = admin.getRegionServers().stream().filter(other -> !other.equals(from)).findAny().orElseThrow();
    admin.move(admin.getRegions(name).get(0).getEncodedNameAsBytes(), to);
    await(() -> to.equals(server()));
  }

  private void kill() throws IOException {
    System.out.println("server to kill=" + server().getPort());
    new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).readLine();
  }

  private ServerName server() throws IOException {
    try (RegionLocator locator = connection.getRegionLocator(name)) {
      return locator.getRegionLocation(ScanTally.row(0), true).getServerName();
    }
  }

  private static void await(Callable<Boolean> holds) throws Exception {
    do {
      Thread.sleep(300);
    } while (!holds.call());
  }
}
