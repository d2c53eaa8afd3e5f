//! AggregateService: a region's part of what `AggregationClient` counts, sums and compares.

use std::cmp::Ordering;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::{AggregateRequest, AggregateResponse};
use howdah_protocol::{CallContext, RemoteError};
use howdah_table_model::{CellRef, CellRefs};
use prost::encoding;

use crate::region::RegionHandle;
use crate::service::Server;
use crate::service::query::{Selection, scan_range};
use crate::service::refusals::not_served;
use crate::store::{Pace, Query, ReadStep, RowRange, Rows};

/// So often it looks whether its caller still waits.
const SLICE: Duration = Duration::from_millis(100);
const METHODS: [&str; 7] = ["GetRowNum", "GetMax", "GetMin", "GetSum", "GetAvg", "GetStd", "GetMedian"];

/// What an interpreter makes of a value of eight bytes. It passes over any other.
#[derive(Clone, Copy)]
enum Number {
    Long(i64),
    Double(f64),
}

#[derive(Default)]
struct Tally {
    rows: u64,
    least: Option<Number>,
    greatest: Option<Number>,
    sum: Option<Number>,
    /// Of each row's sum.
    squares: Option<Number>,
    weights: Option<Number>,
}

impl Server {
    pub(super) async fn aggregate(
        &self,
        context: &CallContext,
        region: &RegionHandle,
        method: &str,
        AggregateRequest { interpreter, mut scan }: AggregateRequest,
    ) -> Result<AggregateResponse, RemoteError> {
        let read: fn([u8; 8]) -> Number = match interpreter.rsplit_once('.').map_or("", |(_, class)| class) {
            _ if !METHODS.contains(&method) => return Err(not_served(format_args!("the aggregate {method}"))),
            "DoubleColumnInterpreter" => |bytes| Number::Double(f64::from_be_bytes(bytes)),
            class if class == "LongColumnInterpreter" || method == "GetRowNum" => {
                |it| Number::Long(i64::from_be_bytes(it))
            }
            _ => return Err(not_served(format_args!("the interpreter {interpreter}"))),
        };
        // A median of two columns is that of the first, weighted by the last.
        let columns = scan.columns.first().map_or(&[][..], |column| &column.qualifiers);
        let weight = columns.iter().max().filter(|_| method == "GetMedian" && columns.len() > 1).cloned();
        if let Some(caller) = self.restricted(context, "ExecService")
            && let Some(narrowed) = caller.narrow(&region.schema, &scan.columns)?
        {
            scan.columns = narrowed.columns;
        }
        let (shared, range) = (&self.incarnation.shared, scan_range(&scan).within(&RowRange::of_region(region.info())));
        let (query, (read_point, stores)) =
            (Selection::of_scan(&scan).query(self, &region.schema, range)?, region.snapshot()?);
        self.incarnation.check_lease()?;
        let (time, max_row_bytes) = (Some(read_point.time(shared.env.wall_millis())), shared.tuning.max_row_bytes);
        let mut rows = Rows::new(Query { time, max_row_bytes, batch: u32::MAX, ..query }, read_point);
        let (mut tally, mut row) = (Tally::default(), Vec::new());
        while context.deadline.is_none_or(|deadline| shared.env.now() < deadline) {
            let pace = Pace { cut_at: None, deadline: Some((&shared.env, shared.env.now() + SLICE)) };
            match rows.next(&stores, &mut row, pace).await? {
                ReadStep::End => return Ok(tally.reply(method)),
                ReadStep::Late => continue,
                ReadStep::Row(_) | ReadStep::Part(_) => {}
            }
            let number = |cell: CellRef<'_>| {
                Some((weight.as_deref() == Some(cell.key.qualifier), read(cell.value.try_into().ok()?)))
            };
            tally.count(CellRefs(&row).flatten().filter_map(number));
            row.clear();
        }
        Err(refusal("the aggregate takes longer than hbase.rpc.timeout: raise that, or aggregate shorter ranges"))
    }
}

impl Tally {
    /// Takes a row's numbers, each with whether it is a weight.
    fn count(&mut self, numbers: impl Iterator<Item = (bool, Number)>) {
        let add = |sum: &mut Option<Number>, number: Number| *sum = Some(sum.map_or(number, |sum| sum.plus(number)));
        let mut of_row = None;
        for (is_weight, number) in numbers {
            add(if is_weight { &mut self.weights } else { &mut of_row }, number);
            self.least = self.least.into_iter().chain([number]).min_by(Number::order);
            self.greatest = self.greatest.into_iter().chain([number]).max_by(Number::order);
        }
        if let Some(sum) = of_row {
            add(&mut self.sum, sum);
            add(&mut self.squares, sum.squared());
        }
        self.rows += 1;
    }

    fn reply(self, method: &str) -> AggregateResponse {
        let rows = Bytes::copy_from_slice(&self.rows.to_be_bytes());
        let (numbers, is_counted) = match method {
            "GetRowNum" => return AggregateResponse { numbers: vec![rows], count: None },
            "GetMax" => ([self.greatest, None], false),
            "GetMin" => ([self.least, None], false),
            "GetAvg" => ([self.sum, None], true),
            "GetStd" => ([self.sum, self.squares], true),
            "GetMedian" => ([self.sum, self.sum.and(self.weights.or(self.sum))], false),
            _ => ([self.sum, None], false),
        };
        let count = (is_counted && self.sum.is_some()).then_some(rows);
        AggregateResponse { numbers: numbers.into_iter().flatten().map(Number::encode).collect(), count }
    }
}

/// Longs wrap, as Java's do.
impl Number {
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Long(one), Self::Long(other)) => Self::Long(one.wrapping_add(other)),
            _ => Self::Double(self.as_double() + other.as_double()),
        }
    }

    fn squared(self) -> Self {
        match self {
            Self::Long(number) => Self::Long(number.wrapping_mul(number)),
            Self::Double(number) => Self::Double(number * number),
        }
    }

    fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Long(one), Self::Long(other)) => one.cmp(other),
            _ => self.as_double().total_cmp(&other.as_double()),
        }
    }

    fn as_double(self) -> f64 {
        match self {
            Self::Long(number) => number as f64,
            Self::Double(number) => number,
        }
    }

    /// As a message with this one field, which must be there even if it is zero.
    fn encode(self) -> Bytes {
        let mut message = Vec::new();
        match self {
            Self::Long(number) => encoding::int64::encode(1, &number, &mut message),
            Self::Double(number) => encoding::double::encode(1, &number, &mut message),
        }
        message.into()
    }
}
