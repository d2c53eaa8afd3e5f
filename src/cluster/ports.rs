//! Which role listens where, and which address clients are told.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use howdah_dfs_client::addresses;
use howdah_protocol::hdfs::is_host_name;
use howdah_runtime::security::Service;
use howdah_runtime::{Env, Listener, Settings};
use parking_lot::Mutex;

use super::{ClusterError, Role};

const NAMENODE_ADDRESS: &str = "dfs.namenode.rpc-address";
pub const NAMENODE_PORT: u16 = 8020;
pub const MASTER_PORT: (&str, u16) = ("hbase.master.port", 16000);

/// In the order in which a process names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    NameNode(usize),
    Transfer(usize),
    DataNodeIpc(usize),
    RegionServer(usize),
    /// A process has one, whose usual number is that of its first role.
    Http(Role),
    ZooKeeper,
    Master(usize),
    Thrift,
    Rest,
}

impl Port {
    pub fn all_of(role: Role) -> Vec<Self> {
        match role {
            Role::NameNode => vec![Self::NameNode(0)],
            Role::NameNodePeer(number) => vec![Self::NameNode(number)],
            Role::Secondary => Vec::new(),
            Role::DataNode(number) => vec![Self::Transfer(number), Self::DataNodeIpc(number)],
            Role::Master => vec![Self::Master(0)],
            Role::MasterPeer(number) => vec![Self::Master(number)],
            Role::RegionServer(number) => vec![Self::RegionServer(number)],
            Role::Gateway => vec![Self::ZooKeeper, Self::Thrift, Self::Rest],
        }
    }

    /// ZooKeeper's port only tells where the cluster is, and has no guard.
    pub fn service(self) -> Option<Service> {
        Some(match self {
            Self::NameNode(_) => Service::NameNode,
            Self::Transfer(_) | Self::DataNodeIpc(_) => Service::DataNode,
            Self::RegionServer(_) => Service::RegionServer,
            Self::Http(_) => Service::Http,
            Self::ZooKeeper => return None,
            Self::Master(_) => Service::Master,
            Self::Thrift => Service::Thrift,
            Self::Rest => Service::Rest,
        })
    }

    /// Its key in the ready file, and what comes before its address there.
    pub fn key_and_scheme(self) -> (&'static str, &'static str) {
        match self {
            Self::NameNode(_) => ("hdfs", "hdfs://"),
            Self::Transfer(_) => ("datanode", ""),
            Self::DataNodeIpc(_) => ("datanode_ipc", ""),
            Self::RegionServer(_) => ("regionserver", ""),
            Self::Http(_) => ("http", "http://"),
            Self::ZooKeeper => ("zookeeper", ""),
            Self::Master(_) => ("hbase", ""),
            Self::Thrift => ("thrift", ""),
            Self::Rest => ("rest", "http://"),
        }
    }

    /// Its name among the markers. Clients ask anew for the ports of DataNodes and RegionServers.
    fn kept_as(self) -> Option<String> {
        match self {
            Self::Transfer(_) | Self::DataNodeIpc(_) | Self::RegionServer(_) => None,
            Self::NameNode(number @ 1..) | Self::Master(number @ 1..) => {
                Some(format!("{}-{number}", self.key_and_scheme().0))
            }
            _ => Some(self.key_and_scheme().0.into()),
        }
    }

    /// The setting that moves it, and Apache's number.
    fn usual(self) -> (&'static str, u16) {
        match self {
            Self::NameNode(_) => (NAMENODE_ADDRESS, NAMENODE_PORT),
            Self::Transfer(_) => ("dfs.datanode.address", 9866),
            Self::DataNodeIpc(_) => ("dfs.datanode.ipc.address", 9867),
            Self::RegionServer(_) => ("hbase.regionserver.port", 16020),
            Self::Http(Role::NameNode | Role::NameNodePeer(_)) => ("dfs.namenode.http-address", 9870),
            Self::Http(Role::Secondary) => ("dfs.namenode.secondary.http-address", 9868),
            Self::Http(Role::DataNode(_)) => ("dfs.datanode.http.address", 9864),
            Self::Http(Role::Master | Role::MasterPeer(_)) => ("hbase.master.info.port", 16010),
            Self::Http(Role::RegionServer(_)) => ("hbase.regionserver.info.port", 16030),
            Self::Http(Role::Gateway) => ("httpfs.http.port", 14000),
            Self::ZooKeeper => ("hbase.zookeeper.property.clientPort", 2181),
            Self::Master(_) => MASTER_PORT,
            Self::Thrift => ("hbase.regionserver.thrift.port", 9090),
            Self::Rest => ("hbase.rest.port", 8080),
        }
    }

