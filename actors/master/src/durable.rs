//! The Master's record, and how much of it would survive a crash.
//!
//! The only way to a `&mut Record` is [`DurableRecord::edit`], which raises the version, and no reply, command or
//! catalog leaves the Master before the version that it follows from is saved. So nobody can forget to ask for a save.
//! What the record holds and does not store lies in `Cell`s, which change through `&Record` and cost no save.

use std::ops::Deref;

use bytes::Bytes;
use howdah_table_model::TableName;

use crate::state::{Record, StartCode};
use crate::stored;

/// Counts this Master's edits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u64);

#[derive(Debug)]
pub struct DurableRecord {
    record: Record,
    version: Version,
    saved: Version,
    /// That of the one save in flight.
    saving: Option<Version>,
}

impl DurableRecord {
    pub fn new(record: Record) -> Self {
        Self { record, version: Version::default(), saved: Version::default(), saving: None }
    }

    /// Each call costs a save and a catalog, so look first whether there is something to change.
    pub fn edit(&mut self) -> &mut Record {
        self.version.0 += 1;
        &mut self.record
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn has_saved(&self, version: Version) -> bool {
        version <= self.saved
    }

    /// Whether everything decided so far would survive a crash.
    pub fn is_saved(&self) -> bool {
        self.has_saved(self.version)
    }

    /// The bytes to store, if a save is due. The caller then owes one [`Self::finish_save`].
    pub fn begin_save(&mut self) -> Option<Bytes> {
        if self.is_saved() || self.saving.is_some() {
            return None;
        }
        // Also in a release build: a save replaces the only sound record.
        for (name, table) in &self.record.tables {
            assert!(table.covers_every_row_once(), "the regions of {name} leave a gap or overlap");
        }
        self.saving = Some(self.version);
        Some(stored::encode(&self.record))
    }

    pub fn finish_save(&mut self, succeeded: bool) {
        let version = self.saving.take().expect("a save has begun");
        if succeeded {
            self.saved = version;
        }
    }

    /// Its logs have been deleted. A Master that finds it in the record only deletes them again, so this needs no save.
    pub fn forget_dead_server(&mut self, server: StartCode) {
        self.record.dead.remove(&server);
    }

    /// Its directory has been deleted. This needs no save either.
    pub fn forget_retired_region(&mut self, table: &TableName, region: &str) {
        if let Some(table) = self.record.tables.get_mut(table) {
            table.retired.remove(region);
        }
    }
}

impl Deref for DurableRecord {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_covers_the_edits_before_it_began_and_only_if_it_succeeds() {
        let mut record = DurableRecord::new(Record::default());
        assert_eq!(record.begin_save(), None);
        record.edit().last_id = 1;
        let first = record.version();
        record.begin_save().unwrap();
        record.finish_save(false);
        assert!(!record.has_saved(first));

        record.begin_save().unwrap();
        record.edit().last_id = 2;
        assert_eq!(record.begin_save(), None);
        record.finish_save(true);
        assert_eq!((record.has_saved(first), record.is_saved()), (true, false));
        assert_eq!(stored::decode(&record.begin_save().unwrap()).unwrap().last_id, 2);
    }
}
