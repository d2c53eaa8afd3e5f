//! A writer adds each row only after the one before, in one region after another. So a snapshot must have the first so
//! many, and so must each clone of it, and a table that is restored from it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use futures::TryStreamExt;
use howdah::table::{self, Admin, Put, Scan, TableDescriptor};

use crate::world::Client;
use crate::{Verdict, ensure};

pub const TABLE: &str = "chain";
const CLONE: &str = "clone";
/// Each one that a fault leaves behind has regions that must be kept running.
const MAX_CLONES: usize = 4;

#[derive(Default)]
pub struct TableSnapshots {
    acknowledged: Cell<usize>,
    /// How many rows each may have. Once it has been read, that is one number.
    taken: RefCell<BTreeMap<String, RangeInclusive<usize>>>,
    clones: Cell<usize>,
}

fn key(number: usize) -> String {
    format!("{}{number}", char::from(b'a' + (number * 11 % 26) as u8))
}

impl TableSnapshots {
    pub async fn create(client: &Client<'_>) -> Verdict<Self> {
        client.tables.admin().create_split_table(&TableDescriptor::new(TABLE).with_family("f"), ["i", "r"]).await?;
        Ok(Self::default())
    }

    pub async fn write(&self, Client { world, tables, .. }: &Client<'_>) -> Verdict {
        let table = tables.table(TABLE)?;
        while world.goes_on_within(400).await {
            // In bursts, so that some fall within the instant of a snapshot.
            for _ in 0..world.rng().u8(1..4) {
                let next = self.acknowledged.get();
                if world
                    .outcome("puts and deletes", table.put(Put::new(key(next)).column("f", "q", key(next))).await)
                    .is_some()
                {
                    self.acknowledged.set(next + 1);
                }
            }
        }
        Ok(())
    }

    pub async fn work(&self, client: &Client<'_>) -> Verdict {
        let (world, admin, mut rng, mut taken) = (client.world, client.tables.admin(), client.world.rng(), 0);
        while world.goes_on_within(6000).await {
            let chosen = rng.choice(Vec::from_iter(self.taken.borrow().keys().cloned()));
            match (chosen, rng.u8(..4)) {
                (Some(name), 0) => {
                    self.taken.borrow_mut().remove(&name);
                    world.outcome("snapshots of tables: deleted", admin.delete_snapshot(&name).await);
                }
                (Some(name), 1) if self.clones.get() < MAX_CLONES => {
                    world.outcome(
                        "snapshots of tables: cloned and restored",
                        self.clone_and_restore(client, &name).await?,
                    );
                }
                _ => {
                    taken += 1;
                    let (name, least) = (format!("s{taken}"), self.acknowledged.get());
                    if world.outcome("snapshots of tables: taken", admin.snapshot(&name, TABLE, None).await).is_some() {
                        self.taken.borrow_mut().insert(name, least..=self.acknowledged.get() + 1);
                    }
                }
            }
        }
        Ok(())
    }

    pub async fn check_and_delete(&self, client: &Client<'_>) -> Verdict {
        let (admin, names) = (client.tables.admin(), Vec::from_iter(self.taken.borrow().keys().cloned()));
        for name in names {
            let clone = self.next_clone();
            admin.clone_snapshot(&name, &clone).await?;
            // A clone must outlive its snapshot.
            admin.delete_snapshot(&name).await?;
            client.world.pause_within(200).await;
            self.read(client, &clone, &name).await??;
            drop_table(&admin, &clone).await?;
        }
        Ok(())
    }

    /// To be repeated until it succeeds, since what a client has given up on can still be under way.
    pub async fn clear_away(Client { tables, fs, .. }: &Client<'_>) -> Verdict {
        let admin = tables.admin();
        for snapshot in admin.list_snapshots().await? {
            admin.delete_snapshot(&snapshot.name).await?;
        }
        for table in admin.list_tables().await?.iter().filter(|table| table.starts_with(CLONE)) {
            drop_table(&admin, table).await?;
        }
        let directories = fs.list("/hbase/data/default").await?.into_iter().filter(|it| it.name().starts_with(CLONE));
        for path in directories.map(|directory| directory.path).chain(["/hbase/archive".into()]) {
            let bytes = if fs.exists(&path).await? { fs.content_summary(&path).await?.length } else { 0 };
            ensure!(bytes == 0, "{bytes} bytes are left over in {path}");
        }
        Ok(())
    }

    fn next_clone(&self) -> String {
        format!("{CLONE}{}", self.clones.replace(self.clones.get() + 1))
    }

    async fn clone_and_restore(&self, client: &Client<'_>, name: &str) -> Verdict<table::Result<()>> {
        let (admin, clone, mut rng) = (client.tables.admin(), self.next_clone(), client.world.rng());
        let steps = async {
            admin.clone_snapshot(name, &clone).await?;
            for key in ["c", "f"].into_iter().filter(|_| rng.bool()) {
                let holder =
                    admin.regions(&clone).await?.into_iter().rfind(|region| region.start_key() < key.as_bytes());
                if let Some(region) = holder.filter(|region| region.end_key() != key.as_bytes()) {
                    admin.split_region_at(&region, key).await?;
                }
            }
            admin.disable_table(&clone).await?;
            admin.snapshot(&clone, &clone, None).await?;
            admin.enable_table(&clone).await?;
            client.tables.table(&clone)?.put(Put::new("a mistake").column("f", "q", "")).await?;
            admin.disable_table(&clone).await?;
            admin.restore_snapshot(&clone).await?;
            admin.delete_snapshot(&clone).await?;
            admin.enable_table(&clone).await
        };
        match steps.await {
            Ok(()) => Ok(self.read(client, &clone, name).await?.and(drop_table(&admin, &clone).await)),
            failed => Ok(failed),
        }
    }

    async fn read(&self, client: &Client<'_>, table: &str, snapshot: &str) -> Verdict<table::Result<()>> {
        let scanning = async { client.tables.table(table)?.scan(Scan::new()).await?.try_collect::<Vec<_>>().await };
        let rows = match scanning.await {
            Ok(rows) => Vec::from_iter(rows.iter().map(|row| row.key().escape_ascii().to_string())),
            Err(error) => return Ok(Err(error)),
        };
        let (mut expected, allowed) = (Vec::from_iter((0..rows.len()).map(key)), self.taken.borrow()[snapshot].clone());
        expected.sort();
        ensure!(rows == expected, "{table}, from the snapshot {snapshot}, has a gap: {rows:?}");
        ensure!(allowed.contains(&rows.len()), "{table}, from {snapshot}, has {} rows and not {allowed:?}", rows.len());
        self.taken.borrow_mut().insert(snapshot.into(), rows.len()..=rows.len());
        Ok(Ok(()))
    }
}

async fn drop_table(admin: &Admin, table: &str) -> table::Result<()> {
    if admin.is_enabled(table).await? {
        admin.disable_table(table).await?;
    }
    admin.delete_table(table).await
}
