import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/** Writes a file and rows, and prints what it reads back. Arguments: the file system's URL, then ways in to the tables. */
public final class RoundTrip {
  private RoundTrip() {}

  public static void main(String[] args) throws IOException {
    try (FileSystem fs = FileSystem.get(URI.create(args[0]), new Configuration())) {
      Path path = new Path("/round-trip");
      try (FSDataOutputStream out = fs.create(path)) {
        out.writeUTF("file");
        out.hflush();
        // The length of an open file comes from a DataNode's other port.
        try (FSDataInputStream in = fs.open(path)) {
          System.out.println(in.readUTF());
        }
      }
      System.out.println(fs.getFileBlockLocations(path, 0, 1)[0].getNames().length + " replicas");
    }
    for (int index = 1; index < args.length; index++) {
      TableName name = TableName.valueOf("trip" + index);
      try (Connection connection = Tables.connect(args[index]); Table table = connection.getTable(name)) {
        connection.getAdmin().createTable(Tables.descriptor(name), new byte[][] {{'b'}});
        table.put(Tables.put("a", "first row"));
        table.put(Tables.put("b", "second row"));
        table.getScanner(new Scan()).forEach(result -> System.out.println(Bytes.toString(result.value())));
      }
    }
  }
}
