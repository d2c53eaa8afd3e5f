//! Encodes a [`Listing`](super::Listing) as its entries come. Neighbours mostly have one owner, mode and layout, and
//! protobuf takes fields in any order, so those are encoded once and copied.

use prost::encoding::{WireType, encode_varint, int32, message, string, uint32, uint64};

use super::{FileStatus, LocatedBlocks, PackedListingReply};

/// The fields of a [`FileStatus`] that are an entry's own.
pub struct Entry<'a> {
    pub name: &'a [u8],
    pub length: u64,
    pub modification_time: u64,
    pub access_time: u64,
    pub file_id: u64,
    pub children: i32,
    pub locations: Option<LocatedBlocks>,
}

pub struct ListingWriter {
    listing: Vec<u8>,
    /// The fields of the last entry. So many bytes at its start are shared.
    entry: Vec<u8>,
    shared_bytes: usize,
}

const USUAL_ENTRY_BYTES: usize = 96;

impl ListingWriter {
    pub fn with_room_for(entries: usize) -> Self {
        let entry = Vec::with_capacity(2 * USUAL_ENTRY_BYTES);
        Self { listing: Vec::with_capacity(entries * USUAL_ENTRY_BYTES), entry, shared_bytes: 0 }
    }

    /// The entries that follow take all their other fields from this.
    pub fn share(&mut self, status: &FileStatus) {
        let out = &mut self.entry;
        out.clear();
        int32::encode(1, &status.kind, out);
        message::encode(4, &status.permission, out);
        string::encode(5, &status.owner, out);
        string::encode(6, &status.group, out);
        uint32::encode(10, &status.replication(), out);
        uint64::encode(11, &status.block_size(), out);
        uint32::encode(16, &status.storage_policy(), out);
        uint32::encode(18, &status.flags(), out);
        self.shared_bytes = out.len();
    }

    pub fn add(&mut self, entry: &Entry<'_>) {
        let out = &mut self.entry;
        out.truncate(self.shared_bytes);
        put_bytes(2, entry.name, out);
        let Entry { length, modification_time, access_time, file_id, children, .. } = *entry;
        put_numbers([(3, length), (7, modification_time), (8, access_time), (13, file_id), (14, children as u64)], out);
        entry.locations.iter().for_each(|locations| message::encode(12, locations, out));
        put_bytes(1, out, &mut self.listing);
    }

    pub fn finish(mut self, remaining: u32) -> PackedListingReply {
        uint32::encode(2, &remaining, &mut self.listing);
        PackedListingReply { listing: Some(self.listing.into()) }
    }
}

/// For fields below 16. prost asks for room at each byte, which took a seventh of a listing's time.
#[inline]
fn put_numbers(fields: [(u8, u64); 5], out: &mut Vec<u8>) {
    let (mut bytes, mut end) = ([0; 64], 0);
    for (field, mut number) in fields {
        bytes[end] = field << 3;
        while number >= 0x80 {
            (bytes[end + 1], number, end) = (number as u8 | 0x80, number >> 7, end + 1);
        }
        (bytes[end + 1], end) = (number as u8, end + 2);
    }
    out.extend_from_slice(&bytes[..end]);
}

#[inline]
fn put_bytes(field: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(field << 3 | WireType::LengthDelimited as u8);
    match u8::try_from(bytes.len()) {
        Ok(length @ ..0x80) => out.push(length),
        _ => encode_varint(bytes.len() as u64, out),
    }
    out.extend_from_slice(bytes);
}
