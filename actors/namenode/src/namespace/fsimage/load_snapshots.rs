//! Turns an fsimage's diffs into histories.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use howdah_protocol::hdfs::Block;

use super::Outcome;
use super::container::Section;
use super::load::{Loader, check_name};
use super::messages::{DiffList, DirectoryDiff, FILE, FileDiff, MadeChild, Snapshot, SnapshotsHeader, section};
use crate::namespace::edit::{HistoryPart, KeptBlock, NewSnapshot, Snapshottable, StoredPlace, StoredVersion};
use crate::namespace::{Applied, Slot, SnapshotId, require};

#[derive(Default)]
struct Findings {
    snapshots: BTreeMap<SnapshotId, Snapshot>,
    next_id: SnapshotId,
    places: BTreeMap<Slot, Places>,
}

#[derive(Default)]
struct Places {
    former: Vec<StoredPlace>,
    /// The first snapshot that can see the inode where it is now.
    present_since: SnapshotId,
}

impl Loader<'_> {
    pub fn load_snapshots(&mut self) -> Outcome {
        let mut section = self.image.section(section::SNAPSHOTS);
        let header: SnapshotsHeader = section.next()?.unwrap_or_default();
        let mut found = Findings { next_id: header.next_id, ..Findings::default() };
        for _ in 0..header.count {
            let snapshot: Snapshot = section.expect()?;
            require(snapshot.id < found.next_id, "a snapshot's id was never issued")?;
            require(found.snapshots.insert(snapshot.id, snapshot).is_none(), "two snapshots have one id")?;
        }
        let mut section = self.image.section(section::DIFFS);
        while let Some(DiffList { kind, id, count }) = section.next()? {
            let inode = self.inode(id)?;
            require(self.namespace.tree[inode].is_directory() != (kind == FILE), "a diff is of the wrong kind")?;
            let versions = match kind {
                FILE => self.file_versions(inode, count, &mut section)?,
                _ => self.directory_versions(inode, count, &mut section, &mut found)?,
            };
            for version in versions.into_iter().rev() {
                require(version.until <= found.next_id, "a diff is of a snapshot that was never taken")?;
                self.add_to_history(inode, HistoryPart { version: Some(version), ..HistoryPart::default() })?;
            }
        }
        self.delete_loose(&mut found)?;
        std::mem::take(&mut found.places).into_iter().try_for_each(|(inode, places)| self.add_places(inode, places))?;
        self.take_snapshots(&header.snapshottable, &found)?;
        // It works out what quotas count, and drops what Apache has kept for no snapshot.
        self.namespace.collect(0..=u64::MAX, &mut Applied::default());
        Ok(())
    }

    /// The newest comes first.
    fn file_versions(&mut self, file: Slot, count: u32, section: &mut Section) -> Outcome<Vec<StoredVersion>> {
        let (mut state, mut versions) = (self.present_state(file), Vec::new());
        let mut blocks: Vec<Block> =
            self.namespace.tree.blocks(file).iter().map(|it| self.namespace.blocks.get(*it).to_wire()).collect();
        for _ in 0..count {
            let diff: FileDiff = section.expect()?;
            state = diff.state.as_ref().map_or(Ok(state), |stored| self.unpacker.file(stored).map(|it| it.0))?;
            blocks = if diff.blocks.is_empty() { blocks } else { diff.blocks };
            (state.blocks, state.was_open) = (Vec::new(), false);
            let mut left = diff.length;
            for block in &blocks {
                if left > 0 {
                    let known = self.namespace.blocks.find(block.id);
                    let slot = known.map_or_else(|| self.add_block(file, block, false), Ok)?;
                    let stored = self.namespace.blocks.get(slot);
                    require(stored.file == file, "a snapshot of one file has a block of another")?;
                    state.blocks.push(KeptBlock { id: block.id, length: left.min(stored.length) });
                    (left, state.was_open) = (left.saturating_sub(stored.length), !stored.committed);
                }
            }
            versions.push(StoredVersion { until: diff.snapshot.saturating_add(1), ..state.clone() });
        }
        Ok(versions)
    }

    /// Goes back in time, and so meets the end of each child's place before its start.
    fn directory_versions(
        &self,
        directory: Slot,
        count: u32,
        section: &mut Section,
        found: &mut Findings,
    ) -> Outcome<Vec<StoredVersion>> {
        let (mut state, mut versions, parent) =
            (self.present_state(directory), Vec::new(), self.namespace.tree[directory].id);
        let mut former: BTreeMap<String, (Slot, SnapshotId)> = BTreeMap::new();
        let add = |found: &mut Findings, name, (child, until), from| {
            let place = StoredPlace { parent, name, from, until, ..StoredPlace::default() };
            found.places.entry(child).or_default().former.push(place);
        };
        for _ in 0..count {
            let diff: DirectoryDiff = section.expect()?;
            let top =
                found.snapshots.get(&diff.snapshot).filter(|_| diff.is_top).and_then(|it| it.top.directory.as_ref());
            state = top
                .or(diff.state.as_ref())
                .map_or(Ok(state), |stored| self.unpacker.directory(stored).map(|it| it.0))?;
            let until = diff.snapshot.saturating_add(1);
            versions.push(StoredVersion { until, children: diff.children, ..state.clone() });
            for _ in 0..diff.made {
                let MadeChild { name } = section.expect()?;
                match former.remove(&name) {
                    Some(end) => add(found, name, end, until),
                    None => {
                        let child =
                            self.namespace.tree.child(directory, &name).ok_or("a diff names a child that never was")?;
                        found.places.entry(child).or_default().present_since = until;
                    }
                }
            }
            for (child, name) in self.named(&diff.deleted_ids, &diff.deleted_references)? {
                let is_over = |it: Slot| found.places.get(&it).is_some_and(|places| places.present_since >= until);
                let is_free = self.namespace.tree.child(directory, &name).is_none_or(is_over);
                match former.entry(name) {
                    Entry::Vacant(entry) if is_free => entry.insert((child, until)),
                    _ => return Err("a snapshot has two children of one name".into()),
                };
            }
        }
        former.into_iter().for_each(|(name, end)| add(found, name, end, 0));
        Ok(versions)
    }

    /// Apache leaves a deleted directory its children. Here each is deleted, and has its last state as a version.
    fn delete_loose(&mut self, found: &mut Findings) -> Outcome {
        let tree = &self.namespace.tree;
        for inode in Vec::from_iter(tree.loose().flat_map(|top| tree.subtree(top))) {
            let tree = &self.namespace.tree;
            let places = found.places.entry(inode).or_default();
            if !tree[inode].is_deleted() {
                let (parent, name) =
                    (tree[tree[inode].parent].id, String::from_utf8_lossy(tree[inode].name()).into_owned());
                places.former.push(StoredPlace {
                    parent,
                    name,
                    from: places.present_since,
                    until: found.next_id,
                    ..Default::default()
                });
            }
            if self.namespace.versions(inode).last().is_none_or(|last| last.until < found.next_id) {
                let version = StoredVersion { until: found.next_id, ..self.present_state(inode) };
                self.add_to_history(inode, HistoryPart { version: Some(version), ..HistoryPart::default() })?;
            }
            self.quotas.remove(&inode);
            self.namespace.tree.mark_deleted(inode);
        }
        Ok(())
    }

    /// A directory has diffs only of its own snapshots, so a place can seem to begin before the former one has ended.
    fn add_places(&mut self, inode: Slot, Places { mut former, present_since }: Places) -> Outcome {
        let mut reached = 0;
        former.sort_by_key(|place| place.until);
        former.retain_mut(|place| {
            place.from = place.from.max(std::mem::replace(&mut reached, place.until));
            place.from < place.until
        });
        if let Some(last) = former.last_mut() {
            last.is_deletion = self.namespace.tree[inode].is_deleted();
        }
        let placed_since = present_since.max(reached);
        let mut parts = former.into_iter().map(Some).chain([None]);
        parts.try_for_each(|place| {
            self.add_to_history(inode, HistoryPart { placed_since, place, ..HistoryPart::default() })
        })
    }

    fn take_snapshots(&mut self, snapshottable: &[u64], found: &Findings) -> Outcome {
        let namespace = &mut self.namespace;
        snapshottable
            .iter()
            .try_for_each(|&id| namespace.set_snapshottable(&Snapshottable { id, is_undone: false }))?;
        for (&id, Snapshot { top, .. }) in &found.snapshots {
            check_name(&top.name)?;
            let (name, inode_limit) = (top.name.clone(), namespace.next_inode_id);
            namespace.create_snapshot(&NewSnapshot {
                id,
                top: top.id,
                name,
                inode_limit,
                is_for_backup: false,
                time: None,
            })?;
            // Otherwise the snapshot could have its own top inside itself.
            let has_stayed =
                namespace.tree.lineage(namespace.snapshots[id].top).all(|it| namespace.placed_since(it) <= id);
            require(has_stayed, "a directory has moved since its own snapshot")?;
        }
        namespace.snapshots.raise_next_id(found.next_id);
        Ok(())
    }

    fn present_state(&self, inode: Slot) -> StoredVersion {
        let view = self.namespace.view(inode);
        let blocks = view.blocks().filter(|(_, length)| *length > 0);
        StoredVersion {
            inode: view.attributes().to_edit(view.modified(), !view.is_directory()),
            accessed: view.accessed(),
            xattrs: view.xattrs().to_vec(),
            quota: self.quotas.get(&inode).copied(),
            children: view.child_count() as u32,
            blocks: blocks
                .map(|(block, length)| KeptBlock { id: self.namespace.blocks.get(block).id, length })
                .collect(),
            was_open: view.is_open(),
            ..StoredVersion::default()
        }
    }

    fn add_to_history(&mut self, inode: Slot, part: HistoryPart) -> Outcome {
        Ok(self.namespace.restore_history(&HistoryPart { id: self.namespace.tree[inode].id, ..part })?)
    }
}
