//! Filters that take or leave whole rows, by key or by count.

use std::cmp::Ordering;

use bytes::Bytes;

use super::comparator::Comparison;
use super::decode::Decoded;
use super::messages::{self, Arguments, OneBytes};
use super::{Capabilities, FilterError, Hint, Rule, Verdict};
use crate::Key;

/// Turns the order of two keys into the order in which a read meets them.
pub fn as_read(order: Ordering, reversed: bool) -> Ordering {
    if reversed { order.reverse() } else { order }
}

/// The first key after all that start with `prefix`, if there is one.
pub fn after_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

pub fn prefix(arguments: &Arguments, reversed: bool) -> Decoded {
    let prefix = arguments.read::<OneBytes>()?.bytes.ok_or_else(|| arguments.invalid("the prefix is missing"))?;
    Ok(Box::new(Prefix { prefix, reversed, place: None, matches: false }))
}

struct Prefix {
    prefix: Bytes,
    reversed: bool,
    /// Where the read stands, against the rows that have the prefix.
    place: Option<Ordering>,
    matches: bool,
}

impl Rule for Prefix {
    fn capabilities(&self) -> Capabilities {
        Capabilities::LEADS
    }

    fn rejects_row_key(&mut self, row: &[u8]) -> Result<bool, FilterError> {
        if !self.is_done() {
            let head = row.get(..self.prefix.len()).unwrap_or(row);
            let place = as_read(head.cmp(&self.prefix), self.reversed);
            (self.place, self.matches) = (Some(place), place.is_eq());
        }
        Ok(self.is_done())
    }

    fn judge(&mut self, _: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        Ok(match self.place {
            Some(Ordering::Less) => Verdict::Seek,
            _ => Verdict::include_or(self.matches, Verdict::NextRow),
        })
    }

    fn hint(&mut self, _: Key<'_>) -> Option<Hint> {
        Some(if self.reversed { Hint::row(&after_prefix(&self.prefix)?) } else { Hint::row(&self.prefix) })
    }

    fn rejects_row(&mut self) -> bool {
        !self.matches
    }

    fn reset(&mut self) {
        self.matches = false;
    }

    fn is_done(&self) -> bool {
        self.place == Some(Ordering::Greater)
    }
}

pub fn inclusive_stop(arguments: &Arguments, reversed: bool) -> Decoded {
    let last_row = arguments.read::<OneBytes>()?.bytes.ok_or_else(|| arguments.invalid("the stop row is missing"))?;
    Ok(Box::new(InclusiveStop { last_row, reversed, done: false }))
}

struct InclusiveStop {
    last_row: Bytes,
    reversed: bool,
    done: bool,
}

impl Rule for InclusiveStop {
    fn rejects_row_key(&mut self, row: &[u8]) -> Result<bool, FilterError> {
        self.done |= as_read(row.cmp(&self.last_row), self.reversed).is_gt();
        Ok(self.done)
    }

    fn judge(&mut self, _: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        Ok(Verdict::include_or(!self.done, Verdict::NextRow))
    }

    fn is_done(&self) -> bool {
        self.done
    }
}

pub fn compare(arguments: &Arguments) -> Decoded {
    let comparison = Comparison::decode(arguments, &arguments.read::<messages::Compare>()?.comparison)?;
    Ok(Box::new(Choice { chooser: Chooser::Key(comparison), rejected: false }))
}

pub fn random(arguments: &Arguments, random: fastrand::Rng) -> Decoded {
    let chance = arguments.read::<messages::RandomRow>()?.chance;
    Ok(Box::new(Choice { chooser: Chooser::Chance(chance, random), rejected: false }))
}

/// Decides on each row as soon as it starts.
struct Choice {
    chooser: Chooser,
    rejected: bool,
}

enum Chooser {
    Key(Comparison),
    Chance(f32, fastrand::Rng),
}

impl Rule for Choice {
    fn capabilities(&self) -> Capabilities {
        Capabilities { judges_rows: matches!(self.chooser, Chooser::Chance(..)), ..Capabilities::NONE }
    }

    fn rejects_row_key(&mut self, row: &[u8]) -> Result<bool, FilterError> {
        let chosen = match &mut self.chooser {
            Chooser::Key(comparison) => comparison.holds_for(row)?,
            Chooser::Chance(chance, random) => random.f32() < *chance,
        };
        self.rejected |= !chosen;
        Ok(self.rejected)
    }

    fn judge(&mut self, _: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        Ok(Verdict::include_or(!self.rejected, Verdict::NextRow))
    }

    fn rejects_row(&mut self) -> bool {
        self.rejected
    }

    fn reset(&mut self) {
        self.rejected = false;
    }
}

pub fn page(arguments: &Arguments) -> Decoded {
    let size = arguments.not_negative("page size", arguments.read::<messages::Page>()?.rows)?;
    Ok(Box::new(Page { size, rows: 0 }))
}

struct Page {
    size: u64,
    rows: u64,
}

impl Rule for Page {
    fn capabilities(&self) -> Capabilities {
        Capabilities::JUDGES_ROWS
    }

    fn judge(&mut self, _: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        Ok(Verdict::Include)
    }

    fn rejects_row(&mut self) -> bool {
        self.rows += 1;
        self.rows > self.size
    }

    fn is_done(&self) -> bool {
        self.rows >= self.size
    }
}
