//! What a scanner gives in one reply.

use bytes::Bytes;
use howdah_protocol::hbase::scan_metrics::Count;
use howdah_protocol::hbase::{Cursor, RowResult, ScanMetrics, ScanResponse, WithCells};

use crate::service::results::{counted, reply};
use crate::store::{ReadStep, RowCounts};

/// The answer to one call. A clone shares the cells.
#[derive(Clone, Default)]
pub struct Batch {
    block: Bytes,
    /// The memory behind `block`.
    block_capacity: usize,
    cells_per_result: Vec<u32>,
    partial_flags: Vec<bool>,
    pub ends: Ends,
    pub is_filter_done: bool,
    pub is_heartbeat: bool,
    pub cursor: Option<Bytes>,
    pub counts: Option<RowCounts>,
}

#[derive(Clone, Copy, Default)]
pub struct Ends {
    pub region: bool,
    /// The scan has its limit of rows, or its filter is done.
    pub scan: bool,
}

impl Batch {
    /// Says whether the read may go on.
    pub fn add(&mut self, step: ReadStep, rows_left: &mut u64) -> bool {
        match step {
            ReadStep::Row(cells) | ReadStep::Part(cells) => {
                let is_part = matches!(step, ReadStep::Part(_));
                self.cells_per_result.push(cells);
                self.partial_flags.push(is_part);
                *rows_left -= u64::from(!is_part);
                return *rows_left > 0;
            }
            ReadStep::Late => self.is_heartbeat = true,
            ReadStep::End => self.ends.region = true,
        }
        false
    }

    pub fn results(&self) -> usize {
        self.cells_per_result.len()
    }

    /// `block` has the cells of the results that were added.
    pub fn with_block(self, block: Vec<u8>) -> Self {
        Self { block_capacity: block.capacity(), block: block.into(), ..self }
    }

    /// What it says beside its results.
    pub fn without_results(&self) -> Self {
        let Self { ends, is_filter_done, is_heartbeat, counts, .. } = *self;
        Self { ends, is_filter_done, is_heartbeat, counts, cursor: self.cursor.clone(), ..Self::default() }
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.block_capacity + size_of_val(&self.cells_per_result[..]) + self.partial_flags.len()
    }

    pub fn into_reply(self, mut response: ScanResponse, codec: bool) -> WithCells<ScanResponse> {
        response.more_results = Some(!self.ends.scan);
        response.more_results_in_region = Some(!self.ends.region);
        response.filter_done = self.is_filter_done.then_some(true);
        response.heartbeat = self.is_heartbeat.then_some(true);
        response.cursor = self.cursor.map(|row| Cursor { row: Some(row) });
        response.metrics = self.counts.map(|RowCounts { scanned, filtered }| {
            let count = |(name, rows): (&str, u64)| Count { name: Some(name.into()), value: Some(rows as i64) };
            ScanMetrics { counts: [("ROWS_SCANNED", scanned), ("ROWS_FILTERED", filtered)].map(count).into() }
        });
        if codec {
            (response.cells_per_result, response.partial_flags) = (self.cells_per_result, self.partial_flags);
        } else {
            let result = |(cells, partial)| RowResult { partial: Some(partial), ..counted(cells) };
            response.results = self.cells_per_result.into_iter().zip(self.partial_flags).map(result).collect();
        }
        reply(response, self.block, codec, |response| response.results.iter_mut().collect())
    }
}
