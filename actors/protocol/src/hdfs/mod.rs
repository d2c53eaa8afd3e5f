//! The protocols of HDFS.
