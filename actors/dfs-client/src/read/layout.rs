//! Which blocks make up an open file, and where they are.
//!
//! The blocks and the length are fixed at the open. Only locations are fetched again, and matched by block id, so a
//! file that is replaced meanwhile can make a read fail but never mixes into it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hdfs::{
    CLIENT_DATANODE_PROTOCOL, DatanodeId, DatanodeInfo, GetBlockLocations, GetReplicaVisibleLength, LocatedBlock,
    LocatedBlocks, exception,
};
use howdah_runtime::ipc;
use howdah_runtime::security::Login;
use parking_lot::Mutex;

use crate::connection::SOCKET_TIMEOUT;
use crate::error::Result;
use crate::{DfsClient, Error, ErrorKind};

/// When no replica of a block serves, its locations are fetched again after each of these.
pub(super) const REFETCH_PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

pub(super) struct Layout {
    pub client: DfsClient,
    pub path: String,
    pub length: u64,
    /// In order, without gaps, and none empty.
    blocks: Mutex<Vec<Arc<LocatedBlock>>>,
    /// The id of the last block, if it is open and had no DataNode to tell its length. It may have more than is recorded.
    unmeasured: Option<u64>,
    /// The DataNodes that have failed a read of this file, by their ids. They are tried last.
    suspects: Mutex<BTreeSet<String>>,
}

impl Layout {
    pub async fn fetch(client: DfsClient, path: String) -> Result<Self> {
        let (mut pauses, mut unmeasured) = (REFETCH_PAUSES.iter(), None);
        let (blocks, expected) = loop {
            let (mut blocks, finished_length, unfinished) = locate(&client, &path).await?;
            let Some(mut last) = unfinished else { break (blocks, Some(finished_length)) };
            match (visible_length(&client, &last).await, pauses.next()) {
                (Ok(visible), _) => {
                    last.block.length = Some(visible);
                    blocks.push(last);
                    break (blocks, finished_length.checked_add(visible));
                }
                (Err(_), Some(pause)) => client.env().sleep(*pause).await,
                // What comes before it can be read. A writer records a length with its first flush of each block, so
                // the read fails there if any byte was promised.
                (Err(_), None) if last.locations.is_empty() => {
                    let length = finished_length.checked_add(last.block.length());
                    unmeasured = Some(last.block.id);
                    blocks.push(last);
                    break (blocks, length);
                }
                (Err(causes), None) => {
                    let cause = format!("no DataNode tells how much of {} of {path:?} is written", last.block);
                    return Err(Error::new(ErrorKind::Unavailable, format!("{cause}: {causes}")));
                }
            }
        };
        let (mut length, mut placed) = (Some(0u64), Vec::new());
        for located in blocks.into_iter().filter(|located| located.block.length() > 0) {
            let offset = length.unwrap_or_default();
            length = length.and_then(|length| length.checked_add(located.block.length()));
            placed.push(Arc::new(LocatedBlock { offset, ..located }));
        }
        let Some(length) = length.filter(|_| length == expected) else {
            return Err(Error::new(ErrorKind::Other, format!("the blocks of {path:?} do not add up to its length")));
        };
        Ok(Self { client, path, length, blocks: Mutex::new(placed), unmeasured, suspects: Mutex::default() })
    }

    /// `position` is below the length.
    pub fn block_at(&self, position: u64) -> Arc<LocatedBlock> {
        let blocks = self.blocks.lock();
        blocks[blocks.partition_point(|located| located.offset <= position) - 1].clone()
    }

    /// The NameNode's first choice among `candidates`, unless that has failed before and another has not.
    pub fn choose<'a>(&self, candidates: impl Iterator<Item = &'a DatanodeInfo>) -> Option<&'a DatanodeInfo> {
        let suspects = self.suspects.lock();
        candidates.min_by_key(|node| suspects.contains(&node.id.uuid))
    }

    pub fn is_suspect(&self, node: &DatanodeId) -> bool {
        self.suspects.lock().contains(&node.uuid)
    }

    pub fn suspect(&self, node: &DatanodeId) {
        self.suspects.lock().insert(node.uuid.clone());
    }

    /// Learns where the blocks are now. It is an error if the one at `position` is not in the file at this path.
    pub async fn relocate(&self, position: u64) -> Result<()> {
        let wanted = self.block_at(position).block.id;
        let (finished, _, unfinished) = locate(&self.client, &self.path).await?;
        let open = unfinished.as_ref().map(|located| located.block.id);
        let current = finished.into_iter().filter(|located| located.block.length() > 0).chain(unfinished);
        let mut found = false;
        for (known, mut current) in self.blocks.lock().iter_mut().zip(current) {
            let may_be_longer = open == Some(known.block.id) || current.block.length() != known.block.length();
            if self.unmeasured == Some(current.block.id) && may_be_longer {
                if current.block.id == wanted {
                    let cause = format!("no DataNode had its open last block, {}, when it was opened", known.block);
                    return Err(Error::new(
                        ErrorKind::Unavailable,
                        format!("cannot read all of {:?}: {cause}", self.path),
                    ));
                }
            } else if current.block.id == known.block.id {
                found |= current.block.id == wanted;
                (current.offset, current.block.length) = (known.offset, known.block.length);
                *known = Arc::new(current);
            }
        }
        let replaced = || Error::new(ErrorKind::Broken, format!("{:?} was replaced while it was read", self.path));
        found.then_some(()).ok_or_else(replaced)
    }
}

