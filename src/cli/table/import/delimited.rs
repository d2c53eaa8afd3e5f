//! CSV and TSV: a header, and then a row or a cell on each line.

use std::collections::HashSet;
use std::io::BufRead;

use super::lines::{Dialect, Lines};
use super::record::{Column, NewCell, Record, Target, bytes};
use super::{LineError, Reading, key};
use crate::table::escaped::Escaped;
use crate::table::transfer::{CELL_HEADER, Format, WIDE_KEY, counted};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
const IMPORT_TSV_OPTIONS: [&str; 4] =
    ["HBASE_TS_KEY", "HBASE_ATTRIBUTES_KEY", "HBASE_CELL_VISIBILITY", "HBASE_CELL_TTL"];
const HEADER_ADVICE: &str = "if the header comes later, give --skip-lines; if there is none, give --columns";

pub struct Delimited {
    dialect: Dialect,
    /// Without the nameless ones at the end.
    names: Vec<String>,
    shape: Shape,
    /// The first line of a file without a header.
    unread: Option<String>,
}

/// Fields are known by their places.
enum Shape {
    Cells { row: usize, column: usize, timestamp: Option<usize>, value: usize },
    Rows { key: usize, columns: Vec<(usize, Column)>, has_escapes: bool },
}

impl Delimited {
    /// `None` if the file has no text.
    pub fn begin(
        lines: &mut Lines<impl BufRead>,
        reading: &Reading,
        target: &Target,
    ) -> Result<Option<Self>, LineError> {
        let mut delimiter = reading.delimiter;
        let first = loop {
            let Some(line) = lines.next_filled()? else { return Ok(None) };
            // Excel's way to name the delimiter.
            match line.trim_end_matches(['\r', '\n']).strip_prefix("sep=").and_then(|it| it.parse().ok()) {
                Some(named) => delimiter = delimiter.or(Some(named)),
                None if line.trim_matches(|it: char| it.is_whitespace() || DELIMITERS.contains(&it)).is_empty() => {}
                None => break line,
            }
        };
        let number = lines.number;
        let delimiter = delimiter.or((reading.format == Some(Format::Tsv) && first.contains('\t')).then_some('\t'));
        let delimiter =
            delimiter.map_or_else(|| delimiter_of(&first), Ok).map_err(|cause| LineError::fatal(number, cause))?;
        let trims = reading.trim || (reading.columns.is_empty() && is_spaced(&first, delimiter));
        let dialect = Dialect { delimiter, has_quotes: !reading.no_quotes, trims };
        let (mut names, unread) = match reading.columns.is_empty() {
            true => (lines.fields(first, dialect).map_err(|flaw| LineError { is_fatal: true, ..flaw })?, None),
            false => (reading.columns.clone(), Some(first)),
        };
        names.iter_mut().for_each(|name| *name = name.trim().into());
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let shape = Shape::of(&names, reading, target).map_err(|cause| LineError::fatal(number, cause))?;
        Ok(Some(Self { dialect, names, shape, unread }))
    }

    pub fn next(&mut self, lines: &mut Lines<impl BufRead>, target: &Target) -> Result<Option<Record>, LineError> {
        loop {
            let Some(line) = self.unread.take().map_or_else(|| lines.next_filled(), |line| Ok(Some(line)))? else {
                return Ok(None);
            };
            let number = lines.number;
            let fields = lines.fields(line, self.dialect)?;
            // Files that were joined repeat their header.
            let is_header = fields.len() >= self.names.len() && self.names.iter().zip(&fields).all(|(a, b)| a == b);
            if !is_header && fields.iter().any(|field| !field.trim().is_empty()) {
                return self.record(number, fields, target).map(Some).map_err(|cause| LineError::new(number, cause));
            }
        }
    }

