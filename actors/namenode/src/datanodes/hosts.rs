//! The operator's lists: which hosts may join, which are to leave, and which rack each is in.
//!
//! A host is an IP address or the name that a DataNode registers under, with or without its transfer port. `#` starts
//! a comment.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use howdah_protocol::hdfs::DatanodeId;
use howdah_runtime::Disk;

use super::Tuning;

const DEFAULT_RACK: &str = "/default-rack";

#[derive(Default)]
pub struct Hosts {
    /// Empty lets every host in.
    included: BTreeSet<String>,
    excluded: BTreeSet<String>,
    racks: BTreeMap<String, String>,
}

impl Hosts {
    /// Blocks on the disk.
    pub fn read(disk: &dyn Disk, tuning: &Tuning) -> io::Result<Self> {
        let mut hosts = Self::default();
        for (path, list) in
            [(&tuning.included_hosts, &mut hosts.included), (&tuning.excluded_hosts, &mut hosts.excluded)]
        {
            read_lines(disk, path.as_deref(), |words| {
                list.extend(words.iter().map(|word| host(word)).collect::<Result<Vec<_>, _>>()?);
                Ok(())
            })?;
        }
        read_lines(disk, tuning.racks.as_deref(), |words| match words {
            [name, rack] if rack.starts_with('/') => {
                host(name).map(|host| drop(hosts.racks.insert(host, (*rack).into())))
            }
            _ => Err("expected a host and a rack, such as `node1 /rack1`".into()),
        })?;
        Ok(hosts)
    }

    pub fn includes(&self, node: &DatanodeId) -> bool {
        self.included.is_empty() || names_of(node).iter().any(|name| self.included.contains(name))
    }

    pub fn excludes(&self, node: &DatanodeId) -> bool {
        names_of(node).iter().any(|name| self.excluded.contains(name))
    }

    pub fn rack(&self, node: &DatanodeId) -> &str {
        names_of(node).iter().find_map(|name| self.racks.get(name)).map_or(DEFAULT_RACK, String::as_str)
    }
}

/// The most particular first.
pub fn names_of(node: &DatanodeId) -> [String; 4] {
    let host = node.host.to_ascii_lowercase();
    [node.link_name(), format!("{host}:{}", node.transfer_port), node.ip.clone(), host]
}

/// A word that can match no node would leave one in service without a sign.
fn host(word: &str) -> Result<String, String> {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c)) {
        return Ok(word.to_ascii_lowercase());
    }
    Err(format!("{word:?} is not a host; put one on each line"))
}

fn read_lines(
    disk: &dyn Disk,
    path: Option<&Path>,
    mut take: impl FnMut(&[&str]) -> Result<(), String>,
) -> io::Result<()> {
    let Some(path) = path else { return Ok(()) };
    let refusal = |cause: String| io::Error::new(io::ErrorKind::InvalidData, format!("{}: {cause}", path.display()));
    let text = String::from_utf8(disk.read(path)?).map_err(|error| refusal(error.to_string()))?;
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let words: Vec<_> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
        if !words.is_empty() {
            take(&words).map_err(|cause| refusal(format!("line {number}: {cause}")))?;
        }
    }
    Ok(())
}
