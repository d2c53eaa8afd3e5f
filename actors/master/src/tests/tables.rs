use howdah_protocol::hbase::exception::*;
use howdah_protocol::hbase::table_state::State as TableState;
use howdah_protocol::hbase::{
    ExecProcedureRequest, FLUSH_PROCEDURE, FlushTableRequest, GetTableNamesRequest, IsProcedureDoneRequest,
    NamedProcedure,
};

use super::*;

#[test]
fn a_table_is_spread_over_the_servers_and_each_step_of_its_life_reaches_them() {
    Rig::run(&[], async |rig| {
        let (a, b) = (rig.join("a").await, rig.join("b").await);
        assert_eq!(rig.carry_out(create("t", &["y", "x"])).await, ["open a: @1 y@1", "open b: x@1"]);
        let table = rig.world.lock().catalog.tables[0].clone();
        assert_eq!(table.state(), TableState::Enabled);
        assert!(table.regions.iter().map(|region| region.server()).eq([&a, &b, &a].map(|server| server.start_code)));
        assert_eq!(rig.carry_out(create("u", &[])).await, ["open b: @1"]);

        assert_eq!(rig.carry_out(order!(FlushTableRequest, "t")).await, ["flush a: @1 y@1", "flush b: x@1"]);
        assert_eq!(rig.carry_out(order!(DisableTableRequest, "t")).await, ["close a: @1 y@1", "close b: x@1"]);
        assert_eq!(rig.carry_out(order!(EnableTableRequest, "t")).await, ["open a: @2 y@2", "open b: x@2"]);
        rig.carry_out(order!(DisableTableRequest, "t")).await;
        assert_eq!(rig.carry_out(order!(DeleteTableRequest, "t")).await, ["delete /h/data/default/t"]);
        assert_eq!(rig.world.lock().catalog.tables.len(), 1);
    });
}

#[test]
fn a_request_that_does_not_fit_gets_the_class_that_clients_expect() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.carry_out(create("t", &[])).await;
        let outcomes = [
            (rig.call(create("t", &[])).await, TABLE_EXISTS),
            (rig.call(create("other:t", &[])).await, NAMESPACE_NOT_FOUND),
            (rig.call(create("u", &["x", "x"])).await, DO_NOT_RETRY),
            (rig.call(create("u", &[""])).await, DO_NOT_RETRY),
            (
                rig.call(CreateTableRequest { split_keys: vec![vec![1; 32_750].into()], ..create("u", &[]) }).await,
                DO_NOT_RETRY,
            ),
            (rig.call(order!(EnableTableRequest, "t")).await, TABLE_NOT_DISABLED),
            (rig.call(order!(DeleteTableRequest, "t")).await, TABLE_NOT_DISABLED),
            (rig.call(order!(DisableTableRequest, "u")).await, TABLE_NOT_FOUND),
            (rig.call(order!(DisableTableRequest, "hbase:meta")).await, CONSTRAINT),
            (
                rig.call(FlushTableRequest { families: vec!["g".into()], ..order!(FlushTableRequest, "t") }).await,
                NO_SUCH_FAMILY,
            ),
        ];
        for (outcome, class) in outcomes {
            assert_eq!(outcome.unwrap_err().class, class);
        }
    });
}

#[test]
fn nothing_is_answered_or_opened_before_it_is_stored() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.fail(Some("save"));
        let mut creating = Box::pin(rig.master.send(Call::local("ada", create("t", &[]))));
        assert_eq!(rig.pass(30).await, [""; 0]);
        assert!(futures::FutureExt::now_or_never(&mut creating).is_none());
        rig.fail(None);
        assert_eq!(rig.progress(creating.await.unwrap().unwrap()).await, Progress::Finished);
    });
}

#[test]
fn a_retry_gets_the_same_procedure_even_from_the_next_master() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        let request = CreateTableRequest { nonce_group: Some(1), nonce: Some(2), ..create("t", &[]) };
        let first = rig.call(request.clone()).await.unwrap();
        rig.restart(&[]).await;
        assert_eq!(rig.call(request).await, Ok(first));
        assert_eq!(rig.progress(first).await, Progress::Finished);
        assert_eq!(rig.progress(ProcedureStarted { id: 1 }).await, Progress::NotFound);
    });
}

#[test]
fn a_flush_can_be_asked_for_and_awaited_by_the_tables_name() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.carry_out(create("t", &[])).await;
        let procedure =
            NamedProcedure { signature: FLUSH_PROCEDURE.into(), instance: Some("t".into()), configuration: vec![] };
        rig.call(ExecProcedureRequest { procedure: procedure.clone() }).await.unwrap();
        assert!(rig.call(IsProcedureDoneRequest { procedure: procedure.clone() }).await.unwrap().done);
        assert_eq!(rig.done(), ["flush a: @1"]);
        let procedure = NamedProcedure { signature: "backup".into(), ..procedure };
        assert_eq!(
            rig.call(ExecProcedureRequest { procedure }).await,
            Err(refusal("the procedure \"backup\" is not served"))
        );
    });
}

#[test]
fn a_pattern_must_match_a_whole_name_with_or_without_its_namespace() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.carry_out(create("t", &[])).await;
        rig.carry_out(create("tt", &[])).await;
        let cases: [(_, &[_]); 3] = [("t|x", &["t"]), ("default:t+", &["t", "tt"]), (".*a", &["hbase:meta"])];
        for (regex, expected) in cases {
            let request =
                GetTableNamesRequest { regex: Some(regex.into()), include_system: Some(true), namespace: None };
            assert_eq!(rig.call(request).await.unwrap().names, Vec::from_iter(expected.iter().copied().map(name)));
        }
    });
}
