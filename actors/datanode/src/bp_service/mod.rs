//! The actor that talks to one NameNode: a handshake, a registration, and then heartbeats and reports, one call at a
//! time. After any failure it stops, and its supervisor starts another, which registers again.
//!
//! Beside those calls it keeps one open on which a Howdah NameNode can ask for a heartbeat ahead of its time.
//!
//! | State | It is left | For |
//! |---|---|---|
//! | Registering | when the NameNode takes the registration | Calling: a heartbeat that asks for a report lease |
//! | Calling | when the reply comes | Calling, or Idle if the [`Schedule`] has nothing due |
//! | Calling | when a heartbeat's reply says REGISTER | Registering |
//! | Idle | on a timer, a trigger, a [`Wake`], or the reply to `awaitCommands` | Calling |
//! | Any | when a call fails | Stopped |

mod schedule;
mod session;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, SpawnHandle, WrapFuture,
};
use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::{Command, DatanodeId, HaState, command};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Answer, Env, Responder, Watched};

use crate::datanode::{DataNode, RunCommand};
use crate::ibr::{Attach, IbrManager, Urgency, Wake};
use crate::storage::Store;
use crate::{Config, transfer};
use schedule::{DueCall, Schedule};
use session::{Outcome, Session};

/// What outlives the incarnations of one [`BpServiceActor`].
pub struct Link {
    pub env: Env,
    pub config: Arc<Config>,
    /// The NameNode's.
    pub address: String,
    pub id: DatanodeId,
    pub store: Arc<Store>,
    pub datanode: Addr<DataNode>,
    pub reports: Addr<IbrManager>,
    pub transfers: Arc<transfer::Server>,
    pub contact: Watched<Contact>,
}

#[derive(Default)]
pub struct Contact {
    /// The NameNode has accepted a full report.
    pub has_reported: bool,
    /// It was the active one at its latest heartbeat.
    pub is_active: bool,
    /// The last failure since it did, so that a long outage is logged once.
    last_error: Option<String>,
}

