//! The Journal actor makes edits durable by group commit: all that arrives during one sync goes out in the next.
//!
//! A batch is replayed whole or not at all, so the edits of one call are atomic. If a write fails, the role stops.

pub mod directory;
mod segment;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, fut};
use howdah_runtime::{Counter, DirLock, Env};

use segment::Segment;

pub type OnDurable = Box<dyn FnOnce() + Send>;

/// Encoded edits, perhaps none. `then` runs once they, and all before them, are on disk.
pub struct Append {
    pub edits: Vec<u8>,
    pub then: Option<OnDurable>,
}

impl Message for Append {
    type Result = ();
}

/// Bounded by the calls that connections may have in flight.
#[derive(Default)]
struct Batch {
    edits: Vec<u8>,
    waiting: Vec<OnDurable>,
}

pub struct Journal {
    env: Env,
    /// Away while a batch is being written. The lock travels with it, so it outlasts any write.
    storage: Option<(Segment, DirLock)>,
    writing: Vec<OnDurable>,
    next: Batch,
    syncs: Counter,
}

impl Journal {
    pub fn start(env: &Env, segment: Segment, lock: DirLock) -> Addr<Self> {
        let syncs = env.metrics().counter("journal_syncs", "Batches of edits written and synced");
        let journal = Self {
            env: env.clone(),
            storage: Some((segment, lock)),
            writing: Vec::new(),
            next: Batch::default(),
            syncs,
        };
        env.start_actor(|_| journal)
    }

    fn write_next(&mut self, context: &mut Context<Self>) {
        let Some((mut segment, lock)) = self.storage.take_if(|_| !self.next.edits.is_empty()) else { return };
        let Batch { edits, waiting } = std::mem::take(&mut self.next);
        self.writing = waiting;
        let write = self.env.blocking(move || segment.append(&edits).map(|()| (segment, lock)));
        context.spawn(fut::wrap_future(write).map(|written, journal: &mut Self, context| match written {
            Ok(storage) => {
                journal.storage = Some(storage);
                journal.syncs.inc();
                let durable = std::mem::take(&mut journal.writing);
                journal.write_next(context);
                durable.into_iter().for_each(|then| then());
            }
            Err(error) => journal.env.fail(format_args!("cannot write the journal: {error}")),
        }));
    }
}

impl Actor for Journal {
    type Context = Context<Self>;
}

impl Handler<Append> for Journal {
    type Result = ();

    fn handle(&mut self, Append { edits, then }: Append, context: &mut Context<Self>) {
        let is_idle = self.storage.is_some();
        if is_idle && self.next.edits.is_empty() && !edits.is_empty() {
            // Futures run once the mailbox is empty, so a burst of calls shares its first sync too.
            context.spawn(fut::ready(()).map(|(), journal: &mut Self, context| journal.write_next(context)));
        }
        self.next.edits.extend(edits);
        match then {
            Some(then) if !self.next.edits.is_empty() => self.next.waiting.push(then),
            Some(then) if !is_idle => self.writing.push(then),
            Some(then) => then(),
            None => {}
        }
    }
}
