//! The client against a scripted server without snapshots, as Apache's are, for the failures that a real one seldom shows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use howdah_protocol::hbase::get_meta_region_locations_response::Location;
use howdah_protocol::hbase::{self, *};
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::hbase_rpc::Router;
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Placement};
use howdah_table_model::{CellRef, CellType, Key, RegionInfo, encode_cell};
use parking_lot::Mutex;
use prost::Message;

use crate::{Admin, Condition, Connection, ErrorKind, Increment, Options, Put, ResultScanner, Scan, Table, connect_on};

/// `None` is a reply that never comes.
type Scripted<T> = Option<Result<WithCells<T>, RemoteError>>;

struct Script<Q, A> {
    replies: VecDeque<Scripted<A>>,
    requests: Vec<Q>,
}

type Shared<Q, A> = Arc<Mutex<Script<Q, A>>>;

fn script<Q, A>(replies: impl IntoIterator<Item = Scripted<A>>) -> Shared<Q, A> {
    Arc::new(Mutex::new(Script { replies: replies.into_iter().collect(), requests: Vec::new() }))
}

fn play<Q, A>(script: &Shared<Q, A>, request: Q) -> Scripted<A> {
    let mut script = script.lock();
    script.requests.push(request);
    script.replies.pop_front().flatten()
}

async fn deliver<T>(reply: Scripted<T>) -> Result<WithCells<T>, RemoteError> {
    futures::stream::iter(reply).chain(futures::stream::pending()).next().await.unwrap()
}

fn block<'a>(cells: impl IntoIterator<Item = (&'a str, &'a str, &'a str, &'a [u8])>) -> bytes::Bytes {
    let mut block = Vec::new();
    for (row, family, qualifier, value) in cells {
        let [row, family, qualifier] = [row, family, qualifier].map(str::as_bytes);
        encode_cell(
            CellRef { key: Key { row, family, qualifier, timestamp: 1, kind: CellType::Put }, value },
            &mut block,
        );
    }
    block.into()
}

/// An enabled table `t` of one region, whose scans and batches follow the scripts.
async fn table(
    env: &Env,
    scans: &Shared<ScanRequest, ScanResponse>,
    batches: &Shared<MultiRequest, MultiResponse>,
) -> Table {
    let listener = env.listen(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, scans, batches) = (listener.address(), scans.clone(), batches.clone());
    let meta = move |_: Call<GetMetaRegionLocationsRequest>| async move {
        let server = Some(ServerName { host: "127.0.0.1".into(), port: address.port().into(), start_code: 1 });
        Ok(GetMetaRegionLocationsResponse { locations: vec![Location { server, ..Default::default() }] })
    };
    let state = |_: Call<WithCells<GetRequest>>| async {
        let result = Some(RowResult { cell_count: Some(1), ..Default::default() });
        Ok(WithCells::new(GetResponse { result }, block([("t", "table", "state", &[8, 0][..])])))
    };
    let scan = move |call: Call<WithCells<ScanRequest>>| {
        if call.request.message.scanner_id.is_some() && call.request.message.close_scanner() {
            scans.lock().requests.push(call.request.message);
            return deliver(Some(Ok(ScanResponse::default().into())));
        }
        if call.request.message.region != Some(RegionInfo::meta().specifier()) {
            return deliver(play(&scans, call.request.message));
        }
        let region = RegionInfo::new("t".parse().unwrap(), "".into(), "".into(), 1).to_wire();
        let (info, server) = ([&b"PBUF"[..], &region.encode_to_vec()].concat(), address.to_string());
        let cells = block([("t,,1", "info", "regioninfo", &info[..]), ("t,,1", "info", "server", server.as_bytes())]);
        deliver(Some(Ok(WithCells::new(ScanResponse { cells_per_result: vec![2], ..Default::default() }, cells))))
    };
    let router = Router::default().route(meta).route(state).route(scan);
    let router = router.route(move |call: Call<WithCells<MultiRequest>>| deliver(play(&batches, call.request.message)));
    let router = router.route(|_: Call<GetClusterIdRequest>| async { Ok(ClusterIdResponse::default()) });
    router.serve(env, listener, Placement::Home);
    let options = Options::new().user("ada").rpc_timeout(Duration::from_secs(5));
    connect_on(env, &address.to_string(), options).await.unwrap().table("t").unwrap()
}

