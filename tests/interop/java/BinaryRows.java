import java.io.IOException;
import java.util.HexFormat;
import java.util.StringJoiner;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.filter.ParseFilter;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Rows over RPC, to set against the gateways. Arguments: the way in, a table, and steps. "put=HEX" writes those bytes
 * as a row, a qualifier of the family f and a value. "scan=FILTER" prints a line of cells as "row/column/value" in hex.
 */
public final class BinaryRows {
  private static final HexFormat HEX = HexFormat.of();

  private BinaryRows() {}

  public static void main(String[] args) throws IOException {
    try (Connection connection = Tables.connect(args[0]);
        Table table = connection.getTable(TableName.valueOf(args[1]))) {
      for (int step = 2; step < args.length; step++) {
        String[] parts = args[step].split("=", 2);
        if (parts[0].equals("put")) {
          byte[] bytes = HEX.parseHex(parts[1]);
          table.put(new Put(bytes).addColumn(Tables.FAMILY, bytes, bytes));
        } else {
          Scan scan = new Scan().setFilter(parts[1].isEmpty() ? null : new ParseFilter().parseFilterString(parts[1]));
          System.out.println(shown(table, scan));
        }
      }
    }
  }

  private static String shown(Table table, Scan scan) throws IOException {
    StringJoiner cells = new StringJoiner(" ");
    try (ResultScanner scanner = table.getScanner(scan)) {
      for (Result result : scanner) {
        for (Cell cell : result.rawCells()) {
          byte[] column = Bytes.add(CellUtil.cloneFamily(cell), Bytes.toBytes(":"), CellUtil.cloneQualifier(cell));
          cells.add(String.join("/",
              HEX.formatHex(result.getRow()), HEX.formatHex(column), HEX.formatHex(CellUtil.cloneValue(cell))));
        }
      }
    }
    return cells.toString();
  }
}
