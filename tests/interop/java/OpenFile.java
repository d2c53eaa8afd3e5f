import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/**
 * What a second client sees of a file while it is written, and after it takes the writer's lease away. Prints one
 * "name=value" line for each observation. Arguments: the file system's URL, and the path.
 */
public final class OpenFile {
  private OpenFile() {}

  public static void main(String[] args) throws Exception {
    URI url = URI.create(args[0]);
    Path path = new Path(args[1]);
    FileSystem writer = FileSystem.newInstance(url, new Configuration());
    DistributedFileSystem other = (DistributedFileSystem) FileSystem.newInstance(url, new Configuration());

    FSDataOutputStream out = writer.create(path, false, 4096, (short) 3, 1 << 20);
    long written = 0;
    // The flushes end inside a chunk, inside the same chunk, on a chunk's edge, and in the second block.
    for (int length : new int[] {100, 200, 724, 1 << 20}) {
      out.write(Contents.of(written, length));
      written += length;
      out.hflush();
      Outcome.print("read after " + written, () -> checkedLength(other, path));
    }
    Outcome.print("closed while written", () -> other.isFileClosed(path));
    Outcome.print("second create", () -> other.create(path, false));

    other.recoverLease(path);
    for (int waits = 0; waits < 300 && !other.isFileClosed(path); waits++) {
      Thread.sleep(100);
    }
    Outcome.print("closed after recovery", () -> other.isFileClosed(path));
    Outcome.print("recover again", () -> other.recoverLease(path));
    try {
      out.write(Contents.of(written, 10));
      out.close();
      System.out.println("old writer=accepted");
    } catch (IOException refused) {
      System.out.println("old writer=refused");
    }
    Outcome.print("length", () -> other.getFileStatus(path).getLen());
    Outcome.print("read after recovery", () -> checkedLength(other, path));
  }

  private static long checkedLength(FileSystem fs, Path path) throws IOException {
    try (FSDataInputStream in = fs.open(path)) {
      return Contents.check(in);
    }
  }
}
