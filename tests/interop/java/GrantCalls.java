import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.CheckAndMutate;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.security.access.AccessControlClient;
import org.apache.hadoop.hbase.security.access.Permission.Action;
import org.apache.hadoop.hbase.util.Bytes;

/** Makes one call for each line of its input, as the user of its environment, and prints a line with the outcome. */
public final class GrantCalls {
  private final Connection connection;
  /** The call, then a table or "@namespace", a family and a qualifier. A grant ends in its user and actions. */
  private final String[] words;

  private GrantCalls(Connection connection, String line) {
    this.connection = connection;
    this.words = line.split(" ");
  }

  public static void main(String[] args) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try (Connection connection = ConnectionFactory.createConnection(HBaseConfiguration.create())) {
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        try {
          System.out.println(new GrantCalls(connection, line).call());
        } catch (Throwable error) {
          // Some calls wrap the server's exception, and some keep only its text.
          System.out.println(String.valueOf(error).contains("AccessDeniedException") ? "denied" : firstLine(error));
        }
      }
    }
  }

  private static String firstLine(Throwable error) {
    return String.valueOf(error).split("\n")[0];
  }

  private Object call() throws Throwable {
    try (Admin admin = connection.getAdmin()) {
      switch (words[0]) {
        case "served":
          return AccessControlClient.isAccessControllerRunning(connection)
              && AccessControlClient.isAuthorizationEnabled(connection);
        case "grant":
        case "revoke":
          change(words[0].equals("grant"));
          return "done";
        case "permissions":
          return AccessControlClient.getUserPermissions(connection, words[1]).stream()
              .map(grant -> grant.getUser() + Arrays.toString(grant.getPermission().getActions()))
              .sorted()
              .reduce("", String::concat);
        case "may-read":
          return AccessControlClient.hasPermission(connection, words[1], part(2), part(3), "ada", Action.READ);
        case "list":
          return Arrays.toString(admin.listTableNames());
        case "namespace":
          admin.createNamespace(NamespaceDescriptor.create(words[1]).build());
          return "done";
        case "create":
          admin.createTable(Tables.descriptor(table()));
          return "done";
        case "flush":
          admin.flush(table());
          return "done";
        case "describe":
          return admin.getDescriptor(table()).getColumnFamilyCount();
        default:
          return useRow();
      }
    }
  }

  private void change(boolean grants) throws Throwable {
    int placeEnd = words.length - 2;
    String user = words[placeEnd];
    Action[] actions = Arrays.stream(Action.values())
        .filter(action -> words[placeEnd + 1].indexOf(action.code()) >= 0)
        .toArray(Action[]::new);
    if (placeEnd == 1) {
      if (grants) {
        AccessControlClient.grant(connection, user, actions);
      } else {
        AccessControlClient.revoke(connection, user, actions);
      }
    } else if (words[1].startsWith("@")) {
      if (grants) {
        AccessControlClient.grant(connection, words[1].substring(1), user, actions);
      } else {
        AccessControlClient.revoke(connection, words[1].substring(1), user, actions);
      }
    } else {
      byte[] family = placeEnd > 2 ? part(2) : null;
      byte[] qualifier = placeEnd > 3 ? part(3) : null;
      if (grants) {
        AccessControlClient.grant(connection, table(), user, family, qualifier, actions);
      } else {
        AccessControlClient.revoke(connection, table(), user, family, qualifier, actions);
      }
    }
  }

  /** Reads go to the row "r", and writes to another. */
  private Object useRow() throws Exception {
    byte[] row = toBytes("w");
    try (Table table = connection.getTable(table())) {
      switch (words[0]) {
        case "get":
          return columns(table.get(new Get(toBytes("r"))));
        case "scan":
          try (ResultScanner scanner = table.getScanner(new Scan())) {
            return columns(scanner.next());
          }
        case "put":
          table.put(new Put(row).addColumn(part(2), part(3), toBytes(0L)));
          return "done";
        case "increment":
          table.incrementColumnValue(row, part(2), part(3), 1);
          return "done";
        case "check-and-put":
          Put put = new Put(row).addColumn(part(2), part(3), toBytes(0L));
          table.checkAndMutate(CheckAndMutate.newBuilder(row).ifNotExists(part(2), part(3)).build(put));
          return "done";
        case "delete":
          table.delete(words.length > 2 ? new Delete(row).addFamily(part(2)) : new Delete(row));
          return "done";
        default:
          throw new IllegalArgumentException("no such call: " + words[0]);
      }
    }
  }

  private static String columns(Result result) {
    List<String> columns = new ArrayList<>();
    for (Cell cell : result.rawCells()) {
      columns.add(Bytes.toString(CellUtil.cloneFamily(cell)) + ":" + Bytes.toString(CellUtil.cloneQualifier(cell)));
    }
    return String.join(" ", columns);
  }

  private TableName table() {
    return TableName.valueOf(words[1]);
  }

  private byte[] part(int index) {
    return toBytes(words[index]);
  }
}
