//! Gets regions ready to serve: fences their former owners, and puts what dead servers logged for them in store files.
//!
//! No log is split. Each is read once for all the regions of one order. A region serves only after this, so at most one
//! of the logs holds writes that its files lack, and those come in the order of their sequence ids. Nothing takes
//! effect before the one commit at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use howdah_table_model::{RegionInfo, Schema};

use super::bulk_load::give_back;
use super::contents::{Change, Contents, Dropped};
use super::core::Core;
use super::manifest::Manifest;
use super::rewrite::{Cells, Rewrite, Source};
use super::{RegionDirectory, Shared, region_key};
use crate::clock::Sequence;
use crate::memory::Credit;
use crate::row_clock;
use crate::store::{RowRange, Store, Stores};
use crate::wal::{Record, RegionKey, Replay};

const REGIONS_AT_ONCE: usize = 16;
const FILES_OPENED_AT_ONCE: usize = 8;

pub struct Assignment {
    pub info: RegionInfo,
    pub epoch: u64,
    pub dead_logs: Vec<String>,
    /// The closed regions whose files it starts with, unless it has started.
    pub parents: Vec<RegionInfo>,
    pub stays_closed: bool,
}

pub struct Recovered {
    pub(super) core: Arc<Core>,
    pub(super) epoch: u64,
}

struct Recovering {
    core: Arc<Core>,
    assignment: Assignment,
    /// The first and the last replayed write that no file has.
    unflushed: Option<(Sequence, Sequence)>,
    credit: Credit,
    flushed_through: Sequence,
    /// The paths of the files that the replay has made.
    written: Vec<String>,
}

