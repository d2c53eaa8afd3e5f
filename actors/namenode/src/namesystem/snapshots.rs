//! The calls about snapshots of directories.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{ILLEGAL_ARGUMENT, INVALID_PATH, PATH_IS_NOT_DIRECTORY, SNAPSHOT};
use howdah_protocol::hdfs::*;
use jiff::Timestamp;

use super::access::READ;
use super::{Caller, Namesystem, Result};
use crate::namespace::edit::{Edit, NewSnapshot, SnapshotName, Snapshottable};
use crate::namespace::{Difference, ROOT, Slot, SnapshotId};

/// Of one directory, as in Apache.
const MAX_SNAPSHOTS: usize = 65_536;

fn refusal(cause: String) -> RemoteError {
    RemoteError::new(SNAPSHOT, cause)
}

impl Namesystem {
    pub fn allow_snapshot(&mut self, caller: &Caller<'_>, request: &AllowSnapshot) -> Result<Empty> {
        self.check_superuser(caller)?;
        let (top, snapshots) = (self.directory(caller, &request.path)?, &self.namespace.snapshots);
        let is_nested = |other: &Slot| {
            *other != top && (self.namespace.tree.is_within(top, *other) || self.namespace.tree.is_within(*other, top))
        };
        if let Some(other) = snapshots.snapshottable().find(is_nested).map(|other| self.namespace.tree.path(other)) {
            let path = &request.path;
            return Err(refusal(format!("Nested snapshottable directories not allowed: {path} and {other}")));
        }
        self.commit(Edit::Snapshottable(Snapshottable { id: self.namespace.tree[top].id, is_undone: false }));
        Ok(Empty {})
    }

    pub fn disallow_snapshot(&mut self, caller: &Caller<'_>, request: &DisallowSnapshot) -> Result<Empty> {
        self.check_superuser(caller)?;
        let (top, path) = (self.directory(caller, &request.path)?, &request.path);
        if self.has_snapshots(top) {
            return Err(refusal(format!("The directory {path} has snapshot(s). Delete them first")));
        }
        self.commit(Edit::Snapshottable(Snapshottable { id: self.namespace.tree[top].id, is_undone: true }));
        Ok(Empty {})
    }

    pub fn create_snapshot(&mut self, caller: &Caller<'_>, request: &CreateSnapshot) -> Result<CreateSnapshotReply> {
        let top = self.own_directory(caller, &request.path)?;
        self.check_snapshottable(top)?;
        if self.namespace.snapshots.of_kind(top, false).nth(MAX_SNAPSHOTS - 1).is_some() {
            return Err(refusal(format!("{} is at its limit of {MAX_SNAPSHOTS} snapshots", request.path)));
        }
        let now = Timestamp::from_millisecond(caller.wall_millis.cast_signed()).unwrap_or_default();
        let by_time = || self.config.trash_zone.to_datetime(now).strftime("s%Y%m%d-%H%M%S.%3f").to_string();
        let name = request.name.clone().filter(|name| !name.is_empty()).unwrap_or_else(by_time);
        let id = self.take_snapshot(top, name, Some(caller.wall_millis))?;
        Ok(CreateSnapshotReply { path: self.namespace.view_at(top, Some(id)).path() })
    }

    pub fn hold_backup_snapshot(&mut self, caller: &Caller<'_>, request: &HoldBackupSnapshot) -> Result<Empty> {
        self.check_superuser(caller)?;
        let snapshots = &self.namespace.snapshots;
        let id = match snapshots.find(ROOT, &request.name).filter(|id| snapshots[*id].is_for_backup) {
            Some(id) => id,
            None if request.is_renewal => return Err(refusal(format!("The snapshot {} is gone", request.name))),
            None => self.take_snapshot(ROOT, request.name.clone(), None)?,
        };
        self.collector.renew(id, caller.now);
        Ok(Empty {})
    }

    pub fn rename_snapshot(&mut self, caller: &Caller<'_>, request: &RenameSnapshot) -> Result<Empty> {
        let top = self.own_directory(caller, &request.path)?;
        let id = self.snapshot_named(caller, top, &request.old_name)?;
        if request.new_name != request.old_name {
            self.check_snapshot_name(top, &request.new_name)?;
            self.commit(Edit::RenameSnapshot(SnapshotName { id, name: request.new_name.clone() }));
        }
        Ok(Empty {})
    }

    pub fn delete_snapshot(&mut self, caller: &Caller<'_>, request: &DeleteSnapshot) -> Result<Empty> {
        let top = self.own_directory(caller, &request.path)?;
        self.drop_snapshot(self.snapshot_named(caller, top, &request.name)?);
        Ok(Empty {})
    }

