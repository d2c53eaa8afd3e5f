//! A wall clock that has been two hours fast, and is right again.

use std::time::Duration;

use howdah_protocol::hbase::mutation::Kind;
use howdah_protocol::hbase::{Get, GetRequest, Mutation, Scan, WithCells};
use howdah_runtime::sim::Sim;
use howdah_table_model::CellRefs;

use super::options::option;
use super::rig::{Rig, Server, delete, put, row, shown};

const TWO_HOURS: Duration = Duration::from_secs(7200);

/// The fast clock has stamped a put of `old` and a delete of `gone`.
fn run(story: impl AsyncFnOnce(Rig, Server)) {
    Sim::run(1, async |sim| {
        let rig = Rig::new(sim.env(), &[]);
        sim.set_clock_error(TWO_HOURS.as_millis() as i64);
        let server = rig.start().await.unwrap();
        server.open(1, &[]).await.unwrap();
        server.put(&["old"], "0").await;
        server.mutate(delete("gone")).await.unwrap();
        sim.set_clock_error(0);
        let server = rig.replace(server, 2).await;
        story(rig, server).await;
    });
}

async fn timestamps(server: &Server, rig: &Rig, key: &str) -> Vec<i64> {
    let request = GetRequest { region: rig.region.specifier(), get: Get { max_versions: Some(9), ..row(key) } };
    let cells = server.call(WithCells::from(request)).await.unwrap().cells;
    CellRefs(&cells).map(|cell| cell.unwrap().key.timestamp).collect()
}

#[test]
fn fresh_cells_get_the_wall_clocks_time_and_live_out_their_ttl() {
    run(async |rig, server| {
        let mut sent = Vec::new();
        for value in ["1", "2", "3"] {
            sent.insert(0, rig.env.wall_millis() as i64);
            server.mutate(put("new", "g", value)).await.unwrap();
            rig.env.sleep(Duration::from_millis(500)).await;
        }
        server.flush().await.unwrap();
        server.compact(&rig, true).await;
        let stamps = timestamps(&server, &rig, "new").await;
        assert!(stamps.len() == 3 && stamps.iter().zip(&sent).all(|(it, sent)| it.abs_diff(*sent) < 50), "{stamps:?}");
        assert_eq!(server.everything().await, ["new=3", "old=0"]);
        rig.env.sleep(Duration::from_secs(30)).await;
        assert_eq!((server.everything().await, server.get(row("new")).await.unwrap()), (vec!["old=0".into()], vec![]));
    });
}

#[test]
fn nothing_that_was_stamped_earlier_hides_a_write_before_or_after_the_wall_clock_catches_up() {
    run(async |rig, server| {
        for _ in 0..3 {
            for key in ["gone", "new", "old"] {
                server.put(&[key], "1").await;
                server.mutate(Mutation { kind: Some(Kind::Append.into()), ..put(key, "f", "2") }).await.unwrap();
                assert_eq!(server.get(row(key)).await.unwrap(), [format!("{key}=12")]);
                server.mutate(delete(key)).await.unwrap();
                assert_eq!(server.get(row(key)).await.unwrap(), [""; 0]);
                server.mutate(Mutation { kind: Some(Kind::Append.into()), ..put(key, "f", "3") }).await.unwrap();
                assert_eq!(server.get(row(key)).await.unwrap(), [format!("{key}=3")]);
            }
            rig.env.sleep(TWO_HOURS / 2).await;
        }
    });
}

#[test]
fn a_scan_that_reopens_at_its_read_point_judges_ttl_as_it_first_did() {
    run(async |rig, server| {
        server.mutate(put("new", "g", "1")).await.unwrap();
        let read_point = server.open_scanner(Scan::default(), 1).await.unwrap().message.read_point;
        rig.env.sleep(Duration::from_secs(40)).await;
        let again = server.open_scanner(Scan { read_point, ..Scan::default() }, 9).await.unwrap();
        assert_eq!(shown(&again.cells), ["new=1", "old=0"]);
        assert_eq!(server.everything().await, ["old=0"]);
    });
}

#[test]
fn a_replicated_put_is_stamped_after_a_delete_that_a_peer_has_even_if_a_major_compaction_came_between() {
    Sim::run(1, async |sim| {
        let mut rig = Rig::new(sim.env(), &[]);
        rig.schema.families[0].configuration = vec![option("REPLICATION_SCOPE", "1")];
        sim.set_clock_error(TWO_HOURS.as_millis() as i64);
        let server = rig.start().await.unwrap();
        server.open(1, &[]).await.unwrap();
        let deleted_at = rig.env.wall_millis() as i64;
        server.mutate(delete("gone")).await.unwrap();
        server.flush().await.unwrap();
        server.compact(&rig, true).await;
        sim.set_clock_error(0);
        server.put(&["gone"], "back").await;
        assert!(timestamps(&server, &rig, "gone").await[0] > deleted_at);
    });
}
