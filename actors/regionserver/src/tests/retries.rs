//! Writes that are sent again with their nonce.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures::future::join;
use howdah_protocol::hbase::mutation::Durability;
use howdah_protocol::hbase::*;

use super::memory_files::SYNC_TIME;
use super::rig::{Rig, Server, class, put, run};
use super::row_operations::{append, condition, count, increment, outcomes, part, send};

fn once(nonce: u64, mutation: Mutation) -> Mutation {
    Mutation { nonce: Some(nonce), ..mutation }
}

#[test]
fn a_duplicate_waits_for_the_original_and_gets_its_answer() {
    run(&[], async |rig, server| {
        let start = rig.env.now();
        let attempt = async || {
            let answer = send(&rig, &server, None, once(1, increment("a", 5))).await.unwrap();
            assert!(rig.env.now() >= start + SYNC_TIME);
            answer
        };
        let (original, duplicate) = join(attempt(), attempt()).await;
        assert_eq!(count(&rig, &server, once(2, increment("a", 1))).await, 6);
        assert_eq!([&duplicate, &attempt().await], [&original; 2]);
    });
}

#[test]
fn a_nonce_holds_through_replay_a_flush_and_a_move() {
    run(&[], async |rig, server| {
        assert_eq!(count(&rig, &server, once(1, increment("a", 1))).await, 1);
        server.flush().await.unwrap();
        assert_eq!(count(&rig, &server, once(2, increment("a", 1))).await, 2);
        let server = rig.replace(server, 2).await;
        assert_eq!(count(&rig, &server, once(3, increment("a", 1))).await, 3);
        server.close(2).await;
        let server = rig.start().await.unwrap();
        server.open(3, &[]).await.unwrap();
        let server = rig.replace(server, 4).await;
        for nonce in 1..=4 {
            assert_eq!(count(&rig, &server, once(nonce, increment("a", 1))).await, nonce as i64);
        }
    });
}

#[test]
fn a_write_that_was_lost_with_its_server_counts_when_it_is_sent_again() {
    run(&[], async |rig, server| {
        rig.files.state.update(|state| state.broken = Some(".wal"));
        assert_eq!(class(send(&rig, &server, None, once(1, increment("a", 1))).await), "ConnectionClosedException");
        rig.files.state.update(|state| state.broken = None);
        let server = rig.replace(server, 2).await;
        assert_eq!(count(&rig, &server, once(1, increment("a", 1))).await, 1);
        assert_eq!(count(&rig, &server, increment("a", 0)).await, 1);
    });
}

#[test]
fn a_long_answer_is_found_again_at_the_start_of_the_present_value() {
    run(&[], async |rig, server| {
        let attempt = async || send(&rig, &server, None, once(1, append("a", &"v".repeat(1000)))).await.unwrap();
        let original = attempt().await;
        server.mutate(append("a", "more")).await.unwrap();
        assert_eq!(attempt().await, original);
        server.put(&["a"], &"w".repeat(2000)).await;
        assert_eq!(attempt().await.1[0].1, "w".repeat(2000).as_bytes());
    });
}

#[test]
fn a_conditional_write_that_was_done_is_still_done_though_its_condition_no_longer_holds() {
    run(&[], async |rig, server| {
        let is_free = Some(condition("a", "", CompareOperator::Equal));
        let part = part(&rig, true, [once(1, append("a", "1")), put("a", "g", "2")]);
        let regions = vec![RegionAction { condition: is_free, ..part }];
        for _ in 0..2 {
            let request = MultiRequest { regions: regions.clone(), ..Default::default() };
            let reply = server.call(WithCells::from(request)).await.unwrap().message.regions.remove(0);
            assert_eq!((outcomes(&reply), reply.processed), (vec!["1;".into(), String::new()], Some(true)));
        }
    });
}

#[test]
fn a_nonce_is_forgotten_after_half_an_hour_and_a_failed_write_does_not_use_it_up() {
    run(&[], async |rig, server| {
        server.put(&["text"], "1").await;
        assert_eq!(class(send(&rig, &server, None, once(1, increment("text", 1))).await), "DoNotRetryIOException");
        assert_eq!(count(&rig, &server, once(1, increment("a", 1))).await, 1);
        rig.env.sleep(Duration::from_secs(31 * 60)).await;
        assert_eq!(count(&rig, &server, once(2, increment("a", 1))).await, 2);
        assert_eq!(count(&rig, &server, once(1, increment("a", 1))).await, 3);
    });
}

