//! `MultiRowRangeFilter`: the rows in any of several ranges, with a seek over each gap.

use bytes::Bytes;

use super::decode::Decoded;
use super::messages::{self, Arguments};
use super::{Capabilities, FilterError, Hint, Rule, Verdict};
use crate::Key;

/// A place between rows.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Edge {
    Beside { row: Bytes, after: bool },
    End,
}

impl Edge {
    fn precedes(&self, other: &[u8]) -> bool {
        matches!(self, Self::Beside { row, after } if (&row[..], *after) <= (other, false))
    }

    fn row(&self) -> Option<&[u8]> {
        match self {
            Self::Beside { row, .. } => Some(row),
            Self::End => None,
        }
    }
}

pub fn row_ranges(arguments: &Arguments, reversed: bool) -> Decoded {
    let mut given = Vec::new();
    for range in arguments.read::<messages::RowRanges>()?.ranges {
        let (start, stop) = (range.start.clone().unwrap_or_default(), range.stop.clone().unwrap_or_default());
        if !stop.is_empty() && (start > stop || (start == stop && !range.includes_stop())) {
            let [start, stop] = [&start, &stop].map(|row| row.escape_ascii());
            return Err(arguments.invalid(format_args!("the range from \"{start}\" to \"{stop}\" holds no row")));
        }
        let stop = if stop.is_empty() { Edge::End } else { Edge::Beside { row: stop, after: range.includes_stop() } };
        given.push((Edge::Beside { row: start, after: !range.includes_start() }, stop));
    }
    if given.is_empty() {
        return Err(arguments.invalid("there is no range"));
    }
    given.sort();
    let mut ranges: Vec<(Edge, Edge)> = Vec::new();
    for (start, stop) in given {
        match ranges.last_mut() {
            Some((_, last_stop)) if start <= *last_stop => *last_stop = stop.max(last_stop.clone()),
            _ => ranges.push((start, stop)),
        }
    }
    Ok(Box::new(RowRanges { ranges, reversed, verdict: None, next_row: None, done: false }))
}

struct RowRanges {
    /// In order, and apart.
    ranges: Vec<(Edge, Edge)>,
    reversed: bool,
    verdict: Option<Verdict>,
    /// Where the read will enter the next range.
    next_row: Option<Hint>,
    done: bool,
}

impl Rule for RowRanges {
    fn capabilities(&self) -> Capabilities {
        Capabilities::LEADS
    }

    fn rejects_row_key(&mut self, row: &[u8]) -> Result<bool, FilterError> {
        if self.done {
            return Ok(true);
        }
        let (before, rest) = self.ranges.split_at(self.ranges.partition_point(|(_, stop)| stop.precedes(row)));
        let entry =
            if self.reversed { before.last().map(|(_, stop)| stop) } else { rest.first().map(|(start, _)| start) };
        self.verdict = Some(match entry.and_then(Edge::row) {
            _ if rest.first().is_some_and(|(start, _)| start.precedes(row)) => Verdict::Include,
            Some(entry) if entry == row => Verdict::NextRow,
            Some(entry) => {
                self.next_row = Some(Hint::row(entry));
                Verdict::Seek
            }
            None => {
                self.done = true;
                Verdict::NextRow
            }
        });
        Ok(false)
    }

    fn judge(&mut self, _: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        self.verdict
            .ok_or_else(|| FilterError::invalid("MultiRowRangeFilter", "a SkipFilter hides the row keys from it"))
    }

    fn hint(&mut self, _: Key<'_>) -> Option<Hint> {
        self.next_row.clone()
    }

    fn is_done(&self) -> bool {
        self.done
    }
}
