//! Encodes a [`Listing`](super::Listing) as its entries come. Neighbours mostly have one owner, mode and layout, and
//! protobuf takes fields in any order, so those are encoded once and copied.

use prost::encoding::{WireType, encode_key, encode_varint, int32, message, string, uint32, uint64};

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
        uint64::encode(3, &entry.length, out);
        uint64::encode(7, &entry.modification_time, out);
        uint64::encode(8, &entry.access_time, out);
        entry.locations.iter().for_each(|locations| message::encode(12, locations, out));
        uint64::encode(13, &entry.file_id, out);
        int32::encode(14, &entry.children, out);
        put_bytes(1, out, &mut self.listing);
    }

    pub fn finish(mut self, remaining: u32) -> PackedListingReply {
        uint32::encode(2, &remaining, &mut self.listing);
        PackedListingReply { listing: Some(self.listing.into()) }
    }
}

#[inline]
fn put_bytes(field: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}