/// One cell a word, `row:qualifier`, with `+` behind it if its row may go on. A final `.` ends the region.
fn rows(scanner_id: u64, words: &str) -> Scripted<ScanResponse> {
    let cells = words.split([' ', '.']).filter_map(|word| word.split_once(':'));
    let message = ScanResponse {
        scanner_id: Some(scanner_id),
        read_point: Some(scanner_id * 100),
        lease_millis: Some(60_000),
        cells_per_result: cells.clone().map(|_| 1).collect(),
        partial_flags: cells.clone().map(|(_, qualifier)| qualifier.ends_with('+')).collect(),
        more_results_in_region: Some(!words.ends_with('.')),
        heartbeat: Some(words.is_empty()),
        ..Default::default()
    };
    Some(Ok(WithCells::new(message, block(cells.map(|(row, qualifier)| (row, "f", &qualifier[..1], &b""[..]))))))
}

fn fails<T>(class: &'static str) -> Scripted<T> {
    Some(Err(RemoteError::new(class, "as scripted")))
}

/// The rows of a scan as `row:qualifiers`, and the requests that it made.
fn scanned(scan: Scan, replies: impl IntoIterator<Item = Scripted<ScanResponse>>) -> (String, Vec<ScanRequest>) {
    Sim::run(1, async |sim| {
        let scans = script(replies);
        let scanner = table(sim.env(), &scans, &script([])).await.scan(scan).await.unwrap();
        let words = scanner.map_ok(|row| {
            let qualifiers = row.cells().iter().flat_map(|cell| cell.qualifier());
            String::from_utf8(row.key().iter().chain(b":").chain(qualifiers).copied().collect()).unwrap()
        });
        let words: Vec<_> = words.try_collect().await.unwrap();
        sim.env().sleep(Duration::from_secs(1)).await;
        (words.join(" "), std::mem::take(&mut scans.lock().requests))
    })
}

#[test]
fn a_scan_asks_for_caching_rows_in_sequence_and_joins_the_parts_of_a_row_across_heartbeats() {
    let replies = [rows(1, "a:x b:x+"), rows(1, ""), rows(1, "b:y+ c:x+"), rows(1, ".")];
    let (found, requests) = scanned(Scan::new().caching(2), replies);
    assert_eq!(found, "a:x b:xy c:x");
    let sent: Vec<_> = requests.iter().map(|request| (request.number_of_rows(), request.next_call_seq)).collect();
    assert_eq!(sent, [(2, None), (2, Some(0)), (2, Some(1)), (2, Some(2))]);
}

#[test]
fn a_lost_reply_is_asked_for_again_and_then_the_scan_reopens_after_its_last_whole_row_at_its_read_point() {
    let replies = [rows(1, "a:x b:x+"), None, fails(exception::OUT_OF_ORDER_SCANNER_NEXT), rows(2, "b:x+ b:y.")];
    let (found, requests) = scanned(Scan::new(), replies);
    assert_eq!(found, "a:x b:xy");
    assert_eq!(requests[1], requests[2]);
    let reopened = requests[3].scan.as_ref().unwrap();
    assert_eq!((reopened.start_row(), reopened.include_start_row(), reopened.read_point()), (&b"a"[..], false, 100));
    assert_eq!((requests[4].scanner_id, requests[4].close_scanner), (Some(1), Some(true)));
}

#[test]
fn a_read_point_that_no_scanner_holds_is_not_used_again() {
    let (found, requests) = scanned(Scan::new(), [rows(1, "a:x"), fails(exception::UNKNOWN_SCANNER), rows(2, "b:x.")]);
    assert_eq!((&*found, requests[2].scan.as_ref().unwrap().read_point), ("a:x b:x", None));
}

