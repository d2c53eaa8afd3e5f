//! Connections that carry many calls at once in frames of a 4-byte length and a body, as both Hadoop's IPC and
//! HBase's RPC do. What is inside a frame is the caller's business.

mod channel;
mod frames;
mod outbox;
mod rationed;
mod session;

pub use channel::{CallError, Channel, Dialect};
pub use frames::{Arrival, Frame, FrameReader, Weigh};
pub use rationed::{decode_rationed, decode_whole_rationed};
pub use session::{Step, answer_frames};
