//! Snapshots of tables.
//!
//! The file system alone says which there are, since Apache's ExportSnapshot adds them behind the Master's back. The
//! record has only those that are being taken, and the files that clones link to.
//!
//! | To see | Read |
//! |---|---|
//! | What is decided and recorded | `decisions` |
//! | How the regions are cut at one instant | `taking` |
//! | The calls, which read the file system before they ask for a decision | `service`, `directory` |
//! | **Where a snapshot's file is deleted** | `collector` |

mod collector;
mod decisions;
mod directory;
mod service;
mod taking;

pub use collector::archive_tree;
pub use directory::SnapshotDirectory;
pub use service::{OfSnapshot, SnapshotService};
pub use taking::Taking;
