//! Connections that carry many calls at once in frames of a 4-byte length and a body, as both Hadoop's IPC and
//! HBase's RPC do. What is inside a frame is the caller's business.

mod calls;
mod channel;
mod field_limit;
mod frames;
mod outbox;
mod session;

pub use channel::{CallError, Channel, Dialect};
pub use field_limit::{decode_limited, decode_whole_limited};
pub use frames::{Frame, FrameReader, InboundFrame, Weigh};
pub use session::{FrameAction, answer_frames};
