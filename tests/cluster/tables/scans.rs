//! Our client's scans on the real roles in a simulation: each gives one snapshot of the table, whatever breaks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{join, join_all};
use futures::{StreamExt, TryStreamExt};
use howdah::table::{Admin, Connection, Delete, ErrorKind, Increment, Options, Put, Row, Scan, Table, TableDescriptor};
use howdah::{CallFault, Cluster, Fault, Role};
use howdah_protocol::hbase::{RegionSpecifier, ScanRequest, WithCells};
use howdah_runtime::Env;
use howdah_runtime::hbase_rpc::Client;
use howdah_runtime::sim::Sim;
use howdah_table_model::CellRefs;

const ROWS: u64 = 40;
const SERVERS: usize = 3;
const LEASE: Duration = Duration::from_secs(6);
const GRACE: Duration = Duration::from_secs(60);
const UNKNOWN_SCANNER: &str = "org.apache.hadoop.hbase.UnknownScannerException";

/// A row, a column and a value.
type Entry = (String, String, i64);
type Model = BTreeMap<(String, String), i64>;

async fn start(env: &Env) -> (Cluster, Table, Admin) {
    let builder = (Cluster::builder().data_dir("/data").regionservers(SERVERS).faults(true))
        .setting("hbase.client.scanner.timeout.period", LEASE.as_millis().to_string())
        .setting("howdah.scanner.grace", format!("{}s", GRACE.as_secs()));
    let cluster = builder.start_on(env).await.unwrap();
    let connection = connect(env, &cluster).await;
    let descriptor = TableDescriptor::new("t").with_family("f").with_family("g");
    connection.admin().create_split_table(&descriptor, [key(ROWS / 3), key(2 * ROWS / 3)]).await.unwrap();
    (cluster, connection.table("t").unwrap(), connection.admin())
}

async fn connect(env: &Env, cluster: &Cluster) -> Connection {
    let (master, options) = (cluster.endpoints().hbase.unwrap(), Options::new().rpc_timeout(Duration::from_secs(2)));
    howdah_table_client::connect_on(env, &master.to_string(), options).await.unwrap()
}

fn key(number: u64) -> String {
    format!("{number:02}")
}

fn entries(row: &Row) -> Vec<Entry> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let number = |bytes: &[u8]| i64::from_be_bytes(bytes.try_into().unwrap());
    let entry =
        |it: &howdah::table::Cell| (text(it.row()), text(&[it.family(), it.qualifier()].concat()), number(it.value()));
    row.cells().iter().map(entry).collect()
}

async fn fill(table: &Table, value: i64) {
    table.put_all((0..ROWS).map(|row| Put::new(key(row)).column("f", "q", value.to_be_bytes()))).await.unwrap();
}

/// Drops all history that nothing pins.
async fn compact(env: &Env, admin: &Admin) {
    admin.flush("t").await.unwrap();
    admin.major_compact("t").await.unwrap();
    while admin.is_compacting("t").await.unwrap() {
        env.sleep(Duration::from_millis(50)).await;
    }
}

/// One story: a writer, readers and a troublemaker at once.
struct Story<'a> {
    env: &'a Env,
    cluster: Cluster,
    table: Table,
    admin: Admin,
    /// The table after each write. All but the last have been acknowledged.
    history: RefCell<Vec<Model>>,
    /// How often each thing has happened.
    events: &'a RefCell<BTreeMap<&'static str, u64>>,
}