/// Gives those of the regions that are to serve.
pub async fn recover(
    shared: &Arc<Shared>,
    schema: &Arc<Schema>,
    regions: Vec<Assignment>,
) -> io::Result<Vec<Recovered>> {
    let claims = stream::iter(regions).map(|assignment| Recovering::claim(shared, schema, assignment));
    let mut regions: BTreeMap<RegionKey, Recovering> = claims.buffered(REGIONS_AT_ONCE).try_collect().await?;
    if let Err(error) = replay_logs(shared, schema, &mut regions).await {
        // The Master tries again every few seconds, and each try would leave its files.
        for Recovering { core, written, .. } in regions.into_values() {
            for path in written {
                let _ = core.directory.discard(&path).await;
            }
        }
        return Err(error);
    }
    let regions: Vec<_> = regions.into_values().collect();
    let finished = stream::iter(regions).map(Recovering::finish).buffered(REGIONS_AT_ONCE);
    Ok(finished.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

async fn replay_logs(
    shared: &Shared,
    schema: &Schema,
    regions: &mut BTreeMap<RegionKey, Recovering>,
) -> io::Result<()> {
    let logs: BTreeSet<_> = regions.values().flat_map(|region| region.assignment.dead_logs.clone()).collect();
    let mut in_memory = 0;
    for log in &logs {
        let mut records = Replay::open(&*shared.files, log).await?;
        observe(shared, records.ceiling(), log)?;
        while let Some(record) = records.next().await? {
            let Some(region) = regions.get_mut(&record.region) else { continue };
            if region.assignment.dead_logs.contains(log) {
                in_memory += region.replay(&record)?;
            }
            if region.credit.bytes() >= shared.flush_bytes(schema) {
                in_memory -= region.flush().await?;
            }
            // Other regions may hold most of the budget, and a share of it keeps the files from being tiny.
            let budget = shared.memory.budget();
            if in_memory > budget / 16
                && shared.memory.used() > budget / 2
                && let Some(largest) = regions.values_mut().max_by_key(|region| region.credit.bytes())
            {
                in_memory -= largest.flush().await?;
            }
        }
    }
    Ok(())
}

impl Recovering {
    async fn claim(
        shared: &Arc<Shared>,
        schema: &Arc<Schema>,
        mut assignment: Assignment,
    ) -> io::Result<(RegionKey, Self)> {
        let (directory, stored) = RegionDirectory::claim(shared, &assignment.info, assignment.epoch).await?;
        let manifest = match stored {
            Some(manifest) => manifest,
            None => first_manifest(shared, &directory, &assignment).await?,
        };
        observe(shared, Sequence(manifest.clock), &directory)?;
        let mut contents = open_files(shared, &directory, schema, &manifest).await?;
        match manifest.closed {
            true => assignment.dead_logs.clear(),
            // Nobody knows which read points were pinned.
            false => contents.eras.keep_all_until(shared.env.now() + shared.tuning.scanner_grace),
        }
        let flushed_through = contents.flushed_through;
        let core = Arc::new(Core::new(shared.clone(), assignment.info.clone(), schema.clone(), directory, contents));
        for nonces in &manifest.nonces {
            let malformed = |error| io::Error::other(format!("the manifest of {} is bad: {error}", core.directory));
            core.nonces.restore(nonces).map_err(malformed)?;
        }
        let (credit, written) = (shared.memory.take(0), Vec::new());
        Ok((region_key(&core.info), Self { core, assignment, unflushed: None, credit, flushed_through, written }))
    }

    /// Gives the memory that it takes.
    fn replay(&mut self, Record { sequence, edit, .. }: &Record) -> io::Result<usize> {
        if *sequence <= self.flushed_through {
            return Ok(0);
        }
        let core = &self.core;
        observe(&core.shared, *sequence, &core.directory)?;
        let malformed = |error| io::Error::other(format!("a logged write to {} is malformed: {error}", core.directory));
        let bytes = core.stores().insert(edit.cells(), *sequence).map_err(malformed)?;
        core.nonces.record(edit, *sequence);
        self.unflushed.get_or_insert((*sequence, *sequence)).1 = *sequence;
        self.credit.grow(bytes);
        Ok(bytes)
    }

    /// Keeps every cell. Gives the memory that it frees.
    async fn flush(&mut self) -> io::Result<usize> {
        let Some((first, through)) = self.unflushed.take() else { return Ok(0) };
        let (core, frozen) = (&self.core, Arc::new(self.core.stores().frozen()));
        let mut kept = Vec::new();
        for (family, memstore) in frozen.frozen_memstores() {
            let rewrite =
                Rewrite { family, source: Source::Memstore(memstore), cells: Cells::All, first, newest: through };
            if let Some(listed) = rewrite.run(core).await?.file {
                self.written.push(listed.file.file.path().to_owned());
                kept.push((family, listed));
            }
        }
        let contents = &mut core.state.lock().contents;
        contents.stores = frozen;
        let change = Change::Flush { first, through, kept, dropped: Dropped::Nothing };
        contents.apply(change, through, core.shared.env.now()).expect("a flush that drops nothing needs no history");
        Ok(std::mem::replace(&mut self.credit, core.shared.memory.take(0)).bytes())
    }

    async fn finish(mut self) -> io::Result<Option<Recovered>> {
        self.flush().await?;
        let Self { core, assignment: Assignment { epoch, stays_closed, .. }, .. } = self;
        core.nonces.inherit();
        core.commit(stays_closed).await?;
        // Only the commit shows that these are no later owner's.
        let unfinished = std::mem::take(&mut core.state.lock().contents.arriving);
        give_back(&*core.shared.files, &unfinished).await?;
        core.directory.tidy(&core.schema, &core.stores()).await?;
        Ok((!stays_closed).then_some(Recovered { core, epoch }))
    }
}

/// Moves the clock past a stored instant. One that no clock gives would overflow the clock of all the server's regions.
fn observe(shared: &Shared, instant: Sequence, place: impl Display) -> io::Result<()> {
    if i64::try_from(instant.0).is_err() {
        return Err(io::Error::other(format!("{place} has the sequence id {}, which no clock gives", instant.0)));
    }
    shared.clock.observe(row_clock::clear_of_all(instant));
    Ok(())
}

async fn first_manifest(shared: &Shared, directory: &RegionDirectory, assignment: &Assignment) -> io::Result<Manifest> {
    directory.check_new().await?;
    let (rows, now) = (RowRange::of_region(&assignment.info), shared.env.now());
    let mut manifests = Vec::new();
    for parent in &assignment.parents {
        manifests.push(directory.manifest_of(parent).await?.lent(parent, &rows));
    }
    let inherited = manifests.into_iter().reduce(|one, other| one.merged(other, now));
    Ok(inherited.unwrap_or_else(|| Manifest::empty(Sequence::first_of(assignment.info.id()), now)))
}

/// Leaves out the families that the schema lacks, and the files that have none of the region's rows or read points.
async fn open_files(
    shared: &Shared,
    directory: &RegionDirectory,
    schema: &Schema,
    manifest: &Manifest,
) -> io::Result<Contents> {
    let mut eras = manifest.eras.at(shared.env.now());
    if manifest.closed {
        eras.expire(shared.env.now());
    }
    let (mut stores, mut borrowed) = (BTreeMap::new(), BTreeMap::new());
    for family in &schema.families {
        let listed = manifest.families.iter().filter(|entry| entry.name == family.name);
        let entries = listed.flat_map(|entry| entry.files.clone()).filter(|file| {
            file.stop_row.as_ref().is_none_or(|stop| file.start_row < *stop)
                && eras.serve_any(&(Sequence(file.seen_from)..Sequence(file.seen_until)))
        });
        let opening = stream::iter(entries.collect::<Vec<_>>()).map(|entry| directory.open(family, entry));
        let files: Vec<_> = opening.buffered(FILES_OPENED_AT_ONCE).try_collect().await?;
        let mut store = Store::default();
        for listed in files.into_iter().filter(|listed| !listed.file.is_empty()) {
            listed.lender.iter().for_each(|lender| *borrowed.entry(lender.clone()).or_default() += 1);
            store.add(listed);
        }
        stores.insert(family.name.clone().into(), store);
    }
    Ok(Contents {
        stores: Arc::new(Stores(stores)),
        eras,
        born: Sequence(manifest.born),
        flushed_through: Sequence(manifest.flushed_through),
        major_compaction_millis: manifest.major_compaction_millis,
        arriving: manifest.arriving.clone(),
        leaving: Vec::new(),
        borrowed,
    })
}
