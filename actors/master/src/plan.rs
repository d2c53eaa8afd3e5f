//! Works out what is left to do, from the state alone. So a restart, a retry and a first attempt are one case.
//!
//! Nothing leaves the Master until the state from which it follows is stored.

use std::collections::{BTreeMap, BTreeSet};

use howdah_protocol::hbase::cluster::{
    Addressee, CloseRegionsRequest, FlushRegionsRequest, OpenRegionsRequest, RegionEpoch, UpdateCatalogRequest,
    catalog, open_regions_request,
};
use howdah_table_model::TableName;

use crate::layout::{fenced, log_directory};
use crate::state::{Now, Phase, ProcedureId, Record, Region, StartCode, State, Table};
use crate::stored;
use crate::work::Work;

/// Names a piece of [`Work`] to [`State::finish`].
#[derive(Debug)]
pub enum Ticket {
    Save,
    Fence(StartCode),
    DeleteLogs(StartCode),
    DeleteTable(TableName),
    Update {
        server: StartCode,
        version: u64,
    },
    /// Each region by its place in the table and its epoch.
    Regions {
        server: StartCode,
        table: TableName,
        step: Step,
        regions: Vec<(usize, u64)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Open,
    Close,
    Flush(ProcedureId),
}

type Plan = Vec<(Ticket, Work)>;

impl State {
    /// The work to start. The caller owes one [`Self::finish`] for each piece.
    pub fn plan(&mut self, now: Now) -> Plan {
        self.assign();
        self.finish_procedures(now);
        let mut plan = Plan::new();
        if self.is_stored() {
            self.publish();
            self.plan_updates(&mut plan);
            self.plan_logs(&mut plan);
            self.plan_tables(&mut plan);
        } else if !self.saving {
            (self.unsaved, self.saving) = (false, true);
            plan.push((Ticket::Save, Work::Save(stored::encode(&self.record))));
        }
        plan
    }

    /// Takes the outcome of a piece of work. What failed is planned again, if it is still needed.
    pub fn finish(&mut self, ticket: Ticket, succeeded: bool) {
        let Record { servers, dead, tables, .. } = &mut self.record;
        match ticket {
            Ticket::Save => (self.saving, self.unsaved) = (false, self.unsaved || !succeeded),
            // Deleting again does no harm, so this is stored with whatever changes next.
            Ticket::DeleteLogs(server) if succeeded => drop(dead.remove(&server)),
            Ticket::Fence(server) | Ticket::DeleteLogs(server) => {
                dead.entry(server).and_modify(|dead| (dead.busy, dead.fenced) = (false, dead.fenced || succeeded));
            }
            Ticket::DeleteTable(name) if succeeded => {
                tables.remove(&name);
                self.changed();
            }
            Ticket::DeleteTable(name) => drop(tables.entry(name).and_modify(|table| table.busy = false)),
            Ticket::Update { server, version } => {
                let Some(server) = servers.get_mut(&server) else { return };
                server.updating = false;
                if succeeded {
                    server.catalog_version = version;
                }
            }
            Ticket::Regions { server, table, step, regions } => {
                let Some(table) = tables.get_mut(&table) else { return };
                for (index, epoch) in regions {
                    let is_same = |region: &&mut Region| (region.server, region.epoch) == (Some(server), epoch);
                    let Some(region) = table.regions.get_mut(index).filter(is_same) else { continue };
                    region.busy = false;
                    if succeeded {
                        self.unsaved |= region.complete(step);
                        self.catalog_stale = true;
                    }
                }
            }
        }
    }

    /// Gives each region that needs a server to the one with the fewest of its table, and then the fewest of all.
    fn assign(&mut self) {
        let Record { servers, tables, .. } = &mut self.record;
        let is_homeless = |wanted, region: &Region| region.server.is_none() && (wanted || !region.replay.is_empty());
        let has_homeless =
            |table: &Table| table.regions.iter().any(|region| is_homeless(table.is_wanted_open(), region));
        let heard = servers.iter().filter(|(_, server)| server.lease_end.is_some());
        let idle: BTreeMap<StartCode, usize> = heard.map(|(start_code, _)| (*start_code, 0)).collect();
        if idle.is_empty() || !tables.values().any(has_homeless) {
            return;
        }
        let count = |mut loads: BTreeMap<StartCode, usize>, table: &Table| {
            for server in table.regions.iter().filter_map(|region| region.server) {
                loads.entry(server).and_modify(|load| *load += 1);
            }
            loads
        };
        let mut totals = tables.values().fold(idle.clone(), count);
        for table in tables.values_mut().filter(|table| has_homeless(table)) {
            let (wanted, mut shares) = (table.is_wanted_open(), count(idle.clone(), table));
            for region in table.regions.iter_mut().filter(|region| is_homeless(wanted, region)) {
                let loads = shares.iter_mut().zip(totals.values_mut());
                if let Some(((server, share), total)) = loads.min_by_key(|((_, share), total)| (**share, **total)) {
                    (*share, *total) = (*share + 1, *total + 1);
                    (region.server, region.epoch) = (Some(*server), region.epoch + 1);
                }
            }
        }
        self.changed();
    }

