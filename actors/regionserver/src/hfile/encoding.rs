//! Turns the block encodings of Apache's writer back into plain cells. Howdah writes none of them.
//!
//! ```text
//! ROW_INDEX_V1 = u16 id, plain cells, offsets of the rows, u32 size of the cells
//! the others   = u16 id, u32 size of the plain cells, cells that each say how they differ from the one before
//! ```
//!
//! `docs/internals/formats/hfile.md` has the layout of those cells.

use std::io;

use bytes::{Buf, BufMut, Bytes};

use super::block::check_size;
use super::cells::{Layout, put_vlong, take_vlong};
use super::{buffer_for, damaged, unsupported};

const PREFIX: u16 = 2;
const DIFF: u16 = 3;
const FAST_DIFF: u16 = 4;
const ROW_INDEX_V1: u16 = 7;

const TIMESTAMP_BYTES: usize = 8;
/// A key ends with its timestamp and its type.
const KEY_TAIL_BYTES: usize = TIMESTAMP_BYTES + 1;
const DICTIONARY_ENTRIES: usize = 127;
const NEW_TAG: u8 = 0xff;

/// Whether the encoding that a file's info names makes its data blocks encoded ones.
pub fn is_encoded(name: &[u8]) -> io::Result<bool> {
    match name {
        b"NONE" => Ok(false),
        b"PREFIX" | b"DIFF" | b"FAST_DIFF" | b"ROW_INDEX_V1" => Ok(true),
        other => Err(unsupported(&format!("the block encoding \"{}\"", other.escape_ascii()))),
    }
}

pub fn decode(payload: &[u8], layout: Layout, compressed_tags: bool) -> io::Result<Bytes> {
    let broken = || damaged("an encoded block does not add up");
    let (id, mut body) = payload.split_first_chunk().ok_or_else(broken)?;
    let take_cell = match u16::from_be_bytes(*id) {
        PREFIX => Decoder::take_prefix,
        DIFF => Decoder::take_diff,
        FAST_DIFF => Decoder::take_fast_diff,
        ROW_INDEX_V1 => {
            let cells = body.split_last_chunk().and_then(|(rest, size)| rest.get(..u32::from_be_bytes(*size) as usize));
            return cells.map(Bytes::copy_from_slice).ok_or_else(broken);
        }
        other => return Err(unsupported(&format!("the block encoding {other}"))),
    };
    let mut out = buffer_for(body.try_get_u32().map_err(|_| broken())? as usize);
    let mut decoder = Decoder { input: body, dictionary: compressed_tags.then(Vec::new), ..Decoder::default() };
    while !decoder.input.is_empty() {
        take_cell(&mut decoder).ok_or_else(broken)?;
        check_size(out.len() + decoder.key.len() + decoder.value.len())?;
        decoder.put_cell(layout, &mut out).ok_or_else(broken)?;
    }
    check_size(out.len())?;
    out.shrink_to_fit();
    Ok(out.into())
}

/// Holds the cell that was decoded last.
#[derive(Default)]
struct Decoder<'a> {
    input: &'a [u8],
    key: Vec<u8>,
    value: &'a [u8],
    /// With its length byte. DIFF and FAST_DIFF give it once a block.
    family: &'a [u8],
    /// Recent tags, each with the length of the input that was left when it was last used.
    dictionary: Option<Vec<(&'a [u8], usize)>>,
}

impl<'a> Decoder<'a> {
    fn take_prefix(&mut self) -> Option<()> {
        let (suffix_length, value_length, shared) = (self.number()?, self.number()?, self.number()?);
        self.keep(shared)?;
        self.extend_key_to(shared + suffix_length)?;
        self.value = self.bytes(value_length)?;
        Some(())
    }

    fn take_diff(&mut self) -> Option<()> {
        if self.key.is_empty() {
            self.family = self.bytes(1 + usize::from(*self.input.first()?))?;
        }
        let flags = self.byte()?;
        let [same_key_length, same_value_length, same_type, relative, negative] =
            [0, 1, 2, 3, 7].map(|bit| flags & 1 << bit != 0);
        let (last_timestamp, last_type) = self.key_tail();
        let (key_length, value_length) = self.lengths(same_key_length, same_value_length)?;
        self.take_column(key_length)?;
        let magnitude = self.input.try_get_uint_le(usize::from(flags >> 4 & 7) + 1).ok()? as i64;
        let number = if negative { magnitude.wrapping_neg() } else { magnitude };
        self.key.put_i64(if relative { i64::from_be_bytes(last_timestamp).wrapping_sub(number) } else { number });
        let kind = if same_type { last_type } else { self.byte()? };
        self.key.push(kind);
        self.value = self.bytes(value_length)?;
        Some(())
    }

