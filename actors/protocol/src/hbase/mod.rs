//! HBase's protocols, and Howdah's own between the roles that serve tables.

mod body;
pub mod exception;
pub mod rpc;
pub mod zookeeper;

pub use body::{Body, WithCells};

use crate::rpcs;

include!(concat!(env!("OUT_DIR"), "/hbase.rs"));

pub const CLIENT_SERVICE: &str = "ClientService";
pub const MASTER_SERVICE: &str = "MasterService";
pub const ADMIN_SERVICE: &str = "AdminService";
pub const REGISTRY_SERVICE: &str = "ClientMetaService";

/// Comes before a protobuf message that is stored in a znode or a cell.
pub const PROTOBUF_MAGIC: &[u8; 4] = b"PBUF";
/// The signature of the [`NamedProcedure`] that flushes a table.
pub const FLUSH_PROCEDURE: &str = "flush-table-proc";

rpcs!(CLIENT_SERVICE, User;
    "Get": WithCells<GetRequest> => WithCells<GetResponse>,
    "Mutate": WithCells<MutateRequest> => WithCells<MutateResponse>,
    "Multi": WithCells<MultiRequest> => WithCells<MultiResponse>,
    "Multi": WithCells<PackedMultiRequest> => WithCells<PackedMultiResponse>,
    "Scan": WithCells<ScanRequest> => WithCells<ScanResponse>,
    "PinSnapshot": PinSnapshotRequest => PinSnapshotResponse,
    "PrepareBulkLoad": PrepareBulkLoadRequest => PrepareBulkLoadResponse,
    "BulkLoadHFile": BulkLoadRequest => BulkLoadResponse,
    "CleanupBulkLoad": CleanupBulkLoadRequest => CleanupBulkLoadResponse,
    "ExecService": CoprocessorRequest => CoprocessorResponse,
);