/// Room for about 350 nonces.
const SMALL: (&str, &str) = ("howdah.memory.budget", "1m");

/// Increments one counter once with each nonce. The answers must be the nonces.
async fn count_through(rig: &Rig, server: &Server, nonces: RangeInclusive<u64>, durability: Durability) {
    for nonces in nonces.collect::<Vec<_>>().chunks(100) {
        let mutation =
            |nonce: &u64| Mutation { durability: Some(durability.into()), ..once(*nonce, increment("a", 1)) };
        let regions = vec![part(rig, false, nonces.iter().map(mutation))];
        let request = MultiRequest { regions, nonce_group: Some(7), condition: None };
        let reply = server.call(WithCells::from(request)).await.unwrap().message;
        let expected: Vec<_> = nonces.iter().map(|it| format!("{};", it.to_be_bytes().escape_ascii())).collect();
        assert_eq!(outcomes(&reply.regions[0]), expected);
    }
}

#[test]
fn nonces_that_overflow_their_memory_still_count_once_after_a_crash_and_a_move() {
    run(&[SMALL], async |rig, server| {
        count_through(&rig, &server, 1..=2000, Durability::UseDefault).await;
        server.flush().await.unwrap();
        count_through(&rig, &server, 1..=3000, Durability::UseDefault).await;
        let server = rig.replace(server, 2).await;
        count_through(&rig, &server, 1..=3500, Durability::UseDefault).await;
        server.close(2).await;
        let server = rig.start().await.unwrap();
        server.open(3, &[]).await.unwrap();
        count_through(&rig, &server, 1..=3600, Durability::UseDefault).await;
        assert_eq!(count(&rig, &server, increment("a", 0)).await, 3600);

        assert!(!rig.files.matching("/nonces/").is_empty());
        rig.env.sleep(Duration::from_secs(41 * 60)).await;
        assert!(rig.files.matching("/nonces/").is_empty());
        assert_eq!(count(&rig, &server, once(1, increment("a", 1))).await, 3601);
    });
}

#[test]
fn a_stored_nonce_of_a_write_that_was_lost_does_not_stand_for_that_write() {
    run(&[("howdah.memory.budget", "4m")], async |rig, server| {
        count_through(&rig, &server, 1..=100, Durability::UseDefault).await;
        server.flush().await.unwrap();
        count_through(&rig, &server, 101..=2000, Durability::SkipWal).await;
        // Its manifest names the file of nonces.
        server.compact(&rig, true).await;
        assert_eq!(rig.files.matching("/nonces/").len(), 1);
        let server = rig.replace(server, 2).await;
        assert_eq!(count(&rig, &server, increment("a", 0)).await, 100);
        count_through(&rig, &server, 1..=2000, Durability::UseDefault).await;
        assert_eq!(count(&rig, &server, increment("a", 0)).await, 2000);
    });
}

#[test]
fn a_write_whose_nonce_cannot_be_looked_up_or_stored_is_not_made() {
    run(&[SMALL], async |rig, server| {
        rig.files.state.update(|state| state.broken = Some("/nonces/"));
        let mut made = 0;
        let error = loop {
            match send(&rig, &server, None, once(made + 1, increment("a", 1))).await {
                Ok(_) if made < 1000 => made += 1,
                outcome => break outcome.unwrap_err(),
            }
        };
        assert!(error.message.starts_with("nonces fill their memory, and cannot be stored"), "{error}");
        rig.files.state.update(|state| state.broken = None);
        count_through(&rig, &server, 1..=made + 1, Durability::UseDefault).await;

        server.close(1).await;
        rig.files.matching("/nonces/").iter().for_each(|file| file.lock().truncate(100));
        server.open(2, &[]).await.unwrap();
        let error = send(&rig, &server, None, once(1, increment("a", 1))).await.unwrap_err();
        assert!(error.message.starts_with("it is in doubt") && error.message.contains("/hbase/nonces/"), "{error}");
        assert_eq!(count(&rig, &server, increment("a", 0)).await, made as i64 + 1);
    });
}
