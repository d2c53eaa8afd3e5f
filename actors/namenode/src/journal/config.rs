//! The journal's settings.

use std::path::PathBuf;

use howdah_runtime::{SettingError, Settings};

/// It names a transaction, so one that is left set gives up nothing at a later damage.
pub(super) const RECOVER_TO: &str = "howdah.namenode.recover-to";
/// Likewise.
pub(super) const LEAVE_GROUP_AT: &str = "howdah.namenode.leave-group-at";

/// What else the machine keeps of the file system. It tells a journal that is lost from one that never was.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// Files that exist only once the file system has.
    pub traces: Vec<PathBuf>,
    /// The directory of a Secondary. It is only read.
    pub secondary: Option<PathBuf>,
    /// Where to note that the journal has gone on without one of its directories.
    pub witness: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Config {
    /// At least one.
    pub(super) directories: Vec<PathBuf>,
    pub(super) images_kept: usize,
    /// With twice as many since its last image, and a Secondary evidently absent, a NameNode makes one itself.
    pub(super) checkpoint_transactions: u64,
    /// NameNodes that share DataNodes must be made with the same one.
    pub(super) cluster_id: Option<String>,
    /// The operator gives up what follows this transaction, if a damaged journal reaches just so far. 0 for none.
    pub(super) recover_to: u64,
    /// The operator makes a lone NameNode of a member whose journal reaches just so far. 0 for none.
    pub leave_group_at: u64,
    pub(super) surroundings: Surroundings,
}

impl Config {
    pub fn from_settings(settings: &Settings, directory: PathBuf) -> Result<Self, SettingError> {
        const KEPT: &str = "dfs.namenode.num.checkpoints.retained";
        const CLUSTER: &str = "howdah.cluster.id";
        let (images_kept, cluster_id) = (settings.number(KEPT, 2)?, settings.text(CLUSTER));
        settings.require(KEPT, images_kept > 0, "at least 1")?;
        let is_plain = |id: &str| id.len() <= 255 && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        settings.require(CLUSTER, cluster_id.is_none_or(is_plain), "at most 255 letters, digits, '-', '_' and '.'")?;
        Ok(Self {
            directories: vec![directory],
            images_kept,
            checkpoint_transactions: settings.number("dfs.namenode.checkpoint.txns", 1_000_000)?,
            cluster_id: cluster_id.map(String::from),
            recover_to: settings.number(RECOVER_TO, 0)?,
            leave_group_at: settings.number(LEAVE_GROUP_AT, 0)?,
            surroundings: Surroundings::default(),
        })
    }
}

impl crate::Config {
    /// Keeps the journal in these directories too.
    pub fn mirrored_to(mut self, directories: Vec<PathBuf>) -> Self {
        self.journal.directories.extend(directories);
        self
    }

    pub fn within(mut self, surroundings: Surroundings) -> Self {
        self.journal.surroundings = surroundings;
        self
    }
}
