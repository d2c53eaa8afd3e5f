import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hdfs.HdfsConfiguration;

/**
 * Stock clients, set up by the site files on the class path alone, of which no call may fail.
 *
 * <p>Each kind of work has a thread, which prints its name after each step. When the input ends, all that was
 * acknowledged has to be there, once. The argument is the pause between two steps, in milliseconds.
 */
public final class ThroughFailures {
  private static final TableName ROWS = TableName.valueOf("rows");
  private static final byte[] F = {'f'};
  private static final int BUCKETS = 6;
  private static final Path APPENDED = new Path("/through/appended");
  private static final Path SYNCED = new Path("/through/synced");

  private static final Map<String, Long> done = new ConcurrentHashMap<>();
  private static volatile boolean isOver;
  private static FileSystem fs;
  private static Connection connection;

  interface Step {
    void take(long number) throws IOException;
  }

  public static void main(String[] arguments) throws Exception {
    Configuration conf = HBaseConfiguration.create(new HdfsConfiguration());
    fs = FileSystem.get(conf);
    connection = ConnectionFactory.createConnection(conf);
    createTable(ROWS, new byte[][] {{1}, {2}, {3}, {4}, {5}});
    fs.create(APPENDED).close();
    fs.mkdirs(path("renamed", 0));
    FSDataOutputStream synced = fs.create(SYNCED);

    Map<String, Step> steps = new LinkedHashMap<>();
    steps.put("rename", n -> check(fs.rename(path("renamed", n), path("renamed", n + 1)), "rename " + n));
    steps.put("write", n -> write(fs.create(path("written", n), false), n));
    steps.put("append", n -> write(fs.append(APPENDED), n));
    steps.put("hsync", n -> {
      synced.writeLong(n);
      synced.hsync();
    });
    steps.put("put", n -> table().put(new Put(row(n)).addColumn(F, F, Bytes.toBytes(n))));
    steps.put("increment", n -> {
      long sum = table().incrementColumnValue(new byte[] {(byte) (n % BUCKETS)}, F, F, 1);
      check(sum == n / BUCKETS + 1, "increment " + n + " gave " + sum);
    });
    steps.put("scan", n -> scan());
    steps.put("admin", n -> {
      TableName name = TableName.valueOf("passing" + n);
      createTable(name, new byte[][] {{1}});
      connection.getAdmin().disableTable(name);
      connection.getAdmin().deleteTable(name);
    });
    long pause = Long.parseLong(arguments[0]);
    Thread[] threads = steps.entrySet().stream().map(it -> start(it.getKey(), it.getValue(), pause)).toArray(Thread[]::new);
    System.in.transferTo(java.io.OutputStream.nullOutputStream());
    isOver = true;
    for (Thread thread : threads) {
      thread.join();
    }
    synced.close();

    check(scan() == done.get("put"), "there are more rows than puts");
    check(fs.exists(path("renamed", done.get("rename"))), "the last rename is lost");
    check(fs.listStatus(path("renamed", 0).getParent()).length == 1, "a rename has left its source");
    check(connection.getAdmin().listTableNames().length == 1, "a deleted table is back");
    expect(APPENDED, 0, done.get("append"));
    expect(SYNCED, 0, done.get("hsync"));
    for (long n = 0; n < done.get("write"); n++) {
      expect(path("written", n), n, n + 1);
    }
    System.out.println("whole");
    System.exit(0);
  }

  private static Thread start(String kind, Step step, long pause) {
    Thread thread = new Thread(() -> {
      try {
        for (long number = 0; !isOver; number++) {
          step.take(number);
          done.put(kind, number + 1);
          System.out.println(kind);
          Thread.sleep(pause);
        }
      } catch (IOException | InterruptedException | RuntimeException error) {
        new AssertionError(kind, error).printStackTrace();
        Runtime.getRuntime().halt(1);
      }
    });
    thread.start();
    return thread;
  }

  private static Table table() throws IOException {
    return connection.getTable(ROWS);
  }

  private static void createTable(TableName name, byte[][] splits) throws IOException {
    TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(name);
    connection.getAdmin().createTable(table.setColumnFamily(ColumnFamilyDescriptorBuilder.of(F)).build(), splits);
  }

  private static byte[] row(long number) {
    return Bytes.add(new byte[] {(byte) (number % BUCKETS)}, Bytes.toBytes(number));
  }

  /** Counts the rows of puts, among which have to be all that were acknowledged before. */
  private static long scan() throws IOException {
    long acknowledged = done.getOrDefault("put", 0L);
    long all = 0;
    long earlier = 0;
    try (ResultScanner rows = table().getScanner(new Scan())) {
      for (Result row : rows) {
        if (row.getRow().length > 1) {
          all++;
          earlier += Bytes.toLong(row.value()) < acknowledged ? 1 : 0;
        }
      }
    }
    check(earlier == acknowledged, "a scan has " + earlier + " of " + acknowledged + " rows");
    return all;
  }

  private static Path path(String kind, long number) {
    return new Path("/through/" + kind + "/" + number);
  }

  private static void write(FSDataOutputStream file, long number) throws IOException {
    try (file) {
      file.writeLong(number);
    }
  }

  private static void expect(Path path, long first, long end) throws IOException {
    try (FSDataInputStream file = fs.open(path)) {
      for (long number = first; number < end; number++) {
        check(file.readLong() == number, path + " lacks " + number);
      }
      check(file.read() < 0, path + " is too long");
    }
  }

  private static void check(boolean holds, String otherwise) {
    if (!holds) {
      throw new IllegalStateException(otherwise);
    }
  }
}
