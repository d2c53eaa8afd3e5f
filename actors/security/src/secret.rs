//! The one secret that a cluster's servers share. Every key is derived from it, so none has to be stored or sent, and
//! all servers have the same ones after any restart or failover.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use ring::hmac;

const MIN_BYTES: usize = 32;

#[derive(Clone)]
pub struct Secret(hmac::Key);

impl Secret {
    /// From a file's contents. The line ends and marks that an editor puts around them do not count.
    pub fn parse(contents: &[u8]) -> Result<Self, String> {
        let bytes = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(contents).trim_ascii();
        if bytes.len() < MIN_BYTES {
            return Err(format!("it has {} bytes, and a secret needs {MIN_BYTES} or more", bytes.len()));
        }
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, bytes)))
    }

    /// The contents of a new file.
    pub fn file_of(random: [u8; MIN_BYTES]) -> String {
        BASE64_STANDARD.encode(random) + "\n"
    }

    /// What this signs is good for nothing but a cookie, which may travel in the clear.
    pub fn for_cookies(&self) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, self.key("cookies", 0).as_ref()))
    }

    /// One key tells nothing of the secret, or of another key.
    pub(crate) fn key(&self, purpose: &str, id: u32) -> hmac::Tag {
        hmac::sign(&self.0, &[purpose.as_bytes(), &id.to_be_bytes()].concat())
    }

    /// Apache's DataNodes make and check passwords too, so they are HMAC-SHA1.
    pub(crate) fn password(&self, purpose: &str, key_id: u32, identifier: &[u8]) -> Bytes {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, self.key(purpose, key_id).as_ref());
        Bytes::copy_from_slice(hmac::sign(&key, identifier).as_ref())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_the_same_secret_however_it_was_saved() {
        let line = Secret::file_of([7; 32]);
        let key = |text: String| Secret::parse(text.as_bytes()).unwrap().key("k", 1).as_ref().to_vec();
        assert_eq!(key(format!("\u{feff}{}\r\n\r\n", line.trim())), key(line.clone()));
        assert_ne!(key(Secret::file_of([8; 32])), key(line));
        assert_eq!(Secret::parse(b" short\n").unwrap_err(), "it has 5 bytes, and a secret needs 32 or more");
    }
}
