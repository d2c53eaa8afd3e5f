import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * Writes files in several ways at once, until the cluster fails, and prints "KIND PATH LENGTH" after each
 * acknowledgement. Argument: the file system's URL.
 */
public final class FileWriters {
  /** Each writer stops here if nothing stops it sooner. */
  private static final int STEPS = 20_000;

  private static final int BLOCK_SIZE = 1 << 20;

  private interface Writer {
    void run() throws IOException;
  }

  private FileWriters() {}

  public static void main(String[] args) throws IOException {
    FileSystem fs = FileSystem.get(URI.create(args[0]), new Configuration());
    start(() -> flushRepeatedly(fs, "hflush"));
    start(() -> flushRepeatedly(fs, "hsync"));
    start(() -> closeFiles(fs, "small", 4096));
    start(() -> closeFiles(fs, "large", 2 * BLOCK_SIZE + 17));
  }

  private static void start(Writer writer) {
    new Thread(() -> {
      try {
        writer.run();
      } catch (IOException failure) {
        System.err.println("a writer stopped: " + failure);
      }
    }).start();
  }

  private static FSDataOutputStream create(FileSystem fs, Path path) throws IOException {
    return fs.create(path, false, 4096, (short) 3, BLOCK_SIZE);
  }

  private static void flushRepeatedly(FileSystem fs, String kind) throws IOException {
    Path path = new Path("/" + kind);
    FSDataOutputStream out = create(fs, path);
    for (int step = 0; step < STEPS; step++) {
      out.write(Contents.of(out.getPos(), 1 + step * 7919 % 30_000));
      if (kind.equals("hsync")) {
        out.hsync();
      } else {
        out.hflush();
      }
      System.out.println(kind + " " + path + " " + out.getPos());
    }
  }

  private static void closeFiles(FileSystem fs, String kind, int length) throws IOException {
    byte[] contents = Contents.of(0, length);
    for (int step = 0; step < STEPS; step++) {
      Path path = new Path("/" + kind + "/" + step);
      try (FSDataOutputStream out = create(fs, path)) {
        out.write(contents);
      }
      System.out.println(kind + " " + path + " " + length);
    }
  }
}
