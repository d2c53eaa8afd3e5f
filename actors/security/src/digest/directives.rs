//! The lists of `name=value` and `name="value"` that DIGEST-MD5's messages are.

use std::collections::BTreeMap;

use crate::Denied;

/// The RFC's limit.
const MAX_BYTES: usize = 4096;

pub struct Directives(BTreeMap<String, String>);

impl Directives {
    pub fn parse(bytes: &[u8]) -> Result<Self, Denied> {
        let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_BYTES);
        text.and_then(split).map(Self).ok_or_else(|| "a message of DIGEST-MD5 is malformed".into())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn need(&self, name: &str) -> Result<&str, Denied> {
        self.get(name).ok_or_else(|| Denied(format!("a message of DIGEST-MD5 has no {name}")))
    }
}

fn split(mut rest: &str) -> Option<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    loop {
        rest = rest.trim_start_matches(|letter: char| letter == ',' || letter.is_ascii_whitespace());
        if rest.is_empty() {
            return Some(all);
        }
        let (name, after) = rest.split_once('=')?;
        let value;
        (value, rest) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => unquote(quoted)?,
            None => after.split_once(',').or(Some((after, ""))).map(|(value, rest)| (value.trim().into(), rest))?,
        };
        // Two readers could otherwise take different ones.
        if all.insert(name.trim().to_ascii_lowercase(), value).is_some() {
            return None;
        }
    }
}

/// Up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut letters, mut value) = (text.chars(), String::new());
    loop {
        match letters.next()? {
            '"' => return Some((value, letters.as_str())),
            '\\' => value.push(letters.next()?),
            letter => value.push(letter),
        }
    }
}

pub fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}
