import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.QuotaUsage;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.ipc.RemoteException;

/**
 * Makes the same random changes, among them snapshots, on Apache and on Howdah, and compares what each then shows.
 * Arguments: the two URLs, the first seed and the number of rounds.
 */
public final class SnapshotDifferential {
  private static final int CALLS_A_ROUND = 60;
  private static final int BLOCK = 1024;

  private interface Action {
    Object on(DistributedFileSystem fs) throws Exception;
  }

  private record Call(String description, Action action) {}

  private final DistributedFileSystem apache;
  private final DistributedFileSystem howdah;
  private final Random random;
  private final Path outside;
  private final Path top;
  private final List<String> snapshots = new ArrayList<>();
  private final List<String> calls = new ArrayList<>();
  private final Set<Long> wereInside = new TreeSet<>();
  private int names;
  /**
   * Once a snapshot of something renamed is deleted, Apache's counts differ from its own recount.
   * So a third of the rounds does not rename, and a third deletes snapshots last.
   */
  private boolean hasDrifted;
  private final Set<Integer> kindsLeftOut;

  private SnapshotDifferential(DistributedFileSystem apache, DistributedFileSystem howdah, int seed) {
    this.apache = apache;
    this.howdah = howdah;
    random = new Random(seed);
    kindsLeftOut = List.of(Set.of(9, 10), Set.of(15), Set.<Integer>of()).get(seed % 3);
    outside = new Path("/" + ProcessHandle.current().pid() + "/round" + seed);
    top = new Path(outside, "top");
  }

  public static void main(String[] args) throws Exception {
    Configuration configuration = new Configuration();
    configuration.setInt("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", 5);
    configuration.setInt("dfs.client.block.write.locateFollowingBlock.retries", 12);
    DistributedFileSystem apache = (DistributedFileSystem) FileSystem.get(URI.create(args[0]), configuration);
    DistributedFileSystem howdah = (DistributedFileSystem) FileSystem.get(URI.create(args[1]), configuration);
    int first = Integer.parseInt(args[2]);
    int rounds = Integer.parseInt(args[3]);
    int agreed = 0;
    for (int seed = first; seed < first + rounds; seed++) {
      if (new SnapshotDifferential(apache, howdah, seed).round()) agreed++;
    }
    System.out.println(agreed + " of " + rounds + " rounds agree");
  }

  private boolean round() throws IOException {
    for (DistributedFileSystem fs : List.of(apache, howdah)) {
      fs.mkdirs(top);
      fs.allowSnapshot(top);
      fs.setQuota(top, 10_000, 1L << 30);
    }
    for (int step = 0; step < CALLS_A_ROUND; step++) {
      Call call = next();
      calls.add(call.description());
      if (!agree(call) || !agree(new Call("the usage", this::usage))) return false;
    }
    List<Call> views = new ArrayList<>();
    views.add(new Call("the present", fs -> describe(fs, outside)));
    views.add(new Call("the snapshots", fs -> describe(fs, new Path(top, ".snapshot"))));
    views.add(new Call("their listing", fs -> Arrays.stream(fs.getSnapshotListing(top))
        .map(it -> it.getFullPath().toString()).toList()));
    views.add(new Call("the directories", fs -> Arrays.stream(fs.getSnapshottableDirListing())
        .filter(it -> it.getFullPath().equals(top)).map(it -> it.getSnapshotNumber()).toList()));
    List<String> ends = new ArrayList<>(snapshots);
    ends.add("");
    for (String from : ends) {
      for (String to : ends) views.add(new Call("the diff " + from + ".." + to, fs -> diff(fs, from, to)));
    }
    views.add(new Call("the usage without snapshots", this::usageWithoutSnapshots));
    return views.stream().allMatch(this::agree);
  }

  private List<String> usageWithoutSnapshots(DistributedFileSystem fs) throws IOException {
    for (String snapshot : snapshots) fs.deleteSnapshot(top, snapshot);
    if (fs == apache) {
      // A new quota is counted afresh.
      fs.setQuota(top, HdfsConstants.QUOTA_RESET, HdfsConstants.QUOTA_RESET);
      fs.setQuota(top, 10_000, 1L << 30);
    }
    hasDrifted = false;
    return usage(fs);
  }

