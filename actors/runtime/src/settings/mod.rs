//! Settings under Hadoop's and HBase's names, read with their units and in Java's forms.

mod deprecated;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    values: BTreeMap<String, String>,
    /// Shared by clones, so that the keys that no role asked for can be named.
    asked_for: Arc<Mutex<BTreeSet<String>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the setting {key} is {value:?}, but must be {expected}")]
pub struct SettingError {
    key: String,
    value: String,
    expected: String,
}

impl From<SettingError> for io::Error {
    fn from(error: SettingError) -> Self {
        io::Error::new(io::ErrorKind::InvalidInput, error)
    }
}

/// Where a closed file or a table write is when it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// On disk.
    Fsync,
    /// In the operating system.
    Flush,
}

impl Settings {
    pub const DURABILITY: &str = "howdah.durability";

    /// Before a key of HDFS, it makes one that holds only for the tables' files, as `hbase-site.xml` does.
    pub const TABLES_SCOPE: &str = "howdah.tables.";

    /// Today's name for a key, which may be a deprecated one. Values are kept, and asked for, under that alone.
    pub fn current_name(key: &str) -> &str {
        deprecated::current_name(key.trim())
    }

    pub fn unscoped(key: &str) -> &str {
        key.strip_prefix(Self::TABLES_SCOPE).unwrap_or(key)
    }

    pub fn set(&mut self, key: impl Into<String>, value: impl ToString) {
        self.values.insert(Self::current_name(&key.into()).into(), value.to_string());
    }

    pub fn with(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.set(key, value);
        self
    }

    /// Sets a key unless the user has.
    pub fn set_default(&mut self, key: &str, value: impl ToString) {
        self.values.entry(key.into()).or_insert_with(|| value.to_string());
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.values.clone()
    }

    /// What the Master and the RegionServers go by as clients of the file system.
    pub fn for_tables(&self) -> Self {
        let scoped = self.keys().filter(|key| key.starts_with(Self::TABLES_SCOPE));
        scoped.fold(self.clone(), |all, key| all.with(Self::unscoped(key), self.text(key).unwrap_or_default()))
    }

    /// An empty value counts as none, as in Hadoop.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.asked_for.lock().insert(key.into());
        self.values.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The items of a comma-separated value.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.text(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// A whole number may be hexadecimal, as `0x10`, and a fraction may end in Java's `F` or `D`.
    pub fn number<T: FromStr>(&self, key: &str, default: T) -> Result<T, SettingError> {
        self.parse(key, default, &format!("a number that fits {}", std::any::type_name::<T>()), |text| {
            let takes_fractions = "0.5".parse::<T>().is_ok();
            match split_suffix(text.strip_prefix('-').unwrap_or(text)) {
                Some((count, "")) if text.starts_with('-') => format!("-{count}").parse().ok(),
                Some((count, "")) => count.to_string().parse().ok(),
                _ => text.strip_suffix(['f', 'd']).filter(|_| takes_fractions).unwrap_or(text).parse().ok(),
            }
        })
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool, SettingError> {
        self.parse(key, default, "true or false", |text| text.parse().ok())
    }

    /// Bytes, with an optional binary prefix: `128m`.
    pub fn size(&self, key: &str, default: u64) -> Result<u64, SettingError> {
        self.parse(key, default, "a size such as 1048576, 512k or 128m", |text| {
            let (count, suffix) = split_suffix(text)?;
            let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|prefix| *prefix == suffix)?;
            count.checked_mul(1 << (10 * power))
        })
    }

    /// A size or a count, of which 0 or less means that there is no limit, or that something is off.
    pub fn limit(&self, key: &str, default: u64) -> Result<Option<u64>, SettingError> {
        Ok(Some(if self.is_negative(key) { 0 } else { self.size(key, default)? }).filter(|limit| *limit > 0))
    }

    /// A time, of which 0 or less means never.
    pub fn period(&self, key: &str, default: Duration, unit: Duration) -> Result<Option<Duration>, SettingError> {
        let period = if self.is_negative(key) { Duration::ZERO } else { self.duration(key, default, unit)? };
        Ok(Some(period).filter(|period| !period.is_zero()))
    }

    fn is_negative(&self, key: &str) -> bool {
        self.text(key).and_then(|text| split_suffix(text.strip_prefix('-')?)).is_some()
    }

    /// A time of at most 100 years, such as `3s` or `500ms`. A bare number counts in `unit`.
    pub fn duration(&self, key: &str, default: Duration, unit: Duration) -> Result<Duration, SettingError> {
        // Any instant can take this much more without overflow.
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        self.parse(key, default, "a time such as 500ms, 3s, 10m or 6h", |text| {
            let (count, suffix) = split_suffix(text)?;
            let unit = match suffix {
                "" => unit,
                "ns" => Duration::from_nanos(1),
                "us" => Duration::from_micros(1),
                "ms" => Duration::from_millis(1),
                "s" => Duration::from_secs(1),
                "m" => Duration::from_secs(60),
                "h" => Duration::from_secs(3600),
                "d" => Duration::from_secs(86_400),
                _ => return None,
            };
            Some(Duration::from_nanos((unit.as_nanos() * u128::from(count)).min(CENTURY.as_nanos()) as u64))
        })
    }

    /// Whether to be as unforgiving as Apache, where Howdah would be kinder.
    pub fn is_strict(&self) -> Result<bool, SettingError> {
        self.flag("howdah.strict", false)
    }

    pub fn durability(&self) -> Result<Durability, SettingError> {
        self.parse(Self::DURABILITY, Durability::Fsync, "fsync or flush", |text| match text {
            "fsync" => Some(Durability::Fsync),
            "flush" => Some(Durability::Flush),
            _ => None,
        })
    }

    /// Refuses a value that parsed but is of no use: `settings.require(key, size > 0, "above zero")?`.
    pub fn require(&self, key: &str, holds: bool, expected: &str) -> Result<(), SettingError> {
        if holds { Ok(()) } else { Err(self.refusal(key, expected)) }
    }

    /// The keys of HDFS, HBase and Howdah that are set and that nobody has asked for.
    pub fn ignored(&self) -> Vec<&str> {
        let asked_for = self.asked_for.lock();
        let is_ours = |key: &&str| ["dfs.", "hbase.", "howdah."].iter().any(|prefix| key.starts_with(prefix));
        self.keys().filter(is_ours).filter(|key| !asked_for.contains(*key)).collect()
    }

    /// Refuses a `${…}` that is left in a key that was asked for, before it becomes part of a name.
    pub fn require_filled_in(&self) -> Result<(), SettingError> {
        const EXPECTED: &str = "filled in: its ${…} names nothing that is set, or leads in a circle";
        let asked_for = self.asked_for.lock().clone();
        let is_filled_in = |key: &str| self.values.get(key).is_none_or(|value| !value.contains("${"));
        asked_for.iter().try_for_each(|key| self.require(key, is_filled_in(key), EXPECTED))
    }

    /// Reads a value, in lower case, with a parser of the caller's.
    pub fn parse<T>(
        &self,
        key: &str,
        default: T,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, SettingError> {
        match self.text(key) {
            None => Ok(default),
            Some(text) => parse(&text.to_ascii_lowercase()).ok_or_else(|| self.refusal(key, expected)),
        }
    }

    pub(crate) fn refusal(&self, key: &str, expected: &str) -> SettingError {
        SettingError { key: key.into(), value: self.text(key).unwrap_or_default().into(), expected: expected.into() }
    }
}

impl<K: Into<String>, V: ToString> FromIterator<(K, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::default(), |all, (key, value)| all.with(key, value))
    }
}

