//! The calls that the Master answers.

use std::time::Duration;

use actix::{Addr, Context, Handler, Message};
use bytes::Bytes;
use futures::FutureExt;
use howdah_protocol::hbase::cluster::{
    DrainRequest, HeartbeatRequest, LeaveRequest, RegisterRequest, SalvageRegionRequest,
};
use howdah_protocol::hbase::get_procedure_result_response::{Cause, Failure, State as Progress};
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::Answer;
use howdah_runtime::hbase_rpc::Router;
use howdah_table_model::{self as model, RegistryCall, Subject, route_registry};

use crate::access::Caller;
use crate::actor::{Master, Reply};
use crate::listing::Selection;
use crate::membership::Death;
use crate::permissions::About;
use crate::procedures::{Goal, Task};
use crate::state::{Phase, ProcedureId, State, Switch};
use crate::tables::Change;

/// How long a client that asks for a flush by name goes on polling for it.
const FLUSH_EXPECTED_MILLIS: i64 = 10 * 60 * 1000;
/// The longest that a poll is held, and a call whose client takes the reply to mean that the work is done.
const POLL_PATIENCE: Duration = Duration::from_secs(5);
const WORK_PATIENCE: Duration = Duration::from_secs(60);

/// Declares handlers, and with a name a function that routes their calls. Each first asks [`crate::access`].
macro_rules! handlers {
    ($route:ident; $($call:ty: |$master:ident, $incoming:pat_param, $context:ident| $reply:expr,)+) => {
        handlers!($($call: |$master, $incoming, $context| $reply,)+);

        fn $route(router: Router, master: &Addr<Master>) -> Router {
            router$(.actor::<$call, _>(master))+
        }
    };
    ($($call:ty: |$master:ident, $incoming:pat_param, $context:ident| $reply:expr,)+) => {
        $(impl Handler<Call<$call>> for Master {
            type Result = Reply<<$call as Rpc>::Reply>;

            fn handle(&mut self, call: Call<$call>, $context: &mut Context<Self>) -> Self::Result {
                if let Err(refusal) = self.authorize(&call) {
                    return Answer::now(Err(refusal));
                }
                let ($master, $incoming) = (self, call);
                $reply
            }
        })+
    };
}

/// The calls that [`Master::decide`] answers.
macro_rules! decided {
    ($($call:ty: |$request:pat_param, $state:pat_param, $now:pat_param| $decision:expr,)+) => {
        handlers!(route_decided; $($call: |master, Call { request: $request, .. }, context| {
            master.decide(context, |$state, $now| $decision)
        },)+);
    };
}

/// The calls whose replies depend on who asks.
macro_rules! listings {
    ($($call:ty: |$request:pat_param, $caller:ident| $listing:expr,)+) => {
        handlers!(route_listings; $($call: |master, Call { request: $request, context: call }, context| {
            master.decide(context, |state, _| {
                let $caller = Caller { state, who: Subject::of(&call) };
                $listing
            })
        },)+);
    };
}

/// The calls that start a procedure under a nonce, and answer with its id.
macro_rules! procedures {
    ($($call:ty: |$request:ident, $state:pat_param, $id:pat_param| $begin:expr,)+) => {
        handlers!(route_procedures; $($call: |master, Call { request: $request, .. }, context| {
            let nonce = ($request.nonce_group(), $request.nonce());
            master.decide(context, |state, now| Ok(ProcedureStarted { id: state.submit(nonce, now, |$state, $id| $begin)? }))
        },)+);
    };
}

/// The same for calls that have no nonce.
macro_rules! unnumbered {
    ($($call:ty: |$request:ident, $state:pat_param, $id:pat_param| $begin:expr,)+) => {
        handlers!(route_unnumbered; $($call: |master, Call { request: $request, .. }, context| {
            master.decide(context, |state, now| Ok(ProcedureStarted { id: state.submit((0, 0), now, |$state, $id| $begin)? }))
        },)+);
    };
}

/// The calls that are answered when their procedure is over.
macro_rules! awaited {
    ($($call:ty: |$request:ident, $state:pat_param, $id:pat_param| $begin:expr,)+) => {
        handlers!(route_awaited; $($call: |master, Call { request: $request, context: call }, context| {
            let submit = |state: &mut State, now| state.submit((0, 0), now, |$state, $id| $begin);
            let show = |state: &State, id| state.outcome(id).map(|()| Acknowledged {});
            master.await_state(context, (&call, WORK_PATIENCE), submit, is_over, show)
        },)+);
    };
}

