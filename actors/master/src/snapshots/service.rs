//! The calls about snapshots. The actor cannot wait for the file system, so each looks there first.

use std::sync::Arc;

use actix::Addr;
use howdah_protocol::hbase::cluster::CheckLinksRequest;
use howdah_protocol::hbase::exception::{
    SNAPSHOT_CREATION, SNAPSHOT_DOES_NOT_EXIST, SNAPSHOT_TTL_EXPIRED, TABLE_EXISTS, UNKNOWN_SNAPSHOT,
};
use howdah_protocol::hbase::get_procedure_result_response::State as Progress;
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, CallContext, RemoteError, Rpc, Rule};
use howdah_runtime::hbase_rpc::Router;
use howdah_runtime::wire::CallError;
use howdah_table_model::{self as model, INCOMING_SNAPSHOTS, Subject, check_snapshot_name, has_expired};
use tokio::sync::RwLock;

use super::decisions::PATIENCE_MILLIS;
use super::directory::ReadError;
use crate::access::{Caller, Checked};
use crate::actor::{Decide, Master};
use crate::state::{Now, State};
use crate::work::Worker;

type Result<T> = std::result::Result<T, RemoteError>;

pub struct SnapshotService {
    pub(super) worker: Arc<Worker>,
    master: Addr<Master>,
    /// A clone shares it from its first look at a snapshot until its links are recorded. A deletion has it alone.
    pub(super) readers: RwLock<()>,
}

/// A request that names a snapshot, with what the file system has of that.
pub struct OfSnapshot<R> {
    pub request: R,
    pub stored: Option<SnapshotDescription>,
}

impl<R: Rpc> Rpc for OfSnapshot<R> {
    type Reply = R::Reply;
    const SERVICE: &'static str = R::SERVICE;
    const METHOD: &'static str = R::METHOD;
    const RULE: Rule = R::RULE;
}

impl SnapshotService {
    pub fn new(worker: Arc<Worker>, master: Addr<Master>) -> Arc<Self> {
        Arc::new(Self { worker, master, readers: RwLock::default() })
    }

    pub fn route(self: &Arc<Self>, router: Router) -> Router {
        macro_rules! routes {
            ($($method:ident),+) => {
                router$(.route({
                    let service = self.clone();
                    move |call| service.clone().$method(call)
                }))+
            };
        }
        routes!(take, is_done, list, delete, restore)
    }

    async fn take(self: Arc<Self>, call: Call<SnapshotRequest>) -> Result<SnapshotResponse> {
        let is_stored = self.find(&call.request.snapshot.name).await?.is_some();
        self.decide(move |state, now| {
            state.authorize(&call)?;
            let Call { request, context } = call;
            let nonce = (request.nonce_group(), request.nonce());
            let id = state.begin_snapshot(request.snapshot, (&context.user, nonce), is_stored, now)?;
            Ok(SnapshotResponse {
                expected_millis: PATIENCE_MILLIS.cast_signed(),
                procedure: request.nonce.map(|_| id),
            })
        })
        .await
    }

    async fn is_done(self: Arc<Self>, call: Call<IsSnapshotDoneRequest>) -> Result<IsSnapshotDoneResponse> {
        let (name, mut failure) = (call.request.snapshot.unwrap_or_default().name, None);
        let sought = name.clone();
        if let Some((id, _)) = self.decide(move |state, _| Ok(state.last_snapshot(&sought))).await? {
            let result =
                self.master.send(Call { request: GetProcedureResultRequest { id }, context: call.context.clone() });
            let result = result.await??;
            if result.state() == Progress::Running {
                return Ok(IsSnapshotDoneResponse { done: Some(false), snapshot: None });
            }
            failure = result.failure.map(|failure| RemoteError::new(SNAPSHOT_CREATION, failure.cause.message));
        }
        let unknown = || RemoteError::new(UNKNOWN_SNAPSHOT, format!("no snapshot {name} has been taken, or is being"));
        let stored = self.find(&name).await?.ok_or_else(|| failure.unwrap_or_else(unknown))?;
        Ok(IsSnapshotDoneResponse { done: Some(true), snapshot: self.visible(vec![stored], call.context).await?.pop() })
    }

    async fn list(self: Arc<Self>, call: Call<GetCompletedSnapshotsRequest>) -> Result<GetCompletedSnapshotsResponse> {
        let all = self.worker.snapshots.descriptions().await.map_err(ReadError::from)?;
        Ok(GetCompletedSnapshotsResponse { snapshots: self.visible(all, call.context).await? })
    }

