//! Works out what is left to do, from the state alone. So a restart, a retry and a first attempt are one case.
//!
//! Nothing leaves the Master until the state from which it follows is stored.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;

use howdah_protocol::hbase::cluster::{Addressee, ProbeRequest, UpdateCatalogRequest, catalog};
use howdah_protocol::hbase::exception::YOU_ARE_DEAD;
use howdah_runtime::wire::CallError;
use howdah_table_model::{TableName, host_and_port};

use crate::commands::Command;
use crate::layout::{fenced, log_directory};
use crate::region::{Demand, Region};
use crate::state::{Now, Record, StartCode, State, Table};
use crate::stored;
use crate::work::{Outcome, Work, WorkError};

/// Names a piece of [`Work`] to [`State::finish`].
#[derive(Debug)]
pub enum Ticket {
    Save,
    Probe(StartCode),
    Fence(StartCode),
    Recover(StartCode),
    DeleteLogs(StartCode),
    DeleteTable(TableName),
    DeleteRetired(TableName, String),
    Update { server: StartCode, version: u64 },
    Command(Command),
}

pub type Plan = Vec<(Ticket, Work)>;

impl State {
    /// The work to start. The caller owes one [`Self::finish`] for each piece.
    pub fn plan(&mut self, now: Now) -> Plan {
        self.claim_grants(now.instant);
        self.reshape(now);
        self.assign(now);
        self.finish_procedures(now);
        let mut plan = Plan::new();
        if self.is_stored() {
            self.publish();
            self.plan_updates(&mut plan);
            self.plan_logs(&mut plan);
            self.plan_deletions(&mut plan);
            self.plan_commands(&mut plan, now);
        } else if !self.saving {
            (self.unsaved, self.saving) = (false, true);
            plan.push((Ticket::Save, Work::Save(stored::encode(&self.record))));
        }
        plan
    }

    /// Asks after the servers whose heartbeats are late.
    pub fn plan_probes(&mut self) -> Plan {
        let mut plan = Plan::new();
        for (&start_code, server) in &mut self.record.servers {
            let Some(contact) = server.contact.as_ref().filter(|_| server.is_overdue() && !server.probing) else {
                continue;
            };
            let to = Addressee { server: server.incarnation(start_code), term: self.catalog.term };
            let request = ProbeRequest {
                to,
                master_address: host_and_port(&self.catalog.directory.master, Ipv4Addr::UNSPECIFIED.into()),
            };
            plan.push((Ticket::Probe(start_code), Work::Probe(contact.address.clone(), request)));
            server.probing = true;
        }
        plan
    }

    /// Takes the outcome of a piece of work. What failed is planned again, if it is still needed.
    pub fn finish(&mut self, ticket: Ticket, outcome: Outcome, now: Now) {
        let succeeded = outcome.is_ok();
        let Record { servers, dead, tables, .. } = &mut self.record;
        match ticket {
            Ticket::Save => (self.saving, self.unsaved) = (false, self.unsaved || !succeeded),
            Ticket::Probe(start_code) => {
                let Some(server) = servers.get_mut(&start_code) else { return };
                server.probing = false;
                if server.is_overdue() && outcome.is_err_and(|error| shows_absence(&error)) {
                    self.presume_dead(start_code, "is gone");
                }
            }
            // Deleting again does no harm, so this is stored with whatever changes next.
            Ticket::DeleteLogs(server) if succeeded => drop(dead.remove(&server)),
            Ticket::Fence(server) | Ticket::Recover(server) | Ticket::DeleteLogs(server) => {
                let Some(dead) = dead.get_mut(&server) else { return };
                dead.busy = false;
                dead.overdue |= matches!(outcome, Err(WorkError::Unclosed));
                if succeeded {
                    dead.recovered = dead.fenced.is_some();
                    dead.fenced.get_or_insert(now.instant);
                }
            }
            Ticket::DeleteTable(name) if succeeded => self.emptied(&name, now),
            Ticket::DeleteTable(name) => drop(tables.entry(name).and_modify(|table| table.busy = false)),
            Ticket::DeleteRetired(name, region) => {
                let Some(table) = tables.get_mut(&name) else { return };
                table.busy = false;
                table.retired.retain(|retired| !succeeded || *retired != region);
            }
            Ticket::Update { server, version } => {
                let Some(server) = servers.get_mut(&server) else { return };
                server.updating = false;
                if succeeded {
                    server.catalog_version = version;
                }
            }
            Ticket::Command(command) => self.finish_command(command, outcome, now),
        }
    }

