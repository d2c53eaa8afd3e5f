import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;

/** Prints what Hadoop makes of the site files in a directory: the value of each key that is given, one a line. */
public final class SiteFiles {
  private SiteFiles() {}

  public static void main(String[] args) throws IOException {
    URL[] directory = {new File(args[0]).toURI().toURL()};
    try (URLClassLoader loader = new URLClassLoader(directory, SiteFiles.class.getClassLoader())) {
      // The class path has a core-site.xml of its own, which would hide the directory's.
      Configuration conf = new HdfsConfiguration(false);
      conf.setClassLoader(loader);
      for (String part : new String[] {"core", "hdfs", "hbase"}) {
        conf.addResource(part + "-default.xml");
        conf.addResource(loader.findResource(part + "-site.xml"));
      }
      Arrays.stream(args).skip(1).forEach(key -> System.out.println(conf.getTrimmed(key)));
    }
  }
}
