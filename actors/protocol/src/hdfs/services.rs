//! Which message is which method of which protocol.

use super::*;
use crate::rpcs;

/// How the names of Howdah's own clients begin.
pub const HOWDAH_CLIENT: &str = "DFSClient_howdah_";

pub const CLIENT_PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
pub const CLIENT_DATANODE_PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol";
pub const DATANODE_PROTOCOL: &str = "org.apache.hadoop.hdfs.server.protocol.DatanodeProtocol";
pub const HA_SERVICE_PROTOCOL: &str = "org.apache.hadoop.ha.HAServiceProtocol";
pub const INTER_DATANODE_PROTOCOL: &str = "org.apache.hadoop.hdfs.server.protocol.InterDatanodeProtocol";
pub const NAMENODE_PROTOCOL: &str = "org.apache.hadoop.hdfs.server.protocol.NamenodeProtocol";

rpcs!(CLIENT_PROTOCOL, User;
    "create": Create => StatusReply,
    "addBlock": AddBlock => LocatedBlockReply,
    "abandonBlock": AbandonBlock => Empty,
    "complete": Complete => Verdict,
    "fsync": Fsync => Empty,
    "updateBlockForPipeline": UpdateBlockForPipeline => LocatedBlockReply,
    "updatePipeline": UpdatePipeline => Empty,
    "reportBadBlocks": ReportBadBlocks => Empty,
    "getBlockLocations": GetBlockLocations => GetBlockLocationsReply,
    "getBlockLocations": GetPackedLocations => PackedLocationsReply,
    "getFileInfo": GetFileInfo => StatusReply,
    "getLocatedFileInfo": GetLocatedFileInfo => StatusReply,
    "getListing": GetListing => GetListingReply,
    "getListing": GetPackedListing => PackedListingReply,
    "mkdirs": Mkdirs => Verdict,
    "rename": Rename => Verdict,
    "rename2": Rename2 => Empty,
    "delete": Delete => Verdict,
    "setPermission": SetPermission => Empty,
    "setOwner": SetOwner => Empty,
    "setTimes": SetTimes => Empty,
    "setReplication": SetReplication => Verdict,
    "getContentSummary": GetContentSummary => GetContentSummaryReply,
    "getFsStats": GetFsStats => FsStats,
    "getServerDefaults": GetServerDefaults => GetServerDefaultsReply,
    "renewLease": RenewLease => Empty,
    "recoverLease": RecoverLease => Verdict,
    "isFileClosed": IsFileClosed => Verdict,
    "msync": Msync => Empty,
    "append": Append => AppendReply,
    "truncate": Truncate => Verdict,
    "concat": Concat => Empty,
    "setAcl": SetAcl => Empty,
    "modifyAclEntries": ModifyAclEntries => Empty,
    "removeAclEntries": RemoveAclEntries => Empty,
    "removeDefaultAcl": RemoveDefaultAcl => Empty,
    "removeAcl": RemoveAcl => Empty,
    "getAclStatus": GetAclStatus => GetAclStatusReply,
    "checkAccess": CheckAccess => Empty,
    "setXAttr": SetXattr => Empty,
    "removeXAttr": RemoveXattr => Empty,
    "getXAttrs": GetXattrs => Xattrs,
    "listXAttrs": ListXattrs => Xattrs,
    "getQuotaUsage": GetQuotaUsage => GetQuotaUsageReply,
    "getFileLinkInfo": GetFileLinkInfo => StatusReply,
    "getPreferredBlockSize": GetPreferredBlockSize => BlockSize,
    "getEZForPath": GetEncryptionZone => Empty,
    "getErasureCodingPolicy": GetErasureCodingPolicy => Empty,
    "getEnclosingRoot": GetEnclosingRoot => EnclosingRoot,
    "getStoragePolicy": GetStoragePolicy => StoragePolicies,
    "getStoragePolicies": GetStoragePolicies => StoragePolicies,
    "getErasureCodingPolicies": GetErasureCodingPolicies => Empty,
    "getErasureCodingCodecs": GetErasureCodingCodecs => Empty,
    "listEncryptionZones": ListEncryptionZones => EmptyPage,
    "listReencryptionStatus": ListReencryptionStatus => EmptyPage,
    "listCachePools": ListCachePools => EmptyPage,
    "listCacheDirectives": ListCacheDirectives => EmptyPage,
    "upgradeStatus": GetUpgradeStatus => Verdict,
    "rollingUpgrade": RollingUpgrade => Empty,
    "restoreFailedStorage": RestoreFailedStorage => Verdict,
    "getDelegationToken": GetDelegationToken => GetDelegationTokenReply,
    "renewDelegationToken": RenewDelegationToken => RenewDelegationTokenReply,
    "cancelDelegationToken": CancelDelegationToken => Empty,
    "getDataEncryptionKey": GetDataEncryptionKey => GetDataEncryptionKeyReply,
    "getAdditionalDatanode": GetAdditionalDatanode => LocatedBlockReply,
    "setSafeMode": SetSafeMode => Verdict,
    "getFsReplicatedBlockStats": GetReplicatedBlockStats => ReplicatedBlockStats,
    "getFsECBlockGroupStats": GetErasureCodedBlockStats => ErasureCodedBlockStats,
    "howdahAcceptMove": AcceptMove => Verdict,
    "howdahGiveUpLastBlock": GiveUpLastBlock => Verdict,
    "howdahGetSafeModeCause": GetSafeModeCause => SafeModeCause,
    "createSnapshot": CreateSnapshot => CreateSnapshotReply,
    "renameSnapshot": RenameSnapshot => Empty,
    "deleteSnapshot": DeleteSnapshot => Empty,
    "getSnapshottableDirListing": GetSnapshottableDirectories => GetSnapshottableDirectoriesReply,
    "getSnapshotListing": GetSnapshotListing => GetSnapshotListingReply,
    "getSnapshotDiffReport": GetSnapshotDiffReport => GetSnapshotDiffReportReply,
    "getHAServiceState": GetHaServiceState => ServiceStatus,
);

