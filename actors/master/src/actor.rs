//! The Master actor: it feeds [`State`], starts the work that it plans, and holds replies until they are true.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message};
use futures::future::BoxFuture;
use howdah_protocol::hbase::cluster::{Directory, HeartbeatRequest, HeartbeatResponse};
use howdah_protocol::hbase::exception;
use howdah_protocol::{Call, CallContext, RemoteError};
use howdah_runtime::{Answer, Backoff, Env};

use crate::MasterHandle;
use crate::access::Checked;
use crate::durable::Version;
use crate::plan::{Plan, Ticket};
use crate::state::{Now, State};
use crate::work::{Outcome, Work, WorkError};

/// Failed work is planned again after a pause. All work shares it, since what fails is mostly the file system.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(3));
/// After so many in a row the pauses are at their longest.
const QUIET_FAILURES: u32 = 8;
/// Replies pile up while the file system is away, and so do polls of slow procedures.
const MAX_HELD_REPLIES: usize = 4096;
/// A part of the record may stay for months. If it is lost meanwhile, only a running Master can write it again.
const READ_BACK_PERIOD: Duration = Duration::from_secs(60);
/// The servers of this process register at once, and then share the first save. Any decision ends this wait.
const REGISTRATION_WAIT: Duration = Duration::from_millis(10);

pub type Reply<T> = Answer<Result<T, RemoteError>>;
type Condition = Box<dyn Fn(&State) -> bool>;
type Perform = Box<dyn Fn(Work) -> BoxFuture<'static, Outcome> + Send>;

pub struct Master {
    env: Env,
    state: State,
    perform: Perform,
    health: MasterHandle,
    /// In the order of their calls. None is sent before everything that its call saw or did is saved.
    held: BTreeMap<u64, Held>,
    calls_held: u64,
    backoff: Backoff,
    confirming: bool,
}

struct Held {
    wait: Wait,
    reply: Box<dyn FnOnce(&State)>,
}

enum Wait {
    /// The reply was made from this version of the record, so later edits do not hold it up.
    Saved(Version),
    /// The reply is made when it is sent, so the whole record must be saved by then. The condition is absent once the
    /// caller must not be kept any longer.
    State(Option<Condition>),
}

impl Wait {
    fn is_over(&self, state: &State) -> bool {
        match self {
            // A server that is told of its registration expects a catalog with its first heartbeat.
            Self::Saved(version) => state.record.has_saved(*version) && state.catalog_source.is_some(),
            Self::State(until) => state.record.is_saved() && until.as_ref().is_none_or(|until| until(state)),
        }
    }
}

#[derive(Debug)]
enum Purpose {
    Planned(Ticket),
    ConfirmLock { asked: Instant },
    ReadBack(Vec<String>),
}

struct Done {
    purpose: Purpose,
    outcome: Outcome,
}

impl Message for Done {
    type Result = ();
}

/// For whoever has had to look at the file system first. It is answered as [`Master::decide`] does.
pub struct Decide<T>(pub Box<Decision<T>>);
type Decision<T> = dyn FnOnce(&mut State, Now) -> Result<T, RemoteError> + Send;

impl<T: 'static> Message for Decide<T> {
    type Result = Result<T, RemoteError>;
}

impl Master {
    pub fn start(
        env: &Env,
        state: State,
        health: MasterHandle,
        perform: impl Fn(Work) -> BoxFuture<'static, Outcome> + Send + 'static,
    ) -> Addr<Self> {
        let own_env = env.clone();
        let build = move |_: &mut Context<Self>| Self {
            env: own_env,
            state,
            perform: Box::new(perform),
            health,
            held: BTreeMap::new(),
            calls_held: 0,
            backoff: BACKOFF,
            confirming: false,
        };
        env.start_actor(build)
    }

    pub fn directory(&self) -> &Directory {
        &self.state.catalog.directory
    }

