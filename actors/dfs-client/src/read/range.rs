//! Reads a range of a file, moving to another replica wherever one fails.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use howdah_protocol::hdfs::op_header::Base;
use howdah_protocol::hdfs::{DatanodeId, DatanodeInfo, LocatedBlock, ReportBadBlocks};

use super::layout::{Layout, REFETCH_PAUSES, describe};
use super::replica::{Fault, ReplicaReader};
use crate::connection::SOCKET_TIMEOUT;
use crate::error::Result;
use crate::{Error, ErrorKind};

/// Memory taken on the NameNode's word for a length. Beyond it, a buffer grows with what arrives.
const TRUSTED_BYTES: u64 = 64 << 20;
/// A range that no replica gives is asked for again, this many times shorter.
const NARROWING: u64 = 8;
/// A short-circuit read comes in one piece. This is above what a RegionServer reads at once, but for very large cells.
const SHORT_CIRCUIT_BYTES: u64 = 4 << 20;

pub(super) struct RangeReader {
    layout: Arc<Layout>,
    /// What is yet to be read, within the file's length.
    range: Range<u64>,
    /// The read under way, and whom it is from.
    source: Option<(ReplicaReader, DatanodeInfo)>,
    /// The most to ask for at once. A replica that has been cut refuses the whole of a range that passes its end.
    window: u64,
    /// Its caller keeps all of the range, so large pieces take no more memory than packets.
    is_collecting: bool,
}

/// How the replicas of a block have failed to give the next bytes.
#[derive(Default)]
struct Failures(Vec<(DatanodeInfo, Fault)>);

impl Failures {
    fn include(&self, node: &DatanodeInfo) -> bool {
        self.0.iter().any(|(failed, _)| failed.id.uuid == node.id.uuid)
    }

    fn corrupt(&self) -> impl Iterator<Item = &DatanodeInfo> {
        self.0.iter().filter(|(_, fault)| matches!(fault, Fault::Corrupt(_))).map(|(node, _)| node)
    }

    fn are_all_corrupt(&self) -> bool {
        !self.0.is_empty() && self.corrupt().count() == self.0.len()
    }

    /// Says whether there were any.
    fn forget_possible_cuts(&mut self) -> bool {
        self.0.extract_if(.., |(_, fault)| fault.may_be_a_cut()).count() > 0
    }

    /// Any other fault may have passed by the next round.
    fn keep_corrupt(&mut self) {
        self.0.retain(|(_, fault)| matches!(fault, Fault::Corrupt(_)));
    }
}

impl RangeReader {
    pub fn new(layout: Arc<Layout>, range: Range<u64>) -> Self {
        Self { layout, range, source: None, window: u64::MAX, is_collecting: false }
    }

    /// All of the range. It is copied only if it comes in several packets.
    pub async fn collect(mut self) -> Result<Bytes> {
        let length = self.range.end - self.range.start;
        self.is_collecting = true;
        let first = self.next().await?.unwrap_or_default();
        if self.range.is_empty() {
            return Ok(first);
        }
        let mut all = BytesMut::with_capacity(length.min(TRUSTED_BYTES) as usize);
        all.extend_from_slice(&first);
        while let Some(bytes) = self.next().await? {
            all.extend_from_slice(&bytes);
        }
        Ok(all.freeze())
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.range.is_empty() {
            return Ok(None);
        }
        let mut failures = Failures::default();
        if let Some((reader, node)) = self.source.take() {
            match self.read_from(reader, node).await {
                Ok(bytes) => return Ok(Some(bytes)),
                // A DataNode hangs up on a reader that pauses for long, so this one gets another turn.
                Err((_, Fault::Io(_))) => {}
                Err(failure) => self.note(failure, &mut failures),
            }
        }
        self.search(failures).await.map(Some)
    }

    /// Tries the replicas of the block at hand until one gives bytes.
    async fn search(&mut self, mut failures: Failures) -> Result<Bytes> {
        let (layout, mut refetches, mut reported) = (self.layout.clone(), 0, 0);
        loop {
            let located = layout.block_at(self.range.start);
            if let Some(node) = layout.choose(located.locations.iter().filter(|node| !failures.include(node))) {
                match self.start_on(&located, node.clone()).await {
                    Ok(bytes) => {
                        self.report(&located, failures.corrupt().skip(reported).cloned().collect()).await;
                        self.window = self.window.saturating_mul(2);
                        return Ok(bytes);
                    }
                    Err(failure) => self.note(failure, &mut failures),
                }
                continue;
            }
            let asked = self.wanted_of(&located);
            if refetches > 0 && asked.end - asked.start > 1 && failures.forget_possible_cuts() {
                self.window = (asked.end - asked.start).div_ceil(NARROWING);
                continue;
            }
            // Once it knows of no sound replica the NameNode lists the corrupt ones, which may be sound in this place.
            let news: Vec<_> = failures.corrupt().skip(reported).cloned().collect();
            let hopeless = news.is_empty() && failures.are_all_corrupt();
            reported += news.len();
            self.report(&located, news).await;
            let Some(&pause) = REFETCH_PAUSES.get(refetches).filter(|_| !hopeless) else {
                return Err(self.give_up(&located, &failures));
            };
            layout.client.env().sleep(pause).await;
            layout.relocate(self.range.start).await?;
            failures.keep_corrupt();
            refetches += 1;
        }
    }