procedures! {
    EnableTableRequest: |request, state, _| state.change_phase(&request.table, Phase::Disabled, Phase::Enabling),
    DisableTableRequest: |request, state, _| state.change_phase(&request.table, Phase::Enabled, Phase::Disabling),
    DeleteTableRequest: |request, state, _| state.change_phase(&request.table, Phase::Disabled, Phase::Deleting),
    TruncateTableRequest: |request, state, _| {
        let phase = if request.preserve_splits() { Phase::TruncatingInPlace } else { Phase::Truncating };
        state.change_phase(&request.table, Phase::Disabled, phase)
    },
    FlushTableRequest: |request, state, _| state.flush(&request.table, &request.families),
    ModifyTableRequest: |request, state, _| state.modify_owned(request),
    AddColumnRequest: |request, state, _| state.modify(&request.table, Change::AddFamily(request.family)),
    ModifyColumnRequest: |request, state, _| state.modify(&request.table, Change::ModifyFamily(request.family)),
    DeleteColumnRequest: |request, state, _| state.modify(&request.table, Change::DeleteFamily(request.family)),
    CreateNamespaceRequest: |request, state, _| state.create_namespace(request.namespace),
    ModifyNamespaceRequest: |request, state, _| state.modify_namespace(request.namespace),
    DeleteNamespaceRequest: |request, state, _| state.delete_namespace(&request.name),
    SplitRegionRequest: |request, state, id| state.split(&request.region, request.key, id),
    MergeRegionsRequest: |request, state, id| state.merge(&request.regions, id),
}

unnumbered! {
    AddPeerRequest: |request, state, id| state.add_peer(request, id),
    RemovePeerRequest: |request, state, _| state.remove_peer(&request.id),
    EnablePeerRequest: |request, state, _| state.switch_peer(&request.id, true),
    DisablePeerRequest: |request, state, _| state.switch_peer(&request.id, false),
    UpdatePeerConfigRequest: |request, state, _| state.update_peer(&request.id, request.config),
}

awaited! {
    MoveRegionRequest: |request, state, id| state.move_region(&request.region, request.destination, id),
    AssignRegionRequest: |request, state, id| state.reassign(&request.region, id),
    UnassignRegionRequest: |request, state, id| state.unassign(&request.region, id),
    DecommissionServersRequest: |request, state, _| state.decommission(&request),
}

decided! {
    LeaveRequest: |LeaveRequest { server }, state, _| {
        state.server(&server)?;
        state.expire_server(server.start_code, Death::Certain { successor: None });
        Ok(cluster::Done {})
    },
    ExecProcedureRequest: |ExecProcedureRequest { procedure }, state, now| {
        let lists = procedure.configuration.iter().filter(|pair| pair.key == "family");
        let families = Vec::from_iter(lists.flat_map(|pair| pair.value.split(',')).map(|it| Bytes::from(it.to_owned())));
        state.submit((0, 0), now, |state, _| state.flush(&flushed_table(&procedure)?.to_wire(), &families))?;
        Ok(ExecProcedureResponse { expected_millis: Some(FLUSH_EXPECTED_MILLIS) })
    },
    GetSchemaAlterStatusRequest: |request, state, _| state.alter_status(&request.table),
    GetNamespaceDescriptorRequest: |request, state, _| {
        Ok(GetNamespaceDescriptorResponse { namespace: state.namespace(&request.name)? })
    },
    ListNamespacesRequest: |_, state, _| {
        Ok(ListNamespacesResponse { names: state.record.namespaces.keys().cloned().collect() })
    },
    BalanceRequest: |request, state, _| Ok(state.balance(request)),
    SetBalancerRunningRequest: |request, state, _| Ok(SwitchPosition { on: state.turn(Switch::Balancer, request.on) }),
    IsBalancerEnabledRequest: |_, state, _| Ok(SwitchPosition { on: state.is_on(Switch::Balancer) }),
    SetSplitOrMergeEnabledRequest: |request, state, _| {
        let were_on = request.switches().map(|kind| state.turn(kind.into(), request.on)).collect();
        Ok(SetSplitOrMergeEnabledResponse { were_on })
    },
    IsSplitOrMergeEnabledRequest: |request, state, _| Ok(SwitchPosition { on: state.is_on(request.switch().into()) }),
    SwitchSnapshotCleanupRequest: |request, state, _| Ok(SwitchPosition { on: state.turn(Switch::SnapshotCleanup, request.on) }),
    IsSnapshotCleanupEnabledRequest: |_, state, _| Ok(SwitchPosition { on: state.is_on(Switch::SnapshotCleanup) }),
    RecommissionServerRequest: |request, state, now| {
        state.submit((0, 0), now, |state, id| state.recommission(request, id, now)).map(|_| Acknowledged {})
    },
    ClearDeadServersRequest: |request, state, _| Ok(ServerNames { servers: state.clear_dead_servers(request.servers) }),
    GetProceduresRequest: |_, state, _| Ok(GetProceduresResponse { procedures: state.list_procedures() }),
    ListPeersRequest: |request, state, _| Ok(ListPeersResponse { peers: state.list_peers(request.regex.as_deref())? }),
    GetPeerConfigRequest: |GetPeerConfigRequest { id }, state, _| {
        Ok(GetPeerConfigResponse { config: state.peer(&id)?.description.config.clone(), id })
    },
    IsPeerEnabledRequest: |request, state, _| {
        Ok(SwitchPosition { on: !state.peer(&request.id)?.description.state.is_disabled })
    },
    IsPeerDrainedRequest: |request, state, _| state.is_peer_drained(&request),
    SwitchPeerModificationRequest: |request, state, _| Ok(SwitchPosition { on: state.turn(Switch::PeerModification, request.on) }),
    IsPeerModificationEnabledRequest: |_, state, _| Ok(SwitchPosition { on: state.is_on(Switch::PeerModification) }),
    GetTableInventoryRequest: |_, state, _| Ok(state.inventory()),
    TableCompactionTimeRequest: |request, state, _| {
        Ok(state.last_major_compaction(&state.table(&model::TableName::from_wire(&request.table)?)?.regions))
    },
    RegionCompactionTimeRequest: |request, state, _| {
        Ok(state.last_major_compaction([state.find_region(&request.region)?]))
    },
    GetTableStateRequest: |request, state, _| {
        let found = state.table_state(&model::TableName::from_wire(&request.table)?)?;
        Ok(GetTableStateResponse { state: TableState { state: found.into() } })
    },
    SecurityCapabilitiesRequest: |_, state, _| Ok(SecurityCapabilitiesResponse { capabilities: state.capabilities() }),
}

