import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * Opens files for writing until one is refused, then leaves readers idle, and then finishes every file that it opened.
 * Prints how many that were, and the refusal. Arguments: the file system's URL, the numbers of writers and of readers,
 * and the length of a file.
 */
public final class ManyFiles {
  private static final int BLOCK_SIZE = 1 << 20;

  private ManyFiles() {}

  public static void main(String[] args) throws Exception {
    FileSystem fs = FileSystem.newInstance(URI.create(args[0]), new Configuration());
    int length = Integer.parseInt(args[3]);
    Path large = new Path("/large");
    try (FSDataOutputStream out = fs.create(large)) {
      out.write(new byte[16 << 20]);
    }

    List<FSDataOutputStream> writers = new ArrayList<>();
    String refusal = "none";
    while (writers.size() < Integer.parseInt(args[1])) {
      FSDataOutputStream out;
      try {
        out = fs.create(new Path("/" + writers.size()), true, 4096, (short) 1, BLOCK_SIZE);
      } catch (IOException refused) {
        refusal = refused.getMessage().lines().findFirst().orElse("");
        break;
      }
      out.write(Contents.of(0, 100));
      out.hflush();
      writers.add(out);
    }

    List<FSDataInputStream> readers = new ArrayList<>();
    while (readers.size() < Integer.parseInt(args[2])) {
      FSDataInputStream in = fs.open(large);
      in.readByte();
      readers.add(in);
    }

    for (FSDataOutputStream out : writers) {
      out.write(Contents.of(100, length - 100));
      out.hflush();
    }
    for (int number = 0; number < writers.size(); number++) {
      writers.get(number).close();
      if (fs.getFileStatus(new Path("/" + number)).getLen() != length) {
        throw new IOException("file " + number + " has the wrong length");
      }
    }
    if (!readers.isEmpty()) {
      // The first to be cut off reads on.
      readers.get(0).readFully(new byte[(16 << 20) - 1]);
    }
    System.out.println(writers.size() + " " + refusal);
  }
}
