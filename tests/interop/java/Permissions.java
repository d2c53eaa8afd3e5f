import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * Has two ordinary users try each other's files, and prints one "name=outcome" line for each try. Runs as the
 * superuser. Argument: the file system's URL.
 */
public final class Permissions {
  private interface Action {
    void run() throws IOException;
  }

  private Permissions() {}

  public static void main(String[] args) throws Exception {
    URI url = URI.create(args[0]);
    FileSystem superuser = FileSystem.get(url, new Configuration());
    FileSystem alice = FileSystem.get(url, new Configuration(), "alice");
    FileSystem bob = FileSystem.get(url, new Configuration(), "bob");
    Path home = new Path("/permissions/alice");
    Path diary = new Path(home, "diary");
    superuser.mkdirs(home);
    superuser.setOwner(home, "alice", "staff");

    attempt("owner creates", () -> alice.create(diary).close());
    Outcome.print("new file", () -> describe(bob.getFileStatus(diary)));
    attempt("other reads", () -> bob.open(diary).close());
    attempt("other creates", () -> bob.create(new Path(home, "note")).close());
    attempt("other overwrites", () -> bob.create(diary, true).close());
    attempt("other deletes", () -> bob.delete(diary, false));
    attempt("other renames", () -> bob.rename(diary, new Path(home, "stolen")));
    attempt("other changes mode", () -> bob.setPermission(diary, new FsPermission("777")));
    attempt("owner gives away", () -> alice.setOwner(diary, "bob", null));

    alice.setPermission(diary, new FsPermission("600"));
    attempt("other reads private", () -> bob.open(diary).close());
    attempt("superuser reads private", () -> superuser.open(diary).close());

    alice.setPermission(home, new FsPermission("700"));
    attempt("other lists private", () -> bob.listStatus(home));
    attempt("other looks through private", () -> bob.getFileStatus(diary));

    Path shared = new Path("/permissions/shared");
    superuser.mkdirs(shared);
    superuser.setPermission(shared, new FsPermission("1777"));
    alice.create(new Path(shared, "hers")).close();
    attempt("other deletes under sticky bit", () -> bob.delete(new Path(shared, "hers"), false));
    attempt("owner deletes under sticky bit", () -> alice.delete(new Path(shared, "hers"), false));
  }

  private static void attempt(String name, Action action) {
    Outcome.print(name, () -> {
      action.run();
      return "allowed";
    });
  }

  private static String describe(FileStatus status) {
    return status.getPermission() + " " + status.getOwner() + " " + status.getGroup();
  }
}
