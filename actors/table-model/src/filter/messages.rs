//! The arguments of each filter and comparator as they travel. Classes with the same fields share a message.

use bytes::Bytes;
use howdah_protocol::hbase::{self, CompareOperator};
use prost::Message;

use super::FilterError;
use super::java_regex::flag;

const PACKAGE: &str = "org.apache.hadoop.hbase.filter.";

pub(super) const MUST_PASS_ALL: i32 = 1;
pub(super) const MUST_PASS_ONE: i32 = 2;

/// Passes what each of `filters` passes.
pub fn all_of(filters: Vec<hbase::Filter>) -> hbase::Filter {
    filter("FilterList", List { operator: MUST_PASS_ALL, filters })
}

/// Passes what any of `filters` passes.
pub fn any_of(filters: Vec<hbase::Filter>) -> hbase::Filter {
    filter("FilterList", List { operator: MUST_PASS_ONE, filters })
}

pub fn filter(name: &str, arguments: impl Message) -> hbase::Filter {
    hbase::Filter { class: format!("{PACKAGE}{name}"), arguments: Some(arguments.encode_to_vec().into()) }
}

pub fn comparator(name: &str, arguments: impl Message) -> hbase::Comparator {
    let hbase::Filter { class, arguments } = filter(name, arguments);
    hbase::Comparator { class, arguments }
}

