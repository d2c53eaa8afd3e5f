//! A region's directory, as its owner at one epoch uses it.
//!
//! ```text
//! <region>/<family>/<file>         a store file; its name is its last sequence id and the epoch, in hexadecimal
//! <region>/.tmp/<epoch>/<file>     one that is being written
//! ```
//!
//! A store file appears by a rename out of its writer's own temporary directory. Each new owner removes its
//! predecessors' before it lists the files, so a server that was replaced can add none.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, io};

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use howdah_table_model::{Family, Schema};

use crate::clock::Sequence;
use crate::files::Files;
use crate::hfile::HFile;
use crate::store::{Memstore, Store, Stores};

const FILES_OPENED_AT_ONCE: usize = 8;

pub struct RegionDirectory {
    files: Arc<dyn Files>,
    path: String,
    schema: Arc<Schema>,
    epoch: u64,
    /// Makes the names of temporary files, so that no attempt meets what an earlier one left open.
    attempts: AtomicU64,
}

impl RegionDirectory {
    /// Fences the former owners, and then opens the store files.
    pub async fn claim(
        files: Arc<dyn Files>,
        path: String,
        schema: Arc<Schema>,
        epoch: u64,
        random: u32,
    ) -> io::Result<(Self, Stores)> {
        let directory = Self { files, path, schema, epoch, attempts: AtomicU64::new(u64::from(random) << 32) };
        directory.fence().await?;
        let stores = try_join_all(directory.schema.families.iter().map(|family| directory.load(family))).await?;
        Ok((directory, Stores(stores.into_iter().collect())))
    }

    /// Puts each frozen memstore in a store file, on disk. After an error it can be called again.
    pub async fn flush(&self, stores: &Stores, through: Sequence) -> io::Result<Vec<(Bytes, Arc<HFile>)>> {
        let mut flushed = Vec::new();
        for family in &self.schema.families {
            let Some(memstore) = stores.0.get(family.name.as_bytes()).and_then(|store| store.frozen.as_ref()) else {
                continue;
            };
            let (directory, name) = (self.family_path(family), format!("{:016x}{:016x}", through.0, self.epoch));
            let path = format!("{directory}/{name}");
            // An earlier attempt may have got this far.
            if !self.files.list(&directory).await?.contains(&name) {
                self.commit(family, memstore, through, &path).await?;
            }
            flushed.push((family.name.clone().into(), self.open(path).await?));
        }
        Ok(flushed)
    }

    async fn fence(&self) -> io::Result<()> {
        // Ours comes first: of two servers that do this at once, at least one then sees the other.
        self.files.mkdirs(&self.temporary_path(self.epoch)).await?;
        let names = self.files.list(&format!("{}/.tmp", self.path)).await?;
        let epochs: Vec<u64> = names.iter().filter_map(|name| name.parse().ok()).collect();
        if let Some(later) = epochs.iter().find(|epoch| **epoch > self.epoch) {
            return Err(io::Error::other(format!("{self} has been opened at the later epoch {later}")));
        }
        for earlier in epochs.into_iter().filter(|epoch| *epoch < self.epoch) {
            self.files.delete(&self.temporary_path(earlier)).await?;
        }
        Ok(())
    }

    async fn load(&self, family: &Family) -> io::Result<(Bytes, Store)> {
        let directory = self.family_path(family);
        let names = stream::iter(self.files.list(&directory).await?);
        let mut files = names.map(|name| self.open(format!("{directory}/{name}"))).buffered(FILES_OPENED_AT_ONCE);
        let mut store = Store::default();
        while let Some(file) = files.try_next().await? {
            store.add(file);
        }
        Ok((family.name.clone().into(), store))
    }

    async fn open(&self, path: String) -> io::Result<Arc<HFile>> {
        let input = self.files.open(&path).await?;
        HFile::open(path, input).await.map(Arc::new)
    }

    async fn commit(&self, family: &Family, memstore: &Memstore, through: Sequence, path: &str) -> io::Result<()> {
        let attempt = self.attempts.fetch_add(1, Ordering::Relaxed);
        let temporary = format!("{}/{attempt:016x}", self.temporary_path(self.epoch));
        let write_and_rename = async {
            let mut output = self.files.create(&temporary).await?;
            for piece in memstore.to_hfile(family.block_bytes as usize, through) {
                output.write(piece).await?;
            }
            output.close().await?;
            self.files.mkdirs(&self.family_path(family)).await?;
            self.files.rename(&temporary, path).await
        };
        let outcome = write_and_rename.await;
        if outcome.is_err() {
            // It may be what fills the disk. If it stays, the next owner removes it.
            let _ = self.files.delete(&temporary).await;
        }
        outcome
    }

    fn family_path(&self, family: &Family) -> String {
        format!("{}/{}", self.path, family.name)
    }

    fn temporary_path(&self, epoch: u64) -> String {
        format!("{}/.tmp/{epoch}", self.path)
    }
}

impl fmt::Display for RegionDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the region {:?}", self.path)
    }
}
