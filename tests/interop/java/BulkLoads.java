import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.ArrayBackedTag;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.Tag;
import org.apache.hadoop.hbase.TagType;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.io.compress.Compression.Algorithm;
import org.apache.hadoop.hbase.io.encoding.DataBlockEncoding;
import org.apache.hadoop.hbase.io.hfile.CacheConfig;
import org.apache.hadoop.hbase.io.hfile.HFileContext;
import org.apache.hadoop.hbase.io.hfile.HFileContextBuilder;
import org.apache.hadoop.hbase.regionserver.BloomType;
import org.apache.hadoop.hbase.regionserver.StoreFileWriter;
import org.apache.hadoop.hbase.tool.BulkLoadHFiles;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.ChecksumType;

/**
 * Makes files with Apache's writer, loads them with the stock tool, and compares what the table then gives with what
 * was written. Prints "CASE: OUTCOME" lines. Arguments: the way in, and the URL of a directory to write in.
 */
public final class BulkLoads {
  static final List<Algorithm> COMPRESSIONS =
      List.of(Algorithm.NONE, Algorithm.GZ, Algorithm.SNAPPY, Algorithm.LZ4, Algorithm.ZSTD);
  private static final int ROWS_PER_FILE = 150;
  private static final int ROWS_PER_GET = 97;
  private static final int VERSIONS = 3;

  private final Connection connection;
  private final Configuration settings;
  private final Path directory;
  private final FileSystem fs;
  private final Random random = new Random(5);
  /** The cells of the present table that have not expired, by row. */
  private final TreeMap<String, List<Cell>> expected = new TreeMap<>();
  private int files;

  private BulkLoads(Connection connection, Path directory) throws IOException {
    this.connection = connection;
    this.settings = StoreFiles.withCodecs(connection.getConfiguration());
    this.directory = directory;
    this.fs = directory.getFileSystem(settings);
    // Small files then have indexes of several levels, and bloom filters of several chunks.
    settings.setInt("hfile.index.block.max.size", 128);
    settings.setInt("hfile.index.block.min.entries", 2);
    settings.setInt("io.storefile.bloom.block.size", 128);
    settings.setInt("hbase.mapreduce.bulkload.max.hfiles.perRegion.perFamily", 100);
  }

  public static void main(String[] args) throws IOException {
    try (Connection connection = Tables.connect(args[0])) {
      BulkLoads loads = new BulkLoads(connection, new Path(args[1]));
      for (Algorithm compression : COMPRESSIONS) {
        loads.loadEachEncoding(compression);
      }
      loads.loadAcrossRegions("moved", false);
      loads.loadAcrossRegions("copied", true);
    }
  }

  /** Each encoding comes without tags, with tags, and with compressed tags. */
  private void loadEachEncoding(Algorithm compression) throws IOException {
    TableName name = create(compression.name());
    for (DataBlockEncoding encoding : DataBlockEncoding.values()) {
      for (int tags = 0; tags < 3; tags++) {
        HFileContext context = new HFileContextBuilder().withCompression(compression).withDataBlockEncoding(encoding)
            .withIncludesTags(tags > 0).withCompressTags(tags > 1).withIncludesMvcc(files % 4 > 0)
            .withChecksumType(ChecksumType.values()[files / 3 % 3])
            .withBlockSize(tags > 1 ? 32 << 10 : 1 << 10).build();
        write(name, "f", String.format("%03d", files), context);
      }
    }
    load(name);
  }

  /** The file of each family spans three regions, so the tool cuts it. */
  private void loadAcrossRegions(String table, boolean copy) throws IOException {
    TableName name = create(table, Bytes.toBytes("r040"), Bytes.toBytes("r100"));
    for (String family : List.of("f", "g")) {
      write(name, family, "r", new HFileContextBuilder().withIncludesTags(true).withBlockSize(1 << 10).build());
    }
    if (!copy) {
      load(name);
      return;
    }
    write(name, "f", "s", new HFileContextBuilder().build());
    settings.setBoolean(BulkLoadHFiles.ALWAYS_COPY_FILES, true);
    load(name);
  }

  private TableName create(String name, byte[]... splits) throws IOException {
    expected.clear();
    TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(TableName.valueOf(name));
    for (String family : List.of("f", "g")) {
      table.setColumnFamily(Rows.family(family).setMaxVersions(VERSIONS).build());
    }
    try (Admin admin = connection.getAdmin()) {
      if (splits.length == 0) {
        admin.createTable(table.build());
      } else {
        admin.createTable(table.build(), splits);
      }
    }
    return TableName.valueOf(name);
  }

