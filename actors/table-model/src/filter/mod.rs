//! The filters and comparators that hbase-client ships, and the language that spells them.
//!
//! A read drives one [`Filter`] through a region. For each row it asks, in this order:
//!
//! 1. [`Filter::rejects_row_key`];
//! 2. [`Filter::judge`] for each visible cell, then [`Filter::transform`] or [`Filter::hint`];
//! 3. [`Filter::keeps_cell`] for each cell gathered and, if any is left, [`Filter::rejects_row`];
//! 4. [`Filter::reset`].
//!
//! It ends as soon as [`Filter::is_done`]. Filters count and remember, so results depend on just this order.

mod columns;
mod comparator;
mod decimal;
mod decode;
mod fuzzy;
mod java_regex;
mod language;
mod lists;
mod memory;
pub mod messages;
mod row_ranges;
mod rows;
#[cfg(test)]
mod tests;
mod values;
mod wrappers;

use std::ops::Deref;

pub use comparator::Comparator;
use howdah_protocol::hbase::{self, exception};
use howdah_protocol::{ClientVersion, RemoteError};
pub use language::{SyntaxError, parse};
pub use memory::{Memory, memory, take_page_size};
pub use messages::{all_of, any_of};
pub use rows::after_prefix;

use crate::{CellType, Key};

/// How deep filters may lie inside one another. Decoding and judging recurse this far.
pub const MAX_NESTING: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    #[error("the class {0} is not served: only the filters and comparators of hbase-client are")]
    UnknownClass(String),
    #[error("filters are nested more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("{class}: {cause}")]
    Invalid { class: &'static str, cause: String },
}

impl FilterError {
    fn invalid(class: &'static str, cause: impl ToString) -> Self {
        Self::Invalid { class, cause: cause.to_string() }
    }
}

impl From<FilterError> for RemoteError {
    fn from(error: FilterError) -> Self {
        exception::refusal(error.to_string())
    }
}

/// What becomes of a cell, and where the read goes on. "The next row" ends only the cell's own family in this row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Include,
    IncludeAndNextColumn,
    IncludeAndNextRow,
    Skip,
    NextColumn,
    NextRow,
    /// Leave the cell out, and go where [`Filter::hint`] says.
    Seek,
}

impl Verdict {
    pub fn includes(self) -> bool {
        matches!(self, Self::Include | Self::IncludeAndNextColumn | Self::IncludeAndNextRow)
    }

    fn include_or(included: bool, otherwise: Self) -> Self {
        if included { Self::Include } else { otherwise }
    }
}

/// A place to seek to.
#[derive(Clone, Debug)]
pub struct Hint {
    row: Vec<u8>,
    family: Vec<u8>,
    qualifier: Vec<u8>,
    timestamp: i64,
    kind: CellType,
}

impl Hint {
    pub fn key(&self) -> Key<'_> {
        let Self { row, family, qualifier, timestamp, kind } = self;
        Key { row, family, qualifier, timestamp: *timestamp, kind: *kind }
    }

    pub fn at(key: Key<'_>) -> Self {
        let Key { row, family, qualifier, timestamp, kind } = key;
        Self { row: row.into(), family: family.into(), qualifier: qualifier.into(), timestamp, kind }
    }

    fn row(row: &[u8]) -> Self {
        Self::at(Key::first_on_row(row))
    }

    /// The start of another column in the row and family of `key`.
    pub fn column(key: Key<'_>, qualifier: &[u8]) -> Self {
        Self::at(Key { family: key.family, qualifier, ..Key::first_on_row(key.row) })
    }

    fn move_to(&mut self, key: Key<'_>) {
        key.row.clone_into(&mut self.row);
        key.family.clone_into(&mut self.family);
        key.qualifier.clone_into(&mut self.qualifier);
        (self.timestamp, self.kind) = (key.timestamp, key.kind);
    }
}

/// What is returned as a cell's value.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Bytes(&'a [u8]),
    Length([u8; 4]),
}

impl Deref for Value<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Length(length) => length,
        }
    }
}

/// What a filter does at all, which a read need ask only once.
#[derive(Clone, Copy)]
struct Capabilities {
    transforms: bool,
    judges_rows: bool,
    drops_cells: bool,
    remembers_keys: bool,
    /// A list of filters that must all pass asks this one for its hint even after another has said no.
    leads: bool,
}

