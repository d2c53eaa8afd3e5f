//! Any bytes as text, and back.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

/// Bytes, spelled as text in which `\xNN` stands for a backslash, a control character or what is not UTF-8.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String", bound(deserialize = "Self: TryFrom<String, Error: fmt::Display>"))]
pub struct Escaped<B = Vec<u8>>(pub B);

impl Escaped {
    /// The parts of `family:qualifier`.
    pub fn as_column(&self) -> Option<(&[u8], &[u8])> {
        let mut parts = self.0.splitn(2, |byte| *byte == b':');
        parts.next().zip(parts.next())
    }
}

impl AsRef<[u8]> for Escaped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The byte that `piece`, which followed a backslash, begins with; and the rest of it.
pub fn leading_byte(piece: &str) -> Option<(u8, &str)> {
    let (digits, rest) = piece.strip_prefix('x')?.split_at_checked(2)?;
    Some((u8::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?, rest))
}

impl FromStr for Escaped {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut pieces = text.split('\\');
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (byte, rest) = leading_byte(piece)
                .ok_or(r"a backslash must be followed by x and two hex digits; a backslash itself is \x5C")?;
            bytes.push(byte);
            bytes.extend(rest.as_bytes());
        }
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for Escaped {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl<B: AsRef<[u8]>> fmt::Display for Escaped<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.as_ref().utf8_chunks() {
            let (text, mut written) = (chunk.valid(), 0);
            for (at, special) in text.match_indices(is_special) {
                f.write_str(&text[written..at])?;
                escape(f, special.as_bytes())?;
                written = at + special.len();
            }
            f.write_str(&text[written..])?;
            escape(f, chunk.invalid())?;
        }
        Ok(())
    }
}

/// A reader would drop a byte-order mark that begins a line.
fn is_special(character: char) -> bool {
    character.is_control() || matches!(character, '\\' | '\u{FEFF}')
}

pub fn escape(out: &mut impl fmt::Write, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(out, "\\x{byte:02X}"))
}

impl<B: AsRef<[u8]>> Serialize for Escaped<B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
