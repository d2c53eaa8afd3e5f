//! The cells of a region, how a read finds the visible ones, and which of them a flush or a compaction keeps.

mod matcher;
mod memstore;
mod merge;
mod pruning;
mod rows;
mod run;
mod store_scanner;
mod stores;
mod visibility;

pub use matcher::{MatchCode, ScanMatcher, framed_cells};
pub use memstore::Memstore;
pub use merge::{Merge, Wanted};
pub use pruning::{Extent, Pruner};
pub use rows::{Pace, Query, ReadError, ReadStep, RowCounts, RowRange, Rows};
pub use store_scanner::Route;
pub use stores::{ListedFile, Readers, Store, Stores};
pub use visibility::FamilyQuery;

#[cfg(test)]
mod pruning_model;
#[cfg(test)]
mod tests;
