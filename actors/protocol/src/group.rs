//! The methods of `group.proto`, carried by Hadoop IPC.

use crate::hdfs::{Empty, Transaction};
use crate::rpcs;

include!(concat!(env!("OUT_DIR"), "/group.rs"));

pub const GROUP_PROTOCOL: &str = "howdah.GroupProtocol";

rpcs!(GROUP_PROTOCOL, Server;
    "appendEntries": AppendEntries => AppendEntriesReply,
    "requestVote": RequestVote => RequestVoteReply,
    "installSnapshot": InstallSnapshot => Vote,
    "timeoutNow": TimeoutNow => Empty,
    "getReadIndex": GetReadIndex => Transaction,
    "probe": Probe => Presence,
    "admit": Admit => Empty,
);

rpcs!(GROUP_PROTOCOL, Superuser;
    "addMember": AddMember => Empty,
    "removeMember": RemoveMember => Empty,
    "transferLeadership": TransferLeadership => Empty,
);

rpcs!(GROUP_PROTOCOL, User; "getMembers": GetMembers => MemberList);

impl member_list::Member {
    /// In a word.
    pub fn role(&self) -> &'static str {
        match self.presence.as_ref().map(Presence::state) {
            None => "down",
            Some(presence::State::Leader) => "leader",
            Some(presence::State::Follower) if self.is_voter => "follower",
            Some(presence::State::Follower) => "learner",
            Some(_) => "leaderless",
        }
    }

    pub fn is_well(&self) -> bool {
        matches!(self.role(), "leader" | "follower")
    }

    pub fn applied(&self) -> Option<u64> {
        self.presence.as_ref()?.applied
    }
}

impl MemberList {
    /// How many transactions it has applied fewer than the member that is furthest along.
    pub fn lag_of(&self, member: &member_list::Member) -> Option<u64> {
        self.members.iter().filter_map(member_list::Member::applied).max()?.checked_sub(member.applied()?)
    }
}
