//! Cells, schemas and the catalog of Howdah's tables.

pub mod apache_layout;
mod catalog;
mod cell;
mod cell_block;
pub mod filter;
mod grants;
mod peer;
mod region_info;
mod registry;
mod schema;
mod snapshot;
mod table_name;
mod tags;

pub use catalog::{
    Catalog, INFO_FAMILY, MetaRow, REGION_INFO_COLUMN, SERVER_COLUMN, STATE_COLUMN, TABLE_FAMILY, acl_schema,
    meta_order, meta_schema,
};
pub use cell::{Cell, CellError, CellRef, CellType, Key, LATEST_TIMESTAMP, MAX_FAMILY_BYTES, MAX_ROW_BYTES};
pub use cell_block::{CellRefs, Cells, encode_cell, encode_tagged_cell, take_tagged_cell};
pub use grants::{Actions, Grant, Grants, Resource, Subject};
pub use peer::{
    CLUSTER_IDS_ATTRIBUTE, ClusterKey, check_peer_config, decode_cluster_ids, encode_cluster_ids, parse_cluster_id,
    peer_takes,
};
pub use region_info::{MANIFEST_ENVELOPE, META_ENCODED_NAME, RegionInfo, meta_key, region_metrics, specified_region};
pub use registry::{RegistryCall, host_and_port, meta_server, name_nameless, reachable};
pub use schema::{BloomKind, Compression, Family, KeepDeleted, PURGE_DELAY, Schema, SplitPolicy, SplitTiming};
pub use snapshot::{
    INCOMING_SNAPSHOTS, SEQUENCE_MARK, SNAPSHOT_INFO, SNAPSHOT_MANIFEST, SNAPSHOT_VERSION, SnapshotFile, StorePath,
    archive_directory, archived_path, check_snapshot_name, has_expired, region_files, snapshot_files,
    snapshots_directory,
};
pub use table_name::{DEFAULT_NAMESPACE, Invalid, SYSTEM_NAMESPACE, TableName};
pub use tags::{cell_ttl, mob_table, objection_to_tags, restriction_in_tags, ttl_tag};
