import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Row;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** Works whose cost could grow faster than their size: many tables and regions, and many deletes of one row. */
final class GrowthWorks implements Bench.Subject {
  private static final byte[] FAMILY = Bytes.toBytes("f");
  private static final byte[] COLUMN = Bytes.toBytes("c");
  /** Each has a batch of its own, so that the work is long enough to time. */
  private static final int DELETED_ROWS = 20;

  private final Bench bench;
  private final Connection connection;
  private final String prefix;

  GrowthWorks(Bench bench, Connection connection, String prefix) {
    this.bench = bench;
    this.connection = connection;
    this.prefix = prefix;
  }

  @Override
  public void measure(String work) throws Exception {
    switch (work) {
      case "create-tables" -> bench.count(work, 4, bench.size("tables"), this::create);
      case "touch-regions" -> bench.count(work, 4, bench.size("tables"), this::touchRegions);
      case "family-deletes" -> bench.count(work, 1, DELETED_ROWS, this::deleteAndIncrement);
      case "get-deleted" -> bench.repeat(work, 32, n -> getDeleted(n % DELETED_ROWS));
      default -> throw new IllegalArgumentException(work);
    }
  }

  /** The tables go with their cluster. */
  @Override
  public void remove() throws Exception {
    connection.close();
  }

  private TableName name(long table) {
    return TableName.valueOf(prefix + "_" + table);
  }

  private static byte[] key(long number) {
    return Bytes.toBytes("row" + (1_000_000 + number));
  }

  private long create(long table) throws Exception {
    int regions = bench.size("regions");
    var schema = TableDescriptorBuilder.newBuilder(name(table))
        .setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build();
    try (Admin admin = connection.getAdmin()) {
      if (regions == 1) {
        admin.createTable(schema);
      } else {
        admin.createTable(schema, IntStream.range(1, regions).mapToObj(GrowthWorks::key).toArray(byte[][]::new));
      }
    }
    return regions;
  }

  /** Writes a row to each region, and reads it back. */
  private long touchRegions(long number) throws Exception {
    List<byte[]> keys = IntStream.range(0, bench.size("regions")).mapToObj(GrowthWorks::key).toList();
    try (Table table = connection.getTable(name(number))) {
      table.put(keys.stream().map(key -> new Put(key).addColumn(FAMILY, COLUMN, key)).toList());
      for (var row : table.get(keys.stream().map(Get::new).toList())) {
        Bench.one(!row.isEmpty() && Bytes.equals(row.getRow(), row.value()), "row in table", number);
      }
    }
    return keys.size();
  }

  /** An increment reads the row, so each meets all the markers before it. */
  private long deleteAndIncrement(long row) throws Exception {
    List<Row> batch = new ArrayList<>();
    for (int marker = 1; marker <= bench.size("deletes"); marker++) {
      batch.add(new Delete(key(row)).addFamily(FAMILY, marker));
      batch.add(new Increment(key(row)).addColumn(FAMILY, COLUMN, 1));
    }
    try (Table table = connection.getTable(name(0))) {
      table.batch(batch, new Object[batch.size()]);
    }
    return bench.size("deletes");
  }

  private long getDeleted(long row) throws Exception {
    try (Table table = connection.getTable(name(0))) {
      return Bench.one(Bytes.toLong(table.get(new Get(key(row))).value()) == bench.size("deletes"), "count in row", row);
    }
  }
}
