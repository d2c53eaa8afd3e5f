//! Multi: Gets and mutations for several regions.
//!
//! The actions are begun in their order, and only then are the writes waited for, so that they share their syncs. An
//! atomic part is one write. In any other, each increment or append is one, and so are the puts and deletes between.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use howdah_protocol::hbase::exception::{MULTI_RESULT_TOO_LARGE, is_transient, refusal};
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, CallContext, RemoteError};
use howdah_table_model::{CellRefs, Cells};

use super::mutation::{Unclaimed, is_delta};
use super::results::{inline, reply};
use super::write::{Begun, Write};
use super::{Server, Target};
use crate::nonces::Nonce;

/// One region's share of the request.
struct Part<'a> {
    request: &'a RegionAction,
    condition: Option<&'a Condition>,
    /// The cells of each action in the request's block.
    cells: Vec<CellRefs<'a>>,
}

/// A part whose actions are all begun. It has a result for each; that of a mutation stands until its write ends.
struct BegunPart {
    atomic: bool,
    results: Vec<ActionResult>,
    /// Each with the positions of its actions.
    writes: Vec<(Vec<usize>, Result<Begun, RemoteError>)>,
}

/// A Multi while its actions are being begun.
struct Run<'a> {
    server: &'a Server,
    context: &'a CallContext,
    nonce_group: u64,
    /// The cells of the Gets. Those of increments and appends go inline, as they are not sure until later.
    block: Vec<u8>,
    inline_bytes: usize,
    /// The regions with writes that a Get would not see yet.
    unsettled: BTreeSet<&'a [u8]>,
    /// The regions with a write that the client will send again. Later ones fail with it, so as not to overtake it.
    put_off: BTreeMap<&'a [u8], RemoteError>,
}

impl Server {
    /// Serves one slice of a batch.
    pub async fn multi(self, call: Call<WithCells<MultiRequest>>) -> Result<WithCells<MultiResponse>, RemoteError> {
        let WithCells { message, cells, codec } = &call.request;
        let mut unclaimed = Unclaimed::of(cells);
        let mut claim = |action: &Action| action.mutation.as_ref().map_or(Ok(CellRefs(&[])), |it| unclaimed.claim(it));
        let mut parts = Vec::new();
        for request in &message.regions {
            // Clients before 2.4 put the condition on the whole request.
            let condition = message.condition.as_ref().or(request.condition.as_ref());
            let cells = request.actions.iter().map(&mut claim).collect::<Result<_, _>>()?;
            parts.push(Part { request, condition, cells });
        }
        let mut run = Run {
            server: &self,
            context: &call.context,
            nonce_group: message.nonce_group(),
            block: Vec::new(),
            inline_bytes: 0,
            unsettled: BTreeSet::new(),
            put_off: BTreeMap::new(),
        };
        let mut begun = Vec::new();
        for part in &parts {
            begun.push(run.begin_part(part).await);
        }
        let mut response = MultiResponse::default();
        for part in begun {
            let result = async { part?.finish().await }.await;
            let failed =
                |error: RemoteError| RegionActionResult { exception: Some(error.into()), ..Default::default() };
            response.regions.push(result.unwrap_or_else(failed));
        }
        // And they look for the outcome here.
        response.processed = response.regions.iter().find_map(|region| region.processed);
        Ok(reply(response, run.block, *codec, |response| {
            let actions = response.regions.iter_mut().flat_map(|region| &mut region.results);
            actions.filter_map(|action| action.result.as_mut()).filter(|result| result.cell_count.is_some()).collect()
        }))
    }
}

impl<'a> Run<'a> {
    async fn begin_part(&mut self, part: &Part<'a>) -> Result<BegunPart, RemoteError> {
        let target = self.server.target(&part.request.region)?;
        match part.request.atomic() || part.condition.is_some() {
            true => self.begin_atomic(&target, part).await,
            false => {
                let done = self.done_before(&target, part).await?;
                Ok(self.begin_each(&target, part, &done).await)
            }
        }
    }

    async fn begin_atomic(&mut self, target: &Target, part: &Part<'a>) -> Result<BegunPart, RemoteError> {
        let conditions = part.condition.map(std::slice::from_ref).unwrap_or_default();
        let mut write = Write { conditions, ..self.server.write(target.writable()?, self.nonce_group) };
        for (action, cells) in part.request.actions.iter().zip(&part.cells) {
            match action {
                Action { mutation: Some(mutation), get: None, coprocessor_call: None, .. } => {
                    write.batch.add(mutation, cells.clone())?
                }
                _ => return Err(refusal("an atomic batch holds only mutations")),
            }
        }
        let positions = 0..part.request.actions.len();
        let results = positions.clone().map(|position| action_result(position as u32, Ok(RowResult::default())));
        let writes = vec![(positions.collect(), self.begin(part, write).await)];
        Ok(BegunPart { atomic: true, results: results.collect(), writes })
    }

