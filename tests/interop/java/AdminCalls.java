import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.hadoop.hbase.ClusterMetrics;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.RegionMetrics;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.AsyncConnection;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.CompactionState;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** Administers a table on two servers, and prints every outcome. Arguments: the way in, and "sync" or "async". */
public final class AdminCalls {
  private static final byte[] OTHER_FAMILY = toBytes("g");

  private interface Change {
    void make() throws Exception;
  }

  private final Admin admin;
  private final Table table;
  private final TableName name;

  private AdminCalls(Admin admin, Table table) {
    this.admin = admin;
    this.table = table;
    this.name = table.getName();
  }

  public static void main(String[] args) throws Exception {
    try (Connection connection = Tables.connect(args[0]);
        AsyncConnection other = ConnectionFactory.createAsyncConnection(Tables.configuration(args[0])).get();
        Table table = connection.getTable(TableName.valueOf(args[1], "t"))) {
      Admin admin = args[1].equals("sync") ? connection.getAdmin() : AwaitedAdmin.of(other.getAdmin());
      AdminCalls calls = new AdminCalls(admin, table);
      calls.create();
      calls.changeSchema();
      calls.compact();
      calls.splitAndMerge();
      calls.moveAndBalance();
      calls.remove();
    }
  }

  private void create() throws IOException {
    String space = name.getNamespaceAsString();
    change("create namespace", () -> admin.createNamespace(NamespaceDescriptor.create(space).build()));
    change("create namespace again", () -> admin.createNamespace(NamespaceDescriptor.create(space).build()));
    Outcome.print("modify namespace", () -> {
      admin.modifyNamespace(NamespaceDescriptor.create(space).addConfiguration("owner", "ada").build());
      return admin.getNamespaceDescriptor(space).getConfigurationValue("owner");
    });
    Outcome.print("list namespaces", () -> List.of(admin.listNamespaces()).containsAll(List.of("hbase", space)));
    Outcome.print("describe no namespace", () -> admin.getNamespaceDescriptor("none"));
    Outcome.print("balancer was on", () -> admin.balancerSwitch(false, true));
    admin.createTable(Tables.descriptor(name), new byte[][] {toBytes("5")});
    change("delete full namespace", () -> admin.deleteNamespace(space));
  }

  private void changeSchema() {
    Put other = new Put(toBytes("0")).addColumn(OTHER_FAMILY, Tables.COLUMN, toBytes("v"));
    change("add family", () -> admin.addColumnFamily(name, ColumnFamilyDescriptorBuilder.of(OTHER_FAMILY)));
    change("add family again", () -> admin.addColumnFamily(name, ColumnFamilyDescriptorBuilder.of(OTHER_FAMILY)));
    Outcome.print("modify family", () -> {
      admin.modifyColumnFamily(name, ColumnFamilyDescriptorBuilder.newBuilder(OTHER_FAMILY).setMaxVersions(2).build());
      for (long time = 1; time <= 3; time++) {
        table.put(new Put(toBytes("0")).addColumn(OTHER_FAMILY, Tables.COLUMN, time, toBytes("v")));
      }
      return table.get(new Get(toBytes("0")).readAllVersions()).size();
    });
    change("delete family", () -> admin.deleteColumnFamily(name, OTHER_FAMILY));
    change("put to deleted family", () -> table.put(other));
    change("delete last family", () -> admin.deleteColumnFamily(name, Tables.FAMILY));
    Outcome.print("rows of a family that came back while disabled", () -> {
      admin.addColumnFamily(name, ColumnFamilyDescriptorBuilder.of(OTHER_FAMILY));
      table.put(other);
      admin.disableTable(name);
      admin.deleteColumnFamily(name, OTHER_FAMILY);
      admin.addColumnFamily(name, ColumnFamilyDescriptorBuilder.of(OTHER_FAMILY));
      admin.enableTable(name);
      return rows();
    });
    change("put to read-only table", () -> {
      admin.modifyTable(TableDescriptorBuilder.newBuilder(Tables.descriptor(name)).setReadOnly(true).build());
      table.put(Tables.put("0", "v"));
    });
    change("modify table", () -> admin.modifyTable(Tables.descriptor(name)));
    change("modify no table", () -> admin.modifyTable(Tables.descriptor(TableName.valueOf("none"))));
    change("coprocessor", () ->
        admin.modifyTable(TableDescriptorBuilder.newBuilder(Tables.descriptor(name)).setCoprocessor("a.B").build()));
  }

  private void compact() throws IOException {
    Random random = new Random(1);
    for (int round = 0; round < 2; round++) {
      List<Put> puts = new ArrayList<>();
      for (int row = 0; row < 1000; row++) {
        byte[] value = new byte[1000];
        random.nextBytes(value);
        puts.add(new Put(toBytes("%03d".formatted(row))).addColumn(Tables.FAMILY, Tables.COLUMN, value));
      }
      table.put(puts);
      admin.flush(name);
    }
    Outcome.print("files", this::files);
    Outcome.print("files after major compaction", () -> {
      admin.majorCompact(name);
      await(() -> files() == 2 && admin.getCompactionState(name) == CompactionState.NONE);
      await(() -> admin.getLastMajorCompactionTimestamp(name) > 0);
      return files();
    });
    change("compact", () -> admin.compact(name, Tables.FAMILY));
    change("compact no table", () -> admin.compact(TableName.valueOf("none")));
    Outcome.print("compactions were on", () -> admin.compactionSwitch(true, List.of()).values());
  }

