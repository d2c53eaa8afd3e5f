//! The operating system's files.

use std::fs::{self, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::env::disk::{LOCK_FILE, locked_by_another, naming};
use crate::{DirEntry, DirLock, Disk, DiskFile, File, Open, Space};

pub struct RealDisk;

struct RealFile {
    file: fs::File,
    path: PathBuf,
}

impl Disk for RealDisk {
    fn open(&self, path: &Path, mode: Open) -> io::Result<File> {
        let mut options = fs::OpenOptions::new();
        options.read(true).write(mode != Open::Read).create_new(mode == Open::CreateNew);
        options.create(mode == Open::Create).truncate(mode == Open::Create);
        Ok(Arc::new(RealFile { file: options.open(path).map_err(naming(path))?, path: path.into() }))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path).map_err(naming(path))?.len())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok(DirEntry { name: entry.file_name().to_string_lossy().into_owned(), is_dir: entry.file_type()?.is_dir() })
        };
        let entries: io::Result<Vec<_>> = fs::read_dir(dir).and_then(|entries| entries.map(describe).collect());
        let mut entries = entries.map_err(naming(dir))?;
        entries.sort();
        Ok(entries)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir(dir).map_err(naming(dir))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to).map_err(naming(to)).map_err(naming(from))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path).map_err(naming(path))
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        fs::remove_dir_all(dir).map_err(naming(dir))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir).and_then(|handle| handle.sync_all()).map_err(naming(dir))
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(dir).map_err(io::Error::from).map_err(naming(dir))?;
        Ok(Space { total: stats.f_blocks * stats.f_frsize, available: stats.f_bavail * stats.f_frsize })
    }

    fn lock(&self, dir: &Path) -> io::Result<DirLock> {
        let path = dir.join(LOCK_FILE);
        let file = fs::OpenOptions::new().append(true).create(true).open(&path).map_err(naming(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Box::new(HeldLock(file))),
            Err(TryLockError::WouldBlock) => Err(naming(dir)(locked_by_another())),
            Err(TryLockError::Error(error)) => Err(naming(&path)(error)),
        }
    }
}

struct HeldLock(fs::File);

impl Drop for HeldLock {
    /// Closing is not enough: a child process that is being started holds a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl DiskFile for RealFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(naming(&self.path))
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map_err(naming(&self.path))
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata().map_err(naming(&self.path))?.len())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size).map_err(naming(&self.path))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data().map_err(naming(&self.path))
    }

    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "no safe wrapper has sync_file_range")]
    fn start_writeback(&self, offset: u64, length: u64) {
        use std::os::fd::AsRawFd;
        // SAFETY: the call takes no pointer, and the descriptor is open. An error shows again in `sync`.
        unsafe { libc::sync_file_range(self.file.as_raw_fd(), offset as _, length as _, libc::SYNC_FILE_RANGE_WRITE) };
    }

    #[cfg(target_os = "linux")]
    fn prefetch(&self, offset: u64, length: u64) {
        let Some(length) = std::num::NonZero::new(length) else { return };
        // The advice starts the reads, and reading the last byte waits for them. An error shows again in the real read.
        let _ = rustix::fs::fadvise(&self.file, offset, Some(length), rustix::fs::Advice::WillNeed);
        let _ = self.file.read_at(&mut [0], offset + length.get() - 1);
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}
