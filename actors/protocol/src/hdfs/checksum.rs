//! Chunk checksums. A block is cut into chunks of one size, and each has a big-endian CRC of 4 bytes. The last
//! chunk may be short; its CRC covers only the bytes that it has.

use bytes::BufMut;
use crc_fast::CrcAlgorithm;

use super::crc_lanes::{self, Group, Sums};
use super::transfer::MAX_PACKET_BYTES;
use super::{ChecksumSpec, ChecksumType, Malformed};

/// A checksum type and a chunk size that are known to be usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum {
    kind: ChecksumType,
    chunk_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("checksum mismatch in the chunk at byte {offset}")]
pub struct Mismatch {
    /// From the start of the data that was checked.
    pub offset: usize,
}

impl Checksum {
    /// Hadoop's default.
    pub const CRC32C: Self = Self { kind: ChecksumType::Crc32c, chunk_bytes: crc_lanes::CHUNK_BYTES as u32 };

    /// `kind` is a [`ChecksumType`]'s number, on the wire as on disk.
    pub fn new(kind: i32, chunk_bytes: u32) -> Result<Self, Malformed> {
        let kind = ChecksumType::try_from(kind).map_err(|_| Malformed(format!("unknown checksum type {kind}")))?;
        if chunk_bytes == 0 || chunk_bytes as usize > MAX_PACKET_BYTES {
            return Err(Malformed(format!("{chunk_bytes} bytes a checksum is not between 1 and {MAX_PACKET_BYTES}")));
        }
        Ok(Self { kind, chunk_bytes })
    }

    /// The same chunks, of type NULL.
    pub fn without_sums(self) -> Self {
        Self { kind: ChecksumType::Null, ..self }
    }

    pub fn kind(self) -> ChecksumType {
        self.kind
    }

    pub fn chunk_bytes(self) -> usize {
        self.chunk_bytes as usize
    }

    /// The size of one chunk's checksum.
    pub fn sum_bytes(self) -> usize {
        if self.kind == ChecksumType::Null { 0 } else { 4 }
    }

    /// The size of the checksums of `data_bytes` bytes.
    pub fn sums_length(self, data_bytes: u64) -> u64 {
        data_bytes.div_ceil(self.chunk_bytes.into()).saturating_mul(self.sum_bytes() as u64)
    }

    /// Where the chunk that holds `offset` starts.
    pub fn chunk_start(self, offset: u64) -> u64 {
        offset - offset % u64::from(self.chunk_bytes)
    }

    /// Appends the checksum of each chunk of `data` to `sums`.
    pub fn compute(self, data: &[u8], sums: &mut impl BufMut) {
        self.each_sum(data, self.lanes(), |sum| sums.put_slice(&sum));
    }

    /// A chunk without a checksum is a mismatch, and so is a checksum without a chunk.
    pub fn verify(self, data: &[u8], sums: &[u8]) -> Result<(), Mismatch> {
        let (stated, mut chunks, mut first_wrong) = (sums.as_chunks::<4>().0, 0, None);
        self.each_sum(data, self.lanes(), |sum| {
            if stated.get(chunks) != Some(&sum) {
                first_wrong.get_or_insert(chunks * self.chunk_bytes());
            }
            chunks += 1;
        });
        first_wrong
            .or((sums.len() > 4 * chunks).then_some(data.len()))
            .map_or(Ok(()), |offset| Err(Mismatch { offset }))
    }

    /// Unoptimised, they would be far slower than the library.
    fn lanes(self) -> Option<fn(&Group) -> Sums> {
        crc_lanes::routine().filter(|_| self == Self::CRC32C && !cfg!(debug_assertions))
    }

    fn each_sum(self, mut data: &[u8], lanes: Option<fn(&Group) -> Sums>, mut take: impl FnMut([u8; 4])) {
        if let Some(lanes) = lanes {
            let groups;
            (groups, data) = data.as_chunks();
            groups.iter().for_each(|group| lanes(group).into_iter().for_each(&mut take));
        }
        if let Some(algorithm) = self.algorithm() {
            data.chunks(self.chunk_bytes()).for_each(|chunk| take(crc(algorithm, chunk)));
        }
    }

    /// The checksums of the first byte of `chunk`, of its first two bytes, and so on. None for type NULL.
    pub fn of_each_prefix(self, chunk: &[u8]) -> Vec<[u8; 4]> {
        let Some(mut digest) = self.algorithm().map(crc_fast::Digest::new) else { return Vec::new() };
        let extend = |&byte| {
            digest.update(&[byte]);
            (digest.finalize() as u32).to_be_bytes()
        };
        chunk.iter().map(extend).collect()
    }

    /// None for type NULL.
    pub fn composer(self) -> Option<Composer> {
        let algorithm = self.algorithm()?;
        let shift = |bit: usize| crc_fast::checksum_combine(algorithm, 1_u64 << bit, 0, self.chunk_bytes.into()) as u32;
        Some(Composer { algorithm, shifts: std::array::from_fn(shift), crc: 0 })
    }

