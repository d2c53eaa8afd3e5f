//! The part of a path that names rows, columns and times.
//!
//! Only a bare `/`, `,` or `*` is punctuation. An escape stands for its byte, so a path can name any key.

use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use howdah_table_model::LATEST_TIMESTAMP;
use percent_encoding::percent_decode_str;

use super::exchange::{Exchange, Refusal};
use crate::tables::Selection;

/// As in Apache, a plus is a space in a path too.
pub fn unescape(text: &str) -> Result<Vec<u8>, Refusal> {
    let is_escape = |after: &str| after.get(..2).is_some_and(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit()));
    match text.split('%').skip(1).all(is_escape) {
        true => Ok(percent_decode_str(&text.replace('+', " ")).collect()),
        false => Err(Refusal::bad(format_args!("a % in {text:?} is not followed by two hexadecimal digits"))),
    }
}

pub fn name(text: &str) -> Result<String, Refusal> {
    String::from_utf8(unescape(text)?).map_err(|_| Refusal::bad(format_args!("the name {text:?} is not UTF-8")))
}

/// How a request spells its keys and columns, under their escapes.
#[derive(Clone, Copy, Default)]
pub struct KeyEncoding(Option<&'static GeneralPurpose>);

impl KeyEncoding {
    pub const URL_SAFE: Self = Self(Some(&URL_SAFE_PAD_INDIFFERENT));

    pub fn decode(self, key: Vec<u8>) -> Result<Vec<u8>, Refusal> {
        let Some(engine) = self.0 else { return Ok(key) };
        engine.decode(&key).map_err(|_| Refusal::bad(format_args!("\"{}\" is not base64", key.escape_ascii())))
    }

    fn read(self, escaped: &str) -> Result<Vec<u8>, Refusal> {
        self.decode(unescape(escaped)?)
    }
}

impl Exchange<'_> {
    pub fn key_encoding(&mut self) -> Result<KeyEncoding, Refusal> {
        let in_query = self.parameters.parsed::<String>("e")?;
        match self.request.header("encoding").or(in_query.as_deref()) {
            None => Ok(KeyEncoding::default()),
            Some("b64" | "base64" | "b64url" | "base64url") => Ok(KeyEncoding::URL_SAFE),
            Some("b64basic" | "base64basic") => Ok(KeyEncoding(Some(&STANDARD_PAD_INDIFFERENT))),
            Some(other) => Err(Refusal::bad(format_args!("the key encoding {other:?} is neither b64 nor b64basic"))),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Rows {
    One(Vec<u8>),
    Between(Vec<u8>, Vec<u8>),
    Prefix(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Times {
    Any,
    At(i64),
    Between(i64, i64),
}

#[derive(Debug, PartialEq, Eq)]
pub struct RowSpec {
    pub rows: Rows,
    pub columns: Vec<Vec<u8>>,
    pub times: Times,
}

impl RowSpec {
    pub fn parse(segments: &[&str], encoding: KeyEncoding) -> Result<Self, Refusal> {
        if segments.len() > 3 {
            return Err(Refusal::bad("the path goes on after ROW/COLUMNS/TIME; a slash in a key is written %2F"));
        }
        let segment = |index| segments.get(index).copied().unwrap_or_default();
        let rows = match (segment(0).split_once(','), segment(0).strip_suffix('*')) {
            (None, None) => Rows::One(encoding.read(segment(0))?),
            (None, Some(prefix)) => Rows::Prefix(encoding.read(prefix)?),
            (Some((start, end)), _) if !start.ends_with('*') => {
                Rows::Between(encoding.read(start)?, encoding.read(end)?)
            }
            _ => return Err(Refusal::bad("a row with a * cannot have an end row")),
        };
        let columns = segment(1).split(',').filter(|column| !column.is_empty()).map(|column| encoding.read(column));
        let time = |text: &str| text.parse().map_err(|_| Refusal::bad(format_args!("{text:?} is no timestamp")));
        let times = match name(segment(2))?.as_str() {
            "" => Times::Any,
            text => match text.split_once(',') {
                Some((from, before)) => Times::Between(time(from)?, time(before)?),
                None => Times::At(time(text)?),
            },
        };
        Ok(Self { rows, columns: columns.collect::<Result<_, _>>()?, times })
    }

    pub fn selection(&self) -> Result<Selection, Refusal> {
        let selection = Selection { columns: self.columns.clone(), ..Selection::default() };
        Ok(match self.times {
            Times::Any | Times::At(i64::MAX) => selection,
            Times::At(time) => selection.with_times(time, time + 1)?,
            Times::Between(from, before) => selection.with_times(from, before)?,
        })
    }

    /// The row that a change goes to.
    pub fn row(&self) -> Result<&[u8], Refusal> {
        match &self.rows {
            Rows::One(row) => Ok(row),
            _ => Err(Refusal::bad("a change takes one row; in a key, a comma is written %2C and a star %2A")),
        }
    }

    /// The timestamp of a change.
    pub fn timestamp(&self) -> Result<i64, Refusal> {
        match self.times {
            Times::Any => Ok(LATEST_TIMESTAMP),
            Times::At(time) => Ok(time),
            Times::Between(..) => Err(Refusal::bad("a change takes one timestamp, not a range")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(path: &str) -> Result<RowSpec, Refusal> {
        RowSpec::parse(&path.split('/').collect::<Vec<_>>(), KeyEncoding::default())
    }

    #[test]
    fn only_bare_marks_are_punctuation() {
        assert_eq!(parse("a%2Cb%2F%FF%00+%2B%2A").unwrap().rows, Rows::One(b"a,b/\xff\0 +*".into()));
        assert_eq!(parse("a,b").unwrap().rows, Rows::Between(b"a".into(), b"b".into()));
        let expected = RowSpec {
            rows: Rows::Prefix(b"a".into()),
            columns: vec![b"f".into(), b"g:x,y".into()],
            times: Times::Between(1, 5),
        };
        assert_eq!(parse("a*/f,g:x%2Cy/1,5").unwrap(), expected);
    }

    #[test]
    fn a_path_that_could_mean_something_else_is_refused() {
        let causes = [
            ("100%", "two hexadecimal digits"),
            ("%zz", "two hexadecimal digits"),
            ("a*,b", "cannot have an end row"),
            ("a/f/noon", "is no timestamp"),
            ("a/f/1/more", "the path goes on"),
        ];
        let says = |refusal: Refusal, cause| format!("{refusal:?}").contains(cause);
        for (path, cause) in causes {
            assert!(says(parse(path).unwrap_err(), cause), "{path}");
        }
        for path in ["a*", "a,b"] {
            assert!(says(parse(path).unwrap().row().unwrap_err(), "takes one row"), "{path}");
        }
        assert!(says(parse("a/f/1,2").unwrap().timestamp().unwrap_err(), "takes one timestamp"));
    }
}
