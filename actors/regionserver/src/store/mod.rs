//! The cells of a region, how a read finds the visible ones, and which of them a flush or a compaction keeps.

mod memstore;
mod merge;
mod pruning;
mod rows;
mod run;
mod sieve;
mod stores;
mod visibility;
mod walk;

pub use memstore::Memstore;
pub use merge::{Merge, Wanted};
pub use pruning::{Extent, Pruner};
pub use rows::{Pace, Query, ReadError, RowCounts, RowRange, Rows, Step};
pub use sieve::{Move, Sieve, framed_cells};
pub use stores::{Listed, Readers, Store, Stores};
pub use visibility::FamilyQuery;
pub use walk::Route;

#[cfg(test)]
mod pruning_model;
#[cfg(test)]
mod tests;
