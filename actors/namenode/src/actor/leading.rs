//! The NameNode actor's part in Raft: it proposes its edits while it leads, and applies those of others while it does not.

use actix::{ActorFutureExt, AsyncContext, Context, Handler, Message, SpawnHandle, fut};
use bytes::Bytes;
use howdah_protocol::group::Entry;
use howdah_runtime::Answer;

use super::NameNode;
use crate::group::Proposer;
use crate::namespace::Namespace;

/// Raft has a cost for each transaction, so changes that come together share one. Not many do, since checkpoints are
/// made by the count of transactions.
const CHANGES_A_TRANSACTION: usize = 8;
const FULL_TRANSACTION_BYTES: usize = 64 << 10;
/// A round costs as much as several calls. So it waits while turns of the event loop add to it, but for no more than these.
const GATHERING_TURNS: u32 = 8;

/// Called with whether its round was committed. If not, the round's edits may still be.
pub type Waiting = Box<dyn FnOnce(bool)>;

/// What a leader has under way. Bounded by the calls that connections may have in flight.
pub struct Leadership {
    proposer: Proposer,
    /// Gathers while the [`Proposer`] has the round before it.
    next: Round,
    in_flight: Option<(SpawnHandle, Vec<Waiting>)>,
    is_handing_over: bool,
}

impl Leadership {
    fn new(proposer: Proposer) -> Self {
        Self { proposer, next: Round::default(), in_flight: None, is_handing_over: false }
    }
}

#[derive(Default)]
struct Round {
    transactions: Vec<Vec<u8>>,
    changes_in_last: usize,
    waiting: Vec<Waiting>,
}

impl Round {
    fn is_empty(&self) -> bool {
        self.transactions.is_empty() && self.waiting.is_empty()
    }

    /// Says whether the edits have begun a transaction.
    fn add(&mut self, edits: &[u8]) -> bool {
        let has_room =
            |last: &Vec<u8>| self.changes_in_last < CHANGES_A_TRANSACTION && last.len() < FULL_TRANSACTION_BYTES;
        let begins = !self.transactions.last().is_some_and(has_room);
        if begins {
            self.transactions.push(Vec::new());
            self.changes_in_last = 0;
        }
        self.changes_in_last += 1;
        self.transactions.last_mut().expect("one has been begun").extend_from_slice(edits);
        begins
    }
}

/// How the namespace stands to the committed transactions.
#[derive(Default)]
pub struct Progress {
    /// Of the last that was committed.
    term: u64,
    /// The namespace is ahead by so many transactions, which this NameNode made as the leader of `own_term`.
    ahead: u64,
    own_term: u64,
    /// Some of those will never be committed.
    needs_reload: bool,
}

/// Raft has made this NameNode the leader, or no longer has it as one.
pub struct Lead(pub Option<Proposer>);

/// The next committed transactions.
pub struct Apply(pub Vec<Entry>);

pub enum Applied {
    All,
    NeedsReload,
}

/// The namespace after the last committed transaction.
pub struct Reload(pub Box<Namespace>);

/// Takes no more calls, and is answered once those under way are.
pub struct Drain;

/// Undoes a [`Drain`], if this NameNode still leads.
pub struct Resume;

impl Message for Lead {
    type Result = ();
}

impl Message for Apply {
    type Result = Result<Applied, String>;
}

impl Message for Reload {
    type Result = ();
}

impl Message for Drain {
    type Result = ();
}

impl Message for Resume {
    type Result = ();
}

impl NameNode {
    /// Whether all that the namespace shows is committed, and nobody else can have changed it since.
    pub(super) fn is_settled(&self) -> bool {
        let is_idle = self.progress.ahead == 0 && !self.namesystem.has_edits();
        !self.config.group.has_peers() && self.leadership.is_some() && is_idle
    }

    /// The edits since the last call are one change: they are committed together, or not at all.
    pub(super) fn propose_edits(&mut self, context: &mut Context<Self>) {
        if self.namesystem.has_edits() {
            let edits = self.namesystem.take_edits();
            self.progress.ahead += u64::from(self.next_round(context).add(&edits));
        }
    }

    /// Runs `waiting` once the edits that have been proposed are committed.
    pub(super) fn after_commit(&mut self, waiting: Waiting, context: &mut Context<Self>) {
        let leadership = self.leadership.as_mut().expect("only a leader vouches for a reply");
        if self.config.group.has_peers() || !leadership.next.is_empty() {
            return self.next_round(context).waiting.push(waiting);
        }
        // With no peer to be deposed by, a reply needs no round of its own.
        match &mut leadership.in_flight {
            Some((_, others)) => others.push(waiting),
            None => waiting(true),
        }
    }

    fn next_round(&mut self, context: &mut Context<Self>) -> &mut Round {
        let leadership = self.leadership.as_mut().expect("only a leader makes edits");
        if leadership.in_flight.is_none() && leadership.next.is_empty() {
            // Futures run once the mailbox is empty, so a burst of calls shares its first round too.
            context.spawn(fut::ready(()).map(|(), namenode: &mut Self, context| namenode.gather(0, None, context)));
        }
        &mut leadership.next
    }

