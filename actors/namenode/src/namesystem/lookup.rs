//! From a path to what a reader finds there, in the present or in a snapshot.

use howdah_protocol::hdfs::SNAPSHOT_DIRECTORY;

use super::access::{EXECUTE, not_a_file, not_found, through_a_file};
use super::{Caller, Namesystem, Result};
use crate::namespace::{InodeView, Slot, SnapshotId};

#[derive(Clone, Copy)]
pub enum Found<'a> {
    Inode(InodeView<'a>),
    /// The `.snapshot` of this directory.
    Snapshots(Slot),
}

/// Where a path ends for a reader.
enum End<'a> {
    Found(Found<'a>),
    Missing,
    /// It goes on below this file.
    InFile(InodeView<'a>),
}

impl Namesystem {
    /// A file in mid-path counts as a directory that may not be entered.
    pub(super) fn find(&self, caller: &Caller<'_>, path: &str) -> Result<Option<Found<'_>>> {
        match self.end_of(caller, path)? {
            End::Found(found) => Ok(Some(found)),
            End::Missing => Ok(None),
            End::InFile(file) => Err(through_a_file(&file.path())),
        }
    }

    /// For a superuser alone, a path through a file is simply absent.
    pub(super) fn look_up(&self, caller: &Caller<'_>, path: &str) -> Result<Option<Found<'_>>> {
        if !(self.config.permissions_enabled && self.is_superuser(caller)) {
            return self.find(caller, path);
        }
        Ok(if let End::Found(found) = self.end_of(caller, path)? { Some(found) } else { None })
    }

    /// The inode at a path, if the caller has this access to it. A `.snapshot` is as its directory.
    pub(super) fn visit(&self, caller: &Caller<'_>, path: &str, wanted: u16) -> Result<InodeView<'_>> {
        let inode = match self.find(caller, path)?.ok_or_else(|| not_found(path))? {
            Found::Inode(inode) => inode,
            Found::Snapshots(top) => self.namespace.view(top),
        };
        self.check_view(caller, inode, wanted).map(|()| inode)
    }

    pub(super) fn visit_file(&self, caller: &Caller<'_>, path: &str) -> Result<InodeView<'_>> {
        Some(self.visit(caller, path, 0)?).filter(|inode| !inode.is_directory()).ok_or_else(|| not_a_file(path))
    }

    /// The entries of a directory whose names come after `start_after`.
    pub(super) fn entries<'a>(
        &'a self,
        caller: &'a Caller<'_>,
        directory: Found<'a>,
        start_after: &'a [u8],
    ) -> impl Iterator<Item = (&'a [u8], InodeView<'a>)> {
        let (children, top) = match directory {
            Found::Inode(directory) => (Some(directory.children_from(start_after)), None),
            Found::Snapshots(top) => (None, Some(top)),
        };
        let snapshots = top.into_iter().flat_map(move |top| {
            let ids = self.namespace.snapshots.of(top, start_after).filter(move |id| self.may_see(caller, *id));
            ids.map(move |id| (self.namespace.snapshots[id].name.as_bytes(), self.namespace.view_at(top, Some(id))))
        });
        children.into_iter().flatten().chain(snapshots).skip_while(move |(name, _)| *name == start_after)
    }

    /// The users have not agreed to a backup's snapshot, which would undo their later changes of modes.
    pub(super) fn may_see(&self, caller: &Caller<'_>, snapshot: SnapshotId) -> bool {
        !self.namespace.snapshots[snapshot].is_for_backup || self.check_superuser(caller).is_ok()
    }

    fn end_of(&self, caller: &Caller<'_>, path: &str) -> Result<End<'_>> {
        let reached = self.descend(caller, path)?;
        let mut inode = self.namespace.view(reached.deepest);
        if !self.enters_snapshots(reached) {
            return Ok(match reached.found() {
                Some(_) => End::Found(Found::Inode(inode)),
                None if inode.is_directory() => End::Missing,
                None => End::InFile(inode),
            });
        }
        let mut names = reached.missing[SNAPSHOT_DIRECTORY.len()..].split('/').filter(|name| !name.is_empty());
        let Some(name) = names.next() else { return Ok(End::Found(Found::Snapshots(inode.slot))) };
        match self.namespace.snapshots.find(inode.slot, name).filter(|id| self.may_see(caller, *id)) {
            None => return Ok(End::Missing),
            snapshot => inode = self.namespace.view_at(inode.slot, snapshot),
        }
        for name in names {
            if !inode.is_directory() {
                return Ok(End::InFile(inode));
            }
            self.check_view(caller, inode, EXECUTE)?;
            let Some(child) = inode.child(name) else { return Ok(End::Missing) };
            inode = child;
        }
        Ok(End::Found(Found::Inode(inode)))
    }
}
