//! Reads rows, as of one read point, straight into a cell block. HBase's `RegionScanner` has this job.
//!
//! A row comes in parts when it has more cells than a batch, or when the reply is full. It is cut only before a cell
//! that is known to be returned, so a part is never the last of its row.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Instant;

use bytes::Bytes;
use howdah_runtime::Env;
use howdah_runtime::budget::{Claim, FREE_BYTES, Overload};
use howdah_table_model::RegionInfo;
use howdah_table_model::filter::{Filter, FilterError};

use super::Stores;
use super::matcher::{MatchCode, ScanMatcher, framed_cells};
use super::store_scanner::{Route, StoreScanner};
use super::visibility::FamilyQuery;
use crate::clock::Sequence;

/// Work is counted in bytes read. After so much a read looks at the clock, and lets other tasks run.
const WORK_BETWEEN_CHECKS: usize = 32 << 10;
const CELL_WORK: usize = 32;
const FILTER_WORK: usize = 512;
const SEEK_WORK: usize = 4 << 10;
/// The call's claim grows each time that its reply passes a multiple of this.
const CLAIM_STEP_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error(transparent)]
    Overload(#[from] Overload),
    #[error("the row \"{}\" is over the limit of {limit} bytes", row.escape_ascii())]
    RowTooBig { row: Vec<u8>, limit: usize },
}

/// The rows from `start` and before `stop`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowRange {
    pub start: Bytes,
    pub stop: Option<Bytes>,
}

impl RowRange {
    pub fn only(row: &[u8]) -> Self {
        let stop = Self::after(row);
        Self { start: stop.slice(..row.len()), stop: Some(stop) }
    }

    pub fn of_region(region: &RegionInfo) -> Self {
        Self { start: region.start_key().clone(), stop: Some(region.end_key().clone()).filter(|end| !end.is_empty()) }
    }

    /// The row, if there is room for only one.
    #[inline]
    pub fn single_row(&self) -> Option<&[u8]> {
        self.stop.as_deref()?.strip_suffix(&[0]).filter(|row| *row == self.start)
    }

    /// The first row that sorts after `row`.
    pub fn after(row: &[u8]) -> Bytes {
        [row, &[0]].concat().into()
    }

    pub fn contains(&self, row: &[u8]) -> bool {
        self.start <= row && self.stop.as_deref().is_none_or(|stop| row < stop)
    }

    pub fn within(self, outer: &Self) -> Self {
        Self { start: self.start.max(outer.start.clone()), stop: self.stop.into_iter().chain(outer.stop.clone()).min() }
    }
}

pub struct Query {
    pub route: Route,
    /// In the order of their names.
    pub families: Vec<FamilyQuery>,
    pub filter: Option<Filter>,
    /// Families that the filter does not need are read only for the rows that it passes.
    pub families_on_demand: bool,
    /// Rows outside it are read only for the filter to count them.
    pub returned: Option<RowRange>,
    /// The most cells in one result.
    pub batch: u32,
    pub max_row_bytes: usize,
    pub with_tags: bool,
    /// The time at which TTL is judged, if not that of the read point.
    pub time: Option<i64>,
}

impl Query {
    pub fn new(range: RowRange, families: Vec<FamilyQuery>) -> Self {
        Self {
            route: Route { range, reversed: false, cache_blocks: true },
            families,
            filter: None,
            families_on_demand: false,
            returned: None,
            batch: u32::MAX,
            max_row_bytes: usize::MAX,
            with_tags: false,
            time: None,
        }
    }
}

/// When one step of a read stops short of a row's end.
#[derive(Clone, Copy, Default)]
pub struct Pace<'a> {
    /// A row is cut where the block has this many bytes.
    pub cut_at: Option<usize>,
    pub deadline: Option<(&'a Env, Instant)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadStep {
    /// The block has got so many cells: a row, or what was left of one.
    Row(u32),
    /// The block has got so many cells, and their row has more.
    Part(u32),
    /// The deadline has passed, and the block is as it was.
    Late,
    End,
}

