//! A scan gives each row once, with every write that was acknowledged before it opened and none that began after.
//!
//! Each row goes through numbered steps. A try that a client has given up can still arrive, so a step has its number
//! either as its timestamp or in its condition.

use std::cell::Cell;
use std::collections::BTreeSet;

use futures::TryStreamExt;
use howdah::table::{self, Compare, Condition, Delete, ErrorKind, Put, Row, RowMutations, Scan, TableDescriptor};

use crate::world::{Client, SCANNER_GRACE};
use crate::{Verdict, ensure};

pub const TABLE: &str = "steps";
const ROWS: usize = 12;

#[derive(Default)]
pub struct Scans {
    acknowledged: [Cell<i64>; ROWS],
    begun: [Cell<i64>; ROWS],
}

fn key(row: usize) -> [u8; 1] {
    [b'a' + 2 * row as u8]
}

fn is_conditional(row: usize) -> bool {
    row % 2 == 1
}

/// What the second family holds.
fn data(row: usize, step: i64) -> Option<String> {
    (!is_conditional(row) || step % 3 != 0).then(|| step.to_string().repeat(30))
}

fn versioned_put(row: usize, step: i64) -> Put {
    let put = Put::new(key(row)).version("f", "step", step, step.to_be_bytes());
    data(row, step).into_iter().fold(put, |put, data| put.version("g", "data", step, data))
}

impl Scans {
    pub async fn create(client: &Client<'_>) -> Verdict<Self> {
        let descriptor = TableDescriptor::new(TABLE).with_family("f").with_family("g");
        client.tables.admin().create_split_table(&descriptor, ["m"]).await?;
        client.tables.table(TABLE)?.put_all((0..ROWS).map(|row| versioned_put(row, 0))).await?;
        Ok(Self::default())
    }

    pub async fn write(&self, client: &Client<'_>) -> Verdict {
        let (world, table, mut rng) = (client.world, client.tables.table(TABLE)?, client.world.rng());
        let begin = |row: usize| (row, self.begun[row].replace(self.begun[row].get() + 1) + 1);
        while world.goes_on_within(600).await {
            let (row, step) = begin(rng.usize(..ROWS));
            if is_conditional(row) {
                let mutations = RowMutations::new().with(Put::new(key(row)).column("f", "step", step.to_be_bytes()));
                let mutations = match data(row, step) {
                    Some(data) => mutations.with(Put::new(key(row)).column("g", "data", data)),
                    None => mutations.with(Delete::new(key(row)).family("g")),
                };
                let condition = Condition::compare("f", "step", Compare::Less, step.to_be_bytes());
                if world.outcome("puts and deletes", table.check_and_mutate(condition, mutations).await).is_some() {
                    self.acknowledge(row, step);
                }
                continue;
            }
            let more: BTreeSet<_> = (0..rng.u8(..4)).map(|_| 2 * rng.usize(..ROWS / 2)).collect();
            let steps: Vec<_> = more.into_iter().map(begin).chain([(row, step)]).collect();
            let made = match &steps[..] {
                [_] => table.put(versioned_put(row, step)).await,
                steps => table.put_all(steps.iter().map(|(row, step)| versioned_put(*row, *step))).await,
            };
            if world.outcome("puts and deletes", made).is_some() {
                steps.into_iter().for_each(|(row, step)| self.acknowledge(row, step));
            }
        }
        Ok(())
    }

    fn acknowledge(&self, row: usize, step: i64) {
        self.acknowledged[row].set(self.acknowledged[row].get().max(step));
    }

    pub async fn scan(&self, client: &Client<'_>) -> Verdict {
        while client.world.goes_on_within(2000).await {
            let began = client.world.sim.elapsed();
            let outcome = self.scan_slowly(client).await?;
            if let Err(error) = &outcome {
                let is_overdue = client.world.sim.elapsed() - began > SCANNER_GRACE;
                let is_fair = error.kind() != ErrorKind::SnapshotExpired || is_overdue;
                ensure!(is_fair, "a scan that began at {began:?} has lost its snapshot: {error}");
            }
            client.world.outcome("scans", outcome);
        }
        Ok(())
    }

    pub async fn check(&self, client: &Client<'_>) -> Verdict {
        Ok(self.scan_slowly(client).await??)
    }

    async fn scan_slowly(&self, client: &Client<'_>) -> Verdict<table::Result<()>> {
        let (table, mut rng) = (client.tables.table(TABLE)?, client.world.rng());
        let (mut scan, mut rows) = (Scan::new().caching(rng.u32(1..4)), Vec::from_iter(0..ROWS));
        if rng.u8(..4) == 0 {
            scan = scan.reversed();
            rows.reverse();
        }
        // The first makes each row come in parts.
        scan = [scan.clone().reply_bytes(1), scan.clone().resumable(), scan][rng.usize(..3)].clone();

        let least = self.acknowledged.each_ref().map(Cell::get);
        let mut scanner = match table.scan(scan).await {
            Ok(scanner) => scanner,
            Err(error) => return Ok(Err(error)),
        };
        let (most, slowest) = (self.begun.each_ref().map(Cell::get), [0, 300, 2000][rng.usize(..3)]);
        for row in rows.into_iter().map(Some).chain([None]) {
            client.world.pause_within(slowest).await;
            let next = async {
                if let Some(token) = scanner.token().ok().filter(|_| rng.u8(..6) == 0) {
                    scanner = table.resume(&token).await?;
                }
                scanner.try_next().await
            };
            match (row, next.await) {
                (_, Err(error)) => return Ok(Err(error)),
                (Some(row), Ok(Some(found))) if found.key() == key(row) => {
                    self.judge(row, &found, least[row], most[row])?
                }
                (row, Ok(found)) => ensure!(row.is_none() && found.is_none(), "a scan gave {found:?} for row {row:?}"),
            }
        }
        scanner.close().await;
        Ok(Ok(()))
    }

    fn judge(&self, row: usize, found: &Row, least: i64, most: i64) -> Verdict {
        let step = found.counter("f", "step").unwrap_or(-1);
        ensure!((least..=most).contains(&step), "a scan's snapshot has steps {least} to {most}, and it gave {found:?}");
        let is_whole = found.value("g", "data") == data(row, step).as_deref().map(str::as_bytes);
        ensure!(is_whole, "a scan gave a row that never was: {found:?}");
        // What has been read once must stay.
        self.acknowledge(row, step);
        Ok(())
    }
}
