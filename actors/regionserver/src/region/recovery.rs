//! Gets regions ready to serve: fences their former owners, and puts what dead servers logged for them in store files.
//!
//! No log is split. Each is read once for all the regions of one order. A region serves only after this, so at most one
//! of the logs holds writes that its files lack, and those come in the order of their sequence ids.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use howdah_table_model::{RegionInfo, Schema};

use super::{RegionDirectory, Shared, region_key};
use crate::clock::Sequence;
use crate::store::Stores;
use crate::wal::{Record, RegionKey, Replay};

const REGIONS_AT_ONCE: usize = 16;

pub struct Assignment {
    pub info: RegionInfo,
    pub epoch: u64,
    pub dead_logs: Vec<String>,
}

pub struct Recovered {
    pub assignment: Assignment,
    pub directory: RegionDirectory,
    pub stores: Stores,
    replayed_through: Sequence,
    unflushed_bytes: usize,
}

pub async fn recover(shared: &Shared, schema: &Arc<Schema>, regions: Vec<Assignment>) -> io::Result<Vec<Recovered>> {
    let claims = stream::iter(regions).map(|assignment| Recovered::claim(shared, schema, assignment));
    let mut regions: BTreeMap<RegionKey, Recovered> = claims.buffered(REGIONS_AT_ONCE).try_collect().await?;
    let mut logs: Vec<_> = regions.values().flat_map(|region| region.assignment.dead_logs.clone()).collect();
    logs.sort();
    logs.dedup();
    for log in &logs {
        let mut records = Replay::open(&*shared.files, log).await?;
        while let Some(record) = records.next().await? {
            let Some(region) = regions.get_mut(&record.region) else { continue };
            if region.assignment.dead_logs.contains(log) {
                region.replay(&record)?;
            }
            if region.unflushed_bytes >= shared.flush_bytes(schema) {
                region.flush().await?;
            }
        }
    }
    let flush = |mut region: Recovered| async move { region.flush().await.map(|()| region) };
    stream::iter(regions.into_values().collect::<Vec<_>>()).map(flush).buffered(REGIONS_AT_ONCE).try_collect().await
}

impl Recovered {
    async fn claim(shared: &Shared, schema: &Arc<Schema>, assignment: Assignment) -> io::Result<(RegionKey, Self)> {
        let (files, path) = (shared.files.clone(), assignment.info.directory(&shared.root));
        let (directory, stores) =
            RegionDirectory::claim(files, path, schema.clone(), assignment.epoch, shared.env.random() as u32).await?;
        let key = region_key(&assignment.info);
        Ok((key, Self { assignment, directory, stores, replayed_through: Sequence::default(), unflushed_bytes: 0 }))
    }

    fn replay(&mut self, record: &Record) -> io::Result<()> {
        let malformed = |error| io::Error::other(format!("a logged write to {} is malformed: {error}", self.directory));
        self.unflushed_bytes += self.stores.insert(record.edit.cells(), record.sequence).map_err(malformed)?;
        self.replayed_through = self.replayed_through.max(record.sequence);
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        let frozen = self.stores.frozen();
        self.stores = frozen.flushed(self.directory.flush(&frozen, self.replayed_through).await?);
        self.unflushed_bytes = 0;
        Ok(())
    }
}
