//! The changes of a namespace, as the journal stores them. Tags are part of the format: never reuse one.
//!
//! An edit carries every id and time that it needs, so applying it decides nothing.

use howdah_protocol::hdfs::{AclEntry, TokenRecord, Xattr};
use prost::{Message, Oneof};

pub use super::snapshot_edits::*;

/// A batch is a message whose repeated field 1 holds its records. This is that field's key.
const RECORD_KEY: u8 = 0x0A;
/// That of an [`Edit::Restore`] in its record.
const RESTORE_KEY: u8 = 15 << 3 | 2;
const NEWER: &str = "an edit is of a kind that only a newer Howdah knows";

#[derive(Clone, PartialEq, Message)]
struct Record {
    #[prost(
        oneof = "Edit",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27"
    )]
    edit: Option<Edit>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Edit {
    #[prost(message, tag = 1)]
    Format(Identity),
    #[prost(message, tag = 2)]
    Make(Make),
    #[prost(message, tag = 3)]
    Remove(Touch),
    #[prost(message, tag = 4)]
    Move(Move),
    #[prost(message, tag = 5)]
    Amend(Amend),
    /// Adds a block to the end of an open file.
    #[prost(message, tag = 6)]
    AddBlock(LastBlock),
    #[prost(message, tag = 7)]
    UpdateBlock(LastBlock),
    /// Drops the last block of the open file with this id.
    #[prost(uint64, tag = 8)]
    DropBlock(u64),
    #[prost(message, tag = 9)]
    Close(Touch),
    /// Takes the open file with this id from its writer, and reopens the question of its last block's length.
    #[prost(uint64, tag = 10)]
    BeginRecovery(u64),
    /// Uses up a generation.
    #[prost(uint64, tag = 11)]
    IssueGeneration(u64),
    #[prost(message, tag = 12)]
    Reopen(Reopen),
    #[prost(message, tag = 13)]
    Shorten(Shorten),
    #[prost(message, tag = 14)]
    Join(Join),
    #[prost(message, boxed, tag = 15)]
    Restore(Box<Restore>),
    /// Ends an image.
    #[prost(message, tag = 16)]
    Counters(Counters),
    #[prost(message, tag = 17)]
    Decommission(Decommission),
    #[prost(message, tag = 18)]
    Reply(Reply),
    /// Issues or renews one.
    #[prost(message, boxed, tag = 19)]
    Token(Box<TokenRecord>),
    #[prost(uint32, tag = 20)]
    RemoveToken(u32),
    #[prost(message, tag = 21)]
    Snapshottable(Snapshottable),
    #[prost(message, tag = 22)]
    CreateSnapshot(NewSnapshot),
    #[prost(message, tag = 23)]
    RenameSnapshot(SnapshotName),
    #[prost(uint32, tag = 24)]
    DeleteSnapshot(u32),
    #[prost(message, tag = 25)]
    Collect(Collect),
    #[prost(message, boxed, tag = 26)]
    History(Box<HistoryPart>),
    #[prost(message, tag = 27)]
    Origin(Origin),
}

/// What tells this file system from every other.
#[derive(Clone, PartialEq, Message)]
pub struct Identity {
    #[prost(uint32, tag = 1)]
    pub namespace_id: u32,
    #[prost(string, tag = 2)]
    pub cluster_id: String,
    #[prost(string, tag = 3)]
    pub pool: String,
    #[prost(uint64, tag = 4)]
    pub created: u64,
}

/// Of a namespace that has come from Apache's NameNode.
#[derive(Clone, PartialEq, Message)]
pub struct Origin {
    #[prost(sint32, tag = 1)]
    pub layout: i32,
    /// Until the move is accepted: no replica of a block with a lower id is deleted.
    #[prost(uint64, optional, tag = 2)]
    pub kept_below: Option<u64>,
    /// Howdah has no use for these three, but Apache wants them back.
    #[prost(uint64, tag = 3)]
    pub last_legacy_generation: u64,
    #[prost(uint64, tag = 4)]
    pub legacy_generation_limit: u64,
    #[prost(uint64, optional, tag = 5)]
    pub last_striped_block_id: Option<u64>,
}

