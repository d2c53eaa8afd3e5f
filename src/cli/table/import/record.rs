//! What one line of an import says to write, and how its names and text become columns and bytes.

use howdah::table::TableDescriptor;

use crate::table::escaped::Escaped;
use crate::table::schema::no_family;

/// HBase's limit.
const MAX_KEY_BYTES: usize = i16::MAX as usize;

pub struct Record {
    pub line: u64,
    pub row: Vec<u8>,
    pub cells: Vec<NewCell>,
}

pub struct NewCell {
    pub column: Column,
    pub timestamp: Option<i64>,
    pub value: Vec<u8>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Column {
    pub family: Vec<u8>,
    pub qualifier: Vec<u8>,
}

impl Record {
    pub fn new(line: u64, row: Vec<u8>, cells: Vec<NewCell>) -> Result<Self, String> {
        if let Some(timestamp) = cells.iter().filter_map(|cell| cell.timestamp).find(|timestamp| *timestamp < 0) {
            return Err(format!("the timestamp {timestamp} is negative"));
        }
        match row.len() {
            0 => Err("the row key is empty".into()),
            1..=MAX_KEY_BYTES => Ok(Self { line, row, cells }),
            length => Err(format!("the row key has {length} bytes, and the most is {MAX_KEY_BYTES}")),
        }
    }
}

/// The table that is imported to.
pub struct Target {
    pub table: TableDescriptor,
    /// The family that was given for all names.
    pub family: Option<String>,
}

impl Target {
    pub fn column(&self, family: &[u8], qualifier: &[u8]) -> Result<Column, String> {
        match self.table.families().iter().any(|known| known.name().as_bytes() == family) {
            true => Ok(Column { family: family.into(), qualifier: qualifier.into() }),
            false => Err(no_family(&self.table, family)),
        }
    }

    /// The column that a header or a JSON field names: `family:qualifier`, or a qualifier in the one family.
    pub fn column_named(&self, name: Vec<u8>) -> Result<Column, String> {
        let name = Escaped(name);
        let spelled_out = name.as_column().map(|(family, qualifier)| self.column(family, qualifier));
        match (spelled_out, &self.family, self.table.families()) {
            (Some(Ok(column)), ..) => Ok(column),
            (_, Some(family), _) => self.column(family.as_bytes(), &name.0),
            (Some(Err(cause)), None, _) => Err(format!("{cause}; if \"{name}\" is a qualifier, give --family")),
            (None, None, [only]) => self.column(only.name().as_bytes(), &name.0),
            (None, None, _) => Err(format!("\"{name}\" names no family: spell it FAMILY:{name}, or give --family")),
        }
    }
}

pub fn bytes(text: String, has_escapes: bool) -> Result<Vec<u8>, String> {
    match has_escapes && text.contains('\\') {
        true => Ok(text.parse::<Escaped>()?.0),
        false => Ok(text.into_bytes()),
    }
}
