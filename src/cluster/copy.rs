//! Copies a data directory for a temporary cluster.

#![expect(clippy::disallowed_methods, reason = "no role runs yet, and the simulated disk has no original")]

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use howdah_runtime::LOCK_FILE;

use super::Role;

/// Many can copy one original at once, but not while a server runs on it.
pub fn data_directory(original: &Path, copy: &Path) -> io::Result<()> {
    if !original.join(Role::NameNode.to_string()).is_dir() {
        return Err(io::Error::other("it is not a data directory: make one with `howdah up --data DIR`"));
    }
    let mut locks = Vec::new();
    for entry in fs::read_dir(original)? {
        let Ok(lock) = File::open(entry?.path().join(LOCK_FILE)) else { continue };
        match lock.try_lock_shared() {
            Ok(()) => locks.push(lock),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("a server is using it: stop that first")),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    tree(original, copy)
}

/// The copies can be written even where the originals cannot.
fn tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            fs::create_dir(&to)?;
            tree(&from, &to)?;
        } else {
            io::copy(&mut File::open(from)?, &mut File::create_new(to)?)?;
        }
    }
    Ok(())
}
