import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.IOException;
import java.net.URI;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hbase.ArrayBackedTag;
import org.apache.hadoop.hbase.HConstants;
import org.apache.hadoop.hbase.KeepDeletedCells;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.Tag;
import org.apache.hadoop.hbase.TagType;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.hfile.CacheConfig;
import org.apache.hadoop.hbase.io.hfile.HFileContextBuilder;
import org.apache.hadoop.hbase.regionserver.StoreFileWriter;
import org.apache.hadoop.hbase.security.User;
import org.apache.hadoop.hbase.tool.BulkLoadHFiles;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Tries the order of a row's mutations, deletes, options and unusual bulk loads, and prints "CASE=OUTCOME" lines. Runs
 * as the superuser. Arguments: the way in, the URL of the tables' file system, and that of another.
 */
public final class RowRules {
  private static final byte[] ROW = toBytes("r");

  private final Connection connection;
  private final Admin admin;
  private final Configuration settings;
  private final String url;
  private final FileSystem fs;

  private RowRules(Connection connection, String url) throws IOException {
    this.connection = connection;
    this.admin = connection.getAdmin();
    this.settings = connection.getConfiguration();
    this.url = url;
    this.fs = FileSystem.get(URI.create(url), settings);
  }

  public static void main(String[] args) throws Exception {
    try (Connection connection = Tables.connect(args[0])) {
      RowRules rules = new RowRules(connection, args[1]);
      rules.order();
      rules.deletes();
      rules.options();
      rules.loadedCells();
      rules.rights();
      rules.fileSystems(args[2]);
    }
  }

  private void order() throws Exception {
    Table table = Rows.create(connection, "order", Rows.family("f"));
    table.batch(List.of(new Delete(ROW), Tables.put("r", "1")), new Object[2]);
    show("batch", table);
    table.mutateRow(RowMutations.of(List.of(new Delete(ROW), Tables.put("r", "2"), append("3"), append("4"))));
    show("row mutations", table);
    table.checkAndMutate(CheckAndMutate.newBuilder(ROW).ifEquals(Tables.FAMILY, Tables.COLUMN, toBytes("234"))
        .build(RowMutations.of(List.of(new Delete(ROW), append("5")))));
    show("checked", table);
  }

  private void deletes() throws Exception {
    Table table = Rows.create(connection, "deletes", Rows.family("f").setKeepDeletedCells(KeepDeletedCells.TRUE));
    table.put(Tables.put("r", "secret"));
    table.delete(new Delete(ROW));
    for (String value : List.of("1", "2")) {
      table.put(new Put(ROW).addColumn(Tables.FAMILY, new byte[0], toBytes(value)));
      Rows.flush(connection, table);
    }
    compact(table);
    show("deleted and compacted", table);
  }

  private void options() throws Exception {
    Table table = Rows.create(connection, "options",
        Rows.family("f").setDFSReplication((short) 2).setValue("hbase.hstore.time.to.purge.deletes", "3600000"));
    table.delete(new Delete(ROW));
    Rows.flush(connection, table);
    compact(table);
    Outcome.print("marker", () -> Rows.shown(table, new Scan().setRaw(true)));
    Outcome.print("replicas", () -> fs.globStatus(new Path("/hbase/data/default/options/*/f/*"))[0].getReplication());
    attempt("erasure coding", "ERASURE_CODING_POLICY", () -> {
      admin.modifyTable(TableDescriptorBuilder.newBuilder(table.getDescriptor())
          .setValue("ERASURE_CODING_POLICY", "RS-3-2-1024k").build());
      return "accepted";
    });
    admin.createNamespace(NamespaceDescriptor.create("n").addConfiguration("hbase.namespace.quota.maxtables", "1").build());
    Rows.create(connection, "n:first", Rows.family("f"));
    Outcome.print("past the quota", () -> Rows.create(connection, "n:second", Rows.family("f")));
  }

  private void loadedCells() throws Exception {
    Table table = Rows.create(connection, "cells", Rows.family("f"));
    table.put(Tables.put("r", "put"));
    load(connection, table, write(url + "/unstamped", "loaded"));
    show("without a timestamp", table);
    compact(table);
    show("without a timestamp, compacted", table);
    table.delete(new Delete(ROW).addColumn(Tables.FAMILY, Tables.COLUMN));
    show("without a timestamp, deleted", table);
    attempt("pointer", "MOB file", () -> load(connection, table, write(url + "/mob", "", TagType.MOB_REFERENCE_TAG_TYPE)));
    attempt("acl", "ACL", () -> load(connection, table, write(url + "/acl", "", TagType.ACL_TAG_TYPE)));
  }

