//! One family's walk in a read. It goes forwards within a row, and either way between rows.
//!
//! Until it ends it stands on a cell. So it can be parked as that cell's key, and go on later in other files.

use std::io;

use howdah_table_model::Key;
use howdah_table_model::filter::Hint;

use super::matcher::STEPS_BEFORE_SEEK;
use super::merge::{Merge, Wanted};
use super::visibility::FamilyQuery;
use super::{RowRange, Store};
use crate::clock::Sequence;
use crate::hfile::{PlainRow, StoredCell};

/// What the walks of one read have in common.
#[derive(Clone, Debug)]
pub struct Route {
    pub range: RowRange,
    pub reversed: bool,
    pub cache_blocks: bool,
}

pub struct StoreScanner {
    reversed: bool,
    single_row: bool,
    state: State,
}

enum State {
    /// At a key, or before the start.
    Parked(Option<Box<Hint>>),
    Walking(Merge),
    Ended,
}

impl StoreScanner {
    pub fn new(route: &Route) -> Self {
        let single_row = route.range.single_row().is_some();
        Self { reversed: route.reversed && !single_row, single_row, state: State::Parked(None) }
    }

    /// Lets go of all blocks and files.
    pub fn park(&mut self) {
        if let State::Walking(merge) = &self.state {
            self.state = merge.cell().map_or(State::Ended, |cell| State::Parked(Some(Hint::at(cell.key).into())));
        }
    }

    /// Starts, or goes on, in `store`. The caller keeps that alive for as long as it moves the walk.
    pub async fn resume(&mut self, store: &Store, route: &Route, query: &FamilyQuery, at: Sequence) -> io::Result<()> {
        self.park();
        let State::Parked(place) = std::mem::replace(&mut self.state, State::Ended) else { return Ok(()) };
        let mut merge = Merge::new(route.range.clone(), route.cache_blocks);
        store.sources(&mut merge, at, Wanted { qualifiers: &query.qualifiers, times: query.time_range.clone() });
        match (place, self.reversed) {
            (None, false) => merge.seek(Key::first_on_row(&route.range.start)).await?,
            (Some(place), false) => merge.seek(place.key()).await?,
            (None, true) => _ = merge.previous_row(None).await?,
            (Some(place), true) => back_to(&mut merge, place.key()).await?,
        }
        self.state = State::Walking(merge);
        Ok(())
    }

    pub fn end(&mut self) {
        self.state = State::Ended;
    }

    #[inline]
    pub fn cell(&self) -> Option<StoredCell<'_>> {
        match &self.state {
            State::Walking(merge) => merge.cell(),
            State::Parked(_) | State::Ended => None,
        }
    }

    #[inline]
    pub fn plain_row(&self) -> Option<PlainRow<'_>> {
        if let State::Walking(merge) = &self.state { merge.plain_row() } else { None }
    }

    /// Goes to the next cell from one in `row`.
    #[inline]
    pub async fn step(&mut self, row: &[u8]) -> io::Result<()> {
        let State::Walking(merge) = &mut self.state else { return Ok(()) };
        merge.advance().await?;
        if self.reversed && merge.cell().is_none() {
            merge.previous_row(Some(row)).await?;
        }
        Ok(())
    }

    /// Goes on to `key`, which is later in `row` or in a row that is still to come.
    pub async fn seek(&mut self, row: &[u8], key: Key<'_>) -> io::Result<()> {
        let State::Walking(merge) = &mut self.state else { return Ok(()) };
        if self.reversed && key.row != row {
            return back_to(merge, key).await;
        }
        merge.seek(key).await?;
        if self.reversed && merge.cell().is_none() {
            merge.previous_row(Some(row)).await?;
        }
        Ok(())
    }

    pub async fn leave_row(&mut self, row: &[u8]) -> io::Result<()> {
        let State::Walking(merge) = &mut self.state else { return Ok(()) };
        if self.single_row {
            self.end();
            return Ok(());
        }
        if self.reversed {
            return merge.previous_row(Some(row)).await.map(drop);
        }
        for _ in 0..STEPS_BEFORE_SEEK {
            merge.hurry_through_row().await?;
            if merge.cell().is_none_or(|cell| cell.key.row != row) {
                return Ok(());
            }
        }
        merge.seek(Key::first_on_row(&RowRange::after(row))).await
    }

    /// Goes on to `row`, if the walk has not come that far.
    pub async fn catch_up(&mut self, row: &[u8]) -> io::Result<()> {
        let is_behind = |cell: StoredCell<'_>| if self.reversed { cell.key.row > row } else { cell.key.row < row };
        match self.cell().is_some_and(is_behind) {
            true => self.seek(&[], Key::first_on_row(row)).await,
            false => Ok(()),
        }
    }
}

/// Stands on the first cell from `key` on in its row, or else at the start of the row before.
async fn back_to(merge: &mut Merge, key: Key<'_>) -> io::Result<()> {
    merge.previous_row(Some(&RowRange::after(key.row))).await?;
    if merge.cell().is_some_and(|cell| cell.key.row == key.row) {
        merge.seek(key).await?;
        if merge.cell().is_none() {
            merge.previous_row(Some(key.row)).await?;
        }
    }
    Ok(())
}
