//! The bytes of a log file.
//!
//! ```text
//! file   = "HOWDAHWL", u32 version, records
//! record = 32 bytes of encoded region name, u64 sequence id, u32 length of the receipt, u32 length of the cells,
//!          u32 CRC32C of the receipt, u32 CRC32C of the cells, u32 CRC32C of the 56 bytes before it,
//!          the receipt of the write's nonce, the cells as a cell block with tags
//! ```
//!
//! A write that is to be replicated has a u32 length and a route before its receipt, which count as part of that. The
//! top bit of the receipt's length then is set. Version 1 has no routes, and is otherwise the same.
//!
//! A length is believed only once its checksum holds, so damage is never taken for a record that was cut short.

use std::borrow::Cow;

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::clock::Sequence;
use crate::crc32c;

const MAGIC: &[u8; 8] = b"HOWDAHWL";
const VERSION: u32 = 2;
const HAS_ROUTE: u32 = 1 << 31;
const FILE_HEADER_BYTES: usize = MAGIC.len() + 4;
const HEADER_BYTES: usize = size_of::<RegionKey>() + 8 + 2 * 4 + 3 * 4;

/// A region's encoded name.
pub type RegionKey = [u8; 32];

pub fn put_file_header(out: &mut impl BufMut) {
    out.put_slice(MAGIC);
    out.put_u32(VERSION);
}

/// One atomic write.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// Empty unless the write has a nonce.
    receipt: Bytes,
    cells: Bytes,
    checksum: u32,
}

impl Edit {
    /// The checksum is taken here so that the one actor that writes the log need not read the cells.
    pub fn new(cells: Bytes, receipt: Bytes) -> Self {
        Self { checksum: crc32c(&cells), receipt, cells }
    }

    pub fn cells(&self) -> &Bytes {
        &self.cells
    }

    pub fn receipt(&self) -> &[u8] {
        &self.receipt
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub region: RegionKey,
    pub sequence: Sequence,
    pub edit: Edit,
    /// What replication needs to know of it, or empty.
    pub route: Bytes,
}

impl Record {
    /// Appends all that precedes the cells.
    pub fn put_head(&self, out: &mut Vec<u8>) {
        let (start, Edit { receipt, cells, checksum }) = (out.len(), &self.edit);
        let (flag, receipt) = match self.route.len() as u32 {
            0 => (0, Cow::Borrowed(&receipt[..])),
            length => (HAS_ROUTE, [&length.to_be_bytes(), &self.route[..], receipt].concat().into()),
        };
        out.put_slice(&self.region);
        out.put_u64(self.sequence.0);
        out.put_u32(flag | receipt.len() as u32);
        out.put_u32(cells.len() as u32);
        out.put_u32(crc32c(&receipt));
        out.put_u32(*checksum);
        out.put_u32(crc32c(&out[start..]));
        out.put_slice(&receipt);
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    #[error("its header is damaged, or it is not a log of Howdah's")]
    NotALog,
    #[error("it has version {0}, and this Howdah reads only up to version {VERSION}")]
    OtherVersion(u32),
    #[error("the record at offset {0} fails its checksum")]
    Damaged(u64),
}

/// Finds the records in a file's bytes, however these are cut into pieces.
#[derive(Default)]
pub struct RecordReader {
    buffer: BytesMut,
    /// Of the buffer in the file.
    offset: u64,
    /// A header was damaged, and the next sound one has not been found yet.
    is_searching: bool,
}

struct Header {
    region: RegionKey,
    sequence: Sequence,
    has_route: bool,
    /// Of the receipt and of the cells.
    lengths: [usize; 2],
    checksums: [u32; 2],
}

impl Header {
    /// The one that `bytes` start with, if its checksum holds.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut fields, mut checksum) = bytes.get(..HEADER_BYTES)?.split_at(HEADER_BYTES - 4);
        (crc32c(fields) == checksum.get_u32()).then(|| Self {
            region: std::array::from_fn(|_| fields.get_u8()),
            sequence: Sequence(fields.get_u64()),
            has_route: fields[0] & 0x80 != 0,
            lengths: [fields.get_u32() & !HAS_ROUTE, fields.get_u32()].map(|length| length as usize),
            checksums: [(); 2].map(|()| fields.get_u32()),
        })
    }
}

impl RecordReader {
    /// For the bytes from the start of a record on, or of the file.
    pub fn starting_at(offset: u64) -> Self {
        Self { offset, ..Self::default() }
    }

    /// Of the first byte that no record has taken.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.put_slice(bytes);
    }

