//! Answers Raft's calls from the other members.
//!
//! openraft panics on what no sound member sends, so each call is checked first.

use std::sync::Arc;

use howdah_protocol::group::*;
use howdah_protocol::hdfs::Empty;
use howdah_protocol::{CallContext, RemoteError};
use openraft::Snapshot;
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};

use super::raft::state_machine::position_of;
use super::raft::wire::{Wire, entry_from_wire};
use super::{Group, Result, Routes, failure};
use crate::journal::state::is_sound;

/// No term or transaction comes near it.
const LIMIT: u64 = 1 << 47;

pub(super) fn route(routes: Routes) -> Routes {
    routes
        .for_superuser(Group::append_entries)
        .for_superuser(Group::request_vote)
        .for_superuser(Group::timeout_now)
        // A task of its own, since a large namespace takes longer to fetch than the leader waits.
        .for_superuser(|group, _, request| async move {
            group.spawn(group.clone().install_snapshot(request)).await.map_err(failure)?
        })
        .for_superuser(|group, context, _: GetReadIndex| async move { group.read_index(&context).await })
}

fn require(holds: bool) -> Result<()> {
    holds.then_some(()).ok_or_else(|| RemoteError::io("no member of a group can have sent this"))
}

impl Group {
    fn check_call(&self, to: &Addressee, vote: &Vote, named: &[Option<LogId>]) -> Result<()> {
        if *to != self.identity {
            return Err(RemoteError::io("another NameNode has taken the address of the one that is meant"));
        }
        require(vote.term < LIMIT && named.iter().flatten().all(|id| id.term <= vote.term && id.index < LIMIT))
    }

    async fn append_entries(self: Arc<Self>, _: CallContext, request: AppendEntries) -> Result<AppendEntriesReply> {
        let AppendEntries { to, vote, previous, entries, committed } = request;
        self.check_call(&to, &vote, &[previous, committed])?;
        let terms = previous.iter().map(|id| id.term).chain(entries.iter().map(|entry| entry.term)).chain([vote.term]);
        require(vote.is_committed && terms.is_sorted() && (previous.is_some() || entries.is_empty()))?;
        require(entries.iter().filter_map(|entry| entry.members.as_ref()).all(is_sound))?;
        let request = AppendEntriesRequest {
            vote: Wire::from_wire(&vote),
            prev_log_id: Wire::from_wire(&previous),
            entries: (previous.map_or(0, |id| id.index + 1)..).zip(&entries).map(entry_from_wire).collect(),
            leader_commit: Wire::from_wire(&committed),
        };
        let nothing = AppendEntriesReply::default();
        Ok(match self.raft.append_entries(request).await.map_err(failure)? {
            Ok(matched) => AppendEntriesReply { matched: matched.to_wire(), ..nothing },
            Err(AppendError::Conflict { log_id, .. }) => {
                AppendEntriesReply { conflict: Some(log_id.to_wire()), ..nothing }
            }
            Err(AppendError::HigherVote(vote)) => AppendEntriesReply { higher_vote: Some(vote.to_wire()), ..nothing },
        })
    }

    async fn request_vote(self: Arc<Self>, _: CallContext, request: RequestVote) -> Result<RequestVoteReply> {
        let RequestVote { to, vote, last, is_pre_vote, transferred_by } = request;
        self.check_call(&to, &vote, &[last])?;
        require(!vote.is_committed)?;
        let (vote, last_log_id) = (Wire::from_wire(&vote), Wire::from_wire(&last));
        let request = VoteRequest { vote, last_log_id, leadership_transfer_from: Wire::from_wire(&transferred_by) };
        let response = if is_pre_vote { self.raft.pre_vote(request).await } else { self.raft.vote(request).await };
        let response = response.map_err(failure)?;
        let (vote, last) = (response.vote.to_wire(), response.last_log_id.to_wire());
        Ok(RequestVoteReply { vote, is_granted: response.vote_granted, last })
    }

    async fn timeout_now(self: Arc<Self>, _: CallContext, request: TimeoutNow) -> Result<Empty> {
        let TimeoutNow { to, vote, successor, last } = request;
        self.check_call(&to, &vote, &[last])?;
        let request = TransferLeaderRequest::new(Wire::from_wire(&vote), successor, Wire::from_wire(&last));
        self.raft.handle_transfer_leader(request).await.map_err(failure)?.map(|()| Empty {}).map_err(failure)
    }

    /// What is fetched is the leader's latest state, which may be well past the snapshot that Raft had in mind.
    async fn install_snapshot(
        self: Arc<Self>,
        InstallSnapshot { to, vote, leader, least }: InstallSnapshot,
    ) -> Result<Vote> {
        self.check_call(&to, &vote, &[])?;
        require(vote.is_committed)?;
        let _fetching = self.fetching.try_lock().map_err(|_| RemoteError::io("the snapshot is still being fetched"))?;
        if self.metrics(|it| it.last_applied.is_some_and(|applied| applied.index >= least)) {
            // Its own vote would tell a deposed leader that it still has a majority.
            let own = self.log.ballot().vote;
            return Ok(if own.term > vote.term { own } else { vote });
        }
        log::info!("this NameNode is too far behind for the leader's memory, and fetches its files from {leader}");
        let state = self.images.fetch_state(&leader).await?;
        if state.namespace.identity().pool != self.identity.pool
            || state.last.term > vote.term
            || state.last.index < least
        {
            return Err(RemoteError::io(format!("the NameNode at {leader} is no longer the leader that called")));
        }
        let snapshot = Snapshot { meta: position_of(&state), snapshot: Some(state.into()) };
        let response = self.raft.install_full_snapshot(Wire::from_wire(&vote), snapshot).await.map_err(failure)?;
        Ok(response.vote.to_wire())
    }
}
