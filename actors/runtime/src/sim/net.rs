//! The simulated network: its hosts' ports, and the links between them.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::Chance;
use super::link::Link;
use super::pipe::pipe;
use crate::env::net::{Accepted, Acceptor};
use crate::{Listener, Stream};

const FIRST_FREE_PORT: u16 = 32_768;
const BACKLOG: usize = 4096;

/// A machine's number. The first has every address that is no other's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(pub u8);

impl Host {
    /// From the range that is set aside for documentation.
    pub fn ip(self) -> IpAddr {
        if self.0 == 0 { Ipv4Addr::LOCALHOST.into() } else { Ipv4Addr::new(192, 0, 2, self.0).into() }
    }

    fn resolve(self, ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) if ip.octets()[..3] == [192, 0, 2] => Self(ip.octets()[3]),
            _ if ip.is_loopback() => self,
            _ => Self(0),
        }
    }
}

pub struct SimNet {
    chance: Arc<Chance>,
    listeners: Mutex<BTreeMap<(Host, u16), mpsc::Sender<Stream>>>,
    links: Mutex<BTreeMap<(Host, Host), Arc<Link>>>,
    ports_given: AtomicU16,
}

impl SimNet {
    pub fn new(chance: Arc<Chance>) -> Arc<Self> {
        Arc::new(Self { chance, listeners: Mutex::default(), links: Mutex::default(), ports_given: AtomicU16::new(0) })
    }

    pub fn link(&self, from: Host, to: Host) -> Arc<Link> {
        self.links.lock().entry((from, to)).or_insert_with(|| Link::new(self.chance.clone())).clone()
    }

    fn free_port(&self) -> u16 {
        FIRST_FREE_PORT | self.ports_given.fetch_add(1, Ordering::Relaxed)
    }

    pub fn listen(&self, host: Host, mut address: SocketAddr) -> io::Result<Listener> {
        if address.port() == 0 {
            address.set_port(self.free_port());
        }
        let mut listeners = self.listeners.lock();
        if listeners.get(&(host, address.port())).is_some_and(|backlog| !backlog.is_closed()) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        let (backlog, arrivals) = mpsc::channel(BACKLOG);
        listeners.insert((host, address.port()), backlog);
        Ok(Listener::new(address, arrivals))
    }

    pub async fn connect(self: Arc<Self>, from: Host, address: String) -> io::Result<Stream> {
        let server: SocketAddr = address.replace("localhost", "127.0.0.1").parse().map_err(io::Error::other)?;
        let to = from.resolve(server.ip());
        let (out, back) = (self.link(from, to), self.link(to, from));
        tokio::time::sleep(out.delay()).await;
        for link in [&out, &back] {
            std::future::poll_fn(|context| link.poll_up(context)).await;
        }
        let client = SocketAddr::new(from.ip(), self.free_port());
        let (server_reader, client_writer) = pipe(&out, &back, (client.port(), server.port()));
        let (client_reader, server_writer) = pipe(&back, &out, (server.port(), client.port()));
        let accepted = Stream { reader: server_reader, writer: server_writer, local: server, peer: client };
        let listeners = self.listeners.lock();
        listeners
            .get(&(to, server.port()))
            .and_then(|backlog| backlog.try_send(accepted).ok())
            .ok_or(io::ErrorKind::ConnectionRefused)?;
        Ok(Stream { reader: client_reader, writer: client_writer, local: client, peer: server })
    }
}

impl Acceptor for mpsc::Receiver<Stream> {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<Accepted>> {
        Box::pin(async {
            let stream = self.recv().await.ok_or(io::ErrorKind::NotConnected)?;
            Ok(Box::new(move || Ok(stream)) as Accepted)
        })
    }
}