  private Call next() throws IOException {
    Map<Path, FileStatus> tree = tree(apache, outside);
    List<Path> files = tree.keySet().stream().filter(it -> tree.get(it).isFile()).toList();
    List<Path> directories = new ArrayList<>(tree.keySet().stream().filter(it -> !files.contains(it)).toList());
    directories.addAll(List.of(top, outside));
    Path fresh = new Path(pick(directories), "n" + names++);
    Path freshDirectory = new Path(fresh.getParent(), "d" + names);
    Path any = pick(List.copyOf(tree.keySet()));
    // Apache's diff of two snapshots sees two changes that came after both: to the top's attributes, and the return
    // of what had been moved out.
    Path altered = any.equals(top) && !snapshots.isEmpty() ? outside : any;
    tree.forEach((path, status) -> { if (isWithin(path, top)) wereInside.add(idOf(status)); });
    boolean isReturn = !isWithin(any, top) && isWithin(fresh, top)
        && tree.keySet().stream().anyMatch(it -> isWithin(it, any) && wereInside.contains(idOf(tree.get(it))));
    Path target = files.contains(any) ? fresh : freshDirectory;
    Path file = files.isEmpty() ? fresh : pick(files);
    byte[] bytes = new byte[random.nextInt(1, 3 * BLOCK)];
    random.nextBytes(bytes);
    int number = random.nextInt(1000);
    FsPermission mode = new FsPermission((short) (number % 512));
    List<AclEntry> acl = AclEntry.parseAclSpec("user:u" + names + ":r--", true);
    String snapshot = snapshots.isEmpty() ? "none" : pick(snapshots);
    int kind = random.nextInt(files.size() < 3 ? 3 : 19);
    return switch (kindsLeftOut.contains(kind) ? 1 : kind) {
      case 0 -> new Call("mkdirs " + freshDirectory, fs -> fs.mkdirs(freshDirectory));
      case 1, 2 -> new Call("create " + fresh, fs -> write(fs.create(fresh, true, 4096, (short) 1, BLOCK), bytes));
      case 3 -> new Call("overwrite " + file, fs -> write(fs.create(file, true, 4096, (short) 1, BLOCK), bytes));
      case 4, 5 -> new Call("append " + file, fs -> write(fs.append(file), bytes));
      case 6, 7 -> new Call("truncate " + file + " " + number, fs -> truncate(fs, file, number));
      case 8 -> new Call("delete " + any, fs -> (any.equals(top) && snapshots.isEmpty()) || fs.delete(any, true));
      case 9, 10 ->
          new Call("rename " + any + " " + target, fs -> any.equals(top) || isReturn || fs.rename(any, target));
      case 11 -> new Call("chmod " + altered, fs -> run(() -> fs.setPermission(altered, mode)));
      case 12 -> new Call("setfacl " + altered, fs -> run(() -> fs.modifyAclEntries(altered, acl)));
      case 13 -> new Call("setfattr " + altered, fs -> run(() -> fs.setXAttr(altered, "user.a", bytes)));
      case 14 -> new Call("write into " + snapshot, fs -> fs.mkdirs(new Path(top, ".snapshot/" + snapshot + "/new")));
      case 15 -> {
        hasDrifted |= snapshots.remove(snapshot) && calls.stream().anyMatch(it -> it.startsWith("rename"));
        yield new Call("deleteSnapshot " + snapshot, fs -> run(() -> fs.deleteSnapshot(top, snapshot)));
      }
      default -> {
        snapshots.add("s" + names);
        yield new Call("createSnapshot s" + names, fs -> fs.createSnapshot(top, "s" + names).toUri().getPath());
      }
    };
  }

  private static boolean isWithin(Path path, Path directory) {
    return (path + "/").startsWith(directory + "/");
  }

