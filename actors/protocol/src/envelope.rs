//! The frame around a stored record that is written and read whole.
//!
//! ```text
//! 8 bytes of magic, u32 version, protobuf, u32 CRC32C of all before it
//! ```

use bytes::{BufMut, Bytes};
use prost::Message;

/// Names one kind of record, in the version that this Howdah writes and reads.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub magic: &'static [u8; 8],
    pub version: u32,
    /// Completes "it is not ...".
    pub kind: &'static str,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EnvelopeError {
    #[error("it is not {0}")]
    Foreign(&'static str),
    /// It may be sound, so it must not be replaced as a damaged one would be.
    #[error("it has format version {found}; this Howdah reads {known}")]
    OtherVersion { found: u32, known: u32 },
    #[error("it fails its checksum")]
    Checksum,
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
}

impl Envelope {
    pub fn seal(&self, record: &impl Message) -> Bytes {
        let mut bytes = [&self.magic[..], &self.version.to_be_bytes(), &record.encode_to_vec()].concat();
        bytes.put_u32(crc_fast::crc32_iscsi(&bytes));
        bytes.into()
    }

    /// The version is judged before the checksum, since another version may have another checksum.
    pub fn open<M: Message + Default>(&self, bytes: &[u8]) -> Result<M, EnvelopeError> {
        let split = || {
            let (covered, checksum) = bytes.split_last_chunk()?;
            let (version, payload) = covered.strip_prefix(self.magic)?.split_first_chunk()?;
            Some((u32::from_be_bytes(*version), payload, covered, u32::from_be_bytes(*checksum)))
        };
        let (version, payload, covered, checksum) = split().ok_or(EnvelopeError::Foreign(self.kind))?;
        if version != self.version {
            return Err(EnvelopeError::OtherVersion { found: version, known: self.version });
        }
        if crc_fast::crc32_iscsi(covered) != checksum {
            return Err(EnvelopeError::Checksum);
        }
        Ok(M::decode(payload)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTE: Envelope = Envelope { magic: b"HOWDAHNT", version: 1, kind: "a note" };

    #[test]
    fn the_bytes_are_magic_version_protobuf_and_checksum() {
        let bytes = NOTE.seal(&String::from("hi"));
        let covered = b"HOWDAHNT\0\0\0\x01\x0a\x02hi";
        assert_eq!(bytes, [&covered[..], &crc_fast::crc32_iscsi(covered).to_be_bytes()].concat());
        assert_eq!(NOTE.open::<String>(&bytes), Ok("hi".into()));
        assert!(matches!(NOTE.open::<u64>(&bytes), Err(EnvelopeError::Malformed(_))));
    }

    #[test]
    fn each_flipped_bit_and_each_cut_is_refused_for_its_own_cause() {
        let bytes = NOTE.seal(&String::from("hi"));
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.to_vec();
            flipped[bit / 8] ^= 1 << (bit % 8);
            let found = u32::from_be_bytes(flipped[8..12].try_into().unwrap());
            let expected = match bit / 8 {
                ..8 => EnvelopeError::Foreign("a note"),
                8..12 => EnvelopeError::OtherVersion { found, known: 1 },
                _ => EnvelopeError::Checksum,
            };
            assert_eq!(NOTE.open::<String>(&flipped), Err(expected), "bit {bit}");
        }
        for length in 0..bytes.len() {
            let expected = if length < 16 { EnvelopeError::Foreign("a note") } else { EnvelopeError::Checksum };
            assert_eq!(NOTE.open::<String>(&bytes[..length]), Err(expected), "{length} bytes");
        }
    }
}
