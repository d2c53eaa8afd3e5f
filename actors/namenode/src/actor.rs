//! The NameNode actor: it gives each call to the namesystem, and carries out what that decides.
//!
//! A call that would do better after some event is parked, and tried again when the event comes or its time is up.
//! The actor goes on with other calls meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, fut};
use howdah_protocol::{Call, CallContext, RemoteError};
use howdah_runtime::lease::{LeaseEvent, LeaseManager, Release, Renew};
use howdah_runtime::{Alarm, Answer, Env, Responder};

use crate::Config;
use crate::groups::{GroupCache, Groups};
use crate::journal::{Append, Journal, OnDurable};
use crate::namespace::{Client, Namespace};
use crate::namesystem::{Awaited, Caller, LeaseChange, Namesystem, Outcome};
use crate::service::{Kind, Operation};

/// Well inside a DataNode's call timeout.
const COMMAND_WAIT: Duration = Duration::from_secs(30);

type Reply<R> = Result<<R as howdah_protocol::Rpc>::Reply, RemoteError>;
type Retry = Box<dyn FnOnce(&mut NameNode, &mut Context<NameNode>)>;

pub struct NameNode {
    env: Env,
    namesystem: Namesystem,
    journal: Addr<Journal>,
    leases: Addr<LeaseManager<Client>>,
    groups: GroupCache,
    report_wait: Duration,
    /// Bounded by the calls that connections may have in flight. The number tells apart those that await one event.
    parked: BTreeMap<(Awaited, u64), (Instant, Retry)>,
    parked_by_deadline: BTreeSet<(Instant, Awaited, u64)>,
    calls_parked: u64,
    alarm: Alarm,
}

/// A call that has not been answered yet.
struct Pending<R: Operation> {
    call: Call<R>,
    groups: Groups,
    arrived: Instant,
    responder: Responder<Reply<R>>,
}

impl NameNode {
    pub(crate) fn start(env: &Env, config: Config, namespace: Namespace, journal: Addr<Journal>) -> Addr<Self> {
        let own = env.clone();
        env.start_actor(move |context| Self {
            journal,
            leases: LeaseManager::start(&own, config.lease_limits, context.address().recipient()),
            groups: GroupCache::new(&config),
            report_wait: config.report_wait,
            namesystem: Namesystem::new(config, namespace, own.now(), own.random()),
            env: own,
            parked: BTreeMap::new(),
            parked_by_deadline: BTreeSet::new(),
            calls_parked: 0,
            alarm: Alarm::default(),
        })
    }

    fn decide<R: Operation>(&mut self, call: &Call<R>, groups: &[String], now: Instant) -> Outcome<R::Reply> {
        let caller = Caller { context: &call.context, groups, now, wall_millis: self.env.wall_millis() };
        call.request.decide(&mut self.namesystem, &caller)
    }

    fn attempt<R: Operation>(&mut self, pending: Pending<R>, context: &mut Context<Self>) {
        let outcome = self.decide(&pending.call, &pending.groups, self.env.now());
        self.conclude(pending, outcome, context);
    }

    fn conclude<R: Operation>(
        &mut self,
        pending: Pending<R>,
        Outcome { result, awaited }: Outcome<R::Reply>,
        context: &mut Context<Self>,
    ) {
        let patience = if awaited == Some(Awaited::Command) { COMMAND_WAIT } else { self.report_wait };
        let deadline = pending.arrived + patience;
        if let Some(awaited) = awaited.filter(|_| self.env.now() < deadline) {
            // Its edits so far stay here, to share a sync with its last ones.
            return self.park(
                awaited,
                deadline,
                Box::new(|namenode, context| namenode.attempt(pending, context)),
                context,
            );
        }
        let responder = pending.responder;
        if R::KIND >= Kind::Barrier {
            self.carry_out(Some(Box::new(|| responder.send(result))), context);
        } else {
            responder.send(result);
            self.carry_out(None, context);
        }
    }

    fn carry_out(&mut self, then: Option<OnDurable>, context: &mut Context<Self>) {
        let effects = std::mem::take(&mut self.namesystem.effects);
        if then.is_some() || !effects.edits.is_empty() {
            self.journal.do_send(Append { edits: effects.edits, then });
        }
        for change in effects.leases {
            match change {
                LeaseChange::Renew(client) => self.leases.do_send(Renew(client)),
                LeaseChange::Release(client) => self.leases.do_send(Release(client)),
            }
        }
        for news in effects.news {
            let woken: Vec<_> = self.parked.range((news, 0)..=(news, u64::MAX)).map(|(key, _)| *key).collect();
            woken.into_iter().for_each(|key| self.unpark(key, context));
        }
    }

    fn park(&mut self, awaited: Awaited, deadline: Instant, retry: Retry, context: &mut Context<Self>) {
        self.calls_parked += 1;
        self.parked.insert((awaited, self.calls_parked), (deadline, retry));
        self.parked_by_deadline.insert((deadline, awaited, self.calls_parked));
        self.set_alarm(context);
    }

    fn unpark(&mut self, key: (Awaited, u64), context: &mut Context<Self>) {
        if let Some((deadline, retry)) = self.parked.remove(&key) {
            self.parked_by_deadline.remove(&(deadline, key.0, key.1));
            retry(self, context);
        }
    }

    fn set_alarm(&mut self, context: &mut Context<Self>) {
        let Some(&(deadline, ..)) = self.parked_by_deadline.first() else { return };
        self.alarm.set(context, self.env.now(), deadline, |namenode, context| {
            namenode.alarm.rang();
            let now = namenode.env.now();
            while let Some(&(_, awaited, number)) = namenode.parked_by_deadline.first().filter(|(due, ..)| *due <= now)
            {
                namenode.unpark((awaited, number), context);
            }
            namenode.set_alarm(context);
        });
    }
}

impl Actor for NameNode {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.carry_out(None, context);
    }
}

impl<R: Operation> Handler<Call<R>> for NameNode {
    type Result = Answer<Reply<R>>;

    fn handle(&mut self, call: Call<R>, context: &mut Context<Self>) -> Self::Result {
        let arrived = self.env.now();
        let Some(groups) = self.groups.get(&call.context.user, arrived) else {
            let (answer, responder) = Answer::later();
            let (env, user) = (self.env.clone(), call.context.user.clone());
            let look_up = fut::wrap_future(async move { env.groups_of(&user).await });
            context.spawn(look_up.map(move |groups, namenode: &mut Self, context| {
                let groups = Groups::from(groups.unwrap_or_default());
                namenode.groups.insert(call.context.user.clone(), groups.clone(), arrived);
                namenode.attempt(Pending { call, groups, arrived, responder }, context);
            }));
            return answer;
        };
        let outcome = self.decide(&call, &groups, arrived);
        if R::KIND == Kind::Read && outcome.awaited.is_none() {
            self.carry_out(None, context);
            return Answer::now(outcome.result);
        }
        let (answer, responder) = Answer::later();
        self.conclude(Pending { call, groups, arrived, responder }, outcome, context);
        answer
    }
}

impl Handler<LeaseEvent<Client>> for NameNode {
    type Result = ();

    fn handle(&mut self, event: LeaseEvent<Client>, context: &mut Context<Self>) {
        let nobody = CallContext::local("");
        let caller = Caller { context: &nobody, groups: &[], now: self.env.now(), wall_millis: self.env.wall_millis() };
        self.namesystem.on_lease_event(&caller, event);
        self.carry_out(None, context);
    }
}
