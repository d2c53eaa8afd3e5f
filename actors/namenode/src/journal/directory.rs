//! The directory of a NameNode or a Secondary, locked for as long as this lives. Every call blocks on the disk.
//!
//! ```text
//! current       the images and segments
//! current.tmp   what is to replace them; it is whole and synced before `current` is moved
//! replaced      what `current` held before it was last replaced
//! acknowledged  how far `current` must reach
//! ballot        which member of a group this is, and its vote
//! fetched       what is being fetched from another NameNode
//! reserve       space for the journal, for when the disk is full
//! ```

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use howdah_runtime::{DirLock, Disk, Open, Reserve};

use super::folder::{Folder, Inventory, Stored};
use super::mark::Mark;
use super::segment::Segment;
use super::state::State;
use super::{ballot, image};

const CURRENT: &str = "current";
const NEXT: &str = "current.tmp";
const REPLACED: &str = "replaced";
pub const FETCHED: &str = "fetched";

pub struct Directory {
    pub root: PathBuf,
    pub current: Folder,
    /// Only a NameNode fills it.
    pub reserve: Reserve,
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
        let (reserve, current) = (Reserve::new(disk.clone(), root), Folder { disk, path });
        // A folder that cannot be listed may be another program's.
        if current.list().is_ok() {
            let is_own = |name: &str| {
                [CURRENT, NEXT, REPLACED, FETCHED, ballot::FILE, "decommissioned"].contains(&name)
                    || Mark::path(root).ends_with(name)
            };
            current.disk.make_private(root, &is_own);
        }
        Ok(Self { root: root.into(), current, reserve, _lock: lock })
    }

    /// It is absent, or has at most what an unfinished first replacement leaves.
    pub fn is_vacant(disk: &dyn Disk, root: &Path) -> io::Result<bool> {
        let is_empty = |path: &Path, but: &[&str]| match disk.list(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            entries => entries.map(|entries| entries.iter().all(|entry| but.contains(&&*entry.name))),
        };
        let leftovers = [CURRENT, NEXT, REPLACED, "in_use.lock", "lost+found"];
        Ok(is_empty(root, &leftovers)? && is_empty(&root.join(CURRENT), &[])? && is_empty(&root.join(REPLACED), &[])?)
    }

    /// The images and segments of a directory that another may hold.
    pub fn peek(disk: Arc<dyn Disk>, root: &Path) -> Folder {
        Folder { disk, path: root.join(CURRENT) }
    }

    /// `None` if it has never held a journal. One that falls short of its mark is damaged.
    pub fn inventory(&self) -> io::Result<Option<Inventory>> {
        let mark = Mark::read(&*self.current.disk, &self.root)?;
        let cause = match (self.current.inventory()?, mark) {
            (None, Some(_)) => format!("{} has lost its images and segments", self.current.path.display()),
            (Some(found), Some(mark)) if found.resumption.last() < mark => {
                let newest = self.current.path_of(Stored::Segment(found.listing.segments.last().map_or(1, |it| *it)));
                let (newest, last) = (newest.display(), found.resumption.last());
                format!("{newest} is sound only up to transaction {last}, and {mark} was acknowledged")
            }
            (found, _) => return Ok(found),
        };
        Err(io::Error::new(io::ErrorKind::InvalidData, cause))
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
    fn replace(&self, fill: impl FnOnce(&Folder) -> io::Result<()>) -> io::Result<()> {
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

    /// Leaves an image, and a segment with the transactions of the batch `rest`.
    pub fn replace_with_image_of(&self, state: &State, rest: &[u8], salt: u64) -> io::Result<()> {
        self.replace_with_image(state.last.index, |disk, path| image::write(disk, path, state), rest, salt)
    }

    /// The same with the image of transaction `last` that `write` makes.
    pub fn replace_with_image(
        &self,
        last: u64,
        write: impl FnOnce(&dyn Disk, &Path) -> io::Result<()>,
        rest: &[u8],
        salt: u64,
    ) -> io::Result<()> {
        self.replace(|next| {
            write(&*next.disk, &next.path_of(Stored::Image(last)))?;
            Segment::create(&*next.disk, &next.path_of(Stored::Segment(last + 1)), salt, last + 1, rest).map(drop)
        })?;
        Mark::store(&*self.current.disk, &self.root, last)
    }

    /// `last` is the last transaction of `source`.
    pub fn replace_with_copy_of(&self, source: &Folder, last: u64) -> io::Result<()> {
        self.replace(|next| {
            source.list()?.files().try_for_each(|file| {
                let (copy, mut offset) = (next.disk.open(&next.path_of(file), Open::Create)?, 0);
                while let piece @ [_, ..] = &source.read_piece(file, offset)?[..] {
                    copy.write_all_at(piece, offset)?;
                    offset += piece.len() as u64;
                }
                Ok(())
            })
        })?;
        Mark::store(&*self.current.disk, &self.root, last)
    }
}
