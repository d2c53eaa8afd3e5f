//! Reads whole rows, as of one read point, straight into a cell block.

use std::io;
use std::sync::{Arc, Weak};

use bytes::{BufMut, Bytes};
use howdah_table_model::{Key, MAX_ROW_BYTES};

use super::Stores;
use super::merge::{Merge, Source};
use super::visibility::{FamilyQuery, Visibility};
use crate::clock::Sequence;

/// One read shares this among its files, within the limits for each.
const READ_AHEAD_BYTES: u64 = 8 << 20;
const FILE_READ_AHEAD_BYTES: (u64, u64) = (128 << 10, 2 << 20);
/// A seek costs about as much as this many steps.
const STEPS_BEFORE_SEEK: u32 = 16;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the row \"{}\" is over the limit of {limit} bytes", row.escape_ascii())]
    RowTooBig { row: Vec<u8>, limit: usize },
}

/// The rows from `start` and before `stop`.
#[derive(Clone, Debug, Default)]
pub struct RowRange {
    pub start: Bytes,
    pub stop: Option<Bytes>,
}

impl RowRange {
    pub fn only(row: &[u8]) -> Self {
        let stop = Self::after(row);
        Self { start: stop.slice(..row.len()), stop: Some(stop) }
    }

    /// The first row that sorts after `row`.
    pub fn after(row: &[u8]) -> Bytes {
        [row, &[0]].concat().into()
    }

    pub fn within(self, outer: &Self) -> Self {
        Self { start: self.start.max(outer.start.clone()), stop: self.stop.into_iter().chain(outer.stop.clone()).min() }
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    pub range: RowRange,
    pub families: Vec<FamilyQuery>,
    pub max_row_bytes: usize,
}

/// A read in progress. One whose step failed, or was dropped half-way, must not be used again.
pub struct Rows {
    query: Query,
    read_point: Sequence,
    /// The merge, and the stores that it walks.
    walk: Option<(Merge, Weak<Stores>)>,
    /// The row that was read last. No stored row is empty.
    row: Vec<u8>,
    visibility: Visibility,
}

impl Rows {
    pub fn new(query: Query, read_point: Sequence) -> Self {
        Self { query, read_point, walk: None, row: Vec::new(), visibility: Visibility::default() }
    }

    /// Appends the next row that has visible cells to `block`, and gives their number.
    ///
    /// `stores` may be newer at each call: the read goes on in them after its last row.
    pub async fn next(&mut self, stores: &Arc<Stores>, block: &mut Vec<u8>) -> Result<Option<u32>, ReadError> {
        let merge = match &mut self.walk {
            Some((merge, walked)) if walked.as_ptr() == Arc::as_ptr(stores) => merge,
            walk => {
                if !self.row.is_empty() {
                    self.query.range.start = RowRange::after(&self.row);
                }
                &mut walk.insert((open_merge(&self.query, stores).await?, Arc::downgrade(stores))).0
            }
        };
        let stop = self.query.range.stop.as_deref();
        let (row_start, now) = (block.len(), self.read_point.timestamp());
        while let Some(first) = merge.cell().filter(|cell| stop.is_none_or(|stop| cell.key.row < stop)) {
            first.key.row.clone_into(&mut self.row);
            let mut family: Option<&FamilyQuery> = None;
            let (mut cells, mut passed_over) = (0, 0);
            while let Some(cell) = merge.cell().filter(|cell| cell.key.row == self.row) {
                if family.is_none_or(|family| family.name != cell.key.family) {
                    family = self.query.families.iter().find(|family| family.name == cell.key.family);
                    self.visibility.start_family();
                }
                let wanted = family.filter(|_| cell.sequence <= self.read_point);
                if wanted.is_some_and(|family| self.visibility.admits(cell.key, family, now)) {
                    block.put_u32(cell.encoded.len() as u32);
                    block.put_slice(cell.encoded);
                    (cells, passed_over) = (cells + 1, 0);
                    if block.len() - row_start > self.query.max_row_bytes {
                        return Err(ReadError::RowTooBig { row: self.row.clone(), limit: self.query.max_row_bytes });
                    }
                } else if passed_over < STEPS_BEFORE_SEEK {
                    passed_over += 1;
                } else if let Some((family, qualifier)) = wanted.and_then(|it| self.visibility.next_useful_column(it)) {
                    merge.seek(Key { family: &family, qualifier: &qualifier, ..Key::first_on_row(&self.row) }).await?;
                    passed_over = 0;
                    continue;
                }
                merge.advance().await?;
            }
            if cells > 0 {
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }
}

async fn open_merge(query: &Query, stores: &Stores) -> io::Result<Merge> {
    let RowRange { start, stop } = &query.range;
    // No stored row is longer, so the rest of a start row cannot matter, and it would not fit a key.
    let start = start.get(..=MAX_ROW_BYTES).unwrap_or(start);
    let stores = || query.families.iter().filter_map(|family| stores.0.get(&family.name));
    let files = stores().map(|store| store.files.len() as u64).sum::<u64>().max(1);
    let read_ahead = (READ_AHEAD_BYTES / files).clamp(FILE_READ_AHEAD_BYTES.0, FILE_READ_AHEAD_BYTES.1);
    let mut sources = Vec::new();
    for store in stores() {
        let memstores = store.frozen.iter().chain([&store.active]);
        sources.extend(memstores.map(|memstore| Source::memstore(memstore, stop.clone())));
        sources.extend(store.files.iter().map(|file| Source::File(file.blocks(start, stop.as_deref(), read_ahead))));
    }
    Merge::open(sources, Key::first_on_row(start)).await
}
