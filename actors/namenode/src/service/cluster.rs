//! Calls about DataNodes and their replicas.

use howdah_protocol::hdfs::*;

super::operations! {
    Barrier {
        Heartbeat => heartbeat,
    }
    Read {
        GetFsStats => get_fs_stats,
        ReportBadBlocks => report_bad_blocks,
        VersionRequest => version_request,
        RegisterDatanode => register_datanode,
        BlockReport => block_report,
        BlockReceivedAndDeleted => block_received_and_deleted,
        ReportBadReplicas => report_bad_replicas,
        AwaitCommands => await_commands,
    }
}