    fn publish(&mut self) {
        if !std::mem::take(&mut self.catalog_stale) {
            return;
        }
        let region = |region: &Region| catalog::Region {
            info: region.info.to_wire(),
            epoch: region.epoch,
            server: region.server,
            opening: (!region.open).then_some(true),
            failure: region.trouble().map(String::from),
        };
        let table = |table: &Table| catalog::Table {
            name: table.schema.name.to_wire(),
            state: table.wire_state().into(),
            regions: table.regions.iter().map(region).collect(),
        };
        // Clients read meta from the first. Those that this Master has not yet heard from are likely still serving.
        let mut servers: Vec<_> = self.record.servers.values().collect();
        servers.sort_by_key(|server| !server.heard || server.leaving);
        self.catalog.directory.servers =
            servers.iter().filter_map(|it| Some(it.contact.as_ref()?.name.clone())).collect();
        self.catalog.tables = self.record.tables.values().map(table).collect();
        self.catalog.version += 1;
    }

    fn plan_updates(&mut self, plan: &mut Plan) {
        let (term, version) = (self.catalog.term, self.catalog.version);
        for (&start_code, server) in &mut self.record.servers {
            let Some(address) = server.address().filter(|_| server.catalog_version < version && !server.updating)
            else {
                continue;
            };
            let to = Addressee { server: server.incarnation(start_code), term };
            let work = Work::Update(address.into(), UpdateCatalogRequest { to, catalog: self.catalog.clone() });
            plan.push((Ticket::Update { server: start_code, version }, work));
            server.updating = true;
        }
    }

    fn plan_logs(&mut self, plan: &mut Plan) {
        let needed: BTreeSet<_> = self.regions().flat_map(|region| region.replay.iter().copied()).collect();
        for (&start_code, dead) in self.record.dead.iter_mut().filter(|(_, dead)| !dead.busy) {
            let directory = log_directory(&self.config.root, &dead.id, start_code);
            plan.push(match dead.fenced {
                None => (Ticket::Fence(start_code), Work::Fence(directory)),
                Some(_) if !needed.contains(&start_code) => {
                    (Ticket::DeleteLogs(start_code), Work::Delete(fenced(&directory)))
                }
                Some(_) if !dead.recovered => (Ticket::Recover(start_code), Work::Recover(fenced(&directory))),
                Some(_) => continue,
            });
            dead.busy = true;
        }
    }

    fn plan_deletions(&mut self, plan: &mut Plan) {
        for (name, table) in self.record.tables.iter_mut().filter(|(_, table)| !table.busy) {
            let directory = || name.directory(&self.config.root);
            if table.demand() == Demand::Abandon && table.regions.iter().all(|region| region.server.is_none()) {
                plan.push((Ticket::DeleteTable(name.clone()), Work::DeleteTable(directory())));
                table.busy = true;
            } else if !table.retired.is_empty() {
                let borrowed: BTreeSet<_> = table.regions.iter().flat_map(|region| &region.borrows).collect();
                let Some(region) = table.retired.iter().find(|region| !borrowed.contains(region)) else { continue };
                let work = Work::Delete(format!("{}/{region}", directory()));
                plan.push((Ticket::DeleteRetired(name.clone(), region.clone()), work));
                table.busy = true;
            }
        }
    }
}

/// Nothing listens at a server's address, or something else does.
fn shows_absence(error: &WorkError) -> bool {
    match error {
        WorkError::Server(CallError::Io(error)) => error.kind() == io::ErrorKind::ConnectionRefused,
        WorkError::Server(CallError::Remote(error)) => error.is(YOU_ARE_DEAD),
        _ => false,
    }
}
