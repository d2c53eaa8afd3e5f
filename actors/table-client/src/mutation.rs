//! Changes to one row. Each is applied whole or not at all.

use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::mutation::{self, Kind};
use howdah_protocol::hbase::{self, NamedBytes};
use howdah_runtime::Env;
use howdah_table_model::{
    CLUSTER_IDS_ATTRIBUTE, Cell, CellRef, CellRefs, CellType, Key, LATEST_TIMESTAMP, cell_ttl, encode_cell,
};

use crate::query::check_row;
use crate::{Error, Result};

const TTL_ATTRIBUTE: &str = "_ttl";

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

/// A [`Put`], a [`Delete`], an [`Increment`] or an [`Append`].
#[derive(Clone, Debug)]
pub struct Mutation {
    pub(crate) row: Bytes,
    kind: Kind,
    durability: mutation::Durability,
    /// The newest timestamp that a delete covers.
    up_to: Option<i64>,
    ttl_millis: Option<i64>,
    nonce: Option<u64>,
    /// The clusters that have it already, encoded.
    cluster_ids: Option<Bytes>,
    /// The cells, as they will be sent.
    pub(crate) block: Vec<u8>,
    cell_count: i32,
    /// The first thing that was wrong. It is reported when the mutation is sent.
    flaw: Option<Error>,
}

impl Mutation {
    fn new(row: &[u8], kind: Kind) -> Self {
        Self {
            row: Bytes::copy_from_slice(row),
            kind,
            durability: mutation::Durability::UseDefault,
            up_to: None,
            ttl_millis: None,
            nonce: None,
            cluster_ids: None,
            block: Vec::new(),
            cell_count: 0,
            flaw: None,
        }
    }

    /// Those that write just these cells, as another cluster has logged them.
    #[doc(hidden)]
    pub fn repeating(cells: &[Cell], cluster_ids: Bytes) -> impl Iterator<Item = Self> {
        let sort = |cell: &Cell| (cell.key().kind == CellType::Put, cell_ttl(cell.tags()));
        cells.chunk_by(move |one, next| one.key().row == next.key().row && sort(one) == sort(next)).map(move |cells| {
            let (is_put, ttl_millis) = sort(&cells[0]);
            let empty = Self::new(cells[0].key().row, if is_put { Kind::Put } else { Kind::Delete });
            let empty = Self { ttl_millis, cluster_ids: Some(cluster_ids.clone()), ..empty };
            let add = |mutation: Self, CellRef { key, value }| {
                mutation.add(key.kind, key.family, key.qualifier, key.timestamp, value)
            };
            cells.iter().map(Cell::view).fold(empty, add)
        })
    }

    fn add(mut self, kind: CellType, family: &[u8], qualifier: &[u8], timestamp: i64, value: &[u8]) -> Self {
        self.check_timestamp(timestamp);
        let cell = CellRef { key: Key { row: &self.row, family, qualifier, timestamp, kind }, value };
        match cell.check() {
            Ok(()) => {
                self.block.reserve(size_of::<u32>() + cell.encoded_len());
                encode_cell(cell, &mut self.block);
                self.cell_count += 1;
            }
            Err(error) => _ = self.flaw.get_or_insert(Error::invalid(error)),
        }
        self
    }

    fn check_timestamp(&mut self, timestamp: i64) {
        if timestamp < 0 {
            self.flaw.get_or_insert(Error::invalid(format!("the timestamp {timestamp} is negative")));
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_row(&self.row)?;
        match &self.flaw {
            Some(flaw) => Err(flaw.clone()),
            None if self.kind != Kind::Delete && self.cell_count == 0 => {
                Err(Error::invalid(format!("the {} has no column", self.kind.as_str_name().to_lowercase())))
            }
            None => Ok(()),
        }
    }

    /// Begins one operation, all of whose tries the server is to count as one.
    pub(crate) fn draw_nonce(&mut self, env: &Env) {
        self.nonce = matches!(self.kind, Kind::Increment | Kind::Append).then(|| env.random() | 1);
    }

    pub(crate) fn wire(&self) -> hbase::Mutation {
        let ttl = self.ttl_millis.map(|millis| millis.to_be_bytes().to_vec().into());
        let attributes = [(TTL_ATTRIBUTE, ttl), (CLUSTER_IDS_ATTRIBUTE, self.cluster_ids.clone())].into_iter();
        let attributes = attributes.filter(|(_, value)| value.is_some());
        hbase::Mutation {
            row: Some(self.row.clone()),
            kind: Some(self.kind.into()),
            timestamp: self.up_to.map(|timestamp| timestamp as u64),
            attributes: attributes.map(|(name, value)| NamedBytes { name: name.into(), value }).collect(),
            durability: Some(self.durability.into()),
            cell_count: Some(self.cell_count),
            nonce: self.nonce,
            ..Default::default()
        }
    }
}

/// Declares a kind of mutation, with what all kinds have.
macro_rules! mutation {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(Mutation);

        impl $name {
            pub fn new(row: impl AsRef<[u8]>) -> Self {
                Self(Mutation::new(row.as_ref(), Kind::$name))
            }

            pub fn durability(mut self, durability: Durability) -> Self {
                self.0.durability = match durability {
                    Durability::SkipWal => mutation::Durability::SkipWal,
                    Durability::AsyncWal => mutation::Durability::AsyncWal,
                    Durability::SyncWal => mutation::Durability::SyncWal,
                    Durability::FsyncWal => mutation::Durability::FsyncWal,
                };
                self
            }
        }
    };
}