    /// The next record, if all of it has been pushed.
    pub fn next_record(&mut self) -> Result<Option<Record>, LogError> {
        if self.offset == 0 {
            let Some(header) = self.buffer.get(..FILE_HEADER_BYTES) else { return Ok(None) };
            match header.strip_prefix(MAGIC).ok_or(LogError::NotALog)?.get_u32() {
                1..=VERSION => self.take(FILE_HEADER_BYTES),
                other => return Err(LogError::OtherVersion(other)),
            }
        }
        while self.is_searching && self.buffer.len() >= HEADER_BYTES {
            let has_name = self.buffer[..size_of::<RegionKey>()].iter().all(u8::is_ascii_hexdigit);
            self.is_searching = !has_name || Header::parse(&self.buffer).is_none();
            self.take(self.is_searching.into());
        }
        let Some(rest) = self.buffer.get(HEADER_BYTES..) else { return Ok(None) };
        let Header { region, sequence, has_route, lengths, checksums } =
            Header::parse(&self.buffer).ok_or(LogError::Damaged(self.offset))?;
        let Some((receipt, rest)) = rest.split_at_checked(lengths[0]) else { return Ok(None) };
        let Some(cells) = rest.get(..lengths[1]) else { return Ok(None) };
        // A copy, or one small record in a memstore would keep alive a whole piece of the file.
        let mut edit = Edit::new(Bytes::copy_from_slice(cells), Bytes::copy_from_slice(receipt));
        let route_bytes = if has_route { edit.receipt.try_get_u32().map_or(usize::MAX, |it| it as usize) } else { 0 };
        if [crc32c(receipt), edit.checksum] != checksums || route_bytes > edit.receipt.len() {
            return Err(LogError::Damaged(self.offset));
        }
        let route = edit.receipt.split_to(route_bytes);
        self.take(HEADER_BYTES + receipt.len() + cells.len());
        Ok(Some(Record { region, sequence, edit, route }))
    }

    /// Goes on after an error. Gives the region if only one record is lost, and its header is sound.
    pub fn pass_damage(&mut self) -> Option<RegionKey> {
        let header = Header::parse(&self.buffer).filter(|_| self.offset > 0);
        self.is_searching = header.is_none();
        self.take(header.as_ref().map_or(1, |it| HEADER_BYTES + it.lengths[0] + it.lengths[1]));
        header.map(|header| header.region)
    }

    /// Where the bytes start that make no whole record, if there are any.
    pub fn torn_at(&self) -> Option<u64> {
        (!self.buffer.is_empty() && !self.is_searching).then_some(self.offset)
    }

    fn take(&mut self, length: usize) {
        self.buffer.advance(length);
        self.offset += length as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records_and_file() -> (Vec<Record>, Vec<u8>) {
        let record = |id, cells: &'static str, receipt: &'static str| Record {
            region: [b'0' + id as u8; 32],
            sequence: Sequence(id),
            edit: Edit::new(cells.into(), receipt.into()),
            route: if receipt.is_empty() { "" } else { "route" }.into(),
        };
        let records = vec![record(1, "first", ""), record(2, "second", "receipt")];
        let mut file = Vec::new();
        put_file_header(&mut file);
        for record in &records {
            record.put_head(&mut file);
            file.extend(record.edit.cells());
        }
        (records, file)
    }

    fn read(file: &[u8]) -> Result<(Vec<Record>, Option<u64>), LogError> {
        let (mut reader, mut records) = (RecordReader::default(), Vec::new());
        for piece in file.chunks(7) {
            reader.push(piece);
            while let Some(record) = reader.next_record()? {
                records.push(record);
            }
        }
        Ok((records, reader.torn_at()))
    }

    #[test]
    fn a_file_cut_anywhere_gives_its_whole_records_and_where_it_is_torn() {
        let (records, file) = records_and_file();
        let ends = [0, FILE_HEADER_BYTES, FILE_HEADER_BYTES + HEADER_BYTES + 5, file.len()];
        for length in 0..=file.len() {
            let last = ends.iter().rposition(|end| *end <= length).unwrap();
            let torn_at = (ends[last] < length).then_some(ends[last] as u64);
            assert_eq!(read(&file[..length]), Ok((records[..last.saturating_sub(1)].to_vec(), torn_at)));
        }
    }

    #[test]
    fn no_flipped_bit_passes_for_a_record_or_a_torn_tail() {
        let (_, file) = records_and_file();
        for bit in 0..file.len() * 8 {
            let mut flipped = file.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            let second = FILE_HEADER_BYTES + HEADER_BYTES + 5;
            let expected = match bit / 8 {
                ..8 => LogError::NotALog,
                8..FILE_HEADER_BYTES => LogError::OtherVersion((&flipped[8..]).get_u32()),
                at => LogError::Damaged(if at < second { FILE_HEADER_BYTES } else { second } as u64),
            };
            assert_eq!(read(&flipped), Err(expected), "bit {bit}");
        }
    }

    #[test]
    fn the_record_after_a_bad_byte_is_found_and_only_a_sound_header_names_the_loser() {
        let (records, file) = records_and_file();
        let cells = FILE_HEADER_BYTES + HEADER_BYTES..FILE_HEADER_BYTES + HEADER_BYTES + 5;
        for at in FILE_HEADER_BYTES..cells.end {
            let mut reader = RecordReader::default();
            reader.push(&[&file[..at], &[!file[at]], &file[at + 1..]].concat());
            assert_eq!(reader.next_record(), Err(LogError::Damaged(FILE_HEADER_BYTES as u64)));
            assert_eq!(reader.pass_damage(), cells.contains(&at).then_some(records[0].region));
            assert_eq!(reader.next_record(), Ok(Some(records[1].clone())));
        }
    }

    #[test]
    fn a_newer_version_is_refused() {
        assert_eq!(read(b"HOWDAHWL\0\0\0\x03"), Err(LogError::OtherVersion(3)));
    }
}
