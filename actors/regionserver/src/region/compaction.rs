//! A region's compactions: what is requested, what is due, and the work itself.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use howdah_protocol::hbase::CompactionState;
use howdah_runtime::is_out_of_space;
use parking_lot::Mutex;

use super::RegionHandle;
use super::contents::Change;
use super::core::Core;
use super::messages::Apply;
use super::rewrite::{Cells, Rewrite, Source};
use super::state::State;
use crate::clock::Sequence;
use crate::compactor::{Policy, Reconsider};
use crate::crc32c;
use crate::store::{Extent, ListedFile, Store};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Both lists are by the family's place in the schema.
pub struct Compactions {
    pub policies: Vec<Policy>,
    stores: Mutex<Vec<Progress>>,
    /// The last one failed for want of space.
    pub lack_room: AtomicBool,
}

#[derive(Default)]
struct Progress {
    /// What a user has asked for that has not begun. A minor request ends when the store has been looked at.
    request: Option<Kind>,
    /// Each with the newest cell of its files. Only later files can go into another.
    running: Vec<(Kind, Sequence)>,
    paused_until: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// Every cell of the files has expired, so they are not read.
    Expired,
    Minor,
    Major,
}

/// One that has begun. No other takes its files.
pub struct Compaction {
    region: Arc<RegionHandle>,
    family: usize,
    kind: Kind,
    inputs: Vec<ListedFile>,
    takes_all_files: bool,
    /// A user asked for it, perhaps to free space.
    is_requested: bool,
}

impl Compactions {
    pub fn new(core: &Core) -> Self {
        let families = 0..core.schema.families.len();
        let policies = families.clone().map(|it| core.shared.tuning.compaction.for_family(&core.schema, it)).collect();
        Self { policies, stores: Mutex::new(families.map(|_| Progress::default()).collect()), lack_room: false.into() }
    }

    pub fn state(&self) -> CompactionState {
        let stores = self.stores.lock();
        let kinds = || stores.iter().flat_map(|store| store.running.iter().map(|(kind, _)| *kind).chain(store.request));
        match (kinds().any(|kind| kind < Kind::Major), kinds().any(|kind| kind == Kind::Major)) {
            (false, false) => CompactionState::None,
            (true, false) => CompactionState::Minor,
            (false, true) => CompactionState::Major,
            (true, true) => CompactionState::MajorAndMinor,
        }
    }
}

impl RegionHandle {
    /// Queues a compaction of one family, or of all. As in Apache, nothing happens while compactions are turned off.
    pub fn compact(&self, family: Option<Bytes>, major: bool) {
        let kind = self.may_compact().then_some(if major { Kind::Major } else { Kind::Minor });
        for (progress, candidate) in self.compactions.stores.lock().iter_mut().zip(&self.schema.families) {
            if family.as_ref().is_none_or(|family| *family == candidate.name) {
                progress.request = progress.request.max(kind);
            }
        }
        self.core.shared.compactor.do_send(Reconsider(super::region_key(self.info())));
    }

    pub(super) fn may_compact(&self) -> bool {
        self.schema.compaction_enabled && self.core.shared.compacts.load(Ordering::Relaxed)
    }

    /// In any one store.
    pub fn most_files(&self) -> usize {
        self.core.stores().0.values().map(|store| store.current().count()).max().unwrap_or(0)
    }

    /// The compaction that the region needs, of no more than `max_bytes`.
    pub fn begin_compaction(self: &Arc<Self>, max_bytes: u64) -> Option<Compaction> {
        let mut all = self.compactions.stores.lock();
        if !self.may_compact() {
            all.iter_mut().for_each(|progress| progress.request = None);
            return None;
        }
        let stores = self.core.while_open(|state| state.stores()).ok()?;
        let now = self.core.shared.env.now();
        let mut candidates: Vec<_> = stores.0.values().zip(all.iter_mut()).enumerate().collect();
        candidates.sort_by_key(|(_, (store, _))| std::cmp::Reverse(store.current().count()));
        candidates.retain(|(_, (_, progress))| progress.paused_until.is_none_or(|until| until <= now));
        candidates.into_iter().find_map(|(family, (store, progress))| {
            let files = store.current().count();
            progress.request.take_if(|request| *request == Kind::Minor || files == 0);
            let (kind, inputs) = self.choose(family, store, progress, max_bytes)?;
            let (region, takes_all_files) = (self.clone(), inputs.len() == files);
            let is_requested = progress.request.take_if(|_| kind == Kind::Major).is_some();
            let compaction = Compaction { region, family, kind, inputs, takes_all_files, is_requested };
            progress.running.push((kind, compaction.newest()));
            Some(compaction)
        })
    }

