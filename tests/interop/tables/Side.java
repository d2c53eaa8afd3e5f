import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.CompactionState;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptor;

/** A round's table on one of the two clusters. */
final class Side {
  interface Call {
    List<String> run(Table table) throws IOException, InterruptedException;
  }

  private static final int LONGEST_CALL_SECONDS = 30;
  private static final ExecutorService CALLER = Executors.newCachedThreadPool(calls -> {
    Thread thread = new Thread(calls);
    thread.setDaemon(true);
    return thread;
  });

  private final String name;
  private final Admin admin;
  private final Table table;
  private final List<RegionInfo> regions;
  /** Why the last call failed, if it did. */
  String cause = "";

  Side(String name, Connection connection, TableDescriptor descriptor) throws IOException {
    this.name = name;
    admin = connection.getAdmin();
    admin.createTable(descriptor, new byte[][] {Dice.bytes(Dice.SPLIT_ROW)});
    table = connection.getTable(descriptor.getTableName());
    regions = admin.getRegions(table.getName());
  }

  List<String> answer(Call call) throws InterruptedException {
    cause = "";
    try {
      return CALLER.submit(() -> call.run(table)).get(LONGEST_CALL_SECONDS, TimeUnit.SECONDS);
    } catch (ExecutionException failure) {
      cause = failure.getCause().toString().lines().limit(3).toList().toString();
      return Answers.words(failure.getCause());
    } catch (TimeoutException endless) {
      // The server may be spinning, and the other rounds would only wait for it.
      System.err.println(name + " does not answer " + call + " on " + table.getName());
      System.exit(1);
      throw new IllegalStateException(endless);
    }
  }

  void flush() throws IOException {
    for (RegionInfo region : regions) {
      admin.flushRegion(region.getRegionName());
    }
  }

  List<Cell> markers() throws IOException {
    List<Cell> markers = new ArrayList<>();
    try (ResultScanner scanner = table.getScanner(new Scan().setRaw(true).readAllVersions())) {
      scanner.forEach(row -> row.listCells().stream().filter(CellUtil::isDelete).forEach(markers::add));
    }
    return markers;
  }

  void write(List<Cell> markers) throws IOException {
    List<Delete> deletes = new ArrayList<>();
    for (Cell marker : markers) {
      deletes.add(new Delete(CellUtil.cloneRow(marker)).add(marker));
    }
    table.delete(deletes);
  }

  void compact() throws IOException, InterruptedException {
    for (RegionInfo region : regions) {
      admin.majorCompactRegion(region.getRegionName());
    }
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(LONGEST_CALL_SECONDS);
    for (RegionInfo region : regions) {
      while (admin.getCompactionStateForRegion(region.getRegionName()) != CompactionState.NONE) {
        if (System.nanoTime() - deadline > 0) {
          throw new IOException(name + " does not finish compacting " + table.getName());
        }
        Thread.sleep(10);
      }
    }
  }
}
