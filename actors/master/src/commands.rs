//! Gathers the regions' next steps into commands for their servers, and takes the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use howdah_protocol::hbase::GetRegionInfoRequest;
use howdah_protocol::hbase::cluster::{
    Addressee, CloseRegionsRequest, FlushRegionsRequest, OpenRegionsRequest, RegionEpoch, Salvage, open_regions_request,
};
use howdah_runtime::wire::CallError;
use howdah_table_model::{RegionInfo, TableName};

use crate::layout::{fenced, log_directory};
use crate::plan::{Plan, Ticket};
use crate::procedures::Goal;
use crate::region::{Intent, Region, Step};
use crate::state::{Now, StartCode, State, Table};
use crate::work::{Outcome, Work, WorkError};

/// A command is answered when its last region is done. So few of a table's regions leave their servers at a time.
const MAX_IN_FLIGHT: usize = 16;

#[derive(Debug)]
pub struct Command {
    server: StartCode,
    table: TableName,
    step: Step,
    /// Each with its epoch.
    regions: Vec<(RegionInfo, u64)>,
}

/// The places in their table of the regions that share a command. The key's last part keeps a region apart.
type Batches = BTreeMap<(StartCode, Step, Option<usize>), Vec<usize>>;

impl Command {
    pub fn is_answered_by(&self, error: &WorkError) -> bool {
        matches!(self.step, Step::Open | Step::Settle | Step::FindSplitKey)
            && matches!(error, WorkError::Server(CallError::Remote(_)))
    }
}

impl State {
    pub fn plan_commands(&mut self, plan: &mut Plan, now: Now) {
        let due: Vec<_> = self.record.tables.iter().map(|(name, table)| (name.clone(), self.batches(table))).collect();
        for (name, batches) in due {
            for ((server, step, _), places) in batches {
                let table = &self.record.tables[&name];
                let regions: Vec<_> = places.iter().map(|place| &table.regions[*place]).collect();
                let Some(work) = self.command(server, step, table, &regions, now) else { continue };
                let regions = regions.iter().map(|region| (region.info.clone(), region.epoch)).collect();
                plan.push((Ticket::Command(Command { server, table: name.clone(), step, regions }), work));
                let Some(table) = self.record.tables.get_mut(&name) else { continue };
                places.into_iter().for_each(|place| table.regions[place].busy = true);
            }
        }
    }

    pub fn finish_command(&mut self, Command { server, table, step, regions }: Command, outcome: Outcome, now: Now) {
        // Without an answer the command is repeated.
        let answer = match outcome {
            Ok(found) => Some(Ok(found)),
            Err(WorkError::Server(CallError::Remote(refusal))) => Some(Err(refusal)),
            Err(_) => None,
        };
        for (info, epoch) in regions {
            let Some(table) = self.record.tables.get_mut(&table) else { return };
            let (demand, Some(index)) = (table.demand(), table.position(&info)) else { continue };
            let region = &mut table.regions[index];
            if (region.server, region.epoch) != (Some(server), epoch) {
                continue;
            }
            region.busy = false;
            match (step, &answer) {
                (Step::FindSplitKey, Some(found)) => self.found_split_key(&info, found.clone(), now),
                (Step::Open | Step::Settle, Some(Err(refusal))) => {
                    region.fail(server, refusal.message.clone(), now.instant);
                    self.changed();
                }
                (_, Some(Ok(found))) => {
                    if let Some((lost, salvage)) = found.as_ref().zip(self.record.procedures.get_mut(&region.procedure))
                    {
                        salvage.lost = String::from_utf8_lossy(lost).lines().map(String::from).collect();
                    }
                    let has_changed = region.complete(step, demand);
                    if has_changed {
                        self.changed();
                    }
                }
                _ => {}
            }
        }
    }