    fn take_fast_diff(&mut self) -> Option<()> {
        let flags = self.byte()?;
        if self.key.is_empty() {
            // The first cell shares nothing, and looks like one of PREFIX.
            let input = self.input;
            self.take_prefix()?;
            let key = input.get(..input.len() - self.input.len() - self.value.len())?;
            let from_family = key.get(key.len().checked_sub(self.key.len())? + self.row_end()?..)?;
            self.family = from_family.get(..=usize::from(*from_family.first()?))?;
            return Some(());
        }
        let [same_key_length, same_value_length, same_type, same_value] = [3, 4, 5, 6].map(|bit| flags & 1 << bit != 0);
        let (last_timestamp, last_type) = self.key_tail();
        let (key_length, value_length) = self.lengths(same_key_length, same_value_length)?;
        self.take_column(key_length)?;
        self.key.put_slice(&last_timestamp[..usize::from(flags & 7)]);
        self.extend_key_to(key_length - 1)?;
        let kind = if same_type { last_type } else { self.byte()? };
        self.key.push(kind);
        if !same_value {
            self.value = self.bytes(value_length)?;
        }
        Some(())
    }

    fn lengths(&mut self, same_key_length: bool, same_value_length: bool) -> Option<(usize, usize)> {
        let key_length = if same_key_length { self.key.len() } else { self.number()? };
        Some((key_length, if same_value_length { self.value.len() } else { self.number()? }))
    }

    /// Makes the key up to its timestamp.
    fn take_column(&mut self, key_length: usize) -> Option<()> {
        let shared = self.number()?;
        let same_row = self.row_end().is_some_and(|row_end| shared >= row_end);
        self.keep(shared)?;
        if !same_row {
            self.extend_key_to(shared.max(2))?;
            self.extend_key_to(self.row_end()?)?;
            self.key.put_slice(self.family);
        }
        self.extend_key_to(key_length.checked_sub(KEY_TAIL_BYTES)?)
    }

    /// Writes the cell out, with the tags and the sequence id that follow it in the input.
    fn put_cell(&mut self, layout: Layout, out: &mut Vec<u8>) -> Option<()> {
        out.put_u32(self.key.len() as u32);
        out.put_u32(self.value.len() as u32);
        out.put_slice(&self.key);
        out.put_slice(self.value);
        if layout.tags {
            let length = self.number()?;
            out.put_u16(length.try_into().ok()?);
            let end = out.len() + length;
            if self.dictionary.is_none() {
                out.put_slice(self.bytes(length)?);
            }
            while out.len() < end {
                let tag = self.take_compressed_tag()?;
                (out.len() + 2 + tag.len() <= end).then_some(())?;
                out.put_u16(tag.len() as u16);
                out.put_slice(tag);
            }
        }
        if layout.sequences {
            put_vlong(take_vlong(&mut self.input)?, out);
        }
        Some(())
    }

    /// A tag in full, which takes the place of the least recently used one, or the number of such a place.
    fn take_compressed_tag(&mut self) -> Option<&'a [u8]> {
        let first = self.byte()?;
        if first != NEW_TAG {
            let place = u16::from_be_bytes([first, self.byte()?]);
            let (tag, used) = self.dictionary.as_mut()?.get_mut(usize::from(place))?;
            *used = self.input.len();
            return Some(tag);
        }
        let length = self.number()?;
        let entry = (self.bytes(length)?, self.input.len());
        match self.dictionary.as_mut()? {
            _ if length == 0 => {}
            entries if entries.len() < DICTIONARY_ENTRIES => entries.push(entry),
            entries => *entries.iter_mut().max_by_key(|(_, used)| *used)? = entry,
        }
        Some(entry.0)
    }

    fn row_end(&self) -> Option<usize> {
        self.key.first_chunk().map(|length| 2 + usize::from(u16::from_be_bytes(*length)))
    }

    fn key_tail(&self) -> ([u8; TIMESTAMP_BYTES], u8) {
        let [timestamp @ .., kind] = self.key.last_chunk::<KEY_TAIL_BYTES>().copied().unwrap_or_default();
        (timestamp, kind)
    }

    fn keep(&mut self, shared: usize) -> Option<()> {
        (shared <= self.key.len()).then(|| self.key.truncate(shared))
    }

    fn extend_key_to(&mut self, length: usize) -> Option<()> {
        let more = self.bytes(length.checked_sub(self.key.len())?)?;
        self.key.put_slice(more);
        Some(())
    }

    fn byte(&mut self) -> Option<u8> {
        self.input.split_off_first().copied()
    }

    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.input.split_off(..length)
    }

    fn number(&mut self) -> Option<usize> {
        prost::decode_length_delimiter(&mut self.input).ok().filter(|number| i32::try_from(*number).is_ok())
    }
}
