//! A place among the cells of one file.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use howdah_table_model::{CellType, Key};

use super::blocks::Blocks;
use super::cells::{CellBounds, DataBlock, PlainRow, RowPrefix, StoredCell};
use super::damaged;
use super::reader::HFile;
use super::store_file::StoreFile;
use crate::clock::Sequence;

const WALK_AHEAD_BYTES: u64 = 2 << 20;

pub struct FileCursor {
    blocks: Blocks,
    /// Stands in for those of the cells.
    sequence: Option<Sequence>,
    /// The block that `blocks` stands on, and its offset.
    block: Option<(DataBlock, u64)>,
    position: usize,
    /// Of the cell at `position`, if the block has one there.
    bounds: Option<CellBounds>,
    /// It has walked off the end of a block, so it is likely to read all of the next ones.
    is_streaming: bool,
}

impl HFile {
    /// Stands on the first cell, for a reader of all. No keys are compared.
    pub async fn walk(self: &Arc<Self>) -> io::Result<FileCursor> {
        let mut cursor = FileCursor::new(&self.clone().into(), false);
        cursor.set_read_ahead(WALK_AHEAD_BYTES);
        cursor.blocks.seek(b"", |_| false).await?;
        cursor.load(None).await?;
        cursor.stand_at(0);
        Ok(cursor)
    }
}

impl FileCursor {
    pub fn new(file: &StoreFile, keeps_blocks: bool) -> Self {
        let blocks = Blocks::new(file.file.clone(), keeps_blocks);
        Self { blocks, sequence: file.sequence, block: None, position: 0, bounds: None, is_streaming: false }
    }

    pub fn file(&self) -> &HFile {
        &self.blocks.file
    }

    pub fn set_read_ahead(&mut self, bytes: u64) {
        self.blocks.read_ahead = bytes;
    }

    /// The cell that the last move found.
    #[inline]
    pub fn cell(&self) -> Option<StoredCell<'_>> {
        Some(self.bounds.as_ref()?.cell(&self.block.as_ref()?.0.block.bytes))
    }

    #[inline]
    pub fn row_prefix(&self) -> Option<RowPrefix> {
        self.bounds.as_ref().map(|bounds| bounds.row_prefix)
    }

    /// The rest of the row that it stands in, if that is at hand and plain.
    #[inline]
    pub fn plain_row(&self) -> Option<PlainRow<'_>> {
        let mut row = self.block.as_ref()?.0.plain_row(self.position)?;
        row.plain.newest = self.sequence.unwrap_or(row.plain.newest);
        Some(row)
    }

    /// Moves to the next cell, if that is at hand.
    #[inline]
    pub fn step(&mut self) -> bool {
        let next = self.position + 1;
        self.block.as_ref().is_some_and(|(it, _)| next < it.block.starts.len()) && self.stand_at(next)
    }

    pub async fn advance(&mut self) -> io::Result<()> {
        if self.step() { Ok(()) } else { self.refill(None).await }
    }

    /// Makes the next step leave out what the block has left of this row.
    pub fn pass_row(&mut self) {
        if let Some((block, _)) = &self.block {
            self.position = block.last_of_row(self.position);
        }
    }

    /// Moves to the next cell after [`Self::step`] found none. It may miss those of rows from `stop` on.
    pub async fn refill(&mut self, stop: Option<&[u8]>) -> io::Result<()> {
        self.bounds = None;
        if self.blocks.forward(stop).await? {
            let was_streaming = std::mem::replace(&mut self.is_streaming, true);
            let block = self.load(stop).await?;
            if was_streaming {
                block.touch();
            }
            self.stand_at(0);
        }
        Ok(())
    }

    /// Moves, either way, to the first cell at or after `key`. It may miss those of rows from `stop` on.
    pub async fn seek(&mut self, key: Key<'_>, stop: Option<&[u8]>) -> io::Result<()> {
        let to_pass = self.place().filter(|_| self.is_before(key));
        if !self.surrounds(key) {
            if key > self.file().last_key() || stop.is_some_and(|stop| key.row >= stop) {
                self.bounds = None;
                return Ok(());
            }
            // Cells with one key can straddle two blocks, but no cell has the type of a separator.
            self.blocks.seek(key.row, |first| first < key || (first == key && key.kind == CellType::Maximum)).await?;
        }
        let rank = self.load(stop).await?.rank(key);
        if !self.stand_at(rank) {
            self.refill(stop).await?;
        }
        if self.is_before(key) || self.place().zip(to_pass).is_some_and(|(place, to_pass)| place <= to_pass) {
            return Err(self.disorder());
        }
        Ok(())
    }

    /// The last row before `limit`. The next move must be a seek.
    pub async fn row_before(&mut self, limit: Option<&[u8]>) -> io::Result<Option<Bytes>> {
        self.bounds = None;
        let last_row = self.file().last_key().row;
        let Some(limit) = limit.filter(|limit| *limit <= last_row) else {
            return Ok(Some(Bytes::copy_from_slice(last_row)));
        };
        let key = Key::first_on_row(limit);
        if !self.surrounds(key) {
            self.blocks.seek(key.row, |first| first < key).await?;
        }
        loop {
            let block = self.load(Some(limit)).await?;
            if let Some(position) = block.rank(key).checked_sub(1) {
                return Some(block.row(position)).filter(|row| row < limit).map(Some).ok_or_else(|| self.disorder());
            }
            if !self.blocks.back().await? {
                return Ok(None);
            }
        }
    }

    fn is_before(&self, key: Key<'_>) -> bool {
        self.cell().is_some_and(|cell| cell.key < key)
    }

    /// Of the cell that the last move found: its block's offset, and its position there.
    fn place(&self) -> Option<(u64, usize)> {
        self.bounds.and(self.block.as_ref()).map(|(_, offset)| (*offset, self.position))
    }

    /// A walk would go round for ever in such a file.
    fn disorder(&self) -> io::Error {
        self.file().blame(self.blocks.location().offset, damaged("its cells are out of order, or its index is false"))
    }

    fn surrounds(&self, key: Key<'_>) -> bool {
        self.block.as_ref().is_some_and(|(block, _)| block.surrounds(key))
    }

    async fn load(&mut self, stop: Option<&[u8]>) -> io::Result<&DataBlock> {
        let offset = self.blocks.location().offset;
        let block = match self.block.take() {
            Some((block, held)) if held == offset => block,
            _ => self.blocks.load(stop).await?,
        };
        Ok(&self.block.insert((block, offset)).0)
    }

    #[inline]
    fn stand_at(&mut self, position: usize) -> bool {
        self.position = position;
        self.bounds = self.block.as_ref().and_then(|(block, _)| block.bounds(position));
        if let (Some(bounds), Some(sequence)) = (&mut self.bounds, self.sequence) {
            bounds.sequence = sequence;
        }
        self.bounds.is_some()
    }
}
