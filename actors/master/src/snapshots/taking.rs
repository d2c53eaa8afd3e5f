//! One attempt at a snapshot.
//!
//! 1. Every server is asked for nothing, so that one that is silent holds up no writer.
//! 2. Each cuts its regions, and holds back the answers to later writes.
//! 3. Once all have, each lets those go, flushes the earlier writes, and names the files that have them.
//! 4. The manifest is written below the Master's own directory, and renamed into place.

use std::io;
use std::time::Duration;

use futures::future::{join_all, try_join, try_join_all};
use howdah_protocol::Rpc;
use howdah_protocol::hbase::cluster::{Addressee, CaptureRegionsRequest, CutRegionsRequest, RegionEpoch};
use howdah_protocol::hbase::{Body, SnapshotDescription, SnapshotManifest, SnapshotRegion, TableSchema};
use howdah_runtime::wire::CallError;
use howdah_table_model::{SNAPSHOT_INFO, SNAPSHOT_MANIFEST, snapshots_directory};
use prost::Message;

use crate::work::{BRIEF_TIMEOUT, REGIONS_TIMEOUT, WorkError, Worker};

/// Writers wait this long only if the Master or a server fails between two calls. They usually wait for one round trip.
const HOLD: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Taking {
    pub description: SnapshotDescription,
    pub schema: TableSchema,
    pub shares: Vec<Share>,
    /// The table is disabled, so there is nothing to cut.
    pub are_closed: bool,
}

/// The regions that one server is to capture.
#[derive(Debug)]
pub struct Share {
    pub address: String,
    pub to: Addressee,
    pub regions: Vec<RegionEpoch>,
}

impl Worker {
    pub async fn take_snapshot(&self, taking: Taking) -> Result<(), WorkError> {
        let (description, directory) = (&taking.description, &self.snapshots);
        match directory.description(&description.name).await? {
            // An earlier attempt has got further than its Master knew.
            Some(stored) if stored == *description => return Ok(()),
            Some(_) => return Err(WorkError::NameTaken),
            None => {}
        }
        let manifest = SnapshotManifest { regions: self.capture(&taking).await?, schema: taking.schema };
        let draft = self.lock.make_draft().await?;
        let store = async {
            let [info, list] = [SNAPSHOT_INFO, SNAPSHOT_MANIFEST].map(|file| format!("{draft}/{file}"));
            let info = self.lock.write(&info, description.encode_to_vec().into());
            try_join(info, self.lock.write(&list, manifest.encode_to_vec().into())).await?;
            self.fs.mkdirs(&snapshots_directory(&directory.root)).await?;
            self.fs.rename(&draft, &directory.path(&description.name)).await
        };
        Ok(store.await.inspect_err(|_| self.lock.discard(vec![draft.clone()]))?)
    }

    async fn capture(&self, taking: &Taking) -> Result<Vec<SnapshotRegion>, WorkError> {
        let cut = (!taking.are_closed).then(|| self.env.random());
        if let Some(cut) = cut {
            self.cut(&taking.shares, cut, None).await?;
            if let Err(error) = self.cut(&taking.shares, cut, Some(HOLD)).await {
                // This ends the others' holds early.
                return self.cut(&taking.shares, cut, Some(Duration::ZERO)).await.and(Err(error));
            }
        }
        let capture = |Share { address, to, regions }: &Share| {
            let request =
                CaptureRegionsRequest { to: to.clone(), regions: regions.clone(), cut, schema: taking.schema.clone() };
            let address = address.clone();
            async move { self.call_until_silent(&address, &request).await }
        };
        let replies = try_join_all(Vec::from_iter(taking.shares.iter().map(capture))).await?;
        Ok(replies.into_iter().flat_map(|reply| reply.regions).collect())
    }

    /// The work may take long, but another server can do it if this one is gone.
    pub(super) async fn call_until_silent<R>(&self, address: &str, request: &R) -> Result<R::Reply, CallError>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let call = self.servers.call(address, request, REGIONS_TIMEOUT);
        self.env.await_peer(Some(address), REGIONS_TIMEOUT, call).await.map_err(io::Error::from)?
    }

    /// Without a hold, it names no region.
    async fn cut(&self, shares: &[Share], cut: u64, hold: Option<Duration>) -> Result<(), WorkError> {
        let order = |Share { address, to, regions }: &Share| {
            let (regions, address) = (hold.map(|_| regions.clone()).unwrap_or_default(), address.clone());
            let request = CutRegionsRequest {
                to: to.clone(),
                regions,
                cut,
                hold_millis: hold.unwrap_or_default().as_millis() as u64,
            };
            async move { self.servers.call(&address, &request, BRIEF_TIMEOUT).await }
        };
        Ok(join_all(Vec::from_iter(shares.iter().map(order)))
            .await
            .into_iter()
            .try_for_each(|reply| reply.map(drop))?)
    }
}
