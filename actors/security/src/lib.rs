//! Tokens, keys, certificates and the two SASL mechanisms. Nothing here touches a socket, a clock or a disk, but for
//! [`gssapi`]. `runtime::security` speaks it on connections, and decides who gets in.

mod blocks;
pub mod certificates;
pub mod digest;
pub mod gssapi;
pub mod layer;
mod principals;
mod secret;
pub mod token;
mod writable;

pub use blocks::{BlockAccess, parse_block_identifier};
pub use principals::{NameRules, Principal};
pub use secret::Secret;

/// Why somebody is not believed. The text goes to that party, and so holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub String);

impl From<&str> for Denied {
    fn from(cause: &str) -> Self {
        Self(cause.into())
    }
}

impl From<Denied> for std::io::Error {
    fn from(denied: Denied) -> Self {
        Self::new(std::io::ErrorKind::PermissionDenied, denied)
    }
}

/// How a connection is protected once its ends know each other: SASL's "quality of protection".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    Authentication,
    Integrity,
    Privacy,
}

impl Protection {
    /// The strongest first.
    pub const ALL: [Self; 3] = [Self::Privacy, Self::Integrity, Self::Authentication];

    /// As Hadoop's settings spell it.
    pub fn name(self) -> &'static str {
        ["authentication", "integrity", "privacy"][self as usize]
    }

    fn none_shared(offered: &[Self]) -> Denied {
        let names = Vec::from_iter(offered.iter().map(|it| it.name())).join(",");
        Denied(format!("the server protects connections by {names}: set hadoop.rpc.protection or hbase.rpc.protection"))
    }
}

/// An id that a client has chosen, made one that no other user can choose.
pub fn id_of_user(id: [u8; 16], user: &str) -> [u8; 16] {
    let digest = ring::digest::digest(&ring::digest::SHA256, &[&id, user.as_bytes()].concat());
    std::array::from_fn(|at| digest.as_ref()[at])
}

/// In a time that tells nothing of where they differ.
pub fn are_equal(one: &[u8], other: &[u8]) -> bool {
    subtle::ConstantTimeEq::ct_eq(one, other).into()
}
