//! Who may do what with which tables. Grants only add up: a user has those of its own name and of its groups, on a
//! resource and on everything around that.

mod actions;
mod resource;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Bound;

use howdah_protocol::CallContext;
use howdah_protocol::hbase::UserPermission;

pub use actions::Actions;
pub use resource::Resource;

use crate::{Invalid, TableName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// A user, or `@group`.
    pub user: String,
    pub resource: Resource,
    pub actions: Actions,
}

impl Grant {
    pub fn from_wire(wire: &UserPermission) -> Result<Self, Invalid> {
        let (resource, actions) = Resource::from_wire(&wire.permission)?;
        Ok(Self { user: wire.user.clone(), resource, actions })
    }

    pub fn to_wire(&self) -> UserPermission {
        UserPermission { user: self.user.clone(), permission: self.resource.to_wire(self.actions) }
    }
}

/// Somebody whose rights are asked about.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub user: &'a str,
    pub groups: &'a [String],
    pub is_superuser: bool,
}

impl<'a> Subject<'a> {
    /// Without authentication, every caller is a superuser.
    #[inline]
    pub fn of(context: &'a CallContext) -> Self {
        let (groups, is_superuser) = context.proof.as_ref().map_or((&[][..], true), |it| (&it.groups, it.is_superuser));
        Self { user: &context.user, groups, is_superuser }
    }

    /// Whether a grant to this user or `@group` is one to the subject.
    pub fn answers_to(&self, name: &str) -> bool {
        name == self.user || name.strip_prefix('@').is_some_and(|group| self.groups.iter().any(|own| own == group))
    }

    fn share_of(&self, holders: &Holders) -> Actions {
        // The names that begin with '@'.
        let groups = holders.range::<str, _>((Bound::Included("@"), Bound::Excluded("A")));
        let own = holders.get(self.user).copied().unwrap_or_default();
        groups.filter(|(name, _)| self.answers_to(name)).fold(own, |all, (_, actions)| all | *actions)
    }
}

/// None is empty, and neither are the actions of any user in one.
type Holders = BTreeMap<String, Actions>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants(BTreeMap<Resource, Holders>);

impl Grants {
    pub fn from_wire(wire: &[UserPermission]) -> Result<Self, Invalid> {
        let mut grants = Self::default();
        wire.iter().try_for_each(|grant| Grant::from_wire(grant).map(|grant| grants.merge(grant)))?;
        Ok(grants)
    }

    pub fn to_wire(&self) -> Vec<UserPermission> {
        self.0.iter().flat_map(spelled_out).map(|grant| grant.to_wire()).collect()
    }

    /// Its actions take the place of those that the user was granted on just that resource.
    pub fn replace(&mut self, Grant { user, resource, actions }: Grant) {
        let holders = self.0.entry(resource.clone()).or_default();
        match actions {
            Actions::NONE => holders.remove(&user),
            _ => holders.insert(user, actions),
        };
        if holders.is_empty() {
            self.0.remove(&resource);
        }
    }

    pub fn merge(&mut self, grant: Grant) {
        self.replace(Grant { actions: self.held_before(&grant) | grant.actions, ..grant });
    }

    /// With no actions it takes all away. Grants on wider and narrower resources stay.
    pub fn revoke(&mut self, grant: Grant) {
        let taken = if grant.actions == Actions::NONE { Actions::ALL } else { grant.actions };
        self.replace(Grant { actions: self.held_before(&grant) - taken, ..grant });
    }

    fn held_before(&self, grant: &Grant) -> Actions {
        self.0.get(&grant.resource).and_then(|holders| holders.get(&grant.user)).copied().unwrap_or_default()
    }

    /// For a resource that is deleted: its successor of the same name must not inherit them.
    pub fn forget(&mut self, resource: &Resource) {
        self.0.retain(|it, _| !it.is_part_of(resource));
    }

    /// Those on the resource itself, and on its families and columns.
    pub fn list<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = Grant> {
        self.parts_of(resource).flat_map(spelled_out)
    }

    /// What the subject may do with the whole of a resource.
    pub fn actions(&self, subject: Subject<'_>, resource: &Resource) -> Actions {
        if subject.is_superuser {
            return Actions::ALL;
        }
        // No client finds a row without it.
        let is_meta = matches!(resource, Resource::Table { table, .. } if table.is_meta());
        let levels = std::iter::successors(Some(resource.clone()), Resource::parent);
        let shares = levels.filter_map(|level| self.0.get(&level)).map(|holders| subject.share_of(holders));
        shares.fold(if is_meta { Actions::READ } else { Actions::NONE }, |all, share| all | share)
    }

    /// What the subject may do with at least one column of a table.
    pub fn actions_anywhere_in(&self, subject: Subject<'_>, table: &TableName) -> Actions {
        let table = Resource::table(table);
        self.parts_of(&table).fold(self.actions(subject, &table), |all, (_, holders)| all | subject.share_of(holders))
    }

    /// The qualifiers of a family that have a grant of their own by which the subject may read them, in order.
    pub fn readable_qualifiers(&self, subject: Subject<'_>, table: &TableName, family: &[u8]) -> Vec<bytes::Bytes> {
        let family = Resource::column(table, family, &[]);
        let readable = self.parts_of(&family).filter(|(_, holders)| subject.share_of(holders).has_any(Actions::READ));
        let qualifiers = readable.filter_map(|(part, _)| match part {
            Resource::Table { qualifier, .. } if !qualifier.is_empty() => Some(qualifier.clone()),
            _ => None,
        });
        qualifiers.collect()
    }

    fn parts_of<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = (&'a Resource, &'a Holders)> {
        self.0.range(resource..).take_while(|(it, _)| it.is_part_of(resource))
    }
}

fn spelled_out((resource, holders): (&Resource, &Holders)) -> impl Iterator<Item = Grant> {
    holders.iter().map(|(user, actions)| Grant { user: user.clone(), resource: resource.clone(), actions: *actions })
}
