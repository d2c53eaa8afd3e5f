//! The files by which Apache's tools, such as `hbck`, know a root, a table and a region. Howdah writes them for those
//! tools, and goes by none of them.

use howdah_protocol::hbase::{PROTOBUF_MAGIC, cluster_status};
use prost::Message;

use crate::{RegionInfo, Schema};

pub const VERSION_FILE: &str = "hbase.version";
/// In a region's directory.
pub const REGION_INFO_FILE: &str = ".regioninfo";
/// In a table's.
pub const TABLE_INFO_FILE: &str = ".tabledesc/.tableinfo.0000000001";

/// Apache's servers refuse a root of any version but their own, so they do not take Howdah's for empty.
pub fn version_file() -> Vec<u8> {
    [&PROTOBUF_MAGIC[..], &cluster_status::Version { text: "howdah".into() }.encode_to_vec()].concat()
}

pub fn region_info_file(region: &RegionInfo) -> Vec<u8> {
    [&PROTOBUF_MAGIC[..], &region.to_wire().encode_length_delimited_to_vec()].concat()
}

pub fn table_info_file(schema: &Schema) -> Vec<u8> {
    [&PROTOBUF_MAGIC[..], &schema.wire().encode_to_vec()].concat()
}
