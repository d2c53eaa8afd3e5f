//! A RegionServer on paused time, driven by its messages, between a scripted Master and a file system in memory.

mod bulk_load;
mod compactions;
mod history;
mod memory_files;
mod model;
mod reads;
mod recovery;
mod rig;
mod scanners;
mod writes;
