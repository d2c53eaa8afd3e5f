//! What a caller may ask of the Master. A call has no handler unless it has a line here.

use howdah_protocol::hbase::cluster::{
    DrainRequest, HeartbeatRequest, LeaveRequest, RegisterRequest, SalvageRegionRequest,
};
use howdah_protocol::hbase::exception::ACCESS_DENIED;
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, RemoteError, Rpc, rules};
use howdah_runtime::security::audit;
use howdah_table_model::{self as model, Actions, Resource, Subject};

use crate::calls::flushed_table;
use crate::permissions::{About, listed_resource};
use crate::snapshots::OfSnapshot;
use crate::state::State;

const ADMIN: Actions = Actions::ADMIN;
const ADMIN_OR_CREATE: Actions = Actions::ADMIN_OR_CREATE;

type Verdict = Result<(), RemoteError>;

pub trait Checked: Rpc {
    /// Not asked of a superuser.
    fn check(&self, caller: Caller<'_>) -> Verdict;
}

rules! {
    CreateTableRequest => |request, caller| {
        let table = model::TableName::from_wire(&request.schema.name)?;
        caller.needs(ADMIN_OR_CREATE, Resource::Namespace(table.namespace().into()))
    };
    EnableTableRequest, DisableTableRequest, DeleteTableRequest, TruncateTableRequest, FlushTableRequest,
    AddColumnRequest, ModifyColumnRequest, DeleteColumnRequest
        => |request, caller| caller.needs(ADMIN_OR_CREATE, table(&request.table)?);
    ModifyTableRequest => |request, caller| {
        // A new owner is granted everything, which CREATE alone must not lead to.
        let name = model::TableName::from_wire(&request.table)?;
        let is_handed_over = caller.state.new_owner(&name, &request.schema).is_some();
        caller.needs(if is_handed_over { ADMIN } else { ADMIN_OR_CREATE }, Resource::table(&name))
    };
    ExecProcedureRequest
        => |request, caller| caller.needs(ADMIN_OR_CREATE, Resource::table(&flushed_table(&request.procedure)?));
    GetTableDescriptorsRequest => |request, caller| request.tables.iter().try_for_each(|name| {
        let name = model::TableName::from_wire(name)?;
        caller.state.table_state(&name).map_or(Ok(()), |_| caller.needs(ADMIN_OR_CREATE, Resource::table(&name)))
    });

    MoveRegionRequest, AssignRegionRequest, UnassignRegionRequest, SalvageRegionRequest
        => |request, caller| caller.administers(&request.region);
    SplitRegionRequest
        => |request, caller| caller.administers(&model::RegionInfo::from_wire(&request.region)?.specifier());
    MergeRegionsRequest => |request, caller| request.regions.iter().try_for_each(|it| caller.administers(it));

    GetNamespaceDescriptorRequest => |request, caller| caller.needs(ADMIN, Resource::namespace(&request.name)?);
    CreateNamespaceRequest, ModifyNamespaceRequest, DeleteNamespaceRequest,
    BalanceRequest, SetBalancerRunningRequest, SetSplitOrMergeEnabledRequest, SwitchSnapshotCleanupRequest, GetTableInventoryRequest,
    AddPeerRequest, RemovePeerRequest, EnablePeerRequest, DisablePeerRequest, UpdatePeerConfigRequest,
    GetPeerConfigRequest, ListPeersRequest, IsPeerDrainedRequest, SwitchPeerModificationRequest,
    DecommissionServersRequest, RecommissionServerRequest, ListDecommissionedServersRequest, ClearDeadServersRequest,
    GetProceduresRequest
        => |_, caller| caller.needs(ADMIN, Resource::Global);

    SnapshotRequest => |request, caller| caller.needs(ADMIN, Resource::table(&request.snapshot.table().parse()?));
    OfSnapshot<DeleteSnapshotRequest>
        => |of, caller| if caller.owns(of.stored.as_ref()) { Ok(()) } else { caller.needs(ADMIN, Resource::Global) };
    OfSnapshot<RestoreSnapshotRequest> => |OfSnapshot { request, stored }, caller| {
        // Whoever makes a table of a snapshot can read it. So its owner may bring back only the table that it is of.
        let table: model::TableName = request.snapshot.table().parse()?;
        let own = stored.as_ref().filter(|it| caller.owns(Some(it)) && it.table().parse().as_ref() == Ok(&table));
        match (own, caller.state.record.tables.contains_key(&table)) {
            (None, _) => caller.needs(ADMIN, Resource::Global),
            (Some(_), true) => caller.needs(ADMIN, Resource::table(&table)),
            (Some(_), false) => caller.needs(ADMIN_OR_CREATE, Resource::Namespace(table.namespace().into())),
        }
    };

    About<GrantRequest>, About<RevokeRequest> => |about, caller| {
        caller.needs(ADMIN, Resource::from_wire(&about.request.grant.permission)?.0)?;
        match about.subject(caller.state) {
            Some(Subject { user, is_superuser: true, .. }) => {
                let cause = format!("user '{}' may not change the grants of the superuser '{user}'", caller.who.user);
                Err(RemoteError::new(ACCESS_DENIED, format!("Insufficient permissions: {cause}")))
            }
            _ => Ok(()),
        }
    };
    About<GetUserPermissionsRequest> => |about, caller| caller.needs(ADMIN, listed_resource(&about.request)?);
    About<HasUserPermissionsRequest> => |About { request, .. }, caller| {
        let is_about_another = request.user.as_ref().is_some_and(|user| user != caller.who.user);
        let mut asked = request.permissions.iter().filter(|_| is_about_another);
        asked.try_for_each(|permission| caller.needs(ADMIN, Resource::from_wire(permission)?.0))
    };

    // Their replies have only what the `may_` methods below let through.
    GetTableNamesRequest, ListTableNamesByNamespaceRequest, ListTableNamesByStateRequest,
    ListTableDescriptorsByNamespaceRequest, ListTableDescriptorsByStateRequest, ListNamespaceDescriptorsRequest
        => |_, _| Ok(());
    // Any user may see how the cluster is doing, as on Apache. `hbase:meta` shows most of it anyway.
    GetClusterStatusRequest, GetTableStateRequest, GetSchemaAlterStatusRequest, ListNamespacesRequest,
    GetProcedureResultRequest, IsProcedureDoneRequest, IsBalancerEnabledRequest, IsSplitOrMergeEnabledRequest,
    TableCompactionTimeRequest, RegionCompactionTimeRequest, SecurityCapabilitiesRequest,
    IsSnapshotCleanupEnabledRequest, IsPeerEnabledRequest, IsPeerModificationEnabledRequest
        => |_, _| Ok(());
    // The port lets only servers call these, and they are superusers.
    RegisterRequest, HeartbeatRequest, DrainRequest, LeaveRequest
        => |_, caller| Err(Resource::Global.denial(caller.who.user, ADMIN));
}

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub state: &'a State,
    pub who: Subject<'a>,
}

