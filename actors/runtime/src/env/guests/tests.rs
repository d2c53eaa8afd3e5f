use super::*;
use crate::Task;
use crate::sim::Sim;

/// Guests get 8 of them.
const FEW: Limit = Limit(10);
const HOUR: Duration = Duration::from_secs(3600);

async fn admit(guests: &Guests, env: &Env, port: u16, descriptors: usize, limit: Limit) -> Option<Pass> {
    guests.admit(env, ([127, 0, 0, 1], port).into(), descriptors, limit).await
}

/// Its task runs once a `period`.
async fn connect(guests: &Guests, env: &Env, port: u16, period: Duration) -> Option<Task<()>> {
    let (pass, own) = (admit(guests, env, port, 1, FEW).await?, env.clone());
    Some(env.spawn(pass.stay(async move {
        loop {
            own.sleep(period).await;
        }
    })))
}

#[test]
fn a_crowd_of_silent_connections_takes_turns_and_displaces_none_that_beats() {
    Sim::run(1, async |sim| {
        let (guests, env) = (Guests::default(), sim.env());
        let heartbeats = connect(&guests, env, 1, Duration::from_secs(3)).await.unwrap();
        env.sleep(Duration::from_secs(7)).await;
        for _ in 0..100 * (FEW.of_guests() - 1) {
            connect(&guests, env, 1, HOUR).await.unwrap();
        }
        assert_eq!(sim.elapsed().as_secs(), 7 + 24);
        assert!(env.timeout(LEAST_SILENCE, heartbeats).await.is_err());
    });
}

#[test]
fn a_busy_port_refuses_its_own_newcomers_and_no_other_ports() {
    Sim::run(1, async |sim| {
        let (guests, env, period) = (Guests::default(), sim.env(), Duration::from_millis(100));
        let mut busy = Vec::new();
        for _ in 0..FEW.of_guests() {
            busy.push(connect(&guests, env, 1, period).await.unwrap());
        }
        assert!(connect(&guests, env, 1, period).await.is_none());
        connect(&guests, env, 2, period).await.unwrap();
        busy.iter().for_each(Task::abort);
        connect(&guests, env, 1, period).await.unwrap();
        assert_eq!(sim.elapsed().as_secs(), ADMISSION_PATIENCE.as_secs());
        assert_eq!(env.metrics().counter("connections_evicted", "").get(), 1);
    });
}

#[test]
fn silent_writers_outlast_any_crowd_and_leave_room_for_those_with_precedence() {
    Sim::run(1, async |sim| {
        let (guests, env, limit) = (Guests::default(), sim.env(), Limit(20_000));
        let mut writers = Vec::new();
        for precedence in [Precedence::NewFile, Precedence::NewBlock, Precedence::Returning, Precedence::Server] {
            let before = writers.len();
            loop {
                let pass = admit(&guests, env, 1, 4, limit).await.unwrap();
                let seat = Seat(Some(pass.visit.clone()));
                if let Err(refusal) = seat.has_room_for(precedence) {
                    break assert_eq!(refusal, NoDescriptors(20_000));
                }
                seat.keep_for(Duration::MAX);
                seat.needs_only(3);
                writers.push(pass);
            }
            assert!(writers.len() > 5000.max(before + 100), "{} at {precedence:?}", writers.len());
        }
        env.sleep(HOUR).await;
        for _ in 0..150 {
            env.spawn(admit(&guests, env, 1, 4, limit).await.unwrap().stay(std::future::pending()));
        }
        assert!(env.metrics().counter("connections_evicted", "").get() > 0);
        assert!(writers.iter().all(|pass| !pass.abort.as_ref().unwrap().handle().is_aborted()));
    });
}
