//! Making, moving and removing names. Each call checks everything before its first edit, so a refusal changes nothing.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{
    FILE_ALREADY_EXISTS, ILLEGAL_ARGUMENT, MAX_DIRECTORY_ITEMS_EXCEEDED, PATH_COMPONENT_TOO_LONG,
    PATH_IS_NOT_EMPTY_DIRECTORY,
};
use howdah_protocol::hdfs::{Delete, Empty, Mkdirs, Permission, Rename, Rename2, SNAPSHOT_DIRECTORY, Verdict};

use super::access::{MODE_BITS, Resolved, STICKY};
use super::acl::Acl;
use super::{Caller, Namesystem, Result};
use crate::namespace::edit::{Edit, Make, Move, NewFile, Touch};
use crate::namespace::{ROOT, Slot, Use};

const MAX_PATH_CHARACTERS: usize = 8000;
const MAX_PATH_DEPTH: usize = 1000;
/// Directories made on the way to a path get these too, or their owner could not go on.
const OWNER_WRITE_AND_EXECUTE: u32 = 0o300;

/// The mode that a client asks for.
#[derive(Clone, Copy)]
pub struct Modes {
    masked: u32,
    /// Without the client's umask, which a default ACL replaces.
    unmasked: Option<u32>,
}

impl Modes {
    pub fn new(masked: Permission, unmasked: Option<Permission>) -> Self {
        Self { masked: masked.bits & MODE_BITS, unmasked: unmasked.map(|mode| mode.bits & MODE_BITS) }
    }

    fn for_parents(self) -> Self {
        Self { masked: self.masked & 0o777 | OWNER_WRITE_AND_EXECUTE, ..self }
    }
}

impl Namesystem {
    pub fn mkdirs(&mut self, caller: &Caller<'_>, request: &Mkdirs) -> Result<Verdict> {
        let target = self.resolve_new(caller, &request.path)?;
        match target.found() {
            Some(inode) if self.namespace.tree[inode].is_directory() => {}
            Some(_) => {
                return Err(RemoteError::new(
                    FILE_ALREADY_EXISTS,
                    format!("Path is not a directory: {}", request.path),
                ));
            }
            None => {
                self.check_way(caller, target)?;
                target.check_parent(request.create_parent)?;
                self.check_room(target)?;
                let modes = Modes::new(request.permission, request.unmasked);
                let (parent, name) = self.make_parents(caller, target, modes);
                self.make(caller, parent, name, modes, None);
            }
        }
        Ok(true.into())
    }

    pub fn delete(&mut self, caller: &Caller<'_>, request: &Delete) -> Result<Verdict> {
        let target = self.resolve(caller, &request.path)?;
        self.check_removal(caller, target)?;
        let Some(inode) = target.found() else { return Ok(false.into()) };
        self.check_clear(caller, inode)?;
        if !request.recursive && !self.namespace.tree.children(inode).is_empty() {
            let cause = format!("`{} is non empty': Directory is not empty", request.path);
            return Err(RemoteError::new(PATH_IS_NOT_EMPTY_DIRECTORY, cause));
        }
        self.check_unprotected(inode)?;
        if inode != ROOT {
            self.check_without_snapshots(inode)?;
            self.remove(caller, inode);
        }
        Ok((inode != ROOT).into())
    }

    /// The older call: it moves into a directory that exists, and says false where `rename2` gives a cause.
    pub fn rename(&mut self, caller: &Caller<'_>, request: &Rename) -> Result<Verdict> {
        let source = self.resolve(caller, &request.source)?;
        let mut target = self.resolve_new(caller, &request.target)?;
        let inside;
        if target.found().is_some_and(|inode| self.namespace.tree[inode].is_directory()) {
            let name = match source.found() {
                Some(inode) => String::from_utf8_lossy(self.namespace.tree[inode].name()),
                None => source.missing.rsplit('/').next().unwrap_or_default().into(),
            };
            inside = format!("{}/{name}", request.target.trim_end_matches('/'));
            target = self.walk(caller, &inside)?;
        }
        self.check_move(caller, source, target)?;
        let Some(inode) = source.found().filter(|inode| *inode != ROOT) else { return Ok(false.into()) };
        if let Some(occupant) = target.found() {
            return Ok((occupant == inode).into());
        }
        if !target.parent_exists() || self.namespace.tree.is_within(target.deepest, inode) {
            return Ok(false.into());
        }
        self.check_limits(target, self.namespace.tree[inode].parent != target.deepest)?;
        self.check_quotas_for_move(inode, target.deepest, None)?;
        self.relocate(caller, inode, target.deepest, target.missing.into());
        Ok(true.into())
    }

    pub fn rename2(&mut self, caller: &Caller<'_>, request: &Rename2) -> Result<Empty> {
        let source = self.resolve(caller, &request.source)?;
        let target = self.resolve_new(caller, &request.target)?;
        self.check_move(caller, source, target)?;
        let inode = source.existing()?;
        if request.to_trash() {
            self.check_clear(caller, inode)?;
        }
        let tree = &self.namespace.tree;
        let cannot = |cause: &str| format!("cannot rename {} to {}: {cause}", request.source, request.target);
        let (parent, name) = match target.found() {
            _ if inode == ROOT => return Err(RemoteError::io(cannot("the source is the root"))),
            Some(same) if same == inode => {
                return Err(RemoteError::new(FILE_ALREADY_EXISTS, cannot("they are the same")));
            }
            _ if self.namespace.tree.is_within(target.deepest, inode) => {
                return Err(RemoteError::io(cannot("the target is inside the source")));
            }
            Some(ROOT) => return Err(RemoteError::io(cannot("the target is the root"))),
            Some(occupant) if tree[occupant].is_directory() != tree[inode].is_directory() => {
                return Err(RemoteError::io(cannot("one is a directory and the other is not")));
            }
            Some(_) if !request.overwrite => {
                return Err(RemoteError::new(FILE_ALREADY_EXISTS, cannot("the target already exists")));
            }
            Some(occupant) if !tree.children(occupant).is_empty() => {
                return Err(RemoteError::io(cannot("the target is not empty")));
            }
            Some(occupant) => {
                self.check_unlink(caller, occupant)?;
                self.check_without_snapshots(occupant)?;
                self.check_quotas_for_move(inode, tree[occupant].parent, Some(occupant))?;
                let place = (tree[occupant].parent, String::from_utf8_lossy(tree[occupant].name()).into_owned());
                self.remove(caller, occupant);
                place
            }
            None => {
                target.check_parent(false)?;
                self.check_limits(target, tree[inode].parent != target.deepest)?;
                self.check_quotas_for_move(inode, target.deepest, None)?;
                (target.deepest, target.missing.into())
            }
        };
        self.relocate(caller, inode, parent, name);
        Ok(Empty {})
    }

