//! RegionServers that an operator has decommissioned. That lasts until they are recommissioned, or restart.

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::{DecommissionServersRequest, RecommissionServerRequest, ServerName};

use crate::procedures::Task;
use crate::state::{Now, ProcedureId, StartCode, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Decommission {
    /// It keeps its regions, and gets no more.
    Closed = 0,
    Offloading = 1,
}

impl State {
    pub fn decommission(&mut self, request: &DecommissionServersRequest) -> Result<Task, RemoteError> {
        let servers = request.servers.iter().map(|name| self.live_server(name)).collect::<Result<Vec<_>, _>>()?;
        if self.assignable_servers().all(|server| servers.contains(&server)) {
            return Err(refusal("no RegionServer would be left to take regions; start another first"));
        }
        let order = if request.offload { Decommission::Offloading } else { Decommission::Closed };
        for server in servers {
            self.record.edit().servers.entry(server).and_modify(|server| server.decommission = Some(order));
        }
        Ok(None)
    }

    pub fn recommission(
        &mut self,
        RecommissionServerRequest { server, regions }: RecommissionServerRequest,
        id: ProcedureId,
        now: Now,
    ) -> Result<Task, RemoteError> {
        let start_code = self.live_server(&server)?;
        self.record.edit().servers.entry(start_code).and_modify(|server| server.decommission = None);
        for region in &regions {
            // As on Apache, one that has since split, or is moving, is passed over.
            let _ = self.move_region(region, Some(server.clone()), id);
        }
        self.balance_soon(now);
        Ok(None)
    }

    pub fn decommissioned(&self) -> impl Iterator<Item = &ServerName> {
        let servers = self.record.servers.values().filter(|server| server.decommission.is_some());
        servers.filter_map(|server| Some(&server.contact.as_ref()?.name))
    }

    /// Gives those that were not listed as dead.
    pub fn clear_dead_servers(&mut self, mut servers: Vec<ServerName>) -> Vec<ServerName> {
        servers.retain(|server| {
            let place = self.recently_dead.iter().position(|(_, dead)| dead.start_code == server.start_code);
            place.and_then(|place| self.recently_dead.remove(place)).is_none()
        });
        servers
    }

    fn live_server(&self, ServerName { host, port, start_code }: &ServerName) -> Result<StartCode, RemoteError> {
        let unknown = || refusal(format!("{host},{port},{start_code} is not a live RegionServer"));
        self.record.servers.contains_key(start_code).then_some(*start_code).ok_or_else(unknown)
    }
}