/// What the kinds that write values have.
macro_rules! writing_values {
    ($($name:ident),+) => {$(
        impl $name {
            /// The cells expire so long after their timestamps, or sooner if their family's `TTL` says so.
            pub fn ttl(mut self, ttl: Duration) -> Self {
                self.0.ttl_millis = Some(i64::try_from(ttl.as_millis()).unwrap_or(i64::MAX));
                self
            }
        }

        impl From<$name> for Mutation {
            fn from($name(mutation): $name) -> Self {
                mutation
            }
        }
    )+};
}

mutation!(
    /// Writes values. If it has to be sent again, it can leave a second version of a cell that has no timestamp.
    Put
);
mutation!(
    /// Deletes the whole row, unless parts of it are named.
    Delete
);
mutation!(
    /// Adds to counters, which are values of eight bytes. However often it has to be sent, it counts once.
    Increment
);
mutation!(
    /// Adds bytes to the ends of values. However often it has to be sent, it counts once.
    Append
);
writing_values!(Put, Increment, Append);

impl Put {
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
}

impl Increment {
    /// A column that has no value counts as zero.
    pub fn column(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, amount: i64) -> Self {
        Self(self.0.add(CellType::Put, family.as_ref(), qualifier.as_ref(), LATEST_TIMESTAMP, &amount.to_be_bytes()))
    }
}

impl Append {
    pub fn column(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, suffix: impl AsRef<[u8]>) -> Self {
        Self(self.0.add(CellType::Put, family.as_ref(), qualifier.as_ref(), LATEST_TIMESTAMP, suffix.as_ref()))
    }
}

impl Delete {
    pub fn family(self, family: impl AsRef<[u8]>) -> Self {
        Self(self.0.add(CellType::DeleteFamily, family.as_ref(), b"", LATEST_TIMESTAMP, b""))
    }

    /// Every version of a column.
    pub fn column(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Self {
        Self(self.0.add(CellType::DeleteColumn, family.as_ref(), qualifier.as_ref(), LATEST_TIMESTAMP, b""))
    }

    pub fn version(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, timestamp: i64) -> Self {
        Self(self.0.add(CellType::Delete, family.as_ref(), qualifier.as_ref(), timestamp, b""))
    }

    /// Only the newest version of a column. If it has to be sent again, it can take the next one too.
    pub fn newest_version(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Self {
        self.version(family, qualifier, LATEST_TIMESTAMP)
    }

    /// The version with this timestamp, of each column of a family.
    pub fn family_version(self, family: impl AsRef<[u8]>, timestamp: i64) -> Self {
        Self(self.0.add(CellType::DeleteFamilyVersion, family.as_ref(), b"", timestamp, b""))
    }

    /// Of the row, or of the families and columns named, deletes only the versions up to and including this
    /// timestamp. The default is the server's time.
    pub fn up_to(mut self, timestamp: i64) -> Self {
        self.0.check_timestamp(timestamp);
        self.0.up_to = Some(timestamp);
        self
    }
}

impl From<Delete> for Mutation {
    fn from(Delete(mut mutation): Delete) -> Self {
        let Some(up_to) = mutation.up_to else { return mutation };
        for mut marker in CellRefs(&std::mem::take(&mut mutation.block)).flatten() {
            if matches!(marker.key.kind, CellType::DeleteFamily | CellType::DeleteColumn) {
                marker.key.timestamp = up_to;
            }
            encode_cell(marker, &mut mutation.block);
        }
        mutation
    }
}
