//! Makes this node's replica of a block sound, on a NameNode's order.
//!
//! A replica that passes its checksums is left as it is. Otherwise a new one is built, each chunk from the first node
//! that has it sound. This node is among those, so the block is whole again unless some chunk is damaged everywhere.
//! The old replica goes only once the new one is on disk.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::{Op, Packet};
use howdah_protocol::hdfs::{
    Block, DatanodeInfo, LocatedBlock, OpReply, PacketHeader, PoolBlock, ReadBlock, ReplicaMended, ReplicaState,
    ReportBadReplicas,
};
use howdah_runtime::ipc;

use super::{Connection, Server};
use crate::storage::{Replica, ReplicaError, ReplicaReader, ReplicaWriter};

/// The most that is asked of a node at once.
const PIECE_BYTES: u64 = 1 << 20;

/// Whole chunks that have matched their checksums.
struct Piece {
    checksum: Checksum,
    data: Vec<u8>,
}

/// The nodes that have some of a block.
struct Sources<'a> {
    server: &'a Server,
    block: &'a PoolBlock,
    /// The first has given the last piece. One that does not answer is left out from then on.
    nodes: VecDeque<&'a DatanodeInfo>,
    /// Those that have sent a chunk which does not match its checksum.
    corrupt: Vec<DatanodeInfo>,
}

impl Server {
    /// Carries out a MEND command in the background. A NameNode repeats an order that it does not hear of.
    pub fn mend_block(self: &Arc<Self>, order: LocatedBlock, namenode: ipc::Client) {
        let (server, counted) = (self.clone(), self.copies.enter());
        self.env.spawn_spread(async move {
            let _held = (counted, server.copy_permits.acquire().await);
            let (block, uuid) = (order.block.block(), server.store.uuid());
            let nodes = order.locations.iter().collect();
            let mut sources = Sources { server: &server, block: &order.block, nodes, corrupt: Vec::new() };
            match server.mend(&mut sources).await {
                Ok(()) => {
                    sources.corrupt.retain(|node| node.id.uuid != uuid);
                    drop(namenode.call(ReplicaMended { datanode_uuid: uuid.to_owned(), block }).await);
                }
                Err(error) => log::warn!("{} cannot mend {block}: {error}", server.env.name()),
            }
            if !sources.corrupt.is_empty() {
                let bad = LocatedBlock { block: order.block.clone(), locations: sources.corrupt, ..Default::default() };
                drop(namenode.call(ReportBadReplicas { blocks: vec![bad] }).await);
            }
        });
    }

    async fn mend(&self, sources: &mut Sources<'_>) -> Result<(), ReplicaError> {
        let (block, pool) = (sources.block.block(), self.store.pool(&sources.block.pool)?);
        if let Some(held) = pool.replica(block.id).filter(|held| held.block() == block) {
            let status = held.status();
            if status.state == ReplicaState::Rbw || status.recovery.is_some() {
                return Err(ReplicaError::Conflict(block, "is being changed".into()));
            } else if !status.damaged && self.read_through(held, block).await.is_ok() {
                return Ok(());
            }
        }
        let (first, beginning) = (sources.piece_at(0, PIECE_BYTES, None).await?, pool.clone());
        let writer = self.on_disk(move || beginning.begin_copy(block, first.checksum)).await?;
        let copy = writer.replica().clone();
        let filled = self.fill(writer, first, sources).await;
        let settling = self.on_disk(move || {
            filled.and_then(|()| pool.install(&copy, ReplicaState::Finalized)).inspect_err(|_| drop(copy.discard()))
        });
        settling.await.inspect(|()| log::info!("{} has rebuilt its replica of {block}", self.env.name()))
    }

    async fn read_through(&self, replica: Arc<Replica>, block: Block) -> Result<(), ReplicaError> {
        let held = replica.clone();
        let reader =
            self.on_disk(move || held.read_or_mark_damaged(block, || ReplicaReader::open(&held, 0..block.length())));
        let reader = Arc::new(reader.await?);
        for part in reader.parts(PIECE_BYTES) {
            let (replica, reader) = (replica.clone(), reader.clone());
            self.on_disk(move || replica.read_or_mark_damaged(block, || Ok(reader.verified(part).map(drop)?))).await?;
        }
        Ok(())
    }

