import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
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

/**
 * The benchmark's work. Every byte written is read back and compared. Prints "NAME RATE" for each workload of the
 * second pass. Arguments: the file system's URL, the ZooKeeper address, and the scale.
 */
public final class Workloads {
  private static final int MIB = 1 << 20;
  private static final int SMALL_FILE_BYTES = 4096;
  private static final int SMALL_FILE_WRITERS = 16;
  private static final int VALUE_BYTES = 1000;
  private static final int BATCH_ROWS = 1000;
  private static final int ROW_WRITERS = 4;
  private static final byte[] FAMILY = Bytes.toBytes("f");
  private static final byte[] QUALIFIER = Bytes.toBytes("v");

  /** Each item's contents are its own window on these bytes, so making and checking them costs next to nothing. */
  private static final byte[] POOL = new byte[2 * MIB];

  static {
    new Random(1).nextBytes(POOL);
  }

  private interface Step {
    void run(int item) throws Exception;
  }

  private final FileSystem fs;
  private final Connection connection;
  private final Path directory;
  private final TableName tableName;
  private final int mebibytes;
  private final long smallFileNanos;
  private final int batches;
  private final AtomicInteger smallFiles = new AtomicInteger();

  private Workloads(FileSystem fs, Connection connection, String pass, double scale) {
    this.fs = fs;
    this.connection = connection;
    directory = new Path("/bench", pass);
    tableName = TableName.valueOf(pass);
    mebibytes = (int) Math.ceil(512 * scale);
    smallFileNanos = (long) (3e9 * scale);
    batches = (int) Math.ceil(200 * scale);
  }

  public static void main(String[] args) throws Exception {
    Configuration conf = HBaseConfiguration.create();
    conf.set("hbase.zookeeper.quorum", args[1]);
    conf.setInt("dfs.replication", 1);
    double scale = Double.parseDouble(args[2]);
    try (FileSystem fs = FileSystem.get(URI.create(args[0]), conf);
        Connection connection = ConnectionFactory.createConnection(conf)) {
      new Workloads(fs, connection, "warmup", scale).run();
      new Workloads(fs, connection, "measured", scale).run()
          .forEach((name, rate) -> System.out.println(name + " " + rate));
    }
  }

  private Map<String, Double> run() throws Exception {
    Map<String, Double> rates = new LinkedHashMap<>();
    rates.put("write", rate(this::writeStream));
    rates.put("read", rate(this::readStream));
    // Otherwise the operating system writes this file back while other work is timed.
    fs.delete(new Path(directory, "stream"), false);
    rates.put("create", rate(this::createSmallFiles));
    inParallel(SMALL_FILE_WRITERS, smallFiles.get(), this::checkSmallFile);
    try (Admin admin = connection.getAdmin()) {
      admin.createTable(TableDescriptorBuilder.newBuilder(tableName)
          .setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build());
    }
    rates.put("put", rate(this::putRows));
    rates.put("scan", rate(this::scanRows));
    return rates;
  }

  private int writeStream() throws Exception {
    try (FSDataOutputStream out = fs.create(new Path(directory, "stream"))) {
      for (int item = 0; item < mebibytes; item++) {
        out.write(POOL, window(item), MIB);
      }
    }
    return mebibytes;
  }

  /** Reads the file several times, as once is over too soon to time. */
  private int readStream() throws Exception {
    int passes = 3;
    byte[] buffer = new byte[MIB];
    for (int pass = 0; pass < passes; pass++) {
      try (FSDataInputStream in = fs.open(new Path(directory, "stream"))) {
        for (int item = 0; item < mebibytes; item++) {
          in.readFully(buffer);
          check(holds(item, MIB, buffer, 0, MIB), "mebibyte", item);
        }
        check(in.read() < 0, "end of the stream at mebibyte", mebibytes);
      }
    }
    return passes * mebibytes;
  }

  /** Runs for a fixed time, because no one count suits both systems. */
  private int createSmallFiles() throws Exception {
    long began = System.nanoTime();
    inParallel(SMALL_FILE_WRITERS, SMALL_FILE_WRITERS, writer -> {
      do {
        int item = smallFiles.getAndIncrement();
        try (FSDataOutputStream out = fs.create(new Path(directory, "small/" + item))) {
          out.write(POOL, window(item), SMALL_FILE_BYTES);
        }
      } while (System.nanoTime() - began < smallFileNanos);
    });
    return smallFiles.get();
  }

  private void checkSmallFile(int item) throws Exception {
    try (FSDataInputStream in = fs.open(new Path(directory, "small/" + item))) {
      byte[] contents = in.readAllBytes();
      check(holds(item, SMALL_FILE_BYTES, contents, 0, contents.length), "small file", item);
    }
  }

  /** Each batch is spread over the whole key range, so that rows do not arrive in order. */
  private int putRows() throws Exception {
    inParallel(ROW_WRITERS, batches, batch -> {
      List<Put> puts = new ArrayList<>();
      for (int row = batch; row < batches * BATCH_ROWS; row += batches) {
        byte[] value = Arrays.copyOfRange(POOL, window(row), window(row) + VALUE_BYTES);
        puts.add(new Put(Bytes.toBytes(row)).addColumn(FAMILY, QUALIFIER, value));
      }
      try (Table table = connection.getTable(tableName)) {
        table.put(puts);
      }
    });
    return batches * BATCH_ROWS;
  }

  private int scanRows() throws Exception {
    int row = 0;
    try (Table table = connection.getTable(tableName);
        ResultScanner scanner = table.getScanner(new Scan())) {
      for (Result result : scanner) {
        Cell cell = result.getColumnLatestCell(FAMILY, QUALIFIER);
        check(Bytes.toInt(result.getRow()) == row, "key of row", row);
        check(holds(row, VALUE_BYTES, cell.getValueArray(), cell.getValueOffset(), cell.getValueLength()), "row", row);
        row++;
      }
    }
    check(row == batches * BATCH_ROWS, "end of the scan at row", row);
    return row;
  }

  private static int window(int item) {
    return (int) (item * 7919L % MIB);
  }

  private static boolean holds(int item, int itemBytes, byte[] read, int offset, int length) {
    return Arrays.equals(POOL, window(item), window(item) + itemBytes, read, offset, offset + length);
  }

  private static void check(boolean right, String what, int item) {
    if (!right) {
      throw new IllegalStateException("wrong " + what + " " + item);
    }
  }

  /** How many a second of whatever the work counts. */
  private static double rate(Callable<Integer> work) throws Exception {
    long began = System.nanoTime();
    return work.call() * 1e9 / (System.nanoTime() - began);
  }

  private static void inParallel(int threads, int items, Step step) throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    try {
      List<Future<Void>> running = new ArrayList<>();
      for (int i = 0; i < items; i++) {
        int item = i;
        running.add(pool.submit(() -> {
          step.run(item);
          return null;
        }));
      }
      for (Future<Void> result : running) {
        result.get();
      }
    } finally {
      pool.shutdownNow();
    }
  }
}
