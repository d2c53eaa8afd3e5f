import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/** LateRetry WAY OTHERS: one increment, whose replies the server drops for now, waits while others pass in batches. */
public final class LateRetry {
  private static final TableName NAME = TableName.valueOf("late");
  private static final byte[] ROW = Bytes.toBytes("counter");
  private static final int BATCH = 1000;

  private LateRetry() {}

  public static void main(String[] arguments) throws Exception {
    Configuration insistent = Tables.configuration(arguments[0]);
    insistent.setInt("hbase.rpc.write.timeout", 1000);
    insistent.setInt("hbase.client.pause", 5);
    insistent.setInt("hbase.client.retries.number", 1000);
    try (Connection connection = Tables.connect(arguments[0]);
        Connection waiting = ConnectionFactory.createConnection(insistent);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(NAME)) {
      admin.createTable(Tables.descriptor(NAME));
      FutureTask<Long> answer =
          new FutureTask<>(() -> waiting.getTable(NAME).incrementColumnValue(ROW, Tables.FAMILY, Tables.COLUMN, 1));
      new Thread(answer).start();
      while (!table.exists(new Get(ROW))) {
        Thread.sleep(10);
      }
      List<Increment> batch = new ArrayList<>();
      for (int row = 0; row < BATCH; row++) {
        batch.add(new Increment(Bytes.toBytes(row)).addColumn(Tables.FAMILY, Tables.COLUMN, 1));
      }
      for (int sent = 0; sent < Integer.parseInt(arguments[1]); sent += BATCH) {
        table.batch(batch, new Object[BATCH]);
      }
      System.out.println("others=" + BATCH * stored(table, Bytes.toBytes(0)));
      System.out.println("answer=" + answer.get());
      System.out.println("stored=" + stored(table, ROW));
    }
  }

  private static long stored(Table table, byte[] row) throws Exception {
    return Bytes.toLong(table.get(new Get(row)).value());
  }
}
