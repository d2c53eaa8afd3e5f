//! Decides which packet of a file goes next, and what each ack settles. Positions count from the start of the first
//! block that is written to.
//!
//! | Bytes up to | Are | Hadoop's name |
//! |---|---|---|
//! | `synced` | On the disk of each DataNode: an `hsync` returns | |
//! | `acked` | In the operating system of each DataNode: an `hflush` returns | |
//! | `sent` | In packets that await their acks | `ackQueue` |
//! | `written` | Not yet in a packet | `dataQueue` |
//!
//! - Data goes out once there is a packet's worth, or when a flush or the close asks for it. Flushes that come
//!   faster than packets leave share one packet.
//! - A packet starts on a chunk's edge, so one that follows a flush repeats the unfinished chunk.
//!   An append that begins inside a chunk fills that one with packets of its own.
//! - A full block ends only when more data is due or the file closes. Until then it can still take a sync.
//! - A packet is kept until its ack, and goes out again on a new pipeline.
//! - A recovery that comes before a block's replicas exist drops the block, and stops no writer. So a flush also waits
//!   until the NameNode has confirmed the lease at some time after they were made.

use std::collections::VecDeque;

use bytes::Bytes;
use howdah_protocol::hdfs::PacketHeader;
use howdah_protocol::hdfs::checksum::Checksum;

use super::byte_queue::ByteQueue;

pub(super) const CHECKSUM: Checksum = Checksum::CRC32C;
/// Four times Java's: fewer system calls on every node, and still small enough to stay in a core's cache.
pub(super) const PACKET_BYTES: usize = 256 << 10;
/// How far a writer may run ahead of the acks. It fills a 10 Gbit/s pipeline with a round trip of 3 ms.
pub(super) const WINDOW_BYTES: u64 = 4 << 20;
/// Tiny flushes reach this bound first; further ones then share packets.
const WINDOW_PACKETS: usize = 64;
const _: () = assert!(WINDOW_BYTES >= 2 * PACKET_BYTES as u64, "a full window must hold a packet that is due");

/// A packet before its checksums. Every segment but the last is a whole number of chunks.
#[derive(Clone)]
pub(super) struct OutgoingPacket {
    pub header: PacketHeader,
    pub segments: Vec<Bytes>,
}

/// How far a flush reaches, and how deep.
#[derive(Clone, Copy)]
pub(super) struct FlushTarget {
    position: u64,
    on_disk: bool,
}

/// How much of the open block the DataNodes have at least and at most.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub acked: u64,
    pub sent: u64,
    /// Whether its last packet may have reached them.
    pub is_ending: bool,
}

struct InFlight {
    packet: OutgoingPacket,
    end: u64,
}

#[derive(Default)]
pub(super) struct PacketQueue {
    block_size: u64,
    sync_blocks: bool,
    /// How much the first block held already.
    origin: u64,
    /// From the start of the chunk that holds `sent`, or from `origin`, to `written`.
    unsent: ByteQueue,
    in_flight: VecDeque<InFlight>,
    /// How many of the newest packets in flight the present pipeline has not been sent.
    to_resend: usize,
    next_sequence: i64,
    block_start: u64,
    closing: bool,
    written: u64,
    sent: u64,
    acked: u64,
    synced: u64,
    /// The end of the last block for which the lease has been confirmed.
    leased: u64,
    flush_to: u64,
    sync_to: u64,
    /// The earliest sync that no packet has carried. Aiming at `sync_to` alone would let later ones starve it.
    sync_due_at: Option<u64>,
}

impl PacketQueue {
    /// `block_size` is a positive number of chunks.
    pub fn new(block_size: u64, sync_blocks: bool) -> Self {
        Self { block_size, sync_blocks, ..Self::default() }
    }

