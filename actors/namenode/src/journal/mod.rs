//! The journal is Raft's log on disk. The Journal actor does its writes in order, and transactions that arrive during
//! one sync go out in the next.
//!
//! A transaction holds the edits of one call, so those are atomic. If no directory takes a write, the role stops, unless
//! it is for want of space: then the write waits. Images are made and moved beside the actor, by `service`, and never
//! hold up a write.
//!
//! Only the open segment holds transactions that may yet be undone, because a new segment begins after the last that is
//! committed and repeats the rest. So closed segments and images never change, and a truncation is a new segment too.

pub mod ballot;
pub mod checkpoint;
mod config;
pub mod directory;
pub mod fetch;
pub mod folder;
mod framing;
pub mod image;
pub mod mark;
mod membership;
mod migration;
mod mirrors;
pub mod opening;
mod room;
mod salvage;
pub mod segment;
pub mod service;
pub mod state;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, fut};
use howdah_protocol::group::Entry;
use howdah_runtime::{Answer, Counter, Env, Gauge, Watched, is_out_of_space};

use ballot::Ballot;
pub use config::{Config, Surroundings};
use directory::Directory;
use mirrors::Mirrors;
pub use room::JournalRoom;
use state::{State, Window, put_entry};

/// Between tries to regain the reserve, or to write when that is used up.
const ROOM_INTERVAL: Duration = Duration::from_secs(2);

pub type OnDurable = Box<dyn FnOnce() + Send>;

/// The next transactions. `then` runs once they are on disk.
pub struct Append {
    pub entries: Vec<Entry>,
    pub then: OnDurable,
}

impl Message for Append {
    type Result = ();
}

/// Each is answered once it, and all before it, is on disk.
pub enum Write {
    /// Closes the open segment after the last committed transaction, if the next can be opened.
    Roll,
    /// Undoes the transactions after this one.
    Truncate(u64),
    Ballot(Ballot),
    /// Takes the place of all transactions up to its own.
    Install(Arc<State>),
}

impl Message for Write {
    type Result = Status;
}

enum Ask {
    Look,
    /// An image of this transaction is on disk.
    Checkpointed(u64),
}

impl Message for Ask {
    type Result = Status;
}

#[derive(Clone)]
pub struct Status {
    directories: Vec<Arc<Directory>>,
    /// The last transaction that was committed when the message came.
    last: u64,
    /// The first transaction of the open segment.
    segment: u64,
    checkpoint: u64,
    /// Unknown for an image that an earlier process made.
    checkpointed_at: Option<Instant>,
}

/// After a want of space, it is run again.
type Step = Box<dyn FnMut(&mut Mirrors) -> io::Result<()> + Send>;
type Then = Box<dyn FnOnce(&mut Journal) + Send>;

/// Bounded by what Raft has in flight.
enum Job {
    Append(Vec<u8>, Vec<OnDurable>),
    Other(Step, Then),
}

pub struct Journal {
    env: Env,
    /// `None` while a blocking job has them. They hold the directories' locks, so even if this actor stops, no other
    /// NameNode can open a directory before that write has ended.
    mirrors: Option<Mirrors>,
    status: Status,
    jobs: VecDeque<Job>,
    /// The last transaction that this NameNode knows to be committed.
    committed: Watched<u64>,
    /// Those after it, whether they are written or wait to be.
    uncommitted: Window,
    room: Watched<JournalRoom>,
    syncs: Counter,
    directories: Gauge,
    unmerged: Gauge,
}

impl Journal {
    /// `log` ends where the journal does, and has all after `committed`.
    pub async fn start(
        env: &Env,
        opening::Files { mirrors, checkpoint }: opening::Files,
        mut log: Window,
        committed: Watched<u64>,
        room: Watched<JournalRoom>,
    ) -> io::Result<Addr<Self>> {
        log.drop_through(committed.get());
        let mut journal = Self {
            env: env.clone(),
            mirrors: None,
            status: Status { directories: Vec::new(), last: 0, segment: 0, checkpoint, checkpointed_at: None },
            jobs: VecDeque::new(),
            committed,
            uncommitted: log,
            room,
            syncs: env.metrics().counter("journal_syncs", "Batches of edits written and synced"),
            directories: env.metrics().gauge("journal_directories", "Directories that take the journal's writes"),
            unmerged: env.metrics().gauge("journal_unmerged_transactions", "Transactions since the last checkpoint"),
        };
        journal.take_back(mirrors);
        journal.regain_reserve().await?;
        Ok(env.start_actor(|_| journal))
    }

    fn regain_reserve(&self) -> impl Future<Output = io::Result<()>> + use<> {
        let (directories, room) = (self.status.directories.clone(), self.room.clone());
        self.env.blocking(move || {
            room.set(JournalRoom::regain(&directories));
            Ok(())
        })
    }

    /// Each look sets the next, so that none pile up behind a slow disk.
    fn watch_room(&mut self, context: &mut Context<Self>) {
        context.run_later(ROOM_INTERVAL, |journal, context| {
            let regained = fut::wrap_future(journal.regain_reserve());
            context.spawn(regained.map(|_, journal: &mut Self, context| journal.watch_room(context)));
        });
    }

    fn take_back(&mut self, mirrors: Mirrors) {
        if mirrors.directories().len() != self.status.directories.len() {
            self.status.directories = mirrors.directories().cloned().collect();
            self.directories.set(self.status.directories.len() as i64);
        }
        self.status.segment = mirrors.segment;
        self.mirrors = Some(mirrors);
        self.count_unmerged();
    }

