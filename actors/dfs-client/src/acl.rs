//! Access control lists, in the notation of `setfacl`.

use std::fmt;

use howdah_protocol::hdfs::acl_entry::{Kind, Scope};
use howdah_protocol::hdfs::{self, exception};

use crate::error::Result;
use crate::file_system::absolute;
use crate::{Error, ErrorKind, FileSystem};

/// Whom an entry is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AclKind {
    User,
    Group,
    /// The most that any group or named user gets.
    Mask,
    Other,
}

/// One line of an ACL. It prints as `user:ada:rw-` or `default:group::r-x`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AclEntry {
    /// It gives no access, but is what a directory's new children start with.
    pub is_default: bool,
    pub kind: AclKind,
    /// `None` for the path's own user or group, the mask and the others.
    pub name: Option<String>,
    /// 4 read, 2 write, 1 execute.
    pub permission: u8,
}

impl fmt::Display for AclEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            AclKind::User => "user",
            AclKind::Group => "group",
            AclKind::Mask => "mask",
            AclKind::Other => "other",
        };
        let scope = if self.is_default { "default:" } else { "" };
        write!(f, "{scope}{kind}:{}:{}", self.name.as_deref().unwrap_or_default(), letters(self.permission))
    }
}

const LETTERS: [&str; 8] = ["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"];

/// `r-x` for 5. Only the three lowest bits count.
pub fn letters(permission: u8) -> &'static str {
    LETTERS[usize::from(permission & 7)]
}

/// 5 for `r-x`.
pub fn parse_letters(text: &str) -> Option<u32> {
    LETTERS.iter().zip(0..).find_map(|(letters, bits)| (*letters == text).then_some(bits))
}

pub fn from_wire(entry: hdfs::AclEntry) -> AclEntry {
    let kind = match entry.kind() {
        Kind::User => AclKind::User,
        Kind::Group => AclKind::Group,
        Kind::Mask => AclKind::Mask,
        Kind::Other => AclKind::Other,
    };
    AclEntry { is_default: entry.scope() == Scope::Default, kind, permission: (entry.bits & 7) as u8, name: entry.name }
}

/// Reads entries between commas. Those that name what to remove come without permissions.
pub fn parse(spec: &str, with_permissions: bool) -> Result<Vec<hdfs::AclEntry>> {
    let form = if with_permissions { "[default:]KIND:[NAME]:rwx" } else { "[default:]KIND:[NAME]" };
    let refusal = |text: &str| {
        let cause = format!("the ACL entry {text:?} is not of the form {form}, with KIND user, group, mask or other");
        Error::new(ErrorKind::InvalidInput, cause)
    };
    let texts = spec.split(',').map(str::trim).filter(|text| !text.is_empty());
    let entries: Vec<_> =
        texts.map(|text| parse_entry(text, with_permissions).ok_or_else(|| refusal(text))).collect::<Result<_>>()?;
    if entries.is_empty() { Err(refusal(spec)) } else { Ok(entries) }
}

fn parse_entry(text: &str, with_permission: bool) -> Option<hdfs::AclEntry> {
    let (scope, text) = text.strip_prefix("default:").map_or((Scope::Access, text), |rest| (Scope::Default, rest));
    let mut parts = text.trim_end_matches(':').split(':');
    let kind = Kind::from_str_name(&parts.next()?.to_ascii_uppercase())?;
    let name = parts.next().filter(|name| !name.is_empty()).map(String::from);
    let bits = if with_permission { parse_letters(parts.next()?)? } else { 0 };
    parts.next().is_none().then(|| hdfs::AclEntry { kind: kind.into(), scope: scope.into(), bits, name })
}

/// The NameNode leaves out the entries that the mode shows.
fn with_mode(stored: Vec<AclEntry>, mode: u32) -> Vec<AclEntry> {
    let from_mode =
        |kind, shift: u32| AclEntry { is_default: false, kind, name: None, permission: (mode >> shift & 7) as u8 };
    let (defaults, access): (Vec<_>, Vec<_>) = stored.into_iter().partition(|entry| entry.is_default);
    let middle = if access.is_empty() { AclKind::Group } else { AclKind::Mask };
    [vec![from_mode(AclKind::User, 6)], access, vec![from_mode(middle, 3), from_mode(AclKind::Other, 0)], defaults]
        .concat()
}

