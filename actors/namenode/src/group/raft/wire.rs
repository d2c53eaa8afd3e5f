//! openraft's types to and from the messages of `group.proto`.

use std::collections::BTreeMap;

use howdah_protocol::group::members::{Member, Voters};
use howdah_protocol::group::{Entry, LogId, Members, Vote};
use openraft::type_config::alias::{EntryOf, LogIdOf, StoredMembershipOf, VoteOf};
use openraft::{EntryPayload, Membership};

use super::{Edits, Types};

/// One of openraft's types.
pub trait Wire {
    type Message;

    fn to_wire(&self) -> Self::Message;
    fn from_wire(message: &Self::Message) -> Self;
}

impl<T: Wire> Wire for Option<T> {
    type Message = Option<T::Message>;

    fn to_wire(&self) -> Self::Message {
        self.as_ref().map(T::to_wire)
    }

    fn from_wire(message: &Self::Message) -> Self {
        message.as_ref().map(T::from_wire)
    }
}

impl Wire for LogIdOf<Types> {
    type Message = LogId;

    fn to_wire(&self) -> LogId {
        LogId { term: self.leader_id.term, index: self.index }
    }

    fn from_wire(id: &LogId) -> Self {
        Self::new(id.term.into(), id.index)
    }
}

impl Wire for VoteOf<Types> {
    type Message = Vote;

    fn to_wire(&self) -> Vote {
        Vote { term: self.leader_id.term, candidate: self.leader_id.voted_for, is_committed: self.committed }
    }

    fn from_wire(vote: &Vote) -> Self {
        Self { committed: vote.is_committed, ..Self::new(vote.term, vote.candidate) }
    }
}

impl Wire for Membership<u64, String> {
    type Message = Members;

    fn to_wire(&self) -> Members {
        let members = self.nodes().map(|(id, address)| Member { id: *id, address: address.clone() }).collect();
        let voters = self.get_joint_config().iter().map(|ids| Voters { ids: ids.iter().copied().collect() }).collect();
        Members { members, voters, since: None }
    }

    fn from_wire(Members { members, voters, .. }: &Members) -> Self {
        let members: BTreeMap<_, _> = members.iter().map(|member| (member.id, member.address.clone())).collect();
        let voters = voters.iter().map(|set| set.ids.iter().copied().collect()).collect();
        Self::new(voters, members).expect("members from a disk or a socket have been checked")
    }
}

pub fn stored_membership(members: &Members) -> StoredMembershipOf<Types> {
    StoredMembershipOf::<Types>::new(Wire::from_wire(&members.since), Wire::from_wire(members))
}

pub fn entry_to_wire(entry: EntryOf<Types>) -> Entry {
    let blank = Entry { term: entry.log_id.leader_id.term, ..Entry::default() };
    match entry.payload {
        EntryPayload::Blank => blank,
        EntryPayload::Normal(Edits(edits)) => Entry { edits: Some(edits), ..blank },
        EntryPayload::Membership(members) => Entry { members: Some(members.to_wire()), ..blank },
    }
}

pub fn entry_from_wire((index, entry): (u64, &Entry)) -> EntryOf<Types> {
    let payload = match (&entry.members, &entry.edits) {
        (Some(members), _) => EntryPayload::Membership(Wire::from_wire(members)),
        (None, Some(edits)) => EntryPayload::Normal(Edits(edits.clone())),
        (None, None) => EntryPayload::Blank,
    };
    openraft::Entry { log_id: Wire::from_wire(&LogId { term: entry.term, index }), payload }
}
