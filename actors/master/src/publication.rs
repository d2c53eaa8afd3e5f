//! The catalog that RegionServers keep copies of. It shows the record as it was last saved, and a server that has a
//! recent version is sent only the tables that have changed since.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use howdah_protocol::hbase::cluster::{Catalog, catalog};
use howdah_protocol::hbase::table_state::State as TableState;
use howdah_table_model::TableName;

use crate::membership::Server;
use crate::region::Region;
use crate::state::{State, Table};
use crate::tracked::Stamp;

/// The tables of the catalog.
#[derive(Debug, Default)]
pub struct Published {
    tables: BTreeMap<TableName, catalog::Table>,
    /// Of the record's tables.
    pub stamp: Stamp,
    /// Each with the version that it led to. It has all since the version `changes_since`.
    changes: VecDeque<(u64, TableName)>,
    changes_since: u64,
}

impl Published {
    fn set(&mut self, version: u64, name: &TableName, table: Option<catalog::Table>) {
        match table {
            Some(table) => self.tables.insert(name.clone(), table),
            None => self.tables.remove(name),
        };
        self.changes.push_back((version, name.clone()));
        // To a server that lacks more, the whole catalog costs no more.
        while self.changes.len() > self.tables.len()
            && let Some((forgotten, _)) = self.changes.pop_front()
        {
            self.changes_since = forgotten;
        }
    }
}

impl State {
    /// The record must be saved.
    pub fn publish(&mut self) {
        if self.is_catalog_current() {
            return;
        }
        self.catalog_source = Some(self.present_source());
        self.catalog.version += 1;
        let version = self.catalog.version;
        // Clients read meta from the first. Those that this Master has not yet heard from are likely still serving.
        let mut servers: Vec<_> = self.record.servers.iter().collect();
        servers.sort_by_key(|(code, it)| {
            (!it.heard.get() || it.gives_up_regions(), Some(**code) != self.record.meta_server)
        });
        let servers = servers.iter().filter_map(|(_, it)| Some(it.contact.as_ref()?.name.clone())).collect();
        // Any row of meta may name any server.
        if std::mem::replace(&mut self.catalog.directory.servers, servers) != self.catalog.directory.servers {
            (self.published.changes, self.published.changes_since) = (VecDeque::new(), version);
        }
        let since = std::mem::replace(&mut self.published.stamp, self.record.tables.stamp());
        for (name, table) in self.record.tables.changed_since(since) {
            self.published.set(version, name, table.map(describe));
        }
        if let Some(acl) = self.acl_schema() {
            let state = TableState::Enabled.into();
            let table = catalog::Table { name: acl.name.to_wire(), state, regions: Vec::new() };
            self.published.tables.insert(acl.name, table);
            self.catalog.grants = self.record.permissions.to_wire();
        }
        (self.catalog.peers, self.catalog.orphans) = (self.record.peers.values().cloned().collect(), self.orphans());
    }

    /// What a server needs that has this version of this term, or none with 0.
    pub fn catalog_for(&self, server: &Server, held: u64) -> Catalog {
        let (Published { tables, changes, changes_since, .. }, mut catalog) = (&self.published, self.catalog.clone());
        if held == 0 || held < *changes_since || !server.takes_changes.get() {
            return Catalog { tables: tables.values().cloned().collect(), ..catalog };
        }
        let recent = changes.iter().rev().take_while(|(version, _)| *version > held);
        for name in BTreeSet::from_iter(recent.map(|(_, name)| name)) {
            match tables.get(name) {
                Some(table) => catalog.tables.push(table.clone()),
                None => catalog.removed.push(name.to_wire()),
            }
        }
        Catalog { since: Some(held), ..catalog }
    }
}

fn describe(table: &Table) -> catalog::Table {
    let region = |region: &Region| catalog::Region {
        info: region.info.to_wire(),
        epoch: region.epoch,
        server: region.server(),
        opening: (!region.is_open()).then_some(true),
        failure: region.trouble().map(String::from),
    };
    let (name, state) = (table.schema.name.to_wire(), table.wire_state().into());
    catalog::Table { name, state, regions: table.regions.iter().map(region).collect() }
}
