//! The transfer port, where blocks are written and read.

mod connection;
mod pipeline;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::io;
use std::sync::Arc;

use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::{OpReply, Status};
use howdah_runtime::{Env, Gauge, Listener, Placement, Stream};

use crate::Config;
use crate::storage::{ReplicaError, Store};
pub use connection::Connection;

/// What every connection shares.
struct Server {
    env: Env,
    config: Arc<Config>,
    store: Arc<Store>,
    connections: Gauge,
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

/// Only a failing disk is the operator's business.
fn log_replica_error(error: &ReplicaError) {
    log::log!(if matches!(error, ReplicaError::Disk(_)) { log::Level::Warn } else { log::Level::Debug }, "{error}");
}

/// Counts a connection for as long as it lives.
struct Counted<'a>(&'a Gauge);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// Returns the number of open connections, which is how a NameNode judges a DataNode's load.
pub fn serve(env: &Env, config: Arc<Config>, store: Arc<Store>, listener: Listener) -> Gauge {
    let connections = env.metrics().gauge("transfer_connections", "Open connections to the transfer port");
    let server = Arc::new(Server { env: env.clone(), config, store, connections: connections.clone() });
    env.serve(listener, Placement::Spread, move |stream| server.clone().converse(stream));
    connections
}

impl Server {
    async fn converse(self: Arc<Self>, stream: Stream) -> io::Result<()> {
        self.connections.inc();
        let _counted = Counted(&self.connections);
        let mut client = Connection::new(&self.env, stream, self.config.read_timeout, self.config.write_timeout);
        match self.serve_ops(&mut client).await {
            Ok(()) => Ok(()),
            Err(Failure::Connection(error)) => Err(error),
            Err(Failure::Refused(reply)) => {
                client.output.send_message(&*reply).await?;
                client.close_gently().await
            }
        }
    }

    /// Any number of reads, and at most one write.
    async fn serve_ops(&self, client: &mut Connection) -> Result<(), Failure> {
        let mut patience = self.config.read_timeout;
        while client.input.has_more(patience).await? {
            let op = client.input.op().await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => Failure::refused(Status::ErrorInvalid, error),
                _ => error.into(),
            });
            match op? {
                Op::Read(request) => self.read_block(client, request).await?,
                Op::Write(request) => return self.write_block(client, request).await,
                Op::Checksum(_) | Op::Transfer(_) => {
                    return Err(Failure::refused(Status::ErrorUnsupported, "op 85 is not served, nor is op 86"));
                }
                Op::Other(code) => {
                    return Err(Failure::refused(Status::ErrorUnsupported, format!("op {code} is not served")));
                }
            }
            patience = self.config.reuse_timeout;
        }
        Ok(())
    }

    /// Runs disk work on a replica.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, ReplicaError> + Send + 'static,
    ) -> Result<T, ReplicaError> {
        self.env.blocking(move || Ok(work())).await?
    }
}
