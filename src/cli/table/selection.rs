//! The flags that say which rows and cells to read.

use howdah::table::{Filter, Get, Scan};
use serde::Serialize;

use super::Outcome;
use super::escaped::{Escaped, leading_byte};

#[derive(clap::Args, Serialize)]
pub struct Cells {
    /// Only these families and columns
    #[arg(value_name = "FAMILY[:QUALIFIER]")]
    pub columns: Vec<Escaped>,
    /// Up to so many versions of each column [default: 1, and for an export all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub versions: Option<u32>,
    /// Only versions from this timestamp on
    #[arg(long, value_name = "MILLIS", value_parser = clap::value_parser!(i64).range(0..))]
    since: Option<i64>,
    /// Only versions from before this timestamp
    #[arg(long, value_name = "MILLIS", value_parser = clap::value_parser!(i64).range(0..))]
    before: Option<i64>,
    /// Only what passes this filter, in HBase's filter language
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
}

#[derive(clap::Args, Serialize)]
pub struct Rows {
    #[command(flatten)]
    pub cells: Cells,
    /// Begin at this key
    #[arg(long, value_name = "KEY")]
    start: Option<Escaped>,
    /// End before this key
    #[arg(long, value_name = "KEY")]
    stop: Option<Escaped>,
    /// Only keys that begin so
    #[arg(long, value_name = "KEY")]
    prefix: Option<Escaped>,
    /// Go from greater keys to lesser; --start is then the greater
    #[arg(long)]
    reversed: bool,
    /// End after so many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

/// Narrows a `Get` or a `Scan` to the cells asked for.
macro_rules! select {
    ($query:expr, $cells:expr) => {{
        let Cells { columns, versions, since, before, filter } = $cells;
        let mut query = $query.versions(versions.unwrap_or(1));
        for column in columns {
            query = match column.as_column() {
                Some((family, qualifier)) => query.column(family, qualifier),
                None => query.family(column),
            };
        }
        if since.or(*before).is_some() {
            query = query.time_range(since.unwrap_or(0)..before.unwrap_or(i64::MAX));
        }
        if let Some(text) = filter {
            query = query.filter(parse_filter(text)?);
        }
        Ok(query)
    }};
}

impl Cells {
    pub fn get(&self, row: &Escaped) -> Outcome<Get> {
        select!(Get::new(row), self)
    }
}

impl Rows {
    pub fn scan(&self) -> Outcome<Scan> {
        let [start, stop, prefix] = [&self.start, &self.stop, &self.prefix].map(|key| key.clone().unwrap_or_default());
        if !start.0.is_empty() && !stop.0.is_empty() && start.0 != stop.0 && (start.0 < stop.0) == self.reversed {
            let order = if self.reversed { "greater" } else { "lesser" };
            return Err(format!("no row lies from {start} to {stop}: --start has to be the {order} key").into());
        }
        let mut scan = Scan::new().start_at(start).stop_before(stop).prefix(prefix);
        if self.reversed {
            scan = scan.reversed();
        }
        if let Some(rows) = self.limit {
            scan = scan.limit(rows);
        }
        select!(scan, &self.cells)
    }
}

/// Unlike in a key, a backslash that begins no `\xNN` stands for itself, as patterns need.
fn parse_filter(text: &str) -> Outcome<Filter> {
    let mut pieces = text.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (byte, rest) = leading_byte(piece).unwrap_or((b'\\', piece));
        bytes.extend(std::iter::repeat_n(byte, if byte == b'\'' { 2 } else { 1 }));
        bytes.extend(rest.as_bytes());
    }
    Filter::parse(bytes).map_err(|error| format!("--filter: {error}").into())
}
