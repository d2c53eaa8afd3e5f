use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use howdah_protocol::Call;
use howdah_protocol::hbase::{ScanRequest, ScanResponse, WithCells};

use super::*;
use crate::hbase_rpc::{Client, Router};
use crate::sim::Sim;
use crate::wire::CallError;
use crate::{Env, Open, Placement};

const SECOND: Duration = Duration::from_secs(1);

/// A server that answers each Scan with the number of Scans that it has served.
struct Counter {
    faults: Arc<Faults>,
    env: Env,
    client: Client,
    address: String,
}

impl Counter {
    fn start(sim: &Sim) -> Self {
        let faults = Arc::new(Faults::default());
        let env = sim.env().with_faults(&faults).role("server");
        let (listener, served) = (env.listen(([127, 0, 0, 1], 0).into()).unwrap(), AtomicU64::new(1));
        let address = listener.address().to_string();
        let scan = move |_: Call<WithCells<ScanRequest>>| {
            let scanner_id = Some(served.fetch_add(1, Ordering::Relaxed));
            async move { Ok(WithCells::from(ScanResponse { scanner_id, ..Default::default() })) }
        };
        Router::default().route(scan).serve(&env, listener, Placement::Home);
        Self { faults, env, client: Client::new(sim.env(), "ada"), address }
    }

    async fn call(&self, request: ScanRequest) -> Result<u64, CallError> {
        Ok(self.client.call(&self.address, &WithCells::from(request), 10 * SECOND).await?.message.scanner_id())
    }

    async fn next(&self) -> Result<u64, CallError> {
        self.call(ScanRequest { scanner_id: Some(1), number_of_rows: Some(1), ..Default::default() }).await
    }
}

fn once(stage: Stage, effect: Effect) -> CallRule {
    CallRule { method: "Scan".into(), role: None, stage, effect, skip: 0, count: Some(1), chance: 1.0, seed: 0 }
}

#[test]
fn a_lost_request_does_nothing_and_a_lost_reply_has_done_all() {
    for (stage, served_after) in [(Stage::Request, 1), (Stage::Reply, 2)] {
        for (effect, seconds) in [(Effect::Drop, 10), (Effect::Cut, 0), (Effect::Fail("my.Exception".into()), 0)] {
            Sim::run(1, async |sim| {
                let server = Counter::start(&sim);
                server.faults.add_rule(once(stage, effect.clone())).unwrap();
                let error = server.next().await.unwrap_err();
                let is_named = matches!(error, CallError::Remote(error) if error.is("my.Exception"));
                assert_eq!((is_named, sim.elapsed().as_secs()), (matches!(effect, Effect::Fail(_)), seconds));
                assert_eq!(server.next().await.unwrap(), served_after);
            });
        }
    }
}

#[test]
fn a_delayed_request_is_overtaken_and_a_delayed_reply_is_only_late() {
    for (stage, order) in [(Stage::Request, (2, 1)), (Stage::Reply, (1, 2))] {
        Sim::run(1, async |sim| {
            let server = Counter::start(&sim);
            server.faults.add_rule(once(stage, Effect::Delay(3 * SECOND))).unwrap();
            let later = async {
                sim.env().sleep(SECOND).await;
                server.next().await
            };
            let (first, second) = futures::future::join(server.next(), later).await;
            assert_eq!(((first.unwrap(), second.unwrap()), sim.elapsed().as_secs()), (order, 3));
        });
    }
}

#[test]
fn a_rule_picks_calls_by_part_of_a_method_by_count_and_by_seeded_chance() {
    let failures = |change: fn(CallRule) -> CallRule| {
        Sim::run(1, async |sim| {
            let server = Counter::start(&sim);
            server.faults.add_rule(change(once(Stage::Request, Effect::Fail("E".into())))).unwrap();
            let mut outcomes = vec![server.call(ScanRequest::default()).await];
            for _ in 0..39 {
                outcomes.push(server.next().await);
            }
            let failed: Vec<_> = (0..).zip(outcomes).filter_map(|(n, outcome)| outcome.err().map(|_| n)).collect();
            assert_eq!(server.faults.rules()[0].1, failed.len() as u64);
            failed
        })
    };
    assert_eq!(failures(|rule| CallRule { method: "Scan.next".into(), skip: 2, count: Some(2), ..rule }), [3, 4]);
    assert_eq!(failures(|rule| CallRule { method: "Scan.open".into(), count: None, ..rule }), [0]);
    assert_eq!(failures(|rule| CallRule { role: Some("another".into()), ..rule }), [0; 0]);
    let by_chance = failures(|rule| CallRule { count: None, chance: 0.5, seed: 7, ..rule });
    assert!((10..30).contains(&by_chance.len()));
    assert_eq!(failures(|rule| CallRule { count: None, chance: 0.5, seed: 7, ..rule }), by_chance);
    assert_ne!(failures(|rule| CallRule { count: None, chance: 0.5, seed: 8, ..rule }), by_chance);
}

#[test]
fn a_rule_that_could_never_strike_is_refused() {
    Sim::run(1, async |sim| {
        let (faults, rule) = (Counter::start(&sim).faults, once(Stage::Reply, Effect::Drop));
        let misspelt = faults.add_rule(CallRule { method: "scan".into(), ..rule.clone() });
        assert_eq!(misspelt.unwrap_err().to_string(), r#"no role here serves the method "scan"; is it Scan?"#);
        let no_chance = faults.add_rule(CallRule { chance: f64::NAN, ..rule });
        assert_eq!(no_chance.unwrap_err().to_string(), "a chance is between 0 and 1, not NaN");
    });
}

#[test]
fn a_paused_role_answers_once_it_is_resumed() {
    Sim::run(1, async |sim| {
        let server = Counter::start(&sim);
        server.faults.role("server").pause();
        let resume = async {
            sim.env().sleep(5 * SECOND).await;
            server.faults.clear();
        };
        let (answer, ()) = futures::future::join(server.next(), resume).await;
        assert_eq!((answer.unwrap(), sim.elapsed().as_secs()), (1, 5));
    });
}

#[test]
fn on_a_full_disk_files_are_overwritten_but_neither_made_nor_grown() {
    Sim::run(1, async |sim| {
        let server = Counter::start(&sim);
        let disk = server.env.disk();
        disk.create_dir_all("/d".as_ref()).unwrap();
        let file = disk.open("/d/f".as_ref(), Open::Create).unwrap();
        file.write_all_at(b"ab", 0).unwrap();
        server.faults.role("server").set_disk_full(true);
        file.write_all_at(b"c", 1).unwrap();
        assert_eq!(file.write_all_at(b"cd", 1).unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(disk.open("/d/g".as_ref(), Open::Create).err().unwrap().kind(), ErrorKind::StorageFull);
        assert_eq!(disk.space("/d".as_ref()).unwrap().available, 0);
        server.faults.clear();
        file.write_all_at(b"d", 2).unwrap();
        assert_eq!(disk.read("/d/f".as_ref()).unwrap(), b"acd");
    });
}
