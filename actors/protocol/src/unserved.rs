//! What to tell whoever calls one of Apache's methods that Howdah does not serve.

const RESTART: &str = "settings are read at a start, so restart the servers one at a time";
const NO_QUOTAS: &str =
    "it has no throttles or space quotas for tables, only limits on a namespace's tables and regions";

/// Methods, with spaces between them, and Howdah's way.
const WAYS: [(&str, &str); 22] = [
    (
        "setStoragePolicy unsetStoragePolicy satisfyStoragePolicy getNextSPSPath",
        "every replica is on DISK, as under the policy HOT",
    ),
    (
        "setErasureCodingPolicy unsetErasureCodingPolicy addErasureCodingPolicies removeErasureCodingPolicy \
         enableErasureCodingPolicy disableErasureCodingPolicy getECTopologyResultForPolicies",
        "it has no erasure coding, and replicates every file",
    ),
    ("createEncryptionZone reencryptEncryptionZone", "it has no encryption zones, so encrypt the DataNodes' disks"),
    (
        "addCacheDirective modifyCacheDirective removeCacheDirective addCachePool modifyCachePool removeCachePool",
        "it leaves the caching of blocks to the operating system",
    ),
    ("createSymlink getLinkTarget", "it has no symbolic links"),
    (
        "getBlocks getBlockKeys setBalancerBandwidth getBalancerBandwidth",
        "its NameNode balances the DataNodes by itself, as howdah.balancer.threshold and \
         dfs.datanode.balance.bandwidthPerSec say",
    ),
    (
        "submitDiskBalancerPlan cancelDiskBalancerPlan queryDiskBalancerPlan getDiskBalancerSetting",
        "it moves no replica between the disks of a node, but decommissioning and recommissioning the node does",
    ),
    ("metaSave", "`howdah admin fsck` lists the blocks that lack replicas, and `howdah admin report` the nodes"),
    ("getCurrentEditLogTxid getEditsFromTxid", "it has no inotify, so compare snapshots, or follow the audit log"),
    ("finalizeUpgrade", "an upgrade needs no finalizing, and a move from Apache ends with `howdah migrate accept`"),
    (
        "refreshServiceAcl refreshSuperUserGroupsConfiguration refreshCallQueue refresh refreshNamenodes \
         startReconfiguration UpdateConfiguration",
        RESTART,
    ),
    ("deleteBlockPool", "stop the DataNode, and delete the pool's directory"),
    ("Shutdown StopMaster StopServer", "send the process SIGTERM, on which a RegionServer first hands its regions on"),
    ("SetQuota SwitchRpcThrottle SwitchExceedThrottleQuota", NO_QUOTAS),
    (
        "RunCatalogScan RunCleanerChore RunHbckChore FlushMasterStore",
        "its Master stores, checks and clears away by itself, as soon as there is cause",
    ),
    (
        "OfflineRegion SetTableStateInMeta SetRegionStateInMeta Assigns Unassigns BypassProcedure FixMeta \
         ScheduleServerCrashProcedure ScheduleSCPsForUnknownServers AbortProcedure CloseRegion OpenRegion",
        "its Master ends every change that it has begun, and `howdah admin salvage` opens a region that has lost files",
    ),
    ("TruncateRegion", "delete the region's rows, or truncate the table"),
    ("ModifyTableStoreFileTracker ModifyColumnStoreFileTracker", "a manifest always tracks a region's files"),
    ("ClearCompactionQueues", "nothing is queued, and compaction_switch keeps further compactions from starting"),
    ("ClearRegionBlockCache", "a file's blocks leave the cache with the file"),
    ("ExecMasterService ExecRegionServerService", "it runs no coprocessor there, and has no rsgroups or labels"),
    ("ExecProcedureWithRet", "it runs no procedures of your own"),
];

/// The whole sentence.
pub fn refusal(method: &str, service: &str) -> String {
    let way = WAYS.iter().find(|(methods, _)| methods.split(' ').any(|it| it == method));
    let way = way.map(|(_, way)| format!(": {way}")).unwrap_or_default();
    format!("Howdah does not serve the method {method} of {service}{way}")
}
