//! Store files, in HFile v3 as Apache's reader opens it and its writer makes it. See `docs/internals/formats/hfile.md`.
//!
//! ```text
//! data, leaf index and bloom blocks; intermediate index blocks; root index; meta index; file info; bloom index;
//! trailer ```
//!
//! An open file keeps its root index and its bloom index in memory. All other blocks go through the [`BlockCache`].
//! A block is checked whole when it is read, so nothing that uses it later can fail.

mod block;
mod blocks;
mod bloom;
mod cache;
mod cells;
mod codec;
mod cursor;
mod encoding;
mod index;
mod index_writer;
mod prefetch;
mod prefix_index;
mod reader;
mod store_file;
mod summary;
mod verify;
mod writer;

use std::io;

pub use cache::BlockCache;
pub use cells::{CellBounds, Plain, PlainRow, RowPrefix, StoredCell};
pub use cursor::FileCursor;
pub use reader::HFile;
pub use store_file::StoreFile;
pub use writer::{FileOptions, HFileWriter};

pub const MAX_CELL_BYTES: usize = 256 << 20;
/// No block is larger, stored or unpacked: the largest cell, after the most that a block can hold before it.
const MAX_BLOCK_BYTES: usize = MAX_CELL_BYTES + (64 << 20);

fn damaged(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

fn unsupported(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("it uses {what}, which this version cannot read"))
}

/// A buffer for as many bytes as a file says will come. Beyond a usual block it grows only as they really do.
fn buffer_for(claimed: usize) -> Vec<u8> {
    Vec::with_capacity(claimed.min(1 << 20))
}

#[cfg(test)]
mod tests;
