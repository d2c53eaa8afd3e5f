//! Which server gets which region. Each table is spread evenly, and then the numbers of all regions.

use std::collections::BTreeMap;
use std::time::Duration;

use howdah_protocol::hbase::{BalanceRequest, BalanceResponse};

use crate::region::{Demand, Intent, Region};
use crate::state::{Now, StartCode, State, Switch, Table};

/// Servers that start together are balanced once.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// How many regions each server has or is getting.
type Counts = BTreeMap<StartCode, usize>;

/// A region that can be moved, by its table's place and its own.
type Place = (usize, usize);

impl State {
    /// Gives each region that needs a server to the one with the fewest of its table, and then the fewest of all.
    pub fn assign(&mut self, now: Now) {
        let has_unassigned =
            |table: &Table| table.regions.iter().any(|it| it.needs_server(table.demand(), now.instant));
        let names = self.record.restless_tables_where(has_unassigned);
        if self.assignable_servers().next().is_none() || names.is_empty() {
            return;
        }
        let (idle, mut totals) = (self.count([].iter()), self.count(self.regions()));
        for name in names {
            let table = self.record.edit().table_mut(&name);
            let (demand, mut shares) = (table.demand(), count_into(idle.clone(), table.regions.iter()));
            for region in table.regions.iter_mut().filter(|region| region.needs_server(demand, now.instant)) {
                let failed_on = region.failure.as_ref().map(|failure| failure.server);
                let rank = |server: &StartCode| (Some(*server) == failed_on, shares[server], totals[server]);
                let preferred = region.destination().filter(|server| idle.contains_key(server));
                let Some(server) = preferred.or_else(|| idle.keys().copied().min_by_key(rank)) else { continue };
                // One that has a destination is counted there already.
                if preferred.is_none() {
                    for counts in [&mut shares, &mut totals] {
                        counts.entry(server).and_modify(|count| *count += 1);
                    }
                }
                region.assign(server);
            }
        }
    }

    /// The server with the fewest regions, apart from this one.
    pub fn idlest_besides(&self, server: Option<StartCode>) -> Option<StartCode> {
        let others = self.count(self.regions()).into_iter().filter(|(other, _)| Some(*other) != server);
        others.min_by_key(|(_, count)| *count).map(|(other, _)| other)
    }

    pub fn balance_soon(&mut self, now: Now) {
        self.balance_at = self.balance_at.min(now.instant + SETTLING_TIME);
    }

    pub fn balance_if_due(&mut self, now: Now) {
        if self.balance_at <= now.instant && (!self.is_on(Switch::Balancer) || self.balance(Default::default()).ran) {
            self.balance_at = now.instant + self.config.balancer_period;
        }
    }

    pub fn balance(&mut self, request: BalanceRequest) -> BalanceResponse {
        let is_quiet = self.record.servers.values().all(|server| server.address().is_some() && !server.is_overdue())
            && !self.unsettled_regions().any(Region::is_in_transition);
        if !(self.is_on(Switch::Balancer) || request.dry_run()) || !(is_quiet || request.despite_transitions()) {
            return BalanceResponse::default();
        }
        let moves = self.plan_moves();
        let calculated = moves.len() as u32;
        let executed = if request.dry_run() { 0 } else { calculated };
        if executed > 0 {
            let names = self.record.tables_where(|_| true);
            for ((table, region), server) in moves {
                self.record.edit().table_mut(&names[table]).regions[region].intent = Some(Intent::Move(server));
            }
        }
        BalanceResponse { ran: true, moves_calculated: Some(calculated), moves_executed: Some(executed) }
    }

    /// Each move lowers the sum of the squares of a table's shares, or keeps that and lowers the totals'. So it ends.
    fn plan_moves(&self) -> BTreeMap<Place, StartCode> {
        let mut totals = self.count(self.regions());
        let mut spreads: Vec<_> = (self.record.tables.values().enumerate())
            .filter(|(_, table)| table.demand() == Demand::Serve)
            .map(|(index, table)| Spread::new(index, table, self.count(table.regions.iter())))
            .collect();
        let mut moves = BTreeMap::new();
        for spread in &mut spreads {
            while let Some((from, to)) = extremes(&spread.shares, &totals)
                && spread.shift(from, to, &mut totals, &mut moves)
            {}
        }
        while let Some((from, to)) = extremes(&totals, &totals) {
            let mut surplus = spreads.iter_mut().filter(|spread| spread.shares[&from] > spread.shares[&to]);
            if !surplus.any(|spread| spread.shift(from, to, &mut totals, &mut moves)) {
                break;
            }
        }
        moves
    }

    fn count<'a>(&self, regions: impl Iterator<Item = &'a Region>) -> Counts {
        count_into(self.assignable_servers().map(|server| (server, 0)).collect(), regions)
    }
}

fn count_into<'a>(mut counts: Counts, regions: impl Iterator<Item = &'a Region>) -> Counts {
    for server in regions.filter_map(|region| region.destination().or(region.server())) {
        counts.entry(server).and_modify(|count| *count += 1);
    }
    counts
}

/// The fullest server and the emptiest, if they differ by more than one region.
fn extremes(counts: &Counts, tie_break: &Counts) -> Option<(StartCode, StartCode)> {
    let rank = |server: &StartCode| (counts[server], tie_break[server]);
    let (from, to) = (counts.keys().copied().max_by_key(rank)?, counts.keys().copied().min_by_key(rank)?);
    (counts[&from] > counts[&to] + 1).then_some((from, to))
}

/// Where one table's regions would be.
struct Spread {
    shares: Counts,
    movable: BTreeMap<StartCode, Vec<Place>>,
}

impl Spread {
    fn new(index: usize, table: &Table, shares: Counts) -> Self {
        let mut movable: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (position, region) in table.regions.iter().enumerate() {
            if let Some(server) = region.server().filter(|_| region.is_steady()) {
                movable.entry(server).or_default().push((index, position));
            }
        }
        Self { shares, movable }
    }

    /// False if `from` has no region that can move.
    fn shift(
        &mut self,
        from: StartCode,
        to: StartCode,
        totals: &mut Counts,
        moves: &mut BTreeMap<Place, StartCode>,
    ) -> bool {
        let Some(place) = self.movable.get_mut(&from).and_then(Vec::pop) else { return false };
        self.movable.entry(to).or_default().push(place);
        moves.insert(place, to);
        for counts in [&mut self.shares, totals] {
            counts.entry(from).and_modify(|count| *count -= 1);
            counts.entry(to).and_modify(|count| *count += 1);
        }
        true
    }
}
