//! The DataNode: it keeps replicas of blocks, moves them to and from clients, and tells its NameNodes what it has.
//!
//! ```text
//! clients, other DataNodes ─ transfer ─▶ storage ─ replica events ─▶ IbrManager ─▶ BpServiceActor ─▶ NameNode
//!                          └─ IPC ─────▶ DataNode ◀────────────── commands ────────────┘
//! ```
//!
//! Block data goes between socket and disk without crossing a mailbox.

mod bp_service;
mod config;
mod datanode;
mod handle;
mod ibr;
mod recovery;
mod storage;
#[cfg(test)]
mod testing;
mod transfer;

pub use bp_service::ReportKind;
pub use config::Config;
pub use handle::{Handle, start};
