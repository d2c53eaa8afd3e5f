//! The methods of `hdfs_admin.proto`.

use super::*;
use crate::rpcs;

rpcs!(CLIENT_PROTOCOL;
    "getAdditionalDatanode": GetAdditionalDatanode => LocatedBlockReply,
    "setSafeMode": SetSafeMode => Verdict,
    "getDatanodeReport": GetDatanodeReport => DatanodeReport,
    "getSlowDatanodeReport": GetSlowDatanodeReport => DatanodeReport,
    "refreshNodes": RefreshNodes => Empty,
    "getFsReplicatedBlockStats": GetReplicatedBlockStats => ReplicatedBlockStats,
    "getFsECBlockGroupStats": GetErasureCodedBlockStats => ErasureCodedBlockStats,
    "listOpenFiles": ListOpenFiles => OpenFiles,
    "listCorruptFileBlocks": ListCorruptFileBlocks => CorruptFileBlocks,
    "howdahSetExcluded": SetExcluded => Empty,
    "howdahGetSafeModeCause": GetSafeModeCause => SafeModeCause,
);
