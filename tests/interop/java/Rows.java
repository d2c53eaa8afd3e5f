import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptor;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** Makes tables with several families, and shows their cells. */
final class Rows {
  private static final int MAX_ROWS_SHOWN = 1000;

  private Rows() {}

  static ColumnFamilyDescriptorBuilder family(String name) {
    return ColumnFamilyDescriptorBuilder.newBuilder(Bytes.toBytes(name));
  }

  static Table create(Connection connection, String name, ColumnFamilyDescriptorBuilder... families)
      throws IOException {
    List<ColumnFamilyDescriptor> built = new ArrayList<>();
    for (ColumnFamilyDescriptorBuilder family : families) {
      built.add(family.build());
    }
    try (Admin admin = connection.getAdmin()) {
      admin.createTable(TableDescriptorBuilder.newBuilder(TableName.valueOf(name)).setColumnFamilies(built).build());
    }
    return connection.getTable(TableName.valueOf(name));
  }

  static void flush(Connection connection, Table table) throws IOException {
    try (Admin admin = connection.getAdmin()) {
      admin.flush(table.getName());
    }
  }

  /** Each cell as "row/family:qualifier/value". */
  static String shown(Result... results) {
    StringJoiner cells = new StringJoiner(" ");
    for (Result result : results) {
      for (Cell cell : result.isEmpty() ? new Cell[0] : result.rawCells()) {
        cells.add(shown(cell));
      }
    }
    return cells.toString();
  }

  static String shown(Cell cell) {
    return Bytes.toStringBinary(CellUtil.cloneRow(cell)) + "/" + Bytes.toString(CellUtil.cloneFamily(cell)) + ":"
        + Bytes.toString(CellUtil.cloneQualifier(cell)) + "/" + Bytes.toString(CellUtil.cloneValue(cell));
  }

  static String shown(Table table, Scan scan) throws IOException {
    try (ResultScanner scanner = table.getScanner(scan)) {
      return shown(scanner.next(MAX_ROWS_SHOWN));
    }
  }
}
