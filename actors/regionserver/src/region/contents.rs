//! What a region holds at one moment, and the changes that flushes, compactions and bulk loads make to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_table_model::Schema;

use super::eras::{Eras, Reach};
use super::manifest::{BulkLoadMove, ErasEntry, FamilyEntry, FileEntry, Manifest};
use crate::clock::Sequence;
use crate::store::{ListedFile, Stores};

/// Files, each with its family's place in the schema.
pub type ByFamily = Vec<(usize, ListedFile)>;

pub struct Contents {
    stores: Arc<Stores>,
    eras: Eras,
    born: Sequence,
    flushed_through: Sequence,
    major_compaction_millis: u64,
    /// The files of the bulk loads under way.
    bulk_loads: Vec<BulkLoadMove>,
    /// Out of the stores, but perhaps still in the stored manifest.
    obsolete: ByFamily,
    /// How many files of each parent, and of each link, the stored manifest or a reader may still use. The Master lets
    /// them go once no report names them.
    references: BTreeMap<String, usize>,
}

/// Takes effect at a sequence id, as a write does. Earlier read points do not see it.
pub enum Change {
    /// The frozen memstores, with the writes from `first` to `through`, give way to files.
    Flush {
        first: Sequence,
        through: Sequence,
        kept: ByFamily,
        dropped: Dropped,
    },
    Compaction {
        family: usize,
        inputs: Vec<ListedFile>,
        output: Option<ListedFile>,
        major: bool,
    },
    Load(ByFamily),
}

/// The cells that a flush did not keep.
#[derive(Clone)]
pub enum Dropped {
    Nothing,
    Lost,
    InHistory(ByFamily),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Declined {
    Closed,
    /// A pin wants the cells that the flush lost.
    NeedsHistory,
}

impl Contents {
    /// `stores` and `eras` are those of `manifest` that the region goes on with.
    pub fn new(manifest: &Manifest, stores: Stores, eras: Eras) -> Self {
        let mut references = BTreeMap::new();
        for region in stores.0.values().flat_map(|store| &store.files).flat_map(|file| &file.reference) {
            *references.entry(region.clone()).or_default() += 1;
        }
        Self {
            stores: Arc::new(stores),
            eras,
            born: Sequence(manifest.born),
            flushed_through: Sequence(manifest.flushed_through),
            major_compaction_millis: manifest.major_compaction_millis,
            bulk_loads: manifest.bulk_loads.clone(),
            obsolete: Vec::new(),
            references,
        }
    }

    pub fn stores(&self) -> &Arc<Stores> {
        &self.stores
    }

    pub fn eras(&self) -> &Eras {
        &self.eras
    }

    /// The first instant of the table.
    pub fn born(&self) -> Sequence {
        self.born
    }

    /// The last write that is in a file.
    pub fn flushed_through(&self) -> Sequence {
        self.flushed_through
    }

    pub fn major_compaction_millis(&self) -> u64 {
        self.major_compaction_millis
    }

    pub fn references(&self) -> impl Iterator<Item = &String> {
        self.references.keys()
    }

    /// Sets the cells in memory aside for a flush.
    pub fn freeze(&mut self) -> Arc<Stores> {
        self.stores = Arc::new(self.stores.frozen());
        self.stores.clone()
    }

    /// No replay is to look for the writes up to `last`: they are in files, or a salvage has given them up.
    pub fn end_replay(&mut self, last: Sequence) {
        self.flushed_through = last;
    }

    /// False if the history is gone.
    pub fn pin(&mut self, reach: Reach) -> bool {
        self.eras.hold(reach)
    }

    /// Says whether [`Self::forget_history`] may now have something to do.
    pub fn unpin(&mut self, reach: Reach, keep_until: Instant) -> bool {
        self.eras.release(reach, keep_until)
    }

    pub fn begin_bulk_load(&mut self, moves: &[BulkLoadMove]) {
        self.bulk_loads.extend_from_slice(moves);
    }

    /// The files are back where they came from.
    pub fn abandon_bulk_load(&mut self, moves: &[BulkLoadMove]) {
        self.bulk_loads.retain(|other| !moves.contains(other));
    }

    pub fn take_bulk_loads(&mut self) -> Vec<BulkLoadMove> {
        std::mem::take(&mut self.bulk_loads)
    }

    pub fn obsolete_files(&self) -> usize {
        self.obsolete.len()
    }

    /// The oldest so many, which a committed manifest no longer names.
    pub fn take_obsolete(&mut self, count: usize) -> ByFamily {
        self.obsolete.drain(..count).collect()
    }

