import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.LongStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.ConnectionFactory;

/**
 * The works of `howdah bench` through the stock clients, with its flags and its JSON. The callers share one client, as
 * those of an application do. Each argument is one round, in words: "--fs hdfs://localhost:8020 --files 500 create".
 */
public final class Bench {
  static final int MIB = 1 << 20;
  /** Each item's contents are its own window on these bytes. */
  static final byte[] POOL = new byte[2 * MIB];

  static {
    new Random(1).nextBytes(POOL);
  }

  /** Gives how many of the work's units it has done. */
  interface Step {
    long run(long number) throws Exception;
  }

  interface Subject {
    void measure(String work) throws Exception;

    void remove() throws Exception;
  }

  private final Map<String, String> flags = new HashMap<>();
  private final List<String> works = new ArrayList<>();
  private final Configuration conf = HBaseConfiguration.create();

  private Bench(String round) {
    var words = List.of(round.split(" ")).iterator();
    while (words.hasNext()) {
      String word = words.next();
      if (word.equals("-D")) {
        String[] setting = words.next().split("=");
        conf.set(setting[0], setting[1]);
      } else if (word.startsWith("--")) {
        flags.put(word.substring(2), words.next());
      } else {
        works.add(word);
      }
    }
  }

  public static void main(String[] rounds) throws Exception {
    for (int round = 0; round < rounds.length; round++) {
      new Bench(rounds[round]).run("stock_bench_" + round);
    }
  }

  private void run(String name) throws Exception {
    Subject subject = flags.containsKey("fs")
        ? new FileWorks(this, FileSystem.newInstance(URI.create(flags.get("fs")), conf), name)
        : flags.containsKey("rows")
            ? new RowWorks(this, ConnectionFactory.createConnection(conf), name)
            : new GrowthWorks(this, ConnectionFactory.createConnection(conf), name);
    for (String work : works) {
      subject.measure(work);
    }
    subject.remove();
  }

  int size(String flag) {
    return Integer.parseInt(flags.get(flag));
  }

  /** Times a work that runs for the round's seconds. */
  void repeat(String work, int callers, Step step) throws Exception {
    time(work, callers, Long.MAX_VALUE, (long) (1e9 * Double.parseDouble(flags.get("seconds"))), step);
  }

  /** Times a work of so many steps. */
  void count(String work, int callers, long steps, Step step) throws Exception {
    time(work, callers, steps, Long.MAX_VALUE, step);
  }

  private static void time(String work, int callers, long steps, long nanos, Step step) throws Exception {
    AtomicLong next = new AtomicLong();
    AtomicLong count = new AtomicLong();
    long beganMillis = System.currentTimeMillis();
    long began = System.nanoTime();
    Callable<LongStream> caller = () -> {
      LongStream.Builder micros = LongStream.builder();
      long now = began;
      for (long number; now - began < nanos && (number = next.getAndIncrement()) < steps; ) {
        long asked = System.nanoTime();
        count.addAndGet(step.run(number));
        now = System.nanoTime();
        micros.add((now - asked) / 1000);
      }
      return micros.build();
    };
    ExecutorService threads = Executors.newFixedThreadPool(callers);
    List<Future<LongStream>> tallies = threads.invokeAll(Collections.nCopies(callers, caller));
    double seconds = (System.nanoTime() - began) / 1e9;
    threads.shutdown();
    LongStream all = LongStream.empty();
    for (Future<LongStream> tally : tallies) {
      all = LongStream.concat(all, tally.get());
    }
    long[] micros = all.sorted().toArray();
    System.out.printf(Locale.ROOT,
        "{\"work\":\"%s\",\"count\":%d,\"seconds\":%f,\"rate\":%f,\"p50_micros\":%d,\"p99_micros\":%d,"
            + "\"began_millis\":%d}%n",
        work, count.get(), seconds, count.get() / seconds, micros[micros.length / 2],
        micros[(int) (micros.length * 0.99)], beganMillis);
  }

  static int window(long item) {
    return (int) Long.remainderUnsigned(item * 7919, MIB);
  }

  static boolean holds(long item, int itemBytes, byte[] read, int offset, int length) {
    return Arrays.equals(POOL, window(item), window(item) + itemBytes, read, offset, offset + length);
  }

  /** One unit of work, if its result is right. */
  static long one(boolean isRight, String what, long item) {
    if (!isRight) {
      throw new IllegalStateException("wrong " + what + " " + item);
    }
    return 1;
  }
}
