//! Both ends of Hadoop IPC.

mod client;
mod sasl;
mod server;

pub use client::Client;
pub use server::{Router, Serving};

#[cfg(test)]
mod tests;
mod writers;
