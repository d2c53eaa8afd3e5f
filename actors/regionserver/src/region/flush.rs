//! A flush: frozen memstores become store files.
//!
//! A step that fails is tried again for as long as it takes, since the cells are still in memory and in the log.

use std::sync::Arc;

use actix::Addr;

use super::actor::Region;
use super::contents::{ByFamily, Change, Declined, Dropped};
use super::core::Core;
use super::messages::{Apply, Flushed};
use super::rewrite::{Cells, Rewrite, Source};
use crate::clock::Sequence;
use crate::store::{Extent, Memstore};

/// The writes from `first` to `through`, all of them visible. A region has one job at a time.
pub struct FlushJob {
    pub(super) core: Arc<Core>,
    pub(super) region: Addr<Region>,
    pub(super) first: Sequence,
    pub(super) through: Sequence,
    /// A snapshot has the writes up to here, so those get files of their own.
    pub(super) cut: Option<Sequence>,
}

impl FlushJob {
    pub async fn run(self) {
        let (first, through, now) = (self.first, self.through, self.core.shared.time());
        let frozen = self.core.stores().frozen_memstores();
        let (kept, pruned) = self.write(frozen, Cells::Kept(Extent::Part, now)).await;
        let mut dropped = if pruned.is_empty() { Dropped::Nothing } else { Dropped::Lost };
        let change = |dropped| Apply(Change::Flush { first, through, kept: kept.clone(), dropped });
        while let Ok(Err(Declined::NeedsHistory)) = self.region.send(change(dropped)).await {
            dropped = Dropped::InHistory(self.write(pruned.clone(), Cells::Dropped(Extent::Part, now)).await.0);
        }
        drop((kept, pruned));
        self.core.commit_until_done(false).await;
        self.region.do_send(Flushed);
        // What this leaves goes with the next flush, or with the temporary directory.
        let _ = self.core.directory.clear_marks(through).await;
    }

    /// Gives the files, and the memstores of which a cell was left out.
    async fn write(
        &self,
        memstores: Vec<(usize, Arc<Memstore>)>,
        cells: Cells,
    ) -> (ByFamily, Vec<(usize, Arc<Memstore>)>) {
        let (mut files, mut pruned) = (Vec::new(), Vec::new());
        let starts = [self.first].into_iter().chain(self.cut.map(Sequence::next));
        let ends = self.cut.into_iter().chain([self.through]);
        for (family, memstore) in memstores {
            let mut left_out_cells = false;
            for (first, newest) in starts.clone().zip(ends.clone()) {
                let rewrite = Rewrite { family, source: Source::Memstore(memstore.clone()), cells, first, newest };
                let written = self.core.until_done("flush", || rewrite.clone().run(&self.core)).await;
                files.extend(written.file.map(|file| (family, file)));
                left_out_cells |= written.left_out_cells;
            }
            pruned.extend(left_out_cells.then_some((family, memstore)));
        }
        (files, pruned)
    }
}
