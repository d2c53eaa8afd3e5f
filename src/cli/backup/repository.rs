//! The local directory that has the backups of one cluster.
//!
//! ```text
//! source                                            which cluster, and its lineage
//! howdah-backups, lock
//! backups/<id>                                      a catalog; the backup exists once this does
//! blocks/<lineage>/<xx>/<id>_<generation>_<length>  a block's bytes, then a CRC32C of its name and those
//! incoming/                                         what is being written
//! ```
//!
//! A file gets its name only when it is whole and on disk. So a run that was killed leaves blocks that the next can use.

use std::cell::Cell;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use howdah_protocol::hdfs::Block;
use rustix::fs::{FlockOperation, flock};

use crate::Outcome;

const SHARDS: u64 = 256;
const CHECKSUM_BYTES: u64 = 4;
const PIECE_BYTES: u64 = 1 << 20;
/// A file system's own directory, which shows if the backups have a disk to themselves.
const LOST_AND_FOUND: &str = "lost+found";
/// An empty file. A run deletes files, so it must be sure that the directory is its own.
const MARKER: &str = "howdah-backups";

pub struct Repository {
    pub root: PathBuf,
    lock: Option<File>,
    drafts: Cell<u64>,
}

/// A file that has no name yet.
pub struct Draft {
    pub file: File,
    path: PathBuf,
}

/// The blocks of one lineage.
pub struct Blocks(PathBuf);

pub struct BlockWriter {
    draft: Draft,
    checksum: Digest,
    path: PathBuf,
}

