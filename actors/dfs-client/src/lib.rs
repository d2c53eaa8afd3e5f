//! Howdah's HDFS client.
