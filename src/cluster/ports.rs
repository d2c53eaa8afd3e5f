//! Which role listens where.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use howdah_runtime::{Env, Listener, Settings};
use parking_lot::Mutex;

use super::{ClusterError, Role};

/// A role, and which of its ports: only a DataNode has a second.
pub type Port = (Role, usize);

pub const NAMENODE_ADDRESS: &str = "dfs.namenode.rpc-address";
pub const NAMENODE_PORT: u16 = 8020;

/// Apache's ports, and the settings that move them. Further DataNodes and RegionServers take free ones.
const USUAL: [(Port, &str, u16); 6] = [
    ((Role::NameNode, 0), NAMENODE_ADDRESS, NAMENODE_PORT),
    ((Role::DataNode(0), 0), "dfs.datanode.address", 9866),
    ((Role::DataNode(0), 1), "dfs.datanode.ipc.address", 9867),
    ((Role::Master, 0), "hbase.master.port", 16000),
    ((Role::RegionServer(0), 0), "hbase.regionserver.port", 16020),
    ((Role::Gateway, 0), "hbase.zookeeper.property.clientPort", 2181),
];

pub struct Ports {
    addresses: BTreeMap<Port, SocketAddr>,
    /// Bound, and not yet given to their roles.
    listeners: Mutex<BTreeMap<Port, Listener>>,
}

impl Ports {
    /// Binds every port before any role starts, so that roles can be told of each other and a clash changes nothing.
    pub fn bind(env: &Env, roles: &[Role], ip: IpAddr, free: bool, settings: &Settings) -> Result<Self, ClusterError> {
        let mut listeners = BTreeMap::new();
        // Other processes know a lone NameNode by its address, so one that is given wins over a free one.
        let free = free && !(roles == [Role::NameNode] && settings.text(NAMENODE_ADDRESS).is_some());
        for port in roles.iter().copied().flat_map(ports_of) {
            let listener = match USUAL.iter().find(|(usual, ..)| *usual == port && !free) {
                None => listen(env, port.0, SocketAddr::new(ip, 0), "")?,
                Some(&(_, key, usual)) => {
                    let number = settings
                        .parse(key, usual, "a port, or HOST:PORT", |text| text.rsplit(':').next()?.parse().ok());
                    let advice = format!(". Stop what uses it, pass --free-ports, or set {key}");
                    listen(env, port.0, SocketAddr::new(ip, number.map_err(ClusterError::new)?), &advice)?
                }
            };
            listeners.insert(port, listener);
        }
        let addresses = listeners.iter().map(|(port, listener)| (*port, listener.address())).collect();
        Ok(Self { addresses, listeners: Mutex::new(listeners) })
    }

    /// The listener bound at the start, or after that a new one on the same address.
    pub fn listener(&self, env: &Env, port: Port) -> Result<Listener, ClusterError> {
        let bound = self.listeners.lock().remove(&port);
        bound.map_or_else(|| listen(env, port.0, self.addresses[&port], ""), Ok)
    }

    /// Where this machine reaches a role, if the cluster has it.
    pub fn address(&self, role: Role) -> Option<SocketAddr> {
        self.addresses(role).next()
    }

    pub fn addresses(&self, role: Role) -> impl Iterator<Item = SocketAddr> {
        ports_of(role).filter_map(|port| self.addresses.get(&port).copied()).map(|mut address| {
            if address.ip().is_unspecified() {
                address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
            }
            address
        })
    }
}

fn ports_of(role: Role) -> impl Iterator<Item = Port> {
    let count = match role {
        Role::Secondary => 0,
        Role::DataNode(_) => 2,
        _ => 1,
    };
    (0..count).map(move |which| (role, which))
}

fn listen(env: &Env, role: Role, address: SocketAddr, if_taken: &str) -> Result<Listener, ClusterError> {
    env.listen(address).map_err(|error| {
        let advice = if error.kind() == io::ErrorKind::AddrInUse { if_taken } else { "" };
        ClusterError::new(format_args!("{role} cannot listen on {address}: {error}{advice}"))
    })
}