#[test]
fn a_scan_that_has_given_a_part_of_a_row_reopens_at_that_row_and_drops_what_it_gave() {
    let replies = [rows(1, "a:w+ a:x+ a:y+"), fails(exception::UNKNOWN_SCANNER), rows(2, "a:w+ a:x+ a:y+ a:z b:x")];
    let (found, requests) = scanned(Scan::new().batch(2).limit(2), replies);
    assert_eq!(found, "a:wx a:yz b:x");
    let reopened = requests[2].scan.as_ref().unwrap();
    assert_eq!((reopened.start_row(), reopened.include_start_row(), requests[2].limit_of_rows()), (&b"a"[..], true, 2));
}

#[test]
fn a_filter_with_a_memory_is_taken_through_as_many_rows_again_as_it_needs() {
    for (filter, start, again, expected) in [
        ("PageFilter(3)", ("b", false), "c:x d:x", "a:x b:x c:x"),
        ("WHILE RowFilter(!=, 'binary:d')", ("b", true), "b:x c:x.", "a:x b:x c:x"),
        ("PageFilter(3) OR PrefixFilter('z')", ("", true), "a:x b:x c:x z:x.", "a:x b:x c:x z:x"),
    ] {
        let replies = [rows(1, "a:x b:x"), fails(exception::UNKNOWN_SCANNER), rows(2, again)];
        let (found, requests) = scanned(Scan::new().filter(filter.parse().unwrap()), replies);
        let reopened = requests[2].scan.as_ref().unwrap();
        assert_eq!(
            (&*found, reopened.start_row(), reopened.include_start_row()),
            (expected, start.0.as_bytes(), start.1)
        );
    }
}

#[test]
fn a_scan_fetches_one_reply_ahead_and_then_renews_its_lease_until_the_consumer_is_back() {
    Sim::run(1, async |sim| {
        let renewed = || Some(Ok(ScanResponse::default().into()));
        let scans = script([rows(1, "a:x"), rows(1, "b:x"), renewed(), renewed(), renewed(), rows(1, "c:x.")]);
        let scanner = table(sim.env(), &scans, &script([])).await.scan(Scan::new()).await.unwrap();
        sim.env().sleep(Duration::from_secs(70)).await;
        assert_eq!(scanner.try_collect::<Vec<_>>().await.unwrap().len(), 3);
        let sent: Vec<_> = scans.lock().requests[1..].iter().map(|it| (it.next_call_seq(), it.renew())).collect();
        assert_eq!(sent, [(0, false), (1, true), (2, true), (3, true), (4, false)]);
    });
}

#[test]
fn a_scanner_that_could_not_be_renewed_is_not_asked_again() {
    Sim::run(1, async |sim| {
        let scans = script([rows(1, "a:x"), rows(1, "b:x"), fails(exception::UNKNOWN_SCANNER), rows(2, "c:x.")]);
        let scanner = table(sim.env(), &scans, &script([])).await.scan(Scan::new()).await.unwrap();
        sim.env().sleep(Duration::from_secs(70)).await;
        assert_eq!(scanner.try_collect::<Vec<_>>().await.unwrap().len(), 3);
        let sent: Vec<_> = scans.lock().requests.iter().map(|it| (it.scanner_id, it.renew())).collect();
        assert_eq!(sent, [(None, false), (Some(1), false), (Some(1), true), (None, false)]);
    });
}

#[test]
fn a_scan_whose_scanners_are_all_lost_at_once_gives_up_in_time() {
    Sim::run(1, async |sim| {
        let scans = script((0..1000).flat_map(|id| [rows(id, ""), fails(exception::UNKNOWN_SCANNER)]));
        let mut scanner = table(sim.env(), &scans, &script([])).await.scan(Scan::new()).await.unwrap();
        assert_eq!(scanner.next().await.unwrap().unwrap_err().kind(), ErrorKind::Unavailable);
        assert!(sim.elapsed() <= Duration::from_secs(121));
    });
}

