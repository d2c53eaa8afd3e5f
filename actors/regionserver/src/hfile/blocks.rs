//! A walk over a file's data blocks, by its index. The longer it runs forward without a jump, the more each read
//! brings.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use howdah_runtime::budget::Claim;
use howdah_table_model::Key;

use super::block::Location;
use super::cells::DataBlock;
use super::damaged;
use super::index::Index;
use super::prefetch::Prefetch;
use super::reader::HFile;

/// Only a large cell makes such a block, and the call that reads it needs memory for it and for its reply.
const LARGE_BLOCK_BYTES: u64 = 256 << 10;
/// With one file they hold more than a stock client's batch.
const PREFETCHED_READS: usize = 3;

pub struct Blocks {
    pub file: Arc<HFile>,
    /// Whether the blocks that are read go into the cache.
    keeps: bool,
    pub read_ahead: u64,
    /// The entry that the walk stands on at each level, from the root down. Empty before the first seek.
    path: Vec<(Index, usize)>,
    ahead: Bytes,
    ahead_offset: u64,
    prefetch: Option<Box<Prefetch>>,
}

impl Blocks {
    pub fn new(file: Arc<HFile>, keeps: bool) -> Self {
        Self { file, keeps, read_ahead: 0, path: Vec::new(), ahead: Bytes::new(), ahead_offset: 0, prefetch: None }
    }

    /// Goes to the last block of those at the front whose index keys pass the test, or else to the first. Keys before
    /// `row` must pass it, and none after.
    pub async fn seek(&mut self, row: &[u8], passes: impl Fn(Key<'_>) -> bool) -> io::Result<()> {
        let choose = |index: &Index| index.last_near(row, &passes).unwrap_or(0);
        self.path.clear();
        self.path.push((self.file.root().clone(), choose(self.file.root())));
        self.descend(choose).await
    }

    /// Goes to the next block, unless there is none with rows before `stop`.
    pub async fn forward(&mut self, stop: Option<&[u8]>) -> io::Result<bool> {
        let Some(depth) = self.path.iter().rposition(|(index, position)| position + 1 < index.len()) else {
            return Ok(false);
        };
        let (left, (index, position)) = (self.location(), &mut self.path[depth]);
        if stop.is_some_and(|stop| index.key(*position + 1).row >= stop) {
            return Ok(false);
        }
        *position += 1;
        self.path.truncate(depth + 1);
        self.descend(|_| 0).await?;
        self.check_order(left, self.location())
    }

    pub async fn back(&mut self) -> io::Result<bool> {
        let Some(depth) = self.path.iter().rposition(|(_, position)| *position > 0) else { return Ok(false) };
        let left = self.location();
        self.path[depth].1 -= 1;
        self.path.truncate(depth + 1);
        self.descend(|index| index.len() - 1).await?;
        self.check_order(self.location(), left)
    }

    pub fn location(&self) -> Location {
        let (index, position) = self.path.last().expect("a walk begins with a seek");
        index.location(*position)
    }

    /// The block that the walk stands on. No block is read ahead that has no rows before `stop`.
    pub async fn load(&mut self, stop: Option<&[u8]>) -> io::Result<DataBlock> {
        // Blocks that are at hand never suspend the task, and a long walk must not hog its thread.
        tokio::task::coop::consume_budget().await;
        let location = self.location();
        if let Some(prefetch) = &mut self.prefetch {
            let (end, reads) = (prefetch.end(), prefetch.reads_under_way());
            if let Some(block) = prefetch.take(location.offset).await {
                if let Some(end) = end.filter(|_| prefetch.reads_under_way() < reads) {
                    self.prefetch_from(end, stop);
                }
                return Ok(block);
            }
        }
        if let Some(block) = self.file.cached_data(location, self.keeps) {
            return Ok(block);
        }
        let stored_bytes = location.end() - location.offset;
        if stored_bytes > LARGE_BLOCK_BYTES
            && let Some(claim) = Claim::current()
        {
            claim.make_room(2 * stored_bytes as usize).await?;
        }
        let ahead_end = self.ahead_offset + self.ahead.len() as u64;
        if location.offset < self.ahead_offset || location.end() > ahead_end {
            // The gap may be an index block, a bloom chunk, or some blocks that were in the cache.
            let gap = location.offset.checked_sub(ahead_end).filter(|gap| *gap <= self.ahead.len() as u64);
            let window = gap.map_or(0, |_| self.read_ahead.min(4 * self.ahead.len() as u64));
            let end = self.window_from(location.offset, window, stop).last().unwrap_or(location).end();
            let is_prefetching = self.prefetch.as_ref().is_some_and(|prefetch| prefetch.reads_under_way() > 0);
            if window > 0 && 2 * self.ahead.len() as u64 > self.read_ahead && !is_prefetching {
                self.prefetch_from(end, stop);
            }
            self.ahead = Bytes::new();
            self.ahead = self.file.read(location.offset..end).await?;
            self.ahead_offset = location.offset;
        }
        let stored = self.ahead.slice((location.offset - self.ahead_offset) as usize..);
        self.file.unpack_data(location.offset, stored, self.keeps)
    }

    /// The blocks of this leaf that are wanted, and lie within so many bytes from `offset` on.
    fn window_from(&self, offset: u64, bytes: u64, stop: Option<&[u8]>) -> impl Iterator<Item = Location> {
        let (leaf, position) = &self.path[self.path.len() - 1];
        (position + 1..leaf.len())
            .take_while(move |later| stop.is_none_or(|stop| leaf.key(*later).row < stop))
            .map(|later| leaf.location(later))
            .skip_while(move |location| location.offset < offset)
            .take_while(move |location| location.offset >= offset && location.end() - offset <= bytes)
    }

    /// It stops at a block that is in the cache, since the rest of the file is then likely there too.
    fn prefetch_from(&mut self, mut offset: u64, stop: Option<&[u8]>) {
        let mut prefetch = self.prefetch.take().unwrap_or_default();
        while prefetch.reads_under_way() < PREFETCHED_READS {
            let is_missing = |location: &Location| self.file.cached_data(*location, false).is_none();
            let locations = self.window_from(offset, self.read_ahead, stop).take_while(is_missing).collect();
            let Some(end) = prefetch.start(&self.file, locations, self.keeps) else { break };
            offset = end;
        }
        self.prefetch = Some(prefetch);
    }

    async fn descend(&mut self, choose: impl Fn(&Index) -> usize) -> io::Result<()> {
        while self.path.len() < self.file.index_levels() {
            let index = self.file.index(self.path.len(), self.location()).await?;
            let position = choose(&index);
            self.path.push((index, position));
        }
        Ok(())
    }

    /// Without this, an index that names one leaf many times would make a walk that never ends.
    fn check_order(&self, before: Location, after: Location) -> io::Result<bool> {
        match before.offset < after.offset {
            true => Ok(true),
            false => Err(self.file.blame(after.offset, damaged("its index names blocks out of order"))),
        }
    }
}
