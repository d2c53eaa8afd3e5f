//! The blocks that a long walk will need next. Tasks read and check them while its client is busy with earlier rows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use howdah_runtime::AbortOnDrop;
use howdah_runtime::budget::Claim;

use super::block::Location;
use super::cells::DataBlock;
use super::reader::HFile;

#[derive(Default)]
pub struct Prefetch {
    ready: Fetched,
    coming: VecDeque<(Range<u64>, AbortOnDrop<Fetched>)>,
}

#[derive(Default)]
struct Fetched {
    /// With their offsets. Any that could not be had is left to the walk, which then meets the cause itself.
    blocks: VecDeque<(u64, DataBlock)>,
    _memory: Option<Claim>,
}

impl Prefetch {
    pub fn reads_under_way(&self) -> usize {
        self.coming.len()
    }

    /// Where the last of those ends.
    pub fn end(&self) -> Option<u64> {
        self.coming.back().map(|(range, _)| range.end)
    }

    /// Starts one read, of blocks that follow each other. It does so only for a call, and while memory is spare.
    /// Gives where it ends.
    pub fn start(&mut self, file: &Arc<HFile>, locations: Vec<Location>, keeps: bool) -> Option<u64> {
        let (range, call) = (locations.first()?.offset..locations.last()?.end(), Claim::current()?);
        let memory = call.env().spare_memory(range.end.checked_sub(range.start)? as usize)?;
        let task = call.env().spawn_spread(fetch(file.clone(), range.clone(), locations, keeps, memory));
        self.coming.push_back((range, task.abort_on_drop()));
        self.end()
    }

    /// Drops those before it.
    pub async fn take(&mut self, offset: u64) -> Option<DataBlock> {
        while self.coming.front().is_some_and(|(range, _)| range.start <= offset) {
            let (range, task) = self.coming.pop_front()?;
            self.ready = if range.contains(&offset) { task.await.unwrap_or_default() } else { Fetched::default() };
        }
        let passed = self.ready.blocks.partition_point(|(at, _)| *at <= offset);
        self.ready.blocks.drain(..passed).next_back().filter(|(at, _)| *at == offset).map(|(_, block)| block)
    }
}

async fn fetch(file: Arc<HFile>, range: Range<u64>, locations: Vec<Location>, keeps: bool, memory: Claim) -> Fetched {
    let Ok(stored) = file.read(range.clone()).await else { return Fetched::default() };
    let unpack = |location: Location| {
        let start = location.offset.checked_sub(range.start).filter(|start| *start <= stored.len() as u64)?;
        let block = file.unpack_data(location.offset, stored.slice(start as usize..), keeps).ok()?;
        // A block that was compressed or encoded has grown.
        let grown = block.block.size().saturating_sub(location.size as usize);
        memory.try_grow(grown).then_some((location.offset, block))
    };
    let mut blocks = VecDeque::new();
    for block in locations.into_iter().map_while(unpack) {
        blocks.push_back(block);
        tokio::task::coop::consume_budget().await;
    }
    Fetched { blocks, _memory: Some(memory) }
}
