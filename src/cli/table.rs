//! `howdah table`: creating tables, and writing and reading rows.

use std::fmt::{self, Write as _};
use std::io::{self, BufWriter, Write};
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, Subcommand};
use futures::TryStreamExt;
use howdah::table::{Connection, ErrorKind, FamilyDescriptor, Get, Options, Put, Row, Scan, TableDescriptor};
use serde::{Serialize, Serializer};

use crate::Outcome;

/// Someone is waiting, so give up sooner than a program would.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(after_help = "In keys, columns and values \\xNN stands for one byte; a backslash itself is \\x5C.\n\
    Cells are printed one a line: row, column, timestamp and value, with tabs between.")]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    /// The Master or a RegionServer
    #[arg(long, global = true, value_name = "HOST:PORT", default_value = "127.0.0.1:16000")]
    hbase: String,
    /// Print each row as one line of JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Create a table
    Create {
        table: String,
        #[arg(required = true, value_name = "FAMILY")]
        families: Vec<String>,
        /// Begin a region at this key; may be repeated
        #[arg(long, value_name = "KEY")]
        split: Vec<Escaped>,
        /// Keep so many versions of each column
        #[arg(long, value_name = "N", default_value_t = 1)]
        versions: u32,
    },
    /// Write columns of one row
    Put {
        table: String,
        row: Escaped,
        /// One or more pairs
        #[arg(required = true, num_args = 2.., value_names = ["FAMILY:QUALIFIER", "VALUE"], allow_negative_numbers = true)]
        cells: Vec<Escaped>,
        /// In place of the server's time
        #[arg(long, value_name = "MILLIS")]
        timestamp: Option<i64>,
    },
    /// Print one row
    Get {
        table: String,
        row: Escaped,
        #[command(flatten)]
        cells: Cells,
    },
    /// Print rows in the order of their keys
    Scan {
        table: String,
        #[command(flatten)]
        cells: Cells,
        /// Begin at this key
        #[arg(long, value_name = "KEY")]
        start: Option<Escaped>,
        /// End before this key
        #[arg(long, value_name = "KEY")]
        stop: Option<Escaped>,
        /// Only keys that begin so
        #[arg(long, value_name = "KEY", conflicts_with_all = ["start", "stop"])]
        prefix: Option<Escaped>,
        /// End after so many rows
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
}

#[derive(Args)]
struct Cells {
    /// Only these families and columns
    #[arg(value_name = "FAMILY[:QUALIFIER]")]
    columns: Vec<Escaped>,
    /// Up to so many versions of each column
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    versions: u32,
}

/// Narrows a `Get` or a `Scan` to the cells asked for.
macro_rules! select {
    ($query:expr, $cells:expr) => {
        $cells.columns.iter().fold($query.versions($cells.versions), |query, column| match column.as_column() {
            Some((family, qualifier)) => query.column(family, qualifier),
            None => query.family(column),
        })
    };
}

pub async fn run(Flags { command, hbase, json }: Flags) -> Outcome {
    let connection = match Connection::connect_with(&hbase, Options::new().operation_timeout(PATIENCE)).await {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            return Err(
                format!("{error}\nStart a cluster with `howdah up`, or name one with --hbase HOST:PORT.").into()
            );
        }
        connection => connection?,
    };
    let mut output = BufWriter::new(io::stdout().lock());
    match execute(command, &connection, |row| print(row, json, &mut output)).await.and_then(|()| Ok(output.flush()?)) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) => {
            Ok(())
        }
        outcome => outcome,
    }
}

