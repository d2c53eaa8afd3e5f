//! The rows of one reply. They are gathered in its cell block, and move into the message if the client has no codec.

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::ROW_TOO_BIG;
use howdah_protocol::hbase::{self, RowResult, WithCells};
use howdah_runtime::budget::Overload;
use howdah_table_model::{Cell, Cells};

use crate::store::ReadError;

/// The result whose cells are the next `cells` of the block.
pub fn counted(cells: u32) -> RowResult {
    RowResult { cell_count: Some(cells as i32), ..RowResult::default() }
}

/// `results` finds the message's results, in the order of their cells in `block`.
pub fn reply<M>(
    mut message: M,
    block: impl Into<Bytes>,
    codec: bool,
    results: impl FnOnce(&mut M) -> Vec<&mut RowResult>,
) -> WithCells<M> {
    if codec {
        return WithCells::new(message, block.into());
    }
    let mut cells = Cells(block.into()).flatten();
    for result in results(&mut message) {
        let count = result.cell_count.take().unwrap_or_default() as usize;
        result.cells = cells.by_ref().take(count).map(inline).collect();
    }
    WithCells { message, cells: Bytes::new(), codec }
}

pub fn inline(cell: Cell) -> hbase::Cell {
    let (key, share) = (cell.key(), |part| Some(cell.encoded().slice_ref(part)));
    hbase::Cell {
        row: share(key.row),
        family: share(key.family),
        qualifier: share(key.qualifier),
        timestamp: Some(key.timestamp as u64),
        kind: Some(key.kind as i32),
        value: share(cell.value()),
        tags: None,
    }
}

impl From<ReadError> for RemoteError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Io(error) => match error.downcast::<Overload>() {
                Ok(overload) => overload.into(),
                Err(error) => {
                    log::warn!("{error}");
                    error.into()
                }
            },
            ReadError::Overload(overload) => overload.into(),
            ReadError::Filter(error) => error.into(),
            ReadError::RowTooBig { .. } => Self::new(ROW_TOO_BIG, format!("{error} (hbase.table.max.rowsize)")),
        }
    }
}
