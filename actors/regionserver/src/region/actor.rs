//! The actor that orders a region's writes and the changes of its files.
//!
//! | A write                                        | In                                                |
//! |------------------------------------------------|---------------------------------------------------|
//! | gets a sequence id, and goes to the memstores  | the handler of [`Write`]                          |
//! | **becomes durable** in the log                 | `LogWriter::persist`, in `wal/writer.rs`          |
//! | gets a [mark](super::marks), if it needs one   | the handlers of [`Logged`] and [`Marked`]         |
//! | becomes visible, and is answered               | `run_ready_actions`, after all writes before it   |
//! | is in a store file, and leaves the log         | `Core::commit`, then the handler of [`Flushed`]   |

use std::sync::Arc;

use actix::{Actor, ActorContext, AsyncContext, Context, Handler};
use howdah_protocol::RemoteError;
use howdah_runtime::{Alarm, Answer, Durability, Responder};

use super::contents::{Change, Declined};
use super::core::Core;
use super::cut::Cut;
use super::flush::FlushJob;
use super::marks::{Mark, Marking};
use super::messages::{
    Apply, AwaitVisible, BeginCut, Done, EndCut, Flush, FlushSoon, Flushed, Logged, Marked, ReviewHistory, Stop, Write,
};
use super::region_key;
use super::state::State;
use super::writes::InFlight;
use crate::clock::Sequence;
use crate::compactor::Reconsider;
use crate::flusher::MemoryShort;
use crate::memory::Credit;
use crate::store::Stores;
use crate::wal::{Append, Covered, Persistence, Record, RegionKey};

/// What is done when read points reach a sequence id.
enum Action {
    Answer(Done),
    StartFlush(FlushJob),
    ReachCut,
    Apply(Change, Responder<Result<(), Declined>>),
}

/// Writes that are in memstores and in no file.
struct Unflushed {
    first: Sequence,
    through: Sequence,
    credit: Credit,
}

struct Frozen {
    writes: Unflushed,
    /// Holds the memstores until they can be freed away from this thread.
    memstores: Stores,
    waiters: Vec<Responder<()>>,
}

pub struct Region {
    core: Arc<Core>,
    key: RegionKey,
    barrier: u64,
    flush_bytes: usize,
    in_flight: InFlight<Action>,
    marking: Marking,
    active: Option<Unflushed>,
    frozen: Option<Frozen>,
    /// Present when a flush has been asked for that has not begun, with those who wait for it.
    next_flush: Option<Vec<Responder<()>>>,
    cut: Option<Cut>,
    history_alarm: Alarm,
    age_alarm: Alarm,
}

impl Region {
    pub fn new(core: Arc<Core>, barrier: u64) -> Self {
        Self {
            key: region_key(&core.info),
            barrier,
            flush_bytes: core.shared.flush_bytes(&core.schema),
            core,
            in_flight: InFlight::new(),
            marking: Marking::default(),
            active: None,
            frozen: None,
            next_flush: None,
            cut: None,
            history_alarm: Alarm::default(),
            age_alarm: Alarm::default(),
        }
    }

    fn enqueue(&mut self, action: Action, awaits_log: bool) -> Sequence {
        let sequence = self.core.update(|state| state.begin_in_flight(&self.core.shared));
        self.in_flight.push(sequence, awaits_log, action);
        sequence
    }

    fn run_ready_actions(&mut self, context: &mut Context<Self>) {
        let held = self.cut.as_ref().filter(|cut| cut.is_held()).map(|cut| cut.at);
        while self.in_flight.oldest() != held
            && let Some((sequence, action)) = self.in_flight.pop_ready()
        {
            let next = self.in_flight.oldest();
            let make_visible = |state: &mut State| state.end_in_flight(sequence, next);
            match action {
                Action::Answer(done) => {
                    self.core.update(make_visible);
                    drop(done.send(Ok(())));
                }
                Action::StartFlush(job) => {
                    self.core.update(make_visible);
                    self.core.shared.flusher.do_send(job);
                }
                Action::ReachCut => {
                    self.core.update(make_visible);
                    self.cut
                        .iter_mut()
                        .filter(|cut| cut.at == sequence)
                        .for_each(|cut| cut.reached(&self.core.stores()));
                }
                Action::Apply(change, responder) => {
                    let flushed = if let Change::Flush { kept, .. } = &change { kept.clone() } else { Vec::new() };
                    // Under one hold of the lock, or a reader could pair the new read point with the old files.
                    let outcome = self.core.update(|state| {
                        make_visible(state);
                        state.apply(change, sequence, self.core.shared.env.now())
                    });
                    if let Some(cut) = self.cut.as_mut().filter(|_| outcome.is_ok()) {
                        cut.flushed(flushed);
                    }
                    responder.send(outcome);
                    self.await_expiry(context);
                }
            }
        }
        self.answer_cut_if_complete();
        self.check_invariants();
    }

