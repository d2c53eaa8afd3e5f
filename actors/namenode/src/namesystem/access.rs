//! From a path to an inode, and whether the caller may have it. The rules are POSIX's, as HDFS applies them.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{
    ACCESS_CONTROL, FILE_NOT_FOUND, INVALID_PATH, PARENT_NOT_DIRECTORY, SNAPSHOT_ACCESS_CONTROL,
};
use howdah_protocol::hdfs::{BY_ID, Permission, SNAPSHOT_DIRECTORY};

use super::{Caller, Namesystem, Result, acl};
use crate::namespace::{InodeView, ROOT, Slot};

pub const READ: u16 = 4;
pub const WRITE: u16 = 2;
pub const EXECUTE: u16 = 1;
pub const STICKY: u16 = 0o1000;
/// HDFS has no set-user-id or set-group-id bit.
pub const MODE_BITS: u32 = 0o1777;

const RAW: &str = "/.reserved/raw";

/// How far a path leads.
#[derive(Clone, Copy)]
pub struct Resolved<'a> {
    pub path: &'a str,
    /// The last inode on the path that exists.
    pub deepest: Slot,
    /// The rest of the path, with no slash at either end.
    pub missing: &'a str,
}

impl Resolved<'_> {
    pub fn found(&self) -> Option<Slot> {
        self.missing.is_empty().then_some(self.deepest)
    }

    pub fn existing(&self) -> Result<Slot> {
        self.found().ok_or_else(|| not_found(self.path))
    }

    pub fn parent_exists(&self) -> bool {
        !self.missing.contains('/')
    }

    pub fn check_parent(&self, may_be_made: bool) -> Result<()> {
        if may_be_made || self.parent_exists() {
            return Ok(());
        }
        let parent = self.path.trim_end_matches('/').rsplit_once('/').map_or("/", |(parent, _)| parent);
        Err(RemoteError::new(FILE_NOT_FOUND, format!("Parent directory doesn't exist: {parent}")))
    }
}

/// Scripts and client libraries look for these words.
pub fn not_found(path: &str) -> RemoteError {
    RemoteError::new(FILE_NOT_FOUND, format!("File does not exist: {path}"))
}

pub fn not_a_file(path: &str) -> RemoteError {
    RemoteError::new(FILE_NOT_FOUND, format!("Path is not a file: {path}"))
}

pub fn through_a_file(file: &str) -> RemoteError {
    denied(format!("{file} (is not a directory)"))
}

fn denied(cause: String) -> RemoteError {
    RemoteError::new(ACCESS_CONTROL, cause)
}

impl Namesystem {
    /// For calls that change something, or are about the present alone.
    pub(super) fn walk<'a>(&self, caller: &Caller<'_>, path: &'a str) -> Result<Resolved<'a>> {
        let reached = self.descend(caller, path)?;
        if self.enters_snapshots(reached) {
            let cause = format!("Modification on a read-only snapshot is disallowed: {path}");
            return Err(RemoteError::new(SNAPSHOT_ACCESS_CONTROL, cause));
        }
        Ok(reached)
    }

    pub(super) fn enters_snapshots(&self, reached: Resolved<'_>) -> bool {
        reached.missing.strip_prefix(SNAPSHOT_DIRECTORY).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            && self.namespace.snapshots.are_listed_in(reached.deepest)
    }

    /// Follows a path until it ends, leaves the present tree or meets a file.
    pub(super) fn descend<'a>(&self, caller: &Caller<'_>, path: &'a str) -> Result<Resolved<'a>> {
        if !path.starts_with('/') {
            return Err(RemoteError::new(INVALID_PATH, format!("Invalid path name {path}: it must start with /")));
        }
        let tree = &self.namespace.tree;
        let is_checked = !self.is_exempt(caller);
        let (mut deepest, rest) = self.start_of(caller, path)?;
        let mut missing = rest.trim_matches('/');
        while !missing.is_empty() && tree[deepest].is_directory() {
            if is_checked {
                self.check(caller, deepest, EXECUTE)?;
            }
            let (name, rest) = missing.split_once('/').unwrap_or((missing, ""));
            let Some(child) = tree.child(deepest, name) else { break };
            (deepest, missing) = (child, rest.trim_start_matches('/'));
        }
        Ok(Resolved { path, deepest, missing })
    }

