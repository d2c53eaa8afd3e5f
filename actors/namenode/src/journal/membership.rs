//! Whose journal a start has found: a lone NameNode's, or that of a member of a group. Every call blocks on the disk.

use std::io;

use howdah_protocol::group::Vote;
use howdah_runtime::Env;

use super::ballot::Ballot;
use super::config::LEAVE_GROUP_AT;
use super::mirrors::Mirrors;
use super::state::{Replay, State, alone, lone_id};
use crate::Config;

/// DataNodes obey the highest term that they have seen, and the lost members may have had later ones than this journal.
const TERMS_SKIPPED: u64 = 1 << 20;

/// The ballot to start with. A NameNode without peers needs none on disk: only it can have been voted for.
pub fn ballot(env: &Env, mirrors: &mut Mirrors, replay: &Replay, is_alone: bool) -> io::Result<Ballot> {
    let (term, lone) = (replay.window.last().term, lone_id(replay.latest_members()));
    let mut stored = Vec::new();
    for directory in mirrors.directories().filter(|_| !is_alone) {
        stored.push(Ballot::read(&*env.disk(), &directory.root)?);
    }
    // The first directory is the one that reaches furthest. Another may have a ballot from before a loss.
    let own = stored.first().copied().flatten().filter(|own| lone.is_none_or(|id| id == own.id));
    let id = own.map(|own| own.id).or(lone).unwrap_or_else(|| env.random());
    let votes = stored.iter().flatten().filter(|other| other.id == id).map(|other| other.vote);
    let latest = votes.filter(|vote| vote.term >= term).max_by_key(|vote| (vote.term, vote.is_committed));
    let vote = latest.unwrap_or(Vote { term, candidate: id, is_committed: lone.is_some() });
    let ballot = Ballot { id, vote, is_new: own.map_or(lone.is_none(), |own| own.is_new) };
    if !is_alone {
        mirrors.write_ballot(&ballot)?;
    }
    Ok(ballot)
}

/// Makes a member's state that of a lone NameNode, if the operator has asked for just that.
pub fn leave_group(env: &Env, config: &Config, mut state: State) -> io::Result<State> {
    let addresses = Vec::from_iter(state.members.members.iter().map(|member| &*member.address)).join(",");
    let last = state.last.index;
    if config.journal.leave_group_at != last {
        return Err(io::Error::other(format!(
            "this journal belongs to the NameNodes {addresses}: start it with --peers. If most of them are lost for \
             good, stop the rest, and start the one that names the highest number here once, without --peers and with \
             -D {LEAVE_GROUP_AT}={last}. That gives up any changes that only the lost ones had"
        )));
    }
    log::warn!("as {LEAVE_GROUP_AT} asks, this NameNode leaves {addresses}, and goes on alone from transaction {last}");
    state.last.term += TERMS_SKIPPED;
    state.members = alone(env.random(), state.last);
    Ok(state)
}
