//! The file `ballot`: which member of its group a NameNode is, and its latest vote. Every call blocks on the disk.
//!
//! Raft is safe only while no member forgets a vote or a transaction. So a NameNode that has lost this file, or some of
//! its journal, takes a new id, and has no say until a leader has admitted it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use howdah_protocol::envelope::{Envelope, EnvelopeError};
use howdah_protocol::group::Vote;
use howdah_runtime::Disk;

pub const FILE: &str = "ballot";
const ENVELOPE: Envelope = Envelope { magic: b"HOWDAHBL", version: 1, kind: "a NameNode's ballot" };

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Ballot {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(message, required, tag = 2)]
    pub vote: Vote,
    /// No leader has admitted it yet.
    #[prost(bool, tag = 3)]
    pub is_new: bool,
}

fn path(directory: &Path) -> PathBuf {
    directory.join(FILE)
}

impl Ballot {
    /// `None` if it is missing or damaged.
    pub fn read(disk: &dyn Disk, directory: &Path) -> io::Result<Option<Self>> {
        let (path, bytes) = (path(directory), disk.read(&path(directory)));
        let bytes = match bytes {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        match ENVELOPE.open(&bytes) {
            Ok(ballot) => Ok(Some(ballot)),
            Err(error @ EnvelopeError::OtherVersion { .. }) => {
                Err(io::Error::new(ErrorKind::Unsupported, format!("{}: {error}", path.display())))
            }
            Err(error) => {
                log::warn!("{} is of no use, since {error}", path.display());
                Ok(None)
            }
        }
    }

    pub fn write(&self, disk: &dyn Disk, directory: &Path) -> io::Result<()> {
        disk.write_atomically(&path(directory), &ENVELOPE.seal(self))
    }

    pub fn remove(disk: &dyn Disk, directory: &Path) -> io::Result<()> {
        match disk.remove_file(&path(directory)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| disk.sync_dir(directory)),
        }
    }
}
