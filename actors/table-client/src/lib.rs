//! A client for HBase's protocol, whether Howdah or Apache HBase serves it.
//!
//! It finds the cluster through the RPC registry, follows regions as they move, and repeats a call that may yet
//! succeed until [`Options::operation_timeout`] has passed. A repeated put can leave a second version of its cells.

mod admin;
mod batch;
mod connection;
mod descriptor;
mod error;
mod locate;
mod mutation;
mod query;
mod row;
mod scanner;
mod table;
#[cfg(test)]
mod tests;

pub use admin::Admin;
pub use batch::Action;
pub use connection::{Connection, Options, connect_on};
pub use descriptor::{FamilyDescriptor, TableDescriptor};
pub use error::{Error, ErrorKind, Result};
pub use mutation::{Delete, Durability, Put};
pub use query::{Get, Scan};
pub use row::{Cell, Row};
pub use scanner::ResultScanner;
pub use table::Table;
