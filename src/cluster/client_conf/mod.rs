//! A directory with which stock clients reach a cluster: site files, credentials, and `env` for a shell to source.

#![expect(clippy::disallowed_methods, reason = "these files are no role's")]
#![allow(missing_docs, reason = "it is no stable API")]

mod credentials;
mod environment;
mod site_files;

use std::collections::BTreeMap;
use std::fs::{DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use howdah_protocol::hdfs::Credentials;

use super::ClusterError;
pub use credentials::{AUTHORITY_FILE, CERTIFICATE_FILE, CREDENTIALS_VARIABLE};
pub use environment::Variables;
pub use site_files::SITE_FILES;

/// How their keys begin.
const CLIENT_SETTINGS: [&str; 8] = [
    "dfs.client.",
    "dfs.replication",
    "dfs.blocksize",
    "fs.trash.",
    "fs.permissions.",
    "ipc.client.",
    "hbase.client.",
    "zookeeper.znode.",
];

/// What clients are to know of a cluster.
pub struct ClientConf {
    /// By the ready file's keys.
    pub endpoints: Vec<(&'static str, String)>,
    /// The NameNodes, their HTTP ports and the Masters, where there are several.
    pub machines: [Vec<String>; 3],
    /// They go to the clients too, but for those that say where the cluster is.
    pub settings: BTreeMap<String, String>,
    pub access: Access,
    /// The path of the tables, if they are on this file system. `hbck` and the tools of snapshots look there.
    pub root: Option<String>,
}

pub enum Access {
    Open,
    /// With the id of the tables' cluster, by which HBase's client picks its token.
    Credentials(Box<Credentials>, Option<String>),
    /// The certificate to trust, in DER, and the variables of a temporary KDC.
    Kerberos(Vec<u8>, Vec<(&'static str, String)>),
}

type Files = Vec<(&'static str, Vec<u8>)>;

impl ClientConf {
    /// Keeps only the settings of clients. A server's site files may hold passwords, and keys to other stores.
    pub fn for_any_user(mut self) -> Self {
        let is_of_clients =
            |key: &str| CLIENT_SETTINGS.iter().any(|it| key.starts_with(it)) && !key.contains("password");
        self.settings.retain(|key, _| is_of_clients(key));
        self
    }

    /// Gives the variables that `env` sets.
    pub fn write(&self, directory: &Path) -> Result<Variables, ClusterError> {
        let failure = |error| ClusterError::new(format_args!("cannot write to {}: {error}", directory.display()));
        let directory = std::path::absolute(directory).map_err(failure)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).map_err(failure)?;
        let (variables, place) = (Variables::of(self), directory.display().to_string());
        let files =
            [site_files::of(self), credentials::files(self, &place), vec![("env", variables.script(&place).into())]];
        // A former start may have had another kind of authentication.
        credentials::NAMES.iter().for_each(|name| drop(std::fs::remove_file(directory.join(name))));
        files.concat().iter().try_for_each(|(name, contents)| replace(&directory, name, contents)).map_err(failure)?;
        Ok(variables.within(&place))
    }

    fn endpoint(&self, key: &str) -> Option<&str> {
        self.endpoints.iter().find(|(other, _)| *other == key).map(|(_, url)| url.as_str())
    }

    /// As `host:port`: those of a group, or else the one that has this key.
    fn addresses<'a>(&'a self, key: &str, group: &'a [String]) -> Vec<&'a str> {
        match group {
            [] => Vec::from_iter(self.endpoint(key).and_then(|url| url.rsplit('/').next())),
            _ => group.iter().map(String::as_str).collect(),
        }
    }
}

/// By a rename, since a file that is there already may be open to others, or a link to elsewhere.
fn replace(directory: &Path, name: &str, contents: &[u8]) -> std::io::Result<()> {
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o600)).tempfile_in(directory)?;
    draft.write_all(contents)?;
    Ok(draft.persist(directory.join(name)).map(drop)?)
}