/// Finds a class in a table of those that are served.
pub(super) fn look_up<T: Copy>(table: &[(&'static str, T)], class: &str) -> Result<(&'static str, T), FilterError> {
    let found = table.iter().find(|(name, _)| class.strip_prefix(PACKAGE) == Some(name));
    found.copied().ok_or_else(|| FilterError::UnknownClass(class.into()))
}

/// The still encoded arguments of one class.
pub(super) struct Arguments {
    pub class: &'static str,
    pub bytes: Bytes,
}

impl Arguments {
    pub fn read<M: Message + Default>(&self) -> Result<M, FilterError> {
        M::decode(self.bytes.clone()).map_err(|error| self.invalid(error))
    }

    pub fn invalid(&self, cause: impl ToString) -> FilterError {
        FilterError::invalid(self.class, cause)
    }

    pub fn not_negative(&self, what: &str, number: impl Into<i64>) -> Result<u64, FilterError> {
        let number = number.into();
        number.try_into().map_err(|_| self.invalid(format_args!("the {what} {number} is negative")))
    }
}

#[derive(Clone, Message)]
pub struct OneBytes {
    #[prost(bytes = "bytes", optional, tag = 1)]
    pub bytes: Option<Bytes>,
}

#[derive(Clone, Message)]
pub struct ManyBytes {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub items: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct List {
    #[prost(int32, required, tag = 1)]
    pub operator: i32,
    #[prost(message, repeated, tag = 2)]
    pub filters: Vec<hbase::Filter>,
}

#[derive(Clone, Message)]
pub struct Wrapper {
    #[prost(message, required, tag = 1)]
    pub filter: hbase::Filter,
}

#[derive(Clone, Message)]
pub struct ColumnCount {
    #[prost(int32, required, tag = 1)]
    pub limit: i32,
}

#[derive(Clone, Message)]
pub struct ColumnPagination {
    #[prost(int32, required, tag = 1)]
    pub limit: i32,
    #[prost(int32, optional, tag = 2)]
    pub offset: Option<i32>,
    #[prost(bytes = "bytes", optional, tag = 3)]
    pub column_offset: Option<Bytes>,
}

#[derive(Clone, Message)]
pub struct Range {
    #[prost(bytes = "bytes", optional, tag = 1)]
    pub start: Option<Bytes>,
    #[prost(bool, optional, tag = 2)]
    pub includes_start: Option<bool>,
    #[prost(bytes = "bytes", optional, tag = 3)]
    pub stop: Option<Bytes>,
    #[prost(bool, optional, tag = 4)]
    pub includes_stop: Option<bool>,
}

#[derive(Clone, Message)]
pub struct RowRanges {
    #[prost(message, repeated, tag = 1)]
    pub ranges: Vec<Range>,
}

#[derive(Clone, Message)]
pub struct Comparison {
    #[prost(enumeration = "CompareOperator", required, tag = 1)]
    pub operator: i32,
    #[prost(message, optional, tag = 2)]
    pub comparator: Option<hbase::Comparator>,
}

#[derive(Clone, Message)]
pub struct Compare {
    #[prost(message, required, tag = 1)]
    pub comparison: Comparison,
}

#[derive(Clone, Message)]
pub struct DependentColumn {
    #[prost(message, required, tag = 1)]
    pub comparison: Comparison,
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub family: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 3)]
    pub qualifier: Option<Bytes>,
    #[prost(bool, optional, tag = 4)]
    pub drops_column: Option<bool>,
}

#[derive(Clone, Message)]
pub struct ColumnValue {
    #[prost(bytes = "bytes", optional, tag = 1)]
    pub family: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub qualifier: Option<Bytes>,
    #[prost(enumeration = "CompareOperator", required, tag = 3)]
    pub operator: i32,
    #[prost(message, required, tag = 4)]
    pub comparator: hbase::Comparator,
    #[prost(bool, optional, tag = 5)]
    pub filter_if_missing: Option<bool>,
    #[prost(bool, optional, tag = 6)]
    pub latest_version_only: Option<bool>,
}

#[derive(Clone, Message)]
pub struct ColumnValueExclude {
    #[prost(message, required, tag = 1)]
    pub column_value: ColumnValue,
}

#[derive(Clone, Message)]
pub struct FuzzyKey {
    #[prost(bytes = "bytes", required, tag = 1)]
    pub key: Bytes,
    #[prost(bytes = "bytes", required, tag = 2)]
    pub mask: Bytes,
}

#[derive(Clone, Message)]
pub struct Fuzzy {
    #[prost(message, repeated, tag = 1)]
    pub keys: Vec<FuzzyKey>,
    #[prost(bool, optional, tag = 2)]
    pub is_mask_v2: Option<bool>,
}

#[derive(Clone, Message)]
pub struct KeyOnly {
    #[prost(bool, required, tag = 1)]
    pub length_as_value: bool,
}

#[derive(Clone, Message)]
pub struct Page {
    #[prost(int64, required, tag = 1)]
    pub rows: i64,
}

#[derive(Clone, Message)]
pub struct RandomRow {
    #[prost(float, required, tag = 1)]
    pub chance: f32,
}

#[derive(Clone, Message)]
pub struct Timestamps {
    #[prost(int64, repeated, tag = 1)]
    pub timestamps: Vec<i64>,
    #[prost(bool, optional, tag = 2)]
    pub can_hint: Option<bool>,
}

#[derive(Clone, Message)]
pub struct Operand {
    #[prost(message, required, tag = 1)]
    pub operand: OneBytes,
    #[prost(int32, optional, tag = 2)]
    pub bitwise_operator: Option<i32>,
}

#[derive(Clone, Message)]
pub struct Component {
    #[prost(bytes = "bytes", required, tag = 1)]
    pub operand: Bytes,
    #[prost(uint32, required, tag = 2)]
    pub offset: u32,
}

#[derive(Clone, Message)]
pub struct Regex {
    #[prost(string, required, tag = 1)]
    pub pattern: String,
    #[prost(int32, required, tag = 2)]
    pub flags: i32,
    #[prost(string, required, tag = 3)]
    pub charset: String,
    #[prost(string, optional, tag = 4)]
    pub engine: Option<String>,
}

impl Regex {
    /// With the flags that Java's client gives by default.
    pub fn new(pattern: String, ignores_case: bool) -> Self {
        let flags = flag::DOTALL | if ignores_case { flag::CASE_INSENSITIVE } else { 0 };
        Self { pattern, flags, charset: "UTF-8".into(), engine: Some("JAVA".into()) }
    }
}

#[derive(Clone, Message)]
pub struct Substring {
    #[prost(string, required, tag = 1)]
    pub text: String,
}
