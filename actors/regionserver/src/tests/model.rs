//! The engine against a list of writes, under flushes, compactions, moves, splits, merges and faults of any file
//! operation. The test plays the Master.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::{CloseRegionsRequest, OpenRegionsRequest, RegionEpoch, open_regions_request};
use howdah_protocol::hbase::exception::SNAPSHOT_EXPIRED;
use howdah_protocol::hbase::{MutateRequest, Mutation, Scan, ScanRequest, WithCells};
use howdah_runtime::sim::Sim;
use howdah_table_model::RegionInfo;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::memory_files::Fault;
use super::rig::{Rig, Server, delete, log_directory, put, raw_scan, shown};
use crate::clock::Sequence;
use crate::files::Files;
use crate::region::{Pin, RegionHandle};

const ROWS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
/// Each with its versions.
const FAMILIES: [(&str, usize); 2] = [("f", 1), ("g", 3)];
const GRACE: Duration = Duration::from_secs(20);
const SETTINGS: [(&str, &str); 4] = [
    ("howdah.scanner.grace", "20s"),
    ("hbase.client.scanner.timeout.period", "1s"),
    ("hbase.hregion.memstore.flush.size", "2k"),
    ("howdah.wal.roll.size", "500"),
];

#[derive(Clone, Debug)]
enum Step {
    Put { row: usize, family: usize },
    Delete { row: usize },
    Flush { row: usize },
    Compact { row: usize, major: bool },
    Reopen { row: usize },
    Split { row: usize },
    Merge { row: usize },
    Pin,
    Unpin { which: usize, lingers: bool },
    Wait { millis: u64 },
    Fault { after: usize, fault: Fault },
    Check,
}

fn step() -> impl Strategy<Value = Step> {
    let row = || 0..ROWS.len();
    let fault = prop_oneof![2 => Just(Fault::Halt), 1 => Just(Fault::Refuse), 1 => Just(Fault::LoseAnswer)];
    prop_oneof![
        16 => (row(), 0..FAMILIES.len()).prop_map(|(row, family)| Step::Put { row, family }),
        3 => row().prop_map(|row| Step::Delete { row }),
        6 => row().prop_map(|row| Step::Flush { row }),
        4 => (row(), any::<bool>()).prop_map(|(row, major)| Step::Compact { row, major }),
        1 => row().prop_map(|row| Step::Reopen { row }),
        2 => row().prop_map(|row| Step::Split { row }),
        2 => row().prop_map(|row| Step::Merge { row }),
        3 => Just(Step::Pin),
        2 => (0..8_usize, any::<bool>()).prop_map(|(which, lingers)| Step::Unpin { which, lingers }),
        3 => prop_oneof![0..200_u64, 0..15_000_u64].prop_map(|millis| Step::Wait { millis }),
        4 => (0..40_usize, fault).prop_map(|(after, fault)| Step::Fault { after, fault }),
        3 => Just(Step::Check),
    ]
}

