//! Store files, in HFile v3 as Apache's reader opens it.
//!
//! ```text
//! data blocks, leaf index blocks, intermediate index blocks, root index, empty meta index, file info, trailer
//! ```
//!
//! Blocks are stored plain. Compression, encodings and tags are refused on reading, and bloom filters are passed over.

mod block;
mod cells;
mod index;
mod reader;
mod summary;
mod writer;

use std::io;

pub use cells::{CellBounds, StoredCell, put_stored_cell};
pub use reader::{FileBlocks, HFile};
pub use writer::HFileWriter;

fn damaged(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

fn unsupported(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("it uses {what}, which this version cannot read"))
}

#[cfg(test)]
mod tests;
