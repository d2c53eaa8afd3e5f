//! What a region holds at one moment, and the changes that flushes, compactions and bulk loads make to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_table_model::Schema;

use super::eras::Eras;
use super::manifest::{BulkLoadMove, ErasEntry, FamilyEntry, FileEntry, Manifest};
use crate::clock::Sequence;
use crate::store::{ListedFile, Stores};

/// Files, each with its family's place in the schema.
pub type ByFamily = Vec<(usize, ListedFile)>;

pub struct Contents {
    pub stores: Arc<Stores>,
    pub eras: Eras,
    pub born: Sequence,
    pub flushed_through: Sequence,
    pub major_compaction_millis: u64,
    pub bulk_loads: Vec<BulkLoadMove>,
    /// Out of the stores, but perhaps still in the stored manifest.
    pub leaving: ByFamily,
    /// How many files of each other region the stored manifest or a reader may still use.
    pub borrowed: BTreeMap<String, usize>,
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
                    self.bulk_loads
                        .retain(|arrival| !arrival.destinations.iter().any(|it| it == file.file.file.path()));
                    (file.seen.start, file.newest, file.file.sequence) = (at, at, Some(at));
                    stores.at_mut(family).add(file);
                }
            }
        }
        self.stores = Arc::new(stores);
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
                self.leaving.extend(store.files.extract_if(.., |file| unseen(file)).map(|file| (family, file)));
            }
            self.stores = Arc::new(stores);
        }
    }

    /// The part that these are. A pinned era is to be kept for `if_held` after the next open.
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
