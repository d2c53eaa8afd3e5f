//! HDFS and HBase in one small library: a whole cluster inside your process, and clients for any cluster.
//!
//! ```
//! use howdah::Cluster;
//! use howdah::table::{Get, Put, TableDescriptor};
//!
//! # futures::executor::block_on(async {
//! let cluster = Cluster::builder().datanodes(3).start().await?;
//!
//! cluster.fs().write("/greeting", "hello").await?;
//! assert_eq!(cluster.fs().read("/greeting").await?, "hello");
//!
//! let tables = cluster.tables()?;
//! tables.admin().create_table(&TableDescriptor::new("users").with_family("info")).await?;
//! let users = tables.table("users")?;
//! users.put(Put::new("ada").column("info", "born", "1815")).await?;
//! let row = users.get(Get::new("ada")).await?.expect("the row exists");
//! assert_eq!(row.value("info", "born").unwrap(), b"1815");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! # }).unwrap();
//! ```
//!
//! Every future here runs on any executor. The library installs no logger, traps no signal and never exits.
//! Without the default features it is the two clients alone.

#![warn(missing_docs)]

#[cfg(feature = "servers")]
#[cfg_attr(not(feature = "internals"), allow(unused, reason = "parts of it serve only the internals"))]
mod cluster;

pub use bytes::Bytes;
#[cfg(feature = "servers")]
pub use cluster::{Auth, CallFault, Cluster, ClusterBuilder, ClusterError, Endpoints, Fault, Role, RoleHandle};
#[cfg(feature = "internals")]
#[doc(hidden)]
pub use cluster::{Order, Peers, Root, client_conf};

/// The client of the file system, whether Howdah or Apache HDFS serves it.
pub mod fs {
    pub use howdah_dfs_client::{
        AclEntry, AclKind, BlockLocation, ContentSummary, CreateOptions, Error, ErrorKind, FileChecksum, FileStatus,
        FileSystem, FileSystemBuilder, InputStream, OutputStream, SnapshotChange, Stats,
    };
}

/// The client of the tables, whether Howdah or Apache HBase serves them.
pub mod table {
    pub use howdah_table_client::{
        Action, Admin, Append, Backlog, Cell, CellKind, Checked, ClusterStatus, Compare, Condition, Connection, Delete,
        Durability, Error, ErrorKind, FamilyDescriptor, Filter, Get, Grant, Increment, Mutation, NamespaceDescriptor,
        Options, Peer, Put, Region, Resource, Result, ResultScanner, Row, RowMutations, Scan, ServerStatus, Snapshot,
        Table, TableDescriptor,
    };
}
