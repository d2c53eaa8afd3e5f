//! The NameNode actor: it gives each call to the namesystem, and carries out what that decides.
//!
//! A call that has to wait is parked, and full reports and reviews of the block map run in slices between calls.

mod leading;

use std::time::Instant;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, fut};
use howdah_protocol::hdfs::exception::STANDBY;
use howdah_protocol::hdfs::{Empty, RefreshNodes, RefreshUserToGroupsMappings};
use howdah_protocol::ipc::IN_DOUBT;
use howdah_protocol::{Call, CallContext, RemoteError, Rpc};
use howdah_runtime::lease::{LeaseEvent, LeaseManager, Release, Renew};
use howdah_runtime::security::{GroupCache, Groups, Guard, audit};
use howdah_runtime::{Alarm, Answer, Env, Responder, Watched};

use crate::Config;
use crate::datanodes::Hosts;
use crate::journal::JournalRoom;
use crate::namespace::{Client, Namespace};
use crate::namesystem::{Caller, LeaseChange, Namesystem, Outcome};
use crate::parking::Parking;
use crate::service::{Kind, Operation};
pub use leading::{Applied, Apply, Drain, Lead, Reload, Resume};
use leading::{Leadership, Progress};

type Reply<R> = Result<<R as Rpc>::Reply, RemoteError>;
type Retry = Box<dyn FnOnce(&mut NameNode, &mut Context<NameNode>)>;

pub struct NameNode {
    env: Env,
    namesystem: Namesystem,
    /// While Raft has this NameNode as the leader. It is active only once it has caught up.
    leadership: Option<Leadership>,
    progress: Progress,
    leases: Addr<LeaseManager<Client>>,
    groups: GroupCache,
    parking: Parking<Retry>,
    alarm: Alarm,
    config: Config,
    /// A slice of the backlog is scheduled.
    is_working: bool,
}

/// A call that has not been answered yet.
struct Pending<R: Operation> {
    call: Call<R>,
    groups: Groups,
    arrived: Instant,
    responder: Responder<Reply<R>>,
}

/// Asks why changes are refused, and how to end that.
struct ExplainSafeMode;

impl Message for ExplainSafeMode {
    type Result = Option<String>;
}

/// The topology script's answer for the DataNode with this UUID.
pub struct SetRack(pub String, pub String);

impl Message for SetRack {
    type Result = ();
}

impl NameNode {
    pub(crate) fn start(env: &Env, config: Config, namespace: Namespace, room: Watched<JournalRoom>) -> Addr<Self> {
        let own = env.clone();
        env.start_actor(move |context| Self {
            leadership: None,
            progress: Progress::default(),
            leases: LeaseManager::start(&own, config.lease_limits, context.address().recipient()),
            groups: config.groups.clone(),
            parking: Parking::new(),
            alarm: Alarm::default(),
            config: config.clone(),
            is_working: false,
            namesystem: Namesystem::new(config, namespace, room, own.now(), own.random()),
            env: own,
        })
    }

    /// If the NameNode leads and is in safe mode: the cause, and the way forward.
    pub async fn safe_mode(namenode: &Addr<Self>) -> Option<String> {
        namenode.send(ExplainSafeMode).await.ok().flatten()
    }

    fn caller<'a>(&self, context: &'a CallContext, groups: &'a [String], now: Instant) -> Caller<'a> {
        Caller { context, groups, now, wall_millis: self.env.wall_millis(), parked_since: None }
    }

    fn decide<R: Operation>(
        &mut self,
        call: &Call<R>,
        groups: &[String],
        now: Instant,
        parked_since: Option<Instant>,
    ) -> Outcome<R::Reply> {
        let caller = Caller { parked_since, ..self.caller(&call.context, groups, now) };
        if R::KIND.needs_leader() && !self.namesystem.is_active() {
            return Outcome {
                result: Err(RemoteError::new(STANDBY, "this NameNode is not the leader")),
                awaited: None,
            };
        }
        // In a group, a copy of a change can be held up on one NameNode while its client goes on through another. So
        // every outcome is kept there: a change that did nothing, or was refused, could take effect later.
        let is_in_group = self.config.group.has_peers();
        let keeps_reply = R::KIND == Kind::AtMostOnce || (R::KIND == Kind::Change && is_in_group);
        if keeps_reply && let Some(result) = self.namesystem.earlier_reply(&caller) {
            return Outcome { result, awaited: None };
        }
        if keeps_reply
            && parked_since.is_none()
            && let Some(refusal) = self.namesystem.refuse_repeat(&caller)
        {
            return Outcome { result: Err(refusal), awaited: None };
        }
        if R::KIND.is_change()
            && let Some(refusal) = self.namesystem.refuse_change(&caller)
        {
            return refusal;
        }
        if R::KIND.is_change()
            && let Err(refusal) = self.namesystem.check_disk_room(&caller, &call.request)
        {
            return Outcome { result: Err(refusal), awaited: None };
        }
        if keeps_reply {
            self.namesystem.fence_abandoned_calls(&caller);
        }
        let outcome = call.request.decide(&mut self.namesystem, &caller);
        if keeps_reply && outcome.awaited.is_none() && (outcome.result.is_ok() || is_in_group) {
            self.namesystem.keep_reply(&caller, &outcome.result);
        }
        if !R::KIND.is_query() {
            self.namesystem.after_event(&caller);
        }
        outcome
    }

