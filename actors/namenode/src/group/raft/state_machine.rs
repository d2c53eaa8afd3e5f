//! Hands committed transactions to the NameNode actor, and a whole namespace when it needs one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use futures::{Stream, TryStreamExt};
use howdah_runtime::{Env, Watched};
use openraft::storage::{EntryResponder, RaftSnapshotBuilder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, Snapshot, SnapshotMeta};

use super::Types;
use super::wire::{Wire, entry_to_wire, stored_membership};
use crate::NameNode;
use crate::actor::{Applied, Apply, Reload};
use crate::journal::service::Service;
use crate::journal::state::State;
use crate::journal::{Journal, Write};

/// Transactions in one turn of the actor: a few milliseconds' worth.
const SLICE: usize = 1024;
const RELOAD_PAUSE: Duration = Duration::from_secs(2);

/// What a follower has fetched. The leader's own snapshots need none: the journal's files are there at any time.
pub type Fetched = Option<Box<State>>;

pub struct StateMachine {
    pub env: Env,
    pub namenode: Addr<NameNode>,
    pub journal: Addr<Journal>,
    pub images: Arc<Service>,
    /// The last transaction that the journal may take for committed.
    pub committed: Watched<u64>,
    pub applied: SnapshotMetaOf<Types>,
}

pub fn position_of(state: &State) -> SnapshotMetaOf<Types> {
    SnapshotMeta { last_log_id: Some(Wire::from_wire(&state.last)), last_membership: stored_membership(&state.members) }
}

impl StateMachine {
    /// The actor has edits of its own that were not committed, and cannot take them back.
    async fn reload(&self) -> io::Result<()> {
        log::info!("this NameNode has lost the lead with changes under way, and reads its journal again");
        loop {
            match self.images.committed_state().await {
                // A member that applies nothing could still be elected. One that stops fetches the leader's files.
                Ok(state) => {
                    return self.namenode.send(Reload(state?.namespace.into())).await.map_err(io::Error::other);
                }
                // Most likely the disk is full. Until then this NameNode applies nothing, and so cannot serve.
                Err(error) => log::warn!("cannot read the journal again yet: {}", error.message),
            }
            self.env.sleep(RELOAD_PAUSE).await;
        }
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Fetched;
    type SnapshotBuilder = Position;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut stream: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        loop {
            let (mut entries, mut responders) = (Vec::new(), Vec::new());
            while entries.len() < SLICE
                && let Some((entry, responder)) = stream.try_next().await?
            {
                self.applied.last_log_id = Some(entry.log_id);
                if let EntryPayload::Membership(members) = &entry.payload {
                    self.applied.last_membership =
                        StoredMembershipOf::<Types>::new(Some(entry.log_id), members.clone());
                }
                entries.push(entry_to_wire(entry));
                responders.extend(responder);
            }
            let (Some(last), false) = (self.applied.last_log_id, entries.is_empty()) else { return Ok(()) };
            let is_last_slice = entries.len() < SLICE;
            self.committed.set(last.index);
            match self.namenode.send(Apply(entries)).await.map_err(io::Error::other)?.map_err(io::Error::other)? {
                Applied::All => {}
                Applied::NeedsReload => self.reload().await?,
            }
            responders.into_iter().for_each(|responder| responder.send(()));
            if is_last_slice {
                return Ok(());
            }
        }
    }

    async fn get_snapshot_builder(&mut self) -> Position {
        Position(self.applied.clone())
    }

    async fn install_snapshot(&mut self, position: &SnapshotMetaOf<Types>, fetched: Fetched) -> io::Result<()> {
        let state = Arc::<State>::from(fetched.ok_or_else(|| io::Error::other("a snapshot has no state"))?);
        self.journal.send(Write::Install(state.clone())).await.map_err(io::Error::other)?;
        let state = Arc::into_inner(state).expect("the journal has written it");
        self.applied = position.clone();
        self.committed.set(state.last.index);
        self.namenode.send(Reload(state.namespace.into())).await.map_err(io::Error::other)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Fetched>>> {
        Position(self.applied.clone()).build_snapshot().await.map(Some)
    }
}

pub struct Position(SnapshotMetaOf<Types>);

impl RaftSnapshotBuilder<Types> for Position {
    type SnapshotData = Fetched;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Fetched>> {
        Ok(Snapshot { meta: self.0.clone(), snapshot: None })
    }
}
