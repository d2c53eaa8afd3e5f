//! `howdah table import`. One thread reads and parses while the last batch is being written.

mod batches;
mod delimited;
mod json;
mod key;
mod lines;
mod record;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use howdah::table::{Connection, ErrorKind, Table};
use indicatif::ProgressBar;
use serde_json::json;
use tokio::sync::mpsc;

use super::transfer::{self, Format, Interruption, counted, is_standard_stream};
use super::{Failure, Outcome, Output, Status};
use batches::{Batch, Batcher};
use delimited::Delimited;
use json::Json;
use lines::Lines;
use record::Target;

const BUFFER_BYTES: usize = 256 << 10;
const HELP: &str = "Examples:
  howdah table import users backup.jsonl
  howdah table import users people.csv --key email --family info
  gunzip -c log.tsv.gz | howdah table import events - --columns id,raw:time,raw:text

It reads what `howdah table export` writes, and ordinary files with one row on each line. There the header names the
columns, and an empty field writes nothing. The row key is --key, or the one column that is called row, key or id.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Flags {
    table: String,
    /// A file in UTF-8, or - for standard input
    file: PathBuf,
    /// The family of the columns whose names have none [default: the table's only one]
    #[arg(long)]
    family: Option<String>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
struct Reading {
    /// [default: by the file's extension, or csv]
    #[arg(long)]
    format: Option<Format>,
    /// The column or JSON field that holds the row key [default: the one called row, key or id]
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// The names of the columns, for a file without a header
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// The character between fields, or "tab" [default: the comma, semicolon, tab or bar of the first line]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delimiter: Option<char>,
    /// Take quotes for plain text
    #[arg(long)]
    no_quotes: bool,
    /// Take the spaces off both ends of each field
    #[arg(long)]
    trim: bool,
    /// Read \xNN as one byte, as is always done in an export
    #[arg(long)]
    escapes: bool,
    /// Pass over so many lines first, such as a title
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip_lines: u64,
    /// Report each bad line and go on, instead of stopping at the first
    #[arg(long)]
    skip_bad: bool,
}

fn parse_delimiter(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | r"\t" => Ok('\t'),
        _ => text.parse().ok().filter(|it| !matches!(it, '"' | '\r' | '\n')).ok_or("expected one character, or tab"),
    }
}

/// What is wrong with a line.
struct LineError {
    line: u64,
    cause: String,
    /// Whether the lines after it cannot be read.
    is_fatal: bool,
}

impl LineError {
    fn new(line: u64, cause: impl ToString) -> Self {
        Self { line, cause: cause.to_string(), is_fatal: false }
    }

    fn fatal(line: u64, cause: impl ToString) -> Self {
        Self { is_fatal: true, ..Self::new(line, cause) }
    }
}

/// What the reading thread sends. `Ok(None)` is the end of the file.
type Parsed = Result<Option<Batch>, LineError>;

pub async fn run(flags: Flags, connection: &Connection, output: &mut Output) -> Outcome {
    let Flags { table, file, family, mut reading } = flags;
    reading.format = reading.format.or(Format::of(&file));
    let has_text_flags =
        reading.delimiter.is_some() || !reading.columns.is_empty() || reading.no_quotes || reading.trim;
    if reading.format == Some(Format::Jsonl) && has_text_flags {
        return Err("--columns, --delimiter, --no-quotes and --trim are for CSV and TSV".into());
    }
    let name = if is_standard_stream(&file) { "standard input".into() } else { file.display().to_string() };
    let (input, length): (Box<dyn Read + Send>, _) = match is_standard_stream(&file) {
        true => (Box::new(io::stdin()), None),
        false => {
            let input = File::open(&file).map_err(|error| Failure::from(error).at(&name))?;
            let length = input.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
            (Box::new(input), length)
        }
    };
    let target = Target { table: connection.admin().describe(&table).await?, family };
    target.family.iter().try_for_each(|family| target.column(family.as_bytes(), b"").map(drop))?;
    let template = if length.is_some() { "{wide_bar} {percent}% {msg}, {eta} left" } else { "{spinner} {bytes} {msg}" };
    let (table, progress, skips_bad) =
        (connection.table(&table)?, transfer::progress(length, template), reading.skip_bad);
    let (input, (sender, parsed)) =
        (BufReader::with_capacity(BUFFER_BYTES, progress.wrap_read(input)), mpsc::channel(1));
    std::thread::spawn(move || {
        let mut batcher = Batcher::default();
        let send = |parsed| sender.blocking_send(parsed).is_ok();
        let outcome = parse(Lines::new(input), &reading, &target, &mut batcher, |batch| send(Ok(Some(batch))));
        _ = send(Ok(Some(batcher.take()))) && send(outcome.map(|()| None));
    });
    let mut import = Import { table, name, progress, skips_bad, lines: 0, cells: 0, bad_lines: 0, empty_rows: 0 };
    let outcome = import.write_all(parsed).await;
    import.progress.finish_and_clear();
    // That nobody reads the report does not change how the import went.
    outcome.and(import.report(output))
}

