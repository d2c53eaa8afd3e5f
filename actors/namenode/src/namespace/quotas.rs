//! Quotas, and what is used of each. A directory with a quota keeps its own count, which has what snapshots keep too.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::{Add, Sub};

use super::edit::Quota;
use super::{Contents, Namespace, ROOT, Slot, Totals};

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

impl Contents {
    pub fn usage(self) -> Use {
        self.present.usage() + self.kept.usage() + self.moved
    }
}

impl Namespace {
    pub fn quota(&self, directory: Slot) -> Quota {
        self.quotas.get(&directory).map(|(quota, _)| *quota).unwrap_or_default()
    }

    /// Those of `inode` and its ancestors that have a quota, the nearest first.
    pub fn limited(&self, inode: Slot) -> impl Iterator<Item = Slot> {
        let lineage = std::iter::successors((!self.quotas.is_empty()).then_some(inode), |it| self.counted_in(*it));
        lineage.filter(|directory| self.quotas.contains_key(directory))
    }

    /// Of `top` and all below it, with what users' snapshots keep there.
    pub fn usage(&self, top: Slot) -> Use {
        self.quotas.get(&top).map_or_else(|| self.contents(top).usage(), |(_, used)| *used)
    }

    /// Each block that the file has, now or in a user's snapshot, counts once, at the highest replication among them.
    pub fn own_use(&self, file: Slot) -> Use {
        let is_present = !self.tree[file].is_deleted();
        let mut replication = if is_present { self.tree.attributes(file).replication } else { 0 };
        let mut blocks = Cow::Borrowed(if is_present { self.tree.blocks(file) } else { &[] });
        for (its_replication, its_blocks) in self.charged_versions(file) {
            replication = replication.max(its_replication);
            blocks.to_mut().extend(its_blocks.iter().map(|(block, _)| block));
        }
        if let Cow::Owned(blocks) = &mut blocks {
            blocks.sort_unstable();
            blocks.dedup();
        }
        Use { names: 1, space: self.reserved(file, &blocks) * i128::from(replication) }
    }

    /// A file's length, if a block that is being written counts as full.
    pub fn reserved_length(&self, file: Slot) -> i128 {
        self.reserved(file, self.tree.blocks(file))
    }

    /// The longest that the file is in a user's snapshot.
    pub fn kept_file_length(&self, file: Slot) -> i128 {
        let length = |(_, blocks): (_, &[(Slot, u64)])| blocks.iter().map(|(_, length)| i128::from(*length)).sum();
        self.charged_versions(file).map(length).max().unwrap_or(0)
    }

    fn reserved(&self, file: Slot, blocks: &[Slot]) -> i128 {
        let (full, blocks) =
            (self.tree.attributes(file).block_size, blocks.iter().map(|block| self.blocks.get(*block)));
        blocks.map(|block| i128::from(if block.committed { block.length } else { block.length.max(full) })).sum()
    }

    /// The directory that counts the inode as its child.
    pub(super) fn counted_in(&self, inode: Slot) -> Option<Slot> {
        if self.tree[inode].is_deleted() { self.deleted_from(inode) } else { self.tree.lineage(inode).nth(1) }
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
        if top != ROOT {
            self.tree.add_below(self.tree[top].parent, self.totals(top));
        }
        self.count(top, self.counted_in(top).into_iter().flat_map(|it| self.limited(it)).collect(), Use::add);
    }

    /// Before `top` is taken out of its directory.
    pub(super) fn count_out(&mut self, top: Slot) {
        self.tree.add_below(self.tree[top].parent, Totals::default() - self.totals(top));
        self.count(top, self.limited(self.tree[top].parent).collect(), Use::sub);
    }

    /// Before the move.
    pub(super) fn count_move(&mut self, top: Slot, new_parent: Slot) {
        let (old_parent, totals) = (self.tree[top].parent, self.totals(top));
        self.tree.add_below(old_parent, Totals::default() - totals);
        self.tree.add_below(new_parent, totals);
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
        Some((file, self.own_use(file)))
    }

    /// What is used at `inode` has changed by so much.
    pub(super) fn charge(&mut self, inode: Slot, change: Use) {
        for directory in self.limited(inode).collect::<Vec<_>>() {
            self.quotas.entry(directory).and_modify(|(_, used)| *used = *used + change);
        }
    }

    pub(super) fn count_all_anew(&mut self) {
        let counts = self.quotas.iter().map(|(top, (quota, _))| (*top, (*quota, self.contents(*top).usage())));
        self.quotas = counts.collect();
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
