//! Which RegionServers are alive.
//!
//! Taking a live server for dead costs time and nothing else: its regions serve elsewhere only after its log directory
//! has been renamed and its lease has passed. The lease is not waited for when the server is known to be gone.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use howdah_protocol::hbase::cluster::{
    HeartbeatRequest, HeartbeatResponse, Incarnation, RegionLoad, RegisterRequest, RegisterResponse,
};
use howdah_protocol::hbase::{ServerName, SinkLoad, exception};
use howdah_protocol::{CallContext, RemoteError};
use howdah_table_model::host_and_port;

use crate::draining::Decommission;
use crate::layout::{check_id, log_directory};
use crate::region::Region;
use crate::state::{Now, StartCode, State};

const MAX_RECENTLY_DEAD: usize = 64;

#[derive(Debug, Default)]
pub struct Server {
    pub id: String,
    pub nonce: u64,
    /// By its own clock; 0 if it registered with an earlier Master.
    pub registered_millis: u64,
    pub serial: u32,
    /// The id of the Master in whose process it runs, if any.
    pub colocated_with: Option<String>,
    pub lease: Duration,
    /// Known from its first heartbeat on. It holds for this incarnation only.
    pub contact: Option<Contact>,
    /// What it said of that when it registered. This is stored meanwhile, so that the heartbeat costs no save.
    pub expected_contact: Option<Contact>,
    pub decommission: Option<Decommission>,

    /// It has spoken to this Master.
    pub heard: Cell<bool>,
    /// Counted in the Master's own ticks, so that a stall of the Master kills nobody.
    pub silence: Cell<Duration>,
    pub probing: Cell<bool>,
    /// It is about to stop, and takes no more regions.
    pub draining: Cell<bool>,
    /// The newest catalog of this term that it is known to hold.
    pub catalog_version: Cell<u64>,
    pub updating: Cell<bool>,
    /// Otherwise it is sent the whole catalog each time.
    pub takes_changes: Cell<bool>,
    /// Its last report, by encoded name.
    pub loads: RefCell<BTreeMap<String, RegionLoad>>,
    pub reported_millis: Cell<u64>,
    pub sink: Cell<Option<SinkLoad>>,
    pub http_port: Cell<Option<u32>>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Contact {
    /// Where the Master calls it.
    #[prost(string, tag = "1")]
    pub address: String,
    /// Where clients do.
    #[prost(message, required, tag = "2")]
    pub name: ServerName,
}

#[derive(Debug)]
pub struct DeadServer {
    pub id: String,
    /// For how long it may serve after its directory is renamed.
    pub lease: Duration,
    /// The server that ships its logs to the peers.
    pub shipper: Option<StartCode>,
    pub logs: Cell<Logs>,
    /// Some work on its logs is in flight.
    pub busy: Cell<bool>,
}

/// How far the recovery of a dead server's logs has come, with the time when their directory was seen renamed. It is
/// not stored: a Master that starts repeats each step.
#[derive(Clone, Copy, Debug)]
pub enum Logs {
    Unfenced,
    /// The server can start no log, and may still add to the one that it has open.
    Fenced(Instant),
    /// Their leases could not be recovered in time, so the regions that need nothing from them go on.
    Stuck(Instant),
    /// They can grow no more, so a replay misses no write that was acknowledged.
    Closed(Instant),
}

/// How a server's life ended.
#[derive(Clone, Copy)]
pub enum Death {
    Presumed,
    Certain { successor: Option<StartCode> },
}

impl Server {
    pub fn incarnation(&self, start_code: StartCode) -> Incarnation {
        Incarnation { id: self.id.clone(), start_code }
    }

    /// Where commands go, once it has confirmed that.
    pub fn address(&self) -> Option<&str> {
        self.contact.as_ref().filter(|_| self.heard.get()).map(|contact| &*contact.address)
    }

    pub fn takes_regions(&self) -> bool {
        self.heard.get() && !self.draining.get() && self.decommission.is_none()
    }

    pub fn gives_up_regions(&self) -> bool {
        self.draining.get() || self.decommission == Some(Decommission::Offloading)
    }

    /// Half a heartbeat late.
    pub fn is_overdue(&self) -> bool {
        self.silence.get() >= self.lease * 3 / 8
    }

    pub fn load_of(&self, region: &Region) -> Option<Ref<'_, RegionLoad>> {
        let load = Ref::filter_map(self.loads.borrow(), |loads| loads.get(region.info.encoded_name())).ok();
        load.filter(|load| region.is_open() && load.epoch == region.epoch)
    }
}

