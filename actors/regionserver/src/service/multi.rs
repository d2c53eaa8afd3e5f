//! Multi: Gets and mutations for several regions. The Gets come first; then each region's mutations are one write.

use futures::future::join_all;
use howdah_protocol::hbase::exception::{MULTI_RESULT_TOO_LARGE, UNKNOWN_PROTOCOL, refusal};
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, CallContext, RemoteError};
use howdah_table_model::CellRefs;

use super::mutation::Unclaimed;
use super::refusals::not_served;
use super::results::reply;
use super::{Server, Target};

/// One region's share of the request.
struct Part<'a> {
    request: &'a RegionAction,
    /// The cells of each action in the request's block.
    cells: Vec<CellRefs<'a>>,
}

/// A part whose Gets are done. It has a result for each action; those of mutations stand unless they fail.
struct Read {
    target: Target,
    results: Vec<ActionResult>,
}

impl Server {
    pub async fn multi(self, call: Call<WithCells<MultiRequest>>) -> Result<WithCells<MultiResponse>, RemoteError> {
        let WithCells { message, cells, codec } = &call.request;
        if message.condition.is_some() {
            return Err(not_served("checkAndMutate"));
        }
        let mut unclaimed = Unclaimed::of(cells);
        let mut claim = |action: &Action| action.mutation.as_ref().map_or(Ok(CellRefs(&[])), |it| unclaimed.claim(it));
        let mut parts = Vec::new();
        for request in &message.regions {
            parts.push(Part { request, cells: request.actions.iter().map(&mut claim).collect::<Result<_, _>>()? });
        }
        let (mut block, mut writes) = (Vec::new(), Vec::new());
        for part in &parts {
            let read = self.read_part(&call.context, part.request, &mut block).await;
            writes.push(async {
                let outcome = async { self.write_part(&call.context, part, read?).await }.await;
                outcome
                    .unwrap_or_else(|error| RegionActionResult { exception: Some(error.into()), ..Default::default() })
            });
        }
        let response = MultiResponse { regions: join_all(writes).await, processed: None };
        Ok(reply(response, block, *codec, |response| {
            let actions = response.regions.iter_mut().flat_map(|region| &mut region.results);
            actions.filter_map(|action| action.result.as_mut()).collect()
        }))
    }

    async fn read_part(
        &self,
        context: &CallContext,
        request: &RegionAction,
        block: &mut Vec<u8>,
    ) -> Result<Read, RemoteError> {
        if request.condition.is_some() {
            return Err(not_served("checkAndMutate"));
        }
        if request.atomic()
            && request
                .actions
                .iter()
                .any(|action| action.get.is_some() || action.coprocessor_call.is_some() || action.mutation.is_none())
        {
            return Err(refusal("an atomic batch holds only mutations"));
        }
        let target = self.target(&request.region)?;
        let mut results = Vec::with_capacity(request.actions.len());
        for (position, action) in (0..).zip(&request.actions) {
            let outcome = match (&action.get, &action.mutation, &action.coprocessor_call) {
                (None, Some(_), None) => Ok(RowResult::default()),
                (Some(_), None, None) if block.len() >= self.incarnation.shared.tuning.max_result_bytes => {
                    Err(RemoteError::new(MULTI_RESULT_TOO_LARGE, "the reply is full: ask for this row again"))
                }
                (Some(get), None, None) => self.get_row(context, &target, get, block).await,
                (None, None, Some(call)) => {
                    Err(RemoteError::new(UNKNOWN_PROTOCOL, format!("the coprocessor {:?} is not served", call.service)))
                }
                _ => Err(refusal("an action is one Get or one mutation")),
            };
            let index = if request.atomic() { position } else { action.index.unwrap_or(position) };
            results.push(action_result(Some(index), outcome));
        }
        Ok(Read { target, results })
    }

    /// Only an atomic part fails as a whole here: the cells of another's Gets are in the reply's block already.
    async fn write_part(
        &self,
        context: &CallContext,
        Part { request, cells }: &Part<'_>,
        Read { target, mut results }: Read,
    ) -> Result<RegionActionResult, RemoteError> {
        let fail = |result: &mut ActionResult, error| match request.atomic() {
            true => Err(error),
            false => {
                *result = action_result(result.index, Err(error));
                Ok(())
            }
        };
        let mut batch = target.writable().map(|region| (region, self.batch(region)));
        let mut batched = Vec::new();
        for ((action, cells), result) in request.actions.iter().zip(cells).zip(&mut results) {
            let Some(mutation) = action.mutation.as_ref().filter(|_| result.exception.is_none()) else { continue };
            match batch.as_mut().map_err(|error| error.clone()).and_then(|(_, it)| it.add(mutation, cells.clone())) {
                Ok(()) => batched.push(result),
                Err(error) => fail(result, error)?,
            }
        }
        if let Ok((region, batch)) = batch
            && let Err(error) = self.write(context, region, batch).await
        {
            batched.into_iter().try_for_each(|result| fail(result, error.clone()))?;
        }
        Ok(RegionActionResult { results, exception: None, processed: request.atomic().then_some(true) })
    }
}

fn action_result(index: Option<u32>, outcome: Result<RowResult, RemoteError>) -> ActionResult {
    match outcome {
        Ok(result) => ActionResult { index, result: Some(result), exception: None },
        Err(error) => ActionResult { index, result: None, exception: Some(error.into()) },
    }
}
