import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** What the programs that use tables share. */
final class Tables {
  static final byte[] FAMILY = Bytes.toBytes("f");
  static final byte[] COLUMN = Bytes.toBytes("q");

  private Tables() {}

  /** The defaults, and one address: "zookeeper=HOST:PORT" or "registry=HOST:PORT". */
  static Configuration configuration(String way) {
    Configuration configuration = HBaseConfiguration.create();
    String[] parts = way.split("=");
    if (parts[0].equals("zookeeper")) {
      // The default until HBase 3.
      configuration.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.ZKConnectionRegistry");
      configuration.set("hbase.zookeeper.quorum", parts[1]);
    } else {
      configuration.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.RpcConnectionRegistry");
      configuration.set("hbase.client.bootstrap.servers", parts[1]);
    }
    return configuration;
  }

  static Connection connect(String way) throws IOException {
    return ConnectionFactory.createConnection(configuration(way));
  }

  static TableDescriptor descriptor(TableName name) {
    return TableDescriptorBuilder.newBuilder(name).setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build();
  }

  static Put put(String row, String value) {
    return new Put(Bytes.toBytes(row)).addColumn(FAMILY, COLUMN, Bytes.toBytes(value));
  }
}
