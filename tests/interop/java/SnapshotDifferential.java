import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.QuotaUsage;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import org.apache.hadoop.ipc.RemoteException;

/**
 * Makes the same random changes, among them snapshots, on Apache and on Howdah, and compares what each then shows.
 * Arguments: the two URLs, the first seed and the number of rounds.
 */
public final class SnapshotDifferential {
  private static final int CALLS_A_ROUND = 60;

  private final DistributedFileSystem apache;
  private final DistributedFileSystem howdah;
  private final RandomChanges changes;
  private final Path outside;
  private final Path top;
  private final List<String> calls = new ArrayList<>();
  /**
   * Once a snapshot of something renamed is deleted, Apache's counts differ from its own recount.
   * So a third of the rounds does not rename, and a third deletes snapshots last.
   */
  private boolean hasDrifted;

  private SnapshotDifferential(DistributedFileSystem apache, DistributedFileSystem howdah, int seed) {
    this.apache = apache;
    this.howdah = howdah;
    outside = new Path("/" + ProcessHandle.current().pid() + "/round" + seed);
    top = new Path(outside, "top");
    changes = new RandomChanges(seed, outside, top);
    changes.suitsDiffs = true;
    changes.kindsLeftOut =
        List.of(RandomChanges.RENAMES, RandomChanges.DELETIONS_OF_SNAPSHOTS, Set.<Integer>of()).get(seed % 3);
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
      FileCall call = changes.next(apache);
      hasDrifted |= call.description().startsWith("deleteSnapshot")
          && calls.stream().anyMatch(it -> it.startsWith("rename"));
      calls.add(call.description());
      if (!agree(call) || !agree(new FileCall("the usage", this::usage))) return false;
    }
    List<FileCall> views = new ArrayList<>();
    views.add(new FileCall("the present", fs -> RandomChanges.describe(fs, outside)));
    views.add(new FileCall("the snapshots", fs -> RandomChanges.describe(fs, new Path(top, ".snapshot"))));
    views.add(new FileCall("their listing", fs -> Arrays.stream(fs.getSnapshotListing(top))
        .map(it -> it.getFullPath().toString()).toList()));
    views.add(new FileCall("the directories", fs -> Arrays.stream(fs.getSnapshottableDirListing())
        .filter(it -> it.getFullPath().equals(top)).map(it -> it.getSnapshotNumber()).toList()));
    List<String> ends = new ArrayList<>(changes.snapshots);
    ends.add("");
    for (String from : ends) {
      for (String to : ends) views.add(new FileCall("the diff " + from + ".." + to, fs -> diff(fs, from, to)));
    }
    views.add(new FileCall("the usage without snapshots", this::usageWithoutSnapshots));
    return views.stream().allMatch(this::agree);
  }

  private List<String> usageWithoutSnapshots(DistributedFileSystem fs) throws IOException {
    for (String snapshot : changes.snapshots) fs.deleteSnapshot(top, snapshot);
    if (fs == apache) {
      // A new quota is counted afresh.
      fs.setQuota(top, HdfsConstants.QUOTA_RESET, HdfsConstants.QUOTA_RESET);
      fs.setQuota(top, 10_000, 1L << 30);
    }
    hasDrifted = false;
    return usage(fs);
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
    entries.removeIf(it -> changes.kindsLeftOut != RandomChanges.RENAMES && it.matches("M.*/d\\d+"));
    return List.copyOf(entries);
  }

  private boolean agree(FileCall call) {
    List<?> expected = outcome(apache, call.action());
    List<?> actual = outcome(howdah, call.action());
    if (expected.equals(actual)) return true;
    System.out.println("DIFFERENT in " + outside + ": " + call.description() + ", after " + calls);
    System.out.println("  only Apache: " + expected.stream().filter(line -> !actual.contains(line)).toList());
    System.out.println("  only Howdah: " + actual.stream().filter(line -> !expected.contains(line)).toList());
    return false;
  }

  private static List<?> outcome(DistributedFileSystem fs, FileCall.Action action) {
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
