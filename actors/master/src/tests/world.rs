//! Stands in for the file system and the RegionServers, and checks the Master's promises at each piece of work.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::{self, Incarnation, OpenRegionsRequest, RegionEpoch, RegionLoad, Report};
use howdah_runtime::wire::CallError;
use howdah_table_model::{RegionInfo, TableName};

use crate::work::{Outcome, Work, WorkError};

/// What outlives a Master.
#[derive(Default)]
pub struct World {
    pub record: Option<Bytes>,
    pub saves: usize,
    pub catalog: cluster::Catalog,
    /// Work that was done, but for saves, catalogs and probes.
    pub done: Vec<String>,
    /// Work gets no answer while its description starts with this.
    pub failing: Option<String>,
    /// No server can open the region that starts at this key.
    pub broken: Option<&'static str>,
    pub replaced: bool,
    /// No dead server's logs can be closed.
    pub unclosable: bool,
    /// Those that send heartbeats, by id.
    pub alive: BTreeMap<String, Incarnation>,
    /// The ids of those that neither do nor refuse connections.
    pub paused: BTreeSet<String>,
    /// By encoded name.
    pub regions: BTreeMap<String, Hosted>,
    /// The middle row of every region.
    pub middle: Option<String>,
    pub file_bytes: u64,
    /// The last order's time to hold, and when that ended.
    pub hold: Option<(Duration, Instant)>,
    closed: BTreeSet<(String, u64)>,
}

pub struct Hosted {
    pub info: RegionInfo,
    pub epoch: u64,
    pub server: Option<Incarnation>,
    /// Its last owner closed it.
    clean: bool,
    pub references: Vec<String>,
}

impl World {
    pub fn perform(&mut self, work: Work, now: Instant) -> Outcome {
        if self.replaced && matches!(work, Work::ConfirmLock) {
            return Err(WorkError::Replaced);
        }
        if self.unclosable && matches!(work, Work::RecoverLeases(_)) {
            return Err(WorkError::Unclosed);
        }
        let (description, addressee) = describe(&work);
        let unanswered = |kind: io::ErrorKind| Err(CallError::Io(kind.into()).into());
        match addressee {
            Some(to) if self.paused.contains(&to.id) => return unanswered(io::ErrorKind::TimedOut),
            Some(to) if self.alive.get(&to.id) != Some(to) => return unanswered(io::ErrorKind::ConnectionRefused),
            _ if self.failing.as_ref().is_some_and(|it| description.starts_with(it)) => {
                return unanswered(io::ErrorKind::Other);
            }
            _ => {}
        }
        match &work {
            Work::Save(save) => (self.record, self.saves) = (Some(save.head.clone()), self.saves + 1),
            Work::Update(_, request) => self.adopt(&request.catalog),
            Work::Open(_, request) => self.open(request, now).map_err(CallError::Remote)?,
            Work::Close(_, request) => request.regions.iter().for_each(|region| self.close(region)),
            Work::Delete(path) => {
                let name = path.rsplit('/').next().unwrap();
                self.regions.remove(name);
                let mut live = self.regions.values().filter(|region| region.server.is_some());
                assert!(live.all(|region| !region.references.iter().any(|it| it == name)), "{path} is in use");
            }
            Work::Fence(path) => {
                let is_fenced = |it: &mut Incarnation| path.ends_with(&format!("/{},{}", it.id, it.start_code));
                self.regions.values_mut().for_each(|region| drop(region.server.take_if(is_fenced)));
            }
            _ => {}
        }
        if !matches!(work, Work::Save(_) | Work::Update(..) | Work::ConfirmLock | Work::ReadBack(_) | Work::Probe(..)) {
            self.done.push(description);
        }
        Ok(self.middle.clone().filter(|_| matches!(work, Work::FindSplitKey(..))).map(Bytes::from))
    }

    pub fn report(&self, server: &Incarnation) -> Report {
        let own = self.regions.iter().filter(|(_, region)| region.server.as_ref() == Some(server));
        let load = |(name, region): (&String, &Hosted)| RegionLoad {
            region: name.clone(),
            epoch: region.epoch,
            file_bytes: self.file_bytes,
            references: region.references.clone(),
            ..Default::default()
        };
        Report { regions: own.map(load).collect() }
    }

    /// Each open region as `start key@server`, by table and key.
    pub fn layout(&self) -> Vec<String> {
        let mut open: Vec<_> = self.regions.values().filter_map(|it| Some((&it.info, it.server.as_ref()?))).collect();
        open.sort_by_key(|(info, _)| (info.table(), info.start_key()));
        open.iter().map(|(info, server)| format!("{}@{}", info.start_key().escape_ascii(), server.id)).collect()
    }

