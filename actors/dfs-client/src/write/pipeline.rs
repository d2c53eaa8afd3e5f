//! One block's way through its DataNodes: the set-up, then packets one way and acks the other.

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use howdah_protocol::hdfs::transfer::{self, HEARTBEAT_SEQUENCE, MAX_PACKET_HEADER_BYTES, Op};
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{
    DatanodeInfo, LocatedBlock, OpHeader, PacketHeader, PipelineAck, PoolBlock, Status, WriteBlock,
};
use howdah_runtime::{Env, Writer};
use tokio::io::AsyncWriteExt;

use super::handoff::Handoff;
use super::outbox::{CHECKSUM, Outbox, Outgoing, PACKET_BYTES};
use crate::DfsClient;
use crate::connection::{Connection, Incoming, SOCKET_TIMEOUT, refusal};

/// A DataNode gives up on a writer that is silent for twice this long.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);
/// Each node waits this much longer than the next, so that the one nearest a fault reports it.
const TIMEOUT_STEP: Duration = Duration::from_secs(5);

pub(super) struct Pipeline {
    connection: Connection,
    /// Their addresses, the nearest first.
    nodes: Vec<String>,
}

pub(super) struct SetupFailure {
    pub node: Box<DatanodeInfo>,
    pub cause: io::Error,
}

impl Pipeline {
    /// `located` has at least one location.
    pub async fn open(client: &DfsClient, located: &LocatedBlock, block_size: u64) -> Result<Self, SetupFailure> {
        let nodes: Vec<_> = located.locations.iter().map(|node| node.id.link_name()).collect();
        let blame = |index: usize, cause| SetupFailure { node: Box::new(located.locations[index].clone()), cause };
        let set_up = async {
            let mut connection = Connection::open(client.env(), located.locations[0].id.transfer_address()?).await?;
            let reply = connection.request(&write_op(client.name(), located, block_size)).await?;
            Ok((connection, reply))
        };
        let outcome = client.env().timeout(timeout_for(&nodes), set_up).await.unwrap_or_else(|late| Err(late.into()));
        let (connection, reply) = outcome.map_err(|cause| blame(0, cause))?;
        if !reply.is_success() {
            let named = nodes.iter().position(|node| node == reply.first_bad_link());
            return Err(blame(named.unwrap_or(0), refusal(&reply)));
        }
        Ok(Self { connection, nodes })
    }

    /// Sends packets as they fall due, until the one that ends the block is acknowledged. Gives the block's length.
    pub async fn stream(self, env: &Env, handoff: &Handoff) -> io::Result<u64> {
        let Self { connection: Connection { incoming, mut writer }, nodes } = self;
        let sending = async {
            // The acks tell which node failed, and if they do not come, their time-out ends the block.
            if let Err(error) = send_packets(env, handoff, &mut writer).await {
                log::debug!("cannot send to DataNode {}: {error}", nodes[0]);
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            length = receive_acks(env, handoff, incoming, &nodes) => length,
            never = sending => never,
        }
    }
}

fn timeout_for(nodes: &[String]) -> Duration {
    SOCKET_TIMEOUT + TIMEOUT_STEP * nodes.len() as u32
}

fn write_op(client: &str, located: &LocatedBlock, block_size: u64) -> Op {
    // An Apache DataNode reserves space for the length given here.
    let block = PoolBlock { length: Some(block_size), ..located.block.clone() };
    Op::Write(WriteBlock {
        header: OpHeader::new(block, located.token.clone(), client),
        targets: located.locations.iter().skip(1).cloned().collect(),
        stage: Stage::Create.into(),
        pipeline_size: located.locations.len() as u32,
        checksum: CHECKSUM.into(),
        storage_type: located.storage_types.first().copied(),
        target_storage_types: located.storage_types.iter().skip(1).copied().collect(),
        storage_id: located.storage_ids.first().cloned(),
        target_storage_ids: located.storage_ids.iter().skip(1).cloned().collect(),
        ..WriteBlock::default()
    })
}

async fn send_packets(env: &Env, handoff: &Handoff, writer: &mut Writer) -> io::Result<()> {
    let (mut heads, mut parts) = (BytesMut::new(), Vec::new());
    loop {
        let packets = env.timeout(HEARTBEAT_INTERVAL, handoff.work(due_packets)).await.unwrap_or_else(|_idle| {
            let header = PacketHeader { sequence: HEARTBEAT_SEQUENCE, ..PacketHeader::default() };
            vec![Outgoing { header, segments: Vec::new() }]
        });
        let ends_block = packets.iter().any(|packet| packet.header.last);
        for Outgoing { header, segments } in packets {
            let sums_length = CHECKSUM.sums_length(header.data_length as u64) as usize;
            heads.reserve(MAX_PACKET_HEADER_BYTES + sums_length);
            transfer::put_packet_header(&header, sums_length, &mut heads);
            segments.iter().for_each(|segment| CHECKSUM.compute(segment, &mut heads));
            parts.push(heads.split().freeze());
            parts.extend(segments);
        }
        write_all(writer, &parts).await?;
        parts.clear();
        if ends_block {
            return Ok(());
        }
    }
}

/// What one system call should send. A small file's data and its block's end go together.
fn due_packets(outbox: &mut Outbox) -> Option<Vec<Outgoing>> {
    let (mut packets, mut bytes) = (Vec::new(), 0);
    while let Some(packet) = outbox.next_packet() {
        bytes += packet.header.data_length as usize;
        let enough = packet.header.last || bytes >= PACKET_BYTES;
        packets.push(packet);
        if enough {
            break;
        }
    }
    (!packets.is_empty()).then_some(packets)
}

async fn write_all(writer: &mut Writer, parts: &[Bytes]) -> io::Result<()> {
    let mut slices: Vec<_> = parts.iter().map(|part| IoSlice::new(part)).collect();
    let mut unsent = &mut slices[..];
    while !unsent.is_empty() {
        match writer.write_vectored(unsent).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            sent => IoSlice::advance_slices(&mut unsent, sent),
        }
    }
    Ok(())
}

async fn receive_acks(env: &Env, handoff: &Handoff, mut incoming: Incoming, nodes: &[String]) -> io::Result<u64> {
    let failed = |node: &String, cause: String| io::Error::other(format!("DataNode {node} failed: {cause}"));
    // Heartbeats are acknowledged too, so even an idle pipeline is never silent for longer.
    let silence = HEARTBEAT_INTERVAL + timeout_for(nodes);
    loop {
        let ack = env.timeout(silence, incoming.message()).await.unwrap_or_else(|late| Err(late.into()));
        let ack: PipelineAck = ack.map_err(|error| failed(&nodes[0], error.to_string()))?;
        for (index, node) in nodes.iter().enumerate() {
            match ack.replies.get(index).map(|&status| Status::try_from(status)) {
                Some(Ok(Status::Success)) => {}
                Some(Ok(status)) => return Err(failed(node, format!("its ack says {}", status.as_str_name()))),
                _ => return Err(failed(node, "its ack is missing or unknown".into())),
            }
        }
        if ack.sequence != HEARTBEAT_SEQUENCE {
            let ended = handoff.report(|state| state.outbox.acknowledge(ack.sequence));
            if let Some(length) = ended.map_err(|cause| failed(&nodes[0], cause))? {
                return Ok(length);
            }
        }
    }
}