    pub fn setting(self) -> &'static str {
        self.usual().0
    }

    /// Whether the settings name it. Most site files give the NameNode's port in `fs.defaultFS` alone.
    fn is_named(self, settings: &Settings) -> bool {
        settings.text(self.usual().0).is_some()
            || (self == Self::NameNode(0) && addresses::of_servers(settings) != Ok(None))
    }

    /// Further servers of a kind take ports that can be foreseen, so that a container can publish them.
    pub fn configured(self, settings: &Settings) -> Result<u16, ClusterError> {
        let (key, usual) = self.usual();
        let named =
            addresses::of_servers(settings).ok().flatten().filter(|it| self == Self::NameNode(0) && !it.contains(','));
        if let Some(port) = named.and_then(|address| address.rsplit(':').next()?.parse().ok())
            // To Hadoop this would be a host's name.
            && settings.text(key).is_none_or(|text| text.parse::<u64>().is_err())
        {
            return Ok(port);
        }
        let offset = match self {
            Self::Transfer(number) | Self::DataNodeIpc(number) => 10 * number as u16,
            Self::NameNode(number) | Self::Master(number) | Self::RegionServer(number) => number as u16,
            _ => 0,
        };
        let port = |text: &str| match text.rsplit(':').next()?.parse::<u16>().ok()? {
            0 => Some(0),
            first => first.checked_add(offset),
        };
        settings.parse(key, usual + offset, "a port, or HOST:PORT", port).map_err(ClusterError::new)
    }
}

/// How a process is to listen, and what it tells clients.
#[derive(Clone, Debug)]
pub struct Addressing {
    pub listen: IpAddr,
    pub free_ports: bool,
    /// A named port wins over a free one, and a free one is kept from start to start.
    pub is_steady: bool,
    pub advertised_host: Option<String>,
    /// By the port that is listened on.
    pub advertised_ports: BTreeMap<u16, u16>,
}

pub struct Ports {
    addressing: Addressing,
    addresses: BTreeMap<Port, SocketAddr>,
    /// Bound, and not yet given to their roles.
    listeners: Mutex<BTreeMap<Port, Listener>>,
}

