//! Gathers the regions' next operations into commands for their servers, and takes the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use howdah_protocol::hbase::GetRegionInfoRequest;
use howdah_protocol::hbase::cluster::{
    Addressee, CloseRegionsRequest, FlushRegionsRequest, OpenRegionsRequest, RegionEpoch, Salvage, open_regions_request,
};
use howdah_runtime::wire::CallError;
use howdah_table_model::RegionInfo;

use crate::layout::{fenced, log_directory};
use crate::membership::{Logs, Server};
use crate::plan::{Plan, Ticket};
use crate::procedures::Goal;
use crate::region::{Intent, Region, RegionOp};
use crate::state::{Now, StartCode, State, Table};
use crate::work::{Outcome, Work, WorkError};

/// A command is answered when its last region is done. So few of a table's regions leave their servers at a time.
const MAX_IN_FLIGHT: usize = 16;

#[derive(Debug)]
pub struct Command {
    server: StartCode,
    op: RegionOp,
    /// Each with its epoch.
    regions: Vec<(RegionInfo, u64)>,
}

/// The places in their table of the regions that share a command. The key's last part keeps a region apart.
type Batches = BTreeMap<(StartCode, RegionOp, Option<usize>), Vec<usize>>;

impl Command {
    pub fn is_answered_by(&self, error: &WorkError) -> bool {
        matches!(self.op, RegionOp::Open | RegionOp::Refresh | RegionOp::FindSplitKey)
            && matches!(error, WorkError::Server(CallError::Remote(_)))
    }
}

impl State {
    pub fn plan_commands(&self, plan: &mut Plan, now: Now) {
        for table in self.tables_to_command() {
            for ((server, op, _), places) in self.batches(table) {
                let regions: Vec<_> = places.iter().map(|place| &table.regions[*place]).collect();
                let Some(work) = self.command(server, op, table, &regions, now) else { continue };
                regions.iter().for_each(|region| region.begin_op(op));
                let regions = regions.iter().map(|region| (region.info.clone(), region.epoch)).collect();
                plan.push((Ticket::Command(Command { server, op, regions }), work));
            }
        }
    }

    pub fn finish_command(&mut self, Command { server, op, regions }: Command, outcome: Outcome, now: Now) {
        // Without an answer the command is repeated.
        let answer = match outcome {
            Ok(found) => Some(Ok(found)),
            Err(WorkError::Server(CallError::Remote(refusal))) => Some(Err(refusal)),
            Err(_) => None,
        };
        for (info, epoch) in regions {
            // Its server may have died meanwhile, and then the answer is about an assignment that is over.
            let is_same = |region: &&Region| (region.server(), region.epoch) == (Some(server), epoch);
            let Some(region) = self.record.region(&info).filter(is_same) else { continue };
            region.end_op(op);
            match (op, &answer) {
                (RegionOp::Open | RegionOp::Refresh, Some(Ok(lost))) => {
                    let (id, record) = (region.procedure, self.record.edit());
                    if let Some((lost, salvage)) = lost.as_ref().zip(record.procedures.get_mut(&id)) {
                        salvage.lost = String::from_utf8_lossy(lost).lines().map(String::from).collect();
                    }
                    record.region_mut(&info).opened(op == RegionOp::Open);
                }
                (RegionOp::Open | RegionOp::Refresh, Some(Err(refusal))) => {
                    self.record.edit().region_mut(&info).open_refused(server, refusal.message.clone(), now.instant);
                }
                (RegionOp::Close, Some(Ok(_))) => {
                    let demand = self.record.tables[info.table()].demand();
                    self.record.edit().region_mut(&info).closed(demand);
                }
                (RegionOp::Flush(procedure), Some(Ok(_))) => region.flushed(procedure),
                (RegionOp::Preflush, Some(Ok(_))) => region.preflushed(),
                (RegionOp::FindSplitKey, Some(found)) => self.found_split_key(&info, found.clone(), now),
                (_, None | Some(Err(_))) => {}
            }
        }
    }

    fn tables_to_command(&self) -> Vec<&Table> {
        let tables = &self.record.tables;
        if self.record.servers.values().any(Server::gives_up_regions) {
            return tables.values().collect();
        }
        let named = self.running_procedures().filter_map(|(_, it)| tables.get_key_value(&it.task.as_ref()?.1));
        BTreeMap::from_iter(tables.restless().chain(named)).into_values().collect()
    }

