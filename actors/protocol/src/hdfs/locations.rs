//! Encodes [`LocatedBlocks`]. prost measures a message again for each one around it, and these lie five deep.

use prost::encoding::{WireType, bool, encode_key, message, uint64};

use super::{LocatedBlocks, PackedLocationsReply};

const USUAL_BLOCK_BYTES: usize = 320;

impl From<&LocatedBlocks> for PackedLocationsReply {
    /// Leaves out the fields that only an Apache NameNode sets.
    fn from(located: &LocatedBlocks) -> Self {
        let (mut out, mut last_listed) = (Vec::with_capacity((located.blocks.len() + 1) * USUAL_BLOCK_BYTES), 0..0);
        uint64::encode(1, &located.file_length, &mut out);
        for block in &located.blocks {
            let after_key = out.len() + 1;
            message::encode(2, block, &mut out);
            last_listed = after_key..out.len();
        }
        bool::encode(3, &located.under_construction, &mut out);
        match located.last_block.as_deref() {
            Some(last) if located.blocks.last() == Some(last) => {
                encode_key(4, WireType::LengthDelimited, &mut out);
                out.extend_from_within(last_listed);
            }
            Some(last) => message::encode(4, last, &mut out),
            None => {}
        }
        bool::encode(5, &located.last_block_complete, &mut out);
        Self { locations: Some(out.into()) }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::hdfs::{GetBlockLocationsReply, LocatedBlock};

    #[test]
    fn packed_locations_have_the_bytes_of_plain_ones() {
        let block = |offset| LocatedBlock { offset, storage_ids: vec!["s".repeat(200)], ..LocatedBlock::default() };
        for (listed, last) in [(0, None), (0, Some(0)), (1, Some(0)), (2, Some(1)), (2, Some(7))] {
            let located = LocatedBlocks {
                file_length: 300,
                blocks: (0..listed).map(block).collect(),
                under_construction: true,
                last_block: last.map(block).map(Box::new),
                ..LocatedBlocks::default()
            };
            let packed = PackedLocationsReply::from(&located).encode_to_vec();
            assert_eq!(packed, GetBlockLocationsReply { locations: Some(located) }.encode_to_vec());
        }
    }
}
