import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Increment;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.RowMutations;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Several threads add to the same few cells in every way there is, while the table is split and merged. Prints what the
 * cells hold beside what the threads were told. Argument: the way in.
 */
public final class Contention {
  private static final TableName NAME = TableName.valueOf("contended");
  private static final int THREADS = 6;
  private static final int LEAST_TURNS = 200;

  private final AtomicLong turns = new AtomicLong();
  private final Set<Long> numbers = ConcurrentHashMap.newKeySet();
  private final Set<Integer> lengths = ConcurrentHashMap.newKeySet();
  private final AtomicLong swaps = new AtomicLong();
  private volatile boolean reshaped;

  private Contention() {}

  public static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
    Configuration configuration = Tables.configuration(args[0]);
    configuration.setInt("hbase.client.pause", 5);
    configuration.setInt("hbase.client.retries.number", 200);
    ExecutorService threads = Executors.newFixedThreadPool(THREADS);
    try (Connection connection = ConnectionFactory.createConnection(configuration); Admin admin = connection.getAdmin()) {
      new Contention().run(connection, admin, threads);
    } finally {
      threads.shutdownNow();
    }
  }

  private void run(Connection connection, Admin admin, ExecutorService threads)
      throws IOException, InterruptedException, ExecutionException {
    admin.createTable(Tables.descriptor(NAME));
    Table table = connection.getTable(NAME);
    table.increment(increment("swapped", 0));
    List<Future<?>> workers = new ArrayList<>();
    for (int thread = 0; thread < THREADS; thread++) {
      workers.add(threads.submit(() -> work(connection.getTable(NAME))));
    }
    for (int round = 0; round < 3; round++) {
      admin.splitRegionAsync(admin.getRegions(NAME).get(0).getRegionName(), toBytes("c")).get();
      admin.mergeRegionsAsync(admin.getRegions(NAME).stream().map(region -> region.getEncodedNameAsBytes())
          .toArray(byte[][]::new), false).get();
    }
    reshaped = true;
    for (Future<?> worker : workers) {
      worker.get();
    }
    System.out.println("turns=" + turns);
    System.out.println("numbers given=" + numbers.size());
    System.out.println("lengths given=" + lengths.size());
    System.out.println("appended=" + value(table.get(new Get(toBytes("appended")))).length);
    for (String row : List.of("alone", "batched", "with a put")) {
      System.out.println(row + "=" + count(table, row));
    }
    System.out.println("swaps not told=" + (count(table, "swapped") - swaps.get()));
  }

  private Void work(Table table) throws IOException, InterruptedException {
    while (!reshaped || turns.get() < LEAST_TURNS) {
      numbers.add(Bytes.toLong(value(table.increment(increment("alone", 1)))));
      Append append = new Append(toBytes("appended")).addColumn(Tables.FAMILY, Tables.COLUMN, toBytes("+"));
      Object[] results = new Object[3];
      table.batch(List.of(increment("batched", 3), append, increment("batched", -2)), results);
      lengths.add(value((Result) results[1]).length);
      Put put = new Put(toBytes("with a put")).addColumn(Tables.FAMILY, toBytes("other"), toBytes("value"));
      table.mutateRow(RowMutations.of(List.of(put, increment("with a put", 1))));
      CheckAndMutate swap = CheckAndMutate.newBuilder(toBytes("swapped"))
          .ifEquals(Tables.FAMILY, Tables.COLUMN, toBytes(count(table, "swapped"))).build(increment("swapped", 1));
      swaps.addAndGet(table.checkAndMutate(swap).isSuccess() ? 1 : 0);
      turns.incrementAndGet();
    }
    return null;
  }

  private static Increment increment(String row, long amount) {
    return new Increment(toBytes(row)).addColumn(Tables.FAMILY, Tables.COLUMN, amount);
  }

  private static long count(Table table, String row) throws IOException {
    return Bytes.toLong(value(table.get(new Get(toBytes(row)))));
  }

  private static byte[] value(Result result) {
    return result.getValue(Tables.FAMILY, Tables.COLUMN);
  }
}
