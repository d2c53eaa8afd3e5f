//! The way of every write: its rows are locked, what it depends on is read, memory is reserved, timestamps are filled
//! in, and the cells go to their region.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use howdah_protocol::hbase::Condition;
use howdah_protocol::hbase::exception::{REGION_TOO_BUSY, refusal};
use howdah_protocol::hbase::mutation::Kind;
use howdah_protocol::hbase::rpc::MAX_FRAME_BYTES;
use howdah_protocol::{CallContext, RemoteError};
use howdah_table_model::{CellRef, CellType, Cells, Key, LATEST_TIMESTAMP, encode_cell, encode_tagged_cell, ttl_tag};

use super::Server;
use super::deltas::{Sum, remember, repeat};
use super::locked::Locked;
use super::mutation::{Batch, is_delta};
use super::refusals::check_row;
use super::timestamp_floors::TimestampFloors;
use super::timestamp_plan::TimestampPlan;
use crate::clock::Sequence;
use crate::nonces::Nonce;
use crate::region::{RegionHandle, write_in_doubt};
use crate::row_clock;
use crate::row_locks::RowGuard;
use crate::store::Memstore;
use crate::wal::{Edit, Persistence};

/// After this, or half of the time that its caller has left, a write that waits for its rows is told to try again.
const LONGEST_WAIT_FOR_ROWS: Duration = Duration::from_secs(30);

/// One atomic write.
pub struct Write<'a> {
    pub region: &'a RegionHandle,
    pub batch: Batch<'a>,
    /// All of them have to hold.
    pub conditions: &'a [Condition],
    /// Otherwise a condition and its mutations have to be of one row.
    pub spans_rows: bool,
    pub nonce_group: u64,
}

#[derive(Default)]
pub struct Outcome {
    /// False if the condition did not hold.
    pub processed: bool,
    /// What increments and appends return, as a cell block.
    pub cells: Vec<u8>,
}

/// A write that has its place in its region's order. Its outcome may be told once that place is safe.
pub struct Begun {
    outcome: Result<Outcome, RemoteError>,
    safe: BoxFuture<'static, Result<(), RemoteError>>,
}

impl Begun {
    pub fn returned_bytes(&self) -> usize {
        self.outcome.as_ref().map_or(0, |outcome| outcome.cells.len())
    }

    pub fn failure(&self) -> Option<&RemoteError> {
        self.outcome.as_ref().err()
    }

    pub async fn finish(self) -> Result<Outcome, RemoteError> {
        self.safe.await.and(self.outcome)
    }
}

/// What a write has made of the rows that it read.
enum Plan {
    /// Nothing is written: the condition does not hold, or this is a retry.
    Answer(Outcome),
    Write(Findings),
}

#[derive(Default)]
struct Findings {
    /// For each cell of each increment and append.
    sums: Vec<Sum>,
    /// No put is stamped before the cell that the condition looked at.
    checked_timestamp: i64,
    /// For each mutation, if their order matters: the time that it takes for the server's.
    times: Vec<i64>,
    /// The rows stay locked until then, or the next write could be stamped before this one has taken effect.
    not_before: i64,
    /// Present if the clock is ahead. Then every mutation has its time, and nothing waits.
    floors: Option<TimestampFloors>,
    nonce: Option<Nonce>,
}

impl Server {
    pub(super) async fn begin(&self, context: &CallContext, mut write: Write<'_>) -> Result<Begun, RemoteError> {
        if let Some(caller) = self.restricted(context, "Mutate") {
            caller.check_write(&write)?;
        }
        let (region, env) = (write.region, &self.incarnation.shared.env);
        let mut rows: Vec<_> = write.batch.changes.iter().map(|change| change.row).collect();
        for condition in write.conditions {
            check_row(region.info(), &condition.row)?;
            if !write.spans_rows && rows.iter().any(|row| **row != condition.row) {
                return Err(refusal("a condition and its mutations must be of one row"));
            }
            rows.push(&condition.row);
        }
        let is_ahead = self.incarnation.shared.clock.is_ahead(env.wall_millis());
        let reads = is_ahead || !write.conditions.is_empty() || write.batch.reads() || write.batch.depends_on_order();
        let lock = async {
            match reads {
                true => region.row_locks.exclusive(&rows).await,
                false => region.row_locks.for_blind_write(&rows).await,
            }
        };
        let guard = (env.timeout(LONGEST_WAIT_FOR_ROWS.min(self.time_left(context) / 2), lock).await)
            .map_err(|_| RemoteError::new(REGION_TOO_BUSY, "other writes have kept the row locked for too long"))?;
        let plan = if reads { self.plan(&mut write, is_ahead).await } else { Ok(Plan::Write(Findings::default())) };
        let outcome = match plan {
            Ok(Plan::Write(findings)) => return self.apply(context, &write, findings, guard).await,
            Ok(Plan::Answer(outcome)) => Ok(outcome),
            Err(error) => Err(error),
        };
        Ok(Begun { outcome, safe: region.await_visible().boxed() })
    }

