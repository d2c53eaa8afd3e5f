import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/**
 * Runs `hadoop fs` many times in one JVM. Each line of input has the user, the standard input and the arguments, and
 * gets one line back: the exit status and the standard output. All but the status are in hexadecimal, between commas.
 * An argument names another tool, whose standard error is then part of the output.
 */
public final class Shell {
  private static final HexFormat HEX = HexFormat.of();

  private Shell() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream answers = System.out;
    // Hadoop keeps one connection for each of these objects.
    Map<String, UserGroupInformation> users = new HashMap<>();
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      String[] fields = line.split(",", -1);
      String[] words = Arrays.stream(fields).skip(2).map(Shell::text).toArray(String[]::new);
      ByteArrayOutputStream output = new ByteArrayOutputStream();
      System.setIn(new ByteArrayInputStream(HEX.parseHex(fields[1])));
      System.setOut(new PrintStream(output, true, StandardCharsets.UTF_8));
      if (args.length > 0) {
        System.setErr(System.out);
      }
      String tool = args.length > 0 ? args[0] : FsShell.class.getName();
      PrivilegedExceptionAction<Integer> command =
          () -> ToolRunner.run(new Configuration(), (Tool) Class.forName(tool).getConstructor().newInstance(), words);
      UserGroupInformation user = users.computeIfAbsent(text(fields[0]), UserGroupInformation::createRemoteUser);
      int status = user.doAs(command);
      // A client that stayed would keep the settings of this command.
      FileSystem.closeAllForUGI(user);
      answers.println((status & 0xFF) + "," + HEX.formatHex(output.toByteArray()));
    }
  }

  private static String text(String digits) {
    return new String(HEX.parseHex(digits), StandardCharsets.UTF_8);
  }
}
