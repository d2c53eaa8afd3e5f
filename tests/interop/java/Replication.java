import java.io.IOException;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.mapreduce.replication.VerifyReplication;
import org.apache.hadoop.hbase.mapreduce.replication.VerifyReplication.Verifier.Counters;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.mapreduce.Job;

/**
 * Writes to a table until the input ends. Arguments: the way into the source, and the table. With a peer's key as a
 * third, it prints VerifyReplication's counts of good and bad rows.
 */
public final class Replication {
  private static volatile boolean isOver;

  private Replication() {}

  public static void main(String[] args) throws Exception {
    if (args.length > 2) {
      Configuration configuration = Tables.configuration(args[0]);
      Job job = new VerifyReplication().createSubmittableJob(configuration, new String[] {args[2], args[1]});
      if (!job.waitForCompletion(false)) throw new IOException("the job has failed");
      System.out.println(job.getCounters().findCounter(Counters.GOODROWS).getValue() + " "
          + job.getCounters().findCounter(Counters.BADROWS).getValue());
      return;
    }
    new Thread(() -> {
      try {
        System.in.readAllBytes();
      } catch (IOException ended) {
        // As good as its end.
      }
      isOver = true;
    }).start();
    try (Connection connection = Tables.connect(args[0]);
        Table table = connection.getTable(TableName.valueOf(args[1]))) {
      Random random = new Random(1);
      for (int count = 0; !isOver; count++) {
        byte[] row = Bytes.toBytes("" + random.nextInt(100, 1000));
        switch (random.nextInt(8)) {
          case 0 -> table.delete(new Delete(row));
          case 1 -> table.delete(new Delete(row).addColumns(Tables.FAMILY, Tables.COLUMN));
          case 2 -> table.incrementColumnValue(row, Tables.FAMILY, Bytes.toBytes("n"), 1);
          default -> table.put(new Put(row).addColumn(Tables.FAMILY, Tables.COLUMN, Bytes.toBytes(count)));
        }
        if (count == 100) System.out.println("writing");
        Thread.sleep(20);
      }
    }
  }
}
