//! Increments, appends, conditions and cells' own TTLs.

use std::time::Duration;

use bytes::Bytes;
use futures::future::{join, join_all};
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::mutation::{Durability, Kind};
use howdah_protocol::hbase::*;
use howdah_table_model::{CellRefs, filter};

use super::memory_files::SYNC_TIME;
use super::rig::{Rig, Server, class, delete, put, row, run, shown};

fn with_value(kind: Kind, row: &str, value: &[u8]) -> Mutation {
    let mut mutation = Mutation { kind: Some(kind.into()), ..put(row, "f", "") };
    mutation.families[0].values[0].value = Some(Bytes::copy_from_slice(value));
    mutation
}

pub fn increment(row: &str, amount: i64) -> Mutation {
    with_value(Kind::Increment, row, &amount.to_be_bytes())
}

pub fn append(row: &str, value: &str) -> Mutation {
    with_value(Kind::Append, row, value.as_bytes())
}

fn with_attribute(name: &str, value: &[u8], mutation: Mutation) -> Mutation {
    Mutation { attributes: vec![NamedBytes { name: name.into(), value: Some(value.to_vec().into()) }], ..mutation }
}

fn at(timestamp: u64, mut mutation: Mutation) -> Mutation {
    mutation.families[0].values[0].timestamp = Some(timestamp);
    mutation
}

/// `operand operator f:q`.
pub fn condition(row: &'static str, operand: &str, operator: CompareOperator) -> Condition {
    let length = operand.len() as u8;
    let arguments = [&[0x0A, length + 2, 0x0A, length], operand.as_bytes()].concat();
    let class = "org.apache.hadoop.hbase.filter.BinaryComparator".into();
    Condition {
        row: row.into(),
        family: Some("f".into()),
        qualifier: Some("q".into()),
        operator: Some(operator.into()),
        comparator: Some(Comparator { class, arguments: Some(arguments.into()) }),
        ..Default::default()
    }
}

/// Whether it was processed, and the timestamp and value of each cell that came back.
pub type Answer = (bool, Vec<(i64, Vec<u8>)>);

pub async fn send(
    rig: &Rig,
    server: &Server,
    condition: Option<Condition>,
    mutation: Mutation,
) -> Result<Answer, RemoteError> {
    let request = MutateRequest { region: rig.region.specifier(), mutation, condition, nonce_group: Some(7) };
    let reply = server.call(WithCells::from(request)).await?;
    let cells = CellRefs(&reply.cells).map(Result::unwrap).map(|cell| (cell.key.timestamp, cell.value.to_vec()));
    Ok((reply.message.processed(), cells.collect()))
}

/// The value that an increment gives.
pub async fn count(rig: &Rig, server: &Server, mutation: Mutation) -> i64 {
    i64::from_be_bytes(send(rig, server, None, mutation).await.unwrap().1.remove(0).1.try_into().unwrap())
}

pub fn part(rig: &Rig, atomic: bool, mutations: impl IntoIterator<Item = Mutation>) -> RegionAction {
    let actions = mutations.into_iter().map(|it| Action { mutation: Some(it), ..Default::default() }).collect();
    RegionAction { region: rig.region.specifier(), atomic: Some(atomic), actions, condition: None }
}

/// For each action: the values that came back inline, or the cause of its failure.
pub fn outcomes(part: &RegionActionResult) -> Vec<String> {
    let outcome = |action: &ActionResult| match (&action.result, &action.exception) {
        (Some(result), None) => result.cells.iter().map(|cell| format!("{};", cell.value().escape_ascii())).collect(),
        (_, exception) => RemoteError::from(exception.clone().unwrap()).message,
    };
    part.results.iter().map(outcome).collect()
}

fn syncs(rig: &Rig) -> usize {
    rig.files.state.read(|state| state.syncs)
}

#[test]
fn an_increment_starts_at_zero_wraps_round_and_needs_a_long() {
    run(&[], async |rig, server| {
        assert_eq!(count(&rig, &server, increment("a", i64::MAX)).await, i64::MAX);
        server.flush().await.unwrap();
        assert_eq!(count(&rig, &server, increment("a", 1)).await, i64::MIN);
        server.put(&["b"], "text").await;
        let error = server.mutate(increment("b", 1)).await.unwrap_err();
        assert_eq!(error, exception::refusal("the value of b/f:q is not a long: it has 4 bytes"));
    });
}