    async fn delete(self: Arc<Self>, call: Call<DeleteSnapshotRequest>) -> Result<Acknowledged> {
        let (_no_clone, name) = (self.readers.write().await, call.request.snapshot.name.clone());
        let (snapshot, sought) = (self.admit(call, &name).await?, name.clone());
        // A new Master would take it again.
        if let Some((_, true)) = self.decide(move |state, _| Ok(state.last_snapshot(&sought))).await? {
            return Err(RemoteError::new(exception::PLEASE_HOLD, format!("the snapshot {name} is being taken")));
        }
        // What an export into this cluster has left, if it was killed.
        let incoming = format!("{INCOMING_SNAPSHOTS}/{name}");
        match snapshot {
            Some(_) => self.remove(&name).await?,
            None if self.worker.fs.exists(&self.worker.snapshots.path(&incoming)).await.map_err(ReadError::from)? => {
                self.remove(&incoming).await?
            }
            None => return Err(missing(&name)),
        }
        Ok(Acknowledged {})
    }

    async fn restore(self: Arc<Self>, call: Call<RestoreSnapshotRequest>) -> Result<ProcedureStarted> {
        let (_no_deletion, request, context) = (self.readers.read().await, call.request.clone(), call.context.clone());
        let (name, table) = (&request.snapshot.name, request.snapshot.table().parse::<model::TableName>()?);
        let snapshot = self.admit(call, name).await?.ok_or_else(|| missing(name))?;
        if has_expired(&snapshot, self.worker.env.wall_millis()) {
            return Err(RemoteError::new(SNAPSHOT_TTL_EXPIRED, format!("the TTL of the snapshot {name} is over")));
        }
        let manifest = self.worker.snapshots.verified_manifest(&snapshot).await?;
        self.check_before_replacing(table.clone(), name, &manifest).await?;
        self.decide(move |state, now| {
            let call = Call { request: OfSnapshot { request, stored: Some(snapshot.clone()) }, context };
            let (request, user) = (&call.request.request, &call.context.user);
            let id = state.submit((request.nonce_group(), request.nonce()), now, |state, id| {
                // Again, because the rule depends on whether the table exists.
                state.authorize(&call)?;
                let is_clone = !state.record.tables.contains_key(&table);
                if request.only_clones() && !is_clone {
                    return Err(RemoteError::new(TABLE_EXISTS, table.as_str()));
                }
                let owner = is_clone.then(|| String::from(&**user));
                let task = state.with_owner(owner, |state| state.restore(table.clone(), manifest, id))?;
                if request.restores_grants() {
                    state.restore_grants(&table, &snapshot);
                }
                Ok(task)
            })?;
            Ok(ProcedureStarted { id })
        })
        .await
    }

    /// A restore gives up what the table has, so a server first shows that it can open what takes its place.
    async fn check_before_replacing(
        &self,
        table: model::TableName,
        name: &str,
        manifest: &SnapshotManifest,
    ) -> Result<()> {
        let server = self.decide(move |state, _| Ok(state.record.tables.get(&table).map(|_| state.any_server())));
        let Some(server) = server.await? else { return Ok(()) };
        let server = server.ok_or_else(|| RemoteError::new(exception::PLEASE_HOLD, "no RegionServer is up"))?;
        let paths = model::snapshot_files(manifest)?.into_iter().map(|file| file.link.path).collect();
        match self.worker.call_until_silent(&server.address, &CheckLinksRequest { to: server.to, paths }).await {
            Ok(_) => Ok(()),
            Err(CallError::Remote(error)) => Err(ReadError::Damaged(name.into(), error.message).into()),
            Err(error) => Err(RemoteError::new(exception::PLEASE_HOLD, error.to_string())),
        }
    }

    /// Gives the snapshot, if the caller may make this call about it.
    async fn admit<R: Rpc>(&self, Call { request, context }: Call<R>, name: &str) -> Result<Option<SnapshotDescription>>
    where
        OfSnapshot<R>: Checked,
    {
        let call = Call { request: OfSnapshot { request, stored: self.find(name).await? }, context };
        self.decide(move |state, _| state.authorize(&call).map(|()| call.request.stored)).await
    }

    async fn visible(
        &self,
        mut all: Vec<SnapshotDescription>,
        context: CallContext,
    ) -> Result<Vec<SnapshotDescription>> {
        self.decide(move |state, _| {
            all.retain(|snapshot| Caller { state, who: Subject::of(&context) }.may_manage(snapshot));
            Ok(all)
        })
        .await
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<SnapshotDescription>> {
        check_snapshot_name(name)?;
        Ok(self.worker.snapshots.description(name).await.map_err(ReadError::from)?)
    }

    pub(super) async fn remove(&self, name: &str) -> Result<()> {
        self.worker.lock.delete(&self.worker.snapshots.path(name)).await.map_err(ReadError::from)?;
        self.worker.has_garbage.set(true);
        Ok(())
    }

    /// The answer comes once all that the decision saw or did is saved.
    pub(super) async fn decide<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut State, Now) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.master.send(Decide(Box::new(decide))).await?
    }
}

fn missing(name: &str) -> RemoteError {
    RemoteError::new(SNAPSHOT_DOES_NOT_EXIST, format!("there is no snapshot {name}"))
}
