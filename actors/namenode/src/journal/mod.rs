//! The Journal actor makes edits durable by group commit: all that arrives during one sync goes out in the next.
//!
//! A batch is replayed whole or not at all, so the edits of one call are atomic. If no directory takes a write, the
//! role stops, unless it is for want of space: then the write waits. Images are made and moved beside the actor, by
//! `service`, and never hold up a write.

mod config;
pub mod directory;
pub mod folder;
mod framing;
pub mod image;
mod mark;
mod mirrors;
mod opening;
mod room;
mod salvage;
pub mod segment;
pub mod service;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, fut};
use howdah_runtime::{Answer, Counter, Env, Gauge, Responder, Watched, is_out_of_space};

use crate::namespace::Namespace;
pub use config::{Config, Surroundings};
use directory::Directory;
use mirrors::Mirrors;
use opening::Opened;
pub use room::JournalRoom;

/// Between tries to regain the reserve, or to write when that is used up.
const ROOM_INTERVAL: Duration = Duration::from_secs(2);

pub type OnDurable = Box<dyn FnOnce() + Send>;

/// Encoded edits, perhaps none. `then` runs once they, and all before them, are on disk.
pub struct Append {
    pub edits: Vec<u8>,
    pub then: Option<OnDurable>,
}

impl Message for Append {
    type Result = ();
}

enum Ask {
    Look,
    /// Closes the open segment after the edits that have come so far, if the next can be opened.
    Roll,
    /// An image of this transaction is on disk.
    Checkpointed(u64),
}

impl Message for Ask {
    type Result = Status;
}

/// What is on disk.
#[derive(Clone)]
struct Status {
    directories: Vec<Arc<Directory>>,
    last: u64,
    /// The first transaction of the open segment.
    segment: u64,
    checkpoint: u64,
    /// Unknown for an image that an earlier process made.
    checkpointed_at: Option<Instant>,
}

/// Bounded by the calls that connections may have in flight.
#[derive(Default)]
struct Batch {
    edits: Vec<u8>,
    waiting: Vec<OnDurable>,
    rolls: Vec<Responder<Status>>,
}

impl Batch {
    fn has_work(&self) -> bool {
        !self.edits.is_empty() || !self.rolls.is_empty()
    }
}

pub struct Journal {
    env: Env,
    /// `None` while a blocking job has them, to write a batch. They hold the directories' locks, so even if this actor
    /// stops, no other NameNode can open a directory before that write has ended.
    mirrors: Option<Mirrors>,
    status: Status,
    writing: Vec<OnDurable>,
    next: Batch,
    room: Watched<JournalRoom>,
    syncs: Counter,
    directories: Gauge,
    unmerged: Gauge,
}

impl Journal {
    /// Replays the journal, or begins one in empty directories.
    pub async fn open(
        env: &Env,
        config: &crate::Config,
        room: Watched<JournalRoom>,
    ) -> io::Result<(Namespace, Addr<Self>)> {
        let (opener, config) = (env.clone(), config.clone());
        let Opened { namespace, mirrors, checkpoint } = env.blocking(move || opening::open(&opener, &config)).await?;
        let mut journal = Self {
            env: env.clone(),
            mirrors: None,
            status: Status { directories: Vec::new(), last: 0, segment: 0, checkpoint, checkpointed_at: None },
            writing: Vec::new(),
            next: Batch::default(),
            room,
            syncs: env.metrics().counter("journal_syncs", "Batches of edits written and synced"),
            directories: env.metrics().gauge("journal_directories", "Directories that take the journal's writes"),
            unmerged: env.metrics().gauge("journal_unmerged_transactions", "Transactions since the last checkpoint"),
        };
        journal.take_back(mirrors);
        journal.regain_reserve().await?;
        Ok((namespace, env.start_actor(|_| journal)))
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
        (self.status.last, self.status.segment) = (mirrors.last, mirrors.segment);
        self.mirrors = Some(mirrors);
        self.count_unmerged();
    }

    fn count_unmerged(&self) {
        self.unmerged.set(self.status.last.saturating_sub(self.status.checkpoint) as i64);
    }

    /// To be called before work is added.
    fn wake(&mut self, context: &mut Context<Self>) {
        if self.mirrors.is_some() && !self.next.has_work() {
            // Futures run once the mailbox is empty, so a burst of calls shares its first sync too.
            context.spawn(fut::ready(()).map(|(), journal: &mut Self, context| journal.write_next(context)));
        }
    }

    fn write_next(&mut self, context: &mut Context<Self>) {
        let Some(mirrors) = self.mirrors.take_if(|_| self.next.has_work()) else { return };
        let Batch { edits, waiting, rolls } = std::mem::take(&mut self.next);
        self.writing = waiting;
        let (has_edits, new_salt) = (!edits.is_empty(), (!rolls.is_empty()).then(|| self.env.random()));
        let write = write_batch(self.env.clone(), self.room.clone(), mirrors, edits, new_salt);
        context.spawn(fut::wrap_future(write).map(move |written, journal: &mut Self, context| match written {
            Ok(mirrors) => {
                journal.take_back(mirrors);
                journal.syncs.inc_by(has_edits.into());
                let durable = std::mem::take(&mut journal.writing);
                journal.write_next(context);
                durable.into_iter().for_each(|then| then());
                rolls.into_iter().for_each(|roll| roll.send(journal.status.clone()));
            }
            Err(error) => journal.env.fail(format_args!("cannot write the journal: {error}")),
        }));
    }
}

async fn write_batch(
    env: Env,
    room: Watched<JournalRoom>,
    mut mirrors: Mirrors,
    mut edits: Vec<u8>,
    new_salt: Option<u64>,
) -> io::Result<Mirrors> {
    let mut has_said_so = false;
    loop {
        let room = room.clone();
        let attempt = move || {
            let shortage = match if edits.is_empty() { Ok(()) } else { mirrors.append(&edits) } {
                Err(error) if is_out_of_space(&error) => Some(error),
                appended => {
                    appended.and_then(|()| new_salt.map_or(Ok(()), |salt| mirrors.roll(salt))).map(|()| None)?
                }
            };
            room.set(JournalRoom::of(mirrors.directories()));
            Ok((mirrors, edits, shortage))
        };
        let shortage;
        (mirrors, edits, shortage) = env.blocking(attempt).await?;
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

    fn handle(&mut self, Append { edits, then }: Append, context: &mut Context<Self>) {
        if !edits.is_empty() {
            self.wake(context);
        }
        self.next.edits.extend(edits);
        match then {
            Some(then) if !self.next.edits.is_empty() => self.next.waiting.push(then),
            Some(then) if self.mirrors.is_none() => self.writing.push(then),
            Some(then) => then(),
            None => {}
        }
    }
}

impl Handler<Ask> for Journal {
    type Result = Answer<Status>;

    fn handle(&mut self, ask: Ask, context: &mut Context<Self>) -> Self::Result {
        match ask {
            Ask::Look => {}
            Ask::Checkpointed(number) => {
                self.status.checkpoint = self.status.checkpoint.max(number);
                self.status.checkpointed_at = Some(self.env.now());
                self.count_unmerged();
            }
            Ask::Roll => {
                let (answer, responder) = Answer::later();
                self.wake(context);
                self.next.rolls.push(responder);
                return answer;
            }
        }
        Answer::now(self.status.clone())
    }
}
