//! The typed messages of Howdah's protocols and their wire encodings. Nothing here does I/O.

mod access;
mod call;

pub use access::{Proof, Rule, Scope};
pub use call::{Call, CallContext, ClientVersion, RemoteError, Rpc};

pub mod envelope;

pub mod group;

pub mod hbase;

pub mod hdfs;

pub mod ipc;

/// The bodies of HBase's REST API.
pub mod rest {
    include!(concat!(env!("OUT_DIR"), "/rest.rs"));
}

pub mod status;
pub mod unserved;