impl Story<'_> {
    fn below(&self, bound: u64) -> u64 {
        self.env.random() % bound
    }

    async fn pause(&self, most_millis: u64) {
        self.env.sleep(Duration::from_millis(self.below(most_millis))).await;
    }

    fn note(&self, event: &'static str) {
        *self.events.borrow_mut().entry(event).or_default() += 1;
    }

    /// Its number is the timestamp of a put or a delete, so one that is sent twice changes nothing more.
    async fn write(&self) {
        let (row, number) = (key(self.below(ROWS)), self.history.borrow().len() as i64);
        let mut model = self.history.borrow().last().unwrap().clone();
        match self.below(6) {
            0 => {
                model.retain(|(other, column), _| *other != row || column == "gn");
                self.history.borrow_mut().push(model);
                self.table.delete(Delete::new(row).up_to(number)).await.unwrap();
            }
            1 => {
                *model.entry((row.clone(), "gn".into())).or_default() += 1;
                self.history.borrow_mut().push(model);
                self.table.increment(Increment::new(row).column("g", "n", 1)).await.unwrap();
            }
            _ => {
                let mut put = Put::new(&row);
                for column in ["fa", "fb", "fc", "ga", "gb"].into_iter().filter(|it| *it == "fb" || self.below(3) > 0) {
                    model.insert((row.clone(), column.into()), number);
                    put = put.version(&column[..1], &column[1..], number, number.to_be_bytes());
                }
                self.history.borrow_mut().push(model);
                self.table.put(put).await.unwrap();
            }
        }
    }

    async fn make_trouble(&self) {
        let (admin, server) = (&self.admin, Role::RegionServer(self.below(SERVERS as u64) as usize));
        let regions = admin.regions("t").await.unwrap();
        let row = key(self.below(ROWS));
        let place = regions.iter().rposition(|region| region.start_key() <= row.as_bytes()).unwrap();
        let (event, outcome) = match self.below(9) {
            0 | 1 => ("split", admin.split_region_at(&regions[place], row).await),
            2 => ("merge", admin.merge_regions(&regions[place..regions.len().min(place + 2)]).await),
            3 => ("move", admin.move_region(&regions[place], None).await),
            4 => ("flush", admin.flush("t").await),
            5 => ("compaction", admin.flush("t").await.and(admin.major_compact("t").await)),
            6 => {
                self.cluster.inject(Fault::expire_scanners()).await.unwrap();
                ("expiry", Ok(()))
            }
            7 => {
                self.cluster.role(server).kill().await.unwrap();
                self.pause(3000).await;
                self.cluster.role(server).restart().await.unwrap();
                ("kill", Ok(()))
            }
            _ => {
                self.cluster.inject(Fault::pause(server)).await.unwrap();
                self.pause(3000).await;
                self.cluster.inject(Fault::resume(server)).await.unwrap();
                ("pause", Ok(()))
            }
        };
        match outcome {
            Ok(()) => self.note(event),
            // Such as a split at a region's first key.
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidInput, "{event}: {error}"),
        }
    }

    async fn scan_and_compare(&self) {
        let query = Query::random(self);
        let oldest = self.history.borrow().len().saturating_sub(2);
        let mut scanner = self.table.scan(query.scan.clone()).await.unwrap();
        let (newest, read_point, mut found) = (self.history.borrow().len() - 1, scanner.read_point(), Vec::new());
        while let Some(row) = scanner.try_next().await.unwrap_or_else(|error| panic!("{error}: {query:?}")) {
            found.extend(entries(&row));
            match (self.below(60), scanner.token()) {
                (0, _) => self.pause(2 * LEASE.as_millis() as u64).await,
                (1..5, Ok(token)) => {
                    drop(scanner);
                    self.pause(2000).await;
                    scanner = connect(self.env, &self.cluster).await.table("t").unwrap().resume(&token).await.unwrap();
                    self.note(if row.goes_on() { "token within a row" } else { "token" });
                }
                _ => self.pause(100).await,
            }
        }
        // The read point lies between the call and its return.
        let candidates = &self.history.borrow()[oldest..=newest];
        let expected = query.apply(&candidates[0]);
        let is_snapshot = candidates.iter().any(|model| query.apply(model) == found);
        assert!(
            is_snapshot,
            "{query:?} at {read_point:?}, writes {oldest} to {newest}\nfound {found:?}\nfirst {expected:?}"
        );
        self.note("scan");
    }
}

/// A scan, and what the model needs to know of it.
#[derive(Debug)]
struct Query {
    scan: Scan,
    is_reversed: bool,
    rows: usize,
    /// The scan ends at the first row that has this key.
    fence: Option<String>,
    column: Option<&'static str>,
}