    /// `before` is how many replies the next round had a turn ago.
    fn gather(&mut self, turns: u32, before: Option<usize>, context: &mut Context<Self>) {
        let replies = self.leadership.as_ref().filter(|it| !it.next.is_empty()).map(|it| it.next.waiting.len());
        if replies == before || turns == GATHERING_TURNS {
            return self.begin_round(context);
        }
        let turn = fut::wrap_future(tokio::task::yield_now());
        context.spawn(turn.map(move |(), namenode: &mut Self, context| namenode.gather(turns + 1, replies, context)));
    }

    fn begin_round(&mut self, context: &mut Context<Self>) {
        let is_due = |it: &&mut Leadership| it.in_flight.is_none() && !it.next.is_empty();
        let Some(leadership) = self.leadership.as_mut().filter(is_due) else { return };
        let Round { transactions, waiting, .. } = std::mem::take(&mut leadership.next);
        let transactions = transactions.into_iter().map(Bytes::from).collect();
        let committed = fut::wrap_future(leadership.proposer.commit(transactions));
        let round = context.spawn(committed.map(|(), namenode: &mut Self, context| {
            let done = namenode.leadership.as_mut().and_then(|leadership| leadership.in_flight.take());
            namenode.gather(0, None, context);
            done.into_iter().flat_map(|(_, waiting)| waiting).for_each(|waiting| waiting(true));
        }));
        leadership.in_flight = Some((round, waiting));
    }

    /// A leader's first transaction commits all before it, so only with that applied is its namespace the latest.
    fn take_over_if_due(&mut self, context: &mut Context<Self>) {
        let Some(Leadership { proposer: Proposer { term, .. }, is_handing_over: false, .. }) = self.leadership else {
            return;
        };
        if self.progress.term == term && !self.progress.needs_reload && !self.namesystem.is_active() {
            self.progress.own_term = term;
            self.on_its_own(context, |namesystem, caller| namesystem.take_over(caller, term));
        }
    }

    fn stand_by(&mut self, context: &mut Context<Self>) {
        if self.namesystem.is_active() {
            self.propose_edits(context);
            self.on_its_own(context, |namesystem, _| namesystem.stand_by());
            self.retry_parked_calls(context);
        }
    }

    fn apply(&mut self, Entry { term, edits, .. }: &Entry) -> Result<(), String> {
        let progress = &mut self.progress;
        progress.term = *term;
        progress.needs_reload |= progress.ahead > 0 && *term != progress.own_term;
        match edits {
            Some(_) if progress.needs_reload => {}
            Some(_) if progress.ahead > 0 => progress.ahead -= 1,
            Some(edits) => self.namesystem.follow(edits)?,
            None => {}
        }
        Ok(())
    }
}

impl Handler<Lead> for NameNode {
    type Result = ();

    fn handle(&mut self, Lead(proposer): Lead, context: &mut Context<Self>) {
        self.stand_by(context);
        let former = std::mem::replace(&mut self.leadership, proposer.map(Leadership::new));
        if let Some(Leadership { next, in_flight, .. }) = former {
            let (round, waiting) = in_flight.unzip();
            round.map(|round| context.cancel_future(round));
            waiting.into_iter().flatten().chain(next.waiting).for_each(|waiting| waiting(false));
        }
        self.take_over_if_due(context);
    }
}

impl Handler<Apply> for NameNode {
    type Result = Result<Applied, String>;

    fn handle(&mut self, Apply(entries): Apply, context: &mut Context<Self>) -> Self::Result {
        // Another leader's transactions can come before the word that this one is deposed.
        if entries.last().is_some_and(|entry| entry.term != self.progress.own_term) {
            self.stand_by(context);
        }
        entries.iter().try_for_each(|entry| self.apply(entry))?;
        if !self.namesystem.is_active() {
            self.on_its_own(context, |_, _| {});
            self.take_over_if_due(context);
        }
        Ok(if self.progress.needs_reload { Applied::NeedsReload } else { Applied::All })
    }
}

impl Handler<Reload> for NameNode {
    type Result = ();

    fn handle(&mut self, Reload(namespace): Reload, context: &mut Context<Self>) {
        self.stand_by(context);
        let former = self.namesystem.start_over(*namespace, self.env.now());
        // Freeing a large namespace takes longer than a leader's lease.
        drop(self.env.blocking(move || {
            drop(former);
            Ok(())
        }));
        self.progress = Progress { term: self.progress.term, ..Progress::default() };
        self.retry_parked_calls(context);
        self.take_over_if_due(context);
    }
}

impl Handler<Drain> for NameNode {
    type Result = Answer<()>;

    fn handle(&mut self, _: Drain, context: &mut Context<Self>) -> Answer<()> {
        self.stand_by(context);
        let Some(leadership) = &mut self.leadership else { return Answer::now(()) };
        leadership.is_handing_over = true;
        let (answer, responder) = Answer::later();
        self.after_commit(Box::new(|_| responder.send(())), context);
        answer
    }
}

impl Handler<Resume> for NameNode {
    type Result = ();

    fn handle(&mut self, _: Resume, context: &mut Context<Self>) {
        self.leadership.iter_mut().for_each(|leadership| leadership.is_handing_over = false);
        self.take_over_if_due(context);
    }
}