#[test]
fn an_append_is_stamped_after_the_cell_that_it_finds_in_its_time_range() {
    run(&[], async |rig, server| {
        let future = rig.env.wall_millis() + 60_000;
        let send = async |mutation| send(&rig, &server, None, mutation).await.unwrap().1;
        assert_eq!(send(at(future, append("a", "1"))).await, [(future as i64, b"1".into())]);
        assert_eq!(send(at(5, append("a", "2"))).await, [(future as i64 + 1, b"12".into())]);
        let time_range = Some(TimeRange { from: None, to: Some(future) });
        assert_eq!(send(Mutation { time_range, ..at(5, append("a", "3")) }).await, [(5, b"3".into())]);
        assert_eq!(send(with_attribute("_rr_", &[0], append("a", "4"))).await, []);
        assert_eq!(server.everything().await, ["a=124"]);
    });
}

#[test]
fn an_append_may_not_grow_a_cell_past_the_limit() {
    run(&[("hbase.server.keyvalue.maxsize", "1k")], async |_, server| {
        let half = || server.mutate(append("a", &"v".repeat(600)));
        half().await.unwrap();
        assert!(half().await.unwrap_err().message.contains("over the limit of 1024"));
    });
}

#[test]
fn a_cells_ttl_outlives_a_crash_and_an_append_carries_it_over_or_replaces_it() {
    run(&[], async |rig, server| {
        let lasting = |seconds: i64, mutation| with_attribute("_ttl", &(seconds * 1000).to_be_bytes(), mutation);
        for key in ["a", "b", "c"] {
            server.mutate(lasting(100, put(key, "f", "1"))).await.unwrap();
        }
        let server = rig.replace(server, 2).await;
        rig.env.sleep(Duration::from_secs(50)).await;
        server.mutate(append("b", "2")).await.unwrap();
        server.mutate(lasting(300, append("c", "2"))).await.unwrap();
        for expected in [&["b=12", "c=12"][..], &["c=12"]] {
            rig.env.sleep(Duration::from_secs(60)).await;
            assert_eq!(server.everything().await, expected);
        }
    });
}

#[test]
fn the_increments_of_one_counter_share_their_syncs_and_each_gets_its_own_number() {
    run(&[], async |rig, server| {
        let mut counts = join_all((0..100).map(|_| count(&rig, &server, increment("a", 1)))).await;
        counts.sort();
        assert_eq!(counts, Vec::from_iter(1..=100));
        assert!(syncs(&rig) <= 3, "{}", syncs(&rig));
    });
}

#[test]
fn a_put_or_delete_takes_effect_on_a_counter_that_has_outrun_the_clock() {
    run(&[], async |rig, server| {
        let unlogged = |mutation| Mutation { durability: Some(Durability::SkipWal.into()), ..mutation };
        for (reset, expected) in [(with_value(Kind::Put, "a", &7_i64.to_be_bytes()), 8), (delete("a"), 1)] {
            join_all((0..100).map(|_| count(&rig, &server, unlogged(increment("a", 1))))).await;
            server.mutate(unlogged(reset)).await.unwrap();
            assert_eq!(count(&rig, &server, unlogged(increment("a", 1))).await, expected);
        }
    });
}

#[test]
fn a_condition_compares_its_operand_with_the_stored_value() {
    use CompareOperator::*;
    run(&[], async |rig, server| {
        server.put(&["five"], "5").await;
        server.put(&["empty"], "").await;
        let cases: [(_, _, &[_]); 7] = [
            ("five", "4", &[Less, LessOrEqual, NotEqual]),
            ("five", "5", &[LessOrEqual, Equal, GreaterOrEqual]),
            ("five", "6", &[NotEqual, GreaterOrEqual, Greater]),
            ("five", "", &[NotEqual]),
            ("empty", "", &[Less, LessOrEqual, Equal, GreaterOrEqual, Greater]),
            ("absent", "", &[Less, LessOrEqual, Equal, GreaterOrEqual, Greater]),
            ("absent", "5", &[]),
        ];
        for (key, operand, holding) in cases {
            for operator in [Less, LessOrEqual, Equal, NotEqual, GreaterOrEqual, Greater] {
                let (condition, value) = (condition(key, operand, operator), format!("{operand}{operator:?}"));
                let (processed, _) = send(&rig, &server, Some(condition), put(key, "g", &value)).await.unwrap();
                let written = server.get(row(key)).await.unwrap().contains(&format!("{key}={value}"));
                assert_eq!([processed, written], [holding.contains(&operator); 2], "{key} {value}");
            }
        }
    });
}

