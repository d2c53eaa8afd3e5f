//! The calls about ACLs and extended attributes.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{ACCESS_CONTROL, ACL, ILLEGAL_ARGUMENT, XATTR_NOT_FOUND};
use howdah_protocol::hdfs::xattr::Prefix;
use howdah_protocol::hdfs::*;

use super::access::{READ, STICKY, WRITE};
use super::acl::{Acl, Change};
use super::attributes::check_label;
use super::{Caller, Namesystem, Result};
use crate::namespace::edit::{AclEntries, Amend};
use crate::namespace::{Slot, same_xattr};

/// Clients look for these words.
const NONE_TO_GET: &str = "At least one of the attributes provided was not found.";
const NONE_TO_REMOVE: &str = "No matching attributes found for remove operation";

fn given(xattr: Option<&Xattr>) -> Result<&Xattr> {
    xattr.ok_or_else(|| RemoteError::new(ILLEGAL_ARGUMENT, "no extended attribute was named"))
}

fn full_name(xattr: &Xattr) -> String {
    format!("{}.{}", xattr.prefix().as_str_name().to_lowercase(), xattr.name)
}

fn name_only(xattr: &Xattr) -> Xattr {
    Xattr { value: None, ..xattr.clone() }
}

impl Namesystem {
    pub fn set_acl(&mut self, caller: &Caller<'_>, request: &SetAcl) -> Result<Empty> {
        if request.entries.is_empty() {
            return self.remove_acl(caller, &RemoveAcl { path: request.path.clone() });
        }
        self.change_entries(caller, &request.path, Change::Replace, &request.entries)
    }

    pub fn modify_acl_entries(&mut self, caller: &Caller<'_>, request: &ModifyAclEntries) -> Result<Empty> {
        self.change_entries(caller, &request.path, Change::Add, &request.entries)
    }

    pub fn remove_acl_entries(&mut self, caller: &Caller<'_>, request: &RemoveAclEntries) -> Result<Empty> {
        self.change_entries(caller, &request.path, Change::Remove, &request.entries)
    }

    pub fn remove_default_acl(&mut self, caller: &Caller<'_>, request: &RemoveDefaultAcl) -> Result<Empty> {
        let (inode, acl) = self.own_acl(caller, &request.path)?;
        Ok(self.store_acl(inode, acl.without_default()))
    }

    pub fn remove_acl(&mut self, caller: &Caller<'_>, request: &RemoveAcl) -> Result<Empty> {
        let (inode, acl) = self.own_acl(caller, &request.path)?;
        Ok(self.store_acl(inode, acl.plain()))
    }

    pub fn get_acl_status(&self, caller: &Caller<'_>, request: &GetAclStatus) -> Result<GetAclStatusReply> {
        let attributes = self.visit(caller, &request.path, 0)?.attributes();
        let status = AclStatus {
            owner: String::from(&*attributes.owner),
            group: String::from(&*attributes.group),
            sticky: attributes.mode & STICKY != 0,
            entries: attributes.acl.clone(),
            permission: Some(Permission { bits: attributes.mode.into() }),
        };
        Ok(GetAclStatusReply { status })
    }

