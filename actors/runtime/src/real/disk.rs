//! The operating system's files.

use std::fs;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::env::disk::{LOCK_FILE, naming, parent_of};
use crate::{DirEntry, DirLock, Disk, DiskFile, File, Open, RESERVE_FILE, Space};

pub(super) const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_DIRECTORY: u32 = 0o700;
const GROUP_AND_OTHERS: u32 = 0o077;
/// Marks a directory that is meant for everybody, such as `/tmp`.
const STICKY: u32 = 0o1000;
/// With fewer free inodes a disk counts as full, which keeps the last ones for the writes that free it.
const SPARE_INODES: u64 = 256;

pub struct RealDisk;

struct RealFile {
    file: fs::File,
    path: PathBuf,
}

impl Disk for RealDisk {
    fn open(&self, path: &Path, mode: Open) -> io::Result<File> {
        let mut options = fs::OpenOptions::new();
        options.read(true).write(mode != Open::Read).mode(PRIVATE_FILE);
        options.create_new(matches!(mode, Open::Create | Open::CreateNew));
        let file = match (options.open(path), mode) {
            // To empty the file that is there would empty its other hard links too.
            (Err(error), Open::Create) if error.kind() == io::ErrorKind::AlreadyExists => {
                fs::remove_file(path).and_then(|()| options.open(path))
            }
            (Ok(file), Open::Write) if file.metadata().map_err(naming(path))?.nlink() > 1 => {
                self.break_links(file, path).and_then(|()| options.open(path))
            }
            (opened, _) => opened,
        };
        Ok(Arc::new(RealFile { file: file.map_err(naming(path))?, path: path.into() }))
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
        fs::DirBuilder::new().mode(PRIVATE_DIRECTORY).create(dir).map_err(naming(dir))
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
        let has_inodes = stats.f_files == 0 || stats.f_favail >= SPARE_INODES.min(stats.f_files / 8);
        let available = if has_inodes { stats.f_bavail * stats.f_frsize } else { 0 };
        Ok(Space { total: stats.f_blocks * stats.f_frsize, available })
    }

    fn lock(&self, dir: &Path) -> io::Result<DirLock> {
        super::lock::lock(dir)
    }

    fn make_private(&self, dir: &Path, is_own: &dyn Fn(&str) -> bool) {
        let is_own = |entry: &&DirEntry| [LOCK_FILE, RESERVE_FILE].contains(&&*entry.name) || is_own(&entry.name);
        let tighten_all = || {
            let (entries, mode) = (self.list(dir)?, fs::metadata(dir)?.mode());
            let is_shared = mode & STICKY != 0 || entries.iter().any(|it| !is_own(&it) && it.name != "lost+found");
            let outer = if is_shared { Ok(()) } else { close_to_others(dir, mode) };
            entries.iter().filter(is_own).map(|entry| tighten(&dir.join(&entry.name))).fold(outer, Result::and)
        };
        if let Err(error) = tighten_all() {
            log::warn!("other users may be able to read {}: {error}", dir.display());
        }
    }
}

impl RealDisk {
    /// Puts a copy in the place of `original`. The draft has the name that an Apache DataNode gives, and tidies, its own.
    fn break_links(&self, mut original: fs::File, path: &Path) -> io::Result<()> {
        let mut draft = path.as_os_str().to_owned();
        draft.push(".unlinked");
        let _ = fs::remove_file(&draft);
        let mut copy = fs::OpenOptions::new().write(true).create_new(true).mode(PRIVATE_FILE).open(&draft)?;
        let copied = io::copy(&mut original, &mut copy).and_then(|_| copy.sync_all());
        copied.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.sync_dir(parent_of(path))
    }
}

/// A directory comes after what is in it, so one that is private already needs no walk. No symbolic link is followed.
fn tighten(path: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path).map_err(naming(path))?;
    if metadata.is_symlink() || metadata.mode() & GROUP_AND_OTHERS == 0 {
        return Ok(());
    }
    let mut inner = Ok(());
    if metadata.is_dir() {
        inner = fs::read_dir(path).and_then(|mut entries| entries.try_for_each(|entry| tighten(&entry?.path())));
    }
    close_to_others(path, metadata.mode()).and(inner)
}

fn close_to_others(path: &Path, mode: u32) -> io::Result<()> {
    if mode & GROUP_AND_OTHERS == 0 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode & !GROUP_AND_OTHERS)).map_err(naming(path))
}

impl DiskFile for RealFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(naming(&self.path))
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map_err(naming(&self.path))
    }

    fn write_parts_at(&self, parts: &[&[u8]], mut offset: u64) -> io::Result<()> {
        let mut slices = Vec::from_iter(parts.iter().filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)));
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let written = match rustix::io::retry_on_intr(|| rustix::io::pwritev(&self.file, rest, offset)) {
                Ok(0) => Err(io::ErrorKind::WriteZero.into()),
                outcome => outcome.map_err(io::Error::from),
            };
            let written = written.map_err(naming(&self.path))?;
            IoSlice::advance_slices(&mut rest, written);
            offset += written as u64;
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata().map_err(naming(&self.path))?.len())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size).map_err(naming(&self.path))
    }

    #[cfg(target_os = "linux")]
    fn allocate(&self, size: u64) -> io::Result<()> {
        let start = self.size()?;
        match rustix::fs::fallocate(&self.file, rustix::fs::FallocateFlags::empty(), start, size - start) {
            Err(rustix::io::Errno::OPNOTSUPP) => crate::env::disk::write_zeros(self, size),
            outcome => outcome.map_err(io::Error::from).map_err(naming(&self.path)),
        }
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
