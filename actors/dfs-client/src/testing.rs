use bytes::Bytes;
use std::ops::Range;
/// Bytes that follow from their offsets.
pub fn contents(range: Range<usize>) -> Bytes {
    range.map(|offset| ((offset as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8).collect()
}
