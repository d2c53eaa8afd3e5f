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
use howdah_protocol::hbase::cluster::{Link, Salvage};
use howdah_table_model::{RegionInfo, Schema};

use super::bulk_load::give_back;
use super::contents::{Change, Dropped};
use super::core::Core;
use super::log_needs::LogNeeds;
use super::rewrite::{Cells, Rewrite, Source};
use super::salvage::Losses;
use super::{Shared, opening, region_key};
use crate::clock::Sequence;
use crate::memory::Credit;
use crate::row_clock;
use crate::wal::{Damage, Entry, Record, RegionKey, Replay};

const REGIONS_AT_ONCE: usize = 16;

pub struct Assignment {
    pub info: RegionInfo,
    pub epoch: u64,
    /// See [`crate::replication`].
    pub barrier: u64,
    pub dead_logs: Vec<String>,
    /// The closed regions whose files it starts with, unless it has started.
    pub parents: Vec<RegionInfo>,
    /// The files of the snapshot that it starts with, likewise.
    pub links: Vec<Link>,
    /// A snapshot may have its files.
    pub archives: bool,
    pub stays_closed: bool,
    /// It has been opened before, so it must have a manifest.
    pub started: bool,
    pub salvage: Option<Salvage>,
}

pub struct Recovered {
    pub(super) core: Arc<Core>,
    pub(super) epoch: u64,
    pub(super) barrier: u64,
}

struct Recovering {
    core: Arc<Core>,
    assignment: Assignment,
    /// The first and the last replayed write that no file has.
    unflushed: Option<(Sequence, Sequence)>,
    credit: Credit,
    /// The last write that is in a file or has been replayed.
    reached: Sequence,
    /// Its files will have all that is left of the writes up to here.
    marked_through: Sequence,
    needs: LogNeeds,
    losses: Losses,
    /// The paths of the files that the replay has made.
    written: Vec<String>,
}

