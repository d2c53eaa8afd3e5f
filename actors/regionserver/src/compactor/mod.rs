//! Runs compactions in the background, the most crowded region first.
//!
//! It keeps no queue. Whenever something has changed it asks the regions what they need, so files are chosen at the
//! last moment. One place is kept for small compactions, which are what lets writers go on.

mod policy;

use std::cmp::Reverse;
use std::time::Duration;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, WrapFuture};
use howdah_runtime::{Counter, Env};

pub use policy::Policy;

use crate::region::{Compaction, Regions};

const MAX_RUNNING: usize = 2;
/// A compaction of more than this is large.
const SMALL_BYTES: u64 = 512 << 20;
/// For what only time changes: a major compaction falls due, files expire, or a failure is tried again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(10);

/// Some region's files, or the wishes for them, have changed.
pub struct Reconsider;

crate::messages!(Reconsider => ());

pub struct Compactor {
    env: Env,
    regions: Regions,
    running: usize,
    large_is_running: bool,
    compactions: Counter,
}

impl Compactor {
    pub fn start(env: &Env, regions: Regions) -> Addr<Self> {
        let compactions = env.metrics().counter("compactions", "Compactions of store files that have ended");
        let compactor = Self { env: env.clone(), regions, running: 0, large_is_running: false, compactions };
        env.start_actor(|_| compactor)
    }

    fn start_jobs(&mut self, context: &mut Context<Self>) {
        while self.running < MAX_RUNNING
            && let Some(job) = self.next_job()
        {
            let is_large = job.bytes() > SMALL_BYTES;
            self.running += 1;
            self.large_is_running |= is_large;
            context.spawn(self.env.spawn(job.run()).into_actor(self).map(move |_, compactor, context| {
                compactor.running -= 1;
                compactor.large_is_running &= !is_large;
                compactor.compactions.inc();
                compactor.start_jobs(context);
            }));
        }
    }

    fn next_job(&self) -> Option<Compaction> {
        let max_bytes = if self.large_is_running { SMALL_BYTES } else { u64::MAX };
        let mut regions = self.regions.all();
        regions.sort_by_cached_key(|region| Reverse(region.most_files()));
        regions.iter().find_map(|region| region.begin_compaction(max_bytes))
    }
}

impl Actor for Compactor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(REVIEW_INTERVAL, Self::start_jobs);
    }
}

impl Handler<Reconsider> for Compactor {
    type Result = ();

    fn handle(&mut self, _: Reconsider, context: &mut Context<Self>) {
        self.start_jobs(context);
    }
}
