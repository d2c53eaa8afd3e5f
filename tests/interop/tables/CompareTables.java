import java.io.IOException;
import java.util.Map;
import java.util.TreeMap;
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
  private CompareTables() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    Map<String, Integer> counts = new TreeMap<>();
    try (Connection howdah = connect(args[0]); Connection apache = connect(args[1])) {
      for (long seed = Long.parseLong(args[2]); seed <= Long.parseLong(args[3]); seed++) {
        boolean agreed = new Round(howdah, apache, seed, counts).play(Integer.parseInt(args[4]));
        counts.merge(agreed ? "rounds that agree" : "rounds that differ", 1, Integer::sum);
      }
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
