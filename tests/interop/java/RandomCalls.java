import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.Predicate;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.XAttrSetFlag;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;

/** Draws one call, right or wrong, on a tree. Every choice is made before the call runs, so it can run twice. */
final class RandomCalls {
  interface Action {
    Object on(DistributedFileSystem fs) throws Exception;
  }

  private interface Change {
    void on(DistributedFileSystem fs) throws Exception;
  }

  record Call(String name, Path path, List<Object> details, Action action) {
    @Override
    public String toString() {
      return name + " " + path + " " + details;
    }
  }

  private static final int BLOCK = 1024;
  private static final String[] NAMES = {
    "a", "b", "c", "d", "A", "two words", "é", "象", "\uD83D\uDC18", "100%", "*?[", "\t\n", "...", "x".repeat(255),
    "é".repeat(128)
  };

  private final Random random;
  private final Path top;
  private final Map<Path, FileStatus> tree;

  RandomCalls(Random random, Path top, Map<Path, FileStatus> tree) {
    this.random = random;
    this.top = top;
    this.tree = tree;
  }

  /** All but the times, which differ. */
  static String describe(FileStatus status) {
    return String.format("%s %s%s%s %s:%s, %d bytes in blocks of %d, %d replicas", status.getPath().toUri().getPath(),
        status.isDirectory() ? "d" : "-", status.getPermission(), status.hasAcl() ? "+" : "", status.getOwner(),
        status.getGroup(), status.getLen(), status.getBlockSize(), status.getReplication());
  }

  /** Every call that only looks. */
  static List<Call> inspections(Path path) {
    return List.of(
        call("getFileStatus", path, fs -> describe(fs.getFileStatus(path))),
        call("getFileLinkStatus", path, fs -> describe(fs.getFileLinkStatus(path))),
        call("listStatus", path, fs -> Arrays.stream(fs.listStatus(path)).map(RandomCalls::describe).toList()),
        call("getFileBlockLocations", path, fs -> Arrays.stream(fs.getFileBlockLocations(path, 0, Long.MAX_VALUE))
            .map(block -> block.getOffset()).toList()),
        call("read", path, fs -> {
          try (FSDataInputStream in = fs.open(path)) {
            byte[] bytes = in.readAllBytes();
            return bytes.length + " bytes with the hash " + Arrays.hashCode(bytes);
          }
        }),
        call("isFileClosed", path, fs -> fs.isFileClosed(path)),
        call("getPreferredBlockSize", path, fs -> fs.getClient().getBlockSize(path.toString())),
        call("getContentSummary", path, fs -> fs.getContentSummary(path).toString(true)),
        call("getQuotaUsage", path, fs -> fs.getQuotaUsage(path)),
        call("getAclStatus", path, fs -> fs.getAclStatus(path)),
        call("listXAttrs", path, fs -> fs.listXAttrs(path)),
        call("getXAttrs", path, fs -> {
          Map<String, String> values = new TreeMap<>();
          fs.getXAttrs(path).forEach((name, value) -> values.put(name, Arrays.toString(value)));
          return values;
        }),
        call("getEZForPath", path, fs -> fs.getEZForPath(path)),
        call("getErasureCodingPolicy", path, fs -> fs.getErasureCodingPolicy(path)));
  }

  Call next() {
    return switch (random.nextInt(12)) {
      case 0, 1 -> create(mostly(newPath()));
      case 2, 3 -> names(mostly(existing(status -> true)), mostly(newPath()));
      case 4, 5 -> contents(mostly(existing(FileStatus::isFile)));
      case 6 -> attributes(mostly(existing(status -> true)));
      case 7, 8 -> acls(mostly(existing(status -> true)));
      case 9 -> xattrs(mostly(existing(status -> true)));
      case 10 -> mkdirs(mostly(newPath()));
      default -> pick(inspections(mostly(existing(status -> true))));
    };
  }

  private Call create(Path path) {
    FsPermission mode = mode();
    boolean overwrite = random.nextBoolean();
    boolean withParents = random.nextBoolean();
    boolean staysOpen = random.nextInt(12) == 0;
    short replication = replication();
    long blockSize = random.nextInt(8) == 0 ? 2 * BLOCK : BLOCK;
    byte[] bytes = bytes();
    return change("create", path, fs -> {
      FSDataOutputStream out = withParents
          ? fs.create(path, mode, overwrite, 4096, replication, blockSize, null)
          : fs.createNonRecursive(path, mode, overwrite, 4096, replication, blockSize, null);
      write(out, bytes, staysOpen);
    }, mode, overwrite, withParents, staysOpen, replication, blockSize, bytes.length);
  }

