//! Writes cells in each form, a row at a time.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use howdah_protocol::rest::{self, cell_set};
use howdah_table_client::{Cell, Row};
use prost::Message;

use super::exchange::{Reply, ok};
use super::forms::{JSON, XML};
use super::xml;
use crate::tables::column_of;

/// What stands around the values of a textual form, all of which are base64 or digits and so need no escapes.
struct Punctuation {
    set: [&'static str; 2],
    row: [&'static str; 3],
    cell: [&'static str; 4],
    between: &'static str,
}

const OF_JSON: Punctuation = Punctuation {
    set: [r#"{"Row":["#, "]}"],
    row: [r#"{"key":""#, r#"","Cell":["#, "]}"],
    cell: [r#"{"column":""#, r#"","timestamp":"#, r#","$":""#, r#""}"#],
    between: ",",
};

const OF_XML: Punctuation = Punctuation {
    set: ["<CellSet>", "</CellSet>"],
    row: [r#"<Row key=""#, r#"">"#, "</Row>"],
    cell: [r#"<Cell column=""#, r#"" timestamp=""#, r#"">"#, "</Cell>"],
    between: "",
};

pub struct CellSet {
    /// Absent for protobuf, whose messages simply follow one another.
    punctuation: Option<&'static Punctuation>,
    /// Each message has its length before it, in Java's `short`.
    is_framed: bool,
    bytes: Vec<u8>,
    is_empty: bool,
}

/// No less than cells of one row take as text, so that a large reply is not moved while it grows.
fn most_bytes(cells: &[Cell]) -> usize {
    let of_cells = cells.iter().map(|cell| 56 + cell.family().len() + cell.qualifier().len() + cell.value().len());
    (32 + cells.first().map_or(0, |cell| cell.row().len()) + of_cells.sum::<usize>()) / 3 * 4
}

impl CellSet {
    pub fn new(form: &str) -> Self {
        let (punctuation, start) = match form {
            JSON => (Some(&OF_JSON), OF_JSON.set[0].into()),
            XML => (Some(&OF_XML), [xml::DECLARATION, OF_XML.set[0]].concat()),
            _ => (None, String::new()),
        };
        Self { punctuation, is_framed: false, bytes: start.into(), is_empty: true }
    }

    /// As Apache answers `/TABLE/PREFIX*`. It changes only protobuf.
    pub fn framed(self) -> Self {
        Self { is_framed: true, ..self }
    }

    pub fn reply(form: &'static str, rows: &[Row]) -> Reply {
        let mut set = Self::new(form);
        set.bytes.reserve(rows.iter().map(|row| most_bytes(row.cells())).sum());
        rows.iter().try_for_each(|row| set.add(row.cells()))?;
        Ok(ok().body(form, set.finish()))
    }

    /// Adds cells of one row.
    pub fn add(&mut self, cells: &[Cell]) -> Result<(), String> {
        let Some(first) = cells.first() else { return Ok(()) };
        let is_first = std::mem::take(&mut self.is_empty);
        let Some(Punctuation { row, cell: around, between, .. }) = self.punctuation else {
            return self.add_wire(cells);
        };
        self.bytes.reserve(most_bytes(cells));
        let mut text = String::new();
        text.extend([if is_first { "" } else { between }, row[0]]);
        STANDARD.encode_string(first.row(), &mut text);
        text.push_str(row[1]);
        for (index, cell) in cells.iter().enumerate() {
            text.extend([if index == 0 { "" } else { between }, around[0]]);
            STANDARD.encode_string(column_of(cell), &mut text);
            text.extend([around[1], &cell.timestamp().to_string(), around[2]]);
            STANDARD.encode_string(cell.value(), &mut text);
            text.push_str(around[3]);
            self.bytes.extend_from_slice(text.as_bytes());
            text.clear();
        }
        self.bytes.extend_from_slice(row[2].as_bytes());
        Ok(())
    }

    fn add_wire(&mut self, cells: &[Cell]) -> Result<(), String> {
        let cell = |cell: &Cell| cell_set::Cell {
            column: Some(column_of(cell).into()),
            timestamp: Some(cell.timestamp()),
            value: Some(Bytes::copy_from_slice(cell.value())),
        };
        let key = Some(Bytes::copy_from_slice(cells[0].row()));
        let wire = rest::CellSet { rows: vec![cell_set::Row { key, cells: cells.iter().map(cell).collect() }] };
        match i16::try_from(wire.encoded_len()) {
            _ if !self.is_framed => {}
            Ok(length) => self.bytes.extend(length.to_be_bytes()),
            Err(_) if cells.len() > 1 => return cells.chunks(1).try_for_each(|cell| self.add_wire(cell)),
            Err(_) => return Err("this scan's protobuf has no room for a cell over 32 KiB: open a scanner".into()),
        }
        wire.encode(&mut self.bytes).map_err(|error| error.to_string())
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub fn pending_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.extend_from_slice(self.punctuation.map_or("", |it| it.set[1]).as_bytes());
        self.bytes
    }
}
