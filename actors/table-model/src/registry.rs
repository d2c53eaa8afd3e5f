//! How clients find the cluster: answers of the RPC registry, made from a [`Directory`].

use std::net::{IpAddr, SocketAddr};

use howdah_protocol::Rpc;
use howdah_protocol::hbase::cluster::{Directory, GetDirectoryRequest};
use howdah_protocol::hbase::get_masters_response::Master;
use howdah_protocol::hbase::get_meta_region_locations_response::Location;
use howdah_protocol::hbase::*;

use crate::RegionInfo;

/// The name under which a client that arrived on `arrived_on` can reach `server`.
pub fn reachable(server: &ServerName, arrived_on: SocketAddr) -> ServerName {
    match server.host.as_str() {
        "" => ServerName { host: arrived_on.ip().to_canonical().to_string(), ..*server },
        _ => server.clone(),
    }
}

/// How to dial a server. `nameless` stands in for a host that is left out.
pub fn host_and_port(ServerName { host, port, .. }: &ServerName, nameless: IpAddr) -> String {
    match if host.is_empty() { Ok(nameless) } else { host.parse() } {
        Ok(IpAddr::V6(ip)) => format!("[{ip}]:{port}"),
        Ok(ip) => format!("{ip}:{port}"),
        Err(_) => format!("{host}:{port}"),
    }
}

/// A server without a name is on the Master's machine. Whoever reaches that machine as `source`, a `host:port` that is
/// not its own loopback, must not send clients to itself for those servers.
pub fn name_nameless(directory: &mut Directory, source: &str) {
    let host = source.rsplit_once(':').map_or(source, |(host, _)| host).trim_matches(['[', ']']);
    let is_own = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
    if host != "localhost" && !host.parse().is_ok_and(is_own) {
        let names = directory.servers.iter_mut().chain([&mut directory.master]);
        names.filter(|name| name.host.is_empty()).for_each(|name| name.host = host.into());
    }
}

/// Every RegionServer serves `hbase:meta`. Clients are sent to the first.
pub fn meta_server(directory: &Directory, arrived_on: SocketAddr) -> Option<ServerName> {
    directory.servers.first().map(|server| reachable(server, arrived_on))
}

/// A call that any holder of a directory can answer.
pub trait RegistryCall: Rpc {
    fn answer(directory: &Directory, arrived_on: SocketAddr) -> Self::Reply;
}

impl RegistryCall for GetDirectoryRequest {
    fn answer(directory: &Directory, _: SocketAddr) -> Directory {
        directory.clone()
    }
}

impl RegistryCall for GetClusterIdRequest {
    fn answer(directory: &Directory, _: SocketAddr) -> ClusterIdResponse {
        ClusterIdResponse { cluster_id: directory.cluster_id.clone() }
    }
}

impl RegistryCall for GetConnectionRegistryRequest {
    fn answer(directory: &Directory, arrived_on: SocketAddr) -> ClusterIdResponse {
        GetClusterIdRequest::answer(directory, arrived_on)
    }
}

impl RegistryCall for GetActiveMasterRequest {
    fn answer(directory: &Directory, arrived_on: SocketAddr) -> GetActiveMasterResponse {
        GetActiveMasterResponse { server: Some(reachable(&directory.master, arrived_on)) }
    }
}

impl RegistryCall for GetMastersRequest {
    fn answer(directory: &Directory, arrived_on: SocketAddr) -> GetMastersResponse {
        // A client replaces its list of Masters with this one, so it has to name those that may take over.
        let spares = directory.spares.iter().map(|server| Master { server: server.clone(), active: false });
        let active = Master { server: reachable(&directory.master, arrived_on), active: true };
        GetMastersResponse { masters: [active].into_iter().chain(spares).collect() }
    }
}

impl RegistryCall for GetMetaRegionLocationsRequest {
    fn answer(directory: &Directory, arrived_on: SocketAddr) -> GetMetaRegionLocationsResponse {
        let locate = |server| Location { region: RegionInfo::meta().to_wire(), server: Some(server), sequence: -1 };
        GetMetaRegionLocationsResponse { locations: Vec::from_iter(meta_server(directory, arrived_on).map(locate)) }
    }
}

impl RegistryCall for GetBootstrapNodesRequest {
    fn answer(directory: &Directory, arrived_on: SocketAddr) -> GetBootstrapNodesResponse {
        let nodes = directory.servers.iter().chain([&directory.master]);
        GetBootstrapNodesResponse { servers: nodes.map(|server| reachable(server, arrived_on)).collect() }
    }
}

/// Adds every [`RegistryCall`] to a router: `$route` is a function of it that is generic over the call.
#[macro_export]
macro_rules! route_registry {
    ($route:ident($router:expr, $source:expr)) => {{
        use howdah_protocol::hbase::*;
        let router = $route::<cluster::GetDirectoryRequest>($router, $source);
        let router = $route::<GetClusterIdRequest>(router, $source);
        let router = $route::<GetConnectionRegistryRequest>(router, $source);
        let router = $route::<GetActiveMasterRequest>(router, $source);
        let router = $route::<GetMastersRequest>(router, $source);
        let router = $route::<GetMetaRegionLocationsRequest>(router, $source);
        $route::<GetBootstrapNodesRequest>(router, $source)
    }};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nameless_server_takes_the_masters_host_unless_that_is_loopback() {
        for (source, dialled) in [("m:1", "m:2"), ("[fd00::1]:1", "[fd00::1]:2"), ("127.0.0.1:1", "10.0.0.9:2")] {
            let mut directory = Directory::default();
            directory.servers.push(ServerName { port: 2, ..Default::default() });
            name_nameless(&mut directory, source);
            assert_eq!(host_and_port(&directory.servers[0], [10, 0, 0, 9].into()), dialled);
        }
    }
}
