//! A cluster of several machines: which NameNodes and Masters it has, and which of them are in this process.

use howdah_protocol::group::{GROUP_PROTOCOL, GetMembers};
use howdah_runtime::{Env, Settings, ipc, process_user};

use super::Role;
use super::peers::{Peers, host_of, with_port};
use super::ports::{Addressing, Port, Ports};

/// Each list as `host:port`, and empty unless that role has peers.
#[derive(Default)]
pub struct Machines {
    pub namenodes: Vec<String>,
    pub masters: Vec<String>,
    /// The HTTP ports of the NameNodes' machines, if `up` runs those.
    pub http: Vec<String>,
}

impl Machines {
    /// Under `up`, every machine has the same ports. A role that runs alone takes its port from its own entry.
    pub async fn find(
        env: &Env,
        peers: &Peers,
        alone: Option<Role>,
        addressing: &Addressing,
        settings: &mut Settings,
    ) -> Result<Self, String> {
        let at = |hosts: &[String], port: Port, settings: &Settings| {
            let number = port.configured(settings).map_err(|error| error.to_string())?;
            Ok::<_, String>(Vec::from_iter(hosts.iter().map(|host| with_port(host, number))))
        };
        let hosts = match &peers.join {
            Some(host) => hosts_around(env, &at(std::slice::from_ref(host), Port::NameNode(0), settings)?[0]).await?,
            None => peers.group.clone(),
        };
        if hosts.is_empty() {
            return Ok(Self::default());
        } else if addressing.free_ports && alone.is_none() {
            return Err("every machine of a cluster has the same ports, so they cannot be free ones".into());
        }
        let own_host = addressing.advertised_host.clone().unwrap_or_else(|| addressing.listen.to_string());
        let is_own = |address: &&String| host_of(address) == own_host;
        if peers.join.is_none() && !hosts.iter().any(|host| is_own(&host)) {
            return Err(format!(
                "--peers does not list this machine, which is {own_host}. Give --listen with its IP address, and if \
                 --peers has names, --advertise with its name"
            ));
        }
        let Some(role) = alone else {
            let http = Port::Http(Role::NameNode);
            let [namenodes, masters, http] =
                [Port::NameNode(0), Port::Master(0), http].map(|port| at(&hosts, port, settings));
            return Ok(Self { namenodes: namenodes?, masters: masters?, http: http? });
        };
        let port = Port::all_of(role)[0];
        let addresses = at(&hosts, port, settings)?;
        if let [own] = Vec::from_iter(addresses.iter().filter(is_own))[..] {
            settings.set(port.setting(), own.rsplit(':').next().unwrap_or_default());
        }
        Ok(match role {
            Role::NameNode => Self { namenodes: addresses, ..Self::default() },
            _ => Self { masters: addresses, ..Self::default() },
        })
    }

    /// Of a process that has several NameNodes or Masters itself.
    pub fn within(ports: &Ports) -> Self {
        let several = |is_meant: fn(&Port) -> bool| {
            let all = Vec::from_iter(ports.all().filter(is_meant).map(|port| ports.advertised(port)));
            if all.len() > 1 { all } else { Vec::new() }
        };
        let namenodes = several(|port| matches!(port, Port::NameNode(_)));
        let http = namenodes.iter().map(|_| ports.advertised(Port::Http(Role::NameNode))).collect();
        Self { namenodes, http, masters: several(|port| matches!(port, Port::Master(_))) }
    }
}

/// The hosts of the group that the NameNode at `address` belongs to.
async fn hosts_around(env: &Env, address: &str) -> Result<Vec<String>, String> {
    let asked = ipc::Client::new(env, address, GROUP_PROTOCOL, &process_user()).call(GetMembers {}).await;
    let members = asked.map_err(|error| format!("cannot join the cluster at {address}: {error}"))?.members;
    let own = |member: &str| host_of(if member.is_empty() { address } else { member }).to_owned();
    let mut hosts = Vec::from_iter(members.iter().map(|member| own(&member.address)));
    hosts.dedup();
    Ok(hosts)
}

/// The list with `own` first, since a role's own machine is the one that does not fail without it.
pub fn own_first(addresses: &[String], own: Option<&str>) -> String {
    let mut addresses = addresses.to_vec();
    addresses.sort_by_key(|address| Some(address.as_str()) != own);
    addresses.join(",")
}
