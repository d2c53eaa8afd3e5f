//! The tables are replicated to a second cluster, which ends up with the same cells, and sends its own writes back.

use std::cell::Cell;
use std::time::Duration;

use futures::TryStreamExt;
use howdah::table::{Admin, Connection, Delete, Peer, Put, Row, Scan, TableDescriptor};
use howdah::{Auth, Cluster};

use crate::world::{Client, World};
use crate::{Verdict, ensure, lists, scans};

const MACHINE: u8 = 100;
/// Written at both sites.
pub const TABLE: &str = "shared";
const TABLES: [&str; 3] = [lists::TABLE, scans::TABLE, TABLE];
const DRAIN_TIMEOUT: Duration = Duration::from_secs(300);

pub struct SecondSite {
    cluster: Cluster,
    /// Without credentials it cannot send anything back.
    is_source: bool,
    writes: Cell<u64>,
}

impl SecondSite {
    /// The other tables must be there already, and their first rows are copied.
    pub async fn create(Client { world, tables, .. }: &Client<'_>) -> Verdict<Self> {
        let machine = world.sim.machine(MACHINE);
        let builder = Cluster::builder().data_dir("/data").listen(machine.ip()).free_ports(false).auth(Auth::None);
        let cluster = builder.start_on(&machine.env().role("second site")).await?;
        let (here, there) = (tables.admin(), cluster.tables()?.admin());
        here.create_split_table(&TableDescriptor::new(TABLE).with_family("f"), ["m"]).await?;
        for table in TABLES {
            let plain = here.describe(table).await?;
            let families = plain.families().iter().map(|family| family.clone().with_option("REPLICATION_SCOPE", 1));
            let replicated = families.fold(plain.clone(), TableDescriptor::with_family);
            here.modify_table(&replicated).await?;
            there.create_table(&replicated).await?;
            for row in rows(tables, table).await? {
                let copy = |put: Put, it: &howdah::table::Cell| {
                    put.version(it.family(), it.qualifier(), it.timestamp(), it.value())
                };
                cluster.tables()?.table(table)?.put(row.cells().iter().fold(Put::new(row.key()), copy)).await?;
            }
        }
        here.add_peer(&Peer::new("there", format!("{}:2181:/hbase", machine.ip()))).await?;
        if !world.has_tokens {
            there.add_peer(&Peer::new("here", format!("hbase+rpc://{}", world.addresses(world.masters())))).await?;
        }
        Ok(Self { cluster, is_source: !world.has_tokens, writes: Cell::new(0) })
    }

    /// Each write has the same timestamp, so only their order decides what stays.
    pub async fn overwrite(&self, Client { world, tables, .. }: &Client<'_>) -> Verdict {
        let table = tables.table(TABLE)?;
        while world.goes_on_within(300).await {
            let (row, number) = ([world.rng().u8(b'a'..=b'z') & !3], self.writes.replace(self.writes.get() + 1));
            world.outcome("puts and deletes", table.put(Put::new(row).version("f", "q", 1, number.to_string())).await);
        }
        Ok(())
    }

    pub async fn write_there(&self, world: &World) -> Verdict {
        let (table, mut rng) = (self.cluster.tables()?.table(TABLE)?, world.rng());
        while self.is_source && world.goes_on_within(600).await {
            let row = format!("{}{}", rng.lowercase(), rng.u8(..2));
            match rng.u8(..4) {
                0 => table.delete(Delete::new(row)).await?,
                _ => table.put(Put::new(row).column("f", "q", rng.u64(..).to_string())).await?,
            }
        }
        Ok(())
    }

    /// The queues then wait, while regions move and servers die.
    pub async fn pause_at_times(&self, Client { world, tables, .. }: &Client<'_>) -> Verdict {
        while world.goes_on_within(20_000).await {
            world.outcome("replication: pauses", tables.admin().disable_peer("there").await);
            world.pause_within(20_000).await;
            world.outcome("replication: resumptions", tables.admin().enable_peer("there").await);
        }
        Ok(())
    }

    /// To be repeated until it succeeds.
    pub async fn resume(Client { tables, .. }: &Client<'_>) -> Verdict {
        Ok(tables.admin().enable_peer("there").await?)
    }

    pub async fn check(&self, Client { world, tables, .. }: &Client<'_>) -> Verdict {
        let there = self.cluster.tables()?;
        drain(&tables.admin(), "there").await?;
        if self.is_source {
            drain(&there.admin(), "here").await?;
        }
        for table in TABLES {
            let (original, copy) = (rows(tables, table).await?, rows(&there, table).await?);
            let difference = original.iter().zip(&copy).find(|(one, other)| one != other);
            ensure!(original == copy, "the second site has other rows in {table}: {difference:?}");
        }
        world.count("runs with a second site");
        Ok(())
    }
}

async fn drain(admin: &Admin, peer: &str) -> Verdict {
    let drained = admin.drain_peer(peer, DRAIN_TIMEOUT).await;
    ensure!(drained.is_ok(), "{drained:?}: {:?}", admin.status().await?.backlogs);
    Ok(())
}

async fn rows(tables: &Connection, table: &str) -> Verdict<Vec<Row>> {
    Ok(tables.table(table)?.scan(Scan::new()).await?.try_collect().await?)
}