  private Call mkdirs(Path path) {
    FsPermission mode = mode();
    // Path would tidy these up or refuse them, so they go straight to the NameNode.
    String untidy = path + pick(List.of("/", "//a", "/.", "/../a", "/a:b"));
    return switch (random.nextInt(10)) {
      case 0 -> call("mkdirs, untidy", path, fs -> fs.getClient().getNamenode().mkdirs(untidy, mode, true), untidy);
      case 1, 2 -> call("mkdir", path, fs -> fs.mkdir(path, mode), mode);
      default -> call("mkdirs", path, fs -> fs.mkdirs(path, mode), mode);
    };
  }

  private Call names(Path path, Path target) {
    boolean forced = random.nextBoolean();
    Rename option = pick(List.of(Rename.values()));
    return switch (random.nextInt(5)) {
      case 0 -> call("delete", path, fs -> fs.delete(path, forced), forced);
      case 1, 2 -> call("rename", path, fs -> fs.rename(path, target), target);
      default -> change("rename2", path, fs -> fs.rename(path, target, option), target, option);
    };
  }

  private Call contents(Path path) {
    byte[] bytes = bytes();
    EnumSet<CreateFlag> flags = EnumSet.of(CreateFlag.APPEND);
    if (random.nextInt(3) == 0) flags.add(CreateFlag.NEW_BLOCK);
    long length = pick(List.of(-1, 0, BLOCK, BLOCK, 2 * BLOCK, random.nextInt(2 * BLOCK)));
    Path[] sources = new Path[pick(List.of(0, 1, 1, 1, 1, 2, 2))];
    Predicate<FileStatus> isSibling =
        other -> other.isFile() && other.getPath().getParent().toUri().getPath().equals(path.getParent().toString());
    Arrays.setAll(sources, index -> mostly(existing(isSibling)));
    return switch (random.nextInt(8)) {
      case 0, 1, 2 -> change("append", path, fs -> write(fs.append(path, flags, 4096, null), bytes, false), flags,
          bytes.length);
      case 3, 4 -> call("truncate", path, fs -> settled(fs, path, fs.truncate(path, length)), length);
      case 5 -> change("recoverLease", path, fs -> settled(fs, path, fs.recoverLease(path)));
      default -> change("concat", path, fs -> fs.concat(path, sources), List.of(sources));
    };
  }

  private Call attributes(Path path) {
    FsPermission mode = mode();
    String owner = pick(Arrays.asList("ada", "bob", null));
    String group = pick(Arrays.asList("staff", "ops", null));
    short replication = replication();
    long time = pick(List.of(0L, 1234567890123L));
    FsAction access = pick(List.of(FsAction.values()));
    return switch (random.nextInt(8)) {
      case 0 -> change("setPermission", path, fs -> fs.setPermission(path, mode), mode);
      case 1 -> change("setOwner", path, fs -> fs.setOwner(path, owner, group), owner, group);
      case 2 -> call("setReplication", path, fs -> fs.setReplication(path, replication), replication);
      case 3 -> call("setTimes", path, fs -> {
        fs.setTimes(path, time, -1);
        return fs.getFileStatus(path).getModificationTime();
      }, time);
      case 4 -> change("access", path, fs -> fs.access(path, access), access);
      default -> quota(random.nextInt(4) == 0 ? top : mostly(existing(FileStatus::isDirectory)));
    };
  }

  /** A quota a little above what is used, or none. */
  private Call quota(Path path) {
    long names = pick(List.of(-1L, HdfsConstants.QUOTA_DONT_SET, 0L, 1L, 4L));
    long space = pick(List.of(-1L, HdfsConstants.QUOTA_DONT_SET, 1L, 2L * BLOCK, 8L * BLOCK));
    return change("setQuota", path, fs -> {
      var used = fs.getQuotaUsage(path);
      fs.setQuota(path, above(used.getFileAndDirectoryCount(), names), above(used.getSpaceConsumed(), space));
    }, names, space);
  }

