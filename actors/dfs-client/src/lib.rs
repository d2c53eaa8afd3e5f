//! Howdah's HDFS client. It speaks Hadoop's own protocols, so it works against Apache's servers too.
//!
//! [`FileSystem`] is what programs use. Roles get one from a [`DfsClient`] on their own Env. Every socket and timer
//! lives in that Env's tasks, so the caller's executor does not matter.

pub mod acl;
pub mod addresses;
mod admin;
mod blocks;
mod builder;
mod client;
mod config;
mod connection;
mod error;
mod file_system;
mod lease_renewer;
mod read;
mod snapshots;
mod status;
#[cfg(test)]
mod testing;
mod trash;
mod write;
pub mod xattr;

pub use acl::{AclEntry, AclKind};
pub use blocks::{BlockLocation, FileChecksum};
pub use builder::FileSystemBuilder;
pub use client::DfsClient;
pub use config::Config;
pub use error::{Error, ErrorKind};
pub use file_system::FileSystem;
pub use read::InputStream;
pub use snapshots::SnapshotChange;
pub use status::{ContentSummary, FileStatus, Stats};
pub use write::{CreateOptions, OutputStream};