    fn record(&self, line: u64, mut fields: Vec<String>, target: &Target) -> Result<Record, String> {
        let (found, expected) = (fields.len(), self.names.len());
        if found < expected || fields[expected..].iter().any(|field| !field.is_empty()) {
            return Err(format!("it has {}, and the header has {expected}", counted(found as u64, "field")));
        }
        if let Some(place) = self.names.iter().zip(&fields).position(|(name, it)| name.is_empty() && !it.is_empty()) {
            return Err(format!("field {} has a value, but no name in the header", place + 1));
        }
        let mut take = |place: usize| std::mem::take(&mut fields[place]);
        match self.shape {
            Shape::Cells { row, column, timestamp, value } => {
                let name = Escaped(bytes(take(column), true)?);
                let (family, qualifier) =
                    name.as_column().ok_or_else(|| format!("\"{name}\" is not FAMILY:QUALIFIER"))?;
                let timestamp = timestamp.map(&mut take).filter(|text| !text.is_empty()).map(|text| {
                    text.parse().map_err(|_| format!("the timestamp {text:?} is not a whole number of milliseconds"))
                });
                let (column, timestamp) = (target.column(family, qualifier)?, timestamp.transpose()?);
                let cell = NewCell { column, timestamp, value: bytes(take(value), true)? };
                Record::new(line, bytes(take(row), true)?, vec![cell])
            }
            Shape::Rows { key, ref columns, has_escapes } => {
                let row = bytes(take(key), has_escapes)?;
                if row.is_empty() {
                    return Err(format!(
                        "the row key is empty: it is column {:?}, unless --key names another",
                        self.names[key]
                    ));
                }
                let mut cells = Vec::with_capacity(columns.len());
                for (place, column) in columns {
                    let value = bytes(take(*place), has_escapes)?;
                    cells.extend((!value.is_empty()).then(|| NewCell {
                        column: column.clone(),
                        timestamp: None,
                        value,
                    }));
                }
                Record::new(line, row, cells)
            }
        }
    }
}

impl Shape {
    fn of(names: &[String], reading: &Reading, target: &Target) -> Result<Self, String> {
        let named: Vec<_> = names.iter().enumerate().filter(|(_, name)| !name.is_empty()).collect();
        if named.len() < 2 {
            return Err(format!("a header names a key and at least one column, and this does not: {HEADER_ADVICE}"));
        }
        let places = CELL_HEADER.map(|wanted| names.iter().position(|name| name.eq_ignore_ascii_case(wanted)));
        if let ([Some(row), Some(column), timestamp, value], None) = (places, &reading.key) {
            let value = value.filter(|_| named.len() == places.iter().flatten().count() && target.family.is_none());
            return value.map(|value| Self::Cells { row, column, timestamp, value }).ok_or_else(|| {
                let header = CELL_HEADER.join(", ");
                format!("a file of cells has just {header}, and takes no --family; for one of rows, give --key")
            });
        }
        let all = Vec::from_iter(names.iter().map(String::as_str));
        let key = key::place(&all, reading.key.as_deref()).map_err(|cause| match reading.columns.is_empty() {
            true => format!("{cause}; {HEADER_ADVICE}"),
            false => cause,
        })?;
        if let Some(name) = names.iter().find(|name| IMPORT_TSV_OPTIONS.contains(&name.as_str())) {
            return Err(format!("ImportTsv's {name} is not served, and would be stored as a column"));
        }
        let has_escapes = reading.escapes || names[key] == WIDE_KEY;
        let (mut columns, mut seen) = (Vec::new(), HashSet::new());
        for (place, name) in named.into_iter().filter(|(place, _)| *place != key) {
            let column = target.column_named(bytes(name.clone(), has_escapes)?)?;
            if !seen.insert(column.clone()) {
                return Err(format!("two columns are named {name:?}: {HEADER_ADVICE}"));
            }
            columns.push((place, column));
        }
        Ok(Self::Rows { key, columns, has_escapes })
    }
}

/// No name begins with a space, so a header with one after each delimiter shows that the file's spaces are layout.
fn is_spaced(header: &str, delimiter: char) -> bool {
    let mut after_delimiters = header.split('"').step_by(2).flat_map(|unquoted| unquoted.split(delimiter).skip(1));
    header.contains(delimiter) && after_delimiters.all(|rest| rest.starts_with(' '))
}

/// A line has two fields at least, so if it has only one of the usual delimiters outside quotes, that is the one.
fn delimiter_of(line: &str) -> Result<char, String> {
    if line.trim_start().starts_with(['{', '[']) && line.contains("\":") {
        return Err("this is JSON: give --format jsonl".into());
    }
    let is_used = |delimiter: &char| line.split('"').step_by(2).any(|unquoted| unquoted.contains(*delimiter));
    match DELIMITERS.into_iter().filter(is_used).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => Err(format!("it has no comma, semicolon, tab or bar: give --delimiter; {HEADER_ADVICE}")),
        [one, other, ..] => {
            Err(format!("it has both {one:?} and {other:?}: say with --delimiter which parts the fields"))
        }
    }
}