  private Call acls(Path path) {
    int kind = random.nextInt(10);
    List<String> subjects = new ArrayList<>();
    for (String scope : random.nextInt(3) == 0 ? List.of("", "default:") : List.of("")) {
      for (String subject : List.of("user:", "group:", "other:", "user:bob", "user:eve", "group:ops", "mask:")) {
        boolean isNeeded = kind < 2 && scope.isEmpty() && subject.matches("(user|group|other):");
        if (random.nextInt(12) < (isNeeded ? 11 : 3)) subjects.add(scope + subject);
      }
    }
    List<AclEntry> entries = subjects.stream()
        .map(subject -> AclEntry.parseAclEntry(subject + ":" + pick(List.of("rwx", "rwx", "r-x", "rw-", "---")), true))
        .toList();
    return switch (kind) {
      case 0, 1 -> change("setAcl", path, fs -> fs.setAcl(path, entries), entries);
      case 2, 3 -> change("removeAclEntries", path, fs -> fs.removeAclEntries(path, entries), subjects);
      case 4 -> random.nextBoolean()
          ? change("removeAcl", path, fs -> fs.removeAcl(path))
          : change("removeDefaultAcl", path, fs -> fs.removeDefaultAcl(path));
      default -> change("modifyAclEntries", path, fs -> fs.modifyAclEntries(path, entries), entries);
    };
  }

  private Call xattrs(Path path) {
    String name = pick(List.of("user.a", "user.a", "user.a", "user.象", "trusted.t", "system.s", "raw.r", "plain"));
    byte[] value = pick(Arrays.asList(null, new byte[0], new byte[] {0, -1}, new byte[] {7}, new byte[20_000]));
    EnumSet<XAttrSetFlag> flags = EnumSet.allOf(XAttrSetFlag.class);
    flags.removeIf(flag -> random.nextInt(4) == 0);
    return switch (random.nextInt(5)) {
      case 0 -> change("removeXAttr", path, fs -> fs.removeXAttr(path, name), name);
      case 1 -> call("getXAttr", path, fs -> Arrays.toString(fs.getXAttr(path, name)), name);
      default -> change("setXAttr", path, fs -> fs.setXAttr(path, name, value, flags), name, flags);
    };
  }

  private static Call call(String name, Path path, Action action, Object... details) {
    return new Call(name, path, Arrays.asList(details), action);
  }

  private static Call change(String name, Path path, Change change, Object... details) {
    return call(name, path, fs -> {
      change.on(fs);
      return "nothing";
    }, details);
  }

  /** Flushes first, so that a failure is the writing's and not a race between it and the close. */
  private static void write(FSDataOutputStream out, byte[] bytes, boolean staysOpen) throws IOException {
    out.write(bytes);
    out.hflush();
    if (!staysOpen) out.close();
  }

  /** Waits for the recovery that a call has started. */
  private static boolean settled(DistributedFileSystem fs, Path path, boolean isDone) throws Exception {
    for (int tries = 0; tries < 3000 && !fs.isFileClosed(path); tries++) Thread.sleep(10);
    return isDone;
  }

  private static long above(long used, long margin) {
    return margin < 0 || margin == HdfsConstants.QUOTA_DONT_SET ? margin : used + margin;
  }

  private <T> T pick(List<T> choices) {
    return choices.get(random.nextInt(choices.size()));
  }

  /** Now and then, something that exists or a new name below it, be it a file. */
  private Path mostly(Path fitting) {
    return switch (random.nextInt(12)) {
      case 0, 1 -> existing(status -> true);
      case 2 -> new Path(existing(status -> true), name());
      default -> fitting;
    };
  }

  private Path existing(Predicate<FileStatus> isWanted) {
    List<Path> paths = tree.keySet().stream().filter(path -> isWanted.test(tree.get(path))).toList();
    return paths.isEmpty() ? new Path(top, name()) : pick(paths);
  }

  private Path newPath() {
    Path path = new Path(random.nextBoolean() ? top : existing(FileStatus::isDirectory), name());
    return random.nextInt(6) == 0 ? new Path(path, name()) : path;
  }

  private String name() {
    return NAMES[random.nextInt(NAMES.length)];
  }

  private FsPermission mode() {
    return new FsPermission(pick(List.of(0777, 0777, 0777, 01777, 0770, random.nextInt(01000))).shortValue());
  }

  private short replication() {
    return pick(List.of(1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 0, 513)).shortValue();
  }

  private byte[] bytes() {
    byte[] bytes = new byte[pick(List.of(0, 1, BLOCK, 2 * BLOCK, random.nextInt(3 * BLOCK), random.nextInt(BLOCK)))];
    random.nextBytes(bytes);
    return bytes;
  }
}
