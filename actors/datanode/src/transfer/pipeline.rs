//! Moves a block's packets through this node, in three stages that overlap within one task.
//!
//! ```text
//! upstream ─▶ receive: verify, pass on ─▶ store: one trip to the disk for all that waits ─▶ acknowledge ─▶ upstream
//!                          └─▶ next node ──────────────────── acks ────────────────────────────┘
//! ```
//!
//! A packet is acknowledged once this node has stored it and the next has acknowledged it. A failure travels through
//! the stages behind the packets before it, and ends as an ack whose replies point at the node that failed.
//! Storing is [`ReplicaWriter::write`], which also syncs. A copy between DataNodes takes the first two stages alone.

use std::io;

use futures::FutureExt;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::{self, Packet, UNKNOWN_SEQUENCE};
use howdah_protocol::hdfs::{PipelineAck, Status};
use howdah_runtime::budget::Claim;
use tokio::sync::mpsc;

use super::connection::{Input, Output};
use super::{Connection, Server, log_replica_error};
use crate::storage::{Replica, ReplicaError, ReplicaWriter};

/// Reads from the socket that may wait for the disk. Each is at most one buffer, so a stream holds a few MiB.
const READS_IN_FLIGHT: usize = 8;
/// Trips to the disk that may wait for the next node. They hold no data.
const WRITES_IN_FLIGHT: usize = 256;

/// What a stage hands to the next: a batch, or this node's failure.
type Batch<T> = Result<Vec<T>, Status>;

/// The packets of one read from the socket, and the claim on their buffer.
type Read = (Batch<Packet>, Option<Claim>);

struct Stored {
    sequence: i64,
    end: u64,
    last: bool,
}

impl Server {
    pub(super) async fn run_pipeline(
        &self,
        client: &mut Connection,
        mirror: Option<Connection>,
        writer: ReplicaWriter,
        checksum: Checksum,
        own_failure: impl Fn() -> Status,
    ) -> io::Result<()> {
        let (mirror_input, mut mirror_output) = mirror.map(|mirror| (mirror.input, mirror.output)).unzip();
        let (stored, to_acknowledge) = mpsc::channel(WRITES_IN_FLIGHT);
        let replica = writer.replica().clone();
        let feeding = self.feed(&mut client.input, mirror_output.as_mut(), writer, checksum, stored);
        let complete = tokio::select! {
            biased;
            never = feeding => never,
            complete = acknowledge(&replica, to_acknowledge, mirror_input, &mut client.output, own_failure) => complete?,
        };
        drop(mirror_output);
        if complete { Ok(()) } else { client.close_gently().await }
    }

    /// Returns once the last packet is stored.
    pub(super) async fn store_unacknowledged(
        &self,
        upstream: &mut Input,
        mirror: Option<&mut Output>,
        writer: ReplicaWriter,
        checksum: Checksum,
    ) -> Result<(), Status> {
        let (stored, mut batches) = mpsc::channel::<Batch<Stored>>(WRITES_IN_FLIGHT);
        let finishing = async {
            while !batches.recv().await.unwrap_or(Err(Status::Error))?.iter().any(|packet| packet.last) {}
            Ok(())
        };
        tokio::select! {
            biased;
            never = self.feed(upstream, mirror, writer, checksum, stored) => never,
            outcome = finishing => outcome,
        }
    }

    /// The first two stages. It never ends, since the stage that follows decides when all is over.
    async fn feed<Never>(
        &self,
        upstream: &mut Input,
        mirror: Option<&mut Output>,
        writer: ReplicaWriter,
        checksum: Checksum,
        stored: mpsc::Sender<Batch<Stored>>,
    ) -> Never {
        let (received, to_store) = mpsc::channel(READS_IN_FLIGHT);
        tokio::join!(biased; receive(upstream, mirror, checksum, received), self.store(writer, to_store, stored));
        std::future::pending().await
    }

