//! What every RPC has in common, whichever wire it came over.

use std::borrow::Cow;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use crate::{Proof, Rule};

/// The arguments of one remote method.
pub trait Rpc: Send + 'static {
    type Reply: Send + 'static;
    /// The protocol or service, as the wire spells it.
    const SERVICE: &'static str;
    const METHOD: &'static str;
    const RULE: Rule;
}

/// Declares methods of one service, and whom they are for: `rpcs!(SERVICE, User; "name": Request => Reply, ...)`.
#[macro_export]
macro_rules! rpcs {
    ($service:expr, $rule:ident; $($method:literal: $request:ty => $reply:ty),+ $(,)?) => {$(
        impl $crate::Rpc for $request {
            type Reply = $reply;
            const SERVICE: &'static str = $service;
            const METHOD: &'static str = $method;
            const RULE: $crate::Rule = $crate::Rule::$rule;
        }
    )+};
}

/// An RPC as an actor receives it.
#[derive(Debug)]
pub struct Call<R> {
    pub context: CallContext,
    pub request: R,
}

impl<R: Rpc> actix::Message for Call<R> {
    type Result = Result<R::Reply, RemoteError>;
}

impl<R> Call<R> {
    /// A call that crosses no socket.
    pub fn local(user: &str, request: R) -> Self {
        Self { context: CallContext::local(user), request }
    }
}

/// Who calls, by which way, and until when the answer is of use.
#[derive(Clone, Debug)]
pub struct CallContext {
    pub user: Arc<str>,
    /// Absent without authentication, and for a call that crosses no socket.
    pub proof: Option<Arc<Proof>>,
    /// With `call_id`, names a call across its retries. Empty where the protocol has none.
    pub client_id: Bytes,
    pub call_id: i32,
    /// The caller has given up on its calls up to this one.
    pub abandoned: Option<i32>,
    pub deadline: Option<Instant>,
    /// The server's end of the connection: an address that the caller is known to reach.
    pub arrived_on: SocketAddr,
    pub peer: SocketAddr,
    /// As an HBase client states it. Only Java's and Howdah's do.
    pub client_version: Option<ClientVersion>,
    /// Another NameNode has passed the call on, to the leader of this term.
    pub relayed_in_term: Option<u64>,
}

/// The major, minor and patch numbers of a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientVersion(pub u16, pub u16, pub u16);

impl ClientVersion {
    /// Reads the start of texts such as `2.6.4-hadoop3` and `3.0.0-beta-1`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(['.', '-']).map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
    }
}

impl CallContext {
    pub fn local(user: &str) -> Self {
        let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        Self {
            user: user.into(),
            proof: None,
            client_id: Bytes::new(),
            call_id: 0,
            abandoned: None,
            deadline: None,
            arrived_on: loopback,
            peer: loopback,
            client_version: None,
            relayed_in_term: None,
        }
    }
}

/// A failed call. Stock clients decide what to do next by the exact name of the Java class.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{class}: {message}")]
pub struct RemoteError {
    pub class: Cow<'static, str>,
    pub message: String,
}

impl RemoteError {
    pub fn new(class: &'static str, message: impl Into<String>) -> Self {
        Self { class: class.into(), message: message.into() }
    }

    /// A plain `java.io.IOException`.
    pub fn io(message: impl Into<String>) -> Self {
        Self::new("java.io.IOException", message)
    }

    pub fn is(&self, class: &str) -> bool {
        self.class == class
    }
}

impl From<std::io::Error> for RemoteError {
    fn from(error: std::io::Error) -> Self {
        Self::io(error.to_string())
    }
}

impl From<actix::MailboxError> for RemoteError {
    fn from(_: actix::MailboxError) -> Self {
        Self::io("the server is stopping")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_without_its_suffix() {
        let versions = ["2.6.4-hadoop3", "3.0.0-beta-1", "2.4.17.7.1.9.0-387", "2.5-SNAPSHOT", "Unknown", ""];
        let numbers = versions.map(|text| ClientVersion::parse(text).map(|it| (it.0, it.1, it.2)));
        assert_eq!(numbers, [Some((2, 6, 4)), Some((3, 0, 0)), Some((2, 4, 17)), Some((2, 5, 0)), None, None]);
    }
}
