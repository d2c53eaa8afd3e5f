//! Settings from Hadoop's `*-site.xml` files and from `-D`.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::Outcome;

/// Later ones win.
pub const SITE_FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "hbase-site.xml"];
/// Hadoop's limit on `${…}` in one value, which ends a circle of references.
const MAX_REFERENCES: usize = 20;
const MAX_VALUE_BYTES: usize = 1 << 20;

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

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Document {
    Configuration {
        #[serde(default, rename = "$value")]
        entries: Vec<Entry>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    Property {
        #[serde(alias = "@name")]
        name: String,
        #[serde(default, alias = "@value")]
        value: String,
    },
}

fn parse_definition(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().into(), value.into())).ok_or("expected KEY=VALUE")
}

impl SettingFlags {
    pub fn read(self) -> Outcome<Settings> {
        let mut settings = self.conf.as_deref().map(read_directory).transpose()?.unwrap_or_default();
        settings.extend(self.definitions);
        Ok(settings.iter().map(|(key, value)| (key.clone(), expand(value, &settings))).collect())
    }
}

fn read_directory(directory: &Path) -> Outcome<Settings> {
    let paths: Vec<_> = SITE_FILES.iter().map(|name| directory.join(name)).filter(|path| path.exists()).collect();
    if paths.is_empty() {
        return Err(format!("{} has none of {}", directory.display(), SITE_FILES.join(", ")).into());
    }
    let read = |path: &Path| parse(&std::fs::read_to_string(path)?);
    let mut settings = Settings::new();
    for path in paths {
        settings.extend(read(&path).map_err(|error| format!("{}: {error}", path.display()))?);
    }
    Ok(settings)
}

fn parse(xml: &str) -> Outcome<Settings> {
    let Document::Configuration { entries } = quick_xml::de::from_str(xml).map_err(|error| match error {
        quick_xml::DeError::UnexpectedEof if !xml.contains("<configuration") => "it has no <configuration>".into(),
        other => other.to_string(),
    })?;
    Ok(entries.into_iter().map(|Entry::Property { name, value }| (name.trim().into(), value.trim().into())).collect())
}

/// Fills in `${other.key}` and `${env.NAME}`. A reference to nothing stays as it is, as in Hadoop.
fn expand(value: &str, settings: &Settings) -> String {
    let first_known = |text: &str| {
        text.match_indices("${").find_map(|(start, _)| {
            let (name, _) = text[start + 2..].split_once('}')?;
            let from_environment = || std::env::var(name.strip_prefix("env.")?).ok();
            Some((start..start + name.len() + 3, settings.get(name).cloned().or_else(from_environment)?))
        })
    };
    let mut text = value.to_owned();
    for _ in 0..MAX_REFERENCES {
        let Some((reference, meaning)) = first_known(&text).filter(|_| text.len() < MAX_VALUE_BYTES) else { break };
        text.replace_range(reference, &meaning);
    }
    text
}
