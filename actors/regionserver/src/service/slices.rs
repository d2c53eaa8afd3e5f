//! A Multi of any size, served a slice at a time.
//!
//! An action of some thirty bytes on the wire takes twenty times that while it is served. So a batch stays encoded, and
//! only one slice of it is decoded at once. Most batches are a single slice.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;

use bytes::Bytes;
use howdah_protocol::hbase::exception::{MULTI_RESULT_TOO_LARGE, is_transient, refusal};
use howdah_protocol::hbase::rpc::MAX_FRAME_BYTES;
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::wire::decode_whole_limited;
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};

use super::Server;
use super::mutation::Unclaimed;

/// A slice ends at whichever comes first. The 2 MiB that Java's `BufferedMutator` sends at a time are one slice.
const SLICE_FIELDS: usize = 32 << 10;
const SLICE_BYTES: usize = 4 << 20;

/// A `RegionAction` without its actions.
#[derive(Message)]
struct Head {
    #[prost(message, required, tag = 1)]
    region: RegionSpecifier,
    #[prost(bool, tag = 2)]
    atomic: bool,
    #[prost(bytes = "bytes", optional, tag = 4)]
    condition: Option<Bytes>,
}

/// What is left of a request.
struct Uncut {
    /// Each region's share, with its place in the request.
    parts: VecDeque<(usize, Bytes)>,
    /// If the first of them has been cut into: its region, and how many of its actions are gone.
    begun: Option<(RegionSpecifier, u32)>,
    is_atomic: bool,
    cells: Bytes,
}

/// A part, or a run of its actions.
struct Piece {
    part: usize,
    region: Bytes,
    /// Those of its actions, unless it is the whole part.
    indexes: Option<Vec<u32>>,
}

#[derive(Default)]
struct Gathered {
    /// The result of each part. Encoded messages merge by being joined.
    parts: Vec<Vec<u8>>,
    part_bytes: usize,
    blocks: Vec<Bytes>,
    cell_bytes: usize,
    processed: Option<bool>,
    /// The regions with an action that the client will send again. Later slices fail with it, so as not to overtake it.
    put_off: BTreeMap<Bytes, NamedBytes>,
    /// The parts that were put off from their start, and so need only one exception for all their actions.
    turned_down: BTreeSet<usize>,
}

impl Server {
    pub async fn multi_in_slices(
        self,
        Call { context, request }: Call<WithCells<PackedMultiRequest>>,
    ) -> Result<WithCells<PackedMultiResponse>, RemoteError> {
        let WithCells { message: PackedMultiRequest { regions, nonce_group, condition }, cells, codec } = request;
        if condition.is_some() && regions.len() > 1 {
            return Err(refusal("a Multi with a condition of its own is for one region"));
        }
        let mut gathered = Gathered { parts: vec![Vec::new(); regions.len()], ..Gathered::default() };
        let parts = regions.into_iter().enumerate().collect();
        let mut uncut = Uncut { parts, begun: None, is_atomic: condition.is_some(), cells };
        while !uncut.parts.is_empty() {
            let (pieces, mut regions) =
                uncut.cut().map_err(|error| refusal(format!("bad arguments for Multi: {error}")))?;
            let is_full = gathered.cell_bytes >= self.incarnation.shared.tuning.max_result_bytes;
            let full = is_full.then(|| RemoteError::new(MULTI_RESULT_TOO_LARGE, "the reply is full: ask again").into());
            let obstacle = |piece: &Piece| full.as_ref().or(gathered.put_off.get(&piece.region)).cloned();
            let obstacles: Vec<_> = pieces.iter().map(obstacle).collect();
            // A part for no region is turned down, and its cells are passed over.
            for (part, _) in regions.iter_mut().zip(&obstacles).filter(|(_, obstacle)| obstacle.is_some()) {
                part.region = RegionSpecifier::default();
            }
            let cells = uncut.take_cells(&regions)?;
            let message = MultiRequest { regions, nonce_group, condition: condition.clone() };
            let request = WithCells { message, cells, codec };
            self.await_regions(&request, context.deadline).await;
            let mut reply = self.clone().multi(Call { context: context.clone(), request }).await?;
            for (result, obstacle) in reply.message.regions.iter_mut().zip(obstacles) {
                result.exception = obstacle.or(result.exception.take());
            }
            gathered.add(pieces, reply);
            if !uncut.parts.is_empty() {
                gathered.check_size()?;
                tokio::task::yield_now().await;
            }
        }
        Ok(gathered.into_reply(codec))
    }
}

