//! Reads a dead server's log directory, oldest file first: the sound records, and the damage between them.
//!
//! A file is closed before the next is made, so only the last can end in a record that was cut short. Nobody was told
//! that such a record is safe. Anything else that is amiss is damage, and the regions judge whom it concerns.

use std::io;
use std::ops::Range;

use super::record::{LogError, Record, RecordReader};
use super::{LogName, ReadPointBound, RegionKey};
use crate::clock::Sequence;
use crate::files::{Files, Input};

const READ_BYTES: u64 = 4 << 20;
/// The file system has a checksum for each chunk, and refuses a whole read for one that is wrong.
const CHUNK_BYTES: u64 = 512;
/// A refused read is tried again in so many parts.
const PARTS: u64 = 16;
/// After so many refusals in a file, a refused read is given up whole.
const MAX_REFUSALS: u32 = 512;

pub enum Entry {
    Record(Record),
    Damage(Damage),
}

pub struct Damage {
    /// The one region that has lost a record. Otherwise any that wrote to the file may have.
    pub region: Option<RegionKey>,
    /// Its kind is `InvalidData` if the bytes are wrong, and another if they are only out of reach.
    pub cause: io::Error,
}

pub struct Replay<'a> {
    files: &'a dyn Files,
    directory: &'a str,
    names: std::vec::IntoIter<LogName>,
    current: Option<LogFile>,
    read_point_bound: Sequence,
}

struct LogFile {
    name: LogName,
    input: Box<dyn Input>,
    /// The next to be read is last.
    unread: Vec<Range<u64>>,
    refusals: u32,
    records: RecordReader,
}

impl<'a> Replay<'a> {
    pub async fn open(files: &'a dyn Files, directory: &'a str) -> io::Result<Self> {
        let entries = files.list(directory).await?;
        let read_point_bound = entries.iter().filter_map(|name| ReadPointBound::named(name)).max().unwrap_or_default();
        let names: Vec<_> = entries.iter().filter_map(|name| LogName::parse(name)).collect();
        Ok(Self { files, directory, names: names.into_iter(), current: None, read_point_bound })
    }

    /// After every read point that the server gave out.
    pub fn read_point_bound(&self) -> Sequence {
        self.read_point_bound
    }

    /// The files that have not been begun.
    pub fn remaining(&self) -> &[LogName] {
        self.names.as_slice()
    }

    pub fn skip_to(&mut self, file: u64) {
        while self.remaining().first().is_some_and(|name| name.number < file) {
            self.names.next();
        }
    }

    /// With the number of its file.
    pub async fn next(&mut self) -> Option<(u64, Entry)> {
        loop {
            let (name, outcome) = match &mut self.current {
                Some(file) => (file.name, file.next(self.names.len() == 0).await),
                None => {
                    let name = self.names.next()?;
                    match self.files.open(&self.path(name)).await {
                        Ok(input) => {
                            self.current = Some(LogFile::new(name, input));
                            continue;
                        }
                        Err(error) => (name, Err(error)),
                    }
                }
            };
            let (region, cause) = match outcome {
                Ok(Some(Entry::Record(record))) => return Some((name.number, Entry::Record(record))),
                Ok(Some(Entry::Damage(Damage { region, cause }))) => (region, cause),
                Ok(None) => {
                    self.current = None;
                    continue;
                }
                Err(error) => {
                    self.current = None;
                    (None, error)
                }
            };
            let cause = io::Error::new(cause.kind(), format!("cannot replay the log {:?}: {cause}", self.path(name)));
            return Some((name.number, Entry::Damage(Damage { region, cause })));
        }
    }

    fn path(&self, name: LogName) -> String {
        format!("{}/{name}", self.directory)
    }
}

impl LogFile {
    fn new(name: LogName, input: Box<dyn Input>) -> Self {
        let unread = pieces(0..input.length(), READ_BYTES).collect();
        Self { name, input, unread, refusals: 0, records: RecordReader::default() }
    }

    /// An error ends the file.
    async fn next(&mut self, is_last: bool) -> io::Result<Option<Entry>> {
        loop {
            match self.records.next_record() {
                Ok(Some(record)) => return Ok(Some(Entry::Record(record))),
                Ok(None) => {}
                Err(error @ LogError::OtherVersion(_)) => return Err(io::Error::other(error)),
                Err(error) => {
                    let cause = io::Error::new(io::ErrorKind::InvalidData, error);
                    return Ok(Some(Entry::Damage(Damage { region: self.records.pass_damage(), cause })));
                }
            }
            match self.unread.pop() {
                Some(range) => self.read(range).await?,
                None => return self.check_end(is_last).map(|()| None),
            }
        }
    }

    /// Zeros stand in for the chunks that are refused, so the records' own checksums show which of them are hit.
    async fn read(&mut self, range: Range<u64>) -> io::Result<()> {
        let length = range.end - range.start;
        match self.input.read(range.clone()).await {
            Ok(bytes) => self.records.push(&bytes),
            Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
            Err(_) => {
                self.refusals += 1;
                match length > CHUNK_BYTES && self.refusals < MAX_REFUSALS {
                    true => self.unread.extend(pieces(range, length.div_ceil(PARTS).next_multiple_of(CHUNK_BYTES))),
                    false => self.records.push(&vec![0; length as usize]),
                }
            }
        }
        Ok(())
    }

    fn check_end(&self, is_last: bool) -> io::Result<()> {
        let length = self.input.length();
        let cause = match (self.name.length, self.records.torn_at()) {
            (Some(closed_at), _) if length < closed_at => format!("it is cut short at offset {length} of {closed_at}"),
            (None, Some(offset)) if !is_last => format!("it is cut short at offset {offset}"),
            _ => return Ok(()),
        };
        Err(io::Error::new(io::ErrorKind::InvalidData, cause))
    }
}

/// The last comes first.
fn pieces(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let starts = (0..(range.end - range.start).div_ceil(size)).rev().map(move |index| range.start + index * size);
    starts.map(move |start| start..range.end.min(start + size))
}
