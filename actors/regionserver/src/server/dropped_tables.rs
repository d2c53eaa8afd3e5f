//! Tells from one catalog to the next which tables have been dropped or truncated.
//!
//! Either needs a table that is disabled, and disabling ends only once every server has a catalog that shows it.

use std::collections::BTreeMap;

use howdah_protocol::hbase::cluster::{Catalog, catalog};
use howdah_protocol::hbase::table_state::State;
use howdah_table_model::TableName;

#[derive(Default)]
pub struct DroppedTables {
    /// Each with the id of its first region, which a truncation changes.
    disabled: BTreeMap<TableName, u64>,
}

impl DroppedTables {
    pub fn since_last(&mut self, catalog: &Catalog) -> Vec<TableName> {
        let identity = |it: &catalog::Table| Some((TableName::from_wire(&it.name).ok()?, it.regions.first()?.info.id));
        let names = catalog.tables.iter().map(|table| &table.name).chain(&catalog.removed);
        let mut gone = match catalog.since {
            None => std::mem::take(&mut self.disabled),
            Some(_) => names.filter_map(|name| self.disabled.remove_entry(&TableName::from_wire(name).ok()?)).collect(),
        };
        let disabled = catalog.tables.iter().filter(|table| table.state() == State::Disabled);
        self.disabled.extend(disabled.filter_map(identity));
        for (name, id) in catalog.tables.iter().filter_map(identity) {
            if gone.get(&name) == Some(&id) {
                gone.remove(&name);
            }
        }
        gone.into_keys().collect()
    }
}
