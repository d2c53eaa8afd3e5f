//! What the table client does on any HBase. With `HOWDAH_TEST_HBASE=host:port` these run against that cluster.

use futures::TryStreamExt;
use howdah::Cluster;
use howdah::table::{
    Action, Admin, Connection, Delete, Durability, ErrorKind, FamilyDescriptor, Get, Put, Row, Scan, Table,
    TableDescriptor,
};

/// Gives `story` a new table, split at `c` and `m`, with a family `f` of three versions and a family `g` of one.
async fn with_table(name: &str, story: impl AsyncFnOnce(&Table, &Admin)) {
    let (connection, _cluster) = match std::env::var("HOWDAH_TEST_HBASE") {
        Ok(address) => (Connection::connect(&address).await.unwrap(), None),
        Err(_) => {
            let cluster = Cluster::builder().regionservers(2).start().await.unwrap();
            (cluster.tables().unwrap(), Some(cluster))
        }
    };
    let admin = connection.admin();
    let descriptor = TableDescriptor::new(name).with_family(FamilyDescriptor::new("f").with_versions(3));
    admin.create_split_table(&descriptor.with_family("g").with_option("owner", "ada"), ["m", "c"]).await.unwrap();
    story(&connection.table(name).unwrap(), &admin).await;
}

fn put(row: &str, value: &str) -> Put {
    Put::new(row).column("f", "q", value)
}

/// `family:qualifier=value` for each cell.
fn show(row: Option<Row>) -> String {
    let cells = row.iter().flat_map(Row::cells).map(|cell| [cell.family(), b":", cell.qualifier(), b"=", cell.value()]);
    String::from_utf8(cells.map(|parts| parts.concat()).collect::<Vec<_>>().join(&b' ')).unwrap()
}

async fn keys(table: &Table, scan: Scan) -> String {
    let keys = table.scan(scan).await.unwrap().map_ok(|row| row.key().escape_ascii().to_string());
    keys.try_collect::<Vec<_>>().await.unwrap().join(" ")
}

#[tokio::test]
async fn a_get_selects_families_columns_versions_and_times() {
    with_table("selecting", async |table, _| {
        let versions = (1..=4).fold(Put::new("r"), |put, time| put.version("f", "a", time, time.to_string()));
        table.put(versions.column("f", "b", "x").column("g", "", "y").durability(Durability::FsyncWal)).await.unwrap();
        let read = async |get| show(table.get(get).await.unwrap());
        assert_eq!(read(Get::new("r")).await, "f:a=4 f:b=x g:=y");
        assert_eq!(read(Get::new("r").column("f", "a").family("f")).await, "f:a=4 f:b=x");
        assert_eq!(read(Get::new("r").column("f", "a").versions(9)).await, "f:a=4 f:a=3 f:a=2");
        assert_eq!(read(Get::new("r").versions(9).time_range(2..4)).await, "f:a=3 f:a=2");
        assert_eq!(table.get(Get::new("s")).await.unwrap(), None);
        let row = table.get(Get::new("r").versions(9)).await.unwrap().unwrap();
        assert_eq!((row.value("f", "a"), row.value("f", "ab"), row.cells()[0].timestamp()), (Some(&b"4"[..]), None, 4));
    })
    .await;
}

#[tokio::test]
async fn a_delete_takes_a_version_a_column_a_family_or_the_row() {
    with_table("deleting", async |table, _| {
        let put = Put::new("r").version("f", "a", 1, "old").version("f", "a", 2, "new");
        table.put(put.column("f", "b", "x").column("g", "c", "y")).await.unwrap();
        let steps = [
            (Delete::new("r").version("f", "a", 2), "f:a=old f:b=x g:c=y"),
            (Delete::new("r").column("f", "a"), "f:b=x g:c=y"),
            (Delete::new("r").family("g"), "f:b=x"),
            (Delete::new("r"), ""),
        ];
        for (delete, left) in steps {
            table.delete(delete).await.unwrap();
            assert_eq!(show(table.get(Get::new("r")).await.unwrap()), left);
        }
    })
    .await;
}

#[tokio::test]
async fn each_action_of_a_batch_has_its_own_outcome() {
    with_table("batching", async |table, _| {
        table.put_all([put("a", "1"), put("d", "2"), put("x", "3")]).await.unwrap();
        let actions: [Action; 7] = [
            Get::new("x").into(),
            Put::new("b").column("none", "q", "").into(),
            put("b", "4").into(),
            Delete::new("d").into(),
            Get::new("").into(),
            Get::new("y").into(),
            Get::new("a").into(),
        ];
        let outcomes =
            table.batch(actions).await.into_iter().map(|outcome| outcome.map(show).map_err(|error| error.kind()));
        let (done, refused) = (|text: &str| Ok(text.to_owned()), || Err(ErrorKind::InvalidInput));
        let expected = [done("f:q=3"), refused(), done(""), done(""), refused(), done(""), done("f:q=1")];
        assert_eq!(outcomes.collect::<Vec<_>>(), expected);
        assert_eq!(keys(table, Scan::new()).await, "a b x");
    })
    .await;
}

