//! The file `acknowledged`: a transaction that the journal is known to have reached. Every call blocks on the disk.
//!
//! A segment alone cannot tell a write that a crash tore from one that was damaged later, nor can an empty folder tell
//! that it was ever filled. The mark is overwritten after each batch's sync, so it is never ahead of what is durable.
//! It is not synced itself, and so costs no wait: it is exact after any end of the process, and may lag after a power
//! loss.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use howdah_runtime::{Disk, File, Open};

use super::framing::{Magic, Reader, file_header};

const MAGIC: Magic = b"HOWDAHAK";

pub struct Mark(File);

impl Mark {
    pub fn path(directory: &Path) -> PathBuf {
        directory.join("acknowledged")
    }

    /// One that is damaged still shows that a journal was there.
    pub fn read(disk: &dyn Disk, directory: &Path) -> io::Result<Option<u64>> {
        match Reader::open(disk, Self::path(directory), MAGIC, 0) {
            Ok(header) => Ok(Some(header.salt)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                log::warn!("{error}; it will be written again");
                Ok(Some(0))
            }
            Err(error) => Err(error),
        }
    }

    /// In place where there is one, which needs no room on the disk.
    pub fn open(disk: &dyn Disk, directory: &Path, last: u64) -> io::Result<Self> {
        let path = Self::path(directory);
        let mark = Self(match disk.open(&path, Open::Write) {
            Err(error) if error.kind() == ErrorKind::NotFound => disk.open(&path, Open::Create)?,
            other => other?,
        });
        mark.record(last).map(|()| mark)
    }

    /// For a mark that is lowered, or that no later batch will write again.
    pub fn store(disk: &dyn Disk, directory: &Path, last: u64) -> io::Result<()> {
        Self::open(disk, directory, last)?.0.sync()?;
        disk.sync_dir(directory)
    }

    pub fn record(&self, last: u64) -> io::Result<()> {
        self.0.write_all_at(&file_header(MAGIC, last), 0)
    }
}