impl State {
    pub fn authorize<R: Checked>(&self, Call { request, context }: &Call<R>) -> Verdict {
        let who = Subject::of(context);
        let verdict = if who.is_superuser { Ok(()) } else { request.check(Caller { state: self, who }) };
        verdict.inspect_err(|refusal| audit::refusal(context, R::METHOD, &refusal.message))
    }
}

impl Caller<'_> {
    pub fn may_list(self, table: &model::TableName) -> bool {
        self.state.record.permissions.actions_anywhere_in(self.who, table) != Actions::NONE
    }

    pub fn may_describe(self, table: &model::TableName) -> bool {
        self.has(ADMIN_OR_CREATE, &Resource::table(table))
    }

    pub fn may_describe_namespace(self, name: &str) -> bool {
        self.has(ADMIN, &Resource::Namespace(name.into()))
    }

    pub fn may_manage(self, snapshot: &SnapshotDescription) -> bool {
        self.owns(Some(snapshot)) || self.has(ADMIN, &Resource::Global)
    }

    fn owns(self, snapshot: Option<&SnapshotDescription>) -> bool {
        snapshot.is_some_and(|snapshot| snapshot.owner.as_deref() == Some(self.who.user))
    }

    fn has(self, any_of: Actions, resource: &Resource) -> bool {
        self.state.record.permissions.actions(self.who, resource).has_any(any_of)
    }

    fn needs(self, any_of: Actions, resource: Resource) -> Verdict {
        self.has(any_of, &resource).then_some(()).ok_or_else(|| resource.denial(self.who.user, any_of))
    }

    /// By the region that is found, and not by the table that its name claims.
    fn administers(self, region: &RegionSpecifier) -> Verdict {
        self.needs(ADMIN, Resource::table(self.state.find_region(region)?.info.table()))
    }
}

fn table(name: &TableName) -> Result<Resource, RemoteError> {
    Ok(Resource::table(&model::TableName::from_wire(name)?))
}
