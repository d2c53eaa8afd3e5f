//! The JSON forms of bytes and numbers.

use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Clone, Default)]
pub struct Base64(pub Vec<u8>);

impl Base64 {
    /// The `base64` command breaks its lines, so white space is passed over.
    pub fn decode(mut text: String) -> Result<Self, String> {
        text.retain(|letter| !letter.is_ascii_whitespace());
        let bytes = STANDARD_PAD_INDIFFERENT.decode(&text);
        bytes.map(Self).map_err(|_| format!("{:?} is not base64", String::from_iter(text.chars().take(40))))
    }
}

impl From<bytes::Bytes> for Base64 {
    fn from(bytes: bytes::Bytes) -> Self {
        Self(bytes.into())
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// A string, a number or a boolean, each of which Apache takes for any other that is spelt the same.
#[derive(Clone, Copy)]
pub struct Loose<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Loose<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            plain @ (Value::Number(_) | Value::Bool(_)) => plain.to_string(),
            _ => return Err(D::Error::custom("expected a string, a number or a boolean")),
        };
        text.parse().map(Self).map_err(|cause| D::Error::custom(format_args!("{text:?}: {cause}")))
    }
}

pub fn or<T>(given: Option<Loose<T>>, default: T) -> T {
    given.map_or(default, |given| given.0)
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}