  private void write(TableName table, String family, String prefix, HFileContext context) throws IOException {
    Path path = new Path(directory, table + "/" + family + "/file" + files++);
    StoreFileWriter writer = new StoreFileWriter.Builder(settings, CacheConfig.DISABLED, fs).withFilePath(path)
        .withFileContext(context).withBloomType(files / 2 % 2 == 0 ? BloomType.ROW : BloomType.ROWCOL).build();
    for (int number = 0; number < ROWS_PER_FILE; number++) {
      String row = String.format("%s%03d%s", prefix, number, "é".repeat(number % 50 == 0 ? 200 : number % 3));
      for (String qualifier : List.of("", "q", "q" + number).subList(random.nextInt(3), 3)) {
        appendColumn(writer, row, family, qualifier, number, context.isIncludesTags());
      }
    }
    writer.appendTrackedTimestampsToMetadata();
    writer.close();
  }

  /** Versions, some of which have expired by their tags, and at times a marker that hides nothing. */
  private void appendColumn(StoreFileWriter writer, String row, String family, String qualifier, int number,
      boolean tagged) throws IOException {
    long timestamp = 1000 + (random.nextBoolean() ? random.nextInt(100) : random.nextLong(1L << 40));
    byte[] value = {};
    for (int versions = 1 + random.nextInt(VERSIONS); versions > 0; versions--) {
      if (random.nextBoolean()) {
        value = new byte[number == 7 && files % 15 == 1 ? 300_000 : random.nextInt(20)];
        random.nextBytes(value);
      }
      List<Tag> tags = new ArrayList<>();
      boolean expired = tagged && random.nextInt(8) == 0;
      if (tagged && (expired || random.nextInt(4) > 0)) {
        // They are more than the dictionary of compressed tags holds, and come again.
        long ttl = (expired ? 1 : 1L << 50) + random.nextInt(150);
        tags.add(new ArrayBackedTag((byte) 70, "note" + random.nextInt(5)));
        tags.add(new ArrayBackedTag(TagType.TTL_TAG_TYPE, Bytes.toBytes(ttl)));
      }
      KeyValue.Type type = random.nextInt(20) == 0 ? KeyValue.Type.Delete : KeyValue.Type.Put;
      timestamp -= 1 + random.nextInt(300);
      KeyValue cell = new KeyValue(
          Bytes.toBytes(row), Bytes.toBytes(family), Bytes.toBytes(qualifier), timestamp, type, value, tags);
      cell.setSequenceId(random.nextInt(100_000));
      writer.append(cell);
      if (type == KeyValue.Type.Put && !expired) {
        expected.computeIfAbsent(row, any -> new ArrayList<>()).add(cell);
      }
    }
  }

  private void load(TableName name) throws IOException {
    Path source = new Path(directory, name.toString());
    BulkLoadHFiles.create(settings).bulkLoad(name, source);
    try (Table table = connection.getTable(name)) {
      List<List<Cell>> rows = new ArrayList<>(expected.values());
      for (int i = 0; i < rows.size(); i += ROWS_PER_GET) {
        Cell first = rows.get(i).get(0);
        compare(rows.get(i), table.get(new Get(CellUtil.cloneRow(first)).readAllVersions()));
        Get column = new Get(CellUtil.cloneRow(first));
        column.addColumn(CellUtil.cloneFamily(first), CellUtil.cloneQualifier(first));
        compare(List.of(first), table.get(column));
      }
      compare(rows, table, new Scan());
      Collections.reverse(rows);
      compare(rows, table, new Scan().setReversed(true));
    }
    System.out.println(name + "=equal, and " + fs.globStatus(new Path(source, "*/file*")).length + " files are left");
  }

  private static void compare(List<List<Cell>> rows, Table table, Scan scan) throws IOException {
    try (ResultScanner scanner = table.getScanner(scan.readAllVersions())) {
      for (List<Cell> row : rows) {
        compare(row, scanner.next());
      }
      compare(List.of(), scanner.next());
    }
  }

  private static void compare(List<Cell> written, Result result) {
    List<Cell> read = result == null || result.isEmpty() ? List.of() : result.listCells();
    boolean equal = read.size() == written.size();
    for (int i = 0; equal && i < read.size(); i++) {
      equal = CellUtil.equals(read.get(i), written.get(i)) && CellUtil.matchingValue(read.get(i), written.get(i));
    }
    if (!equal) {
      throw new AssertionError("wrote " + written + ", and read " + read);
    }
  }
}
