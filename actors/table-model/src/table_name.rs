//! Names of tables. A legal name is also a safe pair of directory names.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::{self, exception};

pub const DEFAULT_NAMESPACE: &str = "default";
pub const SYSTEM_NAMESPACE: &str = "hbase";
/// The file system's limit on one component of a path.
const MAX_PART_BYTES: usize = 255;

/// A name, a schema or a region that breaks a rule, and which.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl From<Invalid> for RemoteError {
    fn from(invalid: Invalid) -> Self {
        exception::refusal(invalid.0)
    }
}

/// Spelled `namespace:qualifier`, or just `qualifier` in the default namespace, and ordered by that spelling.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName(Arc<str>);

impl TableName {
    pub fn new(namespace: &str, qualifier: &str) -> Result<Self, Invalid> {
        Self::check_namespace(namespace)?;
        if !is_legal(qualifier, "-.") {
            return Err(Invalid(format!(
                "{qualifier:?} is not a table name: use up to {MAX_PART_BYTES} bytes of letters, digits and '_', \
                 with '-' and '.' after the first"
            )));
        }
        Ok(Self(match namespace {
            DEFAULT_NAMESPACE => qualifier.into(),
            _ => format!("{namespace}:{qualifier}").into(),
        }))
    }

    pub fn check_namespace(namespace: &str) -> Result<(), Invalid> {
        is_legal(namespace, "").then_some(()).ok_or_else(|| {
            Invalid(format!(
                "{namespace:?} is not a namespace: use up to {MAX_PART_BYTES} bytes of letters, digits and '_'"
            ))
        })
    }

    pub fn meta() -> Self {
        Self("hbase:meta".into())
    }

    pub fn is_meta(&self) -> bool {
        self.as_str() == "hbase:meta"
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn namespace(&self) -> &str {
        split(&self.0).0
    }

    pub fn qualifier(&self) -> &str {
        split(&self.0).1
    }

    /// Where the table's regions are kept.
    pub fn directory(&self, root: &str) -> String {
        format!("{}/data/{}/{}", root.trim_end_matches('/'), self.namespace(), self.qualifier())
    }

    pub fn from_wire(wire: &hbase::TableName) -> Result<Self, Invalid> {
        Self::new(&String::from_utf8_lossy(&wire.namespace), &String::from_utf8_lossy(&wire.qualifier))
    }

    pub fn to_wire(&self) -> hbase::TableName {
        let copy = |part: &str| Bytes::copy_from_slice(part.as_bytes());
        hbase::TableName { namespace: copy(self.namespace()), qualifier: copy(self.qualifier()) }
    }
}

fn is_legal(part: &str, marks: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    part.len() <= MAX_PART_BYTES && part.starts_with(is_word) && part.chars().all(|c| is_word(c) || marks.contains(c))
}

fn split(name: &str) -> (&str, &str) {
    name.split_once(':').unwrap_or((DEFAULT_NAMESPACE, name))
}

impl FromStr for TableName {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let (namespace, qualifier) = split(name);
        Self::new(namespace, qualifier)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_namespace_is_not_spelled() {
        let name: TableName = "default:t.1".parse().unwrap();
        assert_eq!((name.as_str(), name.directory("/hbase").as_str()), ("t.1", "/hbase/data/default/t.1"));
        assert_eq!(TableName::from_wire(&TableName::meta().to_wire()), Ok(TableName::meta()));
    }

    #[test]
    fn a_name_that_could_leave_its_directory_or_confuse_meta_is_refused() {
        let refusal = |name: &str| name.parse::<TableName>().unwrap_err().0;
        for name in ["", "..", ".t", "-t", "a/b", "a,b", "a b", "n:", "a:b:c", &"t".repeat(256)] {
            assert!(refusal(name).contains("is not a table name"), "{name:?}");
        }
        for name in [":t", "n.s:t"] {
            assert!(refusal(name).contains("is not a namespace"), "{name:?}");
        }
    }
}
