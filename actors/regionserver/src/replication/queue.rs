//! Ships one log to one peer, a batch at a time.
//!
//! The cursor is stored after each batch, and only then does the queue report how far it has come. So whoever takes it
//! over sends at most the last batch again, and no later write of those rows has been sent by then.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hbase::cluster::{Peer, QueueReport};
use howdah_protocol::hbase::replicate_request::{Entry, Key};
use howdah_protocol::hbase::{QueueLoad, ReplicateRequest, Uuid, WithCells};
use howdah_runtime::{Backoff, Watched};
use howdah_table_model::{Cell, Cells, TableName, encode_tagged_cell, parse_cluster_id, peer_takes};
use prost::Message;

use super::cursor::Cursor;
use super::sink::Sink;
use super::{Orders, Route};
use crate::region::Shared;
use crate::server::Lease;
use crate::wal::{Position, Record, Released, Stretch, last_run_start, read_stretch};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));
/// A server that restarts, on either side, is no cause for alarm.
const QUIET_FAILURES: u32 = 6;
/// A queue that has caught up lets writes gather, since each batch costs the NameNode three calls.
const GATHERING: Duration = Duration::from_millis(50);
/// A call ends with the cell that takes it past this. One write can be larger than any call may be.
const CALL_BYTES: usize = 4 << 20;

pub struct Queue {
    shared: Arc<Shared>,
    lease: Arc<Lease>,
    /// The peer's serial.
    peer: u64,
    directory: String,
    /// Where a queue of this server's own log began. Absent for a dead server's, which grows no more.
    own_start: Option<Position>,
    pub report: Watched<QueueReport>,
    backoff: Backoff,
}

/// A logged write, with only the cells that the peer takes.
struct Write<'a> {
    at: Position,
    record: &'a Record,
    route: Route,
    cells: Vec<Cell>,
}

impl Queue {
    pub fn new(shared: &Arc<Shared>, lease: &Arc<Lease>, peer: &Peer, log: u64, orphan: Option<&String>) -> Self {
        let directory = orphan.cloned().unwrap_or_else(|| shared.log_directory());
        let (id, name) = (&peer.description.id, directory.rsplit('/').next().unwrap_or_default());
        let load = QueueLoad {
            peer: id.clone(),
            queue: Some(format!("{id}-{name}")),
            running: Some(true),
            ..QueueLoad::default()
        };
        let own_start = orphan.is_none().then(|| {
            shared.log_tail.update(|tail| {
                tail.kept_from.insert(peer.serial, tail.end.file);
                tail.end
            })
        });
        let report = Watched::new(QueueReport { peer: peer.serial, log, passed: 0, load });
        Self {
            shared: shared.clone(),
            lease: lease.clone(),
            peer: peer.serial,
            directory,
            own_start,
            report,
            backoff: BACKOFF,
        }
    }

    /// Ends when a dead server's log has been shipped.
    pub async fn run(mut self) {
        let env = self.shared.env.clone();
        while let Err(error) = self.ship().await {
            let pause = self.backoff.wait(&env);
            if self.backoff.failures() >= QUIET_FAILURES {
                self.report.update(|QueueReport { load, .. }| {
                    if load.failure.replace(error.to_string()).is_none() {
                        log::warn!("{} keeps trying to ship to the peer {}: {error}", env.name(), load.peer);
                    }
                    load.next_write_millis.get_or_insert(env.wall_millis());
                });
            }
            pause.await;
        }
        self.note_progress(QueueReport::ALL, None);
    }

