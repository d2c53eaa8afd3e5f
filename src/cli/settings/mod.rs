//! Settings from Hadoop's `*-site.xml` files and from `-D`.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

mod references;
mod site_file;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use howdah::client_conf::SITE_FILES;

use crate::Outcome;
use site_file::SiteFiles;

/// Under today's names, and with their references filled in.
pub type Settings = BTreeMap<String, String>;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingFlags {
    /// Read core-site.xml, hdfs-site.xml and hbase-site.xml from this directory
    #[arg(long, global = true, value_name = "DIR")]
    pub conf: Option<PathBuf>,
    /// One setting, such as -D dfs.blocksize=16m; it wins over --conf
    #[arg(short = 'D', global = true, value_name = "KEY=VALUE", value_parser = parse_definition)]
    definitions: Vec<(String, String)>,
}

fn parse_definition(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (current_name(key).into(), value.into())).ok_or("expected KEY=VALUE")
}

impl SettingFlags {
    pub fn read(self) -> Outcome<Settings> {
        let files = self.conf.as_deref().map(read_directory).transpose()?.unwrap_or_default();
        let [of_hdfs, mut settings] = files.map(|mut settings| {
            settings.extend(self.definitions.iter().cloned());
            Settings::from_iter(
                settings.iter().map(|(key, value)| (key.clone(), references::fill_in(value, &settings))),
            )
        });
        // Hadoop never reads hbase-site.xml, so what that changes of Hadoop's settings holds only for the tables.
        let is_hadoops = |key: &str| ["fs.", "dfs.", "hadoop.", "net."].iter().any(|prefix| key.starts_with(prefix));
        for (key, value) in of_hdfs.into_iter().filter(|(key, value)| is_hadoops(key) && !value.contains("${")) {
            if let Some(of_hbase) = settings.insert(key.clone(), value.clone()).filter(|other| *other != value) {
                settings.entry(format!("{}{key}", howdah_runtime::Settings::TABLES_SCOPE)).or_insert(of_hbase);
            }
        }
        Ok(settings)
    }
}

/// For reading values with their units, as the servers do.
pub fn typed(settings: &Settings) -> howdah_runtime::Settings {
    settings.iter().collect()
}

fn current_name(key: &str) -> &str {
    howdah_runtime::Settings::current_name(key)
}

/// What HDFS reads, and what HBase reads.
fn read_directory(directory: &Path) -> Outcome<[Settings; 2]> {
    // A link that leads nowhere is a file that cannot be read, and not one that is absent.
    let paths = SITE_FILES.map(|name| Some(directory.join(name)).filter(|path| path.symlink_metadata().is_ok()));
    if paths.iter().all(Option::is_none) {
        return Err(format!("{} has none of {}", directory.display(), SITE_FILES.join(", ")).into());
    }
    let ([core, hdfs, hbase], mut files) = (paths, SiteFiles::new(directory));
    core.iter().chain(&hdfs).try_for_each(|path| files.add(path))?;
    let of_hdfs = files.settings.clone();
    hbase.iter().try_for_each(|path| files.add(path))?;
    Ok([of_hdfs, files.settings])
}