    pub fn authorize<R: Checked>(&self, call: &Call<R>) -> Result<(), RemoteError> {
        self.state.authorize(call)
    }

    /// The one answer that waits for no save: a lease must not depend on how long that takes. It tells of nothing but
    /// the lease, the published catalog, and how far the logs have been shipped.
    pub fn heartbeat(
        &mut self,
        call: Call<HeartbeatRequest>,
        context: &mut Context<Self>,
    ) -> Result<HeartbeatResponse, RemoteError> {
        let result = self.state.heartbeat(call.request, &call.context, self.now());
        if !self.state.is_catalog_current() {
            self.advance(context);
        }
        result
    }

    fn now(&self) -> Now {
        Now::read(&self.env)
    }

    /// Decides at once, and answers when that is saved.
    pub fn decide<T: 'static>(
        &mut self,
        context: &mut Context<Self>,
        decide: impl FnOnce(&mut State, Now) -> Result<T, RemoteError>,
    ) -> Reply<T> {
        if let Err(full) = self.check_room() {
            return Answer::now(Err(full));
        }
        let (now, (answer, responder)) = (self.now(), Answer::later());
        let decision = decide(&mut self.state, now);
        self.hold(Wait::Saved(self.state.record.version()), move |_| responder.send(decision));
        self.advance(context);
        answer
    }

    /// Decides at once, and answers when `until` holds, or when the caller should not be kept any longer. That spares
    /// it the sleep between two polls.
    pub fn await_state<D: Copy + 'static, T: 'static>(
        &mut self,
        context: &mut Context<Self>,
        (call, patience): (&CallContext, Duration),
        decide: impl FnOnce(&mut State, Now) -> Result<D, RemoteError>,
        until: fn(&State, D) -> bool,
        show: impl FnOnce(&State, D) -> Result<T, RemoteError> + 'static,
    ) -> Reply<T> {
        let time_left = call.deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(self.env.now()));
        let (answer, responder) = Answer::later();
        match self.check_room().and_then(|()| decide(&mut self.state, Now::read(&self.env))) {
            Ok(decision) => {
                let until = Box::new(move |state: &State| until(state, decision));
                let key = self.hold(Wait::State(Some(until)), move |state| responder.send(show(state, decision)));
                self.advance(context);
                // The actor polls all its timers at each message, so a call that is answered already gets none.
                if self.held.contains_key(&key) {
                    context.run_later(patience.min(time_left / 2), move |master, context| {
                        if let Some(held) = master.held.get_mut(&key) {
                            held.wait = Wait::State(None);
                            master.advance(context);
                        }
                    });
                }
                answer
            }
            Err(refusal) => self.decide(context, |_, _| Err(refusal)),
        }
    }

    fn advance(&mut self, context: &mut Context<Self>) {
        let plan = self.state.plan(self.now());
        self.carry_out(plan, context);
        self.health.trouble.set(self.state.trouble());
        self.health.ready.set(self.state.is_ready());
        for (_, held) in self.held.extract_if(.., |_, held| held.wait.is_over(&self.state)) {
            (held.reply)(&self.state);
        }
    }

    fn check_room(&self) -> Result<(), RemoteError> {
        let full = || RemoteError::new(exception::CALL_QUEUE_TOO_BIG, "too many calls are waiting in the Master");
        (self.held.len() < MAX_HELD_REPLIES).then_some(()).ok_or_else(full)
    }

    fn hold(&mut self, wait: Wait, reply: impl FnOnce(&State) + 'static) -> u64 {
        self.calls_held += 1;
        self.held.insert(self.calls_held, Held { wait, reply: Box::new(reply) });
        self.calls_held
    }

    /// Each tick sets the next, so that ticks missed in a stall are not made up for.
    fn tick(&mut self, context: &mut Context<Self>) {
        let (now, period) = (self.now(), self.state.config.server_lease / 8);
        self.state.count_silence(period);
        self.state.review_reports(now);
        self.state.balance_if_due(now);
        let is_due = self.state.grants.lock_confirmed + self.state.config.report_interval <= now.instant;
        if is_due && !std::mem::replace(&mut self.confirming, true) {
            self.launch(Purpose::ConfirmLock { asked: now.instant }, Work::ConfirmLock, context);
        }
        let probes = self.state.plan_probes();
        self.carry_out(probes, context);
        self.advance(context);
        context.run_later(period, Self::tick);
    }

    fn read_back_later(&self, context: &mut Context<Self>) {
        context.run_later(READ_BACK_PERIOD, |master, context| {
            let parts = master.state.record.parts();
            master.launch(Purpose::ReadBack(parts.clone()), Work::ReadBack(parts), context);
        });
    }

    fn carry_out(&self, plan: Plan, context: &mut Context<Self>) {
        plan.into_iter().for_each(|(ticket, work)| self.launch(Purpose::Planned(ticket), work, context));
    }

    fn launch(&self, purpose: Purpose, work: Work, context: &mut Context<Self>) {
        let (env, master, mut backoff, what) = (self.env.clone(), context.address(), self.backoff, work.purpose());
        let working = (self.perform)(work);
        let is_replaced = (!self.state.config.peers.is_empty()).then(|| self.health.is_replaced.clone());
        self.env.spawn(async move {
            let outcome = working.await;
            match &outcome {
                Err(error @ WorkError::Replaced) => {
                    return is_replaced.map_or_else(|| env.fail(error), |it| it.set(true));
                }
                Err(error) if purpose.is_repeated_after(error) => {
                    // A server that has just died or restarted is no cause for alarm; one that keeps failing is.
                    let level = if backoff.failures() >= QUIET_FAILURES { log::Level::Warn } else { log::Level::Debug };
                    log::log!(level, "cannot {what}: {error}");
                    backoff.wait(&env).await;
                }
                _ => {}
            }
            master.do_send(Done { purpose, outcome });
        });
    }
}