    async fn ship(&mut self) -> io::Result<()> {
        let (shared, directory, mut sink) = (self.shared.clone(), self.directory.clone(), None);
        let (files, orders) = (&*shared.files, &shared.source.orders);
        let mut cursor = Cursor::load(files, &directory, self.peer).await?;
        let mut position = match cursor.stored().or(self.own_start) {
            Some(position) => position,
            // Its server died before it stored one, and had kept every file since the peer was added.
            None => last_run_start(files, &directory).await?,
        };
        loop {
            // In this order: what was logged before that catalog lies before that end.
            let stamp = orders.read(|orders| orders.stamp);
            let tail = self.own_start.map(|_| shared.log_tail.read(|tail| (tail.routed_end, tail.end)));
            if let Some((_, end)) = tail.filter(|(routed_end, _)| *routed_end <= position) {
                position = end;
                self.enter_file(&mut cursor, position).await?;
                self.note_progress(stamp, None);
                let is_news = |tail: &crate::wal::Tail| tail.routed_end > end || tail.end.file > end.file;
                tokio::select! {
                    biased;
                    () = orders.wait_for(|orders| (orders.stamp > stamp).then_some(())) => {}
                    () = shared.log_tail.wait_for(|tail| is_news(tail).then_some(())) => shared.env.sleep(GATHERING).await,
                }
                continue;
            }
            let Some(stretch) = read_stretch(files, &directory, position, tail.map(|it| it.1)).await? else {
                return Ok(());
            };
            self.report.update(|report| report.load.log_files = stretch.files_left);
            position = self.ship_some(&stretch, &mut cursor, &mut sink).await?;
            self.enter_file(&mut cursor, position).await?;
            // Under steady writes this is as far as a queue ever catches up.
            if tail.is_some_and(|(_, end)| end <= position) {
                self.note_progress(stamp, None);
                shared.env.sleep(GATHERING).await;
            }
        }
    }

    /// Sends the first writes of the stretch, or waits for a reason not to. Gives where to go on.
    async fn ship_some(
        &mut self,
        stretch: &Stretch,
        cursor: &mut Cursor<'_>,
        sink: &mut Option<Sink>,
    ) -> io::Result<Position> {
        let (shared, serial) = (self.shared.clone(), self.peer);
        let Some(peer) = shared.source.orders.read(|orders| orders.peers.get(&serial).cloned()) else {
            return Err(io::Error::other("the peer has been removed"));
        };
        let (config, is_enabled) = (&peer.description.config, !peer.description.state.is_disabled);
        let writes = stretch.records.iter().filter_map(|(at, record)| Write::for_peer(&peer, *at, record).transpose());
        let mut writes = writes.collect::<io::Result<Vec<_>>>()?;
        let Some(first) = writes.first() else {
            let routes = stretch.records.iter().filter_map(|(_, record)| Route::decode(record.route.clone()).ok());
            self.note_progress(routes.map(|route| route.stamp).max().unwrap_or(0), Some(&[]));
            return Ok(stretch.next);
        };
        self.report.update(|report| {
            report.passed = report.passed.max(first.route.stamp);
            report.load.next_write_millis = Some(first.written_millis());
            report.load.has_had_writes = Some(true);
        });
        let passed = |orders: &Orders| orders.passed.get(&serial).copied().unwrap_or(0);
        let is_changed = |orders: &Orders| orders.peers.get(&serial) != Some(&peer);
        let is_due = |orders: &Orders| is_changed(orders) || (is_enabled && first.route.barrier <= passed(orders));
        let waited = shared.source.orders.wait_for(|it| is_due(it).then(|| (!is_changed(it)).then(|| passed(it))));
        let Some(passed) = waited.await else { return Ok(first.at) };
        let due = writes.iter().take_while(|write| write.route.barrier <= passed).count();
        let next = writes.get(due).map_or(stretch.next, |write| write.at);
        writes.truncate(due);

        let sink = match sink {
            Some(sink) => sink,
            None => sink.insert(Sink::find(&shared.env, config).await?),
        };
        let own_id = shared.source.cluster_id.get().and_then(|id| parse_cluster_id(id)).unwrap_or_default();
        if sink.cluster_id == own_id {
            return Err(io::Error::other("its key leads to this very cluster"));
        }
        let stamp = writes.iter().map(|write| write.route.stamp).max().unwrap_or(0);
        writes.retain(|write| !write.route.cluster_ids.contains(&sink.cluster_id));
        let (calls, began) = (calls_for(&writes, own_id), shared.env.now());
        for call in &calls {
            // Without a lease, another server may have this queue and be further on.
            self.lease.check().map_err(io::Error::other)?;
            sink.send(call).await?;
        }
        if !writes.is_empty() {
            cursor.store(next).await?;
            self.keep_from(next);
        }
        self.note_progress(stamp, Some(&writes));
        if let Ok(bandwidth @ 1..) = u64::try_from(config.bandwidth()) {
            let bytes: usize = calls.iter().map(|call| call.cells.len()).sum();
            let due = began + Duration::from_secs_f64(bytes as f64 / bandwidth as f64);
            shared.env.sleep(due.saturating_duration_since(shared.env.now())).await;
        }
        Ok(next)
    }

