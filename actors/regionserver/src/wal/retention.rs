//! Which log files are still needed: those with a record that its region has not flushed.

use std::collections::{BTreeMap, VecDeque};

use super::record::RegionKey;
use crate::clock::Sequence;

/// The last unflushed record of each region that has one in a file.
type Unflushed = BTreeMap<RegionKey, Sequence>;

/// Files are numbered from zero, in the order in which they are written.
#[derive(Default)]
pub struct Retention {
    closed: VecDeque<(u64, Unflushed)>,
    current_number: u64,
    current: Unflushed,
}

impl Retention {
    pub fn current_number(&self) -> u64 {
        self.current_number
    }

    pub fn appended(&mut self, region: RegionKey, sequence: Sequence) {
        self.current.insert(region, sequence);
    }

    pub fn rolled(&mut self) {
        self.closed.push_back((self.current_number, std::mem::take(&mut self.current)));
        self.current_number += 1;
    }

    pub fn flushed(&mut self, region: &RegionKey, through: Sequence) {
        for unflushed in self.closed.iter_mut().map(|(_, unflushed)| unflushed).chain([&mut self.current]) {
            if unflushed.get(region).is_some_and(|last| *last <= through) {
                unflushed.remove(region);
            }
        }
    }

    /// Forgets the closed files that nothing needs, and gives their numbers.
    pub fn take_obsolete(&mut self) -> Vec<u64> {
        let obsolete = self.closed.iter().filter(|(_, unflushed)| unflushed.is_empty());
        let numbers = obsolete.map(|(number, _)| *number).collect();
        self.closed.retain(|(_, unflushed)| !unflushed.is_empty());
        numbers
    }

    /// The regions that must flush for the closed files to number no more than `max_files`.
    pub fn laggards(&self, max_files: usize) -> impl Iterator<Item = &RegionKey> {
        self.closed.iter().rev().skip(max_files).flat_map(|(_, unflushed)| unflushed.keys())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOT: RegionKey = [1; 32];
    const COLD: RegionKey = [2; 32];

    fn three_closed_files() -> Retention {
        let mut retention = Retention::default();
        retention.appended(COLD, Sequence(1));
        for sequence in [10, 20, 30] {
            retention.appended(HOT, Sequence(sequence));
            retention.rolled();
        }
        retention
    }

    #[test]
    fn a_file_goes_once_it_is_closed_and_every_region_in_it_has_flushed() {
        let mut retention = three_closed_files();
        retention.appended(HOT, Sequence(40));
        retention.flushed(&HOT, Sequence(29));
        assert_eq!(retention.take_obsolete(), [1]);
        retention.flushed(&COLD, Sequence(1));
        retention.flushed(&HOT, Sequence(40));
        assert_eq!(retention.take_obsolete(), [0, 2]);
        retention.rolled();
        assert_eq!(retention.take_obsolete(), [3]);
    }

    #[test]
    fn the_regions_in_the_oldest_files_are_asked_to_flush() {
        let mut retention = three_closed_files();
        retention.flushed(&HOT, Sequence(10));
        assert_eq!(retention.laggards(3).count(), 0);
        assert_eq!(retention.laggards(2).collect::<Vec<_>>(), [&COLD]);
    }
}
