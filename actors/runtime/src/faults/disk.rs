//! A disk that can be made full.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use super::RoleFaults;
use crate::{DirEntry, DirLock, Disk, DiskFile, File, Open, Space};

pub struct Fillable<T: ?Sized> {
    pub inner: Arc<T>,
    pub role: Arc<RoleFaults>,
}

fn no_space() -> io::Error {
    io::Error::new(io::ErrorKind::StorageFull, "No space left on device (injected fault)")
}

impl Disk for Fillable<dyn Disk> {
    fn open(&self, path: &Path, mode: Open) -> io::Result<File> {
        if matches!(mode, Open::Create | Open::CreateNew) && self.role.disk_is_full() {
            return Err(no_space());
        }
        Ok(Arc::new(Fillable { inner: self.inner.open(path, mode)?, role: self.role.clone() }))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        self.inner.size(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.inner.list(dir)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        if self.role.disk_is_full() && self.inner.list(dir).is_err() {
            return Err(no_space());
        }
        self.inner.create_dir(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inner.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.inner.remove_file(path)
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.inner.remove_dir_all(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.inner.sync_dir(dir)
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.inner
            .space(dir)
            .map(|space| if self.role.disk_is_full() { Space { available: 0, ..space } } else { space })
    }

    fn lock(&self, dir: &Path) -> io::Result<DirLock> {
        self.inner.lock(dir)
    }
}

impl DiskFile for Fillable<dyn DiskFile> {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.inner.read_exact_at(buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if self.role.disk_is_full() && offset + bytes.len() as u64 > self.inner.size()? {
            return Err(no_space());
        }
        self.inner.write_all_at(bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        self.inner.size()
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        if self.role.disk_is_full() && size > self.inner.size()? {
            return Err(no_space());
        }
        self.inner.set_size(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.inner.sync()
    }

    fn start_writeback(&self, offset: u64, length: u64) {
        self.inner.start_writeback(offset, length);
    }

    fn prefetch(&self, offset: u64, length: u64) {
        self.inner.prefetch(offset, length);
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inner.descriptor()
    }
}
