//! The calls that the Master answers.

use actix::{Addr, Context, Handler, Message};
use bytes::Bytes;
use futures::FutureExt;
use howdah_protocol::hbase::cluster::{HeartbeatRequest, RegisterRequest};
use howdah_protocol::hbase::get_procedure_result_response::State as Progress;
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::Answer;
use howdah_runtime::hbase_rpc::Router;
use howdah_table_model::{self as model, RegistryCall, route_registry};

use crate::actor::{Master, Reply};
use crate::listing::Selection;
use crate::procedures::{Nonce, Order};
use crate::state::{Now, State};

/// How long a client that asks for a flush by name goes on polling for it.
const FLUSH_EXPECTED_MILLIS: i64 = 10 * 60 * 1000;

/// Declares the calls that [`Master::decide`] answers, and a function that routes them.
macro_rules! decided {
    ($($call:ty: |$request:pat_param, $state:pat_param, $now:pat_param| $decision:expr,)+) => {
        $(impl Handler<Call<$call>> for Master {
            type Result = Reply<<$call as Rpc>::Reply>;

            fn handle(&mut self, call: Call<$call>, context: &mut Context<Self>) -> Self::Result {
                let $request = call.request;
                self.decide(context, |$state, $now| $decision)
            }
        })+

        fn route_decided(master: &Addr<Master>) -> Router {
            Router::default()$(.actor::<$call, _>(master))+
        }
    };
}

decided! {
    RegisterRequest: |request, state, now| state.register(request, now),
    CreateTableRequest: |request, state, now| {
        let nonce = (request.nonce_group(), request.nonce());
        start(state, Order::Create { schema: request.schema, split_keys: request.split_keys }, nonce, now)
    },
    EnableTableRequest: |request, state, now| {
        start(state, Order::Enable(request.table.clone()), (request.nonce_group(), request.nonce()), now)
    },
    DisableTableRequest: |request, state, now| {
        start(state, Order::Disable(request.table.clone()), (request.nonce_group(), request.nonce()), now)
    },
    DeleteTableRequest: |request, state, now| {
        start(state, Order::Delete(request.table.clone()), (request.nonce_group(), request.nonce()), now)
    },
    FlushTableRequest: |request, state, now| {
        let nonce = (request.nonce_group(), request.nonce());
        start(state, Order::Flush { table: request.table, families: request.families }, nonce, now)
    },
    ExecProcedureRequest: |ExecProcedureRequest { procedure }, state, now| {
        let lists = procedure.configuration.iter().filter(|pair| pair.key == "family");
        let families = lists.flat_map(|pair| pair.value.split(',')).map(|name| Bytes::from(name.to_owned())).collect();
        state.submit(Order::Flush { table: flushed_table(&procedure)?.to_wire(), families }, (0, 0), now)?;
        Ok(ExecProcedureResponse { expected_millis: Some(FLUSH_EXPECTED_MILLIS) })
    },
    GetTableDescriptorsRequest: |request, state, _| {
        let (include_system, GetTableDescriptorsRequest { tables, regex, namespace, .. }) =
            (request.include_system(), request);
        state.schemas(match tables.is_empty() {
            true => Selection::Matching { regex, namespace, include_system },
            false => Selection::Named(tables.iter().map(model::TableName::from_wire).collect::<Result<_, _>>()?),
        })
    },
    GetTableNamesRequest: |request, state, _| {
        let include_system = request.include_system();
        state.names(Selection::Matching { regex: request.regex, namespace: request.namespace, include_system })
    },
    ListTableDescriptorsByNamespaceRequest: |request, state, _| state.schemas(Selection::namespace(request.namespace)),
    ListTableNamesByNamespaceRequest: |request, state, _| state.names(Selection::namespace(request.namespace)),
    ListTableDescriptorsByStateRequest: |request, state, _| state.schemas(Selection::enabled(request.enabled)),
    ListTableNamesByStateRequest: |request, state, _| state.names(Selection::enabled(request.enabled)),
    GetTableStateRequest: |request, state, _| {
        let name = model::TableName::from_wire(&request.table)?;
        let found = if name.is_meta() { table_state::State::Enabled } else { state.table(&name)?.wire_state() };
        Ok(GetTableStateResponse { state: TableState { state: found.into() } })
    },
}

pub fn router(master: &Addr<Master>) -> Router {
    let router = route_decided(master)
        .actor::<HeartbeatRequest, _>(master)
        .actor::<GetProcedureResultRequest, _>(master)
        .actor::<IsProcedureDoneRequest, _>(master)
        .route(|_: Call<IsMasterRunningRequest>| async { Ok(IsMasterRunningResponse { running: true }) });
    route_registry!(route_to_directory(router, master))
}

fn start(state: &mut State, order: Order, nonce: Nonce, now: Now) -> Result<ProcedureStarted, RemoteError> {
    Ok(ProcedureStarted { id: state.submit(order, nonce, now)? })
}

fn flushed_table(procedure: &NamedProcedure) -> Result<model::TableName, RemoteError> {
    if procedure.signature != FLUSH_PROCEDURE {
        return Err(exception::refusal(format!("the procedure {:?} is not served", procedure.signature)));
    }
    Ok(procedure.instance().parse()?)
}

/// A heartbeat does not wait for the file system: a lease must not depend on how long a save takes.
impl Handler<Call<HeartbeatRequest>> for Master {
    type Result = Reply<cluster::HeartbeatResponse>;

    fn handle(&mut self, call: Call<HeartbeatRequest>, context: &mut Context<Self>) -> Self::Result {
        let result = self.state.heartbeat(call.request, &call.context, self.now());
        if self.state.catalog_stale {
            self.advance(context);
        }
        Answer::now(result)
    }
}

impl Handler<Call<GetProcedureResultRequest>> for Master {
    type Result = Reply<GetProcedureResultResponse>;

    fn handle(&mut self, call: Call<GetProcedureResultRequest>, context: &mut Context<Self>) -> Self::Result {
        let show = |progress: Progress| GetProcedureResultResponse { state: progress.into(), failure: None };
        self.poll(context, &call.context, call.request.id, show)
    }
}

impl Handler<Call<IsProcedureDoneRequest>> for Master {
    type Result = Reply<IsProcedureDoneResponse>;

    fn handle(&mut self, call: Call<IsProcedureDoneRequest>, context: &mut Context<Self>) -> Self::Result {
        let find = |table| {
            self.state
                .last_flush(&table)
                .ok_or_else(|| exception::refusal(format!("no flush of {table} was asked for")))
        };
        match flushed_table(&call.request.procedure).and_then(find) {
            Ok(id) => self.poll(context, &call.context, id, |progress| IsProcedureDoneResponse {
                done: progress == Progress::Finished,
            }),
            Err(error) => Answer::now(Err(error)),
        }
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
        Ok(R::answer(&self.state.catalog.directory, call.context.arrived_on))
    }
}

fn route_to_directory<R: RegistryCall<Reply: Body> + Body>(router: Router, master: &Addr<Master>) -> Router {
    let master = master.clone();
    router.route(move |call: Call<R>| master.send(Lookup(call)).map(|delivery| delivery?))
}
