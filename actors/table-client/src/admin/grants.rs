//! Who may do what with which tables.

use howdah_protocol::hbase::{GetUserPermissionsRequest, GrantRequest, RevokeRequest, UserPermission};
use howdah_table_model as model;

use super::parse_name;
use crate::{Admin, Error, Result};

/// What a grant is on. It holds for everything inside that too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resource {
    Global,
    Namespace(String),
    Table(String),
    Family { table: String, family: Vec<u8> },
    Column { table: String, family: Vec<u8>, qualifier: Vec<u8> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// A user, or `@group`.
    pub user: String,
    /// Some of the letters `RWXCA`, in that order.
    pub actions: String,
    pub resource: Resource,
}

impl Admin {
    /// Adds to what a user, or `@group`, may do. `actions` has some of the letters `RWXCA`: read, write, execute,
    /// create and administer.
    pub async fn grant(&self, user: &str, actions: &str, resource: &Resource) -> Result<()> {
        self.ask_master(&GrantRequest { grant: to_wire(user, actions, resource)?, merge: Some(true) }).await.map(drop)
    }

    /// Takes these actions out of the user's grant on just this resource. Grants on wider and narrower ones stay.
    pub async fn revoke(&self, user: &str, actions: &str, resource: &Resource) -> Result<()> {
        self.ask_master(&RevokeRequest { grant: to_wire(user, actions, resource)? }).await.map(drop)
    }

    /// The grants on a resource, and on its families and columns. The global ones include the superusers.
    pub async fn permissions(&self, resource: &Resource) -> Result<Vec<Grant>> {
        let named = resource.to_model()?.to_wire(model::Actions::NONE);
        let (kind, namespace, on) = (Some(named.kind), named.namespace.and_then(|it| it.name), named.table);
        let (table, family, qualifier) = on.map(|on| (on.name, on.family, on.qualifier)).unwrap_or_default();
        let request = GetUserPermissionsRequest { kind, table, namespace, family, qualifier, user: None };
        let from_wire = |wire| {
            let model::Grant { user, resource, actions } = model::Grant::from_wire(wire).map_err(Error::bad_reply)?;
            Ok(Grant { user, actions: actions.to_string(), resource: Resource::from_model(resource) })
        };
        self.ask_master(&request).await?.grants.iter().map(from_wire).collect()
    }
}

fn to_wire(user: &str, actions: &str, resource: &Resource) -> Result<UserPermission> {
    match actions.parse().map_err(Error::invalid)? {
        model::Actions::NONE => Err(Error::invalid("no action is named: use some of the letters RWXCA")),
        actions => Ok(UserPermission { user: user.into(), permission: resource.to_model()?.to_wire(actions) }),
    }
}

impl Resource {
    fn to_model(&self) -> Result<model::Resource> {
        let (table, parts) = match self {
            Self::Global => return Ok(model::Resource::Global),
            Self::Namespace(name) => return model::Resource::namespace(name).map_err(Error::invalid),
            Self::Table(table) => (table, [None, None]),
            Self::Family { table, family } => (table, [Some(family), None]),
            Self::Column { table, family, qualifier } => (table, [Some(family), Some(qualifier)]),
        };
        // A server would take it for the whole table, or the whole family.
        if parts.iter().flatten().any(|part| part.is_empty()) {
            return Err(Error::invalid("a grant cannot be on an empty family or qualifier"));
        }
        let [family, qualifier] = parts.map(|part| part.map_or(&[][..], Vec::as_slice));
        Ok(model::Resource::column(&parse_name(table)?, family, qualifier))
    }

    fn from_model(resource: model::Resource) -> Self {
        match resource {
            model::Resource::Global => Self::Global,
            model::Resource::Namespace(name) => Self::Namespace(name),
            model::Resource::Table { table, family, qualifier } => {
                match (table.to_string(), family.to_vec(), qualifier.to_vec()) {
                    (table, family, _) if family.is_empty() => Self::Table(table),
                    (table, family, qualifier) if qualifier.is_empty() => Self::Family { table, family },
                    (table, family, qualifier) => Self::Column { table, family, qualifier },
                }
            }
        }
    }
}
