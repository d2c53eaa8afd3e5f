//! Columns as both gateways spell them, and the part of a row that a read wants.

use std::fmt;
use std::ops::Range;

use howdah_runtime::budget::{Claim, Overload};
use howdah_table_client::{Cell, Delete, Error, Filter, Get, Row, Scan, Table};

/// An open scanner holds a reply, and a gateway many scanners.
const SCAN_REPLY_BYTES: u64 = 256 << 10;
/// A reply is built in memory. A scanner's ends at this size, and a read of rows by their keys fails beyond it.
pub const MAX_REPLY_BYTES: usize = 256 << 20;
/// What holding a cell costs besides its bytes, roughly.
const CELL_OVERHEAD_BYTES: usize = 200;
const ROWS_A_CALL: usize = 1000;
/// Each get of a call has its own copy of the columns.
const COLUMN_BYTES_A_CALL: usize = 16 << 20;

#[derive(Clone)]
pub enum ReadError {
    Table(Error),
    TooLarge(String),
    Overload(Overload),
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(error) => error.fmt(f),
            Self::TooLarge(cause) => cause.fmt(f),
            Self::Overload(overload) => overload.fmt(f),
        }
    }
}

/// The rows that are gathered for one reply, and the claim on their memory.
pub struct ReplyMemory {
    claim: Claim,
    pub bytes: usize,
}

impl ReplyMemory {
    pub fn new(claim: &Claim) -> Self {
        Self { claim: claim.clone(), bytes: 0 }
    }

    /// Runs a read, which waits if there is no memory for what the servers send.
    pub async fn read<T>(&self, read: impl Future<Output = Result<T, Error>>) -> Result<T, ReadError> {
        self.claim.paying_for(read).await.map_err(ReadError::Table)
    }

    /// Waits until there is memory for the row and its encoding.
    pub async fn add(&mut self, row: &Row) -> Result<(), ReadError> {
        let cells = row.cells().iter().map(|it| CELL_OVERHEAD_BYTES + it.qualifier().len() + it.value().len());
        self.bytes += row.key().len() + cells.sum::<usize>();
        self.claim.grow_to(2 * self.bytes).await.map_err(ReadError::Overload)
    }

    /// For a reply that cannot end early.
    pub async fn add_to_bounded(&mut self, row: &Row) -> Result<(), ReadError> {
        if self.bytes > MAX_REPLY_BYTES {
            let cause = format!("the rows come to more than {MAX_REPLY_BYTES} bytes: ask for fewer at a time");
            return Err(ReadError::TooLarge(cause));
        }
        self.add(row).await
    }

    pub async fn row(
        &mut self,
        read: impl Future<Output = Result<Option<Row>, Error>>,
    ) -> Result<Option<Row>, ReadError> {
        let Some(row) = self.read(read).await? else { return Ok(None) };
        self.add(&row).await.map(|()| Some(row))
    }
}

/// `f` is a whole family, `f:q` one column, and `f:` the column with the empty qualifier.
#[derive(Clone, Copy)]
pub struct Column<'a>(pub &'a [u8]);

impl<'a> Column<'a> {
    pub fn parts(self) -> (&'a [u8], Option<&'a [u8]>) {
        match self.0.iter().position(|&byte| byte == b':') {
            Some(colon) => (&self.0[..colon], Some(&self.0[colon + 1..])),
            None => (self.0, None),
        }
    }

    /// The family and the qualifier, where a whole family will not do.
    pub fn single(self) -> Result<(&'a [u8], &'a [u8]), String> {
        match self.parts() {
            (family, Some(qualifier)) => Ok((family, qualifier)),
            (family, None) => Err(format!("the column \"{}\" is not FAMILY:QUALIFIER", family.escape_ascii())),
        }
    }

    pub fn add_to(self, delete: Delete) -> Delete {
        match self.parts() {
            (family, Some(qualifier)) => delete.column(family, qualifier),
            (family, None) => delete.family(family),
        }
    }
}

pub fn column_of(cell: &Cell) -> Vec<u8> {
    [cell.family(), b":", cell.qualifier()].concat()
}

#[derive(Clone)]
pub struct Selection {
    /// Empty for all.
    pub columns: Vec<Vec<u8>>,
    pub times: Range<i64>,
    pub versions: u32,
    pub filter: Option<Filter>,
    pub caches_blocks: bool,
}

impl Default for Selection {
    fn default() -> Self {
        Self { columns: Vec::new(), times: 0..i64::MAX, versions: 1, filter: None, caches_blocks: true }
    }
}

/// `Get` and `Scan` have these methods in common, but no trait.
macro_rules! select {
    ($selection:ident, $read:expr) => {{
        let mut read = $read.time_range($selection.times.clone()).versions($selection.versions);
        let mut columns: Vec<_> = $selection.columns.iter().map(|column| Column(column).parts()).collect();
        // In any other order, each new family would move those after it.
        columns.sort_by_key(|column| column.0);
        for column in columns {
            read = match column {
                (family, Some(qualifier)) => read.column(family, qualifier),
                (family, None) => read.family(family),
            };
        }
        if let Some(filter) = &$selection.filter {
            read = read.filter(filter.clone());
        }
        read.cache_blocks($selection.caches_blocks)
    }};
}

impl Selection {
    pub fn with_versions(self, versions: i64) -> Result<Self, String> {
        match versions {
            1.. => Ok(Self { versions: versions.try_into().unwrap_or(u32::MAX), ..self }),
            _ => Err(format!("the number of versions is at least 1, not {versions}")),
        }
    }

    pub fn with_times(self, from: i64, before: i64) -> Result<Self, String> {
        match (0..=before).contains(&from) {
            true => Ok(Self { times: from..before, ..self }),
            false => Err(format!("the time range from {from} to {before} is negative or runs backwards")),
        }
    }

    pub fn get(&self, row: &[u8]) -> Get {
        select!(self, Get::new(row))
    }

    /// Those of the rows that exist, in the order of `keys`.
    pub async fn read_rows(
        &self,
        table: &Table,
        keys: &[&[u8]],
        memory: &mut ReplyMemory,
    ) -> Result<Vec<Row>, ReadError> {
        let mut rows = Vec::new();
        for keys in keys.chunks(self.rows_a_call()) {
            let gets: Vec<_> = keys.iter().map(|key| self.get(key)).collect();
            for row in memory.read(table.get_all(gets)).await?.into_iter().flatten() {
                memory.add_to_bounded(&row).await?;
                rows.push(row);
            }
        }
        Ok(rows)
    }

    pub fn scan(&self) -> Scan {
        select!(self, Scan::new().reply_bytes(SCAN_REPLY_BYTES))
    }

    fn rows_a_call(&self) -> usize {
        let bytes: usize = self.columns.iter().map(|column| CELL_OVERHEAD_BYTES + column.len()).sum();
        (COLUMN_BYTES_A_CALL / bytes.max(1)).clamp(1, ROWS_A_CALL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_families(numbers: impl Iterator<Item = u32>) -> Selection {
        Selection {
            columns: numbers.map(|number| format!("{number:06}").into_bytes()).collect(),
            ..Selection::default()
        }
    }

    #[test]
    fn a_read_of_very_many_families_is_quick_to_make_and_takes_one_row_a_call() {
        let (rising, falling) = (of_families(0..200_000), of_families((0..200_000).rev()));
        assert!(format!("{:?}", rising.get(b"r")) == format!("{:?}", falling.get(b"r")));
        assert_eq!([of_families(0..0), of_families(0..50), rising].map(|it| it.rows_a_call()), [1000, 1000, 1]);
    }
}
