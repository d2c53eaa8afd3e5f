//! Changing modes, owners, times and replication.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{ACCESS_CONTROL, ILLEGAL_ARGUMENT};
use howdah_protocol::hdfs::{Empty, SetOwner, SetPermission, SetReplication, SetTimes, Verdict};

use super::access::{MODE_BITS, WRITE};
use super::{Caller, Namesystem, Result};
use crate::namespace::Slot;
use crate::namespace::edit::{Amend, Edit};

/// For the names of users, groups and clients.
const MAX_LABEL_BYTES: usize = 1024;

pub fn check_label(kind: &str, label: &str) -> Result<()> {
    if (1..=MAX_LABEL_BYTES).contains(&label.len()) {
        return Ok(());
    }
    Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("the name of {kind} must have 1 to {MAX_LABEL_BYTES} bytes")))
}

impl Namesystem {
    pub fn set_permission(&mut self, caller: &Caller<'_>, request: &SetPermission) -> Result<Empty> {
        let inode = self.resolve(caller, &request.path)?.existing()?;
        self.check_owner(caller, inode)?;
        self.amend(inode, Amend { mode: Some(request.permission.bits & MODE_BITS), ..Amend::default() });
        Ok(Empty {})
    }

    pub fn set_owner(&mut self, caller: &Caller<'_>, request: &SetOwner) -> Result<Empty> {
        let SetOwner { path, owner, group } = request.clone();
        owner.iter().chain(&group).try_for_each(|name| check_label("an owner or a group", name))?;
        let inode = self.resolve(caller, &path)?.existing()?;
        self.check_owner(caller, inode)?;
        if !self.is_superuser(caller) {
            let user = &*caller.context.user;
            if owner.as_ref().is_some_and(|owner| owner != user) {
                return Err(RemoteError::new(
                    ACCESS_CONTROL,
                    format!("only a superuser can give a file away, and {user} is none"),
                ));
            }
            if let Some(group) = group.as_ref().filter(|group| !caller.groups.contains(group)) {
                return Err(RemoteError::new(ACCESS_CONTROL, format!("the user {user} is not in the group {group}")));
            }
        }
        self.amend(inode, Amend { owner, group, ..Amend::default() });
        Ok(Empty {})
    }

    pub fn set_times(&mut self, caller: &Caller<'_>, request: &SetTimes) -> Result<Empty> {
        let inode = self.permitted(caller, &request.path, WRITE)?;
        let given = |time: u64| (time.cast_signed() >= 0).then_some(time);
        self.amend(
            inode,
            Amend {
                modified: given(request.modification_time),
                accessed: given(request.access_time),
                ..Amend::default()
            },
        );
        Ok(Empty {})
    }

    pub fn set_replication(&mut self, caller: &Caller<'_>, request: &SetReplication) -> Result<Verdict> {
        self.check_replication(&request.path, request.replication)?;
        let Some(inode) = self.resolve(caller, &request.path)?.found() else { return Ok(false.into()) };
        self.check(caller, inode, WRITE)?;
        let is_file = !self.namespace.tree[inode].is_directory();
        if is_file {
            let more = i128::from(request.replication) - i128::from(self.namespace.tree.attributes(inode).replication);
            self.check_space(inode, more * self.namespace.reserved_length(inode))?;
            self.amend(inode, Amend { replication: Some(request.replication), ..Amend::default() });
            self.block_manager.review_file(&self.namespace, inode);
        }
        Ok(is_file.into())
    }

    pub(super) fn check_replication(&self, path: &str, replication: u32) -> Result<()> {
        let (least, most) = (self.config.min_replication.into(), self.config.max_replication.into());
        if (least..=most).contains(&replication) {
            return Ok(());
        }
        Err(RemoteError::io(format!(
            "the replication of {path} must be from {least} to {most}, not {}",
            replication.cast_signed()
        )))
    }

    pub(super) fn amend(&mut self, inode: Slot, amend: Amend) {
        self.commit(Edit::Amend(Amend { id: self.namespace.tree[inode].id, ..amend }));
    }
}
