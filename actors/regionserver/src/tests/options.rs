//! The options of a table or a family that take the place of the server's settings.

use std::time::Duration;

use howdah_protocol::hbase::TextPair;
use howdah_runtime::sim::Sim;

use super::rig::{Rig, Server, put, run};

pub fn option(key: &str, value: &str) -> TextPair {
    TextPair { key: key.into(), value: value.into() }
}

/// Runs a story in which the family `f` has these options.
pub fn with_options(options: &[(&str, &str)], story: impl AsyncFnOnce(Rig, Server)) {
    Sim::run(1, async |sim| {
        let mut rig = Rig::new(sim.env(), &[]);
        rig.schema.families[0].configuration = options.iter().map(|(key, value)| option(key, value)).collect();
        let server = rig.start().await.unwrap();
        server.open(1, &[]).await.unwrap();
        story(rig, server).await;
    });
}

#[test]
fn only_the_files_of_a_family_with_its_own_replication_get_that() {
    with_options(&[("DFS_REPLICATION", "2")], async |rig, server| {
        for family in ["f", "g"] {
            server.mutate(put("a", family, "1")).await.unwrap();
        }
        server.flush().await.unwrap();
        server.compact(&rig, true).await;
        assert_eq!(rig.files.state.read(|state| state.replications.clone()), [2, 2]);
    });
}

#[test]
fn a_table_has_its_own_syncs_limit_on_cells_and_interval_of_flushes() {
    run(&[("howdah.durability", "flush")], async |mut rig, server| {
        rig.schema.configuration = vec![
            option("hbase.wal.hsync", "true"),
            option("hbase.server.keyvalue.maxsize", "100"),
            option("hbase.regionserver.optionalcacheflushinterval", "5000"),
        ];
        let server = rig.replace(server, 2).await;
        let error = server.mutate(put("a", "f", &"v".repeat(100))).await.unwrap_err();
        assert!(error.message.contains("over the limit of 100"), "{error}");
        let syncs = rig.files.state.read(|state| state.syncs);
        server.put(&["a", "b"], "1").await;
        assert!(rig.files.state.read(|state| state.syncs) >= syncs + 2);
        rig.env.sleep(Duration::from_secs(6)).await;
        assert_eq!(rig.store_files(), 1);
    });
}
