//! Writing a file. The caller's [`OutputStream`] fills a packet queue; a DataStreamer task empties it into one pipeline
//! of DataNodes after another.

mod byte_queue;
mod options;
mod packet_queue;
mod pipeline;
mod recovery;
mod replacement;
mod route;
mod shared_queue;
mod stream;
mod streamer;
#[cfg(test)]
mod tests;

pub use options::CreateOptions;
pub use stream::OutputStream;
