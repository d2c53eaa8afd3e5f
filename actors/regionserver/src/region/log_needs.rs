//! Judges whether what is wrong with a dead server's log concerns a region.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::marks::Mark;
use crate::clock::Sequence;
use crate::wal::{Damage, LogName, RegionKey};

/// What a region that was not closed needs from the log of its last owner.
#[derive(Default)]
pub struct LogNeeds {
    /// Its owner made no marks, or its manifest is lost. So it may need anything.
    is_unknown: bool,
    /// The files in which it has writes that no store file has.
    files: BTreeSet<u64>,
    /// The marks whose writes have been neither replayed nor given up.
    awaited: BTreeMap<Sequence, Mark>,
}

impl LogNeeds {
    pub fn unknown() -> Self {
        Self { is_unknown: true, ..Self::default() }
    }

    /// The marks that are not void.
    pub fn of(marks: impl Iterator<Item = Mark>) -> Self {
        let awaited: BTreeMap<_, _> = marks.map(|mark| (mark.sequence, mark)).collect();
        Self { is_unknown: false, files: awaited.values().map(|mark| mark.file).collect(), awaited }
    }

    pub fn may_need_any(&self) -> bool {
        self.is_unknown || !self.files.is_empty()
    }

    pub fn first_file(&self) -> Option<u64> {
        if self.is_unknown { Some(0) } else { self.files.first().copied() }
    }

    pub fn last_marked(&self) -> Sequence {
        self.awaited.keys().next_back().copied().unwrap_or_default()
    }

    /// The file has an unflushed write of the region. Says whether that is news, as it is if a mark has been removed.
    pub fn found(&mut self, file: u64, sequence: Sequence) -> bool {
        self.awaited.remove(&sequence);
        self.files.insert(file) && !self.is_unknown
    }

    pub fn is_hit(&mut self, region: &RegionKey, file: u64, damage: &Damage) -> bool {
        let may_be_hit = self.is_unknown || self.files.contains(&file);
        let is_hit = may_be_hit && damage.region.is_none_or(|loser| loser == *region);
        self.awaited.retain(|_, mark| !is_hit || mark.file != file);
        is_hit
    }

    /// After the replay of `directory`, which had the files `present`: each that lacks a marked write, with that write.
    pub fn unmet(&mut self, directory: &str, present: &[LogName]) -> Vec<(Sequence, io::Error)> {
        let mut unmet = BTreeMap::new();
        for mark in std::mem::take(&mut self.awaited).into_values() {
            let (name, cause) = match present.iter().find(|name| name.number == mark.file) {
                None => (LogName { number: mark.file, length: None }, "it is missing"),
                Some(name) if mark.synced => (*name, "it has lost its end"),
                Some(_) => continue,
            };
            let cause = format!("cannot replay the log {:?}: {cause}", format!("{directory}/{name}"));
            unmet.entry(mark.file).or_insert((mark.sequence, io::Error::new(io::ErrorKind::NotFound, cause)));
        }
        unmet.into_values().collect()
    }
}
