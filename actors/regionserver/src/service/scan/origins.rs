//! Where the scans began whose filters count rows.
//!
//! A client that reopens a scan sends a fresh filter and a later start row. The read point is the same, and so are the
//! rows: reading them again from the first start brings the filter to the count that it had.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use howdah_protocol::CallContext;
use howdah_protocol::hbase::Scan;
use howdah_table_model::RegionInfo;
use howdah_table_model::filter::Filter;
use parking_lot::Mutex;

use super::reading::{detached, key_bytes};
use crate::clock::Sequence;
use crate::service::access::own_id;
use crate::store::{Query, RowRange};

/// The oldest are forgotten.
const MAX_ORIGINS: usize = 16 << 10;
const MAX_RANGE_BYTES: usize = 1 << 10;

/// By read point and a digest of what a reopen leaves as it is. `None` where two scans cannot be told apart.
#[derive(Default)]
pub struct Origins(Mutex<BTreeMap<(Sequence, u64), Option<RowRange>>>);

impl Origins {
    /// Notes where a new scan begins, or widens the query of a reopened one to that place.
    pub fn apply(
        &self,
        context: &CallContext,
        region: &RegionInfo,
        scan: &Scan,
        read_point: Sequence,
        query: &mut Query,
    ) {
        let Some(filter) = scan.filter.as_ref().filter(|_| query.filter.as_ref().is_some_and(Filter::counts_rows))
        else {
            return;
        };
        let mut digest = DefaultHasher::new();
        (region.table().to_string(), &filter.arguments, &scan.stop_row, scan.reversed()).hash(&mut digest);
        let (key, range, mut origins) =
            ((read_point, own_id(context, digest.finish())), &mut query.route.range, self.0.lock());
        if scan.read_point == Some(read_point.0) {
            let origin = origins.get(&key).cloned().flatten().map(|origin| origin.within(&RowRange::of_region(region)));
            if let Some(origin) = origin.filter(|origin| range.clone().within(origin) == *range) {
                query.returned = Some(std::mem::replace(range, origin));
            }
        } else if key_bytes(range) <= MAX_RANGE_BYTES {
            origins.entry(key).or_insert(Some(detached(range))).take_if(|known| known != range);
            if origins.len() > MAX_ORIGINS {
                origins.pop_first();
            }
        }
    }
}
