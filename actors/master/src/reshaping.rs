//! Splits and merges: when they are due, the moment at which they happen, and what they leave behind.

use std::collections::BTreeMap;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_table_model::{RegionInfo, Schema, SplitTiming};

use crate::Config;
use crate::region::{Intent, Region};
use crate::state::{Now, Phase, StartCode, State, Switch};
use crate::tables::check_name;

impl State {
    /// Acts on the servers' reports: splits what is too large, and notes which parents are no longer needed.
    pub fn review_reports(&mut self, now: Now) {
        if !std::mem::take(&mut self.has_reports) {
            return;
        }
        let may_split = self.is_on(Switch::Split) && self.check_room(1).is_ok();
        let mut splitting = false;
        for table in self.record.tables.values_mut().filter(|table| table.phase == Phase::Enabled) {
            let mut shares: BTreeMap<StartCode, usize> = BTreeMap::new();
            table.regions.iter().filter_map(|it| it.server).for_each(|server| *shares.entry(server).or_default() += 1);
            for region in &mut table.regions {
                let Some(server) = region.server else { continue };
                let Some(load) = self.record.servers.get(&server).and_then(|it| it.load_of(region)) else { continue };
                let borrowed = region.borrows.len();
                region.borrows.retain(|parent| load.borrows.contains(parent));
                self.unsaved |= region.borrows.len() < borrowed;
                let limit = size_limit(&table.schema, &self.config, shares[&server]).max(region.indivisible_below);
                // While it shares files, a split would only add to the compaction that is owed.
                if may_split && load.file_bytes > limit && region.borrows.is_empty() && region.is_steady() {
                    region.indivisible_below = load.file_bytes.saturating_add(load.file_bytes / 4);
                    (region.intent, splitting) = (Some(Intent::Split(None)), true);
                }
            }
        }
        if splitting {
            self.changed();
            self.balance_soon(now);
        }
    }

    /// Takes the row that a region's server has proposed.
    pub fn found_split_key(&mut self, info: &RegionInfo, row: Result<Option<Bytes>, RemoteError>, now: Now) {
        let (id, row) = (self.next_id(now), self.check_quotas(info.table().namespace(), 0, 1).and(row));
        let Some(table) = self.record.tables.get_mut(info.table()) else { return };
        let Some(index) = table.position(info) else { return };
        let region = &mut table.regions[index];
        if region.intent != Some(Intent::Split(None)) {
            return;
        }
        let row = row.and_then(|row| row.ok_or_else(|| refusal("it has too few rows")));
        match row.and_then(|row| split_key(&table.schema, info, &row, id)) {
            Ok(key) => region.intent = Some(Intent::Split(Some(key))),
            Err(error) => {
                (region.intent, region.prepared) = (None, false);
                let (id, cause) = (region.procedure, format!("{} is NOT splittable: {}", region.name(), error.message));
                self.fail_procedure(id, cause);
            }
        }
        self.changed();
    }

    /// Replaces the regions that have come to rest for a split or a merge.
    pub fn reshape(&mut self, now: Now) {
        let (id, mut changed, mut failures) = (self.next_id(now), false, Vec::new());
        let is_reshaping = |region: &Region| matches!(region.intent, Some(Intent::Split(_) | Intent::Merge));
        let merge_together = |left: &Region, right: &Region| {
            left.procedure == right.procedure && [left, right].iter().all(|it| it.intent == Some(Intent::Merge))
        };
        for table in self.record.tables.values_mut() {
            let mut start = 0;
            while let Some(offset) = table.regions[start..].iter().position(is_reshaping) {
                start += offset;
                let count = table.regions[start..].chunk_by(merge_together).next().map_or(1, <[_]>::len);
                let parents = &mut table.regions[start..start + count];
                if let Some(cause) = parents.iter().find_map(Region::trouble) {
                    failures.push((parents[0].procedure, format!("a region cannot be opened: {cause}")));
                    parents.iter_mut().for_each(|parent| (parent.intent, parent.prepared) = (None, false));
                    changed = true;
                } else if parents.iter().all(Region::is_at_rest)
                    && let Some(children) = children(parents, id)
                {
                    let parents = table.regions.splice(start..start + count, children);
                    table.retired.extend(parents.map(|parent| parent.info.encoded_name().to_owned()));
                    changed = true;
                } else {
                    start += count;
                }
            }
        }
        failures.into_iter().for_each(|(procedure, cause)| self.fail_procedure(procedure, cause));
        if changed {
            self.allot_id(now);
        }
    }
}

/// The key at which to split in place of `row`, for children with about this id.
pub fn split_key(schema: &Schema, region: &RegionInfo, row: &[u8], id: u64) -> Result<Bytes, RemoteError> {
    let key = schema.split_policy.boundary(row);
    if !region.contains(&key) || key == region.start_key() {
        return Err(refusal(format!("the split key \"{}\" is not inside the region", key.escape_ascii())));
    }
    check_name(&RegionInfo::new(schema.name.clone(), key.clone(), Bytes::new(), id))?;
    Ok(key)
}

fn children(parents: &[Region], id: u64) -> Option<Vec<Region>> {
    let (first, last) = (parents.first()?, parents.last()?);
    let edges = match first.intent.as_ref()? {
        Intent::Split(key) => vec![first.info.start_key(), key.as_ref()?, last.info.end_key()],
        _ => vec![first.info.start_key(), last.info.end_key()],
    };
    let info = |keys: &[&Bytes]| RegionInfo::new(first.info.table().clone(), keys[0].clone(), keys[1].clone(), id);
    Some(edges.windows(2).map(|keys| Region::descended_from(parents, info(keys))).collect())
}

/// `share` is the number of the table's regions on the same server.
fn size_limit(schema: &Schema, config: &Config, share: usize) -> u64 {
    let largest = schema.split_bytes.unwrap_or(config.split_bytes);
    match schema.split_policy.timing {
        _ if !schema.split_enabled => u64::MAX,
        SplitTiming::OnRequest => u64::MAX,
        SplitTiming::Stepping if share == 1 => {
            largest.min(schema.flush_bytes.unwrap_or(config.flush_bytes).saturating_mul(2))
        }
        _ => largest,
    }
}
