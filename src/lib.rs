//! HDFS and HBase in one small library.