#[test]
fn a_scan_that_always_fails_at_the_same_place_gives_up_in_time() {
    for words in ["", "a:y+"] {
        Sim::run(1, async |sim| {
            let round = |id| [rows(id, "a:x+"), rows(id, words), fails(exception::SCANNER_RESET)];
            let scans = script((0..1000).flat_map(round));
            let mut scanner = table(sim.env(), &scans, &script([])).await.scan(Scan::new()).await.unwrap();
            assert_eq!(scanner.next().await.unwrap().unwrap_err().exception(), Some(exception::SCANNER_RESET));
            assert!((119..=121).contains(&sim.elapsed().as_secs()));
        });
    }
}

#[test]
fn a_token_that_is_not_whole_or_not_for_this_table_is_refused_with_the_cause() {
    Sim::run(1, async |sim| {
        let table = table(sim.env(), &script([rows(1, "a:x."), rows(2, "b:x.")]), &script([])).await;
        let token = table.scan(Scan::new().resumable()).await.unwrap().token().unwrap();
        assert!(table.scan(Scan::new()).await.unwrap().token().unwrap_err().to_string().contains("resumable"));
        let refusal = async |table: &Table, token: &str| table.resume(token).await.unwrap_err().to_string();
        for length in "howdah-scan-".len()..token.len() {
            assert!(refusal(&table, &token[..length]).await.contains("damaged"));
        }
        assert!(refusal(&table, &token.replacen("1.", "1.A", 1)).await.contains("damaged"));
        assert!(refusal(&table, &token.replacen("1.", "2.", 1)).await.contains("version 2"));
        let other = Table { name: "u".parse().unwrap(), ..table };
        assert!(refusal(&other, &token).await.contains("for table t, not u"));
    });
}

#[test]
fn a_condition_that_fails_after_a_lost_reply_is_in_doubt_and_each_try_has_the_same_nonce() {
    let not_passed = || {
        let region = RegionActionResult { processed: Some(false), ..Default::default() };
        Some(Ok(MultiResponse { regions: vec![region], processed: None }.into()))
    };
    let batches = script([fails(exception::NOT_SERVING_REGION), not_passed(), None, not_passed()]);
    Sim::run(1, async |sim| {
        let table = table(sim.env(), &script([]), &batches).await;
        let attempt = || table.check_and_mutate(Condition::absent("f", "q"), Increment::new("r").column("f", "q", 1));
        assert!(!attempt().await.unwrap().passed);
        assert_eq!(attempt().await.unwrap_err().kind(), ErrorKind::Unavailable);
    });
    let nonce = |request: &MultiRequest| request.regions[0].actions[0].mutation.as_ref().unwrap().nonce();
    let nonces: Vec<_> = batches.lock().requests.iter().map(nonce).collect();
    assert!(nonces[0] == nonces[1] && nonces[1] != nonces[2] && nonces[2] == nonces[3] && !nonces.contains(&0));
}

#[test]
fn a_write_that_is_refused_after_a_lost_reply_is_in_doubt() {
    let refused = || fails(exception::NO_SUCH_FAMILY);
    let batches = script((0..2).flat_map(|_| [None, refused(), fails(exception::NOT_SERVING_REGION), refused()]));
    Sim::run(1, async |sim| {
        let table = table(sim.env(), &script([]), &batches).await;
        let put = || Put::new("r").column("f", "q", "v");
        for kind in [ErrorKind::Unavailable, ErrorKind::InvalidInput] {
            assert_eq!(table.mutate_row(put().into()).await.unwrap_err().kind(), kind);
        }
        for kind in [ErrorKind::Unavailable, ErrorKind::InvalidInput] {
            assert_eq!(table.put_all([put()]).await.unwrap_err().kind(), kind);
        }
    });
}

#[test]
fn a_scan_stops_at_its_limit_and_closes_its_scanner() {
    let (found, requests) = scanned(Scan::new().limit(3), [rows(1, "a:x b:x"), rows(1, "c:x d:x")]);
    assert_eq!(found, "a:x b:x c:x");
    let sent: Vec<_> = requests.iter().map(|request| (request.limit_of_rows(), request.close_scanner())).collect();
    assert_eq!(sent, [(3, false), (1, false), (0, true)]);
}

