import com.stumbleupon.async.Deferred;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import org.hbase.async.AppendRequest;
import org.hbase.async.AtomicIncrementRequest;
import org.hbase.async.DeleteRequest;
import org.hbase.async.GetRequest;
import org.hbase.async.HBaseClient;
import org.hbase.async.KeyRegexpFilter;
import org.hbase.async.KeyValue;
import org.hbase.async.PutRequest;
import org.hbase.async.Scanner;

/** What OpenTSDB asks of asynchbase. The arguments are ZooKeeper's address, and an empty table with the family f. */
public final class AsyncRows {
  private AsyncRows() {}

  public static void main(String[] args) throws Exception {
    HBaseClient client = new HBaseClient(args[0]);
    String table = args[1];
    try {
      client.ensureTableFamilyExists(table, "f").join(60_000);
      ArrayList<Deferred<Object>> puts = new ArrayList<>();
      for (int number = 0; number < 300; number++) {
        puts.add(client.put(new PutRequest(table, String.format("%03d", number), "f", "q", "v" + number)));
      }
      // A flush can end while puts are still on their way.
      Deferred.group(puts).join(60_000);
      client.setFlushInterval((short) 0);
      client.put(new PutRequest(table, "299", "f", "q", "last")).join(60_000);
      client.delete(new DeleteRequest(table, "017")).join(60_000);
      client.append(new AppendRequest(table, "007", "f", "q", "+")).join(60_000);
      System.out.println(text(client.get(new GetRequest(table, "007")).join(60_000).get(0).value()));
      System.out.println(client.atomicIncrement(new AtomicIncrementRequest(table, "n", "f", "c", 5)).join(60_000));
      for (int attempt = 0; attempt < 2; attempt++) {
        System.out.println(client.compareAndSet(new PutRequest(table, "001", "f", "q", "new"), "v1").join(60_000));
      }
      Scanner scanner = client.newScanner(table);
      scanner.setMaxNumRows(7);
      scanner.setFilter(new KeyRegexpFilter("^.[01]7$"));
      for (ArrayList<ArrayList<KeyValue>> rows; (rows = scanner.nextRows().join(60_000)) != null; ) {
        rows.forEach(row -> System.out.println(text(row.get(0).key())));
      }
      client.shutdown().join(60_000);
    } catch (Exception failure) {
      failure.printStackTrace();
      // Its threads would keep the JVM alive.
      System.exit(1);
    }
  }

  private static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }
}