    fn algorithm(self) -> Option<CrcAlgorithm> {
        match self.kind {
            ChecksumType::Null => None,
            ChecksumType::Crc32 => Some(CrcAlgorithm::Crc32IsoHdlc),
            ChecksumType::Crc32c => Some(CrcAlgorithm::Crc32Iscsi),
        }
    }
}

/// Works out the CRC of a run of chunks from their checksums.
pub struct Composer {
    algorithm: CrcAlgorithm,
    /// What one more chunk makes of each bit of the CRC so far. The effect is linear.
    shifts: [u32; 32],
    crc: u32,
}

impl Composer {
    pub fn add_whole_chunks(&mut self, sums: &[u8]) {
        for &sum in sums.as_chunks().0 {
            let shifted = self.shifts.iter().enumerate().filter(|(bit, _)| self.crc >> bit & 1 == 1);
            self.crc = shifted.fold(u32::from_be_bytes(sum), |crc, (_, shift)| crc ^ shift);
        }
    }

    /// `rest` is the data after the last whole chunk.
    pub fn finish(self, rest: &[u8]) -> [u8; 4] {
        let last = crc_fast::checksum(self.algorithm, rest);
        (crc_fast::checksum_combine(self.algorithm, self.crc.into(), last, rest.len() as u64) as u32).to_be_bytes()
    }
}

fn crc(algorithm: CrcAlgorithm, chunk: &[u8]) -> [u8; 4] {
    (crc_fast::checksum(algorithm, chunk) as u32).to_be_bytes()
}

impl TryFrom<ChecksumSpec> for Checksum {
    type Error = Malformed;

    fn try_from(spec: ChecksumSpec) -> Result<Self, Malformed> {
        Self::new(spec.kind, spec.bytes_per_checksum)
    }
}

impl From<Checksum> for ChecksumSpec {
    fn from(checksum: Checksum) -> Self {
        Self { kind: checksum.kind.into(), bytes_per_checksum: checksum.chunk_bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sums(checksum: Checksum, data: &[u8]) -> Vec<u8> {
        let mut sums = Vec::new();
        checksum.compute(data, &mut sums);
        sums
    }

    #[test]
    fn each_type_gives_its_standard_check_value() {
        assert_eq!(sums(Checksum::CRC32C, b"123456789"), 0xE306_9283_u32.to_be_bytes());
        assert_eq!(sums(Checksum::new(1, 512).unwrap(), b"123456789"), 0xCBF4_3926_u32.to_be_bytes());
        assert_eq!(sums(Checksum { kind: ChecksumType::Null, chunk_bytes: 512 }, b"123456789"), []);
    }

    #[test]
    fn lanes_give_the_sums_of_the_library() {
        let data: Vec<u8> = (0..7000_u32).map(|place| (place.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
        for (start, length) in [(0, 0), (0, 2047), (0, 2048), (1, 2049), (3, 4096), (5, 6700)] {
            let [in_lanes, one_by_one] = [crc_lanes::routine(), None].map(|lanes| {
                let mut sums = Vec::new();
                Checksum::CRC32C.each_sum(&data[start..][..length], lanes, |sum| sums.push(sum));
                sums
            });
            assert_eq!((in_lanes.len(), in_lanes), (length.div_ceil(512), one_by_one));
        }
    }

    #[test]
    fn a_mismatch_names_its_chunk() {
        let mut data = vec![7; 1100];
        let good = sums(Checksum::CRC32C, &data);
        assert_eq!(Checksum::CRC32C.verify(&data, &good), Ok(()));
        assert_eq!(Checksum::CRC32C.verify(&data, &good[..8]), Err(Mismatch { offset: 1024 }));
        assert_eq!(Checksum::CRC32C.verify(&data[..1024], &good), Err(Mismatch { offset: 1024 }));
        data[600] ^= 1;
        assert_eq!(Checksum::CRC32C.verify(&data, &good), Err(Mismatch { offset: 512 }));
    }

    #[test]
    fn each_prefix_has_the_checksum_of_a_chunk_that_ends_there() {
        let expected = [&b"1"[..], b"12", b"123"].map(|prefix| sums(Checksum::CRC32C, prefix));
        assert_eq!(Checksum::CRC32C.of_each_prefix(b"123").concat(), expected.concat());
    }

    #[test]
    fn composed_checksums_are_the_crc_of_all_the_bytes() {
        for (kind, check_value) in [(1, 0xCBF4_3926_u32), (2, 0xE306_9283)] {
            for chunk_bytes in 1..=10 {
                let checksum = Checksum::new(kind, chunk_bytes).unwrap();
                let (whole, rest) = b"123456789".split_at(checksum.chunk_start(9) as usize);
                let mut composer = checksum.composer().unwrap();
                composer.add_whole_chunks(&sums(checksum, whole));
                assert_eq!(composer.finish(rest), check_value.to_be_bytes());
            }
        }
    }

    #[test]
    fn unusable_parameters_are_refused() {
        let refusal = |kind, chunk_bytes| Checksum::new(kind, chunk_bytes).unwrap_err().0;
        assert_eq!(refusal(3, 512), "unknown checksum type 3");
        for size in [0, u32::MAX] {
            assert_eq!(refusal(2, size), format!("{size} bytes a checksum is not between 1 and {MAX_PACKET_BYTES}"));
        }
    }
}
