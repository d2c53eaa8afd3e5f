//! Settings from Hadoop's `*-site.xml` files and from `-D`.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

mod references;
mod site_file;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::Outcome;
use site_file::SiteFiles;

/// Later ones win.
pub const SITE_FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "hbase-site.xml"];

pub type Settings = BTreeMap<String, String>;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingFlags {
    /// Read core-site.xml, hdfs-site.xml and hbase-site.xml from this directory
    #[arg(long, global = true, value_name = "DIR")]
    conf: Option<PathBuf>,
    /// One setting, such as -D dfs.blocksize=16m; it wins over --conf
    #[arg(short = 'D', global = true, value_name = "KEY=VALUE", value_parser = parse_definition)]
    definitions: Vec<(String, String)>,
}

fn parse_definition(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().into(), value.into())).ok_or("expected KEY=VALUE")
}

impl SettingFlags {
    pub fn read(self) -> Outcome<Settings> {
        let mut settings = self.conf.as_deref().map(read_directory).transpose()?.unwrap_or_default();
        settings.extend(self.definitions);
        Ok(settings.iter().map(|(key, value)| (key.clone(), references::fill_in(value, &settings))).collect())
    }
}

fn read_directory(directory: &Path) -> Outcome<Settings> {
    let paths: Vec<_> = SITE_FILES.iter().map(|name| directory.join(name)).filter(|path| path.exists()).collect();
    if paths.is_empty() {
        return Err(format!("{} has none of {}", directory.display(), SITE_FILES.join(", ")).into());
    }
    let mut files = SiteFiles::default();
    for path in paths {
        let added = std::fs::read_to_string(&path).map_err(Into::into).and_then(|xml| files.add(&xml));
        added.map_err(|error| format!("{}: {error}", path.display()))?;
    }
    Ok(files.settings)
}
