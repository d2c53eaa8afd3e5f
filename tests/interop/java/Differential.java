import java.io.IOException;
import java.net.URI;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.ipc.RemoteException;

/**
 * Makes the same random calls on two file systems, and compares each outcome and the trees after it. A round has a seed
 * and a directory of its own, and ends at its first difference. Runs as the superuser. Arguments: Apache's URL,
 * Howdah's, the first seed, and the number of rounds.
 */
public final class Differential {
  private static final int CALLS_A_ROUND = 150;
  private static final String SUPERUSER = System.getProperty("user.name");
  private static final List<String> USERS = List.of(SUPERUSER, "ada", "bob", "eve");

  /** One file system, as each user sees it. */
  private static final class Side {
    final Map<String, DistributedFileSystem> users = new TreeMap<>();

    Side(String url) throws Exception {
      Configuration conf = new Configuration();
      conf.setInt("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", 5);
      conf.setInt("dfs.client.block.write.locateFollowingBlock.retries", 12);
      for (String user : USERS) {
        users.put(user, (DistributedFileSystem) FileSystem.newInstance(URI.create(url), conf, user));
      }
    }

    DistributedFileSystem root() {
      return users.get(SUPERUSER);
    }

    String outcome(String user, RandomCalls.Action action) {
      try {
        return "gives " + action.on(users.get(user));
      } catch (RemoteException wrapped) {
        return "throws remote " + wrapped.getClassName();
      } catch (Exception failure) {
        return "throws " + failure.getClass().getName();
      }
    }

    /** Everything below a directory, in the order of the listings. */
    Map<Path, FileStatus> tree(Path top) throws IOException {
      Map<Path, FileStatus> found = new LinkedHashMap<>();
      for (FileStatus entry : root().listStatus(top)) {
        Path path = Path.getPathWithoutSchemeAndAuthority(entry.getPath());
        found.put(path, entry);
        if (entry.isDirectory()) found.putAll(tree(path));
      }
      return found;
    }

    /** Apache keeps the parents that a failed call has made; Howdah makes none. */
    void removeAllBut(Path top, Map<Path, FileStatus> known) throws IOException {
      for (Path path : tree(top).keySet()) {
        if (!known.containsKey(path)) root().delete(path, true);
      }
    }
  }

  private final Side apache;
  private final Side howdah;
  private final Map<String, Integer> outcomes = new TreeMap<>();

  private Differential(Side apache, Side howdah) {
    this.apache = apache;
    this.howdah = howdah;
  }

  public static void main(String[] args) throws Exception {
    Differential both = new Differential(new Side(args[0]), new Side(args[1]));
    int first = Integer.parseInt(args[2]);
    int rounds = Integer.parseInt(args[3]);
    int agreed = 0;
    for (int seed = first; seed < first + rounds; seed++) {
      if (both.round(seed)) agreed++;
    }
    both.outcomes.forEach((outcome, count) -> System.out.println(count + "\t" + outcome));
    System.out.println(agreed + " of " + rounds + " rounds agree");
    // Closing the clients would try to finish the files that were left open on purpose.
    Runtime.getRuntime().halt(0);
  }

  private boolean round(int seed) throws IOException {
    Path top = new Path("/round" + seed);
    for (Side side : List.of(apache, howdah)) {
      side.root().delete(top, true);
      side.root().mkdirs(top);
      side.root().setPermission(top, new FsPermission("777"));
    }
    Random random = new Random(seed);
    Map<Path, FileStatus> tree = Map.of();
    for (int step = 0; step < CALLS_A_ROUND; step++) {
      RandomCalls.Call call = new RandomCalls(random, top, tree).next();
      FileStatus subject = tree.get(call.path());
      String user = subject != null && random.nextBoolean() ? subject.getOwner() : USERS.get(random.nextInt(4));
      String expected = apache.outcome(user, call.action());
      String actual = howdah.outcome(user, call.action());
      boolean failed = expected.startsWith("throws");
      outcomes.merge(call.name() + (failed ? " " + expected.replaceAll("throws .*\\.", "") : ""), 1, Integer::sum);
      // Howdah lets a file shrink whatever the quota, after which the two cannot be compared.
      if (call.name().equals("truncate") && expected.endsWith("DSQuotaExceededException")) return true;
      // Java misplaces the chunks of an append if an earlier block is short, and both systems break off the write.
      // How much of it can be read afterwards is a race.
      if (call.name().equals("append") && expected.equals("throws java.io.IOException")) {
        for (Side side : List.of(apache, howdah)) side.root().delete(call.path(), false);
      }
      if (failed) {
        apache.removeAllBut(top, tree);
        if (expected.endsWith("DSQuotaExceededException")) howdah.removeAllBut(top, tree);
      }
      tree = apache.tree(top);
      String what = "seed " + seed + ", step " + step + ", " + user + ": " + call;
      if (!agree(what, call, expected, actual)
          || !agree("after " + what, describe(tree), describe(howdah.tree(top)))) {
        return false;
      }
    }
    for (Path path : tree.keySet()) {
      for (RandomCalls.Call call : RandomCalls.inspections(path)) {
        String expected = apache.outcome(SUPERUSER, call.action());
        String actual = howdah.outcome(SUPERUSER, call.action());
        if (!agree("seed " + seed + ", at the end: " + call, call, expected, actual)) return false;
      }
    }
    return true;
  }

  private static boolean agree(String what, RandomCalls.Call call, String expected, String actual) {
    // Howdah does not say whether a file exists below a directory that the user may not enter.
    boolean keepsSecret = List.of("read", "getFileBlockLocations").contains(call.name())
        && expected.endsWith("FileNotFoundException")
        && actual.endsWith("AccessControlException");
    return keepsSecret || agree(what, List.of(expected), List.of(actual));
  }

  private static List<String> describe(Map<Path, FileStatus> tree) {
    return tree.values().stream().map(RandomCalls::describe).toList();
  }

  private static boolean agree(String what, List<String> expected, List<String> actual) {
    if (expected.equals(actual)) return true;
    System.out.println("DIFFERENT " + what);
    System.out.println("  only Apache: " + without(expected, actual));
    System.out.println("  only Howdah: " + without(actual, expected));
    return false;
  }

  private static List<String> without(List<String> all, List<String> others) {
    return all.stream().filter(line -> !others.contains(line)).toList();
  }
}
