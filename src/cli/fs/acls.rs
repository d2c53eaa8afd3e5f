//! ACLs and extended attributes: `getfacl`, `setfacl`, `getfattr` and `setfattr`.

use howdah::Bytes;
use howdah::fs::{AclEntry, AclKind, Error};
use howdah_dfs_client::acl;
use howdah_dfs_client::xattr::{self, Encoding};
use serde_json::{Value, json};

use super::paths::Entry;
use super::shell::Shell;
use crate::Outcome;

/// Show the access control lists of paths
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs getfacl -R /reports")]
pub struct Getfacl {
    /// Everything below, too
    #[arg(short = 'R', long)]
    recursive: bool,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Getfacl {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let print = async |Entry { shown, status }: &Entry| {
            let (entries, owner, group) = (shell.fs.acl(&status.path).await?, &status.owner, &status.group);
            if shell.json {
                let entries: Value = entries.iter().map(AclEntry::to_string).collect();
                return shell.line(json!({"path": status.path, "owner": owner, "group": group, "entries": entries}));
            }
            let mut lines = vec![format!("# file: {shown}"), format!("# owner: {owner}"), format!("# group: {group}")];
            if status.permission & 0o1000 != 0 {
                lines.push(format!("# flags: --{}", if status.permission & 1 != 0 { 't' } else { 'T' }));
            }
            lines.extend(entries.iter().map(|entry| with_effect(entry, &entries)));
            lines.iter().try_for_each(|line| shell.line(line))?;
            shell.line("")
        };
        shell.visit(&self.paths, self.recursive, print).await
    }
}

/// An entry, and what the mask leaves of it if that is less.
fn with_effect(entry: &AclEntry, all: &[AclEntry]) -> String {
    let mask = all.iter().find(|mask| mask.kind == AclKind::Mask && mask.is_default == entry.is_default);
    let is_masked = entry.name.is_some() || entry.kind == AclKind::Group;
    match mask.map(|mask| mask.permission & entry.permission) {
        Some(left) if is_masked && left != entry.permission => format!("{entry}\t#effective:{}", acl::letters(left)),
        _ => entry.to_string(),
    }
}

/// Change the access control lists of paths
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  howdah fs setfacl -R -m user:ada:r-x,default:user:ada:r-x /reports
  howdah fs setfacl -x user:ada /reports
  howdah fs setfacl --set user::rw-,group::r--,other::--- /reports/report.csv")]
pub struct Setfacl {
    /// Everything below, too
    #[arg(short = 'R', long)]
    recursive: bool,
    #[command(flatten)]
    change: AclChange,
    #[arg(required = true)]
    paths: Vec<String>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct AclChange {
    /// Add or change these entries
    #[arg(short, long, value_name = "ENTRIES", value_parser = |spec: &str| checked_spec(spec, true))]
    modify: Option<String>,
    /// Remove these entries, which are written without permissions
    #[arg(short = 'x', long, value_name = "ENTRIES", value_parser = |spec: &str| checked_spec(spec, false))]
    remove: Option<String>,
    /// Replace the whole list
    #[arg(long, value_name = "ENTRIES", value_parser = |spec: &str| checked_spec(spec, true))]
    set: Option<String>,
    /// Leave only the mode
    #[arg(short = 'b', long)]
    remove_all: bool,
    /// Remove the default entries
    #[arg(short = 'k', long)]
    remove_default: bool,
}

fn checked_spec(spec: &str, with_permissions: bool) -> Result<String, Error> {
    acl::parse(spec, with_permissions).map(|_| spec.into())
}

impl Setfacl {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let AclChange { modify, remove, set, remove_all, remove_default } = &self.change;
        let spec = [modify, remove, set].into_iter().flatten().flat_map(|spec| spec.split(',')).map(str::trim);
        let change = async |entry: &Entry| {
            // The files of a tree take no default entries.
            let fits = |text: &&str| entry.status.is_dir || !self.recursive || !text.starts_with("default:");
            let (path, spec) = (entry.path(), spec.clone().filter(fits).collect::<Vec<_>>().join(","));
            Ok(match (modify, remove) {
                _ if *remove_all => shell.fs.remove_acl(path).await,
                _ if *remove_default => shell.fs.remove_default_acl(path).await,
                _ if spec.is_empty() => Ok(()),
                (Some(_), _) => shell.fs.modify_acl(path, &spec).await,
                (_, Some(_)) => shell.fs.remove_acl_entries(path, &spec).await,
                (None, None) => shell.fs.set_acl(path, &spec).await,
            }?)
        };
        shell.visit(&self.paths, self.recursive, change).await
    }
}

