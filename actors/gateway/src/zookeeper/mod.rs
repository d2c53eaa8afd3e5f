//! A read-only ZooKeeper endpoint with the znodes by which HBase's clients find a cluster.
//!
//! ```text
//! /hbase/hbaseid    /hbase/master    /hbase/meta-region-server    /hbase/rs/<host>,<port>,<start code>
//! ```
//!
//! Writes are refused. A session holds only its watches, which a client sets again, so any client may resume any, also after a restart.
//!
//! It asks nobody who they are, on a secured cluster too: a client needs the servers' addresses to show its
//! credentials, and the cluster's id to choose its token.

mod watches;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::cluster::{Directory, GetDirectoryRequest};
use howdah_protocol::hbase::zookeeper::{
    Connect, Event, MAX_PACKET_BYTES, Operation, Read, Request, Status, Znode, encode_status,
};
use howdah_protocol::hbase::{ClusterIdZnode, ServerZnode};
use howdah_runtime::budget::Layer;
use howdah_runtime::security::sasl::MAX_MESSAGE_BYTES;
use howdah_runtime::wire::{Frame, FrameReader};
use howdah_runtime::{Env, Listener, Placement, SettingError, Settings, Stream, Writer, hbase_rpc};
use howdah_table_model::{host_and_port, meta_server, name_nameless, reachable};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use crate::public_answer::PublicAnswer;
use watches::{Seen, Watches};

/// A connection that is silent or unread for its session's timeout is closed. Clients ask for one within these bounds.
const MIN_SESSION_MILLIS: i32 = 4_000;
const MAX_SESSION_MILLIS: i32 = 600_000;
/// Well below the time after which a client gives up on the shortest session.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(1);
/// The servers must be known before the Master goes down, even if no client has asked lately.
const REFRESH_INTERVAL: Duration = Duration::from_secs(3);
/// How often a session's watches are compared with what is known.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Config {
    /// The `host:port` of the Master, and perhaps of RegionServers, to be asked in this order, before any that they
    /// name.
    pub sources: Vec<String>,
    /// The znode above the others.
    pub parent: String,
}

impl Config {
    pub fn from_settings(settings: &Settings, sources: Vec<String>) -> Result<Self, SettingError> {
        const PARENT: &str = "zookeeper.znode.parent";
        let parent = settings.text(PARENT).unwrap_or("/hbase");
        settings.require(PARENT, parent.starts_with('/') && !parent.ends_with('/'), "a path such as /hbase")?;
        Ok(Self { sources, parent: parent.into() })
    }
}

struct Endpoint {
    env: Env,
    config: Config,
    client: hbase_rpc::Client,
    /// Names the RegionServers to ask when the Master is down, and stands in while nobody answers.
    last_known: Mutex<Option<Directory>>,
    shown: PublicAnswer<Option<Directory>>,
}

/// Serves on `listener` until `env` is killed. Start it once the cluster is ready, and it knows the servers at once.
pub fn start(env: Env, config: Config, listener: Listener) {
    let client = hbase_rpc::Client::new(&env, "gateway");
    let (last_known, shown) = (Mutex::default(), PublicAnswer::new());
    let endpoint = Arc::new(Endpoint { env: env.clone(), config, client, last_known, shown });
    let watcher = endpoint.clone();
    env.spawn(async move {
        loop {
            drop(watcher.directory().await);
            watcher.env.sleep(REFRESH_INTERVAL).await;
        }
    });
    env.serve(listener, Placement::Home, move |stream| endpoint.clone().run_connection(stream));
}

