import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.KeyValueUtil;
import org.apache.hadoop.hbase.PrivateCellUtil;
import org.apache.hadoop.hbase.TagType;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.io.compress.Compression.Algorithm;
import org.apache.hadoop.hbase.io.hfile.HFile;
import org.apache.hadoop.hbase.io.hfile.HFileScanner;
import org.apache.hadoop.hbase.regionserver.BloomType;
import org.apache.hadoop.hbase.util.BloomFilter;
import org.apache.hadoop.hbase.util.BloomFilterFactory;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Writes and flushes tables, and then checks their store files with Apache's reader: every cell, seeks both ways, and
 * the bloom filter. Prints "COMPRESSION BLOOM CELLS INDEX_LEVELS" for each file. Arguments: the way in, and the URL of
 * the tables' root.
 */
public final class StoreFiles {
  private static final int SEEKS = 25;
  private static final long TTL_MILLIS = 86_400_000;
  /** Rows that differ only at their end make an index deep. */
  private static final String PADDING = "k".repeat(1000);

  private final Connection connection;
  private final Configuration settings;
  private final String root;

  private StoreFiles(Connection connection, String root) {
    this.connection = connection;
    this.settings = withCodecs(connection.getConfiguration());
    this.root = root;
  }

  /** Names codecs for LZ4 and ZSTD that need none of Hadoop's native libraries. */
  static Configuration withCodecs(Configuration settings) {
    settings.set("hbase.io.compress.lz4.codec", "org.apache.hadoop.hbase.io.compress.aircompressor.Lz4Codec");
    settings.set("hbase.io.compress.zstd.codec", "org.apache.hadoop.hbase.io.compress.zstd.ZstdCodec");
    for (Algorithm compression : BulkLoads.COMPRESSIONS) {
      compression.reload(settings);
    }
    return settings;
  }

  public static void main(String[] args) throws IOException {
    try (Connection connection = Tables.connect(args[0])) {
      StoreFiles files = new StoreFiles(connection, args[1]);
      files.check(Algorithm.NONE, BloomType.NONE, "", 1);
      for (Algorithm compression : BulkLoads.COMPRESSIONS) {
        files.check(compression, BloomType.ROW, PADDING, 400);
      }
      files.check(Algorithm.NONE, BloomType.ROWCOL, "", 7_000);
      files.check(Algorithm.LZ4, BloomType.ROW, "", 14_000);
    }
  }

  private void check(Algorithm compression, BloomType bloom, String prefix, int rows) throws IOException {
    String name = compression + "_" + bloom + "_" + rows;
    List<Put> puts = puts(prefix, rows);
    try (Table table = Rows.create(connection, name,
        Rows.family("f").setBlocksize(1024).setCompressionType(compression).setBloomFilterType(bloom))) {
      table.put(puts);
      Rows.flush(connection, table);
    }
    Path glob = new Path(root + "/data/default/" + name + "/*/f/*");
    FileSystem fs = glob.getFileSystem(settings);
    for (FileStatus file : fs.globStatus(glob)) {
      // The reader asks for each block by itself, which is much quicker from a local file.
      File local = File.createTempFile("hfile", null);
      local.deleteOnExit();
      Path copy = new Path(local.toURI());
      fs.copyToLocalFile(false, file.getPath(), copy, true);
      try (HFile.Reader reader = HFile.createReader(copy.getFileSystem(settings), copy, settings)) {
        List<Cell> cells = walk(reader, puts);
        seek(reader, cells);
        System.out.println(reader.getTrailer().getCompressionCodec() + " " + askBloom(reader, cells) + " "
            + reader.getEntries() + " " + reader.getTrailer().getNumDataIndexLevels());
      }
    }
  }

