//! Changes of the members and of the leader, while the group serves. The leader makes one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use howdah_protocol::group::presence::State;
use howdah_protocol::group::*;
use howdah_protocol::hdfs::Empty;
use howdah_protocol::hdfs::exception::{ILLEGAL_ARGUMENT, RETRIABLE, STANDBY};
use howdah_protocol::{CallContext, RemoteError, Rpc};
use openraft::ChangeMembers;
use openraft::errors::{ClientWriteError, RaftError};
use prost::Message;

use super::joining::probe;
use super::raft::Types;
use super::{Group, Result, Routes, failure};
use crate::actor::{Drain, Resume};

/// For a new member to reach the leader's last transaction, after it has fetched the files.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn route(routes: Routes) -> Routes {
    routes
        .for_anyone(|group, _: howdah_protocol::Call<Probe>| async move { Ok(group.describe()) })
        .for_anyone(|group, _: howdah_protocol::Call<GetMembers>| async move { Ok(group.list_members().await) })
        .for_superuser(|group, context, request| group.change(context, request, Group::admit))
        .for_superuser(|group, context, request| group.change(context, request, Group::add_member))
        .for_superuser(|group, context, request| group.change(context, request, Group::remove_member))
        .for_superuser(Group::transfer_leadership)
}

fn refusal(cause: String) -> RemoteError {
    RemoteError::new(ILLEGAL_ARGUMENT, cause)
}

/// A leader that has gone, or is still busy with its predecessor's change, is one for the relay to wait out.
fn outcome_of(error: RaftError<Types, ClientWriteError<Types>>) -> RemoteError {
    RemoteError::new(STANDBY, error.to_string())
}

impl Group {
    fn describe(&self) -> Presence {
        let applied = self.metrics(|it| it.last_applied.map(|id| id.index));
        let (identity, is_alone) = (Some(self.identity.clone()), Some(!self.config.group.has_peers()));
        Presence { state: self.presence().into(), identity, applied, is_alone }
    }

    /// By id.
    fn addresses(&self) -> BTreeMap<u64, String> {
        self.metrics(|it| it.membership_config.nodes().map(|(id, address)| (*id, address.clone())).collect())
    }

    async fn list_members(&self) -> MemberList {
        let voters = &self.voters();
        let describe = async |(id, address): (u64, String)| {
            let is_meant = |it: &Presence| it.identity.as_ref().is_some_and(|identity| identity.id == id);
            let presence = match id == self.identity.id {
                true => Some(self.describe()),
                false => probe(&self.env, &self.config, &address).await.filter(is_meant),
            };
            member_list::Member { id, address, is_voter: voters.contains(&id), presence }
        };
        let mut members = join_all(self.addresses().into_iter().map(describe)).await;
        members.sort_by(|one, other| one.address.cmp(&other.address));
        MemberList { term: self.metrics(|it| it.current_term), members }
    }