impl Endpoint {
    async fn run_connection(self: Arc<Self>, Stream { reader, mut writer, local, .. }: Stream) -> io::Result<()> {
        let max_bytes = if self.env.guard().is_some() { MAX_MESSAGE_BYTES } else { MAX_PACKET_BYTES };
        let mut packets = FrameReader::new(reader, max_bytes);
        let Some(first) = self.receive(&mut packets, MIN_SESSION_MILLIS).await? else { return Ok(()) };
        let asked = Connect::decode(first).map_err(io::Error::other)?;
        let timeout_millis = asked.timeout_millis.clamp(MIN_SESSION_MILLIS, MAX_SESSION_MILLIS);
        let session = if asked.session == 0 { (self.env.random() >> 1) as i64 | 1 } else { asked.session };
        self.send(&mut writer, Connect { timeout_millis, session }.encode_grant(), timeout_millis).await?;
        let mut watches = Watches::default();
        loop {
            let mut next = pin!(self.receive(&mut packets, timeout_millis));
            let packet = loop {
                for (event, path) in self.fired(&mut watches, local) {
                    self.send(&mut writer, event.encode(&path), timeout_millis).await?;
                }
                tokio::select! {
                    biased;
                    packet = &mut next => break packet?,
                    () = self.env.sleep(WATCH_INTERVAL), if !watches.is_empty() => {}
                }
            };
            let Some(packet) = packet else { return Ok(()) };
            let Request { xid, operation } = Request::decode(packet).map_err(io::Error::other)?;
            let reply = match operation {
                Operation::Read { what, path, watch } => {
                    let directory = self.shown.get(&self.env, self.directory()).await;
                    // A lost connection is the one error after which every client tries again.
                    let directory =
                        directory.ok_or_else(|| io::Error::other("neither a Master nor a RegionServer answers"))?;
                    let node = znode(&directory, &self.config.parent, &path, local);
                    let reply = node
                        .as_ref()
                        .map_or_else(|| encode_status(xid, Status::NoNode), |it| it.encode_reply(xid, what));
                    if watch && !watches.add(&path, what, Seen::Node(node)) {
                        return Err(io::Error::other("a session has too many watches"));
                    }
                    reply
                }
                Operation::SetWatches(earlier) => {
                    let seen = |what| if what == Read::Exists { Seen::Node(None) } else { Seen::Before };
                    if !earlier.iter().all(|(what, path)| watches.add(path, *what, seen(*what))) {
                        return Err(io::Error::other("a session has too many watches"));
                    }
                    encode_status(xid, Status::Ok)
                }
                Operation::Ping => encode_status(xid, Status::Ok),
                Operation::Close => {
                    return self.send(&mut writer, encode_status(xid, Status::Ok), timeout_millis).await;
                }
                Operation::Other { .. } => encode_status(xid, Status::Unimplemented),
            };
            self.send(&mut writer, reply, timeout_millis).await?;
        }
    }

    fn fired(&self, watches: &mut Watches, local: SocketAddr) -> Vec<(Event, Vec<u8>)> {
        let known = self.last_known.lock();
        let fire = |directory| watches.take_fired(|path| znode(directory, &self.config.parent, path, local));
        known.as_ref().map(fire).unwrap_or_default()
    }

    async fn receive(&self, packets: &mut FrameReader, within_millis: i32) -> io::Result<Option<Bytes>> {
        let packet = packets.next_claimed(&self.env, Layer::Gateway, |_, length| length);
        let packet = self.env.timeout(Duration::from_millis(within_millis as u64), packet).await??;
        packet.map(|(packet, _)| packet.refusal.map_or(Ok(packet.bytes), |refusal| Err(refusal.into()))).transpose()
    }

    async fn send(&self, writer: &mut Writer, packet: Vec<u8>, within_millis: i32) -> io::Result<()> {
        let frame = Frame::default().tail(packet.into()).into_vec();
        self.env.timeout(Duration::from_millis(within_millis as u64), writer.write_all(&frame)).await?
    }