rpcs!(CLIENT_PROTOCOL, Superuser;
    "setQuota": SetQuota => Empty,
    "getDatanodeReport": GetDatanodeReport => DatanodeReport,
    "getDatanodeStorageReport": GetDatanodeStorageReport => DatanodeStorageReport,
    "getSlowDatanodeReport": GetSlowDatanodeReport => DatanodeReport,
    "refreshNodes": RefreshNodes => Empty,
    "listOpenFiles": ListOpenFiles => OpenFiles,
    "listCorruptFileBlocks": ListCorruptFileBlocks => CorruptFileBlocks,
    "howdahSetExcluded": SetExcluded => Empty,
    "allowSnapshot": AllowSnapshot => Empty,
    "disallowSnapshot": DisallowSnapshot => Empty,
    "howdahHoldBackupSnapshot": HoldBackupSnapshot => Empty,
    "howdahGetInventory": GetInventory => Inventory,
    "rollEdits": RollEdits => Transaction,
    "saveNamespace": SaveNamespace => SaveNamespaceReply,
    "howdahIssueCredentials": IssueCredentials => Credentials,
    "howdahListTokens": ListTokens => TokenList,
    "howdahRevokeToken": RevokeToken => Empty,
);

rpcs!(CLIENT_PROTOCOL, Server; "howdahCheckTokens": CheckTokens => CheckTokensReply);

rpcs!("org.apache.hadoop.tools.GetUserMappingsProtocol", User; "getGroupsForUser": GetGroupsForUser => UserGroups);

rpcs!("org.apache.hadoop.security.RefreshUserMappingsProtocol", Superuser;
    "refreshUserToGroupsMappings": RefreshUserToGroupsMappings => Empty,
);

rpcs!("org.apache.hadoop.ipc.GenericRefreshProtocol", Superuser; "refresh": GenericRefresh => RefreshResponses);

rpcs!(HA_SERVICE_PROTOCOL, User; "getServiceStatus": GetServiceStatus => ServiceStatus);

rpcs!(HA_SERVICE_PROTOCOL, Superuser;
    "monitorHealth": MonitorHealth => Empty,
    "transitionToActive": TransitionToActive => Empty,
    "transitionToStandby": TransitionToStandby => Empty,
);

rpcs!(CLIENT_DATANODE_PROTOCOL, BlockToken; "getReplicaVisibleLength": GetReplicaVisibleLength => VisibleLength);

rpcs!(CLIENT_DATANODE_PROTOCOL, User; "getDatanodeInfo": GetDatanodeInfo => GetDatanodeInfoReply);

rpcs!(CLIENT_DATANODE_PROTOCOL, Superuser;
    "triggerBlockReport": TriggerBlockReport => Empty,
    "getVolumeReport": GetVolumeReport => GetVolumeReportReply,
    "shutdownDatanode": ShutdownDatanode => Empty,
    "evictWriters": EvictWriters => Empty,
);

rpcs!(DATANODE_PROTOCOL, DataNode;
    "versionRequest": VersionRequest => VersionReply,
    "registerDatanode": RegisterDatanode => RegisterDatanodeReply,
    "sendHeartbeat": Heartbeat => HeartbeatReply,
    "blockReport": BlockReport => BlockReportReply,
    "blockReceivedAndDeleted": BlockReceivedAndDeleted => Empty,
    "commitBlockSynchronization": CommitBlockSynchronization => Empty,
    "reportBadBlocks": ReportBadReplicas => Empty,
    "errorReport": ErrorReport => Empty,
);

rpcs!(INTER_DATANODE_PROTOCOL, DataNode;
    "initReplicaRecovery": InitReplicaRecovery => InitReplicaRecoveryReply,
    "updateReplicaUnderRecovery": UpdateReplicaUnderRecovery => UpdateReplicaUnderRecoveryReply,
);

rpcs!("howdah.DatanodeProtocol", Server;
    "awaitCommands": AwaitCommands => Verdict,
    "replicaMended": ReplicaMended => Empty,
);

rpcs!(NAMENODE_PROTOCOL, Superuser;
    "versionRequest": GetNamespaceInfo => VersionReply,
    "getTransactionId": GetTransactionId => Transaction,
    "getMostRecentCheckpointTxId": GetCheckpointId => Transaction,
    "rollEditLog": RollEditLog => RollEditLogReply,
    "getEditLogManifest": GetEditLogManifest => GetEditLogManifestReply,
);

rpcs!("howdah.NamenodeProtocol", Server;
    "readJournalFile": ReadJournalFile => ReadJournalFileReply,
    "putImage": PutImage => Empty,
);