    fn attempt<R: Operation>(&mut self, pending: Pending<R>, is_repeat: bool, context: &mut Context<Self>) {
        if R::KIND == Kind::Access {
            // Its reply waits for all edits but its own.
            self.propose_edits(context);
        }
        let outcome = self.decide(&pending.call, &pending.groups, self.env.now(), is_repeat.then_some(pending.arrived));
        self.conclude(pending, outcome, context);
    }

    fn conclude<R: Operation>(
        &mut self,
        pending: Pending<R>,
        Outcome { result, awaited }: Outcome<R::Reply>,
        context: &mut Context<Self>,
    ) {
        let wait = awaited.map(|awaited| (awaited, self.namesystem.deadline(awaited, pending.arrived)));
        if let Some((awaited, deadline)) = wait.filter(|(_, deadline)| self.env.now() < *deadline) {
            // Its edits so far stay here, to share a sync with its last ones.
            self.parking.park(
                awaited,
                deadline,
                Box::new(|namenode, context| namenode.attempt(pending, true, context)),
            );
            self.set_alarm(context);
            return self.schedule_work(context);
        }
        self.audit(&pending.call, &pending.groups, &result);
        let responder = pending.responder;
        if self.namesystem.is_active() && (R::KIND.needs_leader() || R::KIND == Kind::Heartbeat) {
            if R::KIND != Kind::Access {
                self.propose_edits(context);
            }
            let in_doubt = || Err(RemoteError::new(IN_DOUBT, "this NameNode has lost the lead"));
            self.after_commit(
                Box::new(move |is_committed| responder.send(if is_committed { result } else { in_doubt() })),
                context,
            );
        } else {
            responder.send(result);
        }
        self.carry_out(context);
    }

    /// They were decided in another state.
    fn retry_parked_calls(&mut self, context: &mut Context<Self>) {
        self.parking.take_all().into_iter().for_each(|retry| retry(self, context));
    }

    fn audit<R: Operation>(&self, call: &Call<R>, groups: &[String], result: &Reply<R>) {
        if log::log_enabled!(target: audit::TARGET, log::Level::Debug) {
            let caller = self.caller(&call.context, groups, self.env.now());
            if let Some(line) = self.namesystem.audit_line(&caller, &call.request, result.as_ref().map(|it| it as _)) {
                log::debug!(target: audit::TARGET, "{line}");
            }
        }
    }

    /// Lets the namesystem act with no caller.
    fn on_its_own(&mut self, context: &mut Context<Self>, act: impl FnOnce(&mut Namesystem, &Caller<'_>)) {
        let nobody = CallContext::local("");
        let caller = self.caller(&nobody, &[], self.env.now());
        act(&mut self.namesystem, &caller);
        self.namesystem.after_event(&caller);
        self.carry_out(context);
    }

    fn carry_out(&mut self, context: &mut Context<Self>) {
        self.propose_edits(context);
        let mut effects = self.namesystem.take_effects();
        for change in effects.leases {
            match change {
                LeaseChange::Renew(client) => self.leases.do_send(Renew(client)),
                LeaseChange::Release(client) => self.leases.do_send(Release(client)),
            }
        }
        effects.wakeups.dedup();
        for event in effects.wakeups {
            self.parking.take_awaiting(event).into_iter().for_each(|retry| retry(self, context));
        }
        self.schedule_work(context);
    }

    fn schedule_work(&mut self, context: &mut Context<Self>) {
        if self.namesystem.has_backlog() && !std::mem::replace(&mut self.is_working, true) {
            // Sockets and the mailbox get their turn first.
            context.spawn(fut::wrap_future(tokio::task::yield_now()).map(|(), namenode: &mut Self, context| {
                namenode.is_working = false;
                namenode.on_its_own(context, Namesystem::work);
            }));
        }
    }

    fn set_alarm(&mut self, context: &mut Context<Self>) {
        let Some(deadline) = self.parking.next_deadline() else { return };
        self.alarm.set(context, self.env.now(), deadline, |namenode, context| {
            namenode.alarm.rang();
            namenode.parking.take_overdue(namenode.env.now()).into_iter().for_each(|retry| retry(namenode, context));
            namenode.set_alarm(context);
        });
    }

    /// Goes on with the user's groups, once the machine has said what they are.
    fn with_groups(
        &mut self,
        call: &CallContext,
        context: &mut Context<Self>,
        then: impl FnOnce(&mut Self, Groups, &mut Context<Self>) + 'static,
    ) {
        if let Some(groups) = self.groups.get(&call.user, self.env.now()) {
            return then(self, groups, context);
        }
        let (env, user) = (self.env.clone(), call.user.clone());
        let look_up = fut::wrap_future(async move { (env.groups_of(&user).await, user) });
        context.spawn(look_up.map(|(groups, user), namenode: &mut Self, context| {
            let groups = Groups::from(groups.unwrap_or_default());
            namenode.groups.insert(user, groups.clone(), namenode.env.now());
            then(namenode, groups, context);
        }));
    }

    /// After an error the lists stay as they were.
    fn read_hosts(&self) -> impl fut::ActorFuture<Self, Output = std::io::Result<()>> + use<> {
        let (disk, tuning) = (self.env.disk(), self.config.replicas.clone());
        fut::wrap_future(self.env.blocking(move || Hosts::read(&*disk, &tuning))).map(
            |hosts, namenode: &mut Self, context| {
                hosts.map(|hosts| namenode.on_its_own(context, |namesystem, _| namesystem.set_hosts(hosts)))
            },
        )
    }
}

impl Actor for NameNode {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.wait(self.read_hosts().map(|read, namenode, _| read.unwrap_or_else(|error| namenode.env.fail(error))));
        context.run_interval(self.config.replicas.repair_interval, |namenode, context| {
            namenode.on_its_own(context, Namesystem::monitor_redundancy);
        });
        if let Some(period) = self.config.trash_period() {
            context.run_interval(period, |namenode, context| {
                if namenode.namesystem.gives_orders() {
                    namenode.on_its_own(context, Namesystem::empty_trash);
                }
            });
        }
    }
}