    /// In the block's own offsets.
    fn wanted_of(&self, located: &LocatedBlock) -> Range<u64> {
        let end = self.range.end.min(self.range.start.saturating_add(self.window));
        self.range.start - located.offset..located.block.length().min(end - located.offset)
    }

    async fn start_on(&mut self, located: &LocatedBlock, node: DatanodeInfo) -> Result<Bytes, (DatanodeInfo, Fault)> {
        // A suspect is tried only when all that are left are suspects, and then gets all its time.
        let is_probed = located.locations.len() > 1 && !self.layout.is_suspect(&node.id);
        match self.read_short_circuit(located, &node.id, is_probed).await {
            Ok(Some(bytes)) => return Ok(bytes),
            Ok(None) => {}
            Err(fault) => return Err((node, fault)),
        }
        match ReplicaReader::open(&self.layout.client, located, &node.id, self.wanted_of(located), is_probed).await {
            Ok(reader) => self.read_from(reader, node).await,
            Err(fault) => Err((node, fault)),
        }
    }

    /// `None` leaves the read to a socket. So does any error: that way also gives the sound part of a damaged range.
    async fn read_short_circuit(
        &mut self,
        located: &LocatedBlock,
        node: &DatanodeId,
        is_probed: bool,
    ) -> Result<Option<Bytes>, Fault> {
        let (client, wanted) = (&self.layout.client, self.wanted_of(located));
        if !self.is_collecting || wanted.end - wanted.start > SHORT_CIRCUIT_BYTES {
            return Ok(None);
        }
        let block = Base { block: located.block.clone(), token: Some(located.token.clone()) };
        let reading = client.env().read_short_circuit((client.first_namenode(), &node.uuid), block, wanted);
        let Some(reading) = reading else { return Ok(None) };
        let probed = is_probed.then(|| node.transfer_address()).transpose()?;
        let Ok(Ok(bytes)) = client.env().await_peer(probed.as_deref(), SOCKET_TIMEOUT, reading).await? else {
            return Ok(None);
        };
        self.range.start += bytes.len() as u64;
        Ok(Some(bytes))
    }

    async fn read_from(
        &mut self,
        mut reader: ReplicaReader,
        node: DatanodeInfo,
    ) -> Result<Bytes, (DatanodeInfo, Fault)> {
        let bytes = match reader.next(&self.layout.client).await {
            Ok(bytes) => bytes,
            Err(fault) => return Err((node, fault)),
        };
        self.range.start += bytes.len() as u64;
        if reader.is_done() {
            reader.recycle(&self.layout.client).await;
        } else {
            self.source = Some((reader, node));
        }
        Ok(bytes)
    }

    fn note(&self, (node, fault): (DatanodeInfo, Fault), failures: &mut Failures) {
        log::debug!("cannot read {:?} from DataNode {}: {fault}", self.layout.path, node.id.link_name());
        self.layout.suspect(&node.id);
        failures.0.push((node, fault));
    }

    fn give_up(&self, located: &LocatedBlock, failures: &Failures) -> Error {
        let causes: Vec<_> =
            failures.0.iter().map(|(node, fault)| format!("{}: {fault}", node.id.link_name())).collect();
        let kind = if failures.are_all_corrupt() { ErrorKind::Corrupt } else { ErrorKind::Unavailable };
        Error::new(kind, format!("cannot read {} of {:?}: {}", located.block, self.layout.path, describe(&causes)))
    }

    /// Tells the NameNode of the corrupt replicas, so that it sends other readers elsewhere.
    async fn report(&self, located: &LocatedBlock, locations: Vec<DatanodeInfo>) {
        if locations.is_empty() {
            return;
        }
        let names: Vec<_> = locations.iter().map(|node| node.id.link_name()).collect();
        log::warn!("{} of {:?} is corrupt on {}", located.block, self.layout.path, names.join(" and "));
        let bad = LocatedBlock { block: located.block.clone(), locations, ..LocatedBlock::default() };
        if let Err(error) = self.layout.client.call(ReportBadBlocks { blocks: vec![bad] }).await {
            log::warn!("cannot report {} as corrupt: {error}", located.block);
        }
    }
}
