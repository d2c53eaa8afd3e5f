//! Hadoop IPC: after a preamble, each frame is a 4-byte length and then length-delimited protobuf messages.

include!(concat!(env!("OUT_DIR"), "/ipc.rs"));

pub const MAGIC: &[u8; 4] = b"hrpc";
pub const VERSION: u8 = 9;
/// The magic, the version, a service class that nobody reads, and no SASL.
pub const PREAMBLE: &[u8; 7] = b"hrpc\x09\0\0";
/// The last byte of a preamble that SASL follows.
pub const AUTH_SASL: u8 = 0xDF;
pub const KIND_PROTOBUF: i32 = 2;

pub const INVALID_CALL_ID: i32 = -2;
pub const CONTEXT_CALL_ID: i32 = -3;
pub const PING_CALL_ID: i32 = -4;
pub const SASL_CALL_ID: i32 = -33;

/// Hadoop's `ipc.maximum.data.length`.
pub const MAX_FRAME_BYTES: usize = 128 << 20;

/// Clients fall back to an older method when they get this class.
pub const NO_SUCH_METHOD: &str = "org.apache.hadoop.ipc.RpcNoSuchMethodException";
pub const NO_SUCH_PROTOCOL: &str = "org.apache.hadoop.ipc.RpcNoSuchProtocolException";
pub const SERVER_ERROR: &str = "org.apache.hadoop.ipc.RpcServerException";
/// Hadoop has no class for a call that may have run. Its clients take a lost connection to mean that, and repeat the call
/// under the same ids, so a server closes the connection in the place of sending this to a client.
pub const IN_DOUBT: &str = "howdah.InDoubtException";
pub const VERSION_MISMATCH: &str = "org.apache.hadoop.ipc.RPC$VersionMismatch";
pub const UNAUTHORIZED: &str = "org.apache.hadoop.security.authorize.AuthorizationException";
