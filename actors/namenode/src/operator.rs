//! The operator's calls that take several turns of the NameNode actor, so that other calls go on in between.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use actix::{Addr, Handler};
use howdah_protocol::hdfs::exception::ILLEGAL_ARGUMENT;
use howdah_protocol::hdfs::get_datanode_report::Selection;
use howdah_protocol::hdfs::{
    CorruptFileBlocks, DatanodeInfo, Empty, GetDatanodeReport, ListCorruptFileBlocks, RefreshNodes, SetExcluded,
};
use howdah_protocol::{Call, CallContext, RemoteError, Rpc};
use howdah_runtime::Env;
use howdah_runtime::ipc::Router;
use tokio::sync::Mutex;

use crate::datanodes::{Standing, set_decommissioned};
use crate::{Config, NameNode};

type Result<T> = std::result::Result<T, RemoteError>;

struct Service {
    env: Env,
    namenode: Addr<NameNode>,
    /// Held from the look at the nodes to the last reading, so that two callers cannot each count on the other's node.
    decommissioned: Mutex<PathBuf>,
}

/// `listCorruptFileBlocks` takes the place of the actor's own route, which answers for one slice.
pub fn route(router: Router, env: &Env, config: &Config, namenode: &Addr<NameNode>) -> Router {
    let decommissioned = Mutex::new(config.replicas.decommissioned.clone());
    let service = Arc::new(Service { env: env.clone(), namenode: namenode.clone(), decommissioned });
    let lister = service.clone();
    router.route(move |call| lister.clone().list_corrupt_file_blocks(call)).route(move |call| {
        // A task of its own, so that a caller who hangs up leaves no file that was written and not read.
        let work = service.env.spawn(service.clone().set_excluded(call));
        async { work.await.map_err(io::Error::from)? }
    })
}

impl Service {
    /// As the caller, whose privilege the actor checks.
    async fn ask<R: Rpc>(&self, context: &CallContext, request: R) -> Result<R::Reply>
    where
        NameNode: Handler<Call<R>> + actix::Actor<Context = actix::Context<NameNode>>,
    {
        self.namenode.send(Call { context: context.clone(), request }).await?
    }

    /// Clients take an empty page for the last, so this goes on until a slice has a file or the map has ended.
    async fn list_corrupt_file_blocks(
        self: Arc<Self>,
        Call { context, mut request }: Call<ListCorruptFileBlocks>,
    ) -> Result<CorruptFileBlocks> {
        loop {
            let reply = self.ask(&context, request.clone()).await?;
            if !reply.page.files.is_empty() || request.cookie.as_ref() == Some(&reply.page.cookie) {
                return Ok(reply);
            }
            request.cookie = Some(reply.page.cookie);
        }
    }

    async fn set_excluded(self: Arc<Self>, Call { context, request }: Call<SetExcluded>) -> Result<Empty> {
        let (file, SetExcluded { datanode_uuid: uuid, excluded }) = (self.decommissioned.lock().await, request);
        // If one of the operator's files cannot be read, nothing is changed.
        self.ask(&context, RefreshNodes {}).await?;
        let name = self.node(&context, &uuid).await?.id.link_name();
        let is_staying = |node: &DatanodeInfo| node.id.uuid != uuid && node.standing() == Standing::InService;
        if excluded && !self.nodes(&context, Selection::Live).await?.iter().any(is_staying) {
            let cause = format!("no other live DataNode is in service to take the blocks of {name}; start one first");
            return Err(RemoteError::io(cause));
        }
        let (disk, path, listed) = (self.env.disk(), file.clone(), uuid.clone());
        self.env.blocking(move || set_decommissioned(&*disk, &path, &listed, excluded)).await?;
        self.ask(&context, RefreshNodes {}).await?;
        if !excluded && self.node(&context, &uuid).await?.standing() != Standing::InService {
            let cause = format!("{name} is listed in the file of dfs.hosts.exclude; take it out there, and try again");
            return Err(RemoteError::io(cause));
        }
        log::info!(
            "{:?} {} the DataNode {name}",
            context.user,
            if excluded { "decommissions" } else { "recommissions" }
        );
        Ok(Empty {})
    }

    async fn nodes(&self, context: &CallContext, selection: Selection) -> Result<Vec<DatanodeInfo>> {
        Ok(self.ask(context, GetDatanodeReport { selection: selection.into() }).await?.nodes)
    }

    async fn node(&self, context: &CallContext, uuid: &str) -> Result<DatanodeInfo> {
        let found = self.nodes(context, Selection::All).await?.into_iter().find(|node| node.id.uuid == uuid);
        found.ok_or_else(|| RemoteError::new(ILLEGAL_ARGUMENT, format!("no DataNode has the UUID {uuid:?}")))
    }
}
