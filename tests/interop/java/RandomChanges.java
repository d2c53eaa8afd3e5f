import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;

/** Random changes in and around a directory that takes snapshots. */
final class RandomChanges {
  static final Set<Integer> RENAMES = Set.of(9, 10);
  static final Set<Integer> DELETIONS_OF_SNAPSHOTS = Set.of(15);
  private static final int BLOCK = 1024;

  final List<String> snapshots = new ArrayList<>();
  Set<Integer> kindsLeftOut = Set.of();
  boolean suitsDiffs;
  /** Of new names. */
  String prefix = "";
  private final Random random;
  private final Path outside;
  private final Path top;
  private final Set<Long> wereInside = new TreeSet<>();
  private int names;

  RandomChanges(int seed, Path outside, Path top) {
    random = new Random(seed);
    this.outside = outside;
    this.top = top;
  }

  /** `model` shows what there is to change. */
  FileCall next(DistributedFileSystem model) throws IOException {
    Map<Path, FileStatus> tree = tree(model, outside);
    List<Path> files = tree.keySet().stream().filter(it -> tree.get(it).isFile()).toList();
    List<Path> directories = new ArrayList<>(tree.keySet().stream().filter(it -> !files.contains(it)).toList());
    directories.addAll(List.of(top, outside));
    Path fresh = new Path(pick(directories), prefix + "n" + names++);
    Path freshDirectory = new Path(fresh.getParent(), prefix + "d" + names);
    Path any = pick(List.copyOf(tree.keySet()));
    // Apache's diff of two snapshots sees two changes that came after both: to the top's attributes, and the return
    // of what had been moved out.
    Path altered = suitsDiffs && any.equals(top) && !snapshots.isEmpty() ? outside : any;
    tree.forEach((path, status) -> { if (isWithin(path, top)) wereInside.add(idOf(status)); });
    boolean isReturn = suitsDiffs && !isWithin(any, top) && isWithin(fresh, top)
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
      case 0 -> new FileCall("mkdirs " + freshDirectory, fs -> fs.mkdirs(freshDirectory));
      case 1, 2 -> new FileCall("create " + fresh, fs -> write(fs.create(fresh, true, 4096, (short) 1, BLOCK), bytes));
      case 3 -> new FileCall("overwrite " + file, fs -> write(fs.create(file, true, 4096, (short) 1, BLOCK), bytes));
      case 4, 5 -> new FileCall("append " + file, fs -> write(fs.append(file), bytes));
      case 6, 7 -> new FileCall("truncate " + file + " " + number, fs -> truncate(fs, file, number));
      case 8 -> new FileCall("delete " + any, fs -> (any.equals(top) && snapshots.isEmpty()) || fs.delete(any, true));
      case 9, 10 ->
          new FileCall("rename " + any + " " + target, fs -> any.equals(top) || isReturn || fs.rename(any, target));
      case 11 -> new FileCall("chmod " + altered, fs -> run(() -> fs.setPermission(altered, mode)));
      case 12 -> new FileCall("setfacl " + altered, fs -> run(() -> fs.modifyAclEntries(altered, acl)));
      case 13 -> new FileCall("setfattr " + altered, fs -> run(() -> fs.setXAttr(altered, "user.a", bytes)));
      case 14 ->
          new FileCall("write into " + snapshot, fs -> fs.mkdirs(new Path(top, ".snapshot/" + snapshot + "/new")));
      case 15 -> {
        snapshots.remove(snapshot);
        yield new FileCall("deleteSnapshot " + snapshot, fs -> run(() -> fs.deleteSnapshot(top, snapshot)));
      }
      default -> {
        String name = prefix + "s" + names;
        snapshots.add(name);
        yield new FileCall("createSnapshot " + name, fs -> fs.createSnapshot(top, name).toUri().getPath());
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

  static Map<Path, FileStatus> tree(DistributedFileSystem fs, Path directory) throws IOException {
    Map<Path, FileStatus> found = new TreeMap<>();
    for (FileStatus entry : fs.listStatus(directory)) {
      Path path = Path.getPathWithoutSchemeAndAuthority(entry.getPath());
      found.put(path, entry);
      if (entry.isDirectory()) found.putAll(tree(fs, path));
    }
    return found;
  }

  static List<String> describe(DistributedFileSystem fs, Path directory) throws IOException {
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
}
