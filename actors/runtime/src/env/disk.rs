//! The disk as a role sees it. Every call may block, and every error names its path.
//!
//! Bytes survive a power loss once their file is synced; names do once their directory is. What is made is for its
//! owner's eyes alone.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

/// The file of a directory on which its lock is taken.
pub const LOCK_FILE: &str = "in_use.lock";

pub type File = Arc<dyn DiskFile>;

/// Keeps other holders out until it is dropped or its process dies.
pub type DirLock = Box<dyn Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    Read,
    /// An existing file, to read and write. One that has other hard links is copied first, so that those stay as they are.
    Write,
    /// An empty file, in place of any that is there.
    Create,
    /// An empty file, unless one is there.
    CreateNew,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total: u64,
    pub available: u64,
}

pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, mode: Open) -> io::Result<File>;
    fn size(&self, path: &Path) -> io::Result<u64>;
    /// Sorted by name.
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>>;
    /// Fails with `AlreadyExists` if it is there, and `NotFound` if its parent is not.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir_all(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Of the file system that holds `dir`.
    fn space(&self, dir: &Path) -> io::Result<Space>;
    /// Fails with `WouldBlock` while another holder, in any process, has `dir`.
    fn lock(&self, dir: &Path) -> io::Result<DirLock>;

    /// Takes from other users all access to the entries of `dir` that are the caller's own, and to `dir` itself unless
    /// it holds other people's too. What cannot be changed is logged.
    fn make_private(&self, _dir: &Path, _is_own: &dyn Fn(&str) -> bool) {}

    /// Makes `dir` and its missing ancestors, durably.
    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        let parent = parent_of(dir);
        let created = match self.create_dir(dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && parent != dir => {
                self.create_dir_all(parent)?;
                self.create_dir(dir)
            }
            other => other,
        };
        match created {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            other => other.and_then(|()| self.sync_dir(parent)),
        }
    }

    /// Makes the name of a new file or directory durable.
    fn sync_parent(&self, path: &Path) -> io::Result<()> {
        self.sync_dir(parent_of(path))
    }

    /// A whole small file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.open(path, Open::Read)?;
        let mut bytes = vec![0; file.size()? as usize];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    /// Replaces a small file durably; a crash leaves the old contents or the new.
    fn write_atomically(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut draft = path.as_os_str().to_owned();
        draft.push(".tmp");
        let file = self.open(draft.as_ref(), Open::Create)?;
        file.write_all_at(bytes, 0)?;
        file.sync()?;
        self.rename(draft.as_ref(), path)?;
        self.sync_parent(path)
    }
}

pub trait DiskFile: Send + Sync {
    /// Fails with `UnexpectedEof` if the file ends first.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// One after the other. The system spends far less on one long write than on many that end inside its pages.
    fn write_parts_at(&self, parts: &[&[u8]], offset: u64) -> io::Result<()> {
        let write = |offset, part: &&[u8]| self.write_all_at(part, offset).map(|()| offset + part.len() as u64);
        parts.iter().try_fold(offset, write).map(drop)
    }
    fn size(&self) -> io::Result<u64>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Grows the file to `size` with zeros that take up space. After an error it may have grown by less.
    fn allocate(&self, size: u64) -> io::Result<()> {
        write_zeros(self, size)
    }
    /// Puts the bytes and the size on the disk. After an error, what the file holds is unknown.
    fn sync(&self) -> io::Result<()>;
    /// Starts writing a range out without waiting, so that a later `sync` is short.
    fn start_writeback(&self, _offset: u64, _length: u64) {}
    /// Brings a range into the page cache, so that [`send_file`](crate::SocketWriter::send_file) need not wait.
    fn prefetch(&self, _offset: u64, _length: u64) {}
    /// For `sendfile`.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

pub(crate) fn write_zeros(file: &(impl DiskFile + ?Sized), size: u64) -> io::Result<()> {
    const STRIDE: u64 = 1 << 20;
    let mut starts = (file.size()?..size).step_by(STRIDE as usize);
    starts.try_for_each(|start| file.write_all_at(&vec![0; STRIDE.min(size - start) as usize], start))
}

pub(crate) fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn naming(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub(crate) fn locked_by_another() -> io::Error {
    io::Error::new(io::ErrorKind::WouldBlock, "another server is using this directory")
}
