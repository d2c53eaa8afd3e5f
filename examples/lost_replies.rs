//! Loses replies to a scan, once with the server's replay and once with `howdah.scanner.replay=false`, which is how
//! Apache HBase answers.
//!
//! The scanning client here keeps the rules of HBase's 1.2 client; `tests/interop/broken_scans.py` runs that one itself.
//!
//! ```text
//! cargo run --example lost_replies -- --rows 2000 --lost 2
//! ```

use std::error::Error;
use std::time::Duration;

use clap::Parser;
use howdah::table::{Put, TableDescriptor};
use howdah::{Bytes, CallFault, Cluster};
use howdah_protocol::hbase::exception::OUT_OF_ORDER_SCANNER_NEXT;
use howdah_protocol::hbase::{RegionSpecifier, Scan, ScanRequest, ScanResponse, WithCells};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, hbase_rpc};
use howdah_table_model::CellRefs;

const ROWS_A_CALL: u32 = 100;
const GIVES_UP: &str = "Failed after retry of OutOfOrderScannerNextException: was there a rpc timeout?";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Scans a table while replies are lost, with and without replay.
#[derive(Parser)]
struct Workload {
    /// Rows in the table.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1000..=1_000_000))]
    rows: u32,
    /// Batches whose first reply is lost, one after another.
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u64).range(..=5))]
    lost: u64,
}

fn main() -> Result<()> {
    let workload = Workload::parse();
    [true, false].into_iter().try_for_each(|replay| futures::executor::block_on(workload.run(replay)))
}

impl Workload {
    async fn run(&self, replay: bool) -> Result<()> {
        let cluster = Cluster::builder().faults(true).setting("howdah.scanner.replay", replay).start().await?;
        let (tables, keys) = (cluster.tables()?, (0..self.rows).map(|number| format!("{number:07}")));
        tables.admin().create_table(&TableDescriptor::new("t").with_family("f")).await?;
        tables.table("t")?.put_all(keys.clone().map(|key| Put::new(key).column("f", "q", "value"))).await?;
        let region = tables.admin().regions("t").await?.remove(0);
        // The answer to each repeat gets through, and the reply after it is lost.
        for repeats in 0..self.lost {
            cluster.inject(CallFault::cut("Scan.next").reply().skip(3 + repeats).count(1)).await?;
        }

        let (env, _threads) = Env::real(1)?;
        let client = OldClient {
            rpc: hbase_rpc::Client::new(&env, "example"),
            server: region.server().ok_or("the region is not open")?.into(),
            region: RegionSpecifier { value: Bytes::copy_from_slice(region.name()), ..RegionSpecifier::default() },
        };
        let (outcome, must_fail) = (client.scan().await?, !replay && self.lost >= 2);
        let got = outcome.as_ref().map_or(GIVES_UP.into(), |rows| format!("{} rows", rows.len()));
        println!("replay {}, {} replies lost: {got}", if replay { "on" } else { "off" }, self.lost);
        match outcome {
            Some(rows) if !must_fail && rows.iter().cloned().eq(keys.map(String::into_bytes)) => Ok(()),
            None if must_fail => Ok(()),
            _ => Err("that is not what the client should get".into()),
        }
    }
}

struct OldClient {
    rpc: hbase_rpc::Client,
    server: String,
    region: RegionSpecifier,
}

impl OldClient {
    /// It repeats a call whose reply is lost. Told that the repeat is out of order, it opens a scanner after its last
    /// row; told so again with no rows in between, it gives up.
    async fn scan(&self) -> Result<Option<Vec<Vec<u8>>>> {
        let (mut rows, mut may_reopen) = (Vec::<Vec<u8>>::new(), true);
        loop {
            let scan = Scan { start_row: rows.last().map(|row| [&row[..], &[0]].concat().into()), ..Scan::default() };
            let (region, scan) = (Some(self.region.clone()), Some(scan));
            let open = ScanRequest { region, scan, number_of_rows: Some(0), ..ScanRequest::default() };
            let scanner_id = self.call(open).await?.message.scanner_id;
            for next_call_seq in (0..).map(Some) {
                let next =
                    ScanRequest { scanner_id, next_call_seq, number_of_rows: Some(ROWS_A_CALL), ..Default::default() };
                let reply = match self.call(next).await {
                    Err(CallError::Remote(error)) if error.is(OUT_OF_ORDER_SCANNER_NEXT) => break,
                    reply => reply?,
                };
                rows.extend(CellRefs(&reply.cells).flatten().map(|cell| cell.key.row.to_vec()));
                if !reply.message.more_results_in_region() {
                    return Ok(Some(rows));
                }
                may_reopen = true;
            }
            if !std::mem::take(&mut may_reopen) {
                return Ok(None);
            }
        }
    }

    async fn call(&self, request: ScanRequest) -> std::result::Result<WithCells<ScanResponse>, CallError> {
        let (request, mut tries) = (WithCells::from(request), 0);
        loop {
            match self.rpc.call(&self.server, &request, Duration::from_secs(60)).await {
                Err(error) if !matches!(error, CallError::Remote(_)) && tries < 200 => tries += 1,
                outcome => return outcome,
            }
        }
    }
}
