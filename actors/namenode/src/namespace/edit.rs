//! The changes of a namespace, as the journal stores them. Tags are part of the format: never reuse one.
//!
//! An edit carries every id and time that it needs, so applying it decides nothing.

use prost::{Message, Oneof};

/// The edits of one journal batch. Two encodings joined are the encoding of both lists.
#[derive(Clone, PartialEq, Message)]
pub struct Edits {
    #[prost(message, repeated, tag = 1)]
    pub records: Vec<Record>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(oneof = "Edit", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11")]
    pub edit: Option<Edit>,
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

impl Edit {
    /// Appends the encoding of an [`Edits`] that holds just this one.
    pub fn append_to(self, bytes: &mut Vec<u8>) {
        prost::encoding::message::encode(1, &Record { edit: Some(self) }, bytes);
    }
}
