//! The leader's side of a commit.
//!
//! The NameNode actor gathers edits and replies into a round while the round before is committed. A round's replies leave
//! once a majority has acknowledged something that was sent after they were decided: the round's edits, or if it has none
//! a heartbeat. That shows both that what they tell of cannot be undone, and that no newer leader had changed it.

use std::time::Duration;

use bytes::Bytes;
use howdah_runtime::Env;
use openraft::ReadPolicy;
use openraft::impls::OneshotResponder;

use super::Group;
use super::raft::runtime::on_env;
use super::raft::{Edits, Raft};

/// Between two tries while the followers are out of reach.
const PAUSE: Duration = Duration::from_millis(20);

/// For one term.
#[derive(Clone)]
pub struct Proposer {
    env: Env,
    raft: Raft,
    pub term: u64,
}

impl Proposer {
    pub(super) fn new(group: &Group, term: u64) -> Self {
        Self { env: group.env.clone(), raft: group.raft.clone(), term }
    }

    /// Each item is one transaction. This never ends if the term does first, and the edits may then be committed or not.
    pub fn commit(&self, transactions: Vec<Bytes>) -> impl Future<Output = ()> + use<> {
        let proposer = self.clone();
        on_env(&self.env, async move {
            // Within its term, Raft either takes all of a round or refuses it whole. So a second try repeats nothing.
            while !proposer.try_to_commit(&transactions).await {
                proposer.env.sleep(PAUSE).await;
            }
        })
    }

    async fn try_to_commit(&self, transactions: &[Bytes]) -> bool {
        let Some((last, others)) = transactions.split_last() else {
            let confirmed = self.raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
            return confirmed.is_ok_and(|it| it.read_log_id().committed_leader_id().term == self.term);
        };
        let (responder, outcome) = OneshotResponder::new_pair();
        let writes = self.raft.write_many(others.iter().map(|edits| (Edits(edits.clone()), None)));
        let proposed = writes.push(Edits(last.clone()), Some(responder)).with_leader(self.term).await;
        proposed.is_ok() && matches!(outcome.await, Ok(Ok(_)))
    }
}
