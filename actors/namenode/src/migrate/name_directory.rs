//! The directory of an Apache NameNode.
//!
//! ```text
//! current/VERSION                    which file system it is
//! current/fsimage_<transaction>      an image, with its MD5 in a file beside it
//! current/edits_*                    the changes, also those after the image
//! current/seen_txid                  a transaction that is known to exist
//! ```

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use howdah_runtime::{Disk, Open};

use super::edits;
use crate::namespace::Namespace;
use crate::namespace::edit::Identity;
use crate::namespace::fsimage::{self, Image, ImageWriter, Loaded, Progress};

const CURRENT: &str = "current";
const DRAFT: &str = "exporting";
const VERSION: &str = "VERSION";
const SEEN: &str = "seen_txid";
const IMAGE: &str = "fsimage_";
/// Howdah numbers terms and transactions in 48 bits, and goes on from Apache's.
const MAX_TRANSACTION: u64 = 1 << 47;

pub struct NameDirectory {
    pub disk: Arc<dyn Disk>,
    pub root: PathBuf,
    /// Where `dfs.namenode.edits.dir` keeps the edits, if not here.
    pub edits_root: Option<PathBuf>,
}

pub(super) fn unusable(path: &Path, cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("cannot use {}: {cause}", path.display()))
}

impl NameDirectory {
    /// The newest image.
    pub(super) fn read(&self, progress: Progress<'_>) -> io::Result<Loaded> {
        let (current, identity) = (self.root.join(CURRENT), self.identity()?);
        let names = self.disk.list(&current)?.into_iter().map(|entry| entry.name);
        let images = names.filter_map(|name| Some((name.strip_prefix(IMAGE)?.parse::<u64>().ok()?, name)));
        let (transaction, name) = images.max().ok_or_else(|| unusable(&current, "it has no fsimage"))?;
        let path = current.join(&name);
        let (file, sum) = (self.disk.open(&path, Open::Read)?, self.text(&current.join(name + ".md5"))?);
        if sum.split_whitespace().next() != Some(&Image::md5_of(&file)?) {
            return Err(unusable(
                &path,
                "it is damaged or cut, since it does not match its .md5 file. Take another copy",
            ));
        }
        let loaded = Image::open(file).and_then(|image| fsimage::load(&image, identity, progress));
        match loaded.map_err(|cause| unusable(&path, cause))? {
            loaded if loaded.transaction == transaction && transaction < MAX_TRANSACTION => Ok(loaded),
            loaded => Err(unusable(&path, format!("it is the image of transaction {}", loaded.transaction))),
        }
    }

    /// The last transaction that is known to exist, and why the image of an earlier one may lack changes.
    pub(super) fn review_edits(&self, image: u64) -> io::Result<(u64, Option<String>)> {
        let folder = self.edits_root.as_ref().unwrap_or(&self.root).join(CURRENT);
        let (seen_path, later) = (self.root.join(CURRENT).join(SEEN), edits::after(&*self.disk, &folder, image)?);
        let seen: u64 = self.text(&seen_path)?.trim().parse().map_err(|error| unusable(&seen_path, error))?;
        // A NameNode that has run on the image has begun a segment after it. A standby keeps none, and an old number.
        let are_all_here = seen == image || (later.last > image && seen <= later.last + 1);
        let staleness = match later.changes {
            0 if are_all_here => None,
            0 => Some(format!(
                "{} lacks the edits that follow the image. Take the active NameNode's directory, or name the edits' with --edits-dir",
                folder.display()
            )),
            changes => Some(format!("{} has {changes} change(s) that came after the image", folder.display())),
        };
        Ok((later.last.max(seen).min(MAX_TRANSACTION), staleness))
    }

    pub(super) fn check_vacant(&self) -> io::Result<()> {
        match self.disk.list(&self.root) {
            Ok(entries) if entries.iter().any(|entry| ![DRAFT, "lost+found"].contains(&&*entry.name)) => {
                Err(io::Error::other(format!("{} is not empty. Choose a new directory", self.root.display())))
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// It appears with one rename.
    pub(super) fn write(
        &self,
        namespace: Namespace,
        transaction: u64,
        layout: i32,
        progress: Progress<'_>,
    ) -> io::Result<()> {
        let (disk, draft, name) = (&self.disk, self.root.join(DRAFT), format!("{IMAGE}{transaction:019}"));
        if disk.list(&draft).is_ok() {
            disk.remove_dir_all(&draft)?;
        }
        disk.create_dir_all(&draft)?;
        disk.make_private(&self.root, &|name| name == DRAFT);
        let Identity { namespace_id, cluster_id, pool, created } = namespace.identity().clone();
        let mut output = ImageWriter::new(disk.open(&draft.join(&name), Open::Create)?, layout);
        fsimage::save(namespace, transaction, &mut output, progress)?;
        let version = format!(
            "namespaceID={namespace_id}\nclusterID={cluster_id}\ncTime={created}\nstorageType=NAME_NODE\n\
             blockpoolID={pool}\nlayoutVersion={layout}\n"
        );
        let sum = format!("{} *{name}\n", output.finish()?);
        for (name, text) in [(name + ".md5", sum), (VERSION.into(), version), (SEEN.into(), format!("{transaction}\n"))]
        {
            disk.write_atomically(&draft.join(name), text.as_bytes())?;
        }
        disk.rename(&draft, &self.root.join(CURRENT))?;
        disk.sync_dir(&self.root)
    }

    fn identity(&self) -> io::Result<Identity> {
        let path = self.root.join(CURRENT).join(VERSION);
        let text = self.text(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                unusable(&self.root, "it has no current/VERSION. Name a directory of dfs.namenode.name.dir")
            }
            _ => error,
        })?;
        // Java escapes the colons of an IPv6 address in the pool's name.
        let properties: BTreeMap<_, _> = text
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(key, value)| (key.trim(), value.trim().replace('\\', "")))
            .collect();
        let get = |key: &str| properties.get(key).cloned().ok_or_else(|| unusable(&path, format!("it has no {key}")));
        if get("storageType")? != "NAME_NODE" {
            return Err(unusable(&self.root, "it is not a NameNode's. Name a directory of dfs.namenode.name.dir"));
        }
        let no_number = |error| unusable(&path, error);
        Ok(Identity {
            namespace_id: get("namespaceID")?.parse().map_err(no_number)?,
            cluster_id: get("clusterID")?,
            pool: get("blockpoolID")?,
            created: get("cTime")?.parse().map_err(no_number)?,
        })
    }

    fn text(&self, path: &Path) -> io::Result<String> {
        String::from_utf8(self.disk.read(path)?).map_err(|error| unusable(path, error))
    }
}
