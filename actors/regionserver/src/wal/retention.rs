//! Which log files are still needed: those with a record that its region has not flushed.

use std::collections::{BTreeMap, BTreeSet};

use howdah_table_model::TableName;

use super::LogName;
use super::record::RegionKey;
use crate::clock::Sequence;

#[derive(Default)]
struct File {
    /// The last unflushed record of each region that has one here.
    unflushed: BTreeMap<RegionKey, Sequence>,
    /// Those with any record here, flushed or not.
    tables: BTreeSet<TableName>,
    /// One of them is gone, and the regions that keep the file have not yet been asked to flush.
    purged: bool,
}

/// Files are numbered from zero, in the order in which they are written.
#[derive(Default)]
pub struct Retention {
    closed: Vec<(LogName, File)>,
    current_number: u64,
    current: File,
}

impl Retention {
    pub fn current_number(&self) -> u64 {
        self.current_number
    }

    pub fn appended(&mut self, region: RegionKey, sequence: Sequence, table: impl FnOnce() -> Option<TableName>) {
        match self.current.unflushed.insert(region, sequence) {
            Some(earlier) => debug_assert!(earlier < sequence, "a replay would skip the record {sequence:?}"),
            None => self.current.tables.extend(table()),
        }
    }

    pub fn rolled(&mut self, length: u64) {
        let name = LogName { number: self.current_number, length: Some(length) };
        self.closed.push((name, std::mem::take(&mut self.current)));
        self.current_number += 1;
        self.check_invariants();
    }

    /// In a debug build, once for each file. A replay skips a record that is no later than the last of its region.
    fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let mut last = BTreeMap::new();
        for (name, file) in &self.closed {
            for (region, sequence) in &file.unflushed {
                assert!(last.insert(region, sequence) < Some(sequence), "{name} goes back in a region's sequence ids");
            }
        }
    }

    pub fn flushed(&mut self, region: &RegionKey, through: Sequence) {
        for File { unflushed, .. } in self.all_mut() {
            if unflushed.get(region).is_some_and(|last| *last <= through) {
                unflushed.remove(region);
            }
        }
    }

    /// Notes that the table is gone. Says whether the current file has records of it.
    pub fn purge(&mut self, table: &TableName) -> bool {
        self.all_mut().for_each(|file| file.purged |= file.tables.remove(table));
        self.current.purged
    }

    /// The regions that keep closed files in which a table that is gone has records. Each file is told of once.
    pub fn take_purged(&mut self) -> BTreeSet<RegionKey> {
        let purged = self.closed.iter_mut().filter_map(|(_, file)| std::mem::take(&mut file.purged).then_some(file));
        purged.flat_map(|file| file.unflushed.keys().copied()).collect()
    }

    /// Forgets the closed files that no region needs and that are before `kept_from`, and gives their names.
    pub fn take_obsolete(&mut self, kept_from: u64) -> Vec<LogName> {
        self.closed
            .extract_if(.., |(name, file)| file.unflushed.is_empty() && name.number < kept_from)
            .map(|(name, _)| name)
            .collect()
    }

    /// The regions that must flush for the closed files to number no more than `max_files`.
    pub fn regions_to_flush(&self, max_files: usize) -> impl Iterator<Item = &RegionKey> {
        self.closed.iter().rev().skip(max_files).flat_map(|(_, file)| file.unflushed.keys())
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut File> {
        self.closed.iter_mut().map(|(_, file)| file).chain([&mut self.current])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOT: RegionKey = [1; 32];
    const COLD: RegionKey = [2; 32];

    fn three_closed_files() -> Retention {
        let mut retention = Retention::default();
        retention.appended(COLD, Sequence(1), || "cold".parse().ok());
        for sequence in [10, 20, 30] {
            retention.appended(HOT, Sequence(sequence), || "hot".parse().ok());
            retention.rolled(100);
        }
        retention
    }

    fn obsolete(retention: &mut Retention) -> Vec<u64> {
        retention.take_obsolete(u64::MAX).iter().map(|name| name.number).collect()
    }

    #[test]
    fn a_file_goes_once_it_is_closed_and_every_region_in_it_has_flushed() {
        let mut retention = three_closed_files();
        retention.appended(HOT, Sequence(40), || None);
        retention.flushed(&HOT, Sequence(29));
        assert_eq!(obsolete(&mut retention), [1]);
        retention.flushed(&COLD, Sequence(1));
        retention.flushed(&HOT, Sequence(40));
        assert_eq!(obsolete(&mut retention), [0, 2]);
        retention.rolled(100);
        assert_eq!(obsolete(&mut retention), [3]);
    }

    #[test]
    fn the_regions_in_the_oldest_files_are_asked_to_flush() {
        let mut retention = three_closed_files();
        retention.flushed(&HOT, Sequence(10));
        assert_eq!(retention.regions_to_flush(3).count(), 0);
        assert_eq!(retention.regions_to_flush(2).collect::<Vec<_>>(), [&COLD]);
    }

    #[test]
    fn a_purge_flushes_only_the_regions_that_share_a_file_with_the_table() {
        let mut retention = three_closed_files();
        retention.flushed(&COLD, Sequence(1));
        assert!(!retention.purge(&"other".parse().unwrap()) && retention.take_purged().is_empty());
        assert!(!retention.purge(&"cold".parse().unwrap()));
        assert_eq!([retention.take_purged(), retention.take_purged()], [[HOT].into(), [].into()]);
    }
}
