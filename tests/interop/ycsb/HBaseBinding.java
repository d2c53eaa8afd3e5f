import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.Vector;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;
import site.ycsb.ByteArrayByteIterator;
import site.ycsb.ByteIterator;
import site.ycsb.DB;
import site.ycsb.DBException;
import site.ycsb.Status;

/** Lets YCSB drive the stock HBase client. The property "way" is the way in; the table is made if it is missing. */
public final class HBaseBinding extends DB {
  private static Connection connection;

  private Table table;

  private interface Call {
    Status make() throws IOException;
  }

  /** YCSB makes one for each thread. */
  public HBaseBinding() {}

  @Override
  public void init() throws DBException {
    TableName name = TableName.valueOf(getProperties().getProperty("table", "usertable"));
    try {
      table = connect(getProperties().getProperty("way"), name).getTable(name);
    } catch (IOException failure) {
      throw new DBException(failure);
    }
  }

  private static synchronized Connection connect(String way, TableName name) throws IOException {
    if (connection == null) {
      connection = Tables.connect(way);
      Admin admin = connection.getAdmin();
      if (!admin.tableExists(name)) {
        admin.createTable(Tables.descriptor(name), new byte[][] {Bytes.toBytes("user3"), Bytes.toBytes("user6")});
      }
    }
    return connection;
  }

  @Override
  public Status read(String ignored, String key, Set<String> fields, Map<String, ByteIterator> found) {
    return attempt(() -> {
      Get get = new Get(Bytes.toBytes(key));
      for (String field : fields == null ? Set.<String>of() : fields) {
        get.addColumn(Tables.FAMILY, Bytes.toBytes(field));
      }
      Result result = table.get(get);
      if (result.isEmpty()) {
        return Status.NOT_FOUND;
      }
      found.putAll(fieldsOf(result));
      return Status.OK;
    });
  }

  @Override
  public Status scan(
      String ignored, String start, int count, Set<String> fields, Vector<HashMap<String, ByteIterator>> found) {
    return attempt(() -> {
      Scan scan = new Scan().withStartRow(Bytes.toBytes(start)).setLimit(count);
      for (String field : fields == null ? Set.<String>of() : fields) {
        scan.addColumn(Tables.FAMILY, Bytes.toBytes(field));
      }
      try (ResultScanner scanner = table.getScanner(scan)) {
        scanner.forEach(result -> found.add(fieldsOf(result)));
      }
      // A scan starts at a row that exists.
      return found.isEmpty() ? Status.NOT_FOUND : found.size() > count ? Status.UNEXPECTED_STATE : Status.OK;
    });
  }

  @Override
  public Status update(String ignored, String key, Map<String, ByteIterator> values) {
    return attempt(() -> {
      Put put = new Put(Bytes.toBytes(key));
      values.forEach((field, value) -> put.addColumn(Tables.FAMILY, Bytes.toBytes(field), value.toArray()));
      table.put(put);
      return Status.OK;
    });
  }

  @Override
  public Status insert(String name, String key, Map<String, ByteIterator> values) {
    return update(name, key, values);
  }

  @Override
  public Status delete(String ignored, String key) {
    return attempt(() -> {
      table.delete(new Delete(Bytes.toBytes(key)));
      return Status.OK;
    });
  }

  private static HashMap<String, ByteIterator> fieldsOf(Result result) {
    HashMap<String, ByteIterator> fields = new HashMap<>();
    result.getFamilyMap(Tables.FAMILY)
        .forEach((field, value) -> fields.put(Bytes.toString(field), new ByteArrayByteIterator(value)));
    return fields;
  }

  private static Status attempt(Call call) {
    try {
      return call.make();
    } catch (IOException failure) {
      failure.printStackTrace();
      return Status.ERROR;
    }
  }
}
