//! Writing, reading and counting rows.

use std::io::{self, Write};

use futures::TryStreamExt;
use howdah::table::{Cell, CellKind, Connection, Delete, Filter, Increment, Put, Row};
use serde::Serialize;
use serde_json::json;

use super::escaped::Escaped;
use super::selection::{Cells, Rows};
use super::{Failure, Outcome, Output, Status, transfer, write_json};

/// A wide row is printed as it comes, so many cells at a time.
const CELLS_AT_ONCE: u32 = 1000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write columns of one row
    #[command(after_help = "Example:\n  howdah table put users ada info:born 1815 info:city London")]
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
    /// Add to a counter, and print its new value
    #[command(after_help = "Example:\n  howdah table increment users ada info:visits 1")]
    Increment {
        table: String,
        row: Escaped,
        #[arg(value_name = "FAMILY:QUALIFIER")]
        column: Escaped,
        #[arg(default_value_t = 1, allow_negative_numbers = true)]
        amount: i64,
    },
    /// Delete one row, or parts of it
    #[command(after_help = "Examples:\n  howdah table delete users ada\n  howdah table delete users ada info:city")]
    Delete {
        table: String,
        row: Escaped,
        /// Only these families and columns
        #[arg(value_name = "FAMILY[:QUALIFIER]")]
        columns: Vec<Escaped>,
        /// Only the versions with this timestamp
        #[arg(long, value_name = "MILLIS", requires = "columns")]
        timestamp: Option<i64>,
        /// Only the versions up to and including this timestamp
        #[arg(long, value_name = "MILLIS", conflicts_with = "timestamp")]
        up_to: Option<i64>,
    },
    /// Print one row
    #[command(
        after_help = "Examples:\n  howdah table get users ada\n  howdah table get users ada info:born --versions 3"
    )]
    Get {
        table: String,
        row: Escaped,
        #[command(flatten)]
        cells: Cells,
    },
    /// Print rows in the order of their keys
    #[command(after_help = "Examples:
  howdah table scan users --prefix a --limit 10
  howdah table scan users info:born --start a --stop m
  howdah table scan users --filter \"SingleColumnValueFilter('info', 'born', <, 'binary:1900', true, true)\"

Cells are printed one a line: row, column, timestamp and value, with tabs between.")]
    Scan {
        table: String,
        #[command(flatten)]
        rows: Rows,
        /// Also show the markers of deletes, and what they hide
        #[arg(long)]
        raw: bool,
    },
    /// Print the number of rows
    #[command(after_help = "Example:\n  howdah table count users --prefix a")]
    Count {
        table: String,
        #[command(flatten)]
        rows: Rows,
    },
}