/// Stops early if `send` says that nobody listens.
fn parse(
    mut lines: Lines<impl BufRead>,
    reading: &Reading,
    target: &Target,
    batcher: &mut Batcher,
    send: impl Fn(Batch) -> bool,
) -> Result<(), LineError> {
    while lines.number < reading.skip_lines && lines.next()?.is_some() {}
    let mut delimited = match reading.format {
        Some(Format::Jsonl) => None,
        _ => Some(
            Delimited::begin(&mut lines, reading, target)?.ok_or_else(|| LineError::fatal(1, "the file is empty"))?,
        ),
    };
    let mut json = Json::default();
    loop {
        let next = match &mut delimited {
            Some(delimited) => delimited.next(&mut lines, target),
            None => (lines.next_filled()?.map(|line| json.record(lines.number, &line, reading, target)).transpose())
                .map_err(|cause| LineError::new(lines.number, cause)),
        };
        if !batcher.has_room_for(next.as_ref().ok().and_then(Option::as_ref)) && !send(batcher.take()) {
            return Ok(());
        }
        match next {
            Ok(Some(record)) => batcher.add(record),
            Ok(None) => return Ok(()),
            Err(flaw) if reading.skip_bad && !flaw.is_fatal => batcher.skip(flaw),
            Err(flaw) => return Err(flaw),
        }
    }
}

struct Import {
    table: Table,
    /// Of the file.
    name: String,
    progress: ProgressBar,
    skips_bad: bool,
    /// Those that were written. Several may have one key, so the rows may be fewer.
    lines: u64,
    cells: u64,
    bad_lines: u64,
    empty_rows: u64,
}

impl Import {
    async fn write_all(&mut self, mut parsed: mpsc::Receiver<Parsed>) -> Outcome {
        let (mut interruption, mut last_line) = (Interruption::catch()?, 0);
        loop {
            let next = tokio::select! {
                biased;
                () = interruption.wait() => {
                    return Err(Failure::interrupted().and(format!("Nothing after line {last_line} was written.")));
                }
                next = parsed.recv() => next.ok_or("the file's reader has stopped")?,
            };
            match next {
                Ok(Some(batch)) => {
                    last_line = last_line.max(batch.last_line);
                    self.write(batch).await?;
                }
                Ok(None) if self.bad_lines == 0 => return Ok(()),
                Ok(None) => {
                    let message = format!("{}: skipped {}", self.name, counted(self.bad_lines, "bad line"));
                    return Err(Failure::new(Status::LinesSkipped, message));
                }
                Err(LineError { line, cause, is_fatal }) => {
                    let skip = if is_fatal { "" } else { ", or give --skip-bad" };
                    let advice = format!("Nothing from this line on was written. Mend it and import again{skip}.");
                    return Err(Failure::from(cause).at(self.place(line)).and(advice));
                }
            }
        }
    }

    async fn write(&mut self, Batch { puts, sources, mut flaws, empty_rows, last_line }: Batch) -> Outcome {
        let (mut failure, mut unwritten) = (None, 0);
        for (outcome, source) in self.table.batch(puts).await.into_iter().zip(sources) {
            match outcome {
                Ok(_) => {
                    self.lines += source.lines;
                    self.cells += source.cells;
                }
                Err(error) if self.skips_bad && error.kind() == ErrorKind::InvalidInput => {
                    flaws.push(LineError::new(source.first_line, error));
                }
                Err(error) => {
                    unwritten += source.lines;
                    failure.get_or_insert_with(|| Failure::from(error).at(self.place(source.first_line)));
                }
            }
        }
        flaws.sort_by_key(|flaw| flaw.line);
        for LineError { line, cause, .. } in &flaws {
            self.progress.suspend(|| eprintln!("howdah: {}: {cause}", self.place(*line)));
        }
        self.bad_lines += flaws.len() as u64;
        self.empty_rows += empty_rows;
        self.progress.set_message(counted(self.lines, "line"));
        let Some(failure) = failure else { return Ok(()) };
        let fate = if failure.status == Status::Unavailable { "may not have been" } else { "could not be" };
        let lines = counted(unwritten, "line");
        Err(failure.and(format!("From this line to line {last_line}, {lines} {fate} written. Nothing later was.")))
    }

    fn place(&self, line: u64) -> String {
        format!("{}, line {line}", self.name)
    }

    fn report(&self, output: &mut Output) -> Outcome {
        let Self { lines, cells, bad_lines, empty_rows, .. } = *self;
        let summary = json!({ "lines": lines, "cells": cells, "bad_lines": bad_lines, "empty_rows": empty_rows });
        let empty = match empty_rows {
            0 => String::new(),
            lines => format!(" Left out {} with a key and no value.", counted(lines, "line")),
        };
        let (lines, cells) = (counted(lines, "line"), counted(cells, "cell"));
        Ok(output.line(&summary, format!("Wrote {lines} ({cells}) to table {}.{empty}", self.table.name()))?)
    }
}
