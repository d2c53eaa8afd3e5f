import java.io.IOException;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.KeyValueUtil;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.io.hfile.HFile;
import org.apache.hadoop.hbase.io.hfile.HFileScanner;

/**
 * Writes and flushes a table, and then walks its store files with Apache's reader and seeks to some of their cells.
 * Prints "CELLS INDEX_LEVELS" for each file. Arguments: the way in, and the URL of the tables' root.
 */
public final class StoreFiles {
  private static final int CELLS_PER_SEEK = 7;
  /** Long keys in small blocks make an index deep. */
  private static final String PADDING = "k".repeat(10_000);

  private StoreFiles() {}

  public static void main(String[] args) throws IOException {
    try (Connection connection = Tables.connect(args[0]);
        Table table = Rows.create(connection, "files", Rows.family("f").setBlocksize(1024))) {
      for (int rows : new int[] {1, 100, 1000}) {
        table.put(IntStream.range(0, rows).mapToObj(row -> Tables.put(row + PADDING, "value")).toList());
        Rows.flush(connection, table);
      }
    }
    read(new Path(args[1] + "/data/default/files/*/f/*"));
  }

  private static void read(Path glob) throws IOException {
    Configuration settings = HBaseConfiguration.create();
    FileSystem fs = glob.getFileSystem(settings);
    for (FileStatus file : fs.globStatus(glob)) {
      try (HFile.Reader reader = HFile.createReader(fs, file.getPath(), settings);
          HFileScanner walker = reader.getScanner(settings, false, true);
          HFileScanner seeker = reader.getScanner(settings, false, true)) {
        long cells = 0;
        for (boolean more = walker.seekTo(); more; more = walker.next()) {
          if (cells++ % CELLS_PER_SEEK == 0) {
            KeyValue key = KeyValueUtil.copyToNewKeyValue(walker.getCell());
            key.setSequenceId(0);
            if (seeker.seekTo(key) != 0) {
              throw new AssertionError("no seek finds " + key);
            }
          }
        }
        if (cells != reader.getEntries() || reader.midKey().isEmpty()) {
          throw new AssertionError(file.getPath() + " has " + cells + " cells, and says: " + reader);
        }
        System.out.println(cells + " " + reader.getTrailer().getNumDataIndexLevels());
      }
    }
  }
}
