//! Reading a file. Each read is a task that walks a range of the file, from one replica after another, and hands on
//! only bytes that match their checksums.

mod layout;
mod range;
mod replica;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use layout::{describe, locate, unless_last};
pub use stream::InputStream;
