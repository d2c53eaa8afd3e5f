//! The snapshots' part of an image. It follows the inodes, the deleted ones among them.

use std::iter::once;

use super::Name;
use super::history::{Charge, FormerPlace, Version, push_tightly};
use crate::namespace::edit::{Edit, HistoryPart, KeptBlock, NewSnapshot, Snapshottable, StoredPlace, StoredVersion};
use crate::namespace::{Attributes, Checked, Namespace, Slot, Use, require};

impl Namespace {
    pub fn deleted_inodes(&self) -> impl Iterator<Item = Slot> {
        self.inodes_with_histories().filter(|inode| self.tree[*inode].is_deleted())
    }

    pub(in crate::namespace) fn image_of_snapshots(&self) -> impl Iterator<Item = Edit> {
        let mut tops: Vec<_> = self.snapshots.snapshottable().map(|top| self.tree[top].id).collect();
        tops.sort_unstable();
        let snapshots = self.snapshots.by_id.iter().map(|(&id, snapshot)| NewSnapshot {
            id,
            top: self.tree[snapshot.top].id,
            name: snapshot.name.clone(),
            inode_limit: snapshot.inode_limit,
            is_for_backup: snapshot.is_for_backup,
            time: None,
        });
        let histories = self.snapshots.histories.iter().flat_map(move |(&id, history)| {
            let part = move |place, version| HistoryPart { id, placed_since: history.placed_since, place, version };
            let places = history.places.iter().map(move |place| part(Some(store_place(place)), None));
            let versions = history.versions.iter().map(move |version| part(None, Some(self.store_version(version))));
            once(part(None, None)).chain(places).chain(versions)
        });
        (tops.into_iter().map(|id| Edit::Snapshottable(Snapshottable { id, is_undone: false })))
            .chain(snapshots.map(Edit::CreateSnapshot))
            .chain(histories.map(|part| Edit::History(part.into())))
    }

    pub(in crate::namespace) fn restore_history(&mut self, part: &HistoryPart) -> Checked {
        let inode = self.tree.find(part.id).ok_or("an inode that it names does not exist")?;
        self.history_mut(inode).placed_since = part.placed_since;
        if let Some(place) = &part.place {
            let follows = self.history_mut(inode).places.last().is_none_or(|last| last.span.end <= place.from);
            require(follows && place.from < place.until, "the places are out of order")?;
            let charge = match (place.is_deletion, place.names) {
                (true, _) => Charge::Deleted,
                (false, 0) => Charge::Nothing,
                (false, names) => Charge::Moved(Use { names: names.into(), space: place.space.into() }),
            };
            let (name, span) = (Name::new(&place.name), place.from..place.until);
            self.add_place(inode, FormerPlace { parent: place.parent, name, span, charge });
        }
        if let Some(stored) = &part.version {
            let follows = self.versions(inode).last().is_none_or(|last| last.until < stored.until);
            require(follows, "the versions are out of order")?;
            let blocks = stored.blocks.iter().map(|it| Some((self.blocks.find(it.id)?, it.length)));
            let blocks: Box<[_]> = blocks.collect::<Option<_>>().ok_or("a block that it names does not exist")?;
            let joined = blocks.iter().filter(|(block, _)| self.blocks.get(*block).file != inode);
            self.snapshots.joined.extend(joined.map(|(block, _)| (*block, inode)));
            let version = Version {
                until: stored.until,
                attributes: Attributes::of(&stored.inode),
                modified: stored.inode.time,
                accessed: stored.accessed,
                xattrs: stored.xattrs.clone().into(),
                quota: stored.quota.map(Box::new),
                children: stored.children,
                blocks,
                was_open: stored.was_open,
                is_charged: stored.is_charged,
            };
            push_tightly(&mut self.history_mut(inode).versions, version);
        }
        Ok(())
    }

    fn store_version(&self, version: &Version) -> StoredVersion {
        let block = |&(block, length): &(Slot, u64)| KeptBlock { id: self.blocks.get(block).id, length };
        StoredVersion {
            until: version.until,
            inode: version.attributes.to_edit(version.modified, version.attributes.block_size > 0),
            accessed: version.accessed,
            xattrs: version.xattrs.to_vec(),
            quota: version.quota.as_deref().copied(),
            children: version.children,
            blocks: version.blocks.iter().map(block).collect(),
            was_open: version.was_open,
            is_charged: version.is_charged,
        }
    }
}

fn store_place(place: &FormerPlace) -> StoredPlace {
    let Use { names, space } = place.charge.for_move();
    StoredPlace {
        parent: place.parent,
        name: String::from_utf8_lossy(&place.name.0).into_owned(),
        from: place.span.start,
        until: place.span.end,
        is_deletion: place.charge == Charge::Deleted,
        names: names.try_into().unwrap_or(u64::MAX),
        space: space.try_into().unwrap_or(u64::MAX),
    }
}