impl DeadServer {
    pub fn new(id: String, lease: Duration) -> Self {
        Self { id, lease, shipper: None, logs: Logs::Unfenced.into(), busy: false.into() }
    }

    pub fn fenced_at(&self) -> Option<Instant> {
        match self.logs.get() {
            Logs::Unfenced => None,
            Logs::Fenced(at) | Logs::Stuck(at) | Logs::Closed(at) => Some(at),
        }
    }
}

impl State {
    pub fn register(
        &mut self,
        request: RegisterRequest,
        context: &CallContext,
        now: Now,
    ) -> Result<RegisterResponse, RemoteError> {
        check_id(&request.id)?;
        self.check_clock(&request.id, request.wall_millis, now)?;
        let former = self.record.servers.iter().find(|(_, server)| server.id == request.id);
        let start_code = match former {
            Some((start_code, server)) if server.nonce == request.nonce => *start_code,
            // A call that the network held back must not end its successor's lease. One whose clock was set back
            // retries.
            Some((_, server)) if request.wall_millis < server.registered_millis => {
                return Err(RemoteError::new(exception::PLEASE_HOLD, format!("{:?} has registered since", server.id)));
            }
            former => self.admit(request, former.map(|(start_code, _)| *start_code), context, now),
        };
        let server = &self.record.servers[&start_code];
        Ok(RegisterResponse {
            start_code,
            serial: server.serial,
            log_directory: log_directory(&self.config.root, &server.id, start_code),
            lease_millis: server.lease.as_millis() as u64,
            heartbeat_millis: (server.lease / 4).as_millis() as u64,
            report_millis: self.config.report_interval.as_millis() as u64,
            max_skew_millis: self.config.max_clock_skew.as_millis() as u64,
        })
    }

    fn admit(
        &mut self,
        request: RegisterRequest,
        former: Option<StartCode>,
        context: &CallContext,
        now: Now,
    ) -> StartCode {
        let (start_code, serial) = (self.allot_id(now), self.record.last_serial.wrapping_add(1));
        let name = ServerName { host: request.advertised_host().into(), port: request.advertised_port(), start_code };
        let expected_contact = self.contact(&request.id, request.listen_address(), name, context).ok();
        let RegisterRequest { id, nonce, wall_millis: registered_millis, .. } = request;
        self.record.edit().last_serial = serial;
        match former {
            Some(former) => self.expire_server(former, Death::Certain { successor: Some(start_code) }),
            None if self.regions().next().is_some() => self.balance_soon(now),
            None => {}
        }
        // Its earlier incarnations are gone for certain now, so nobody need wait for their leases.
        self.record.edit().dead.values_mut().filter(|dead| dead.id == id).for_each(|dead| dead.lease = Duration::ZERO);
        self.recently_dead.retain(|(dead, _)| *dead != id);
        let colocated_with = self.config.local_servers.contains(&id).then(|| self.config.id.clone());
        let lease = self.config.server_lease;
        let server = Server {
            id,
            nonce,
            registered_millis,
            serial,
            colocated_with,
            lease,
            expected_contact,
            heard: true.into(),
            ..Server::default()
        };
        self.record.edit().servers.insert(start_code, server);
        start_code
    }

    pub fn heartbeat(
        &mut self,
        request: HeartbeatRequest,
        context: &CallContext,
        now: Now,
    ) -> Result<HeartbeatResponse, RemoteError> {
        let Incarnation { id, start_code } = &request.server;
        self.check_clock(id, request.wall_millis, now)?;
        let name = ServerName { host: request.advertised_host, port: request.advertised_port, start_code: *start_code };
        let contact = Some(self.contact(id, &request.listen_address, name, context)?);
        let has_report = request.report.is_some();
        let server = self.server(&request.server)?;
        let (has_moved, lease) = (server.contact != contact, server.lease);
        let is_expected = server.contact.is_none() && server.expected_contact == contact;
        server.heard.set(true);
        server.silence.set(Duration::ZERO);
        server.takes_changes.set(request.takes_changes.unwrap_or_default());
        server.sink.set(request.sink);
        server.http_port.set(request.http_port);
        if let Some(report) = request.report {
            server.loads.replace(report.regions.into_iter().map(|load| (load.region.clone(), load)).collect());
            server.reported_millis.set(now.wall_millis);
        }
        self.has_reports |= has_report;
        if is_expected {
            self.record.confirm_contact(*start_code);
        } else if has_moved {
            self.record.edit().servers.entry(*start_code).and_modify(|server| server.contact = contact);
        }
        let is_behind = (request.catalog_term, request.catalog_version) < (self.catalog.term, self.catalog.version);
        let held = if request.catalog_term == self.catalog.term { request.catalog_version } else { 0 };
        Ok(HeartbeatResponse {
            lease_millis: lease.min(self.grants.longest(now.instant)).as_millis() as u64,
            catalog: (is_behind && self.catalog.version > 0)
                .then(|| self.catalog_for(&self.record.servers[start_code], held)),
            passed: self.note_queues(request.queues),
        })
    }

