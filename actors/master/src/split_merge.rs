//! Splits and merges: when they are due, the moment at which they happen, and what they leave behind.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_table_model::{RegionInfo, Schema, SplitTiming, StorePath};

use crate::Config;
use crate::region::{Intent, Region};
use crate::state::{Now, Phase, StartCode, State, Switch, Table};
use crate::tables::check_name;

impl State {
    /// Acts on the servers' reports: splits what is too large, and notes which parents are no longer needed.
    pub fn review_reports(&mut self, now: Now) {
        if !std::mem::take(&mut self.has_reports) {
            return;
        }
        let may_split = self.is_on(Switch::Split) && self.check_room(1).is_ok();
        let (mut released, mut oversized) = (Vec::new(), Vec::new());
        for table in self.record.tables.values().filter(|table| table.phase == Phase::Enabled) {
            let mut shares: BTreeMap<StartCode, usize> = BTreeMap::new();
            table.regions.iter().filter_map(Region::server).for_each(|server| *shares.entry(server).or_default() += 1);
            for region in &table.regions {
                let Some((server, load)) = region.server().zip(self.load(region)) else { continue };
                let (used, unused): (Vec<_>, _) = region.references.iter().partition(|it| load.references.contains(it));
                released.extend(unused.into_iter().map(|parent| (region.info.clone(), parent.clone())));
                let limit = size_limit(&table.schema, &self.config, shares[&server]).max(region.indivisible_below);
                // While it shares its parents' files, a split would only add to the compaction that is owed.
                let has_parents = used.iter().any(|reference| !StorePath::is_link(reference));
                if may_split && load.file_bytes > limit && !has_parents && region.is_steady() {
                    oversized.push((region.info.clone(), load.file_bytes));
                }
            }
        }
        for (info, parent) in released {
            self.record.edit().region_mut(&info).references.remove(&parent);
        }
        for (info, bytes) in oversized {
            let region = self.record.edit().region_mut(&info);
            (region.intent, region.indivisible_below) = (Some(Intent::Split(None)), bytes.saturating_add(bytes / 4));
            self.balance_soon(now);
        }
    }

    /// Takes the row that a region's server has proposed.
    pub fn found_split_key(&mut self, info: &RegionInfo, row: Result<Option<Bytes>, RemoteError>, now: Now) {
        let (id, row) = (self.next_id(now), self.check_quotas(info.table().namespace(), 0, 1).and(row));
        if self.record.region(info).is_none_or(|region| region.intent != Some(Intent::Split(None))) {
            return;
        }
        let row = row.and_then(|row| row.ok_or_else(|| refusal("it has too few rows")));
        let key = row.and_then(|row| split_key(&self.record.tables[info.table()].schema, info, &row, id));
        let region = self.record.edit().region_mut(info);
        match key {
            Ok(key) => region.intent = Some(Intent::Split(Some(key))),
            Err(error) => {
                region.cancel_intent();
                let (id, cause) = (region.procedure, format!("{} is NOT splittable: {}", region.name(), error.message));
                self.fail_procedure(id, cause);
            }
        }
    }

    /// Replaces the regions that have closed for a split or a merge.
    pub fn split_and_merge(&mut self, now: Now) {
        let (id, before) = (self.next_id(now), self.record.version());
        for name in self.record.restless_tables_where(|table| next_parents(table, 0).is_some()) {
            let mut start = 0;
            while let Some(places) = next_parents(&self.record.tables[&name], start) {
                start = places.start;
                let parents = &self.record.tables[&name].regions[places.clone()];
                if let Some(cause) = parents.iter().find_map(Region::trouble) {
                    self.fail_procedure(parents[0].procedure, format!("a region cannot be opened: {cause}"));
                    self.record.edit().table_mut(&name).regions[places].iter_mut().for_each(Region::cancel_intent);
                } else if parents.iter().all(Region::is_closed)
                    && let Some(children) = children(parents, id)
                {
                    let table = self.record.edit().table_mut(&name);
                    let parents = table.regions.splice(places, children);
                    table.retired.extend(parents.map(|parent| parent.info.encoded_name().to_owned()));
                } else {
                    start = places.end;
                }
            }
        }
        if self.record.version() != before {
            self.allot_id(now);
        }
    }
}

/// The places, from `start` on, of the next region that is to be split or the next ones that are to be merged.
fn next_parents(table: &Table, start: usize) -> Option<Range<usize>> {
    let is_parent = |region: &Region| matches!(region.intent, Some(Intent::Split(_) | Intent::Merge));
    let merge_together = |left: &Region, right: &Region| {
        left.procedure == right.procedure && [left, right].iter().all(|it| it.intent == Some(Intent::Merge))
    };
    let first = start + table.regions[start..].iter().position(is_parent)?;
    Some(first..first + table.regions[first..].chunk_by(merge_together).next()?.len())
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
