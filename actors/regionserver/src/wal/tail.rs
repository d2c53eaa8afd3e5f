//! Reads a log from any record on, a stretch at a time, while it may still be written.
//!
//! Unlike a replay it cannot pass over damage, since nothing says which writes were hit.

use std::collections::BTreeMap;
use std::io;

use super::{LogName, Record, RecordReader};
use crate::files::Files;

const STRETCH_BYTES: u64 = 2 << 20;

/// Between two records. A file that has been closed ends where the next begins, whether or not that exists yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub file: u64,
    pub offset: u64,
}

/// What the log's writer shares with those who read behind it.
#[derive(Default)]
pub struct Tail {
    /// All before it is as durable as its writers asked.
    pub end: Position,
    /// No record after it has a route.
    pub routed_end: Position,
    /// For each reader, the first file that it still needs.
    pub kept_from: BTreeMap<u64, u64>,
}

pub struct Stretch {
    /// Each with where it starts.
    pub records: Vec<(Position, Record)>,
    pub next: Position,
    pub files_left: u32,
}

/// The start of the last files that have no gap in their numbers.
pub async fn last_run_start(files: &dyn Files, directory: &str) -> io::Result<Position> {
    let names = names(files, directory).await?;
    let run = names.chunk_by(|one, next| one.number + 1 == next.number).next_back();
    Ok(Position { file: run.map_or(0, |run| run[0].number), offset: 0 })
}

/// `end` is that of a live log, and lies after `from`. Of a dead server's log, there is `None` at its end.
pub async fn read_stretch(
    files: &dyn Files,
    directory: &str,
    from: Position,
    end: Option<Position>,
) -> io::Result<Option<Stretch>> {
    let mut names = names(files, directory).await?;
    names.retain(|name| name.number >= from.file);
    if names.is_empty() && from.offset == 0 && end.is_none() {
        return Ok(None);
    }
    let name = names.first().copied().filter(|name| name.number == from.file);
    let path = format!("{directory}/{}", name.unwrap_or(LogName { number: from.file, length: None }));
    let reading = async {
        let (name, input) = (name.ok_or_else(|| io::Error::other("it is missing"))?, files.open(&path).await?);
        let written = end.filter(|end| end.file == from.file).map(|end| end.offset);
        let length = written.or(name.length).unwrap_or(input.length());
        if input.length() < length {
            return Err(io::Error::other(format!("it is cut short at offset {} of {length}", input.length())));
        }
        let (mut reader, mut records, mut read_to) = (RecordReader::starting_at(from.offset), Vec::new(), from.offset);
        while records.is_empty() && read_to < length {
            let range = read_to..length.min(read_to + STRETCH_BYTES);
            read_to = range.end;
            reader.push(&input.read(range).await?);
            while let (offset, Some(record)) = (reader.offset(), reader.next_record().map_err(io::Error::other)?) {
                records.push((Position { offset, ..from }, record));
            }
        }
        // Only a dead server's last file can end in a record that nobody was told of.
        let is_last = end.is_none() && names.len() == 1;
        let next = match reader.torn_at() {
            _ if read_to < length || written.is_some() => Position { offset: reader.offset(), ..from },
            Some(offset) if !is_last => return Err(io::Error::other(format!("it is cut short at offset {offset}"))),
            _ => Position { file: from.file + 1, offset: 0 },
        };
        Ok(Some(Stretch { records, next, files_left: names.len() as u32 }))
    };
    reading.await.map_err(|error| io::Error::other(format!("cannot read the log {path:?}: {error}")))
}

async fn names(files: &dyn Files, directory: &str) -> io::Result<Vec<LogName>> {
    Ok(files.list(directory).await?.iter().filter_map(|name| LogName::parse(name)).collect())
}