    fn answer_cut_if_complete(&mut self) {
        let unflushed = self.frozen.as_ref().map(|frozen| &frozen.writes).or(self.active.as_ref());
        self.cut.take_if(|cut| cut.is_complete(unflushed.map(|it| it.first))).into_iter().for_each(Cut::answer);
    }

    /// In a debug build, after each event that changes the writes in flight or the memstores. It takes constant time.
    fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let (active, frozen) = (self.active.as_ref(), self.frozen.as_ref().map(|frozen| &frozen.writes));
        let bytes = |writes: Option<&Unflushed>| writes.map_or(0, |writes| writes.credit.bytes());
        if let Some((active, frozen)) = active.zip(frozen) {
            assert!(frozen.through < active.first, "a write in the active memstores is older than a frozen one");
        }
        self.core.read(|state| {
            assert_eq!(state.oldest_in_flight(), self.in_flight.oldest(), "read points ignore the writes in flight");
            assert_eq!((state.active_bytes(), state.memstore_bytes()), (bytes(active), bytes(active) + bytes(frozen)));
            let flushed = state.contents().flushed_through();
            assert!(active.is_none_or(|it| flushed < it.first), "a replay would skip a write that is in no file");
            assert!(frozen.is_none_or(|it| flushed < it.first || flushed == it.through), "a flush has half counted");
        });
    }

    fn count_unflushed(&mut self, sequence: Sequence, bytes: usize, context: &mut Context<Self>) {
        let shared = &self.core.shared;
        shared.memory.filled(bytes);
        let active = self.active.get_or_insert_with(|| {
            let interval = self.core.schema.flush_interval.or(shared.tuning.flush_interval);
            if let Some(interval) = interval.filter(|interval| !interval.is_zero()) {
                let now = shared.env.now();
                self.age_alarm.set(context, now, now + interval, Self::flush_for_age);
            }
            Unflushed { first: sequence, through: sequence, credit: shared.memory.take(0) }
        });
        active.through = sequence;
        active.credit.grow(bytes);
    }

    fn flush_for_age(&mut self, context: &mut Context<Self>) {
        self.age_alarm.rang();
        self.next_flush.get_or_insert_default();
        self.flush_if_due(context);
    }

    fn flush_if_due(&mut self, context: &mut Context<Self>) {
        let is_full = self.active.as_ref().is_some_and(|active| active.credit.bytes() >= self.flush_bytes);
        if self.frozen.is_some() || !(is_full || self.next_flush.is_some()) {
            return;
        }
        let waiters = self.next_flush.take().unwrap_or_default();
        let Some(writes) = self.active.take() else { return waiters.into_iter().for_each(|waiter| waiter.send(())) };
        let mut memstores = Stores::clone(&self.core.update(State::begin_flush));
        memstores.0.values_mut().for_each(|store| store.files.clear());
        self.marking.frozen(writes.through);
        self.core.shared.memory.frozen(writes.credit.bytes());
        let (core, region) = (self.core.clone(), context.address());
        let Unflushed { first, through, .. } = writes;
        let cut = self.cut.as_ref().map(|cut| cut.at).filter(|at| (first..through).contains(at));
        self.enqueue(Action::StartFlush(FlushJob { core, region, first, through, cut }), false);
        self.frozen = Some(Frozen { writes, memstores, waiters });
        self.run_ready_actions(context);
    }

    fn review_history(&mut self, context: &mut Context<Self>) {
        let (core, env) = (self.core.clone(), &self.core.shared.env);
        let gave_up_files = self.core.while_open(|state| {
            let contents = state.contents_mut();
            let before = contents.obsolete_files();
            contents.forget_history(env.now());
            contents.obsolete_files() > before
        });
        match gave_up_files {
            Ok(true) => drop(env.spawn(async move { core.commit_until_done(false).await })),
            Ok(false) => {}
            Err(_) => return,
        }
        self.await_expiry(context);
    }

    fn await_expiry(&mut self, context: &mut Context<Self>) {
        if let Some(expiry) = self.core.read(|state| state.contents().eras().next_expiry()) {
            self.history_alarm.set(context, self.core.shared.env.now(), expiry, |region, context| {
                region.history_alarm.rang();
                region.review_history(context);
            });
        }
    }
}

impl Actor for Region {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.await_expiry(context);
    }
}

impl Handler<Write> for Region {
    type Result = ();