    fn choose(
        &self,
        index: usize,
        store: &Store,
        progress: &Progress,
        max_bytes: u64,
    ) -> Option<(Kind, Vec<ListedFile>)> {
        let (family, policy) = (&self.schema.families[index], &self.compactions.policies[index]);
        let now = self.core.shared.time();
        let taken_through = progress.running.iter().map(|(_, newest)| *newest).max();
        let free: Vec<_> = store.current().filter(|file| Some(file.newest) > taken_through).collect();
        let take = |kind, files: &[&ListedFile]| Some((kind, files.iter().map(|&file| file.clone()).collect()));
        let fits = |files: &[&ListedFile]| files.iter().map(|file| file.bytes).sum::<u64>() <= max_bytes;
        let oldest = free.iter().map(|file| file.seen.start.timestamp()).min()?;

        if let Some(ttl) = family.ttl_seconds.filter(|_| family.min_versions == 0) {
            let expired = expired_files(store, &free, now - i64::from(ttl) * 1000);
            if !expired.is_empty() {
                return take(Kind::Expired, &expired);
            }
        }
        let chance = f64::from(crc32c(self.info().name())) / f64::from(u32::MAX);
        let may_have_kept_markers = |listed: &ListedFile| {
            let kept_from = policy.keeps_markers_from(listed.seen.start.timestamp());
            kept_from.is_some_and(|from| *listed.file.file.time_range().end() >= from)
        };
        let is_settled =
            family.ttl_seconds.is_none() && matches!(free[..], [only] if only.major && !may_have_kept_markers(only));
        let is_due = !is_settled && policy.major_age_millis(chance).is_some_and(|age| now - oldest >= age);
        let whole = match progress.request == Some(Kind::Major) || is_due {
            true => Some(Kind::Major),
            false => free.iter().any(|file| file.is_inherited()).then_some(Kind::Minor),
        };
        let is_crowded = store.current().count() >= policy.blocking_files;
        match whole {
            Some(kind) if taken_through.is_none() && fits(&free) => return take(kind, &free),
            // Minor compactions that overlap in time could put it off for ever.
            Some(_) if !is_crowded && fits(&free) => return None,
            _ => {}
        }
        let sizes: Vec<_> = free.iter().map(|file| file.bytes).collect();
        let run = policy.choose(&sizes, max_bytes, is_crowded)?;
        take(Kind::Minor, &free[run])
    }
}

/// Those of `free` that can go unread. One stays while its markers may hide a put in a file that stays, since that put
/// would show again under a longer TTL.
fn expired_files<'a>(store: &Store, free: &[&'a ListedFile], oldest_unexpired: i64) -> Vec<&'a ListedFile> {
    let latest = |listed: &ListedFile| *listed.file.file.time_range().end();
    let taken = store.current().filter(|listed| !free.iter().any(|it| it.readers.is(&listed.readers)));
    let mut goes_before = taken.map(|listed| listed.file.file.earliest_put()).fold(oldest_unexpired, i64::min);
    let mut expired = free.to_vec();
    expired.sort_by_key(|listed| latest(listed));
    while let Some(stays) = expired.pop_if(|listed| latest(listed) >= goes_before) {
        goes_before = goes_before.min(stays.file.file.earliest_put());
    }
    expired
}

impl Compaction {
    pub fn region(&self) -> crate::wal::RegionKey {
        super::region_key(self.region.info())
    }

    pub fn bytes(&self) -> u64 {
        self.inputs.iter().map(|file| file.bytes).sum()
    }

    pub async fn run(self) {
        let (region, family, running) = (self.region.clone(), self.family, (self.kind, self.newest()));
        let (core, shared) = (&region.core, &region.core.shared);
        let failure = self.rewrite().await.err().filter(|_| core.read(State::is_open));
        let progress = &mut region.compactions.stores.lock()[family];
        progress.running.retain(|other| *other != running);
        let lacks_room = failure.as_ref().is_some_and(is_out_of_space);
        let is_repeat = region.compactions.lack_room.swap(lacks_room, Ordering::Relaxed) && lacks_room;
        if let Some(error) = failure {
            let level = if is_repeat { log::Level::Debug } else { log::Level::Warn };
            log::log!(level, "cannot compact {}: {error}", core.directory);
            progress.paused_until = Some(shared.env.now() + PAUSE_AFTER_FAILURE);
        }
        shared.pressure_eased.set(());
    }

    fn newest(&self) -> Sequence {
        self.inputs.iter().map(|file| file.newest).max().unwrap_or_default()
    }

    async fn rewrite(self) -> io::Result<()> {
        let (core, family, newest) = (&self.region.core, self.family, self.newest());
        // A try would fill the disk for a moment, and so end other people's writes.
        if !self.is_requested && self.kind != Kind::Expired && !core.shared.room.has_room_for(self.bytes()) {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "the disks have no room for the new file"));
        }
        let files: Vec<_> = self.inputs.iter().map(|listed| listed.file.clone()).collect();
        let now = core.shared.time();
        let keeps_markers_from = self.region.compactions.policies[family].keeps_markers_from(now);
        let extent = match files.iter().map(|file| file.file.earliest_put()).min() {
            Some(earliest_put) if self.takes_all_files => Extent::Whole { earliest_put, keeps_markers_from },
            _ => Extent::Part,
        };
        let cells = Cells::Kept(extent, now);
        let output = match self.kind {
            Kind::Expired => None,
            _ => Rewrite { family, source: Source::Files(files), cells, first: newest, newest }.run(core).await?.file,
        };
        let output = output.map(|file| ListedFile { major: self.takes_all_files, ..file });
        let major = self.kind == Kind::Major;
        let change = Change::Compaction { family, inputs: self.inputs, output: output.clone(), major };
        match (self.region.actor.send(Apply(change)).await, output) {
            (Ok(Ok(())), _) => core.commit_until_done(false).await,
            (_, Some(unused)) => core.clone().delete_when_unused(family, unused).await,
            (_, None) => {}
        }
        Ok(())
    }
}
