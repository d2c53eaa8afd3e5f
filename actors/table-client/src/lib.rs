//! A client for HBase's protocol, whether Howdah or Apache HBase serves it.
//!
//! It finds the cluster through the RPC registry, follows regions as they move, and repeats a call that may yet
//! succeed until [`Options::operation_timeout`] has passed.

mod admin;
mod atomic;
mod batch;
mod connection;
mod descriptor;
mod error;
mod filter;
mod locate;
mod mutation;
mod query;
mod row;
mod scan;
mod table;
#[cfg(test)]
mod tests;
#[doc(hidden)]
pub mod zookeeper;

#[doc(hidden)]
pub use admin::RegionReport;
pub use admin::{Admin, Backlog, ClusterStatus, Grant, Peer, Region, Resource, ServerStatus, Snapshot};
pub use atomic::{Checked, Compare, Condition, RowMutations};
pub use batch::Action;
pub use connection::{Connection, Options, another_on, connect_on};
pub use descriptor::{FamilyDescriptor, NamespaceDescriptor, TableDescriptor};
pub use error::{Error, ErrorKind, Result};
pub use filter::{Filter, filter_from_wire};
pub use mutation::{Append, Delete, Durability, Increment, Mutation, Put};
pub use query::{Get, Scan};
pub use row::{Cell, CellKind, Row};
#[doc(hidden)]
pub use scan::PacedScanner;
pub use scan::ResultScanner;
pub use table::Table;
