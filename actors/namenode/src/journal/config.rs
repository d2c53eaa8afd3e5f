//! The journal's settings.

use std::path::PathBuf;

use howdah_runtime::{SettingError, Settings};

#[derive(Clone, Debug)]
pub struct Config {
    /// At least one.
    pub(super) directories: Vec<PathBuf>,
    pub(super) images_kept: usize,
    /// NameNodes that share DataNodes must be made with the same one.
    pub(super) cluster_id: Option<String>,
}

impl Config {
    pub fn from_settings(settings: &Settings, directory: PathBuf) -> Result<Self, SettingError> {
        const KEPT: &str = "dfs.namenode.num.checkpoints.retained";
        const CLUSTER: &str = "howdah.cluster.id";
        let (images_kept, cluster_id) = (settings.number(KEPT, 2)?, settings.text(CLUSTER));
        settings.require(KEPT, images_kept > 0, "at least 1")?;
        let is_plain = |id: &str| id.len() <= 255 && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        settings.require(CLUSTER, cluster_id.is_none_or(is_plain), "at most 255 letters, digits, '-', '_' and '.'")?;
        Ok(Self { directories: vec![directory], images_kept, cluster_id: cluster_id.map(String::from) })
    }
}

impl crate::Config {
    /// Keeps the journal in these directories too.
    pub fn mirrored_to(mut self, directories: Vec<PathBuf>) -> Self {
        self.journal.directories.extend(directories);
        self
    }
}
