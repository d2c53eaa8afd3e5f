//! Who gets in. A [`Guard`] turns each connection of a port into a [`Caller`], and a [`Login`] is what a client shows.
//! An [`Env`](crate::Env) carries both, and without them nobody is asked anything.
//!
//! | Port | A caller shows | And the connection is encrypted by |
//! |---|---|---|
//! | Hadoop IPC | A token or a ticket, by SASL | SASL |
//! | Block transfer | An encryption key by SASL, and a block token in each op | SASL, or the AES that it agrees on |
//! | HBase RPC | A token or a ticket, by SASL | SASL, or TLS |
//! | HTTP | A certificate, a token or a ticket | TLS |
//! | Thrift | A certificate, or a ticket by SASL | TLS, or SASL |
//!
//! A server shows a token that it has made for itself from the cluster's secret.

pub mod audit;
mod config;
mod groups;
mod guard;
mod login;
mod proxies;
pub mod sasl;
mod standings;
pub mod stream;
mod tls;
pub mod transfer;

pub use config::{Config, Service, server_user};
pub use groups::{GroupCache, Groups};
pub use guard::{Caller, Guard, MAX_USER_BYTES, Method, Wire, is_user_name};
use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::ACCESS_CONTROL;
pub use howdah_security::{Denied, Protection, Secret};
pub use login::Login;
pub use tls::{Certified, Opened, connect_tls};

use crate::wire::CallError;

/// Ends a refusal of somebody who has shown nothing.
pub const HOW_TO_GET_IN: &str = "get credentials by `howdah admin credentials USER --out DIR`, and run `. DIR/env`";

impl From<Denied> for CallError {
    fn from(Denied(cause): Denied) -> Self {
        RemoteError::new(ACCESS_CONTROL, cause).into()
    }
}
