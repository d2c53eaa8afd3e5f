//! The write-ahead log: one for the server, in numbered files in a directory of its own.
//!
//! While one group of records is on its way to the disk the next gathers, so one sync serves many writes. After a
//! failed write nobody knows what the file holds, so the incarnation ends.
//!
//! A write becomes durable in [`LogWriter::persist`], and its region is told so in `Wal::committed`.

mod name;
mod read_point_bound;
mod record;
mod replay;
mod retention;
mod tail;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{io, mem};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, WrapFuture};
use bytes::{BufMut, Bytes};
use howdah_runtime::{Answer, Counter, Env, Responder, Watched};
use howdah_table_model::TableName;

pub use name::LogName;
pub use read_point_bound::ReadPointBound;
pub use record::{Edit, Record, RecordReader, RegionKey, put_file_header};
pub use replay::{Damage, Entry, Replay};
pub use tail::{Position, Stretch, Tail, last_run_start, read_stretch};

use crate::clock::Sequence;
use crate::config::Tuning;
use crate::files::Files;
use crate::region::{Logged, Region, Regions};
use crate::server::Lease;
use retention::Retention;
use writer::LogWriter;

/// Smaller edits are copied together, since every piece costs the stream more than a short copy does.
const COPY_BELOW_BYTES: usize = 64 << 10;

/// Where a write is when it is acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Persistence {
    /// In the memstore alone.
    #[default]
    None,
    /// In the operating system of each of the log's replicas.
    Flushed,
    Synced,
}

/// Answered with [`Logged`]. The memory budget bounds how many wait.
pub struct Append {
    pub record: Record,
    pub persistence: Persistence,
    pub region: Addr<Region>,
}

/// The region's records up to this one are in store files.
pub struct Covered(pub RegionKey, pub Sequence);

/// Closes the current file once all that was appended is written, and deletes it if it is covered.
pub struct CloseLog;

/// The table has been dropped or truncated, so the files that have its values are to go soon.
pub struct Purge(pub TableName);

/// A reader of the [`Tail`] needs fewer files.
pub struct Released;

struct Commit;

crate::messages!(Append => (), Covered => (), CloseLog => (), Purge => (), Released => (), Commit => ());

#[derive(Default)]
struct Group {
    records: Vec<Record>,
    persistence: Persistence,
    has_route: bool,
    /// The last record of each region.
    waiting: BTreeMap<RegionKey, (Addr<Region>, Sequence)>,
    closers: Vec<Responder<()>>,
}

pub struct Wal {
    env: Env,
    files: Arc<dyn Files>,
    directory: String,
    tuning: Tuning,
    regions: Regions,
    lease: Arc<Lease>,
    next: Group,
    /// A group is being written, or is about to be.
    busy: bool,
    /// Made by the first group that goes into it, and lent to the group that is being written.
    output: Option<LogWriter>,
    file_bytes: u64,
    retention: Retention,
    tail: Watched<Tail>,
    groups: Counter,
}

impl Wal {
    pub fn start(
        env: &Env,
        files: Arc<dyn Files>,
        directory: String,
        tuning: Tuning,
        regions: Regions,
        lease: Arc<Lease>,
        tail: Watched<Tail>,
    ) -> Addr<Self> {
        let wal = Self {
            env: env.clone(),
            files,
            directory,
            tuning,
            regions,
            lease,
            next: Group::default(),
            busy: false,
            output: None,
            file_bytes: 0,
            retention: Retention::default(),
            tail,
            groups: env.metrics().counter("wal_commits", "Groups of writes that went to the tables' log together"),
        };
        let wal = env.start_actor(|_| wal);
        if let Some(period) = tuning.log_roll_period {
            let (timer, wal) = (env.clone(), wal.clone());
            env.spawn(async move {
                loop {
                    timer.sleep(period).await;
                    wal.do_send(CloseLog);
                }
            });
        }
        wal
    }

