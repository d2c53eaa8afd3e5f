//! A RegionServer on paused time, driven by its messages, between a scripted Master and a file system in memory.

mod bulk_load;
mod clocks;
mod compactions;
mod deletes;
mod gohbase;
mod history;
mod janitor;
mod large_batches;
mod logs;
mod memory_files;
mod model;
mod options;
mod order;
mod reads;
mod recovery;
mod retries;
pub mod rig;
pub mod row_operations;
mod scanners;
mod snapshots;
mod writes;
