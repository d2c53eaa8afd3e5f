//! The lock on a directory.
//!
//! It is two locks on one file, because on Linux neither kind sees the other: `flock`, which every Howdah takes, and a
//! record lock, which Apache's servers take. Both belong to the open file, so they also keep out the same process.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::disk::PRIVATE_FILE;
use crate::DirLock;
use crate::env::disk::{LOCK_FILE, locked_by_another, naming};

#[derive(Clone, Copy)]
enum Hold {
    Alone,
    Shared,
    Released,
}

struct HeldLock(File);

pub fn lock(dir: &Path) -> io::Result<DirLock> {
    take(dir, OpenOptions::new().append(true).create(true).mode(PRIVATE_FILE), Hold::Alone)
}

/// Keeps servers out of a real directory, but not other readers. Fails with `WouldBlock` while a server has it, and
/// with `NotFound` if it has no lock file.
pub fn share_lock(dir: &Path) -> io::Result<DirLock> {
    take(dir, OpenOptions::new().read(true), Hold::Shared)
}

fn take(dir: &Path, options: &OpenOptions, hold: Hold) -> io::Result<DirLock> {
    let path = dir.join(LOCK_FILE);
    loop {
        let held = HeldLock(options.open(&path).map_err(naming(&path))?);
        match held.set(hold) {
            // An Apache server removes the file as it exits, and a lock on a removed file keeps nobody out.
            Ok(()) if held.0.metadata().map_err(naming(&path))?.nlink() == 0 => {}
            Ok(()) => return Ok(Box::new(held)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(naming(dir)(locked_by_another())),
            Err(error) => return Err(naming(&path)(error)),
        }
    }
}

impl HeldLock {
    fn set(&self, hold: Hold) -> io::Result<()> {
        match hold {
            Hold::Alone => self.0.try_lock(),
            Hold::Shared => self.0.try_lock_shared(),
            Hold::Released => self.0.unlock().map_err(TryLockError::Error),
        }?;
        #[cfg(target_os = "linux")]
        self.set_record_lock(hold)?;
        Ok(())
    }

    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "rustix has only the record locks that belong to a process")]
    fn set_record_lock(&self, hold: Hold) -> io::Result<()> {
        use std::os::fd::AsRawFd;
        let kind = match hold {
            Hold::Alone => libc::F_WRLCK,
            Hold::Shared => libc::F_RDLCK,
            Hold::Released => libc::F_UNLCK,
        };
        // SAFETY: `flock` is plain integers, whose zeros mean the whole file. It outlives the call, and the descriptor
        // is open.
        let status = unsafe {
            let whole_file = libc::flock { l_type: kind as _, ..std::mem::zeroed() };
            libc::fcntl(self.0.as_raw_fd(), libc::F_OFD_SETLK, &whole_file)
        };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

impl Drop for HeldLock {
    /// Closing is not enough: a child process that is being started holds a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.set(Hold::Released);
    }
}
