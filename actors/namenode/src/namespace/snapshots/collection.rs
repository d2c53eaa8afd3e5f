//! The one way by which an inode or a block goes: when neither the present nor any version has it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::history::{Charge, FormerPlace, Version};
use crate::namespace::edit::Quota;
use crate::namespace::{Applied, Namespace, Slot, Use, Writer};

impl Version {
    pub fn has(&self, block: Slot) -> bool {
        self.blocks.iter().rev().any(|(kept, _)| *kept == block)
    }
}

impl Namespace {
    /// The ids of up to `count` inodes with histories, from `first` on.
    pub fn next_to_collect(&self, first: u64, count: usize) -> Option<RangeInclusive<u64>> {
        self.snapshots.histories.range(first..).take(count).last().map(|(last, _)| first..=*last)
    }

    /// Whether a snapshot has some of the block's bytes, which must then stay as they are.
    pub fn is_kept(&self, block: Slot) -> bool {
        self.versions_of_holders(block).any(|version| version.has(block))
            || self.present_observers(self.blocks.get(block).file).latest().is_some()
    }

    /// How much of the block snapshots have from times at which its length was final.
    pub fn kept_length(&self, block: Slot) -> u64 {
        let finished = |it: &Version| {
            let finished = &it.blocks[..it.blocks.len().saturating_sub(it.was_open.into())];
            finished.iter().rfind(|(kept, _)| *kept == block).map(|(_, length)| *length)
        };
        self.versions_of_holders(block).filter_map(finished).max().unwrap_or(0)
    }

    /// Deletes an inode whose directory is losing it, and whose children have been deleted. Quotas are the caller's.
    pub(in crate::namespace) fn delete(&mut self, inode: Slot, applied: &mut Applied) {
        self.preserve(inode);
        self.leave_place(inode, None);
        self.set_quota(inode, Quota::default());
        self.snapshots.snapshottable.remove(&inode);
        self.tree.mark_deleted(inode);
        self.strip_deleted(inode, applied);
    }

    /// Leaves a deleted inode only what snapshots have of it, and frees it if that is nothing.
    pub(in crate::namespace) fn strip_deleted(&mut self, inode: Slot, applied: &mut Applied) {
        let id = self.tree[inode].id;
        let open_block = self.last_block(inode).filter(|block| !self.blocks.get(*block).committed);
        // Only a recovery can finish the replicas of such a block, and it needs the file.
        if open_block.is_some_and(|block| self.versions_of_holders(block).any(|version| version.has(block))) {
            if let Some(Writer::Client(_)) = self.writers.of(id) {
                applied.released_clients.extend(self.writers.close(id));
                self.writers.open_for_recovery(id, None);
            }
            self.history_mut(inode);
            return;
        }
        self.end_writing(inode, applied);
        let mut blocks = self.tree.take_blocks(inode);
        let is_seen = self.history(inode).is_some_and(|history| !history.places.is_empty());
        if !is_seen && let Some(history) = self.snapshots.histories.remove(&id) {
            blocks.extend(history.versions.iter().flat_map(|version| &version.blocks).map(|(block, _)| *block));
        }
        self.release_blocks(inode, blocks, applied);
        if !is_seen {
            self.tree.free(inode);
        }
    }

    /// Gives the block to `file`, and leaves its former file to release it.
    pub(in crate::namespace) fn hand_over(&mut self, block: Slot, file: Slot) {
        self.snapshots.joined.insert((block, self.blocks.set_file(block, file)));
    }

    /// Removes those of the blocks that neither this file nor another still has, in any state.
    pub(in crate::namespace) fn release_blocks(&mut self, file: Slot, blocks: Vec<Slot>, applied: &mut Applied) {
        let mut passed: BTreeSet<_> = self.held_blocks(file).collect();
        for block in blocks.into_iter().filter(|block| passed.insert(*block)) {
            let heir = self.former_files(block).min_by_key(|former| self.tree[*former].id);
            match heir {
                _ if self.blocks.get(block).file != file => _ = self.snapshots.joined.remove(&(block, file)),
                Some(heir) => {
                    self.snapshots.joined.remove(&(block, heir));
                    self.blocks.set_file(block, heir);
                }
                None => applied.removed_blocks.push(self.blocks.remove(block)),
            }
        }
    }

