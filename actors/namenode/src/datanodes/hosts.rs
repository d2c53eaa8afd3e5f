//! The operator's lists: which hosts may join, which are to leave, and which rack each is in.
//!
//! A host is an IP address or the name that a DataNode registers under, with or without its transfer port; or a
//! DataNode's UUID. `#` starts a comment.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use howdah_protocol::hdfs::DatanodeId;
use howdah_runtime::Disk;

use super::{Standing, Tuning};

const DEFAULT_RACK: &str = "/default-rack";

#[derive(Clone, Default)]
pub struct Hosts {
    /// Empty lets every host in.
    included: BTreeSet<String>,
    excluded: BTreeSet<String>,
    racks: BTreeMap<String, String>,
    /// Excluded by a call, and so kept in the journal. One that is in maintenance has the end of that.
    pub decommissioned: BTreeMap<String, Option<u64>>,
}

impl Hosts {
    /// Blocks on the disk.
    pub fn read(disk: &dyn Disk, tuning: &Tuning) -> io::Result<Self> {
        let mut hosts = Self { excluded: read_list(disk, tuning.excluded_hosts.as_deref())?, ..Self::default() };
        hosts.included = read_list(disk, tuning.included_hosts.as_deref())?;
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

    /// That in which a node that has just registered begins.
    pub fn standing(&self, node: &DatanodeId) -> Standing {
        let names = names_of(node);
        match names.iter().find_map(|name| self.decommissioned.get(name)) {
            _ if names.iter().any(|name| self.excluded.contains(name)) => Standing::Decommissioning,
            Some(None) => Standing::Decommissioning,
            Some(Some(_)) => Standing::EnteringMaintenance,
            None => Standing::InService,
        }
    }

    pub fn rack(&self, node: &DatanodeId, by_script: Option<&String>) -> String {
        names_of(node)
            .iter()
            .find_map(|name| self.racks.get(name))
            .or(by_script)
            .map_or(DEFAULT_RACK, String::as_str)
            .into()
    }
}

pub fn read_list(disk: &dyn Disk, path: Option<&Path>) -> io::Result<BTreeSet<String>> {
    let mut list = BTreeSet::new();
    read_lines(disk, path, |words| {
        list.extend(words.iter().map(|word| host(word)).collect::<Result<Vec<_>, _>>()?);
        Ok(())
    })?;
    Ok(list)
}

/// The most particular first.
pub fn names_of(node: &DatanodeId) -> [String; 5] {
    let host = node.host.to_ascii_lowercase();
    [node.uuid.to_ascii_lowercase(), node.link_name(), format!("{host}:{}", node.transfer_port), node.ip.clone(), host]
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
    let text = String::from_utf8(disk.read(path)?).map_err(|_| refusal("it is not UTF-8 text".into()))?;
    // A line may end in CR alone, and files that were joined have a byte-order mark wherever one began.
    let text = text.replace("\r\n", "\n").replace('\u{feff}', "");
    for (number, line) in (1..).zip(text.split(['\r', '\n'])) {
        let words: Vec<_> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
        if !words.is_empty() {
            take(&words).map_err(|cause| refusal(format!("line {number}: {cause}")))?;
        }
    }
    Ok(())
}
