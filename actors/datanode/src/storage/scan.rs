//! Finds the replicas of a slice, and tidies what a crash left half done.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use howdah_protocol::hdfs::ReplicaState;
use howdah_runtime::{Disk, Open};

use super::files::{ReplicaFiles, is_damage};
use super::health::is_out_of_descriptors;
use super::layout::{self, FileName, META_HEADER_BYTES, ReplicaPaths};
use super::slice::Slice;
use super::status::Status;
use super::sync_mark::SyncMark;

/// What one directory has of a replica.
#[derive(Clone, Copy, Default)]
struct Found {
    data: bool,
    /// Of the newest checksum file.
    generation: Option<u64>,
}

#[derive(Default)]
pub struct Loaded {
    pub replicas: Vec<(u64, Status)>,
    /// The blocks whose files the disk failed on. Another look may succeed.
    pub unread: BTreeSet<u64>,
}

impl Loaded {
    /// A replica that cannot be loaded is logged, left as it is and not listed.
    fn add(&mut self, slice: &Slice, id: u64, outcome: io::Result<Option<Status>>) -> io::Result<()> {
        match outcome {
            Ok(status) => self.replicas.extend(status.map(|status| (id, status))),
            Err(error) if is_out_of_descriptors(&error) => return Err(error),
            Err(error) => {
                log::warn!("block {id} in {} is left out: {error}", slice.volume.root.display());
                let is_malformed = matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::Unsupported);
                self.unread.extend((!is_malformed).then_some(id));
            }
        }
        Ok(())
    }
}

/// Also deletes unfinished copies.
pub fn all(slice: &Slice) -> io::Result<Loaded> {
    let disk = &*slice.volume.disk;
    match disk.remove_dir_all(&slice.tmp) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut leaves = BTreeSet::new();
    for branch in subdirectories(disk, &slice.finalized)? {
        leaves.extend(subdirectories(disk, &branch)?);
    }
    load(slice, leaves, |_| true)
}

/// Nobody else may touch the files of these blocks meanwhile.
pub fn only(slice: &Slice, ids: &BTreeSet<u64>) -> io::Result<Loaded> {
    let leaves = ids.iter().map(|id| slice.directory(*id, ReplicaState::Finalized));
    load(slice, leaves.collect(), |id| ids.contains(&id))
}

fn load(slice: &Slice, leaves: BTreeSet<PathBuf>, is_wanted: impl Fn(u64) -> bool) -> io::Result<Loaded> {
    let (disk, mut loaded) = (&*slice.volume.disk, Loaded::default());
    let mut open = list(disk, &slice.rbw, &is_wanted)?;
    for leaf in leaves {
        let finalized = match list(disk, &leaf, &is_wanted) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            listed => listed?,
        };
        for (id, found) in finalized {
            loaded.add(slice, id, load_finalized(slice, &leaf, id, found, &mut open))?;
        }
    }
    let mut marked = SyncMark::list(slice)?;
    marked.retain(|id| is_wanted(*id));
    for (id, _) in loaded.replicas.iter().filter(|(id, _)| marked.remove(id)) {
        drop(SyncMark::remove(slice, *id));
    }
    marked.iter().for_each(|id| _ = open.entry(*id).or_default());
    // A lone file may be the other half of one that could not be moved back.
    open.retain(|id, _| !loaded.unread.contains(id));
    for (id, found) in open {
        let status = if marked.contains(&id) { load_marked(slice, id, found) } else { load_open(slice, id, found) };
        loaded.add(slice, id, status)?;
    }
    Ok(loaded)
}

fn load_finalized(
    slice: &Slice,
    leaf: &Path,
    id: u64,
    found: Found,
    open: &mut BTreeMap<u64, Found>,
) -> io::Result<Option<Status>> {
    if leaf != slice.directory(id, ReplicaState::Finalized) {
        return Err(io::Error::new(ErrorKind::InvalidData, format!("it does not belong in {}", leaf.display())));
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
        _ => return load_lone_file(disk, found, &here, ReplicaState::Finalized),
    }
    Ok(None)
}

