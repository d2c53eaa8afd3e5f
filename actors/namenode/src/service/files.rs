//! Calls about files and directories.

use howdah_protocol::hdfs::*;

super::operations! {
    AtMostOnce {
        Create => create,
        Append => append,
        Truncate => truncate,
        Concat => concat,
        SetXattr => set_xattr,
        RemoveXattr => remove_xattr,
        UpdatePipeline => update_pipeline,
        Rename => rename,
        Rename2 => rename2,
        Delete => delete,
        CreateSnapshot => create_snapshot,
        RenameSnapshot => rename_snapshot,
        DeleteSnapshot => delete_snapshot,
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
        SetAcl => set_acl,
        ModifyAclEntries => modify_acl_entries,
        RemoveAclEntries => remove_acl_entries,
        RemoveDefaultAcl => remove_default_acl,
        RemoveAcl => remove_acl,
        SetQuota => set_quota,
        AllowSnapshot => allow_snapshot,
        DisallowSnapshot => disallow_snapshot,
        HoldBackupSnapshot => hold_backup_snapshot,
        RecoverLease => recover_lease,
        AcceptMove => accept_move,
        GiveUpLastBlock => give_up_last_block,
        CommitBlockSynchronization => commit_block_synchronization,
    }
    Control {
        RenewLease => renew_lease,
    }
    Access {
        GetPackedLocations => get_block_locations,
    }
    Query {
        IsFileClosed => is_file_closed,
        Msync => msync,
        GetFileInfo => get_file_info,
        GetLocatedFileInfo => get_located_file_info,
        GetPackedListing => get_listing,
        GetInventory => get_inventory,
        GetSnapshottableDirectories => get_snapshottable_directories,
        GetSnapshotListing => get_snapshot_listing,
        GetSnapshotDiffReport => get_snapshot_diff_report,
        GetContentSummary => get_content_summary,
        GetQuotaUsage => get_quota_usage,
        GetFileLinkInfo => get_file_link_info,
        GetPreferredBlockSize => get_preferred_block_size,
        GetAclStatus => get_acl_status,
        CheckAccess => check_access,
        GetXattrs => get_xattrs,
        ListXattrs => list_xattrs,
        GetEncryptionZone => get_encryption_zone,
        GetErasureCodingPolicy => get_erasure_coding_policy,
        GetEnclosingRoot => get_enclosing_root,
        GetStoragePolicy => get_storage_policy,
        GetStoragePolicies => get_storage_policies,
        GetErasureCodingPolicies => none,
        GetErasureCodingCodecs => none,
        ListEncryptionZones => none,
        ListReencryptionStatus => none,
        ListCachePools => none,
        ListCacheDirectives => none,
        GetServerDefaults => get_server_defaults,
    }
}