rpcs!(MASTER_SERVICE, User;
    "IsMasterRunning": IsMasterRunningRequest => IsMasterRunningResponse,
    "CreateTable": CreateTableRequest => ProcedureStarted,
    "DeleteTable": DeleteTableRequest => ProcedureStarted,
    "EnableTable": EnableTableRequest => ProcedureStarted,
    "DisableTable": DisableTableRequest => ProcedureStarted,
    "FlushTable": FlushTableRequest => ProcedureStarted,
    "getProcedureResult": GetProcedureResultRequest => GetProcedureResultResponse,
    "ExecProcedure": ExecProcedureRequest => ExecProcedureResponse,
    "IsProcedureDone": IsProcedureDoneRequest => IsProcedureDoneResponse,
    "GetTableDescriptors": GetTableDescriptorsRequest => TableSchemas,
    "ListTableDescriptorsByNamespace": ListTableDescriptorsByNamespaceRequest => TableSchemas,
    "ListTableDescriptorsByState": ListTableDescriptorsByStateRequest => TableSchemas,
    "GetTableNames": GetTableNamesRequest => TableNames,
    "ListTableNamesByNamespace": ListTableNamesByNamespaceRequest => TableNames,
    "ListTableNamesByState": ListTableNamesByStateRequest => TableNames,
    "GetTableState": GetTableStateRequest => GetTableStateResponse,
    "truncateTable": TruncateTableRequest => ProcedureStarted,
    "ModifyTable": ModifyTableRequest => ProcedureStarted,
    "AddColumn": AddColumnRequest => ProcedureStarted,
    "ModifyColumn": ModifyColumnRequest => ProcedureStarted,
    "DeleteColumn": DeleteColumnRequest => ProcedureStarted,
    "GetSchemaAlterStatus": GetSchemaAlterStatusRequest => GetSchemaAlterStatusResponse,
    "CreateNamespace": CreateNamespaceRequest => ProcedureStarted,
    "ModifyNamespace": ModifyNamespaceRequest => ProcedureStarted,
    "DeleteNamespace": DeleteNamespaceRequest => ProcedureStarted,
    "GetNamespaceDescriptor": GetNamespaceDescriptorRequest => GetNamespaceDescriptorResponse,
    "ListNamespaces": ListNamespacesRequest => ListNamespacesResponse,
    "ListNamespaceDescriptors": ListNamespaceDescriptorsRequest => ListNamespaceDescriptorsResponse,
    "SplitRegion": SplitRegionRequest => ProcedureStarted,
    "MergeTableRegions": MergeRegionsRequest => ProcedureStarted,
    "MoveRegion": MoveRegionRequest => Acknowledged,
    "AssignRegion": AssignRegionRequest => Acknowledged,
    "UnassignRegion": UnassignRegionRequest => Acknowledged,
    "Balance": BalanceRequest => BalanceResponse,
    "SetBalancerRunning": SetBalancerRunningRequest => SwitchPosition,
    "IsBalancerEnabled": IsBalancerEnabledRequest => SwitchPosition,
    "SetSplitOrMergeEnabled": SetSplitOrMergeEnabledRequest => SetSplitOrMergeEnabledResponse,
    "IsSplitOrMergeEnabled": IsSplitOrMergeEnabledRequest => SwitchPosition,
    "GetClusterStatus": GetClusterStatusRequest => GetClusterStatusResponse,
    "getLastMajorCompactionTimestamp": TableCompactionTimeRequest => CompactionTime,
    "getLastMajorCompactionTimestampForRegion": RegionCompactionTimeRequest => CompactionTime,
    "Snapshot": SnapshotRequest => SnapshotResponse,
    "IsSnapshotDone": IsSnapshotDoneRequest => IsSnapshotDoneResponse,
    "GetCompletedSnapshots": GetCompletedSnapshotsRequest => GetCompletedSnapshotsResponse,
    "DeleteSnapshot": DeleteSnapshotRequest => Acknowledged,
    "RestoreSnapshot": RestoreSnapshotRequest => ProcedureStarted,
    "SwitchSnapshotCleanup": SwitchSnapshotCleanupRequest => SwitchPosition,
    "IsSnapshotCleanupEnabled": IsSnapshotCleanupEnabledRequest => SwitchPosition,
    "HowdahGetTableInventory": GetTableInventoryRequest => TableInventory,
    "AddReplicationPeer": AddPeerRequest => ProcedureStarted,
    "RemoveReplicationPeer": RemovePeerRequest => ProcedureStarted,
    "EnableReplicationPeer": EnablePeerRequest => ProcedureStarted,
    "DisableReplicationPeer": DisablePeerRequest => ProcedureStarted,
    "UpdateReplicationPeerConfig": UpdatePeerConfigRequest => ProcedureStarted,
    "GetReplicationPeerConfig": GetPeerConfigRequest => GetPeerConfigResponse,
    "ListReplicationPeers": ListPeersRequest => ListPeersResponse,
    "IsReplicationPeerEnabled": IsPeerEnabledRequest => SwitchPosition,
    "ReplicationPeerModificationSwitch": SwitchPeerModificationRequest => SwitchPosition,
    "IsReplicationPeerModificationEnabled": IsPeerModificationEnabledRequest => SwitchPosition,
    "HowdahIsPeerDrained": IsPeerDrainedRequest => IsPeerDrainedResponse,
    "DecommissionRegionServers": DecommissionServersRequest => Acknowledged,
    "RecommissionRegionServer": RecommissionServerRequest => Acknowledged,
    "ListDecommissionedRegionServers": ListDecommissionedServersRequest => ServerNames,
    "ClearDeadServers": ClearDeadServersRequest => ServerNames,
    "GetProcedures": GetProceduresRequest => GetProceduresResponse,
    "GetLocks": GetLocksRequest => Acknowledged,
    "GetReplicationPeerModificationProcedures": GetPeerProceduresRequest => Acknowledged,
    "GetQuotaStates": GetQuotaStatesRequest => Acknowledged,
    "GetSpaceQuotaRegionSizes": GetSpaceQuotaRegionSizesRequest => Acknowledged,
    "GetLogEntries": MasterLogRequest => LogEntries,
    "Normalize": NormalizeRequest => SwitchPosition,
    "IsNormalizerEnabled": IsNormalizerEnabledRequest => SwitchPosition,
    "SetNormalizerRunning": SetNormalizerRunningRequest => SwitchPosition,
    "IsCatalogJanitorEnabled": IsCatalogJanitorEnabledRequest => SwitchPosition,
    "EnableCatalogJanitor": EnableCatalogJanitorRequest => SwitchPosition,
    "IsCleanerChoreEnabled": IsCleanerChoreEnabledRequest => SwitchPosition,
    "SetCleanerChoreRunning": SetCleanerChoreRunningRequest => SwitchPosition,
    "IsMasterInMaintenanceMode": IsMasterInMaintenanceModeRequest => SwitchPosition,
    "IsRpcThrottleEnabled": IsRpcThrottleEnabledRequest => SwitchPosition,
    "Grant": GrantRequest => Acknowledged,
    "Revoke": RevokeRequest => Acknowledged,
    "GetUserPermissions": GetUserPermissionsRequest => GetUserPermissionsResponse,
    "HasUserPermissions": HasUserPermissionsRequest => HasUserPermissionsResponse,
    "getSecurityCapabilities": SecurityCapabilitiesRequest => SecurityCapabilitiesResponse,
);

