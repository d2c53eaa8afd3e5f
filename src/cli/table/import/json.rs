//! JSON Lines: on each line a row as an export has it, or any object with a key.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::record::{NewCell, Record, Target, bytes};
use super::{Reading, key};
use crate::table::escaped::Escaped;

/// Howdah's own name for the key, which no other field contends with.
const OWN_KEY: &str = "row";

#[derive(Default)]
pub struct Json {
    /// That of the first line, since one file has one key.
    key: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exported {
    row: Escaped,
    cells: Vec<ExportedCell>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExportedCell {
    family: Escaped,
    qualifier: Escaped,
    timestamp: Option<i64>,
    value: Escaped,
}

/// The fields of an object as they are spelled, with any that share a name.
struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one object on each line")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

impl Json {
    pub fn record(&mut self, number: u64, line: &str, reading: &Reading, target: &Target) -> Result<Record, String> {
        let line = line.trim_end();
        if line.trim_start().starts_with('[') {
            return Err(
                "it begins an array, and JSON Lines has one object on each line, as `jq -c '.[]'` prints".into()
            );
        }
        let Fields(mut fields) = serde_json::from_str(line).map_err(explain)?;
        fields.sort_by(|left, right| left.0.cmp(&right.0));
        if let Some([(name, _), _]) = fields.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("two fields are named {name:?}"));
        }
        let has_cells = fields.iter().any(|(name, value)| name == "cells" && value.get().starts_with('['));
        if has_cells && reading.key.is_none() && target.family.is_none() {
            let Exported { row, cells } = serde_json::from_str(line).map_err(explain)?;
            let cell = |ExportedCell { family, qualifier, timestamp, value }| {
                Ok(NewCell { column: target.column(&family.0, &qualifier.0)?, timestamp, value: value.0 })
            };
            return Record::new(number, row.0, cells.into_iter().map(cell).collect::<Result<_, String>>()?);
        }
        let names = Vec::from_iter(fields.iter().map(|(name, _)| name.as_str()));
        let found = names[key::place(&names, reading.key.as_deref().or(names.contains(&OWN_KEY).then_some(OWN_KEY)))?];
        let key = self.key.get_or_insert_with(|| found.into());
        if key != found {
            return Err(format!(
                "its key would be {found:?}, and that of the lines before is {key:?}: choose with --key"
            ));
        }
        let (mut row, mut cells) = (None, Vec::new());
        for (name, value) in fields {
            let value = match value.get() {
                "null" => continue,
                quoted if quoted.starts_with('"') => {
                    bytes(serde_json::from_str(quoted).map_err(explain)?, reading.escapes)?
                }
                // As it is spelled, so that no number is rounded.
                other => other.into(),
            };
            match name == *key {
                true => row = Some(value),
                false => {
                    cells.push(NewCell {
                        column: target.column_named(bytes(name, reading.escapes)?)?,
                        timestamp: None,
                        value,
                    });
                }
            }
        }
        Record::new(number, row.unwrap_or_default(), cells)
    }
}

/// The parser saw one line, so its line number would mislead.
fn explain(error: serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    match error.is_data() {
        true => Escaped(cause).to_string(),
        false => format!("it is not one whole JSON object: {cause} at column {}", error.column()),
    }
}
