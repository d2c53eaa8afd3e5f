//! `${other.key}`, `${env.NAME:-default}` and Java's `${user.name}`, in the values of settings.

use std::env;

use super::{Settings, current_name};

/// Hadoop's limit on `${…}` in one value, which ends a circle of references.
const MAX_REFERENCES: usize = 20;
const MAX_VALUE_BYTES: usize = 1 << 20;
/// Those of Apache's defaults that site files build on. They count in references alone: a key that is not set keeps
/// Howdah's own default, so no data moves to `/tmp`.
const APACHE_DEFAULTS: [(&str, &str); 14] = [
    ("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"),
    ("fs.defaultFS", "file:///"),
    ("dfs.namenode.name.dir", "file://${hadoop.tmp.dir}/dfs/name"),
    ("dfs.namenode.checkpoint.dir", "file://${hadoop.tmp.dir}/dfs/namesecondary"),
    ("dfs.datanode.data.dir", "file://${hadoop.tmp.dir}/dfs/data"),
    ("dfs.blocksize", "134217728"),
    ("dfs.replication", "3"),
    ("hbase.tmp.dir", "${java.io.tmpdir}/hbase-${user.name}"),
    ("hbase.rootdir", "${hbase.tmp.dir}/hbase"),
    ("hbase.master.port", "16000"),
    ("hbase.regionserver.port", "16020"),
    ("hbase.zookeeper.property.clientPort", "2181"),
    ("hbase.hregion.max.filesize", "10737418240"),
    ("hbase.hregion.memstore.flush.size", "134217728"),
];

/// A reference to nothing stays as it is, and so does a value that leads in a circle. Real site files have both in keys
/// that only Java reads, so it is for the reader of a key to refuse them.
pub fn fill_in(value: &str, settings: &Settings) -> String {
    let first_known = |text: &str| {
        text.match_indices("${").find_map(|(start, _)| {
            // Of nested ones, the innermost comes first.
            let (name, _) = text[start + 2..].split_once('}').filter(|(name, _)| !name.contains("${"))?;
            Some((start..start + name.len() + 3, meaning(name, settings)?))
        })
    };
    let mut text = value.to_owned();
    for _ in 0..=MAX_REFERENCES {
        let Some((reference, meaning)) = first_known(&text) else { return text };
        text.replace_range(reference, &meaning);
        if text.len() > MAX_VALUE_BYTES {
            break;
        }
    }
    value.into()
}

fn meaning(name: &str, settings: &Settings) -> Option<String> {
    let key = current_name(name);
    let default = || APACHE_DEFAULTS.iter().find(|(other, _)| *other == key).map(|(_, value)| value.to_string());
    of_process(name).or_else(|| settings.get(key).cloned()).or_else(default)
}

/// Java's system properties, and the environment.
fn of_process(name: &str) -> Option<String> {
    match name {
        "user.name" => uzers::get_current_username()?.into_string().ok(),
        "user.home" => env::home_dir()?.into_os_string().into_string().ok(),
        "user.dir" => env::current_dir().ok()?.into_os_string().into_string().ok(),
        "java.io.tmpdir" => env::temp_dir().into_os_string().into_string().ok(),
        "file.separator" => Some("/".into()),
        _ => variable(name.strip_prefix("env.")?),
    }
}

/// As in a shell, `NAME-default` is for a variable that is unset, and `NAME:-default` for an empty one too.
fn variable(expression: &str) -> Option<String> {
    let Some((name, default)) = expression.split_once('-') else { return env::var(expression).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.into()))
}