/// The values of each row and family, oldest first.
#[derive(Clone, Default)]
struct Model(BTreeMap<(&'static str, usize), Vec<String>>);

impl Model {
    fn cells(&self) -> Vec<String> {
        let newest = |((row, family), values): (&(&str, usize), &Vec<String>)| {
            values.iter().rev().take(FAMILIES[*family].1).map(|value| format!("{row}={value}")).collect::<Vec<_>>()
        };
        self.0.iter().flat_map(newest).collect()
    }
}

struct Snapshot {
    read_point: Sequence,
    cells: Vec<String>,
    /// Empty once they are lost or let go.
    pins: Vec<Pin>,
    promised_until: Instant,
}

struct Placed {
    info: RegionInfo,
    parents: Vec<RegionInfo>,
    dead_logs: Vec<String>,
    /// Its epoch, while it is known to be open.
    open_at: Option<u64>,
}

struct World {
    rig: Rig,
    server: Server,
    regions: Vec<Placed>,
    retired: Vec<RegionInfo>,
    /// Gives epochs, region ids, timestamps and values.
    counter: u64,
    model: Model,
    /// What the model is if a write that was not answered took effect.
    in_doubt: Option<Model>,
    snapshots: Vec<Snapshot>,
}

impl World {
    async fn new(mut rig: Rig) -> Self {
        rig.schema.families[1].attributes.retain(|pair| pair.key != "TTL");
        let regions = vec![Placed::new(rig.region.clone(), Vec::new())];
        let (server, counter) = (rig.start().await.unwrap(), rig.region.id());
        let (retired, model, snapshots) = Default::default();
        Self { rig, server, regions, retired, counter, model, in_doubt: None, snapshots }
    }

    fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn place_of(&self, row: usize) -> usize {
        self.regions.iter().position(|region| region.info.contains(ROWS[row].as_bytes())).unwrap()
    }

    fn handle(&self, place: usize) -> Result<Arc<RegionHandle>, RemoteError> {
        Ok(self
            .server
            .handle
            .service
            .incarnation()?
            .regions
            .get(self.regions[place].info.encoded_name().as_bytes())
            .unwrap())
    }

    /// Any failure, and a file system that has halted, count as a crash of the server.
    async fn survive(&mut self, step: &Step) {
        let files = self.rig.files.state.clone();
        let mut step = Some(step);
        loop {
            let strikes = files.read(|state| state.strikes);
            let attempt = async {
                self.open_all().await?;
                if let Some(step) = step.take() {
                    self.take(step).await?;
                }
                self.open_all().await
            };
            tokio::select! {
                biased;
                () = files.wait_for(|state| state.halted.then_some(())) => {}
                outcome = attempt => match outcome {
                    Ok(()) => return,
                    Err(error) => assert!(files.read(|state| state.strikes > strikes), "{error}"),
                },
            }
            self.crash().await;
        }
    }

    async fn crash(&mut self) {
        self.server.env.kill().await;
        self.lose_pins();
        for region in &mut self.regions {
            region.open_at = None;
            region.dead_logs.push(log_directory(self.server.start_code));
        }
        let planned = self.rig.files.state.update(|state| {
            (state.halted, state.strikes) = (false, 0);
            state.fault.take()
        });
        self.server = self.rig.start().await.unwrap();
        // One in three recoveries is itself cut short.
        let again = self.counter.is_multiple_of(3).then_some((self.counter as usize % 41, Fault::Halt));
        self.rig.files.state.update(|state| state.fault = planned.or(again));
        self.counter += 1;
    }

    fn lose_pins(&mut self) {
        for snapshot in self.snapshots.iter_mut().filter(|snapshot| !snapshot.pins.is_empty()) {
            (snapshot.pins, snapshot.promised_until) = (Vec::new(), self.rig.env.now() + GRACE);
        }
    }

    async fn open_all(&mut self) -> Result<(), RemoteError> {
        let epoch = self.count();
        let order = |region: &Placed| open_regions_request::Region {
            info: region.info.to_wire(),
            epoch,
            replay: region.dead_logs.clone(),
            parents: region.parents.iter().map(RegionInfo::to_wire).collect(),
            ..Default::default()
        };
        let regions: Vec<_> = self.regions.iter().filter(|region| region.open_at.is_none()).map(order).collect();
        if !regions.is_empty() {
            let (to, schema) = (self.server.addressee(), self.rig.schema.clone());
            self.server
                .call(OpenRegionsRequest { to, schema, regions, hold_millis: None, unclosed: vec![], archives: None })
                .await?;
        }
        for region in &mut self.regions {
            (region.parents, region.dead_logs) = (Vec::new(), Vec::new());
            region.open_at.get_or_insert(epoch);
        }
        if let Some(other) = self.in_doubt.clone() {
            if self.scan(Scan::default()).await? == other.cells() {
                self.model = other;
            }
            self.in_doubt = None;
        }
        self.delete_unused_parents().await
    }

    async fn delete_unused_parents(&mut self) -> Result<(), RemoteError> {
        let mut borrowed = BTreeSet::new();
        for place in 0..self.regions.len() {
            borrowed.extend(self.handle(place)?.load().references);
        }
        while let Some(unused) = self.retired.iter().position(|it| !borrowed.contains(it.encoded_name())) {
            let path = self.retired[unused].directory("/hbase");
            self.rig.files.delete(&path).await.map_err(|error| RemoteError::io(error.to_string()))?;
            self.retired.remove(unused);
        }
        Ok(())
    }

    async fn take(&mut self, step: &Step) -> Result<(), RemoteError> {
        match *step {
            Step::Put { row, family } => {
                let (mut model, value) = (self.model.clone(), self.count().to_string());
                model.0.entry((ROWS[row], family)).or_default().push(value.clone());
                self.write(row, put(ROWS[row], FAMILIES[family].0, &value), model).await?;
            }
            Step::Delete { row } => {
                let mut model = self.model.clone();
                model.0.retain(|(other, _), _| *other != ROWS[row]);
                self.write(row, delete(ROWS[row]), model).await?;
            }
            Step::Flush { row } => self.handle(self.place_of(row))?.flush().await?,
            Step::Compact { row, major } => self.handle(self.place_of(row))?.compact(None, major),
            Step::Reopen { row } => self.close(self.place_of(row)).await?,
            Step::Split { row } if row > 0 && self.place_of(row) == self.place_of(row - 1) => {
                self.reshape(self.place_of(row), 1, Some(ROWS[row].into())).await?;
            }
            Step::Merge { row } if self.place_of(row) > 0 => self.reshape(self.place_of(row) - 1, 2, None).await?,
            Step::Split { .. } | Step::Merge { .. } => {}
            Step::Pin => self.pin().await?,
            Step::Unpin { which, lingers } => {
                if let Some(snapshot) = self.snapshots.iter_mut().rev().nth(which).filter(|it| !it.pins.is_empty()) {
                    snapshot.pins.drain(..).filter(|_| !lingers).for_each(Pin::release);
                    snapshot.promised_until = self.rig.env.now() + if lingers { GRACE } else { Duration::ZERO };
                }
            }
            Step::Wait { millis } => self.rig.env.sleep(Duration::from_millis(millis)).await,
            Step::Fault { after, fault } => self.rig.files.state.update(|state| state.fault = Some((after, fault))),
            Step::Check => self.check().await?,
        }
        Ok(())
    }

    async fn write(&mut self, row: usize, mutation: Mutation, model: Model) -> Result<(), RemoteError> {
        let mutation = Mutation { timestamp: Some(self.count()), ..mutation };
        let region = self.regions[self.place_of(row)].info.specifier();
        self.in_doubt = Some(model);
        self.server.call(WithCells::from(MutateRequest { region, mutation, ..Default::default() })).await?;
        self.model = self.in_doubt.take().unwrap();
        Ok(())
    }

    async fn close(&mut self, place: usize) -> Result<(), RemoteError> {
        // Pins that are held at a close travel, and then last for the grace period.
        let (closing, region) = (self.rig.env.now(), &mut self.regions[place]);
        let regions = vec![RegionEpoch { info: region.info.to_wire(), epoch: region.open_at.take().unwrap() }];
        self.server.call(CloseRegionsRequest { to: self.server.addressee(), regions }).await?;
        for snapshot in self.snapshots.iter_mut().filter(|snapshot| !snapshot.pins.is_empty()) {
            (snapshot.pins, snapshot.promised_until) = (Vec::new(), closing + GRACE);
        }
        Ok(())
    }

    /// Replaces `count` regions by one, or by two that meet at `cut`.
    async fn reshape(&mut self, first: usize, count: usize, cut: Option<Bytes>) -> Result<(), RemoteError> {
        for place in first..first + count {
            self.close(place).await?;
        }
        let parents: Vec<_> = self.regions[first..first + count].iter().map(|region| region.info.clone()).collect();
        let (start, end, id) = (parents[0].start_key(), parents[count - 1].end_key(), self.count());
        let edges: Vec<_> = [start].into_iter().chain(&cut).chain([end]).collect();
        let child =
            |edges: &[&Bytes]| RegionInfo::new(parents[0].table().clone(), edges[0].clone(), edges[1].clone(), id);
        self.regions.splice(first..first + count, edges.windows(2).map(|it| Placed::new(child(it), parents.clone())));
        self.retired.extend(parents);
        Ok(())
    }

    async fn pin(&mut self) -> Result<(), RemoteError> {
        let regions = (0..self.regions.len()).map(|place| self.handle(place)).collect::<Result<Vec<_>, _>>()?;
        let onward = regions.iter().map(RegionHandle::pin_onward).collect::<Result<Vec<_>, _>>()?;
        let (read_point, mut pins) = (onward.iter().map(Pin::read_point).max().unwrap(), Vec::new());
        for region in regions {
            pins.push(region.pin(Some(read_point)).await?);
        }
        onward.into_iter().for_each(Pin::release);
        let (cells, promised_until) = (self.model.cells(), self.rig.env.now());
        self.snapshots.push(Snapshot { read_point, cells, pins, promised_until });
        Ok(())
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<String>, RemoteError> {
        let mut cells = Vec::new();
        for region in &self.regions {
            let (region, scan) = (Some(region.info.specifier()), Some(Scan { max_versions: Some(9), ..scan.clone() }));
            let (number_of_rows, close_scanner) = (Some(99), Some(true));
            let request = ScanRequest { region, scan, number_of_rows, close_scanner, ..Default::default() };
            cells.extend(shown(&self.server.scan(request).await?.cells));
        }
        Ok(cells)
    }

    async fn check(&self) -> Result<(), RemoteError> {
        assert_eq!(self.scan(Scan::default()).await?, self.model.cells());
        for snapshot in &self.snapshots {
            match self.scan(Scan { read_point: Some(snapshot.read_point.0), ..Scan::default() }).await {
                Err(error) if error.is(SNAPSHOT_EXPIRED) => {
                    assert!(snapshot.pins.is_empty() && self.rig.env.now() >= snapshot.promised_until, "{error}");
                }
                cells => assert_eq!(cells?, snapshot.cells),
            }
        }
        Ok(())
    }

    /// With time and a major compaction, nothing is left but the visible cells.
    async fn check_that_nothing_is_left_over(&mut self) {
        self.survive(&Step::Check).await;
        // A failed deletion is made good only by the next open.
        while self.rig.files.state.update(|state| state.fault.take().is_some() || state.strikes > 0) {
            self.counter += u64::from(self.counter.is_multiple_of(3));
            self.crash().await;
            self.survive(&Step::Check).await;
        }
        self.lose_pins();
        for place in 0..self.regions.len() {
            let region = self.handle(place).unwrap();
            region.flush().await.unwrap();
            region.compact(None, true);
        }
        self.survive(&Step::Wait { millis: 2 * GRACE.as_millis() as u64 }).await;
        let files: u32 = (0..self.regions.len()).map(|place| self.handle(place).unwrap().load().files).sum();
        let mut paths = self.rig.files.paths("/data/");
        paths.retain(|path| !path.ends_with("/.regioninfo") && !path.contains("/.tabledesc/"));
        assert_eq!(paths.len(), files as usize + self.regions.len(), "one manifest each");
        assert_eq!(self.scan(raw_scan()).await.unwrap(), self.model.cells());
    }
}

impl Placed {
    fn new(info: RegionInfo, parents: Vec<RegionInfo>) -> Self {
        Self { info, parents, dead_logs: Vec::new(), open_at: None }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_read_point_shows_its_own_writes_whatever_becomes_of_the_files(seed: u64, steps in vec(step(), 1..150)) {
        Sim::run(seed, async |sim| {
            let mut world = World::new(Rig::new(sim.env(), &SETTINGS)).await;
            for step in &steps {
                world.survive(step).await;
            }
            world.check_that_nothing_is_left_over().await;
        });
    }
}
