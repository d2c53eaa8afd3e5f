//! Runs flushes, a few at a time, and chooses who flushes when memory runs short.

use std::collections::VecDeque;
use std::sync::Arc;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, WrapFuture};
use howdah_runtime::{Counter, Env};

use crate::memory::Memory;
use crate::region::{FlushJob, Regions};

/// HBase's `hbase.hstore.flusher.count`.
const MAX_RUNNING: usize = 2;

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
            context.spawn(self.env.spawn(job.run()).into_actor(self).map(|_, flusher, context| {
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