impl<R: Operation> Handler<Call<R>> for NameNode {
    type Result = Answer<Reply<R>>;

    fn handle(&mut self, call: Call<R>, context: &mut Context<Self>) -> Self::Result {
        let arrived = self.env.now();
        let Some(groups) = self.groups.get(&call.context.user, arrived) else {
            let (answer, responder) = Answer::later();
            self.with_groups(&call.context.clone(), context, move |namenode, groups, context| {
                namenode.attempt(Pending { call, groups, arrived, responder }, false, context);
            });
            return answer;
        };
        // Most calls are such, and so are spared the cost of a later answer.
        if matches!(R::KIND, Kind::Query | Kind::Access) && self.is_settled() {
            let result = self.decide(&call, &groups, arrived, None).result;
            self.audit(&call, &groups, &result);
            if R::KIND == Kind::Access {
                self.carry_out(context);
            }
            return Answer::now(result);
        }
        let (answer, responder) = Answer::later();
        self.attempt(Pending { call, groups, arrived, responder }, false, context);
        answer
    }
}

impl Handler<Call<RefreshNodes>> for NameNode {
    type Result = Answer<Reply<RefreshNodes>>;

    fn handle(&mut self, call: Call<RefreshNodes>, context: &mut Context<Self>) -> Self::Result {
        let (answer, responder) = Answer::later();
        self.with_groups(&call.context.clone(), context, move |namenode, groups, context| {
            let caller = namenode.caller(&call.context, &groups, namenode.env.now());
            if let Err(refusal) = namenode.namesystem.check_superuser(&caller) {
                return responder.send(Err(refusal));
            }
            context.spawn(
                namenode.read_hosts().map(|read, _, _| responder.send(read.map(|()| Empty {}).map_err(Into::into))),
            );
        });
        answer
    }
}

impl Handler<Call<RefreshUserToGroupsMappings>> for NameNode {
    type Result = Answer<Reply<RefreshUserToGroupsMappings>>;

    fn handle(&mut self, call: Call<RefreshUserToGroupsMappings>, context: &mut Context<Self>) -> Self::Result {
        let (answer, responder) = Answer::later();
        self.with_groups(&call.context.clone(), context, move |namenode, groups, _| {
            let allowed =
                namenode.namesystem.check_superuser(&namenode.caller(&call.context, &groups, namenode.env.now()));
            responder.send(allowed.map(|()| {
                namenode.groups.forget();
                namenode.env.guard().into_iter().for_each(Guard::forget_groups);
                Empty {}
            }));
        });
        answer
    }
}

impl Handler<SetRack> for NameNode {
    type Result = ();

    fn handle(&mut self, SetRack(uuid, rack): SetRack, _: &mut Context<Self>) {
        self.namesystem.set_rack(&uuid, rack);
    }
}

impl Handler<LeaseEvent<Client>> for NameNode {
    type Result = ();

    fn handle(&mut self, event: LeaseEvent<Client>, context: &mut Context<Self>) {
        match event {
            _ if !self.namesystem.is_active() => {}
            // Nothing is closed in safe mode, so the lease runs once more.
            LeaseEvent::Expired(client) if self.namesystem.is_in_safe_mode() => self.leases.do_send(Renew(client)),
            event => self.on_its_own(context, |namesystem, caller| namesystem.on_lease_event(caller, event)),
        }
    }
}

impl Handler<ExplainSafeMode> for NameNode {
    type Result = Option<String>;

    fn handle(&mut self, _: ExplainSafeMode, _: &mut Context<Self>) -> Option<String> {
        self.namesystem.explain_safe_mode().filter(|_| self.namesystem.is_active())
    }
}
