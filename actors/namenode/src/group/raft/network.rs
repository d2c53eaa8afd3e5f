//! Raft's calls to the other members. `group::peer_calls` answers them.

use std::time::Duration;

use futures::future::select_ok;
use howdah_protocol::Rpc;
use howdah_protocol::group::{Addressee, AppendEntries, GROUP_PROTOCOL, InstallSnapshot, RequestVote, TimeoutNow};
use howdah_runtime::{Env, ipc};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use prost::Message;

use super::Types;
use super::state_machine::Fetched;
use super::wire::{Wire, entry_to_wire};

/// Well above a stalled sync. A member that is silent for so long gets a new connection.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The follower goes on fetching after this, and is asked again.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Network {
    pub env: Env,
    pub user: String,
    pub pool: String,
    pub own_address: String,
    /// Where a member may be besides the address that the group has for it.
    pub other_places: Vec<String>,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, address: &String) -> Peer {
        let to = Addressee { pool: self.pool.clone(), id };
        Peer { network: self.clone(), address: address.clone(), to, client: None }
    }
}

pub struct Peer {
    network: Network,
    address: String,
    to: Addressee,
    /// Dropped after a failure, since TCP can take minutes to try again on a connection that a partition has held up.
    client: Option<ipc::Client>,
}

impl Peer {
    async fn call<R>(&mut self, request: R, timeout: Duration) -> Result<R::Reply, Unreachable<Types>>
    where
        R: Rpc<Reply: Message + Default> + Message + Clone,
    {
        let Network { env, user, other_places, .. } = &self.network;
        let places = other_places.iter().filter(|place| **place != self.address).chain([&self.address]);
        let connect = || places.map(|place| ipc::Client::new(env, place, GROUP_PROTOCOL, user)).collect();
        let clients: Vec<_> = self.client.take().map_or_else(connect, |known| vec![known]);
        // Each call names its addressee, so any other NameNode refuses it.
        let ask = |client: ipc::Client| {
            let (client, request) = (client.with_timeout(timeout), request.clone());
            Box::pin(async move { client.call(request).await.map(|reply| (reply, client)) })
        };
        let ((reply, client), _) = select_ok(clients.into_iter().map(ask)).await.map_err(|error| {
            log::debug!("{} to the NameNode at {}: {error}", R::METHOD, self.address);
            Unreachable::new(&error)
        })?;
        self.client = Some(client);
        Ok(reply)
    }

    async fn request_vote(
        &mut self,
        request: VoteRequest<Types>,
        is_pre_vote: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let (to, vote, last) = (self.to.clone(), request.vote.to_wire(), request.last_log_id.to_wire());
        let transferred_by = request.leadership_transfer_from.to_wire();
        let reply = self.call(RequestVote { to, vote, last, is_pre_vote, transferred_by }, CALL_TIMEOUT).await?;
        let (vote, last_log_id) = (Wire::from_wire(&reply.vote), Wire::from_wire(&reply.last));
        Ok(VoteResponse { vote, vote_granted: reply.is_granted, last_log_id })
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Fetched;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let request = AppendEntries {
            to: self.to.clone(),
            vote: request.vote.to_wire(),
            previous: request.prev_log_id.to_wire(),
            committed: request.leader_commit.to_wire(),
            entries: request.entries.into_iter().map(entry_to_wire).collect(),
        };
        let reply = self.call(request, CALL_TIMEOUT).await?;
        Ok(match (&reply.higher_vote, &reply.conflict) {
            (Some(vote), _) => Err(AppendError::HigherVote(Wire::from_wire(vote))),
            (None, Some(id)) => Err(AppendError::Conflict { log_id: Wire::from_wire(id), hint: None }),
            (None, None) => Ok(Wire::from_wire(&reply.matched)),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Fetched>,
        cancelled: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let (to, leader) = (self.to.clone(), self.network.own_address.clone());
        let least = snapshot.meta.last_log_id.map_or(0, |id| id.index);
        tokio::select! {
            biased;
            closed = cancelled => Err(closed.into()),
            reply = self.call(InstallSnapshot { to, vote: vote.to_wire(), leader, least }, SNAPSHOT_TIMEOUT) => {
                Ok(SnapshotResponse::new(Wire::from_wire(&reply?)))
            }
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (to, vote, successor) = (self.to.clone(), request.from_leader().to_wire(), *request.to_node_id());
        let last = request.last_log_id().map(Wire::to_wire);
        self.call(TimeoutNow { to, vote, successor, last }, CALL_TIMEOUT).await?;
        Ok(Ok(()))
    }
}
