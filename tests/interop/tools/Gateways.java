import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Pattern;
import javax.xml.bind.JAXBContext;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.rest.client.Client;
import org.apache.hadoop.hbase.rest.client.Cluster;
import org.apache.hadoop.hbase.rest.client.RemoteAdmin;
import org.apache.hadoop.hbase.rest.client.RemoteHTable;
import org.apache.hadoop.hbase.rest.model.*;
import org.apache.hadoop.hbase.thrift2.client.ThriftConnection;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Makes the same calls with HBase's own client and with its clients of Thrift 2 and of REST, and fails if the answers
 * differ. The arguments are the addresses of ZooKeeper, Thrift and REST.
 */
@SuppressWarnings("deprecation")
public final class Gateways {
  private static final byte[] F = toBytes("f");
  private static final byte[] G = toBytes("g");
  private static final byte[] Q = toBytes("q");

  private Gateways() {}

  public static void main(String[] args) throws Exception {
    Configuration conf = HBaseConfiguration.create();
    conf.set("hbase.client.connection.impl", ThriftConnection.class.getName());
    conf.set("hbase.thrift.server.name", args[1].split(":")[0]);
    conf.set("hbase.thrift.server.port", args[1].split(":")[1]);
    Client http = new Client(new Cluster().add(args[2]));
    try (Connection own = Tables.connect(args[0]); Connection thrift = ConnectionFactory.createConnection(conf)) {
      same(administer(own.getAdmin()), administer(thrift.getAdmin()));
      own.getAdmin().createTable(schema("own"));
      thrift.getAdmin().createTable(schema("thrift"));
      RemoteAdmin rest = new RemoteAdmin(http, conf);
      rest.createTable(new org.apache.hadoop.hbase.HTableDescriptor(schema("rest")));
      Table direct = own.getTable(TableName.valueOf("own"));
      Table overThrift = thrift.getTable(TableName.valueOf("thrift"));
      List<Object> expected = readAndWrite(direct);
      same(expected, readAndWrite(overThrift));
      same(expected, readAndWrite(new RemoteHTable(http, conf, "rest")));
      same(whatRestLacks(direct), whatRestLacks(overThrift));

      same(3, rest.getTableList().getTables().size());
      same("0.0.3", rest.getRestVersion().getRESTVersion());
      same(1, rest.getClusterStatus().getLiveNodes().size());
      same(own.getAdmin().getClusterMetrics().getHBaseVersion(), rest.getClusterVersion().getVersion());
      models(http);
    }
    System.out.println("alike");
  }

  private static TableDescriptor schema(String name) {
    return TableDescriptorBuilder.newBuilder(TableName.valueOf(name))
        .setColumnFamily(ColumnFamilyDescriptorBuilder.newBuilder(F).setMaxVersions(3).build())
        .setColumnFamily(ColumnFamilyDescriptorBuilder.of(G)).build();
  }

  private static List<Object> administer(Admin admin) throws Exception {
    TableName name = TableName.valueOf("shop:items");
    admin.createNamespace(NamespaceDescriptor.create("shop").addConfiguration("owner", "ada").build());
    admin.createTable(schema("shop:items"), new byte[][] {toBytes("m")});
    admin.addColumnFamily(name, ColumnFamilyDescriptorBuilder.newBuilder(Q).setTimeToLive(60).build());
    admin.deleteColumnFamily(name, G);
    List<Object> seen = new ArrayList<>(List.of(admin.getNamespaceDescriptor("shop").getConfiguration(),
        admin.listNamespaceDescriptors().length, admin.tableExists(name), admin.isTableAvailable(name),
        Arrays.asList(admin.listTableNames(Pattern.compile("shop:i.*"))),
        admin.listTableNames(Pattern.compile("it")).length,
        Arrays.asList(admin.listTableNamesByNamespace("shop")), admin.listTableDescriptors().size()));
    for (ColumnFamilyDescriptor it : admin.getDescriptor(name).getColumnFamilies()) {
      seen.add(List.of(it.getNameAsString(), it.getMaxVersions(), it.getTimeToLive(), it.getBloomFilterType()));
    }
    admin.disableTable(name);
    seen.add(admin.isTableDisabled(name));
    admin.truncateTable(name, false);
    seen.add(admin.isTableEnabled(name));
    admin.disableTable(name);
    admin.deleteTable(name);
    admin.deleteNamespace("shop");
    return seen;
  }

  private static List<Object> readAndWrite(Table table) throws Exception {
    List<Put> puts = new ArrayList<>();
    for (String row : List.of("a", "ab", "b", "c", "d")) {
      puts.add(new Put(toBytes(row)).addColumn(F, Q, 1, toBytes(row + 1)).addColumn(F, Q, 2, new byte[] {0, -1})
          .addColumn(G, Q, 3, toBytes(row + 3)));
    }
    table.put(puts);
    table.delete(new Delete(toBytes("b")).addFamily(G));
    table.delete(new Delete(toBytes("d")));
    List<Object> seen = new ArrayList<>();
    seen.add(List.of(table.exists(new Get(toBytes("a"))), table.exists(new Get(toBytes("d")))));
    for (String expected : List.of("c3", "c3")) {
      Put put = new Put(toBytes("c")).addColumn(G, Q, 4, toBytes("new"));
      seen.add(table.checkAndMutate(toBytes("c"), G).qualifier(Q).ifEquals(toBytes(expected)).thenPut(put));
    }
    seen.add(shown(table.get(new Get(toBytes("a")).readVersions(3))));
    seen.add(shown(table.get(new Get(toBytes("a")).addColumn(F, Q).setTimeRange(0, 2))));
    seen.add(shown(table.get(List.of(new Get(toBytes("b")), new Get(toBytes("c"))))));
    seen.add(scanned(table, new Scan().withStartRow(toBytes("ab")).addFamily(G)));
    seen.add(scanned(table, new Scan().setFilter(new PrefixFilter(toBytes("a"))).readVersions(2)));
    return seen;
  }

