//! What the cluster itself keeps in a data directory: its lock, its markers, and the ids of the Master and the
//! RegionServers.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use howdah_runtime::{DirLock, Env, Open};

use super::Role;
use super::directories::own_directory;
use super::markers::Markers;

/// Of each kind. A cluster in one process is for a laptop; this stops a slip of the finger from filling its disk.
pub const MAX_SERVERS: usize = 64;
/// Not `conf`, where a user may keep site files of their own.
pub const CLIENT_CONF: &str = "client-conf";
/// Of a cluster that is one process, and was given none.
pub const SECRET: &str = "secret";
/// The id is the rest of an empty file's name, so no crash can leave half of one.
const ID_PREFIX: &str = "id.";

pub struct Claim {
    pub lock: DirLock,
    /// The directory has just been made, and its parent is not synced yet.
    pub is_unsynced: bool,
    /// How many have their directories in it.
    pub namenodes: usize,
    pub datanodes: usize,
    pub markers: Markers,
}

/// Makes the data directory if need be, and locks it.
pub async fn claim(env: &Env, data: &Path) -> io::Result<Claim> {
    let (disk, data) = (env.disk(), data.to_owned());
    env.blocking(move || {
        let is_unsynced = disk.create_dir(&data).is_ok();
        disk.create_dir_all(&data)?;
        let (lock, entries) = (disk.lock(&data)?, disk.list(&data)?);
        let markers = Markers::among(entries.iter().map(|entry| &*entry.name));
        let is_role = |name: &str| name.parse::<Role>().is_ok_and(|role| role.to_string() == name);
        disk.make_private(&data, &|name| {
            is_role(name)
                || [CLIENT_CONF, SECRET].contains(&name)
                || markers.names().iter().any(|marker| marker == name)
        });
        let count = |role: fn(usize) -> Role| {
            let is_stored = |number: &usize| entries.iter().any(|entry| entry.name == role(*number).to_string());
            (0..MAX_SERVERS).rfind(is_stored).map_or(0, |last| last + 1)
        };
        Ok(Claim { lock, is_unsynced, namenodes: count(Role::namenode), datanodes: count(Role::DataNode), markers })
    })
    .await
}

/// Locks a role's directory, and gives the id in it. The lock proves that whoever ran under that id before is gone, so
/// the role takes over without waiting for a lease. A new id is durable after [`sync_identities`].
pub async fn identity(env: &Env, role: Role, data: &Path, is_alone: bool) -> io::Result<(DirLock, String)> {
    let directory = own_directory(data, role, is_alone);
    let (disk, fresh) = (env.disk(), format!("{role}-{:016x}", env.random()));
    let kind = fresh.split('-').next().unwrap_or_default().to_owned();
    env.blocking(move || {
        // This syncs the parent, which can wait if it is the data directory.
        if is_alone || disk.create_dir(&directory).is_err() {
            disk.create_dir_all(&directory)?;
        }
        let (lock, entries) = (disk.lock(&directory)?, disk.list(&directory)?);
        disk.make_private(&directory, &|name| name.starts_with(ID_PREFIX));
        match entries.iter().find_map(|entry| entry.name.strip_prefix(ID_PREFIX)) {
            Some(id) if id.starts_with(&kind) => Ok((lock, id.to_owned())),
            Some(id) => Err(io::Error::other(format!("{} belongs to {id}, not to a {kind}", directory.display()))),
            None => disk.open(&directory.join(format!("{ID_PREFIX}{fresh}")), Open::CreateNew).map(|_| (lock, fresh)),
        }
    })
    .await
}

/// A role that loses its id only has to wait for its former self's lease, so a failure is only logged.
pub async fn sync_identities(env: &Env, roles: impl Iterator<Item = Role>, data: &Path, is_alone: bool) {
    let directories = roles.flat_map(|role| [own_directory(data, role, is_alone), data.into()]);
    let (disk, directories) = (env.disk(), BTreeSet::from_iter(directories));
    if let Err(error) = env.blocking(move || directories.iter().try_for_each(|it| disk.sync_dir(it))).await {
        log::warn!("cannot sync the servers' ids: {error}");
    }
}
