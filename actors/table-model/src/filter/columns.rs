//! Filters that choose among the columns and versions of a row, by name, position or time.

use std::cmp::Ordering;

use bytes::Bytes;

use super::decode::Decoded;
use super::messages::{self, Arguments, ManyBytes, OneBytes};
use super::{Capabilities, FilterError, Hint, Rule, Verdict};
use crate::{CellType, Key};

pub fn prefix(arguments: &Arguments) -> Decoded {
    let prefixes = vec![arguments.read::<OneBytes>()?.bytes.unwrap_or_default()];
    Ok(Box::new(Prefixes { prefixes, next: 0 }))
}

pub fn prefixes(arguments: &Arguments) -> Decoded {
    let mut prefixes = arguments.read::<ManyBytes>()?.items;
    prefixes.sort();
    if let Some([prefix, _]) = prefixes.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(arguments.invalid(format_args!("the prefix \"{}\" is given twice", prefix.escape_ascii())));
    }
    if prefixes.is_empty() {
        prefixes.push(Bytes::new());
    }
    Ok(Box::new(Prefixes { prefixes, next: 0 }))
}

struct Prefixes {
    prefixes: Vec<Bytes>,
    /// The first prefix after the qualifier that was judged last.
    next: usize,
}

impl Rule for Prefixes {
    fn capabilities(&self) -> Capabilities {
        Capabilities::LEADS
    }

    fn judge(&mut self, key: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        self.next = self.prefixes.partition_point(|prefix| &prefix[..] <= key.qualifier);
        // Like Apache, only the nearest: of "a" and "ab", neither admits "ac".
        let matches = self.prefixes[..self.next].last().is_some_and(|prefix| key.qualifier.starts_with(prefix));
        Ok(Verdict::include_or(matches, if self.next < self.prefixes.len() { Verdict::Seek } else { Verdict::NextRow }))
    }

    fn hint(&mut self, key: Key<'_>) -> Option<Hint> {
        Some(Hint::column(key, self.prefixes.get(self.next)?))
    }
}

pub fn range(arguments: &Arguments) -> Decoded {
    Ok(Box::new(Range(arguments.read()?)))
}

struct Range(messages::Range);

impl Rule for Range {
    fn capabilities(&self) -> Capabilities {
        Capabilities::LEADS
    }

    fn judge(&mut self, key: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        let against = |end: &Option<Bytes>| end.as_deref().map(|end| key.qualifier.cmp(end));
        Ok(match (against(&self.0.start), against(&self.0.stop)) {
            (Some(Ordering::Less), _) => Verdict::Seek,
            (Some(Ordering::Equal), _) if !self.0.includes_start() => Verdict::NextColumn,
            (_, None | Some(Ordering::Less)) => Verdict::Include,
            (_, Some(order)) => Verdict::include_or(order.is_eq() && self.0.includes_stop(), Verdict::NextRow),
        })
    }

    fn hint(&mut self, key: Key<'_>) -> Option<Hint> {
        Some(Hint::column(key, self.0.start()))
    }
}

pub fn count(arguments: &Arguments) -> Decoded {
    let limit = arguments.not_negative("limit", arguments.read::<messages::ColumnCount>()?.limit)?;
    Ok(Box::new(Count { limit, columns: 0 }))
}

/// Meant for a Get: a row with more columns than the limit also ends a scan.
struct Count {
    limit: u64,
    columns: u64,
}

impl Rule for Count {
    fn judge(&mut self, _: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        self.columns += 1;
        Ok(if self.is_done() { Verdict::NextColumn } else { Verdict::IncludeAndNextColumn })
    }

    fn reset(&mut self) {
        self.columns = 0;
    }

    fn is_done(&self) -> bool {
        self.columns > self.limit
    }
}

pub fn pagination(arguments: &Arguments) -> Decoded {
    let message: messages::ColumnPagination = arguments.read()?;
    let limit = arguments.not_negative("limit", message.limit)?;
    let offset =
        if message.column_offset.is_some() { 0 } else { arguments.not_negative("offset", message.offset())? };
    Ok(Box::new(Pagination { first: message.column_offset.unwrap_or_default(), offset, limit, columns: 0 }))
}

/// Counts columns from the first whose qualifier is at least `first`.
struct Pagination {
    first: Bytes,
    offset: u64,
    limit: u64,
    columns: u64,
}

impl Rule for Pagination {
    fn judge(&mut self, key: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        if self.columns >= self.offset + self.limit {
            return Ok(Verdict::NextRow);
        }
        if self.columns == 0 && key.qualifier < &self.first[..] {
            return Ok(Verdict::Seek);
        }
        self.columns += 1;
        Ok(if self.columns > self.offset { Verdict::IncludeAndNextColumn } else { Verdict::NextColumn })
    }

    fn hint(&mut self, key: Key<'_>) -> Option<Hint> {
        Some(Hint::column(key, &self.first))
    }

    fn reset(&mut self) {
        self.columns = 0;
    }
}

pub fn first_key(qualifiers: Option<ManyBytes>) -> Box<dyn Rule> {
    Box::new(FirstKey { qualifiers: qualifiers.map(|given| given.items), found: false })
}

/// Passes the cells of a row through its first, or through the first that has one of `qualifiers`.
struct FirstKey {
    qualifiers: Option<Vec<Bytes>>,
    found: bool,
}

impl Rule for FirstKey {
    fn judge(&mut self, key: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        if self.found {
            return Ok(Verdict::NextRow);
        }
        self.found = self.qualifiers.as_ref().is_none_or(|wanted| wanted.iter().any(|it| it == key.qualifier));
        Ok(Verdict::Include)
    }

    fn reset(&mut self) {
        self.found = false;
    }
}

pub fn timestamps(arguments: &Arguments) -> Decoded {
    let message: messages::Timestamps = arguments.read()?;
    let (seeks, mut timestamps) = (message.can_hint(), message.timestamps);
    timestamps.sort_unstable();
    arguments.not_negative("timestamp", timestamps.first().copied().unwrap_or(0))?;
    Ok(Box::new(Timestamps { timestamps, seeks }))
}

struct Timestamps {
    timestamps: Vec<i64>,
    seeks: bool,
}

impl Rule for Timestamps {
    fn capabilities(&self) -> Capabilities {
        Capabilities::LEADS
    }

    fn judge(&mut self, key: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        Ok(match self.timestamps.binary_search(&key.timestamp) {
            Ok(_) => Verdict::Include,
            Err(0) => Verdict::NextColumn,
            Err(_) if self.seeks => Verdict::Seek,
            Err(_) => Verdict::Skip,
        })
    }

    fn hint(&mut self, key: Key<'_>) -> Option<Hint> {
        let older = &self.timestamps[..self.timestamps.partition_point(|&wanted| wanted < key.timestamp)];
        let (timestamp, kind) = older.last().map_or((i64::MIN, CellType::Minimum), |&next| (next, CellType::Maximum));
        self.seeks.then(|| Hint::at(Key { timestamp, kind, ..key }))
    }
}
