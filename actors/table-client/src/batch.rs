//! Many actions in rounds: each round sends every server one call, and the next takes what may yet succeed.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use howdah_protocol::hbase::{self, MultiRequest, MultiResponse, NamedBytes, RegionAction, WithCells};

use crate::connection::Attempts;
use crate::locate::Location;
use crate::query::check_row;
use crate::row::CellReader;
use crate::{Error, Get, Mutation, Result, Row, Table};

/// A round ends once it holds so much, which keeps each call far below a server's limit on requests.
const ROUND_BYTES: usize = 16 << 20;
const ROUND_ACTIONS: usize = 20_000;

/// A [`Get`], or any kind of [`Mutation`].
#[derive(Clone, Debug)]
pub struct Action(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Get(Box<Get>),
    Mutate(Mutation),
}

impl From<Get> for Action {
    fn from(get: Get) -> Self {
        Self(Kind::Get(Box::new(get)))
    }
}

impl<M: Into<Mutation>> From<M> for Action {
    fn from(mutation: M) -> Self {
        Self(Kind::Mutate(mutation.into()))
    }
}

impl Action {
    fn row(&self) -> Result<&[u8]> {
        match &self.0 {
            Kind::Get(get) => check_row(&get.wire.row).map(|()| &get.wire.row[..]),
            Kind::Mutate(mutation) => mutation.check().map(|()| &mutation.row[..]),
        }
    }

    fn cells(&self) -> &[u8] {
        match &self.0 {
            Kind::Get(_) => &[],
            Kind::Mutate(mutation) => &mutation.block,
        }
    }

    fn wire(&self, index: usize) -> hbase::Action {
        let (get, mutation) = match &self.0 {
            Kind::Get(get) => (Some(get.wire.clone()), None),
            Kind::Mutate(mutation) => (None, Some(mutation.wire())),
        };
        hbase::Action { index: Some(index as u32), get, mutation, coprocessor_call: None }
    }
}

type Outcome = Result<Option<Row>>;
/// The errors of tries that may have run, by the places of their mutations in the batch.
type UnknownOutcomes = BTreeMap<usize, Error>;

/// The actions for one region, by their places in the batch, ascending.
struct RegionBatch {
    location: Arc<Location>,
    indexes: Vec<usize>,
}

pub(crate) async fn run(table: &Table, mut actions: Vec<Action>) -> Vec<Outcome> {
    for Action(kind) in &mut actions {
        if let Kind::Mutate(mutation) = kind {
            mutation.draw_nonce(&table.shared.env);
        }
    }
    let mut outcomes = vec![Ok(None); actions.len()];
    let (mut start, mut unknown) = (0, UnknownOutcomes::new());
    while start < actions.len() {
        let mut bytes = 0;
        let fits = |index: &usize| {
            let size = actions[*index].cells().len() + actions[*index].row().map_or(0, <[u8]>::len);
            bytes += size;
            bytes - size < ROUND_BYTES
        };
        let part: Vec<_> = (start..actions.len()).take(ROUND_ACTIONS).take_while(fits).collect();
        start += part.len();
        if let Err(error) = settle(table, &actions, part, &mut outcomes, &mut unknown).await {
            outcomes[start..].fill(Err(error));
            break;
        }
    }
    for (index, unknown_outcome) in unknown {
        if let Err(error) = &mut outcomes[index] {
            *error = error.after(&unknown_outcome);
        }
    }
    outcomes
}

/// Runs rounds until nothing is pending. It fails when the time is up, and then the rest of the batch is not tried.
async fn settle(
    table: &Table,
    actions: &[Action],
    mut pending: Vec<usize>,
    outcomes: &mut [Outcome],
    unknown: &mut UnknownOutcomes,
) -> Result<()> {
    let mut attempts = table.shared.attempts();
    loop {
        let servers = group(table, actions, &pending, outcomes, &attempts).await;
        let calls = servers.values().map(|batches| send(table, actions, batches, &attempts));
        for (batches, reply) in servers.values().zip(join_all(calls).await) {
            if let Err(error) = reply.and_then(|reply| distribute(batches, reply, outcomes)) {
                batches.iter().for_each(|batch| batch.fail(&error, outcomes));
            }
            for batch in
                batches.iter().filter(|batch| batch.indexes.iter().any(|index| may_succeed_later(&outcomes[*index])))
            {
                table.shared.locations.forget(&batch.location);
                for &index in &batch.indexes {
                    if let (Kind::Mutate(_), Err(error)) = (&actions[index].0, &outcomes[index])
                        && error.may_have_run()
                    {
                        unknown.insert(index, error.clone());
                    }
                }
            }
        }
        let before = pending.len();
        pending.retain(|index| may_succeed_later(&outcomes[*index]));
        match pending.first().map(|index| &outcomes[*index]) {
            // A server that cuts its reply short for size gives the rest when it is asked again.
            Some(Err(_)) if pending.len() < before => {}
            Some(Err(error)) => table.shared.retry_after(error.clone(), &mut attempts).await?,
            _ => return Ok(()),
        }
    }
}

