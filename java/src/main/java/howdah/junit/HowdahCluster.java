package howdah.junit;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.parsers.ParserConfigurationException;
import org.w3c.dom.Document;
import org.w3c.dom.NodeList;
import org.xml.sax.SAXException;

/** HDFS and HBase on free loopback ports. Its data goes when it is closed. */
public final class HowdahCluster implements AutoCloseable {
  private static final String[] VARIABLES = {
    "HADOOP_CONF_DIR", "HOWDAH_HDFS", "HOWDAH_HTTP", "HOWDAH_ZOOKEEPER", "HOWDAH_THRIFT", "HOWDAH_REST"
  };

  private final Process process;
  private final Path log;
  private final Map<String, String> variables = new HashMap<>();
  private final Map<String, String> settings = new LinkedHashMap<>();

  private HowdahCluster(Process process, Path log) {
    this.process = process;
    this.log = log;
  }

  /** Takes the flags of {@code howdah up}, and returns once the cluster takes writes. */
  public static HowdahCluster start(String... flags) throws IOException {
    List<String> command = new ArrayList<>(Arrays.asList(Binary.path(), "exec", "--faults"));
    command.addAll(Arrays.asList(flags));
    // The cluster lives for this command, which ends with its input. So no cluster outlives a JVM that is killed.
    String values = Arrays.stream(VARIABLES).map(name -> "\"$" + name + "\"").collect(Collectors.joining(" "));
    command.addAll(Arrays.asList("--", "/bin/sh", "-c", "printf '%s\\n' " + values + "; read line; exit 0"));
    Path log = Files.createTempFile("howdah-", ".log");
    log.toFile().deleteOnExit();
    HowdahCluster cluster = new HowdahCluster(new ProcessBuilder(command).redirectError(log.toFile()).start(), log);
    try {
      cluster.learnWhereItIs();
      return cluster;
    } catch (IOException failure) {
      cluster.close();
      throw failure;
    }
  }

  private void learnWhereItIs() throws IOException {
    BufferedReader told = new BufferedReader(new InputStreamReader(process.getInputStream(), UTF_8));
    for (String name : VARIABLES) {
      String value = told.readLine();
      if (value == null) {
        throw new IOException(log().trim());
      }
      variables.put(name, value);
    }
    for (String part : Arrays.asList("core", "hdfs", "hbase")) {
      try {
        File file = new File(confDirectory(), part + "-site.xml");
        Document site = DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(file);
        NodeList names = site.getElementsByTagName("name");
        NodeList values = site.getElementsByTagName("value");
        for (int index = 0; index < names.getLength(); index++) {
          settings.put(names.item(index).getTextContent(), values.item(index).getTextContent());
        }
      } catch (ParserConfigurationException | SAXException failure) {
        throw new IOException(failure);
      }
    }
  }

  /** What leads Hadoop's and HBase's clients here: {@code cluster.settings().forEach(configuration::set)}. */
  public Map<String, String> settings() {
    return Collections.unmodifiableMap(settings);
  }

  /** The same settings as site files, for a program that the test starts. */
  public String confDirectory() {
    return variables.get("HADOOP_CONF_DIR");
  }

  /** {@code hdfs://HOST:PORT}. */
  public String hdfs() {
    return variables.get("HOWDAH_HDFS");
  }

  /** The URL of WebHDFS and the console. */
  public String http() {
    return variables.get("HOWDAH_HTTP");
  }

  /** {@code HOST:PORT}. It is empty without RegionServers, and so are the next two. */
  public String zookeeper() {
    return variables.get("HOWDAH_ZOOKEEPER");
  }

  /** {@code HOST:PORT}. */
  public String thrift() {
    return variables.get("HOWDAH_THRIFT");
  }

  /** The URL of HBase's REST API. */
  public String rest() {
    return variables.get("HOWDAH_REST");
  }

  /** Runs {@code howdah fault} with these words, such as {@code "kill", "datanode-0"}, and gives what it says. */
  public String fault(String... words) throws IOException {
    List<String> command = new ArrayList<>(Arrays.asList(Binary.path(), "fault", "--http", http()));
    command.addAll(Arrays.asList(words));
    Process fault = new ProcessBuilder(command).redirectErrorStream(true).start();
    try (BufferedReader output = new BufferedReader(new InputStreamReader(fault.getInputStream(), UTF_8))) {
      String said = output.lines().collect(Collectors.joining("\n"));
      if (await(fault) != 0) {
        throw new IOException(said);
      }
      return said;
    }
  }

  /** What the cluster has logged so far. */
  public String log() throws IOException {
    return new String(Files.readAllBytes(log), UTF_8);
  }

  @Override
  public void close() throws IOException {
    process.getOutputStream().close();
    await(process);
    Files.deleteIfExists(log);
  }

  private static int await(Process process) throws InterruptedIOException {
    try {
      return process.waitFor();
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("interrupted while waiting for howdah");
    }
  }
}
