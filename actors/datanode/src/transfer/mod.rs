//! The transfer port, where blocks are written, read and copied.

mod activity;
mod admission;
#[cfg(test)]
mod append_tests;
mod connection;
mod copy;
#[cfg(test)]
mod copy_tests;
mod mend;
mod pipeline;
mod read;
mod short_circuit;
#[cfg(test)]
mod tests;
mod write;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::op_header::Base;
use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::{BlockChecksum, OpHeader, OpReply, PoolBlock, Status, block_checksum_options};
use howdah_runtime::security::{Caller, Denied, audit};
use howdah_runtime::{ConnectionSlot, Counter, Env, Listener, Placement, Stream, Watched};
use tokio::sync::Semaphore;

use crate::Config;
use crate::storage::{Replica, ReplicaError, Store};
use activity::ActiveCount;
pub use connection::Connection;

/// What every connection shares.
pub struct Server {
    env: Env,
    config: Arc<Config>,
    store: Arc<Store>,
    /// Those that are open, which is how a NameNode judges a DataNode's load.
    pub connections: ActiveCount,
    /// Those that NameNodes have ordered, whether they run or wait for one of the `copy_permits`. A NameNode
    /// that is told of none takes the copies that it has ordered for failed, and orders them again.
    pub copies: ActiveCount,
    copy_permits: Semaphore,
    /// How often the writers were told to leave.
    evictions: Watched<u64>,
    recent_writers: admission::RecentWriters,
    short_circuit_reads: Counter,
}

/// Why an op ended early.
enum Failure {
    /// It has not begun, and the client is told why.
    Refused(Box<OpReply>),
    Connection(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Connection(error)
    }
}

impl From<ReplicaError> for Failure {
    fn from(error: ReplicaError) -> Self {
        log_replica_error(&error);
        let status = if matches!(error, ReplicaError::Exists(_)) { Status::ErrorExists } else { Status::Error };
        Self::refused(status, error)
    }
}

impl Failure {
    fn refused(status: Status, cause: impl ToString) -> Self {
        Self::Refused(OpReply::failure(status, cause.to_string()).into())
    }
}

/// For an op that this DataNode asks of another.
pub fn own_header(env: &Env, block: PoolBlock, mode: Mode, client: &str) -> OpHeader {
    let token = env.guard().map(|guard| guard.block_token(&block, mode));
    OpHeader::new(block, token.unwrap_or_default(), client)
}

/// Only a failing disk is the operator's business.
fn log_replica_error(error: &ReplicaError) {
    log::log!(if matches!(error, ReplicaError::Disk(_)) { log::Level::Warn } else { log::Level::Debug }, "{error}");
}

pub fn serve(env: &Env, config: Arc<Config>, store: Arc<Store>, listener: Listener) -> Arc<Server> {
    let count = |name, help| ActiveCount::new(env.metrics().gauge(name, help));
    let server = Arc::new(Server {
        env: env.clone(),
        config,
        store,
        connections: count("transfer_connections", "Open connections to the transfer port"),
        copies: count("transfer_copies", "Copies of blocks that a NameNode ordered and are not done"),
        copy_permits: Semaphore::new(copy::CONCURRENT_COPIES),
        evictions: Watched::default(),
        recent_writers: admission::RecentWriters::default(),
        short_circuit_reads: env.metrics().counter("short_circuit_reads", "Reads of blocks that took no socket"),
    });
    for namenode in &server.config.namenodes {
        env.offer_replicas(namenode, server.store.uuid(), Arc::<Server>::downgrade(&server));
    }
    let serving = server.clone();
    env.serve(listener.taking_descriptors(admission::MOST_DESCRIPTORS), Placement::Spread, move |stream| {
        serving.clone().run_connection(stream)
    });
    server
}

impl Server {
    /// Hangs up on every client that is writing. Each rebuilds its pipeline without this node.
    pub fn evict_writers(&self) {
        self.evictions.update(|count| *count += 1);
    }

    async fn run_connection(self: Arc<Self>, stream: Stream) -> io::Result<()> {
        let _counted = self.connections.enter();
        let Some(guard) = self.env.guard() else { return self.serve_client(stream).await };
        let (stream, caller) = Box::pin(guard.accept_transfer(stream)).await?;
        guard.serve(&caller, self.serve_client(stream)).await
    }