fn may_succeed_later(outcome: &Outcome) -> bool {
    outcome.as_ref().is_err_and(Error::is_transient)
}

/// Sorts actions by server and region. One that cannot be sent gets its error.
async fn group(
    table: &Table,
    actions: &[Action],
    pending: &[usize],
    outcomes: &mut [Outcome],
    attempts: &Attempts,
) -> BTreeMap<String, Vec<RegionBatch>> {
    let mut batches: BTreeMap<Bytes, RegionBatch> = BTreeMap::new();
    // After one failed look-up the others wait for the next round, so as not to flood `hbase:meta`.
    let mut failure: Option<Error> = None;
    for &index in pending {
        let located = match (actions[index].row(), &failure) {
            (Err(error), _) => Err(error),
            (_, Some(failure)) => Err(failure.clone()),
            (Ok(row), None) => {
                let located = table.shared.locate(&table.name, row, attempts).await;
                located.inspect_err(|error| failure = Some(error.clone()))
            }
        };
        match located {
            Ok(location) => {
                let batch = batches.entry(location.region.name().clone());
                batch.or_insert(RegionBatch { location, indexes: Vec::new() }).indexes.push(index);
            }
            Err(error) => outcomes[index] = Err(error),
        }
    }
    let mut servers: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for batch in batches.into_values() {
        servers.entry(batch.location.address.clone()).or_default().push(batch);
    }
    servers
}

async fn send(
    table: &Table,
    actions: &[Action],
    batches: &[RegionBatch],
    attempts: &Attempts,
) -> Result<WithCells<MultiResponse>> {
    let region = |batch: &RegionBatch| RegionAction {
        region: batch.location.region.specifier(),
        actions: batch.indexes.iter().map(|index| actions[*index].wire(*index)).collect(),
        ..Default::default()
    };
    let nonce_group = Some(table.shared.nonce_group);
    let message = MultiRequest { regions: batches.iter().map(region).collect(), nonce_group, condition: None };
    let cells: Vec<_> = batches.iter().flat_map(|batch| &batch.indexes).map(|index| actions[*index].cells()).collect();
    table.shared.call(&batches[0].location.address, &WithCells::new(message, cells.concat().into()), attempts).await
}

/// Gives each action its outcome, having checked that the reply holds exactly one for it.
fn distribute(batches: &[RegionBatch], reply: WithCells<MultiResponse>, outcomes: &mut [Outcome]) -> Result<()> {
    let mismatch = || Error::bad_reply("its results do not match the actions of the batch");
    let remote = |exception: NamedBytes| Error::remote(exception.into());
    if reply.message.regions.len() != batches.len() {
        return Err(mismatch());
    }
    let mut cells = CellReader::new(reply.cells);
    for (batch, region) in batches.iter().zip(reply.message.regions) {
        if let Some(exception) = region.exception {
            batch.fail(&remote(exception), outcomes);
            continue;
        }
        let mut answered: Vec<_> = region.results.iter().map(|result| result.index() as usize).collect();
        answered.sort_unstable();
        if answered != batch.indexes {
            return Err(mismatch());
        }
        for result in region.results {
            let outcome = &mut outcomes[result.index() as usize];
            *outcome = match result.exception {
                Some(exception) => Err(remote(exception)),
                None => Ok(cells.result(&result.result.unwrap_or_default())?),
            };
        }
    }
    Ok(())
}

impl RegionBatch {
    fn fail(&self, error: &Error, outcomes: &mut [Outcome]) {
        self.indexes.iter().for_each(|index| outcomes[*index] = Err(error.clone()));
    }
}
