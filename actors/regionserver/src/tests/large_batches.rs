//! Batches that are served in several slices.

use bytes::Bytes;
use howdah_protocol::hbase::mutation::Kind;
use howdah_protocol::hbase::*;
use howdah_table_model::{CellRef, CellType, Key, LATEST_TIMESTAMP, encode_cell};

use super::rig::{Server, class, put, row, run, shown};

/// A little more than one slice.
const MANY: u32 = 33_000;

fn part(region: RegionSpecifier, actions: impl Iterator<Item = Action>) -> RegionAction {
    RegionAction { region, actions: actions.collect(), ..Default::default() }
}

/// As Java sends it, with its cell in the block. The value is the row.
fn put_in(block: &mut Vec<u8>, row: String) -> Action {
    let key = Key::first_on_row(row.as_bytes());
    let key = Key { family: b"f", qualifier: b"q", timestamp: LATEST_TIMESTAMP, kind: CellType::Put, ..key };
    encode_cell(CellRef { key, value: row.as_bytes() }, block);
    let (row, kind) = (Some(row.into()), Some(Kind::Put.into()));
    Action { mutation: Some(Mutation { row, kind, cell_count: Some(1), ..Default::default() }), ..Default::default() }
}

fn get(of: &str) -> Action {
    Action { get: Some(row(of)), ..Default::default() }
}

async fn send(server: &Server, regions: Vec<RegionAction>, block: impl Into<Bytes>) -> WithCells<MultiResponse> {
    server.call(WithCells::new(MultiRequest { regions, ..Default::default() }, block.into())).await.unwrap()
}

#[test]
fn each_action_has_its_own_cells_and_its_own_result_and_a_region_that_is_not_here_has_one_exception() {
    run(&[], async |rig, server| {
        let (mut block, here) = (Vec::new(), rig.region.specifier());
        let elsewhere = RegionSpecifier { value: "elsewhere".into(), ..here.clone() };
        let regions = vec![
            part(elsewhere, (0..MANY).map(|number| put_in(&mut block, format!("x{number}")))),
            part(here.clone(), (0..MANY).map(|number| put_in(&mut block, format!("r{number:05}")))),
            part(here, ["r00000", "r32999"].into_iter().map(get)),
        ];
        let reply = send(&server, regions, block).await;
        let [elsewhere, puts, gets] = &reply.message.regions[..] else { panic!("each part has one result") };
        assert_eq!(elsewhere.exception.as_ref().unwrap().name, exception::NOT_SERVING_REGION);
        assert_eq!((elsewhere.results.len(), gets.results.len()), (0, 2));
        assert!(puts.results.iter().map(|it| (it.index(), it.result.is_some())).eq((0..MANY).map(|it| (it, true))));
        assert_eq!(shown(&reply.cells), ["r00000=r00000", "r32999=r32999"]);
        assert!(server.everything().await.into_iter().eq((0..MANY).map(|it| format!("r{it:05}=r{it:05}"))));
    });
}

#[test]
fn once_the_reply_is_full_the_later_slices_are_to_be_asked_again() {
    run(&[("hbase.server.scanner.max.result.size", "1")], async |rig, server| {
        server.put(&["a"], "1").await;
        let last = Action { mutation: Some(put("a", "f", "2")), ..Default::default() };
        let actions = (0..MANY).map(|_| get("a")).chain([last]);
        let reply = send(&server, vec![part(rig.region.specifier(), actions)], "").await;
        let results = &reply.message.regions[0].results;
        assert!(results.iter().map(ActionResult::index).eq(0..=MANY));
        assert!(results[1..].iter().all(|it| it.exception.as_ref().unwrap().name == exception::MULTI_RESULT_TOO_LARGE));
        assert_eq!([shown(&reply.cells), server.everything().await], [["a=1"]; 2]);
    });
}

#[test]
fn an_atomic_part_is_never_cut() {
    run(&[], async |rig, server| {
        let mut block = Vec::new();
        let misfit = Action { mutation: Some(put("a", "no such family", "")), ..Default::default() };
        let actions = (0..MANY).map(|_| put_in(&mut block, "a".into())).chain([misfit]);
        let atomic = RegionAction { atomic: Some(true), ..part(rig.region.specifier(), actions) };
        let result = send(&server, vec![atomic], block).await.message.regions.remove(0);
        assert_eq!(class(result.exception.map_or(Ok(()), |it| Err(it.into()))), "NoSuchColumnFamilyException");
        assert!(server.everything().await.is_empty());
    });
}
