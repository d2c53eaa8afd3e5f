//! What a grant is on.

use std::fmt;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::Permission;
use howdah_protocol::hbase::exception::ACCESS_DENIED;
use howdah_protocol::hbase::permission::{Kind, OnAll, OnNamespace, OnTable};

use super::Actions;
use crate::{Invalid, TableName};

/// A table's families and columns sort right after it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Global,
    Namespace(String),
    /// An empty family stands for the whole table, and an empty qualifier for the whole family. So as in Apache, the
    /// column whose qualifier is empty has no grants of its own.
    Table {
        table: TableName,
        family: Bytes,
        qualifier: Bytes,
    },
}

impl Resource {
    pub fn table(table: &TableName) -> Self {
        Self::column(table, &[], &[])
    }

    pub fn column(table: &TableName, family: &[u8], qualifier: &[u8]) -> Self {
        let [family, qualifier] = [family, qualifier].map(Bytes::copy_from_slice);
        Self::Table { table: table.clone(), family, qualifier }
    }

    pub fn namespace(name: &str) -> Result<Self, Invalid> {
        TableName::check_namespace(name).map(|()| Self::Namespace(name.into()))
    }

    /// The next wider one, whose grants hold here too.
    pub(super) fn parent(&self) -> Option<Self> {
        Some(match self {
            Self::Global => return None,
            Self::Namespace(_) => Self::Global,
            Self::Table { table, family, .. } if family.is_empty() => Self::Namespace(table.namespace().into()),
            Self::Table { table, qualifier, .. } if qualifier.is_empty() => Self::table(table),
            Self::Table { table, family, .. } => Self::column(table, family, &[]),
        })
    }

    /// Whether it is `outer`, or a family or column of that.
    pub(super) fn is_part_of(&self, outer: &Self) -> bool {
        let is_in_table = |it: &Self| matches!(it, Self::Table { .. });
        std::iter::successors(Some(self.clone()), |it| it.parent().filter(is_in_table)).any(|it| it == *outer)
    }

    pub fn from_wire(wire: &Permission) -> Result<(Self, Actions), Invalid> {
        let (resource, actions) = match (wire.kind.try_into(), wire) {
            (Ok(Kind::Global), Permission { global: Some(on), .. }) => (Self::Global, &on.actions),
            (Ok(Kind::Namespace), Permission { namespace: Some(on), .. }) => (Self::namespace(on.name())?, &on.actions),
            (Ok(Kind::Table), Permission { table: Some(on @ OnTable { name: Some(name), .. }), .. }) => {
                if on.family().is_empty() && !on.qualifier().is_empty() {
                    return Err(Invalid("a permission that names a qualifier must name its family".into()));
                }
                (Self::column(&TableName::from_wire(name)?, on.family(), on.qualifier()), &on.actions)
            }
            _ => return Err(Invalid("a permission does not say what it is on".into())),
        };
        Ok((resource, Actions::from_wire(actions)?))
    }

    pub fn to_wire(&self, actions: Actions) -> Permission {
        let (actions, of) = (actions.to_wire(), |kind: Kind| Permission { kind: kind.into(), ..Permission::default() });
        match self {
            Self::Global => Permission { global: Some(OnAll { actions }), ..of(Kind::Global) },
            Self::Namespace(name) => {
                Permission { namespace: Some(OnNamespace { name: Some(name.clone()), actions }), ..of(Kind::Namespace) }
            }
            Self::Table { table, family, qualifier } => {
                let [family, qualifier] = [family, qualifier].map(|part| (!part.is_empty()).then(|| part.clone()));
                let on = OnTable { name: Some(table.to_wire()), family, qualifier, actions };
                Permission { table: Some(on), ..of(Kind::Table) }
            }
        }
    }

    /// For a user who has none of `actions` here. Tools look for its first two words.
    pub fn denial(&self, user: &str, actions: Actions) -> RemoteError {
        let cause = format!("Insufficient permissions for user '{user}' ({self}, action={})", actions.names());
        RemoteError::new(ACCESS_DENIED, cause)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global => f.write_str("global"),
            Self::Namespace(name) => write!(f, "namespace={name}"),
            Self::Table { table, family, qualifier } => {
                write!(f, "table={table}")?;
                let mut parts =
                    [("family", family), ("qualifier", qualifier)].into_iter().filter(|it| !it.1.is_empty());
                parts.try_for_each(|(key, part)| write!(f, ", {key}={:.256}", part.escape_ascii().to_string()))
            }
        }
    }
}
