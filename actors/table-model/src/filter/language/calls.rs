//! The filters that the language can name, and the arguments of each.

use std::str::FromStr;

use bytes::Bytes;
use howdah_protocol::hbase::{self, CompareOperator};
use prost::Message;

use super::{Argument, SyntaxError};
use crate::filter::messages::{self, OneBytes};
use crate::filter::{Comparator, Filter};

type Built = Result<hbase::Filter, SyntaxError>;

pub struct Signature {
    name: &'static str,
    /// The numbers of arguments that it takes. Empty for any.
    counts: &'static [usize],
    build: fn(&Call<'_>) -> Built,
}

const fn signature(name: &'static str, counts: &'static [usize], build: fn(&Call<'_>) -> Built) -> Signature {
    Signature { name, counts, build }
}

const SIGNATURES: &[Signature] = &[
    signature("ColumnCountGetFilter", &[1], |call| call.with(messages::ColumnCount { limit: call.number(0)? })),
    signature("ColumnPaginationFilter", &[2], |call| {
        call.with(messages::ColumnPagination {
            limit: call.number(0)?,
            offset: Some(call.number(1)?),
            column_offset: None,
        })
    }),
    signature("ColumnPrefixFilter", &[1], one_string),
    signature("ColumnRangeFilter", &[4], |call| {
        let end = |index| call.string(index).map(|name| Some(name).filter(|name| !name.is_empty()));
        call.with(messages::Range {
            start: end(0)?,
            includes_start: call.flag(1)?,
            stop: end(2)?,
            includes_stop: call.flag(3)?,
        })
    }),
    signature("ColumnValueFilter", &[4], |call| call.with(column_value(call)?)),
    signature("DependentColumnFilter", &[2, 3, 5], |call| {
        let (family, qualifier, drops_column) = (Some(call.string(0)?), Some(call.string(1)?), call.flag(2)?);
        let comparison = match call.arguments.len() {
            5 => call.comparison(3)?,
            _ => messages::Comparison { operator: CompareOperator::NoOp.into(), comparator: None },
        };
        call.with(messages::DependentColumn { comparison, family, qualifier, drops_column })
    }),
    signature("FamilyFilter", &[2], compare),
    signature("FirstKeyOnlyFilter", &[0], |call| call.with(())),
    signature("InclusiveStopFilter", &[1], one_string),
    signature("KeyOnlyFilter", &[0, 1], |call| {
        call.with(messages::KeyOnly { length_as_value: call.flag(0)?.unwrap_or(false) })
    }),
    signature("MultipleColumnPrefixFilter", &[], |call| {
        call.with(messages::ManyBytes { items: call.each(Call::string)? })
    }),
    signature("PageFilter", &[1], |call| call.with(messages::Page { rows: call.number(0)? })),
    signature("PrefixFilter", &[1], one_string),
    signature("QualifierFilter", &[2], compare),
    signature("RowFilter", &[2], compare),
    signature("SingleColumnValueExcludeFilter", &[4, 6], |call| {
        call.with(messages::ColumnValueExclude { column_value: column_value(call)? })
    }),
    signature("SingleColumnValueFilter", &[4, 6], |call| call.with(column_value(call)?)),
    signature("TimestampsFilter", &[], |call| {
        call.with(messages::Timestamps { timestamps: call.each(Call::number)?, can_hint: None })
    }),
    signature("ValueFilter", &[2], compare),
];

fn one_string(call: &Call<'_>) -> Built {
    call.with(OneBytes { bytes: Some(call.string(0)?) })
}

fn compare(call: &Call<'_>) -> Built {
    call.with(messages::Compare { comparison: call.comparison(0)? })
}

fn column_value(call: &Call<'_>) -> Result<messages::ColumnValue, SyntaxError> {
    let (family, qualifier, comparison) = (call.string(0)?, call.string(1)?, call.comparison(2)?);
    Ok(messages::ColumnValue {
        family: Some(family),
        qualifier: Some(qualifier),
        operator: comparison.operator,
        comparator: comparison.comparator.unwrap_or_default(),
        filter_if_missing: call.flag(4)?,
        latest_version_only: call.flag(5)?.or(Some(true)),
    })
}

impl Signature {
    pub fn named(name: &[u8]) -> Result<&'static Self, String> {
        SIGNATURES.iter().find(|signature| signature.name.as_bytes() == name).ok_or_else(|| match name {
            [] => "expected the name of a filter".into(),
            _ => format!("the language has no filter named {}", name.escape_ascii()),
        })
    }

    pub(super) fn build(&self, text: &[u8], offset: usize, arguments: &[Argument]) -> Built {
        if !self.counts.is_empty() && !self.counts.contains(&arguments.len()) {
            let counts = self.counts.iter().map(usize::to_string).collect::<Vec<_>>().join(" or ");
            let noun = if self.counts == [1] { "argument" } else { "arguments" };
            let cause = format!("{} takes {counts} {noun}, not {}", self.name, arguments.len());
            return Err(SyntaxError::new(text, offset, cause));
        }
        let filter = (self.build)(&Call { name: self.name, text, arguments })?;
        // What a server would refuse is refused here, where its place is known.
        Filter::decode(&filter, false, 0).map_err(|error| SyntaxError::new(text, offset, error))?;
        Ok(filter)
    }
}

struct Call<'a> {
    name: &'static str,
    text: &'a [u8],
    arguments: &'a [Argument],
}