    fn batches(&self, table: &Table) -> Batches {
        let name = &table.schema.name;
        let flush = self.running_procedures().filter(|(_, procedure)| procedure.is_running(Goal::Flush, name)).last();
        let (flush, can_move) = (flush.map_or(0, |(id, _)| *id), self.assignable_servers().next().is_some());
        let is_merging = |region: &Region| region.intent == Some(Intent::Merge);
        let unflushed = table.regions.iter().filter(|region| is_merging(region) && region.state().needs_preflush());
        let unready_merges: BTreeSet<_> = unflushed.map(|region| region.procedure).collect();
        let has_set_out = |region: &Region| region.has_op_in_flight() || !region.state().needs_preflush();
        let in_flight = table.regions.iter().filter(|region| region.is_in_transition() && has_set_out(region));
        let mut room = MAX_IN_FLIGHT.saturating_sub(in_flight.count());
        let mut batches = Batches::new();
        for (place, region) in table.regions.iter().enumerate() {
            let Some((start_code, server)) = region.server().and_then(|it| self.record.servers.get_key_value(&it))
            else {
                continue;
            };
            let Some(op) = region.next_op(table.demand(), server.gives_up_regions() && can_move, flush) else {
                continue;
            };
            let logs = |dead| self.record.dead.get(dead).map(|dead| dead.logs.get());
            let is_ready = |dead| matches!(logs(dead), Some(Logs::Closed(_) | Logs::Stuck(_)));
            let is_alone = match op {
                RegionOp::Open | RegionOp::Refresh if !region.replay.iter().all(is_ready) => continue,
                // One region's fault fails the whole command.
                RegionOp::Open | RegionOp::Refresh => region.failure.is_some() || region.salvaging,
                RegionOp::Close if is_merging(region) && unready_merges.contains(&region.procedure) => continue,
                RegionOp::Preflush if !is_merging(region) && room == 0 => continue,
                RegionOp::Preflush => {
                    room = room.saturating_sub(1);
                    false
                }
                _ => op == RegionOp::FindSplitKey,
            };
            batches.entry((*start_code, op, is_alone.then_some(place))).or_default().push(place);
        }
        batches
    }

    fn command(
        &self,
        start_code: StartCode,
        op: RegionOp,
        table: &Table,
        regions: &[&Region],
        now: Now,
    ) -> Option<Work> {
        let server = self.record.servers.get(&start_code)?;
        let address = server.address()?.to_owned();
        let to = Addressee { server: server.incarnation(start_code), term: self.catalog.term };
        let named = || regions.iter().map(|it| RegionEpoch { info: it.info.to_wire(), epoch: it.epoch }).collect();
        Some(match op {
            RegionOp::Open | RegionOp::Refresh => {
                let logs =
                    |dead: &StartCode| fenced(&log_directory(&self.config.root, &self.record.dead[dead].id, *dead));
                let order = |region: &&Region| open_regions_request::Region {
                    info: region.info.to_wire(),
                    epoch: region.epoch,
                    replay: region.replay.iter().map(logs).collect(),
                    parents: region.parents.iter().map(RegionInfo::to_wire).collect(),
                    links: region.links.clone(),
                    stays_closed: Some(op == RegionOp::Refresh),
                    started: Some(region.started),
                    barrier: Some(self.stamp()),
                    salvage: (region.salvaging).then(|| Salvage {
                        id: region.procedure,
                        references: region.references.iter().cloned().collect(),
                    }),
                };
                let leases = regions.iter().flat_map(|region| &region.replay).map(|dead| self.lease_left(*dead, now));
                let hold_millis = leases.max().map(|left| left.as_nanos().div_ceil(1_000_000) as u64);
                let unclosed = self.record.dead.iter().filter(|(_, dead)| !matches!(dead.logs.get(), Logs::Closed(_)));
                let unclosed = unclosed.map(|(start_code, _)| logs(start_code)).collect();
                let (schema, regions) = (table.schema.wire().clone(), regions.iter().map(order).collect());
                Work::Open(
                    address,
                    OpenRegionsRequest { to, schema, regions, hold_millis, unclosed, archives: Some(table.archives) },
                )
            }
            RegionOp::Close => Work::Close(address, CloseRegionsRequest { to, regions: named() }),
            RegionOp::Flush(_) | RegionOp::Preflush => {
                Work::Flush(address, FlushRegionsRequest { to, regions: named() })
            }
            RegionOp::FindSplitKey => {
                let region = regions.first()?.info.specifier();
                Work::FindSplitKey(
                    address,
                    GetRegionInfoRequest { region, wants_split_key: Some(true), ..Default::default() },
                )
            }
        })
    }

    /// For how long a fenced server may still answer reads.
    pub fn lease_left(&self, start_code: StartCode, now: Now) -> Duration {
        let dead = &self.record.dead[&start_code];
        if dead.lease.is_zero() {
            return Duration::ZERO;
        }
        // A hundredth more, for clocks that run at different rates.
        let end = dead.fenced_at().unwrap_or(now.instant) + dead.lease + dead.lease / 100;
        end.max(self.grants.predecessor_leases_end).saturating_duration_since(now.instant)
    }
}
