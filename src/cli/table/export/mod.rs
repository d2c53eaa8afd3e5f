//! `howdah table export`.

mod partial;
mod writer;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use howdah::table::{Connection, ErrorKind, ResultScanner, Scan, Table};
use serde::Serialize;
use serde_json::json;

use super::selection::Rows;
use super::transfer::{self, Counts, Format, Interruption, is_standard_stream};
use super::{Failure, Outcome, Output, Status};
use partial::{Checkpoint, Partial};
use writer::{Layout, Writer};

const CHECKPOINT_PERIOD: Duration = Duration::from_secs(1);
/// A wide row is written as it comes, so many cells at a time.
const CELLS_AT_ONCE: u32 = 1000;
const HELP: &str = "Examples:
  howdah table export users backup.jsonl
  howdah table export users backup.jsonl --resume
  howdah table export users people.csv info:name info:born --wide
  howdah table export users - --format tsv --prefix a | gzip > a.tsv.gz

By default every version of every cell is written with its timestamp, so that an import gives the same cells.
The file gets its name only when it is whole.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Flags {
    table: String,
    /// The new file, or - for standard output
    #[arg(default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    content: Content,
    /// Carry on an interrupted export at its snapshot; give the other arguments as they were
    #[arg(long)]
    resume: bool,
    /// Replace the file, and any interrupted export to it
    #[arg(short, long)]
    force: bool,
}

/// What an export that is resumed has to agree on.
#[derive(clap::Args, Serialize)]
struct Content {
    #[command(flatten)]
    rows: Rows,
    /// [default: by the file's extension, or csv]
    #[arg(long)]
    format: Option<Format>,
    /// One line a row, with the newest value of each named column, as a spreadsheet has it
    #[arg(long, requires = "columns", conflicts_with = "versions")]
    wide: bool,
}

impl Content {
    fn layout(&self) -> Outcome<Layout> {
        let columns = &self.rows.cells.columns;
        match (self.format, self.wide) {
            (Some(Format::Jsonl), true) => Err("--wide is for CSV and TSV".into()),
            (Some(Format::Jsonl), false) => Ok(Layout::Json),
            (format, false) => Ok(Layout::Cells { tabs: format == Some(Format::Tsv) }),
            (format, true) => match columns.iter().find(|column| column.as_column().is_none()) {
                Some(family) => Err(format!("--wide needs columns as FAMILY:QUALIFIER, and {family} is none").into()),
                None => Ok(Layout::Wide { tabs: format == Some(Format::Tsv), columns: columns.clone() }),
            },
        }
    }

    fn scan(&self) -> Outcome<Scan> {
        let scan = self.rows.scan()?.cache_blocks(false);
        Ok(if self.wide {
            scan
        } else {
            scan.versions(self.rows.cells.versions.unwrap_or(u32::MAX)).batch(CELLS_AT_ONCE)
        })
    }
}

pub async fn run(mut flags: Flags, connection: &Connection, output: &mut Output) -> Outcome {
    let implied = Format::of(&flags.file).or((output.json && is_standard_stream(&flags.file)).then_some(Format::Jsonl));
    flags.content.format = flags.content.format.or(implied).or(Some(Format::Csv));
    let (table, file) = (connection.table(&flags.table)?, &flags.file);
    if !is_standard_stream(file) && file.is_file() && !flags.force && !flags.resume {
        return Err(format!("{} exists: give --force to replace it", file.display()).into());
    }
    // A pipe, a device or a link is written to, and never replaced.
    let is_stream = is_standard_stream(file) || file.symlink_metadata().is_ok_and(|it| !it.is_file());
    if is_stream && flags.resume {
        return Err("only an export to a plain file can be resumed".into());
    }
    if is_stream {
        return match is_standard_stream(file) {
            true => to_stream(&flags.content, &table, &mut output.stream).await,
            false => {
                let stream = File::create(file).map_err(|error| Failure::from(error).at(file.display()))?;
                to_stream(&flags.content, &table, stream).await
            }
        };
    }
    let (tally, is_snapshot) = to_file(&flags, &table).await?;
    let summary = json!({ "rows": tally.rows, "cells": tally.cells, "snapshot": is_snapshot });
    let caveat = if is_snapshot { "" } else { ", which are not one snapshot," };
    Ok(output.line(&summary, format!("Exported {tally}{caveat} to {}.", file.display()))?)
}