  private static long idOf(FileStatus status) {
    return ((HdfsFileStatus) status).getFileId();
  }

  private <T> T pick(List<T> choices) {
    return choices.get(random.nextInt(choices.size()));
  }

  private interface Change {
    void run() throws IOException;
  }

  private static String run(Change change) throws IOException {
    change.run();
    return "done";
  }

  private static String write(FSDataOutputStream output, byte[] bytes) throws IOException {
    try (output) {
      output.write(bytes);
    }
    return "done";
  }

  private static boolean truncate(DistributedFileSystem fs, Path file, int thousandths) throws Exception {
    boolean isDone = fs.truncate(file, fs.getFileStatus(file).getLen() * thousandths / 1000);
    while (!fs.isFileClosed(file)) Thread.sleep(20);
    return isDone;
  }

  private static Map<Path, FileStatus> tree(DistributedFileSystem fs, Path directory) throws IOException {
    Map<Path, FileStatus> found = new TreeMap<>();
    for (FileStatus entry : fs.listStatus(directory)) {
      Path path = Path.getPathWithoutSchemeAndAuthority(entry.getPath());
      found.put(path, entry);
      if (entry.isDirectory()) found.putAll(tree(fs, path));
    }
    return found;
  }

  private static List<String> describe(DistributedFileSystem fs, Path directory) throws IOException {
    List<String> lines = new ArrayList<>();
    for (Map.Entry<Path, FileStatus> entry : tree(fs, directory).entrySet()) {
      Path path = entry.getKey();
      FileStatus status = entry.getValue();
      String line = path + " " + status.getLen() + " " + status.getPermission()
          + " " + fs.getAclStatus(path).getEntries() + " " + Arrays.hashCode(fs.getXAttrs(path).get("user.a"));
      if (status.isFile()) {
        try (FSDataInputStream input = fs.open(path)) {
          line += " " + Arrays.hashCode(input.readAllBytes()) + " " + fs.getFileChecksum(path);
        }
      }
      lines.add(line);
    }
    return lines;
  }

  private List<String> usage(DistributedFileSystem fs) throws IOException {
    QuotaUsage quota = fs.getQuotaUsage(top);
    ContentSummary summary = fs.getContentSummary(top);
    return List.of(
        "quota " + (hasDrifted ? "unknown" : List.of(quota.getFileAndDirectoryCount(), quota.getSpaceConsumed())),
        "files " + (summary.getFileCount() - summary.getSnapshotFileCount()),
        "directories " + (summary.getDirectoryCount() - summary.getSnapshotDirectoryCount()),
        "length " + (summary.getLength() - summary.getSnapshotLength()));
  }

  private List<String> diff(DistributedFileSystem fs, String from, String to) throws IOException {
    Set<String> entries = new TreeSet<>();
    fs.getSnapshotDiffReport(top, from, to).getDiffList().forEach(entry -> entries.add(entry.toString()));
    // Apache's names a directory that is unchanged, if something was moved through it.
    entries.removeIf(it -> !kindsLeftOut.contains(9) && it.matches("M.*/d\\d+"));
    return List.copyOf(entries);
  }

  private boolean agree(Call call) {
    List<?> expected = outcome(apache, call.action());
    List<?> actual = outcome(howdah, call.action());
    if (expected.equals(actual)) return true;
    System.out.println("DIFFERENT in " + outside + ": " + call.description() + ", after " + calls);
    System.out.println("  only Apache: " + expected.stream().filter(line -> !actual.contains(line)).toList());
    System.out.println("  only Howdah: " + actual.stream().filter(line -> !expected.contains(line)).toList());
    return false;
  }

  private static List<?> outcome(DistributedFileSystem fs, Action action) {
    try {
      Object result = action.on(fs);
      return result instanceof List<?> lines ? lines : List.of(result);
    } catch (RemoteException wrapped) {
      return List.of("throws remote " + wrapped.getClassName());
    } catch (Exception failure) {
      return List.of("throws " + failure.getClass().getName());
    }
  }
}
