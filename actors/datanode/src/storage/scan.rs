//! Finds the replicas of a slice at a start, and tidies what a crash left half done.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use howdah_protocol::hdfs::ReplicaState;
use howdah_runtime::{Disk, Open};

use super::files::ReplicaFiles;
use super::health::is_out_of_descriptors;
use super::layout::{FileName, META_HEADER_BYTES, ReplicaPaths};
use super::replica::Status;
use super::slice::Slice;

/// What one directory has of a replica.
#[derive(Clone, Copy, Default)]
struct Found {
    data: bool,
    /// Of the newest checksum file.
    generation: Option<u64>,
}

/// Deletes unfinished copies. A replica that cannot be read is logged, left as it is and not listed.
pub fn replicas(slice: &Slice) -> io::Result<Vec<(u64, Status)>> {
    let disk = &*slice.volume.disk;
    match disk.remove_dir_all(&slice.tmp) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut open = list(disk, &slice.rbw)?;
    let mut replicas = Vec::new();
    let mut keep = |id: u64, loaded: io::Result<Option<Status>>| -> io::Result<()> {
        match loaded {
            Ok(status) => replicas.extend(status.map(|status| (id, status))),
            Err(error) if is_out_of_descriptors(&error) => return Err(error),
            Err(error) => log::warn!("block {id} in {} is left out: {error}", slice.volume.root.display()),
        }
        Ok(())
    };
    for branch in subdirectories(disk, &slice.finalized)? {
        for leaf in subdirectories(disk, &branch)? {
            for (id, found) in list(disk, &leaf)? {
                keep(id, load_finalized(slice, &leaf, id, found, &mut open))?;
            }
        }
    }
    for (id, found) in open {
        keep(id, load_open(slice, id, found))?;
    }
    Ok(replicas)
}

fn load_finalized(
    slice: &Slice,
    leaf: &Path,
    id: u64,
    found: Found,
    open: &mut BTreeMap<u64, Found>,
) -> io::Result<Option<Status>> {
    if leaf != slice.directory(id, ReplicaState::Finalized) {
        return Err(io::Error::other(format!("it does not belong in {}", leaf.display())));
    }
    let disk = &*slice.volume.disk;
    let generation = found.generation.unwrap_or_default();
    let (here, in_rbw) = (ReplicaPaths::new(leaf, id, generation), ReplicaPaths::new(&slice.rbw, id, generation));
    // One file here and the other in rbw: the move was never acknowledged, so the replica goes back.
    match (found, open.get_mut(&id)) {
        (Found { data: true, generation: Some(_) }, _) => {
            return Ok(Some(Status::new(ReplicaState::Finalized, generation, disk.size(&here.data)?)));
        }
        (Found { data: true, .. }, Some(rest @ Found { data: false, .. })) => {
            disk.rename(&here.data, &in_rbw.data)?;
            rest.data = true;
        }
        (Found { data: false, .. }, Some(rest @ Found { generation: None, .. })) => {
            disk.rename(&here.meta, &in_rbw.meta)?;
            rest.generation = found.generation;
        }
        _ => settle_lone_file(disk, found, &here)?,
    }
    Ok(None)
}

fn load_open(slice: &Slice, id: u64, found: Found) -> io::Result<Option<Status>> {
    let disk = &*slice.volume.disk;
    let paths = ReplicaPaths::new(&slice.rbw, id, found.generation.unwrap_or_default());
    let Found { data: true, generation: Some(generation) } = found else {
        return settle_lone_file(disk, found, &paths).map(|()| None);
    };
    if disk.size(&paths.meta)? < META_HEADER_BYTES as u64 {
        // The power went before anything was synced.
        return disk.remove_file(&paths.data).and_then(|()| disk.remove_file(&paths.meta)).map(|()| None);
    }
    let length = ReplicaFiles::open(disk, &paths, Open::Write)?.salvage()?;
    Ok(Some(Status::new(ReplicaState::Rwr, generation, length)))
}

/// A crash in creating or deleting a replica leaves only its checksums. Data alone is none of our doing.
fn settle_lone_file(disk: &dyn Disk, found: Found, paths: &ReplicaPaths) -> io::Result<()> {
    if found.data { Err(io::Error::other("it has no checksum file")) } else { disk.remove_file(&paths.meta) }
}

fn subdirectories(disk: &dyn Disk, directory: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(disk.list(directory)?.into_iter().filter(|entry| entry.is_dir).map(|entry| directory.join(entry.name)).collect())
}

fn list(disk: &dyn Disk, directory: &Path) -> io::Result<BTreeMap<u64, Found>> {
    let mut replicas = BTreeMap::<u64, Found>::new();
    for name in disk.list(directory)?.iter().filter_map(|entry| FileName::parse(&entry.name)) {
        match name {
            FileName::Data { id } => replicas.entry(id).or_default().data = true,
            FileName::Meta { id, generation } => {
                let found = replicas.entry(id).or_default();
                // Left by a deletion that failed half-way.
                if let Some(older) = found.generation.min(Some(generation)) {
                    let _ = disk.remove_file(&ReplicaPaths::new(directory, id, older).meta);
                }
                found.generation = found.generation.max(Some(generation));
            }
        }
    }
    Ok(replicas)
}
