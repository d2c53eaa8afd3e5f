//! Works out what is left to do, from the state alone. So a restart, a retry and a first attempt are one case.
//!
//! Nothing leaves the Master until the state from which it follows is saved.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;

use howdah_protocol::hbase::cluster::{Addressee, ProbeRequest, UpdateCatalogRequest};
use howdah_protocol::hbase::exception::YOU_ARE_DEAD;
use howdah_runtime::wire::CallError;
use howdah_table_model::{TableName, host_and_port};

use crate::commands::Command;
use crate::layout::{fenced, log_directory};
use crate::membership::Logs;
use crate::state::{Now, ProcedureId, StartCode, State};
use crate::work::{Outcome, Work, WorkError};

/// Names a piece of [`Work`] to [`State::finish`].
#[derive(Debug)]
pub enum Ticket {
    Save,
    Probe(StartCode),
    Fence(StartCode),
    RecoverLeases(StartCode),
    DeleteLogs(StartCode),
    DeleteTable(TableName),
    DeleteRetired(TableName, String),
    Update { server: StartCode, version: u64 },
    Command(Command),
    Snapshot(ProcedureId),
}

pub type Plan = Vec<(Ticket, Work)>;

impl State {
    /// The work to start. The caller owes one [`Self::finish`] for each piece.
    pub fn plan(&mut self, now: Now) -> Plan {
        // Before as well as after: a region that an event has left in a wrong state may be assigned at once.
        self.check_invariants();
        self.claim_grants(now.instant);
        self.split_and_merge(now);
        self.assign(now);
        self.assign_orphans(now);
        self.review_snapshots(now);
        self.finish_procedures(now);
        let mut plan = Plan::new();
        if self.record.is_saved() {
            self.publish();
            self.plan_updates(&mut plan);
            self.plan_logs(&mut plan);
            self.plan_deletions(&mut plan);
            self.plan_commands(&mut plan, now);
            self.plan_snapshots(&mut plan);
        } else if let Some(save) = self.record.begin_save() {
            plan.push((Ticket::Save, Work::Save(save)));
        }
        self.record.settle(self.published.stamp);
        self.check_invariants();
        plan
    }

    /// Asks after the servers whose heartbeats are late.
    pub fn plan_probes(&self) -> Plan {
        let mut plan = Plan::new();
        for (&start_code, server) in &self.record.servers {
            let Some(contact) = server.contact.as_ref().filter(|_| server.is_overdue() && !server.probing.get()) else {
                continue;
            };
            let to = Addressee { server: server.incarnation(start_code), term: self.catalog.term };
            let request = ProbeRequest {
                to,
                master_address: host_and_port(&self.catalog.directory.master, Ipv4Addr::UNSPECIFIED.into()),
            };
            plan.push((Ticket::Probe(start_code), Work::Probe(contact.address.clone(), request)));
            server.probing.set(true);
        }
        plan
    }