impl Purpose {
    /// Otherwise the error is an answer, on which the state acts at its own pace.
    fn is_repeated_after(&self, error: &WorkError) -> bool {
        match self {
            Self::Planned(Ticket::Probe(_)) | Self::ReadBack(_) => false,
            Self::Planned(Ticket::Command(command)) => !command.is_answered_by(error),
            _ => true,
        }
    }
}

impl Actor for Master {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        match self.state.config.local_servers.is_empty() {
            true => self.tick(context),
            false => _ = context.run_later(REGISTRATION_WAIT, Self::tick),
        }
        self.read_back_later(context);
    }
}

impl<T: 'static> Handler<Decide<T>> for Master {
    type Result = Reply<T>;

    fn handle(&mut self, Decide(decide): Decide<T>, context: &mut Context<Self>) -> Reply<T> {
        self.decide(context, decide)
    }
}

impl Handler<Done> for Master {
    type Result = ();

    fn handle(&mut self, Done { purpose, outcome }: Done, context: &mut Context<Self>) {
        match (&purpose, &outcome) {
            (Purpose::Planned(_), Ok(_)) => self.backoff.reset(),
            // The work has had its pause, from a copy. This counts the failure for the work that comes next.
            (_, Err(error)) if purpose.is_repeated_after(error) => _ = self.backoff.next_pause(0),
            _ => {}
        }
        match purpose {
            Purpose::Planned(ticket) => {
                self.state.finish(ticket, outcome, self.now());
                self.advance(context);
            }
            Purpose::ConfirmLock { asked } => {
                self.confirming = false;
                if outcome.is_ok() {
                    self.state.grants.lock_confirmed = asked;
                }
            }
            Purpose::ReadBack(parts) => {
                if outcome.is_err() {
                    self.state.record.distrust(&parts);
                    self.advance(context);
                }
                self.read_back_later(context);
            }
        }
    }
}