    fn adopt(&mut self, catalog: &cluster::Catalog) {
        for table in &catalog.tables {
            let starts = table.regions.iter().map(|region| region.info.start_key()).chain([&b""[..]]);
            let ends = [&b""[..]].into_iter().chain(table.regions.iter().map(|region| region.info.end_key()));
            assert!(starts.eq(ends), "a row has no region, or two: {table:?}");
        }
        let mut tables = std::mem::take(&mut self.catalog.tables);
        let changed = Vec::from_iter(catalog.tables.iter().map(|table| &table.name).chain(&catalog.removed));
        tables.retain(|table| catalog.since.is_some() && !changed.contains(&&table.name));
        tables.extend(catalog.tables.iter().cloned());
        tables.sort_by_key(|table| TableName::from_wire(&table.name).unwrap());
        self.catalog = cluster::Catalog { tables, ..catalog.clone() };
    }

    fn open(&mut self, request: &OpenRegionsRequest, now: Instant) -> Result<(), RemoteError> {
        let hold = Duration::from_millis(request.hold_millis());
        self.hold = Some((hold, now + hold));
        let named = request.regions.iter().map(|order| (order, RegionInfo::from_wire(&order.info).unwrap()));
        for (order, info) in named.clone() {
            if self.broken.is_some_and(|key| info.start_key() == key) {
                return Err(RemoteError::io("a file is damaged"));
            }
            if self.closed.contains(&(info.encoded_name().into(), order.epoch)) {
                return Err(RemoteError::io("the epoch is over"));
            }
        }
        for (order, info) in named {
            let (name, server) = (info.encoded_name().to_owned(), request.to.server.clone());
            let former = self.regions.get(&name);
            if former.is_some_and(|it| it.server.as_ref() == Some(&server) && it.epoch == order.epoch) {
                continue;
            }
            assert!(former.is_none_or(|it| it.epoch <= order.epoch && (it.clean || !order.replay.is_empty())));
            let overlaps = |other: &RegionInfo| other.contains(info.start_key()) || info.contains(other.start_key());
            let mut rivals = self.regions.values().filter(|it| it.info.table() == info.table() && overlaps(&it.info));
            assert!(rivals.all(|rival| rival.server.is_none()), "two servers have the rows of {info:?}");
            let inherit = |parent| {
                let name = RegionInfo::from_wire(parent).unwrap().encoded_name().to_owned();
                assert!(self.regions[&name].clean, "a parent was not closed");
                self.regions[&name].references.iter().cloned().chain([name])
            };
            let references =
                former.map_or_else(|| order.parents.iter().flat_map(inherit).collect(), |it| it.references.clone());
            let (clean, epoch) = (order.stays_closed(), order.epoch);
            self.regions.insert(name, Hosted { info, epoch, server: (!clean).then_some(server), clean, references });
        }
        Ok(())
    }

    fn close(&mut self, RegionEpoch { info, epoch }: &RegionEpoch) {
        let name = RegionInfo::from_wire(info).unwrap().encoded_name().to_owned();
        if let Some(region) = self.regions.get_mut(&name).filter(|region| region.epoch <= *epoch) {
            region.clean |= region.server.take().is_some();
        }
        self.closed.insert((name, *epoch));
    }
}

/// `open a: x@2+b` opens on `a` the region that starts at `x`, at epoch 2, with the logs of `b`. With `?b` they
/// are not closed. `refresh` is an open that does not serve.
fn describe(work: &Work) -> (String, Option<&Incarnation>) {
    let owner = |path: &str| path.rsplit('/').next().unwrap().split(',').next().unwrap().to_owned();
    let named =
        |info: &howdah_protocol::hbase::RegionInfo, epoch| format!(" {}@{epoch}", info.start_key().escape_ascii());
    let plain = |regions: &[RegionEpoch]| regions.iter().map(|it| named(&it.info, it.epoch)).collect::<String>();
    let (verb, to, rest) = match work {
        Work::Save(_) => return ("save".into(), None),
        Work::ConfirmLock | Work::ReadBack(_) => return ("confirm".into(), None),
        Work::FindSplitKey(..) => return ("find key".into(), None),
        Work::Fence(path) => return (format!("fence {}", owner(path)), None),
        Work::RecoverLeases(path) => return (format!("recover {}", owner(path)), None),
        Work::Delete(path) if path.contains("WALs") => return (format!("delete logs {}", owner(path)), None),
        Work::Delete(_) => return ("delete parent".into(), None),
        Work::DeleteTable(path) => return (format!("delete {path}"), None),
        Work::Archive(_, deletion) => return (format!("archive, {}", describe(deletion).0), None),
        Work::Snapshot(taking) => return (format!("snapshot {}", taking.description.name), None),
        Work::Probe(_, request) => ("probe", &request.to, String::new()),
        Work::Update(_, request) => ("update", &request.to, String::new()),
        Work::Close(_, request) => ("close", &request.to, plain(&request.regions)),
        Work::Flush(_, request) => ("flush", &request.to, plain(&request.regions)),
        Work::Open(_, request) => {
            let words = request.regions.iter().flat_map(|region| {
                let sign = |path| if request.unclosed.contains(path) { '?' } else { '+' };
                let logs = region.replay.iter().map(move |path| format!("{}{}", sign(path), owner(path)));
                [named(&region.info, region.epoch)].into_iter().chain(logs)
            });
            (if request.regions[0].stays_closed() { "refresh" } else { "open" }, &request.to, words.collect())
        }
    };
    (format!("{verb} {}:{rest}", to.server.id), Some(&to.server))
}
