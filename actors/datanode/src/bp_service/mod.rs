//! The actor that talks to one NameNode: a handshake, a registration, and then heartbeats and reports, one call at a
//! time. After any failure it stops, and its supervisor starts another, which registers again.
//!
//! Beside those calls it keeps one open on which a Howdah NameNode can ask for a heartbeat ahead of its time.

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

use crate::datanode::{DataNode, Obey};
use crate::ibr::{Attach, IbrManager, Urgency, Wake};
use crate::storage::Store;
use crate::{Config, transfer};
use schedule::{Schedule, Step};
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
    /// The last failure since it did, so that a long outage is logged once.
    complaint: Option<String>,
}

impl Contact {
    /// Why the NameNode does not know what this node holds.
    pub fn trouble(&self) -> Option<String> {
        self.complaint.clone().or_else(|| (!self.has_reported).then(|| "it has not taken a block report yet".into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportKind {
    Incremental,
    Full,
}

/// Forces a report, and is answered once the NameNode has it.
pub struct Trigger(pub ReportKind);

impl Message for Trigger {
    type Result = ();
}

/// Asks for a heartbeat ahead of its time.
pub struct Beat;

impl Message for Beat {
    type Result = ();
}

/// The state of the call on which the NameNode can ask for a heartbeat.
enum Summons {
    /// It is made after the next heartbeat.
    Idle,
    Awaited(SpawnHandle),
    /// The NameNode is Apache's.
    NotServed,
}

pub struct BpServiceActor {
    link: Arc<Link>,
    /// Absent until the NameNode has taken the registration.
    session: Option<Arc<Session>>,
    schedule: Schedule,
    calling: bool,
    /// What the NameNode said in the session's latest heartbeat. Only the active one of two may give orders.
    namenode_state: Option<i32>,
    summons: Summons,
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
            summons: Summons::Idle,
            triggers: Vec::new(),
        }
    }

    /// Makes the next call, unless one is under way.
    fn advance(&mut self, context: &mut Context<Self>) {
        if self.calling {
            return;
        }
        let Some(session) = self.session.clone() else {
            let registering = Session::establish(self.link.clone());
            return self.call(context, registering, |actor, session, _| {
                actor.session = Some(Arc::new(session));
                Ok(())
            });
        };
        let Some(step) = self.schedule.next() else { return };
        let satisfied = match step {
            Step::IncrementalReport(Urgency::Now) => Some(ReportKind::Incremental),
            Step::FullReport { .. } => Some(ReportKind::Full),
            _ => None,
        };
        let triggers: Vec<_> = self.triggers.extract_if(.., |(kind, _)| Some(*kind) == satisfied).collect();
        self.call(context, async move { session.perform(step).await }, |actor, outcome, context| {
            actor.digest(outcome, context)?;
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

    fn digest(&mut self, outcome: Outcome, context: &mut Context<Self>) -> Result<(), CallError> {
        let commands = match outcome {
            Outcome::IncrementalReport => return Ok(()),
            Outcome::Heartbeat(reply) if reply.commands.iter().any(is_register) => return self.register_again(context),
            Outcome::Heartbeat(reply) => {
                self.namenode_state = Some(reply.ha_status.state);
                self.schedule.lease_granted(reply.report_lease());
                self.await_summons(context);
                reply.commands
            }
            Outcome::FullReport(commands) if commands.iter().any(is_register) => {
                return Err(RemoteError::io("it took no full report, and asks for a registration").into());
            }
            Outcome::FullReport(commands) => {
                self.link.contact.set(Contact { has_reported: true, complaint: None });
                commands
            }
        };
        if let Some(session) = self.session.as_ref().filter(|_| self.namenode_state == Some(HaState::Active.into())) {
            for command in commands {
                self.link.datanode.do_send(Obey { command, namenode: session.namenode.clone() });
            }
        }
        Ok(())
    }

    /// At once, unless the NameNode has forgotten a registration that it has only just taken: that could spin.
    fn register_again(&mut self, context: &mut Context<Self>) -> Result<(), CallError> {
        self.namenode_state.take().ok_or_else(|| RemoteError::io("it does not keep the registration"))?;
        if let Summons::Awaited(call) = std::mem::replace(&mut self.summons, Summons::Idle) {
            context.cancel_future(call);
        }
        self.session = None;
        self.schedule = Schedule::after_registration();
        Ok(())
    }

    fn await_summons(&mut self, context: &mut Context<Self>) {
        let (Summons::Idle, Some(session)) = (&self.summons, self.session.clone()) else { return };
        let call = async move { session.summons().await }.into_actor(self).map(|result, actor, context| match result {
            Ok(()) => {
                actor.summons = Summons::Idle;
                actor.schedule.heartbeat_due();
                actor.advance(context);
            }
            Err(CallError::Remote(_)) => actor.summons = Summons::NotServed,
            Err(error) => actor.give_up(&error, context),
        });
        self.summons = Summons::Awaited(context.spawn(call));
    }

    fn give_up(&mut self, error: &CallError, context: &mut Context<Self>) {
        let cause = error.to_string();
        let earlier = self.link.contact.update(|contact| contact.complaint.replace(cause.clone()));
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

impl Handler<Beat> for BpServiceActor {
    type Result = ();

    fn handle(&mut self, _: Beat, context: &mut Context<Self>) {
        self.schedule.heartbeat_due();
        self.advance(context);
    }
}

impl Handler<Trigger> for BpServiceActor {
    type Result = Answer<()>;

    fn handle(&mut self, Trigger(kind): Trigger, context: &mut Context<Self>) -> Answer<()> {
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