impl Query {
    fn random(story: &Story) -> Self {
        let scan = Scan::new().caching(1 + story.below(6) as u32).reply_bytes(1 + story.below(600));
        let mut query = Self { scan, is_reversed: story.below(3) == 0, rows: usize::MAX, fence: None, column: None };
        let mut with = |change: &dyn Fn(Scan) -> Scan, is_wanted: bool| {
            query.scan = if is_wanted { change(query.scan.clone()) } else { query.scan.clone() };
        };
        with(&Scan::reversed, query.is_reversed);
        with(&Scan::resumable, story.below(3) > 0);
        with(&|scan| scan.batch(1 + story.below(3) as u32), story.below(3) > 0);
        let (kind, number) = (story.below(8), 1 + story.below(ROWS));
        let filter = match kind {
            0 => format!("PageFilter({number})"),
            1 => format!("WHILE RowFilter(!=, 'binary:{}')", key(number)),
            _ => format!("QualifierFilter(=, 'binary:b') AND PageFilter({number})"),
        };
        with(&|scan| scan.filter(filter.parse().unwrap()), kind < 3);
        with(&|scan| scan.limit(number), kind == 3);
        match kind {
            0 | 3 => query.rows = number as usize,
            1 => query.fence = Some(key(number)),
            2 => (query.rows, query.column) = (number as usize, Some("b")),
            _ => {}
        }
        query
    }

    fn apply(&self, model: &Model) -> Vec<Entry> {
        let wanted = model.iter().filter(|((_, column), _)| self.column.is_none_or(|name| column[1..] == *name));
        let cells: Vec<Entry> = wanted.map(|((row, column), value)| (row.clone(), column.clone(), *value)).collect();
        let mut rows: Vec<_> = cells.chunk_by(|left, right| left.0 == right.0).collect();
        if self.is_reversed {
            rows.reverse();
        }
        let rows = rows.into_iter().take_while(|row| Some(&row[0].0) != self.fence.as_ref());
        rows.take(self.rows).flatten().cloned().collect()
    }
}

/// `HOWDAH_SEEDS=100..200` tries others.
#[test]
fn every_scan_is_one_snapshot_under_random_faults_splits_and_writes() {
    let seeds = std::env::var("HOWDAH_SEEDS").unwrap_or("0..2".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let events = RefCell::default();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        Sim::run(seed, async |sim| {
            let (cluster, table, admin) = start(sim.env()).await;
            let history = RefCell::new(vec![Model::new()]);
            let story = Story { env: sim.env(), cluster, table, admin, history, events: &events };
            for _ in 0..2 * ROWS {
                story.write().await;
            }
            let faults = ["Scan", "PinSnapshot", "Mutate"].into_iter().flat_map(|method| {
                [CallFault::drop(method).reply(), CallFault::cut(method).reply(), CallFault::cut(method)]
            });
            let others = [CallFault::fail("Scan.next", UNKNOWN_SCANNER), CallFault::delay("Scan", LEASE / 2)];
            for fault in faults.chain(others) {
                story.cluster.inject(fault.chance(0.01, story.env.random())).await.unwrap();
            }
            let writer = async {
                loop {
                    story.write().await;
                    story.pause(300).await;
                }
            };
            let troublemaker = async {
                loop {
                    story.make_trouble().await;
                    story.pause(1000).await;
                }
            };
            let reader = async || {
                for _ in 0..2 {
                    story.scan_and_compare().await;
                }
            };
            tokio::select! {
                biased;
                _ = join_all([reader(), reader(), reader(), reader()]) => {}
                _ = join(writer, troublemaker) => {}
            }
            assert_eq!(story.env.failure(), None);
        });
    }
    println!("{events:?}");
    assert_eq!(events.borrow().len(), 11, "not all things have happened: {events:?}");
}

