//! Runs compactions in the background, the most crowded region first.
//!
//! It keeps no queue. It asks the regions that have changed what they need, so files are chosen at the
//! last moment. One place is kept for small compactions, which are what lets writers go on.

mod policy;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, WrapFuture};
use howdah_runtime::{Counter, Env};

pub use policy::Policy;

use crate::region::{Compaction, Regions, region_key};
use crate::wal::RegionKey;

const MAX_RUNNING: usize = 2;
/// A compaction of more than this is large.
const SMALL_BYTES: u64 = 512 << 20;
/// For what only time changes: a major compaction falls due, files expire, or a failure is tried again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(10);

/// This region's files, or the wishes for them, have changed.
pub struct Reconsider(pub RegionKey);

pub struct ReconsiderAll;

crate::messages!(Reconsider => (), ReconsiderAll => ());

pub struct Compactor {
    env: Env,
    regions: Regions,
    /// The regions that may need a compaction, each with the files of its most crowded store when that was noted.
    candidates: BTreeMap<RegionKey, usize>,
    running: usize,
    large_is_running: bool,
    compactions: Counter,
}

impl Compactor {
    pub fn start(env: &Env, regions: Regions) -> Addr<Self> {
        let compactions = env.metrics().counter("compactions", "Compactions of store files that have ended");
        let compactor = Self {
            env: env.clone(),
            regions,
            candidates: BTreeMap::new(),
            running: 0,
            large_is_running: false,
            compactions,
        };
        env.start_actor(|_| compactor)
    }

    fn start_jobs(&mut self, context: &mut Context<Self>) {
        while self.running < MAX_RUNNING
            && let Some(job) = self.next_job()
        {
            let (is_large, region) = (job.bytes() > SMALL_BYTES, job.region());
            self.running += 1;
            self.large_is_running |= is_large;
            context.spawn(self.env.spawn(job.run()).into_actor(self).map(move |_, compactor, context| {
                compactor.running -= 1;
                compactor.large_is_running &= !is_large;
                compactor.compactions.inc();
                compactor.note(region);
                compactor.start_jobs(context);
            }));
        }
    }

    fn next_job(&mut self) -> Option<Compaction> {
        let max_bytes = if self.large_is_running { SMALL_BYTES } else { u64::MAX };
        let mut candidates = Vec::from_iter(self.candidates.iter().map(|(key, files)| (Reverse(*files), *key)));
        candidates.sort();
        candidates.into_iter().find_map(|(_, key)| {
            let job = self.regions.get(&key).and_then(|region| region.begin_compaction(max_bytes));
            // It may be waiting for the place of the large one.
            if job.is_some() || self.large_is_running {
                self.note(key);
            } else {
                self.candidates.remove(&key);
            }
            job
        })
    }

    fn note(&mut self, key: RegionKey) {
        match self.regions.get(&key) {
            Some(region) => self.candidates.insert(key, region.most_files()),
            None => self.candidates.remove(&key),
        };
    }

    fn review(&mut self, context: &mut Context<Self>) {
        self.candidates.extend(self.regions.all().iter().map(|it| (region_key(it.info()), it.most_files())));
        self.start_jobs(context);
    }
}

impl Actor for Compactor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(REVIEW_INTERVAL, Self::review);
    }
}

impl Handler<Reconsider> for Compactor {
    type Result = ();

    fn handle(&mut self, Reconsider(region): Reconsider, context: &mut Context<Self>) {
        self.note(region);
        self.start_jobs(context);
    }
}

impl Handler<ReconsiderAll> for Compactor {
    type Result = ();

    fn handle(&mut self, _: ReconsiderAll, context: &mut Context<Self>) {
        self.review(context);
    }
}
