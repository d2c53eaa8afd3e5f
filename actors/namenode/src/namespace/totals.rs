//! What a tree holds. Each directory keeps the totals of what is below it, so to sum a tree takes no walk through it.

use std::num::Wrapping;
use std::ops::{Add, Sub};

use super::{Namespace, ROOT, Slot, Use};

/// An amount, or a change of one. Wide enough for any lengths that clients may claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub files: Wrapping<u32>,
    pub directories: Wrapping<u32>,
    pub length: i128,
    /// The bytes of all the replicas that are wanted.
    pub space: i128,
}

/// Of an inode and all that counts below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// Its space includes the blocks that only users' snapshots of these files have.
    pub present: Totals,
    /// What has been deleted there, and is in a user's snapshot.
    pub kept: Totals,
    /// What is still charged there for what has moved away.
    pub moved: Use,
}

impl Totals {
    pub fn of_one(is_directory: bool, length: i128, space: i128) -> Self {
        Self { files: Wrapping((!is_directory).into()), directories: Wrapping(is_directory.into()), length, space }
    }

    pub fn names(self) -> usize {
        (self.files + self.directories).0 as usize
    }

    pub fn usage(self) -> Use {
        Use { names: self.names() as i128, space: self.space }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            files: self.files + other.files,
            directories: self.directories + other.directories,
            length: self.length + other.length,
            space: self.space + other.space,
        }
    }
}

impl Sub for Totals {
    type Output = Self;

    fn sub(self, Self { files, directories, length, space }: Self) -> Self {
        self + Self { files: -files, directories: -directories, length: -length, space: -space }
    }
}

impl Namespace {
    /// Only an inode with a history counts otherwise than in the totals. So this looks at those, or else at the tree
    /// if that is smaller.
    pub fn contents(&self, top: Slot) -> Contents {
        if self.tree[top].is_deleted() || self.tree.below(top).names() < self.snapshots.history_count() {
            return self.walk_contents(top);
        }
        self.correct_totals(top)
    }

    pub(super) fn walk_contents(&self, top: Slot) -> Contents {
        let (mut ahead, mut contents) = (vec![top], Contents::default());
        while let Some(inode) = ahead.pop() {
            self.add_own(inode, &mut contents);
            if self.tree[inode].is_directory() {
                ahead.extend(self.tree.children(inode).iter());
                for (deleted, amount) in self.charges_in(inode) {
                    ahead.extend(deleted);
                    contents.moved = contents.moved + amount;
                }
            }
        }
        contents
    }

    pub(super) fn correct_totals(&self, top: Slot) -> Contents {
        let mut contents = Contents { present: self.totals(top), ..Contents::default() };
        let counts = |inode| std::iter::successors(Some(inode), |it| self.counted_in(*it)).any(|it| it == top);
        for inode in self.inodes_with_histories() {
            let moves = self.moves_of(inode).filter(|(source, _)| counts(*source));
            contents.moved = moves.fold(contents.moved, |sum, (_, amount)| sum + amount);
            if counts(inode) {
                self.add_own(inode, &mut contents);
                contents.present = contents.present - self.own_totals(inode);
            }
        }
        contents
    }

    /// Of `top` and all below it, as they are now.
    pub(super) fn totals(&self, top: Slot) -> Totals {
        self.own_totals(top) + self.tree.below(top)
    }

    pub(super) fn own_totals(&self, inode: Slot) -> Totals {
        if self.tree[inode].is_deleted() {
            return Totals::default();
        }
        let space = self.reserved_length(inode) * i128::from(self.tree.attributes(inode).replication);
        Totals::of_one(self.tree[inode].is_directory(), self.length(inode).into(), space)
    }

    /// What the totals of its children add up to.
    pub(super) fn sum_children(&self, directory: Slot) -> Totals {
        self.tree.children(directory).iter().map(|child| self.totals(child)).fold(Totals::default(), Add::add)
    }

    /// For a tree that was not built by edits.
    pub(super) fn total_all_anew(&mut self) {
        let directories = Vec::from_iter(self.tree.subtree(ROOT).filter(|inode| self.tree[*inode].is_directory()));
        for directory in directories.into_iter().rev() {
            self.tree.set_below(directory, self.sum_children(directory));
        }
    }

    fn add_own(&self, inode: Slot, Contents { present, kept, .. }: &mut Contents) {
        let (sum, length) = match self.tree[inode].is_deleted() {
            true => (kept, self.kept_file_length(inode)),
            false => (present, self.length(inode).into()),
        };
        *sum = *sum + Totals::of_one(self.tree[inode].is_directory(), length, self.own_use(inode).space);
    }
}
