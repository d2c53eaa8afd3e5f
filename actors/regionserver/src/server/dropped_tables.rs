//! Tells from one catalog to the next which tables have been dropped or truncated.
//!
//! Either needs a table that is disabled, and disabling ends only once every server has a catalog that shows it.

use std::collections::BTreeSet;

use howdah_protocol::hbase::cluster::{Catalog, catalog};
use howdah_protocol::hbase::table_state::State;
use howdah_table_model::TableName;

#[derive(Default)]
pub struct DroppedTables {
    /// Each with the id of its first region, which a truncation changes.
    disabled: BTreeSet<(TableName, u64)>,
}

impl DroppedTables {
    pub fn since_last(&mut self, catalog: &Catalog) -> Vec<TableName> {
        let identity = |it: &catalog::Table| Some((TableName::from_wire(&it.name).ok()?, it.regions.first()?.info.id));
        let disabled = catalog.tables.iter().filter(|table| table.state() == State::Disabled);
        let mut gone = std::mem::replace(&mut self.disabled, disabled.filter_map(identity).collect());
        catalog.tables.iter().filter_map(identity).for_each(|present| _ = gone.remove(&present));
        gone.into_iter().map(|(table, _)| table).collect()
    }
}
