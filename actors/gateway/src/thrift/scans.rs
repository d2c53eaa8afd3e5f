//! The calls that open scanners and read from them.

use howdah_table_client::{Filter, Scan, Table};

use super::encoding::Value;
use super::failure::Failure;
use super::fields::Struct;
use super::reads::{row_result, selection};
use super::{Call, Outcome};
use crate::tables::{MAX_REPLY_BYTES, OpenScan, Selection};

pub struct Scanner {
    pub rows: OpenScan,
    pub is_sorted: bool,
}

impl AsMut<OpenScan> for Scanner {
    fn as_mut(&mut self) -> &mut OpenScan {
        &mut self.rows
    }
}

impl Call<'_> {
    pub async fn open_with_scan(&mut self) -> Outcome {
        let (table, given): (_, Struct<'_>) = (self.table().await?, self.next("scan")?);
        let filter = given.get::<&[u8]>(6)?.filter(|text| !text.is_empty()).map(Filter::parse).transpose()?;
        let selection = selection(given.get(4)?.unwrap_or_default(), given.get(3)?)?;
        let mut scan = Selection { filter, caches_blocks: given.get(10)?.unwrap_or(true), ..selection }.scan();
        scan = scan.start_at(given.get::<&[u8]>(1)?.unwrap_or_default());
        scan = scan.stop_before(given.get::<&[u8]>(2)?.unwrap_or_default());
        if let Some(rows @ 1..) = given.get::<i32>(5)? {
            scan = scan.caching(rows as u32);
        }
        if let Some(cells @ 1..) = given.get::<i32>(7)? {
            scan = scan.batch(cells as u32);
        }
        if given.get(9)? == Some(true) {
            scan = scan.reversed();
        }
        self.open(table, scan, given.get(8)? == Some(true)).await
    }

    pub async fn open_with_range(&mut self, has_stop: bool, is_timed: bool) -> Outcome {
        let (table, start): (_, &[u8]) = (self.table().await?, self.next_or_default()?);
        let stop: &[u8] = if has_stop { self.next_or_default()? } else { &[] };
        let scan = selection(self.next_or_default()?, self.next_if(is_timed, "timestamp")?)?.scan();
        self.open(table, scan.start_at(start).stop_before(stop), false).await
    }

    pub async fn open_with_prefix(&mut self) -> Outcome {
        let (table, prefix): (_, &[u8]) = (self.table().await?, self.next("startAndPrefix")?);
        let scan = selection(self.next_or_default()?, None)?.scan();
        self.open(table, scan.prefix(prefix), false).await
    }

    async fn open(&mut self, table: Table, scan: Scan, is_sorted: bool) -> Outcome {
        self.attributes()?;
        let scanner = Scanner { rows: self.service.scanners.open(&table, scan, &self.memory).await?, is_sorted };
        Ok(Some(Value::i32(self.service.scanners.add(scanner, self.holder).map_err(Failure::Busy)?)))
    }

    /// Clients take an empty list for the end, and some a short one too. So a failure loses the rows before it.
    pub async fn next_rows(&mut self, has_count: bool) -> Outcome {
        let scanner = self.service.scanners.get(self.next("id")?, self.holder)?;
        let wanted = usize::try_from(self.next_if(has_count, "nbRows")?.unwrap_or(1));
        let wanted = wanted.map_err(|_| "nbRows is negative".to_owned())?;
        let (mut scanner, mut rows) = (scanner.lock().await, Vec::new());
        while rows.len() < wanted
            && self.memory.bytes < MAX_REPLY_BYTES
            && let Some(row) = scanner.rows.next(usize::MAX, &mut self.memory).await?
        {
            rows.push(row_result(&row, scanner.is_sorted));
        }
        self.service.scanners.trim();
        Ok(Some(Value::structs(rows)))
    }
}