    async fn directory(&self) -> Option<Directory> {
        let known = self.last_known.lock().as_ref().map(|known| known.servers.clone()).unwrap_or_default();
        let learnt = known.iter().map(|server| host_and_port(server, Ipv4Addr::LOCALHOST.into()));
        for source in self.config.sources.iter().cloned().chain(learnt) {
            let mut answer = self.client.call(&source, &GetDirectoryRequest {}, SOURCE_TIMEOUT).await;
            answer.iter_mut().for_each(|directory| name_nameless(directory, &source));
            match answer {
                // A Master that has just started has yet to hear from the servers.
                Ok(directory) if directory.servers.is_empty() => _ = self.last_known.lock().get_or_insert(directory),
                Ok(directory) => return Some(self.last_known.lock().insert(directory).clone()),
                Err(error) => log::debug!("cannot ask {source} who is up: {error}"),
            }
        }
        self.last_known.lock().clone()
    }
}

fn znode(directory: &Directory, parent: &str, path: &[u8], arrived_on: SocketAddr) -> Option<Znode> {
    let naming = |server| Znode::holding(&ServerZnode { server, rpc_version: Some(0) });
    let fixed = [
        ("hbaseid", Some(Znode::holding(&ClusterIdZnode { cluster_id: directory.cluster_id.clone() }))),
        ("master", Some(naming(reachable(&directory.master, arrived_on)))),
        ("meta-region-server", meta_server(directory, arrived_on).map(naming)),
        ("rs", directory.servers.is_empty().then(Znode::default)),
    ];
    let servers = directory.servers.iter().map(|server| reachable(server, arrived_on));
    let servers = servers.map(|it| (format!("rs/{},{},{}", it.host, it.port, it.start_code), Some(Znode::default())));
    let leaves = fixed.into_iter().map(|(name, leaf)| (name.to_owned(), leaf)).chain(servers);
    let path = str::from_utf8(path).ok()?;
    let prefix = if path == "/" { path.into() } else { format!("{path}/") };
    let mut children = Vec::new();
    for (name, leaf) in leaves.filter(|(_, leaf)| leaf.is_some()) {
        let leaf_path = format!("{parent}/{name}");
        if leaf_path == path {
            return leaf;
        }
        children.extend(leaf_path.strip_prefix(&prefix).and_then(|below| below.split('/').next()).map(String::from));
    }
    children.dedup();
    (!children.is_empty()).then_some(Znode { data: Vec::new(), children })
}

#[cfg(test)]
mod tests {
    use bytes::{Buf, BufMut};
    use howdah_protocol::Call;
    use howdah_protocol::hbase::ServerName;
    use howdah_runtime::sim::Sim;

    use super::*;

    const GET_DATA: i32 = 4;
    const GET_CHILDREN: i32 = 8;

    struct Session(FrameReader, Writer);

    impl Session {
        /// Starts a Master that knows one nameless RegionServer, and a gateway; then connects to the gateway.
        async fn open(env: &Env, master: &Env) -> Self {
            let listen = |env: &Env| env.listen(([127, 0, 0, 1], 0).into()).unwrap();
            let (source, listener) = (listen(master), listen(env));
            let (config, address) =
                (Config::from_settings(&Settings::default(), vec![source.address().to_string()]), listener.address());
            // The server restarts after a minute.
            let (clock, began) = (env.clone(), env.now());
            let answer = move |_: Call<GetDirectoryRequest>| {
                let server =
                    ServerName { port: 16020, start_code: (clock.now() - began).as_secs() / 60, host: String::new() };
                async { Ok(Directory { servers: vec![server], ..Default::default() }) }
            };
            hbase_rpc::Router::default().route(answer).serve(master, source, Placement::Home);
            start(env.clone(), config.unwrap(), listener);
            let stream = env.connect(address).await.unwrap();
            let mut session = Self(FrameReader::new(stream.reader, 1024), stream.writer);
            let mut grant = session.exchange(vec![0; 28]).await;
            assert_eq!((grant.get_i32(), grant.get_i32()), (0, MIN_SESSION_MILLIS));
            assert_ne!(grant.get_i64(), 0);
            session
        }