async fn execute(command: Command, connection: &Connection, mut print: impl FnMut(&Row) -> io::Result<()>) -> Outcome {
    match command {
        Command::Create { table, families, split, versions } => {
            let families = families.into_iter().map(|name| FamilyDescriptor::new(name).with_versions(versions));
            let descriptor = families.fold(TableDescriptor::new(table), TableDescriptor::with_family);
            connection.admin().create_split_table(&descriptor, split).await?;
        }
        Command::Put { table, row, cells, timestamp } => {
            let (pairs, []) = cells.as_chunks() else { return Err("each column needs a value".into()) };
            let mut put = Put::new(row);
            for [column, value] in pairs {
                let (family, qualifier) = column.as_column().ok_or(format!("{column} is not FAMILY:QUALIFIER"))?;
                put = match timestamp {
                    Some(timestamp) => put.version(family, qualifier, timestamp, value),
                    None => put.column(family, qualifier, value),
                };
            }
            connection.table(&table)?.put(put).await?;
        }
        Command::Get { table, row, cells } => {
            let row = connection.table(&table)?.get(select!(Get::new(row), cells)).await?;
            print(&row.ok_or(format!("table {table} has no such row, or none of these columns in it"))?)?;
        }
        Command::Scan { table, cells, start, stop, prefix, limit } => {
            let range = match prefix {
                Some(prefix) => Scan::new().prefix(prefix),
                None => Scan::new().start_at(start.unwrap_or_default()).stop_before(stop.unwrap_or_default()),
            };
            let mut rows =
                connection.table(&table)?.scan(select!(range.limit(limit.unwrap_or(u64::MAX)), cells)).await?;
            while let Some(row) = rows.try_next().await? {
                print(&row)?;
            }
        }
    }
    Ok(())
}

fn print(row: &Row, json: bool, output: &mut impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        row: Escaped<&'a [u8]>,
        cells: Vec<Cell<'a>>,
    }
    #[derive(Serialize)]
    struct Cell<'a> {
        family: Escaped<&'a [u8]>,
        qualifier: Escaped<&'a [u8]>,
        timestamp: i64,
        value: Escaped<&'a [u8]>,
    }
    let mut cells = row.cells().iter().map(|cell| {
        let [family, qualifier, value] = [cell.family(), cell.qualifier(), cell.value()].map(Escaped);
        Cell { family, qualifier, timestamp: cell.timestamp(), value }
    });
    let row = Escaped(row.key());
    if json {
        serde_json::to_writer(&mut *output, &Line { row, cells: cells.collect() })?;
        return writeln!(output);
    }
    cells.try_for_each(|Cell { family, qualifier, timestamp, value }| {
        writeln!(output, "{row}\t{family}:{qualifier}\t{timestamp}\t{value}")
    })
}

/// Bytes, spelled as text in which `\xNN` stands for a backslash, a control character or what is not UTF-8.
#[derive(Clone, Default)]
struct Escaped<B = Vec<u8>>(B);

impl Escaped {
    /// The parts of `family:qualifier`.
    fn as_column(&self) -> Option<(&[u8], &[u8])> {
        let mut parts = self.0.splitn(2, |byte| *byte == b':');
        parts.next().zip(parts.next())
    }
}

impl AsRef<[u8]> for Escaped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl FromStr for Escaped {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut pieces = text.split('\\');
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let escape = || {
                let (digits, rest) = piece.strip_prefix('x')?.split_at_checked(2)?;
                Some((u8::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?, rest))
            };
            let (byte, rest) = escape().ok_or("a backslash must be followed by x and two hex digits")?;
            bytes.push(byte);
            bytes.extend(rest.as_bytes());
        }
        Ok(Self(bytes))
    }
}

impl<B: AsRef<[u8]>> fmt::Display for Escaped<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape =
            |f: &mut fmt::Formatter<'_>, bytes: &[u8]| bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02X}"));
        for chunk in self.0.as_ref().utf8_chunks() {
            for character in chunk.valid().chars() {
                match character.is_control() || character == '\\' {
                    true => escape(f, character.encode_utf8(&mut [0; 4]).as_bytes())?,
                    false => f.write_char(character)?,
                }
            }
            escape(f, chunk.invalid())?;
        }
        Ok(())
    }
}

impl<B: AsRef<[u8]>> Serialize for Escaped<B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
