//! Comparators: an operand, and a way to set it against stored bytes.

use std::cmp::Ordering;

use bytes::Bytes;
use howdah_protocol::hbase::{self, CompareOperator};

use super::FilterError;
use super::decimal::Decimal;
use super::java_regex::JavaRegex;
use super::messages::{self, Arguments};

type Decode = fn(&Arguments) -> Result<(Bytes, Method), FilterError>;
type Operator = fn(Ordering) -> bool;

const CLASSES: &[(&str, Decode)] = &[
    ("BigDecimalComparator", |arguments| parsed(arguments, |bytes| Decimal::decode(bytes).map(Method::Decimal))),
    ("BinaryComparator", |arguments| parsed(arguments, |_| Ok(Method::Binary))),
    ("BinaryComponentComparator", |arguments| {
        let messages::Component { operand, offset } = arguments.read()?;
        Ok((operand, Method::Component { offset: offset as usize }))
    }),
    ("BinaryPrefixComparator", |arguments| parsed(arguments, |_| Ok(Method::Component { offset: 0 }))),
    ("BitComparator", |arguments| {
        let operator = arguments.read::<messages::Operand>()?.bitwise_operator();
        parsed(arguments, |_| match operator {
            1 => Ok(Method::Bits(|left, right| left & right)),
            2 => Ok(Method::Bits(|left, right| left | right)),
            3 => Ok(Method::Bits(|left, right| left ^ right)),
            other => Err(format!("{other} is no bitwise operator")),
        })
    }),
    ("LongComparator", |arguments| parsed(arguments, |bytes| long(bytes).map(Method::Long))),
    ("NullComparator", |_| Ok((Bytes::new(), Method::Null))),
    ("RegexStringComparator", |arguments| {
        let message: messages::Regex = arguments.read()?;
        let regex = JavaRegex::new(&message).map_err(|cause| arguments.invalid(cause))?;
        Ok((message.pattern.into(), Method::Regex(Box::new(regex))))
    }),
    ("SubstringComparator", |arguments| {
        let text = arguments.read::<messages::Substring>()?.text.to_lowercase();
        Ok((text.clone().into(), Method::Substring(text)))
    }),
];

fn parsed(
    arguments: &Arguments,
    method: impl FnOnce(&[u8]) -> Result<Method, String>,
) -> Result<(Bytes, Method), FilterError> {
    let operand = arguments.read::<messages::Operand>()?.operand.bytes.unwrap_or_default();
    let method = method(&operand).map_err(|cause| arguments.invalid(cause))?;
    Ok((operand, method))
}

fn long(bytes: &[u8]) -> Result<i64, String> {
    let long = bytes.try_into().map(i64::from_be_bytes);
    long.map_err(|_| format!("a value of {} bytes is no long, which takes 8", bytes.len()))
}

enum Method {
    Binary,
    /// Looks at as many bytes as the operand has, or as there are.
    Component {
        offset: usize,
    },
    Bits(fn(u8, u8) -> u8),
    Long(i64),
    Decimal(Decimal),
    /// Equal to nothing that is stored.
    Null,
    Regex(Box<JavaRegex>),
    /// In lower case.
    Substring(String),
}

pub struct Comparator {
    class: &'static str,
    operand: Bytes,
    method: Method,
}

impl Comparator {
    pub fn decode(comparator: &hbase::Comparator) -> Result<Self, FilterError> {
        let (class, decode) = messages::look_up(CLASSES, &comparator.class)?;
        let (operand, method) = decode(&Arguments { class, bytes: comparator.arguments.clone().unwrap_or_default() })?;
        Ok(Self { class, operand, method })
    }

    pub fn operand(&self) -> &[u8] {
        &self.operand
    }

    /// The order of the operand against `value`. One that only matches or not says `Equal` or `Greater`.
    pub fn compare(&self, value: &[u8]) -> Result<Ordering, FilterError> {
        let invalid = |cause| FilterError::invalid(self.class, cause);
        let matching = |matches| if matches { Ordering::Equal } else { Ordering::Greater };
        let operand = self.operand();
        Ok(match &self.method {
            Method::Binary => operand.cmp(value),
            Method::Component { offset } => {
                let rest = value.get(*offset..).unwrap_or_default();
                operand.cmp(rest.get(..operand.len()).unwrap_or(rest))
            }
            Method::Bits(combine) => matching(
                operand.len() == value.len()
                    && operand.iter().zip(value).any(|(&left, &right)| combine(left, right) != 0),
            ),
            Method::Long(number) => number.cmp(&long(value).map_err(invalid)?),
            Method::Decimal(number) => number.compare(&Decimal::decode(value).map_err(invalid)?),
            Method::Null => Ordering::Greater,
            Method::Regex(regex) => matching(regex.is_found_in(value).map_err(invalid)?),
            Method::Substring(text) => matching(String::from_utf8_lossy(value).to_lowercase().contains(text)),
        })
    }
}

/// A test of the form `bytes < operand`.
pub struct Comparison(Option<(Operator, Comparator)>);

impl Comparison {
    pub fn decode(arguments: &Arguments, message: &messages::Comparison) -> Result<Self, FilterError> {
        let comparator = message.comparator.as_ref().map(Comparator::decode).transpose()?;
        let holds = match CompareOperator::try_from(message.operator).map_err(|error| arguments.invalid(error))? {
            CompareOperator::Less => Ordering::is_lt,
            CompareOperator::LessOrEqual => Ordering::is_le,
            CompareOperator::Equal => Ordering::is_eq,
            CompareOperator::NotEqual => Ordering::is_ne,
            CompareOperator::GreaterOrEqual => Ordering::is_ge,
            CompareOperator::Greater => Ordering::is_gt,
            CompareOperator::NoOp => return Ok(Self(None)),
        };
        Ok(Self(Some((holds, comparator.ok_or_else(|| arguments.invalid("the comparator is missing"))?))))
    }

    pub fn holds_for(&self, bytes: &[u8]) -> Result<bool, FilterError> {
        let Some((holds, comparator)) = &self.0 else { return Ok(false) };
        Ok(holds(comparator.compare(bytes)?.reverse()))
    }
}