fn load_open(slice: &Slice, id: u64, found: Found) -> io::Result<Option<Status>> {
    let disk = &*slice.volume.disk;
    let paths = ReplicaPaths::new(&slice.rbw, id, found.generation.unwrap_or_default());
    let Found { data: true, generation: Some(generation) } = found else {
        return load_lone_file(disk, found, &paths, ReplicaState::Rwr);
    };
    let mut header = [0; META_HEADER_BYTES];
    if disk.size(&paths.meta)? >= META_HEADER_BYTES as u64 {
        disk.open(&paths.meta, Open::Read)?.read_exact_at(&mut header, 0)?;
    }
    if header == [0; META_HEADER_BYTES] {
        // The power went before anything was synced.
        return disk.remove_file(&paths.data).and_then(|()| disk.remove_file(&paths.meta)).map(|()| None);
    }
    match ReplicaFiles::open(disk, &paths, Open::Write) {
        Err(error) if is_damage(&error) => {
            Ok(Some(damaged(&paths, Status::new(ReplicaState::Rwr, generation, disk.size(&paths.data)?), error)))
        }
        files => Ok(Some(Status::new(ReplicaState::Rwr, generation, files?.salvage()?))),
    }
}

/// All that a mark speaks of was on disk. So whatever is missing of it is damage, and no crash's doing.
fn load_marked(slice: &Slice, id: u64, found: Found) -> io::Result<Option<Status>> {
    let is_current = |mark: &SyncMark| mark.length > 0 && found.generation.is_none_or(|it| it == mark.generation);
    let Some(SyncMark { generation, length: synced, checksum }) = SyncMark::read(slice, id)?.filter(is_current) else {
        SyncMark::remove(slice, id)?;
        return load_open(slice, id, found);
    };
    let paths = ReplicaPaths::new(&slice.rbw, id, generation);
    let open = |path, exists| slice.volume.disk.open(path, if exists { Open::Write } else { Open::CreateNew });
    let (meta, data) = (open(&paths.meta, found.generation.is_some())?, open(&paths.data, found.data)?);
    let mut header = [0; META_HEADER_BYTES];
    if meta.read_exact_at(&mut header, 0).is_err() || header != layout::meta_header(checksum) {
        meta.write_all_at(&layout::meta_header(checksum), 0)?;
    }
    let length = ReplicaFiles { data, meta, checksum }.salvage()?;
    let status = Status::new(ReplicaState::Rwr, generation, length.max(synced));
    let cause = format_args!("{synced} bytes were synced, and {length} are left");
    Ok(Some(if length < synced { damaged(&paths, status, cause) } else { status }))
}

/// A crash in creating or deleting a replica leaves only its checksums. Data alone has lost them, and its generation
/// with them. As generation 0 it is never called absent, and is deleted as outdated once the block has a sound replica.
fn load_lone_file(
    disk: &dyn Disk,
    found: Found,
    paths: &ReplicaPaths,
    state: ReplicaState,
) -> io::Result<Option<Status>> {
    match found {
        Found { data: true, .. } => {
            Ok(Some(damaged(paths, Status::new(state, 0, disk.size(&paths.data)?), "it has no checksum file")))
        }
        Found { generation: Some(_), .. } => disk.remove_file(&paths.meta).map(|()| None),
        _ => Ok(None),
    }
}

fn damaged(paths: &ReplicaPaths, status: Status, cause: impl Display) -> Status {
    log::warn!("{} is damaged: {cause}", paths.data.display());
    Status { damaged: true, ..status }
}

fn subdirectories(disk: &dyn Disk, directory: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(disk.list(directory)?.into_iter().filter(|entry| entry.is_dir).map(|entry| directory.join(entry.name)).collect())
}

fn list(disk: &dyn Disk, directory: &Path, is_wanted: impl Fn(u64) -> bool) -> io::Result<BTreeMap<u64, Found>> {
    let mut replicas = BTreeMap::<u64, Found>::new();
    for name in disk.list(directory)?.iter().filter_map(|entry| FileName::parse(&entry.name)) {
        match name {
            FileName::Data { id } | FileName::Meta { id, .. } if !is_wanted(id) => {}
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