listings! {
    GetTableDescriptorsRequest: |request, caller| {
        let (include_system, GetTableDescriptorsRequest { tables, regex, namespace, .. }) =
            (request.include_system(), request);
        caller.schemas(match tables.is_empty() {
            true => Selection::Matching { regex, namespace, include_system },
            false => Selection::Named(tables.iter().map(model::TableName::from_wire).collect::<Result<_, _>>()?),
        })
    },
    GetTableNamesRequest: |request, caller| {
        let include_system = request.include_system();
        caller.names(Selection::Matching { regex: request.regex, namespace: request.namespace, include_system })
    },
    ListTableDescriptorsByNamespaceRequest: |request, caller| caller.schemas(Selection::namespace(request.namespace)),
    ListTableNamesByNamespaceRequest: |request, caller| caller.names(Selection::namespace(request.namespace)),
    ListTableDescriptorsByStateRequest: |request, caller| caller.schemas(Selection::enabled(request.enabled)),
    ListTableNamesByStateRequest: |request, caller| caller.names(Selection::enabled(request.enabled)),
    ListNamespaceDescriptorsRequest: |_, caller| Ok(ListNamespaceDescriptorsResponse { namespaces: caller.namespaces()? }),
}

// Their routes are in `permissions`.
handlers! {
    About<GrantRequest>: |master, call, context| change_grants(master, context, &call, State::grant),
    About<RevokeRequest>: |master, call, context| change_grants(master, context, &call, State::revoke),
    About<GetUserPermissionsRequest>: |master, call, context| {
        master.decide(context, |state, _| Ok(GetUserPermissionsResponse { grants: state.list_grants(&call.request)? }))
    },
    About<HasUserPermissionsRequest>: |master, Call { request: about, context: call }, context| {
        master.decide(context, |state, _| {
            let subject = about.subject(state).filter(|it| *it.user != *call.user).unwrap_or(Subject::of(&call));
            Ok(HasUserPermissionsResponse { answers: state.has_permissions(subject, &about.request.permissions)? })
        })
    },
}

