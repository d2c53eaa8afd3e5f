//! What a table is made of. Options are pairs of text with HBase's own names, such as `VERSIONS` and `TTL`.

use std::collections::BTreeMap;
use std::time::Duration;

use howdah_protocol::hbase::{BytesPair, FamilySchema, Namespace, TableSchema, TextPair};
use howdah_table_model::TableName;

use crate::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq)]
struct Pairs {
    text: BTreeMap<String, String>,
    /// What another client has stored and this one does not show. A description that is sent back keeps it.
    binary: Vec<BytesPair>,
    configuration: Vec<TextPair>,
}

impl Eq for Pairs {}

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

/// A group of tables, whose names are spelled `namespace:table`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespaceDescriptor {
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
            self.options.text.insert(key.into(), value.to_string());
            self
        }

        #[must_use]
        pub fn without_option(mut self, key: &str) -> Self {
            self.options.text.remove(key);
            self
        }

        pub fn option(&self, key: &str) -> Option<&str> {
            self.options.text.get(key).map(String::as_str)
        }

        pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
            self.options.text.iter().map(|(key, value)| (key.as_str(), value.as_str()))
        }
    };
}

impl TableDescriptor {
    /// A table needs at least one family.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), families: Vec::new(), options: Pairs::default() }
    }

    /// Takes a [`FamilyDescriptor`], or just a name. It replaces a family of that name.
    #[must_use]
    pub fn with_family(mut self, family: impl Into<FamilyDescriptor>) -> Self {
        let family = family.into();
        match self.families.iter_mut().find(|other| other.name == family.name) {
            Some(other) => *other = family,
            None => self.families.push(family),
        }
        self
    }

    #[must_use]
    pub fn without_family(mut self, name: &str) -> Self {
        self.families.retain(|family| family.name != name);
        self
    }

    pub fn family(&self, name: &str) -> Option<&FamilyDescriptor> {
        self.families.iter().find(|family| family.name == name)
    }

    pub fn families(&self) -> &[FamilyDescriptor] {
        &self.families
    }

    having_a_name_and_options!();

    pub(crate) fn to_wire(&self) -> Result<TableSchema> {
        let family = |family: &FamilyDescriptor| FamilySchema {
            name: family.name.clone().into(),
            attributes: family.options.attributes(),
            configuration: family.options.configuration.clone(),
        };
        Ok(TableSchema {
            name: self.name.parse::<TableName>().map_err(Error::invalid)?.to_wire(),
            attributes: self.options.attributes(),
            families: self.families.iter().map(family).collect(),
            configuration: self.options.configuration.clone(),
        })
    }

    pub(crate) fn from_wire(wire: &TableSchema) -> Result<Self> {
        let family = |wire: &FamilySchema| FamilyDescriptor {
            name: text(&wire.name),
            options: Pairs::new(&wire.attributes, &wire.configuration),
        };
        Ok(Self {
            name: TableName::from_wire(&wire.name).map_err(Error::bad_reply)?.to_string(),
            families: wire.families.iter().map(family).collect(),
            options: Pairs::new(&wire.attributes, &wire.configuration),
        })
    }
}

impl FamilyDescriptor {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), options: Pairs::default() }
    }

    /// Keeps so many versions of each column. The default is one.
    #[must_use]
    pub fn with_versions(self, versions: u32) -> Self {
        self.with_option("VERSIONS", versions)
    }

    /// Cells expire so long after their timestamps, rounded up to a second.
    #[must_use]
    pub fn with_ttl(self, ttl: Duration) -> Self {
        self.with_option("TTL", ttl.as_millis().div_ceil(1000).min(i32::MAX as u128))
    }

    having_a_name_and_options!();
}

impl From<&str> for FamilyDescriptor {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl NamespaceDescriptor {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), options: Pairs::default() }
    }

    having_a_name_and_options!();

    pub(crate) fn to_wire(&self) -> Namespace {
        let configuration = self.options().map(|(key, value)| TextPair { key: key.into(), value: value.into() });
        Namespace { name: self.name.clone().into(), configuration: configuration.collect() }
    }

    pub(crate) fn from_wire(wire: Namespace) -> Self {
        let namespace = Self::new(text(&wire.name));
        wire.configuration.into_iter().fold(namespace, |namespace, pair| namespace.with_option(pair.key, pair.value))
    }
}

impl Pairs {
    fn new(attributes: &[BytesPair], configuration: &[TextPair]) -> Self {
        let mut pairs = Self { configuration: configuration.to_vec(), ..Self::default() };
        for pair in attributes {
            match (str::from_utf8(&pair.key), str::from_utf8(&pair.value)) {
                (Ok(key), Ok(value)) => _ = pairs.text.insert(key.into(), value.into()),
                _ => pairs.binary.push(pair.clone()),
            }
        }
        pairs
    }

    fn attributes(&self) -> Vec<BytesPair> {
        let text =
            self.text.iter().map(|(key, value)| BytesPair { key: key.clone().into(), value: value.clone().into() });
        self.binary.iter().cloned().chain(text).collect()
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