    async fn serve_client(&self, stream: Stream) -> io::Result<()> {
        let peer = stream.peer;
        let mut client = Connection::new(&self.env, stream, self.config.read_timeout, self.config.write_timeout);
        match self.serve_ops(&mut client, peer).await {
            Ok(()) => Ok(()),
            Err(Failure::Connection(error)) => Err(error),
            Err(Failure::Refused(reply)) => {
                client.output.send_message(&*reply).await?;
                client.close_gently().await
            }
        }
    }

    /// Any number of reads, and at most one other op.
    async fn serve_ops(&self, client: &mut Connection, peer: SocketAddr) -> Result<(), Failure> {
        let mut idle_timeout = self.config.read_timeout;
        while client.input.has_more(idle_timeout).await? {
            let op = client.input.op().await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => Failure::refused(Status::ErrorInvalid, error),
                _ => error.into(),
            });
            let op = op?;
            self.check_token(&op, peer).await?;
            match op {
                Op::Read(request) => self.read_block(client, request).await?,
                Op::Write(request) => {
                    self.recent_writers.admit(&request).map_err(|cause| Failure::refused(Status::Error, cause))?;
                    let writer = request.header.client.clone();
                    return self.write_block(client, request).await.map(|()| self.recent_writers.note(writer));
                }
                Op::Checksum(request) => return self.checksum_block(client, request).await,
                Op::Transfer(request) => {
                    ConnectionSlot::current().set_busy(true);
                    return self.transfer_block(client, request).await;
                }
                Op::Other(code) => {
                    return Err(Failure::refused(Status::ErrorUnsupported, format!("op {code} is not served")));
                }
            }
            idle_timeout = self.config.reuse_timeout;
        }
        Ok(())
    }

    async fn check_token(&self, op: &Op, peer: SocketAddr) -> Result<(), Failure> {
        let Some(guard) = self.env.guard() else { return Ok(()) };
        let (base @ Base { block, .. }, mode) = match op {
            Op::Read(request) => (&request.header.base, Mode::Read),
            Op::Checksum(request) => (&request.header, Mode::Read),
            Op::Write(request) => (&request.header.base, Mode::Write),
            Op::Transfer(request) => (&request.header.base, Mode::Copy),
            Op::Other(_) => return Ok(()),
        };
        guard.check_block_token(base, mode).await.map_err(|Denied(cause)| {
            audit::refusal(&Caller::nobody().context(peer), &format!("{} {block}", mode.as_str_name()), &cause);
            Failure::refused(Status::ErrorAccessToken, cause)
        })
    }

    async fn checksum_block(&self, client: &mut Connection, request: BlockChecksum) -> Result<(), Failure> {
        let (block, options) = (request.header.block, request.options.unwrap_or_default());
        let kind = options.kind.map_or(Ok(block_checksum_options::Kind::Md5OfCrcs), TryFrom::try_from);
        let Some(kind) = kind.ok().filter(|_| !(1..block.length()).contains(&options.stripe_length())) else {
            return Err(Failure::refused(Status::ErrorUnsupported, format!("{options:?} is not served")));
        };
        let replica = self.store.replica(&block)?;
        replica.status_since(block.generation)?;
        let checksum = self.reading(&replica, move |replica| replica.digest(kind, block.length())).await?;
        Ok(client.output.send_message(&OpReply { checksum: Some(checksum), ..OpReply::success() }).await?)
    }

    /// Like [`Server::on_disk`]. A replica that the disk does not give up is suspect.
    async fn reading<T: Send + 'static>(
        &self,
        replica: &Arc<Replica>,
        read: impl FnOnce(&Arc<Replica>) -> Result<T, ReplicaError> + Send + 'static,
    ) -> Result<T, ReplicaError> {
        let held = replica.clone();
        let outcome = self.on_disk(move || read(&held)).await;
        if let Err(ReplicaError::Disk(_)) = outcome {
            replica.suspect();
        }
        outcome
    }

    /// Runs disk work on a replica.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, ReplicaError> + Send + 'static,
    ) -> Result<T, ReplicaError> {
        self.env.blocking(move || Ok(work())).await?
    }
}