#[tokio::test]
async fn a_scan_keeps_its_bounds_across_regions() {
    with_table("bounding", async |table, _| {
        let rows: [&[u8]; 7] = [b"a", b"b", b"c", b"m", b"m\xFF", b"n", b"\xFF\xFF"];
        table.put_all(rows.map(|row| Put::new(row).column("f", "q", ""))).await.unwrap();
        let cases = [
            (Scan::new().caching(2), r"a b c m m\xff n \xff\xff"),
            (Scan::new().start_after("a").stop_before("m"), "b c"),
            (Scan::new().start_at("b").stop_at("m"), "b c m"),
            (Scan::new().start_at("c").stop_before("c"), ""),
            (Scan::new().start_at("n").stop_before("b"), ""),
            (Scan::new().prefix(b"m\xFF"), r"m\xff"),
            (Scan::new().prefix(b"\xFF"), r"\xff\xff"),
            (Scan::new().limit(4), "a b c m"),
            (Scan::new().limit(0), ""),
            (Scan::new().family("g"), ""),
        ];
        for (scan, expected) in cases {
            assert_eq!(keys(table, scan.clone()).await, expected, "{scan:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn rows_larger_than_a_reply_come_whole() {
    with_table("joining", async |table, _| {
        let wide = |row| (0..50_u8).fold(Put::new(row), |put, column| put.column("f", [column], [column; 100]));
        table.put_all(["a", "b", "d"].map(wide)).await.unwrap();
        let rows = async |scan| table.scan(scan).await.unwrap().try_collect::<Vec<_>>().await.unwrap();
        let whole = rows(Scan::new()).await;
        assert_eq!(whole.iter().map(|row| row.cells().len()).collect::<Vec<_>>(), [50; 3]);
        assert_eq!(rows(Scan::new().reply_bytes(1000)).await, whole);
        assert_eq!(rows(Scan::new().reply_bytes(1000).limit(2)).await, whole[..2]);
    })
    .await;
}

#[tokio::test]
async fn a_scan_does_not_see_what_is_written_to_its_region_after_it_opened() {
    with_table("snapshot", async |table, admin| {
        table.put_all(["d", "e", "f"].map(|row| put(row, "old"))).await.unwrap();
        let scanner = table.scan(Scan::new().start_at("c").caching(1)).await.unwrap();
        table.put_all([put("e", "new"), put("g", "new")]).await.unwrap();
        table.delete(Delete::new("f")).await.unwrap();
        admin.flush(table.name()).await.unwrap();
        assert_eq!(scanner.map_ok(|row| show(Some(row))).try_collect::<Vec<_>>().await.unwrap(), ["f:q=old"; 3]);
        assert_eq!(keys(table, Scan::new()).await, "d e g");
    })
    .await;
}

#[tokio::test]
async fn a_table_keeps_its_rows_while_disabled_and_loses_them_when_deleted() {
    with_table("life", async |table, admin| {
        let descriptor = admin.describe("life").await.unwrap();
        assert_eq!((descriptor.option("owner"), descriptor.families()[0].option("VERSIONS")), (Some("ada"), Some("3")));
        assert!(admin.list_tables().await.unwrap().contains(&"life".into()));
        assert_eq!(admin.create_table(&descriptor).await.unwrap_err().kind(), ErrorKind::TableExists);
        assert_eq!(admin.delete_table("life").await.unwrap_err().kind(), ErrorKind::TableNotDisabled);
        table.put(put("a", "1").durability(Durability::SkipWal)).await.unwrap();

        admin.disable_table("life").await.unwrap();
        assert!(!admin.is_enabled("life").await.unwrap());
        assert_eq!(table.get(Get::new("a")).await.unwrap_err().kind(), ErrorKind::TableNotEnabled);
        admin.enable_table("life").await.unwrap();
        assert_eq!(keys(table, Scan::new()).await, "a");

        admin.disable_table("life").await.unwrap();
        admin.delete_table("life").await.unwrap();
        assert!(!admin.table_exists("life").await.unwrap());
        assert_eq!(admin.describe("life").await.unwrap_err().kind(), ErrorKind::TableNotFound);
        assert_eq!(table.put(put("z", "")).await.unwrap_err().kind(), ErrorKind::TableNotFound);
        admin.create_table(&descriptor).await.unwrap();
        assert_eq!(keys(table, Scan::new()).await, "");
    })
    .await;
}
