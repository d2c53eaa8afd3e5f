//! Copies a data directory for a temporary cluster.

#![expect(clippy::disallowed_methods, reason = "no role runs yet, and the simulated disk has no original")]

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use howdah_runtime::{RESERVE_FILE, share_lock};

use super::Role;
use super::home::SECRET;
use super::markers::Markers;

/// Many can copy one original at once, but not while a server runs on it.
pub fn data_directory(original: &Path, copy: &Path) -> io::Result<()> {
    let entries = fs::read_dir(original).into_iter().flatten().flatten();
    let names = Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
    let Markers { datanodes, elsewhere, .. } = Markers::among(names.iter().map(String::as_str));
    if !elsewhere.is_empty() {
        let causes = elsewhere.join(" and ");
        return Err(io::Error::other(format!("a copy would lack the data that it keeps elsewhere, by {causes}")));
    } else if datanodes.is_none() && !original.join(Role::NameNode.to_string()).is_dir() {
        let cause = "it is not a data directory, or its NameNode's is elsewhere: make one with `howdah up --data DIR`";
        return Err(io::Error::other(cause));
    }
    let mut locks = Vec::new();
    for name in names.iter().map(String::as_str).chain(["."]) {
        match share_lock(&original.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return Err(io::Error::other("a server is using it: stop that first"));
            }
            // Not every entry is a role's directory.
            lock => locks.extend(lock),
        }
    }
    tree(original, copy)
}

/// The copies can be written even where the originals cannot. The secret stays behind, or the copy's credentials would
/// pass for the original's.
fn tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            DirBuilder::new().mode(0o700).create(&to)?;
            tree(&from, &to)?;
        } else if entry.file_name() != RESERVE_FILE && entry.file_name() != SECRET {
            io::copy(
                &mut File::open(from)?,
                &mut OpenOptions::new().write(true).create_new(true).mode(0o600).open(to)?,
            )?;
        }
    }
    Ok(())
}
