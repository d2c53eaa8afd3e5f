//! An open region. Its actor orders the writes and the flushes; reads take a snapshot from its handle, and go on alone.
//!
//! A write gets a sequence id, goes to the log, then to the memstores, becomes visible, and only then is answered.

mod directory;
mod handle;
mod recovery;
mod writes;

use std::sync::Arc;

use actix::{Actor, Addr, AsyncContext, Context, Handler};
use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_runtime::{Answer, Env, Responder};
use howdah_table_model::{RegionInfo, Schema};

pub use directory::RegionDirectory;
pub use handle::{RegionHandle, Regions};
pub use recovery::{Assignment, recover};

use crate::clock::{HybridClock, Sequence};
use crate::config::Tuning;
use crate::files::Files;
use crate::flusher::{FlushJob, Flusher, MemoryShort};
use crate::hfile::HFile;
use crate::memory::{Credit, Memory};
use crate::wal::{Append, Covered, Edit, Persistence, Record, RegionKey, Wal};
use handle::Published;
use writes::InFlight;

/// What the regions of one server have in common.
pub struct Shared {
    pub env: Env,
    pub files: Arc<dyn Files>,
    pub root: String,
    pub tuning: Tuning,
    pub clock: HybridClock,
    pub memory: Arc<Memory>,
    pub wal: Addr<Wal>,
    pub flusher: Addr<Flusher>,
}

impl Shared {
    pub fn tick(&self) -> Sequence {
        self.clock.tick(self.env.wall_millis())
    }

    fn flush_bytes(&self, schema: &Schema) -> usize {
        schema.flush_bytes.unwrap_or(self.tuning.flush_bytes) as usize
    }
}

pub fn region_key(info: &RegionInfo) -> RegionKey {
    let mut key = RegionKey::default();
    key.iter_mut().zip(info.encoded_name().bytes()).for_each(|(slot, digit)| *slot = digit);
    key
}

struct Write {
    edit: Edit,
    persistence: Persistence,
    credit: Credit,
}

/// Answered once the writes that came before it are visible.
struct Settle;

/// Answered once the writes that were visible before it are in store files.
struct Flush;

/// Starts a flush unless one is under way, which may be all that the sender needs.
struct FlushSoon;

/// The log holds the region's records up to this one.
pub struct Logged(pub Sequence);

/// The frozen memstores are in these files, by family.
pub struct Flushed(pub Vec<(Bytes, Arc<HFile>)>);

type Outcome = Result<(), RemoteError>;

crate::messages!(Write => Outcome, Settle => Outcome, Flush => (), FlushSoon => (), Logged => (), Flushed => ());

/// Writes that are in memstores and in no file.
struct Unflushed {
    through: Sequence,
    bytes: usize,
    credit: Credit,
}

pub struct Region {
    shared: Arc<Shared>,
    published: Arc<Published>,
    key: RegionKey,
    directory: Arc<RegionDirectory>,
    flush_bytes: usize,
    in_flight: InFlight<(Option<Write>, Responder<Outcome>)>,
    active: Option<Unflushed>,
    frozen: Option<(Unflushed, Vec<Responder<()>>)>,
    /// Present when a flush has been asked for that has not begun, with those who wait for it.
    next_flush: Option<Vec<Responder<()>>>,
}

impl Region {
    fn enqueue(&mut self, write: Option<Write>, context: &mut Context<Self>) -> Answer<Outcome> {
        let persistence = write.as_ref().map(|write| write.persistence);
        let sequence = self.published.begin_write(&self.shared, persistence == Some(Persistence::None));
        let to_log = write.as_ref().filter(|write| write.persistence > Persistence::None);
        if let Some(Write { edit, persistence, .. }) = to_log {
            let record = Record { region: self.key, sequence, edit: edit.clone() };
            self.shared.wal.do_send(Append { record, persistence: *persistence, region: context.address() });
        }
        let (answer, responder) = Answer::later();
        self.in_flight.push(sequence, to_log.is_some(), (write, responder));
        self.apply_ready(context);
        answer
    }

