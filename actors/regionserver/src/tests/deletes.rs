//! What is deleted stays deleted, and for how long its marker stays.

use std::time::Duration;

use howdah_protocol::hbase::Mutation;
use howdah_protocol::hbase::mutation::DeleteKind;

use super::options::{option, with_options};
use super::rig::{Server, delete, put};

fn at(timestamp: u64, mutation: Mutation) -> Mutation {
    Mutation { timestamp: Some(timestamp), ..mutation }
}

fn delete_column(timestamp: u64, versions: DeleteKind) -> Mutation {
    let mut mutation = Mutation { families: put("a", "f", "").families, ..delete("a") };
    let value = &mut mutation.families[0].values[0];
    (value.delete_kind, value.timestamp) = (Some(versions.into()), Some(timestamp));
    mutation
}

async fn write_file(server: &Server, mutations: impl IntoIterator<Item = Mutation>) {
    for mutation in mutations {
        server.mutate(mutation).await.unwrap();
    }
    server.flush().await.unwrap();
}

#[test]
fn a_familys_marker_does_not_go_with_the_old_versions_of_the_empty_qualifier() {
    with_options(&[("KEEP_DELETED_CELLS", "TRUE")], async |rig, server| {
        write_file(&server, [put("a", "f", "secret"), delete("a")]).await;
        for value in ["1", "2"] {
            let mut unnamed = put("a", "f", value);
            unnamed.families[0].values[0].qualifier = None;
            write_file(&server, [unnamed]).await;
        }
        server.compact(&rig, true).await;
        assert_eq!(server.everything().await, ["a=2"]);
    });
}

#[test]
fn a_flush_keeps_a_marker_behind_more_versions_than_the_family_keeps() {
    with_options(&[], async |_, server| {
        write_file(&server, [at(1, put("a", "f", "secret"))]).await;
        let marker = delete_column(2, DeleteKind::AllVersions);
        write_file(&server, [marker, at(3, put("a", "f", "3")), at(4, put("a", "f", "4"))]).await;
        server.mutate(delete_column(4, DeleteKind::OneVersion)).await.unwrap();
        assert_eq!(server.everything().await, [""; 0]);
    });
}

#[test]
fn an_expired_marker_stays_while_a_longer_ttl_could_show_what_it_hides() {
    with_options(&[("TTL", "30")], async |mut rig, server| {
        write_file(&server, [put("a", "f", "secret"), at(rig.env.wall_millis() + 3_600_000, put("b", "f", "1"))]).await;
        write_file(&server, [delete("a")]).await;
        rig.env.sleep(Duration::from_secs(60)).await;
        rig.schema.families[0].configuration = vec![option("TTL", "86400")];
        assert_eq!(rig.replace(server, 2).await.everything().await, ["b=1"]);
    });
}

#[test]
fn a_marker_outlasts_major_compactions_for_the_time_to_purge_deletes_and_then_goes_by_itself() {
    let options = [("hbase.hstore.time.to.purge.deletes", "100000"), ("hbase.hregion.majorcompaction", "60000")];
    with_options(&options, async |rig, server| {
        let late_put = at(rig.env.wall_millis(), put("a", "f", "late"));
        write_file(&server, [put("b", "f", "1"), delete("a")]).await;
        server.compact(&rig, true).await;
        write_file(&server, [late_put]).await;
        server.compact(&rig, true).await;
        assert_eq!(server.raw().await, ["a=", "b=1"]);
        rig.env.sleep(Duration::from_secs(300)).await;
        assert_eq!(server.raw().await, ["b=1"]);
    });
}

#[test]
fn a_replicated_family_keeps_a_marker_for_a_late_put_of_another_site_unless_it_has_its_own_delay() {
    let options = [("REPLICATION_SCOPE", "1"), ("hbase.hstore.time.to.purge.deletes", "0")];
    for (options, shown) in [(&options[..1], &["b=1"][..]), (&options[..], &["a=late", "b=1"][..])] {
        with_options(options, async |rig, server| {
            let late_put = at(rig.env.wall_millis(), put("a", "f", "late"));
            write_file(&server, [put("b", "f", "1"), delete("a")]).await;
            server.compact(&rig, true).await;
            write_file(&server, [late_put]).await;
            assert_eq!(server.everything().await, shown);
        });
    }
}