impl Ports {
    /// Binds every port before any role starts, so that roles can be told of each other and a clash changes nothing.
    /// `kept` has the steady ports of the last start, and gets those of this one.
    pub fn bind(
        env: &Env,
        ports: &[Port],
        addressing: Addressing,
        settings: &Settings,
        kept: &mut BTreeMap<String, u16>,
    ) -> Result<Self, ClusterError> {
        let (mut listeners, mut free) = (BTreeMap::new(), Vec::new());
        for &port in ports {
            let (key, _) = port.usual();
            // Other processes know a lone NameNode or Master by its address, so one that is given wins over a free one.
            let is_known = matches!(ports, [Port::NameNode(0) | Port::Master(0), Port::Http(_)] if ports[0] == port);
            // It must not pass for one of several NameNodes that share a file system.
            if is_known
                && port == Port::NameNode(0)
                && settings.text(key).is_none()
                && let Some(all) =
                    addresses::of_servers(settings).map_err(ClusterError::new)?.filter(|it| it.contains(','))
            {
                return Err(ClusterError::new(format_args!("the settings name several NameNodes: give --peers {all}")));
            }
            let address = match port {
                // HBase's way to turn its pages off. A process needs its HTTP port, but nobody else need reach it.
                Port::Http(_) if settings.text(key) == Some("-1") => SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 0),
                _ if addressing.free_ports && !((is_known || addressing.is_steady) && port.is_named(settings)) => {
                    free.push((port, port.kept_as().filter(|_| addressing.is_steady)));
                    continue;
                }
                _ => SocketAddr::new(addressing.listen, port.configured(settings)?),
            };
            let or_free = if addressing.free_ports { "" } else { " pass --free-ports," };
            let advice = format!(". Stop what uses it,{or_free} or set {key}");
            listeners.insert(port, listen(env, port, address, &advice)?);
        }
        // The kept ones come first, or the system could hand one of them out for another port.
        free.sort_by_key(|(_, name)| name.as_ref().is_none_or(|name| !kept.contains_key(name)));
        for (port, name) in free {
            let on = |number| listen(env, port, SocketAddr::new(addressing.listen, number), "");
            let former = name.as_ref().and_then(|name| kept.get(name));
            let again =
                former.and_then(|it| on(*it).inspect_err(|error| log::warn!("{error}, so it gets another port")).ok());
            let listener = again.map_or_else(|| on(0), Ok)?;
            kept.extend(name.map(|name| (name, listener.address().port())));
            listeners.insert(port, listener);
        }
        let addresses = listeners.iter().map(|(port, listener)| (*port, listener.address())).collect();
        let ports = Self { addressing, addresses, listeners: Mutex::new(listeners) };
        ports.check_advertising().map_err(ClusterError::new)?;
        Ok(ports)
    }

    fn check_advertising(&self) -> Result<(), String> {
        let is_reachable = |host: &str| host.parse().map_or(is_host_name(host), |ip: IpAddr| !ip.is_unspecified());
        if let Some(host) = self.advertised_host().filter(|host| !is_reachable(host)) {
            return Err(format!("--advertise takes the name or IP address by which clients come, not {host:?}"));
        }
        let own: Vec<_> = self.addresses.values().map(SocketAddr::port).collect();
        for (inner, outer) in &self.addressing.advertised_ports {
            if !own.contains(inner) {
                return Err(format!("--advertise-port {inner}={outer}: the ports here are {own:?}, and not {inner}"));
            }
        }
        for port in self.all() {
            let told = self.advertised(port);
            let is_taken = |other| self.advertised(other) == told || self.local(other).to_string() == told;
            if let Some(other) = self.all().find(|other| *other != port && is_taken(*other)) {
                let [one, other] = [port, other].map(|port| port.key_and_scheme().0);
                return Err(format!("--advertise-port makes {told} the address of both {one} and {other}"));
            }
        }
        Ok(())
    }

    /// The listener bound at the start, or after that a new one on the same address.
    pub fn listener(&self, env: &Env, port: Port) -> Result<Listener, ClusterError> {
        let bound = self.listeners.lock().remove(&port);
        let listener = bound.map_or_else(|| listen(env, port, self.addresses[&port], ""), Ok)?;
        Ok(listener.metered(&env.metrics().with_label("port", port.key_and_scheme().0)))
    }

    pub fn all(&self) -> impl Iterator<Item = Port> {
        self.addresses.keys().copied()
    }

    /// Where this machine reaches a port, if the process has it.
    pub fn address(&self, port: Port) -> Option<SocketAddr> {
        self.addresses.contains_key(&port).then(|| self.local(port))
    }

    pub fn listens_everywhere(&self) -> bool {
        self.addressing.listen.is_unspecified()
    }

    pub fn advertised_host(&self) -> Option<&str> {
        self.addressing.advertised_host.as_deref()
    }

    pub fn advertised_port(&self, port: Port) -> Option<u16> {
        self.addressing.advertised_ports.get(&self.addresses.get(&port)?.port()).copied()
    }

    pub fn advertised_http_port(&self) -> Option<u16> {
        let (port, address) = self.addresses.iter().find(|(port, _)| matches!(port, Port::Http(_)))?;
        Some(self.advertised_port(*port).unwrap_or(address.port()))
    }

    /// What a client is told of a port that the process has, as `host:port`.
    pub fn advertised(&self, port: Port) -> String {
        let local = self.local(port);
        let number = self.advertised_port(port).unwrap_or(local.port());
        match self.advertised_host().map_or(Ok(local.ip()), |host| host.parse().map_err(|_| host)) {
            Ok(ip) => SocketAddr::new(ip, number).to_string(),
            Err(name) => format!("{name}:{number}"),
        }
    }

    /// The way back from each advertised address, for the clients inside this process.
    pub fn aliases(&self) -> BTreeMap<String, SocketAddr> {
        self.all().map(|port| (self.advertised(port), self.local(port))).collect()
    }

    fn local(&self, port: Port) -> SocketAddr {
        let mut address = self.addresses[&port];
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        address
    }
}

fn listen(env: &Env, port: Port, address: SocketAddr, if_taken: &str) -> Result<Listener, ClusterError> {
    env.listen(address).map_err(|error| {
        let advice = if error.kind() == io::ErrorKind::AddrInUse { if_taken } else { "" };
        ClusterError::new(format_args!("cannot listen for {} on {address}: {error}{advice}", port.key_and_scheme().0))
    })
}
