//! Calls about files and directories.

use howdah_protocol::hdfs::*;

super::operations! {
    AtMostOnce {
        Create => create,
        UpdatePipeline => update_pipeline,
        Rename => rename,
        Rename2 => rename2,
        Delete => delete,
    }
    Change {
        AddBlock => add_block,
        AbandonBlock => abandon_block,
        Complete => complete,
        Fsync => fsync,
        UpdateBlockForPipeline => update_block_for_pipeline,
        Mkdirs => mkdirs,
        SetPermission => set_permission,
        SetOwner => set_owner,
        SetTimes => set_times,
        SetReplication => set_replication,
        RecoverLease => recover_lease,
        CommitBlockSynchronization => commit_block_synchronization,
    }
    Barrier {
        IsFileClosed => is_file_closed,
        Msync => msync,
    }
    Read {
        GetFileInfo => get_file_info,
        GetLocatedFileInfo => get_located_file_info,
        GetListing => get_listing,
        GetBlockLocations => get_block_locations,
        GetContentSummary => get_content_summary,
        GetServerDefaults => get_server_defaults,
        RenewLease => renew_lease,
    }
}
