import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.io.ImmutableBytesWritable;
import org.apache.hadoop.hbase.mapreduce.TableInputFormat;
import org.apache.hadoop.hbase.mapreduce.TableMapReduceUtil;
import org.apache.hadoop.hbase.mapreduce.TableSnapshotInputFormat;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.mapreduce.InputSplit;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.RecordReader;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.apache.hadoop.mapreduce.task.TaskAttemptContextImpl;

/** Prints "row=value" for each cell that TableSnapshotInputFormat reads. Arguments: a file system and a snapshot. */
public final class SnapshotRows {
  private SnapshotRows() {}

  public static void main(String[] args) throws Exception {
    Configuration configuration = HBaseConfiguration.create();
    configuration.set("fs.defaultFS", args[0]);
    configuration.set("hbase.rootdir", args[0] + "/hbase");
    configuration.set(TableInputFormat.SCAN, TableMapReduceUtil.convertScanToString(new Scan()));
    Job job = Job.getInstance(configuration);
    TableSnapshotInputFormat.setInput(job, args[1], new Path(args[0] + "/restored"));
    TableSnapshotInputFormat format = new TableSnapshotInputFormat();
    for (InputSplit split : format.getSplits(job)) {
      TaskAttemptContext task = new TaskAttemptContextImpl(job.getConfiguration(), new TaskAttemptID());
      try (RecordReader<ImmutableBytesWritable, Result> reader = format.createRecordReader(split, task)) {
        reader.initialize(split, task);
        while (reader.nextKeyValue()) {
          for (Cell cell : reader.getCurrentValue().rawCells()) {
            String key = Bytes.toString(CellUtil.cloneRow(cell));
            System.out.println(key + "=" + Bytes.toString(CellUtil.cloneValue(cell)));
          }
        }
      }
    }
    System.exit(0);
  }
}
