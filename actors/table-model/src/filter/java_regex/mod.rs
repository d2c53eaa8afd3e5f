//! Java's regular expressions, run by `fancy-regex`.
//!
//! The two dialects look alike and differ in many meanings: `\w`, `.`, `$`, which letters have a case. So a pattern is
//! rewritten into one that spells everything out and depends on no flag.

mod escapes;
mod rewrite;

use std::borrow::Cow;

use fancy_regex::{Regex, RegexBuilder};

use super::messages;

const MAX_PATTERN_BYTES: usize = 64 << 10;
/// For one value. Only a pattern with look-around, back references or possessive parts backtracks at all.
const MAX_BACKTRACKS: usize = 1_000_000;

/// The flags of `java.util.regex.Pattern`.
pub mod flag {
    pub const UNIX_LINES: i32 = 1;
    pub const CASE_INSENSITIVE: i32 = 2;
    pub const COMMENTS: i32 = 4;
    pub const MULTILINE: i32 = 8;
    pub const LITERAL: i32 = 16;
    pub const DOTALL: i32 = 32;
    pub const UNICODE_CASE: i32 = 64;
    pub const UNICODE_CHARACTER_CLASS: i32 = 256;
    pub const SERVED: i32 = 127 | UNICODE_CHARACTER_CLASS;
}

pub struct JavaRegex {
    regex: Regex,
    text_of: fn(&[u8]) -> Cow<'_, str>,
}

impl JavaRegex {
    pub fn new(message: &messages::Regex) -> Result<Self, String> {
        let messages::Regex { pattern, flags, charset, engine } = message;
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("a pattern of {} bytes is over the limit of {MAX_PATTERN_BYTES}", pattern.len()));
        }
        if flags & !flag::SERVED != 0 {
            return Err(format!("the pattern flags {:#x} are not served (0x80 is CANON_EQ)", flags & !flag::SERVED));
        }
        if let Some(engine) = engine.as_deref().filter(|engine| !matches!(*engine, "JAVA" | "JONI")) {
            return Err(format!("there is no engine named {engine:?}"));
        }
        let text_of: fn(&[u8]) -> Cow<'_, str> = match charset.to_ascii_uppercase().as_str() {
            "" | "UTF-8" => String::from_utf8_lossy,
            "ISO-8859-1" => |bytes| bytes.iter().map(|&byte| char::from(byte)).collect(),
            "US-ASCII" => {
                |bytes| bytes.iter().map(|&byte| if byte.is_ascii() { byte.into() } else { '\u{fffd}' }).collect()
            }
            _ => return Err(format!("the charset {charset:?} is not served: UTF-8, ISO-8859-1 and US-ASCII are")),
        };
        let regex = rewrite::rewrite(pattern, *flags).and_then(|rewritten| {
            RegexBuilder::new(&rewritten).backtrack_limit(MAX_BACKTRACKS).build().map_err(|error| match error {
                // Its position is one in the rewritten pattern.
                fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
                other => other.to_string(),
            })
        });
        Ok(Self { regex: regex.map_err(|cause| format!("{cause}, in the pattern {pattern:?}"))?, text_of })
    }

    pub fn is_found_in(&self, value: &[u8]) -> Result<bool, String> {
        self.regex.is_match(&*(self.text_of)(value)).map_err(|_| {
            format!(
                "the pattern backtracks too much on a value of {} bytes (at most {MAX_BACKTRACKS} steps)",
                value.len()
            )
        })
    }
}
