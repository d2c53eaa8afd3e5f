//! One block's way through its DataNodes: the set-up, then packets one way and acks the other.

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use howdah_protocol::hdfs::transfer::{self, HEARTBEAT_SEQUENCE, MAX_PACKET_HEADER_BYTES, Op};
use howdah_protocol::hdfs::{PacketHeader, PipelineAck, Status, WriteBlock};
use howdah_runtime::{Env, PROBE_PERIOD, TimedOut, Writer};
use tokio::io::AsyncWriteExt;

use super::packet_queue::{CHECKSUM, OutgoingPacket, PACKET_BYTES, PacketQueue};
use super::route::Route;
use super::shared_queue::SharedQueue;
use crate::DfsClient;
use crate::connection::{Connection, Incoming, SOCKET_TIMEOUT, refusal};

/// A DataNode gives up on a writer that is silent for twice this long.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);
/// Each node waits this much longer than the next, so that the one nearest a fault reports it.
const TIMEOUT_STEP: Duration = Duration::from_secs(5);

pub(super) struct Pipeline {
    connection: Connection,
    nodes: usize,
    /// The first node's address, unless it is the only one: that one is waited for even if it goes silent.
    probed: Option<String>,
}

/// Which node of a pipeline failed, and how.
pub(super) struct Fault {
    pub index: usize,
    pub cause: String,
}

impl Fault {
    fn of(index: usize, cause: impl ToString) -> Self {
        Self { index, cause: cause.to_string() }
    }
}

impl Pipeline {
    /// `route` has at least one hop.
    pub async fn open(client: &DfsClient, route: &Route, op: WriteBlock) -> Result<Self, Fault> {
        let env = client.env();
        let address = route.hops[0].node.id.transfer_address().map_err(|cause| Fault::of(0, cause))?;
        let set_up = async {
            let mut connection = Connection::open(client, &address, &route.token).await?;
            let reply = connection.request(&Op::Write(op)).await?;
            io::Result::Ok((connection, reply))
        };
        let nodes = route.hops.len();
        let probed = (nodes > 1).then(|| address.clone());
        let setting_up = env.await_peer(probed.as_deref(), timeout_for(nodes), set_up);
        let outcome = setting_up.await.unwrap_or_else(|late| Err(late.into()));
        let (connection, reply) = outcome.map_err(|cause| Fault::of(0, cause))?;
        if !reply.is_success() {
            let named = route.hops.iter().position(|hop| hop.node.id.link_name() == reply.first_bad_link());
            return Err(Fault::of(named.unwrap_or(0), refusal(&reply)));
        }
        Ok(Self { connection, nodes, probed })
    }

    /// Sends packets as they fall due, until the one that ends the block is acknowledged. Gives the block's length.
    pub async fn stream(self, env: &Env, queue: &SharedQueue) -> Result<u64, Fault> {
        let Self { connection: Connection { incoming, mut writer }, nodes, probed } = self;
        let sending = async {
            // The acks tell which node failed, and if they do not come, their time-out ends the block.
            if let Err(error) = send_packets(env, queue, &mut writer).await {
                log::debug!("cannot send to a DataNode: {error}");
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            length = receive_acks(env, queue, incoming, nodes, probed.as_deref()) => length,
            never = sending => never,
        }
    }
}

fn timeout_for(nodes: usize) -> Duration {
    SOCKET_TIMEOUT + TIMEOUT_STEP * nodes as u32
}

async fn send_packets(env: &Env, queue: &SharedQueue, writer: &mut Writer) -> io::Result<()> {
    let (mut heads, mut parts) = (BytesMut::new(), Vec::new());
    loop {
        let packets = env.timeout(HEARTBEAT_INTERVAL, queue.work(due_packets)).await.unwrap_or_else(|_idle| {
            let header = PacketHeader { sequence: HEARTBEAT_SEQUENCE, ..PacketHeader::default() };
            vec![OutgoingPacket { header, segments: Vec::new() }]
        });
        let ends_block = packets.iter().any(|packet| packet.header.last);
        for OutgoingPacket { header, segments } in packets {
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
fn due_packets(queue: &mut PacketQueue) -> Option<Vec<OutgoingPacket>> {
    let (mut packets, mut bytes) = (Vec::new(), 0);
    while let Some(packet) = queue.next_packet() {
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

async fn receive_acks(
    env: &Env,
    queue: &SharedQueue,
    mut incoming: Incoming,
    nodes: usize,
    probed: Option<&str>,
) -> Result<u64, Fault> {
    // Heartbeats are acknowledged too, so even an idle pipeline is never silent for longer.
    let limit = HEARTBEAT_INTERVAL + timeout_for(nodes);
    loop {
        let ack = tokio::select! {
            biased;
            ack = env.timeout(limit, incoming.message()) => ack.unwrap_or_else(|late| Err(late.into())),
            late = silence(env, queue, probed) => Err(late.into()),
        };
        let ack: PipelineAck = ack.map_err(|error| Fault::of(0, error))?;
        for index in 0..nodes {
            match ack.replies.get(index).map(|&status| Status::try_from(status)) {
                Some(Ok(Status::Success)) => {}
                Some(Ok(status)) => return Err(Fault::of(index, format!("its ack says {}", status.as_str_name()))),
                _ => return Err(Fault::of(index, "its ack is missing or unknown")),
            }
        }
        if ack.sequence != HEARTBEAT_SEQUENCE {
            let ended = queue.report(|state| state.packets.acknowledge(ack.sequence));
            if let Some(length) = ended.map_err(|cause| Fault::of(0, cause))? {
                return Ok(length);
            }
        }
    }
}

/// A pipeline may be idle for hours, so its node is probed only once an ack is due.
async fn silence(env: &Env, queue: &SharedQueue, probed: Option<&str>) -> TimedOut {
    let Some(node) = probed else { return std::future::pending().await };
    loop {
        env.sleep(PROBE_PERIOD).await;
        if queue.look(PacketQueue::awaits_acks) {
            return env.silence_of(node).await;
        }
    }
}
