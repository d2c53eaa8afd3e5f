//! Reads of `hbase:meta`, from one version of the server's copy of the catalog.

use std::net::SocketAddr;
use std::ops::Bound;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_table_model::{Catalog, Cell, Schema, encode_cell, meta_schema};

use super::query::Selection;
use crate::store::{FamilyQuery, Visibility};

static SCHEMA: LazyLock<Schema> = LazyLock::new(meta_schema);

pub struct MetaRows {
    catalog: Arc<Catalog>,
    families: Vec<FamilyQuery>,
    /// In the direction of the read.
    start: Bound<Bytes>,
    stop: Bound<Bytes>,
    reversed: bool,
    arrived_on: SocketAddr,
}

impl MetaRows {
    pub fn new(
        catalog: &Arc<Catalog>,
        selection: &Selection<'_>,
        (start, stop): (Bound<Bytes>, Bound<Bytes>),
        reversed: bool,
        arrived_on: SocketAddr,
    ) -> Result<Self, RemoteError> {
        Ok(Self { catalog: catalog.clone(), families: selection.families(&SCHEMA)?, start, stop, reversed, arrived_on })
    }

    /// Appends the next row that has wanted cells to `block`, and gives their number.
    pub fn next(&mut self, block: &mut Vec<u8>) -> Option<u32> {
        loop {
            let [start, stop] = [&self.start, &self.stop].map(|bound| bound.as_ref().map(|key| &key[..]));
            let row = match self.reversed {
                true => self.catalog.meta_rows(stop, start).last()?,
                false => self.catalog.meta_rows(start, stop).first()?,
            };
            self.start = Bound::Excluded(row.key().clone());
            let mut cells = row.cells(self.arrived_on);
            cells.retain(|cell| self.wants(cell));
            cells.iter().for_each(|cell| encode_cell(cell.view(), block));
            if !cells.is_empty() {
                return Some(cells.len() as u32);
            }
        }
    }

    fn wants(&self, cell: &Cell) -> bool {
        let key = cell.key();
        let family = self.families.iter().find(|family| family.name == key.family);
        family.is_some_and(|family| Visibility::default().admits(key, family, key.timestamp))
    }
}
