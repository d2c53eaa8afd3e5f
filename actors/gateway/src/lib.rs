//! Other ways into the cluster. The gateway holds no state of its own, and reaches the roles as any client does.

pub mod console;
pub mod monitoring;
pub mod rest;
pub mod tables;
pub mod thrift;
pub mod webhdfs;
pub mod zookeeper;
