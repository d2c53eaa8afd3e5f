//! Setting quotas, holding calls to them, and saying what a tree uses.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{
    JAVA_ILLEGAL_ARGUMENT, NAME_QUOTA_EXCEEDED, PATH_IS_NOT_DIRECTORY, SPACE_QUOTA_EXCEEDED, UNSUPPORTED_OPERATION,
};
use howdah_protocol::hdfs::*;

use super::{Caller, Namesystem, Result};
use crate::namespace::edit::{Amend, Quota};
use crate::namespace::{Contents, InodeView, ROOT, Slot, Totals, Use};

/// Java's -1.
const NO_QUOTA: u64 = u64::MAX;
/// In a request, it leaves a quota alone. It is also the name quota that the root shows while it has none.
const LARGEST_LONG: u64 = i64::MAX as u64;

fn as_long(amount: i128) -> u64 {
    amount.clamp(0, LARGEST_LONG.into()) as u64
}

impl Namesystem {
    pub fn set_quota(&mut self, caller: &Caller<'_>, request: &SetQuota) -> Result<Empty> {
        self.check_superuser(caller)?;
        let target = self.resolve(caller, &request.path)?;
        if request.storage_type.is_some() {
            return Err(RemoteError::new(UNSUPPORTED_OPERATION, "Howdah has no quotas by storage type"));
        }
        if let Some(wrong) = [request.names, request.space].map(u64::cast_signed).iter().find(|limit| **limit < -1) {
            return Err(RemoteError::new(JAVA_ILLEGAL_ARGUMENT, format!("a quota cannot be {wrong}")));
        }
        let directory = target.existing()?;
        if !self.namespace.tree[directory].is_directory() {
            return Err(RemoteError::new(PATH_IS_NOT_DIRECTORY, format!("`{}': Is not a directory", request.path)));
        }
        let updated = |old, given| match given {
            LARGEST_LONG => old,
            NO_QUOTA => None,
            limit => Some(limit),
        };
        let old = self.namespace.quota(directory);
        let quota = Quota { names: updated(old.names, request.names), space: updated(old.space, request.space) };
        self.amend(directory, Amend { quota: Some(quota), ..Amend::default() });
        Ok(Empty {})
    }

    pub fn get_quota_usage(&self, caller: &Caller<'_>, request: &GetQuotaUsage) -> Result<GetQuotaUsageReply> {
        let top = self.readable_tree(caller, &request.path)?;
        // As in Apache, only a directory that keeps a count has the names in it that have moved away.
        if top.snapshot.is_none() && (top.slot == ROOT || top.quota() != Quota::default()) {
            return Ok(GetQuotaUsageReply { usage: quota_usage(top, self.namespace.usage(top.slot)) });
        }
        let (present, kept) = self.count_contents(top);
        Ok(GetQuotaUsageReply { usage: quota_usage(top, (present + kept).usage()) })
    }

    pub fn get_content_summary(
        &self,
        caller: &Caller<'_>,
        request: &GetContentSummary,
    ) -> Result<GetContentSummaryReply> {
        let top = self.readable_tree(caller, &request.path)?;
        let (QuotaUsage { quota, space_quota, .. }, (present, kept)) =
            (quota_usage(top, Use::default()), self.count_contents(top));
        let summary = ContentSummary {
            length: as_long(present.length + kept.length),
            files: (present.files + kept.files).0.into(),
            directories: (present.directories + kept.directories).0.into(),
            quota,
            space_consumed: as_long(present.space + kept.space),
            space_quota,
            snapshot_length: Some(as_long(kept.length)),
            snapshot_files: Some(kept.files.0.into()),
            snapshot_directories: Some(kept.directories.0.into()),
            snapshot_space_consumed: Some(as_long(kept.space)),
            erasure_coding_policy: Some(if top.is_directory() { "" } else { "Replicated" }.into()),
        };
        Ok(GetContentSummaryReply { summary })
    }

    /// Whether the quotas of these directories have room for `more`. What does not grow is never refused.
    pub(super) fn check_quotas(&self, directories: impl IntoIterator<Item = Slot>, more: Use) -> Result<()> {
        for directory in directories {
            let (quota, after) = (self.namespace.quota(directory), self.namespace.usage(directory) + more);
            for (class, kind, limit, more, after) in [
                (NAME_QUOTA_EXCEEDED, "NameSpace", quota.names, more.names, after.names),
                (SPACE_QUOTA_EXCEEDED, "DiskSpace", quota.space, more.space, after.space),
            ] {
                if let Some(limit) = limit.filter(|limit| more > 0 && after > i128::from(*limit)) {
                    let path = self.namespace.tree.path(directory);
                    let cause =
                        format!("The {kind} quota of {path} is exceeded: it is {limit}, and this needs {after}");
                    return Err(RemoteError::new(class, cause));
                }
            }
        }
        Ok(())
    }

    pub(super) fn check_space(&self, file: Slot, space: i128) -> Result<()> {
        self.check_quotas(self.namespace.limited(file), Use { names: 0, space })
    }

    /// Whether a file may get longer by `bytes`.
    pub(super) fn check_growth(&self, file: Slot, bytes: i128) -> Result<()> {
        self.check_space(file, bytes * i128::from(self.namespace.tree.attributes(file).replication))
    }

    /// Whether `inode` may move into `parent`, where it may replace another.
    pub(super) fn check_quotas_for_move(&self, inode: Slot, parent: Slot, replaced: Option<Slot>) -> Result<()> {
        let entered = self.namespace.limited_apart(parent, self.namespace.tree[inode].parent);
        if entered.is_empty() {
            return Ok(());
        }
        let freed = replaced.map(|replaced| self.namespace.usage(replaced)).unwrap_or_default();
        self.check_quotas(entered, self.namespace.usage(inode) - freed)
    }

    fn readable_tree(&self, caller: &Caller<'_>, path: &str) -> Result<InodeView<'_>> {
        let top = self.visit(caller, path, 0)?;
        self.check_readable(caller, top).map(|()| top)
    }

    /// What lies below `top`, and what has left and is still charged there.
    fn count_contents(&self, top: InodeView<'_>) -> (Totals, Totals) {
        if top.snapshot.is_some() {
            return (top.totals(), Totals::default());
        }
        let Contents { present, kept, moved } = self.namespace.contents(top.slot);
        (present, Totals { space: kept.space + moved.space, ..kept })
    }
}

fn quota_usage(top: InodeView<'_>, used: Use) -> QuotaUsage {
    QuotaUsage {
        names: as_long(used.names),
        quota: top.quota().names.unwrap_or(if top.slot == ROOT { LARGEST_LONG } else { NO_QUOTA }),
        space_consumed: as_long(used.space),
        space_quota: top.quota().space.unwrap_or(NO_QUOTA),
    }
}
