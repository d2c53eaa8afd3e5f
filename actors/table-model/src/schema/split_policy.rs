//! When and where a table's regions split. Apache's policies are known by the names of their classes.

use bytes::Bytes;

use super::options::Options;
use crate::{Invalid, MAX_ROW_BYTES};

const PACKAGE: &str = "org.apache.hadoop.hbase.regionserver.";
const RESTRICTION: &str = "hbase.regionserver.region.split_restriction";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SplitPolicy {
    pub timing: SplitTiming,
    prefix: Prefix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitTiming {
    /// At the largest size, but sooner while the region is its table's only one on its server.
    Stepping,
    ConstantSize,
    OnRequest,
}

/// Rows that share one stay in one region, so that they can be changed together.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Prefix {
    WholeRow,
    Length(usize),
    Before(String),
}

impl SplitPolicy {
    pub(super) fn read(options: &Options<'_>) -> Result<Self, Invalid> {
        let class = options.text("SPLIT_POLICY").or_else(|| options.text("hbase.regionserver.region.split.policy"));
        let length = |key: &str| Ok(options.number(key, 1..=MAX_ROW_BYTES)?.map_or(Prefix::WholeRow, Prefix::Length));
        let delimiter = |key: &str| {
            let delimiter = options.text(key).filter(|delimiter| !delimiter.is_empty());
            delimiter.map_or(Prefix::WholeRow, |delimiter| Prefix::Before(delimiter.into()))
        };
        let unserved = |what: &str| Invalid(format!("{}: the split policy {what:?} is not served", options.owner));
        let restriction = match options.text(&format!("{RESTRICTION}.type")).map(|kind| kind.to_lowercase()).as_deref()
        {
            None | Some("none") => Prefix::WholeRow,
            Some("keyprefix") => length(&format!("{RESTRICTION}.prefix_length"))?,
            Some("delimitedkeyprefix") => delimiter(&format!("{RESTRICTION}.delimiter")),
            Some(other) => return Err(unserved(other)),
        };
        let (timing, prefix) = match class.as_deref().map(|class| class.strip_prefix(PACKAGE).unwrap_or(class)) {
            None
            | Some("SteppingSplitPolicy" | "IncreasingToUpperBoundRegionSplitPolicy" | "BusyRegionSplitPolicy") => {
                (SplitTiming::Stepping, restriction)
            }
            Some("ConstantSizeRegionSplitPolicy") => (SplitTiming::ConstantSize, restriction),
            Some("DisabledRegionSplitPolicy") => (SplitTiming::OnRequest, restriction),
            Some("KeyPrefixRegionSplitPolicy") => {
                (SplitTiming::Stepping, length("KeyPrefixRegionSplitPolicy.prefix_length")?)
            }
            Some("DelimitedKeyPrefixRegionSplitPolicy") => {
                (SplitTiming::Stepping, delimiter("DelimitedKeyPrefixRegionSplitPolicy.delimiter"))
            }
            Some(other) => return Err(unserved(other)),
        };
        Ok(Self { timing, prefix })
    }

    /// The key at which to split, in place of `row`.
    pub fn boundary(&self, row: &[u8]) -> Bytes {
        let length = match &self.prefix {
            Prefix::WholeRow => None,
            Prefix::Length(length) => Some(row.len().min(*length)),
            Prefix::Before(delimiter) => row.windows(delimiter.len()).position(|bytes| bytes == delimiter.as_bytes()),
        };
        Bytes::copy_from_slice(&row[..length.unwrap_or(row.len())])
    }
}
