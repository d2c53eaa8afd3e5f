//! Changes to one row. Each is applied whole or not at all.

use bytes::Bytes;
use howdah_protocol::hbase;
use howdah_protocol::hbase::mutation::{self, Kind};
use howdah_table_model::{CellRef, CellType, Key, LATEST_TIMESTAMP, encode_cell};

use crate::query::check_row;
use crate::{Error, Result};

/// Where a write has to be before it is acknowledged, in place of the table's and the cluster's setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// In memory only. A crash loses it unless its region has been flushed.
    SkipWal,
    /// On its way to the log. A crash may lose it.
    AsyncWal,
    /// In the log, where it survives the death of any process.
    SyncWal,
    /// In the log and on disk.
    FsyncWal,
}

/// A mutation whose cells are kept as they will be sent.
#[derive(Clone, Debug)]
pub(crate) struct Mutation {
    pub row: Bytes,
    kind: Kind,
    durability: mutation::Durability,
    pub block: Vec<u8>,
    cell_count: i32,
    /// The first cell that could not be added. It is reported when the mutation is sent.
    flaw: Option<Error>,
}

impl Mutation {
    fn new(row: &[u8], kind: Kind) -> Self {
        let (row, durability) = (Bytes::copy_from_slice(row), mutation::Durability::UseDefault);
        Self { row, kind, durability, block: Vec::new(), cell_count: 0, flaw: None }
    }

    fn add(mut self, kind: CellType, family: &[u8], qualifier: &[u8], timestamp: i64, value: &[u8]) -> Self {
        let cell = CellRef { key: Key { row: &self.row, family, qualifier, timestamp, kind }, value };
        match cell.check() {
            Ok(()) if timestamp >= 0 => {
                self.block.reserve(size_of::<u32>() + cell.encoded_len());
                encode_cell(cell, &mut self.block);
                self.cell_count += 1;
            }
            Ok(()) => _ = self.flaw.get_or_insert(Error::invalid(format!("the timestamp {timestamp} is negative"))),
            Err(error) => _ = self.flaw.get_or_insert(Error::invalid(error)),
        }
        self
    }

    fn durability(self, durability: Durability) -> Self {
        let durability = match durability {
            Durability::SkipWal => mutation::Durability::SkipWal,
            Durability::AsyncWal => mutation::Durability::AsyncWal,
            Durability::SyncWal => mutation::Durability::SyncWal,
            Durability::FsyncWal => mutation::Durability::FsyncWal,
        };
        Self { durability, ..self }
    }

    pub fn check(&self) -> Result<()> {
        check_row(&self.row)?;
        match &self.flaw {
            Some(flaw) => Err(flaw.clone()),
            None if self.kind == Kind::Put && self.cell_count == 0 => Err(Error::invalid("a put needs a column")),
            None => Ok(()),
        }
    }

    pub fn wire(&self) -> hbase::Mutation {
        hbase::Mutation {
            row: Some(self.row.clone()),
            kind: Some(self.kind.into()),
            durability: Some(self.durability.into()),
            cell_count: Some(self.cell_count),
            ..Default::default()
        }
    }
}

#[derive(Clone, Debug)]
#[must_use]
pub struct Put(pub(crate) Mutation);

impl Put {
    pub fn new(row: impl AsRef<[u8]>) -> Self {
        Self(Mutation::new(row.as_ref(), Kind::Put))
    }

    /// Adds a version with the server's time.
    pub fn column(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.version(family, qualifier, LATEST_TIMESTAMP, value)
    }

    pub fn version(
        self,
        family: impl AsRef<[u8]>,
        qualifier: impl AsRef<[u8]>,
        timestamp: i64,
        value: impl AsRef<[u8]>,
    ) -> Self {
        Self(self.0.add(CellType::Put, family.as_ref(), qualifier.as_ref(), timestamp, value.as_ref()))
    }

    pub fn durability(self, durability: Durability) -> Self {
        Self(self.0.durability(durability))
    }
}

/// Deletes the whole row, unless parts of it are named.
#[derive(Clone, Debug)]
#[must_use]
pub struct Delete(pub(crate) Mutation);

impl Delete {
    pub fn new(row: impl AsRef<[u8]>) -> Self {
        Self(Mutation::new(row.as_ref(), Kind::Delete))
    }

    pub fn family(self, family: impl AsRef<[u8]>) -> Self {
        Self(self.0.add(CellType::DeleteFamily, family.as_ref(), b"", LATEST_TIMESTAMP, b""))
    }

    /// Every version of a column, up to the server's time.
    pub fn column(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Self {
        Self(self.0.add(CellType::DeleteColumn, family.as_ref(), qualifier.as_ref(), LATEST_TIMESTAMP, b""))
    }

    pub fn version(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, timestamp: i64) -> Self {
        Self(self.0.add(CellType::Delete, family.as_ref(), qualifier.as_ref(), timestamp, b""))
    }

    pub fn durability(self, durability: Durability) -> Self {
        Self(self.0.durability(durability))
    }
}
