//! What a region's actor, its readers and its background work share.
//!
//! A change is made in memory first, and then committed. So a commit only writes down the present, any number of them
//! can be asked for, and what the last one no longer names can be deleted.
//!
//! # The order of locks
//!
//! Whoever holds one of these takes only later ones. The last three are never held across an `await`.
//!
//! | Lock                     | Held by                                                 |
//! |--------------------------|---------------------------------------------------------|
//! | the `Incarnation`'s turn | an order of the Master's: open, flush or close          |
//! | `Core::loading`          | each bulk load, shared; the last commit, alone          |
//! | `Core::sealed`           | a commit                                                |
//! | `Compactions::stores`    | whoever chooses or ends a compaction                    |
//! | `Shared::pressure_eased` | a writer that is held back, while it looks at the cause |
//! | `Core::state`            | a closure given to `read`, `update` or `while_open`     |
//!
//! A [`Pin`](super::Pin) takes the last when it is dropped, so none may be dropped in such a closure.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::NOT_SERVING_REGION;
use howdah_runtime::{Backoff, Watched};
use howdah_table_model::{RegionInfo, Schema};
use parking_lot::Mutex;

use super::contents::Contents;
use super::manifest::Manifest;
use super::state::State;
use super::{RegionDirectory, Shared};
use crate::clock::Sequence;
use crate::nonces::Nonces;
use crate::store::{ListedFile, Stores};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

pub struct Core {
    pub shared: Arc<Shared>,
    pub info: RegionInfo,
    pub schema: Arc<Schema>,
    pub directory: RegionDirectory,
    pub nonces: Nonces,
    state: Mutex<State>,
    /// Why a flush, a commit or the undoing of a bulk load is being tried again.
    pub trouble: Watched<Option<String>>,
    /// Bulk loads share it, and the last commit waits for it.
    loading: tokio::sync::RwLock<()>,
    /// Whether the last manifest has been committed. Its lock makes commits take turns.
    sealed: tokio::sync::Mutex<bool>,
}

impl Core {
    pub fn new(
        shared: Arc<Shared>,
        info: RegionInfo,
        schema: Arc<Schema>,
        directory: RegionDirectory,
        contents: Contents,
    ) -> Self {
        let state = Mutex::new(State::new(contents));
        let (nonces, trouble, sealed) = (shared.nonces.region(), Watched::default(), false.into());
        Self { shared, info, schema, directory, nonces, state, trouble, loading: Default::default(), sealed }
    }

    pub fn stores(&self) -> Arc<Stores> {
        self.read(State::stores)
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.state.lock())
    }

    pub fn while_open<T>(&self, change: impl FnOnce(&mut State) -> T) -> Result<T, RemoteError> {
        self.update(|state| if state.is_open() { Ok(change(state)) } else { Err(self.closed()) })
    }

    /// The region's last manifest waits until this is dropped.
    pub async fn delay_close(&self) -> tokio::sync::RwLockReadGuard<'_, ()> {
        self.loading.read().await
    }

    pub fn closed(&self) -> RemoteError {
        RemoteError::new(NOT_SERVING_REGION, format!("{} is closed", self.info.name().escape_ascii()))
    }

    /// Stores what the region holds now, which makes a flush, a compaction or a bulk load durable.
    /// With `seal`, nothing is stored after it.
    pub async fn commit(self: &Arc<Self>, seal: bool) -> io::Result<()> {
        let _no_bulk_load = if seal { Some(self.loading.write().await) } else { None };
        let mut sealed = self.sealed.lock().await;
        if *sealed {
            return Ok(());
        }
        let (shared, tuning) = (&self.shared, &self.shared.tuning);
        let if_held = tuning.scanner_lease + tuning.scanner_grace;
        let (manifest, obsolete) = self.read(|state| {
            (state.contents().manifest(&self.schema, shared.env.now(), if_held), state.contents().obsolete_files())
        });
        let clock = shared.tick();
        let nonces = vec![self.nonces.snapshot(Sequence(manifest.flushed_through), clock)];
        let (log, region, schema) = (shared.log.clone(), Some(self.info.to_wire()), Some(self.schema.wire().clone()));
        let manifest = Manifest { closed: seal, clock: clock.0, nonces, log, region, schema, ..manifest };
        self.directory.commit(&manifest).await?;
        *sealed = seal;
        // Only so many: a file that became obsolete during the commit is still named by this manifest.
        for (family, file) in self.update(|state| state.contents_mut().take_obsolete(obsolete)) {
            shared.env.spawn(self.clone().delete_when_unused(family, file));
        }
        Ok(())
    }

    pub async fn commit_until_done(self: &Arc<Self>, seal: bool) {
        self.until_done("commit the manifest of", || self.commit(seal)).await;
    }

    /// Tries for as long as it takes.
    pub async fn until_done<T, F: Future<Output = io::Result<T>>>(&self, action: &str, attempt: impl Fn() -> F) -> T {
        let mut backoff = BACKOFF;
        loop {
            let trouble = match attempt().await {
                Ok(done) => {
                    self.trouble.set(None);
                    return done;
                }
                Err(error) => format!("cannot {action} {}: {error}", self.directory),
            };
            let pause = backoff.next_pause(self.shared.env.random());
            log::warn!("{trouble}; the next try is in {pause:.1?}");
            self.trouble.set(Some(trouble));
            self.shared.env.sleep(pause).await;
        }
    }

    /// Retires a file that no manifest names, once no read uses it. A referenced one is left to the Master.
    pub async fn delete_when_unused(self: Arc<Self>, family: usize, file: ListedFile) {
        let ListedFile { reference, name, readers, .. } = file;
        readers.gone().await;
        match reference {
            Some(region) => self.update(|state| state.contents_mut().drop_reference(&region)),
            None => {
                let path = self.directory.file_path(&self.schema.families[family], &name);
                if let Err(error) = self.directory.retire(&path).await {
                    log::info!("the file {path:?} stays until its region is next opened: {error}");
                }
            }
        }
    }
}
