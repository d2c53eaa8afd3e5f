//! Security layers: how the messages of a connection are signed or encrypted after its handshake.

use std::io;

use aes::cipher::{KeyIvInit, StreamCipher};
use bytes::BytesMut;
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

pub trait Wrap: Send + Sync {
    /// Turns the message in `buffer[start..]` into what is sent.
    fn wrap(&mut self, buffer: &mut Vec<u8>, start: usize) -> io::Result<()>;
}

pub trait Unwrap: Send + Sync {
    /// After an error the connection is of no more use.
    fn unwrap(&mut self, wrapped: BytesMut) -> io::Result<BytesMut>;
}

/// One end's two directions.
pub struct Layer {
    pub sending: Box<dyn Wrap>,
    pub receiving: Box<dyn Unwrap>,
}

/// The same for every fault, so that it tells an attacker nothing.
pub(crate) fn altered() -> io::Error {
    io::Error::other("a message has been altered on its way")
}

impl Layer {
    /// Hadoop's fast cipher for blocks. It is a bare stream, with no messages and no signature. Each of the two is a
    /// key and a first counter.
    pub fn aes_ctr(sending: [&[u8]; 2], receiving: [&[u8]; 2]) -> io::Result<Self> {
        Ok(Self { sending: Box::new(Counter::new(sending)?), receiving: Box::new(Counter::new(receiving)?) })
    }

    /// What Howdah's own clients use. Each key must be new.
    pub(crate) fn aes_gcm(sending: [u8; 16], receiving: [u8; 16]) -> Self {
        Self { sending: Box::new(Galois::new(sending)), receiving: Box::new(Galois::new(receiving)) }
    }
}

struct Counter(Box<dyn StreamCipher + Send + Sync>);

impl Counter {
    fn new([key, first]: [&[u8]; 2]) -> io::Result<Self> {
        let cipher = match key.len() {
            32 => ctr::Ctr128BE::<aes::Aes256>::new_from_slices(key, first).map(|it| Self(Box::new(it))),
            24 => ctr::Ctr128BE::<aes::Aes192>::new_from_slices(key, first).map(|it| Self(Box::new(it))),
            _ => ctr::Ctr128BE::<aes::Aes128>::new_from_slices(key, first).map(|it| Self(Box::new(it))),
        };
        cipher.map_err(|_| io::Error::other("a key or a counter for AES has the wrong length"))
    }
}

impl Wrap for Counter {
    fn wrap(&mut self, buffer: &mut Vec<u8>, start: usize) -> io::Result<()> {
        self.0.apply_keystream(&mut buffer[start..]);
        Ok(())
    }
}

impl Unwrap for Counter {
    fn unwrap(&mut self, mut bytes: BytesMut) -> io::Result<BytesMut> {
        self.0.apply_keystream(&mut bytes);
        Ok(bytes)
    }
}

/// A message's nonce is its number, so one that is dropped, repeated or moved fails too.
struct Galois {
    key: LessSafeKey,
    messages: u64,
}

impl Galois {
    fn new(key: [u8; 16]) -> Self {
        Self { key: LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key).expect("it has 128 bits")), messages: 0 }
    }

    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = [0; 12];
        self.messages += 1;
        nonce[4..].copy_from_slice(&self.messages.to_be_bytes());
        Nonce::assume_unique_for_key(nonce)
    }
}

impl Wrap for Galois {
    fn wrap(&mut self, buffer: &mut Vec<u8>, start: usize) -> io::Result<()> {
        let nonce = self.next_nonce();
        let tag = self.key.seal_in_place_separate_tag(nonce, Aad::empty(), &mut buffer[start..]);
        buffer.extend(tag.map_err(|_| io::Error::other("a message is too long to encrypt"))?.as_ref());
        Ok(())
    }
}

impl Unwrap for Galois {
    fn unwrap(&mut self, mut bytes: BytesMut) -> io::Result<BytesMut> {
        let nonce = self.next_nonce();
        let length = self.key.open_in_place(nonce, Aad::empty(), &mut bytes).map_err(|_| altered())?.len();
        bytes.truncate(length);
        Ok(bytes)
    }
}
