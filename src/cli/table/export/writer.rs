//! Rows as the lines of an export.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use howdah::table::{Cell, Row};

use crate::table::escaped::{Escaped, escape};
use crate::table::rows::write_json_cells;
use crate::table::transfer::{CELL_HEADER, Counts, WIDE_KEY};

const BUFFER_BYTES: usize = 256 << 10;
/// A row goes on in a new line of JSON after so much, which keeps each line far below what an import takes.
const JSON_LINE_BYTES: usize = 4 << 20;

pub enum Layout {
    Cells { tabs: bool },
    Wide { tabs: bool, columns: Vec<Escaped> },
    Json,
}

pub struct Writer<W: Write> {
    layout: Layout,
    out: BufWriter<W>,
    field: String,
    pub tally: Counts,
}

impl<W: Write> Writer<W> {
    pub fn new(layout: Layout, out: W, tally: Counts) -> Self {
        Self { layout, out: BufWriter::with_capacity(BUFFER_BYTES, out), field: String::new(), tally }
    }

    pub fn header(&mut self) -> io::Result<()> {
        let Self { layout, out, field, .. } = self;
        match layout {
            Layout::Cells { tabs } => write_record(CELL_HEADER.map(str::as_bytes), *tabs, field, out),
            Layout::Wide { tabs, columns } => {
                out.write_all(WIDE_KEY.as_bytes())?;
                write_record([&b""[..]].into_iter().chain(columns.iter().map(Escaped::as_ref)), *tabs, field, out)
            }
            Layout::Json => Ok(()),
        }
    }

    pub fn write(&mut self, row: &Row) -> io::Result<()> {
        let Self { layout, out, field, tally } = self;
        match layout {
            Layout::Cells { tabs } => {
                for cell in row.cells() {
                    let (column, time) = ([cell.family(), cell.qualifier()].join(&b':'), cell.timestamp().to_string());
                    write_record([cell.row(), &column, time.as_bytes(), cell.value()], *tabs, field, out)?;
                }
            }
            Layout::Wide { tabs, columns } => {
                let value = |column: &Escaped| column.as_column().and_then(|(family, name)| row.value(family, name));
                let values = columns.iter().map(|column| value(column).unwrap_or_default());
                write_record([row.key()].into_iter().chain(values), *tabs, field, out)?;
            }
            Layout::Json => {
                let mut bytes = 0;
                let fills_line = |cell: &Cell| {
                    bytes += cell.qualifier().len() + cell.value().len();
                    bytes >= JSON_LINE_BYTES && std::mem::take(&mut bytes) > 0
                };
                row.cells()
                    .split_inclusive(fills_line)
                    .try_for_each(|cells| write_json_cells(row.key(), cells, out))?;
            }
        }
        tally.rows += u64::from(!row.goes_on());
        tally.cells += row.cells().len() as u64;
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Escapes leave no tab or line break in a field, so TSV needs no quotes. CSV has them around any usual delimiter.
fn write_record<'a>(
    fields: impl IntoIterator<Item = &'a [u8]>,
    tabs: bool,
    field: &mut String,
    out: &mut impl Write,
) -> io::Result<()> {
    for (index, bytes) in fields.into_iter().enumerate() {
        if index > 0 {
            out.write_all(if tabs { b"\t" } else { b"," })?;
        }
        field.clear();
        let (first, rest) = bytes.split_at(usize::from(would_not_stay_text(bytes) || would_be_passed_over(bytes)));
        escape(field, first).and_then(|()| write!(field, "{}", Escaped(rest))).map_err(io::Error::other)?;
        match !tabs && field.contains([',', '"', ';', '|']) {
            true => write!(out, "\"{}\"", field.replace('"', "\"\""))?,
            false => out.write_all(field.as_bytes())?,
        }
    }
    writeln!(out)
}

/// Whether a spreadsheet could take the field for a formula, or for a quoted one.
fn would_not_stay_text(field: &[u8]) -> bool {
    match field.trim_ascii_start() {
        [b'-' | b'+', rest @ ..] => !rest.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.'),
        [b'=' | b'@' | b'"', ..] => true,
        _ => false,
    }
}

/// Whether an import could take the field's line for a blank one, or for a repeated header.
fn would_be_passed_over(field: &[u8]) -> bool {
    str::from_utf8(field).is_ok_and(|text| text == WIDE_KEY || (!text.is_empty() && text.trim().is_empty()))
}
