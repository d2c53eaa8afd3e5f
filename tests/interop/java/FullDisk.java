import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/**
 * Files and tables with every default, steered as {@link FileSession} is: each line is "VERB NAME NUMBER". The first
 * must be "connect", with the file system's URL and ZooKeeper's address, joined by a comma.
 */
public final class FullDisk {
  private static final int MIB = 1 << 20;
  private static final int ROWS_A_MIB = 100;

  private FileSystem fs;
  private Connection connection;
  private int acknowledged;

  private FullDisk() {}

  public static void main(String[] args) throws IOException {
    FullDisk session = new FullDisk();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      try {
        System.out.println("ok " + session.perform(words[0], words[1], Integer.parseInt(words[2])));
      } catch (IOException | RuntimeException failure) {
        // A broken stream throws one exception from both write and close, and Java then wraps it.
        System.out.println(("failed " + failure + " " + failure.getCause()).replace('\n', ' '));
      }
    }
  }

  private Object perform(String verb, String name, int mebibytes) throws IOException {
    switch (verb) {
      case "connect" -> {
        if (connection != null) {
          connection.close();
        }
        fs = FileSystem.newInstance(URI.create(name.split(",")[0]), new Configuration());
        connection = Tables.connect("zookeeper=" + name.split(",")[1]);
      }
      case "write" -> {
        try (OutputStream out = fs.create(new Path(name))) {
          for (long written = 0; written < mebibytes; written++) {
            out.write(Contents.of(written * MIB, MIB));
          }
        }
      }
      case "read" -> {
        try (InputStream in = fs.open(new Path(name))) {
          return Contents.check(in);
        }
      }
      case "rm" -> fs.delete(new Path(name), true);
      case "acknowledged" -> {
        return acknowledged;
      }
      default -> {
        return onTable(verb, TableName.valueOf(name), mebibytes);
      }
    }
    return "";
  }

  private Object onTable(String verb, TableName name, int mebibytes) throws IOException {
    try (Admin admin = connection.getAdmin(); Table table = connection.getTable(name)) {
      switch (verb) {
        case "create" -> admin.createTable(Tables.descriptor(name));
        case "put" -> {
          for (int written = 0; written < mebibytes; written++) {
            List<Put> batch = new ArrayList<>();
            for (int row = 0; row < ROWS_A_MIB; row++) {
              batch.add(Tables.put("%08d".formatted(acknowledged + row), "x".repeat(MIB / ROWS_A_MIB)));
            }
            table.put(batch);
            acknowledged += ROWS_A_MIB;
          }
        }
        case "count" -> {
          int rows = 0;
          try (ResultScanner scanner = table.getScanner(new Scan())) {
            while (scanner.next() != null) {
              rows++;
            }
          }
          return rows;
        }
        case "truncate" -> {
          admin.disableTable(name);
          admin.truncateTable(name, false);
        }
        case "drop" -> {
          admin.disableTable(name);
          admin.deleteTable(name);
        }
        default -> throw new IllegalArgumentException(verb);
      }
    }
    return "";
  }
}
