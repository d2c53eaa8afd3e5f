//! What an inode was and where it lay, for the snapshots that have seen it so.
//!
//! Nothing is recorded that no snapshot sees. So a history may claim that an inode has always been where it is now. That
//! does no harm as long as the snapshots of those times do not see that directory, and a move into one that they do see
//! is always recorded.

use std::ops::Range;

use howdah_protocol::hdfs::Xattr;

use super::{Name, SnapshotId};
use crate::namespace::edit::Quota;
use crate::namespace::{Attributes, Namespace, ROOT, Slot, Use};

pub type Span = Range<SnapshotId>;

#[derive(Default)]
pub struct History {
    /// The oldest first, as are the places.
    pub versions: Vec<Version>,
    pub places: Vec<FormerPlace>,
    /// The first snapshot that can see it where it is now.
    pub placed_since: SnapshotId,
}

/// It holds from the end of the version before it.
pub struct Version {
    pub until: SnapshotId,
    pub attributes: Attributes,
    pub modified: u64,
    pub accessed: u64,
    pub xattrs: Box<[Xattr]>,
    pub quota: Option<Box<Quota>>,
    pub children: u32,
    /// Each with the length that it had, since an append goes on in the same block.
    pub blocks: Box<[(Slot, u64)]>,
    /// The length of the last block was not final.
    pub was_open: bool,
    /// A user's snapshot sees it, so quotas count its blocks.
    pub is_charged: bool,
}

pub struct FormerPlace {
    /// An id, because the directory may be collected first.
    pub parent: u64,
    pub(super) name: Name,
    pub span: Span,
    pub charge: Charge,
}

/// What the quotas above a former place count for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Charge {
    /// Only a backup sees it.
    Nothing,
    /// The inode was deleted here, and counts as if it still were a child.
    Deleted,
    /// As in Apache, what has moved counts again at its source, as the last snapshot saw it there.
    Moved(Use),
}

/// Of the snapshots that see something, the latest of each kind.
#[derive(Clone, Copy, Default)]
pub struct Observers {
    pub user: Option<SnapshotId>,
    pub backup: Option<SnapshotId>,
}

impl Observers {
    pub fn latest(self) -> Option<SnapshotId> {
        self.user.max(self.backup)
    }
}

impl Namespace {
    /// Whether a snapshot that a user has taken sees the inode, in any state.
    pub fn is_in_users_snapshot(&self, inode: Slot) -> bool {
        self.observers(inode, 0..SnapshotId::MAX).user.is_some()
    }

    pub(in crate::namespace) fn is_in_snapshot(&self, inode: Slot) -> bool {
        self.observers(inode, 0..SnapshotId::MAX).latest().is_some()
    }

    pub(in crate::namespace) fn inodes_with_histories(&self) -> impl Iterator<Item = Slot> {
        self.snapshots.histories.keys().filter_map(|id| self.tree.find(*id))
    }

    pub(super) fn history(&self, inode: Slot) -> Option<&History> {
        self.snapshots.histories.get(&self.tree[inode].id)
    }

    pub(super) fn history_mut(&mut self, inode: Slot) -> &mut History {
        self.snapshots.histories.entry(self.tree[inode].id).or_default()
    }

    pub(in crate::namespace) fn versions(&self, inode: Slot) -> &[Version] {
        self.history(inode).map_or(&[], |history| &history.versions)
    }

    pub(in crate::namespace) fn placed_since(&self, inode: Slot) -> SnapshotId {
        self.history(inode).map_or(0, |history| history.placed_since)
    }

    /// Those that see the inode in its present state.
    pub(super) fn present_observers(&self, inode: Slot) -> Observers {
        self.observers(inode, self.versions(inode).last().map_or(0, |last| last.until)..SnapshotId::MAX)
    }

    pub(in crate::namespace) fn observers(&self, inode: Slot, span: Span) -> Observers {
        self.observers_through(inode, span, 0)
    }

    /// Those in `span` that see `start`, and were taken after the inode with the id `newest` was made.
    pub(in crate::namespace) fn observers_through(&self, start: Slot, span: Span, newest: u64) -> Observers {
        let (snapshots, mut found) = (&self.snapshots, Observers::default());
        if snapshots.by_id.range(span.clone()).next().is_none() {
            return found;
        }
        let mut ahead = vec![(start, span, newest, 1_u64, None)];
        while let Some((inode, span, newest, steps, landmark)) = ahead.pop() {
            let newest = newest.max(self.tree[inode].id);
            let latest = |is_for_backup| {
                let of_top =
                    snapshots.by_top.range((inode, is_for_backup, span.start)..(inode, is_for_backup, span.end));
                of_top.map(|(.., id)| *id).next_back().filter(|id| newest < snapshots[*id].inode_limit)
            };
            found = Observers { user: found.user.max(latest(false)), backup: found.backup.max(latest(true)) };
            // Places that nobody sees any more can form a ring with unrecorded moves. This is Brent's test for one.
            let landmark = if steps.is_power_of_two() { Some(inode) } else { landmark };
            for (parent, _, placed) in self.places(inode).filter(|(parent, ..)| Some(*parent) != landmark) {
                let both = placed.start.max(span.start)..placed.end.min(span.end);
                ahead.extend((!both.is_empty()).then(|| (parent, both, newest, steps + 1, landmark)));
            }
        }
        found
    }

