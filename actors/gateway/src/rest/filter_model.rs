//! A scanner's filter: Apache's JSON form of it, or else the filter language.

use bytes::Bytes;
use howdah_protocol::hbase::{self, CompareOperator};
use howdah_table_client::{Filter, filter_from_wire};
use howdah_table_model::filter::messages::{self, OneBytes};
use howdah_table_model::filter::{self, all_of, any_of};
use serde::Deserialize;

use super::exchange::Refusal;
use super::json::{Base64, Loose, or};

pub fn parse(text: &str) -> Result<Filter, Refusal> {
    if !text.trim_start().starts_with('{') {
        return Ok(Filter::parse(text)?);
    }
    let model: Model = serde_json::from_str(text).map_err(|error| format!("the filter is not as expected: {error}"))?;
    let wire = model.build()?;
    filter::Filter::decode(&wire, false, 0).map_err(Refusal::bad)?;
    Ok(filter_from_wire(wire))
}

/// The fields of every type of filter, side by side.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Model {
    r#type: String,
    op: Option<String>,
    comparator: Option<ComparatorModel>,
    value: Option<Loose<String>>,
    filters: Option<Vec<Model>>,
    limit: Option<Loose<i32>>,
    offset: Option<Loose<i32>>,
    family: Option<Base64>,
    qualifier: Option<Base64>,
    if_missing: Option<Loose<bool>>,
    latest_version: Option<Loose<bool>>,
    min_column: Option<Base64>,
    min_column_inclusive: Option<Loose<bool>>,
    max_column: Option<Base64>,
    max_column_inclusive: Option<Loose<bool>>,
    drop_dependent_column: Option<Loose<bool>>,
    chance: Option<Loose<f32>>,
    prefixes: Option<Vec<Base64>>,
    ranges: Option<Vec<RangeModel>>,
    timestamps: Option<Vec<Loose<i64>>>,
    fuzzy_keys: Option<Vec<FuzzyKeyModel>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ComparatorModel {
    r#type: String,
    value: Option<String>,
    op: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RangeModel {
    start_row: Option<Base64>,
    start_row_inclusive: Option<Loose<bool>>,
    stop_row: Option<Base64>,
    stop_row_inclusive: Option<Loose<bool>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FuzzyKeyModel {
    key: Base64,
    mask: Base64,
}

fn bytes(given: Option<Base64>) -> Option<Bytes> {
    given.map(|given| given.0.into())
}

fn need<T>(field: Option<T>, class: &str, name: &str) -> Result<T, String> {
    field.ok_or_else(|| format!("a {class} needs \"{name}\""))
}

/// A range takes in its start and leaves out its stop, unless it says otherwise.
fn range(start: (Option<Base64>, Option<Loose<bool>>), stop: (Option<Base64>, Option<Loose<bool>>)) -> messages::Range {
    let (includes_start, includes_stop) = (Some(or(start.1, true)), Some(or(stop.1, false)));
    messages::Range { start: bytes(start.0), includes_start, stop: bytes(stop.0), includes_stop }
}

impl Model {
    fn build(self) -> Result<hbase::Filter, String> {
        let class = self.r#type.as_str();
        let comparator = self.comparator.map(ComparatorModel::build).transpose()?;
        let comparison = || {
            let name = need(self.op.as_deref(), class, "op")?;
            let operator = CompareOperator::from_str_name(name).ok_or_else(|| format!("{name:?} is no operator"))?;
            Ok::<_, String>(messages::Comparison { operator: operator.into(), comparator: comparator.clone() })
        };
        let members = self.filters.map(|members| members.into_iter().map(Self::build).collect::<Result<Vec<_>, _>>());
        Ok(match class {
            "FilterList" => match (need(self.op.as_deref(), class, "op")?, need(members, class, "filters")??) {
                ("MUST_PASS_ALL", members) => all_of(members),
                ("MUST_PASS_ONE", members) => any_of(members),
                (other, _) => return Err(format!("{other:?} is neither MUST_PASS_ALL nor MUST_PASS_ONE")),
            },
            "SkipFilter" | "WhileMatchFilter" => {
                let [filter] =
                    need(members, class, "filters")??.try_into().map_err(|_| format!("a {class} wraps one filter"))?;
                messages::filter(class, messages::Wrapper { filter })
            }
            "PrefixFilter" | "ColumnPrefixFilter" | "InclusiveStopFilter" => {
                let value = Base64::decode(need(self.value, class, "value")?.0)?;
                messages::filter(class, OneBytes { bytes: bytes(Some(value)) })
            }
            "RowFilter" | "FamilyFilter" | "QualifierFilter" | "ValueFilter" => {
                messages::filter(class, messages::Compare { comparison: comparison()? })
            }
            "SingleColumnValueFilter" | "SingleColumnValueExcludeFilter" => {
                let column_value = messages::ColumnValue {
                    family: Some(need(bytes(self.family), class, "family")?),
                    qualifier: bytes(self.qualifier),
                    operator: comparison()?.operator,
                    comparator: need(comparator, class, "comparator")?,
                    filter_if_missing: Some(or(self.if_missing, false)),
                    latest_version_only: Some(or(self.latest_version, true)),
                };
                match class {
                    "SingleColumnValueFilter" => messages::filter(class, column_value),
                    _ => messages::filter(class, messages::ColumnValueExclude { column_value }),
                }
            }
            "DependentColumnFilter" => {
                let (family, qualifier) = (Some(need(bytes(self.family), class, "family")?), bytes(self.qualifier));
                let drops_column = Some(or(self.drop_dependent_column, false));
                messages::filter(
                    class,
                    messages::DependentColumn { comparison: comparison()?, family, qualifier, drops_column },
                )
            }
            "FirstKeyOnlyFilter" => messages::filter(class, ()),
            "KeyOnlyFilter" => messages::filter(class, messages::KeyOnly { length_as_value: false }),
            "ColumnCountGetFilter" => {
                messages::filter(class, messages::ColumnCount { limit: need(self.limit, class, "limit")?.0 })
            }
            "ColumnPaginationFilter" => {
                let (limit, offset) = (need(self.limit, class, "limit")?.0, Some(or(self.offset, 0)));
                messages::filter(class, messages::ColumnPagination { limit, offset, column_offset: None })
            }
            "ColumnRangeFilter" => messages::filter(
                class,
                range((self.min_column, self.min_column_inclusive), (self.max_column, self.max_column_inclusive)),
            ),
            "MultipleColumnPrefixFilter" => {
                let items = need(self.prefixes, class, "prefixes")?.into_iter().map(|it| it.0.into()).collect();
                messages::filter(class, messages::ManyBytes { items })
            }
            "MultiRowRangeFilter" => {
                let ranges = need(self.ranges, class, "ranges")?.into_iter();
                let ranges = ranges
                    .map(|it| range((it.start_row, it.start_row_inclusive), (it.stop_row, it.stop_row_inclusive)));
                messages::filter(class, messages::RowRanges { ranges: ranges.collect() })
            }
            "FuzzyRowFilter" => {
                let keys = need(self.fuzzy_keys, class, "fuzzyKeys")?.into_iter();
                let keys = keys.map(|it| messages::FuzzyKey { key: it.key.0.into(), mask: it.mask.0.into() });
                messages::filter(class, messages::Fuzzy { keys: keys.collect(), is_mask_v2: Some(true) })
            }
            "PageFilter" => {
                let size = need(self.value, class, "value")?.0;
                messages::filter(
                    class,
                    messages::Page { rows: size.parse().map_err(|_| format!("{size:?} is no page size"))? },
                )
            }
            "RandomRowFilter" => {
                messages::filter(class, messages::RandomRow { chance: need(self.chance, class, "chance")?.0 })
            }
            "TimestampsFilter" => {
                let timestamps = need(self.timestamps, class, "timestamps")?.into_iter().map(|it| it.0).collect();
                messages::filter(class, messages::Timestamps { timestamps, can_hint: None })
            }
            _ => return Err(format!("there is no type of filter named {class:?}")),
        })
    }
}

impl ComparatorModel {
    fn build(self) -> Result<hbase::Comparator, String> {
        let class = self.r#type.as_str();
        let value = need(self.value, class, "value");
        Ok(match class {
            "BinaryComparator" | "BinaryPrefixComparator" | "BitComparator" => {
                let bitwise_operator =
                    (1..).zip(["AND", "OR", "XOR"]).find(|(_, name)| self.op.as_deref() == Some(name));
                let operand = OneBytes { bytes: bytes(Some(Base64::decode(value?)?)) };
                messages::comparator(
                    class,
                    messages::Operand { operand, bitwise_operator: bitwise_operator.map(|it| it.0) },
                )
            }
            "NullComparator" => messages::comparator(class, ()),
            "RegexStringComparator" => messages::comparator(class, messages::Regex::new(value?, false)),
            "SubstringComparator" => messages::comparator(class, messages::Substring { text: value? }),
            _ => return Err(format!("there is no type of comparator named {class:?}")),
        })
    }
}
