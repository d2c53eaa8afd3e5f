//! Calls about DataNodes and their replicas.

use howdah_protocol::hdfs::*;
use howdah_protocol::status::{CountBlocks, GetRoom, GetStatus};

super::operations! {
    Change {
        GetAdditionalDatanode => get_additional_datanode,
    }
    Control {
        SetSafeMode => set_safe_mode,
        SetExcluded => set_excluded,
        ReportBadBlocks => report_bad_blocks,
    }
    Heartbeat {
        Heartbeat => heartbeat,
    }
    Report {
        RegisterDatanode => register_datanode,
        BlockReport => block_report,
        BlockReceivedAndDeleted => block_received_and_deleted,
        ReportBadReplicas => report_bad_replicas,
        ReplicaMended => replica_mended,
    }
    Local {
        VersionRequest => version_request,
        AwaitCommands => await_commands,
        ErrorReport => error_report,
    }
    Status {
        GetStatus => get_status,
        GetRoom => get_room,
        CountBlocks => count_blocks,
    }
    Query {
        GetFsStats => get_fs_stats,
        GetDatanodeReport => get_datanode_report,
        GetSlowDatanodeReport => get_slow_datanode_report,
        GetReplicatedBlockStats => get_replicated_block_stats,
        GetErasureCodedBlockStats => none,
        GetDatanodeStorageReport => get_datanode_storage_report,
        GetUpgradeStatus => get_upgrade_status,
        RollingUpgrade => rolling_upgrade,
        RestoreFailedStorage => restore_failed_storage,
        ListOpenFiles => list_open_files,
        ListCorruptFileBlocks => list_corrupt_file_blocks,
        GetSafeModeCause => get_safe_mode_cause,
    }
}