    pub fn get_snapshottable_directories(
        &self,
        caller: &Caller<'_>,
        _: &GetSnapshottableDirectories,
    ) -> Result<GetSnapshottableDirectoriesReply> {
        let (tree, snapshots) = (&self.namespace.tree, &self.namespace.snapshots);
        let is_superuser = self.check_superuser(caller).is_ok();
        let for_backups = (is_superuser && !snapshots.is_snapshottable(ROOT)).then_some(ROOT);
        let tops = snapshots.snapshottable().chain(for_backups.filter(|root| snapshots.are_listed_in(*root)));
        let describe = |top: Slot| SnapshottableDirectory {
            status: FileStatus { name: tree[top].name().to_vec().into(), ..self.status(self.namespace.view(top)) },
            limit: if snapshots.is_snapshottable(top) { MAX_SNAPSHOTS as u32 } else { 0 },
            snapshots: snapshots.of(top, b"").filter(|id| self.may_see(caller, *id)).count() as u32,
            parent: if top == ROOT { Default::default() } else { tree.path(tree[top].parent).into() },
        };
        let mut directories: Vec<_> =
            tops.filter(|top| is_superuser || self.owns(caller, *top)).map(describe).collect();
        directories.sort_by_key(|it| (it.parent.clone(), it.status.name.clone()));
        let listing = get_snapshottable_directories_reply::Listing { directories };
        Ok(GetSnapshottableDirectoriesReply { listing: Some(listing).filter(|it| !it.directories.is_empty()) })
    }

    pub fn get_snapshot_listing(
        &self,
        caller: &Caller<'_>,
        request: &GetSnapshotListing,
    ) -> Result<GetSnapshotListingReply> {
        let (top, all) = (self.directory(caller, &request.path)?, &self.namespace.snapshots);
        self.check(caller, top, READ)?;
        if !all.are_listed_in(top) {
            self.check_snapshottable(top)?;
        }
        let describe = |id| SnapshotStatus {
            status: FileStatus {
                name: all[id].name.clone().into(),
                ..self.status(self.namespace.view_at(top, Some(id)))
            },
            id,
            parent: self.namespace.tree.path(top).into(),
            is_deleted: false,
        };
        let snapshots = all.of(top, b"").filter(|id| self.may_see(caller, *id)).map(describe).collect();
        Ok(GetSnapshotListingReply { listing: Some(get_snapshot_listing_reply::Listing { snapshots }) })
    }

    pub fn get_snapshot_diff_report(
        &self,
        caller: &Caller<'_>,
        request: &GetSnapshotDiffReport,
    ) -> Result<GetSnapshotDiffReportReply> {
        let GetSnapshotDiffReport { path, from, to } = request.clone();
        let (scope, namespace) = (self.directory(caller, &path)?, &self.namespace);
        let top = namespace.tree.lineage(scope).find(|it| namespace.snapshots.is_snapshottable(*it));
        let top =
            top.ok_or_else(|| refusal(format!("Directory is neither snapshottable nor under a snap root: {path}")))?;
        let named = |name: &str| (!name.is_empty()).then(|| self.snapshot_named(caller, top, name)).transpose();
        let mut ends = [named(&from)?, named(&to)?];
        for end in ends.map(|end| namespace.view_at(scope, end)).into_iter().filter(|it| it.path_below(top).is_some()) {
            self.check_readable(caller, end)?;
        }
        let order = |end: &Option<SnapshotId>| end.unwrap_or(SnapshotId::MAX);
        let is_reversed = !ends.is_sorted_by_key(order);
        ends.sort_by_key(order);
        let differences = ends[0].map(|earlier| namespace.differences(scope, earlier, ends[1])).unwrap_or_default();
        let entry = |(path, difference): (String, Difference)| {
            let (label, path, target) = match (difference, is_reversed) {
                (Difference::Modified, _) => ("M", path, None),
                (Difference::Created, false) | (Difference::Deleted, true) => ("+", path, None),
                (Difference::Created, true) | (Difference::Deleted, false) => ("-", path, None),
                (Difference::Renamed(target), false) => ("R", path, Some(target)),
                (Difference::Renamed(target), true) => ("R", target, Some(path)),
            };
            snapshot_diff_report::Entry { path: path.into(), label: label.into(), target: target.map(Into::into) }
        };
        let report = SnapshotDiffReport { path, from, to, entries: differences.into_iter().map(entry).collect() };
        Ok(GetSnapshotDiffReportReply { report })
    }