    fn time_left(&self, context: &CallContext) -> Duration {
        context.deadline.map_or(Duration::MAX, |deadline| deadline - self.incarnation.shared.env.now())
    }

    async fn plan(&self, write: &mut Write<'_>, is_ahead: bool) -> Result<Plan, RemoteError> {
        let Write { region, batch, conditions, nonce_group, .. } = write;
        let (rows, nonce) = (Locked { server: self, region, draft: None }, Nonce::new(*nonce_group, batch.nonce));
        if let Some(nonce) = nonce
            && let Some(answer) = region.nonces.answer(nonce).await?
        {
            return Ok(Plan::Answer(Outcome { processed: true, cells: repeat(rows, batch, &answer).await? }));
        }
        let mut findings = Findings { nonce, ..Findings::default() };
        for condition in *conditions {
            let Some(timestamp) = rows.check(condition).await? else { return Ok(Plan::Answer(Outcome::default())) };
            findings.checked_timestamp = findings.checked_timestamp.max(timestamp);
        }
        if is_ahead {
            findings.floors =
                Some(TimestampFloors::find(region, batch, self.incarnation.shared.env.wall_millis()).await?);
        }
        self.rehearse(rows, batch, findings).await.map(Plan::Write)
    }

    /// Goes through the mutations in their order. Each reads its row as those before it leave it.
    async fn rehearse(
        &self,
        rows: Locked<'_>,
        batch: &mut Batch<'_>,
        mut findings: Findings,
    ) -> Result<Findings, RemoteError> {
        let shared = &self.incarnation.shared;
        let (mut timestamp_plan, mut draft, mut bytes) = (None, None, 0);
        if shared.tuning.orders_writes && batch.depends_on_order() {
            // The cells are about to be copied, and a small request can stand for any amount of them.
            check_write_size(batch.cells.iter().map(CellRef::encoded_len).sum())?;
            timestamp_plan = Some(TimestampPlan::new(batch, self.timestamp_for(rows.region, batch, &findings).await));
            draft = batch.reads().then_some(rows.region.latest()?).map(|latest| Arc::new(latest.1.draft()));
        }
        let rows = Locked { draft: draft.as_ref(), ..rows };
        for index in 0..batch.changes.len() {
            let floor = findings.floors.as_ref().map(|floors| floors.of(&batch.changes[index]));
            let time = timestamp_plan.as_ref().map(|it| it.time_of(batch, index, floor)).transpose()?.or(floor);
            let (change, first_sum) = (&batch.changes[index], findings.sums.len());
            if change.kind == Kind::Delete {
                let now = time.unwrap_or_else(|| shared.tick().timestamp());
                let clear_from = rows.aim_version_deletes(&mut batch.cells[change.cells.clone()], now).await?;
                findings.not_before = findings.not_before.max(clear_from);
            } else if is_delta(change.kind) {
                let deltas = &batch.cells[change.cells.clone()];
                for (delta, old) in deltas.iter().zip(rows.newest(deltas, change.time_range).await?) {
                    let sum = Sum::new(change.kind, delta, old)?;
                    batch.check_size(CellRef { value: &sum.value, ..*delta }.encoded_len())?;
                    bytes += sum.value.len();
                    check_write_size(bytes)?;
                    findings.sums.push(sum);
                }
            }
            let Some(time) = time else { continue };
            findings.times.push(time);
            findings.not_before = findings.not_before.max(time);
            let Some(timestamp_plan) = &mut timestamp_plan else { continue };
            let mut block = Vec::new();
            findings.each_cell_of(batch, index, &mut findings.sums[first_sum..].iter(), time, |cell, tags, _| {
                encode_tagged_cell(cell, tags, &mut block);
            });
            let block = Bytes::from(block);
            for (sent, stored) in batch.cells[change.cells.clone()].iter().zip(Cells(block.clone()).flatten()) {
                timestamp_plan.note(Key { timestamp: stored.key().timestamp, ..sent.key }, time);
            }
            if let Some(draft) = &draft {
                draft.insert(&block, shared.tick()).expect("a batch holds checked cells");
            }
        }
        Ok(findings)
    }

