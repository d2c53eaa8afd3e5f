//! The Master's record, and how much of it would survive a crash.
//!
//! The only way to a `&mut Record` is [`DurableRecord::edit`], which raises the version, and no reply, command or
//! catalog leaves the Master before the version that it follows from is saved. So nobody can forget to ask for a save.
//! What the record holds and does not store lies in `Cell`s, which change through `&Record` and cost no save.

use std::ops::Deref;

use howdah_table_model::TableName;

use crate::parts::{Parts, Save, Stamps};
use crate::state::{Record, StartCode, Table};
use crate::tracked::Stamp;

/// Counts this Master's edits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u64);

#[derive(Debug)]
pub struct DurableRecord {
    record: Record,
    version: Version,
    saved: Version,
    saved_stamps: Stamps,
    parts: Parts,
    /// One of them could not be read back.
    is_in_doubt: bool,
    /// What those three will be after the one save in flight.
    saving: Option<(Version, Stamps, Parts)>,
    /// The Master's term, and its attempts at a save. Together they name a part.
    term: u64,
    attempts: u64,
}

impl DurableRecord {
    pub fn new(record: Record, term: u64) -> Self {
        let (version, saved, saved_stamps, parts) = Default::default();
        Self { record, version, saved, saved_stamps, parts, is_in_doubt: false, saving: None, term, attempts: 0 }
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

    /// What to store, if a save is due. The caller then owes one [`Self::finish_save`].
    pub fn begin_save(&mut self) -> Option<Save> {
        if self.is_saved() || self.saving.is_some() {
            return None;
        }
        // Also in a release build: a save replaces the only sound record.
        for (name, table) in self.record.tables.changed_since(self.saved_stamps.0) {
            assert!(table.is_none_or(Table::covers_every_row_once), "the regions of {name} leave a gap or overlap");
        }
        self.attempts += 1;
        if std::mem::take(&mut self.is_in_doubt) {
            self.parts = Parts::default();
        }
        let (save, parts) = self.parts.plan_save(&self.record, format!("part.{}.{}", self.term, self.attempts));
        self.saving = Some((self.version, self.record.stamps(), parts));
        Some(save)
    }

    pub fn finish_save(&mut self, succeeded: bool) {
        let outcome = self.saving.take().expect("a save has begun");
        if succeeded {
            (self.saved, self.saved_stamps, self.parts) = outcome;
        }
    }

    /// The names of those that the saved record needs.
    pub fn parts(&self) -> Vec<String> {
        self.parts.names()
    }

    /// Has the next save write everything, unless one under way or since may have replaced these parts.
    pub fn distrust(&mut self, parts: &[String]) {
        if self.saving.as_ref().map_or(&self.parts, |(.., parts)| parts).names() == parts {
            self.is_in_doubt = true;
            self.edit();
        }
    }

    /// Marks what is at rest. The catalog has the tables' changes through `published`.
    pub fn settle(&mut self, published: Stamp) {
        let Record { tables, procedures, .. } = &mut self.record;
        tables.settle(Table::is_at_rest);
        procedures.settle(|procedure| procedure.finished_millis.is_some());
        let (of_tables, of_procedures) = self.parts.first_through().unwrap_or(self.saved_stamps);
        tables.forget_removals_through(of_tables.min(published));
        procedures.forget_removals_through(of_procedures);
    }

    /// Its first heartbeat has said what is stored already.
    pub fn confirm_contact(&mut self, server: StartCode) {
        self.record.servers.entry(server).and_modify(|server| server.contact = server.expected_contact.take());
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
    use std::collections::BTreeMap;

    use bytes::Bytes;
    use howdah_table_model::{RegionInfo, Schema};

    use super::*;
    use crate::procedures::Procedure;
    use crate::region::Region;
    use crate::state::Phase;
    use crate::stored;

    #[test]
    fn a_save_covers_the_edits_before_it_began_and_only_if_it_succeeds() {
        let mut record = DurableRecord::new(Record::default(), 1);
        assert!(record.begin_save().is_none());
        record.edit().last_id = 1;
        let first = record.version();
        record.begin_save().unwrap();
        record.finish_save(false);
        assert!(!record.has_saved(first));

        record.begin_save().unwrap();
        record.edit().last_id = 2;
        assert!(record.begin_save().is_none());
        record.finish_save(true);
        assert_eq!((record.has_saved(first), record.is_saved()), (true, false));
        assert_eq!(stored::decode(&record.begin_save().unwrap().head, &[]).unwrap().last_id, 2);
    }

    #[test]
    fn the_files_of_each_save_hold_the_record_and_a_change_costs_no_more_in_a_large_one() {
        let (mut record, mut random) = (DurableRecord::new(Record::default(), 1), fastrand::Rng::with_seed(1));
        let (mut files, mut written) = (BTreeMap::new(), 0);
        let whole = |record: &Record| stored::Changes::since(record, None).into_head(record, Vec::new());
        for step in 1..=1500 {
            let (number, edited) = (random.u64(..2000), record.edit());
            let name: TableName = format!("{number:0200}").parse().unwrap();
            if edited.tables.remove(&name).is_none() {
                let region = Region::new(RegionInfo::new(name.clone(), Bytes::new(), Bytes::new(), step));
                let schema = Schema::plain(&name, &["f"]).unwrap();
                edited.tables.insert(name, Table::new(schema, Phase::Enabled, vec![region]));
            }
            if edited.procedures.remove(&(number % 300)).is_none() {
                edited.procedures.insert(number % 300, Procedure { finished_millis: Some(step), ..Default::default() });
            }
            let Save { head, parts, new_part } = record.begin_save().unwrap();
            written += head.len() + new_part.as_ref().map_or(0, Bytes::len);
            files.extend(parts.last().cloned().zip(new_part));
            record.finish_save(random.u8(..10) > 0);
            record.settle(record.tables.stamp());
            if step % 100 == 0 {
                assert_eq!(stored::parts_of(&head).unwrap(), parts);
                let read =
                    stored::decode(&head, &Vec::from_iter(parts.iter().map(|name| files[name].clone()))).unwrap();
                let ids = |record: &Record| Vec::from_iter(record.tables.values().map(|it| it.regions[0].info.clone()));
                assert!(ids(&read) == ids(&record) && read.procedures.keys().eq(record.procedures.keys()));
            }
        }
        assert!(whole(&record).len() > 300_000 && written / 1500 < 15_000, "{written}");
    }
}