    /// Where a path starts, and the rest of it.
    fn start_of<'a>(&self, caller: &Caller<'_>, path: &'a str) -> Result<(Slot, &'a str)> {
        // No file is encrypted, so each is its own raw form.
        let path = path.strip_prefix(RAW).filter(|rest| rest.is_empty() || rest.starts_with('/')).unwrap_or(path);
        let Some(rest) = path.strip_prefix(BY_ID) else { return Ok((ROOT, path)) };
        let (tree, (id, rest)) = (&self.namespace.tree, rest.split_once('/').unwrap_or((rest, "")));
        let inode = id.parse().ok().and_then(|id| tree.find_live(id)).ok_or_else(|| not_found(path))?;
        self.check_ancestors(caller, inode).map(|()| (inode, rest))
    }

    /// From the top, so that a refusal names nothing below the first closed directory.
    fn check_ancestors(&self, caller: &Caller<'_>, inode: Slot) -> Result<()> {
        let ancestors: Vec<_> = self.namespace.tree.lineage(inode).skip(1).collect();
        ancestors.iter().rev().try_for_each(|ancestor| self.check(caller, *ancestor, EXECUTE))
    }

    /// For a file that the caller has named by its id or by a block. Without authentication anyone can be anyone, so
    /// this is left out there, as in HDFS.
    pub(super) fn check_by_id(&self, caller: &Caller<'_>, file: Slot, wanted: u16) -> Result<()> {
        if caller.context.proof.is_none() || self.is_exempt(caller) {
            return Ok(());
        }
        self.check_ancestors(caller, file).and_then(|()| self.check(caller, file, wanted))
    }

    /// A lease goes by a client's name, which is no secret. An owner may be writing a file that it has made read-only.
    pub(super) fn check_writer(&self, caller: &Caller<'_>, file: Slot) -> Result<()> {
        if self.owns(caller, file) { Ok(()) } else { self.check_by_id(caller, file, WRITE) }
    }

    /// For calls that use what is there. A file in mid-path counts as a directory that may not be entered.
    pub(super) fn resolve<'a>(&self, caller: &Caller<'_>, path: &'a str) -> Result<Resolved<'a>> {
        self.refuse_file_in_path(self.walk(caller, path)?, ACCESS_CONTROL)
    }

    /// For calls that make something.
    pub(super) fn resolve_new<'a>(&self, caller: &Caller<'_>, path: &'a str) -> Result<Resolved<'a>> {
        let inner = path.strip_prefix('/').unwrap_or(path);
        let is_sound = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(':');
        if !inner.split_terminator('/').all(is_sound) {
            let cause = format!("Invalid path name {path}: a name may not be empty, . or .., or contain a colon");
            return Err(RemoteError::new(INVALID_PATH, cause));
        }
        self.refuse_file_in_path(self.walk(caller, path)?, PARENT_NOT_DIRECTORY)
    }

    pub(super) fn resolve_file(&self, caller: &Caller<'_>, path: &str) -> Result<Slot> {
        self.as_file(self.resolve(caller, path)?.existing()?, path)
    }

    /// The inode at a path, if the caller has this access to it.
    pub(super) fn permitted(&self, caller: &Caller<'_>, path: &str, wanted: u16) -> Result<Slot> {
        let inode = self.resolve(caller, path)?.existing()?;
        self.check(caller, inode, wanted).map(|()| inode)
    }

    pub(super) fn permitted_file(&self, caller: &Caller<'_>, path: &str, wanted: u16) -> Result<Slot> {
        self.as_file(self.permitted(caller, path, wanted)?, path)
    }

    fn as_file(&self, inode: Slot, path: &str) -> Result<Slot> {
        if self.namespace.tree[inode].is_directory() {
            return Err(not_a_file(path));
        }
        Ok(inode)
    }

    fn refuse_file_in_path<'a>(&self, resolved: Resolved<'a>, class: &'static str) -> Result<Resolved<'a>> {
        let tree = &self.namespace.tree;
        if resolved.missing.is_empty() || tree[resolved.deepest].is_directory() {
            return Ok(resolved);
        }
        Err(RemoteError::new(class, through_a_file(&tree.path(resolved.deepest)).message))
    }

    pub(super) fn is_superuser(&self, caller: &Caller<'_>) -> bool {
        *caller.context.user == self.config.superuser || caller.groups.contains(&self.config.supergroup)
    }

    pub fn check_superuser(&self, caller: &Caller<'_>) -> Result<()> {
        let user = &caller.context.user;
        let refusal = || denied(format!("Access denied for user {user}. Superuser privilege is required"));
        self.is_exempt(caller).then_some(()).ok_or_else(refusal)
    }

    fn is_exempt(&self, caller: &Caller<'_>) -> bool {
        !self.config.permissions_enabled || self.is_superuser(caller)
    }

    pub(super) fn owns(&self, caller: &Caller<'_>, inode: Slot) -> bool {
        self.namespace.tree.attributes(inode).owner == caller.context.user
    }

    pub(super) fn check(&self, caller: &Caller<'_>, inode: Slot, wanted: u16) -> Result<()> {
        self.check_view(caller, self.namespace.view(inode), wanted)
    }

    pub(super) fn check_view(&self, caller: &Caller<'_>, inode: InodeView<'_>, wanted: u16) -> Result<()> {
        if acl::allows(inode.attributes(), &caller.context.user, caller.groups, wanted) || self.is_exempt(caller) {
            return Ok(());
        }
        let access = ["NONE", "EXECUTE", "WRITE", "WRITE_EXECUTE", "READ", "READ_EXECUTE", "READ_WRITE", "ALL"]
            [usize::from(wanted)];
        Err(denied(format!(
            "Permission denied: user={}, access={access}, inode={}",
            caller.context.user,
            describe(inode)
        )))
    }

    /// Holds even where permissions are off, as in HDFS.
    pub(super) fn check_owner(&self, caller: &Caller<'_>, inode: Slot) -> Result<()> {
        if self.owns(caller, inode) || self.is_superuser(caller) {
            return Ok(());
        }
        let (user, path) = (&caller.context.user, self.namespace.tree.path(inode));
        Err(denied(format!("Permission denied. user={user} is not the owner of inode={path}")))
    }

    /// Whether the caller may take `inode` out of its directory.
    pub(super) fn check_unlink(&self, caller: &Caller<'_>, inode: Slot) -> Result<()> {
        let parent = self.namespace.tree[inode].parent;
        self.check(caller, parent, WRITE)?;
        self.check_sticky(caller, parent, inode)
    }

    /// The same for what may be missing, or be the root.
    pub(super) fn check_removal(&self, caller: &Caller<'_>, target: Resolved<'_>) -> Result<()> {
        match target.found() {
            Some(ROOT) => Ok(()),
            Some(inode) => self.check_unlink(caller, inode),
            None if target.parent_exists() => self.check(caller, target.deepest, WRITE),
            None => Ok(()),
        }
    }

    /// Whether the caller may write in the last directory on the way to `target`.
    pub(super) fn check_way(&self, caller: &Caller<'_>, target: Resolved<'_>) -> Result<()> {
        match target.found() {
            Some(ROOT) => Ok(()),
            Some(occupant) => self.check(caller, self.namespace.tree[occupant].parent, WRITE),
            None => self.check(caller, target.deepest, WRITE),
        }
    }

    /// Whether the caller may empty every directory from `top` down.
    pub(super) fn check_clear(&self, caller: &Caller<'_>, top: Slot) -> Result<()> {
        if self.is_exempt(caller) {
            return Ok(());
        }
        let tree = &self.namespace.tree;
        let mut check = self.checker(caller, READ | WRITE | EXECUTE);
        for directory in tree.directories(top).filter(|directory| !tree.children(*directory).is_empty()) {
            check(self.namespace.view(directory))?;
            if tree.attributes(directory).mode & STICKY != 0 {
                tree.children(directory).iter().try_for_each(|child| self.check_sticky(caller, directory, child))?;
            }
        }
        Ok(())
    }

    /// Whether the caller may list every directory from `top` down.
    pub(super) fn check_readable(&self, caller: &Caller<'_>, top: InodeView<'_>) -> Result<()> {
        if self.is_exempt(caller) {
            return Ok(());
        }
        let check = self.checker(caller, READ | EXECUTE);
        match top.snapshot {
            None => self.namespace.tree.directories(top.slot).map(|it| self.namespace.view(it)).try_for_each(check),
            Some(_) => top.subtree().filter(|it| it.is_directory()).try_for_each(check),
        }
    }

    /// For many inodes in turn. Most share their attributes with the one before, and so its verdict.
    fn checker<'a>(&'a self, caller: &'a Caller<'_>, wanted: u16) -> impl FnMut(InodeView<'a>) -> Result<()> {
        let mut passed = None;
        move |inode| match passed.replace(inode.attributes()) {
            Some(former) if std::ptr::eq(former, inode.attributes()) => Ok(()),
            _ => self.check_view(caller, inode, wanted),
        }
    }

    fn check_sticky(&self, caller: &Caller<'_>, parent: Slot, inode: Slot) -> Result<()> {
        let is_sticky = self.namespace.tree.attributes(parent).mode & STICKY != 0;
        if !is_sticky || self.owns(caller, parent) || self.owns(caller, inode) || self.is_exempt(caller) {
            return Ok(());
        }
        let (user, path, parent) =
            (&caller.context.user, describe(self.namespace.view(inode)), describe(self.namespace.view(parent)));
        Err(denied(format!("Permission denied by sticky bit: user={user}, path={path}, parent={parent}")))
    }
}

/// As `"/a":ada:staff:drwxr-xr-x`.
fn describe(inode: InodeView<'_>) -> String {
    let attributes = inode.attributes();
    let (kind, mode) = (if inode.is_directory() { 'd' } else { '-' }, Permission { bits: attributes.mode.into() });
    format!("\"{}\":{}:{}:{kind}{mode}", inode.path(), attributes.owner, attributes.group)
}