    fn contact(
        &self,
        id: &str,
        listener: &str,
        mut name: ServerName,
        context: &CallContext,
    ) -> Result<Contact, RemoteError> {
        let mut address: SocketAddr =
            listener.parse().map_err(|_| exception::refusal(format!("{listener:?} is not an IP and a port")))?;
        let peer = context.peer.ip().to_canonical();
        if address.ip().is_unspecified() {
            address.set_ip(peer);
        }
        // Only a server on this machine can be reached wherever the Master can.
        if name.host.is_empty() && !peer.is_loopback() && context.peer.ip() != context.arrived_on.ip() {
            name.host = peer.to_string();
        }
        // One in another process may be behind a port mapping.
        let address = if self.config.local_servers.iter().any(|local| local == id) {
            address.to_string()
        } else {
            host_and_port(&name, peer)
        };
        Ok(Contact { address, name })
    }

    pub fn server(&self, Incarnation { id, start_code }: &Incarnation) -> Result<&Server, RemoteError> {
        match self.record.servers.iter().find(|(_, server)| server.id == *id) {
            Some((live, server)) if live == start_code => Ok(server),
            Some(_) => {
                Err(RemoteError::new(exception::CONSTRAINT, format!("another server has started under the id {id:?}")))
            }
            None => Err(RemoteError::new(exception::YOU_ARE_DEAD, format!("server {id:?} was taken for dead"))),
        }
    }

    /// The server has no regions, or they have nowhere to go.
    pub fn is_drained(&self, server: StartCode) -> bool {
        self.assignable_servers().next().is_none() || self.regions().all(|region| region.server() != Some(server))
    }

    /// The servers that take regions.
    pub fn assignable_servers(&self) -> impl Iterator<Item = StartCode> {
        let servers = self.record.servers.iter().filter(|(_, server)| server.takes_regions());
        servers.map(|(start_code, _)| *start_code)
    }

    pub fn count_silence(&mut self, tick: Duration) {
        self.record.servers.values().for_each(|server| server.silence.set(server.silence.get() + tick));
        for start_code in self.servers_where(|server| server.silence.get() >= self.config.server_timeout) {
            self.presume_dead(start_code, "has been silent too long");
        }
    }

    pub fn presume_dead(&mut self, start_code: StartCode, sign: &str) {
        let server = &self.record.servers[&start_code];
        let address = server.contact.as_ref().map_or("no address yet", |contact| &contact.address);
        log::warn!("RegionServer {} ({address}) {sign}; its regions will open elsewhere", server.id);
        self.expire_server(start_code, Death::Presumed);
    }

    /// Servers of this Master's former process that the present one does not run will never register again.
    pub fn expire_colocated_servers(&mut self) {
        let (id, local) = (&self.config.id, &self.config.local_servers);
        for start_code in
            self.servers_where(|server| server.colocated_with.as_ref() == Some(id) && !local.contains(&server.id))
        {
            self.expire_server(start_code, Death::Certain { successor: None });
        }
    }

    pub fn expire_server(&mut self, start_code: StartCode, death: Death) {
        let record = self.record.edit();
        let Some(server) = record.servers.remove(&start_code) else { return };
        let (lease, successor) = match death {
            Death::Presumed => (server.lease, None),
            Death::Certain { successor } => (Duration::ZERO, successor),
        };
        self.recently_dead.truncate(MAX_RECENTLY_DEAD - 1);
        if let Some(contact) = server.contact {
            self.recently_dead.push_front((server.id.clone(), contact.name));
        }
        record.dead.insert(start_code, DeadServer::new(server.id, lease));
        let is_orphan = |region: &Region| region.server() == Some(start_code);
        for name in record.tables_where(|table| table.regions.iter().any(is_orphan)) {
            let regions = record.table_mut(&name).regions.iter_mut();
            regions.filter(|region| is_orphan(region)).for_each(|region| region.server_died(successor));
        }
    }

    fn servers_where(&self, test: impl Fn(&Server) -> bool) -> Vec<StartCode> {
        self.record.servers.iter().filter(|(_, server)| test(server)).map(|(start_code, _)| *start_code).collect()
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
