//! What a caller may do on a RegionServer, by the grants in its catalog. A call has no route unless it has a line here.
//!
//! A superuser is asked nothing, and without authentication every caller is one.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use howdah_protocol::hbase::exception::ACCESS_DENIED;
use howdah_protocol::hbase::{self, *};
use howdah_protocol::{Call, CallContext, RemoteError, Rpc, Scope, rules};
use howdah_runtime::security::audit;
use howdah_table_model::{Actions, Resource, Schema, Subject, TableName};

use super::query::wanted_columns;
use super::write::Write;
use super::{Server, Target};

type Verdict<T = ()> = Result<T, RemoteError>;

pub trait Checked: Rpc {
    /// What can be decided before the call is served.
    fn check(&self, caller: Caller<'_>) -> Verdict;
}

rules! {
    // Each read in them passes `narrow`, each write `check_write`, and so on, once its region and columns are known.
    WithCells<GetRequest>, WithCells<MutateRequest>, WithCells<PackedMultiRequest>, WithCells<ScanRequest>,
    PinSnapshotRequest, CoprocessorRequest => |_, _| Ok(());

    FlushRegionRequest, CompactRegionRequest
        => |request, caller| caller.needs(Actions::ADMIN_OR_CREATE, &Resource::table(&caller.table_of(&request.region)?));
    PrepareBulkLoadRequest
        => |request, caller| caller.needs_somewhere(Actions::ADMIN_OR_CREATE, &TableName::from_wire(&request.table)?);
    BulkLoadRequest => |request, caller| {
        let table = caller.table_of(&request.region)?;
        caller.needs_somewhere(Actions::ADMIN_OR_CREATE, &table)?;
        let mut families = request.files.iter().map(|file| Resource::column(&table, &file.family, &[]));
        families.try_for_each(|family| caller.needs(Actions::ADMIN_OR_CREATE, &family))
    };
    // It removes only the directory of a token, which nobody can guess.
    CleanupBulkLoadRequest => |_, _| Ok(());

    // The key at which to split is that of a stored row.
    GetRegionInfoRequest => |request, caller| match request.wants_split_key() {
        true => caller.needs(Actions::ADMIN, &Resource::table(&caller.table_of(&request.region)?)),
        false => Ok(()),
    };
    // Any user may see where regions are and how large, as on Apache.
    GetOnlineRegionRequest, GetRegionLoadRequest, GetServerInfoRequest => |_, _| Ok(());
    CompactionSwitchRequest, ListScannersRequest, RollLogRequest => |_, caller| caller.needs(Actions::ADMIN, &Resource::Global);
    // The server writes its cells in its own name, to whichever table they are for.
    WithCells<ReplicateRequest> => |_, caller| caller.needs(Actions::WRITE, &Resource::Global);
}

/// A read that asks for more than its caller may see.
pub struct Narrowed {
    /// In the place of those that were asked for, so that no filter sees any other.
    pub columns: Vec<Column>,
    pub grounds: Grounds,
}

/// The families and columns by whose grants a read goes on. With none it goes by the whole table's.
#[derive(Clone, Default)]
pub struct Grounds(Option<Arc<[Resource]>>);

/// Whose a scanner is, and what it reads.
pub struct Ownership {
    pub user: Arc<str>,
    pub table: TableName,
    pub grounds: Grounds,
}

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    server: &'a Server,
    context: &'a CallContext,
    method: &'static str,
}

impl Server {
    /// Absent if nothing is asked of this caller.
    #[inline]
    pub(super) fn restricted<'a>(&'a self, context: &'a CallContext, method: &'static str) -> Option<Caller<'a>> {
        (!Subject::of(context).is_superuser).then_some(Caller { server: self, context, method })
    }

    #[inline]
    pub(super) fn authorize<R: Checked>(&self, Call { request, context }: &Call<R>) -> Verdict {
        self.restricted(context, R::METHOD).map_or(Ok(()), |caller| request.check(caller))
    }

    /// A token that could be had for another would never run out. That holds for a superuser's too.
    pub(super) fn check_token_request(&self, context: &CallContext) -> Verdict {
        let caller = Caller { server: self, context, method: "GetAuthenticationToken" };
        match context.proof.as_ref().map(|proof| proof.scope()) {
            Some(Scope::Everything) => Ok(()),
            _ => Err(caller.refuse(RemoteError::new(
                ACCESS_DENIED,
                "a token is given only for a Kerberos ticket, or for what `howdah admin credentials` has made",
            ))),
        }
    }
}

/// For an id that a client chooses, so that no user can name what another has under it.
pub fn own_id(context: &CallContext, id: u64) -> u64 {
    if context.proof.is_none() {
        return id;
    }
    let mut digest = DefaultHasher::new();
    (&context.user, id).hash(&mut digest);
    digest.finish()
}