pub fn blame(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl Repository {
    pub fn open(root: PathBuf) -> Outcome<Self> {
        if !root.join("backups").try_exists().map_err(blame(&root))? {
            return Err(format!("{} has no backups", root.display()).into());
        }
        Ok(Self { root, lock: None, drafts: Cell::new(0) })
    }

    pub fn create(root: PathBuf) -> Outcome<Self> {
        make_directory(&root)?;
        let names = entries(&root)?;
        if !names.iter().any(|it| it.ends_with(MARKER)) && names.iter().any(|it| !it.ends_with(LOST_AND_FOUND)) {
            return Err(format!(
                "{} is not empty, and is no directory of Howdah's backups: choose another directory",
                root.display()
            )
            .into());
        }
        File::create(root.join(MARKER)).map_err(blame(&root))?;
        make_directory(&root.join("backups"))?;
        Self::open(root)
    }

    /// Readers can share it, also on a disk that cannot be written.
    pub fn locked(self, is_writer: bool) -> Outcome<Self> {
        let path = self.root.join("lock");
        let (file, operation) = match is_writer {
            true => (File::create(&path), FlockOperation::NonBlockingLockExclusive),
            false => (File::open(&path).or_else(|_| File::open(&self.root)), FlockOperation::NonBlockingLockShared),
        };
        let file = file.map_err(blame(&path))?;
        flock(&file, operation)
            .map_err(|error| format!("another backup or restore is using {}: {error}", self.root.display()))?;
        if is_writer {
            make_directory(&self.root.join("incoming"))?;
            entries(&self.root.join("incoming"))?
                .iter()
                .try_for_each(|path| fs::remove_file(path).map_err(blame(path)))?;
        }
        Ok(Self { lock: Some(file), ..self })
    }

    /// In order.
    pub fn ids(&self) -> io::Result<Vec<u64>> {
        let paths = entries(&self.root.join("backups"))?;
        let mut ids: Vec<u64> = paths.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    pub fn catalog(&self, id: u64) -> PathBuf {
        self.root.join(format!("backups/{id}"))
    }

    pub fn blocks(&self, lineage: u64) -> Blocks {
        Blocks(self.root.join(format!("blocks/{lineage:016x}")))
    }

    /// The directories that have the blocks' files, of all lineages.
    pub fn shards(&self) -> io::Result<Vec<PathBuf>> {
        let lineages = entries(&self.root.join("blocks"))?;
        Ok(lineages.iter().map(|lineage| entries(lineage)).collect::<io::Result<Vec<_>>>()?.concat())
    }

    pub fn draft(&self) -> io::Result<Draft> {
        debug_assert!(self.lock.is_some(), "nothing keeps another run from these names");
        let path = self.root.join(format!("incoming/{}", self.drafts.replace(self.drafts.get() + 1)));
        Ok(Draft { file: File::create(&path).map_err(blame(&path))?, path })
    }
}

impl Draft {
    /// The name is on disk once its directory has been synced.
    fn name(self, path: &Path) -> io::Result<()> {
        self.file.sync_all().and_then(|()| fs::rename(&self.path, path)).map_err(blame(path))
    }

    pub fn name_durably(self, path: &Path) -> io::Result<()> {
        self.name(path).and_then(|()| sync_directory(path.parent().unwrap_or(path)))
    }
}

impl Blocks {
    pub fn path(&self, block: &Block) -> PathBuf {
        self.0.join(format!("{:02x}/{}", block.id % SHARDS, name_of(block)))
    }

    pub fn has(&self, block: &Block) -> bool {
        fs::metadata(self.path(block)).is_ok_and(|found| found.len() == block.length() + CHECKSUM_BYTES)
    }

    pub fn writer(&self, repository: &Repository, block: &Block) -> io::Result<BlockWriter> {
        Ok(BlockWriter { draft: repository.draft()?, checksum: checksum_for(block), path: self.path(block) })
    }

    /// To be called before a catalog names them.
    pub fn sync(&self) -> io::Result<()> {
        make_directory(&self.0)?;
        entries(&self.0)?.iter().map(PathBuf::as_path).chain(self.0.ancestors().take(3)).try_for_each(sync_directory)
    }

    /// The last piece is given only if the whole block matches its checksum.
    pub fn read(&self, block: &Block) -> io::Result<impl Iterator<Item = io::Result<Bytes>> + use<>> {
        let (path, mut checksum, mut left) = (self.path(block), checksum_for(block), block.length());
        let mut file = File::open(&path).map_err(blame(&path))?;
        let mut read_piece = move |left: &mut u64| {
            let (mut piece, mut stored) = (vec![0; PIECE_BYTES.min(*left) as usize], Vec::new());
            *left -= piece.len() as u64;
            file.read_exact(&mut piece)?;
            checksum.update(&piece);
            if *left == 0
                && (&mut file).take(CHECKSUM_BYTES + 1).read_to_end(&mut stored).map(|_| stored != sum(&checksum))?
            {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "it does not match its checksum"));
            }
            Ok(piece.into())
        };
        Ok(std::iter::from_fn(move || (left > 0).then(|| read_piece(&mut left).map_err(blame(&path)))))
    }
}

impl BlockWriter {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.draft.file.write_all(bytes).map_err(blame(&self.draft.path))
    }

    pub async fn finish(mut self) -> io::Result<()> {
        self.write(&sum(&self.checksum))?;
        let finish =
            move || make_directory(self.path.parent().unwrap_or(&self.path)).and_then(|()| self.draft.name(&self.path));
        tokio::task::spawn_blocking(finish).await?
    }
}

fn name_of(block: &Block) -> String {
    format!("{}_{}_{}", block.id, block.generation, block.length())
}

/// With the name in it, so that one block's file cannot pass for another's.
fn checksum_for(block: &Block) -> Digest {
    let mut checksum = Digest::new(CrcAlgorithm::Crc32Iscsi);
    checksum.update(name_of(block).as_bytes());
    checksum
}

fn sum(checksum: &Digest) -> [u8; 4] {
    (checksum.finalize() as u32).to_be_bytes()
}

/// A backup has every user's files, so it is for its owner alone.
fn make_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(blame(path))
}

pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path).and_then(|directory| directory.sync_all()).map_err(blame(path))
}

pub fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(directory).and_then(|all| all.map(|entry| Ok(entry?.path())).collect()).map_err(blame(directory))
}