    /// Whether `inode` may leave its place, which its snapshots' paths depend on.
    pub(super) fn check_without_snapshots(&self, inode: Slot) -> Result<()> {
        match self.snapshottable_within(inode).find(|top| self.has_snapshots(*top)) {
            None => Ok(()),
            Some(top) => {
                let [path, top] = [inode, top].map(|it| self.namespace.tree.path(it));
                Err(refusal(format!(
                    "The directory {path} cannot be deleted or renamed since {top} is snapshottable and already has snapshots"
                )))
            }
        }
    }

    /// Whether `inode` may move into `parent`.
    pub(super) fn check_not_nesting(&self, inode: Slot, parent: Slot) -> Result<()> {
        let (tree, snapshots) = (&self.namespace.tree, &self.namespace.snapshots);
        let Some(inner) = self.snapshottable_within(inode).next() else { return Ok(()) };
        match tree.lineage(parent).find(|outer| snapshots.is_snapshottable(*outer)) {
            None => Ok(()),
            Some(outer) => {
                let [inner, outer] = [inner, outer].map(|it| tree.path(it));
                Err(refusal(format!("Nested snapshottable directories not allowed: {inner} and {outer}")))
            }
        }
    }

    fn snapshottable_within(&self, inode: Slot) -> impl Iterator<Item = Slot> {
        let tops = self.namespace.tree[inode].is_directory().then(|| self.namespace.snapshots.snapshottable());
        tops.into_iter().flatten().filter(move |top| self.namespace.tree.is_within(*top, inode))
    }

    fn has_snapshots(&self, top: Slot) -> bool {
        self.namespace.snapshots.of_kind(top, false).next().is_some()
    }

    /// A backup's has no `time`, since it must change nothing that users see.
    fn take_snapshot(&mut self, top: Slot, name: String, time: Option<u64>) -> Result<SnapshotId> {
        self.check_snapshot_name(top, &name)?;
        let (id, inode_limit) = (self.namespace.snapshots.next_id(), self.namespace.next_inode_id());
        if id >= i32::MAX.cast_unsigned() {
            return Err(refusal("The file system has used up its snapshot ids".into()));
        }
        let (top, is_for_backup) = (self.namespace.tree[top].id, time.is_none());
        self.commit(Edit::CreateSnapshot(NewSnapshot { id, top, name, inode_limit, is_for_backup, time }));
        Ok(id)
    }

    fn check_snapshot_name(&self, top: Slot, name: &str) -> Result<()> {
        if matches!(name, "" | "." | "..") || name.contains(['/', ':']) {
            let cause = format!("Invalid snapshot name {name}: it may not be empty, . or .., or contain / or :");
            return Err(RemoteError::new(INVALID_PATH, cause));
        } else if name == SNAPSHOT_DIRECTORY {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("\"{name}\" is a reserved name")));
        }
        self.check_name_length(name)?;
        let taken = || refusal(format!("There is already a snapshot with the same name \"{name}\""));
        self.namespace.snapshots.find(top, name).map_or(Ok(()), |_| Err(taken()))
    }

    fn check_snapshottable(&self, top: Slot) -> Result<()> {
        let cause = || format!("Directory is not a snapshottable directory: {}", self.namespace.tree.path(top));
        self.namespace.snapshots.is_snapshottable(top).then_some(()).ok_or_else(|| refusal(cause()))
    }

    fn snapshot_named(&self, caller: &Caller<'_>, top: Slot, name: &str) -> Result<SnapshotId> {
        if let Some(id) = self.namespace.snapshots.find(top, name).filter(|id| self.may_see(caller, *id)) {
            return Ok(id);
        }
        self.check_snapshottable(top)?;
        Err(refusal(format!("The snapshot {name} does not exist in {}", self.namespace.tree.path(top))))
    }

    fn own_directory(&self, caller: &Caller<'_>, path: &str) -> Result<Slot> {
        if self.config.permissions_enabled {
            self.check_owner(caller, self.resolve(caller, path)?.existing()?)?;
        }
        self.directory(caller, path)
    }

    fn directory(&self, caller: &Caller<'_>, path: &str) -> Result<Slot> {
        let inode = self.resolve(caller, path)?.existing()?;
        let refusal = || RemoteError::new(PATH_IS_NOT_DIRECTORY, format!("`{path}': Is not a directory"));
        self.namespace.tree[inode].is_directory().then_some(inode).ok_or_else(refusal)
    }
}