impl Contact {
    /// Why the NameNode does not know what this node holds.
    pub fn trouble(&self) -> Option<String> {
        self.last_error.clone().or_else(|| (!self.has_reported).then(|| "it has not taken a block report yet".into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportKind {
    Incremental,
    Full,
}

/// Forces a report, and is answered once the NameNode has it.
pub struct TriggerReport(pub ReportKind);

impl Message for TriggerReport {
    type Result = ();
}

/// Asks for a heartbeat ahead of its time.
pub struct HeartbeatNow;

impl Message for HeartbeatNow {
    type Result = ();
}

/// The state of `awaitCommands`, the long poll on which the NameNode can ask for a heartbeat.
enum LongPoll {
    /// It is made after the next heartbeat.
    Idle,
    Open(SpawnHandle),
    /// The NameNode is Apache's.
    NotServed,
}

pub struct BpServiceActor {
    link: Arc<Link>,
    /// Absent until the NameNode has taken the registration.
    session: Option<Arc<Session>>,
    schedule: Schedule,
    calling: bool,
    /// What the NameNode said in the session's latest heartbeat. Only an active one may give orders.
    namenode_state: Option<i32>,
    long_poll: LongPoll,
    triggers: Vec<(ReportKind, Responder<()>)>,
}

impl BpServiceActor {
    pub fn new(link: Arc<Link>) -> Self {
        let schedule = Schedule::after_registration();
        Self {
            link,
            session: None,
            schedule,
            calling: false,
            namenode_state: None,
            long_poll: LongPoll::Idle,
            triggers: Vec::new(),
        }
    }

    /// Makes the next call, unless one is under way. Every event that makes a call due ends here.
    fn advance(&mut self, context: &mut Context<Self>) {
        if !self.calling {
            self.make_next_call(context);
        }
        if cfg!(debug_assertions) {
            self.check_invariants();
        }
    }

    fn check_invariants(&self) {
        if self.session.is_none() {
            assert!(self.calling, "an actor without a registration is registering");
            assert_eq!(self.namenode_state, None, "a NameNode gives orders only under the present registration");
            assert!(!matches!(self.long_poll, LongPoll::Open(_)), "awaitCommands needs a registration");
        }
        if !self.calling {
            assert!(self.schedule.is_idle(), "an idle actor has no call due");
            let waits_for_lease = |kind| kind == ReportKind::Full && self.schedule.awaits_lease();
            assert!(self.triggers.iter().all(|(kind, _)| waits_for_lease(*kind)), "no trigger is forgotten");
        }
    }

    fn make_next_call(&mut self, context: &mut Context<Self>) {
        let Some(session) = self.session.clone() else {
            let registering = Session::establish(self.link.clone());
            return self.call(context, registering, |actor, session, _| {
                actor.session = Some(Arc::new(session));
                Ok(())
            });
        };
        let Some(call) = self.schedule.next() else { return };
        let satisfied = match call {
            DueCall::IncrementalReport(Urgency::Now) => Some(ReportKind::Incremental),
            DueCall::FullReport { .. } => Some(ReportKind::Full),
            _ => None,
        };
        let triggers: Vec<_> = self.triggers.extract_if(.., |(kind, _)| Some(*kind) == satisfied).collect();
        self.call(context, async move { session.perform(call).await }, |actor, outcome, context| {
            actor.on_reply(outcome, context)?;
            triggers.into_iter().for_each(|(_, responder)| responder.send(()));
            Ok(())
        });
    }

    fn call<T: 'static>(
        &mut self,
        context: &mut Context<Self>,
        call: impl Future<Output = Result<T, CallError>> + 'static,
        on_success: impl FnOnce(&mut Self, T, &mut Context<Self>) -> Result<(), CallError> + 'static,
    ) {
        self.calling = true;
        context.spawn(call.into_actor(self).map(|result, actor, context| {
            match result.and_then(|value| on_success(actor, value, context)) {
                Ok(()) => {
                    actor.calling = false;
                    actor.advance(context);
                }
                Err(error) => actor.give_up(&error, context),
            }
        }));
    }

    fn on_reply(&mut self, outcome: Outcome, context: &mut Context<Self>) -> Result<(), CallError> {
        let commands = match outcome {
            Outcome::IncrementalReport => return Ok(()),
            Outcome::Heartbeat(reply) if reply.commands.iter().any(is_register) => return self.register_again(context),
            Outcome::Heartbeat(reply) => {
                self.namenode_state = Some(reply.ha_status.state);
                self.link.contact.update(|contact| contact.is_active = reply.ha_status.state() == HaState::Active);
                self.schedule.lease_granted(reply.report_lease());
                self.await_commands(context);
                reply.commands
            }
            Outcome::FullReport(commands) if commands.iter().any(is_register) => {
                return Err(RemoteError::io("it took no full report, and asks for a registration").into());
            }
            Outcome::FullReport(commands) => {
                self.link.contact.update(|contact| (contact.has_reported, contact.last_error) = (true, None));
                commands
            }
        };
        let is_active = self.namenode_state == Some(HaState::Active.into());
        if let Some(session) = self.session.as_ref().filter(|session| is_active && session.is_with_latest_active()) {
            for command in commands {
                self.link.datanode.do_send(RunCommand { command, namenode: session.namenode.clone() });
            }
        }
        Ok(())
    }

    /// At once, unless the NameNode has forgotten a registration that it has only just taken: that could spin.
    fn register_again(&mut self, context: &mut Context<Self>) -> Result<(), CallError> {
        self.namenode_state.take().ok_or_else(|| RemoteError::io("it does not keep the registration"))?;
        if let LongPoll::Open(call) = std::mem::replace(&mut self.long_poll, LongPoll::Idle) {
            context.cancel_future(call);
        }
        self.session = None;
        self.schedule = Schedule::after_registration();
        Ok(())
    }

    fn await_commands(&mut self, context: &mut Context<Self>) {
        let (LongPoll::Idle, Some(session)) = (&self.long_poll, self.session.clone()) else { return };
        let call =
            async move { session.await_commands().await }.into_actor(self).map(|result, actor, context| match result {
                Ok(()) => {
                    actor.long_poll = LongPoll::Idle;
                    actor.schedule.heartbeat_due();
                    actor.advance(context);
                }
                Err(CallError::Remote(_)) => actor.long_poll = LongPoll::NotServed,
                Err(error) => actor.give_up(&error, context),
            });
        self.long_poll = LongPoll::Open(context.spawn(call));
    }

    fn give_up(&mut self, error: &CallError, context: &mut Context<Self>) {
        let cause = error.to_string();
        let earlier = self.link.contact.update(|contact| contact.last_error.replace(cause.clone()));
        let level = match error {
            _ if earlier.as_ref() == Some(&cause) => log::Level::Debug,
            // Roles start in any order.
            CallError::Io(_) if !self.link.contact.read(|contact| contact.has_reported) => log::Level::Info,
            _ => log::Level::Warn,
        };
        log::log!(level, "{} will try the NameNode at {} again: {cause}", self.link.env.name(), self.link.address);
        context.stop();
    }
}

fn is_register(command: &Command) -> bool {
    command.kind == i32::from(command::Kind::Register)
}

impl Actor for BpServiceActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.link.reports.do_send(Attach(context.address().recipient()));
        context.run_interval(self.link.config.heartbeat_interval, |actor, context| {
            actor.schedule.heartbeat_due();
            actor.advance(context);
        });
        let interval = self.link.config.full_report_interval;
        // A random phase keeps DataNodes that started together from reporting together.
        let phase = interval.mul_f64(self.link.env.random() as f64 / u64::MAX as f64);
        context.run_later(phase, move |actor, context| {
            actor.schedule.full_report_due();
            context.run_interval(interval, |actor, _| actor.schedule.full_report_due());
        });
        self.advance(context);
    }
}

impl Handler<Wake> for BpServiceActor {
    type Result = ();

    fn handle(&mut self, _: Wake, context: &mut Context<Self>) {
        self.schedule.incremental_report_due(Urgency::IfDue);
        self.advance(context);
    }
}

impl Handler<HeartbeatNow> for BpServiceActor {
    type Result = ();

    fn handle(&mut self, _: HeartbeatNow, context: &mut Context<Self>) {
        self.schedule.heartbeat_due();
        self.advance(context);
    }
}

impl Handler<TriggerReport> for BpServiceActor {
    type Result = Answer<()>;

    fn handle(&mut self, TriggerReport(kind): TriggerReport, context: &mut Context<Self>) -> Answer<()> {
        let (answer, responder) = Answer::later();
        self.triggers.push((kind, responder));
        match kind {
            ReportKind::Incremental => self.schedule.incremental_report_due(Urgency::Now),
            ReportKind::Full => self.schedule.force_full_report(),
        }
        self.advance(context);
        answer
    }
}
