//! DIGEST-MD5's security layers. Under privacy, all before the last six bytes is encrypted.
//!
//! ```text
//! message | padding, for 3DES | 10 bytes of HMAC-MD5 | 0, 1 | 4 bytes of sequence number
//! ```

use std::io;

use bytes::BytesMut;
use des::TdesEde2;
use des::cipher::consts::U16;
use des::cipher::inout::InOutBuf;
use des::cipher::{BlockDecryptMut, BlockEncryptMut, KeyInit, KeyIvInit, StreamCipher};
use hmac::{Hmac, Mac};
use md5::{Digest, Md5};

use crate::layer::{Layer, Unwrap, Wrap, altered};

const MAC_BYTES: usize = 10;
const TRAILER_BYTES: usize = 6;
const DES_BLOCK_BYTES: usize = 8;

/// The weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cipher {
    /// All that the Go client has.
    Rc4,
    TripleDes,
    AesGcm,
}

impl Cipher {
    pub(super) fn name(self) -> &'static str {
        ["rc4", "3des", "howdah-aes-gcm"][self as usize]
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        [Self::Rc4, Self::TripleDes, Self::AesGcm].into_iter().find(|cipher| cipher.name() == name.trim())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Client,
    Server,
}

pub fn derive(session: &[u8], cipher: Option<Cipher>, end: End) -> Layer {
    let key = |words: String| <[u8; 16]>::from(Md5::new().chain_update(session).chain_update(words).finalize());
    let mut ways = ["client-to-server", "server-to-client"];
    if end == End::Server {
        ways.reverse();
    }
    if cipher == Some(Cipher::AesGcm) {
        let [sending, receiving] = ways.map(|way| key(format!("Howdah's {way} key for AES-GCM")));
        return Layer::aes_gcm(sending, receiving);
    }
    let [sending, receiving] = ways.map(|way| {
        let signing = key(format!("Digest session key to {way} signing key magic constant"));
        let sealing = key(format!("Digest H(A1) to {way} sealing key magic constant"));
        let (des_key, first_block) = (des_key(&sealing).into(), sealing[8..].into());
        let sealer = match cipher {
            None => Sealer::None,
            Some(Cipher::Rc4) => Sealer::Rc4(rc4::Rc4::new(&sealing.into())),
            Some(_) if way == ways[0] => Sealer::ToDes(cbc::Encryptor::new(&des_key, first_block)),
            Some(_) => Sealer::FromDes(cbc::Decryptor::new(&des_key, first_block)),
        };
        Box::new(Way { signer: Mac::new_from_slice(&signing).expect("any length will do"), sealer, sequence: 0 })
    });
    Layer { sending, receiving }
}

/// DES takes seven bits from each byte of its key.
fn des_key(key: &[u8; 16]) -> [u8; 16] {
    let bits = u128::from_be_bytes(*key);
    std::array::from_fn(|index| ((bits >> (121 - 7 * index)) as u8) << 1)
}

/// Its state runs on from one message to the next.
enum Sealer {
    None,
    Rc4(rc4::Rc4<U16>),
    ToDes(cbc::Encryptor<TdesEde2>),
    FromDes(cbc::Decryptor<TdesEde2>),
}

impl Sealer {
    fn pads(&self) -> bool {
        matches!(self, Self::ToDes(_) | Self::FromDes(_))
    }

    fn apply(&mut self, bytes: &mut [u8]) {
        match self {
            Self::None => {}
            Self::Rc4(cipher) => cipher.apply_keystream(bytes),
            Self::ToDes(cipher) => cipher.encrypt_blocks_inout_mut(InOutBuf::from(bytes).into_chunks().0),
            Self::FromDes(cipher) => cipher.decrypt_blocks_inout_mut(InOutBuf::from(bytes).into_chunks().0),
        }
    }
}

struct Way {
    signer: Hmac<Md5>,
    sealer: Sealer,
    sequence: u32,
}

impl Way {
    /// The signature and the trailer of the next message.
    fn sign(&mut self, message: &[u8]) -> (Hmac<Md5>, [u8; TRAILER_BYTES]) {
        let number @ [a, b, c, d] = self.sequence.to_be_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        (self.signer.clone().chain_update(number).chain_update(message), [0, 1, a, b, c, d])
    }
}

impl Wrap for Way {
    fn wrap(&mut self, buffer: &mut Vec<u8>, start: usize) -> io::Result<()> {
        let (signature, trailer) = self.sign(&buffer[start..]);
        if self.sealer.pads() {
            let padding = DES_BLOCK_BYTES - (buffer.len() - start + MAC_BYTES) % DES_BLOCK_BYTES;
            buffer.resize(buffer.len() + padding, padding as u8);
        }
        buffer.extend(&signature.finalize().into_bytes()[..MAC_BYTES]);
        self.sealer.apply(&mut buffer[start..]);
        buffer.extend(trailer);
        Ok(())
    }
}

impl Unwrap for Way {
    fn unwrap(&mut self, mut bytes: BytesMut) -> io::Result<BytesMut> {
        let (body, trailer) = bytes.split_last_chunk_mut::<TRAILER_BYTES>().ok_or_else(altered)?;
        self.sealer.apply(body);
        let (padded, given) = body.split_last_chunk::<MAC_BYTES>().ok_or_else(altered)?;
        let padding = if self.sealer.pads() { padded.last().copied().ok_or_else(altered)?.into() } else { 0 };
        let length = padded.len().saturating_sub(padding);
        let (signature, expected) = self.sign(&padded[..length]);
        if signature.verify_truncated_left(given).is_err() || *trailer != expected {
            return Err(altered());
        }
        bytes.truncate(length);
        Ok(bytes)
    }
}