async fn to_stream(content: &Content, table: &Table, stream: impl Write) -> Outcome {
    let mut writer = Writer::new(content.layout()?, stream, Counts::default());
    let mut scanner = table.scan(content.scan()?).await?;
    let copying = async {
        writer.header()?;
        while let Some(row) = scanner.try_next().await? {
            writer.write(&row)?;
        }
        Outcome::Ok(writer.flush()?)
    };
    let outcome = copying.await;
    scanner.close().await;
    outcome.map_err(|failure| failure.and("The export is not whole."))
}

/// Also says whether the rows are one snapshot.
async fn to_file(flags: &Flags, table: &Table) -> Outcome<(Counts, bool)> {
    let Flags { file, content, resume, force, .. } = flags;
    let (layout, scan, request) = (content.layout()?, content.scan()?, json!(content));
    let in_file = |error: io::Error| Failure::new(Status::Failed, error).at(file.display());
    let (mut scanner, partial, tally) = if *resume {
        let (partial, checkpoint) = Partial::reopen(file, &request)?;
        (table.resume(&checkpoint.token).await.map_err(or_begin_again)?, partial, checkpoint.tally)
    } else {
        Partial::check_none(file, *force)?;
        (table.scan(scan.resumable()).await?, Partial::create(file)?, Counts::default())
    };
    let mut writer = Writer::new(layout, partial.file(), tally);
    let save = |scanner: &ResultScanner, writer: &mut Writer<&File>| {
        writer.flush().map_err(in_file)?;
        let checkpoint =
            Checkpoint { request: request.clone(), token: scanner.token()?, tally: writer.tally, bytes: 0 };
        partial.save(checkpoint).map_err(in_file)
    };
    if !resume {
        writer.header().map_err(in_file)?;
        save(&scanner, &mut writer)?;
    }
    let mut interruption = Interruption::catch()?;
    let progress = transfer::progress(None, "{spinner} {human_pos} rows in {elapsed}").with_position(tally.rows);
    let again = format!("Run the command again with --resume to carry on; {} is kept for that.", partial.name());
    let mut saved_at = Instant::now();
    loop {
        let next = tokio::select! {
            biased;
            () = interruption.wait() => Err(Failure::interrupted()),
            next = scanner.try_next() => match next {
                Err(error) if error.kind() == ErrorKind::SnapshotExpired => return Err(or_begin_again(error)),
                next => next.map_err(Failure::from),
            },
        };
        match next {
            Ok(Some(row)) => writer.write(&row).map_err(|error| in_file(error).and(&again))?,
            Ok(None) => break,
            Err(failure) => {
                save(&scanner, &mut writer).map_err(|failure| failure.and(&again))?;
                return Err(failure.and(format!("Exported {} so far. {again}", writer.tally)));
            }
        }
        progress.set_position(writer.tally.rows);
        if saved_at.elapsed() >= CHECKPOINT_PERIOD {
            save(&scanner, &mut writer).map_err(|failure| failure.and(&again))?;
            saved_at = Instant::now();
        }
    }
    writer.flush().and_then(|()| partial.finish()).map_err(|error| in_file(error).and(&again))?;
    let is_snapshot = scanner.read_point().is_some() || writer.tally.rows == 0;
    scanner.close().await;
    Ok((writer.tally, is_snapshot))
}

fn or_begin_again(error: howdah::table::Error) -> Failure {
    match error.kind() {
        ErrorKind::SnapshotExpired => Failure::from(error).and("Begin again with --force, and without --resume."),
        _ => error.into(),
    }
}
