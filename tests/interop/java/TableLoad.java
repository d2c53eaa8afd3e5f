import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Keeps every region of a table under puts, batches, increments and reads, and answers each word on standard input with
 * a line. Any call that fails, and any stale read, ends it. Argument: the way in.
 */
public final class TableLoad {
  private static final TableName NAME = TableName.valueOf("load");
  private static final int REGIONS = 9;

  private final Set<String> acknowledged = ConcurrentHashMap.newKeySet();
  private final AtomicLongArray counts = new AtomicLongArray(REGIONS);
  private final AtomicLong rowNumbers = new AtomicLong();
  private final List<Thread> threads = new ArrayList<>();
  private final String way;
  private final Connection connection;
  private volatile boolean isOver;

  private interface Step {
    void take(Table table, int region) throws IOException;
  }

  private TableLoad(String way) throws IOException {
    this.way = way;
    connection = connect();
  }

  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    TableLoad load = new TableLoad(args[0]);
    load.start();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String word; (word = input.readLine()) != null; ) {
      System.out.println(switch (word) {
        case "progress" -> load.progress();
        case "owners" -> load.owners();
        case "touch" -> load.touchEveryRegion(load.connection);
        case "newcomer" -> load.newcomer();
        case "verify" -> load.verify();
        default -> throw new IllegalArgumentException(word);
      });
    }
  }

  /** It gives up on a silent server soon, and asks again often, so that calls are repeated and outages can be timed. */
  private Connection connect() throws IOException {
    Configuration configuration = Tables.configuration(way);
    configuration.setInt("hbase.rpc.timeout", 3000);
    configuration.setInt("hbase.client.pause", 2);
    configuration.setInt("hbase.client.retries.number", 500);
    return ConnectionFactory.createConnection(configuration);
  }

  private void start() throws IOException {
    byte[][] splits = IntStream.range(1, REGIONS).mapToObj(n -> Bytes.toBytes("" + n)).toArray(byte[][]::new);
    connection.getAdmin().createTable(Tables.descriptor(NAME), splits);
    // One thread a region, so that a server that is down does not hold up the load on the others.
    for (int region = 0; region < REGIONS; region++) {
      repeat(region, 0, (table, own) -> {
        increment(table, own);
        put(table, own);
        read(table, own);
      });
    }
    repeat(0, 1, this::increment);
    repeat(0, 1, this::read);
    repeat(0, 1, (table, any) -> {
      List<String> rows = IntStream.range(0, 3 * REGIONS).mapToObj(n -> newRow(n % REGIONS)).toList();
      table.put(rows.stream().map(TableLoad::putOf).toList());
      acknowledged.addAll(rows);
    });
  }

  private void repeat(int first, int stride, Step step) {
    Thread thread = new Thread(() -> {
      try (Table table = connection.getTable(NAME)) {
        for (int region = first; !isOver; region = (region + stride) % REGIONS) {
          step.take(table, region);
          Thread.sleep(10);
        }
      } catch (IOException | InterruptedException failure) {
        throw new AssertionError(failure);
      }
    });
    threads.add(thread);
    thread.start();
  }

  private void put(Table table, int region) throws IOException {
    String row = newRow(region);
    table.put(putOf(row));
    acknowledged.add(row);
  }

  private void increment(Table table, int region) throws IOException {
    table.incrementColumnValue(counter(region), Tables.FAMILY, Tables.COLUMN, 1);
    counts.incrementAndGet(region);
  }

  private void read(Table table, int region) throws IOException {
    long known = counts.get(region);
    long found = count(table, region);
    check(found >= known, "a stale read of counter " + region + ": " + found + " after " + known);
  }

  /** Returns once every region has taken more increments. */
  private String progress() throws InterruptedException {
    long[] targets = IntStream.range(0, REGIONS).mapToLong(region -> counts.get(region) + 20).toArray();
    while (IntStream.range(0, REGIONS).anyMatch(region -> counts.get(region) < targets[region])) {
      Thread.sleep(20);
    }
    return "ok";
  }

  /** The port of each region's server. */
  private String owners() throws IOException {
    return connection.getRegionLocator(NAME).getAllRegionLocations().stream()
        .map(location -> location.getServerName() == null ? "0" : "" + location.getPort())
        .collect(Collectors.joining(" "));
  }

  private String touchEveryRegion(Connection by) throws IOException {
    try (Table table = by.getTable(NAME)) {
      for (int region = 0; region < REGIONS; region++) {
        put(table, region);
        read(table, region);
      }
    }
    return "ok";
  }

  private String newcomer() throws IOException {
    try (Connection fresh = connect()) {
      return touchEveryRegion(fresh);
    }
  }

  /** Ends the load, and gives the numbers of rows and of increments. */
  private String verify() throws IOException, InterruptedException {
    isOver = true;
    for (Thread thread : threads) {
      thread.join();
    }
    long rows = 0;
    long increments = 0;
    try (Table table = connection.getTable(NAME); ResultScanner scanner = table.getScanner(new Scan())) {
      for (Result result : scanner) {
        String row = Bytes.toString(result.getRow());
        if (!row.endsWith("counter")) {
          check(acknowledged.remove(row), row + " came twice, or was never written");
          check(Bytes.toString(result.value()).equals(row.repeat(20)), row + " has the wrong value");
          rows++;
        }
      }
      check(acknowledged.isEmpty(), acknowledged.size() + " acknowledged rows are lost");
      for (int region = 0; region < REGIONS; region++) {
        long found = count(table, region);
        check(found == counts.get(region), "counter " + region + " is " + found + ", not " + counts.get(region));
        increments += found;
      }
    }
    return rows + " " + increments;
  }

  private String newRow(int region) {
    return region + "row" + rowNumbers.incrementAndGet();
  }

  private static Put putOf(String row) {
    return Tables.put(row, row.repeat(20));
  }

  private static byte[] counter(int region) {
    return Bytes.toBytes(region + "counter");
  }

  private static long count(Table table, int region) throws IOException {
    byte[] value = table.get(new Get(counter(region))).value();
    return value == null ? 0 : Bytes.toLong(value);
  }

  private static void check(boolean holds, String otherwise) {
    if (!holds) {
      throw new AssertionError(otherwise);
    }
  }
}
