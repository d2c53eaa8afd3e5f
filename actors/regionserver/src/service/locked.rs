//! What a write reads while it has its rows locked: a condition, the values to add to, the versions to delete.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::{Column, CompareOperator, Condition, Get, TimeRange};
use howdah_table_model::filter::Comparator;
use howdah_table_model::{Cell, CellRef, Cells, Key};

use super::Server;
use super::mutation::deletes_newest;
use crate::region::RegionHandle;
use crate::row_clock::LONGEST_LEAD_MILLIS;
use crate::store::Stores;

/// A region, some rows of which the caller has locked. It shows the writes that are still on their way to the log, so
/// nothing learnt here may be told to a client before those have arrived.
#[derive(Clone, Copy)]
pub struct Locked<'a> {
    pub server: &'a Server,
    pub region: &'a RegionHandle,
    /// Read in place of the region's stores. It has the earlier mutations of the caller's write too.
    pub draft: Option<&'a Arc<Stores>>,
}

impl Locked<'_> {
    /// With their tags.
    async fn read(self, get: Get) -> Result<Vec<Cell>, RemoteError> {
        let mut block = Vec::new();
        self.server.read_latest(self.region, self.draft, &get, &mut block).await?;
        Ok(Cells(block.into()).flatten().collect())
    }

    /// The newest cell in the column of each of `cells`, which are of one row and in order.
    pub async fn newest(
        self,
        cells: &[CellRef<'_>],
        time_range: Option<TimeRange>,
    ) -> Result<Vec<Option<Cell>>, RemoteError> {
        let Some(first) = cells.first() else { return Ok(Vec::new()) };
        let columns = cells.chunk_by(|one, next| one.key.family == next.key.family).map(columns).collect();
        let found = self.read(Get { row: copy(first.key.row), columns, time_range, ..Get::default() }).await?;
        let find = |key: Key<'_>| {
            found.binary_search_by(|old| (old.key().family, old.key().qualifier).cmp(&(key.family, key.qualifier)))
        };
        Ok(cells.iter().map(|cell| find(cell.key).ok().map(|index| found[index].clone())).collect())
    }

    /// A delete of one version that states no timestamp means the newest; the second on a column, the next; and so on.
    /// One that finds no version is stamped `now`. Gives the time from which none hides a cell that the server stamps.
    pub async fn aim_version_deletes(self, cells: &mut [CellRef<'_>], now: i64) -> Result<i64, RemoteError> {
        let mut clear_from = 0;
        let mut by_column: BTreeMap<_, Vec<&mut CellRef<'_>>> = BTreeMap::new();
        for cell in cells.iter_mut().filter(|cell| deletes_newest(cell.key)) {
            cell.key.timestamp = now;
            by_column.entry((cell.key.family, cell.key.qualifier)).or_default().push(cell);
        }
        for markers in by_column.into_values() {
            let (row, columns) = (copy(markers[0].key.row), vec![columns(&[*markers[0]])]);
            let get = Get { row, columns, max_versions: Some(markers.len() as u32), ..Get::default() };
            for (marker, version) in markers.into_iter().zip(self.read(get).await?) {
                marker.key.timestamp = version.key().timestamp;
                if marker.key.timestamp <= now + LONGEST_LEAD_MILLIS {
                    clear_from = clear_from.max(marker.key.timestamp + 1);
                }
            }
        }
        Ok(clear_from)
    }

    /// If the condition holds, gives the timestamp of the cell that it looked at, or zero.
    pub async fn check(self, condition: &Condition) -> Result<Option<i64>, RemoteError> {
        let get = Get { row: condition.row.clone(), time_range: condition.time_range, ..Get::default() };
        let timestamp = |cell: &Cell| cell.key().timestamp;
        if condition.filter.is_some() {
            return Ok(self.read(Get { filter: condition.filter.clone(), ..get }).await?.first().map(timestamp));
        }
        let (Some(family), Some(comparator)) = (&condition.family, &condition.comparator) else {
            return Err(refusal("a condition has a filter, or else a family and a comparator"));
        };
        let operator = CompareOperator::try_from(condition.operator.unwrap_or_default())
            .map_err(|unknown| refusal(format!("{} is not a compare operator", unknown.0)))?;
        let comparator = Comparator::decode(comparator)?;
        let column = Column { family: family.clone(), qualifiers: vec![copy(condition.qualifier())] };
        let cell = self.read(Get { columns: vec![column], ..get }).await?.pop();
        let holds = match &cell {
            // An empty operand asks whether there is no value, and only NOT_EQUAL turns the question round.
            _ if comparator.operand().is_empty() => {
                cell.as_ref().is_none_or(|cell| cell.value().is_empty()) != (operator == CompareOperator::NotEqual)
            }
            Some(cell) => satisfies(comparator.compare(cell.value())?, operator)?,
            None => false,
        };
        Ok(holds.then(|| cell.as_ref().map_or(0, timestamp)))
    }
}

/// `order` is that of the operand against the stored value. Filters compare the other way round.
fn satisfies(order: Ordering, operator: CompareOperator) -> Result<bool, RemoteError> {
    Ok(match operator {
        CompareOperator::Less => order.is_lt(),
        CompareOperator::LessOrEqual => order.is_le(),
        CompareOperator::Equal => order.is_eq(),
        CompareOperator::NotEqual => order.is_ne(),
        CompareOperator::GreaterOrEqual => order.is_ge(),
        CompareOperator::Greater => order.is_gt(),
        CompareOperator::NoOp => return Err(refusal("a condition cannot compare with NO_OP")),
    })
}

/// `cells` are of one family, and there is at least one.
fn columns(cells: &[CellRef<'_>]) -> Column {
    Column { family: copy(cells[0].key.family), qualifiers: cells.iter().map(|it| copy(it.key.qualifier)).collect() }
}

fn copy(bytes: &[u8]) -> Bytes {
    Bytes::copy_from_slice(bytes)
}
