//! Extended attributes, and Hadoop's notation for their values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use howdah_protocol::hdfs::xattr::Prefix;
use howdah_protocol::hdfs::{self, Xattr, xattr_flag};

use crate::error::Result;
use crate::file_system::absolute;
use crate::{Error, ErrorKind, FileSystem};

/// `"text"`, `0x74657874` or `0sdGV4dA==`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Text,
    Hex,
    Base64,
}

impl std::str::FromStr for Encoding {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "hex" => Ok(Self::Hex),
            "base64" => Ok(Self::Base64),
            _ => Err("expected text, hex or base64"),
        }
    }
}

impl Encoding {
    pub fn encode(self, value: &[u8]) -> String {
        match self {
            Self::Text => format!("\"{}\"", String::from_utf8_lossy(value)),
            Self::Hex => format!("0x{}", hex(value)),
            Self::Base64 => format!("0s{}", BASE64_STANDARD.encode(value)),
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads a value in any [`Encoding`]. Text needs no quotes.
pub fn decode(text: &str) -> Result<Bytes> {
    let unhex = |digits: &str| {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        digits.as_bytes().chunks(2).map(|pair| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8)).collect()
    };
    let (value, form) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (unhex(digits), "pairs of hexadecimal digits"),
        Some(("0s" | "0S", letters)) => (BASE64_STANDARD.decode(letters).ok(), "Base64"),
        _ => {
            let unquoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
            return Ok(unquoted.unwrap_or(text).to_owned().into());
        }
    };
    let cause = || format!("the value {text:?} does not go on with {form}; put text between double quotes");
    value.map(Bytes::from).ok_or_else(|| Error::new(ErrorKind::InvalidInput, cause()))
}

/// An attribute without a value, from a name such as `user.origin`.
pub fn named(full_name: &str) -> Result<Xattr> {
    let xattr = full_name.split_once('.').filter(|(_, name)| !name.is_empty()).and_then(|(prefix, name)| {
        let prefix = Prefix::from_str_name(&prefix.to_ascii_uppercase())?.into();
        Some(Xattr { prefix, name: name.to_owned(), value: None })
    });
    let cause = || format!("the attribute name {full_name:?} is not of the form user.NAME or trusted.NAME");
    xattr.ok_or_else(|| Error::new(ErrorKind::InvalidInput, cause()))
}

pub fn full_name(xattr: &Xattr) -> String {
    format!("{}.{}", xattr.prefix().as_str_name().to_ascii_lowercase(), xattr.name)
}

impl FileSystem {
    /// The names and values of the extended attributes that the user may see.
    pub async fn xattrs(&self, path: &str) -> Result<Vec<(String, Bytes)>> {
        let found = self.client.call(hdfs::GetXattrs { path: absolute(path)?, xattrs: Vec::new() }).await?;
        Ok(found.xattrs.into_iter().map(|xattr| (full_name(&xattr), xattr.value.unwrap_or_default())).collect())
    }

    /// The value of an attribute such as `user.origin`, if the path has it.
    pub async fn xattr(&self, path: &str, name: &str) -> Result<Option<Bytes>> {
        // Asked for one that is missing, older NameNodes give an error that cannot be told from others.
        let wanted = full_name(&named(name)?);
        Ok(self.xattrs(path).await?.into_iter().find_map(|(name, value)| (name == wanted).then_some(value)))
    }

    /// Adds an attribute, or replaces its value.
    pub async fn set_xattr(&self, path: &str, name: &str, value: impl Into<Bytes>) -> Result<()> {
        let xattr = Some(Xattr { value: Some(value.into()), ..named(name)? });
        let flags = Some(xattr_flag::CREATE | xattr_flag::REPLACE);
        self.client.call(hdfs::SetXattr { path: absolute(path)?, xattr, flags }).await.map(drop)
    }

    /// It is an error if the path has no such attribute.
    pub async fn remove_xattr(&self, path: &str, name: &str) -> Result<()> {
        self.client.call(hdfs::RemoveXattr { path: absolute(path)?, xattr: Some(named(name)?) }).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_reads_back() {
        for (encoding, text) in
            [(Encoding::Text, "\"0xé\""), (Encoding::Hex, "0x3078c3a9"), (Encoding::Base64, "0sMHjDqQ==")]
        {
            assert_eq!(encoding.encode("0xé".as_bytes()), text);
            assert_eq!(decode(text).unwrap(), "0xé");
        }
        assert_eq!([decode("aé").unwrap(), decode("\"").unwrap(), decode("0x").unwrap()], ["aé", "\"", ""]);
    }

    #[test]
    fn a_malformed_value_or_name_is_refused() {
        for text in ["0x1", "0x+1", "0xé", "0s!"] {
            assert_eq!(decode(text).unwrap_err().kind(), ErrorKind::InvalidInput, "{text}");
        }
        for name in ["origin", "user.", "other.origin"] {
            assert_eq!(named(name).unwrap_err().kind(), ErrorKind::InvalidInput, "{name}");
        }
        assert_eq!(full_name(&named("USER.a.B").unwrap()), "user.a.B");
    }
}
