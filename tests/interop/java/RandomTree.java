import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.QuotaUsage;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;

/** Makes random changes, and prints all that there is then. Arguments: the URL, a seed and a count of changes. */
public final class RandomTree {
  private static final Path TREE = new Path("/tree");
  private static final List<Path> TOPS = List.of(new Path(TREE, "top"), new Path("/other"));

  private RandomTree() {}

  public static void main(String[] args) throws Exception {
    Configuration configuration = new Configuration();
    configuration.setInt("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", 5);
    configuration.setInt("dfs.client.block.write.locateFollowingBlock.retries", 12);
    DistributedFileSystem fs = (DistributedFileSystem) FileSystem.get(URI.create(args[0]), configuration);
    change(fs, Integer.parseInt(args[1]), Integer.parseInt(args[2]));
    List<Path> views = new ArrayList<>(List.of(TREE, TOPS.get(1)));
    TOPS.forEach(top -> views.add(new Path(top, ".snapshot")));
    for (Path view : views) {
      RandomChanges.describe(fs, view).forEach(System.out::println);
      RandomChanges.tree(fs, view).forEach((path, it) -> System.out.println(List.of(path, it.getOwner(), it.getGroup(),
          ((HdfsFileStatus) it).getFileId(), it.getModificationTime(), it.getReplication(), it.getBlockSize())));
    }
    QuotaUsage usage = fs.getQuotaUsage(TOPS.get(0));
    System.out.println("quotas " + usage.getQuota() + " " + usage.getSpaceQuota());
  }

  private static void change(DistributedFileSystem fs, int seed, int count) throws Exception {
    if (count == 0) return;
    for (Path top : TOPS) {
      fs.mkdirs(top);
      fs.allowSnapshot(top);
    }
    fs.setQuota(TOPS.get(0), 10_000 + seed, 1L << 40);
    RandomChanges changes = new RandomChanges(seed, TREE, TOPS.get(0));
    changes.prefix = "ü" + seed;
    for (var earlier : fs.listStatus(new Path(TOPS.get(0), ".snapshot"))) {
      changes.snapshots.add(earlier.getPath().getName());
    }
    for (int step = 0; step < count; step++) {
      try {
        changes.next(fs).action().on(fs);
      } catch (IOException refused) {
        // Some are meant to be.
      }
      if (step % 20 == 19) moveBetweenTops(fs, seed + "-" + step);
    }
  }

  private static void moveBetweenTops(DistributedFileSystem fs, String name) throws IOException {
    Path there = new Path(TOPS.get(1), "guest");
    fs.rename(there, new Path(TOPS.get(0), "back" + name));
    fs.rename(fs.listStatus(TOPS.get(0)).length > 0 ? fs.listStatus(TOPS.get(0))[0].getPath() : there, there);
    if (fs.exists(there)) fs.setOwner(there, "owner" + name, "group" + name);
    fs.createSnapshot(TOPS.get(1), name);
  }
}
