use futures::future::{join_all, pending};

use super::*;
use crate::sim::Sim;

const MIB: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

/// The gateways' pool for large claims is of 32 MiB.
fn run(story: impl AsyncFnOnce(&Sim, Env)) {
    Sim::run(1, async |sim| story(&sim, sim.env().with_memory_budget(256 << 20)).await);
}

async fn claim(env: &Env, layer: Layer, bytes: usize) -> Result<Claim, Overload> {
    let claim = env.claim(layer);
    claim.grow_to(bytes).await.map(|()| claim)
}

#[test]
fn requests_that_all_want_more_than_there_is_finish_in_turn_within_the_pool_and_one_overdraft() {
    run(async |_, env| {
        let (total, peak) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let request = async |_| {
            let claim = env.claim(Layer::Gateway);
            for step in 1..=25 {
                claim.grow_to(step * 2 * MIB).await.unwrap();
                peak.fetch_max(total.fetch_add(2, Relaxed) + 2, Relaxed);
                env.sleep(SECOND / 100).await;
            }
            total.fetch_sub(50, Relaxed);
        };
        join_all((0..40).map(request)).await;
        assert!((51..=32 + 50).contains(&peak.load(Relaxed)), "{peak:?}");
    });
}

#[test]
fn a_full_pool_refuses_in_time_and_holds_up_neither_smaller_requests_nor_other_layers() {
    run(async |sim, env| {
        let _full = [claim(&env, Layer::Gateway, 200 * MIB).await, claim(&env, Layer::Gateway, 32 * MIB).await];
        for (layer, bytes) in [(Layer::Gateway, MIB), (Layer::Tables, 200 * MIB), (Layer::Files, 200 * MIB)] {
            claim(&env, layer, bytes).await.unwrap();
        }
        let too_large = Overload::TooLarge { needed: 257 * MIB, limit: 256 * MIB };
        assert_eq!(
            (claim(&env, Layer::Files, 257 * MIB).await.err(), sim.elapsed()),
            (Some(too_large), Duration::ZERO)
        );
        assert_eq!((claim(&env, Layer::Gateway, 2 * MIB).await.err(), sim.elapsed()), (Some(Overload::Busy), MAX_WAIT));
    });
}

#[test]
fn memory_that_was_taken_without_asking_has_to_go_before_the_next_overdraft() {
    run(async |_, env| {
        let reply = env.claim(Layer::Gateway);
        reply.set(100 * MIB);
        assert!(reply.blocks_others());
        assert_eq!(
            env.timeout(SECOND, claim(&env, Layer::Gateway, 100 * MIB)).await.err(),
            Some(crate::TimedOut(SECOND))
        );
        reply.set(0);
        claim(&env, Layer::Gateway, 100 * MIB).await.unwrap();
    });
}

#[test]
fn a_client_that_trickles_is_left_alone_until_another_waits_for_its_memory() {
    run(async |sim, env| {
        let (held, own) = (claim(&env, Layer::Gateway, 100 * MIB).await.unwrap(), env.clone());
        let trickle = env.spawn(async move {
            let mut stall = StallDetector::new(&own);
            while stall.watch(&held, own.sleep(SECOND / 10)).await.is_ok() {
                stall.moved(1000);
            }
        });
        let _ = env.timeout(100 * SECOND, pending::<()>()).await;
        claim(&env, Layer::Gateway, 100 * MIB).await.unwrap();
        trickle.await.unwrap();
        assert!((100..=101).contains(&sim.elapsed().as_secs()));
    });
}

#[test]
fn spare_memory_is_given_while_it_lasts() {
    run(async |_, env| {
        let mut taken: Vec<_> = std::iter::from_fn(|| env.spare_memory(4 * MIB)).collect();
        assert_eq!(taken.len(), 8);
        taken.pop();
        assert!(env.spare_memory(4 * MIB).is_some());
    });
}