impl Call<'_> {
    fn with(&self, arguments: impl Message) -> Built {
        Ok(messages::filter(self.name, arguments))
    }

    fn error(&self, index: usize, cause: impl ToString) -> SyntaxError {
        SyntaxError::new(self.text, self.arguments[index].offset, cause)
    }

    fn each<T>(&self, read: fn(&Self, usize) -> Result<T, SyntaxError>) -> Result<Vec<T>, SyntaxError> {
        (0..self.arguments.len()).map(|index| read(self, index)).collect()
    }

    fn string(&self, index: usize) -> Result<Bytes, SyntaxError> {
        let Argument { is_quoted, bytes, .. } = &self.arguments[index];
        is_quoted.then(|| bytes.clone().into()).ok_or_else(|| self.error(index, "expected a string in single quotes"))
    }

    fn bare<T>(&self, index: usize, what: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<T, SyntaxError> {
        let Argument { is_quoted, bytes, .. } = &self.arguments[index];
        let text = str::from_utf8(bytes).ok().filter(|_| !is_quoted);
        text.and_then(read).ok_or_else(|| self.error(index, format_args!("expected {what}")))
    }

    fn number<T: FromStr>(&self, index: usize) -> Result<T, SyntaxError> {
        self.bare(index, &format!("a whole number of at most {} bits", 8 * size_of::<T>()), |text| text.parse().ok())
    }

    /// `None` if there are not so many arguments.
    fn flag(&self, index: usize) -> Result<Option<bool>, SyntaxError> {
        let read = |_| self.bare(index, "true or false", |text| text.to_ascii_lowercase().parse().ok());
        self.arguments.get(index).map(read).transpose()
    }

    /// An operator, and the comparator that follows it.
    fn comparison(&self, index: usize) -> Result<messages::Comparison, SyntaxError> {
        let operator = self.bare(index, "one of <, <=, =, !=, >= and >", |text| match text {
            "<" => Some(CompareOperator::Less),
            "<=" => Some(CompareOperator::LessOrEqual),
            "=" => Some(CompareOperator::Equal),
            "!=" => Some(CompareOperator::NotEqual),
            ">=" => Some(CompareOperator::GreaterOrEqual),
            ">" => Some(CompareOperator::Greater),
            _ => None,
        })?;
        let spelled = self.string(index + 1)?;
        let (comparator, orders) = comparator(&spelled).map_err(|cause| self.error(index + 1, cause))?;
        if !orders && !matches!(operator, CompareOperator::Equal | CompareOperator::NotEqual) {
            return Err(self.error(index, "a regular expression or a substring goes only with = and !="));
        }
        Comparator::decode(&comparator).map_err(|error| self.error(index + 1, error))?;
        Ok(messages::Comparison { operator: operator.into(), comparator: Some(comparator) })
    }
}

/// Reads `type:operand`, and tells whether that type orders values.
fn comparator(spelled: &Bytes) -> Result<(hbase::Comparator, bool), &'static str> {
    const EXPECTED: &str =
        "expected binary:, binaryprefix:, regexstring:, regexstringnocase: or substring: in the string";
    let colon = spelled.iter().position(|&byte| byte == b':').ok_or(EXPECTED)?;
    let operand = spelled.slice(colon + 1..);
    let text = || String::from_utf8_lossy(&operand).into_owned();
    let binary = |name| {
        let operand = OneBytes { bytes: Some(operand.clone()) };
        (messages::comparator(name, messages::Operand { operand, bitwise_operator: None }), true)
    };
    let regex = |ignores_case| {
        (messages::comparator("RegexStringComparator", messages::Regex::new(text(), ignores_case)), false)
    };
    Ok(match &spelled[..colon] {
        b"binary" => binary("BinaryComparator"),
        b"binaryprefix" => binary("BinaryPrefixComparator"),
        b"regexstring" => regex(false),
        b"regexstringnocase" => regex(true),
        b"substring" => (messages::comparator("SubstringComparator", messages::Substring { text: text() }), false),
        _ => return Err(EXPECTED),
    })
}
