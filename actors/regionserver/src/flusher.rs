//! Writes frozen memstores to store files, a few at a time, and chooses who flushes when memory runs short.
//!
//! A flush that fails is tried again for as long as it takes: its cells are still in memory and in the log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, WrapFuture};
use howdah_runtime::{Counter, Env};

use crate::clock::Sequence;
use crate::memory::Memory;
use crate::region::{Flushed, Region, RegionDirectory, Regions};
use crate::store::Stores;

/// HBase's `hbase.hstore.flusher.count`.
const MAX_RUNNING: usize = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Answered with [`Flushed`]. A region has one job at a time, which bounds the queue.
pub struct FlushJob {
    pub directory: Arc<RegionDirectory>,
    pub stores: Arc<Stores>,
    pub through: Sequence,
    pub region: Addr<Region>,
}

pub struct MemoryShort;

crate::messages!(FlushJob => (), MemoryShort => ());

pub struct Flusher {
    env: Env,
    regions: Regions,
    memory: Arc<Memory>,
    queue: VecDeque<FlushJob>,
    running: usize,
    flushes: Counter,
}

impl Flusher {
    pub fn start(env: &Env, regions: Regions, memory: Arc<Memory>) -> Addr<Self> {
        let flushes = env.metrics().counter("flushes", "Flushes of a region's memstores to store files");
        let flusher = Self { env: env.clone(), regions, memory, queue: VecDeque::new(), running: 0, flushes };
        env.start_actor(|_| flusher)
    }

    fn start_jobs(&mut self, context: &mut Context<Self>) {
        while self.running < MAX_RUNNING
            && let Some(job) = self.queue.pop_front()
        {
            self.running += 1;
            let task = self.env.spawn_spread(run(self.env.clone(), job));
            context.spawn(task.into_actor(self).map(|_, flusher, context| {
                flusher.running -= 1;
                flusher.flushes.inc();
                flusher.start_jobs(context);
                // One flush may not be enough, and writers that wait for memory do not ask again.
                flusher.relieve_memory();
            }));
        }
    }

    fn relieve_memory(&self) {
        if self.memory.needs_flush()
            && let Some(largest) = self.regions.all().iter().max_by_key(|region| region.active_bytes())
        {
            largest.flush_soon();
        }
    }
}

async fn run(env: Env, FlushJob { directory, stores, through, region }: FlushJob) {
    let mut pause = FIRST_PAUSE;
    loop {
        match directory.flush(&stores, through).await {
            Ok(files) => return region.do_send(Flushed(files)),
            Err(error) => log::warn!("cannot flush {directory}, and will try again in {pause:?}: {error}"),
        }
        env.sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

impl Actor for Flusher {
    type Context = Context<Self>;
}

impl Handler<FlushJob> for Flusher {
    type Result = ();

    fn handle(&mut self, job: FlushJob, context: &mut Context<Self>) {
        self.queue.push_back(job);
        self.start_jobs(context);
    }
}

impl Handler<MemoryShort> for Flusher {
    type Result = ();

    fn handle(&mut self, _: MemoryShort, _: &mut Context<Self>) {
        self.relieve_memory();
    }
}
