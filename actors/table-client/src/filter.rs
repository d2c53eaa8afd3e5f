//! Filters, which the server runs.

use std::str::FromStr;

use howdah_protocol::hbase;
use howdah_table_model::filter;

use crate::{Error, Result};

/// A filter in HBase's filter language, such as `PrefixFilter('a') AND ValueFilter(=, 'binary:1')`.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter(pub(crate) hbase::Filter);

impl Filter {
    /// Any bytes may stand between the quotes. Double a quote that is among them.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self> {
        filter::parse(text.as_ref()).map(Self).map_err(Error::invalid)
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self(filter::all_of(vec![self.0, other.0]))
    }

    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self(filter::any_of(vec![self.0, other.0]))
    }
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

/// For the filters that the language cannot spell.
pub fn filter_from_wire(wire: hbase::Filter) -> Filter {
    Filter(wire)
}
