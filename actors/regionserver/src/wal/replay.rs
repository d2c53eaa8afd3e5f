//! Reads the records of a dead server's log directory, oldest first.
//!
//! A file is closed before the next is made, so only the last can end in a record that was cut short. Nobody was told
//! that such a record is safe. Anything else that is amiss is an error.

use std::io;

use super::Ceiling;
use super::record::{Record, RecordReader};
use crate::clock::Sequence;
use crate::files::{Files, Input};

const READ_BYTES: u64 = 4 << 20;

pub struct Replay<'a> {
    files: &'a dyn Files,
    paths: std::vec::IntoIter<String>,
    current: Option<LogFile>,
    ceiling: Sequence,
}

struct LogFile {
    path: String,
    input: Box<dyn Input>,
    read: u64,
    records: RecordReader,
}

impl<'a> Replay<'a> {
    pub async fn open(files: &'a dyn Files, directory: &str) -> io::Result<Self> {
        let names = files.list(directory).await?;
        let ceiling = names.iter().filter_map(|name| Ceiling::named(name)).max().unwrap_or_default();
        let logs = names.iter().filter(|name| Ceiling::named(name).is_none());
        let paths: Vec<_> = logs.map(|name| format!("{directory}/{name}")).collect();
        Ok(Self { files, paths: paths.into_iter(), current: None, ceiling })
    }

    /// After every read point that the server gave out.
    pub fn ceiling(&self) -> Sequence {
        self.ceiling
    }

    pub async fn next(&mut self) -> io::Result<Option<Record>> {
        loop {
            if let Some(file) = &mut self.current {
                let record = file.next(self.paths.len() == 0).await.map_err(|error| blame(&file.path, error))?;
                if record.is_some() {
                    return Ok(record);
                }
            }
            let Some(path) = self.paths.next() else { return Ok(None) };
            let input = self.files.open(&path).await.map_err(|error| blame(&path, error))?;
            self.current = Some(LogFile { path, input, read: 0, records: RecordReader::default() });
        }
    }
}

impl LogFile {
    async fn next(&mut self, is_last: bool) -> io::Result<Option<Record>> {
        loop {
            if let Some(record) = self.records.next_record().map_err(io::Error::other)? {
                return Ok(Some(record));
            }
            let end = self.input.length().min(self.read + READ_BYTES);
            if end == self.read {
                return match self.records.torn_at().filter(|_| !is_last) {
                    Some(offset) => Err(io::Error::other(format!("it is cut short at offset {offset}"))),
                    None => Ok(None),
                };
            }
            self.records.push(&self.input.read(self.read..end).await?);
            self.read = end;
        }
    }
}

fn blame(path: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot replay the log {path:?}: {error}"))
}
