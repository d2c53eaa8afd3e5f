//! An inode as it is, or as a snapshot sees it.

use howdah_protocol::hdfs::{Xattr, snapshot_path};

use super::SnapshotId;
use super::history::{Span, Version};
use crate::namespace::edit::Quota;
use crate::namespace::tree::compare_names;
use crate::namespace::{Attributes, Namespace, Slot, Totals};

#[derive(Clone, Copy)]
pub struct InodeView<'a> {
    pub slot: Slot,
    /// None for the present.
    pub snapshot: Option<SnapshotId>,
    namespace: &'a Namespace,
    /// None if the inode has not changed since.
    version: Option<&'a Version>,
}

impl Namespace {
    pub fn view(&self, slot: Slot) -> InodeView<'_> {
        self.view_at(slot, None)
    }

    pub fn view_at(&self, slot: Slot, snapshot: Option<SnapshotId>) -> InodeView<'_> {
        let version = snapshot.and_then(|id| {
            let versions = self.versions(slot);
            versions.get(versions.partition_point(|version| version.until <= id))
        });
        InodeView { slot, snapshot, namespace: self, version }
    }

    /// As it is, or if it is deleted, as it was last seen.
    pub fn last_view(&self, slot: Slot) -> InodeView<'_> {
        let last = self.tree[slot].is_deleted().then(|| self.observers(slot, 0..SnapshotId::MAX).latest());
        self.view_at(slot, last.flatten())
    }

    /// A path at which the block can be read, unless it is about to be collected.
    pub fn path_of_block(&self, block: Slot) -> String {
        let file = self.blocks.get(block).file;
        let is_present = !self.tree[file].is_deleted() && self.tree.blocks(file).contains(&block);
        let starts = [0].into_iter().chain(self.versions(file).iter().map(|version| version.until));
        let snapshots = starts.zip(self.versions(file)).filter(|(_, it)| !is_present && it.has(block));
        let snapshot =
            snapshots.filter_map(|(start, version)| self.observers(file, start..version.until).latest()).last();
        self.view_at(file, snapshot).path()
    }
}

impl<'a> InodeView<'a> {
    pub fn id(self) -> u64 {
        self.namespace.tree[self.slot].id
    }

    pub fn is_directory(self) -> bool {
        self.namespace.tree[self.slot].is_directory()
    }

