import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.RegionMetrics;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.CompactionState;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.apache.hadoop.hbase.util.Bytes;
import site.ycsb.Utils;
import site.ycsb.generator.ScrambledZipfianGenerator;

/** The works on a table. Keys and their popularity are YCSB's own; values are as in src/cli/bench/rows.rs. */
final class RowWorks implements Bench.Subject {
  private static final byte[] FAMILY = Bytes.toBytes("f");
  private static final byte[][] FIELDS =
      IntStream.range(0, 10).mapToObj(field -> Bytes.toBytes("field" + field)).toArray(byte[][]::new);
  private static final int FILLING_BYTES = 98;
  private static final int BATCH_ROWS = 1000;
  private static final int REGIONS = 4;
  private static final byte FIRST_CLASS = 'A';

  private final Bench bench;
  private final Connection connection;
  private final TableName name;
  private final int rows;
  private final long inFirstClass;
  private final ScrambledZipfianGenerator popularity;

  RowWorks(Bench bench, Connection connection, String name) {
    this.bench = bench;
    this.connection = connection;
    this.name = TableName.valueOf(name);
    rows = bench.size("rows");
    inFirstClass = LongStream.range(0, rows).filter(index -> classOf(Utils.hash(index)) == FIRST_CLASS).count();
    popularity = new ScrambledZipfianGenerator(rows);
  }

  @Override
  public void measure(String work) throws Exception {
    switch (work) {
      case "load" -> {
        create();
        bench.count(work, 4, (rows + BATCH_ROWS - 1) / BATCH_ROWS, this::load);
        scan(false);
      }
      case "compact" -> bench.count(work, 1, 1, n -> compact());
      case "ycsb-a" -> bench.repeat(work, 32, n -> operate(50, false));
      case "ycsb-b" -> bench.repeat(work, 32, n -> operate(5, false));
      case "ycsb-c" -> bench.repeat(work, 32, n -> operate(0, false));
      case "ycsb-f" -> bench.repeat(work, 32, n -> operate(50, true));
      case "first-scan" -> bench.count(work, 1, 1, n -> scan(false));
      case "scan" -> bench.repeat(work, 1, n -> scan(false));
      case "filtered-scan" -> bench.repeat(work, 1, n -> scan(true));
      default -> throw new IllegalArgumentException(work);
    }
  }

  @Override
  public void remove() throws Exception {
    try (connection; Admin admin = connection.getAdmin()) {
      admin.disableTable(name);
      admin.deleteTable(name);
    }
  }

  private void create() throws Exception {
    long least = 1_000_000_000_000_000_000L;
    long step = (Long.MAX_VALUE - least) / REGIONS;
    try (Admin admin = connection.getAdmin()) {
      admin.createTable(
          TableDescriptorBuilder.newBuilder(name).setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build(),
          IntStream.range(1, REGIONS).mapToObj(region -> key(least + region * step)).toArray(byte[][]::new));
    }
  }

  private long load(long batch) throws Exception {
    List<Put> puts = new ArrayList<>();
    for (long index = batch * BATCH_ROWS; index < Math.min(rows, (batch + 1) * BATCH_ROWS); index++) {
      long id = Utils.hash(index);
      Put put = new Put(key(id));
      for (int field = 0; field < FIELDS.length; field++) {
        put.addColumn(FAMILY, FIELDS[field], value(id, field, 0));
      }
      puts.add(put);
    }
    try (Table table = connection.getTable(name)) {
      table.put(puts);
    }
    return puts.size();
  }

  /** Leaves each region with one store file, which no read has touched, and an empty memstore. */
  private long compact() throws Exception {
    try (Admin admin = connection.getAdmin()) {
      admin.flush(name);
      long ordered = System.currentTimeMillis();
      // Apache drops the order for a store that is in a minor compaction, so it is given again.
      while (!isCompactedSince(admin, ordered)) {
        if (admin.getCompactionState(name) == CompactionState.NONE) {
          admin.majorCompact(name);
        }
        Thread.sleep(1000);
      }
    }
    return rows;
  }

  private boolean isCompactedSince(Admin admin, long millis) throws Exception {
    for (ServerName server : admin.getRegionServers()) {
      for (RegionMetrics region : admin.getRegionMetrics(server, name)) {
        if (region.getStoreFileCount() > 1 || region.getLastMajorCompactionTimestamp() < millis) {
          return false;
        }
      }
    }
    return admin.getCompactionState(name) == CompactionState.NONE;
  }

  private long operate(int updatesPercent, boolean alwaysReads) throws Exception {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    long id = Utils.hash(popularity.nextValue());
    boolean updates = random.nextInt(100) < updatesPercent;
    try (Table table = connection.getTable(name)) {
      if (alwaysReads || !updates) {
        check(id, table.get(new Get(key(id)).addFamily(FAMILY)));
      }
      if (updates) {
        int field = random.nextInt(FIELDS.length);
        table.put(new Put(key(id)).addColumn(FAMILY, FIELDS[field], value(id, field, random.nextInt(256))));
      }
    }
    return 1;
  }

  private long scan(boolean isFiltered) throws Exception {
    Scan scan = new Scan();
    if (isFiltered) {
      scan.setFilter(new SingleColumnValueFilter(FAMILY, FIELDS[0], CompareOperator.LESS, Bytes.toBytes("B")));
    }
    long seen = 0;
    byte[] last = {};
    try (Table table = connection.getTable(name); ResultScanner scanner = table.getScanner(scan)) {
      for (Result row : scanner) {
        long id = Long.parseLong(Bytes.toString(row.getRow(), 4));
        Bench.one(Bytes.compareTo(last, row.getRow()) < 0 && (!isFiltered || classOf(id) == FIRST_CLASS), "place", id);
        seen += check(id, row);
        last = row.getRow();
      }
    }
    Bench.one(seen == (isFiltered ? inFirstClass : rows), "number of rows", seen);
    return rows;
  }

  private static long check(long id, Result row) {
    Bench.one(row.size() == FIELDS.length, "number of cells in row", id);
    for (int field = 0; field < FIELDS.length; field++) {
      Cell cell = row.rawCells()[field];
      byte[] bytes = cell.getValueArray();
      int start = cell.getValueOffset();
      long item = filling(id, field, bytes[start + 1] & 0xFF);
      boolean isFilled = Bench.holds(item, FILLING_BYTES, bytes, start + 2, cell.getValueLength() - 2);
      Bench.one(bytes[start] == classOf(id) && isFilled, "value in row", id);
    }
    return 1;
  }

  private static byte[] key(long id) {
    return Bytes.toBytes("user" + id);
  }

  private static byte classOf(long id) {
    return (byte) (FIRST_CLASS + id % 100);
  }

  private static long filling(long id, int field, int version) {
    return id ^ field << 8 ^ version;
  }

  private static byte[] value(long id, int field, int version) {
    byte[] value = new byte[2 + FILLING_BYTES];
    value[0] = classOf(id);
    value[1] = (byte) version;
    System.arraycopy(Bench.POOL, Bench.window(filling(id, field, version)), value, 2, FILLING_BYTES);
    return value;
  }
}
