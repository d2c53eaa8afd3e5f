//! A table's families and options.
//!
//! Options are kept as the client gave them, known or not. Those that would change a result or a promise, and are
//! not served, are refused when the schema is read. The others only tune Apache's storage, and have no effect.

use std::str::FromStr;

use bytes::Bytes;
use howdah_protocol::hbase::mutation::Durability;
use howdah_protocol::hbase::{BytesPair, FamilySchema, TableSchema};

use crate::{Invalid, MAX_FAMILY_BYTES, TableName};

/// Options that are served only at the value beside them, which is their default.
const FIXED_TABLE_OPTIONS: [(&str, &str); 2] = [("READONLY", "false"), ("REGION_REPLICATION", "1")];
const FIXED_FAMILY_OPTIONS: [(&str, &str); 2] = [("NEW_VERSION_BEHAVIOR", "false"), ("ENCRYPTION", "")];
/// The TTL that means none.
const FOREVER: u32 = i32::MAX as u32;

#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub name: TableName,
    /// In the order of their names.
    pub families: Vec<Family>,
    /// What a mutation gets that states no durability of its own.
    pub durability: Durability,
    /// The table's own `hbase.hregion.memstore.flush.size`.
    pub flush_bytes: Option<u64>,
    wire: TableSchema,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Family {
    /// Also the name of its directory.
    pub name: String,
    pub max_versions: u32,
    /// So many versions outlive the TTL.
    pub min_versions: u32,
    pub ttl_seconds: Option<u32>,
    pub keeps_deleted_cells: bool,
    pub block_bytes: u32,
}

impl Schema {
    pub fn from_wire(mut wire: TableSchema) -> Result<Self, Invalid> {
        let name = TableName::from_wire(&wire.name)?;
        wire.families.sort_by(|left, right| left.name.cmp(&right.name));
        let families = wire.families.iter().map(Family::from_wire).collect::<Result<Vec<_>, _>>()?;
        if families.is_empty() {
            return Err(Invalid(format!("table {name} needs at least one column family")));
        }
        if !families.is_sorted_by(|left, right| left.name < right.name) {
            return Err(Invalid(format!("table {name} names a column family twice")));
        }
        let options = Options { owner: format!("table {name}"), pairs: &wire.attributes };
        options.require(&FIXED_TABLE_OPTIONS)?;
        if let Some(pair) = options.pairs.iter().find(|pair| pair.key.to_ascii_lowercase().starts_with(b"coprocessor$"))
        {
            return Err(Invalid(format!("coprocessors are not served: {}", pair.value.escape_ascii())));
        }
        let durability = options.read("DURABILITY", Durability::from_str_name)?.unwrap_or(Durability::UseDefault);
        let flush_bytes = options.number("MEMSTORE_FLUSHSIZE", 1 << 20..=i64::MAX as u64)?;
        Ok(Self { name, families, durability, flush_bytes, wire })
    }

    /// A schema with every option at its default.
    pub fn plain(name: &TableName, families: &[&str]) -> Result<Self, Invalid> {
        let family = |name: &&str| FamilySchema { name: Bytes::copy_from_slice(name.as_bytes()), ..Default::default() };
        let families = families.iter().map(family).collect();
        Self::from_wire(TableSchema { name: name.to_wire(), families, ..Default::default() })
    }

    pub fn wire(&self) -> &TableSchema {
        &self.wire
    }

    /// The family's place in [`Self::families`].
    pub fn family_index(&self, name: &[u8]) -> Option<usize> {
        self.families.binary_search_by(|family| family.name.as_bytes().cmp(name)).ok()
    }
}

impl Family {
    fn from_wire(wire: &FamilySchema) -> Result<Self, Invalid> {
        let is_legal = |name: &&str| {
            (1..=MAX_FAMILY_BYTES).contains(&name.len())
                && !name.starts_with('.')
                && !name.contains(|c: char| c.is_control() || ":/\\".contains(c))
                && *name != "recovered.edits"
        };
        let name = str::from_utf8(&wire.name).ok().filter(is_legal).ok_or_else(|| {
            Invalid(format!(
                "\"{}\" is not a column family name: use 1 to {MAX_FAMILY_BYTES} bytes of printable text without \
                 ':', '/', '\\' or a leading '.'",
                wire.name.escape_ascii()
            ))
        })?;
        let options = Options { owner: format!("column family {name:?}"), pairs: &wire.attributes };
        options.require(&FIXED_FAMILY_OPTIONS)?;
        let max_versions = options.number("VERSIONS", 1..=i32::MAX as u32)?.unwrap_or(1);
        let min_versions = options.number("MIN_VERSIONS", 0..=max_versions)?.unwrap_or(0);
        let ttl_seconds = options.number("TTL", 1..=FOREVER)?.filter(|seconds| *seconds != FOREVER);
        let keeps = |text: &str| match text.to_ascii_uppercase().as_str() {
            "TRUE" | "TTL" => Some(true),
            "FALSE" => Some(false),
            _ => None,
        };
        let keeps_deleted_cells = options.read("KEEP_DELETED_CELLS", keeps)?.unwrap_or(false);
        let block_bytes = options.number("BLOCKSIZE", 1 << 10..=16 << 20)?.unwrap_or(64 << 10);
        Ok(Self { name: name.into(), max_versions, min_versions, ttl_seconds, keeps_deleted_cells, block_bytes })
    }
}

