import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.util.List;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.client.coprocessor.AggregationClient;
import org.apache.hadoop.hbase.client.coprocessor.DoubleColumnInterpreter;
import org.apache.hadoop.hbase.client.coprocessor.LongColumnInterpreter;
import org.apache.hadoop.hbase.protobuf.ProtobufUtil;
import org.apache.hadoop.hbase.protobuf.generated.ClientProtos.MutationProto.MutationType;
import org.apache.hadoop.hbase.protobuf.generated.MultiRowMutationProtos.MultiRowMutationService;
import org.apache.hadoop.hbase.protobuf.generated.MultiRowMutationProtos.MutateRowsRequest;

/** Prints what the stock aggregation and MultiRowMutation endpoints answer. The argument is ZooKeeper's address. */
public final class Endpoints {
  private static final byte[] F = toBytes("f");

  private Endpoints() {}

  public static void main(String[] args) throws Throwable {
    TableName name = TableName.valueOf("sums");
    try (Connection connection = Tables.connect(args[0]);
        AggregationClient sums = new AggregationClient(connection.getConfiguration())) {
      TableDescriptorBuilder schema = TableDescriptorBuilder.newBuilder(name)
          .setColumnFamily(ColumnFamilyDescriptorBuilder.of(F))
          .setCoprocessor("org.apache.hadoop.hbase.coprocessor.AggregateImplementation")
          .setCoprocessor("org.apache.hadoop.hbase.coprocessor.MultiRowMutationEndpoint");
      connection.getAdmin().createTable(schema.build(), new byte[][] {toBytes("50")});
      Table table = connection.getTable(name);
      for (long number = 10; number < 100; number++) {
        table.put(put("" + number, number).addColumn(F, toBytes("double"), toBytes(number / 4.0)));
      }
      Scan longs = new Scan().addColumn(F, toBytes("long"));
      LongColumnInterpreter whole = new LongColumnInterpreter();
      System.out.println(List.of(sums.rowCount(table, whole, new Scan()), sums.sum(table, whole, longs),
          sums.min(table, whole, longs), sums.max(table, whole, longs), sums.avg(table, whole, longs),
          Math.round(sums.std(table, whole, longs)),
          sums.median(table, whole, new Scan().addColumn(F, toBytes("long")))));
      Scan some = new Scan().addColumn(F, toBytes("double")).withStartRow(toBytes("48")).withStopRow(toBytes("52"));
      System.out.println(sums.sum(table, new DoubleColumnInterpreter(), some));

      System.out.println(mutateRows(table, put("11", 1000), new Delete(toBytes("12"))));
      System.out.println(mutateRows(table, put("13", 5000), put("77", 5000)));
      System.out.println(sums.sum(table, whole, longs));
    }
  }

  private static Put put(String row, long value) {
    return new Put(toBytes(row)).addColumn(F, toBytes("long"), toBytes(value));
  }

  private static String mutateRows(Table table, Mutation... mutations) throws Exception {
    MutateRowsRequest.Builder request = MutateRowsRequest.newBuilder();
    for (Mutation one : mutations) {
      MutationType type = one instanceof Put ? MutationType.PUT : MutationType.DELETE;
      request.addMutationRequest(ProtobufUtil.toMutation(type, one));
    }
    try {
      MultiRowMutationService.newBlockingStub(table.coprocessorService(mutations[0].getRow()))
          .mutateRows(null, request.build());
      return "made";
    } catch (com.google.protobuf.ServiceException refusal) {
      return "refused";
    }
  }
}
