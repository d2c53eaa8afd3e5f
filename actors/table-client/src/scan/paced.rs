//! A scan for a server that keeps many open for its clients, and has to answer for their memory.

use std::mem;

use howdah_table_model as model;

use super::ResultScanner;
use super::cursor::{Batch, Cursor, ReadPoint};
use crate::{Cell, Result, Row, Scan, Table};

/// Like a [`ResultScanner`], but it fetches only within its own calls, and can give up its rows between them.
///
/// Nothing renews its scanner on the server. If that is lost, the snapshot is not, and it opens another.
pub struct PacedScanner {
    scan: ResultScanner,
    cursor: Option<Cursor>,
    /// What is left of a row that was given in part, and whether the row goes on after that.
    begun: (std::vec::IntoIter<Cell>, bool),
    has_last_batch: bool,
    /// Of the cells that are yet to be given, and of the reply that the latest of them share.
    cell_bytes: usize,
    reply_bytes: usize,
}

fn size_of_cells(cells: &[Cell]) -> usize {
    cells.iter().map(|cell| size_of::<Cell>() + cell.0.encoded().len()).sum()
}

impl PacedScanner {
    /// A scan that ends in its first reply pins no snapshot, and so cannot [release its rows](Self::release_rows). If
    /// that reply takes more than `room`, the scan is opened again with one.
    pub async fn open(table: &Table, scan: Scan, room: usize) -> Result<Self> {
        let first = Self::begin(table, scan.clone()).await?;
        if first.can_release_rows() || first.memory() <= room {
            return Ok(first);
        }
        drop(first);
        Self::begin(table, scan.resumable()).await
    }

    /// The next row, or its next `most_cells` cells. After an error, or if it is cancelled, it can be called again.
    pub async fn next(&mut self, most_cells: usize) -> Result<Option<Row>> {
        while self.begun.0.len() == 0 {
            if let Some(row) = self.scan.items.next() {
                self.begun = (row.cells.into_iter(), row.goes_on);
            } else if self.has_last_batch || self.scan.position.progress.is_over() {
                self.scan.stop_fetching();
                self.drop_cursor();
                return Ok(None);
            } else {
                // Taken out, since a cursor whose call is cancelled would skip that call's rows.
                let mut cursor = self.cursor.take().unwrap_or_else(|| self.reopen());
                let batch = cursor.fetch().await?;
                self.accept(cursor, batch);
            }
        }
        let cells: Vec<_> = self.begun.0.by_ref().take(most_cells.max(1)).collect();
        self.cell_bytes -= size_of_cells(&cells);
        let row = Row { cells, goes_on: self.begun.1 || self.begun.0.len() > 0 };
        self.scan.position.progress.pass(&row);
        Ok(Some(row))
    }

    /// Roughly what it holds between calls.
    pub fn memory(&self) -> usize {
        self.cell_bytes + self.reply_bytes
    }

    /// Frees the rows that it has not given, if it can read them again.
    pub fn release_rows(&mut self) {
        if self.can_release_rows() {
            self.has_last_batch &= self.cell_bytes == 0;
            self.drop_cursor();
        }
    }

    async fn begin(table: &Table, scan: Scan) -> Result<Self> {
        let mut scan = ResultScanner::unopened(table.clone(), scan);
        let first = scan.begin().await?;
        // It gives no tokens, so its pins go with it.
        scan.is_resumable = false;
        let (cursor, begun, cell_bytes, reply_bytes) = Default::default();
        let mut scanner = Self { scan, cursor, begun, has_last_batch: true, cell_bytes, reply_bytes };
        if let Some((cursor, batch)) = first {
            scanner.scan.position.read_point = cursor.read_point();
            scanner.accept(cursor, batch);
        }
        Ok(scanner)
    }

    fn can_release_rows(&self) -> bool {
        self.scan.hold.is_some() || self.scan.position.read_point.is_none() || self.cell_bytes == 0
    }

    fn reopen(&self) -> Cursor {
        let read_point = self.scan.position.read_point;
        self.scan.cursor(read_point.map_or(ReadPoint::OfScanner, |point| ReadPoint::OfScan(Some(point))))
    }

    fn accept(&mut self, cursor: Cursor, Batch { items, range, is_last }: Batch) {
        self.cell_bytes = items.iter().map(|row| size_of_cells(&row.cells)).sum();
        (self.scan.items, self.scan.position.progress.range) = (items.into_iter(), range);
        (self.reply_bytes, self.has_last_batch) = (cursor.reply_bytes, is_last);
        self.cursor = Some(cursor).filter(|_| !is_last);
    }

    fn drop_cursor(&mut self) {
        (self.cursor, self.begun, self.cell_bytes, self.reply_bytes) = Default::default();
        mem::take(&mut self.scan.items).for_each(drop);
        // The position's cell shares the buffer of its whole reply.
        if let Some(last) = &mut self.scan.position.progress.last
            && let Ok(key_alone) = model::Cell::new(last.0.key(), b"")
        {
            *last = Cell(key_alone);
        }
    }
}
