//! Other ways into the cluster. The gateway holds no state of its own, and reaches the roles as any client does.

mod callers;
pub mod console;
mod fsck;
pub mod monitoring;
mod public_answer;
pub mod rest;
pub mod tables;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
pub mod thrift;
pub mod webhdfs;
pub mod zookeeper;
