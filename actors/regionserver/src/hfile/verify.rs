//! Reads a whole file that was written elsewhere. Once it is in a region, a fault would fail reads and compactions.

use std::io;
use std::sync::Arc;

use howdah_table_model::{CellType, Key, MAX_ROW_BYTES, objection_to_tags};

use super::cells::StoredCell;
use super::index::decode_key;
use super::reader::HFile;
use super::{MAX_CELL_BYTES, damaged};

impl HFile {
    /// Checks every block, that the cells are of `family` and in order, that the file's summary is true of them,
    /// and that their tags ask for nothing that is not served.
    pub async fn verify(self: &Arc<Self>, family: &[u8]) -> io::Result<()> {
        let fault = |what: String| damaged(format!("the file {:?} {what}", self.path()));
        let mut cursor = self.walk().await?;
        cursor.seek(Key::first_on_row(b""), None).await?;
        if cursor.cell().is_none_or(|cell| cell.key != self.first_key()) {
            return Err(fault("does not start with the key that its index says".into()));
        }
        let (mut last_key, mut cells) = (Vec::new(), 0);
        while let Some(cell) = cursor.cell() {
            if let Some(what) = self.objection(cell, (cells > 0).then(|| decode_key(&last_key)), family) {
                return Err(fault(format!("has the cell {:?}, {what}", cell.key)));
            }
            cell.encoded_key().clone_into(&mut last_key);
            cells += 1;
            cursor.advance().await?;
        }
        if cells != self.cells() || decode_key(&last_key) != self.last_key() {
            return Err(fault("does not end with the cell that its summary says".into()));
        }
        Ok(())
    }

    fn objection(&self, cell: StoredCell<'_>, previous: Option<Key<'_>>, family: &[u8]) -> Option<&'static str> {
        let (key, times) = (cell.key, self.time_range());
        let hides_earlier = matches!(key.kind, CellType::DeleteColumn | CellType::DeleteFamily);
        let covers_family = matches!(key.kind, CellType::DeleteFamily | CellType::DeleteFamilyVersion);
        let objections = [
            (key.family != family, "which is not of the family that the file is loaded into"),
            (previous.is_some_and(|previous| previous > key), "which is out of order"),
            (!(1..=MAX_ROW_BYTES).contains(&key.row.len()), "whose row is empty or too long"),
            (matches!(key.kind, CellType::Minimum | CellType::Maximum), "which is no put and no delete marker"),
            (covers_family && !key.qualifier.is_empty(), "which deletes a family but has a qualifier"),
            (key.timestamp < 0, "whose timestamp is negative"),
            (!times.contains(&key.timestamp) || (hides_earlier && *times.start() > 0), "outside its time range"),
            (key.kind == CellType::Put && key.timestamp < self.earliest_put(), "before its earliest put"),
            (cell.encoded.len() > MAX_CELL_BYTES, "which is over 256 MiB"),
        ];
        objections.into_iter().find_map(|(holds, what)| holds.then_some(what)).or_else(|| objection_to_tags(cell.tags))
    }
}
