//! The methods of `status.proto`, carried by Hadoop IPC.

use crate::rpcs;

include!(concat!(env!("OUT_DIR"), "/status.rs"));

pub const STATUS_PROTOCOL: &str = "howdah.StatusProtocol";

rpcs!(STATUS_PROTOCOL, User;
    "getStatus": GetStatus => NameNodeStatus,
    "getRoom": GetRoom => Room,
    "countBlocks": CountBlocks => BlockCounts,
);