#[test]
fn a_consumer_may_take_longer_than_the_lease_and_the_grace_period_together() {
    Sim::run(1, async |sim| {
        let (_cluster, table, admin) = start(sim.env()).await;
        fill(&table, 1).await;
        let whole = table.scan(Scan::new().caching(2)).await.unwrap();
        let one_region = table.scan(Scan::new().caching(2).stop_before(key(ROWS / 3))).await.unwrap();
        fill(&table, 2).await;
        admin.split_region_at(&admin.regions("t").await.unwrap()[0], key(8)).await.unwrap();
        admin.disable_table("t").await.unwrap();
        admin.enable_table("t").await.unwrap();
        sim.env().sleep(2 * GRACE).await;
        compact(sim.env(), &admin).await;
        for (scanner, rows) in [(whole, ROWS), (one_region, ROWS / 3)] {
            let values: Vec<_> = scanner.map(|row| row.unwrap().counter("f", "q").unwrap()).collect().await;
            assert_eq!(values, vec![1; rows as usize]);
        }
    });
}

#[test]
fn a_token_is_good_for_the_grace_period_and_then_says_that_its_snapshot_is_gone() {
    Sim::run(1, async |sim| {
        let (_cluster, table, admin) = start(sim.env()).await;
        fill(&table, 1).await;
        let token = table.scan(Scan::new().resumable()).await.unwrap().token().unwrap();
        fill(&table, 2).await;
        sim.env().sleep(GRACE * 9 / 10).await;
        compact(sim.env(), &admin).await;
        let values = table.resume(&token).await.unwrap().map(|row| row.unwrap().counter("f", "q").unwrap());
        assert_eq!(values.collect::<Vec<_>>().await, [1; ROWS as usize]);

        sim.env().sleep(2 * GRACE).await;
        compact(sim.env(), &admin).await;
        assert_eq!(table.resume(&token).await.unwrap_err().kind(), ErrorKind::SnapshotExpired);

        let token = table.scan(Scan::new().resumable()).await.unwrap().token().unwrap();
        admin.disable_table("t").await.unwrap();
        admin.truncate_table("t").await.unwrap();
        assert_eq!(table.resume(&token).await.unwrap_err().kind(), ErrorKind::SnapshotExpired);
    });
}

#[test]
fn closing_a_scanner_frees_its_history_at_once() {
    Sim::run(1, async |sim| {
        let (_cluster, table, admin) = start(sim.env()).await;
        fill(&table, 1).await;
        let scanner = table.scan(Scan::new().caching(2).resumable()).await.unwrap();
        let token = scanner.token().unwrap();
        fill(&table, 2).await;
        scanner.close().await;
        compact(sim.env(), &admin).await;
        assert_eq!(table.resume(&token).await.unwrap_err().kind(), ErrorKind::SnapshotExpired);
    });
}

#[test]
fn a_scanner_whose_client_cannot_reopen_reads_on_long_after_its_region_has_split_and_moved() {
    Sim::run(1, async |sim| {
        let (_cluster, table, admin) = start(sim.env()).await;
        fill(&table, 1).await;
        let (region, client) = (admin.regions("t").await.unwrap().remove(0), Client::new(sim.env(), "test"));
        let server = region.server().unwrap().to_owned();
        let call = async |request: ScanRequest| {
            let request = WithCells::from(ScanRequest { number_of_rows: Some(1), ..request });
            client.call(&server, &request, LEASE).await.unwrap()
        };
        let name = RegionSpecifier { kind: 2, value: region.encoded_name().to_owned().into() };
        let open = ScanRequest { region: Some(name), scan: Some(Default::default()), ..Default::default() };
        let scanner_id = call(open).await.message.scanner_id;
        admin.split_region_at(&region, key(8)).await.unwrap();
        for row in 1..ROWS / 3 {
            fill(&table, 2).await;
            admin.move_region(&admin.regions("t").await.unwrap()[row as usize % 2], None).await.unwrap();
            compact(sim.env(), &admin).await;
            sim.env().sleep(GRACE * 3 / 4).await;
            let reply = call(ScanRequest { scanner_id, next_call_seq: Some(row - 1), ..Default::default() }).await;
            let cell = CellRefs(&reply.cells).next().unwrap().unwrap();
            assert_eq!((cell.key.row, cell.value), (key(row).as_bytes(), &1_i64.to_be_bytes()[..]));
        }
    });
}