impl Caller<'_> {
    /// `None` if the caller may read the whole table. A read that is left with no column is refused.
    pub fn narrow(self, schema: &Schema, asked: &[hbase::Column]) -> Verdict<Option<Narrowed>> {
        let (table, grants) = (&schema.name, &self.server.catalog.grants);
        if self.has(Actions::READ, &Resource::table(table)) {
            return Ok(None);
        }
        self.needs_somewhere(Actions::READ, table)?;
        let (mut columns, mut grounds) = (Vec::new(), Vec::new());
        for (index, wanted) in wanted_columns(schema, asked)? {
            let family = schema.families[index].name.as_bytes();
            let whole = Resource::column(table, family, &[]);
            let qualifiers = if self.has(Actions::READ, &whole) {
                grounds.push(whole);
                Vec::from_iter(wanted)
            } else {
                let mut readable = grants.readable_qualifiers(Subject::of(self.context), table, family);
                readable.retain(|qualifier| wanted.is_empty() || wanted.contains(qualifier));
                // No qualifiers would stand for all of them.
                if readable.is_empty() {
                    continue;
                }
                grounds.extend(readable.iter().map(|qualifier| Resource::column(table, family, qualifier)));
                readable
            };
            columns.push(Column { family: family.to_vec().into(), qualifiers });
        }
        if columns.is_empty() {
            return Err(self.deny(Actions::READ, &Resource::table(table)));
        }
        Ok(Some(Narrowed { columns, grounds: Grounds(Some(grounds.into())) }))
    }

    /// At each call, so that a revoke ends a scan. Its owner may close it all the same.
    pub fn check_scanner(self, Ownership { user, table, grounds }: &Ownership, only_closes: bool) -> Verdict {
        if *user != self.context.user {
            let cause = format!("Insufficient permissions: user '{}' is not the scanner's owner", self.context.user);
            return Err(self.refuse(RemoteError::new(ACCESS_DENIED, cause)));
        }
        match &grounds.0 {
            _ if only_closes => Ok(()),
            Some(parts) => parts.iter().try_for_each(|part| self.needs(Actions::READ, part)),
            None => self.needs(Actions::READ, &Resource::table(table)),
        }
    }

    pub fn check_pin(self, table: &TableName) -> Verdict {
        self.needs_somewhere(Actions::READ, table)
    }

    /// A family's delete marker has no qualifier, so it needs the whole family. A row's delete has one in each.
    pub fn check_write(self, Write { region, batch, conditions, .. }: &Write<'_>) -> Verdict {
        let table = &region.schema.name;
        conditions.iter().try_for_each(|condition| match condition {
            Condition { filter: None, family: Some(family), qualifier, .. } => {
                let column = Resource::column(table, family, qualifier.as_deref().unwrap_or_default());
                self.needs(Actions::READ, &column).and_then(|()| self.needs(Actions::WRITE, &column))
            }
            _ => self.needs(Actions::READ, &Resource::table(table)),
        })?;
        if self.has(Actions::WRITE, &Resource::table(table)) {
            return Ok(());
        }
        self.needs_somewhere(Actions::WRITE, table)?;
        let columns: BTreeSet<_> = batch.cells.iter().map(|cell| (cell.key.family, cell.key.qualifier)).collect();
        let mut columns = columns.into_iter().map(|(family, qualifier)| Resource::column(table, family, qualifier));
        columns.try_for_each(|column| self.needs(Actions::WRITE, &column))
    }

    fn table_of(self, region: &RegionSpecifier) -> Verdict<TableName> {
        Ok(match self.server.target(region)? {
            Target::Meta => TableName::meta(),
            Target::Region(region) => region.schema.name.clone(),
        })
    }

    fn has(self, any_of: Actions, resource: &Resource) -> bool {
        self.server.catalog.grants.actions(Subject::of(self.context), resource).has_any(any_of)
    }

    fn needs(self, any_of: Actions, resource: &Resource) -> Verdict {
        self.has(any_of, resource).then_some(()).ok_or_else(|| self.deny(any_of, resource))
    }

    /// On the table, or on any of its families or columns.
    fn needs_somewhere(self, any_of: Actions, table: &TableName) -> Verdict {
        let held = self.server.catalog.grants.actions_anywhere_in(Subject::of(self.context), table);
        held.has_any(any_of).then_some(()).ok_or_else(|| self.deny(any_of, &Resource::table(table)))
    }

    fn deny(self, any_of: Actions, resource: &Resource) -> RemoteError {
        self.refuse(resource.denial(&self.context.user, any_of))
    }

    fn refuse(self, refusal: RemoteError) -> RemoteError {
        audit::refusal(self.context, self.method, &refusal.message);
        refusal
    }
}