    fn path(&self, number: u64, length: Option<u64>) -> String {
        format!("{}/{}", self.directory, LogName { number, length })
    }

    fn commit_soon(&mut self, context: &mut Context<Self>) {
        let waiting = !self.next.records.is_empty() || !self.next.closers.is_empty();
        if waiting && !self.busy {
            self.busy = true;
            // This comes after what is in the mailbox, so all of that joins the group.
            context.notify(Commit);
        }
        self.check_invariants();
    }

    /// In a debug build, after each append and each commit. It takes constant time.
    fn check_invariants(&self) {
        debug_assert_eq!(self.next.records.is_empty(), self.next.waiting.is_empty(), "a record has no region to tell");
        if !self.busy {
            debug_assert!(self.next.records.is_empty() && self.next.closers.is_empty(), "a group is left waiting");
            debug_assert_eq!(self.output.is_some(), self.file_bytes > 0, "a log file is half open");
        }
    }

    fn committed(&mut self, group: Group, output: Option<LogWriter>, context: &mut Context<Self>) {
        // Also in a release build, since clients are about to be told. A file that was closed is on disk.
        let reached = output.as_ref().map_or(Persistence::Synced, LogWriter::reached);
        assert!(
            reached >= group.persistence,
            "writes that are {reached:?} would be acknowledged as {:?}",
            group.persistence
        );
        let (file, synced) = (self.retention.current_number(), group.persistence == Persistence::Synced);
        let end = output
            .as_ref()
            .map_or(Position { file: file + 1, offset: 0 }, |_| Position { file, offset: self.file_bytes });
        self.tail
            .update(|tail| (tail.end, tail.routed_end) = (end, if group.has_route { end } else { tail.routed_end }));
        for (region, through) in group.waiting.into_values() {
            region.do_send(Logged { through, file, synced });
        }
        self.output = output;
        if self.output.is_none() {
            self.retention.rolled(mem::take(&mut self.file_bytes));
            self.flush_for_purge();
            self.delete_obsolete(group.closers);
            let behind = self.retention.regions_to_flush(self.tuning.max_log_files);
            behind.filter_map(|key| self.regions.get(key)).for_each(|region| region.flush_soon());
        }
        self.busy = false;
        self.commit_soon(context);
    }

    fn flush_for_purge(&mut self) {
        for region in self.retention.take_purged().iter().filter_map(|key| self.regions.get(key)) {
            // One that is closed has flushed.
            self.env.spawn(async move { drop(region.flush().await) });
        }
    }

    fn delete_obsolete(&mut self, waiters: Vec<Responder<()>>) {
        let kept_from = self.tail.read(|tail| tail.kept_from.values().min().copied());
        // A file whose close or rename failed may have either name.
        let names = self.retention.take_obsolete(kept_from.unwrap_or(u64::MAX)).into_iter();
        let paths = Vec::from_iter(names.flat_map(|it| [it.length, None].map(|length| self.path(it.number, length))));
        let files = self.files.clone();
        self.env.spawn(async move {
            for path in paths {
                if let Err(error) = files.delete(&path).await {
                    log::warn!("the log file {path:?} stays until this server's next start: {error}");
                }
            }
            waiters.into_iter().for_each(|waiter| waiter.send(()));
        });
    }
}

fn encode(records: Vec<Record>, starts_file: bool) -> Vec<Bytes> {
    let (mut pieces, mut small) = (Vec::new(), Vec::new());
    if starts_file {
        put_file_header(&mut small);
    }
    for record in records {
        record.put_head(&mut small);
        match record.edit.cells() {
            cells if cells.len() < COPY_BELOW_BYTES => small.put_slice(cells),
            cells => pieces.extend([mem::take(&mut small).into(), cells.clone()]),
        }
    }
    pieces.extend((!small.is_empty()).then(|| small.into()));
    pieces
}

impl Actor for Wal {
    type Context = Context<Self>;
}

