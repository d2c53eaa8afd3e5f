//! What a region consists of, as it is stored: a [`Manifest`] in a [`MANIFEST_ENVELOPE`].

use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use howdah_protocol::envelope::EnvelopeError;
use howdah_protocol::hbase;
use howdah_table_model::{MANIFEST_ENVELOPE, RegionInfo};
use prost::Message;

use super::eras::{Era, Eras};
use crate::clock::Sequence;
use crate::store::{ListedFile, RowRange};

#[derive(Clone, PartialEq, Message)]
pub struct Manifest {
    /// Its owner closed the region: no log has anything to add, and every pin is counted in `eras`.
    #[prost(bool, tag = 1)]
    pub closed: bool,
    /// The first instant of the table.
    #[prost(uint64, tag = 2)]
    pub born: u64,
    /// After every sequence id and read point that the region had given out.
    #[prost(uint64, tag = 3)]
    pub clock: u64,
    /// The files hold every write up to here.
    #[prost(uint64, tag = 4)]
    pub flushed_through: u64,
    #[prost(message, repeated, tag = 5)]
    pub families: Vec<FamilyEntry>,
    #[prost(message, required, tag = 6)]
    pub eras: ErasEntry,
    /// One set, or one for each parent.
    #[prost(bytes = "bytes", repeated, tag = 7)]
    pub nonces: Vec<Bytes>,
    /// The files of unfinished bulk loads, which the next owner gives back.
    #[prost(message, repeated, tag = 8)]
    pub bulk_loads: Vec<BulkLoadMove>,
    #[prost(uint64, tag = 9)]
    pub major_compaction_millis: u64,
    /// The name of its owner's log directory. Without one, the owner made no marks.
    #[prost(string, tag = 10)]
    pub log: String,
    /// These two are for a Master that has lost its record.
    #[prost(message, optional, tag = 11)]
    pub region: Option<hbase::RegionInfo>,
    #[prost(message, optional, tag = 12)]
    pub schema: Option<hbase::TableSchema>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FamilyEntry {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, repeated, tag = 2)]
    pub files: Vec<FileEntry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FileEntry {
    /// The encoded name of the parent in whose directory it lies, or the path of a [link](super::links). Empty for the
    /// region's own.
    #[prost(string, tag = 1)]
    pub reference: String,
    #[prost(string, tag = 2)]
    pub name: String,
    /// Only the rows from here and before `stop_row` count.
    #[prost(bytes = "bytes", tag = 3)]
    pub start_row: Bytes,
    #[prost(bytes = "bytes", optional, tag = 4)]
    pub stop_row: Option<Bytes>,
    /// The read points from here and before `seen_until` see it.
    #[prost(uint64, tag = 5)]
    pub seen_from: u64,
    #[prost(uint64, tag = 6)]
    pub seen_until: u64,
    /// No cell has a later sequence id.
    #[prost(uint64, tag = 7)]
    pub newest: u64,
    /// It was bulk-loaded, and every cell has the sequence id `newest`.
    #[prost(bool, tag = 8)]
    pub loaded: bool,
    /// A compaction of all the family's files wrote it.
    #[prost(bool, tag = 9)]
    pub major: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ErasEntry {
    #[prost(message, repeated, tag = 1)]
    past: Vec<EraEntry>,
    #[prost(message, required, tag = 2)]
    current: EraEntry,
    #[prost(uint64, tag = 3)]
    keep_all_millis: u64,
}

/// The time that it is kept for counts from the next open, so no two clocks are compared.
#[derive(Clone, PartialEq, Message)]
struct EraEntry {
    #[prost(uint64, tag = 1)]
    start: u64,
    #[prost(uint64, tag = 2)]
    end: u64,
    #[prost(uint64, tag = 3)]
    keep_millis: u64,
}

/// A file of a bulk load, on its way into the region.
#[derive(Clone, PartialEq, Message)]
pub struct BulkLoadMove {
    #[prost(string, tag = 1)]
    pub from: String,
    /// It is in at most one of these places.
    #[prost(string, repeated, tag = 2)]
    pub destinations: Vec<String>,
}

impl Manifest {
    /// Of a region of a new table.
    pub fn empty(born: Sequence, now: Instant) -> Self {
        let eras = ErasEntry::of(&Eras::starting_at(born, now), now, Duration::ZERO);
        Self { closed: true, born: born.0, clock: born.0, eras, ..Self::default() }
    }

    /// The manifest of `parent`, as a child with `rows` has it. No data is copied.
    pub fn for_child(mut self, parent: &RegionInfo, rows: &RowRange) -> Self {
        let rows = rows.clone().within(&RowRange::of_region(parent));
        for file in self.families.iter_mut().flat_map(|family| &mut family.files) {
            if file.reference.is_empty() {
                file.reference = parent.encoded_name().into();
            }
            RowRange { start: file.start_row, stop: file.stop_row } = file.rows().within(&rows);
        }
        Self { bulk_loads: Vec::new(), ..self }
    }

    /// Of the region that has the rows of both.
    pub fn merged(mut self, other: Self, now: Instant) -> Self {
        self.families.extend(other.families);
        self.nonces.extend(other.nonces);
        Self {
            born: self.born.min(other.born),
            clock: self.clock.max(other.clock),
            flushed_through: self.flushed_through.max(other.flushed_through),
            eras: ErasEntry::of(&self.eras.at(now).common(&other.eras.at(now)), now, Duration::ZERO),
            major_compaction_millis: self.major_compaction_millis.min(other.major_compaction_millis),
            ..self
        }
    }

    pub fn to_bytes(&self) -> Bytes {
        MANIFEST_ENVELOPE.seal(self)
    }

    /// Only `InvalidData` lets a salvage go on without the manifest, and one of another version may be sound.
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        MANIFEST_ENVELOPE.open(bytes).map_err(|error| match error {
            EnvelopeError::OtherVersion { .. } => io::Error::other(error),
            _ => io::Error::new(io::ErrorKind::InvalidData, error),
        })
    }
}