    fn count_unmerged(&self) {
        self.unmerged.set(self.uncommitted.last().index.saturating_sub(self.status.checkpoint) as i64);
    }

    fn note_committed(&mut self) -> u64 {
        self.uncommitted.drop_through(self.committed.get());
        self.uncommitted.before.index
    }

    /// As a batch.
    fn encode_uncommitted(&self) -> Vec<u8> {
        let mut batch = Vec::new();
        self.uncommitted.from(0).for_each(|(_, entry)| put_entry(entry, &mut batch));
        batch
    }

    fn do_next_job(&mut self, context: &mut Context<Self>) {
        let Some(mirrors) = self.mirrors.take_if(|_| !self.jobs.is_empty()) else { return };
        let (step, then): (Step, Then) = match self.jobs.pop_front().expect("one is due") {
            Job::Other(step, then) => (step, then),
            Job::Append(batch, waiting) => (
                Box::new(move |mirrors| mirrors.append(&batch)),
                Box::new(|journal| {
                    journal.syncs.inc();
                    waiting.into_iter().for_each(|then| then());
                }),
            ),
        };
        let work = run(self.env.clone(), self.room.clone(), mirrors, step);
        context.spawn(fut::wrap_future(work).map(move |outcome, journal: &mut Self, context| match outcome {
            Ok(mirrors) => {
                journal.take_back(mirrors);
                then(journal);
                journal.do_next_job(context);
            }
            Err(error) => journal.env.fail(format_args!("cannot write the journal: {error}")),
        }));
    }
}

async fn run(env: Env, room: Watched<JournalRoom>, mut mirrors: Mirrors, mut step: Step) -> io::Result<Mirrors> {
    let mut has_said_so = false;
    loop {
        let room = room.clone();
        let attempt = move || {
            let shortage = match step(&mut mirrors) {
                Err(error) if is_out_of_space(&error) => Some(error),
                done => done.map(|()| None)?,
            };
            room.set(JournalRoom::of(mirrors.directories()));
            Ok((mirrors, step, shortage))
        };
        let shortage;
        (mirrors, step, shortage) = env.blocking(attempt).await?;
        let Some(error) = shortage else { return Ok(mirrors) };
        if !std::mem::replace(&mut has_said_so, true) {
            log::error!("the journal has used up its reserve, and all changes wait for space: {error}");
        }
        env.sleep(ROOM_INTERVAL).await;
    }
}

impl Actor for Journal {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.watch_room(context);
    }
}

impl Handler<Append> for Journal {
    type Result = ();

    fn handle(&mut self, Append { entries, then }: Append, context: &mut Context<Self>) {
        let mut committed = Some(self.note_committed());
        let (mut batch, mut waiting) = match self.jobs.pop_back() {
            Some(Job::Append(batch, waiting)) => (batch, waiting),
            other => {
                self.jobs.extend(other);
                Default::default()
            }
        };
        for entry in entries {
            // A start applies what these say is committed, and so need not hold a whole segment in memory.
            let entry = Entry { committed: committed.take(), ..entry };
            put_entry(&entry, &mut batch);
            self.uncommitted.push(Entry { committed: None, ..entry });
        }
        waiting.push(then);
        self.jobs.push_back(Job::Append(batch, waiting));
        self.do_next_job(context);
    }
}

impl Handler<Write> for Journal {
    type Result = Answer<Status>;

    fn handle(&mut self, write: Write, context: &mut Context<Self>) -> Self::Result {
        let (last, salt, mut image) = (self.note_committed(), self.env.random(), None);
        let step: Step = match write {
            Write::Roll => {
                let rest = self.encode_uncommitted();
                Box::new(move |mirrors| mirrors.roll(last + 1, &rest, salt))
            }
            Write::Truncate(kept) => {
                assert!(kept >= last, "transaction {last} is committed, and cannot be undone");
                self.uncommitted.truncate_after(kept);
                let rest = self.encode_uncommitted();
                Box::new(move |mirrors| mirrors.truncate(kept, last + 1, &rest, salt))
            }
            Write::Ballot(ballot) => Box::new(move |mirrors| mirrors.write_ballot(&ballot)),
            Write::Install(state) => {
                self.uncommitted.skip_to(state.last);
                let rest = self.encode_uncommitted();
                image = Some(state.last.index);
                Box::new(move |mirrors| mirrors.install(&state, &rest, salt))
            }
        };
        let (answer, responder) = Answer::later();
        let then = move |journal: &mut Self| {
            journal.status.checkpoint = image.unwrap_or(journal.status.checkpoint);
            responder.send(Status { last, ..journal.status.clone() });
        };
        self.jobs.push_back(Job::Other(step, Box::new(then)));
        self.do_next_job(context);
        answer
    }
}

impl Handler<Ask> for Journal {
    type Result = Answer<Status>;

    fn handle(&mut self, ask: Ask, _: &mut Context<Self>) -> Self::Result {
        if let Ask::Checkpointed(number) = ask {
            self.status.checkpoint = self.status.checkpoint.max(number);
            self.status.checkpointed_at = Some(self.env.now());
            self.count_unmerged();
        }
        Answer::now(Status { last: self.note_committed(), ..self.status.clone() })
    }
}
