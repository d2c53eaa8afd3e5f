//! Reads the pairs of text in which clients give a table's or a family's options.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use howdah_protocol::hbase::{BytesPair, TextPair};

use crate::Invalid;

/// Java clients keep attributes and configuration in one map, so a key may come in either.
pub struct Options<'a> {
    pub owner: String,
    pub attributes: &'a [BytesPair],
    pub configuration: &'a [TextPair],
}

impl<'a> Options<'a> {
    /// Of two values for one key the later counts, as it does in a Java client.
    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        let configured = self.configuration.iter().rfind(|pair| pair.key == key).map(|pair| Cow::from(&pair.value));
        let attribute = || self.attributes.iter().rfind(|pair| pair.key == key);
        configured.or_else(|| attribute().map(|pair| String::from_utf8_lossy(&pair.value)))
    }

    pub fn read<T>(&self, key: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Invalid> {
        let invalid = |text: &str| Invalid(format!("{}: {key} cannot be {text:?}", self.owner));
        self.text(key).map(|text| parse(&text).ok_or_else(|| invalid(&text))).transpose()
    }

    pub fn number<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>, Invalid>
    where
        T: FromStr + PartialOrd + Display,
    {
        self.read(key, |text| text.parse().ok().filter(|number| range.contains(number)))
            .map_err(|invalid| Invalid(format!("{invalid}; use {} to {}", range.start(), range.end())))
    }

    /// None also if it is no number.
    pub fn integer(&self, key: &str) -> Option<i64> {
        self.text(key)?.trim().parse().ok()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.text(key).is_some_and(|text| text.trim().eq_ignore_ascii_case("true"))
    }

    /// Each key with the value that counts.
    pub fn pairs(&self) -> BTreeMap<Cow<'a, str>, Cow<'a, str>> {
        let text = |bytes| String::from_utf8_lossy(bytes);
        let attributes = self.attributes.iter().map(|pair| (text(&pair.key), text(&pair.value)));
        attributes.chain(self.configuration.iter().map(|pair| (Cow::from(&pair.key), Cow::from(&pair.value)))).collect()
    }

    /// The first choice is the default.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T, Invalid> {
        let find = |text: &str| choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|choice| choice.1);
        let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
        let chosen = self.read(key, find).map_err(|invalid| Invalid(format!("{invalid}; use one of {}", names())))?;
        Ok(chosen.unwrap_or(choices[0].1))
    }

    /// An option that is on unless it says otherwise.
    pub fn is_on(&self, key: &str) -> Result<bool, Invalid> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    /// Refuses each option at any other value than the one beside it.
    pub fn require(&self, fixed: &[(&str, &str)]) -> Result<(), Invalid> {
        fixed.iter().try_for_each(|(key, served)| match self.text(key) {
            Some(text) if !text.eq_ignore_ascii_case(served) => {
                Err(Invalid(format!("{}: {key}={text:?} is not served", self.owner)))
            }
            _ => Ok(()),
        })
    }
}