  private void splitAndMerge() {
    Outcome.print("split was on", () -> List.of(admin.splitSwitch(false, true), admin.isSplitEnabled()));
    change("split while off", () -> admin.split(name, toBytes("2")));
    Outcome.print("merge was on", () -> List.of(admin.splitSwitch(true, true), admin.mergeSwitch(true, true)));
    Outcome.print("split at a key", () -> {
      admin.split(name, toBytes("2"));
      return settledAt(3).stream().map(region -> Bytes.toString(region.getEndKey())).toList();
    });
    change("merge strangers", () -> merge(0, 2));
    Outcome.print("merge", () -> {
      merge(1, 2);
      return settledAt(2).stream().map(region -> Bytes.toString(region.getEndKey())).toList();
    });
    Outcome.print("split in the middle", () -> {
      admin.split(name);
      return settledAt(4).size() + " regions, " + rows() + " rows";
    });
  }

  private void moveAndBalance() throws IOException {
    List<ServerName> servers = List.copyOf(admin.getRegionServers());
    Outcome.print("move", () -> {
      for (RegionInfo region : regions()) {
        if (!admin.getRegions(servers.get(0)).contains(region)) {
          admin.move(region.getEncodedNameAsBytes(), servers.get(0));
        }
      }
      return admin.getRegionMetrics(servers.get(0), name).size() + " regions, " + rows() + " rows";
    });
    change("move no region", () -> admin.move(toBytes("0".repeat(32)), servers.get(0)));
    Outcome.print("unassign and assign", () -> {
      byte[] region = regions().get(0).getRegionName();
      admin.unassign(region);
      int open = metrics().size();
      admin.assign(region);
      return List.of(open, metrics().size());
    });
    Outcome.print("balance while off", () -> List.of(admin.isBalancerEnabled(), admin.balance()));
    Outcome.print("balance", () -> List.of(admin.balancerSwitch(true, true), admin.balance()));
    Outcome.print("status", () -> {
      await(() -> admin.getClusterMetrics().getTableRegionStatesCount().get(name).getOpenRegions() == 4);
      ClusterMetrics status = admin.getClusterMetrics();
      return List.of(status.getLiveServerMetrics().keySet().containsAll(servers), status.getServersName().size(),
          status.getDeadServerNames(), status.getBalancerOn(), status.getHBaseVersion().substring(0, 3),
          status.getMasterName().equals(admin.getMaster()), status.getRegionCount() >= 4);
    });
  }

  private void remove() throws IOException {
    change("truncate enabled", () -> admin.truncateTable(name, true));
    for (boolean keepsSplits : List.of(true, false)) {
      Outcome.print("truncate", () -> {
        admin.disableTable(name);
        admin.truncateTable(name, keepsSplits);
        return regions().size() + " regions, " + rows() + " rows";
      });
    }
    admin.disableTable(name);
    admin.deleteTable(name);
    change("delete namespace", () -> admin.deleteNamespace(name.getNamespaceAsString()));
    change("delete namespace again", () -> admin.deleteNamespace(name.getNamespaceAsString()));
    change("delete default namespace", () -> admin.deleteNamespace("default"));
  }

  private void merge(int first, int second) throws Exception {
    byte[][] names = {regions().get(first).getRegionName(), regions().get(second).getRegionName()};
    try {
      admin.mergeRegionsAsync(names, false).get();
    } catch (ExecutionException failure) {
      throw (Exception) failure.getCause();
    }
  }

  /** Waits until so many regions are open, and compacts them, which ends their need for their parents. */
  private List<RegionInfo> settledAt(int count) throws Exception {
    await(() -> regions().size() == count && metrics().size() == count);
    long asked = System.currentTimeMillis();
    admin.majorCompact(name);
    await(() -> metrics().stream().allMatch(region -> region.getLastMajorCompactionTimestamp() >= asked));
    return regions();
  }

  private List<RegionInfo> regions() throws IOException {
    return admin.getRegions(name).stream().sorted().toList();
  }

  private Collection<RegionMetrics> metrics() throws IOException {
    List<RegionMetrics> all = new ArrayList<>();
    for (ServerName server : admin.getRegionServers()) {
      all.addAll(admin.getRegionMetrics(server, name));
    }
    return all;
  }

  private int files() throws IOException {
    return metrics().stream().mapToInt(RegionMetrics::getStoreFileCount).sum();
  }

  private int rows() throws IOException {
    try (ResultScanner scanner = table.getScanner(new Scan())) {
      return scanner.next(10_000).length;
    }
  }

  private static void await(Callable<Boolean> condition) throws Exception {
    for (int attempt = 0; !condition.call(); attempt++) {
      if (attempt == 600) {
        throw new IllegalStateException("waited a minute in vain");
      }
      Thread.sleep(100);
    }
  }

  private static void change(String name, Change change) {
    Outcome.print(name, () -> {
      change.make();
      return "done";
    });
  }
}