impl Handler<Append> for Wal {
    type Result = ();

    fn handle(&mut self, Append { record, persistence, region }: Append, context: &mut Context<Self>) {
        let earlier = self.next.waiting.insert(record.region, (region, record.sequence));
        debug_assert!(earlier.is_none_or(|(_, last)| last < record.sequence), "a replay would skip this record");
        self.next.persistence = self.next.persistence.max(persistence);
        self.next.has_route |= !record.route.is_empty();
        self.next.records.push(record);
        self.commit_soon(context);
    }
}

impl Handler<Commit> for Wal {
    type Result = ();

    fn handle(&mut self, _: Commit, context: &mut Context<Self>) {
        let mut group = mem::take(&mut self.next);
        // The file has been closed meanwhile. To begin another might fail, and leave a gap in their numbers.
        if group.records.is_empty() && self.output.is_none() {
            self.busy = false;
            return self.delete_obsolete(group.closers);
        }
        for (key, (_, last)) in &group.waiting {
            let table = || Some(self.regions.get(key)?.info().table().clone());
            self.retention.appended(*key, *last, table);
        }
        let number = self.retention.current_number();
        let (files, path, output) = (self.files.clone(), self.path(number, None), self.output.take());
        let pieces = encode(mem::take(&mut group.records), output.is_none());
        self.file_bytes += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        let closes = self.file_bytes >= self.tuning.log_roll_bytes || !group.closers.is_empty();
        let closed_path = closes.then(|| self.path(number, Some(self.file_bytes)));
        let persistence = group.persistence;
        self.groups.inc();
        let write = async move {
            let mut output = match output {
                Some(output) => output,
                None => LogWriter::create(&*files, &path).await?,
            };
            output.write(pieces).await?;
            if let Some(closed_path) = closed_path {
                output.close().await?;
                if let Err(error) = files.rename(&path, &closed_path).await {
                    log::debug!("the log {path:?} does not get its length into its name: {error}");
                }
                return Ok(None);
            }
            output.persist(persistence).await.map(|()| Some(output))
        };
        context.spawn(write.into_actor(self).map(|outcome: io::Result<_>, wal, context| match outcome {
            Ok(output) => wal.committed(group, output, context),
            // With no write in the group nothing is in doubt, so a roll by age stops no server.
            Err(error) if group.waiting.is_empty() => {
                log::warn!("{} cannot close its log, and leaves it as it is: {error}", wal.env.name());
                wal.committed(group, None, context);
            }
            Err(error) => {
                let path = wal.path(wal.retention.current_number(), None);
                let (lease, cause) = (wal.lease.clone(), format!("cannot write the log {path:?}: {error}"));
                wal.env.spawn(async move { lease.log_failed(error.kind(), cause).await });
            }
        }));
    }
}

impl Handler<Covered> for Wal {
    type Result = ();

    fn handle(&mut self, Covered(region, through): Covered, _: &mut Context<Self>) {
        self.retention.flushed(&region, through);
        self.delete_obsolete(Vec::new());
    }
}

impl Handler<Released> for Wal {
    type Result = ();

    fn handle(&mut self, _: Released, _: &mut Context<Self>) {
        self.delete_obsolete(Vec::new());
    }
}

impl Handler<Purge> for Wal {
    type Result = ();

    fn handle(&mut self, Purge(table): Purge, context: &mut Context<Self>) {
        if self.retention.purge(&table) {
            context.address().do_send(CloseLog);
        }
        self.flush_for_purge();
    }
}

impl Handler<CloseLog> for Wal {
    type Result = Answer<()>;

    fn handle(&mut self, _: CloseLog, context: &mut Context<Self>) -> Answer<()> {
        if !self.busy && self.output.is_none() {
            return Answer::now(());
        }
        let (answer, closer) = Answer::later();
        self.next.closers.push(closer);
        self.commit_soon(context);
        answer
    }
}
