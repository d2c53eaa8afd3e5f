//! The mutations of one row take effect in their order, however they are grouped into calls.

use std::collections::BTreeMap;
use std::time::Duration;

use howdah_protocol::hbase::mutation::{DeleteKind, Durability};
use howdah_protocol::hbase::*;

use super::rig::{Rig, Server, delete, put, run};
use super::row_operations::{append, condition, outcomes, part};

fn delete_column(row: &str, versions: DeleteKind) -> Mutation {
    let mut mutation = Mutation { families: put(row, "f", "").families, ..delete(row) };
    mutation.families[0].values[0].delete_kind = Some(versions.into());
    mutation
}

async fn send(server: &Server, part: RegionAction) -> Vec<String> {
    let reply = server.call(WithCells::from(MultiRequest { regions: vec![part], ..Default::default() })).await;
    let region = reply.unwrap().message.regions.remove(0);
    assert_eq!(region.exception, None);
    outcomes(&region)
}

fn replace(rig: &Rig, atomic: bool, value: &str) -> RegionAction {
    part(rig, atomic, [delete("a"), put("a", "f", value)])
}

#[test]
fn a_put_shows_after_a_delete_in_a_batch_in_row_mutations_and_under_a_condition() {
    run(&[], async |rig, server| {
        let condition = Some(condition("a", "2", CompareOperator::Equal));
        let checked = RegionAction { condition, ..replace(&rig, true, "3") };
        for (part, expected) in
            [(replace(&rig, false, "1"), "a=1"), (replace(&rig, true, "2"), "a=2"), (checked, "a=3")]
        {
            server.mutate(put("a", "g", "old")).await.unwrap();
            send(&server, part).await;
            assert_eq!(server.everything().await, [expected]);
        }
        assert_eq!(rig.replace(server, 2).await.everything().await, ["a=3"]);
    });
}

#[test]
fn random_mutations_leave_what_they_would_one_by_one() {
    run(&[], async |rig, server| {
        let (mut random, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::<&str, String>::new());
        for call in 0..600 {
            let (atomic, first_row) = (random.bool(), ["a", "b"][random.usize(..2)]);
            let mut mutations = Vec::new();
            for serial in 0..random.usize(1..7) {
                let (row, value) = (if atomic || random.bool() { first_row } else { "c" }, format!("{call}.{serial},"));
                let mutation = match random.u8(..6) {
                    0 | 1 => {
                        model.insert(row, value.clone());
                        put(row, "f", &value)
                    }
                    2 | 3 => {
                        model.entry(row).or_default().push_str(&value);
                        append(row, &value)
                    }
                    kind => {
                        model.remove(row);
                        if kind == 4 { delete(row) } else { delete_column(row, DeleteKind::AllVersions) }
                    }
                };
                // Without a sync between them, calls share their milliseconds.
                mutations.push(Mutation { durability: Some(Durability::SkipWal.into()), ..mutation });
            }
            send(&server, part(&rig, atomic, mutations)).await;
            let expected: Vec<_> = model.iter().map(|(row, value)| format!("{row}={value}")).collect();
            assert_eq!(server.everything().await, expected, "call {call}");
        }
    });
}

#[test]
fn a_delete_of_the_newest_version_takes_what_came_before_it_and_spares_what_follows() {
    for atomic in [false, true] {
        run(&[], async |rig, server| {
            let newest = || delete_column("a", DeleteKind::OneVersion);
            let cases = [
                (vec![newest(), put("a", "f", "1")], "a=1"),
                (vec![put("a", "f", "2"), newest()], "a=1"),
                (
                    vec![append("a", "2"), append("a", "3"), append("a", "4"), newest(), newest(), append("a", "5")],
                    "a=125",
                ),
                (vec![put("a", "f", "6"), newest(), put("a", "f", "7")], "a=7"),
            ];
            for (mutations, expected) in cases {
                send(&server, part(&rig, atomic, mutations)).await;
                assert_eq!(server.everything().await, [expected], "atomic: {atomic}");
            }
        });
    }
}

#[test]
fn rows_that_are_replaced_many_times_over_wait_for_the_clock_once() {
    run(&[], async |rig, server| {
        let replacement = |serial: usize| {
            let row = ["a", "b"][serial % 2];
            [delete(row), put(row, "f", &serial.to_string())]
        };
        let start = rig.env.now();
        send(&server, part(&rig, false, (0..1000).flat_map(replacement))).await;
        assert!(rig.env.now() < start + Duration::from_millis(100));
        assert_eq!(server.everything().await, ["a=998", "b=999"]);
    });
}

#[test]
fn no_write_overtakes_one_that_the_client_will_send_again() {
    run(&[("hbase.server.scanner.max.result.size", "1")], async |rig, server| {
        let mutations = [append("a", "1"), append("a", "2"), put("a", "f", "3")];
        let full = "the reply is full: ask again";
        assert_eq!(send(&server, part(&rig, false, mutations)).await, ["1;", full, full]);
        assert_eq!(server.everything().await, ["a=1"]);
    });
}

#[test]
fn a_batch_that_is_sent_again_does_not_undo_its_own_appends() {
    run(&[], async |rig, server| {
        let once = |nonce, value| Mutation { nonce: Some(nonce), ..append("a", value) };
        let mutations =
            [delete("a"), put("a", "f", "1"), put("b", "f", "1"), once(1, "2"), put("a", "g", "3"), once(2, "4")];
        for sent in [4, 6, 6] {
            let answers = send(&server, part(&rig, false, mutations[..sent].to_vec())).await;
            assert_eq!(answers, ["", "", "", "12;", "", "124;"][..sent]);
        }
        assert_eq!(server.everything().await, ["a=124", "a=3", "b=1"]);
    });
}