    /// Whether limits and quotas allow all that is missing of `target`.
    pub(super) fn check_room(&self, target: Resolved<'_>) -> Result<()> {
        self.check_limits(target, true)?;
        let names = target.missing.split('/').count() as i128;
        self.check_quotas(self.namespace.limited(target.deepest), Use { names, space: 0 })
    }

    /// Makes all that is missing of `target` but its last name, and gives that with its parent.
    pub(super) fn make_parents<'a>(
        &mut self,
        caller: &Caller<'_>,
        target: Resolved<'a>,
        modes: Modes,
    ) -> (Slot, &'a str) {
        let Some((parents, name)) = target.missing.rsplit_once('/') else { return (target.deepest, target.missing) };
        let modes = modes.for_parents();
        (parents.split('/').fold(target.deepest, |parent, name| self.make(caller, parent, name, modes, None)), name)
    }

    /// The new inode belongs to the caller, and to its directory's group.
    pub(super) fn make(
        &mut self,
        caller: &Caller<'_>,
        parent: Slot,
        name: &str,
        modes: Modes,
        file: Option<NewFile>,
    ) -> Slot {
        let (id, tree) = (self.namespace.next_inode_id(), &self.namespace.tree);
        let (owner, group) = (String::from(&*caller.context.user), String::from(&*tree.attributes(parent).group));
        let unmasked = modes.unmasked.unwrap_or(modes.masked);
        let (mode, acl) = match Acl::inherited(tree.attributes(parent), unmasked, file.is_none()) {
            Some(inherited) => {
                let (bits, entries) = inherited.into_parts();
                (bits | unmasked & u32::from(STICKY), entries)
            }
            None => (modes.masked, Vec::new()),
        };
        let (parent, name, time) = (tree[parent].id, name.into(), caller.wall_millis);
        self.commit(Edit::Make(Make { id, parent, name, owner, group, mode, time, file, acl }));
        self.namespace.tree.find(id).expect("it was just made")
    }

    pub(super) fn remove(&mut self, caller: &Caller<'_>, inode: Slot) {
        self.commit(Edit::Remove(Touch { id: self.namespace.tree[inode].id, time: caller.wall_millis }));
    }

    pub(super) fn relocate(&mut self, caller: &Caller<'_>, inode: Slot, parent: Slot, name: String) {
        let tree = &self.namespace.tree;
        self.commit(Edit::Move(Move { id: tree[inode].id, parent: tree[parent].id, name, time: caller.wall_millis }));
    }

    fn check_move(&self, caller: &Caller<'_>, source: Resolved<'_>, target: Resolved<'_>) -> Result<()> {
        source.found().into_iter().try_for_each(|inode| self.check_unprotected(inode))?;
        self.check_removal(caller, source)?;
        self.check_way(caller, target)?;
        source.found().filter(|inode| *inode != ROOT).into_iter().try_for_each(|inode| {
            self.check_without_snapshots(inode)?;
            let parent = target.found().map_or(target.deepest, |occupant| self.namespace.tree[occupant].parent);
            if self.namespace.tree.is_within(parent, inode) { Ok(()) } else { self.check_not_nesting(inode, parent) }
        })
    }

    pub(super) fn check_name_length(&self, name: &str) -> Result<()> {
        let (bytes, limit) = (name.len(), self.config.max_name_bytes);
        let cause = || format!("the name {name} has {bytes} bytes, and the limit is {limit}");
        (bytes <= limit).then_some(()).ok_or_else(|| RemoteError::new(PATH_COMPONENT_TOO_LONG, cause()))
    }

    fn check_limits(&self, target: Resolved<'_>, adds_child: bool) -> Result<()> {
        if target.path.chars().count() > MAX_PATH_CHARACTERS
            || target.path.split_terminator('/').count() > MAX_PATH_DEPTH
        {
            return Err(RemoteError::io(format!(
                "a path may have at most {MAX_PATH_CHARACTERS} characters and {MAX_PATH_DEPTH} levels"
            )));
        }
        for (depth, name) in target.missing.split('/').enumerate() {
            if name == SNAPSHOT_DIRECTORY || (name == ".reserved" && depth == 0 && target.deepest == ROOT) {
                return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("\"{name}\" is a reserved name")));
            }
            self.check_name_length(name)?;
        }
        let (tree, limit) = (&self.namespace.tree, self.config.max_directory_items);
        if adds_child && tree.children(target.deepest).len() >= limit {
            let cause = format!("the directory {} is at its limit of {limit} entries", tree.path(target.deepest));
            return Err(RemoteError::new(MAX_DIRECTORY_ITEMS_EXCEEDED, cause));
        }
        Ok(())
    }
}
