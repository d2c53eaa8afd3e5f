//! Frees what deleted snapshots have kept, a slice at a time, and deletes the snapshots of backups that have died.
//!
//! How far it has come is not stored. Each new leader begins a pass, which does no harm if there is nothing to free.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Caller, Namesystem};
use crate::namespace::edit::{Collect, Edit};
use crate::namespace::{ROOT, SnapshotId};

/// About a millisecond's worth.
const HISTORIES_AT_ONCE: usize = 512;
const BACKUP_LEASE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Collector {
    /// The id of the inode at which the pass under way goes on.
    cursor: Option<u64>,
    /// A snapshot was deleted during this pass. To start over each time might never reach the end.
    is_due_again: bool,
    backups_renewed: BTreeMap<SnapshotId, Instant>,
}

impl Collector {
    pub fn is_busy(&self) -> bool {
        self.cursor.is_some()
    }

    pub fn ask_for_pass(&mut self) {
        self.is_due_again = self.is_busy();
        self.cursor.get_or_insert(0);
    }

    pub fn renew(&mut self, backup: SnapshotId, now: Instant) {
        self.backups_renewed.insert(backup, now);
    }
}

impl Namesystem {
    pub(super) fn drop_snapshot(&mut self, id: SnapshotId) {
        self.commit(Edit::DeleteSnapshot(id));
        self.collector.backups_renewed.remove(&id);
        self.collector.ask_for_pass();
    }

    pub(super) fn collect_slice(&mut self) {
        let Some(ids) =
            self.collector.cursor.and_then(|first| self.namespace.next_to_collect(first, HISTORIES_AT_ONCE))
        else {
            self.collector.cursor = std::mem::take(&mut self.collector.is_due_again).then_some(0);
            return;
        };
        self.collector.cursor = Some(ids.end() + 1);
        self.commit(Edit::Collect(Collect { first: *ids.start(), last: *ids.end() }));
    }

    pub(super) fn expire_backups(&mut self, caller: &Caller<'_>) {
        for id in Vec::from_iter(self.namespace.snapshots.of_kind(ROOT, true)) {
            if caller.now - *self.collector.backups_renewed.entry(id).or_insert(caller.now) > BACKUP_LEASE {
                log::warn!("deleting the snapshot {:?}, whose backup has stopped", self.namespace.snapshots[id].name);
                self.drop_snapshot(id);
            }
        }
    }
}
