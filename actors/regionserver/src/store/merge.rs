//! One ordered walk over several memstores and files: by key, and the newest write first among equal keys.
//!
//! A merge whose step failed, or was dropped half-way, must not be used again.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use howdah_table_model::Key;

use super::memstore::{Memstore, Place};
use crate::hfile::{CellBounds, FileBlocks, StoredCell};

/// Gives cells in order, a block at a time.
pub enum Source {
    /// The reference is weak so that an idle scanner does not keep a flushed memstore alive.
    Memstore {
        memstore: Weak<Memstore>,
        place: Place,
        stop: Option<Bytes>,
    },
    File(FileBlocks),
}

impl Source {
    /// The caller keeps `memstore` alive while it steps the merge.
    pub fn memstore(memstore: &Arc<Memstore>, stop: Option<Bytes>) -> Self {
        Self::Memstore { memstore: Arc::downgrade(memstore), place: Place::START, stop }
    }

    async fn next_block(&mut self) -> io::Result<Option<Bytes>> {
        // Blocks that are at hand never suspend the task, and a long walk must not hog its thread.
        tokio::task::coop::consume_budget().await;
        match self {
            Self::Memstore { memstore, place, stop } => {
                Ok(memstore.upgrade().expect("a reader holds the stores it reads").piece(place, stop.as_deref()))
            }
            Self::File(blocks) => blocks.next().await,
        }
    }

    /// The first cell at or after `key`, which is after every cell that this source has given.
    async fn first_from(&mut self, key: Key<'_>) -> io::Result<Option<(Bytes, CellBounds)>> {
        match self {
            Self::Memstore { place, .. } => *place = Place::at(key),
            Self::File(blocks) => blocks.skip_to(key),
        }
        while let Some(block) = self.next_block().await? {
            if let Some(bounds) = find(&block, 0, key)? {
                return Ok(Some((block, bounds)));
            }
        }
        Ok(None)
    }
}

fn find(block: &[u8], mut start: usize, key: Key<'_>) -> io::Result<Option<CellBounds>> {
    while let Some(bounds) = CellBounds::parse(block, start)? {
        if bounds.cell(block).key >= key {
            return Ok(Some(bounds));
        }
        start = bounds.end;
    }
    Ok(None)
}

/// A source and the cell that it stands on.
struct Cursor {
    source: Source,
    block: Bytes,
    bounds: CellBounds,
}

pub struct Merge(BinaryHeap<Box<Cursor>>);

impl Merge {
    /// Stands on the first cell at or after `start`.
    pub async fn open(sources: Vec<Source>, start: Key<'_>) -> io::Result<Self> {
        let mut cursors = BinaryHeap::with_capacity(sources.len());
        for mut source in sources {
            if let Some((block, bounds)) = source.first_from(start).await? {
                cursors.push(Box::new(Cursor { source, block, bounds }));
            }
        }
        Ok(Self(cursors))
    }

    #[inline]
    pub fn cell(&self) -> Option<StoredCell<'_>> {
        self.0.peek().map(|cursor| cursor.cell())
    }

    #[inline]
    pub async fn advance(&mut self) -> io::Result<()> {
        let Some(mut cursor) = self.0.peek_mut() else { return Ok(()) };
        if let Some(bounds) = CellBounds::parse(&cursor.block, cursor.bounds.end)? {
            cursor.bounds = bounds;
            return Ok(());
        }
        while let Some(block) = cursor.source.next_block().await? {
            if let Some(bounds) = CellBounds::parse(&block, 0)? {
                (cursor.block, cursor.bounds) = (block, bounds);
                return Ok(());
            }
        }
        PeekMut::pop(cursor);
        Ok(())
    }

    /// Moves forward to the first cell at or after `key`.
    pub async fn seek(&mut self, key: Key<'_>) -> io::Result<()> {
        while let Some(mut cursor) = self.0.peek_mut().filter(|cursor| cursor.cell().key < key) {
            if let Some(bounds) = find(&cursor.block, cursor.bounds.end, key)? {
                cursor.bounds = bounds;
            } else if let Some(found) = cursor.source.first_from(key).await? {
                (cursor.block, cursor.bounds) = found;
            } else {
                PeekMut::pop(cursor);
            }
        }
        Ok(())
    }
}

impl Cursor {
    #[inline]
    fn cell(&self) -> StoredCell<'_> {
        self.bounds.cell(&self.block)
    }
}

/// The heap gives its greatest first, so the cursor on the earlier cell is the greater.
impl Ord for Cursor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (ours, theirs) = (self.cell(), other.cell());
        theirs.key.cmp(&ours.key).then(ours.sequence.cmp(&theirs.sequence))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
