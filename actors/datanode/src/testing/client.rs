//! A client of the transfer protocol that sends exactly what a test says.

use std::ops::Range;
use std::time::Duration;

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::{Op, Packet};
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::*;
use howdah_runtime::sim::Sim;

use super::{Mark, Node, block, packet};
use crate::transfer::Connection;

pub struct Client(pub Connection);

/// Creates a block on the node that gets it and on `downstream`.
pub fn write_request(id: u64, downstream: &[&Node]) -> WriteBlock {
    WriteBlock {
        header: OpHeader::new(block(id), Token::default(), "writer"),
        targets: downstream.iter().map(|node| node.handle.id().clone().into()).collect(),
        stage: Stage::Create.into(),
        checksum: Checksum::CRC32C.into(),
        ..WriteBlock::default()
    }
}

impl Client {
    pub async fn connect(sim: &Sim, node: &Node) -> Self {
        let stream = sim.env().connect(node.handle.id().transfer_address().unwrap()).await.unwrap();
        let timeout = Duration::from_secs(3600);
        Self(Connection::new(sim.env(), stream, timeout, timeout))
    }

    /// A client whose pipeline for a new block is up.
    pub async fn create(sim: &Sim, id: u64, pipeline: &[&Node]) -> Self {
        let mut client = Self::connect(sim, pipeline[0]).await;
        assert_eq!(client.ask(Op::Write(write_request(id, &pipeline[1..]))).await, OpReply::success());
        client
    }

    /// Writes a whole block.
    pub async fn put(sim: &Sim, id: u64, pipeline: &[&Node], data: &[u8]) {
        Self::create(sim, id, pipeline).await.write(0, data, Mark::Last).await;
    }

    pub async fn ask(&mut self, op: Op) -> OpReply {
        let mut bytes = Vec::new();
        op.put(&mut bytes);
        self.0.output.send(&bytes).await.unwrap();
        self.0.input.message().await.unwrap()
    }

    pub async fn send(&mut self, packet: Packet) {
        self.0.output.send(&packet.frame).await.unwrap();
    }

    pub async fn ack(&mut self) -> (i64, Vec<Status>) {
        let ack: PipelineAck = self.0.input.message().await.unwrap();
        (ack.sequence, ack.replies().collect())
    }

    /// Sends a packet, and returns the replies to it.
    pub async fn try_write(&mut self, offset: usize, data: &[u8], mark: Mark) -> Vec<Status> {
        self.send(packet(0, offset, data, mark)).await;
        self.ack().await.1
    }

    pub async fn write(&mut self, offset: usize, data: &[u8], mark: Mark) {
        let replies = self.try_write(offset, data, mark).await;
        assert!(replies.iter().all(|&reply| reply == Status::Success), "{replies:?}");
    }

    /// Checks the framing as Java does, and returns all that was sent, with the offset at which it starts.
    pub async fn read(&mut self, request: ReadBlock) -> Result<(u64, Vec<u8>), OpReply> {
        let reply = self.ask(Op::Read(request)).await;
        let info = reply.read.ok_or(reply)?;
        let checksum = Checksum::try_from(info.checksum).unwrap();
        let (mut data, mut sequence) = (Vec::new(), 0);
        loop {
            for packet in self.0.input.packets().await.unwrap() {
                assert_eq!(
                    (packet.header.sequence, packet.offset()),
                    (sequence, info.chunk_offset + data.len() as u64)
                );
                assert_eq!(packet.header.last, packet.data.is_empty());
                checksum.verify(&packet.data, &packet.sums).unwrap();
                data.extend(&packet.data);
                sequence += 1;
                if packet.header.last {
                    self.0.output.send_message(&ReadStatus { status: Status::ChecksumOk.into() }).await.unwrap();
                    return Ok((info.chunk_offset, data));
                }
            }
        }
    }

    pub fn read_request(id: u64, range: Range<u64>) -> ReadBlock {
        let header = OpHeader::new(block(id), Token::default(), "reader");
        ReadBlock { header, offset: range.start, length: range.end - range.start, send_checksums: None }
    }

    /// All that readers may see of a replica.
    pub async fn get(sim: &Sim, node: &Node, id: u64) -> Result<Vec<u8>, OpReply> {
        Ok(Self::connect(sim, node).await.read(Self::read_request(id, 0..u64::MAX)).await?.1)
    }

    pub async fn assert_refused(sim: &Sim, node: &Node, id: u64, cause: &str) {
        let refusal = Self::get(sim, node, id).await.unwrap_err();
        assert!(refusal.message().contains(cause), "{refusal:?}");
    }
}
