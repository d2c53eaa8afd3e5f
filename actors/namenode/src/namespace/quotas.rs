//! Quotas, and what is used of each. Only a directory with a quota keeps a count, so the others cost nothing.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};

use super::edit::Quota;
use super::{Namespace, Slot};

pub type Quotas = BTreeMap<Slot, (Quota, Use)>;

/// An amount, or a change of one. Wide enough for any lengths that clients may claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Use {
    /// Files and directories.
    pub names: i128,
    /// The bytes of all the replicas that are wanted.
    pub space: i128,
}

impl Add for Use {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { names: self.names + other.names, space: self.space + other.space }
    }
}

impl Sub for Use {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { names: self.names - other.names, space: self.space - other.space }
    }
}

impl Namespace {
    pub fn quota(&self, directory: Slot) -> Quota {
        self.quotas.get(&directory).map(|(quota, _)| *quota).unwrap_or_default()
    }

    /// Those of `inode` and its ancestors that have a quota, the nearest first.
    pub fn limited(&self, inode: Slot) -> impl Iterator<Item = Slot> {
        let lineage = (!self.quotas.is_empty()).then(|| self.tree.lineage(inode));
        lineage.into_iter().flatten().filter(|directory| self.quotas.contains_key(directory))
    }

    /// Of `top` and all below it.
    pub fn usage(&self, top: Slot) -> Use {
        self.quotas.get(&top).map_or_else(|| self.count_usage(top), |(_, used)| *used)
    }

    pub(super) fn count_usage(&self, top: Slot) -> Use {
        let own = |inode| {
            let replication = i128::from(self.tree.attributes(inode).replication);
            Use { names: 1, space: self.reserved_length(inode) * replication }
        };
        self.tree.subtree(top).map(own).fold(Use::default(), Use::add)
    }

    /// A file's length, if a block that is being written counts as full.
    pub fn reserved_length(&self, file: Slot) -> i128 {
        let full = self.tree.attributes(file).block_size;
        let blocks = self.tree.blocks(file).iter().map(|block| &self.blocks[*block]);
        blocks.map(|block| i128::from(if block.committed { block.length } else { block.length.max(full) })).sum()
    }

    pub(super) fn set_quota(&mut self, directory: Slot, quota: Quota) {
        if quota == Quota::default() {
            self.quotas.remove(&directory);
        } else {
            self.quotas.insert(directory, (quota, self.usage(directory)));
        }
    }

    /// After `top` was put into its directory.
    pub(super) fn count_in(&mut self, top: Slot) {
        self.count(top, self.limited(self.tree[top].parent).collect(), Use::add);
    }

    /// Before `top` is taken out of its directory.
    pub(super) fn count_out(&mut self, top: Slot) {
        self.count(top, self.limited(self.tree[top].parent).collect(), Use::sub);
    }

    /// Before the move. One that stays under the same quotas does not look into `top`.
    pub(super) fn count_move(&mut self, top: Slot, new_parent: Slot) {
        let old_parent = self.tree[top].parent;
        self.count(top, self.limited_apart(old_parent, new_parent), Use::sub);
        self.count(top, self.limited_apart(new_parent, old_parent), Use::add);
    }

    /// The directories whose quotas cover `inode` and not `other`.
    pub fn limited_apart(&self, inode: Slot, other: Slot) -> Vec<Slot> {
        let others: Vec<_> = self.limited(other).collect();
        self.limited(inode).filter(|directory| !others.contains(directory)).collect()
    }

    /// The file with this id and what it uses, if a quota counts it.
    pub(super) fn counted_use(&self, id: u64) -> Option<(Slot, Use)> {
        let file = self.tree.find(id).filter(|file| self.limited(*file).next().is_some())?;
        Some((file, self.usage(file)))
    }

    pub(super) fn count_resize(&mut self, file: Slot, before: Use) {
        self.count(file, self.limited(file).collect(), |used, after| used + after - before);
    }

    fn count(&mut self, top: Slot, directories: Vec<Slot>, combine: impl Fn(Use, Use) -> Use) {
        if directories.is_empty() {
            return;
        }
        let amount = self.usage(top);
        for directory in directories {
            self.quotas.entry(directory).and_modify(|(_, used)| *used = combine(*used, amount));
        }
    }
}
