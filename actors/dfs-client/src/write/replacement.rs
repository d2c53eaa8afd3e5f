//! Giving a pipeline the nodes that it lacks.
//!
//! The NameNode copies no open block, and a log's block can stay open for hours. So the writer itself goes on looking
//! for nodes, also among those that it has dropped: most often they have only restarted.

use std::io;
use std::time::Duration;

use futures::future::join_all;
use howdah_protocol::hdfs::transfer::Op;
use howdah_protocol::hdfs::{DatanodeInfo, GetAdditionalDatanode, OpHeader, OpReply, ReadBlock, Token, TransferBlock};
use howdah_runtime::Backoff;

use super::route::{Hop, Route};
use super::streamer::DataStreamer;
use crate::connection::{Connection, refusal};
use crate::read::locate;

pub(super) const FIRST_SEARCH_PAUSE: Duration = Duration::from_secs(1);
/// A node that answers and then fails to join holds the stream up each time, so the searches then come less often.
pub(super) const FAILED_JOINS: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
/// The NameNode offers a node for minutes after its death, so each is asked first whether it is there.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Nodes that one search may find silent.
const PROBES: usize = 4;

/// A node that the NameNode offers, with the token that lets a block be copied to it.
pub(super) struct AdditionalNode {
    pub hop: Hop,
    token: Token,
}

impl DataStreamer {
    /// Looks for a further node while packets flow. It never ends if the pipeline is whole.
    pub(super) async fn await_additional_node(&self, route: &Route) -> AdditionalNode {
        if route.hops.len() >= route.full_length {
            return std::future::pending().await;
        }
        loop {
            self.client.env().sleep(self.search_pause).await;
            // The NameNode itself makes up the replicas of a block that has ended.
            if let Some(additional) = self.find_additional_node(route, &mut Vec::new()).await
                && !self.queue.look(|packets| packets.extent().is_ending)
            {
                return additional;
            }
        }
    }

    /// A node that answers, and is neither in `route` nor among the `tried`, to which it is added. One that has failed
    /// this stream before is the last choice.
    pub(super) async fn find_additional_node(
        &self,
        route: &Route,
        tried: &mut Vec<DatanodeInfo>,
    ) -> Option<AdditionalNode> {
        let mut avoided = self.excluded();
        for _ in 0..PROBES {
            let mut offer = self.ask_for_node(route, tried, &avoided).await;
            if offer.is_none() && !std::mem::take(&mut avoided).is_empty() {
                offer = self.ask_for_node(route, tried, &[]).await;
            }
            let offer = offer?;
            tried.push(offer.hop.node.clone());
            if self.answers(route, &offer.hop).await {
                return Some(offer);
            }
        }
        None
    }

    /// Copies what `source` has to `additional`, and puts that at the pipeline's end. No packet may be on its way.
    pub(super) async fn copy_to_node(
        &self,
        route: &mut Route,
        source: usize,
        additional: AdditionalNode,
        timeout: Duration,
    ) -> bool {
        let AdditionalNode { hop: additional, token } = additional;
        let op = Op::Transfer(TransferBlock {
            header: OpHeader::new(route.block.clone(), token.clone(), self.client.name()),
            targets: vec![additional.node.clone()],
            target_storage_types: vec![additional.storage_type],
            target_storage_ids: vec![additional.storage_id.clone()],
        });
        let reply = self.request(&route.hops[source], &op, &token, timeout).await;
        let copied = reply.and_then(|reply| reply.is_success().then_some(()).ok_or_else(|| refusal(&reply)));
        match &copied {
            Ok(()) => route.hops.push(additional),
            Err(error) => log::debug!("cannot copy {} to {}: {error}", route.block, additional.node.id.link_name()),
        }
        copied.is_ok()
    }

    /// Those nodes of a pipeline that answer, at the addresses that they have now: a restart may have moved them.
    pub(super) async fn probe_nodes(&self, former: &Route) -> Vec<Hop> {
        let path = self.file.id.map_or_else(|| self.file.path.clone(), |id| format!("/.reserved/.inodes/{id}"));
        let located = locate(&self.client, &path).await.ok().and_then(|(.., unfinished)| unfinished);
        let known = located.map(|block| block.locations).unwrap_or_default();
        let call = async |hop: &Hop| {
            let node = known.iter().find(|node| node.id.uuid == hop.node.id.uuid).unwrap_or(&hop.node);
            let hop = Hop { node: node.clone(), ..hop.clone() };
            self.answers(former, &hop).await.then_some(hop)
        };
        join_all(former.hops.iter().map(call)).await.into_iter().flatten().collect()
    }

    async fn ask_for_node(
        &self,
        route: &Route,
        tried: &[DatanodeInfo],
        avoided: &[DatanodeInfo],
    ) -> Option<AdditionalNode> {
        let request = GetAdditionalDatanode {
            path: self.file.path.clone(),
            block: route.block.clone(),
            existing: route.hops.iter().map(|hop| hop.node.clone()).collect(),
            excluded: [tried, avoided].concat(),
            count: 1,
            client: self.client.name().to_owned(),
            existing_storage_ids: route.hops.iter().map(|hop| hop.storage_id.clone()).collect(),
            file_id: self.file.id,
        };
        let known = || route.hops.iter().map(|hop| &hop.node).chain(tried);
        let Route { hops, token, .. } = Route::of(self.client.call(request).await.ok()?.block, 0);
        let hop = hops.into_iter().find(|hop| known().all(|node| node.id.uuid != hop.node.id.uuid))?;
        Some(AdditionalNode { hop, token })
    }

    /// A refusal is an answer too.
    async fn answers(&self, route: &Route, hop: &Hop) -> bool {
        let header = OpHeader::new(route.block.clone(), route.token.clone(), self.client.name());
        let nothing = ReadBlock { header, offset: 0, length: 0, send_checksums: None };
        let outcome = self.request(hop, &Op::Read(nothing), &route.token, PROBE_TIMEOUT).await;
        !outcome.is_err_and(|error| error.kind() != io::ErrorKind::PermissionDenied)
    }

    async fn request(&self, hop: &Hop, op: &Op, token: &Token, timeout: Duration) -> io::Result<OpReply> {
        let (env, address) = (self.client.env(), hop.node.id.transfer_address()?);
        let asking = async { Connection::open(&self.client, &address, token).await?.request(op).await };
        env.await_peer(Some(&address), timeout, asking).await?
    }
}
