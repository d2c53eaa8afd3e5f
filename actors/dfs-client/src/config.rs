//! Who the client is, and what its new files get unless told otherwise.

use howdah_protocol::hdfs::Claim;
use howdah_runtime::{SettingError, Settings};

#[derive(Clone, Debug)]
pub struct Config {
    pub user: String,
    /// The holder of this client's leases. `None` makes up one that no other client has.
    pub client_name: Option<String>,
    /// `None` takes the NameNode's default, as for `replication`.
    pub block_size: Option<u64>,
    pub replication: Option<u16>,
    pub umask: u16,
    /// Of new files and directories.
    pub claim: Claim,
}

impl Config {
    pub fn new(user: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            client_name: None,
            block_size: None,
            replication: None,
            umask: 0o022,
            claim: Claim::Ordinary,
        }
    }

    /// For a server of the tables, whose files are what frees a full disk.
    pub fn for_upkeep(&self) -> Self {
        Self { claim: Claim::Upkeep, ..self.clone() }
    }

    pub fn from_settings(settings: &Settings, user: impl Into<String>) -> Result<Self, SettingError> {
        const BLOCK_SIZE: &str = "dfs.blocksize";
        const REPLICATION: &str = "dfs.replication";
        let defaults = Self::new(user);
        let octal = |text: &str| u16::from_str_radix(text, 8).ok().filter(|&mask| mask <= 0o777);
        Ok(Self {
            block_size: settings.text(BLOCK_SIZE).map(|_| settings.size(BLOCK_SIZE, 0)).transpose()?,
            replication: settings.text(REPLICATION).map(|_| settings.number(REPLICATION, 0)).transpose()?,
            umask: settings.parse("fs.permissions.umask-mode", defaults.umask, "an octal mask such as 022", octal)?,
            ..defaults
        })
    }
}
