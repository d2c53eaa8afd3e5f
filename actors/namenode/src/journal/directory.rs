//! The directory of a NameNode or a Secondary, locked for as long as this lives. Every call blocks on the disk.
//!
//! ```text
//! current       the images and segments
//! current.tmp   what is to replace them; it is whole and synced before `current` is moved
//! replaced      what `current` held before it was last replaced
//! ```

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use howdah_runtime::{DirLock, Disk, Open};

use super::folder::Folder;

const CURRENT: &str = "current";
const NEXT: &str = "current.tmp";
const REPLACED: &str = "replaced";

pub struct Directory {
    pub root: PathBuf,
    pub current: Folder,
    _lock: DirLock,
}

impl Directory {
    /// Makes it if need be, and finishes a replacement that was cut short.
    pub fn open(disk: Arc<dyn Disk>, root: &Path) -> io::Result<Self> {
        disk.create_dir_all(root)?;
        let (lock, entries, path) = (disk.lock(root)?, disk.list(root)?, root.join(CURRENT));
        let has = |name| entries.iter().any(|entry| entry.name == name);
        if has(CURRENT) {
            // The process that last changed it may have been killed before it synced a name.
            disk.sync_dir(&path)?;
        } else if has(NEXT) && has(REPLACED) {
            disk.rename(&root.join(NEXT), &path)?;
        } else {
            disk.create_dir(&path)?;
        }
        disk.sync_dir(root)?;
        Ok(Self { root: root.into(), current: Folder { disk, path }, _lock: lock })
    }

    /// An empty folder beside `current`.
    pub fn scratch(&self, name: &str) -> io::Result<Folder> {
        let folder = Folder { disk: self.current.disk.clone(), path: self.root.join(name) };
        self.remove(name)?;
        folder.disk.create_dir(&folder.path).map(|()| folder)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        match self.current.disk.remove_dir_all(&self.root.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    /// Puts the files that `fill` makes in the place of `current`. A crash leaves all the old ones or all the new.
    pub fn replace(&self, fill: impl FnOnce(&Folder) -> io::Result<()>) -> io::Result<()> {
        let (disk, next) = (&self.current.disk, self.scratch(NEXT)?);
        fill(&next)?;
        next.list()?.files().try_for_each(|file| disk.open(&next.path_of(file), Open::Write)?.sync())?;
        disk.sync_dir(&next.path)?;
        self.remove(REPLACED)?;
        for (from, to) in [(&self.current.path, &self.root.join(REPLACED)), (&next.path, &self.current.path)] {
            disk.sync_dir(&self.root)?;
            disk.rename(from, to)?;
        }
        disk.sync_dir(&self.root)
    }

    pub fn replace_with_copy_of(&self, source: &Folder) -> io::Result<()> {
        self.replace(|next| {
            source.list()?.files().try_for_each(|file| {
                let (copy, mut offset) = (next.disk.open(&next.path_of(file), Open::Create)?, 0);
                while let piece @ [_, ..] = &source.read_piece(file, offset)?[..] {
                    copy.write_all_at(piece, offset)?;
                    offset += piece.len() as u64;
                }
                Ok(())
            })
        })
    }
}
