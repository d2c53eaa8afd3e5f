//! Restarts an actor that stops or panics. actix's own `Supervisor` catches no panic and reuses the broken value.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use actix::{Actor, Addr, AsyncContext, Context};
use futures::FutureExt;

use crate::env::scope::describe_panic;
use crate::{Backoff, Env, Task, Watched};

const RESTARTS: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(3));
/// An actor that lived this long was sound, so its successor starts with the first pause again.
const SOUND_AFTER: Duration = Duration::from_secs(10);

/// An actor under supervision. Dropping this leaves it running.
pub struct Supervised<A: Actor> {
    current: Watched<Option<Addr<A>>>,
    supervisor: Task<()>,
}

impl<A: Actor> Supervised<A> {
    /// The running incarnation; during a pause, the next one.
    pub async fn address(&self) -> Addr<A> {
        self.current.wait_for(Option::clone).await
    }

    /// Ends the actor for good.
    pub fn stop(&self) {
        self.supervisor.abort();
    }
}

impl Env {
    /// Runs a fresh value from `build` each time the last one has stopped or panicked, after a [`Backoff`] from 50 ms
    /// to 3 s. The futures, timers and mailbox of an incarnation are dropped with it.
    pub fn supervise<A: Actor<Context = Context<A>>>(
        &self,
        name: &str,
        mut build: impl FnMut(&mut Context<A>) -> A + Send + 'static,
    ) -> Supervised<A> {
        let restarts =
            self.metrics().with_label("actor", name).counter("actor_restarts", "Restarts of a supervised actor");
        let current = Watched::new(None);
        let (env, name, published) = (self.clone(), name.to_owned(), current.clone());
        let supervisor = self.spawn_home(move || async move {
            let mut backoff = RESTARTS;
            loop {
                let began = env.now();
                let incarnation = async {
                    let _running = env.metrics().running_actor(&name);
                    let mut context = Context::new();
                    published.set(Some(context.address()));
                    let actor = build(&mut context);
                    let life = context.into_future(actor);
                    match env.own_faults() {
                        Some(faults) => {
                            tokio::select! { biased; () = faults.panic_on_demand(&name) => {}, () = life => {} }
                        }
                        None => life.await,
                    }
                };
                if let Err(panic) = AssertUnwindSafe(incarnation).catch_unwind().await {
                    log::error!("{name} will restart after a {}", describe_panic(&*panic));
                }
                published.set(None);
                if env.now() - began >= SOUND_AFTER {
                    backoff.reset();
                }
                backoff.wait(&env).await;
                restarts.inc();
            }
        });
        Supervised { current, supervisor }
    }
}

#[cfg(test)]
mod tests {
    use actix::{ActorContext, Handler, Message};

    use super::*;
    use crate::sim::Sim;

    struct Fragile;

    impl Actor for Fragile {
        type Context = Context<Self>;
    }

    enum End {
        Stop,
        Panic,
    }

    impl Message for End {
        type Result = ();
    }

    impl Handler<End> for Fragile {
        type Result = ();

        fn handle(&mut self, end: End, context: &mut Context<Self>) {
            match end {
                End::Stop => context.stop(),
                End::Panic => panic!("on purpose"),
            }
        }
    }

    #[test]
    fn pauses_double_to_a_cap_and_start_over_after_a_sound_run() {
        // The same seed gives the same jitter. Timers round up to a millisecond.
        let expected = Sim::run(1, async |sim| {
            let first = Backoff::new(Duration::from_millis(50), Duration::from_secs(3));
            let millis = |backoff: &mut Backoff| backoff.next_pause(sim.env().random()).as_nanos().div_ceil(1_000_000);
            let mut backoff = first;
            ([(); 8].map(|()| millis(&mut backoff)), millis(&mut { first }))
        });
        Sim::run(1, async |sim| {
            let env = sim.env();
            let supervised = env.supervise("fragile", |_| Fragile);
            let pause_after = async |end| {
                let _ = supervised.address().await.send(end).await;
                let ended = sim.elapsed();
                supervised.address().await;
                (sim.elapsed() - ended).as_millis()
            };
            let mut pauses = Vec::new();
            for round in 0..8 {
                pauses.push(pause_after(if round % 2 == 0 { End::Panic } else { End::Stop }).await);
            }
            assert_eq!(pauses, expected.0);
            env.sleep(SOUND_AFTER).await;
            assert_eq!(pause_after(End::Panic).await, expected.1);
            assert!(env.metrics().render().contains(r#"howdah_actor_restarts_total{actor="fragile"} 9"#));
            assert_eq!(env.failure(), None);
        });
    }

    #[test]
    fn a_panic_of_an_unsupervised_actor_fails_its_role() {
        Sim::run(1, async |sim| {
            let role = sim.env().role("owner");
            role.start_actor(|_| Fragile).do_send(End::Panic);
            assert_eq!(sim.env().failed().await, "owner stopped: panic: on purpose");
            assert!(!role.is_alive() && sim.env().is_alive());
        });
    }
}