    /// One file of `region` has lost its last reader.
    pub fn drop_reference(&mut self, region: &str) {
        self.references.retain(|other, files| {
            *files -= usize::from(other == region);
            *files > 0
        });
        self.check_invariants();
    }

    pub fn apply(&mut self, change: Change, at: Sequence, now: Instant) -> Result<(), Declined> {
        let mut stores = Stores::clone(&self.stores);
        match change {
            Change::Flush { first, dropped: Dropped::Lost, .. } if self.eras.wanted_since(first, now) => {
                return Err(Declined::NeedsHistory);
            }
            Change::Flush { first, through, kept, dropped } => {
                stores.0.values_mut().for_each(|store| store.frozen = None);
                kept.into_iter().for_each(|(family, file)| stores.at_mut(family).add(file));
                if !matches!(dropped, Dropped::Nothing) {
                    self.eras.begin(at);
                }
                if let Dropped::InHistory(files) = dropped {
                    files
                        .into_iter()
                        .for_each(|(it, file)| stores.at_mut(it).add(ListedFile { seen: first..at, ..file }));
                }
                debug_assert!(self.flushed_through < first, "the writes from {first:?} counted as flushed already");
                self.flushed_through = through;
            }
            Change::Compaction { family, inputs, output, major } => {
                let store = stores.at_mut(family);
                for file in store.files.iter_mut().filter(|file| inputs.iter().any(|it| it.readers.is(&file.readers))) {
                    file.seen.end = at;
                }
                output.into_iter().for_each(|file| store.add(ListedFile { seen: at..Sequence::NEVER, ..file }));
                self.eras.begin(at);
                if major {
                    self.major_compaction_millis = at.timestamp() as u64;
                }
            }
            Change::Load(files) => {
                for (family, mut file) in files {
                    self.bulk_loads.retain(|load| !load.destinations.iter().any(|it| it == file.file.file.path()));
                    (file.seen.start, file.newest, file.file.sequence) = (at, at, Some(at));
                    stores.at_mut(family).add(file);
                }
            }
        }
        self.stores = Arc::new(stores);
        self.check_invariants();
        self.forget_history(now);
        Ok(())
    }

    /// Gives up the eras that nobody wants, and the files that only they see.
    pub fn forget_history(&mut self, now: Instant) {
        self.eras.expire(now);
        let unseen = |file: &ListedFile| !self.eras.serve_any(&file.seen);
        if self.stores.0.values().flat_map(|store| &store.files).any(unseen) {
            let mut stores = Stores::clone(&self.stores);
            for (family, store) in stores.0.values_mut().enumerate() {
                self.obsolete.extend(store.files.extract_if(.., |file| unseen(file)).map(|file| (family, file)));
            }
            self.stores = Arc::new(stores);
        }
    }

    /// In a debug build. It takes a step for each file, as does each change of the files.
    fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let listed = || self.stores.0.values().flat_map(|store| &store.files);
        for store in self.stores.0.values() {
            assert!(store.files.is_sorted_by_key(|file| file.newest), "a store's files are out of order");
        }
        for file in listed() {
            assert!(!file.seen.is_empty(), "the read points that saw the file {} have lost it", file.name);
            let has_left = !file.is_history() || file.seen.end <= self.eras.current().points.start;
            assert!(has_left, "the file {} leaves in the middle of the current era", file.name);
        }
        let mut uses = BTreeMap::new();
        for region in listed().chain(self.obsolete.iter().map(|(_, file)| file)).flat_map(|it| &it.reference) {
            *uses.entry(region).or_default() += 1;
        }
        for (region, files) in uses {
            assert!(self.references.get(region) >= Some(&files), "the Master could delete {region}, which is in use");
        }
    }

    /// The part of a manifest that these are. A pinned era is to be kept for `if_held` after the next open.
    pub fn manifest(&self, schema: &Schema, now: Instant, if_held: Duration) -> Manifest {
        let families = schema.families.iter().zip(self.stores.0.values()).map(|(family, store)| FamilyEntry {
            name: family.name.clone(),
            files: store.files.iter().map(FileEntry::of).collect(),
        });
        Manifest {
            born: self.born.0,
            flushed_through: self.flushed_through.0,
            families: families.collect(),
            eras: ErasEntry::of(&self.eras, now, if_held),
            bulk_loads: self.bulk_loads.clone(),
            major_compaction_millis: self.major_compaction_millis,
            ..Manifest::default()
        }
    }
}