impl ReadStep {
    pub fn cells(self) -> u32 {
        match self {
            Self::Row(cells) | Self::Part(cells) => cells,
            Self::Late | Self::End => 0,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct RowCounts {
    pub scanned: u64,
    /// Those of them that gave no cell.
    pub filtered: u64,
}

/// A read in progress. One whose step failed, or was dropped half-way, must not be used again.
pub struct Rows {
    /// Its filter has moved to the matcher, and its families beside their walks.
    query: Query,
    read_point: Sequence,
    matcher: ScanMatcher,
    /// The first `essential` of them decide which rows there are.
    families: Vec<(FamilyQuery, StoreScanner)>,
    essential: usize,
    /// The stores that the walks are in.
    walked: Weak<Stores>,
    /// The row that is being read, or was read last. No stored row is empty.
    row: Vec<u8>,
    /// The families that have yet to be read in it. `None` between rows.
    unread: Option<Range<usize>>,
    /// How many cells the row has gathered since its last part. Between steps they wait in `held`.
    cells: u32,
    held: Vec<u8>,
    held_memory: Option<Claim>,
    was_cut: bool,
    work: usize,
    pub counts: RowCounts,
}

impl Rows {
    pub fn new(mut query: Query, read_point: Sequence) -> Self {
        let families = std::mem::take(&mut query.families).into_iter();
        let time = query.time.unwrap_or(read_point.timestamp());
        let matcher = ScanMatcher::new(query.filter.take(), time, query.route.reversed, query.with_tags);
        let is_essential = |family: &FamilyQuery| !query.families_on_demand || matcher.needs_family(&family.name);
        let mut families: Vec<_> = families.map(|family| (family, StoreScanner::new(&query.route))).collect();
        families.sort_by_key(|(family, _)| !is_essential(family));
        let essential = families.partition_point(|(family, _)| is_essential(family));
        Self {
            query,
            read_point,
            matcher,
            families,
            essential,
            walked: Weak::new(),
            row: Vec::new(),
            unread: None,
            cells: 0,
            held: Vec::new(),
            held_memory: None,
            was_cut: false,
            work: 0,
            counts: RowCounts::default(),
        }
    }

    /// The row that is being read, or else the one that was read last.
    pub fn position(&self) -> &[u8] {
        &self.row
    }

    pub fn is_filter_done(&self) -> bool {
        self.unread.is_none() && self.matcher.is_done()
    }

    /// After a step: whether the next is known to be the end.
    pub fn is_exhausted(&self) -> bool {
        let has_ended = |(_, walk): &(_, StoreScanner)| walk.cell().is_none();
        self.is_filter_done() || (self.unread.is_none() && self.families[..self.essential].iter().all(has_ended))
    }

    /// Lets go of all blocks and files until the next step.
    pub fn park(&mut self) {
        self.families.iter_mut().for_each(|(_, walk)| walk.park());
        self.walked = Weak::new();
    }

    /// Appends the next row that has cells to return, or its next part, to `block`.
    ///
    /// `stores` may be newer at each call: the read goes on in them from the cell that it had come to.
    pub async fn next(
        &mut self,
        stores: &Arc<Stores>,
        block: &mut Vec<u8>,
        pace: Pace<'_>,
    ) -> Result<ReadStep, ReadError> {
        if self.walked.as_ptr() != Arc::as_ptr(stores) {
            self.resume(stores).await?;
        }
        let start = block.len();
        if !self.held.is_empty() {
            if let Some(claim) = self.held_memory.as_ref().and_then(|_| Claim::current()) {
                claim.grow_to(2 * (start + self.held.len())).await?;
            }
            block.append(&mut std::mem::take(&mut self.held));
            self.held_memory = None;
        }
        while self.unread.is_some() || self.begin_row() {
            if let Some(stop) = self.read_families(block, start, pace).await? {
                return Ok(stop);
            }
            if self.unread.take().is_some_and(|read| read.end > self.essential) {
                sort_families(block, start);
            } else {
                // A row that has begun to arrive cannot be taken back.
                let kept = self.matcher.judge_row(block, start, self.cells).or(self.was_cut.then_some(self.cells));
                self.cells = kept.unwrap_or(0);
                if kept.is_some() && self.essential < self.families.len() {
                    for (_, walk) in &mut self.families[self.essential..] {
                        walk.catch_up(&self.row).await?;
                    }
                    self.unread = Some(self.essential..self.families.len());
                    continue;
                }
            }
            self.matcher.end_row();
            let is_returned = self.cells > 0 && self.query.returned.as_ref().is_none_or(|it| it.contains(&self.row));
            // Apache does not count the row at which a filter ends the scan.
            self.counts.scanned += u64::from(is_returned || !self.matcher.is_done());
            if is_returned {
                return Ok(ReadStep::Row(self.cells));
            }
            self.counts.filtered += 1;
            block.truncate(start);
        }
        Ok(ReadStep::End)
    }

    async fn resume(&mut self, stores: &Arc<Stores>) -> io::Result<()> {
        for (family, walk) in &mut self.families {
            match stores.0.get(&family.name) {
                Some(store) => walk.resume(store, &self.query.route, family, self.read_point).await?,
                None => walk.end(),
            }
        }
        self.walked = Arc::downgrade(stores);
        Ok(())
    }

    #[inline]
    fn begin_row(&mut self) -> bool {
        let rows = self.families[..self.essential].iter().filter_map(|(_, walk)| Some(walk.cell()?.key.row));
        let next = if self.query.route.reversed { rows.max() } else { rows.min() };
        let Some(row) = next.filter(|_| !self.matcher.is_done()) else { return false };
        row.clone_into(&mut self.row);
        (self.unread, self.cells, self.was_cut) = (Some(0..self.essential), 0, false);
        true
    }

    /// Gathers the cells of the unread families in `block`, where the row's begin at `start`. Says why if it stops
    /// short.
    #[inline]
    async fn read_families(
        &mut self,
        block: &mut Vec<u8>,
        start: usize,
        pace: Pace<'_>,
    ) -> Result<Option<ReadStep>, ReadError> {
        let Self { query, matcher, row, unread: Some(unread), .. } = self else { return Ok(None) };
        let cut_at = pace.cut_at.filter(|_| !matcher.needs_whole_rows()).unwrap_or(usize::MAX);
        let cell_work = if matcher.is_filtered() { FILTER_WORK } else { CELL_WORK };
        while unread.start < unread.end {
            let (family, walk) = &mut self.families[unread.start];
            while let Some(cell) = walk.cell().filter(|cell| cell.key.row == *row) {
                if self.work >= WORK_BETWEEN_CHECKS {
                    self.work = 0;
                    tokio::task::coop::consume_budget().await;
                    if pace.deadline.is_some_and(|(env, deadline)| env.now() >= deadline)
                        && may_hold(block.len() - start, &mut self.held_memory)
                    {
                        self.held = block.split_off(start);
                        return Ok(Some(ReadStep::Late));
                    }
                }
                let before = block.len();
                // Most rows of most tables need no decision about any cell, and are copied at once.
                let whole = matcher.takes_plain_rows().then(|| walk.plain_row()).flatten().filter(|whole| {
                    family.wants_all(whole.plain, matcher.now())
                        && whole.plain.newest <= self.read_point
                        && whole.cells() <= query.batch.saturating_sub(self.cells)
                        && before + whole.bytes <= cut_at.min(start.saturating_add(query.max_row_bytes))
                });
                let after = before + whole.as_ref().map_or(cell.encoded.len(), |whole| whole.bytes);
                self.work += cell_work + after - before;
                if after / CLAIM_STEP_BYTES > before / CLAIM_STEP_BYTES
                    && let Some(claim) = Claim::current()
                {
                    // A block that grows is there twice for a moment.
                    claim.grow_to(2 * after).await?;
                }
                if let Some(whole) = whole {
                    whole.append_to(block);
                    self.cells += whole.cells();
                    walk.leave_row(row).await?;
                    break;
                }
                let onward = if cell.sequence <= self.read_point {
                    matcher.offer(cell, family, block)?
                } else {
                    MatchCode::Next
                };
                match onward {
                    _ if matcher.is_done() => walk.end(),
                    MatchCode::Next => walk.step(row).await?,
                    MatchCode::LeaveRow => walk.leave_row(row).await?,
                    MatchCode::Seek(to) => {
                        self.work += SEEK_WORK;
                        walk.seek(row, to.key()).await?;
                    }
                }
                if block.len() == before {
                    continue;
                }
                if self.cells >= query.batch
                    || (self.cells > 0 && before >= cut_at && may_hold(block.len() - before, &mut self.held_memory))
                {
                    (self.held, self.was_cut) = (block.split_off(before), true);
                    return Ok(Some(ReadStep::Part(std::mem::replace(&mut self.cells, 1))));
                }
                self.cells += 1;
                if block.len() - start > query.max_row_bytes {
                    return Err(ReadError::RowTooBig { row: row.clone(), limit: query.max_row_bytes });
                }
            }
            unread.start += 1;
            matcher.start_family();
        }
        Ok(None)
    }
}

/// Whether a read may stop with so many bytes left over. Nobody knows when its client comes back for them, so without
/// spare memory for large ones it reads on, and they go into this reply.
fn may_hold(bytes: usize, memory: &mut Option<Claim>) -> bool {
    let Some(call) = Claim::current().filter(|_| bytes > FREE_BYTES) else { return true };
    *memory = call.env().spare_memory(bytes);
    memory.is_some()
}

/// Puts the families that were read on demand in their places in the row from `start` on.
fn sort_families(block: &mut Vec<u8>, start: usize) {
    let row = block.split_off(start);
    let mut cells: Vec<_> = framed_cells(&row).collect();
    cells.sort_by_key(|(key, _)| key.family);
    cells.into_iter().for_each(|(_, cell)| block.extend_from_slice(cell));
}
