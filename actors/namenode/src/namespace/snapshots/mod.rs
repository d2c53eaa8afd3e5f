//! Snapshots of directories.
//!
//! Snapshots are numbered in one sequence, and to take one only uses up a number. An inode that a snapshot sees gets a
//! [history] when it next changes: the states and the places that it had, each for a span of those numbers. To read a
//! snapshot is to read each inode as it was at that number.
//!
//! | An inode is | It has | It goes when |
//! |---|---|---|
//! | unchanged since the snapshots that see it, or seen by none | no history | it is deleted |
//! | changed or moved since | a history | it is deleted, and no snapshot sees it |
//! | deleted | a history, no parent, and only the blocks of its versions | the [collection] finds that none sees it |
//!
//! For example, `/d/f` has the block A when the snapshot 0 is taken. An append adds B, and first leaves a version with
//! A that holds until 1. After the snapshot 1 the file is deleted, which leaves a version with A and B that holds until
//! 2, and the place `/d/f` for 0..2. Once the snapshot 1 is deleted, the collection drops the second version, and B.

mod collection;
mod difference;
mod history;
mod image;
mod invariants;
mod view;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::edit::{NewSnapshot, SnapshotName, Snapshottable};
use super::tree::compare_names;
use super::{Checked, Namespace, Slot, require};
pub use difference::Difference;
use history::History;
pub use view::InodeView;

pub type SnapshotId = u32;

const NO_SNAPSHOT: &str = "the snapshot does not exist";

pub struct Snapshot {
    pub top: Slot,
    pub name: String,
    /// No quota counts what it keeps, and it forbids nothing.
    pub is_for_backup: bool,
    /// Inodes with this id and greater ones were made after it.
    inode_limit: u64,
}

#[derive(Default)]
pub struct Snapshots {
    next_id: SnapshotId,
    by_id: BTreeMap<SnapshotId, Snapshot>,
    /// With whether each is for a backup.
    by_top: BTreeSet<(Slot, bool, SnapshotId)>,
    by_name: BTreeMap<(Slot, Name), SnapshotId>,
    snapshottable: BTreeSet<Slot>,
    /// By the inode's id.
    histories: BTreeMap<u64, History>,
    /// Each former place, by its directory's id, its name and the end of its span.
    former_children: BTreeMap<(u64, Name, SnapshotId), Slot>,
    /// Blocks that a concat has moved, each with a former file whose versions still have it.
    joined: BTreeSet<(Slot, Slot)>,
}

/// Sorts as listings do.
#[derive(Clone, PartialEq, Eq)]
struct Name(Arc<[u8]>);

impl Name {
    fn new(name: impl AsRef<[u8]>) -> Self {
        Self(name.as_ref().into())
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_names(&self.0, &other.0)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl std::ops::Index<SnapshotId> for Snapshots {
    type Output = Snapshot;

    fn index(&self, id: SnapshotId) -> &Snapshot {
        &self.by_id[&id]
    }
}

impl Snapshots {
    pub fn next_id(&self) -> SnapshotId {
        self.next_id
    }

    pub fn find(&self, top: Slot, name: &str) -> Option<SnapshotId> {
        self.by_name.get(&(top, Name::new(name))).copied()
    }

    /// In the order of their names, from `first` on.
    pub fn of(&self, top: Slot, first: &[u8]) -> impl Iterator<Item = SnapshotId> + use<'_> {
        self.by_name.range((top, Name::new(first))..(top + 1, Name::new(""))).map(|(_, id)| *id)
    }

    /// The users' snapshots of a directory, or else the backups'. The oldest comes first.
    pub fn of_kind(&self, top: Slot, is_for_backup: bool) -> impl Iterator<Item = SnapshotId> + use<'_> {
        self.by_top.range((top, is_for_backup, 0)..=(top, is_for_backup, SnapshotId::MAX)).map(|(.., id)| *id)
    }

    pub fn is_snapshottable(&self, directory: Slot) -> bool {
        self.snapshottable.contains(&directory)
    }

    pub fn snapshottable(&self) -> impl Iterator<Item = Slot> + use<'_> {
        self.snapshottable.iter().copied()
    }

    /// Whether the directory has a `.snapshot`.
    pub fn are_listed_in(&self, directory: Slot) -> bool {
        self.is_snapshottable(directory) || self.of_kind(directory, true).next().is_some()
    }

    /// For each snapshot, the id of the first inode that was made after it.
    pub(super) fn inode_limits(&self) -> impl Iterator<Item = (u64, SnapshotId)> + use<'_> {
        self.by_id.iter().map(|(id, snapshot)| (snapshot.inode_limit, *id))
    }

    pub fn has_histories(&self) -> bool {
        !self.histories.is_empty()
    }

    pub(super) fn history_count(&self) -> usize {
        self.histories.len()
    }

    /// The entries of all its tables that name inodes.
    pub(super) fn size(&self) -> usize {
        self.by_id.len() + self.snapshottable.len() + self.histories.len()
    }

    /// Once for each snapshot.
    pub(super) fn tops(&self) -> impl Iterator<Item = Slot> {
        self.by_id.values().map(|snapshot| snapshot.top)
    }

    pub(super) fn retain_snapshottable(&mut self, stays: impl Fn(Slot) -> bool) {
        self.snapshottable.retain(|directory| stays(*directory));
    }

    pub(super) fn raise_next_id(&mut self, least: SnapshotId) {
        self.next_id = self.next_id.max(least);
    }

    pub(super) fn rename(&mut self, SnapshotName { id, name }: &SnapshotName) -> Checked {
        let snapshot = self.by_id.get_mut(id).ok_or(NO_SNAPSHOT)?;
        self.by_name.remove(&(snapshot.top, Name::new(std::mem::replace(&mut snapshot.name, name.clone()))));
        require(self.by_name.insert((snapshot.top, Name::new(name)), *id).is_none(), "the name is taken")
    }

    /// What only it has kept is left to the collection.
    pub(super) fn delete(&mut self, id: SnapshotId) -> Checked {
        let Snapshot { top, name, is_for_backup, .. } = self.by_id.remove(&id).ok_or(NO_SNAPSHOT)?;
        self.by_top.remove(&(top, is_for_backup, id));
        self.by_name.remove(&(top, Name::new(name)));
        Ok(())
    }
}

impl Namespace {
    pub(super) fn set_snapshottable(&mut self, order: &Snapshottable) -> Checked {
        let top = self.inode(order.id)?;
        require(self.tree.is_directory(top), "it takes a file for a directory")?;
        if order.is_undone {
            self.snapshots.snapshottable.remove(&top);
        } else {
            self.snapshots.snapshottable.insert(top);
        }
        Ok(())
    }

    pub(super) fn create_snapshot(&mut self, new: &NewSnapshot) -> Checked {
        let NewSnapshot { id, inode_limit, is_for_backup, .. } = *new;
        let top = self.inode(new.top)?;
        require(self.tree.is_directory(top), "it takes a file for a directory")?;
        require(id >= self.snapshots.next_id, "the snapshot's id was issued before")?;
        if new.time.is_some() {
            self.preserve(top);
            self.tree.set_times(top, new.time, None);
        }
        let snapshots = &mut self.snapshots;
        snapshots.next_id = id.checked_add(1).ok_or("the snapshot's id is the highest that there is")?;
        snapshots.by_top.insert((top, is_for_backup, id));
        snapshots.by_id.insert(id, Snapshot { top, name: new.name.clone(), is_for_backup, inode_limit });
        require(snapshots.by_name.insert((top, Name::new(&new.name)), id).is_none(), "the name is taken")
    }
}
