//! Any NameNode's address serves any client. A follower passes a call on to the leader, and without a leader it is held.
//!
//! A call is tried again when its leader goes, under its client's own ids, by which the next leader knows one that has
//! run. If no leader comes, the client is told to go elsewhere: by `StandbyException` if the call has not run, and
//! otherwise by a closed connection, since some clients take that class as leave to make a new call of it.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use actix::{Handler, MailboxError};
use futures::FutureExt;
use futures::future::{BoxFuture, Either};
use howdah_protocol::group::GetReadIndex;
use howdah_protocol::hdfs::Transaction;
use howdah_protocol::hdfs::exception::STANDBY;
use howdah_protocol::ipc::IN_DOUBT;
use howdah_protocol::{Call, CallContext, RemoteError, Rpc};
use howdah_runtime::wire::CallError;
use openraft::ReadPolicy;
use prost::Message;

use super::{Group, Leader, Result};
use crate::NameNode;

/// Before a leader is asked again. It may be handing over, or not be active yet.
const PAUSE: Duration = Duration::from_millis(10);

impl Group {
    /// Has the leader's NameNode actor answer.
    pub fn ask_leader<R>(self: &Arc<Self>, call: Call<R>) -> impl Future<Output = Result<R::Reply>> + use<R>
    where
        R: Rpc<Reply: Message + Default> + Message + Clone,
        NameNode: Handler<Call<R>> + actix::Actor<Context = actix::Context<NameNode>>,
    {
        if !self.config.group.has_peers() {
            return Either::Left(self.namenode.send(call).map(|delivery| delivery?));
        }
        let (group, Call { context, request }) = (self.clone(), call);
        let relayed = async move {
            let ask = || group.namenode.send(Call { context: context.clone(), request: request.clone() });
            group.on_leader(&context, &request, || ask().map(|delivery| delivery?).boxed()).await
        };
        Either::Right(relayed.boxed())
    }

    /// Has this NameNode's actor answer, once it knows all that the DataNode's report may tell of.
    ///
    /// A DataNode hears of a block only after the edit is committed, but can report it before a follower has applied that.
    /// With this wait, reports lag behind edits on a follower as they do on the leader, and never lead them.
    pub fn report<R>(self: &Arc<Self>, call: Call<R>) -> impl Future<Output = Result<R::Reply>> + use<R>
    where
        R: Rpc,
        NameNode: Handler<Call<R>> + actix::Actor<Context = actix::Context<NameNode>>,
    {
        if !self.config.group.has_peers() {
            return Either::Left(self.namenode.send(call).map(|delivery| delivery?));
        }
        let group = self.clone();
        Either::Right(
            async move {
                group.catch_up().await?;
                group.namenode.send(call).await?
            }
            .boxed(),
        )
    }

    pub(super) async fn catch_up(&self) -> Result<()> {
        let index = self.read_index(&CallContext::local(&self.config.superuser)).await?.id;
        let mut applied = self.raft.watch_apply_progress();
        let reached = applied.wait_until(|applied| applied.is_some_and(|it| it.index >= index)).await;
        reached.map(drop).map_err(|_| MailboxError::Closed.into())
    }

    /// The leader's lease is enough here: it spares each report a round of heartbeats, and no reply rests on it.
    pub(super) async fn read_index(&self, context: &CallContext) -> Result<Transaction> {
        let by_lease = async || match self.raft.get_read_linearizer(ReadPolicy::LeaseRead).await {
            Ok(linearizer) => Ok(Transaction { id: linearizer.read_log_id().index() }),
            Err(error) => Err(RemoteError::new(STANDBY, error.to_string())),
        };
        self.on_leader(context, &GetReadIndex {}, || by_lease().boxed()).await
    }

    /// Runs `serve` if this NameNode leads, and otherwise passes the call on.
    pub(super) async fn on_leader<'a, R>(
        &'a self,
        context: &'a CallContext,
        request: &'a R,
        serve: impl Fn() -> BoxFuture<'a, Result<R::Reply>> + Sync + Send,
    ) -> Result<R::Reply>
    where
        R: Rpc<Reply: Message + Default> + Message,
    {
        let attempt = |Leader { term, client, .. }| match client {
            None => serve(),
            Some(client) => async move { client.relay(context, term, request).await.map_err(outcome_of) }.boxed(),
        };
        self.hold(context.relayed_in_term, &attempt).await
    }

    async fn hold<'a, T>(
        &self,
        relayed_in_term: Option<u64>,
        attempt: &(dyn Fn(Leader) -> BoxFuture<'a, Result<T>> + Sync),
    ) -> Result<T> {
        let (mut deadline, mut is_in_doubt) = (None, false);
        loop {
            let leader = self.leader.get();
            let term = leader.as_ref().map(|leader| leader.term);
            let change = || self.leader.wait_for(|now| (now.as_ref().map(|it| it.term) != term).then_some(()));
            // A call is passed on once at most. Whoever did that holds it.
            let may_take =
                |leader: &Leader| relayed_in_term.is_none_or(|it| it == leader.term && leader.client.is_none());
            if let Some(leader) = leader.filter(may_take) {
                tokio::select! {
                    biased;
                    outcome = attempt(leader) => match outcome {
                        Err(error) if error.is(STANDBY) => {}
                        Err(error) if error.is(IN_DOUBT) => is_in_doubt = true,
                        answer => return answer,
                    },
                    () = change() => is_in_doubt = true,
                }
            }
            let now = self.env.now();
            let deadline = *deadline.get_or_insert(now + self.config.group.hold_limit());
            if relayed_in_term.is_some() || now >= deadline {
                let cause = "this NameNode has no leader: most of its group is down or out of reach";
                return Err(RemoteError::new(if is_in_doubt { IN_DOUBT } else { STANDBY }, cause));
            }
            let _ = self.env.timeout(if term.is_some() { PAUSE } else { deadline - now }, change()).await;
        }
    }
}

fn outcome_of(error: CallError) -> RemoteError {
    match error {
        CallError::Remote(error) if error != MailboxError::Closed.into() => error,
        CallError::Io(error) if error.kind() == ErrorKind::InvalidInput => error.into(),
        CallError::Io(error) if error.kind() == ErrorKind::ConnectionRefused => {
            RemoteError::new(STANDBY, error.to_string())
        }
        other => RemoteError::new(IN_DOUBT, other.to_string()),
    }
}
