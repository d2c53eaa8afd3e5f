import java.io.IOException;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.io.compress.Compression;
import org.apache.hadoop.hbase.io.encoding.DataBlockEncoding;
import org.apache.hadoop.hbase.security.access.Permission;
import org.apache.hadoop.hbase.security.access.UserPermission;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Prints all that the tables of a cluster hold. Given the way in, it first fills Apache HBase with tables in every
 * state that its files can be in, and stops it at the end. Otherwise it goes by the site files.
 */
public final class VariedTables {
  private static final Random RANDOM = new Random(1);
  private static final List<DataBlockEncoding> ENCODINGS = List.of(DataBlockEncoding.NONE, DataBlockEncoding.PREFIX,
      DataBlockEncoding.DIFF, DataBlockEncoding.FAST_DIFF, DataBlockEncoding.ROW_INDEX_V1);
  private static long time = System.currentTimeMillis();

  private VariedTables() {}

  public static void main(String[] args) throws Exception {
    boolean fills = args.length > 0;
    try (Connection connection =
            fills ? Tables.connect(args[0]) : ConnectionFactory.createConnection(HBaseConfiguration.create());
        Admin admin = connection.getAdmin()) {
      if (fills) fill(connection, admin);
      print(connection, admin);
      if (fills) admin.shutdown();
    }
  }

  private static void fill(Connection connection, Admin admin) throws Exception {
    admin.createNamespace(NamespaceDescriptor.create("shop").addConfiguration("team", "sales").build());
    TableName encoded = TableName.valueOf("shop:encoded");
    TableDescriptorBuilder all = TableDescriptorBuilder.newBuilder(encoded).setCompactionEnabled(false);
    for (DataBlockEncoding encoding : ENCODINGS) {
      all.setColumnFamily(family(encoding.name()).setDataBlockEncoding(encoding).build());
    }
    admin.createTable(all.build(), new byte[][] {Bytes.toBytes("2"), Bytes.toBytes("4")});
    write(connection, admin, encoded);
    admin.splitRegionAsync(regions(admin, encoded).get(2).getRegionName(), Bytes.toBytes("7")).get();
    byte[][] neighbours =
        regions(admin, encoded).stream().limit(2).map(RegionInfo::getRegionName).toArray(byte[][]::new);
    admin.mergeRegionsAsync(neighbours, false).get();
    write(connection, admin, encoded);

    TableName mob = TableName.valueOf("mob");
    admin.createTable(TableDescriptorBuilder.newBuilder(mob).setColumnFamily(family("f").setMobEnabled(true)
        .setMobThreshold(100).setCompressionType(Compression.Algorithm.GZ).build()).build());
    write(connection, admin, mob);
    admin.snapshot("of-mob", mob);
    admin.cloneSnapshot("of-mob", TableName.valueOf("mob.clone"));
    write(connection, admin, TableName.valueOf("mob.clone"));

    // Its name sorts otherwise in hbase:meta than as bytes.
    TableName tracked = TableName.valueOf("mob-tracked");
    admin.createTable(TableDescriptorBuilder.newBuilder(tracked).setValue("hbase.store.file-tracker.impl", "FILE")
        .setColumnFamily(family("f").build()).build());
    write(connection, admin, tracked);
    admin.majorCompact(tracked);
    while (admin.getLastMajorCompactionTimestamp(tracked) == 0) Thread.sleep(200);

    for (String name : List.of("disabled", "dropped")) {
      admin.createTable(Tables.descriptor(TableName.valueOf(name)));
      admin.disableTable(TableName.valueOf(name));
    }
    admin.deleteTable(TableName.valueOf("dropped"));
    Permission.Action read = Permission.Action.READ;
    Permission onFamily = Permission.newBuilder(mob).withFamily(Tables.FAMILY).withActions(read).build();
    admin.grant(new UserPermission("ada", onFamily), false);
    admin.grant(new UserPermission("@ops", Permission.newBuilder("shop").withActions(read).build()), false);
  }

  private static ColumnFamilyDescriptorBuilder family(String name) {
    // More than any column gets, since Apache's excess versions come back or not as it happens to compact.
    return ColumnFamilyDescriptorBuilder.newBuilder(Bytes.toBytes(name)).setMaxVersions(100).setBlocksize(1024);
  }

  private static List<RegionInfo> regions(Admin admin, TableName name) throws IOException {
    return admin.getRegions(name).stream().sorted(RegionInfo.COMPARATOR).toList();
  }

  /** Leaves two files in each store, and some cells in memory. */
  private static void write(Connection connection, Admin admin, TableName name) throws IOException {
    try (Table table = connection.getTable(name)) {
      List<byte[]> families = List.copyOf(table.getDescriptor().getColumnFamilyNames());
      for (int count = 1; count < 450; count++) {
        byte[] row = Bytes.toBytes("" + RANDOM.nextInt(10, 100));
        byte[] family = families.get(RANDOM.nextInt(families.size()));
        byte[] column = {(byte) RANDOM.nextInt('a', 'd')};
        byte[] value = new byte[RANDOM.nextInt(200)];
        RANDOM.nextBytes(value);
        switch (RANDOM.nextInt(12)) {
          case 0 -> table.delete(new Delete(row).addColumns(family, column, time++));
          case 1 -> table.delete(new Delete(row).addFamily(family, time++));
          case 2 -> table.put(new Put(row).addColumn(family, column, time++, value).setTTL(86_400_000));
          default -> table.put(new Put(row).addColumn(family, column, time++, value));
        }
        if (count % 200 == 0) admin.flush(name);
      }
    }
  }

  private static void print(Connection connection, Admin admin) throws IOException {
    System.out.println(admin.getNamespaceDescriptor("shop"));
    List<TableDescriptor> tables = admin.listTableDescriptors();
    for (TableDescriptor descriptor : tables.stream().sorted(Comparator.comparing(it -> it.getTableName())).toList()) {
      TableName name = descriptor.getTableName();
      System.out.println(descriptor + " " + Map.of("enabled", admin.isTableEnabled(name)));
      regions(admin, name).forEach(region -> System.out.println("from " + Bytes.toString(region.getStartKey())));
      if (!admin.isTableEnabled(name)) continue;
      try (Table table = connection.getTable(name);
          ResultScanner rows = table.getScanner(new Scan().readAllVersions())) {
        for (Result row : rows) {
          for (Cell cell : row.rawCells()) {
            String key = Bytes.toString(row.getRow()) + " " + Bytes.toString(CellUtil.cloneFamily(cell)) + ":"
                + Bytes.toString(CellUtil.cloneQualifier(cell));
            System.out.println(key + " " + cell.getTimestamp() + " " + Arrays.hashCode(CellUtil.cloneValue(cell)));
          }
        }
      }
    }
  }
}
