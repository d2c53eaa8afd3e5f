//! Increments and appends: their new cells, and how their answer is given again to a retry.
//!
//! ```text
//! answer = for each returned cell: i64 timestamp, u32 length of the value, the value or, over 64 bytes, its CRC32C
//! ```

use bytes::{Buf, BufMut};
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::mutation::Kind;
use howdah_table_model::{Cell, CellRef, Key, LATEST_TIMESTAMP, encode_cell};

use super::locked::Locked;
use super::mutation::Batch;
use crate::{crc32c, row_clock};

const LONGEST_KEPT_VALUE: usize = 64;

/// What one cell of an increment or append comes to.
pub struct Sum {
    pub old: Option<Cell>,
    pub value: Vec<u8>,
}

impl Sum {
    pub fn new(kind: Kind, delta: &CellRef<'_>, old: Option<Cell>) -> Result<Self, RemoteError> {
        let old_value = old.as_ref().map(Cell::value);
        let value = match kind {
            Kind::Increment => {
                let old = old_value.map_or(Ok(0), |value| long(value, "the value of", delta.key))?;
                old.wrapping_add(long(delta.value, "the amount for", delta.key)?).to_be_bytes().into()
            }
            _ => [old_value.unwrap_or_default(), delta.value].concat(),
        };
        Ok(Self { old, value })
    }

    /// The delta's own timestamp counts only where there is no old value.
    pub fn cell<'a>(&'a self, delta: Key<'a>, now: i64) -> CellRef<'a> {
        let timestamp = match &self.old {
            Some(old) => row_clock::after(old.key().timestamp, now),
            None if delta.timestamp == LATEST_TIMESTAMP => now,
            None => delta.timestamp,
        };
        CellRef { key: Key { timestamp, ..delta }, value: &self.value }
    }

    pub fn old_tags(&self) -> &[u8] {
        self.old.as_ref().map_or(&[], Cell::tags)
    }
}

fn long(bytes: &[u8], what: &str, key: Key<'_>) -> Result<i64, RemoteError> {
    bytes.try_into().map(i64::from_be_bytes).map_err(|_| {
        let [row, family, qualifier] = [key.row, key.family, key.qualifier].map(<[u8]>::escape_ascii);
        refusal(format!("{what} {row}/{family}:{qualifier} is not a long: it has {} bytes", bytes.len()))
    })
}

/// Appends to `answer` what a retry, which names the same columns, needs to get this cell again.
pub fn remember(cell: CellRef<'_>, answer: &mut Vec<u8>) {
    answer.put_i64(cell.key.timestamp);
    answer.put_u32(cell.value.len() as u32);
    match cell.value.len() {
        ..=LONGEST_KEPT_VALUE => answer.put_slice(cell.value),
        _ => answer.put_u32(crc32c(cell.value)),
    }
}

/// The cells that `batch` returned when it was first sent, as a block.
///
/// A long value is found at the start of the present one. If it has been overwritten since, the present cell is given.
pub async fn repeat(rows: Locked<'_>, batch: &Batch<'_>, mut answer: &[u8]) -> Result<Vec<u8>, RemoteError> {
    let other_write = || refusal("this nonce was used before, for a different write");
    let mut block = Vec::new();
    for change in batch.changes.iter().filter(|change| change.returns_cells) {
        for delta in &batch.cells[change.cells.clone()] {
            let key = Key { timestamp: answer.try_get_i64().map_err(|_| other_write())?, ..delta.key };
            let length = answer.try_get_u32().map_err(|_| other_write())? as usize;
            if length <= LONGEST_KEPT_VALUE {
                encode_cell(CellRef { key, value: answer.split_off(..length).ok_or_else(other_write)? }, &mut block);
                continue;
            }
            let checksum = answer.try_get_u32().map_err(|_| other_write())?;
            if let Some(present) = rows.newest(&[*delta], None).await?.pop().flatten() {
                let original = present.value().get(..length).filter(|start| crc32c(start) == checksum);
                encode_cell(original.map_or(present.view(), |value| CellRef { key, value }), &mut block);
            }
        }
    }
    answer.is_empty().then_some(block).ok_or_else(other_write)
}
