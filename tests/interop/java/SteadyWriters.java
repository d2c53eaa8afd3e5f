import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Table;

/**
 * Puts rows, syncs a log and closes small files at a gentle pace until it is killed, and prints "KIND NAME LENGTH"
 * after each acknowledgement. TableChecker and FileChecker read what it leaves. Arguments: the way in to the tables,
 * and the file system's URL.
 */
public final class SteadyWriters {
  /** Each writer stops here if nothing stops it sooner. */
  private static final int STEPS = 20_000;

  private static final int PAUSE_MILLIS = 20;

  private interface Step {
    /** Gives the name and the length of what was acknowledged. */
    String take(int step) throws IOException;
  }

  private SteadyWriters() {}

  public static void main(String[] args) throws IOException {
    Connection connection = Tables.connect(args[0]);
    connection.getAdmin().createTable(Tables.descriptor(TableWriters.NAME), new byte[][] {{'5'}});
    Table table = connection.getTable(TableWriters.NAME);
    start("put", step -> {
      String row = step % 10 + "put" + step;
      table.put(Tables.put(row, row.repeat(TableWriters.REPEATS)));
      return row + " 0";
    });

    Configuration settings = new Configuration();
    // Without this, Java gives a stream up when one of three DataNodes goes and there is no fourth.
    settings.setBoolean("dfs.client.block.write.replace-datanode-on-failure.best-effort", true);
    FileSystem fs = FileSystem.newInstance(URI.create(args[1]), settings);
    FSDataOutputStream log = fs.create(new Path("/steady/log"));
    start("hsync", step -> {
      log.write(Contents.of(log.getPos(), 700));
      log.hsync();
      return "/steady/log " + log.getPos();
    });
    start("close", step -> {
      try (FSDataOutputStream out = fs.create(new Path("/draft/" + step))) {
        out.write(Contents.of(0, 3000));
      }
      fs.rename(new Path("/draft/" + step), new Path("/steady/" + step));
      return "/steady/" + step + " 3000";
    });
  }

  private static void start(String kind, Step writer) {
    new Thread(() -> {
      for (int step = 0; step < STEPS; step++) {
        try {
          Thread.sleep(PAUSE_MILLIS);
          System.out.println(kind + " " + writer.take(step));
        } catch (IOException failure) {
          System.err.println(kind + " failed: " + failure);
        } catch (InterruptedException stopped) {
          return;
        }
      }
    }).start();
  }
}
