//! Cells, schemas and the catalog of Howdah's tables.

mod cell;
mod cell_block;

pub use cell::{Cell, CellError, CellRef, CellType, Key, LATEST_TIMESTAMP, MAX_FAMILY_BYTES, MAX_ROW_BYTES};
pub use cell_block::{CellRefs, Cells, encode_cell};