    pub fn attributes(self) -> &'a Attributes {
        self.version.map_or_else(|| self.namespace.tree.attributes(self.slot), |it| &it.attributes)
    }

    pub fn modified(self) -> u64 {
        self.version.map_or_else(|| self.namespace.tree.modified(self.slot), |it| it.modified)
    }

    pub fn accessed(self) -> u64 {
        self.version.map_or_else(|| self.namespace.tree.accessed(self.slot), |it| it.accessed)
    }

    pub fn xattrs(self) -> &'a [Xattr] {
        self.version.map_or_else(|| self.namespace.tree.xattrs(self.slot), |it| &it.xattrs)
    }

    pub fn quota(self) -> Quota {
        self.version
            .map_or_else(|| self.namespace.quota(self.slot), |it| it.quota.as_deref().copied().unwrap_or_default())
    }

    /// A writer may have flushed more than its length shows.
    pub fn is_open(self) -> bool {
        self.version.map_or_else(|| self.namespace.writers.of(self.id()).is_some(), |it| it.was_open)
    }

    pub fn child_count(self) -> usize {
        let Namespace { tree, omitted, .. } = self.namespace;
        self.version
            .map_or_else(|| tree.children(self.slot).len() + omitted.count(self.slot), |it| it.children as usize)
    }

    /// Each with as much of its length as belongs to the file.
    pub fn blocks(self) -> impl Iterator<Item = (Slot, u64)> {
        let Namespace { tree, blocks, writers, .. } = self.namespace;
        let (kept, present) = self.version.map_or_else(|| (&[][..], tree.blocks(self.slot)), |it| (&it.blocks, &[]));
        // A truncate has been promised before its DataNodes are done, so a snapshot taken meanwhile has the new length.
        let cut = self.snapshot.and_then(|_| present.last().copied().zip(writers.cut_of(self.id())));
        let present =
            present.iter().map(move |block| cut.filter(|(last, _)| last == block).unwrap_or((*block, u64::MAX)));
        let all = kept.iter().copied().chain(present).map(|(block, most)| (block, blocks.get(block).length.min(most)));
        all.filter(move |(_, length)| *length > 0 || self.snapshot.is_none())
    }

    pub fn length(self) -> u64 {
        self.blocks().fold(0, |sum, (_, length)| sum.saturating_add(length))
    }

    pub fn child(self, name: &str) -> Option<Self> {
        self.children_from(name.as_bytes())
            .next()
            .filter(|(found, _)| *found == name.as_bytes())
            .map(|(_, child)| child)
    }

    /// In the order of their names, from `first` on.
    pub fn children_from(self, first: &[u8]) -> impl Iterator<Item = (&'a [u8], Self)> + use<'a> {
        let (namespace, tree) = (self.namespace, &self.namespace.tree);
        namespace.omitted.miss(self.slot, self.id());
        let ahead = tree.children(self.slot).starting_at(tree.position(self.slot, first).unwrap_or_else(|gap| gap));
        let is_here = move |child: &Slot| {
            self.snapshot.is_none() || self.includes(*child, &(namespace.placed_since(*child)..SnapshotId::MAX))
        };
        let mut present = ahead.filter(is_here).map(|child| (tree[child].name(), child)).peekable();
        let former = self.snapshot.map(|_| namespace.former_children(self.slot, first)).into_iter().flatten();
        let former = former.filter(move |(child, place)| self.includes(*child, &place.span));
        let mut former = former.map(|(child, place)| (&*place.name.0, child)).peekable();
        let merged = std::iter::from_fn(move || {
            let comes_first =
                |(name, _): &(&[u8], _)| present.peek().is_none_or(|it| compare_names(name, it.0).is_lt());
            former.next_if(comes_first).or_else(|| present.next())
        });
        merged.map(move |(name, child)| (name, namespace.view_at(child, self.snapshot)))
    }

    /// This inode and all below it, each before its children.
    pub fn subtree(self) -> impl Iterator<Item = Self> {
        let mut ahead = vec![self];
        std::iter::from_fn(move || {
            let next = ahead.pop()?;
            if next.is_directory() {
                ahead.extend(next.children_from(b"").map(|(_, child)| child));
            }
            Some(next)
        })
    }

    /// Of what the view shows alone, at the replication that it shows.
    pub fn totals(self) -> Totals {
        let own = |it: Self| {
            let length = i128::from(it.length());
            Totals::of_one(it.is_directory(), length, length * i128::from(it.attributes().replication))
        };
        self.subtree().map(own).fold(Totals::default(), std::ops::Add::add)
    }

    /// Its directory, and its name there. The top of a snapshot has none.
    pub fn place(self) -> Option<(Self, &'a [u8])> {
        let namespace = self.namespace;
        let is_current = |span: &Span| match self.snapshot {
            Some(id) => namespace.snapshots[id].top != self.slot && self.includes(self.slot, span),
            None => span.end == SnapshotId::MAX,
        };
        let (parent, name, _) = namespace.places(self.slot).find(|(.., span)| is_current(span))?;
        Some((namespace.view_at(parent, self.snapshot), name))
    }

    /// The path from `top` down to here, if this lies there and the snapshot sees it.
    pub fn path_below(self, top: Slot) -> Option<String> {
        let is_unseen = |id| self.namespace.observers(self.slot, id..id + 1).latest().is_none();
        let (mut names, mut inode) = (Vec::new(), Some(self).filter(|_| !self.snapshot.is_some_and(is_unseen))?);
        while inode.slot != top {
            let (parent, name) = inode.place()?;
            names.push(String::from_utf8_lossy(name));
            inode = parent;
        }
        names.reverse();
        Some(names.join("/"))
    }

    pub fn path(self) -> String {
        let Namespace { tree, snapshots, .. } = self.namespace;
        let Some(snapshot) = self.snapshot.map(|id| &snapshots[id]) else { return tree.path(self.slot) };
        let (top, rest) = (snapshot_path(&tree.path(snapshot.top), &snapshot.name), self.path_below(snapshot.top));
        format!("{top}/{}", rest.unwrap_or_default()).trim_end_matches('/').into()
    }

    /// Whether the snapshot was taken after the inode was made, and within `span`.
    fn includes(self, inode: Slot, span: &Span) -> bool {
        let Namespace { tree, snapshots, .. } = self.namespace;
        self.snapshot.is_some_and(|id| span.contains(&id) && tree[inode].id < snapshots[id].inode_limit)
    }
}