    async fn store(
        &self,
        mut writer: ReplicaWriter,
        mut input: mpsc::Receiver<Read>,
        output: mpsc::Sender<Batch<Stored>>,
    ) {
        let (mut reads, volume) = (Vec::new(), writer.replica().volume().clone());
        let mut failure = None;
        while failure.is_none() && input.recv_many(&mut reads, READS_IN_FLIGHT).await > 0 {
            failure = reads.last().and_then(|(read, _)| read.as_ref().err().copied());
            let (batches, _memory): (Vec<_>, Vec<_>) = reads.drain(..).unzip();
            let packets: Vec<Packet> = batches.into_iter().flatten().flatten().collect();
            let stored =
                packets.iter().map(|it| Stored { sequence: it.header.sequence, end: it.end(), last: it.header.last });
            let stored = stored.collect();
            // The packets come back, to be freed by the thread that allocates their successors.
            match self.on_disk(move || writer.write(&packets).map(|()| (writer, packets))).await {
                Ok((returned, _packets)) => writer = returned,
                Err(error) => {
                    log_replica_error(&error);
                    if let ReplicaError::Disk(_) = error {
                        volume.health.request_probe();
                    }
                    failure = Some(Status::Error);
                    break;
                }
            }
            let _ = output.send(Ok(stored)).await;
        }
        if let Some(status) = failure {
            let _ = output.send(Err(status)).await;
        }
    }
}

async fn receive(
    upstream: &mut Input,
    mut mirror: Option<&mut Output>,
    checksum: Checksum,
    output: mpsc::Sender<Read>,
) {
    loop {
        let batch = read_verified(upstream, checksum).await;
        let finished = batch.as_ref().map_or(true, |packets| packets.iter().any(|packet| packet.header.last));
        // Passing them on first lets the nodes' disks work at the same time.
        for packet in batch.iter().flatten() {
            let Some(next) = &mut mirror else { break };
            // The missing ack will tell of the failure, or the next node will say whose it is.
            if next.send(&packet.frame).await.is_err() {
                mirror = None;
            }
        }
        if output.send((batch, upstream.memory.clone())).await.is_err() || finished {
            return;
        }
        if upstream.memory.is_none() {
            // Without spare memory, no more is read until the disk has taken all that waits.
            let _ = output.reserve_many(READS_IN_FLIGHT).await;
        }
    }
}

async fn read_verified(upstream: &mut Input, checksum: Checksum) -> Batch<Packet> {
    let packets = upstream.packets().await.map_err(|error| {
        log::debug!("a write ended early: {error}");
        Status::Error
    })?;
    for packet in &packets {
        checksum.verify(&packet.data, &packet.sums).map_err(|mismatch| {
            log::warn!("a packet for byte {} of a block arrived damaged: {mismatch}", packet.offset());
            Status::ErrorChecksum
        })?;
    }
    Ok(packets)
}

/// Returns whether the block was completed.
async fn acknowledge(
    replica: &Replica,
    mut input: mpsc::Receiver<Batch<Stored>>,
    mut mirror: Option<Input>,
    upstream: &mut Output,
    own_failure: impl Fn() -> Status,
) -> io::Result<bool> {
    let mut acks = Vec::new();
    let replies = 'failure: loop {
        let batch = match input.recv().await.unwrap_or(Err(Status::Error)) {
            Ok(batch) => batch,
            Err(Status::Error) => break vec![own_failure().into()],
            Err(status) => break vec![status.into()],
        };
        for Stored { sequence, end, last } in batch {
            let mut replies = vec![Status::Success.into()];
            if let Some(mirror) = &mut mirror {
                // Acks go out together, but none waits for a later one.
                let ack = match mirror.message().now_or_never() {
                    Some(ack) => ack,
                    None => {
                        upstream.send(&std::mem::take(&mut acks)).await?;
                        mirror.message().await
                    }
                };
                replies.extend(downstream_replies(ack, sequence));
                if !all_succeeded(&replies) {
                    break 'failure replies;
                }
            }
            replica.acknowledge(end);
            transfer::put_message(&PipelineAck { sequence, replies }, &mut acks);
            if last {
                return upstream.send(&acks).await.map(|()| true);
            }
        }
        upstream.send(&acks).await?;
        acks.clear();
    };
    transfer::put_message(&PipelineAck { sequence: UNKNOWN_SEQUENCE, replies }, &mut acks);
    upstream.send(&acks).await.map(|()| false)
}

/// A next node that gives no ack, or one for another packet, has itself failed.
fn downstream_replies(ack: io::Result<PipelineAck>, expected: i64) -> Vec<i32> {
    match ack {
        Ok(ack) if !ack.replies.is_empty() && (ack.sequence == expected || !all_succeeded(&ack.replies)) => ack.replies,
        other => {
            log::debug!("the next node of a pipeline did not acknowledge packet {expected}: {other:?}");
            vec![Status::Error.into()]
        }
    }
}

fn all_succeeded(replies: &[i32]) -> bool {
    replies.iter().all(|&reply| reply == i32::from(Status::Success))
}