    fn handle(&mut self, write: Write, context: &mut Context<Self>) {
        let Write { edit, persistence, origin, credit, rows, done } = write;
        let stores = match self.core.while_open(|state| state.stores()) {
            Ok(stores) => stores,
            Err(closed) => return drop(done.send(Err(closed))),
        };
        let route = self.core.shared.source.route(&self.core.schema, self.barrier, origin.cluster_ids);
        // Peers get only what is logged.
        let persistence = if route.is_empty() { persistence } else { persistence.max(Persistence::Flushed) };
        let is_logged = persistence > Persistence::None;
        let sequence = self.enqueue(Action::Answer(done), is_logged);
        let bytes = stores.insert(edit.cells(), sequence).expect("an edit is made of checked cells");
        self.core.nonces.record(&edit, sequence);
        self.count_unflushed(sequence, bytes, context);
        drop((rows, credit));
        self.core.update(|state| state.wrote(sequence, origin.mutations, bytes, is_logged));
        if is_logged {
            let record = Record { region: self.key, sequence, edit, route };
            self.core.shared.wal.do_send(Append { record, persistence, region: context.address() });
        }
        self.run_ready_actions(context);
        self.flush_if_due(context);
        if self.core.shared.memory.needs_flush() {
            self.core.shared.flusher.do_send(MemoryShort);
        }
    }
}

impl Handler<AwaitVisible> for Region {
    type Result = ();

    fn handle(&mut self, AwaitVisible(done): AwaitVisible, context: &mut Context<Self>) {
        self.enqueue(Action::Answer(done), false);
        self.run_ready_actions(context);
    }
}

impl Handler<Apply> for Region {
    type Result = Answer<Result<(), Declined>>;

    fn handle(&mut self, Apply(change): Apply, context: &mut Context<Self>) -> Self::Result {
        let (answer, responder) = Answer::later();
        self.enqueue(Action::Apply(change, responder), false);
        self.run_ready_actions(context);
        answer
    }
}

impl Handler<Logged> for Region {
    type Result = ();

    fn handle(&mut self, Logged { through, file, synced }: Logged, context: &mut Context<Self>) {
        let synced = synced && self.core.shared.tuning.durability == Durability::Fsync;
        let mark = Mark { file, sequence: through, synced };
        if self.marking.logged(mark) {
            let (core, region) = (self.core.clone(), context.address());
            self.core.shared.env.spawn(async move {
                core.until_done("mark the log of", || core.directory.mark(mark)).await;
                region.do_send(Marked(mark));
            });
        }
        self.in_flight.logged(self.marking.safe_through());
        self.run_ready_actions(context);
    }
}

impl Handler<Marked> for Region {
    type Result = ();

    fn handle(&mut self, Marked(mark): Marked, context: &mut Context<Self>) {
        self.marking.made(mark);
        self.in_flight.logged(self.marking.safe_through());
        self.run_ready_actions(context);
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

    fn handle(&mut self, _: Flushed, context: &mut Context<Self>) {
        let Frozen { writes, memstores, waiters } = self.frozen.take().expect("each flush ends once");
        let shared = self.core.shared.clone();
        self.core.update(|state| state.end_flush(writes.through));
        shared.wal.do_send(Covered(self.key, writes.through));
        shared.compactor.do_send(Reconsider(self.key));
        shared.pressure_eased.set(());
        // Freeing a large memstore takes many milliseconds.
        drop(shared.env.blocking(move || {
            drop((memstores, writes));
            Ok(())
        }));
        waiters.into_iter().for_each(|waiter| waiter.send(()));
        self.answer_cut_if_complete();
        self.check_invariants();
        self.flush_if_due(context);
    }
}

impl Handler<BeginCut> for Region {
    type Result = Result<(), RemoteError>;

    fn handle(&mut self, BeginCut { id, hold }: BeginCut, context: &mut Context<Self>) -> Self::Result {
        self.core.while_open(|_| ())?;
        let at = self.enqueue(Action::ReachCut, false);
        self.cut = Some(Cut::new(id, at));
        context.run_later(hold, move |region, context| {
            region.cut.take_if(|cut| cut.at == at && cut.is_held());
            region.run_ready_actions(context);
        });
        self.next_flush.get_or_insert_default();
        self.flush_if_due(context);
        self.run_ready_actions(context);
        Ok(())
    }
}

impl Handler<EndCut> for Region {
    type Result = ();

    fn handle(&mut self, EndCut { id, done }: EndCut, context: &mut Context<Self>) {
        if let Some(cut) = self.cut.as_mut().filter(|cut| cut.id == id) {
            cut.release(done);
            self.run_ready_actions(context);
        }
    }
}

impl Handler<ReviewHistory> for Region {
    type Result = ();

    fn handle(&mut self, _: ReviewHistory, context: &mut Context<Self>) {
        self.review_history(context);
    }
}

impl Handler<Stop> for Region {
    type Result = ();

    fn handle(&mut self, _: Stop, context: &mut Context<Self>) {
        context.stop();
    }
}