rpcs!(ADMIN_SERVICE, User;
    "FlushRegion": FlushRegionRequest => FlushRegionResponse,
    "GetOnlineRegion": GetOnlineRegionRequest => GetOnlineRegionResponse,
    "GetRegionInfo": GetRegionInfoRequest => GetRegionInfoResponse,
    "GetRegionLoad": GetRegionLoadRequest => GetRegionLoadResponse,
    "CompactionSwitch": CompactionSwitchRequest => SwitchPosition,
    "CompactRegion": CompactRegionRequest => Acknowledged,
    "ListScanners": ListScannersRequest => ListScannersResponse,
    "ReplicateWALEntry": WithCells<ReplicateRequest> => Acknowledged,
    "RollWALWriter": RollLogRequest => Acknowledged,
    "GetServerInfo": GetServerInfoRequest => GetServerInfoResponse,
    "GetLogEntries": ServerLogRequest => LogEntries,
    "GetSlowLogResponses": GetSlowLogRequest => Acknowledged,
    "GetLargeLogResponses": GetLargeLogRequest => Acknowledged,
    "ClearSlowLogsResponses": ClearSlowLogsRequest => SwitchPosition,
    "GetSpaceQuotaSnapshots": GetSpaceQuotaSnapshotsRequest => Acknowledged,
);

impl LogEntries {
    /// Howdah keeps no log of slow calls or of the balancer's decisions. Java finds the reply's kind by its name.
    pub fn none_for(request_class: &str) -> Self {
        let class = request_class.replace("ResponseRequest", "Responses").replace("Request", "Response");
        Self { class, message: Default::default() }
    }
}

// A client picks its token by the cluster's id, so it has to find the cluster first.
rpcs!(REGISTRY_SERVICE, Anyone;
    "GetClusterId": GetClusterIdRequest => ClusterIdResponse,
    "GetActiveMaster": GetActiveMasterRequest => GetActiveMasterResponse,
    "GetMasters": GetMastersRequest => GetMastersResponse,
    "GetMetaRegionLocations": GetMetaRegionLocationsRequest => GetMetaRegionLocationsResponse,
    "GetBootstrapNodes": GetBootstrapNodesRequest => GetBootstrapNodesResponse,
);

// Asked by a preamble of its own, not by name.
rpcs!("ConnectionRegistryService", Anyone; "GetConnectionRegistry": GetConnectionRegistryRequest => ClusterIdResponse);

/// Howdah's own services, carried by HBase RPC.
pub mod cluster {
    use crate::rpcs;

    include!(concat!(env!("OUT_DIR"), "/hbase.cluster.rs"));

    /// One number that orders the catalogs of all terms.
    pub fn catalog_stamp(term: u64, version: u64) -> u64 {
        (term << 32).saturating_add(version)
    }

    impl QueueReport {
        /// What a dead server's queue has passed once it is empty.
        pub const ALL: u64 = u64::MAX;
    }

    // Served by the Master.
    rpcs!("HowdahMembershipService", Server;
        "Register": RegisterRequest => RegisterResponse,
        "Heartbeat": HeartbeatRequest => HeartbeatResponse,
        "Drain": DrainRequest => DrainResponse,
        "Leave": LeaveRequest => Done,
    );
    rpcs!("HowdahRepairService", User; "SalvageRegion": SalvageRegionRequest => SalvageRegionResponse);

    // Served by each RegionServer.
    rpcs!("HowdahRegionService", Server;
        "Probe": ProbeRequest => Done,
        "UpdateCatalog": UpdateCatalogRequest => Done,
        "OpenRegions": OpenRegionsRequest => OpenRegionsResponse,
        "CloseRegions": CloseRegionsRequest => Done,
        "FlushRegions": FlushRegionsRequest => Done,
        "CutRegions": CutRegionsRequest => Done,
        "CaptureRegions": CaptureRegionsRequest => CaptureRegionsResponse,
        "CheckLinks": CheckLinksRequest => Done,
    );

    // Served by both.
    rpcs!("HowdahDirectoryService", Server; "GetDirectory": GetDirectoryRequest => Directory);
}
