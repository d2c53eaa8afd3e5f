//! Where a recovered block ends: at the last byte that may have been acknowledged, as far as a sound replica has it.
//!
//! | A replica that is | Tells |
//! |---|---|
//! | still being written | that no byte after its end was acknowledged, since an ack needs every node |
//! | finalized, or found open by a start | only that its bytes were written. A disk may have cut it. |
//! | damaged | nothing, unless no other is left. Then the block keeps its length, and readers are refused the damage. |

use howdah_protocol::hdfs::ReplicaState;
use howdah_protocol::hdfs::init_replica_recovery_reply::Soundness;

/// What a node found, once it had stopped the writer.
#[derive(Clone, Copy, Debug)]
pub struct ReplicaRecoveryInfo {
    pub state: ReplicaState,
    pub length: u64,
    pub soundness: Soundness,
}

impl ReplicaRecoveryInfo {
    /// Whether it has all of the first `length` bytes, undamaged.
    pub fn reaches(&self, length: u64) -> bool {
        self.soundness != Soundness::Damaged && self.length >= length
    }
}

/// Whether the nodes that did not answer can have no acknowledged byte that these lack. The NameNode has `recorded`
/// that the block has at least so many.
pub fn is_conclusive(infos: &[ReplicaRecoveryInfo], recorded: u64) -> bool {
    let usable = || infos.iter().filter(|it| it.reaches(recorded));
    // A power loss tears every replica, and damage strikes one machine.
    usable().any(|it| it.soundness == Soundness::Sound) || usable().count() > 1
}

/// `None` if there is no replica.
pub fn agreed_length(infos: &[ReplicaRecoveryInfo], recorded: u64) -> Option<u64> {
    let having = |wanted: &dyn Fn(&ReplicaRecoveryInfo) -> bool| Vec::from_iter(infos.iter().filter(|it| wanted(it)));
    let choices = [having(&|it| it.reaches(recorded)), having(&|it| it.length >= recorded), having(&|_| true)];
    let voters = choices.into_iter().find(|voters| !voters.is_empty())?;
    let lengths = |state| voters.iter().filter(move |it| it.state == state).map(|it| it.length);
    match lengths(ReplicaState::Rbw).min() {
        // A finalized one is not cut: its writer may have been told that the block has ended.
        Some(bound) => lengths(ReplicaState::Finalized).max().max(Some(bound)),
        None => voters.iter().map(|it| it.length).max(),
    }
}

#[cfg(test)]
mod tests {
    use howdah_protocol::hdfs::ReplicaState::{Finalized, Rbw, Rwr};

    use super::Soundness::{Damaged, Sound, Torn};
    use super::*;

    fn found(replicas: &[(ReplicaState, u64, Soundness)]) -> Vec<ReplicaRecoveryInfo> {
        replicas.iter().map(|&(state, length, soundness)| ReplicaRecoveryInfo { state, length, soundness }).collect()
    }

    #[test]
    fn only_a_replica_that_is_still_being_written_shortens_the_others() {
        let agreed = |replicas| agreed_length(&found(replicas), 0);
        assert_eq!(agreed(&[(Rbw, 9, Sound), (Rwr, 1, Torn), (Rbw, 5, Sound), (Rwr, 8, Sound)]), Some(5));
        assert_eq!(agreed(&[(Rbw, 5, Sound), (Finalized, 9, Sound), (Rwr, 1, Sound)]), Some(9));
        assert_eq!(agreed(&[(Rwr, 5, Sound), (Rwr, 9, Torn), (Rwr, 5, Sound)]), Some(9));
        assert_eq!(agreed(&[(Finalized, 5, Torn), (Rwr, 9, Sound)]), Some(9));
        assert_eq!(agreed(&[(Finalized, 5, Sound), (Rbw, 9, Sound)]), Some(9));
        assert_eq!(agreed(&[]), None);
    }

    #[test]
    fn a_damaged_replica_decides_only_where_no_other_has_what_is_recorded() {
        let infos = found(&[(Rwr, 9, Damaged), (Rwr, 7, Sound)]);
        assert_eq!([0, 7, 8, 10].map(|recorded| agreed_length(&infos, recorded)), [7, 7, 9, 9].map(Some));
    }

    #[test]
    fn one_replica_that_may_have_been_cut_does_not_speak_for_absent_ones() {
        assert!(is_conclusive(&found(&[(Rwr, 5, Sound)]), 5));
        assert!(is_conclusive(&found(&[(Rwr, 5, Torn), (Rwr, 6, Torn)]), 0));
        assert!(!is_conclusive(&found(&[(Rwr, 5, Torn), (Rwr, 9, Damaged)]), 0));
        assert!(!is_conclusive(&found(&[(Rwr, 5, Sound)]), 6));
    }
}
