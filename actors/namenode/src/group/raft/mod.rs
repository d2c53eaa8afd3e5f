//! openraft, fitted to Howdah. It decides who leads and what is committed, and nothing here adds to that.
//!
//! | openraft's | Is |
//! |---|---|
//! | Log | The journal, with its newest transactions in memory: `log_store` |
//! | State machine | The NameNode actor: `state_machine` |
//! | Snapshot | The journal's own files, which a follower fetches from the leader |
//! | Network | Hadoop IPC on the NameNode's port: `network` |

mod channels;
pub mod log_store;
pub mod network;
pub mod runtime;
pub mod state_machine;
pub mod wire;

use bytes::Bytes;
use openraft::impls::{OneshotResponder, leader_id_std};

openraft::declare_raft_types!(
    /// A node is its address.
    pub Types:
        D = Edits,
        R = (),
        Node = String,
        LeaderId = leader_id_std::LeaderId<u64, u64>,
        Responder<T> = OneshotResponder<Self, T>,
        AsyncRuntime = runtime::OnEnv,
);

pub type Raft = openraft::Raft<Types, state_machine::StateMachine>;

/// Those of one call, encoded.
#[derive(Clone, Debug)]
pub struct Edits(pub Bytes);

impl std::fmt::Display for Edits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes of edits", self.0.len())
    }
}
