import java.io.IOException;
import java.net.URI;
import java.util.Arrays;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;

/** Streams that are used in unusual ways. It expects three DataNodes, one of them just killed, and a slow `fsync`. */
public final class AwkwardStreams {
  private static final int BLOCK_SIZE = 1 << 20;

  private AwkwardStreams() {}

  public static void main(String[] args) throws Exception {
    URI cluster = URI.create(args[0]);
    Configuration configuration = new Configuration();
    configuration.setInt("dfs.blocksize", BLOCK_SIZE);
    configuration.setInt("dfs.bytes-per-checksum", 4096);
    configuration.setInt("dfs.client.block.write.replace-datanode-on-failure.min-replication", 2);
    try (FileSystem fs = FileSystem.newInstance(cluster, configuration)) {
      for (int file = 0; file < 12; file++) {
        System.out.println("pipeline " + pipelineOfNewFile(fs, new Path("/short" + file)));
      }
      System.out.println("unverified " + readsUnverified(fs, new Path("/short0")));
      System.out.println("raced " + flushAcrossABlockEnd(fs, new Path("/raced")));
    }
  }

  private static int pipelineOfNewFile(FileSystem fs, Path path) throws IOException {
    try (HdfsDataOutputStream out = (HdfsDataOutputStream) fs.create(path, (short) 3)) {
      out.write(Contents.of(0, 10_000));
      out.hflush();
      return out.getCurrentBlockReplication();
    }
  }

  private static boolean readsUnverified(FileSystem fs, Path path) throws IOException {
    fs.setVerifyChecksum(false);
    try (FSDataInputStream in = fs.open(path)) {
      byte[] positioned = new byte[5000];
      in.readFully(1000, positioned);
      in.seek(1000);
      return Arrays.equals(positioned, Contents.of(1000, 5000)) && Arrays.equals(in.readNBytes(5000), positioned);
    } finally {
      fs.setVerifyChecksum(true);
    }
  }

  /** Gives the length that the NameNode has before the close, and after it, and what can be read. */
  private static String flushAcrossABlockEnd(FileSystem fs, Path path) throws Exception {
    FSDataOutputStream out = fs.create(path, (short) 2);
    out.write(Contents.of(0, 1_000_000));
    FutureTask<Void> flush = new FutureTask<>(() -> {
      out.hflush();
      return null;
    });
    Thread flusher = new Thread(flush);
    flusher.start();
    while (!flush.isDone() && Arrays.stream(flusher.getStackTrace()).noneMatch(AwkwardStreams::isFsync)) {
      Thread.sleep(1);
    }
    out.write(Contents.of(1_000_000, 200_000));
    flush.get();
    long whileOpen = fs.getFileStatus(path).getLen();
    out.close();
    try (FSDataInputStream in = fs.open(path)) {
      return whileOpen + " " + fs.getFileStatus(path).getLen() + " " + Contents.check(in);
    }
  }

  private static boolean isFsync(StackTraceElement frame) {
    return frame.getMethodName().equals("fsync");
  }
}
