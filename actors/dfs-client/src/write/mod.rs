//! Writing a file. The caller's [`OutputStream`] fills an outbox; a DataStreamer task empties it into one pipeline of
//! DataNodes after another.

mod byte_queue;
mod handoff;
mod options;
mod outbox;
mod pipeline;
mod recovery;
mod replacement;
mod route;
mod stream;
mod streamer;
#[cfg(test)]
mod tests;

pub use options::CreateOptions;
pub use stream::OutputStream;