/// A new directory, or a new open file. The root has the parent 0.
#[derive(Clone, PartialEq, Message)]
pub struct Make {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub parent: u64,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub owner: String,
    #[prost(string, tag = 5)]
    pub group: String,
    #[prost(uint32, tag = 6)]
    pub mode: u32,
    #[prost(uint64, tag = 7)]
    pub time: u64,
    #[prost(message, optional, tag = 8)]
    pub file: Option<NewFile>,
    #[prost(message, repeated, tag = 9)]
    pub acl: Vec<AclEntry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewFile {
    #[prost(uint32, tag = 1)]
    pub replication: u32,
    #[prost(uint64, tag = 2)]
    pub block_size: u64,
    #[prost(string, tag = 3)]
    pub client: String,
}

/// An inode, and when something happened to it.
#[derive(Clone, PartialEq, Message)]
pub struct Touch {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub time: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Move {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub parent: u64,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(uint64, tag = 4)]
    pub time: u64,
}

/// Sets the attributes that are present.
#[derive(Clone, PartialEq, Message)]
pub struct Amend {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(string, optional, tag = 2)]
    pub owner: Option<String>,
    #[prost(string, optional, tag = 3)]
    pub group: Option<String>,
    #[prost(uint32, optional, tag = 4)]
    pub mode: Option<u32>,
    #[prost(uint32, optional, tag = 5)]
    pub replication: Option<u32>,
    #[prost(uint64, optional, tag = 6)]
    pub modified: Option<u64>,
    #[prost(uint64, optional, tag = 7)]
    pub accessed: Option<u64>,
    #[prost(message, optional, tag = 8)]
    pub acl: Option<AclEntries>,
    /// Takes the place of any of its name.
    #[prost(message, optional, tag = 9)]
    pub set_xattr: Option<Xattr>,
    #[prost(message, optional, tag = 10)]
    pub remove_xattr: Option<Xattr>,
    #[prost(message, optional, tag = 11)]
    pub quota: Option<Quota>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AclEntries {
    #[prost(message, repeated, tag = 1)]
    pub entries: Vec<AclEntry>,
}

/// The most that a directory, with all below it, may use.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Quota {
    #[prost(uint64, optional, tag = 1)]
    pub names: Option<u64>,
    #[prost(uint64, optional, tag = 2)]
    pub space: Option<u64>,
}

/// The last block of an open file.
#[derive(Clone, PartialEq, Message)]
pub struct LastBlock {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(uint64, tag = 2)]
    pub id: u64,
    #[prost(uint64, tag = 3)]
    pub generation: u64,
    #[prost(uint64, tag = 4)]
    pub length: u64,
    #[prost(bool, tag = 5)]
    pub committed: bool,
    /// The uuids of a new pipeline; none keeps the old one. With them stored, a restarted NameNode never takes a block
    /// whose nodes are not back yet for one that was never written.
    #[prost(string, repeated, tag = 6)]
    pub nodes: Vec<String>,
}

/// Opens a closed file for a client.
#[derive(Clone, PartialEq, Message)]
pub struct Reopen {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(string, tag = 2)]
    pub client: String,
    /// The pipeline that continues the last block; none leaves that block as it is.
    #[prost(string, repeated, tag = 3)]
    pub nodes: Vec<String>,
}

/// Drops the blocks of a closed file that lie beyond `length`. If that falls inside a block, the file goes into a
/// recovery that cuts the block on `nodes`.
#[derive(Clone, PartialEq, Message)]
pub struct Shorten {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(uint64, tag = 2)]
    pub length: u64,
    #[prost(uint64, tag = 3)]
    pub time: u64,
    #[prost(string, repeated, tag = 4)]
    pub nodes: Vec<String>,
    /// A snapshot keeps that block, so a copy of its start takes its place, with the next id and generation.
    #[prost(bool, tag = 5)]
    pub copies: bool,
}

/// Moves the blocks of closed files to the end of another, and removes those files.
#[derive(Clone, PartialEq, Message)]
pub struct Join {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(uint64, repeated, tag = 2)]
    pub sources: Vec<u64>,
    #[prost(uint64, tag = 3)]
    pub time: u64,
}

/// One inode of an image, whole.
#[derive(Clone, PartialEq, Message)]
pub struct Restore {
    /// Its time is the last modification's. A file that no client has open names none.
    #[prost(message, required, tag = 1)]
    pub inode: Make,
    #[prost(uint64, tag = 2)]
    pub accessed: u64,
    /// All of a file's, with the file's id left out.
    #[prost(message, repeated, tag = 3)]
    pub blocks: Vec<LastBlock>,
    #[prost(bool, tag = 4)]
    pub in_recovery: bool,
    /// The length that the recovery has to give the last block.
    #[prost(uint64, optional, tag = 5)]
    pub cut: Option<u64>,
    #[prost(message, repeated, tag = 6)]
    pub xattrs: Vec<Xattr>,
    #[prost(message, optional, tag = 7)]
    pub quota: Option<Quota>,
    /// Only snapshots have it, so it is in no directory.
    #[prost(bool, tag = 8)]
    pub is_deleted: bool,
    /// Those that only its former versions have.
    #[prost(message, repeated, tag = 9)]
    pub kept_blocks: Vec<LastBlock>,
    /// The id of the block from which the recovery copies the last.
    #[prost(uint64, optional, tag = 10)]
    pub cut_source: Option<u64>,
}

/// The next of each kind of number to issue.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Counters {
    #[prost(uint64, tag = 1)]
    pub inode_id: u64,
    #[prost(uint64, tag = 2)]
    pub block_id: u64,
    #[prost(uint64, tag = 3)]
    pub generation: u64,
    #[prost(uint32, tag = 4)]
    pub snapshot_id: u32,
}

