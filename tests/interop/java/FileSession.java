import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DFSOutputStream;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;

/**
 * A client that a test steers while it breaks the cluster. Each line of input is "VERB URL [NUMBER]", and gets one line
 * back: "ok" and the result, or "failed" and the exception. Files hold {@link Contents}.
 */
public final class FileSession {
  private static final int BLOCK_SIZE = 2 << 20;
  private static final int FLUSH_BYTES = 30_001;

  private final Map<Path, FSDataOutputStream> streams = new HashMap<>();
  private final Configuration configuration = new Configuration();

  private FileSession() {}

  public static void main(String[] args) throws IOException {
    FileSession session = new FileSession();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      try {
        int number = words.length > 2 ? Integer.parseInt(words[2]) : 0;
        System.out.println("ok " + session.perform(words[0], new Path(words[1]), number));
      } catch (IOException | RuntimeException failure) {
        System.out.println("failed " + failure.toString().replace('\n', ' '));
      }
    }
  }

  private Object perform(String verb, Path path, int number) throws IOException {
    DistributedFileSystem fs = (DistributedFileSystem) path.getFileSystem(configuration);
    return switch (verb) {
      case "create" -> streams.put(path, fs.create(path, false, 4096, (short) number, BLOCK_SIZE));
      case "append" -> streams.put(path, fs.append(path));
      case "write" -> write(streams.get(path), number);
      case "pipeline" -> addresses(((DFSOutputStream) streams.get(path).getWrappedStream()).getPipeline());
      case "close" -> {
        streams.remove(path).close();
        yield fs.getFileStatus(path).getLen();
      }
      case "read" -> {
        try (InputStream in = fs.open(path)) {
          yield Contents.check(in);
        }
      }
      case "head" -> {
        try (InputStream in = fs.open(path)) {
          yield Contents.check(new ByteArrayInputStream(in.readNBytes(number)));
        }
      }
      case "blocks" -> fs.getClient().getLocatedBlocks(path.toUri().getPath(), 0).getLocatedBlocks().stream()
          .map(block -> block.getBlock().getBlockName() + "=" + addresses(block.getLocations()))
          .collect(Collectors.joining(" "));
      case "MD5MD5CRC", "COMPOSITE_CRC" -> {
        Configuration mode = new Configuration();
        mode.set("dfs.checksum.combine.mode", verb);
        try (FileSystem own = FileSystem.newInstance(path.toUri(), mode)) {
          yield own.getFileChecksum(path, number);
        }
      }
      case "replicate" -> fs.setReplication(path, (short) number);
      case "truncate" -> fs.truncate(path, number);
      case "recover" -> fs.recoverLease(path);
      case "lost" -> {
        StringJoiner files = new StringJoiner(" ");
        for (var lost = fs.listCorruptFileBlocks(path); lost.hasNext(); ) {
          files.add(lost.next().toUri().getPath());
        }
        yield files;
      }
      case "closed" -> fs.isFileClosed(path);
      default -> throw new IllegalArgumentException(verb);
    };
  }

  /** Returns the length of the file, all of which is acknowledged. */
  private static long write(FSDataOutputStream out, int bytes) throws IOException {
    for (int left = bytes; left > 0; left -= FLUSH_BYTES) {
      out.write(Contents.of(out.getPos(), Math.min(left, FLUSH_BYTES)));
      out.hflush();
    }
    return out.getPos();
  }

  private static String addresses(DatanodeInfo[] nodes) {
    return Arrays.stream(nodes).map(DatanodeInfo::getXferAddr).collect(Collectors.joining(","));
  }
}
