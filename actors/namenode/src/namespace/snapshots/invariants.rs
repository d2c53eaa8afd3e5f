//! What holds of snapshots between any two calls.

use crate::namespace::{Checked, Namespace, Slot, require};

impl Namespace {
    pub(in crate::namespace) fn check_snapshots(&self) -> Checked {
        let snapshots = &self.snapshots;
        let is_live_directory = |top: Slot| self.tree.is_directory(top) && !self.tree[top].is_deleted();
        require(snapshots.snapshottable().all(is_live_directory), "takes snapshots of what is no directory")?;
        for snapshot in snapshots.by_id.values() {
            let is_allowed = snapshot.is_for_backup || snapshots.is_snapshottable(snapshot.top);
            require(is_allowed && is_live_directory(snapshot.top), "has a snapshot of a directory that takes none")?;
        }
        let mut places = 0;
        for (id, history) in &snapshots.histories {
            let inode = self.tree.find(*id).ok_or("has the history of an inode that is gone")?;
            let ends = history.places.iter().map(|it| it.span.end).chain(history.versions.iter().map(|it| it.until));
            require(ends.max() <= Some(snapshots.next_id), "has a history of the future")?;
            places += history.places.len();
            let is_wanted = !history.places.is_empty() || self.writers.of(*id).is_some();
            require(is_wanted || !self.tree[inode].is_deleted(), "has a deleted inode that nothing keeps")?;
        }
        require(places == snapshots.former_children.len(), "has a former child without a former place")?;
        let is_held = |(block, file): &(Slot, Slot)| self.versions(*file).iter().any(|version| version.has(*block));
        require(snapshots.joined.iter().all(is_held), "keeps a block for a file that does not have it")
    }

    /// Whether the file may hold the block.
    pub(in crate::namespace) fn is_holder(&self, file: Slot, block: Slot) -> bool {
        self.blocks.get(block).file == file || self.snapshots.joined.contains(&(block, file))
    }
}
