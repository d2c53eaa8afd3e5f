//! Turns histories into an fsimage's diffs. Each goes under the last snapshot that sees what it says.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::messages::{
    DIRECTORY, DiffList, DirectoryDiff, FILE, FileDiff, MadeChild, Reference, Snapshot, SnapshotsHeader, section,
};
use super::save::{Saver, text};
use crate::namespace::tree::compare_names;
use crate::namespace::{Slot, SnapshotId};

/// Apache's id for the present.
const NO_SNAPSHOT: SnapshotId = i32::MAX as u32 - 1;

/// What happened to a directory's children between one snapshot and the next.
#[derive(Default)]
struct Changes<'a> {
    made: Vec<&'a [u8]>,
    deleted: Vec<(Slot, &'a [u8])>,
}

impl<'a> Saver<'a> {
    pub fn save_snapshots(&mut self) -> io::Result<()> {
        let (tree, snapshots) = (&self.namespace.tree, &self.namespace.snapshots);
        let snapshottable = snapshots.snapshottable().map(|top| tree[top].id).collect();
        self.output.put(&SnapshotsHeader {
            next_id: snapshots.next_id(),
            snapshottable,
            count: self.inode_limits.len() as u32,
        })?;
        // Apache takes their order on trust, and bisects it.
        for id in snapshots.snapshottable().flat_map(|top| snapshots.of(top, b"")) {
            let top = self.describe(self.namespace.view_at(snapshots[id].top, Some(id)), snapshots[id].name.clone());
            self.output.put(&Snapshot { id, top })?;
        }
        self.output.end_section(section::SNAPSHOTS);
        Ok(())
    }

    pub fn save_diffs(&mut self) -> io::Result<()> {
        let has_snapshots = !self.inode_limits.is_empty();
        for inode in self.inodes().take_while(|_| has_snapshots) {
            if self.namespace.tree[inode].is_directory() {
                self.save_directory_diffs(inode)?
            } else {
                self.save_file_diffs(inode)?
            }
        }
        self.output.end_section(section::DIFFS);
        Ok(())
    }

    /// None for an inode that has had no other place.
    pub fn reference_to_present(&self, inode: Slot) -> Option<Reference> {
        let stored = self.has_moved(inode).then(|| &self.namespace.tree[inode])?;
        let before = self.last_without(stored.parent, inode, self.namespace.placed_since(inode));
        Some(Reference { id: stored.id, snapshot_before: before.or(Some(NO_SNAPSHOT)), ..Reference::default() })
    }

    fn has_moved(&self, inode: Slot) -> bool {
        self.namespace.places(inode).nth(1).is_some()
    }

    /// The last snapshot of a directory from before the child came, which was no sooner than `since`.
    fn last_without(&self, directory: Slot, child: Slot, since: SnapshotId) -> Option<SnapshotId> {
        let older = self.inode_limits.partition_point(|(limit, _)| *limit <= self.namespace.tree[child].id);
        let made = self.inode_limits.get(older).map_or(SnapshotId::MAX, |(_, id)| *id);
        self.namespace.observers(directory, 0..since.max(made)).user
    }

    /// The ends of its versions. Also those of its former places, since by them Apache knows that a snapshot has it.
    fn own_diffs(&self, inode: Slot) -> BTreeSet<SnapshotId> {
        let (namespace, mut start) = (self.namespace, 0);
        let states = namespace.versions(inode).iter().map(|it| std::mem::replace(&mut start, it.until)..it.until);
        let places = namespace.places(inode).map(|(.., span)| span).filter(|span| span.end != SnapshotId::MAX);
        states.chain(places).filter_map(|span| namespace.observers(inode, span).user).collect()
    }

    fn save_file_diffs(&mut self, file: Slot) -> io::Result<()> {
        let snapshots = self.own_diffs(file);
        if snapshots.is_empty() {
            return Ok(());
        }
        self.output.put(&DiffList { kind: FILE, id: self.namespace.tree[file].id, count: snapshots.len() as u32 })?;
        let mut newer = self.blocks(self.namespace.last_view(file));
        for snapshot in snapshots.into_iter().rev() {
            let view = self.namespace.view_at(file, Some(snapshot));
            let blocks = Some(self.blocks(view)).filter(|blocks| !newer.starts_with(blocks));
            newer = blocks.clone().unwrap_or(newer);
            let (name, state) = (self.name(file), Some(self.packer.file(view)));
            self.output.put(&FileDiff {
                snapshot,
                length: view.length(),
                name,
                state,
                blocks: blocks.unwrap_or_default(),
            })?;
        }
        Ok(())
    }

    fn save_directory_diffs(&mut self, directory: Slot) -> io::Result<()> {
        let (namespace, diffs) = (self.namespace, self.changes(directory));
        if diffs.is_empty() {
            return Ok(());
        }
        self.output.put(&DiffList { kind: DIRECTORY, id: namespace.tree[directory].id, count: diffs.len() as u32 })?;
        for (snapshot, Changes { mut made, deleted }) in diffs.into_iter().rev() {
            let (view, is_top) =
                (namespace.view_at(directory, Some(snapshot)), namespace.snapshots[snapshot].top == directory);
            let mut diff = DirectoryDiff {
                snapshot,
                children: view.child_count() as u32,
                is_top,
                name: self.name(directory),
                state: (!is_top).then(|| self.packer.directory(view)),
                made: made.len() as u32,
                ..DirectoryDiff::default()
            };
            for (child, name) in deleted {
                let id = namespace.tree[child].id;
                if self.has_moved(child) {
                    let reference =
                        Reference { id, name: Some(text(name)), last_snapshot: Some(snapshot), snapshot_before: None };
                    diff.deleted_references.push(self.refer(reference));
                } else {
                    diff.deleted_ids.push(id);
                }
            }
            self.output.put(&diff)?;
            made.sort_by(|one, other| compare_names(one, other));
            made.into_iter().try_for_each(|name| self.output.put(&MadeChild { name: text(name) }))?;
        }
        Ok(())
    }

    fn changes(&self, directory: Slot) -> BTreeMap<SnapshotId, Changes<'a>> {
        let (namespace, tree) = (self.namespace, &self.namespace.tree);
        if !namespace.is_in_users_snapshot(directory) {
            return BTreeMap::new();
        }
        let own = self.own_diffs(directory).into_iter().chain(namespace.snapshots.of_kind(directory, false));
        let mut diffs: BTreeMap<_, _> = own.map(|snapshot| (snapshot, Changes::default())).collect();
        let present = tree
            .children(directory)
            .iter()
            .map(|it| (it, tree[it].name(), namespace.placed_since(it)..SnapshotId::MAX));
        let former =
            namespace.former_children(directory, b"").map(|(child, place)| (child, place.name(), place.span.clone()));
        for (child, name, span) in present.chain(former) {
            if let Some(before) = self.last_without(directory, child, span.start) {
                diffs.entry(before).or_default().made.push(name);
            }
            let last = (span.end != SnapshotId::MAX)
                .then(|| namespace.observers_through(directory, span, tree[child].id).user);
            if let Some(last) = last.flatten() {
                diffs.entry(last).or_default().deleted.push((child, name));
            }
        }
        diffs
    }
}