handlers! {
    route_others;
    RegisterRequest: |master, Call { request, context: call }, context| {
        master.decide(context, |state, now| state.register(request, &call, now))
    },
    CreateTableRequest: |master, Call { request, context: call }, context| {
        let nonce = (request.nonce_group(), request.nonce());
        let create = |state: &mut State, id| state.create_owned(request, &call.user, id);
        master.decide(context, |state, now| Ok(ProcedureStarted { id: state.submit(nonce, now, create)? }))
    },
    HeartbeatRequest: |master, call, context| Answer::now(master.heartbeat(call, context)),
    DrainRequest: |master, Call { request: DrainRequest { server }, context: call }, context| {
        let begin = |state: &mut State, _| {
            state.server(&server)?.draining.set(true);
            Ok(server.start_code)
        };
        let show = |state: &State, server| Ok(cluster::DrainResponse { drained: state.is_drained(server) });
        master.await_state(context, (&call, POLL_PATIENCE), begin, State::is_drained, show)
    },
    SalvageRegionRequest: |master, Call { request, context: call }, context| {
        let submit = |state: &mut State, now| state.submit((0, request.nonce), now, |it, id| it.salvage(&request.region, id));
        master.await_state(context, (&call, POLL_PATIENCE), submit, is_over, salvaged)
    },
    GetClusterStatusRequest: |master, Call { request, context: call }, context| {
        master.decide(context, |state, _| Ok(GetClusterStatusResponse { status: state.status(&request, call.arrived_on) }))
    },
    ListDecommissionedServersRequest: |master, Call { context: call, .. }, context| {
        let name = |server: &ServerName| model::reachable(server, call.arrived_on);
        master.decide(context, |state, _| Ok(ServerNames { servers: state.decommissioned().map(name).collect() }))
    },
    GetProcedureResultRequest: |master, call, context| {
        master.await_state(context, (&call.context, POLL_PATIENCE), |_, _| Ok(call.request.id), is_over, result)
    },
    IsProcedureDoneRequest: |master, call, context| {
        let find = |state: &mut State, _| {
            let table = flushed_table(&call.request.procedure)?;
            let flush = state.last_procedure(Goal::Flush, &table);
            flush.ok_or_else(|| exception::refusal(format!("no flush of {table} was asked for")))
        };
        let show = |state: &State, id| state.outcome(id).map(|()| IsProcedureDoneResponse { done: is_over(state, id) });
        master.await_state(context, (&call.context, POLL_PATIENCE), find, is_over, show)
    },
}

pub fn router(master: &Addr<Master>) -> Router {
    let running = |_: Call<IsMasterRunningRequest>| async { Ok(IsMasterRunningResponse { running: true }) };
    let routes = [route_procedures, route_unnumbered, route_awaited, route_decided, route_listings, route_others];
    let router = routes.iter().fold(Router::default().route(running), |router, route| route(router, master));
    route_registry!(route_to_directory(router, master))
}

/// Succeeds only once every RegionServer goes by the change. A client repeats the call until then, which is harmless.
fn change_grants<R>(
    master: &mut Master,
    context: &mut Context<Master>,
    call: &Call<About<R>>,
    change: fn(&mut State, &R) -> Result<Task, RemoteError>,
) -> Reply<Acknowledged> {
    let submit = |state: &mut State, now| state.submit((0, 0), now, |state, _| change(state, &call.request.request));
    let show = |state: &State, id| match is_over(state, id) {
        true => Ok(Acknowledged {}),
        false => {
            Err(RemoteError::new(exception::PLEASE_HOLD, "the change is stored, but has not reached every server"))
        }
    };
    master.await_state(context, (&call.context, WORK_PATIENCE), submit, is_over, show)
}

fn is_over(state: &State, id: ProcedureId) -> bool {
    state.progress(id) != Progress::Running
}

fn result(state: &State, id: ProcedureId) -> Result<GetProcedureResultResponse, RemoteError> {
    let failure = state.outcome(id).err().filter(|_| is_over(state, id)).map(|error| Failure {
        source: "Master".into(),
        cause: Cause { class: error.class.into(), message: error.message },
    });
    Ok(GetProcedureResultResponse { state: state.progress(id).into(), failure })
}

fn salvaged(state: &State, id: ProcedureId) -> Result<cluster::SalvageRegionResponse, RemoteError> {
    let lost = state.record.procedures.get(&id).map(|procedure| procedure.lost.clone()).unwrap_or_default();
    state.outcome(id).map(|()| cluster::SalvageRegionResponse { done: is_over(state, id), lost })
}

pub fn flushed_table(procedure: &NamedProcedure) -> Result<model::TableName, RemoteError> {
    if procedure.signature != FLUSH_PROCEDURE {
        return Err(exception::refusal(format!("the procedure {:?} is not served", procedure.signature)));
    }
    Ok(procedure.instance().parse()?)
}

impl From<Reshaping> for Switch {
    fn from(kind: Reshaping) -> Self {
        if kind == Reshaping::Split { Self::Split } else { Self::Merge }
    }
}

/// Any of the registry's calls.
struct Lookup<R>(Call<R>);

impl<R: Rpc> Message for Lookup<R> {
    type Result = Result<R::Reply, RemoteError>;
}

impl<R: RegistryCall> Handler<Lookup<R>> for Master {
    type Result = Result<R::Reply, RemoteError>;

    fn handle(&mut self, Lookup(call): Lookup<R>, _: &mut Context<Self>) -> Self::Result {
        Ok(R::answer(self.directory(), call.context.arrived_on))
    }
}

fn route_to_directory<R: RegistryCall<Reply: Body> + Body>(router: Router, master: &Addr<Master>) -> Router {
    let master = master.clone();
    router.route(move |call: Call<R>| master.send(Lookup(call)).map(|delivery| delivery?))
}
