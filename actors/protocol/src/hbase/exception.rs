//! The Java classes by which HBase's clients tell errors apart. They retry any class that is not final.

use super::NamedBytes;
use crate::RemoteError;

macro_rules! classes {
    ($list:ident: $($name:ident = $class:literal,)+) => {
        $(pub const $name: &str = concat!("org.apache.hadoop.hbase.", $class);)+
        const $list: &[&str] = &[$($name),+];
    };
}

classes! { PASSING:
    NOT_SERVING_REGION = "NotServingRegionException",
    REGION_MOVED = "exceptions.RegionMovedException",
    REGION_OPENING = "exceptions.RegionOpeningException",
    REGION_TOO_BUSY = "RegionTooBusyException",
    WRONG_REGION = "regionserver.WrongRegionException",
    SERVER_STOPPED = "regionserver.RegionServerStoppedException",
    SERVER_ABORTED = "regionserver.RegionServerAbortedException",
    MASTER_NOT_RUNNING = "MasterNotRunningException",
    CALL_DROPPED = "CallDroppedException",
    SERVER_NOT_RUNNING_YET = "ipc.ServerNotRunningYetException",
    PLEASE_HOLD = "PleaseHoldException",
    CALL_QUEUE_TOO_BIG = "CallQueueTooBigException",
    MULTI_RESULT_TOO_LARGE = "MultiActionResultTooLarge",
    YOU_ARE_DEAD = "YouAreDeadException",
    CLOCK_OUT_OF_SYNC = "ClockOutOfSyncException",
}

classes! { FINAL:
    DO_NOT_RETRY = "DoNotRetryIOException",
    TABLE_NOT_FOUND = "TableNotFoundException",
    TABLE_EXISTS = "TableExistsException",
    TABLE_NOT_DISABLED = "TableNotDisabledException",
    TABLE_NOT_ENABLED = "TableNotEnabledException",
    NAMESPACE_NOT_FOUND = "NamespaceNotFoundException",
    NAMESPACE_EXISTS = "NamespaceExistException",
    INVALID_FAMILY_OPERATION = "InvalidFamilyOperationException",
    UNKNOWN_REGION = "UnknownRegionException",
    REGION_REFUSAL = "client.DoNotRetryRegionException",
    MERGE_REFUSAL = "exceptions.MergeRegionException",
    CONSTRAINT = "constraint.ConstraintException",
    QUOTA_EXCEEDED = "quotas.QuotaExceededException",
    NO_SUCH_FAMILY = "regionserver.NoSuchColumnFamilyException",
    FAILED_SANITY_CHECK = "exceptions.FailedSanityCheckException",
    ROW_TOO_BIG = "client.RowTooBigException",
    REQUEST_TOO_BIG = "exceptions.RequestTooBigException",
    UNKNOWN_PROTOCOL = "exceptions.UnknownProtocolException",
    UNKNOWN_SCANNER = "UnknownScannerException",
    OUT_OF_ORDER_SCANNER_NEXT = "exceptions.OutOfOrderScannerNextException",
    SCANNER_RESET = "exceptions.ScannerResetException",
    // Howdah's own. Java takes a class that it does not have for final.
    SNAPSHOT_EXPIRED = "howdah.SnapshotExpiredException",
    SNAPSHOT_CREATION = "snapshot.SnapshotCreationException",
    SNAPSHOT_EXISTS = "snapshot.SnapshotExistsException",
    SNAPSHOT_DOES_NOT_EXIST = "snapshot.SnapshotDoesNotExistException",
    SNAPSHOT_TTL_EXPIRED = "snapshot.SnapshotTTLExpiredException",
    UNKNOWN_SNAPSHOT = "snapshot.UnknownSnapshotException",
    CORRUPTED_SNAPSHOT = "snapshot.CorruptedSnapshotException",
    RESTORE_SNAPSHOT = "snapshot.RestoreSnapshotException",
    PEER_NOT_FOUND = "ReplicationPeerNotFoundException",
    LEASE = "regionserver.LeaseException",
    FATAL_CONNECTION = "ipc.FatalConnectionException",
    WRONG_VERSION = "ipc.WrongVersionException",
    ACCESS_DENIED = "security.AccessDeniedException",
    BAD_AUTH = "ipc.BadAuthException",
    UNSUPPORTED_CODEC = "ipc.UnsupportedCellCodecException",
    UNSUPPORTED_COMPRESSOR = "ipc.UnsupportedCompressionCodecException",
}

pub const SECURITY_NOT_ENABLED: &str = "org.apache.hadoop.hbase.ipc.SecurityNotEnabledException";

/// Whether the class is known to extend `DoNotRetryIOException`.
pub fn is_final(class: &str) -> bool {
    FINAL.contains(&class)
}

/// Whether the same call may succeed later, or on another server.
pub fn is_transient(class: &str) -> bool {
    PASSING.contains(&class) || class == "java.io.IOException"
}

/// Refuses a request that is wrong, or that asks for what is not served.
pub fn refusal(message: impl Into<String>) -> RemoteError {
    RemoteError::new(DO_NOT_RETRY, message)
}

/// How an error travels inside the reply to a batch.
impl From<RemoteError> for NamedBytes {
    fn from(error: RemoteError) -> Self {
        Self { name: error.class.into_owned(), value: Some(error.message.into()) }
    }
}

impl From<NamedBytes> for RemoteError {
    fn from(pair: NamedBytes) -> Self {
        Self { message: String::from_utf8_lossy(pair.value()).into_owned(), class: pair.name.into() }
    }
}
