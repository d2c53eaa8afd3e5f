//! The audit log: a line in Apache's format for each call on a path or a token that succeeded, and for each refusal.

use std::any::Any;

use howdah_protocol::hdfs::exception::ACCESS_CONTROL;
use howdah_protocol::hdfs::*;
use howdah_protocol::{RemoteError, Rpc};
use howdah_runtime::security::audit::{Field, Who};

use super::{Caller, Namesystem};

#[derive(Default)]
struct Entry<'a> {
    command: &'a str,
    source: String,
    target: Option<&'a str>,
    /// The line tells the owner, group and mode that the call left.
    shows_result: bool,
}

impl<'a> Entry<'a> {
    fn plain(command: &'a str, path: &str) -> Self {
        Self { command, source: path.into(), ..Self::default() }
    }

    fn change(command: &'a str, path: &str) -> Self {
        Self { shows_result: true, ..Self::plain(command, path) }
    }

    fn to(self, target: &'a str) -> Self {
        Self { target: Some(target), ..self }
    }

    fn of(request: &'a dyn Any) -> Option<Self> {
        macro_rules! entries {
            ($it:ident; $($request:ty => $entry:expr,)+) => {
                $(if let Some($it) = request.downcast_ref::<$request>() {
                    return Some($entry);
                })+
            };
        }
        entries! { it;
            GetFileInfo => Self::plain("getfileinfo", &it.path),
            GetFileLinkInfo => Self::plain("getfileinfo", &it.path),
            GetLocatedFileInfo => Self::plain(if it.to_read() { "open" } else { "getfileinfo" }, it.path()),
            GetPackedLocations => Self::plain("open", &it.path),
            GetPackedListing => Self::plain("listStatus", &it.path),
            GetContentSummary => Self::plain("contentSummary", &it.path),
            GetQuotaUsage => Self::plain("quotaUsage", &it.path),
            GetAclStatus => Self::plain("getAclStatus", &it.path),
            GetXattrs => Self::plain("getXAttrs", &it.path),
            ListXattrs => Self::plain("listXAttrs", &it.path),
            CheckAccess => Self::plain("checkAccess", &it.path),
            Append => Self::plain("append", &it.path),
            Delete => Self::plain("delete", &it.path),
            SetReplication => Self::plain("setReplication", &it.path),
            SetQuota => Self::plain("setQuota", &it.path),
            Create => Self::change("create", &it.path),
            Mkdirs => Self::change("mkdirs", &it.path),
            Truncate => Self::change("truncate", &it.path),
            SetPermission => Self::change("setPermission", &it.path),
            SetOwner => Self::change("setOwner", &it.path),
            SetTimes => Self::change("setTimes", &it.path),
            SetAcl => Self::change("setAcl", &it.path),
            ModifyAclEntries => Self::change("modifyAclEntries", &it.path),
            RemoveAclEntries => Self::change("removeAclEntries", &it.path),
            RemoveDefaultAcl => Self::change("removeDefaultAcl", &it.path),
            RemoveAcl => Self::change("removeAcl", &it.path),
            SetXattr => Self::change("setXAttr", &it.path),
            RemoveXattr => Self::change("removeXAttr", &it.path),
            Concat => Self::change("concat", &format!("[{}]", it.sources.join(", "))).to(&it.target),
            Rename => Self::change("rename", &it.source).to(&it.target),
            Rename2 => Self::change(rename_command(it), &it.source).to(&it.target),
            AllowSnapshot => Self::plain("allowSnapshot", &it.path),
            DisallowSnapshot => Self::plain("disallowSnapshot", &it.path),
            CreateSnapshot => Self::plain("createSnapshot", &it.path).to(it.name()),
            RenameSnapshot => Self::plain("renameSnapshot", &snapshot_path(&it.path, &it.old_name)).to(&it.new_name),
            DeleteSnapshot => Self::plain("deleteSnapshot", &snapshot_path(&it.path, &it.name)),
            GetSnapshotListing => Self::plain("ListSnapshot", &it.path),
            GetSnapshotDiffReport => Self::plain("computeSnapshotDiff", &it.path),
            HoldBackupSnapshot => Self::plain("holdBackupSnapshot", &snapshot_path("/", &it.name)),
            GetInventory => Self::plain("listStatus", &it.path),
            GetDelegationToken => Self::plain("getDelegationToken", &it.renewer),
            IssueCredentials => Self::plain("issueCredentials", &it.user),
            RevokeToken => Self::plain("revokeToken", &it.id.to_string()),
        }
        None
    }
}

fn rename_command(rename: &Rename2) -> &'static str {
    match (rename.overwrite, rename.to_trash()) {
        (false, false) => "rename (options=[NONE])",
        (true, false) => "rename (options=[OVERWRITE])",
        (false, true) => "rename (options=[TO_TRASH])",
        (true, true) => "rename (options=[OVERWRITE, TO_TRASH])",
    }
}

impl Namesystem {
    /// To be called before the next call is decided.
    pub fn audit_line<R: Rpc>(
        &self,
        caller: &Caller<'_>,
        request: &R,
        result: Result<&dyn Any, &RemoteError>,
    ) -> Option<String> {
        let (request, is_refused): (&dyn Any, _) = (request, result.is_err());
        let unlisted = || is_refused.then(|| Entry::plain(R::METHOD, "null"));
        let Entry { command, source, target, shows_result } = Entry::of(request).or_else(unlisted)?;
        let allowed = match result {
            Ok(reply) if request.is::<Rename>() && reply.downcast_ref() == Some(&Verdict::from(false)) => return None,
            Ok(_) => true,
            Err(error) if error.is(ACCESS_CONTROL) => false,
            Err(_) => return None,
        };
        let changed = Some(target.unwrap_or(&source)).filter(|_| allowed && shows_result);
        let permission = changed.and_then(|path| self.walk(caller, path).ok()?.found()).map(|inode| {
            let attributes = self.namespace.tree.attributes(inode);
            format!("{}:{}:{}", attributes.owner, attributes.group, Permission { bits: attributes.mode.into() })
        });
        let ([source, target, permission], who) =
            ([Some(&*source), target, permission.as_deref()].map(Field), Who(caller.context));
        Some(format!(
            "allowed={allowed}\t{who}\tcmd={command}\tsrc={source}\tdst={target}\tperm={permission}\tproto=rpc"
        ))
    }
}
