//! The NameNode's messages in WebHDFS's JSON. Java's numbers are signed, so "none" is -1.

use howdah_dfs_client::acl;
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::hdfs::file_status::Kind;
use howdah_protocol::hdfs::{
    AclStatus, ContentSummary, DatanodeInfo, FileStatus, LocatedBlock, LocatedBlocks, Permission, QuotaUsage,
    ServerDefaults,
};
use howdah_runtime::http::{Response, StatusCode};
use serde_json::{Value, json};

pub(super) const CONTENT_TYPE: &str = "application/json";
/// The bits of a status's flags, from the lowest. Each is only sent when it is set.
const FLAGS: [&str; 4] = ["aclBit", "encBit", "ecBit", "snapshotEnabled"];

pub(super) fn reply(key: &str, value: impl Into<Value>) -> Response {
    reply_with(StatusCode::OK, key, value)
}

pub(super) fn reply_with(status: StatusCode, key: &str, value: impl Into<Value>) -> Response {
    Response::new(status).body(CONTENT_TYPE, Value::from_iter([(key, value)]).to_string())
}

fn octal(permission: Permission) -> String {
    format!("{:o}", permission.bits & 0o1777)
}

pub(super) fn file_status(status: &FileStatus) -> Value {
    let kind = match status.kind() {
        Kind::Directory => "DIRECTORY",
        Kind::File => "FILE",
        Kind::Symlink => "SYMLINK",
    };
    let mut described = json!({
        "pathSuffix": String::from_utf8_lossy(&status.name),
        "type": kind,
        "length": status.length,
        "owner": status.owner,
        "group": status.group,
        "permission": octal(status.permission),
        "accessTime": status.access_time.cast_signed(),
        "modificationTime": status.modification_time.cast_signed(),
        "blockSize": status.block_size(),
        "replication": status.replication(),
        "fileId": status.file_id(),
        "childrenNum": status.children(),
        "storagePolicy": status.storage_policy(),
    });
    for (_, flag) in FLAGS.into_iter().enumerate().filter(|(place, _)| status.flags() >> place & 1 == 1) {
        described[flag] = true.into();
    }
    described
}

pub(super) fn content_summary(summary: &ContentSummary) -> Value {
    json!({
        "length": summary.length,
        "fileCount": summary.files,
        "directoryCount": summary.directories,
        "quota": summary.quota.cast_signed(),
        "spaceConsumed": summary.space_consumed,
        "spaceQuota": summary.space_quota.cast_signed(),
        "snapshotLength": summary.snapshot_length(),
        "snapshotFileCount": summary.snapshot_files(),
        "snapshotDirectoryCount": summary.snapshot_directories(),
        "snapshotSpaceConsumed": summary.snapshot_space_consumed(),
        "typeQuota": {},
    })
}

pub(super) fn quota_usage(usage: &QuotaUsage) -> Value {
    json!({
        "fileAndDirectoryCount": usage.names,
        "quota": usage.quota.cast_signed(),
        "spaceConsumed": usage.space_consumed,
        "spaceQuota": usage.space_quota.cast_signed(),
        "typeQuota": {},
    })
}

pub(super) fn acl_status(status: AclStatus) -> Value {
    let entries: Value = status.entries.into_iter().map(|entry| acl::from_wire(entry).to_string()).collect();
    json!({
        "owner": status.owner,
        "group": status.group,
        "stickyBit": status.sticky,
        "permission": status.permission.map(octal),
        "entries": entries,
    })
}

pub(super) fn server_defaults(defaults: &ServerDefaults) -> Value {
    json!({
        "blockSize": defaults.block_size,
        "bytesPerChecksum": defaults.bytes_per_checksum,
        "writePacketSize": defaults.write_packet_size,
        "replication": defaults.replication,
        "fileBufferSize": defaults.file_buffer_size,
        "encryptDataTransfer": defaults.encrypt_data_transfer(),
        "trashInterval": defaults.trash_interval(),
        "checksumType": i32::from(defaults.checksum_type()),
        "keyProviderUri": "",
    })
}

pub(super) fn block_location(located: &LocatedBlock) -> Value {
    let of_each = |describe: fn(&DatanodeInfo) -> String| located.locations.iter().map(describe).collect::<Value>();
    json!({
        "offset": located.offset,
        "length": located.block.length(),
        "corrupt": located.corrupt,
        "hosts": of_each(|node| node.id.host.clone()),
        "names": of_each(|node| node.id.link_name()),
        "topologyPaths": of_each(|node| format!("{}/{}", node.rack(), node.id.link_name())),
        "storageTypes": storage_types(located),
        "cachedHosts": [],
    })
}

pub(super) fn located_blocks(located: &LocatedBlocks) -> Value {
    json!({
        "fileLength": located.file_length,
        "isUnderConstruction": located.under_construction,
        "locatedBlocks": located.blocks.iter().map(located_block).collect::<Value>(),
        "lastLocatedBlock": located.last_block.as_deref().map(located_block),
        "isLastBlockComplete": located.last_block_complete,
    })
}

fn located_block(located: &LocatedBlock) -> Value {
    let block = &located.block;
    json!({
        "block": {
            "blockPoolId": block.pool,
            "blockId": block.id.cast_signed(),
            "numBytes": block.length(),
            "generationStamp": block.generation,
        },
        // A token whose four fields are empty.
        "blockToken": {"urlString": "AAAAAA"},
        "isCorrupt": located.corrupt,
        "startOffset": located.offset,
        "locations": located.locations.iter().map(datanode).collect::<Value>(),
        "storageTypes": storage_types(located),
        "cachedLocations": [],
    })
}

fn storage_types(located: &LocatedBlock) -> Value {
    located.storage_types().map(|kind| kind.as_str_name()).collect()
}

fn datanode(node: &DatanodeInfo) -> Value {
    let standing = match node.standing() {
        Standing::InService => "NORMAL",
        Standing::Decommissioning => "DECOMMISSION_INPROGRESS",
        Standing::Decommissioned => "DECOMMISSIONED",
        Standing::EnteringMaintenance => "ENTERING_MAINTENANCE",
        Standing::InMaintenance => "IN_MAINTENANCE",
    };
    json!({
        "name": node.id.link_name(),
        "ipAddr": node.id.ip,
        "hostName": node.id.host,
        "storageID": node.id.uuid,
        "xferPort": node.id.transfer_port,
        "infoPort": node.id.http_port,
        "ipcPort": node.id.ipc_port,
        "capacity": node.capacity(),
        "dfsUsed": node.used(),
        "remaining": node.remaining(),
        "blockPoolUsed": node.pool_used(),
        "lastUpdate": node.last_update(),
        "xceiverCount": node.transfers(),
        "networkLocation": node.rack(),
        "adminState": standing,
    })
}
