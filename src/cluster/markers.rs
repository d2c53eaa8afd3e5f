//! What a data directory remembers of its last start. Its roles' directories cannot tell, since they may be lost or
//! elsewhere. Each marker is the name of an empty file, so no crash can leave half of one.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use howdah_runtime::{Disk, Open};

use super::home::MAX_SERVERS;

const DATANODES: &str = "datanodes.";
const REGIONSERVERS: &str = "regionservers.";
const PORT: &str = "port.";
const ELSEWHERE: &str = "elsewhere.";

#[derive(Clone, Default, PartialEq)]
pub struct Markers {
    /// Noted only once the file system exists.
    pub datanodes: Option<usize>,
    /// Of the last start that had any.
    pub regionservers: Option<usize>,
    /// The free ports that clients were told, by name.
    pub ports: BTreeMap<String, u16>,
    /// The settings and flags that keep some of the data outside.
    pub elsewhere: Vec<String>,
}

impl Markers {
    pub fn among<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Self {
        let count = |prefix| {
            let counts = names.clone().filter_map(|name| name.strip_prefix(prefix)?.parse().ok());
            counts.filter(|count| *count <= MAX_SERVERS).max()
        };
        let ports = names.clone().filter_map(|name| name.strip_prefix(PORT)?.rsplit_once('.'));
        Self {
            datanodes: count(DATANODES),
            regionservers: count(REGIONSERVERS),
            ports: ports.filter_map(|(name, number)| Some((name.into(), number.parse().ok()?))).collect(),
            elsewhere: names.filter_map(|name| name.strip_prefix(ELSEWHERE)).map(String::from).collect(),
        }
    }

    pub fn names(&self) -> Vec<String> {
        let elsewhere = self.elsewhere.iter().map(|cause| format!("{ELSEWHERE}{cause}"));
        let counts = [(DATANODES, self.datanodes), (REGIONSERVERS, self.regionservers)];
        let counts = counts.into_iter().filter_map(|(prefix, count)| Some(format!("{prefix}{}", count?)));
        let ports = self.ports.iter().map(|(name, number)| format!("{PORT}{name}.{number}"));
        counts.chain(ports).chain(elsewhere).collect()
    }

    /// Blocks on the disk.
    pub fn replace(&self, former: &Self, disk: &dyn Disk, data: &Path) -> io::Result<()> {
        let (new, old) = (self.names(), former.names());
        for name in new.iter().filter(|name| !old.contains(name)) {
            disk.open(&data.join(name), Open::Create)?;
        }
        old.iter().filter(|name| !new.contains(name)).try_for_each(|name| disk.remove_file(&data.join(name)))?;
        disk.sync_dir(data)
    }
}
