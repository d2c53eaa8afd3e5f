//! CRC32C of four of Hadoop's usual chunks at once.
//!
//! The processor's instruction is at full speed only on several independent streams. A library has to cut one chunk into
//! such streams and join them again, which for 512 bytes can cost more than the sums. Chunks are independent already.

pub const LANES: usize = 4;
pub const CHUNK_BYTES: usize = 512;

pub type Group = [u8; LANES * CHUNK_BYTES];
pub type Sums = [[u8; 4]; LANES];

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "only so can an instruction be chosen at run time")]
pub fn routine() -> Option<fn(&Group) -> Sums> {
    #[target_feature(enable = "sse4.2")]
    fn sums(group: &Group) -> Sums {
        let (words, mut crcs) = (group.as_chunks().0, [u64::from(u32::MAX); LANES]);
        for word in 0..CHUNK_BYTES / 8 {
            for (lane, crc) in crcs.iter_mut().enumerate() {
                *crc = std::arch::x86_64::_mm_crc32_u64(*crc, u64::from_le_bytes(words[lane * CHUNK_BYTES / 8 + word]));
            }
        }
        crcs.map(|crc| (!crc as u32).to_be_bytes())
    }
    // SAFETY: the function is handed out only where the processor has the instruction.
    is_x86_feature_detected!("sse4.2").then_some(|group| unsafe { sums(group) })
}

#[cfg(not(target_arch = "x86_64"))]
pub fn routine() -> Option<fn(&Group) -> Sums> {
    None
}
