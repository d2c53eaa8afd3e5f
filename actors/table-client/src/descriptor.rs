//! What a table is made of. Options are pairs of text with HBase's own names, such as `VERSIONS` and `TTL`.

use std::collections::BTreeMap;

use howdah_protocol::hbase::{BytesPair, FamilySchema, TableSchema};
use howdah_table_model::TableName;

use crate::{Error, Result};

type Pairs = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableDescriptor {
    name: String,
    families: Vec<FamilyDescriptor>,
    options: Pairs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FamilyDescriptor {
    name: String,
    options: Pairs,
}

macro_rules! having_a_name_and_options {
    () => {
        pub fn name(&self) -> &str {
            &self.name
        }

        #[must_use]
        pub fn with_option(mut self, key: impl Into<String>, value: impl ToString) -> Self {
            self.options.insert(key.into(), value.to_string());
            self
        }

        pub fn option(&self, key: &str) -> Option<&str> {
            self.options.get(key).map(String::as_str)
        }

        pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
            self.options.iter().map(|(key, value)| (key.as_str(), value.as_str()))
        }
    };
}

impl TableDescriptor {
    /// A table needs at least one family.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), families: Vec::new(), options: Pairs::new() }
    }

    /// Takes a [`FamilyDescriptor`], or just a name.
    #[must_use]
    pub fn with_family(mut self, family: impl Into<FamilyDescriptor>) -> Self {
        self.families.push(family.into());
        self
    }

    pub fn families(&self) -> &[FamilyDescriptor] {
        &self.families
    }

    having_a_name_and_options!();

    pub(crate) fn to_wire(&self) -> Result<TableSchema> {
        let family = |family: &FamilyDescriptor| FamilySchema {
            name: family.name.clone().into(),
            attributes: encode_pairs(&family.options),
            configuration: Vec::new(),
        };
        Ok(TableSchema {
            name: self.name.parse::<TableName>().map_err(Error::invalid)?.to_wire(),
            attributes: encode_pairs(&self.options),
            families: self.families.iter().map(family).collect(),
            configuration: Vec::new(),
        })
    }

    pub(crate) fn from_wire(wire: &TableSchema) -> Result<Self> {
        let family =
            |wire: &FamilySchema| FamilyDescriptor { name: text(&wire.name), options: decode_pairs(&wire.attributes) };
        Ok(Self {
            name: TableName::from_wire(&wire.name).map_err(Error::bad_reply)?.to_string(),
            families: wire.families.iter().map(family).collect(),
            options: decode_pairs(&wire.attributes),
        })
    }
}

impl FamilyDescriptor {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), options: Pairs::new() }
    }

    /// Keeps so many versions of each column. The default is one.
    #[must_use]
    pub fn with_versions(self, versions: u32) -> Self {
        self.with_option("VERSIONS", versions)
    }

    having_a_name_and_options!();
}

impl From<&str> for FamilyDescriptor {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

fn encode_pairs(pairs: &Pairs) -> Vec<BytesPair> {
    pairs.iter().map(|(key, value)| BytesPair { key: key.clone().into(), value: value.clone().into() }).collect()
}

fn decode_pairs(pairs: &[BytesPair]) -> Pairs {
    pairs.iter().map(|pair| (text(&pair.key), text(&pair.value))).collect()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
