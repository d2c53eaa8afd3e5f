//! The states of a replica, and the rules that each change of them keeps.
//!
//! | State | Files in | It is entered by | It takes |
//! |---|---|---|---|
//! | Temporary | `tmp` | A copy from another node | That copy's packets. Nobody can find it; a start deletes it. |
//! | RBW, being written | `rbw` | A create, an append, a pipeline's recovery | The packets of its generation's writer |
//! | RWR, waiting to be recovered | `rbw` | A start that finds it there | No packets, until it is reopened |
//! | Finalized | `finalized` | The last packet, the end of a recovery, a whole copy | An append |
//! | Under recovery (`recovery`) | As before | `initReplicaRecovery` | The end of that recovery, or a later one |
//! | Deleted (`deleted`) | | The NameNode's order, or a better copy | Nothing |
//!
//! A finalized replica that is cut, and a copy that replaces a damaged one, pass through RWR, because a start mends
//! what a crash left half done only in `rbw`.
//!
//! For example, a writer falls silent with 1,000 bytes in an RBW replica of generation 5, and its lease expires.
//! Recovery 6 takes the replica, and so the writer's late packet is refused. Another node has only 900 bytes, so no
//! more were acknowledged: this replica is cut to 900, and finalized as generation 6. A third node that was down comes
//! back with an RWR replica of generation 5, which the NameNode now knows for stale.

use howdah_protocol::hdfs::{Block, ReplicaState};

#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// Finalized, RBW, RWR or temporary. A recovery leaves it as it was until it ends.
    pub state: ReplicaState,
    pub generation: u64,
    /// The bytes that are in the data file and under a checksum. Of a damaged replica, those that should be.
    pub length: u64,
    /// Those of them that readers are told of: while it is written, those that the rest of the pipeline has too.
    pub visible: u64,
    /// The recovery that holds the replica.
    pub recovery: Option<u64>,
    /// It cannot be read, or does not match its checksums.
    pub damaged: bool,
    /// The system may have dropped the bytes that a failed sync did not write, and would still pass the next sync.
    pub sync_failed: bool,
    pub deleted: bool,
}

impl Status {
    pub fn new(state: ReplicaState, generation: u64, length: u64) -> Self {
        let (damaged, sync_failed, deleted) = (false, false, false);
        Self { state, generation, length, visible: length, recovery: None, damaged, sync_failed, deleted }
    }

    /// Whether the writer that came with `generation` may go on.
    pub fn is_open_for(&self, generation: u64) -> bool {
        let is_written = matches!(self.state, ReplicaState::Rbw | ReplicaState::Temporary);
        is_written && self.generation == generation && self.recovery.is_none() && !self.deleted
    }

    /// Whether a copy has all of this replica that can still be of use.
    pub(super) fn yields_to(&self, copy: Block) -> bool {
        let is_unfinished = self.state != ReplicaState::Finalized && self.recovery.is_none();
        let is_lesser = (is_unfinished || self.damaged) && self.length <= copy.length();
        self.generation < copy.generation || (self.generation == copy.generation && is_lesser)
    }

    /// Panics if a replica may not go from this status to `next`. The rules that guard stored bytes hold in every
    /// build.
    pub(super) fn check_invariants(&self, next: &Self) {
        assert!(next.generation >= self.generation, "a generation never falls: {self:?} to {next:?}");
        let may_shrink = self.recovery.is_some() || next.deleted;
        assert!(next.length >= self.length || may_shrink, "only a recovery cuts a replica: {self:?} to {next:?}");
        let may_grow = self.is_open_for(next.generation) || (self.recovery.is_some() && self.damaged);
        assert!(next.length <= self.length || may_grow, "a fenced writer adds nothing: {self:?} to {next:?}");

        debug_assert!(next.visible <= next.length, "readers are told only of stored bytes: {next:?}");
        debug_assert!(next.deleted || !self.deleted, "a deleted replica stays so: {next:?}");
        debug_assert!(
            next.state != ReplicaState::Temporary || self.state == ReplicaState::Temporary,
            "a start empties `tmp`, so no replica goes back there: {self:?}"
        );
        debug_assert!(
            next.recovery.is_none_or(|id| id > next.generation),
            "a recovery raises the generation: {next:?}"
        );
        let ends_recovery = next.state == ReplicaState::Finalized && self.recovery == Some(next.generation);
        debug_assert!(
            next.recovery >= self.recovery || ends_recovery,
            "a recovery holds a replica until it finalizes it, or a later one takes over: {self:?} to {next:?}"
        );
    }
}