/// The finished blocks of a file, their length together, and the block that is still being written.
pub(crate) async fn locate(client: &DfsClient, path: &str) -> Result<(Vec<LocatedBlock>, u64, Option<LocatedBlock>)> {
    let everything = GetBlockLocations { path: path.to_owned(), offset: 0, length: i64::MAX as u64 };
    let located = client.call(everything).await?.locations.ok_or_else(|| Error::not_found(path))?;
    let LocatedBlocks { mut blocks, mut file_length, last_block, encryption, erasure_coding, .. } = located;
    // The blocks of such a file pass their checksums, but their bytes are not the file's.
    if let Some(form) = encryption.map(|_| "encrypted").or(erasure_coding.map(|_| "erasure-coded")) {
        return Err(Error::new(
            ErrorKind::Other,
            format!("{path:?} is {form}, and this client can neither read nor append to that"),
        ));
    }
    // For Java's sake, Howdah's NameNode shows an open block that has bytes and no node as finished.
    let unfinished = last_block
        .map(|last| *last)
        .filter(|last| !located.last_block_complete || (located.under_construction && last.locations.is_empty()));
    if let Some(last) = unfinished.as_ref().filter(|_| located.last_block_complete) {
        file_length = file_length.saturating_sub(last.block.length());
    }
    blocks.pop_if(|last| unfinished.as_ref().is_some_and(|unfinished| unfinished.block.id == last.block.id));
    Ok((blocks, file_length, unfinished))
}

/// How much of an unfinished block its writer has had acknowledged, or why each DataNode did not tell.
async fn visible_length(client: &DfsClient, located: &LocatedBlock) -> Result<u64, String> {
    // The DataNodes of a block without locations may be back in a moment.
    let (mut causes, mut may_have_bytes) = (Vec::new(), located.block.length() > 0 || located.locations.is_empty());
    for node in &located.locations {
        match ask_length(client, &node.id, located).await {
            Ok(length) => return Ok(length),
            Err(error) => {
                may_have_bytes |= error.exception() != Some(exception::REPLICA_NOT_FOUND);
                causes.push(format!("{}: {error}", node.id.link_name()));
            }
        }
    }
    // A block that none of its DataNodes has heard of is one whose pipeline is not set up yet.
    if may_have_bytes { Err(describe(&causes)) } else { Ok(0) }
}

async fn ask_length(client: &DfsClient, node: &DatanodeId, located: &LocatedBlock) -> Result<u64> {
    let unavailable = |cause: String| Error::new(ErrorKind::Unavailable, cause);
    let address = node.ipc_address().map_err(|error| unavailable(error.to_string()))?;
    let env = match client.env() {
        env if located.token.identifier.is_empty() || env.login().is_empty() => env.with_login(Login::default()),
        env => env.with_login(env.login().showing(located.token.clone())),
    };
    let datanode = ipc::Client::new(&env, &address, CLIENT_DATANODE_PROTOCOL, &client.config().user);
    let request = GetReplicaVisibleLength { block: located.block.clone() };
    let asking = client.env().await_peer(unless_last(node, located, &address), SOCKET_TIMEOUT, datanode.call(request));
    let length = asking.await.map_err(|late| unavailable(late.to_string()))?.map_err(Error::of_call)?.length;
    if length.cast_signed() < 0 { Err(unavailable("the replica awaits recovery".into())) } else { Ok(length) }
}

/// A node that goes silent is left for the next in its block's list. The last one is waited for.
pub(crate) fn unless_last<'a>(node: &DatanodeId, located: &LocatedBlock, address: &'a str) -> Option<&'a str> {
    located.locations.last().is_some_and(|last| last.id != *node).then_some(address)
}

/// What went wrong with each replica of a block, in one line.
pub(crate) fn describe(causes: &[String]) -> String {
    if causes.is_empty() { "the NameNode knows of no replica".into() } else { causes.join("; ") }
}
