//! Which RegionServers are alive.
//!
//! A server is taken for dead only when it cannot be serving: its lease has run out, it has started again, or it
//! ran in this Master's former process.

use std::net::SocketAddr;

use howdah_protocol::hbase::cluster::{HeartbeatRequest, HeartbeatResponse, RegisterRequest, RegisterResponse};
use howdah_protocol::hbase::{ServerName, exception};
use howdah_protocol::{CallContext, RemoteError};

use crate::layout::{check_id, log_directory};
use crate::state::{Contact, DeadServer, Now, Server, StartCode, State};

impl State {
    pub fn register(&mut self, request: RegisterRequest, now: Now) -> Result<RegisterResponse, RemoteError> {
        let RegisterRequest { id, nonce, wall_millis } = request;
        check_id(&id)?;
        self.check_clock(&id, wall_millis, now)?;
        let former = self.record.servers.iter().find(|(_, server)| server.id == id);
        let (start_code, serial) = match former.map(|(start_code, server)| (*start_code, server.nonce, server.serial)) {
            Some((start_code, former_nonce, serial)) if former_nonce == nonce => (start_code, serial),
            former => {
                let (start_code, serial) = (self.allot_id(now), self.record.last_serial.wrapping_add(1));
                self.record.last_serial = serial;
                let housed_by = self.config.local_servers.contains(&id).then(|| self.config.id.clone());
                let lease_end = Some(now.instant + self.config.server_lease);
                self.record
                    .servers
                    .insert(start_code, Server { lease_end, ..Server::new(id.clone(), nonce, serial, housed_by) });
                if let Some((former, ..)) = former {
                    self.bury(former, Some(start_code));
                }
                (start_code, serial)
            }
        };
        Ok(RegisterResponse {
            start_code,
            serial,
            lease_millis: 0,
            report_millis: 0,
            log_directory: log_directory(&self.config.root, &id, start_code),
            heartbeat_millis: self.config.heartbeat_interval.as_millis() as u64,
            max_skew_millis: self.config.max_clock_skew.as_millis() as u64,
        })
    }

    pub fn heartbeat(
        &mut self,
        request: HeartbeatRequest,
        context: &CallContext,
        now: Now,
    ) -> Result<HeartbeatResponse, RemoteError> {
        let (id, start_code) = (&request.server.id, request.server.start_code);
        self.check_clock(id, request.wall_millis, now)?;
        let mut address: SocketAddr = (request.listen_address.parse())
            .map_err(|_| exception::refusal(format!("{:?} is not an IP and a port", request.listen_address)))?;
        let (peer, mut host) = (context.peer.ip().to_canonical(), request.advertised_host);
        if address.ip().is_unspecified() {
            address.set_ip(peer);
        }
        // Only a server on this machine can be reached wherever the Master can.
        if host.is_empty() && !peer.is_loopback() && context.peer.ip() != context.arrived_on.ip() {
            host = peer.to_string();
        }
        let tenure_left = (self.tenure_confirmed + self.tenure_grace()).saturating_duration_since(now.instant);
        let Some(server) = self.record.servers.get_mut(&start_code).filter(|server| server.id == *id) else {
            return Err(RemoteError::new(exception::YOU_ARE_DEAD, format!("server {id:?} has been replaced")));
        };
        server.lease_end = Some(now.instant + self.config.server_lease);
        let name = ServerName { host, port: request.advertised_port, start_code };
        let contact = Some(Contact { address: address.to_string(), name });
        self.catalog_stale |= server.contact != contact;
        server.contact = contact;
        let is_behind = (request.catalog_term, request.catalog_version) < (self.catalog.term, self.catalog.version);
        Ok(HeartbeatResponse {
            lease_millis: self.config.server_lease.min(tenure_left).as_millis() as u64,
            catalog: (is_behind && self.catalog.version > 0).then(|| self.catalog.clone()),
        })
    }

    pub fn expire_servers(&mut self, now: Now) {
        let unheard_end = self.started + self.tenure_grace();
        for start_code in self.servers_where(|server| server.lease_end.unwrap_or(unheard_end) <= now.instant) {
            log::warn!("the lease of RegionServer {start_code} has run out; its regions will open elsewhere");
            self.bury(start_code, None);
        }
    }

    /// Servers of this Master's former process that the present one does not run will never register again.
    pub fn bury_former_housemates(&mut self) {
        let (id, local) = (&self.config.id, &self.config.local_servers);
        for start_code in
            self.servers_where(|server| server.housed_by.as_ref() == Some(id) && !local.contains(&server.id))
        {
            self.bury(start_code, None);
        }
    }

    fn servers_where(&self, test: impl Fn(&Server) -> bool) -> Vec<StartCode> {
        self.record.servers.iter().filter(|(_, server)| test(server)).map(|(start_code, _)| *start_code).collect()
    }

    /// Gives a dead server's regions to its `heir`, or leaves them to be assigned.
    fn bury(&mut self, start_code: StartCode, heir: Option<StartCode>) {
        let Some(server) = self.record.servers.remove(&start_code) else { return };
        self.record.dead.insert(start_code, DeadServer::new(server.id));
        let regions = self.record.tables.values_mut().flat_map(|table| &mut table.regions);
        for region in regions.filter(|region| region.server == Some(start_code)) {
            region.replay.push(start_code);
            region.epoch += u64::from(heir.is_some());
            (region.server, region.open, region.busy) = (heir, false, false);
        }
        self.changed();
    }

    fn check_clock(&self, id: &str, wall_millis: u64, now: Now) -> Result<(), RemoteError> {
        let (skew, limit) = (wall_millis.abs_diff(now.wall_millis), self.config.max_clock_skew.as_millis());
        if u128::from(skew) <= limit {
            return Ok(());
        }
        let message = format!(
            "the clock of server {id:?} is {skew} ms from the Master's, and hbase.master.maxclockskew allows {limit}"
        );
        Err(RemoteError::new(exception::CLOCK_OUT_OF_SYNC, message))
    }
}
