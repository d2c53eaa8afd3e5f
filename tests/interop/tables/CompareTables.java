import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.LongStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;

/**
 * Makes the same random calls on Howdah and on Apache HBase, and reports where they answer differently.
 *
 * <p>Arguments: the two ZooKeeper addresses, Howdah's first; the first seed; the last; the steps for each. A read that
 * differs is cut down to the options and filters that matter before it is shown. The last lines count what was done.
 */
public final class CompareTables {
  /** A round mostly waits for Apache's flushes. */
  private static final int ROUNDS_AT_ONCE = 6;

  private CompareTables() {}

  public static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
    Map<String, Integer> counts = new ConcurrentSkipListMap<>();
    ExecutorService players = Executors.newFixedThreadPool(ROUNDS_AT_ONCE);
    try (Connection howdah = connect(args[0]); Connection apache = connect(args[1])) {
      List<Future<Boolean>> rounds = LongStream.rangeClosed(Long.parseLong(args[2]), Long.parseLong(args[3]))
          .mapToObj(seed -> players.submit(() -> new Round(howdah, apache, seed, counts).play(Integer.parseInt(args[4]))))
          .toList();
      for (Future<Boolean> agreed : rounds) {
        counts.merge(agreed.get() ? "rounds that agree" : "rounds that differ", 1, Integer::sum);
      }
    } finally {
      players.shutdownNow();
    }
    counts.forEach((name, count) -> System.out.println(name + "=" + count));
  }

  private static Connection connect(String zookeeper) throws IOException {
    Configuration configuration = HBaseConfiguration.create();
    configuration.set("hbase.zookeeper.quorum", zookeeper);
    configuration.setInt("hbase.client.retries.number", 3);
    configuration.setInt("hbase.client.pause", 20);
    configuration.setInt("zookeeper.registry.async.get.timeout", 60_000);
    return ConnectionFactory.createConnection(configuration);
  }
}
