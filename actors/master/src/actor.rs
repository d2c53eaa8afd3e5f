//! The Master actor: it feeds [`State`], starts the work that it plans, and holds replies until they are true.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message};
use futures::future::BoxFuture;
use howdah_protocol::hbase::exception;
use howdah_protocol::hbase::get_procedure_result_response::State as Progress;
use howdah_protocol::{CallContext, RemoteError};
use howdah_runtime::{Answer, Env, Watched};

use crate::plan::Ticket;
use crate::state::{Now, ProcedureId, State};
use crate::work::{Work, WorkError};

/// Failed work is planned again after a pause that doubles between these.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LAST_PAUSE: Duration = Duration::from_secs(3);
/// A poll for a running procedure is held this long at most, which spares its client a sleep between polls.
const POLL_PATIENCE: Duration = Duration::from_secs(5);
/// Replies pile up only while the file system is away.
const MAX_HELD_REPLIES: usize = 4096;

pub type Reply<T> = Answer<Result<T, RemoteError>>;
type Perform = Box<dyn Fn(Work) -> BoxFuture<'static, Result<(), WorkError>> + Send>;

pub struct Master {
    env: Env,
    pub state: State,
    perform: Perform,
    ready: Watched<bool>,
    /// Replies that follow from changes not yet stored.
    held: Vec<Box<dyn FnOnce()>>,
    polls: BTreeMap<u64, Poll>,
    polls_taken: u64,
    pause: Duration,
    confirming: bool,
}

struct Poll {
    procedure: ProcedureId,
    answer: Box<dyn FnOnce(Progress)>,
}

#[derive(Debug)]
enum Purpose {
    Planned(Ticket),
    ConfirmTenure { asked: Instant },
}

struct Outcome {
    purpose: Purpose,
    succeeded: bool,
}

impl Message for Outcome {
    type Result = ();
}

impl Master {
    /// Gives the actor, and whether the cluster is ready.
    pub fn start(
        env: &Env,
        state: State,
        perform: impl Fn(Work) -> BoxFuture<'static, Result<(), WorkError>> + Send + 'static,
    ) -> (Addr<Self>, Watched<bool>) {
        let ready = Watched::new(false);
        let (own_env, own_ready) = (env.clone(), ready.clone());
        let build = move |_: &mut Context<Self>| Self {
            env: own_env,
            state,
            perform: Box::new(perform),
            ready: own_ready,
            held: Vec::new(),
            polls: BTreeMap::new(),
            polls_taken: 0,
            pause: FIRST_PAUSE,
            confirming: false,
        };
        (env.start_actor(build), ready)
    }

    pub fn now(&self) -> Now {
        Now::read(&self.env)
    }

    /// Decides at once, and answers when everything that the decision saw or did is stored.
    pub fn decide<T: 'static>(
        &mut self,
        context: &mut Context<Self>,
        decide: impl FnOnce(&mut State, Now) -> Result<T, RemoteError>,
    ) -> Reply<T> {
        if self.held.len() >= MAX_HELD_REPLIES {
            let cause = "the Master is waiting for the file system";
            return Answer::now(Err(RemoteError::new(exception::CALL_QUEUE_TOO_BIG, cause)));
        }
        let (now, (answer, responder)) = (self.now(), Answer::later());
        let result = decide(&mut self.state, now);
        self.held.push(Box::new(move || responder.send(result)));
        self.advance(context);
        answer
    }

    /// Answers when the procedure is no longer running, or when the caller should not be kept any longer.
    pub fn poll<T: 'static>(
        &mut self,
        context: &mut Context<Self>,
        call: &CallContext,
        procedure: ProcedureId,
        show: impl FnOnce(Progress) -> T + 'static,
    ) -> Reply<T> {
        let progress = self.state.progress(procedure);
        if progress != Progress::Running || self.polls.len() >= MAX_HELD_REPLIES {
            return Answer::now(Ok(show(progress)));
        }
        let (key, (answer, responder)) = (self.polls_taken, Answer::later());
        self.polls_taken += 1;
        self.polls
            .insert(key, Poll { procedure, answer: Box::new(move |progress| responder.send(Ok(show(progress)))) });
        let time_left =
            call.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(self.env.now()));
        context.run_later(POLL_PATIENCE.min(time_left / 2), move |master, _| master.answer_poll(key));
        answer
    }

    pub fn advance(&mut self, context: &mut Context<Self>) {
        for (ticket, work) in self.state.plan(self.now()) {
            self.launch(Purpose::Planned(ticket), work, context);
        }
        self.ready.set(self.state.is_ready());
        if self.state.is_stored() {
            self.held.drain(..).for_each(|reply| reply());
        }
        let ended = self.polls.iter().filter(|(_, poll)| self.state.progress(poll.procedure) != Progress::Running);
        for key in ended.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.answer_poll(key);
        }
    }

    fn answer_poll(&mut self, key: u64) {
        if let Some(poll) = self.polls.remove(&key) {
            (poll.answer)(self.state.progress(poll.procedure));
        }
    }

    fn tick(&mut self, context: &mut Context<Self>) {
        let now = self.now();
        self.state.expire_servers(now);
        if !std::mem::replace(&mut self.confirming, true) {
            self.launch(Purpose::ConfirmTenure { asked: now.instant }, Work::ConfirmTenure, context);
        }
        self.advance(context);
    }

    fn launch(&self, purpose: Purpose, work: Work, context: &mut Context<Self>) {
        let (env, master, pause, what) = (self.env.clone(), context.address(), self.pause, work.purpose());
        let working = (self.perform)(work);
        self.env.spawn(async move {
            let result = working.await;
            match &result {
                Ok(()) => {}
                Err(error @ WorkError::Replaced) => return env.fail(error),
                Err(error) => {
                    // A server that has just died or restarted is no cause for alarm; one that keeps failing is.
                    let level = if pause == LAST_PAUSE { log::Level::Warn } else { log::Level::Debug };
                    log::log!(level, "cannot {what}: {error}");
                    env.sleep(pause).await;
                }
            }
            master.do_send(Outcome { purpose, succeeded: result.is_ok() });
        });
    }
}

impl Actor for Master {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(self.state.config.heartbeat_interval, Self::tick);
        self.advance(context);
    }
}

impl Handler<Outcome> for Master {
    type Result = ();

    fn handle(&mut self, Outcome { purpose, succeeded }: Outcome, context: &mut Context<Self>) {
        match purpose {
            Purpose::Planned(ticket) => {
                self.pause = if succeeded { FIRST_PAUSE } else { LAST_PAUSE.min(self.pause * 2) };
                self.state.finish(ticket, succeeded);
                self.advance(context);
            }
            Purpose::ConfirmTenure { asked } => {
                self.confirming = false;
                if succeeded {
                    self.state.tenure_confirmed = asked;
                }
            }
        }
    }
}
