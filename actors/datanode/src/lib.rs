//! The DataNode: it keeps replicas of blocks, moves them to and from clients, and tells its NameNodes what it has.
//!
//! ```text
//! clients, other DataNodes ─ transfer ─▶ storage ─ replica events ─▶ IbrManager ─▶ BpServiceActor ─▶ NameNode
//!                          └─ IPC ─────▶ DataNode ◀────────────── commands ────────────┘
//! ```
//!
//! Block data goes between socket and disk without crossing a mailbox. In the background, `upkeep` watches each
//! directory and scrubs its replicas.
//!
//! A write becomes durable in `storage/writer.rs`. The states of a replica are in `storage/status.rs`.

mod bp_service;
mod config;
mod datanode;
mod handle;
pub mod ibr;
mod operator;
mod recovery;
mod storage;
#[cfg(test)]
mod testing;
mod transfer;
mod upkeep;

pub use bp_service::ReportKind;
pub use config::{Config, Scrubbing};
pub use handle::{Handle, start};
