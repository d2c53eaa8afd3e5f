//! HBase RPC: a 6-byte preamble, then frames, each behind its 4-byte length. The first frame is a bare
//! [`ConnectionHeader`]. Each later one is a length-delimited header, a length-delimited message and a cell block.

include!(concat!(env!("OUT_DIR"), "/hbase.rpc.rs"));

/// The magic, version 0, and simple authentication.
pub const PREAMBLE: &[u8; 6] = b"HBas\0\x50";
/// SASL follows these two.
pub const KERBEROS_PREAMBLE: &[u8; 6] = b"HBas\0\x51";
pub const TOKEN_PREAMBLE: &[u8; 6] = b"HBas\0\x52";
/// Asks for the cluster's id, and nothing more, on this connection.
pub const REGISTRY_PREAMBLE: &[u8; 6] = b"Regist";
/// Asks for the server's Kerberos principal. Another preamble follows.
pub const SECURITY_PREAMBLE: &[u8; 6] = b"Securi";

/// The call id of a reply that concerns the whole connection.
pub const CONNECTION_CALL_ID: u32 = u32::MAX;
pub const KEY_VALUE_CODEC: &str = "org.apache.hadoop.hbase.codec.KeyValueCodec";
/// A source of replication uses it. Other calls of its service have no cells.
pub const TAGGED_CODEC: &str = "org.apache.hadoop.hbase.codec.KeyValueCodecWithTags";
/// HBase's `hbase.ipc.max.request.size`.
pub const MAX_FRAME_BYTES: usize = 256 << 20;
