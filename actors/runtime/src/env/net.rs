//! The network as a role sees it.

use std::io;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Env;
use super::connection_limiter::DescriptorLimit;
use super::disk::File;
use super::scope::describe_panic;

/// After a failed accept, most often for want of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Hadoop's `ipc.client.connect.timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long, and how much, a peer that is refused may go on sending.
const PARTING_TIMEOUT: Duration = Duration::from_secs(2);
const PARTING_BYTES: u64 = 1 << 20;

/// A connection, with Nagle's delay off and no buffering. Use it in the Env's tasks.
pub struct Stream {
    pub reader: Reader,
    pub writer: Writer,
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

impl Stream {
    /// Sends a last word. Closing with input unread would reset the connection, and the peer might never read it.
    pub async fn part_with(&mut self, env: &Env, farewell: &[u8]) {
        let parting = async {
            self.writer.write_all(farewell).await?;
            self.writer.shutdown().await?;
            tokio::io::copy(&mut (&mut self.reader).take(PARTING_BYTES), &mut tokio::io::sink()).await
        };
        let _ = env.timeout(PARTING_TIMEOUT, parting).await;
    }
}

pub type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;

/// Dropping it ends the peer's input.
pub type Writer = Box<dyn SocketWriter>;

pub trait SocketWriter: AsyncWrite + Send + Sync + Unpin {
    /// Sends `header` and then a range of a file, which need not pass through the process.
    fn send_file<'a>(
        &'a mut self,
        header: &'a [u8],
        file: &'a File,
        offset: u64,
        length: usize,
    ) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async move {
            let mut bytes = header.to_vec();
            bytes.resize(header.len() + length, 0);
            file.read_exact_at(&mut bytes[header.len()..], offset)?;
            self.write_all(&bytes).await
        })
    }
}

/// A connection that is not yet tied to a worker; calling it ties it to the caller's.
pub(crate) type Accepted = Box<dyn FnOnce() -> io::Result<Stream> + Send>;

pub(crate) trait Acceptor: Send + Sync {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<Accepted>>;
}

/// A bound port. Clients can connect at once, and are answered when it is given to [`Env::serve`].
pub struct Listener {
    pub(crate) address: SocketAddr,
    pub(crate) acceptor: Box<dyn Acceptor>,
    pub(crate) descriptors_each: usize,
}

impl Listener {
    pub(crate) fn new(address: SocketAddr, acceptor: impl Acceptor + 'static) -> Self {
        Self { address, acceptor: Box::new(acceptor), descriptors_each: 1 }
    }

    /// For connections that open files or sockets besides their own.
    pub fn taking_descriptors(self, descriptors_each: usize) -> Self {
        Self { descriptors_each, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Where the connections of a listener run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Beside the role's actors: best when each call goes to one of them.
    Home,
    /// Over all workers: best when a connection does its own work.
    Spread,
}

impl Env {
    /// Port 0 takes a free one.
    pub fn listen(&self, address: SocketAddr) -> io::Result<Listener> {
        self.0.world.listen(address)
    }

    /// Connects to `host:port`.
    pub async fn connect(&self, address: impl ToString) -> io::Result<Stream> {
        let (env, address) = (self.clone(), address.to_string());
        let address = self.0.aliases.get(&address).map_or(address, SocketAddr::to_string);
        let connecting = async move {
            let outcome = env.timeout(CONNECT_TIMEOUT, env.0.world.connect(address.clone())).await;
            outcome
                .unwrap_or_else(|late| Err(late.into()))
                .map_err(|error| io::Error::new(error.kind(), format!("cannot connect to {address}: {error}")))
        };
        match self.0.world.current_worker() {
            Some(_) => connecting.await,
            None => self.spawn(connecting).await?,
        }
    }

    /// Runs `handler` for each connection. An error or a panic in it ends that connection alone.
    pub fn serve<F: Future<Output = io::Result<()>> + Send + 'static>(
        &self,
        mut listener: Listener,
        placement: Placement,
        handler: impl Fn(Stream) -> F + Send + Sync + 'static,
    ) {
        let (env, handler) = (self.clone(), Arc::new(handler));
        let (address, (limiter, descriptors)) = (listener.address, self.0.world.connection_limiter());
        self.spawn_home(move || async move {
            loop {
                let accepted = match listener.acceptor.accept().await {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        log::warn!("cannot accept a connection on {address}: {error}");
                        env.sleep(ACCEPT_PAUSE).await;
                        continue;
                    }
                };
                let Some(permit) =
                    limiter.admit(&env, address, listener.descriptors_each, DescriptorLimit(descriptors)).await
                else {
                    continue;
                };
                let handler = handler.clone();
                let served = async move {
                    // Boxed, since each future that wraps another takes its room again, on the stack too.
                    match AssertUnwindSafe(async { Box::pin(handler(accepted()?)).await }).catch_unwind().await {
                        Ok(Ok(())) => {}
                        Ok(Err(error)) => log::debug!("a connection to {address} ended: {error}"),
                        Err(panic) => log::error!("a connection to {address} ended: {}", describe_panic(&*panic)),
                    }
                };
                let connection = permit.run(served);
                match placement {
                    Placement::Home => env.spawn(connection),
                    Placement::Spread => env.spawn_spread(connection),
                };
            }
        });
    }
}
