//! Howdah as the peer of another cluster's replication.

use std::time::Duration;

use futures::TryStreamExt;
use howdah::table::{Resource, Scan, TableDescriptor};
use howdah::{Auth, Cluster};
use howdah_protocol::hbase::replicate_request::{Entry, Key as EntryKey};
use howdah_protocol::hbase::{ReplicateRequest, WithCells};
use howdah_protocol::hdfs::IssueCredentials;
use howdah_runtime::hbase_rpc;
use howdah_runtime::security::Login;
use howdah_runtime::sim::Sim;
use howdah_table_model::{CellRef, CellType, Key, encode_tagged_cell, ttl_tag};

/// The row, the family, the kind and the tags of each cell.
fn batch(table: &str, time: i64, cells: &[(&str, &str, CellType, &[u8])]) -> WithCells<ReplicateRequest> {
    let mut block = Vec::new();
    for &(row, family, kind, tags) in cells {
        let key = Key { row: row.as_bytes(), family: family.as_bytes(), qualifier: b"q", timestamp: time, kind };
        encode_tagged_cell(CellRef { key, value: b"" }, tags, &mut block);
    }
    let entry =
        Entry { key: EntryKey { table: table.into() }, cell_count: Some(cells.len() as i32), ..Entry::default() };
    WithCells::new(ReplicateRequest { entries: vec![entry] }, block.into())
}

#[test]
fn cells_reach_any_servers_regions_as_they_are_and_only_from_who_may_write_everywhere() {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir("/data").regionservers(2).free_ports(false).auth(Auth::Token);
        let cluster = builder.start_on(&sim.env().role("cluster")).await.unwrap();
        let (tables, now) = (cluster.tables().unwrap(), sim.env().wall_millis().cast_signed());
        tables.admin().create_split_table(&TableDescriptor::new("t").with_family("f"), ["n"]).await.unwrap();
        let request = IssueCredentials { user: "source".into(), lifetime_millis: 3_600_000, are_own: None };
        let env =
            sim.env().with_login(Login::default().showing(cluster.fs().client().call(request).await.unwrap().token));
        let source = hbase_rpc::Client::new(&env, "source");
        let send = async |batch| {
            source.call("127.0.0.1:16020", &batch, Duration::from_secs(60)).await.map_err(|it| it.to_string())
        };

        let (put, brief) = (CellType::Put, ttl_tag(5000));
        let cells = [("a", "f", put, &[][..]), ("b", "f", put, &brief), ("x", "f", put, &[]), ("y", "f", put, &[])];
        assert!(send(batch("t", now, &cells)).await.unwrap_err().contains("AccessDenied"));
        tables.admin().grant("source", "W", &Resource::Global).await.unwrap();
        send(batch("t", now, &[("x", "f", CellType::Delete, &[]), ("", "METAFAMILY", put, &[])])).await.unwrap();
        send(batch("t", now, &cells)).await.unwrap();
        for expected in [&["a", "b", "y"][..], &["a", "y"]] {
            let rows: Vec<_> = tables.table("t").unwrap().scan(Scan::new()).await.unwrap().try_collect().await.unwrap();
            assert_eq!(Vec::from_iter(rows.iter().map(|row| row.key().escape_ascii().to_string())), expected);
            assert_eq!(rows[0].cells()[0].timestamp(), now);
            sim.env().sleep(Duration::from_secs(6)).await;
        }
        assert!(send(batch("none", now, &cells)).await.unwrap_err().contains("cannot replicate into none"));
        assert!(send(batch("t", now, &[("a", "f", put, b"\0\x02\x02x")])).await.unwrap_err().contains("visibility"));
    });
}