#[test]
fn a_filter_holds_if_it_passes_a_cell_and_the_put_is_not_hidden_by_that_cell() {
    run(&[], async |rig, server| {
        server.mutate(at(rig.env.wall_millis() + 60_000, put("a", "f", "old"))).await.unwrap();
        let filter = Some(filter::parse(b"ValueFilter(=, 'binary:old')").unwrap());
        let is_old = Condition { row: "a".into(), filter, ..Default::default() };
        for expected in [true, false] {
            let answer = send(&rig, &server, Some(is_old.clone()), put("a", "f", "new")).await.unwrap();
            assert_eq!((answer.0, server.everything().await), (expected, vec!["a=new".into()]));
        }
        assert_eq!(class(send(&rig, &server, Some(is_old), put("b", "f", "")).await), "DoNotRetryIOException");
    });
}

#[test]
fn of_many_who_claim_a_row_one_wins_and_nobody_hears_before_that_is_logged() {
    run(&[], async |rig, server| {
        let start = rig.env.now();
        let claim = async |number: u32| {
            let is_free = condition("a", "", CompareOperator::Equal);
            let (won, _) = send(&rig, &server, Some(is_free), put("a", "f", &number.to_string())).await.unwrap();
            assert!(rig.env.now() >= start + SYNC_TIME);
            won.then(|| format!("a={number}"))
        };
        let winners: Vec<_> = join_all((0..20).map(claim)).await.into_iter().flatten().collect();
        assert_eq!((winners.len(), &winners), (1, &server.everything().await));
    });
}

#[test]
fn a_put_cannot_come_between_a_read_of_its_row_and_the_write_that_follows() {
    run(&[], async |rig, server| {
        server.put(&["a"], "old").await;
        server.flush().await.unwrap();
        rig.files.state.update(|state| state.stalled_reads = true);
        let meanwhile = async {
            rig.env.sleep(Duration::from_secs(1)).await;
            server.put(&["b"], "other row").await;
            let unstall = async {
                rig.env.sleep(Duration::from_secs(1)).await;
                rig.files.state.update(|state| state.stalled_reads = false);
            };
            join(server.put(&["a"], "put"), unstall).await
        };
        let (answer, _) = join(send(&rig, &server, None, append("a", "er")), meanwhile).await;
        assert_eq!(answer.unwrap().1[0].1, b"older");
        assert_eq!(server.everything().await, ["a=put", "b=other row"]);
    });
}

#[test]
fn a_multi_runs_its_actions_in_order_and_fails_only_those_that_are_wrong() {
    run(&[], async |rig, server| {
        let mutations = [put("a", "f", "1"), append("a", "2"), increment("a", 1), append("a", "3"), put("b", "f", "")];
        let mut part = part(&rig, false, mutations);
        part.actions.push(Action { get: Some(row("a")), ..Default::default() });
        let coprocessor_call =
            Some(CoprocessorCall { service: "Mine".into(), method: "run".into(), ..Default::default() });
        part.actions.push(Action { coprocessor_call, ..Default::default() });
        let reply = server.call(WithCells::from(MultiRequest { regions: vec![part], ..Default::default() })).await;
        let (reply, not_long) = (reply.unwrap(), "the value of a/f:q is not a long: it has 2 bytes");
        let no_coprocessor = "Howdah does not serve run of the coprocessor \"Mine\"";
        assert_eq!(outcomes(&reply.message.regions[0]), ["", "12;", not_long, "123;", "", "", no_coprocessor]);
        assert_eq!((shown(&reply.cells), reply.message.regions[0].processed), (vec!["a=123".into()], None));
        let call = CoprocessorCall { service: "Mine".into(), method: "run".into(), ..Default::default() };
        assert_eq!(
            server.call(CoprocessorRequest { region: rig.region.specifier(), call }).await.unwrap_err().message,
            no_coprocessor
        );
    });
}

#[test]
fn row_mutations_read_what_the_earlier_ones_leave_and_give_their_cells_together() {
    run(&[], async |rig, server| {
        server.put(&["a"], "1").await;
        let mut in_g = append("a", "x");
        in_g.families[0].family = "g".into();
        let mutations = || part(&rig, true, [put("a", "f", "1"), append("a", "2"), in_g.clone()]);
        let is = |value| Some(condition("a", value, CompareOperator::Equal));
        let cases = [
            (RegionAction { condition: is("0"), ..mutations() }, None, false, ""),
            (RegionAction { condition: is("1"), ..mutations() }, None, true, "12;x;"),
            // As clients before 2.4 ask.
            (mutations(), is("1"), false, ""),
            (mutations(), is("12"), true, "12;xx;"),
            (mutations(), None, true, "12;xxx;"),
        ];
        for (part, condition, processed, cells) in cases {
            let request = MultiRequest { regions: vec![part], condition, nonce_group: None };
            let reply = server.call(WithCells::from(request)).await.unwrap().message;
            assert_eq!([reply.processed, reply.regions[0].processed], [Some(processed); 2]);
            assert_eq!(outcomes(&reply.regions[0]), [cells, "", ""]);
        }
    });
}