impl Uncut {
    fn cut(&mut self) -> io::Result<(Vec<Piece>, Vec<RegionAction>)> {
        let (mut pieces, mut regions, mut fields, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
        while fields < SLICE_FIELDS
            && bytes < SLICE_BYTES
            && let Some((part, rest)) = self.parts.front_mut()
        {
            let mut unread = &rest[..];
            while !unread.is_empty() && fields < SLICE_FIELDS && bytes + rest.len() - unread.len() < SLICE_BYTES {
                let (tag, wire_type) = decode_key(&mut unread)?;
                skip_field(wire_type, tag, &mut unread, DecodeContext::default())?;
                fields += 1;
            }
            let mut length = rest.len() - unread.len();
            if length < rest.len() && self.begun.is_none() {
                match Head::decode(rest.clone())? {
                    Head { region, atomic: false, condition: None } if !self.is_atomic => {
                        self.begun = Some((region, 0))
                    }
                    _ => length = rest.len(),
                }
            }
            let mut decoded: RegionAction = decode_whole_limited(rest.split_to(length))?;
            let indexes = self.begun.as_mut().map(|(region, position)| {
                decoded.region = region.clone();
                let index = |action: &mut Action| {
                    *position += 1;
                    *action.index.get_or_insert(*position - 1)
                };
                decoded.actions.iter_mut().map(index).collect()
            });
            pieces.push(Piece { part: *part, region: decoded.region.value.clone(), indexes });
            regions.push(decoded);
            // An empty part has a result too.
            (fields, bytes) = (fields + 1, bytes + length);
            if rest.is_empty() {
                self.parts.pop_front();
                self.begun = None;
            }
        }
        Ok((pieces, regions))
    }

    /// The cells of the slice that was just cut.
    fn take_cells(&mut self, regions: &[RegionAction]) -> Result<Bytes, RemoteError> {
        if self.parts.is_empty() {
            return Ok(std::mem::take(&mut self.cells));
        }
        let mut unclaimed = Unclaimed::of(&self.cells);
        let mutations = regions.iter().flat_map(|part| &part.actions).filter_map(|action| action.mutation.as_ref());
        let length = mutations.map(|it| Ok(unclaimed.claim(it)?.0.len())).sum::<Result<_, RemoteError>>()?;
        Ok(self.cells.split_to(length))
    }
}

impl Gathered {
    fn add(&mut self, pieces: Vec<Piece>, reply: WithCells<MultiResponse>) {
        for (piece, mut result) in pieces.into_iter().zip(reply.message.regions) {
            let mut errors = result.exception.iter().chain(result.results.iter().flat_map(|it| &it.exception));
            if let Some(error) = errors.find(|error| is_transient(&error.name)) {
                self.put_off.entry(piece.region).or_insert_with(|| error.clone());
            }
            if self.turned_down.contains(&piece.part) {
                continue;
            }
            let is_put_off = result.exception.as_ref().is_some_and(|error| is_transient(&error.name));
            if is_put_off && self.parts[piece.part].is_empty() {
                self.turned_down.insert(piece.part);
            } else if let Some(indexes) = piece.indexes
                && let Some(error) = result.exception.take()
            {
                // The region's exception would stand for the actions of its other pieces too.
                let failed =
                    |index| ActionResult { index: Some(index), exception: Some(error.clone()), ..Default::default() };
                result.results = indexes.into_iter().map(failed).collect();
            }
            let inline_cells = result.results.iter().flat_map(|it| &it.result).flat_map(|it| &it.cells);
            self.cell_bytes += inline_cells.map(Message::encoded_len).sum::<usize>();
            let encoded = &mut self.parts[piece.part];
            self.part_bytes -= encoded.len();
            result.encode(encoded).expect("a vector has room");
            self.part_bytes += encoded.len();
        }
        self.processed = self.processed.or(reply.message.processed);
        self.cell_bytes += reply.cells.len();
        self.blocks.push(reply.cells);
    }

    /// An action of two bytes can have an error of a hundred.
    fn check_size(&self) -> Result<(), RemoteError> {
        match self.part_bytes.saturating_sub(self.cell_bytes) <= MAX_FRAME_BYTES {
            true => Ok(()),
            false => Err(refusal(format!(
                "the errors of this batch are over the limit of {MAX_FRAME_BYTES} bytes, and it was carried out in part"
            ))),
        }
    }

    fn into_reply(self, codec: bool) -> WithCells<PackedMultiResponse> {
        let cells = if let [only] = &self.blocks[..] { only.clone() } else { self.blocks.concat().into() };
        let regions = self.parts.into_iter().map(Bytes::from).collect();
        WithCells { message: PackedMultiResponse { regions, processed: self.processed }, cells, codec }
    }
}