    /// Stores the cursor if that lets files go.
    async fn enter_file(&self, cursor: &mut Cursor<'_>, position: Position) -> io::Result<()> {
        if cursor.stored().or(self.own_start).is_none_or(|kept| kept.file < position.file) {
            cursor.store(position).await?;
            self.keep_from(position);
        }
        Ok(())
    }

    fn keep_from(&self, position: Position) {
        if self.own_start.is_some() {
            let kept = self
                .shared
                .log_tail
                .update(|tail| tail.kept_from.get_mut(&self.peer).map(|kept| std::mem::replace(kept, position.file)));
            if kept.is_some_and(|kept| kept < position.file) {
                self.shared.wal.do_send(Released);
            }
        }
    }

    /// Without `shipped`, nothing waits.
    fn note_progress(&mut self, stamp: u64, shipped: Option<&[Write<'_>]>) {
        let now = self.shared.env.wall_millis();
        self.backoff.reset();
        self.report.update(|QueueReport { passed, load, .. }| {
            (*passed, load.failure) = (stamp.max(*passed), None);
            match shipped {
                None => (load.next_write_millis, load.log_files) = (None, 0),
                Some([]) => {}
                Some(writes @ [.., last]) => {
                    (load.last_shipped_millis, load.last_age_millis) = (now, now.saturating_sub(last.written_millis()));
                    *load.writes_read.get_or_insert(0) += writes.len() as u64;
                    *load.cells_shipped.get_or_insert(0) += writes.iter().map(|it| it.cells.len() as u64).sum::<u64>();
                }
            }
        });
    }
}

impl<'a> Write<'a> {
    fn for_peer(peer: &Peer, at: Position, record: &'a Record) -> io::Result<Option<Self>> {
        let mut route = Route::decode(record.route.clone())?;
        if route.stamp < peer.since {
            return Ok(None);
        }
        let table: TableName = route.table.parse().map_err(io::Error::other)?;
        route.families.retain(|family| peer_takes(&peer.description.config, &table, family.as_bytes()));
        let mut cells = Cells(record.edit.cells().clone()).collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
        cells.retain(|cell| route.families.iter().any(|family| family.as_bytes() == cell.key().family));
        Ok((!cells.is_empty()).then_some(Self { at, record, route, cells }))
    }

    fn written_millis(&self) -> u64 {
        self.record.sequence.timestamp() as u64
    }
}

fn calls_for(writes: &[Write<'_>], own_id: Uuid) -> Vec<WithCells<ReplicateRequest>> {
    let mut calls: Vec<(Vec<Entry>, Vec<u8>)> = Vec::new();
    for write @ Write { record, route, cells, .. } in writes {
        let mut cells = cells.iter().peekable();
        while cells.peek().is_some() {
            let (mut entries, mut block) = calls.pop_if(|(_, block)| block.len() < CALL_BYTES).unwrap_or_default();
            let mut count = 0;
            while let Some(cell) = cells.next_if(|_| block.len() < CALL_BYTES) {
                encode_tagged_cell(cell.view(), cell.tags(), &mut block);
                count += 1;
            }
            let key = Key {
                region: record.region.to_vec().into(),
                table: route.table.clone(),
                sequence: record.sequence.0,
                write_millis: write.written_millis(),
                cluster_ids: [&route.cluster_ids[..], &[own_id]].concat(),
            };
            entries.push(Entry { key, inline_cells: Vec::new(), cell_count: Some(count) });
            calls.push((entries, block));
        }
    }
    calls.into_iter().map(|(entries, block)| WithCells::new(ReplicateRequest { entries }, block.into())).collect()
}
