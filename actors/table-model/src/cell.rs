//! Cells and their order.
//!
//! A cell is kept in HBase's KeyValue layout, which the wire, the log and store files all share:
//!
//! ```text
//! cell = u32 key length, u32 value length, key, value, and if it has tags: u16 their length, tags
//! key  = u16 row length, row, u8 family length, family, qualifier, i64 timestamp, u8 type
//! tag  = u16 length of the rest, u8 type, value
//! ```

use std::cmp::Ordering;
use std::fmt;

use bytes::{Buf, BufMut, Bytes};

/// The timestamp with which a client asks the server to use its own clock.
pub const LATEST_TIMESTAMP: i64 = i64::MAX;
pub const MAX_ROW_BYTES: usize = i16::MAX as usize;
pub const MAX_FAMILY_BYTES: usize = i8::MAX as usize;

const LENGTHS_BYTES: usize = 4 + 4;
pub(crate) const TAGS_LENGTH_BYTES: usize = 2;
const KEY_OVERHEAD_BYTES: usize = 2 + 1 + 8 + 1;
/// Java reads every length as an `int`.
const MAX_CELL_BYTES: usize = i32::MAX as usize;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CellError {
    #[error("a cell is shorter than its lengths say")]
    Truncated,
    #[error("a cell is followed by {0} bytes of tags, which are not served")]
    Tagged(usize),
    #[error("a cell's tags are not as long as it says")]
    MalformedTags,
    #[error("{0} is not a cell type")]
    UnknownType(u8),
    #[error("a {part} of {length} bytes is over the limit of {limit}")]
    TooLong { part: &'static str, length: usize, limit: usize },
}

/// At one timestamp the greater type sorts first, so a marker comes before what it hides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum CellType {
    /// Only in keys to seek to: after every cell of its timestamp.
    Minimum = 0,
    Put = 4,
    /// Hides the version of its column that has its timestamp.
    Delete = 8,
    /// Hides the versions of its row and family that have its timestamp.
    DeleteFamilyVersion = 10,
    /// Hides the versions of its column up to its timestamp.
    DeleteColumn = 12,
    /// Hides the versions of its row and family up to its timestamp.
    DeleteFamily = 14,
    /// Only in keys to seek to: before every cell of its timestamp.
    Maximum = 255,
}

impl TryFrom<u8> for CellType {
    type Error = CellError;

    #[inline]
    fn try_from(code: u8) -> Result<Self, CellError> {
        Ok(match code {
            0 => Self::Minimum,
            4 => Self::Put,
            8 => Self::Delete,
            10 => Self::DeleteFamilyVersion,
            12 => Self::DeleteColumn,
            14 => Self::DeleteFamily,
            255 => Self::Maximum,
            _ => return Err(CellError::UnknownType(code)),
        })
    }
}

/// Where a cell stands: by row, family and qualifier ascending, then by timestamp and type descending.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key<'a> {
    pub row: &'a [u8],
    pub family: &'a [u8],
    pub qualifier: &'a [u8],
    pub timestamp: i64,
    pub kind: CellType,
}

impl<'a> Key<'a> {
    /// Sorts before every cell of `row`.
    pub fn first_on_row(row: &'a [u8]) -> Self {
        Self { row, family: &[], qualifier: &[], timestamp: i64::MAX, kind: CellType::Maximum }
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Self, CellError> {
        let split = || {
            let (row_length, rest) = bytes.split_first_chunk()?;
            let (row, rest) = rest.split_at_checked(u16::from_be_bytes(*row_length).into())?;
            let (family_length, rest) = rest.split_first()?;
            let (family, rest) = rest.split_at_checked((*family_length).into())?;
            let (kind, rest) = rest.split_last()?;
            let (qualifier, timestamp) = rest.split_last_chunk()?;
            Some((row, family, qualifier, i64::from_be_bytes(*timestamp), *kind))
        };
        let (row, family, qualifier, timestamp, kind) = split().ok_or(CellError::Truncated)?;
        Ok(Self { row, family, qualifier, timestamp, kind: kind.try_into()? })
    }

    #[inline]
    pub fn encoded_len(&self) -> usize {
        KEY_OVERHEAD_BYTES + self.row.len() + self.family.len() + self.qualifier.len()
    }

    /// The key must come from a decoded cell, or from one that passed [`CellRef::check`].
    #[inline]
    pub fn encode(&self, out: &mut impl BufMut) {
        out.put_u16(self.row.len() as u16);
        out.put_slice(self.row);
        out.put_u8(self.family.len() as u8);
        out.put_slice(self.family);
        out.put_slice(self.qualifier);
        out.put_i64(self.timestamp);
        out.put_u8(self.kind as u8);
    }
}

impl Ord for Key<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.row.cmp(other.row))
            .then_with(|| self.family.cmp(other.family))
            .then_with(|| self.qualifier.cmp(other.qualifier))
            .then_with(|| other.timestamp.cmp(&self.timestamp))
            .then_with(|| other.kind.cmp(&self.kind))
    }
}

impl PartialOrd for Key<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [row, family, qualifier] = [self.row, self.family, self.qualifier].map(<[u8]>::escape_ascii);
        write!(f, "{row}/{family}:{qualifier}/{}/{:?}", self.timestamp, self.kind)
    }
}

/// A cell whose bytes belong to someone else, without its tags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CellRef<'a> {
    pub key: Key<'a>,
    pub value: &'a [u8],
}

