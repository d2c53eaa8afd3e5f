//! Which files of a store to compact, under Apache's settings.
//!
//! A minor compaction takes a run of neighbours of which none is much larger than the rest together, so a byte is
//! written again only when its file can grow by a good factor.

use std::ops::Range;
use std::time::Duration;

use howdah_runtime::{SettingError, Settings};
use howdah_table_model::{PURGE_DELAY, Schema};

const MIN_FILES: &str = "hbase.hstore.compaction.min";
const FORMER_MIN_FILES: &str = "hbase.hstore.compactionThreshold";
const MAX_FILES: &str = "hbase.hstore.compaction.max";
const RATIO: &str = "hbase.hstore.compaction.ratio";
const MIN_BYTES: &str = "hbase.hstore.compaction.min.size";
const MAX_BYTES: &str = "hbase.hstore.compaction.max.size";
const BLOCKING_FILES: &str = "hbase.hstore.blockingStoreFiles";
const MAJOR_PERIOD: &str = "hbase.hregion.majorcompaction";
const MAJOR_JITTER: &str = "hbase.hregion.majorcompaction.jitter";
const KEYS: [&str; 10] = [
    MIN_FILES,
    FORMER_MIN_FILES,
    MAX_FILES,
    RATIO,
    MIN_BYTES,
    MAX_BYTES,
    BLOCKING_FILES,
    MAJOR_PERIOD,
    MAJOR_JITTER,
    PURGE_DELAY,
];
/// A peer may still have a marker that is gone here. It would then hide a put that shows here: one that a clock which
/// was set back has stamped, or one that comes late from another site.
const REPLICATED_PURGE_DELAY_MILLIS: i64 = 7 * 24 * 3600 * 1000;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub min_files: usize,
    max_files: usize,
    ratio: f64,
    /// A run that is smaller than this need not keep the ratio.
    min_bytes: u64,
    max_bytes: u64,
    /// Writers wait while a store has so many files.
    pub blocking_files: usize,
    /// Zero for never.
    major_period: Duration,
    major_jitter: f64,
    /// For so long after its timestamp a marker outlasts compactions, if this is above zero.
    purge_delay_millis: i64,
}

impl Policy {
    pub fn from_settings(settings: &Settings, flush_bytes: u64) -> Result<Self, SettingError> {
        let defaults = Self {
            min_files: 3,
            max_files: 10,
            ratio: 1.2,
            min_bytes: flush_bytes,
            max_bytes: u64::MAX,
            blocking_files: 16,
            major_period: Duration::from_secs(7 * 24 * 3600),
            major_jitter: 0.5,
            purge_delay_millis: 0,
        };
        defaults.with(settings)
    }

    /// With the table's and the family's own values of the settings.
    pub fn for_family(mut self, schema: &Schema, family: usize) -> Self {
        if schema.families[family].is_replicated {
            self.purge_delay_millis = self.purge_delay_millis.max(REPLICATED_PURGE_DELAY_MILLIS);
        }
        let own = |key| Some((key, schema.family_setting(family, key)?));
        let settings = KEYS.into_iter().filter_map(own).fold(Settings::default(), |all, (key, it)| all.with(key, it));
        self.with(&settings).unwrap_or_else(|error| {
            log::warn!("{}:{} compacts by the server's settings: {error}", schema.name, schema.families[family].name);
            // This one is no tuning, so it holds whatever is wrong with the others.
            Self { purge_delay_millis: settings.number(PURGE_DELAY, self.purge_delay_millis).unwrap_or(0), ..self }
        })
    }