fn split_suffix(text: &str) -> Option<(u64, &str)> {
    if let Some(digits) = text.strip_prefix("0x") {
        return Some((u64::from_str_radix(digits, 16).ok()?, ""));
    }
    let text = text.strip_prefix('+').unwrap_or(text);
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn values_carry_hadoops_units() {
        let settings =
            Settings::default().with("size", " 128M\r\n").with("bare", 3).with("time", "250ms").with("empty", "");
        assert_eq!(settings.size("size", 0), Ok(128 << 20));
        assert_eq!(settings.duration("bare", SECOND, SECOND), Ok(3 * SECOND));
        assert_eq!(settings.duration("time", SECOND, SECOND), Ok(SECOND / 4));
        assert_eq!(settings.number("empty", 7), Ok(7));
    }

    #[test]
    fn numbers_are_read_as_java_reads_them() {
        let of = |value| Settings::default().with("key", value);
        for (text, number) in [("1.2F", 1.2), ("0.999f", 0.999), ("2d", 2.0), ("1e-1D", 0.1), ("-.5", -0.5)] {
            assert_eq!(of(text).number("key", 0.0), Ok(number));
        }
        for (text, number) in [("0x1F", 31), ("-0X10", -16), ("+7", 7), ("010", 10), ("-1", -1)] {
            assert_eq!(of(text).number("key", 0), Ok(number));
        }
        for text in ["7d", "1.0", "0x", "--1", "1,000"] {
            assert!(of(text).number("key", 0).unwrap_err().to_string().ends_with("a number that fits i32"), "{text}");
        }
        assert_eq!(of("0x100000").size("key", 0), Ok(1 << 20));
        assert_eq!(
            ["-1", "0", "1k", ""].map(|text| of(text).limit("key", 5).unwrap()),
            [None, None, Some(1024), Some(5)]
        );
        assert_eq!(
            ["-1", "0s", "1"].map(|it| of(it).period("key", SECOND, SECOND).unwrap()),
            [None, None, Some(SECOND)]
        );
    }

    #[test]
    fn a_deprecated_name_and_todays_are_one_key() {
        let settings = Settings::from_iter([("dfs.blocksize", 1), ("dfs.block.size", 2)]);
        assert_eq!((settings.size("dfs.blocksize", 0), settings.ignored()), (Ok(2), vec![]));
    }

    #[test]
    fn a_bad_value_is_refused_with_its_key() {
        for value in ["128 mb", "-1", "99999999999e", "m"] {
            let error = Settings::default().with("dfs.blocksize", value).size("dfs.blocksize", 0).unwrap_err();
            assert!(
                error.to_string().starts_with(&format!("the setting dfs.blocksize is {value:?}, but must be a size"))
            );
        }
    }

    #[test]
    fn keys_that_nobody_asked_for_are_named() {
        let settings = Settings::default().with("dfs.read", 1).with("dfs.unread", 1).with("yarn.other", 1);
        settings.clone().text("dfs.read");
        assert_eq!(settings.ignored(), ["dfs.unread"]);
    }
}
