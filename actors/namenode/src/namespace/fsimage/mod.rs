//! Apache's image of a namespace, the *fsimage*, in both directions.
//!
//! Apache keeps a snapshot as *diffs*, each with the state of an inode as of one snapshot and of those before it that
//! have no diff. That is a [version](super::snapshots) here. A directory's diff also lists the children that were made
//! and deleted after it, which are the ends of their places. An inode that has had several places is named by
//! *references*.

mod container;
mod load;
mod load_snapshots;
mod messages;
mod obstacle;
mod packing;
mod save;
mod save_snapshots;

pub use container::{Image, ImageWriter};
pub use load::{Loaded, load};
pub use obstacle::Obstacle;
pub use save::save;

/// From Hadoop 3.4 and 3.5 back to 2.7.
pub const LAYOUTS: std::ops::RangeInclusive<i32> = -67..=-63;

/// Is told the count of inodes that are done, and that of all.
pub type Progress<'a> = &'a dyn Fn(u64, u64);
const PROGRESS_STRIDE: u64 = 1 << 16;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
