import java.util.concurrent.ThreadLocalRandom;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** The works on the file system. The number of files is a multiple of that of a directory's entries. */
final class FileWorks implements Bench.Subject {
  private static final int SMALL_FILE_BYTES = 4096;
  private static final int ENTRIES = 100;

  private final Bench bench;
  private final FileSystem fs;
  private final String root;
  private final int files;

  FileWorks(Bench bench, FileSystem fs, String name) {
    this.bench = bench;
    this.fs = fs;
    root = "/benchmarks/" + name;
    files = bench.size("files");
  }

  @Override
  public void measure(String work) throws Exception {
    switch (work) {
      case "mkdirs" -> bench.count(work, 32, files, n -> Bench.one(fs.mkdirs(path("directories", n)), work, n));
      case "create" -> bench.count(work, 32, files, n -> write(path("empty", n), n, 1, 0));
      case "rename" -> bench.count(work, 32, files, n -> Bench.one(fs.rename(path("empty", n), renamed(n)), work, n));
      case "delete" -> bench.count(work, 32, files, n -> Bench.one(fs.delete(renamed(n), false), work, n));
      case "small-files" -> {
        bench.count(work, 16, files, n -> write(path("small", n), n, 1, SMALL_FILE_BYTES));
        for (int item = 0; item < files; item++) {
          read(path("small", item), item, 1, SMALL_FILE_BYTES);
        }
      }
      case "stat" ->
          bench.repeat(work, 32, n -> Bench.one(fs.getFileStatus(anyFile()).getLen() == SMALL_FILE_BYTES, work, n));
      case "locate" -> bench.repeat(work, 32, n -> {
        BlockLocation[] blocks = fs.getFileBlockLocations(anyFile(), 0, SMALL_FILE_BYTES);
        return Bench.one(blocks.length == 1 && blocks[0].getLength() == SMALL_FILE_BYTES, work, n);
      });
      case "list" ->
          bench.repeat(work, 32, n -> Bench.one(fs.listStatus(anyFile().getParent()).length == ENTRIES, work, n));
      case "write" -> bench.count(work, 1, 1, n -> write(path("streams", 0), 0, bench.size("mebibytes"), Bench.MIB));
      case "read" -> bench.repeat(work, 1, n -> read(path("streams", 0), 0, bench.size("mebibytes"), Bench.MIB));
      default -> throw new IllegalArgumentException(work);
    }
  }

  @Override
  public void remove() throws Exception {
    fs.delete(new Path(root), true);
    fs.close();
  }

  /** Its name has 20 bytes. */
  private Path path(String tree, long item) {
    return new Path(root + "/" + tree + "/" + item / ENTRIES + "/part-" + (100_000_000_000_000L + item));
  }

  private Path renamed(long item) {
    return path("empty", item).suffix("+");
  }

  private Path anyFile() {
    return path("small", ThreadLocalRandom.current().nextInt(files));
  }

  private long write(Path path, long item, int parts, int partBytes) throws Exception {
    try (FSDataOutputStream out = fs.create(path)) {
      for (int part = 0; part < parts; part++) {
        out.write(Bench.POOL, Bench.window(item + part), partBytes);
      }
    }
    return parts;
  }

  private long read(Path path, long item, int parts, int partBytes) throws Exception {
    byte[] buffer = new byte[partBytes];
    try (FSDataInputStream in = fs.open(path)) {
      for (int part = 0; part < parts; part++) {
        in.readFully(buffer);
        Bench.one(Bench.holds(item + part, partBytes, buffer, 0, partBytes), "part", part);
      }
      Bench.one(in.read() < 0, "end after part", parts);
    }
    return parts;
  }
}