  private static List<Object> whatRestLacks(Table table) throws Exception {
    byte[] row = toBytes("ab");
    RowMutations both = new RowMutations(row)
        .add(List.of(new Put(row).addColumn(G, G, 9, Q), new Delete(row).addColumn(F, Q)));
    List<Object> seen = new ArrayList<>();
    for (CompareOperator operator : List.of(CompareOperator.GREATER, CompareOperator.LESS)) {
      seen.add(table.checkAndMutate(row, G).qualifier(Q).ifMatches(operator, toBytes("a")).thenMutate(both));
    }
    table.mutateRow(RowMutations.of(List.of(new Put(row).addColumn(F, G, 5, G), new Delete(row).addColumns(G, F))));
    table.delete(new ArrayList<>(List.of(new Delete(toBytes("c")).addColumns(F, Q, 1).addColumns(G, Q, 3))));
    table.delete(new ArrayList<>(List.of(new Delete(toBytes("a")).addColumns(F, Q, 1), new Delete(toBytes("b"), 1))));
    seen.add(scanned(table, new Scan().readAllVersions().setReversed(true).withStopRow(toBytes("a"))));
    seen.add(scanned(table, new Scan().setColumnFamilyTimeRange(G, 4, 10)));
    seen.add(shown(table.get(new Get(row).setRowOffsetPerColumnFamily(1))));
    seen.add(Arrays.toString(table.exists(List.of(new Get(row), new Get(Q)))));
    seen.add(Bytes.toLong(table.increment(new Increment(Q).addColumn(F, F, 7)).value()));
    seen.add(Bytes.toString(table.append(new Append(row).addColumn(G, Q, Q)).value()));
    return seen;
  }

  /** Apache's own classes read and write the XML and the protobuf. */
  private static void models(Client http) throws Exception {
    CellSetModel cells = new CellSetModel();
    cells.addRow(new RowModel("x"));
    cells.getRows().get(0).addCell(new CellModel(toBytes("f:q"), 5, toBytes("<&>")));
    same(200, http.put("/rest/x", "text/xml", xml(cells)).getCode());
    RowModel row = read(http, "/rest/x", CellSetModel.class).getRows().get(0);
    same("<&>", Bytes.toString(row.getCells().get(0).getValue()));
    ScannerModel scanner = new ScannerModel();
    scanner.addColumn(G);
    scanner.setFilter(ScannerModel.stringifyFilter(new PrefixFilter(toBytes("a"))));
    String location = http.put("/rest/scanner", "text/xml", xml(scanner)).getLocation();
    same(2, read(http, location, CellSetModel.class).getRows().size());
    TableSchemaModel schema = read(http, "/rest/schema", TableSchemaModel.class);
    same(201, http.put("/copy/schema", "text/xml", xml(schema)).getCode());
    same("3", read(http, "/copy/schema", TableSchemaModel.class).getColumnFamily(0).getAttribute("VERSIONS"));
    same(4, read(http, "/", TableListModel.class).getTables().size());
    same(1, read(http, "/rest/regions", TableInfoModel.class).getRegions().size());
    same(1, read(http, "/status/cluster", StorageClusterStatusModel.class).getLiveNodes().size());
    NamespacesInstanceModel namespace = new NamespacesInstanceModel();
    namespace.addProperty("owner", "a<b");
    same(201, http.post("/namespaces/shop", "text/xml", xml(namespace)).getCode());
    same(namespace.getProperties(), read(http, "/namespaces/shop", NamespacesInstanceModel.class).getProperties());
    same(true, read(http, "/namespaces", NamespacesModel.class).getNamespaces().contains("shop"));

    byte[] framed = http.get("/rest/a*", "application/x-protobuf").getBody();
    DataInputStream frames = new DataInputStream(new ByteArrayInputStream(framed));
    int rows = 0;
    while (frames.available() > 0) {
      byte[] frame = frames.readNBytes(frames.readShort());
      rows += ((CellSetModel) new CellSetModel().getObjectFromMessage(frame)).getRows().size();
    }
    same(2, rows);
  }

  private static byte[] xml(Object model) throws Exception {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    JAXBContext.newInstance(model.getClass()).createMarshaller().marshal(model, bytes);
    return bytes.toByteArray();
  }

  private static <T> T read(Client http, String path, Class<T> model) throws Exception {
    byte[] body = http.get(path, "text/xml").getBody();
    return model.cast(JAXBContext.newInstance(model).createUnmarshaller().unmarshal(new ByteArrayInputStream(body)));
  }

  private static List<String> scanned(Table table, Scan scan) throws Exception {
    List<Result> results = new ArrayList<>();
    try (ResultScanner scanner = table.getScanner(scan)) {
      scanner.forEach(results::add);
    }
    return shown(results.toArray(new Result[0]));
  }

  private static List<String> shown(Result... results) {
    List<String> cells = new ArrayList<>();
    for (Result result : results) {
      for (Cell cell : result.rawCells()) {
        List<byte[]> parts = List.of(CellUtil.cloneRow(cell), CellUtil.cloneFamily(cell),
            CellUtil.cloneQualifier(cell), CellUtil.cloneValue(cell));
        cells.add(parts.stream().map(Bytes::toStringBinary).toList() + "@" + cell.getTimestamp());
      }
    }
    return cells;
  }

  private static void same(Object expected, Object actual) {
    if (!expected.equals(actual)) {
      throw new AssertionError("\n" + expected + " is not\n" + actual);
    }
  }
}