pub async fn run(command: Command, connection: &Connection, output: &mut Output) -> Outcome {
    match command {
        Command::Put { table, row, cells, timestamp } => {
            let (pairs, []) = cells.as_chunks() else { return Err("each column needs a value".into()) };
            let mut put = Put::new(row);
            for [column, value] in pairs {
                let (family, qualifier) = parts(column)?;
                put = match timestamp {
                    Some(timestamp) => put.version(family, qualifier, timestamp, value),
                    None => put.column(family, qualifier, value),
                };
            }
            connection.table(&table)?.put(put).await?;
        }
        Command::Increment { table, row, column, amount } => {
            let (family, qualifier) = parts(&column)?;
            let row =
                connection.table(&table)?.increment(Increment::new(row).column(family, qualifier, amount)).await?;
            let value = row.counter(family, qualifier).ok_or("the server did not give the new value")?;
            output.line(&json!({ "value": value }), value)?;
        }
        Command::Delete { table, row, columns, timestamp, up_to } => {
            let delete =
                columns.iter().fold(Delete::new(row), |delete, column| match (column.as_column(), timestamp) {
                    (Some((family, qualifier)), Some(timestamp)) => delete.version(family, qualifier, timestamp),
                    (Some((family, qualifier)), None) => delete.column(family, qualifier),
                    (None, Some(timestamp)) => delete.family_version(column, timestamp),
                    (None, None) => delete.family(column),
                });
            connection.table(&table)?.delete(up_to.into_iter().fold(delete, Delete::up_to)).await?;
        }
        Command::Get { table, row, cells } => match connection.table(&table)?.get(cells.get(&row)?).await? {
            Some(row) => print(&row, output)?,
            None => {
                let message = format!("table {table} has no row {row}, or none of these cells in it");
                return Err(Failure::new(Status::NoSuchRow, message));
            }
        },
        Command::Scan { table, rows, raw } => {
            let scan = if raw { rows.scan()?.raw() } else { rows.scan()? };
            let scan = if output.json { scan } else { scan.batch(CELLS_AT_ONCE) };
            let mut scanner = connection.table(&table)?.scan(scan).await?;
            let printing = async {
                while let Some(row) = scanner.try_next().await? {
                    print(&row, output)?;
                }
                Outcome::Ok(())
            };
            let outcome = printing.await;
            scanner.close().await;
            outcome?;
        }
        Command::Count { table, rows } => {
            // A filter of the user's may have to see every cell.
            let least = if rows.cells.filter.is_some() {
                "KeyOnlyFilter()"
            } else {
                "FirstKeyOnlyFilter() AND KeyOnlyFilter()"
            };
            let scan = rows.scan()?.filter(Filter::parse(least)?).batch(CELLS_AT_ONCE).cache_blocks(false);
            let (mut scanner, mut count) = (connection.table(&table)?.scan(scan).await?, 0);
            let progress = transfer::progress(None, "{spinner} {human_pos} rows");
            while let Some(row) = scanner.try_next().await? {
                count += u64::from(!row.goes_on());
                progress.set_position(count);
            }
            scanner.close().await;
            output.line(&json!({ "rows": count }), count)?;
        }
    }
    Ok(())
}

fn parts(column: &Escaped) -> Outcome<(&[u8], &[u8])> {
    Ok(column.as_column().ok_or_else(|| format!("{column} is not FAMILY:QUALIFIER"))?)
}

fn print(row: &Row, Output { json, stream }: &mut Output) -> io::Result<()> {
    if *json {
        return write_json_cells(row.key(), row.cells(), stream);
    }
    row.cells().iter().try_for_each(|cell| {
        let [row, family, qualifier, value] = [cell.row(), cell.family(), cell.qualifier(), cell.value()].map(Escaped);
        write!(stream, "{row}\t{family}:{qualifier}\t{}\t{value}", cell.timestamp())?;
        match marker(cell) {
            Some(marker) => writeln!(stream, "\t{marker}"),
            None => writeln!(stream),
        }
    })
}

pub fn write_json_cells(row: &[u8], cells: &[Cell], out: &mut impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        row: Escaped<&'a [u8]>,
        cells: Vec<Shown<'a>>,
    }
    #[derive(Serialize)]
    struct Shown<'a> {
        family: Escaped<&'a [u8]>,
        qualifier: Escaped<&'a [u8]>,
        timestamp: i64,
        value: Escaped<&'a [u8]>,
        #[serde(skip_serializing_if = "Option::is_none")]
        marker: Option<&'static str>,
    }
    let cells = cells.iter().map(|cell| {
        let [family, qualifier, value] = [cell.family(), cell.qualifier(), cell.value()].map(Escaped);
        Shown { family, qualifier, timestamp: cell.timestamp(), value, marker: marker(cell) }
    });
    write_json(&Line { row: Escaped(row), cells: cells.collect() }, out)
}

fn marker(cell: &Cell) -> Option<&'static str> {
    match cell.kind() {
        CellKind::DeleteVersion => Some("DeleteVersion"),
        CellKind::DeleteColumn => Some("DeleteColumn"),
        CellKind::DeleteFamilyVersion => Some("DeleteFamilyVersion"),
        CellKind::DeleteFamily => Some("DeleteFamily"),
        _ => None,
    }
}
