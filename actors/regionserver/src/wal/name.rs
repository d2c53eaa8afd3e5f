//! The name of a log file. A closed one has its length in it, which shows a cut even between two records.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogName {
    pub number: u64,
    pub length: Option<u64>,
}

impl LogName {
    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.strip_suffix(".wal")?.split('-');
        let number = u64::from_str_radix(parts.next()?, 16).ok()?;
        let parsed = Self { number, length: parts.next().and_then(|length| length.parse().ok()) };
        (parsed.to_string() == name).then_some(parsed)
    }
}

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.length {
            Some(length) => write!(f, "{:016x}-{length}.wal", self.number),
            None => write!(f, "{:016x}.wal", self.number),
        }
    }
}