    pub fn check_access(&self, caller: &Caller<'_>, request: &CheckAccess) -> Result<Empty> {
        if request.bits > 7 {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("{} is not a kind of access", request.bits)));
        }
        self.visit(caller, &request.path, request.bits as u16).map(|_| Empty {})
    }

    pub fn set_xattr(&mut self, caller: &Caller<'_>, request: &SetXattr) -> Result<Empty> {
        let (xattr, path) = (given(request.xattr.as_ref())?, &request.path);
        let (size, limit) = (xattr.name.len() + xattr.value().len(), self.config.max_xattr_bytes);
        if size > limit {
            let cause = format!("an extended attribute's name and value can have {limit} bytes, and these have {size}");
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, cause));
        }
        let inode = self.inode_to_label(caller, path, xattr)?;
        if request.flags() & (xattr_flag::CREATE | xattr_flag::REPLACE) == 0 {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, "the flags must have CREATE, REPLACE or both"));
        }
        let (known, limit) = (self.namespace.tree.xattrs(inode), self.config.max_xattrs);
        let cause = match known.iter().any(|other| same_xattr(other, xattr)) {
            true if request.flags() & xattr_flag::REPLACE == 0 => "it exists, and REPLACE was not asked for".into(),
            false if request.flags() & xattr_flag::CREATE == 0 => "it is new, and CREATE was not asked for".into(),
            false if known.len() >= limit => format!("an inode can have {limit} extended attributes"),
            _ => {
                // A copy, so that the request's whole buffer is not kept alive.
                let value = xattr.value.as_deref().map(bytes::Bytes::copy_from_slice);
                self.amend(inode, Amend { set_xattr: Some(Xattr { value, ..name_only(xattr) }), ..Amend::default() });
                return Ok(Empty {});
            }
        };
        Err(RemoteError::io(format!("cannot set {} on {path}: {cause}", full_name(xattr))))
    }

    pub fn remove_xattr(&mut self, caller: &Caller<'_>, request: &RemoveXattr) -> Result<Empty> {
        let xattr = given(request.xattr.as_ref())?;
        let inode = self.inode_to_label(caller, &request.path, xattr)?;
        if !self.namespace.tree.xattrs(inode).iter().any(|other| same_xattr(other, xattr)) {
            return Err(RemoteError::io(NONE_TO_REMOVE));
        }
        self.amend(inode, Amend { remove_xattr: Some(name_only(xattr)), ..Amend::default() });
        Ok(Empty {})
    }

    pub fn get_xattrs(&self, caller: &Caller<'_>, request: &GetXattrs) -> Result<Xattrs> {
        request.xattrs.iter().try_for_each(|xattr| self.check_prefix(caller, xattr))?;
        let mut xattrs = self.visible_xattrs(caller, &request.path)?;
        if !request.xattrs.iter().all(|wanted| xattrs.iter().any(|xattr| same_xattr(xattr, wanted))) {
            return Err(RemoteError::new(XATTR_NOT_FOUND, NONE_TO_GET));
        }
        if !request.xattrs.is_empty() {
            xattrs.retain(|xattr| request.xattrs.iter().any(|wanted| same_xattr(xattr, wanted)));
        }
        Ok(Xattrs { xattrs })
    }

    pub fn list_xattrs(&self, caller: &Caller<'_>, request: &ListXattrs) -> Result<Xattrs> {
        Ok(Xattrs { xattrs: self.visible_xattrs(caller, &request.path)?.iter().map(name_only).collect() })
    }

    fn change_entries(&mut self, caller: &Caller<'_>, path: &str, how: Change, entries: &[AclEntry]) -> Result<Empty> {
        let mut names = entries.iter().filter_map(|entry| entry.name.as_ref());
        names.try_for_each(|name| check_label("a user or a group", name))?;
        let (inode, acl) = self.own_acl(caller, path)?;
        let acl = acl.changed(how, entries, self.namespace.tree[inode].is_directory());
        let acl = acl.map_err(|cause| RemoteError::new(ACL, format!("Invalid ACL for {path}: {cause}")))?;
        Ok(self.store_acl(inode, acl))
    }

    fn own_acl(&self, caller: &Caller<'_>, path: &str) -> Result<(Slot, Acl)> {
        let inode = self.resolve(caller, path)?.existing()?;
        self.check_owner(caller, inode).map(|()| (inode, Acl::of(self.namespace.tree.attributes(inode))))
    }

    fn store_acl(&mut self, inode: Slot, acl: Acl) -> Empty {
        let (bits, entries) = acl.into_parts();
        let mode = bits | u32::from(self.namespace.tree.attributes(inode).mode & STICKY);
        self.amend(inode, Amend { mode: Some(mode), acl: Some(AclEntries { entries }), ..Amend::default() });
        Empty {}
    }

    fn check_prefix(&self, caller: &Caller<'_>, xattr: &Xattr) -> Result<()> {
        match Prefix::try_from(xattr.prefix) {
            Ok(Prefix::User) => Ok(()),
            Ok(Prefix::Trusted) if self.is_superuser(caller) => Ok(()),
            _ => Err(RemoteError::new(
                ACCESS_CONTROL,
                format!("{} is out of reach: user.* is for all, and trusted.* for superusers", full_name(xattr)),
            )),
        }
    }

    /// The inode on which the caller may set or remove `xattr`.
    fn inode_to_label(&self, caller: &Caller<'_>, path: &str, xattr: &Xattr) -> Result<Slot> {
        self.check_prefix(caller, xattr)?;
        let (inode, tree) = (self.resolve(caller, path)?.existing()?, &self.namespace.tree);
        if self.config.permissions_enabled && tree[inode].is_directory() && tree.attributes(inode).mode & STICKY != 0 {
            self.check_owner(caller, inode)?;
        } else {
            self.check(caller, inode, WRITE)?;
        }
        Ok(inode)
    }

    fn visible_xattrs(&self, caller: &Caller<'_>, path: &str) -> Result<Vec<Xattr>> {
        let all = self.visit(caller, path, READ)?.xattrs();
        Ok(all.iter().filter(|xattr| self.check_prefix(caller, xattr).is_ok()).cloned().collect())
    }
}
