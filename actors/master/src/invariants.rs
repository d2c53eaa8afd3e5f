//! What holds of the Master's state between any two events. A debug build checks it after each event and each plan.

use std::collections::BTreeSet;

use howdah_table_model::StorePath;

use crate::region::Region;
use crate::state::{Record, State, Table};

impl State {
    pub fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let record = &*self.record;
        let ids: BTreeSet<_> = record.servers.values().map(|server| &server.id).collect();
        assert_eq!(ids.len(), record.servers.len(), "two incarnations of one server are alive");
        for start_code in record.servers.keys() {
            assert!(!record.dead.contains_key(start_code), "server {start_code} is alive and dead");
            assert!(*start_code <= record.last_id, "the start code {start_code} could be given again");
        }
        assert!(record.procedures.keys().next_back() <= Some(&record.last_id), "a procedure's id could be given again");
        for (name, table) in record.tables.iter() {
            assert!(record.namespaces.contains_key(name.namespace()), "{name} has no namespace");
            assert!(table.covers_every_row_once(), "the regions of {name} leave a gap or overlap");
            table.regions.iter().for_each(|region| check_region(region, table, record));
        }
        let restless: BTreeSet<_> = record.tables.restless().map(|(name, _)| name).collect();
        let mut resting = record.tables.iter().filter(|(name, _)| !restless.contains(name));
        assert!(resting.all(|(_, table)| table.is_at_rest()), "no plan would look at a table that needs one");
        if let Some(source) = &self.catalog_source {
            assert!(self.record.has_saved(source.record), "the catalog shows what is not saved");
        }
    }
}

fn check_region(region: &Region, table: &Table, record: &Record) {
    assert!(region.info.id() <= record.last_id, "its id could be given again: {region:?}");
    match region.server() {
        Some(server) => {
            assert!(record.servers.contains_key(&server), "its server is dead: {region:?}");
            assert!(region.held.is_none(), "it is assigned without a salvage: {region:?}");
        }
        None => assert!(!region.has_op_in_flight(), "it awaits an answer from no server: {region:?}"),
    }
    if region.has_current_files() {
        assert!(region.replay.is_empty(), "its files count as current, and lack a dead server's writes: {region:?}");
        assert!(region.parents.is_empty(), "it has never been opened: {region:?}");
    }
    assert!(region.replay.iter().all(|dead| record.dead.contains_key(dead)), "a log of it is deleted: {region:?}");
    let mut parents = region.references.iter().filter(|reference| !StorePath::is_link(reference));
    assert!(
        region.links.iter().all(|it| region.references.contains(&it.path)),
        "its link could be deleted: {region:?}"
    );
    assert!(
        parents.all(|parent| table.retired.contains(parent)),
        "a directory that it reads from is deleted: {region:?}"
    );
    for parent in &region.parents {
        assert!(region.references.contains(parent.encoded_name()), "its parent could be deleted: {region:?}");
    }
}
