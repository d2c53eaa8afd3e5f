//! Regions: where they are, and splitting, merging, moving and compacting them.

use std::ops::Bound;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use howdah_protocol::Rpc;
use howdah_protocol::hbase::get_cluster_status_request::Part;
use howdah_protocol::hbase::region_specifier::Kind;
use howdah_protocol::hbase::{
    Body, CompactRegionRequest, CompactionState, GetClusterStatusRequest, GetRegionInfoRequest, MergeRegionsRequest,
    MoveRegionRequest, RegionSpecifier, SplitRegionRequest,
};
use howdah_table_model::{RegionInfo, TableName};

use super::parse_name;
use crate::connection::address_of;
use crate::locate::{Listed, Rows};
use crate::query::check_row;
use crate::{Admin, Error, Result, Scan};

const CALLS_AT_ONCE: usize = 16;
const ALL_ROWS: Rows = (b"", Bound::Unbounded);

/// A range of a table's rows, as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    info: RegionInfo,
    server: Option<String>,
}

impl Region {
    /// The table, the start key, the id and the encoded name in one.
    pub fn name(&self) -> &[u8] {
        self.info.name()
    }

    /// The short name, which is also that of the region's directory.
    pub fn encoded_name(&self) -> &str {
        self.info.encoded_name()
    }

    /// When the region was made, in milliseconds since 1970.
    pub fn id(&self) -> u64 {
        self.info.id()
    }

    /// Empty for a table's first region.
    pub fn start_key(&self) -> &[u8] {
        self.info.start_key()
    }

    /// The start key of the next region; empty for a table's last.
    pub fn end_key(&self) -> &[u8] {
        self.info.end_key()
    }

    /// The `host:port` of the region's server, if it has one.
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    fn rows(&self) -> Rows<'_> {
        (self.start_key(), if self.end_key().is_empty() { Bound::Unbounded } else { Bound::Excluded(self.end_key()) })
    }

    /// Apache's Master takes no other kind.
    fn specifier(&self) -> RegionSpecifier {
        RegionSpecifier { kind: Kind::EncodedName.into(), value: self.encoded_name().to_owned().into() }
    }
}

impl Admin {
    /// The regions of a table, in the order of their keys.
    pub async fn regions(&self, table: &str) -> Result<Vec<Region>> {
        let regions = self.listed(Some(table)).await?;
        Ok(regions.into_iter().map(|Listed { region, address, .. }| Region { info: region, server: address }).collect())
    }

    /// Cuts a region in two, of which the second begins at `key`.
    pub async fn split_region_at(&self, region: &Region, key: impl AsRef<[u8]>) -> Result<()> {
        check_row(key.as_ref())?;
        self.split(region, Some(Bytes::copy_from_slice(key.as_ref()))).await
    }

    /// Cuts a region in two near the middle of its data.
    pub async fn split_region(&self, region: &Region) -> Result<()> {
        self.split(region, None).await
    }

    /// Makes one region of two or more neighbours.
    pub async fn merge_regions(&self, regions: &[Region]) -> Result<()> {
        let (regions, (nonce_group, nonce)) = (regions.iter().map(Region::specifier).collect(), self.nonce());
        self.run_procedure(MergeRegionsRequest { regions, nonce_group, nonce }).await
    }

    /// Moves a region to the live server at this `host:port`, or else to one that the Master picks.
    pub async fn move_region(&self, region: &Region, server: Option<&str>) -> Result<()> {
        let mut destination = None;
        if let Some(address) = server {
            let status = self.ask_master(&GetClusterStatusRequest { parts: vec![Part::ServerNames.into()] }).await?;
            let server = status.status.server_names.into_iter().find(|server| address_of(server) == address);
            destination = Some(server.ok_or_else(|| Error::invalid(format!("no live RegionServer is at {address}")))?);
        }
        self.ask_master(&MoveRegionRequest { region: region.specifier(), destination }).await.map(drop)
    }

    /// Asks each region of a table to merge some of its files. [`Self::is_compacting`] says when they are done.
    pub async fn compact(&self, table: &str) -> Result<()> {
        self.compact_range(&parse_name(table)?, ALL_ROWS, false).await
    }

    /// Like [`Self::compact`], for all files. That also drops what has been deleted.
    pub async fn major_compact(&self, table: &str) -> Result<()> {
        self.compact_range(&parse_name(table)?, ALL_ROWS, true).await
    }

    pub async fn compact_region(&self, region: &Region) -> Result<()> {
        self.compact_range(region.info.table(), region.rows(), false).await
    }

    pub async fn major_compact_region(&self, region: &Region) -> Result<()> {
        self.compact_range(region.info.table(), region.rows(), true).await
    }

    /// Apache HBase does not count a compaction that has yet to begin.
    pub async fn is_compacting(&self, table: &str) -> Result<bool> {
        let request = |region| GetRegionInfoRequest { region, wants_compaction: Some(true), wants_split_key: None };
        let replies = self.ask_each_region(&parse_name(table)?, ALL_ROWS, request).await?;
        Ok(replies.iter().any(|reply| reply.compaction() != CompactionState::None))
    }

    /// What `hbase:meta` says of the regions of one table, which has to exist, or of all.
    pub(super) async fn listed(&self, table: Option<&str>) -> Result<Vec<Listed>> {
        let (shared, table) = (&self.shared, &table.map(parse_name).transpose()?);
        let attempt = |attempts| async move {
            let Some(table) = table else { return shared.list_regions_in(Scan::new(), &attempts).await };
            shared.table_state(table, &attempts).await?.ok_or_else(|| Error::no_table(table))?;
            shared.list_regions(table, &attempts).await
        };
        shared.with_retries(shared.attempts(), attempt).await
    }

    async fn split(&self, region: &Region, key: Option<Bytes>) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.run_procedure(SplitRegionRequest { region: region.info.to_wire(), key, nonce_group, nonce }).await
    }

    async fn compact_range(&self, table: &TableName, rows: Rows<'_>, major: bool) -> Result<()> {
        let request = |region| CompactRegionRequest { region, major: Some(major), family: None };
        self.ask_each_region(table, rows, request).await.map(drop)
    }

    async fn ask_each_region<R>(
        &self,
        table: &TableName,
        rows: Rows<'_>,
        request: impl Fn(RegionSpecifier) -> R,
    ) -> Result<Vec<R::Reply>>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let (shared, request) = (&self.shared, &request);
        let attempt = |attempts| async move {
            let mut calls = Vec::new();
            for location in shared.locate_range(table, rows, &attempts).await? {
                let request = request(location.region.specifier());
                calls.push(async move { shared.call_at(&location, &request, &attempts).await });
            }
            stream::iter(calls).buffered(CALLS_AT_ONCE).try_collect().await
        };
        shared.with_retries(shared.attempts(), attempt).await
    }
}
