//! Decoding that stops at a number of fields. Two bytes on the wire can stand for a struct of several hundred, so the
//! limit on a frame does not bound the memory that its message takes.

use std::io;

use bytes::{Buf, Bytes};
use prost::{DecodeError, Message};

const MAX_FIELDS: usize = 4_000_000;

/// Takes a message and the length before it off `bytes`.
pub fn decode_limited<M: Message + Default>(bytes: &mut Bytes) -> io::Result<M> {
    within_limit(bytes, |limited| M::decode_length_delimited(limited))
}

/// The same for a message that fills `bytes`, with no length before it.
pub fn decode_whole_limited<M: Message + Default>(mut bytes: Bytes) -> io::Result<M> {
    within_limit(&mut bytes, |limited| M::decode(limited))
}

fn within_limit<M>(bytes: &mut Bytes, decode: impl FnOnce(&mut Limited) -> Result<M, DecodeError>) -> io::Result<M> {
    // A field takes a step for its key, and one for its value or its length.
    let mut limited = Limited { bytes, steps_left: 2 * MAX_FIELDS };
    let decoded = decode(&mut limited);
    if limited.steps_left == 0 {
        return Err(io::Error::new(io::ErrorKind::InvalidData, format!("it is over the limit of {MAX_FIELDS} fields")));
    }
    Ok(decoded?)
}

/// Ends early once its steps are used up.
struct Limited<'a> {
    bytes: &'a mut Bytes,
    steps_left: usize,
}

impl Buf for Limited<'_> {
    #[inline]
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        self.bytes
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.steps_left = self.steps_left.saturating_sub(1);
        if self.steps_left == 0 {
            self.bytes.clear();
        }
    }

    #[inline]
    fn copy_to_bytes(&mut self, count: usize) -> Bytes {
        self.bytes.split_to(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Message)]
    struct Many {
        #[prost(message, repeated, tag = 1)]
        nothings: Vec<()>,
    }

    #[test]
    fn a_message_of_too_many_fields_is_refused_and_never_cut_short() {
        let decode = |count: usize| {
            let mut bytes = Vec::new();
            prost::encode_length_delimiter(2 * count, &mut bytes).unwrap();
            bytes.extend([0x0A, 0].repeat(count));
            decode_limited::<Many>(&mut bytes.into()).map(|many| many.nothings.len()).map_err(|it| it.to_string())
        };
        assert_eq!(decode(1000), Ok(1000));
        assert_eq!(decode(MAX_FIELDS + 1000), Err("it is over the limit of 4000000 fields".into()));
    }
}