impl Capabilities {
    const NONE: Self =
        Self { transforms: false, judges_rows: false, drops_cells: false, remembers_keys: false, leads: false };
    const JUDGES_ROWS: Self = Self { judges_rows: true, ..Self::NONE };
    const LEADS: Self = Self { leads: true, ..Self::NONE };
}

/// One class of filter. [`Filter`] describes the methods.
trait Rule: Send + Sync {
    fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError>;

    fn capabilities(&self) -> Capabilities {
        Capabilities::NONE
    }

    fn reset(&mut self) {}

    fn is_done(&self) -> bool {
        false
    }

    fn rejects_row_key(&mut self, _row: &[u8]) -> Result<bool, FilterError> {
        Ok(self.is_done())
    }

    fn hint(&mut self, _key: Key<'_>) -> Option<Hint> {
        None
    }

    fn transform<'a>(&self, value: Value<'a>) -> Value<'a> {
        value
    }

    fn keeps_cell(&self, _key: Key<'_>) -> bool {
        true
    }

    fn rejects_row(&mut self) -> bool {
        false
    }

    fn needs_family(&self, _family: &[u8]) -> bool {
        true
    }
}

/// A filter at work in one read of one region.
pub struct Filter {
    rule: Box<dyn Rule>,
    capabilities: Capabilities,
    counts_rows: bool,
    reversed: bool,
}

impl Filter {
    /// `seed` decides which rows a `RandomRowFilter` takes.
    pub fn decode(filter: &hbase::Filter, reversed: bool, seed: u64) -> Result<Self, FilterError> {
        Self::decode_from(None, filter, reversed, seed)
    }

    /// The same for a filter as that release of Java's client encodes it.
    pub fn decode_from(
        client: Option<ClientVersion>,
        filter: &hbase::Filter,
        reversed: bool,
        seed: u64,
    ) -> Result<Self, FilterError> {
        let mut decoder = decode::Decoder::new(client, reversed, seed);
        let rule = decoder.rule(filter)?;
        Ok(Self { capabilities: rule.capabilities(), rule, counts_rows: decoder.counts_rows, reversed })
    }

    /// Whether a `PageFilter` is part of it, which counts the calls of [`Self::rejects_row`].
    pub fn counts_rows(&self) -> bool {
        self.counts_rows
    }

    /// Whether [`Self::transform`] can change a value.
    pub fn transforms(&self) -> bool {
        self.capabilities.transforms
    }

    /// Whether a row must be read to its end before any of it is returned.
    pub fn judges_rows(&self) -> bool {
        self.capabilities.judges_rows
    }

    /// Whether [`Self::keeps_cell`] can say no.
    pub fn drops_cells(&self) -> bool {
        self.capabilities.drops_cells
    }

    /// Whether one row's key can decide on later rows that would otherwise pass.
    pub fn remembers_keys(&self) -> bool {
        self.capabilities.remembers_keys
    }

    /// Whether the filter must see this family to decide on a row.
    pub fn needs_family(&self, family: &[u8]) -> bool {
        self.rule.needs_family(family)
    }

    /// Whether no further cell can pass.
    pub fn is_done(&self) -> bool {
        self.rule.is_done()
    }

    pub fn rejects_row_key(&mut self, row: &[u8]) -> Result<bool, FilterError> {
        Ok(self.rule.is_done() || self.rule.rejects_row_key(row)?)
    }

    pub fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        self.rule.judge(key, value)
    }

    /// Where to go after the verdict [`Verdict::Seek`] on `key`; `None` for the next cell.
    ///
    /// A hint lies after `key`. In a reversed read it lies in an earlier row, and means the last row up to its own.
    pub fn hint(&mut self, key: Key<'_>) -> Option<Hint> {
        self.rule.hint(key).filter(|hint| if self.reversed { hint.key().row < key.row } else { hint.key() > key })
    }

    /// The value to return for the cell that was just included.
    pub fn transform<'a>(&self, value: &'a [u8]) -> Value<'a> {
        self.rule.transform(Value::Bytes(value))
    }

    /// Whether an included cell stays, now that its whole row has been seen.
    pub fn keeps_cell(&self, key: Key<'_>) -> bool {
        self.rule.keeps_cell(key)
    }

    pub fn rejects_row(&mut self) -> bool {
        self.rule.rejects_row()
    }

    pub fn reset(&mut self) {
        self.rule.reset();
    }
}