  private void rights() throws Exception {
    Table table = Rows.create(connection, "rights", Rows.family("f"));
    Path file = write(url + "/alices", "alice's");
    fs.setOwner(file, "alice", null);
    fs.setOwner(file.getParent(), "alice", null);
    Configuration copying = new Configuration(settings);
    copying.setBoolean(BulkLoadHFiles.ALWAYS_COPY_FILES, true);
    attempt("bob moves", "may not remove", () -> loadAs("bob", settings, table, file));
    attempt("bob copies", "", () -> loadAs("bob", copying, table, file));
    fs.setPermission(file.getParent(), new FsPermission((short) 01777));
    attempt("bob moves, sticky", "may not remove", () -> loadAs("bob", settings, table, file));
    fs.setPermission(file, new FsPermission("600"));
    attempt("bob copies a secret", "user=bob", () -> loadAs("bob", copying, table, file));
    fs.setOwner(file.getParent(), "carol", null);
    attempt("alice moves, sticky", "", () -> loadAs("alice", settings, table, file));
  }

  private void fileSystems(String otherUrl) throws Exception {
    Table table = Rows.create(connection, "places", Rows.family("f"));
    Path namesake = write(url + "/both", "here");
    Outcome.print("from another cluster", () -> load(connection, table, write(otherUrl + "/both", "there")));
    Outcome.print("namesake", () -> fs.exists(namesake));
    Path byName = new Path(namesake.toString().replace("127.0.0.1", "localhost"));
    Outcome.print("by another name", () -> load(connection, table, byName));
    Outcome.print("left in staging", () -> fs.listStatus(new Path("/hbase/staging")).length);
  }

  /** One cell without a timestamp. */
  private Path write(String directory, String value, byte... tagTypes) throws IOException {
    Path path = new Path(directory + "/f/file");
    StoreFileWriter writer = new StoreFileWriter.Builder(settings, CacheConfig.DISABLED, path.getFileSystem(settings))
        .withFilePath(path).withFileContext(new HFileContextBuilder().withIncludesTags(true).build()).build();
    Tag[] tags = tagTypes.length == 0 ? new Tag[0] : new Tag[] {new ArrayBackedTag(tagTypes[0], "x")};
    writer.append(new KeyValue(ROW, Tables.FAMILY, Tables.COLUMN, HConstants.LATEST_TIMESTAMP, toBytes(value), tags));
    writer.appendTrackedTimestampsToMetadata();
    writer.close();
    return path;
  }

  /** The tool reads the files as the superuser, so only the server can refuse. */
  private String loadAs(String user, Configuration own, Table table, Path file) throws IOException {
    User caller = User.create(UserGroupInformation.createRemoteUser(user));
    try (Connection theirs = ConnectionFactory.createConnection(own, caller)) {
      return load(theirs, table, file);
    }
  }

  @SuppressWarnings("deprecation") // Only the older class takes a connection.
  private String load(Connection by, Table table, Path file) throws IOException {
    TableName name = table.getName();
    new org.apache.hadoop.hbase.tool.LoadIncrementalHFiles(by.getConfiguration()).doBulkLoad(
        file.getParent().getParent(), by.getAdmin(), by.getTable(name), by.getRegionLocator(name), false,
        by.getConfiguration().getBoolean(BulkLoadHFiles.ALWAYS_COPY_FILES, false));
    return Rows.shown(table, new Scan()) + (file.getFileSystem(settings).exists(file) ? ", copied" : ", moved");
  }

  private void compact(Table table) throws IOException, InterruptedException {
    admin.majorCompact(table.getName());
    while (admin.getCompactionState(table.getName()) != CompactionState.NONE) {
      Thread.sleep(10);
    }
  }

  private static Append append(String value) {
    return new Append(ROW).addColumn(Tables.FAMILY, Tables.COLUMN, toBytes(value));
  }

  private static void show(String name, Table table) {
    Outcome.print(name, () -> Rows.shown(table, new Scan()));
  }

  /** A failure counts as a refusal if it names `cause`. */
  private static void attempt(String name, String cause, Callable<Object> call) {
    Outcome.print(name, () -> {
      try {
        return call.call();
      } catch (IOException failure) {
        for (Throwable link = failure; link != null; link = link.getCause()) {
          if (!cause.isEmpty() && String.valueOf(link.getMessage()).contains(cause)) {
            return "refused";
          }
        }
        throw failure;
      }
    });
  }
}
