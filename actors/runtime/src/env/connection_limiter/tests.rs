use super::*;
use crate::sim::Sim;
use crate::{Task, TimedOut};

/// Connections get 8 of them.
const FEW: DescriptorLimit = DescriptorLimit(10);
const HOUR: Duration = Duration::from_secs(3600);

async fn admit(
    limiter: &ConnectionLimiter,
    env: &Env,
    port: u16,
    descriptors: usize,
    limit: DescriptorLimit,
) -> Option<Permit> {
    limiter.admit(env, ([127, 0, 0, 1], port).into(), descriptors, limit).await
}

/// Its task runs once a `period`.
async fn connect(limiter: &ConnectionLimiter, env: &Env, port: u16, period: Duration) -> Option<Task<()>> {
    let (permit, own) = (admit(limiter, env, port, 1, FEW).await?, env.clone());
    Some(env.spawn(permit.run(async move {
        loop {
            own.sleep(period).await;
        }
    })))
}

#[test]
fn a_crowd_of_silent_connections_takes_turns_and_displaces_none_that_beats() {
    Sim::run(1, async |sim| {
        let (limiter, env) = (ConnectionLimiter::default(), sim.env());
        let heartbeats = connect(&limiter, env, 1, Duration::from_secs(3)).await.unwrap();
        env.sleep(Duration::from_secs(7)).await;
        for _ in 0..100 * (FEW.for_connections() - 1) {
            connect(&limiter, env, 1, HOUR).await.unwrap();
        }
        assert_eq!(sim.elapsed().as_secs(), 7 + 24);
        assert_eq!(env.timeout(LEAST_SILENCE, heartbeats).await, Err(TimedOut(LEAST_SILENCE)));
    });
}

#[test]
fn a_busy_port_refuses_its_own_newcomers_and_no_other_ports() {
    Sim::run(1, async |sim| {
        let (limiter, env, period) = (ConnectionLimiter::default(), sim.env(), Duration::from_millis(100));
        let mut busy = Vec::new();
        for _ in 0..FEW.for_connections() {
            busy.push(connect(&limiter, env, 1, period).await.unwrap());
        }
        assert!(connect(&limiter, env, 1, period).await.is_none());
        connect(&limiter, env, 2, period).await.unwrap();
        busy.iter().for_each(Task::abort);
        connect(&limiter, env, 1, period).await.unwrap();
        assert_eq!(sim.elapsed().as_secs(), ADMISSION_TIMEOUT.as_secs());
        assert_eq!(env.metrics().counter("connections_evicted", "").get(), 1);
    });
}

#[test]
fn silent_writers_outlast_any_crowd_and_leave_room_for_those_of_higher_priority() {
    Sim::run(1, async |sim| {
        let (limiter, env, limit) = (ConnectionLimiter::default(), sim.env(), DescriptorLimit(20_000));
        let mut writers = Vec::new();
        for priority in
            [WriterPriority::NewFile, WriterPriority::NewBlock, WriterPriority::Returning, WriterPriority::Server]
        {
            let before = writers.len();
            loop {
                let permit = admit(&limiter, env, 1, 4, limit).await.unwrap();
                let slot = ConnectionSlot(Some(permit.admitted.clone()));
                if let Err(refusal) = slot.has_room_for(priority) {
                    break assert_eq!(refusal, NoDescriptors(20_000));
                }
                slot.pin_for(Duration::MAX);
                slot.needs_only(3);
                writers.push(permit);
            }
            assert!(writers.len() > 5000.max(before + 100), "{} at {priority:?}", writers.len());
        }
        env.sleep(HOUR).await;
        for _ in 0..150 {
            env.spawn(admit(&limiter, env, 1, 4, limit).await.unwrap().run(std::future::pending()));
        }
        assert!(env.metrics().counter("connections_evicted", "").get() > 0);
        assert!(writers.iter().all(|permit| !permit.abort.as_ref().unwrap().handle().is_aborted()));
    });
}