    fn with(self, settings: &Settings) -> Result<Self, SettingError> {
        let policy = Self {
            min_files: settings.number(MIN_FILES, settings.number(FORMER_MIN_FILES, self.min_files)?)?.max(2),
            max_files: settings.number(MAX_FILES, self.max_files)?,
            ratio: settings.number(RATIO, self.ratio)?,
            min_bytes: settings.size(MIN_BYTES, self.min_bytes)?,
            max_bytes: settings.size(MAX_BYTES, self.max_bytes)?,
            blocking_files: settings
                .limit(BLOCKING_FILES, self.blocking_files as u64)?
                .map_or(usize::MAX, |it| it as usize),
            major_period: settings
                .period(MAJOR_PERIOD, self.major_period, Duration::from_millis(1))?
                .unwrap_or_default(),
            major_jitter: settings.number(MAJOR_JITTER, self.major_jitter)?.max(0.0),
            purge_delay_millis: settings.number(PURGE_DELAY, self.purge_delay_millis)?,
        };
        settings.require(MAX_FILES, policy.max_files >= 2, "at least 2")?;
        settings.require(RATIO, policy.ratio > 0.0, "above zero")?;
        settings.require(BLOCKING_FILES, policy.blocking_files >= 2, "at least 2")?;
        settings.require(MAJOR_JITTER, (0.0..=1.0).contains(&policy.major_jitter), "between 0 and 1")?;
        Ok(policy)
    }

    /// Whether minor compactions can bring a store that blocks writers back under the limit.
    pub fn can_unblock(&self) -> bool {
        self.min_files <= self.max_files.min(self.blocking_files)
    }

    /// The longest run within `room` bytes, and of those the smallest. A store that blocks writers takes any run.
    pub fn choose(&self, sizes: &[u64], room: u64, blocks_writers: bool) -> Option<Range<usize>> {
        let ends =
            |start: usize| start.saturating_add(self.min_files)..=sizes.len().min(start.saturating_add(self.max_files));
        let total = |run: &Range<usize>| sizes[run.clone()].iter().sum::<u64>();
        let all_runs = || (0..sizes.len()).flat_map(|start| ends(start).map(move |end| start..end));
        let runs = || all_runs().filter(|run| total(run) <= room);
        let is_worthwhile = |run: &Range<usize>| {
            let (total, largest) = (total(run), sizes[run.clone()].iter().copied().max().unwrap_or(0));
            total <= self.max_bytes
                && (total < self.min_bytes || largest as f64 <= (total - largest) as f64 * self.ratio)
        };
        let best = runs().filter(is_worthwhile).min_by_key(|run| (std::cmp::Reverse(run.len()), total(run)));
        best.or_else(|| runs().filter(|_| blocks_writers).min_by_key(total))
    }

    /// The timestamp of the oldest marker that a compaction of all files must keep.
    pub fn keeps_markers_from(&self, now: i64) -> Option<i64> {
        (self.purge_delay_millis > 0).then(|| now - self.purge_delay_millis)
    }

    /// The age at which a store is compacted whole. `chance`, from 0 to 1, spreads the stores over time.
    pub fn major_age_millis(&self, chance: f64) -> Option<i64> {
        let period = self.major_period.as_millis() as f64;
        (period > 0.0).then_some((period * (1.0 + self.major_jitter * (2.0 * chance - 1.0))) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> Policy {
        Policy::from_settings(&Settings::default().with(MAX_FILES, 5).with(RATIO, 1.0), 10).unwrap()
    }

    #[test]
    fn the_longest_run_of_like_sizes_is_chosen() {
        assert_eq!(policy().choose(&[100, 50, 23, 12, 12], 500, false), Some(2..5));
        assert_eq!(policy().choose(&[100, 25, 12, 12], 500, false), None);
        assert_eq!(policy().choose(&[7, 6, 5, 4, 3, 2, 1], 500, false), Some(2..7));
        assert_eq!(policy().choose(&[20, 20], 500, false), None);
    }

    #[test]
    fn small_files_and_a_store_that_blocks_writers_need_not_keep_the_ratio() {
        assert_eq!(policy().choose(&[7, 1, 1], 500, false), Some(0..3));
        assert_eq!(policy().choose(&[1000, 100, 25, 12], 500, true), Some(1..4));
    }
}
