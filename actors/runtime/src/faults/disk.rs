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

impl<T: ?Sized> Fillable<T> {
    fn take_room(&self, bytes: u64) -> io::Result<()> {
        let no_space = || io::Error::new(io::ErrorKind::StorageFull, "No space left on device (injected fault)");
        let Some(room) = &mut *self.role.disk_room.lock() else { return Ok(()) };
        room.checked_sub(bytes).map(|left| *room = left).ok_or_else(no_space)
    }
}

impl Fillable<dyn DiskFile> {
    fn grow_to(&self, size: u64) -> io::Result<()> {
        if self.role.disk_is_full() { self.take_room(size.saturating_sub(self.inner.size()?)) } else { Ok(()) }
    }
}

impl Disk for Fillable<dyn Disk> {
    fn open(&self, path: &Path, mode: Open) -> io::Result<File> {
        if matches!(mode, Open::Create | Open::CreateNew) {
            self.take_room(1)?;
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
            self.take_room(1)?;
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
            .map(|space| Space { available: self.role.disk_room.lock().unwrap_or(space.available), ..space })
    }

    fn lock(&self, dir: &Path) -> io::Result<DirLock> {
        self.inner.lock(dir)
    }

    fn make_private(&self, dir: &Path, is_own: &dyn Fn(&str) -> bool) {
        self.inner.make_private(dir, is_own);
    }
}

impl DiskFile for Fillable<dyn DiskFile> {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.inner.read_exact_at(buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.grow_to(offset + bytes.len() as u64)?;
        self.inner.write_all_at(bytes, offset)
    }

    fn write_parts_at(&self, parts: &[&[u8]], offset: u64) -> io::Result<()> {
        self.grow_to(offset + parts.iter().map(|part| part.len() as u64).sum::<u64>())?;
        self.inner.write_parts_at(parts, offset)
    }

    fn size(&self) -> io::Result<u64> {
        self.inner.size()
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.grow_to(size)?;
        if let Some(room) = &mut *self.role.disk_room.lock() {
            *room += self.inner.size()?.saturating_sub(size);
        }
        self.inner.set_size(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.grow_to(size).and_then(|()| self.inner.allocate(size))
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
