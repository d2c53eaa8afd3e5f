//! Sends a range of a replica: the reply, packets numbered from 0, and an empty packet marked as last.
//!
//! A short range takes one trip to the disk and one write. A long one goes from the page cache to the socket without
//! being copied, while a disk thread fetches the segment that follows. Clients verify the checksums.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::{OpReply, PacketHeader, ReadBlock, ReadStatus, Status, op_reply, transfer};

use super::connection::Output;
use super::{Connection, Failure, Server};
use crate::storage::ReplicaReader;

/// Up to here, copying costs less than the further system calls of `sendfile`. A table's blocks are within it.
const COPY_BYTES: u64 = 96 << 10;
const PACKET_BYTES: u64 = 256 << 10;
const PACKETS_PER_SEGMENT: u64 = 8;
/// A reader may know of bytes from a node further down the pipeline just before they are written here.
const GROWTH_TIMEOUT: Duration = Duration::from_secs(3);

/// A part of the range that is ready to be sent.
struct Segment {
    range: Range<u64>,
    sums: Vec<u8>,
}

struct Source {
    reader: ReplicaReader,
    /// As the client is told of it.
    checksum: Checksum,
}

/// What is yet to be sent ahead of any data from the file.
#[derive(Default)]
pub(super) struct Framing {
    pub bytes: Vec<u8>,
    sequence: i64,
}

impl Server {
    pub(super) async fn read_block(&self, client: &mut Connection, request: ReadBlock) -> Result<(), Failure> {
        let block = &request.header.base.block;
        let replica = self.store.replica(block)?;
        let status = replica.status_since(block.generation)?;
        // Java's -1 asks for all that there is.
        let to_the_end = request.length.cast_signed() < 0;
        let end = if to_the_end { status.visible } else { request.offset.saturating_add(request.length) };
        let wanted = request.offset..end.max(request.offset);
        // If the bytes do not come, opening says so.
        let _ = self.env.timeout(GROWTH_TIMEOUT, replica.grown_to(wanted.end)).await;

        let with_sums = request.send_checksums();
        let opening = self.reading(&replica, move |replica| {
            let reader = ReplicaReader::open(replica, wanted)?;
            // The range starts at one of the replica's chunks, and Java refuses it if that is further back than the
            // chunk size that it is told.
            let checksum = if with_sums { reader.checksum() } else { reader.checksum().without_sums() };
            let source = Source { checksum, reader };
            let mut framing = source.reply();
            let segment = source.begin(&mut framing)?;
            Ok((source, framing, segment))
        });
        let (source, mut framing, mut next) = opening.await?;

        let source = Arc::new(source);
        while let Some(segment) = next {
            let (ahead, from) = (source.clone(), segment.range.end);
            let fetching = (from < source.reader.range().end).then(|| self.env.blocking(move || ahead.fetch(from)));
            let sent = source.send(segment, &mut framing, &mut client.output).await;
            sent.inspect_err(|error| {
                // Either end of `sendfile` can fail, and readers often hang up early.
                if !is_hang_up(error) {
                    replica.suspect();
                }
            })?;
            next =
                futures::future::OptionFuture::from(fetching).await.transpose().inspect_err(|_| replica.suspect())?;
        }
        framing.packet(source.reader.range().end, 0, &[]);
        client.output.send(&framing.bytes).await?;

        // A client that wants to use the connection again first says how the read went.
        if client.input.has_more(self.config.read_timeout).await?
            && client.input.message::<ReadStatus>().await?.status() == Status::ErrorChecksum
        {
            replica.suspect();
        }
        Ok(())
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut)
}

impl Source {
    fn reply(&self) -> Framing {
        let read = op_reply::ReadInfo { checksum: self.checksum.into(), chunk_offset: self.reader.range().start };
        let mut bytes = Vec::new();
        transfer::put_message(&OpReply { read: Some(read), ..OpReply::success() }, &mut bytes);
        Framing { bytes, sequence: 0 }
    }

    /// Copies a short range into `framing`, or else fetches the first segment.
    fn begin(&self, framing: &mut Framing) -> io::Result<Option<Segment>> {
        let range = self.reader.range();
        let length = range.end - range.start;
        if length > COPY_BYTES {
            return self.fetch(range.start).map(Some);
        } else if length > 0 {
            let sums = self.sums(range.clone())?;
            framing.bytes.reserve(sums.len() + length as usize + 2 * transfer::MAX_PACKET_HEADER_BYTES);
            framing.packet(range.start, length, &sums);
            let data_start = framing.bytes.len();
            framing.bytes.resize(data_start + length as usize, 0);
            self.reader.data().read_exact_at(&mut framing.bytes[data_start..], range.start)?;
        }
        Ok(None)
    }

    fn fetch(&self, from: u64) -> io::Result<Segment> {
        let range = from..self.reader.range().end.min(from + PACKETS_PER_SEGMENT * self.packet_bytes());
        self.reader.data().prefetch(from, range.end - from);
        Ok(Segment { sums: self.sums(range.clone())?, range })
    }

    async fn send(
        &self,
        Segment { range, sums }: Segment,
        framing: &mut Framing,
        output: &mut Output,
    ) -> io::Result<()> {
        let sums_before = |offset: u64| self.checksum.sums_length(offset - range.start) as usize;
        for start in range.clone().step_by(self.packet_bytes() as usize) {
            let end = range.end.min(start + self.packet_bytes());
            framing.packet(start, end - start, &sums[sums_before(start)..sums_before(end)]);
            output.send_file(&framing.bytes, self.reader.data(), start..end).await?;
            framing.bytes.clear();
        }
        Ok(())
    }

    fn sums(&self, part: Range<u64>) -> io::Result<Vec<u8>> {
        if self.checksum.sum_bytes() == 0 { Ok(Vec::new()) } else { self.reader.sums(part) }
    }

    fn packet_bytes(&self) -> u64 {
        PACKET_BYTES.next_multiple_of(self.reader.checksum().chunk_bytes() as u64)
    }
}

impl Framing {
    /// Adds all of a packet but its data. The one without data is the last.
    pub fn packet(&mut self, offset: u64, data_length: u64, sums: &[u8]) {
        let header = PacketHeader {
            offset: offset.cast_signed(),
            sequence: self.sequence,
            last: data_length == 0,
            data_length: data_length as i32,
            sync: None,
        };
        transfer::put_packet_header(&header, sums.len(), &mut self.bytes);
        self.bytes.extend(sums);
        self.sequence += 1;
    }
}