impl FileSystem {
    /// The whole ACL in `getfacl`'s order, with the entries that the mode stands for.
    pub async fn acl(&self, path: &str) -> Result<Vec<AclEntry>> {
        let status = self.client.call(hdfs::GetAclStatus { path: absolute(path)? }).await?.status;
        let mode = status.permission.unwrap_or_default().bits;
        Ok(with_mode(status.entries.into_iter().map(from_wire).collect(), mode))
    }

    /// Replaces the ACL with one such as `user::rwx,user:ada:r--,group::r-x,other::---`.
    pub async fn set_acl(&self, path: &str, spec: &str) -> Result<()> {
        self.client.call(hdfs::SetAcl { path: absolute(path)?, entries: parse(spec, true)? }).await.map(drop)
    }

    /// Adds or changes entries such as `user:ada:rw-,default:group:staff:r-x`.
    pub async fn modify_acl(&self, path: &str, spec: &str) -> Result<()> {
        self.client.call(hdfs::ModifyAclEntries { path: absolute(path)?, entries: parse(spec, true)? }).await.map(drop)
    }

    /// Removes entries such as `user:ada,default:group:staff`.
    pub async fn remove_acl_entries(&self, path: &str, spec: &str) -> Result<()> {
        self.client.call(hdfs::RemoveAclEntries { path: absolute(path)?, entries: parse(spec, false)? }).await.map(drop)
    }

    pub async fn remove_default_acl(&self, path: &str) -> Result<()> {
        self.client.call(hdfs::RemoveDefaultAcl { path: absolute(path)? }).await.map(drop)
    }

    /// Leaves only the mode.
    pub async fn remove_acl(&self, path: &str) -> Result<()> {
        self.client.call(hdfs::RemoveAcl { path: absolute(path)? }).await.map(drop)
    }

    /// Whether the user has all of `permission` on a path: 4 read, 2 write, 1 execute.
    pub async fn has_access(&self, path: &str, permission: u8) -> Result<bool> {
        if permission > 7 {
            return Err(Error::new(ErrorKind::InvalidInput, format!("the permission {permission} is above 7")));
        }
        match self.client.call(hdfs::CheckAccess { path: absolute(path)?, bits: permission.into() }).await {
            Err(error) if error.exception() == Some(exception::ACCESS_CONTROL) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(spec: &str) -> Vec<AclEntry> {
        parse(spec, true).unwrap().into_iter().map(from_wire).collect()
    }

    #[test]
    fn an_entry_prints_as_it_was_written() {
        for text in ["user::rwx", "user:ada:r--", "default:group:staff:-wx", "mask::---", "default:other::r-x"] {
            assert_eq!(entries(text)[0].to_string(), text);
        }
    }

    #[test]
    fn a_malformed_entry_is_named() {
        for spec in ["", "user:ada", "user:ada:rw", "owner::rwx", "user:ada:rwx:x", "default:"] {
            assert!(parse(spec, true).unwrap_err().to_string().contains(&format!("{spec:?}")));
        }
        assert!(parse("user:ada:rwx", false).unwrap_err().to_string().contains("\"user:ada:rwx\""));
        assert_eq!(parse("user:ada, mask::,default:group", false).unwrap().len(), 3);
    }

    #[test]
    fn the_modes_group_bits_are_the_mask_once_there_are_access_entries() {
        let (plain, extended) = ("default:user::rwx", "user:ada:rwx,group::r--");
        assert_eq!(with_mode(entries(plain), 0o751), entries("user::rwx,group::r-x,other::--x,default:user::rwx"));
        assert_eq!(
            with_mode(entries(extended), 0o660),
            entries("user::rw-,user:ada:rwx,group::r--,mask::rw-,other::---")
        );
    }
}