    async fn fill(
        &self,
        mut writer: ReplicaWriter,
        first: Piece,
        sources: &mut Sources<'_>,
    ) -> Result<(), ReplicaError> {
        let (checksum, mut piece, mut offset) = (first.checksum, first, 0);
        loop {
            let length = piece.data.len() as u64;
            let last = offset + length == sources.block.length();
            writer = self.on_disk(move || writer.write(&[piece.into_packet(offset, last)]).map(|()| writer)).await?;
            if last {
                return Ok(());
            }
            offset += length;
            piece = sources.piece_at(offset, PIECE_BYTES.min(2 * length), Some(checksum)).await?;
        }
    }
}

impl Sources<'_> {
    /// At least one chunk, and about `bytes` if a node has so many. A replica whose header is damaged can have another
    /// `checksum` than the pieces so far, and is passed over.
    async fn piece_at(&mut self, offset: u64, bytes: u64, checksum: Option<Checksum>) -> io::Result<Piece> {
        // A replica that has been cut refuses the whole of a range that passes its end.
        for bytes in [bytes, 1] {
            for _ in 0..self.nodes.len() {
                let Some(node) = self.nodes.pop_front() else { break };
                match self.fetch(node, offset..self.block.length().min(offset + bytes)).await {
                    Ok(Some(piece)) if checksum.is_none_or(|checksum| checksum == piece.checksum) => {
                        self.nodes.push_front(node);
                        return Ok(piece);
                    }
                    Ok(_) => self.nodes.push_back(node),
                    Err(error) => log::info!("{} gives nothing of {}: {error}", node.id.link_name(), self.block),
                }
            }
        }
        Err(io::Error::other(format!("no replica at hand has a sound chunk at byte {offset}")))
    }

    /// As much of the range as the node sends before a fault. An error if it does not answer.
    async fn fetch(&mut self, node: &DatanodeInfo, range: Range<u64>) -> io::Result<Option<Piece>> {
        let Server { env, config, .. } = self.server;
        let header = super::own_header(env, self.block.clone(), Mode::Read, "mend");
        let (mut source, mut op) =
            (Connection::open(env, &node.id, &header, config.read_timeout, true).await?, Vec::new());
        Op::Read(ReadBlock { header, offset: range.start, length: range.end - range.start, send_checksums: None })
            .put(&mut op);
        source.output.send(&op).await?;
        let reply: OpReply = match source.input.message().await {
            // The reply goes out with the first packet, which a file that has been cut may fail.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            reply => reply?,
        };
        let Some(info) = reply.read.filter(|_| reply.is_success()) else { return Ok(None) };
        let (checksum, mut data, mut end) = (Checksum::try_from(info.checksum)?, Vec::new(), range.start);
        'reading: while end < range.end
            && let Ok(packets) = source.input.packets().await
        {
            for packet in packets {
                if packet.offset() != end || packet.data.is_empty() {
                    break 'reading;
                }
                let mismatch = checksum.verify(&packet.data, &packet.sums).err();
                data.extend(&packet.data[..mismatch.map_or(packet.data.len(), |it| it.offset)]);
                end = range.start + data.len() as u64;
                if mismatch.is_some() {
                    self.corrupt.extend((!self.corrupt.contains(node)).then(|| node.clone()));
                    break 'reading;
                }
            }
        }
        // A replica of another length ends in the middle of a chunk, or goes on past the block's end.
        let end = if end >= self.block.length() { self.block.length() } else { checksum.chunk_start(end) };
        data.truncate(end.saturating_sub(range.start) as usize);
        Ok((!data.is_empty()).then_some(Piece { checksum, data }))
    }
}

impl Piece {
    fn into_packet(self, offset: u64, last: bool) -> Packet {
        let mut sums = Vec::new();
        self.checksum.compute(&self.data, &mut sums);
        let (offset, data_length) = (offset.cast_signed(), self.data.len() as i32);
        let header = PacketHeader { offset, sequence: 0, last, data_length, sync: None };
        Packet { header, sums: sums.into(), data: self.data.into(), frame: Default::default() }
    }
}