/// An operator's order that a DataNode is to leave.
#[derive(Clone, PartialEq, Message)]
pub struct Decommission {
    /// Its UUID in lower case, since its address can change at any restart.
    #[prost(string, tag = 1)]
    pub node: String,
    #[prost(bool, tag = 2)]
    pub is_undone: bool,
    /// It is only for maintenance, until this time.
    #[prost(uint64, optional, tag = 3)]
    pub until: Option<u64>,
}

/// What a call that must not run twice was answered.
#[derive(Clone, PartialEq, Message)]
pub struct Reply {
    #[prost(bytes, tag = 1)]
    pub client: Vec<u8>,
    #[prost(int32, tag = 2)]
    pub call: i32,
    /// On the retry cache's clock.
    #[prost(uint64, tag = 3)]
    pub time: u64,
    /// An image leaves it out to say that the client's replies up to this call have gone early.
    #[prost(bytes, optional, tag = 4)]
    pub body: Option<Vec<u8>>,
}

impl Edit {
    /// The inode whose use of space this may change, if it stays where it is.
    pub(super) fn resized(&self) -> Option<u64> {
        match self {
            Self::Amend(Amend { id, replication, .. }) => replication.and(Some(*id)),
            Self::AddBlock(LastBlock { file, .. })
            | Self::UpdateBlock(LastBlock { file, .. })
            | Self::DropBlock(file)
            | Self::BeginRecovery(file)
            | Self::Reopen(Reopen { file, .. })
            | Self::Shorten(Shorten { file, .. })
            | Self::Join(Join { file, .. }) => Some(*file),
            Self::Format(_)
            | Self::Make(_)
            | Self::Remove(_)
            | Self::Move(_)
            | Self::Close(_)
            | Self::IssueGeneration(_)
            | Self::Restore(_)
            | Self::Counters(_)
            | Self::Decommission(_)
            | Self::Reply(_)
            | Self::Token(_)
            | Self::RemoveToken(_)
            | Self::Snapshottable(_)
            | Self::CreateSnapshot(_)
            | Self::RenameSnapshot(_)
            | Self::DeleteSnapshot(_)
            | Self::Collect(_)
            | Self::History(_)
            | Self::Origin(_) => None,
        }
    }

    /// The inode whose state this changes, apart from the directories that gain or lose a child.
    pub(super) fn changed(&self) -> Option<u64> {
        match self {
            Self::Amend(Amend { id, .. }) | Self::Close(Touch { id, .. }) => Some(*id),
            _ => self.resized(),
        }
    }

    /// The inodes that it names, apart from directories that get a child or a snapshot.
    pub fn subjects(&self) -> impl Iterator<Item = u64> {
        let others = match self {
            Self::Remove(Touch { id, .. }) | Self::Move(Move { id, .. }) => std::slice::from_ref(id),
            Self::History(part) => std::slice::from_ref(&part.id),
            Self::Join(join) => &join.sources,
            _ => &[],
        };
        others.iter().copied().chain(self.changed())
    }

    /// Takes the first edit off a batch.
    pub fn take_from(batch: &mut &[u8]) -> Result<Self, String> {
        let mut reader = EditReader::default();
        reader.take(batch)?;
        Ok(reader.0.edit.expect("one has been read"))
    }

    /// Passes over the first record of a batch if it is a [`Restore`], and says whether it was.
    pub fn skip_restore(batch: &mut &[u8]) -> bool {
        let mut rest = *batch;
        let is_restore = take_record(&mut rest).is_ok_and(|record| record.first() == Some(&RESTORE_KEY));
        if is_restore {
            *batch = rest;
        }
        is_restore
    }

    /// Adds it to a batch.
    pub fn append_to(self, bytes: &mut Vec<u8>) {
        prost::encoding::message::encode(1, &Record { edit: Some(self) }, bytes);
    }
}

/// Reads edits one by one. The inodes of an image share their buffers, which spares most of the time of loading it.
#[derive(Default)]
pub struct EditReader(Record);

impl EditReader {
    /// Takes the first edit off a batch.
    pub fn take(&mut self, batch: &mut &[u8]) -> Result<&Edit, String> {
        let bytes = take_record(batch)?;
        match &mut self.0.edit {
            Some(Edit::Restore(former)) if bytes.first() == Some(&RESTORE_KEY) => former.clear(),
            other => *other = None,
        }
        self.0.merge(bytes).map_err(|error| error.to_string())?;
        // Decoding skips unknown fields, and the next image would lose them for good.
        let is_whole = self.0.encoded_len() >= bytes.len();
        self.0.edit.as_ref().filter(|_| is_whole).ok_or_else(|| NEWER.into())
    }
}

fn take_record<'a>(batch: &mut &'a [u8]) -> Result<&'a [u8], String> {
    *batch = batch.strip_prefix(&[RECORD_KEY]).ok_or(NEWER)?;
    let length = prost::decode_length_delimiter(&mut *batch).map_err(|error| error.to_string())?;
    Ok(batch.split_off(..length).ok_or("an edit is cut short")?)
}