impl FileEntry {
    pub fn of(listed: &ListedFile) -> Self {
        Self {
            reference: listed.reference.clone().unwrap_or_default(),
            name: listed.name.clone(),
            start_row: listed.file.rows.start.clone(),
            stop_row: listed.file.rows.stop.clone(),
            seen_from: listed.seen.start.0,
            seen_until: listed.seen.end.0,
            newest: listed.newest.0,
            loaded: listed.file.sequence.is_some(),
            major: listed.major,
        }
    }

    /// Of a file that the region has just written.
    pub fn own(name: String, seen: std::ops::Range<Sequence>, newest: Sequence) -> Self {
        Self { name, seen_from: seen.start.0, seen_until: seen.end.0, newest: newest.0, ..Self::default() }
    }

    pub fn rows(&self) -> RowRange {
        RowRange { start: self.start_row.clone(), stop: self.stop_row.clone() }
    }
}

impl ErasEntry {
    /// An era that has a holder is to be kept for `if_held`.
    pub fn of(eras: &Eras, now: Instant, if_held: Duration) -> Self {
        let millis = |(holders, until): (usize, Instant)| {
            let held_for = if holders > 0 { if_held } else { Duration::ZERO };
            until.saturating_duration_since(now).max(held_for).as_micros().div_ceil(1000) as u64
        };
        let entry = |era: &Era| EraEntry {
            start: era.points.start.0,
            end: era.points.end.0,
            keep_millis: millis((era.holders, era.kept_until)),
        };
        Self {
            past: eras.past().iter().map(entry).collect(),
            current: entry(eras.current()),
            keep_all_millis: millis(eras.future()),
        }
    }

    pub fn at(&self, now: Instant) -> Eras {
        let after = |millis| now.checked_add(Duration::from_millis(millis)).unwrap_or(now);
        let era = |entry: &EraEntry| Era {
            points: Sequence(entry.start)..Sequence(entry.end),
            holders: 0,
            kept_until: after(entry.keep_millis),
        };
        Eras::restored(self.past.iter().map(era).collect(), era(&self.current), after(self.keep_all_millis))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_or_flipped_bit_passes_and_a_newer_version_is_named() {
        let manifest = Manifest { clock: 7, nonces: vec!["nonces".into()], ..Manifest::default() };
        let bytes = manifest.to_bytes();
        assert_eq!(Manifest::parse(&bytes).unwrap(), manifest);
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.to_vec();
            flipped[bit / 8] ^= 1 << (bit % 8);
            let expected = if (8..12).contains(&(bit / 8)) { io::ErrorKind::Other } else { io::ErrorKind::InvalidData };
            assert_eq!(Manifest::parse(&flipped).unwrap_err().kind(), expected, "bit {bit}");
            assert_eq!(Manifest::parse(&bytes[..bit / 8]).unwrap_err().kind(), io::ErrorKind::InvalidData, "bit {bit}");
        }
        let error = Manifest::parse(b"HOWDAHRM\0\0\0\x02....").unwrap_err();
        assert_eq!(error.to_string(), "it has format version 2; this Howdah reads 1");
    }
}