    fn apply_ready(&mut self, context: &mut Context<Self>) {
        while let Some((sequence, (write, responder))) = self.in_flight.pop_ready() {
            if let Some(write) = write {
                self.apply(sequence, write);
            }
            self.published.end_write(self.in_flight.oldest(), self.active_bytes());
            responder.send(Ok(()));
        }
        self.flush_if_due(context);
    }

    fn apply(&mut self, sequence: Sequence, Write { edit, mut credit, .. }: Write) {
        let added = self.published.stores().insert(edit.cells(), sequence).expect("an edit is made of checked cells");
        self.shared.memory.filled(added);
        let bytes = self.active_bytes() + added;
        if let Some(earlier) = self.active.take() {
            credit.merge(earlier.credit);
        }
        self.active = Some(Unflushed { through: sequence, bytes, credit });
        if self.shared.memory.needs_flush() {
            self.shared.flusher.do_send(MemoryShort);
        }
    }

    fn active_bytes(&self) -> usize {
        self.active.as_ref().map_or(0, |active| active.bytes)
    }

    fn flush_if_due(&mut self, context: &mut Context<Self>) {
        if self.frozen.is_some() || (self.next_flush.is_none() && self.active_bytes() < self.flush_bytes) {
            return;
        }
        let waiters = self.next_flush.take().unwrap_or_default();
        let Some(active) = self.active.take() else { return waiters.into_iter().for_each(|waiter| waiter.send(())) };
        let stores = Arc::new(self.published.stores().frozen());
        self.published.replace_stores(stores.clone(), 0);
        self.shared.memory.frozen(active.bytes);
        let (directory, region) = (self.directory.clone(), context.address());
        self.shared.flusher.do_send(FlushJob { directory, stores, through: active.through, region });
        self.frozen = Some((active, waiters));
    }
}

impl Actor for Region {
    type Context = Context<Self>;
}

impl Handler<Write> for Region {
    type Result = Answer<Outcome>;

    fn handle(&mut self, write: Write, context: &mut Context<Self>) -> Answer<Outcome> {
        match self.published.check_open() {
            Ok(()) => self.enqueue(Some(write), context),
            Err(closed) => Answer::now(Err(closed)),
        }
    }
}

impl Handler<Settle> for Region {
    type Result = Answer<Outcome>;

    fn handle(&mut self, _: Settle, context: &mut Context<Self>) -> Answer<Outcome> {
        self.enqueue(None, context)
    }
}

impl Handler<Logged> for Region {
    type Result = ();

    fn handle(&mut self, Logged(through): Logged, context: &mut Context<Self>) {
        self.in_flight.logged(through);
        self.apply_ready(context);
    }
}

impl Handler<Flush> for Region {
    type Result = Answer<()>;

    fn handle(&mut self, _: Flush, context: &mut Context<Self>) -> Answer<()> {
        let (answer, waiter) = Answer::later();
        self.next_flush.get_or_insert_default().push(waiter);
        self.flush_if_due(context);
        answer
    }
}

impl Handler<FlushSoon> for Region {
    type Result = ();

    fn handle(&mut self, _: FlushSoon, context: &mut Context<Self>) {
        if self.frozen.is_none() {
            self.next_flush.get_or_insert_default();
            self.flush_if_due(context);
        }
    }
}

impl Handler<Flushed> for Region {
    type Result = ();

    fn handle(&mut self, Flushed(files): Flushed, context: &mut Context<Self>) {
        let (flushed, waiters) = self.frozen.take().expect("the Flusher answers each job once");
        let stores = Arc::new(self.published.stores().flushed(files));
        let replaced = self.published.replace_stores(stores, self.active_bytes());
        self.shared.wal.do_send(Covered(self.key, flushed.through));
        // Freeing a large memstore takes many milliseconds.
        drop(self.shared.env.blocking(move || {
            drop((replaced, flushed.credit));
            Ok(())
        }));
        waiters.into_iter().for_each(|waiter| waiter.send(()));
        self.flush_if_due(context);
    }
}