    fn publish(&mut self) {
        if !std::mem::take(&mut self.catalog_stale) {
            return;
        }
        let region = |region: &Region| catalog::Region {
            info: region.info.to_wire(),
            epoch: region.epoch,
            server: region.server.filter(|_| region.open),
            ..Default::default()
        };
        let table = |table: &Table| catalog::Table {
            name: table.schema.name.to_wire(),
            state: table.wire_state().into(),
            regions: table.regions.iter().map(region).collect(),
        };
        let contacts = self.record.servers.values().filter_map(|server| server.contact.as_ref());
        self.catalog.directory.servers = contacts.map(|contact| contact.name.clone()).collect();
        self.catalog.tables = self.record.tables.values().map(table).collect();
        self.catalog.version += 1;
    }

    fn plan_updates(&mut self, plan: &mut Plan) {
        let (term, version) = (self.catalog.term, self.catalog.version);
        for (&start_code, server) in &mut self.record.servers {
            let Some(contact) = &server.contact else { continue };
            if server.catalog_version < version && !server.updating {
                server.updating = true;
                let to = Addressee { server: server.incarnation(start_code), term };
                let request = UpdateCatalogRequest { to, catalog: self.catalog.clone() };
                plan.push((
                    Ticket::Update { server: start_code, version },
                    Work::Update(contact.address.clone(), request),
                ));
            }
        }
    }

    fn plan_logs(&mut self, plan: &mut Plan) {
        let regions = self.record.tables.values().flat_map(|table| &table.regions);
        let needed: BTreeSet<_> = regions.flat_map(|region| &region.replay).collect();
        for (&start_code, dead) in self.record.dead.iter_mut().filter(|(_, dead)| !dead.busy) {
            let directory = log_directory(&self.config.root, &dead.id, start_code);
            plan.push(match (dead.fenced, needed.contains(&start_code)) {
                (false, _) => (Ticket::Fence(start_code), Work::Fence(directory)),
                (true, false) => (Ticket::DeleteLogs(start_code), Work::DeleteLogs(fenced(&directory))),
                (true, true) => continue,
            });
            dead.busy = true;
        }
    }

    fn plan_tables(&mut self, plan: &mut Plan) {
        let (root, term) = (&self.config.root, self.catalog.term);
        let Record { servers, dead, tables, procedures, .. } = &mut self.record;
        let running =
            procedures.iter().filter(|(_, procedure)| procedure.is_flush && procedure.finished_millis.is_none());
        let flushes: BTreeMap<_, _> = running.map(|(id, procedure)| (&procedure.table, *id)).collect();
        let fenced_logs = |server: &StartCode| {
            let dead = dead.get(server).filter(|dead| dead.fenced)?;
            Some(fenced(&log_directory(root, &dead.id, *server)))
        };
        for (name, table) in tables {
            if table.phase == Phase::Deleting && !std::mem::replace(&mut table.busy, true) {
                plan.push((Ticket::DeleteTable(name.clone()), Work::DeleteTable(name.directory(root))));
            }
            let (wanted, flush) = (table.is_wanted_open(), flushes.get(name).copied().unwrap_or(0));
            let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (index, region) in table.regions.iter_mut().enumerate() {
                let (Some(server), Some(step)) = (region.server, region.next_step(wanted, flush)) else { continue };
                if let Some(replay) = region.replay.iter().map(fenced_logs).collect::<Option<Vec<_>>>() {
                    batches.entry((server, step)).or_default().push((index, region, replay));
                }
            }
            for ((start_code, step), mut batch) in batches {
                let Some(server) = servers.get(&start_code) else { continue };
                let Some(address) = server.contact.as_ref().map(|contact| contact.address.clone()) else { continue };
                batch.iter_mut().for_each(|(_, region, _)| region.busy = true);
                let regions = batch.iter().map(|(index, region, _)| (*index, region.epoch)).collect();
                let ticket = Ticket::Regions { server: start_code, table: name.clone(), step, regions };
                let to = Addressee { server: server.incarnation(start_code), term };
                let named = batch.into_iter().map(|(_, region, replay)| (region.info.to_wire(), region.epoch, replay));
                let plain = |(info, epoch, _)| RegionEpoch { info, epoch };
                let work = match step {
                    Step::Open => {
                        let regions = named.map(|(info, epoch, replay)| open_regions_request::Region {
                            info,
                            epoch,
                            replay,
                            ..Default::default()
                        });
                        Work::Open(
                            address,
                            OpenRegionsRequest {
                                to,
                                schema: table.schema.wire().clone(),
                                regions: regions.collect(),
                                hold_millis: None,
                            },
                        )
                    }
                    Step::Close => {
                        Work::Close(address, CloseRegionsRequest { to, regions: named.map(plain).collect() })
                    }
                    Step::Flush(_) => {
                        Work::Flush(address, FlushRegionsRequest { to, regions: named.map(plain).collect() })
                    }
                };
                plan.push((ticket, work));
            }
        }
    }
}

impl Region {
    /// A region with logs to replay is opened even on the way to being disabled, so that they can go.
    fn next_step(&self, wanted_open: bool, flush: ProcedureId) -> Option<Step> {
        if self.busy {
            None
        } else if !wanted_open && self.replay.is_empty() {
            Some(Step::Close)
        } else if !self.open {
            Some(Step::Open)
        } else {
            (self.flushed_for < flush).then_some(Step::Flush(flush))
        }
    }

    /// Whether something changed that has to be stored.
    fn complete(&mut self, step: Step) -> bool {
        match step {
            Step::Open => {
                self.open = true;
                !std::mem::take(&mut self.replay).is_empty()
            }
            Step::Close => {
                (self.server, self.open) = (None, false);
                true
            }
            Step::Flush(procedure) => {
                self.flushed_for = procedure;
                false
            }
        }
    }
}