  /** In order. Every third has a TTL, and the first a value that no codec takes in one chunk. */
  private static List<Put> puts(String prefix, int rows) {
    Random random = new Random(rows);
    List<Put> puts = new ArrayList<>();
    for (int row = 0; row < rows; row++) {
      byte[] value = new byte[row == 0 ? 300_000 : random.nextInt(40)];
      random.nextBytes(value);
      // Bytes from 0x80 on, at each place of a key's last word, are where a hash can differ from Java's.
      byte[] ending = Bytes.toBytes("éé".substring(row % 3));
      Put put = new Put(Bytes.add(Bytes.toBytes(prefix), Bytes.toBytes(2 * row), ending));
      put.addColumn(Tables.FAMILY, Bytes.toBytes("a"), value);
      put.addColumn(Tables.FAMILY, Bytes.toBytes("é" + row), Bytes.toBytes("value".repeat(row % 9)));
      puts.add(row % 3 == 0 ? put.setTTL(TTL_MILLIS) : put);
    }
    return puts;
  }

  private List<Cell> walk(HFile.Reader reader, List<Put> puts) throws IOException {
    List<Cell> cells = new ArrayList<>();
    try (HFileScanner scanner = reader.getScanner(settings, false, true)) {
      boolean more = scanner.seekTo();
      for (Put put : puts) {
        for (Cell written : put.getFamilyCellMap().get(Tables.FAMILY)) {
          require(more, "the file ends before", written);
          KeyValue cell = KeyValueUtil.copyToNewKeyValue(scanner.getCell());
          require(CellUtil.matchingRowColumn(cell, written) && CellUtil.matchingValue(cell, written), "wrong", cell);
          long ttl = PrivateCellUtil.getTag(cell, TagType.TTL_TAG_TYPE)
              .map(tag -> Bytes.toLong(tag.getValueArray(), tag.getValueOffset())).orElse(Long.MAX_VALUE);
          require(ttl == put.getTTL(), "wrong TTL in", cell);
          cells.add(cell);
          more = scanner.next();
        }
      }
      require(!more && reader.midKey().isPresent(), "the file does not end after", cells.get(cells.size() - 1));
    }
    return cells;
  }

  private void seek(HFile.Reader reader, List<Cell> cells) throws IOException {
    try (HFileScanner scanner = reader.getScanner(settings, false, true)) {
      for (int i = 1; i < cells.size(); i += cells.size() / SEEKS + 1) {
        Cell cell = cells.get(i);
        require(scanner.seekTo(cell) == 0, "no seek finds", cell);
        require(scanner.seekBefore(cell) && CellUtil.equals(scanner.getCell(), cells.get(i - 1)), "none before", cell);
      }
    }
  }

  /** The filter must pass every cell, and few of the absent rows between them. */
  private static BloomType askBloom(HFile.Reader reader, List<Cell> cells) throws IOException {
    byte[] name = reader.getHFileInfo().get(Bytes.toBytes("BLOOM_FILTER_TYPE"));
    if (name == null) {
      return BloomType.NONE;
    }
    BloomType type = BloomType.valueOf(Bytes.toString(name));
    BloomFilter filter = BloomFilterFactory.createFromMeta(reader.getGeneralBloomFilterMetadata(), reader);
    int strangers = 0;
    for (Cell cell : cells) {
      byte[] row = CellUtil.cloneRow(cell);
      require(passes(filter, type, row, CellUtil.cloneQualifier(cell)), "the bloom filter lacks", cell);
      strangers += passes(filter, type, Bytes.add(row, Tables.COLUMN), CellUtil.cloneQualifier(cell)) ? 1 : 0;
    }
    require(strangers < cells.size() / 25, "the bloom filter passes " + strangers + " absent rows after", cells.get(0));
    return type;
  }

  private static boolean passes(BloomFilter filter, BloomType type, byte[] row, byte[] qualifier) {
    return type == BloomType.ROW
        ? filter.contains(row, 0, row.length, null)
        : filter.contains(PrivateCellUtil.createFirstOnRow(row, new byte[0], qualifier), null, type);
  }

  private static void require(boolean holds, String fault, Cell cell) {
    if (!holds) {
      throw new AssertionError(fault + " " + cell);
    }
  }
}
