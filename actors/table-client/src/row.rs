//! What reads return.

use std::fmt;

use bytes::Bytes;
use howdah_protocol::hbase::{self, GetResponse, RowResult, WithCells};
use howdah_table_model::{self as model, CellType, Key};

use crate::{Error, Result};

/// What a cell is. Only a [raw](crate::Scan::raw) scan shows the markers that deletes leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CellKind {
    Value,
    /// Hides the version of its column that has its timestamp.
    DeleteVersion,
    /// Hides the versions of its column up to its timestamp.
    DeleteColumn,
    /// Hides the versions of its family that have its timestamp.
    DeleteFamilyVersion,
    /// Hides the versions of its family up to its timestamp.
    DeleteFamily,
}

/// One version of one column. It shares the buffer of the reply that it came in, so copy what is kept for long.
#[derive(Clone, PartialEq, Eq)]
pub struct Cell(pub(crate) model::Cell);

impl Cell {
    pub fn row(&self) -> &[u8] {
        self.0.key().row
    }

    pub fn family(&self) -> &[u8] {
        self.0.key().family
    }

    pub fn qualifier(&self) -> &[u8] {
        self.0.key().qualifier
    }

    /// Milliseconds since 1970, unless the writer chose otherwise.
    pub fn timestamp(&self) -> i64 {
        self.0.key().timestamp
    }

    pub fn value(&self) -> &[u8] {
        self.0.value()
    }

    pub fn kind(&self) -> CellKind {
        match self.0.key().kind {
            CellType::Put | CellType::Minimum | CellType::Maximum => CellKind::Value,
            CellType::Delete => CellKind::DeleteVersion,
            CellType::DeleteColumn => CellKind::DeleteColumn,
            CellType::DeleteFamilyVersion => CellKind::DeleteFamilyVersion,
            CellType::DeleteFamily => CellKind::DeleteFamily,
        }
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// At least one cell of one row: by family and qualifier, and the newest version first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub(crate) cells: Vec<Cell>,
    pub(crate) goes_on: bool,
}

impl Row {
    pub fn key(&self) -> &[u8] {
        self.cells.first().map_or(&[], Cell::row)
    }

    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    /// The newest value of a column.
    pub fn value(&self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Option<&[u8]> {
        let column = (family.as_ref(), qualifier.as_ref());
        let first = self.cells.partition_point(|cell| (cell.family(), cell.qualifier()) < column);
        self.cells.get(first).filter(|cell| (cell.family(), cell.qualifier()) == column).map(Cell::value)
    }

    /// The newest value of a column as a counter, if it has one of eight bytes.
    pub fn counter(&self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Option<i64> {
        self.value(family, qualifier)?.try_into().ok().map(i64::from_be_bytes)
    }

    /// Whether the scan's next item holds more of this row. That happens only with [`Scan::batch`](crate::Scan::batch).
    pub fn goes_on(&self) -> bool {
        self.goes_on
    }

    pub(crate) fn from_reply(reply: WithCells<GetResponse>) -> Result<Option<Self>> {
        CellReader::new(reply.cells).result(&reply.message.result.unwrap_or_default())
    }
}

/// Deals the cells of a reply's block out to its results.
pub(crate) struct CellReader(model::Cells);

impl CellReader {
    pub fn new(block: Bytes) -> Self {
        Self(model::Cells(block))
    }

    pub fn row(&mut self, count: u32) -> Result<Option<Row>> {
        let mut cells = Vec::with_capacity(count.min(64) as usize);
        for _ in 0..count {
            let cell = self.0.next().unwrap_or(Err(model::CellError::Truncated));
            cells.push(Cell(cell.map_err(Error::bad_reply)?));
        }
        Ok((count > 0).then_some(Row { cells, goes_on: false }))
    }

    pub fn result(&mut self, result: &RowResult) -> Result<Option<Row>> {
        match result.cells.is_empty() {
            true => self.row(result.cell_count() as u32),
            false => Ok(Some(Row { cells: result.cells.iter().map(inline).collect::<Result<_>>()?, goes_on: false })),
        }
    }
}

/// The result of atomic mutations is inside the message, even on a connection with cell blocks.
fn inline(cell: &hbase::Cell) -> Result<Cell> {
    let kind = u8::try_from(cell.kind()).map_err(Error::bad_reply)?.try_into().map_err(Error::bad_reply)?;
    let (row, family, qualifier, timestamp) = (cell.row(), cell.family(), cell.qualifier(), cell.timestamp() as i64);
    model::Cell::new(Key { row, family, qualifier, timestamp, kind }, cell.value()).map(Cell).map_err(Error::bad_reply)
}
