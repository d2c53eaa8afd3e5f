//! The NameNode's directory: formatted when it is empty, replayed when it is not.

use std::io;

use howdah_runtime::{DirLock, Env};
use prost::Message;

use super::segment::Segment;
use crate::Config;
use crate::namespace::edit::{Edit, Edits, Identity, Make};
use crate::namespace::{Namespace, ROOT_ID};

/// A segment is named for its first batch.
const FIRST_SEGMENT: &str = "edits_0000000000000000001";

/// Blocks on the disk.
pub fn open(env: &Env, config: &Config) -> io::Result<(Namespace, Segment, DirLock)> {
    let (disk, current) = (env.disk(), config.directory.join("current"));
    disk.create_dir_all(&current)?;
    let lock = disk.lock(&config.directory)?;
    let (entries, path) = (disk.list(&current)?, current.join(FIRST_SEGMENT));
    if entries.iter().any(|entry| entry.name == FIRST_SEGMENT) {
        // The process that made it may have been killed before it synced the name.
        disk.sync_dir(&current)?;
    } else if let Some(stranger) = entries.iter().find(|entry| !entry.name.starts_with(FIRST_SEGMENT)) {
        let cause = format!(
            "{} holds {:?} but no {FIRST_SEGMENT}: it is damaged, or belongs to a newer Howdah or to Apache HDFS",
            current.display(),
            stranger.name
        );
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    } else {
        Segment::create(&*disk, &path, env.random(), &first_edits(env, config))?;
    }
    let mut namespace = Namespace::default();
    let segment = Segment::open(&*disk, &path, |batch| {
        for record in Edits::decode(batch).map_err(|error| error.to_string())?.records {
            namespace.apply(&record.edit.ok_or("an edit of an unknown kind")?).map_err(|misfit| misfit.to_string())?;
        }
        Ok(())
    })?;
    Ok((namespace, segment, lock))
}

fn first_edits(env: &Env, config: &Config) -> Vec<u8> {
    let (created, positive) = (env.wall_millis(), || (env.random() as u32 >> 1).max(1));
    let identity = Identity {
        namespace_id: positive(),
        cluster_id: format!("CID-{}", env.random_uuid()),
        pool: format!("BP-{}-127.0.0.1-{created}", positive()),
        created,
    };
    let (owner, group) = (config.superuser.clone(), config.supergroup.clone());
    let mut bytes = Vec::new();
    Edit::Format(identity).append_to(&mut bytes);
    Edit::Make(Make { id: ROOT_ID, owner, group, mode: 0o755, ..Make::default() }).append_to(&mut bytes);
    bytes
}
