import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;

/**
 * Checks every byte of every file against {@link Contents}, and prints "PATH LENGTH" for each. Arguments: the file
 * system's URL, then the files and directories to read.
 */
public final class FileChecker {
  private FileChecker() {}

  public static void main(String[] args) throws IOException {
    FileSystem fs = FileSystem.get(URI.create(args[0]), new Configuration());
    for (int i = 1; i < args.length; i++) {
      RemoteIterator<LocatedFileStatus> files = fs.listFiles(new Path(args[i]), true);
      while (files.hasNext()) {
        Path path = files.next().getPath();
        try (InputStream in = fs.open(path)) {
          System.out.println(path.toUri().getPath() + " " + Contents.check(in));
        }
      }
    }
  }
}