    fn batches(&self, table: &Table) -> Batches {
        let name = &table.schema.name;
        let flush = self.record.procedures.iter().rfind(|(_, procedure)| procedure.is_running(Goal::Flush, name));
        let (flush, has_hosts) = (flush.map_or(0, |(id, _)| *id), self.hosts().next().is_some());
        let is_merging = |region: &Region| region.intent == Some(Intent::Merge);
        let unprepared = table.regions.iter().filter(|region| is_merging(region) && region.open && !region.prepared);
        let unready_merges: BTreeSet<_> = unprepared.map(|region| region.procedure).collect();
        let in_flight = table.regions.iter().filter(|it| it.is_in_transit() && (it.busy || it.prepared || !it.open));
        let mut room = MAX_IN_FLIGHT.saturating_sub(in_flight.count());
        let mut batches = Batches::new();
        for (place, region) in table.regions.iter().enumerate() {
            let Some((start_code, server)) = region.server.and_then(|it| self.record.servers.get_key_value(&it)) else {
                continue;
            };
            let Some(step) = region.next_step(table.demand(), server.leaving && has_hosts, flush) else { continue };
            let is_settled = |dead| self.record.dead.get(dead).is_some_and(|dead| dead.recovered || dead.overdue);
            let is_alone = match step {
                Step::Open | Step::Settle if !region.replay.iter().all(is_settled) => continue,
                // One region's fault fails the whole command.
                Step::Open | Step::Settle => region.failure.is_some() || region.salvaging,
                Step::Close if is_merging(region) && unready_merges.contains(&region.procedure) => continue,
                Step::Prepare if !is_merging(region) && room == 0 => continue,
                Step::Prepare => {
                    room = room.saturating_sub(1);
                    false
                }
                _ => step == Step::FindSplitKey,
            };
            batches.entry((*start_code, step, is_alone.then_some(place))).or_default().push(place);
        }
        batches
    }

    fn command(&self, start_code: StartCode, step: Step, table: &Table, regions: &[&Region], now: Now) -> Option<Work> {
        let server = self.record.servers.get(&start_code)?;
        let address = server.address()?.to_owned();
        let to = Addressee { server: server.incarnation(start_code), term: self.catalog.term };
        let named = || regions.iter().map(|it| RegionEpoch { info: it.info.to_wire(), epoch: it.epoch }).collect();
        Some(match step {
            Step::Open | Step::Settle => {
                let logs =
                    |dead: &StartCode| fenced(&log_directory(&self.config.root, &self.record.dead[dead].id, *dead));
                let order = |region: &&Region| open_regions_request::Region {
                    info: region.info.to_wire(),
                    epoch: region.epoch,
                    replay: region.replay.iter().map(logs).collect(),
                    parents: region.parents.iter().map(RegionInfo::to_wire).collect(),
                    stays_closed: Some(step == Step::Settle),
                    started: Some(region.started),
                    salvage: (region.salvaging)
                        .then(|| Salvage { id: region.procedure, borrows: region.borrows.iter().cloned().collect() }),
                };
                let leases = regions.iter().flat_map(|region| &region.replay).map(|dead| self.lease_left(*dead, now));
                let hold_millis = leases.max().map(|left| left.as_nanos().div_ceil(1_000_000) as u64);
                let unclosed = self.record.dead.iter().filter(|(_, it)| !it.recovered).map(|it| logs(it.0)).collect();
                let (schema, regions) = (table.schema.wire().clone(), regions.iter().map(order).collect());
                Work::Open(address, OpenRegionsRequest { to, schema, regions, hold_millis, unclosed })
            }
            Step::Close => Work::Close(address, CloseRegionsRequest { to, regions: named() }),
            Step::Flush(_) | Step::Prepare => Work::Flush(address, FlushRegionsRequest { to, regions: named() }),
            Step::FindSplitKey => {
                let region = regions.first()?.info.specifier();
                Work::FindSplitKey(
                    address,
                    GetRegionInfoRequest { region, wants_split_key: Some(true), ..Default::default() },
                )
            }
        })
    }

    /// For how long a fenced server may still answer reads.
    fn lease_left(&self, start_code: StartCode, now: Now) -> Duration {
        let dead = &self.record.dead[&start_code];
        if dead.lease.is_zero() {
            return Duration::ZERO;
        }
        // A hundredth more, for clocks that run at different rates.
        let end = dead.fenced.unwrap_or(now.instant) + dead.lease + dead.lease / 100;
        end.max(self.grants.foreign_end).saturating_duration_since(now.instant)
    }
}