fn checked_name(name: &str) -> Result<String, Error> {
    xattr::named(name).map(|_| name.into())
}

/// Show the extended attributes of paths
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  howdah fs getfattr -d /report.csv\n  howdah fs getfattr -n user.sha -e hex /report.csv"
)]
pub struct Getfattr {
    /// Everything below, too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Show this one
    #[arg(short, long, value_parser = checked_name, required_unless_present = "dump", conflicts_with = "dump")]
    name: Option<String>,
    /// Show all
    #[arg(short, long)]
    dump: bool,
    /// How to show values
    #[arg(short, long, value_name = "text|hex|base64", default_value = "text")]
    encoding: Encoding,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Getfattr {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let print = async |entry: &Entry| {
            let path = entry.path();
            shell.remark(format_args!("# file: {}", entry.shown))?;
            let found = match &self.name {
                None => in_javas_order(shell.fs.xattrs(path).await?),
                Some(name) => {
                    let value = shell.fs.xattr(path, name).await?;
                    vec![(name.clone(), value.ok_or_else(|| format!("{path:?} has no attribute {name:?}"))?)]
                }
            };
            found.iter().try_for_each(|(name, value)| {
                let encoded = self.encoding.encode(value);
                let line = if value.is_empty() { name.clone() } else { format!("{name}={encoded}") };
                let bare =
                    if self.encoding == Encoding::Text { String::from_utf8_lossy(value) } else { encoded.into() };
                shell.print(line, || json!({"path": path, "name": name, "value": bare}))
            })
        };
        shell.visit(&self.paths, self.recursive, print).await
    }
}

/// Hadoop prints attributes as they lie in a HashMap.
fn in_javas_order(mut xattrs: Vec<(String, Bytes)>) -> Vec<(String, Bytes)> {
    let buckets = (xattrs.len() * 4).div_ceil(3).next_power_of_two().max(16);
    xattrs.sort_by_key(|(name, _)| {
        let hash = name.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ hash >> 16) as usize % buckets
    });
    xattrs
}

/// Set or remove an extended attribute of paths
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  howdah fs setfattr -n user.origin -v crm /report.csv\n  howdah fs setfattr -x user.origin /report.csv"
)]
pub struct Setfattr {
    /// Set this one, such as user.origin
    #[arg(short, long, value_parser = checked_name, required_unless_present = "remove")]
    name: Option<String>,
    /// Its value: text, 0x and hexadecimal digits, or 0s and Base64
    #[arg(short, long, value_parser = xattr::decode, allow_hyphen_values = true)]
    value: Option<Bytes>,
    /// Remove this one
    #[arg(short = 'x', long, value_name = "NAME", value_parser = checked_name, conflicts_with_all = ["name", "value"])]
    remove: Option<String>,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Setfattr {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let change = async |entry: &Entry| {
            if let Some(name) = &self.name {
                shell.fs.set_xattr(entry.path(), name, self.value.clone().unwrap_or_default()).await?;
            }
            if let Some(name) = &self.remove {
                shell.fs.remove_xattr(entry.path(), name).await?;
            }
            Ok(())
        };
        shell.visit(&self.paths, false, change).await
    }
}
