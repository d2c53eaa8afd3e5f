//! A region's part in a snapshot.

use std::time::Duration;

use futures::FutureExt;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::SnapshotRegion;
use howdah_protocol::hbase::cluster::*;
use howdah_table_model::{RegionInfo, region_files};

use super::rig::{Rig, Server, class, put, run};

const HOLD: Duration = Duration::from_secs(1);

fn regions(rig: &Rig) -> Vec<RegionEpoch> {
    vec![RegionEpoch { info: rig.region.to_wire(), epoch: 1 }]
}

async fn cut(rig: &Rig, server: &Server) {
    let (to, hold_millis) = (server.addressee(), HOLD.as_millis() as u64);
    server.call(CutRegionsRequest { to, regions: regions(rig), cut: 7, hold_millis }).await.unwrap();
}

async fn capture(rig: &Rig, server: &Server, cut: Option<u64>) -> Result<SnapshotRegion, RemoteError> {
    let request =
        CaptureRegionsRequest { to: server.addressee(), regions: regions(rig), cut, schema: rig.schema.clone() };
    Ok(server.call(request).await?.regions.remove(0))
}

/// What a new region has that starts with the snapshot's files. It takes the place of the rig's.
async fn cloned(rig: &mut Rig, server: Server, snapshot: &SnapshotRegion) -> Vec<String> {
    server.env.kill().await;
    rig.region = RegionInfo::new(rig.region.table().clone(), "".into(), "zz".into(), rig.region.id() + 1);
    let (server, links) = (rig.start().await.unwrap(), region_files(snapshot).unwrap().into_iter().map(|it| it.link));
    let region = open_regions_request::Region {
        info: rig.region.to_wire(),
        epoch: 1,
        links: links.collect(),
        ..Default::default()
    };
    let order = OpenRegionsRequest {
        to: server.addressee(),
        schema: rig.schema.clone(),
        regions: vec![region],
        ..Default::default()
    };
    server.call(order).await.unwrap();
    server.everything().await
}

#[test]
fn a_write_after_the_cut_is_neither_answered_nor_read_before_the_capture_and_is_not_in_it() {
    run(&[], async |mut rig, server| {
        server.put(&["a"], "before").await;
        cut(&rig, &server).await;
        let mut write = server.mutate(put("a", "f", "after")).boxed_local();
        assert!(rig.env.timeout(HOLD / 2, &mut write).await.is_err());
        assert_eq!(server.everything().await, ["a=before"]);
        let snapshot = capture(&rig, &server, Some(7)).await.unwrap();
        write.await.unwrap();

        server.flush().await.unwrap();
        server.compact(&rig, true).await;
        assert_eq!(rig.files.paths("/archive/").len(), 2);
        assert_eq!(cloned(&mut rig, server, &snapshot).await, ["a=before"]);
    });
}

#[test]
fn a_memstore_that_has_writes_from_both_sides_is_flushed_into_two_files() {
    run(&[], async |mut rig, server| {
        server.put(&["a"], "in the flush under way").await;
        rig.files.state.update(|state| state.stalled = Some("/.tmp/1-"));
        server.region().flush_soon();
        rig.env.sleep(HOLD).await;
        let skipping = |row, value| howdah_protocol::hbase::Mutation { durability: Some(1), ..put(row, "f", value) };
        server.mutate(skipping("b", "before")).await.unwrap();
        cut(&rig, &server).await;
        let later = async {
            server.mutate(skipping("b", "after")).await.unwrap();
            server.mutate(skipping("c", "after")).await.unwrap();
            rig.files.state.update(|state| state.stalled = None);
        };
        let (snapshot, ()) = tokio::join!(biased; capture(&rig, &server, Some(7)), later);
        assert_eq!((rig.store_files() + rig.files.paths("/archive/").len()).min(3), 3);
        assert_eq!(cloned(&mut rig, server, &snapshot.unwrap()).await, ["a=in the flush under way", "b=before"]);
    });
}

#[test]
fn a_hold_ends_by_itself_and_the_cut_is_then_void() {
    run(&[], async |rig, server| {
        cut(&rig, &server).await;
        server.put(&["a"], "after").await;
        assert_eq!(class(capture(&rig, &server, Some(7)).await), "IOException");
    });
}

#[test]
fn a_region_without_a_server_is_captured_only_if_it_was_closed() {
    run(&[], async |mut rig, server| {
        server.put(&["a"], "1").await;
        assert_eq!(class(capture(&rig, &server, None).await), "IOException");
        server.close(1).await;
        let snapshot = capture(&rig, &server, None).await.unwrap();
        assert_eq!(cloned(&mut rig, server, &snapshot).await, ["a=1"]);
    });
}
