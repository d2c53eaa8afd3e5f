import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.RowMutations;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.FuzzyRowFilter;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.Pair;

/** NewClient WAY: the HBase 3 client makes its usual calls. */
public final class NewClient {
  private NewClient() {}

  public static void main(String[] arguments) throws IOException {
    TableName name = TableName.valueOf("calls");
    try (Connection connection = Tables.connect(arguments[0]);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(name)) {
      admin.createTable(Tables.descriptor(name), new byte[][] {bytes("b")});
      System.out.println("regions=" + admin.getRegions(name).size());
      table.put(List.of(Tables.put("aa", "1"), Tables.put("ab", "2"), Tables.put("bb", "3"), Tables.put("cc", "4")));
      table.delete(new Delete(bytes("cc")));
      System.out.println("get batch=" + shown(List.of(table.get(List.of(new Get(bytes("bb")), new Get(bytes("aa")))))));
      RowMutations change = RowMutations.of(List.of(Tables.put("aa", "5")));
      for (Filter condition : List.of(fuzzy("ab", 0, 0), fuzzy("aa", 0, 0))) {
        CheckAndMutate check = CheckAndMutate.newBuilder(bytes("aa")).ifMatches(condition).build(change);
        System.out.println("check=" + table.checkAndMutate(check).isSuccess());
      }
      Append append = new Append(bytes("aa")).addColumn(Tables.FAMILY, Tables.COLUMN, bytes("6"));
      System.out.println("append=" + shown(List.of(table.append(append))));
      admin.flush(name);
      System.out.println("scan=" + scanned(table, new Scan().setCaching(1)));
      System.out.println("reversed=" + scanned(table, new Scan().setReversed(true).setLimit(2)));
      System.out.println("all fixed=" + scanned(table, new Scan().setFilter(fuzzy("ab", 0, 0))));
      System.out.println("one free=" + scanned(table, new Scan().setFilter(fuzzy("?b", 1, 0))));
      System.out.println("all free=" + scanned(table, new Scan().setFilter(fuzzy("??", 1, 1))));
      Filter value = new SingleColumnValueFilter(Tables.FAMILY, Tables.COLUMN, CompareOperator.LESS, bytes("4"));
      Filter both = new FilterList(new PrefixFilter(bytes("a")), value);
      System.out.println("list=" + scanned(table, new Scan().setFilter(both)));
      System.out.println("increment=" + table.incrementColumnValue(bytes("n"), Tables.FAMILY, Tables.COLUMN, 7));
      admin.disableTable(name);
      admin.deleteTable(name);
      System.out.println("exists=" + admin.tableExists(name));
    }
  }

  private static Filter fuzzy(String key, int first, int second) {
    return new FuzzyRowFilter(List.of(new Pair<>(bytes(key), new byte[] {(byte) first, (byte) second})));
  }

  private static byte[] bytes(String text) {
    return Bytes.toBytes(text);
  }

  private static String scanned(Table table, Scan scan) throws IOException {
    try (ResultScanner scanner = table.getScanner(scan)) {
      return shown(scanner);
    }
  }

  private static String shown(Iterable<Result> results) {
    List<String> rows = new ArrayList<>();
    for (Result result : results) {
      rows.add(Bytes.toString(result.getRow()) + ":" + Bytes.toString(result.value()));
    }
    return String.join(" ", rows);
  }
}