    /// For a block whose bytes are lost, or never were. A version that has it ends before it.
    pub(in crate::namespace) fn take_from_versions(&mut self, block: Slot, applied: &mut Applied) {
        for file in self.former_files(block).chain([self.blocks.get(block).file]).collect::<Vec<_>>() {
            self.snapshots.joined.remove(&(block, file));
            let versions = self.snapshots.histories.get_mut(&self.tree[file].id).map(|history| &mut history.versions);
            let mut later = Vec::new();
            for version in versions.into_iter().flatten() {
                later.extend(version.blocks.iter().map(|(kept, _)| *kept).skip_while(|kept| *kept != block).skip(1));
                version.blocks = version.blocks.iter().copied().take_while(|(kept, _)| *kept != block).collect();
            }
            self.release_blocks(file, later, applied);
        }
    }

    /// Those of its present, of its versions, and the one that a truncate is copying. They may repeat.
    pub(in crate::namespace) fn held_blocks(&self, file: Slot) -> impl Iterator<Item = Slot> {
        let kept = self.versions(file).iter().flat_map(|version| &version.blocks).map(|(block, _)| *block);
        self.tree.blocks(file).iter().copied().chain(kept).chain(self.writers.source_of(self.tree[file].id))
    }

    /// Drops from the histories of the inodes with these ids what no snapshot sees any more.
    pub(in crate::namespace) fn collect(&mut self, ids: RangeInclusive<u64>, applied: &mut Applied) {
        let histories = self.snapshots.histories.range(ids.start()..).take_while(|(id, _)| ids.contains(id));
        for inode in histories.filter_map(|(id, _)| self.tree.find(*id)).collect::<Vec<_>>() {
            self.collect_places(inode);
            self.collect_versions(inode, applied);
            if self.tree[inode].is_deleted() {
                self.strip_deleted(inode, applied);
            } else if !self.needs_history(inode) {
                self.snapshots.histories.remove(&self.tree[inode].id);
            }
        }
    }

    fn collect_places(&mut self, inode: Slot) {
        let (id, mut kept) = (self.tree[inode].id, Vec::new());
        let review = |place: &FormerPlace| {
            let parent = self.tree.find(place.parent);
            let observers = parent.map(|it| self.observers_through(it, place.span.clone(), id)).unwrap_or_default();
            let charge = self.charge_for(inode, observers, place.charge == Charge::Deleted);
            let amount = |charge| if charge == Charge::Deleted { self.usage(inode) } else { Charge::for_move(charge) };
            let is_counted = charge != place.charge && parent.is_some_and(|it| self.limited(it).next().is_some());
            let change = parent.filter(|_| is_counted).map(|it| (it, amount(charge) - amount(place.charge)));
            (observers.latest().map(|_| charge), change)
        };
        let reviews: Vec<_> = self.history(inode).into_iter().flat_map(|it| &it.places).map(review).collect();
        for (place, (charge, change)) in std::mem::take(&mut self.history_mut(inode).places).into_iter().zip(reviews) {
            change.into_iter().for_each(|(parent, change)| self.charge(parent, change));
            match charge {
                Some(charge) => kept.push(FormerPlace { charge, ..place }),
                None => _ = self.snapshots.former_children.remove(&(place.parent, place.name, place.span.end)),
            }
        }
        kept.shrink_to_fit();
        self.history_mut(inode).places = kept;
    }

    fn collect_versions(&mut self, inode: Slot, applied: &mut Applied) {
        let (used, replication): (Use, _) = (self.own_use(inode), self.kept_replication(inode));
        let (mut versions, mut start, mut blocks) =
            (std::mem::take(&mut self.history_mut(inode).versions), 0, Vec::new());
        versions.retain_mut(|version| {
            let observers = self.observers(inode, std::mem::replace(&mut start, version.until)..version.until);
            version.is_charged = observers.user.is_some();
            if observers.latest().is_none() {
                blocks.extend(version.blocks.iter().map(|(block, _)| *block));
            }
            observers.latest().is_some()
        });
        self.history_mut(inode).versions = versions;
        self.release_blocks(inode, blocks, applied);
        self.charge(inode, self.own_use(inode) - used);
        applied.lowers_replication |=
            self.kept_replication(inode).max(self.tree.attributes(inode).replication) < replication;
    }

    fn needs_history(&self, inode: Slot) -> bool {
        let (now, before) = (&self.tree[inode], 0..self.placed_since(inode));
        self.history(inode).is_some_and(|history| !history.versions.is_empty() || !history.places.is_empty())
            || self.observers_through(now.parent, before, now.id).latest().is_some()
    }

    fn former_files(&self, block: Slot) -> impl Iterator<Item = Slot> {
        self.snapshots.joined.range((block, 0)..=(block, Slot::MAX)).map(|(_, file)| *file)
    }

    fn versions_of_holders(&self, block: Slot) -> impl Iterator<Item = &Version> {
        self.former_files(block).chain([self.blocks.get(block).file]).flat_map(|file| self.versions(file))
    }
}
