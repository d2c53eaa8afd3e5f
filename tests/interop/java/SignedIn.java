import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.security.token.ClientTokenUtil;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;

/**
 * Goes by its site files and its environment alone. "use VALUE TABLE URL..." writes the value to the table and, as ada, to each
 * file system, and prints what it reads back. "delegate FILE URL" obtains tokens for a job.
 */
public final class SignedIn {
  private SignedIn() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    Configuration conf = HBaseConfiguration.create();
    if (args[0].equals("delegate")) {
      delegate(conf, new Path("file://" + args[1]), URI.create(args[2]));
      return;
    }
    for (int index = 3; index < args.length; index++) {
      try (FileSystem fs = FileSystem.newInstance(URI.create(args[index]), conf)) {
        useFile(fs, args[1]);
      }
    }
    try (Connection connection = ConnectionFactory.createConnection(conf);
        Table table = connection.getTable(TableName.valueOf(args[2]))) {
      table.put(Tables.put("java", args[1]));
      Scan scan = new Scan().setStartStopRowForPrefixScan(Bytes.toBytes("java"));
      table.getScanner(scan).forEach(result -> System.out.println(Bytes.toString(result.value())));
    }
  }

  private static void useFile(FileSystem fs, String value) throws IOException {
    Path path = new Path("/user/ada/by-" + fs.getScheme());
    try (FSDataOutputStream out = fs.create(path)) {
      // More than one frame of SASL.
      out.write(new byte[300_000]);
      out.hflush();
      if (fs.getScheme().equals("hdfs")) {
        // The length of an open file comes from a DataNode's other port, which takes the block's token.
        fs.open(path).close();
      }
      out.writeUTF(value);
    }
    fs.getFileChecksum(path);
    try (FSDataInputStream in = fs.open(path)) {
      in.readFully(new byte[300_000]);
      System.out.println(fs.getFileStatus(path).getOwner() + " " + in.readUTF());
    }
  }

  private static void delegate(Configuration conf, Path file, URI web) throws IOException, InterruptedException {
    Credentials credentials = new Credentials();
    String renewer = UserGroupInformation.getCurrentUser().getShortUserName();
    FileSystem.get(conf).addDelegationTokens(renewer, credentials);
    FileSystem.get(web, conf).addDelegationTokens(renewer, credentials);
    for (Token<?> token : credentials.getAllTokens()) {
      token.renew(conf);
    }
    try (Connection connection = ConnectionFactory.createConnection(conf)) {
      org.apache.hadoop.hbase.security.User user = org.apache.hadoop.hbase.security.User.getCurrent();
      ClientTokenUtil.obtainAndCacheToken(connection, user);
      user.getTokens().forEach(token -> credentials.addToken(token.getService(), token));
    }
    credentials.writeTokenStorageFile(file, conf);
    credentials.getAllTokens().stream().map(token -> token.getKind().toString()).sorted().forEach(System.out::println);
  }
}
