//! The methods that roll the NameNode's journal and make images of it.

use super::*;
use crate::rpcs;

pub const NAMENODE_PROTOCOL: &str = "org.apache.hadoop.hdfs.server.protocol.NamenodeProtocol";

rpcs!(CLIENT_PROTOCOL;
    "rollEdits": RollEdits => Transaction,
    "saveNamespace": SaveNamespace => SaveNamespaceReply,
);

rpcs!(NAMENODE_PROTOCOL;
    "versionRequest": GetNamespaceInfo => VersionReply,
    "getTransactionId": GetTransactionId => Transaction,
    "getMostRecentCheckpointTxId": GetCheckpointId => Transaction,
    "rollEditLog": RollEditLog => RollEditLogReply,
    "getEditLogManifest": GetEditLogManifest => GetEditLogManifestReply,
);

rpcs!("howdah.NamenodeProtocol";
    "readJournalFile": ReadJournalFile => ReadJournalFileReply,
    "putImage": PutImage => Empty,
);
