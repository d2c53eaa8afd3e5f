//! The path and the parameters of a URL. In the path `+` and `;` are themselves; in a parameter `+` is a space.

use std::fmt::Display;
use std::str::FromStr;

use howdah_protocol::hdfs::exception;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Failure, Outcome};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_USER_BYTES: usize = 255;

/// For any part of a URL.
pub(super) fn encode(text: &str) -> impl Display {
    utf8_percent_encode(text, ESCAPED)
}

fn decode(text: &str) -> Outcome<String> {
    let not_text = |_| Failure::new(exception::JAVA_ILLEGAL_ARGUMENT, format!("{text:?} is not percent-encoded UTF-8"));
    percent_decode_str(text).decode_utf8().map(String::from).map_err(not_text)
}

pub(super) fn decode_path(encoded: &str) -> Outcome<String> {
    decode(encoded).map(|path| tidy(&path))
}

/// Without repeated slashes or one at the end.
fn tidy(path: &str) -> String {
    format!("/{}", path.split('/').filter(|name| !name.is_empty()).collect::<Vec<_>>().join("/"))
}

/// Names are in lower case. One that the operation does not take is passed over, since stock clients send such.
pub(super) struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(encoded: &str) -> Outcome<Self> {
        let pair = |text: &str| {
            let (name, value) = text.split_once('=').unwrap_or((text, ""));
            Ok((decode(name)?.to_ascii_lowercase(), decode(&value.replace('+', " "))?))
        };
        encoded.split('&').filter(|text| !text.is_empty()).map(pair).collect::<Outcome<_>>().map(Self)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// An empty value counts as none.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.pairs().filter(move |(found, value)| *found == name && !value.is_empty()).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn required(&self, name: &str) -> Outcome<&str> {
        self.text(name).ok_or_else(|| missing(name))
    }

    /// Java writes `null` for a number that it leaves to the server.
    pub fn read<T>(&self, name: &str, expected: &str, read: impl FnOnce(&str) -> Option<T>) -> Outcome<Option<T>> {
        let refusal = |text| Failure::parameter(name, format!("{text:?} is not {expected}"));
        let text = self.text(name).filter(|text| *text != "null");
        text.map(|text| read(text).ok_or_else(|| refusal(text))).transpose()
    }

    pub fn flag(&self, name: &str, default: bool) -> Outcome<bool> {
        Ok(self.read(name, "true or false", |text| text.to_ascii_lowercase().parse().ok())?.unwrap_or(default))
    }

    /// One of Java's longs, which is at least `least`.
    pub fn long(&self, name: &str, least: i64) -> Outcome<Option<u64>> {
        let read = |text: &str| i64::from_str(text).ok().filter(|number| *number >= least).map(i64::cast_unsigned);
        self.read(name, &format!("a number from {least} to 2^63 - 1"), read)
    }

    pub fn replication(&self) -> Outcome<Option<u16>> {
        let read = |text: &str| i16::from_str(text).ok().filter(|number| *number > 0).map(i16::cast_unsigned);
        self.read("replication", "a number from 1 to 32767", read)
    }

    pub fn mode(&self, name: &str) -> Outcome<Option<u16>> {
        let read = |text: &str| u16::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o1777);
        self.read(name, "an octal mode from 0 to 1777", read)
    }

    /// Which of the `known` words a list between commas has.
    pub fn choices<const N: usize>(&self, name: &str, known: [&str; N]) -> Outcome<[bool; N]> {
        let read = |text: &str| {
            text.split(',').try_fold([false; N], |mut chosen, word| {
                chosen[known.iter().position(|known| known.eq_ignore_ascii_case(word.trim()))?] = true;
                Some(chosen)
            })
        };
        Ok(self.read(name, &format!("a list of {}", known.join(", ")), read)?.unwrap_or([false; N]))
    }

    /// Whom the request acts as, if it says.
    pub fn user(&self) -> Outcome<Option<&str>> {
        let Some(name) = ["doas", "user.name"].into_iter().find(|name| self.text(name).is_some()) else {
            return Ok(None);
        };
        let user = self.required(name)?;
        if user.len() > MAX_USER_BYTES || user.contains(|letter: char| letter.is_control() || letter == '/') {
            let cause = format!("a user's name has at most {MAX_USER_BYTES} bytes, and no slash or control character");
            return Err(Failure::parameter(name, cause));
        }
        Ok(Some(user))
    }
}

pub(super) fn missing(name: &str) -> Failure {
    Failure::parameter(name, "it is required")
}

/// A path that is the value of the parameter `name`.
pub(super) fn absolute(name: &str, path: &str) -> Outcome<String> {
    let relative = || Failure::parameter(name, format!("{path:?} does not start with a slash"));
    path.starts_with('/').then(|| tidy(path)).ok_or_else(relative)
}
