import org.apache.hadoop.hdfs.DistributedFileSystem;

/** Something that can be done to any file system. */
record FileCall(String description, Action action) {
  interface Action {
    Object on(DistributedFileSystem fs) throws Exception;
  }
}
