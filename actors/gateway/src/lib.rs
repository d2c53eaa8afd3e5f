//! Howdah's ZooKeeper read endpoint.