struct Options<'a> {
    owner: String,
    pairs: &'a [BytesPair],
}

impl Options<'_> {
    /// Of two values for one key the later counts, as it does in a Java client.
    fn text(&self, key: &str) -> Option<std::borrow::Cow<'_, str>> {
        self.pairs.iter().rfind(|pair| pair.key == key).map(|pair| String::from_utf8_lossy(&pair.value))
    }

    fn read<T>(&self, key: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Invalid> {
        let invalid = |text: &str| Invalid(format!("{}: {key} cannot be {text:?}", self.owner));
        self.text(key).map(|text| parse(&text).ok_or_else(|| invalid(&text))).transpose()
    }

    fn number<T>(&self, key: &str, range: std::ops::RangeInclusive<T>) -> Result<Option<T>, Invalid>
    where
        T: FromStr + PartialOrd + std::fmt::Display,
    {
        self.read(key, |text| text.parse().ok().filter(|number| range.contains(number)))
            .map_err(|invalid| Invalid(format!("{invalid}; use {} to {}", range.start(), range.end())))
    }

    fn require(&self, fixed: &[(&str, &str)]) -> Result<(), Invalid> {
        fixed.iter().try_for_each(|(key, served)| match self.text(key) {
            Some(text) if !text.eq_ignore_ascii_case(served) => {
                Err(Invalid(format!("{}: {key}={text:?} is not served", self.owner)))
            }
            _ => Ok(()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(family: &'static str, key: &'static str, value: &'static str) -> Result<Schema, Invalid> {
        let attributes = vec![BytesPair { key: key.into(), value: value.into() }];
        let families = vec![FamilySchema { name: family.into(), attributes: attributes.clone(), ..Default::default() }];
        let name = "t".parse::<TableName>()?.to_wire();
        Schema::from_wire(TableSchema { name, attributes, families, ..Default::default() })
    }

    #[test]
    fn options_are_read_and_unknown_ones_kept() {
        assert_eq!(schema("f", "VERSIONS", "3").unwrap().families[0].max_versions, 3);
        assert_eq!(schema("f", "DURABILITY", "FSYNC_WAL").unwrap().durability, Durability::FsyncWal);
        assert_eq!(schema("f", "TTL", "2147483647").unwrap().families[0].ttl_seconds, None);
        let tuned = schema("f", "DATA_BLOCK_ENCODING", "FAST_DIFF").unwrap();
        assert_eq!(tuned.wire().families[0].attributes[0].value, "FAST_DIFF");
    }

    #[test]
    fn an_option_that_would_change_results_is_refused_by_name_unless_at_its_default() {
        assert!(schema("f", "NEW_VERSION_BEHAVIOR", "FALSE").is_ok());
        let refusal = |key, value| schema("f", key, value).unwrap_err().0;
        assert_eq!(
            refusal("NEW_VERSION_BEHAVIOR", "true"),
            r#"column family "f": NEW_VERSION_BEHAVIOR="true" is not served"#
        );
        assert_eq!(refusal("coprocessor$1", "|a.B|1|"), "coprocessors are not served: |a.B|1|");
        assert_eq!(refusal("VERSIONS", "0"), r#"column family "f": VERSIONS cannot be "0"; use 1 to 2147483647"#);
    }

    #[test]
    fn families_must_be_distinct_directory_names() {
        let name = "t".parse().unwrap();
        for families in [&[][..], &[""], &[".."], &["a/b"], &["a:b"], &["a\n"], &["f", "g", "f"]] {
            assert!(Schema::plain(&name, families).is_err(), "{families:?}");
        }
        assert_eq!(Schema::plain(&name, &["g", "f"]).unwrap().family_index(b"g"), Some(1));
    }
}
