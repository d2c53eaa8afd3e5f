//! A table's families and options.
//!
//! Options are kept as the client gave them, known or not. Those that would change a result or a promise, and are
//! not served, are refused. The others only tune Apache's storage, and have no effect.

mod admission;
mod family;
mod options;
mod split_policy;

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::mutation::Durability;
use howdah_protocol::hbase::{FamilySchema, TableSchema};

pub use family::{BloomKind, Compression, Family, KeepDeleted};
pub use split_policy::{SplitPolicy, SplitTiming};

use crate::{Invalid, TableName};
use options::Options;

/// For how many milliseconds a delete marker outlasts major compactions.
pub const PURGE_DELAY: &str = "hbase.hstore.time.to.purge.deletes";
const MAX_CELL_BYTES: &str = "hbase.server.keyvalue.maxsize";
const FLUSH_INTERVAL: &str = "hbase.regionserver.optionalcacheflushinterval";
const HSYNC: &str = "hbase.wal.hsync";
/// Served only at the value beside them, which is their default.
const FIXED_OPTIONS: [(&str, &str); 1] = [("REGION_REPLICATION", "1")];

#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub name: TableName,
    /// In the order of their names.
    pub families: Vec<Family>,
    /// What a mutation gets that states no durability of its own.
    pub durability: Durability,
    /// The table's own `hbase.hregion.memstore.flush.size`.
    pub flush_bytes: Option<u64>,
    /// The table's own `hbase.hregion.max.filesize`.
    pub split_bytes: Option<u64>,
    /// The table's own `hbase.server.keyvalue.maxsize`.
    pub max_cell_bytes: Option<usize>,
    /// The table's own `hbase.regionserver.optionalcacheflushinterval`. Zero for never.
    pub flush_interval: Option<Duration>,
    pub split_policy: SplitPolicy,
    pub read_only: bool,
    pub split_enabled: bool,
    pub merge_enabled: bool,
    pub compaction_enabled: bool,
    wire: TableSchema,
}

impl Schema {
    /// Reads a schema that may have been stored by an earlier release. A new one must pass [`Self::admit`] too.
    pub fn from_wire(mut wire: TableSchema) -> Result<Self, Invalid> {
        let name = TableName::from_wire(&wire.name)?;
        wire.families.sort_by(|left, right| left.name.cmp(&right.name));
        let options = options(&name, &wire);
        let families =
            wire.families.iter().map(|family| Family::from_wire(family, &options)).collect::<Result<Vec<_>, _>>()?;
        if families.is_empty() {
            return Err(Invalid(format!("table {name} needs at least one column family")));
        }
        if !families.is_sorted_by(|left, right| left.name < right.name) {
            return Err(Invalid(format!("table {name} names a column family twice")));
        }
        options.require(&FIXED_OPTIONS)?;
        let is_coprocessor = |key: &[u8]| key.to_ascii_lowercase().starts_with(b"coprocessor$");
        if let Some(pair) = wire
            .attributes
            .iter()
            .find(|pair| is_coprocessor(&pair.key) && !admission::is_built_in(&String::from_utf8_lossy(&pair.value)))
        {
            return Err(Invalid(format!("coprocessors are not served: {}", pair.value.escape_ascii())));
        }
        let size = |key, setting, least| {
            let range = least..=i64::MAX as u64;
            options.number(key, range.clone())?.map_or_else(|| options.number(setting, range), |size| Ok(Some(size)))
        };
        Ok(Self {
            durability: match options.read("DURABILITY", Durability::from_str_name)? {
                None | Some(Durability::UseDefault) if options.is_true(HSYNC) => Durability::FsyncWal,
                stated => stated.unwrap_or(Durability::UseDefault),
            },
            max_cell_bytes: options
                .integer(MAX_CELL_BYTES)
                .map(|bytes| if bytes > 0 { bytes as usize } else { usize::MAX }),
            flush_interval: options
                .integer(FLUSH_INTERVAL)
                .map(|millis| Duration::from_millis(millis.clamp(0, i32::MAX.into()) as u64)),
            flush_bytes: size("MEMSTORE_FLUSHSIZE", "hbase.hregion.memstore.flush.size", 1 << 20)?,
            split_bytes: size("MAX_FILESIZE", "hbase.hregion.max.filesize", 2 << 20)?,
            split_policy: SplitPolicy::read(&options)?,
            read_only: options.choice("READONLY", &[("false", false), ("true", true)])?,
            split_enabled: options.is_on("SPLIT_ENABLED")?,
            merge_enabled: options.is_on("MERGE_ENABLED")?,
            compaction_enabled: options.is_on("COMPACTION_ENABLED")?,
            name,
            families,
            wire,
        })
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

    /// The value of a server's setting in the family at this place, or else in the table.
    pub fn family_setting(&self, family: usize, key: &str) -> Option<Cow<'_, str>> {
        family::options(&self.wire.families[family]).text(key).or_else(|| options(&self.name, &self.wire).text(key))
    }

    /// The family's place in [`Self::families`].
    pub fn family_index(&self, name: &[u8]) -> Option<usize> {
        self.families.binary_search_by(|family| family.name.as_bytes().cmp(name)).ok()
    }
}

fn options<'a>(name: &TableName, wire: &'a TableSchema) -> Options<'a> {
    Options { owner: format!("table {name}"), attributes: &wire.attributes, configuration: &wire.configuration }
}

#[cfg(test)]
mod tests {
    use howdah_protocol::hbase::BytesPair;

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
    fn a_codec_or_a_split_policy_that_is_not_served_is_named() {
        assert_eq!(schema("f", "COMPRESSION", "gz").unwrap().families[0].compression, Compression::Gz);
        assert!(schema("f", "COMPRESSION", "LZO").unwrap_err().0.contains(r#"cannot be "LZO"; use one of NONE, GZ"#));
        assert!(schema("f", "SPLIT_POLICY", "my.Policy").unwrap_err().0.contains(r#""my.Policy" is not served"#));
    }

    #[test]
    fn a_split_policy_keeps_the_rows_of_one_prefix_together() {
        let boundary = |class: &str, key: &str, value: &'static str| {
            let mut wire = schema("f", "VERSIONS", "1").unwrap().wire;
            let policy = format!("org.apache.hadoop.hbase.regionserver.{class}");
            wire.attributes.push(BytesPair { key: "SPLIT_POLICY".into(), value: policy.into() });
            wire.attributes.push(BytesPair { key: format!("{class}.{key}").into(), value: value.into() });
            Schema::from_wire(wire).unwrap().split_policy.boundary(b"user7::order")
        };
        assert_eq!(boundary("KeyPrefixRegionSplitPolicy", "prefix_length", "4"), "user");
        assert_eq!(boundary("DelimitedKeyPrefixRegionSplitPolicy", "delimiter", "::"), "user7");
        assert_eq!(boundary("SteppingSplitPolicy", "delimiter", "::"), "user7::order");
    }

    #[test]
    fn families_must_be_distinct_directory_names() {
        let name = "t".parse().unwrap();
        let refusal = |families: &[&str]| Schema::plain(&name, families).unwrap_err().0;
        for family in ["", "..", "a/b", "a:b", "a\n"] {
            assert!(refusal(&[family]).contains("is not a column family name"), "{family:?}");
        }
        assert_eq!(refusal(&[]), "table t needs at least one column family");
        assert_eq!(refusal(&["f", "g", "f"]), "table t names a column family twice");
        assert_eq!(Schema::plain(&name, &["g", "f"]).unwrap().family_index(b"g"), Some(1));
    }
}