    /// Takes the outcome of a piece of work. What failed is planned again, if it is still needed.
    pub fn finish(&mut self, ticket: Ticket, outcome: Outcome, now: Now) {
        let succeeded = outcome.is_ok();
        match ticket {
            Ticket::Save => self.record.finish_save(succeeded),
            Ticket::Probe(start_code) => {
                let Some(server) = self.record.servers.get(&start_code) else { return };
                server.probing.set(false);
                // With spares, rows are to outlive a silent machine as Masters do. A server that the present Master has
                // never heard from has been silent since before the takeover, most often beside the former one.
                let is_silent = !self.config.peers.is_empty()
                    && (!server.heard.get() || server.silence.get() >= self.config.server_timeout / 3);
                match outcome {
                    Err(_) if !server.is_overdue() => {}
                    Err(error) if shows_absence(&error) => self.presume_dead(start_code, "is gone"),
                    Err(WorkError::Server(CallError::Io(_))) if is_silent => {
                        self.presume_dead(start_code, "answers no probe");
                    }
                    _ => {}
                }
            }
            Ticket::DeleteLogs(server) if succeeded => self.record.forget_dead_server(server),
            Ticket::Fence(server) | Ticket::RecoverLeases(server) | Ticket::DeleteLogs(server) => {
                let Some(dead) = self.record.dead.get(&server) else { return };
                dead.busy.set(false);
                dead.logs.set(match (dead.logs.get(), outcome) {
                    (Logs::Unfenced, Ok(_)) => Logs::Fenced(now.instant),
                    (Logs::Fenced(at) | Logs::Stuck(at), Ok(_)) => Logs::Closed(at),
                    (Logs::Fenced(at), Err(WorkError::Unclosed)) => Logs::Stuck(at),
                    (logs, _) => logs,
                });
            }
            Ticket::DeleteTable(name) if succeeded => self.emptied(&name, now),
            Ticket::DeleteTable(name) => self.record.tables[&name].busy.set(false),
            Ticket::DeleteRetired(name, region) => {
                self.record.tables[&name].busy.set(false);
                if succeeded {
                    self.record.forget_retired_region(&name, &region);
                }
            }
            Ticket::Update { server, version } => {
                let Some(server) = self.record.servers.get(&server) else { return };
                server.updating.set(false);
                if succeeded {
                    server.catalog_version.set(version);
                }
            }
            Ticket::Command(command) => self.finish_command(command, outcome, now),
            Ticket::Snapshot(id) => self.finish_snapshot(id, outcome, now),
        }
    }

    fn plan_updates(&self, plan: &mut Plan) {
        let (term, version) = (self.catalog.term, self.catalog.version);
        for (&start_code, server) in &self.record.servers {
            let Some(address) =
                server.address().filter(|_| server.catalog_version.get() < version && !server.updating.get())
            else {
                continue;
            };
            let to = Addressee { server: server.incarnation(start_code), term };
            let catalog = self.catalog_for(server, server.catalog_version.get());
            let work = Work::Update(address.into(), UpdateCatalogRequest { to, catalog });
            plan.push((Ticket::Update { server: start_code, version }, work));
            server.updating.set(true);
        }
    }

    fn plan_logs(&self, plan: &mut Plan) {
        let regions = self.record.tables.restless().flat_map(|(_, table)| &table.regions);
        let needed: BTreeSet<_> = regions.flat_map(|region| region.replay.iter().copied()).collect();
        for (&start_code, dead) in self.record.dead.iter().filter(|(_, dead)| !dead.busy.get()) {
            let directory = log_directory(&self.config.root, &dead.id, start_code);
            plan.push(match dead.logs.get() {
                Logs::Unfenced => (Ticket::Fence(start_code), Work::Fence(directory)),
                _ if !needed.contains(&start_code) && !self.is_unshipped(start_code) => {
                    (Ticket::DeleteLogs(start_code), Work::Delete(fenced(&directory)))
                }
                Logs::Fenced(_) | Logs::Stuck(_) => {
                    (Ticket::RecoverLeases(start_code), Work::RecoverLeases(fenced(&directory)))
                }
                Logs::Closed(_) => continue,
            });
            dead.busy.set(true);
        }
    }

    fn plan_deletions(&self, plan: &mut Plan) {
        for (name, table) in self.record.tables.restless().filter(|(_, table)| !table.busy.get()) {
            let directory = || name.directory(&self.config.root);
            let sparing = |directory: String, delete: fn(String) -> Work| match table.archives {
                true => Work::Archive(directory.clone(), delete(directory).into()),
                false => delete(directory),
            };
            if table.is_being_emptied() && table.regions.iter().all(|region| region.server().is_none()) {
                plan.push((Ticket::DeleteTable(name.clone()), sparing(directory(), Work::DeleteTable)));
                table.busy.set(true);
            } else if !table.retired.is_empty() {
                let referenced: BTreeSet<_> = table.regions.iter().flat_map(|region| &region.references).collect();
                let Some(region) = table.retired.iter().find(|region| !referenced.contains(region)) else { continue };
                let work = sparing(format!("{}/{region}", directory()), Work::Delete);
                plan.push((Ticket::DeleteRetired(name.clone(), region.clone()), work));
                table.busy.set(true);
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