    /// If the part is being sent again: for each row, the position before which its puts and deletes are done. An
    /// increment or append with a known nonce will not run again, so to repeat what came before it would undo it.
    async fn done_before(&self, target: &Target, part: &Part<'a>) -> Result<BTreeMap<&'a [u8], usize>, RemoteError> {
        let (mut written, mut done) = (BTreeSet::new(), BTreeMap::new());
        let mutations =
            || part.request.actions.iter().enumerate().filter_map(|(at, it)| Some((at, it.mutation.as_ref()?)));
        let Target::Region(region) = target else { return Ok(done) };
        if !mutations().any(|(_, mutation)| is_delta(mutation.kind())) {
            return Ok(done);
        }
        for (position, mutation) in mutations() {
            let row = mutation.row();
            if !is_delta(mutation.kind()) {
                written.insert(row);
            } else if let Some(nonce) = Nonce::new(self.nonce_group, mutation.nonce())
                && !row.is_empty()
                && written.contains(row)
                && region.nonces.answer(nonce).await?.is_some()
            {
                done.insert(row, position);
            }
        }
        Ok(done)
    }

    /// Never fails as a whole: the cells of its Gets are in the reply's block already.
    async fn begin_each(&mut self, target: &Target, part: &Part<'a>, done: &BTreeMap<&[u8], usize>) -> BegunPart {
        let (mut results, mut writes) = (Vec::with_capacity(part.cells.len()), Vec::new());
        let (server, nonce_group) = (self.server, self.nonce_group);
        let new_write = || target.writable().map(|region| server.write(region, nonce_group));
        let (mut gathered, mut positions) = (new_write(), Vec::new());
        for (position, (action, cells)) in part.request.actions.iter().zip(&part.cells).enumerate() {
            if let (Some(next), Ok(write)) = (&action.mutation, &gathered)
                && !positions.is_empty()
                && (is_delta(next.kind()) || !write.batch.is_of_same_origin(next))
                && let Ok(write) = mem::replace(&mut gathered, new_write())
            {
                writes.push((mem::take(&mut positions), self.begin(part, write).await));
            }
            let outcome = match (&action.get, &action.mutation, &action.coprocessor_call) {
                (None, Some(mutation), None) if is_delta(mutation.kind()) => {
                    let begin = async {
                        let mut write = new_write()?;
                        write.batch.add(mutation, cells.clone())?;
                        self.begin(part, write).await
                    };
                    writes.push((vec![position], begin.await));
                    Ok(RowResult::default())
                }
                // It is checked as it was the first time, and answered once what is there is safe.
                (None, Some(mutation), None) if done.get(mutation.row()) > Some(&position) => new_write()
                    .and_then(|mut unused| unused.batch.add(mutation, cells.clone()))
                    .inspect(|()| positions.push(position))
                    .map(|()| RowResult::default()),
                (None, Some(mutation), None) => (gathered.as_mut().map_err(|error| error.clone()))
                    .and_then(|write| write.batch.add(mutation, cells.clone()))
                    .inspect(|()| positions.push(position))
                    .map(|()| RowResult::default()),
                (Some(get), None, None) => self.get(target, part, get).await,
                (None, None, Some(call)) => {
                    let (called, index) = (Box::pin(server.call_endpoint(self.context, target, call)), action.index);
                    results.push(match called.await {
                        Ok(value) => ActionResult {
                            index,
                            coprocessor_result: Some(CoprocessorResult { value }),
                            ..Default::default()
                        },
                        Err(error) => action_result(action.index(), Err(error)),
                    });
                    continue;
                }
                _ => Err(refusal("an action is one Get or one mutation")),
            };
            results.push(action_result(action.index.unwrap_or(position as u32), outcome));
        }
        if !positions.is_empty()
            && let Ok(write) = gathered
        {
            writes.push((positions, self.begin(part, write).await));
        }
        BegunPart { atomic: false, results, writes }
    }

    async fn begin(&mut self, part: &Part<'a>, write: Write<'_>) -> Result<Begun, RemoteError> {
        let region = &part.request.region.value[..];
        if let Some(error) = self.put_off.get(region) {
            return Err(error.clone());
        }
        let begun = match self.check_room() {
            Err(full) if write.batch.changes.iter().any(|change| change.returns_cells) => Err(full),
            _ => self.server.begin(self.context, write).await,
        };
        if let Some(error) = begun.as_ref().map_or_else(Some, Begun::failure).filter(|it| is_transient(&it.class)) {
            self.put_off.insert(region, error.clone());
        }
        let begun = begun?;
        self.inline_bytes += begun.returned_bytes();
        self.unsettled.insert(region);
        Ok(begun)
    }

    async fn get(&mut self, target: &Target, part: &Part<'a>, get: &Get) -> Result<RowResult, RemoteError> {
        self.check_room()?;
        if self.unsettled.remove(&part.request.region.value[..]) {
            target.writable()?.await_visible().await?;
        }
        self.server.get_row(self.context, target, get, &mut self.block).await
    }

    fn check_room(&self) -> Result<(), RemoteError> {
        let has_room = self.block.len() + self.inline_bytes < self.server.incarnation.shared.tuning.max_result_bytes;
        has_room.then_some(()).ok_or_else(|| RemoteError::new(MULTI_RESULT_TOO_LARGE, "the reply is full: ask again"))
    }
}

impl BegunPart {
    async fn finish(self) -> Result<RegionActionResult, RemoteError> {
        let mut part = RegionActionResult { results: self.results, exception: None, processed: None };
        for (positions, begun) in self.writes {
            match async { begun?.finish().await }.await {
                Ok(outcome) => {
                    part.processed = self.atomic.then_some(outcome.processed);
                    if let Some(first) = positions.first().and_then(|first| part.results[*first].result.as_mut()) {
                        first.cells = Cells(outcome.cells.into()).flatten().map(inline).collect();
                    }
                }
                Err(error) if self.atomic => return Err(error),
                Err(error) => positions.into_iter().for_each(|position| {
                    part.results[position] = action_result(part.results[position].index(), Err(error.clone()));
                }),
            }
        }
        Ok(part)
    }
}

fn action_result(index: u32, outcome: Result<RowResult, RemoteError>) -> ActionResult {
    match outcome {
        Ok(result) => ActionResult { index: Some(index), result: Some(result), ..ActionResult::default() },
        Err(error) => ActionResult { index: Some(index), exception: Some(error.into()), ..ActionResult::default() },
    }
}
