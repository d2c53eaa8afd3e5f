//! The NameNode actor: it gives each call to the namesystem, and carries out what that decides.
//!
//! A call that has to wait is parked, and full reports and reviews of the block map run in slices between calls.

use std::time::Instant;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, fut};
use howdah_protocol::hdfs::{Empty, RefreshNodes};
use howdah_protocol::{Call, CallContext, RemoteError, Rpc};
use howdah_runtime::lease::{LeaseEvent, LeaseManager, Release, Renew};
use howdah_runtime::{Alarm, Answer, Env, Responder, Watched};

use crate::Config;
use crate::datanodes::Hosts;
use crate::groups::{GroupCache, Groups};
use crate::journal::{Append, Journal, JournalRoom, OnDurable};
use crate::namespace::{Client, Namespace};
use crate::namesystem::{Caller, LeaseChange, Namesystem, Outcome, audit};
use crate::parking::Parking;
use crate::retry_cache::RetryCache;
use crate::service::{Kind, Operation};

type Reply<R> = Result<<R as Rpc>::Reply, RemoteError>;
type Retry = Box<dyn FnOnce(&mut NameNode, &mut Context<NameNode>)>;

pub struct NameNode {
    env: Env,
    namesystem: Namesystem,
    journal: Addr<Journal>,
    leases: Addr<LeaseManager<Client>>,
    groups: GroupCache,
    replies: RetryCache,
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

impl NameNode {
    pub(crate) fn start(
        env: &Env,
        config: Config,
        namespace: Namespace,
        journal: Addr<Journal>,
        room: Watched<JournalRoom>,
    ) -> Addr<Self> {
        let own = env.clone();
        env.start_actor(move |context| Self {
            journal,
            leases: LeaseManager::start(&own, config.lease_limits, context.address().recipient()),
            groups: GroupCache::new(&config),
            replies: RetryCache::default(),
            parking: Parking::new(),
            alarm: Alarm::default(),
            config: config.clone(),
            is_working: false,
            namesystem: Namesystem::new(config, namespace, room, own.now(), own.random()),
            env: own,
        })
    }

    /// If the NameNode is in safe mode: the cause, and the way forward.
    pub async fn safe_mode(namenode: &Addr<Self>) -> Option<String> {
        namenode.send(ExplainSafeMode).await.ok().flatten()
    }

    fn caller<'a>(&self, context: &'a CallContext, groups: &'a [String]) -> Caller<'a> {
        Caller { context, groups, now: self.env.now(), wall_millis: self.env.wall_millis(), parked_since: None }
    }

    fn decide<R: Operation>(
        &mut self,
        call: &Call<R>,
        groups: &[String],
        parked_since: Option<Instant>,
    ) -> Outcome<R::Reply> {
        let caller = Caller { parked_since, ..self.caller(&call.context, groups) };
        if R::KIND == Kind::AtMostOnce
            && let Some(reply) = self.replies.get(&call.context)
        {
            return Outcome { result: Ok(reply), awaited: None };
        }
        if R::KIND == Kind::AtMostOnce
            && parked_since.is_none()
            && let Some(refusal) = self.replies.refusal(&call.context)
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
        let outcome = call.request.decide(&mut self.namesystem, &caller);
        if !R::KIND.is_query() {
            self.namesystem.after_event(&caller);
        }
        if let (Kind::AtMostOnce, Ok(reply), None) = (R::KIND, &outcome.result, outcome.awaited) {
            self.replies.insert(&call.context, reply, caller.now);
        }
        outcome
    }

    fn attempt<R: Operation>(&mut self, pending: Pending<R>, is_repeat: bool, context: &mut Context<Self>) {
        let outcome = self.decide(&pending.call, &pending.groups, is_repeat.then_some(pending.arrived));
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
        if R::KIND.waits_for_journal() {
            self.carry_out(Some(Box::new(|| responder.send(result))), context);
        } else {
            responder.send(result);
            self.carry_out(None, context);
        }
    }

    fn audit<R: Operation>(&self, call: &Call<R>, groups: &[String], result: &Reply<R>) {
        if log::log_enabled!(target: audit::TARGET, log::Level::Debug) {
            let caller = self.caller(&call.context, groups);
            if let Some(line) = self.namesystem.audit_line(&caller, &call.request, result.as_ref().map(|it| it as _)) {
                log::debug!(target: audit::TARGET, "{line}");
            }
        }
    }

    /// Lets the namesystem act with no caller.
    fn on_its_own(&mut self, context: &mut Context<Self>, act: impl FnOnce(&mut Namesystem, &Caller<'_>)) {
        let nobody = CallContext::local("");
        let caller = self.caller(&nobody, &[]);
        act(&mut self.namesystem, &caller);
        self.namesystem.after_event(&caller);
        self.carry_out(None, context);
    }

    fn carry_out(&mut self, then: Option<OnDurable>, context: &mut Context<Self>) {
        let mut effects = self.namesystem.take_effects();
        if then.is_some() || !effects.edits.is_empty() {
            self.journal.do_send(Append { edits: effects.edits, then });
        }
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
            namenode.replies.expire(namenode.env.now());
            namenode.on_its_own(context, Namesystem::monitor_redundancy);
        });
        if let Some(period) = self.config.trash_period() {
            context.run_interval(period, |namenode, context| {
                if !namenode.namesystem.is_in_safe_mode() {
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
        let outcome = self.decide(&call, &groups, None);
        if !R::KIND.waits_for_journal() && outcome.awaited.is_none() {
            self.audit(&call, &groups, &outcome.result);
            self.carry_out(None, context);
            return Answer::now(outcome.result);
        }
        let (answer, responder) = Answer::later();
        self.conclude(Pending { call, groups, arrived, responder }, outcome, context);
        answer
    }
}

impl Handler<Call<RefreshNodes>> for NameNode {
    type Result = Answer<Reply<RefreshNodes>>;

    fn handle(&mut self, call: Call<RefreshNodes>, context: &mut Context<Self>) -> Self::Result {
        let (answer, responder) = Answer::later();
        self.with_groups(&call.context.clone(), context, move |namenode, groups, context| {
            let caller = namenode.caller(&call.context, &groups);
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

impl Handler<LeaseEvent<Client>> for NameNode {
    type Result = ();

    fn handle(&mut self, event: LeaseEvent<Client>, context: &mut Context<Self>) {
        match event {
            // Nothing is closed in safe mode, so the lease runs once more.
            LeaseEvent::Expired(client) if self.namesystem.is_in_safe_mode() => self.leases.do_send(Renew(client)),
            event => self.on_its_own(context, |namesystem, caller| namesystem.on_lease_event(caller, event)),
        }
    }
}

impl Handler<ExplainSafeMode> for NameNode {
    type Result = Option<String>;

    fn handle(&mut self, _: ExplainSafeMode, _: &mut Context<Self>) -> Option<String> {
        self.namesystem.explain_safe_mode()
    }
}
