//! Howdah's HBase client.