        async fn exchange(&mut self, packet: Vec<u8>) -> Bytes {
            self.1.write_all(&Frame::default().tail(packet.into()).into_vec()).await.unwrap();
            self.0.next().await.unwrap().unwrap()
        }

        /// The status and the body.
        async fn ask(&mut self, opcode: i32, path: &str, watch: bool) -> (i32, Bytes) {
            let mut packet = [7, opcode, path.len() as i32].map(i32::to_be_bytes).concat();
            packet.put_slice(path.as_bytes());
            packet.put_u8(watch.into());
            let mut reply = self.exchange(packet).await;
            assert_eq!((reply.get_i32(), reply.get_i64()), (7, 0));
            (reply.get_i32(), reply)
        }
    }

    #[test]
    fn metas_server_is_named_by_the_address_the_client_used_even_while_the_master_is_down() {
        Sim::run(1, async |sim| {
            let master = sim.env().role("master");
            let mut session = Session::open(sim.env(), &master).await;
            let children = &b"\0\0\0\x04\0\0\0\x07hbaseid\0\0\0\x06master\0\0\0\x12meta-region-server\0\0\0\x02rs"[..];
            assert_eq!(session.ask(GET_CHILDREN, "/hbase", false).await, (0, children.into()));
            master.kill().await;
            let server = ServerName { host: "127.0.0.1".into(), port: 16020, start_code: 0 };
            let (status, body) = session.ask(GET_DATA, "/hbase/meta-region-server", false).await;
            assert_eq!(status, 0);
            assert!(body[4..].starts_with(&Znode::holding(&ServerZnode { server, rpc_version: Some(0) }).data));
        });
    }

    #[test]
    fn writes_and_unknown_paths_are_refused_on_a_session_that_lasts_until_it_falls_silent() {
        Sim::run(1, async |sim| {
            let mut session = Session::open(sim.env(), sim.env()).await;
            assert_eq!(session.ask(1, "/hbase/new", false).await.0, Status::Unimplemented as i32);
            assert_eq!(session.ask(GET_DATA, "/hbase/mast", false).await.0, Status::NoNode as i32);
            assert_eq!(session.ask(GET_CHILDREN, "/", false).await, (0, "\0\0\0\x01\0\0\0\x05hbase".into()));
            assert_eq!((session.0.next().await.unwrap(), sim.elapsed().as_secs()), (None, 4));
        });
    }

    #[test]
    fn a_watch_fires_once_when_what_it_saw_has_changed() {
        Sim::run(1, async |sim| {
            let mut session = Session::open(sim.env(), sim.env()).await;
            assert!(session.ask(GET_CHILDREN, "/hbase/rs", true).await.1.ends_with(b"127.0.0.1,16020,0"));
            assert_eq!(session.ask(GET_DATA, "/hbase/hbaseid", true).await.0, 0);
            let mut events = Vec::new();
            while sim.elapsed().as_secs() < 130 {
                sim.env().sleep(Duration::from_secs(2)).await;
                let mut packet = session.exchange([-2, 11].map(i32::to_be_bytes).concat()).await;
                while packet[..4] == (-1_i32).to_be_bytes() {
                    events.push((packet.to_vec(), sim.elapsed().as_secs() / 10));
                    packet = session.0.next().await.unwrap().unwrap();
                }
            }
            assert_eq!(events, [(Event::ChildrenChanged.encode(b"/hbase/rs"), 6)]);
        });
    }

    #[test]
    fn a_session_that_reads_no_reply_ends_at_its_timeout() {
        Sim::run(1, async |sim| {
            let mut session = Session::open(sim.env(), sim.env()).await;
            let pings = [8, -2, 11].map(i32::to_be_bytes).concat().repeat(1000);
            let pinging = async { while session.1.write_all(&pings).await.is_ok() {} };
            sim.env().timeout(Duration::from_secs(60), pinging).await.unwrap();
            assert!(sim.elapsed().as_secs() >= 4);
        });
    }
}