    /// Has the leader make a change, in a task of its own so that a caller who hangs up leaves none half made.
    async fn change<R, F>(
        self: Arc<Self>,
        context: CallContext,
        request: R,
        make: fn(Arc<Self>, R) -> F,
    ) -> Result<Empty>
    where
        R: Rpc<Reply = Empty> + Message + Clone,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        if !self.config.group.has_peers() {
            return Err(refusal("this NameNode is alone: start it and the others with --peers".into()));
        }
        let here = || {
            let (group, request) = (self.clone(), request.clone());
            let task = self.spawn(async move {
                let _changing = group.changing.lock().await;
                make(group.clone(), request).await.map(|()| Empty {})
            });
            task.map(|outcome| outcome.map_err(failure)?).boxed()
        };
        self.on_leader(&context, &request, here).await
    }

    /// Gives the newcomer a vote once it has caught up, in the place of any other member at its address.
    async fn admit(self: Arc<Self>, Admit { newcomer, address, is_new }: Admit) -> Result<()> {
        let (id, known) = (newcomer.id, self.addresses());
        if newcomer.pool != self.identity.pool {
            return Err(refusal(format!("the NameNode at {address} has another file system than its peers")));
        } else if !is_new && !known.contains_key(&id) {
            return Err(refusal(format!(
                "the NameNode at {address} is no longer a member of its group. Empty its directory to have it join anew"
            )));
        }
        let found = probe(&self.env, &self.config, &address).await.and_then(|presence| presence.identity);
        if found != Some(newcomer) {
            return Err(RemoteError::new(RETRIABLE, format!("the leader does not reach this NameNode at {address}")));
        }
        if known.get(&id).is_some_and(|former| *former != address) {
            self.set_address(id, address.clone()).await?;
        }
        // A voter replaces nobody: the member that had its address may have moved too.
        if !self.voters().contains(&id) {
            let late = |_| RemoteError::new(RETRIABLE, format!("the NameNode at {address} has not caught up yet"));
            let learning = self.raft.add_learner(id, address.clone(), true);
            self.env.timeout(CATCH_UP_TIMEOUT, learning).await.map_err(late)?.map_err(outcome_of)?;
            let replaced = known.iter().filter(|(other, at)| **other != id && **at == address).map(|(other, _)| *other);
            self.change_voters([id].into(), replaced.collect()).await?;
            log::info!("the NameNode at {address} has joined the group");
        }
        Ok(())
    }

    /// A NameNode that starts with no journal joins by itself, so this is for one that was removed and still runs.
    async fn add_member(self: Arc<Self>, AddMember { address }: AddMember) -> Result<()> {
        let Some(newcomer) = probe(&self.env, &self.config, &address).await.and_then(|it| it.identity) else {
            let peers = Vec::from_iter(self.addresses().into_values().chain([address.clone()])).join(",");
            return Err(refusal(format!("no NameNode has started at {address}. Start one there with --peers {peers}")));
        };
        self.admit(Admit { newcomer, address, is_new: true }).await
    }

    async fn remove_member(self: Arc<Self>, RemoveMember { address }: RemoveMember) -> Result<()> {
        let members = self.list_members().await.members;
        let (leaving, staying): (Vec<_>, Vec<_>) = members.iter().partition(|member| member.address == address);
        if leaving.is_empty() {
            return Err(self.no_member(&address));
        }
        let voters = Vec::from_iter(staying.iter().filter(|member| member.is_voter));
        let up = voters.iter().filter(|member| member.presence.is_some()).count();
        if 2 * up <= voters.len() {
            let count = voters.len();
            return Err(refusal(format!("without {address}, only {up} of {count} NameNodes would be up: no majority")));
        }
        if leaving.iter().any(|member| member.id == self.identity.id) {
            // Its successor does it, so that no client waits for an election.
            self.hand_over(None).await?;
            return Err(RemoteError::new(STANDBY, "the leader has handed over"));
        }
        self.change_voters(BTreeSet::new(), leaving.iter().map(|member| member.id).collect()).await?;
        log::info!("the NameNode at {address} has been removed from the group");
        Ok(())
    }

    pub(super) async fn transfer_leadership(
        self: Arc<Self>,
        context: CallContext,
        mut request: TransferLeadership,
    ) -> Result<Empty> {
        // The call is repeated on the next leader, which has to see that it is the one.
        if request.address.is_none() && self.config.group.has_peers() {
            request.address = Some(self.successor(None).await?.address);
        }
        let transfer = |group: Arc<Self>, TransferLeadership { address }| async move {
            let is_done = address.as_ref() == Some(&group.config.group.own_address);
            if is_done { Ok(()) } else { group.hand_over(address.as_deref()).await }
        };
        self.change(context, request, transfer).await
    }

    /// Before a planned stop. Does nothing unless this NameNode leads others.
    pub async fn step_down(self: Arc<Self>) -> Result<()> {
        let _changing = self.changing.lock().await;
        if self.presence() == State::Leader && !self.is_only_voter() { self.hand_over(None).await } else { Ok(()) }
    }

    /// The follower at `address`, or else the one that is furthest along.
    async fn successor(&self, address: Option<&str>) -> Result<member_list::Member> {
        let members = self.list_members().await.members;
        if let Some(address) = address.filter(|address| members.iter().all(|member| member.address != *address)) {
            return Err(self.no_member(address));
        }
        let is_fit = |member: &member_list::Member| {
            let follows = member.presence.as_ref().is_some_and(|it| it.state() == State::Follower);
            member.is_voter && follows && address.is_none_or(|address| address == member.address)
        };
        members.into_iter().filter(is_fit).max_by_key(|it| it.presence.as_ref().map(Presence::applied)).ok_or_else(
            || {
                let which = address.map_or("no other NameNode is".into(), |address| format!("{address} is not"));
                refusal(format!("{which} a voter that follows the leader, so it cannot take over"))
            },
        )
    }

    async fn hand_over(&self, address: Option<&str>) -> Result<()> {
        let (term, successor) = (self.metrics(|it| it.current_term), self.successor(address).await?);
        let transfer = async {
            // With nothing under way, no call is left in doubt, and this NameNode need not read its journal again.
            self.namenode.send(Drain).await?;
            self.raft.trigger().transfer_leader(successor.id).await.map_err(failure)?;
            self.leader.wait_for(|leader| leader.as_ref().filter(|it| it.term > term).map(drop)).await;
            Ok(())
        };
        let outcome = self.env.timeout(self.config.group.silence_limit(), transfer).await;
        self.namenode.do_send(Resume);
        outcome.unwrap_or_else(|_| Err(RemoteError::io(format!("{} has not taken over", successor.address))))
    }

    pub(super) async fn set_address(&self, id: u64, address: String) -> Result<()> {
        let change = ChangeMembers::SetNodes([(id, address)].into());
        self.raft.change_membership(change, true).await.map(drop).map_err(outcome_of)
    }

    async fn change_voters(&self, joining: BTreeSet<u64>, leaving: BTreeSet<u64>) -> Result<()> {
        let voters = ChangeMembers::Batch(vec![
            ChangeMembers::AddVoterIds(joining),
            ChangeMembers::RemoveVoters(leaving.clone()),
        ]);
        self.raft.change_membership(voters, false).await.map_err(outcome_of)?;
        // One that never got its vote is still listed.
        if self.addresses().keys().any(|id| leaving.contains(id)) {
            self.raft.change_membership(ChangeMembers::RemoveNodes(leaving), false).await.map_err(outcome_of)?;
        }
        Ok(())
    }

    /// A change of voters has two steps, and its leader may have died between them.
    pub(super) async fn finish_change_of_members(self: Arc<Self>) {
        if let Ok(_changing) = self.changing.try_lock()
            && self.metrics(|it| it.membership_config.get_joint_config().len() > 1)
            && let Err(error) = self.change_voters(BTreeSet::new(), BTreeSet::new()).await
        {
            log::debug!("cannot finish the change of members yet: {}", error.message);
        }
    }

    fn no_member(&self, address: &str) -> RemoteError {
        let members = BTreeSet::from_iter(self.addresses().into_values());
        refusal(format!("{address} is none of the group's NameNodes, which are {}", Vec::from_iter(members).join(", ")))
    }
}
