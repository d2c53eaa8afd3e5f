//! What the table client does on any HBase. With `HOWDAH_TEST_HBASE=host:port` these run against that cluster.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use howdah::Cluster;
use howdah::table::{
    Action, Admin, Append, CellKind, Compare, Condition, Connection, Delete, Durability, ErrorKind, FamilyDescriptor,
    Filter, Get, Increment, NamespaceDescriptor, Put, Region, Row, RowMutations, Scan, Table, TableDescriptor,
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

fn filter(text: &str) -> Filter {
    text.parse().unwrap()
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
            (Scan::new().prefix("m").start_after("m"), r"m\xff"),
            (Scan::new().reversed().caching(2), r"\xff\xff n m\xff m c b a"),
            (Scan::new().reversed().start_at("m").stop_before("a"), "m c b"),
            (Scan::new().reversed().start_after("m").stop_at("c"), "c"),
            (Scan::new().reversed().start_after("c"), "b a"),
            (Scan::new().reversed().start_at("b").stop_at("n"), ""),
            (Scan::new().prefix("m").reversed(), r"m\xff m"),
            (Scan::new().reversed().prefix(b"\xFF"), r"\xff\xff"),
            (Scan::new().reversed().limit(5), r"\xff\xff n m\xff m c"),
            (Scan::new().filter(filter("PageFilter(3)")), "a b c"),
            (Scan::new().filter(filter("RowFilter(>, 'binary:a')")).filter(filter("PageFilter(3)")), "b c m"),
            (Scan::new().filter(filter("PrefixFilter('b')").or(filter("PrefixFilter('n')"))), "b n"),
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
        let parts = rows(Scan::new().reply_bytes(1000).batch(25).limit(2)).await;
        assert_eq!(parts.iter().map(Row::goes_on).collect::<Vec<_>>(), [true, false, true, false]);
        assert!(parts.iter().flat_map(Row::cells).eq(whole[..2].iter().flat_map(Row::cells)));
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

#[tokio::test]
async fn a_raw_scan_shows_the_marker_of_each_kind_of_delete() {
    with_table("marking", async |table, _| {
        let versions = (1..=3).fold(Put::new("r"), |put, time| put.version("f", "a", time, time.to_string()));
        table
            .put(versions.version("f", "b", 2, "x").version("g", "c", 5, "y").version("g", "d", 7, "z"))
            .await
            .unwrap();
        let steps = [
            (Delete::new("r").newest_version("f", "a"), "f:a=2 f:b=x g:c=y g:d=z"),
            (Delete::new("r").family_version("f", 2), "f:a=1 g:c=y g:d=z"),
            (Delete::new("r").up_to(5).column("g", "c").column("g", "d"), "f:a=1 g:d=z"),
            (Delete::new("r").up_to(6), "g:d=z"),
        ];
        for (delete, left) in steps {
            table.delete(delete).await.unwrap();
            assert_eq!(show(table.get(Get::new("r")).await.unwrap()), left);
        }
        let row = table.scan(Scan::new().raw().family("f").versions(9)).await.unwrap().next().await.unwrap().unwrap();
        let markers = row.cells().iter().filter(|cell| cell.kind() != CellKind::Value);
        let expected = [(CellKind::DeleteFamily, 6), (CellKind::DeleteFamilyVersion, 2), (CellKind::DeleteVersion, 3)];
        assert_eq!(markers.map(|cell| (cell.kind(), cell.timestamp())).collect::<Vec<_>>(), expected);
    })
    .await;
}

#[tokio::test]
async fn counters_count_and_appends_append_alone_in_batches_and_atomically() {
    with_table("counting", async |table, _| {
        let add = |row, amount| Increment::new(row).column("g", "n", amount);
        assert_eq!(table.increment(add("a", 5)).await.unwrap().counter("g", "n"), Some(5));
        assert_eq!(show(table.append(Append::new("a").column("f", "q", "x")).await.ok()), "f:q=x");
        let counts = table.batch([add("a", -7), add("z", 2)]).await;
        let counts: Vec<_> = counts.into_iter().map(|row| row.unwrap().unwrap().counter("g", "n")).collect();
        assert_eq!(counts, [Some(-2), Some(2)]);

        let changes =
            RowMutations::new().with(Delete::new("a").family("g")).with(Append::new("a").column("f", "q", "y"));
        assert_eq!(show(table.mutate_row(changes.clone()).await.unwrap()), "f:q=xy");
        let rows = table.get_all(["a", "b"].map(Get::new)).await.unwrap();
        assert_eq!(rows.into_iter().map(show).collect::<Vec<_>>(), ["f:q=xy", ""]);
        assert!(table.exists(Get::new("z")).await.unwrap() && !table.exists(Get::new("z").family("f")).await.unwrap());

        let refusals = [
            table.increment(Increment::new("a").column("f", "q", 1)).await.unwrap_err(),
            table.mutate_row(changes.clone().with(put("b", ""))).await.unwrap_err(),
            table.mutate_row(changes.with(Put::new("a").column("none", "q", ""))).await.unwrap_err(),
        ];
        assert_eq!(refusals.map(|error| error.kind()), [ErrorKind::InvalidInput; 3]);
        assert_eq!(show(table.get(Get::new("a")).await.unwrap()), "f:q=xy");
    })
    .await;
}

#[tokio::test]
async fn a_condition_has_the_stored_value_on_its_left() {
    with_table("checking", async |table, _| {
        table.put(put("r", "5")).await.unwrap();
        let stored = |compare, value| Condition::compare("f", "q", compare, value);
        let cases = [
            (Condition::absent("f", "q"), false),
            (Condition::absent("f", "other"), true),
            (Condition::equals("f", "q", "5"), true),
            (stored(Compare::NotEqual, "5"), false),
            (stored(Compare::Less, "6"), true),
            (stored(Compare::LessOrEqual, "4"), false),
            (stored(Compare::Greater, "4"), true),
            (stored(Compare::GreaterOrEqual, "6"), false),
            (Condition::matches(filter("ValueFilter(=, 'binary:5')")), true),
            (Condition::matches(filter("ValueFilter(=, 'binary:6')")), false),
        ];
        let mut count = 0;
        for (condition, passes) in cases {
            let checked =
                table.check_and_mutate(condition.clone(), Increment::new("r").column("g", "n", 1)).await.unwrap();
            count += i64::from(passes);
            let counted = checked.row.and_then(|row| row.counter("g", "n"));
            assert_eq!((checked.passed, counted), (passes, passes.then_some(count)), "{condition:?}");
        }
        assert!(table.check_and_mutate(Condition::equals("f", "q", "5"), Delete::new("r")).await.unwrap().passed);
        assert_eq!(keys(table, Scan::new()).await, "");
    })
    .await;
}

#[tokio::test]
async fn a_cell_outlives_its_timestamp_by_its_ttl() {
    with_table("expiring", async |table, _| {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        let puts = [("a", Duration::from_secs(1)), ("b", CENTURY)];
        table.put_all(puts.map(|(row, ttl)| Put::new(row).version("f", "q", 1000, "").ttl(ttl))).await.unwrap();
        assert_eq!(keys(table, Scan::new()).await, "b");
    })
    .await;
}

#[tokio::test]
async fn a_token_carries_on_after_any_item_in_either_direction() {
    with_table("resuming", async |table, _| {
        let wide = |row| (0..3_u8).fold(Put::new(row), |put, column| put.column("f", [column], ""));
        table.put_all(["a", "b", "d", "x", "y"].map(wide)).await.unwrap();
        for scan in [Scan::new().batch(2).limit(4), Scan::new().reversed().stop_before("a")] {
            let whole: Vec<_> = table.scan(scan.clone()).await.unwrap().try_collect().await.unwrap();
            let (mut token, mut hopped) = (table.scan(scan.resumable()).await.unwrap().token().unwrap(), Vec::new());
            loop {
                let mut scanner = table.resume(&token).await.unwrap();
                let Some(row) = scanner.try_next().await.unwrap() else { break };
                hopped.push(row);
                token = scanner.token().unwrap();
            }
            assert!(whole.len() >= 4 && hopped == whole, "{hopped:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_table_is_changed_and_truncated_in_a_namespace() {
    with_table("altering", async |table, admin| {
        table.put(put("a", "1").column("g", "q", "2")).await.unwrap();
        let descriptor = admin.describe("altering").await.unwrap();
        let family = FamilyDescriptor::new("h").with_ttl(Duration::from_secs(3600));
        admin.modify_table(&descriptor.without_family("g").with_family(family).without_option("owner")).await.unwrap();
        let descriptor = admin.describe("altering").await.unwrap();
        assert_eq!((descriptor.family("h").unwrap().option("TTL"), descriptor.option("owner")), (Some("3600"), None));
        table.put(Put::new("a").column("h", "q", "3")).await.unwrap();
        assert_eq!(show(table.get(Get::new("a")).await.unwrap()), "f:q=1 h:q=3");

        assert_eq!(admin.truncate_table("altering").await.unwrap_err().kind(), ErrorKind::TableNotDisabled);
        admin.disable_table("altering").await.unwrap();
        admin.truncate_table("altering").await.unwrap();
        assert_eq!((&*keys(table, Scan::new()).await, admin.regions("altering").await.unwrap().len()), ("", 3));

        let (space, inner) = (NamespaceDescriptor::new("space"), TableDescriptor::new("space:t").with_family("f"));
        assert_eq!(admin.create_table(&inner).await.unwrap_err().kind(), ErrorKind::NamespaceNotFound);
        admin.create_namespace(&space).await.unwrap();
        assert_eq!(admin.create_namespace(&space).await.unwrap_err().kind(), ErrorKind::NamespaceExists);
        admin.modify_namespace(&space.clone().with_option("owner", "ada")).await.unwrap();
        assert_eq!(admin.describe_namespace("space").await.unwrap(), space.with_option("owner", "ada"));
        assert!(admin.list_namespaces().await.unwrap().contains(&"space".into()));
        admin.delete_namespace("space").await.unwrap();
        assert_eq!(admin.describe_namespace("space").await.unwrap_err().kind(), ErrorKind::NamespaceNotFound);
    })
    .await;
}

#[tokio::test]
async fn rows_stay_while_their_regions_split_merge_move_and_compact() {
    with_table("shaping", async |table, admin| {
        table.put_all(["a", "d", "p", "x"].map(|row| put(row, ""))).await.unwrap();
        let regions = async || admin.regions("shaping").await.unwrap();
        let starts = |regions: Vec<Region>| {
            regions.iter().map(|it| it.start_key().escape_ascii().to_string()).collect::<Vec<_>>()
        };
        admin.split_region_at(&regions().await[2], "t").await.unwrap();
        admin.merge_regions(&regions().await[..2]).await.unwrap();
        assert_eq!(starts(regions().await), ["", "m", "t"]);

        let status = admin.status().await.unwrap();
        assert!(!status.version.is_empty() && !status.master.is_empty() && !status.live_servers.is_empty());
        for server in &status.live_servers {
            admin.move_region(&regions().await[0], Some(&server.address)).await.unwrap();
            assert_eq!(regions().await[0].server(), Some(&*server.address));
        }
        admin.major_compact("shaping").await.unwrap();
        while admin.is_compacting("shaping").await.unwrap() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        assert_eq!(keys(table, Scan::new()).await, "a d p x");
        assert_eq!(keys(table, Scan::new().reversed()).await, "x p d a");
        assert_eq!(admin.regions("missing").await.unwrap_err().kind(), ErrorKind::TableNotFound);
    })
    .await;
}
