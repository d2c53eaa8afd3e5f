//! A block that is being written, and the DataNodes that it goes through.

use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{DatanodeInfo, LocatedBlock, OpHeader, PoolBlock, StorageType, Token, WriteBlock};

use super::packet_queue::CHECKSUM;
use super::pipeline::Fault;
use super::streamer::WrittenFile;

#[derive(Clone)]
pub(super) struct Route {
    pub block: PoolBlock,
    pub token: Token,
    /// The nearest first.
    pub hops: Vec<Hop>,
    /// How many it is to have.
    pub full_length: usize,
}

#[derive(Clone)]
pub(super) struct Hop {
    pub node: DatanodeInfo,
    pub storage_type: i32,
    pub storage_id: String,
}

impl Route {
    pub fn of(located: LocatedBlock, full_length: usize) -> Self {
        let LocatedBlock { block, token, locations, storage_types, storage_ids, .. } = located;
        let (mut types, mut ids) = (storage_types.into_iter(), storage_ids.into_iter());
        let hop = |node| Hop {
            node,
            storage_type: types.next().unwrap_or(StorageType::Disk.into()),
            storage_id: ids.next().unwrap_or_default(),
        };
        Self { block, token, full_length, hops: locations.into_iter().map(hop).collect() }
    }

    /// There is at least one hop.
    pub fn write_op(&self, client: &str, file: &WrittenFile, stage: Stage) -> WriteBlock {
        // An Apache DataNode reserves space for the length given here.
        let block = PoolBlock { length: Some(file.block_size), ..self.block.clone() };
        let (first, rest) = (&self.hops[0], &self.hops[1..]);
        WriteBlock {
            header: OpHeader::new(block, self.token.clone(), client),
            targets: rest.iter().map(|hop| hop.node.clone()).collect(),
            stage: stage.into(),
            pipeline_size: self.hops.len() as u32,
            checksum: CHECKSUM.into(),
            storage_type: Some(first.storage_type),
            target_storage_types: rest.iter().map(|hop| hop.storage_type).collect(),
            storage_id: Some(first.storage_id.clone()),
            target_storage_ids: rest.iter().map(|hop| hop.storage_id.clone()).collect(),
            claim: file.claim,
            ..WriteBlock::default()
        }
    }

    pub fn describe(&self, fault: &Fault) -> String {
        format!("DataNode {}: {}", self.hops[fault.index].node.id.link_name(), fault.cause)
    }
}
