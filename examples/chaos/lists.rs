//! Lists of rows all over a table, each row with the key of the one before it. A lost row breaks its list.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use futures::TryStreamExt;
use futures::executor::block_on;
use howdah::table::{self, Admin, Connection, ErrorKind, Put, Scan, Table, TableDescriptor};

use crate::Outcome;

const TABLE: &str = "lists";
const BATCH: u64 = 25;

pub struct Lists {
    admin: Admin,
    table: Table,
    /// The acknowledged length of each.
    lengths: [AtomicU64; 2],
}

/// The first row of a list has the place 1.
fn key(list: usize, place: u64) -> u64 {
    (place * 2 + list as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

fn padding(key: u64) -> Vec<u8> {
    key.to_le_bytes().repeat(16)
}

impl Lists {
    pub async fn create_table(tables: &Connection) -> table::Result<()> {
        let descriptor = TableDescriptor::new(TABLE).with_family("link").with_family("padding");
        match tables.admin().create_split_table(&descriptor, [[0x40], [0x80], [0xC0]]).await {
            Err(error) if error.kind() == ErrorKind::TableExists => Ok(()),
            outcome => outcome,
        }
    }

    pub fn new(tables: &Connection) -> Outcome<Self> {
        Ok(Self { admin: tables.admin(), table: tables.table(TABLE)?, lengths: Default::default() })
    }

    /// A batch that fails is sent again at the next step.
    pub fn extend(&self, list: usize) -> Outcome {
        let length = self.lengths[list].load(SeqCst);
        let put = |place| {
            let (own, previous) = (key(list, place), key(list, place - 1));
            Put::new(own.to_be_bytes()).column("link", "", previous.to_be_bytes()).column("padding", "", padding(own))
        };
        if block_on(self.table.put_all((length + 1..=length + BATCH).map(put))).is_ok() {
            self.lengths[list].store(length + BATCH, SeqCst);
        }
        Ok(())
    }

    pub fn reshape(&self) -> Outcome {
        let regions = block_on(self.admin.regions(TABLE)).unwrap_or_default();
        let regions @ [region, ..] = &regions[fastrand::usize(..regions.len().max(1))..] else { return Ok(()) };
        // Each may be refused.
        drop(match fastrand::u8(..4) {
            0 => block_on(self.admin.split_region(region)),
            1 => block_on(self.admin.merge_regions(&regions[..regions.len().min(2)])),
            2 => block_on(self.admin.move_region(region, None)),
            _ => block_on(self.admin.major_compact_region(region)),
        });
        Ok(())
    }

    /// Follows each list from its head to its end, in one scan's rows. Gives their number, if the scan came to its end.
    pub fn verify(&self) -> Outcome<Option<u64>> {
        let lengths = self.lengths.each_ref().map(|length| length.load(SeqCst));
        let mut links = BTreeMap::new();
        let Ok(mut rows) = block_on(self.table.scan(Scan::new())) else { return Ok(None) };
        while let Some(row) = block_on(rows.try_next()).transpose() {
            let Ok(row) = row else { return Ok(None) };
            let own = u64::from_be_bytes(row.key().try_into()?);
            let previous = row.counter("link", "").filter(|_| row.value("padding", "") == Some(&padding(own)));
            if links
                .insert(own, previous.ok_or_else(|| format!("a row is not whole: {row:?}"))?.cast_unsigned())
                .is_some()
            {
                return Err(format!("a scan gave a row twice: {row:?}").into());
            }
        }
        for (list, length) in lengths.into_iter().enumerate() {
            let mut at = key(list, length);
            for place in (1..=length).rev() {
                at = links.remove(&at).ok_or_else(|| format!("list {list} is broken at row {place} of {length}"))?;
            }
            if at != key(list, 0) {
                return Err(format!("list {list} does not lead to its beginning").into());
            }
        }
        Ok(Some(lengths.iter().sum()))
    }
}