/// Gives those of the regions that are to serve. The `unclosed` logs may still grow.
pub async fn recover(
    shared: &Arc<Shared>,
    schema: &Arc<Schema>,
    regions: Vec<Assignment>,
    unclosed: &[String],
) -> io::Result<Vec<Recovered>> {
    let claims = stream::iter(regions).map(|assignment| Recovering::claim(shared, schema, assignment));
    let mut regions: BTreeMap<RegionKey, Recovering> = claims.buffered(REGIONS_AT_ONCE).try_collect().await?;
    if let Err(error) = replay_logs(shared, schema, &mut regions, unclosed).await {
        // The Master tries again every few seconds, and each try would leave its files.
        for Recovering { core, written, .. } in regions.into_values() {
            for path in written {
                let _ = core.directory.discard(&path).await;
            }
        }
        return Err(error);
    }
    // This warns if the stored writes have put the clock ahead of the wall clock.
    shared.clock.is_ahead(shared.env.wall_millis());
    let regions: Vec<_> = regions.into_values().collect();
    let finished = stream::iter(regions).map(Recovering::finish).buffered(REGIONS_AT_ONCE);
    Ok(finished.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

async fn replay_logs(
    shared: &Shared,
    schema: &Schema,
    regions: &mut BTreeMap<RegionKey, Recovering>,
    unclosed: &[String],
) -> io::Result<()> {
    let logs: BTreeSet<_> = regions.values().flat_map(|region| region.assignment.dead_logs.clone()).collect();
    let mut in_memory = 0;
    for log in &logs {
        let mut records = Replay::open(&*shared.files, log).await?;
        observe(shared, records.read_point_bound(), log)?;
        if unclosed.contains(log) {
            // No write is acknowledged without a mark, and the claim has taken away the directory in which the former
            // owner made its marks. So a region without one can never come to need the log.
            let cause = format!("the last log in {log:?} cannot be closed, and its DataNodes may be down");
            let mut needy = regions.values_mut().filter(|region| region.reads(log) && region.needs.may_need_any());
            needy.try_for_each(|region| region.losses.accept(&io::Error::other(cause.clone()), "its writes"))?;
            continue;
        }
        let (present, mut last_gap) = (records.remaining().to_vec(), None);
        // Any amount of old files may have been kept for a peer. The newest are read even without a mark, since a write
        // there that was never acknowledged is shipped too.
        let newest = present.get(present.len().saturating_sub(shared.tuning.max_log_files.max(2))).map(|it| it.number);
        let marked = regions.values().filter(|region| region.reads(log)).filter_map(|region| region.needs.first_file());
        records.skip_to(marked.chain(newest).min().unwrap_or(0));
        while let Some((file, entry)) = records.next().await {
            let record = match entry {
                Entry::Record(record) => record,
                Entry::Damage(damage) => {
                    regions.values_mut().filter(|it| it.reads(log)).try_for_each(|it| it.note_damage(file, &damage))?;
                    last_gap = damage.region.is_none().then_some((file, damage)).or(last_gap);
                    continue;
                }
            };
            let Some(region) = regions.get_mut(&record.region) else { continue };
            if !region.reads(log) || record.sequence <= region.reached {
                continue;
            }
            if region.needs.found(file, record.sequence)
                && let Some((_, gap)) = last_gap.as_ref().filter(|(damaged, _)| *damaged == file)
            {
                region.note_damage(file, gap)?;
            }
            in_memory += region.replay(&record)?;
            region.core.nonces.make_room().await?;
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
        for region in regions.values_mut().filter(|region| region.reads(log)) {
            for (write, cause) in region.needs.unmet(log, &present) {
                let cost = format!("the region's writes in it, from about the timestamp {}", write.timestamp());
                region.losses.accept(&cause, &cost)?;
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
        let mut losses = Losses::new(&assignment.info, assignment.salvage.as_ref());
        let (directory, manifest) = opening::claim(shared, schema, &assignment, &mut losses).await?;
        let (marks, reached) = (directory.former_marks().await?, Sequence(manifest.flushed_through));
        let contents = opening::open_files(shared, &directory, schema, &manifest, &mut losses).await?;
        let files = contents.stores().0.values().flat_map(|store| &store.files);
        observe(shared, files.map(|file| file.newest).fold(Sequence(manifest.clock), Sequence::max), &directory)?;
        let needs = if manifest.closed {
            assignment.dead_logs.clear();
            LogNeeds::default()
        } else if manifest.log.is_empty() {
            LogNeeds::unknown()
        } else {
            // The log is looked for even if the Master does not know of it, so that the marks can tell.
            let log = assignment.dead_logs.iter().find(|path| is_log(path, &manifest.log)).cloned();
            let unknown = || format!("{}/WALs/{}-dead", shared.root.trim_end_matches('/'), manifest.log);
            assignment.dead_logs = vec![log.unwrap_or_else(unknown)];
            LogNeeds::of(marks.into_iter().filter(|mark| mark.sequence > reached))
        };
        let marked_through = needs.last_marked();
        observe(shared, marked_through, &directory)?;
        let core = Arc::new(Core::new(shared.clone(), assignment.info.clone(), schema.clone(), directory, contents));
        for nonces in &manifest.nonces {
            let malformed = |error| io::Error::other(format!("the manifest of {} is bad: {error}", core.directory));
            core.nonces.restore(nonces).map_err(malformed)?;
        }
        let (key, credit, written) = (region_key(&core.info), shared.memory.take(0), Vec::new());
        Ok((key, Self { core, assignment, unflushed: None, credit, reached, marked_through, needs, losses, written }))
    }

    fn reads(&self, log: &String) -> bool {
        self.assignment.dead_logs.contains(log)
    }

    fn note_damage(&mut self, file: u64, damage: &Damage) -> io::Result<()> {
        if !self.needs.is_hit(&region_key(&self.core.info), file, damage) {
            return Ok(());
        }
        let writes =
            if damage.region.is_some() { "one write" } else { "any writes from there to the next sound record" };
        let since = self.reached.max(self.core.read(|state| state.contents().born())).timestamp();
        self.losses.accept(&damage.cause, &format!("{writes}, made at the timestamp {since} or later"))
    }

    /// Gives the memory that it takes.
    fn replay(&mut self, Record { sequence, edit, .. }: &Record) -> io::Result<usize> {
        self.reached = *sequence;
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
        let (core, frozen) = (&self.core, self.core.update(|state| state.contents_mut().freeze()));
        let mut kept = Vec::new();
        for (family, memstore) in frozen.frozen_memstores() {
            let rewrite =
                Rewrite { family, source: Source::Memstore(memstore), cells: Cells::All, first, newest: through };
            if let Some(listed) = rewrite.run(core).await?.file {
                self.written.push(listed.file.file.path().to_owned());
                kept.push((family, listed));
            }
        }
        let change = Change::Flush { first, through, kept, dropped: Dropped::Nothing };
        let applied = core.update(|state| state.apply(change, through, core.shared.env.now()));
        applied.expect("a flush that drops nothing needs no history");
        Ok(std::mem::replace(&mut self.credit, core.shared.memory.take(0)).bytes())
    }

    async fn finish(mut self) -> io::Result<Option<Recovered>> {
        self.flush().await?;
        let Self {
            core,
            assignment: Assignment { epoch, barrier, stays_closed, .. },
            reached,
            marked_through,
            losses,
            ..
        } = self;
        // This voids the marks, also those whose writes are lost.
        core.update(|state| state.contents_mut().end_replay(reached.max(marked_through)));
        let is_salvage = losses.is_salvage();
        losses.store(&core.directory).await?;
        let settle = async {
            core.commit(stays_closed).await?;
            // A commit fails once a later owner has fenced this one. Until one has succeeded, these bulk loads could
            // be that owner's, and still under way.
            let unfinished = core.update(|state| state.contents_mut().take_bulk_loads());
            give_back(&*core.shared.files, &unfinished).await?;
            let (stores, described) = (core.stores(), core.directory.describe_family(&core.schema));
            let (tidied, described) =
                tokio::join!(biased; core.directory.tidy(&core.schema, &stores, is_salvage), described);
            tidied.map(|()| described)
        };
        let (settled, described) = tokio::join!(biased; settle, core.directory.describe(&core.info, &core.schema));
        described
            .and(settled?)
            .unwrap_or_else(|error| log::debug!("cannot describe {} for Apache's tools: {error}", core.directory));
        Ok((!stays_closed).then_some(Recovered { core, epoch, barrier }))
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

/// Whether `path` is the log directory of this name, as the Master has fenced it.
fn is_log(path: &str, name: &str) -> bool {
    path.trim_end_matches("-dead").rsplit('/').next() == Some(name)
}