    /// For a block that has `origin` bytes, fewer than `block_size`.
    pub fn appending(block_size: u64, origin: u64) -> Self {
        let (written, sent, acked, synced, sync_to) = (origin, origin, origin, origin, origin);
        let leased = origin.next_multiple_of(block_size);
        Self { block_size, origin, written, sent, acked, synced, leased, sync_to, ..Self::default() }
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn sent_in_block(&self) -> u64 {
        self.sent - self.block_start
    }

    pub fn extent(&self) -> Extent {
        let is_ending = self.in_flight.back().is_some_and(|newest| newest.packet.header.last);
        Extent { acked: self.acked - self.block_start, sent: self.sent_in_block(), is_ending }
    }

    pub fn awaits_acks(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Rises with each ack.
    pub fn packets_acked(&self) -> i64 {
        self.next_sequence - self.in_flight.len() as i64
    }

    pub fn has_room(&self) -> bool {
        self.written - self.acked < WINDOW_BYTES
    }

    pub fn is_closing(&self) -> bool {
        self.closing
    }

    pub fn write_copy(&mut self, bytes: &[u8]) {
        self.written += bytes.len() as u64;
        self.unsent.push_copy(bytes);
        self.check_invariants();
    }

    pub fn write(&mut self, bytes: Bytes) {
        self.written += bytes.len() as u64;
        self.unsent.push(bytes);
        self.check_invariants();
    }

    pub fn flush(&mut self) -> FlushTarget {
        self.flush_to = self.written;
        self.check_invariants();
        FlushTarget { position: self.written, on_disk: false }
    }

    pub fn sync(&mut self) -> FlushTarget {
        // A sync reaches only the open block, so each block from here on needs its own as it ends.
        self.sync_blocks = true;
        if self.written > self.sync_to {
            self.sync_to = self.written;
            self.sync_due_at.get_or_insert(self.written);
        }
        FlushTarget { on_disk: true, ..self.flush() }
    }

    pub fn close(&mut self) {
        self.flush();
        self.closing = true;
    }

    pub fn has_reached(&self, target: FlushTarget) -> bool {
        target.position <= if target.on_disk { self.synced } else { self.acked }
    }

    pub fn is_leased(&self, target: FlushTarget) -> bool {
        target.position <= self.leased
    }

    /// A flush waits for the lease to be confirmed for the open block. A close confirms it by itself.
    pub fn needs_lease(&self) -> bool {
        !self.closing && self.flush_to > self.leased && self.leased <= self.block_start
    }

    /// How much of the open block is as safe as the stream's flushes have asked for.
    pub fn flushed_in_block(&self) -> u64 {
        let flushed = if self.sync_to > self.block_start { self.synced } else { self.acked };
        flushed.saturating_sub(self.block_start)
    }

    pub fn lease_ended_blocks(&mut self) {
        self.leased = self.leased.max(self.block_start);
    }

    /// `start` is where the block began that was open when the NameNode was asked.
    pub fn lease_block(&mut self, start: u64) {
        self.leased = start.saturating_add(self.block_size);
    }

    pub fn block_start(&self) -> u64 {
        self.block_start
    }

    pub fn is_data_due(&self) -> bool {
        self.flush_to > self.sent || self.written - self.sent >= PACKET_BYTES as u64
    }

    pub fn has_work(&self) -> bool {
        self.is_data_due() || self.closing || self.sync_due_at.is_some()
    }

    /// The next packet for the open block, if one is due and the window has room for it.
    pub fn next_packet(&mut self) -> Option<OutgoingPacket> {
        if self.to_resend > 0 {
            self.to_resend -= 1;
            return self.in_flight.iter().nth_back(self.to_resend).map(|unacked| unacked.packet.clone());
        }
        if !self.has_work() || self.in_flight.len() >= WINDOW_PACKETS {
            return None;
        }
        let room = self.block_size - self.sent_in_block();
        if self.is_data_due() && room > 0 {
            let (start, chunk) = (CHECKSUM.chunk_start(self.sent).max(self.origin), CHECKSUM.chunk_bytes());
            let to_edge = chunk - (start - CHECKSUM.chunk_start(start)) as usize;
            let most = if to_edge < chunk { to_edge } else { PACKET_BYTES };
            self.sent = self.written.min(start + most as u64).min(self.sent.saturating_add(room));
            let segments = self.unsent.take_chunks((self.sent - start) as usize, to_edge);
            Some(self.launch(start, false, segments))
        } else {
            let last = self.is_data_due() || self.closing;
            Some(self.launch(self.sent, last, Vec::new()))
        }
    }

    /// Records the packet from `start` to `sent` as in flight.
    fn launch(&mut self, start: u64, last: bool, segments: Vec<Bytes>) -> OutgoingPacket {
        let sync = (last && self.sync_blocks) || self.sync_due_at.is_some_and(|due| due <= self.sent);
        if sync {
            self.sync_due_at = Some(self.sync_to).filter(|&latest| latest > self.sent);
        }
        let header = PacketHeader {
            offset: (start - self.block_start).cast_signed(),
            sequence: self.next_sequence,
            last,
            data_length: (self.sent - start) as i32,
            sync: sync.then_some(true),
        };
        self.next_sequence += 1;
        let packet = OutgoingPacket { header, segments };
        self.in_flight.push_back(InFlight { packet: packet.clone(), end: self.sent });
        self.check_invariants();
        packet
    }

    /// For a new pipeline: every packet in flight is due again.
    pub fn rewind(&mut self) {
        self.to_resend = self.in_flight.len();
    }

    /// Takes the pipeline's word for the oldest packet in flight. If that ends the block, gives the block's length.
    pub fn acknowledge(&mut self, sequence: i64) -> Result<Option<u64>, String> {
        if sequence != self.packets_acked() || self.in_flight.len() == self.to_resend {
            return Err(format!("packet {sequence} was acknowledged out of turn"));
        }
        Ok(self.settle_oldest())
    }

    /// For a block that was closed with all its bytes and no ack. Gives its length.
    pub fn settle_block(&mut self) -> u64 {
        let length = self.sent_in_block();
        self.to_resend = 0;
        while !self.in_flight.is_empty() {
            self.settle_oldest();
        }
        length
    }

    fn settle_oldest(&mut self) -> Option<u64> {
        let InFlight { packet: OutgoingPacket { header, .. }, end } = self.in_flight.pop_front()?;
        self.acked = end;
        if header.sync() {
            self.synced = end;
        }
        let block_length = header.last.then(|| end - std::mem::replace(&mut self.block_start, end));
        self.check_invariants();
        block_length
    }

    fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let Self { synced, acked, sent, written, block_start, .. } = *self;
        let positions = [synced.max(block_start), acked, sent, written];
        assert!(positions.is_sorted(), "bytes are written, sent, acknowledged and synced in that order: {positions:?}");
        assert!(self.flush_to.max(self.sync_to) <= written, "a flush waits only for bytes that were written");
        assert!(self.sent_in_block() <= self.block_size, "no packet passes the end of its block");
        let covered = self.in_flight.back().map_or(acked, |newest| newest.end);
        assert_eq!(covered, sent, "each byte that was sent is acknowledged, or can be sent again");
        let unsent_from = CHECKSUM.chunk_start(sent).max(self.origin);
        assert_eq!(
            self.unsent.len() as u64,
            written - unsent_from,
            "the unsent bytes and the unfinished chunk are kept"
        );
        assert!(self.to_resend <= self.in_flight.len(), "only packets in flight are sent again");
        assert!(self.in_flight.len() <= WINDOW_PACKETS, "the packets in flight are within the window");
    }
}

#[cfg(test)]
#[path = "packet_queue_tests.rs"]
mod tests;
