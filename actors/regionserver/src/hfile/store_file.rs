//! A file as one region sees it.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::blocks::Blocks;
use super::index::{Index, decode_key};
use super::reader::HFile;
use crate::clock::Sequence;
use crate::store::RowRange;

/// The middle one of so many index entries is near enough to the middle of the data.
const ENTRIES_TO_HALVE: usize = 32;

#[derive(Clone)]
pub struct StoreFile {
    pub file: Arc<HFile>,
    /// Only these count: the file of a region that was split holds those of both children.
    pub rows: RowRange,
    /// Every cell of a bulk-loaded file takes the sequence id of the load.
    pub sequence: Option<Sequence>,
}

impl From<Arc<HFile>> for StoreFile {
    fn from(file: Arc<HFile>) -> Self {
        Self { file, rows: RowRange::default(), sequence: None }
    }
}

impl StoreFile {
    /// True if its first and last keys show that the file has none of the rows.
    pub fn is_empty(&self) -> bool {
        self.lacks(&self.rows)
    }

    pub fn lacks(&self, rows: &RowRange) -> bool {
        let start = self.file.first_key().row.max(&rows.start);
        start > self.file.last_key().row || rows.stop.as_deref().is_some_and(|stop| stop <= start)
    }

    /// The bytes that the rows take, to within a block at either end.
    pub async fn size(&self) -> io::Result<u64> {
        if self.is_empty() {
            return Ok(0);
        }
        let mut blocks = Blocks::new(self.file.clone(), false);
        let (mut start, mut end) = (0, self.file.size());
        if self.file.first_key().row < self.rows.start {
            blocks.seek(&self.rows.start, |first| first.row < self.rows.start).await?;
            start = blocks.location().offset;
        }
        if let Some(stop) = self.rows.stop.as_deref().filter(|stop| *stop <= self.file.last_key().row) {
            blocks.seek(stop, |first| first.row < stop).await?;
            end = blocks.location().end();
        }
        Ok(end.saturating_sub(start))
    }

    /// A row that cuts the rows in about equal parts, if they take more than one block. It need not be a stored one.
    pub async fn middle_row(&self) -> io::Result<Option<Bytes>> {
        let mut entries: Vec<_> = self.overlapping(self.file.root().clone()).collect();
        for depth in 1..self.file.index_levels() {
            if entries.len() >= ENTRIES_TO_HALVE {
                break;
            }
            for (index, position) in std::mem::take(&mut entries) {
                entries.extend(self.overlapping(self.file.index(depth, index.location(position)).await?));
            }
        }
        let start = self.file.first_key().row.max(&self.rows.start);
        // The first row may be so wide that it fills the first half.
        let mut rows = entries[entries.len() / 2..].iter().map(|(index, position)| index.key(*position).row);
        Ok(rows.find(|row| *row > start).map(Bytes::copy_from_slice))
    }

    fn overlapping(&self, index: Index) -> impl Iterator<Item = (Index, usize)> + use<> {
        let RowRange { start, stop } = &self.rows;
        let first = index.last_where(|key| decode_key(key).row < start).unwrap_or(0);
        let last = index.last_where(|key| stop.as_deref().is_none_or(|stop| decode_key(key).row < stop));
        (first..last.map_or(0, |last| last + 1)).map(move |position| (index.clone(), position))
    }
}
