//! What a region's actor, its readers and its background work share.
//!
//! A change is made in memory first, and then committed. So a commit only writes down the present, any number of them
//! can be asked for, and what the last one no longer names can be deleted.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::NOT_SERVING_REGION;
use howdah_runtime::Watched;
use howdah_table_model::{RegionInfo, Schema};
use parking_lot::Mutex;

use super::contents::Contents;
use super::manifest::Manifest;
use super::{RegionDirectory, Shared};
use crate::clock::Sequence;
use crate::nonces::Nonces;
use crate::store::{ListedFile, Stores};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Core {
    pub shared: Arc<Shared>,
    pub info: RegionInfo,
    pub schema: Arc<Schema>,
    pub directory: RegionDirectory,
    pub nonces: Nonces,
    pub state: Mutex<State>,
    /// Why a flush, a commit or the undoing of a bulk load is being tried again.
    pub trouble: Watched<Option<String>>,
    /// Bulk loads share it, and the last commit waits for it.
    pub loading: tokio::sync::RwLock<()>,
    /// Whether the last manifest has been committed. Its lock makes commits take turns.
    sealed: tokio::sync::Mutex<bool>,
}

pub struct State {
    pub open: bool,
    pub contents: Contents,
    pub oldest_in_flight: Option<Sequence>,
    pub last_unlogged: Sequence,
    pub active_bytes: usize,
    pub frozen_bytes: usize,
    pub reads: u64,
    pub writes: u64,
}

impl State {
    /// Shows every write that has been answered, and none that is in flight.
    pub fn read_point(&self, shared: &Shared) -> Sequence {
        self.oldest_in_flight.map_or_else(|| shared.tick(), Sequence::previous)
    }
}

impl Core {
    pub fn new(
        shared: Arc<Shared>,
        info: RegionInfo,
        schema: Arc<Schema>,
        directory: RegionDirectory,
        contents: Contents,
    ) -> Self {
        let state = Mutex::new(State {
            open: true,
            contents,
            oldest_in_flight: None,
            last_unlogged: Sequence::default(),
            active_bytes: 0,
            frozen_bytes: 0,
            reads: 0,
            writes: 0,
        });
        let (nonces, trouble, sealed) = (shared.nonces.region(), Watched::default(), false.into());
        Self { shared, info, schema, directory, nonces, state, trouble, loading: Default::default(), sealed }
    }

    pub fn stores(&self) -> Arc<Stores> {
        self.state.lock().contents.stores.clone()
    }

    pub fn while_open<T>(&self, look: impl FnOnce(&mut State) -> T) -> Result<T, RemoteError> {
        let mut state = self.state.lock();
        if state.open { Ok(look(&mut state)) } else { Err(self.closed()) }
    }

    pub fn closed(&self) -> RemoteError {
        RemoteError::new(NOT_SERVING_REGION, format!("{} is closed", self.info.name().escape_ascii()))
    }

    /// Stores what the region holds now. With `seal`, nothing is stored after it.
    pub async fn commit(self: &Arc<Self>, seal: bool) -> io::Result<()> {
        let _no_bulk_load = if seal { Some(self.loading.write().await) } else { None };
        let mut sealed = self.sealed.lock().await;
        if *sealed {
            return Ok(());
        }
        let (shared, tuning) = (&self.shared, &self.shared.tuning);
        let (manifest, leaving) = {
            let contents = &self.state.lock().contents;
            let if_held = tuning.scanner_lease + tuning.scanner_grace;
            (contents.manifest(&self.schema, shared.env.now(), if_held), contents.leaving.len())
        };
        let clock = shared.tick();
        let nonces = vec![self.nonces.snapshot(Sequence(manifest.flushed_through), clock)];
        let (log, region, schema) = (shared.log.clone(), Some(self.info.to_wire()), Some(self.schema.wire().clone()));
        let manifest = Manifest { closed: seal, clock: clock.0, nonces, log, region, schema, ..manifest };
        self.directory.commit(&manifest).await?;
        *sealed = seal;
        let left: Vec<_> = self.state.lock().contents.leaving.drain(..leaving).collect();
        for (family, file) in left {
            shared.env.spawn(self.clone().let_go(family, file));
        }
        Ok(())
    }

    pub async fn commit_until_done(self: &Arc<Self>, seal: bool) {
        self.until_done("commit the manifest of", || self.commit(seal)).await;
    }

    /// Tries for as long as it takes.
    pub async fn until_done<T, F: Future<Output = io::Result<T>>>(&self, action: &str, attempt: impl Fn() -> F) -> T {
        let mut pause = FIRST_PAUSE;
        loop {
            let trouble = match attempt().await {
                Ok(done) => {
                    self.trouble.set(None);
                    return done;
                }
                Err(error) => format!("cannot {action} {}: {error}", self.directory),
            };
            log::warn!("{trouble}; the next try is in {pause:?}");
            self.trouble.set(Some(trouble));
            self.shared.env.sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Deletes a file that no manifest names, once no read uses it. A borrowed one is left to the Master.
    pub async fn let_go(self: Arc<Self>, family: usize, file: ListedFile) {
        let ListedFile { referenced_region, name, readers, .. } = file;
        readers.gone().await;
        match referenced_region {
            Some(referenced_region) => self.state.lock().contents.borrowed.retain(|region, files| {
                *files -= usize::from(*region == referenced_region);
                *files > 0
            }),
            None => {
                let path = self.directory.file_path(&self.schema.families[family], &name);
                if let Err(error) = self.directory.discard(&path).await {
                    log::info!("the file {path:?} stays until its region is next opened: {error}");
                }
            }
        }
    }
}