#[test]
fn a_scan_that_cannot_reopen_ends_with_one_error() {
    Sim::run(1, async |sim| {
        let scans = script([rows(1, "a:x"), fails(exception::UNKNOWN_SCANNER), fails(exception::DO_NOT_RETRY)]);
        let scanner = table(sim.env(), &scans, &script([])).await.scan(Scan::new()).await.unwrap();
        let items: Vec<_> = scanner.map_ok(drop).map_err(|error| error.to_string()).collect().await;
        assert_eq!(items, [Ok(()), Err("DoNotRetryIOException: as scripted".into())]);
    });
}

#[test]
fn a_batch_repeats_only_the_actions_that_may_yet_succeed() {
    let reply = |results: &[(u32, Option<&'static str>)]| {
        let result = |(index, class): &(u32, Option<&'static str>)| ActionResult {
            index: Some(*index),
            exception: class.map(|class| RemoteError::new(class, "").into()),
            ..Default::default()
        };
        let region = RegionActionResult { results: results.iter().map(result).collect(), ..Default::default() };
        Some(Ok(MultiResponse { regions: vec![region], processed: None }.into()))
    };
    let first = reply(&[(3, Some(exception::REGION_TOO_BUSY)), (0, None), (1, Some(exception::NO_SUCH_FAMILY))]);
    let batches = script([first, fails(exception::SERVER_STOPPED), reply(&[(3, None)])]);
    Sim::run(1, async |sim| {
        let puts = ["a", "b", "", "d"].map(|row| Put::new(row).column("f", "q", "v"));
        let outcomes = table(sim.env(), &script([]), &batches).await.batch(puts).await;
        let kinds: Vec<_> = outcomes.into_iter().map(|outcome| outcome.err().map(|error| error.kind())).collect();
        assert_eq!(kinds, [None, Some(ErrorKind::InvalidInput), Some(ErrorKind::InvalidInput), None]);
    });
    let indexes = |request: &MultiRequest| request.regions[0].actions.iter().map(hbase::Action::index).collect();
    assert_eq!(batches.lock().requests.iter().map(indexes).collect::<Vec<Vec<_>>>(), [vec![0, 1, 3], vec![3], vec![3]]);
}

#[test]
fn a_batch_that_is_never_answered_fails_whole_at_the_operation_timeout() {
    Sim::run(1, async |sim| {
        let table = table(sim.env(), &script([]), &script([])).await;
        let puts = (0..30_000).map(|row| Put::new(row.to_string()).column("f", "q", ""));
        let outcomes = sim.env().spawn(async move { table.batch(puts).await }).await.unwrap();
        assert!(outcomes.iter().all(|outcome| outcome.as_ref().unwrap_err().kind() == ErrorKind::Unavailable));
        assert!((119..=120).contains(&sim.elapsed().as_secs()));
    });
}

#[test]
fn a_silent_registry_does_not_keep_the_next_operation_from_the_others() {
    Sim::run(1, async |sim| {
        let addresses = [true, false].map(|is_silent| {
            let listener = sim.env().listen(([127, 0, 0, 1], 0).into()).unwrap();
            let address = listener.address().to_string();
            let master = move |_: Call<GetActiveMasterRequest>| async move {
                if is_silent {
                    std::future::pending::<()>().await;
                }
                Ok(GetActiveMasterResponse::default())
            };
            let router = Router::default().route(master);
            let router = router.route(|_: Call<GetClusterIdRequest>| async { Ok(ClusterIdResponse::default()) });
            router.serve(sim.env(), listener, Placement::Home);
            address
        });
        let options = Options::new().user("ada").operation_timeout(Duration::from_secs(3));
        let shared = connect_on(sim.env(), &addresses.join(","), options).await.unwrap().0;
        for is_answered in [false, true] {
            let reply = shared.ask_registry(&GetActiveMasterRequest {}, &shared.attempts()).await;
            assert_eq!(reply.is_ok(), is_answered);
        }
    });
}

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Connection, Table, Admin, ResultScanner)>();
};
