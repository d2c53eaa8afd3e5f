//! Where each role keeps its data. Every setting that names a place to write is read here, and nowhere else.

use std::path::{Component, Path, PathBuf};

use howdah_namenode::Surroundings;
use howdah_runtime::{Disk, Env, Open, SettingError, Settings};

use super::Role;
use super::home::MAX_SERVERS;

pub const NAME_DIR: &str = "dfs.namenode.name.dir";
pub const CHECKPOINT_DIR: &str = "dfs.namenode.checkpoint.dir";
pub const DATA_DIR: &str = "dfs.datanode.data.dir";

#[derive(Clone, Copy)]
pub struct Directories<'a> {
    pub data: &'a Path,
    pub is_alone: bool,
    /// Site files are often those of a real cluster, so a temporary one takes no directory outside its own.
    pub is_temporary: bool,
    pub settings: &'a Settings,
}

impl Directories<'_> {
    /// The first and the others of those that `key` lists, or else the data directory.
    pub fn of(&self, role: Role, key: &str) -> Result<(PathBuf, Vec<PathBuf>), SettingError> {
        let own = |parent: &Path| own_directory(parent, role, self.is_alone);
        let mut directories = Vec::new();
        for path in self.listed(key)?.into_iter().filter(|path| !self.is_temporary || stays_inside(path)) {
            let directory = own(&self.data.join(path));
            self.settings.require(key, !directories.contains(&directory), "directories that differ")?;
            directories.push(directory);
        }
        let mut directories = directories.into_iter();
        Ok((directories.next().unwrap_or_else(|| own(self.data)), directories.collect()))
    }

    /// Refuses a setting that leads a role away from the data that it has, as one of Apache's default files would.
    pub async fn refuse_to_abandon_data(&self, env: &Env, role: Role) -> Result<(), String> {
        let key = match role {
            Role::NameNode | Role::NameNodePeer(_) => NAME_DIR,
            Role::DataNode(_) => DATA_DIR,
            _ => return Ok(()),
        };
        let (first, others) = self.of(role, key).map_err(|error| error.to_string())?;
        let usual = own_directory(self.data, role, self.is_alone);
        let (disk, listed) = (env.disk(), Vec::from_iter([first].into_iter().chain(others)));
        if listed.contains(&usual) {
            return Ok(());
        }
        let (own, others) = (usual.clone(), listed.clone());
        let is_stranded = move || {
            let own = fingerprint(&*disk, &own);
            Ok(own.is_some() && others.iter().all(|other| fingerprint(&*disk, other) != own))
        };
        if env.blocking(is_stranded).await.map_err(|error| error.to_string())? {
            let usual = usual.display();
            return Err(format!(
                "{usual} holds the data of {role}, but {key} leads to {listed:?}: move the data there, or give -D {key}="
            ));
        }
        log::info!("{role} keeps its data in {listed:?}, as {key} says");
        Ok(())
    }

    /// The settings because of which a copy of the data directory would not be whole. Any one of the NameNode's
    /// directories holds all its data, and the Secondary's holds none of its own.
    pub fn elsewhere(&self) -> Result<Vec<String>, SettingError> {
        let mut keys = Vec::new();
        for key in [NAME_DIR, CHECKPOINT_DIR, DATA_DIR] {
            let (inside, outside): (Vec<_>, Vec<_>) = self.listed(key)?.into_iter().partition(|it| stays_inside(it));
            if outside.is_empty() {
                continue;
            } else if self.is_temporary {
                log::info!("a temporary cluster keeps to its own directory, and leaves out {outside:?} of {key}");
            } else if key == DATA_DIR || (key == NAME_DIR && inside.is_empty()) {
                keys.push(key.into());
            }
        }
        Ok(keys)
    }

    /// Where the other roles of the data directory would have left signs of the file system. `up` refuses to start
    /// with fewer DataNodes than have a directory there, so it need look for no more than its `own_datanodes`.
    pub fn around_namenode(&self, markers: &[PathBuf], own_datanodes: usize) -> Result<Surroundings, SettingError> {
        let mut around = Surroundings { traces: markers.into(), secondary: None, witness: Some(self.data.into()) };
        let mut datanodes = Vec::new();
        let home = match self.data.parent() {
            _ if !self.is_alone => {
                around.secondary = Some(self.of(Role::Secondary, CHECKPOINT_DIR)?.0);
                let (first, others) = self.of(Role::DataNode(0), DATA_DIR)?;
                datanodes.extend([first].into_iter().chain(others));
                self.data
            }
            // Without `--data`, lone roles keep their directories side by side, as `up` does.
            Some(home) if self.data.ends_with(Role::NameNode.to_string()) => {
                around.secondary = Some(home.join(Role::Secondary.to_string()));
                home
            }
            _ => return Ok(around),
        };
        let most = if self.is_alone { MAX_SERVERS } else { own_datanodes };
        datanodes.extend((0..most).map(|number| home.join(Role::DataNode(number).to_string())));
        // A DataNode writes this when it first hears from a NameNode.
        around.traces.splice(..0, datanodes.iter().map(|directory| directory.join("current/VERSION")));
        Ok(around)
    }

    fn listed(&self, key: &str) -> Result<Vec<&Path>, SettingError> {
        let mut paths = Vec::new();
        for entry in self.settings.list(key) {
            let typed = entry.split_at_checked("[DISK]".len()).filter(|(kind, _)| kind.eq_ignore_ascii_case("[DISK]"));
            let path = typed.map_or(entry, |(_, path)| path.trim_start());
            let path = match path.strip_prefix("file://") {
                Some(rest) => rest.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(rest),
                None => path.strip_prefix("file:").unwrap_or(path),
            };
            let is_plain = !path.starts_with('[') && !path.contains("://");
            self.settings.require(key, is_plain, "local directories, with no storage type but [DISK]")?;
            paths.push(Path::new(path));
        }
        Ok(paths)
    }
}

/// Tells another spelling of a directory from another directory. The names show a DataNode's block pools, and a
/// journal's files begin with a salt. `None` if nothing is stored.
fn fingerprint(disk: &dyn Disk, directory: &Path) -> Option<(Vec<String>, Option<[u8; 32]>)> {
    let current = directory.join("current");
    let names = Vec::from_iter(disk.list(&current).ok()?.into_iter().map(|entry| entry.name));
    let mut start = [0; 32];
    let read = disk.open(&current.join(names.first()?), Open::Read).and_then(|file| file.read_exact_at(&mut start, 0));
    Some((names, read.ok().map(|()| start)))
}

/// Relative paths count from the data directory.
fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// A lone role takes a directory as it is; one of several makes its own inside.
pub fn own_directory(parent: &Path, role: Role, is_alone: bool) -> PathBuf {
    if is_alone { parent.into() } else { parent.join(role.to_string()) }
}
