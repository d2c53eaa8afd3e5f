//! The JSON forms of bytes, numbers and cells.

use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use howdah_runtime::http::Response;
use howdah_table_client::{Cell, Row};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::exchange::{JSON, ok};
use crate::tables::column_of;

#[derive(Clone, Default)]
pub struct Base64(pub Vec<u8>);

impl Base64 {
    /// The `base64` command breaks its lines, so white space is passed over.
    pub fn decode(mut text: String) -> Result<Self, String> {
        text.retain(|letter| !letter.is_ascii_whitespace());
        let bytes = STANDARD_PAD_INDIFFERENT.decode(&text);
        bytes.map(Self).map_err(|_| format!("{:?} is not base64", String::from_iter(text.chars().take(40))))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// A string, a number or a boolean, each of which Apache takes for any other that is spelt the same.
#[derive(Clone, Copy)]
pub struct Loose<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Loose<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            plain @ (Value::Number(_) | Value::Bool(_)) => plain.to_string(),
            _ => return Err(D::Error::custom("expected a string, a number or a boolean")),
        };
        text.parse().map(Self).map_err(|cause| D::Error::custom(format_args!("{text:?}: {cause}")))
    }
}

pub fn or<T>(given: Option<Loose<T>>, default: T) -> T {
    given.map_or(default, |given| given.0)
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

pub fn respond(value: Value) -> Response {
    ok().body(JSON, value.to_string())
}

/// Writes `{"Row":[{"key":…,"Cell":[{"column":…,"timestamp":…,"$":…}]}]}`. Base64 needs no escapes.
pub struct CellSet {
    text: String,
    is_empty: bool,
}

impl Default for CellSet {
    fn default() -> Self {
        Self { text: r#"{"Row":["#.into(), is_empty: true }
    }
}

/// No less than cells of one row take as text, so that a large reply is not moved while it grows.
fn most_bytes(cells: &[Cell]) -> usize {
    let of_cells = cells.iter().map(|cell| 48 + cell.family().len() + cell.qualifier().len() + cell.value().len());
    (32 + cells.first().map_or(0, |cell| cell.row().len()) + of_cells.sum::<usize>()) / 3 * 4
}

impl CellSet {
    pub fn of(rows: &[Row]) -> Response {
        let mut set = Self::default();
        set.text.reserve(rows.iter().map(|row| most_bytes(row.cells())).sum());
        rows.iter().for_each(|row| set.add(row.cells()));
        ok().body(JSON, set.finish())
    }

    /// Adds cells of one row.
    pub fn add(&mut self, cells: &[Cell]) {
        let Some(first) = cells.first() else { return };
        self.text.reserve(most_bytes(cells));
        self.text.push_str(if std::mem::take(&mut self.is_empty) { r#"{"key":""# } else { r#",{"key":""# });
        STANDARD.encode_string(first.row(), &mut self.text);
        self.text.push_str(r#"","Cell":["#);
        for (index, cell) in cells.iter().enumerate() {
            self.text.push_str(if index == 0 { r#"{"column":""# } else { r#",{"column":""# });
            STANDARD.encode_string(column_of(cell), &mut self.text);
            self.text.extend([r#"","timestamp":"#, &cell.timestamp().to_string(), r#","$":""#]);
            STANDARD.encode_string(cell.value(), &mut self.text);
            self.text.push_str(r#""}"#);
        }
        self.text.push_str("]}");
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub fn pending_bytes(&self) -> usize {
        self.text.len()
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub fn finish(self) -> String {
        self.text + "]}"
    }
}
