//! Both ends of Hadoop IPC, with simple authentication.

mod client;
mod server;

pub use client::Client;
pub use server::{Router, Serving};

#[cfg(test)]
mod tests;
mod writers;
