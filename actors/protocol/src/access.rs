//! Who may call what. Every method and every HTTP route declares a [`Rule`], which its port checks before the call is
//! read any further. What a user may do with a given file or table is then for the server to decide.

use std::fmt;

pub use crate::ipc::{Proof, Scope};

/// Without authentication, every rule lets everyone through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Anyone,
    /// Whoever has a token for the block.
    BlockToken,
    User,
    Superuser,
    /// A server, or Apache's DataNode by its Kerberos principal.
    DataNode,
    /// Whoever has the cluster's secret.
    Server,
}

impl Rule {
    pub fn admits(self, proof: &Proof) -> bool {
        let is_user = matches!(proof.scope(), Scope::Files | Scope::Tables | Scope::Everything);
        match self {
            Self::Anyone => true,
            Self::BlockToken => proof.scope() == Scope::Block,
            _ if proof.scope() == Scope::Server => true,
            Self::User => is_user,
            Self::Superuser => is_user && proof.is_superuser,
            Self::DataNode => proof.is_datanode,
            Self::Server => false,
        }
    }
}

/// Completes "it is only for ...".
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Anyone => "anyone",
            Self::BlockToken => "the holder of a block token",
            Self::User => "a user with credentials",
            Self::Superuser => "a superuser",
            Self::DataNode => "the cluster's DataNodes",
            Self::Server => "the cluster's servers",
        })
    }
}

macro_rules! secret_messages {
    ($($name:ident),+) => {$(
        /// Shows no field, so that no secret reaches a log or an error.
        impl fmt::Debug for crate::hdfs::$name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

secret_messages!(Token, Credentials, DataEncryptionKey, BlockKeys);

/// A table of calls and their checks. `Checked`, `Caller` and `Verdict` are those of the server that has it.
#[macro_export]
macro_rules! rules {
    ($($($call:ty),+ => |$request:pat_param, $caller:pat_param| $rule:expr;)+) => {$($(
        impl Checked for $call {
            fn check(&self, $caller: Caller<'_>) -> Verdict {
                let $request = self;
                $rule
            }
        }
    )+)+};
}