impl<'a> CellRef<'a> {
    /// Reads the cell at the front of `bytes`, and gives what follows it too.
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), CellError> {
        let split = || {
            let (key_length, rest) = bytes.split_first_chunk()?;
            let (value_length, rest) = rest.split_first_chunk()?;
            let (key, rest) = rest.split_at_checked(u32::from_be_bytes(*key_length) as usize)?;
            let (value, rest) = rest.split_at_checked(u32::from_be_bytes(*value_length) as usize)?;
            Some((key, value, rest))
        };
        let (key, value, rest) = split().ok_or(CellError::Truncated)?;
        Ok((Self { key: Key::decode(key)?, value }, rest))
    }

    /// Reads `bytes`, which hold exactly one cell, and gives its tags too.
    #[inline]
    pub(crate) fn decode_tagged(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), CellError> {
        match Self::decode(bytes)? {
            (cell, []) => Ok((cell, &[])),
            (cell, [high, low, tags @ ..]) if tags.len() == u16::from_be_bytes([*high, *low]).into() => {
                Ok((cell, tags))
            }
            _ => Err(CellError::MalformedTags),
        }
    }

    /// Whether each part fits the field that holds its length.
    pub fn check(&self) -> Result<(), CellError> {
        let parts = [
            ("row key", self.key.row.len(), MAX_ROW_BYTES),
            ("family name", self.key.family.len(), MAX_FAMILY_BYTES),
            ("cell", self.encoded_len(), MAX_CELL_BYTES),
        ];
        match parts.into_iter().find(|(_, length, limit)| length > limit) {
            Some((part, length, limit)) => Err(CellError::TooLong { part, length, limit }),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn encoded_len(&self) -> usize {
        LENGTHS_BYTES + self.key.encoded_len() + self.value.len()
    }

    /// The cell must have been decoded, or have passed [`Self::check`].
    #[inline]
    pub fn encode(&self, out: &mut impl BufMut) {
        out.put_u32(self.key.encoded_len() as u32);
        out.put_u32(self.value.len() as u32);
        self.key.encode(out);
        out.put_slice(self.value);
    }
}

impl fmt::Debug for CellRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}={}", self.key, self.value.escape_ascii())
    }
}

/// A cell that shares the buffer it was read from. A clone copies nothing.
#[derive(Clone, PartialEq, Eq)]
pub struct Cell(Bytes);

impl Cell {
    pub fn new(key: Key<'_>, value: &[u8]) -> Result<Self, CellError> {
        let cell = CellRef { key, value };
        cell.check()?;
        let mut bytes = Vec::with_capacity(cell.encoded_len());
        cell.encode(&mut bytes);
        Ok(Self(bytes.into()))
    }

    /// Takes `bytes`, which hold exactly one cell.
    pub fn decode(bytes: Bytes) -> Result<Self, CellError> {
        CellRef::decode_tagged(&bytes)?;
        Ok(Self(bytes))
    }

    #[inline]
    pub fn view(&self) -> CellRef<'_> {
        CellRef::decode(&self.0).expect("a cell is checked when it is made").0
    }

    #[inline]
    pub fn key(&self) -> Key<'_> {
        self.view().key
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        self.view().value
    }

    #[inline]
    pub fn tags(&self) -> &[u8] {
        self.0.get(self.key_value().len() + TAGS_LENGTH_BYTES..).unwrap_or_default()
    }

    /// The cell in its layout, up to the end of its value.
    #[inline]
    pub fn key_value(&self) -> &[u8] {
        let mut lengths = &self.0[..];
        &self.0[..LENGTHS_BYTES + lengths.get_u32() as usize + lengths.get_u32() as usize]
    }

    /// The cell in its layout, tags included. `slice_ref` on it shares a part, such as the value.
    pub fn encoded(&self) -> &Bytes {
        &self.0
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key<'a>(row: &'a str, family: &'a str, qualifier: &'a str, timestamp: i64, kind: CellType) -> Key<'a> {
        Key { row: row.as_bytes(), family: family.as_bytes(), qualifier: qualifier.as_bytes(), timestamp, kind }
    }

    #[test]
    fn a_cell_has_the_key_value_layout() {
        let cell = Cell::new(key("r", "f", "q", 258, CellType::Put), b"v").unwrap();
        assert_eq!(cell.encoded(), &b"\0\0\0\x0f\0\0\0\x01\0\x01r\x01fq\0\0\0\0\0\0\x01\x02\x04v"[..]);
        assert_eq!((cell.key(), cell.value()), (key("r", "f", "q", 258, CellType::Put), &b"v"[..]));
    }

    #[test]
    fn newer_versions_and_markers_sort_first_within_a_column() {
        let ascending = [
            Key::first_on_row(b"a"),
            key("a", "f", "", 1, CellType::DeleteFamily),
            key("a", "f", "q", 9, CellType::Put),
            key("a", "f", "q", 5, CellType::DeleteColumn),
            key("a", "f", "q", 5, CellType::Delete),
            key("a", "f", "q", 5, CellType::Put),
            key("a", "f", "q\0", 9, CellType::Put),
            key("a", "fa", "", 9, CellType::Put),
            key("a\0", "a", "", 9, CellType::Put),
        ];
        assert!(ascending.is_sorted_by(|left, right| left < right));
    }

    #[test]
    fn every_cut_of_a_cell_is_refused() {
        let cell = Cell::new(key("row", "f", "q", 1, CellType::Put), b"value").unwrap();
        for length in 0..cell.encoded().len() {
            assert_eq!(Cell::decode(cell.encoded().slice(..length)), Err(CellError::Truncated));
        }
    }

    #[test]
    fn a_row_key_that_does_not_fit_is_refused() {
        let row = "r".repeat(MAX_ROW_BYTES + 1);
        let error = Cell::new(key(&row, "f", "", 1, CellType::Put), b"").unwrap_err();
        assert_eq!(error.to_string(), "a row key of 32768 bytes is over the limit of 32767");
    }
}