    /// Each with the inode's name there. The present one is last.
    pub(in crate::namespace) fn places(&self, inode: Slot) -> impl Iterator<Item = (Slot, &[u8], Span)> {
        let (history, now) = (self.history(inode), &self.tree[inode]);
        let former = history.into_iter().flat_map(|history| &history.places);
        let since = history.map_or(0, |history| history.placed_since);
        let present = (inode != ROOT && !now.is_deleted()).then(|| (now.parent, now.name(), since..SnapshotId::MAX));
        former.filter_map(|it| Some((self.tree.find(it.parent)?, &*it.name.0, it.span.clone()))).chain(present)
    }

    /// To be called before the inode changes in any way but its place.
    pub(in crate::namespace) fn preserve(&mut self, inode: Slot) {
        let observers = self.present_observers(inode);
        let Some(snapshot) = observers.latest() else { return };
        let view = self.view_at(inode, Some(snapshot));
        let version = Version {
            until: self.snapshots.next_id,
            attributes: view.attributes().clone(),
            modified: view.modified(),
            accessed: view.accessed(),
            xattrs: view.xattrs().into(),
            quota: Some(view.quota()).filter(|quota| *quota != Quota::default()).map(Box::new),
            children: view.child_count() as u32,
            blocks: view.blocks().collect(),
            was_open: self.last_block(inode).is_some_and(|block| !self.blocks.get(block).committed),
            is_charged: observers.user.is_some(),
        };
        push_tightly(&mut self.history_mut(inode).versions, version);
    }

    /// To be called before the inode moves into `destination`, or is deleted. Gives what a move is charged at its source.
    pub(in crate::namespace) fn leave_place(&mut self, inode: Slot, destination: Option<Slot>) -> Use {
        let (id, parent, now) = (self.tree[inode].id, self.tree[inode].parent, self.snapshots.next_id);
        let span = self.placed_since(inode)..now;
        let observers = |directory| self.observers_through(directory, span.clone(), id);
        let (here, there) = (observers(parent), destination.map(observers).unwrap_or_default());
        let charge = self.charge_for(inode, here, destination.is_none());
        if here.latest().is_some() {
            let name = Name::new(self.tree[inode].name());
            self.add_place(inode, FormerPlace { parent: self.tree[parent].id, name, span, charge });
        }
        if here.latest().or(there.latest()).is_some() {
            self.history_mut(inode).placed_since = now;
        }
        charge.for_move()
    }

    pub(super) fn add_place(&mut self, inode: Slot, place: FormerPlace) {
        self.snapshots.former_children.insert((place.parent, place.name.clone(), place.span.end), inode);
        push_tightly(&mut self.history_mut(inode).places, place);
    }

    pub(super) fn charge_for(&self, inode: Slot, observers: Observers, is_deletion: bool) -> Charge {
        match observers.user {
            None => Charge::Nothing,
            Some(_) if is_deletion => Charge::Deleted,
            snapshot => Charge::Moved(self.view_at(inode, snapshot).totals().usage()),
        }
    }

    /// The directory whose quotas count a deleted inode.
    pub(in crate::namespace) fn deleted_from(&self, inode: Slot) -> Option<Slot> {
        self.tree.find(self.history(inode)?.places.last().filter(|it| it.charge == Charge::Deleted)?.parent)
    }

    /// What quotas count below a directory besides its children: inodes that were deleted there, and amounts for others.
    pub fn charges_in(&self, directory: Slot) -> impl Iterator<Item = (Option<Slot>, Use)> {
        self.former_children(directory, b"")
            .map(|(inode, place)| ((place.charge == Charge::Deleted).then_some(inode), place.charge.for_move()))
    }

    /// The directories that it has left, each with what is charged there for that.
    pub(in crate::namespace) fn moves_of(&self, inode: Slot) -> impl Iterator<Item = (Slot, Use)> {
        let places = self.history(inode).into_iter().flat_map(|history| &history.places);
        places.filter_map(|place| Some((self.tree.find(place.parent)?, place.charge.for_move())))
    }

    /// In the order of their names there, from `first` on.
    pub(in crate::namespace) fn former_children<'a>(
        &'a self,
        directory: Slot,
        first: &[u8],
    ) -> impl Iterator<Item = (Slot, &'a FormerPlace)> + use<'a> {
        let (id, all) = (self.tree[directory].id, &self.snapshots.former_children);
        let from_first = (!all.is_empty()).then(|| all.range((id, Name::new(first), 0)..));
        from_first.into_iter().flatten().take_while(move |((parent, ..), _)| *parent == id).filter_map(
            |((.., end), inode)| {
                Some((*inode, self.history(*inode)?.places.iter().find(|place| place.span.end == *end)?))
            },
        )
    }

    /// The replications and the blocks of the versions that quotas count.
    pub(in crate::namespace) fn charged_versions(&self, file: Slot) -> impl Iterator<Item = (u16, &[(Slot, u64)])> {
        self.versions(file).iter().filter(|it| it.is_charged).map(|it| (it.attributes.replication, &*it.blocks))
    }

    /// The highest of any version.
    pub(in crate::namespace) fn kept_replication(&self, file: Slot) -> u16 {
        self.versions(file).iter().map(|version| version.attributes.replication).max().unwrap_or(0)
    }
}

impl FormerPlace {
    pub fn name(&self) -> &[u8] {
        &self.name.0
    }
}

impl Charge {
    pub fn for_move(self) -> Use {
        if let Self::Moved(amount) = self { amount } else { Use::default() }
    }
}

/// Most histories have one entry, and a vector would begin with room for four.
pub fn push_tightly<T>(list: &mut Vec<T>, entry: T) {
    list.reserve_exact(usize::from(list.is_empty()));
    list.push(entry);
}