    async fn apply(
        &self,
        context: &CallContext,
        Write { region, batch, .. }: &Write<'_>,
        findings: Findings,
        guard: RowGuard,
    ) -> Result<Begun, RemoteError> {
        let mut outcome = Outcome { processed: true, cells: Vec::new() };
        if batch.cells.is_empty() {
            return Ok(Begun { outcome: Ok(outcome), safe: region.await_visible().boxed() });
        }
        let mut bytes = 0;
        findings.each_cell(batch, 0, |cell, tags, _| bytes += tagged_cell_bytes(cell, tags));
        check_write_size(bytes)?;
        let credit = region.admit(Memstore::cost(batch.cells.len(), bytes), self.time_left(context)).await?;
        let now = self.timestamp_for(region, batch, &findings).await;
        let (mut block, mut answer) = (Vec::with_capacity(bytes), Vec::new());
        findings.each_cell(batch, now, |cell, tags, is_returned| {
            encode_tagged_cell(cell, tags, &mut block);
            if is_returned {
                encode_cell(cell, &mut outcome.cells);
                remember(cell, &mut answer);
            }
        });
        let edit = Edit::new(block.into(), findings.nonce.map(|it| it.receipt(&answer)).unwrap_or_default());
        if findings.floors.is_some() {
            // Later writes look for cells up to the clock, and go by it again once the wall clock has caught up.
            self.incarnation
                .shared
                .clock
                .observe(row_clock::clear_of_all(Sequence::first_of(findings.not_before as u64)));
        } else if findings.checked_timestamp > now || batch.changes.iter().any(|change| change.kind != Kind::Put) {
            region.row_clock.stamped(Cells(edit.cells().clone()).flatten(), now);
        }
        self.incarnation.check_lease()?;
        let written = region.write(edit, batch.origin(), batch.persistence, credit, guard);
        // A replaced server finds its log closed. Only the lease can stop a write that skips the log.
        let unlogged_by = (batch.persistence == Persistence::None).then(|| self.incarnation.clone());
        let safe = async move {
            written.await?;
            unlogged_by.map_or(Ok(()), |it| it.check_lease()).map_err(|lapse| write_in_doubt(&lapse.message))
        };
        Ok(Begun { outcome: Ok(outcome), safe: safe.boxed() })
    }

    /// Waits until the clock has passed what would hide the cells that ask for the server's timestamp.
    async fn timestamp_for(&self, region: &RegionHandle, batch: &Batch<'_>, findings: &Findings) -> i64 {
        if let Some(floors) = &findings.floors {
            return floors.now;
        }
        let (shared, mut sums) = (&self.incarnation.shared, findings.sums.iter());
        let cells =
            batch.changes.iter().flat_map(|it| batch.cells[it.cells.clone()].iter().map(|cell| (it.kind, cell)));
        let unstamped = cells.filter_map(|(kind, cell)| {
            let follows_old = is_delta(kind) && sums.next().is_some_and(|sum| sum.old.is_some());
            (shared.tuning.orders_writes && !follows_old && cell.key.timestamp == LATEST_TIMESTAMP).then_some(cell.key)
        });
        let now = shared.tick().timestamp();
        let earliest = region.row_clock.earliest(unstamped, now).max(findings.not_before);
        if earliest > now {
            shared.env.sleep(Duration::from_millis(earliest.abs_diff(now))).await;
            shared.clock.observe(Sequence::first_of(earliest as u64));
            return shared.tick().timestamp();
        }
        now
    }
}

impl Findings {
    /// Shows each cell as it is to be stored, with its tags, and says whether the client is to get it.
    fn each_cell(&self, batch: &Batch<'_>, now: i64, mut visit: impl FnMut(CellRef<'_>, &[u8], bool)) {
        let mut sums = self.sums.iter();
        for index in 0..batch.changes.len() {
            self.each_cell_of(batch, index, &mut sums, self.times.get(index).copied().unwrap_or(now), &mut visit);
        }
    }

    /// The same for one mutation, which takes its own sums from `sums`.
    fn each_cell_of<'a>(
        &self,
        batch: &Batch<'_>,
        index: usize,
        sums: &mut impl Iterator<Item = &'a Sum>,
        now: i64,
        mut visit: impl FnMut(CellRef<'_>, &[u8], bool),
    ) {
        let change = &batch.changes[index];
        let own_ttl = change.ttl_millis.map(ttl_tag);
        let own_tags = own_ttl.as_ref().map(|tag| &tag[..]);
        let cells = &batch.cells[change.cells.clone()];
        if is_delta(change.kind) {
            for (delta, sum) in cells.iter().zip(sums) {
                visit(sum.cell(delta.key, now), own_tags.unwrap_or(sum.old_tags()), change.returns_cells);
            }
            return;
        }
        let stamp = if change.kind == Kind::Put { now.max(self.checked_timestamp) } else { now };
        for mut cell in cells.iter().copied() {
            // A delete of one version has been aimed by now, perhaps at a loaded cell that has this very timestamp.
            if cell.key.timestamp == LATEST_TIMESTAMP && cell.key.kind != CellType::Delete {
                cell.key.timestamp = stamp;
            }
            visit(cell, own_tags.unwrap_or_default(), false);
        }
    }
}

fn tagged_cell_bytes(cell: CellRef<'_>, tags: &[u8]) -> usize {
    size_of::<u32>() + cell.encoded_len() + if tags.is_empty() { 0 } else { size_of::<u16>() + tags.len() }
}

/// Inline cells share their row key on the wire, and appends grow, so a small request can stand for any amount.
fn check_write_size(bytes: usize) -> Result<(), RemoteError> {
    let too_big = || refusal(format!("a write of {bytes} bytes of cells is over the limit of {MAX_FRAME_BYTES}"));
    (bytes <= MAX_FRAME_BYTES).then_some(()).ok_or_else(too_big)
}
