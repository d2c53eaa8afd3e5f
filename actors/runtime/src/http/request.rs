//! What a handler is given.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::AsHeaderName;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode, Uri};

use super::Link;
use super::socket::Exchanges;
use crate::budget::{Claim, Overload, StallDetector};
use crate::security::Caller;
use crate::{ConnectionSlot, Env};

/// A handler holds a body, what it decodes from it, and what it makes of that.
const COPIES_OF_A_BODY: usize = 3;

pub struct Request {
    pub method: Method,
    pub headers: HeaderMap,
    /// The `host` or `host:port` by which the client came, before any port forwarding. For links and redirects.
    pub authority: String,
    /// The address that the connection arrived on.
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub is_tls: bool,
    /// Absent without authentication, and on a route that is for anyone.
    pub caller: Option<Caller>,
    pub body: Body,
    uri: Uri,
    prefix_length: usize,
}

impl Request {
    pub(super) fn new(
        Parts { method, uri, headers, .. }: Parts,
        prefix_length: usize,
        authority: String,
        &Link { local, peer, is_tls, .. }: &Link,
        body: Body,
    ) -> Self {
        Self { method, headers, authority, local, peer, is_tls, caller: None, body, uri, prefix_length }
    }

    /// The scheme and the authority by which the client came.
    pub fn origin(&self) -> String {
        format!("{}://{}", if self.is_tls { "https" } else { "http" }, self.authority)
    }

    /// The path below the handler's prefix, still percent-encoded. It is empty or starts with a slash.
    pub fn path(&self) -> &str {
        &self.uri.path()[self.prefix_length..]
    }

    /// The memory of this request and its response.
    pub fn claim(&self) -> &Claim {
        &self.body.exchanges.claim
    }

    /// What follows the `?`, still encoded.
    pub fn query(&self) -> &str {
        self.uri.query().unwrap_or_default()
    }

    /// The first header of this name, if it is ASCII.
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// Comes from the socket only as it is read. A client that waits for `100 Continue` gets that at the first read.
pub struct Body {
    env: Env,
    incoming: Incoming,
    exchanges: Arc<Exchanges>,
    stall_limit: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the request's body is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("the request's body stood still for {0:?}")]
    Stalled(Duration),
    #[error("the request's body is cut short or malformed: {0}")]
    Broken(hyper::Error),
    #[error(transparent)]
    Overload(#[from] Overload),
}

impl BodyError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLong(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Stalled(_) => StatusCode::REQUEST_TIMEOUT,
            Self::Broken(_) => StatusCode::BAD_REQUEST,
            Self::Overload(Overload::Busy) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Overload(Overload::TooLarge { .. }) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Overload(Overload::Stalled) => StatusCode::REQUEST_TIMEOUT,
        }
    }
}

impl Body {
    pub(super) fn new(env: Env, incoming: Incoming, exchanges: Arc<Exchanges>, stall_limit: Duration) -> Self {
        exchanges.set_body_unread(!incoming.is_end_stream());
        Self { env, incoming, exchanges, stall_limit }
    }

    pub(super) fn env(&self) -> &Env {
        &self.env
    }

    /// The next piece, or `None` once the whole body has come.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        loop {
            ConnectionSlot::current().set_busy(false);
            let frame = self.env.timeout(self.stall_limit, self.incoming.frame()).await;
            ConnectionSlot::current().set_busy(true);
            let Some(frame) = frame.map_err(|late| BodyError::Stalled(late.0))? else {
                self.exchanges.set_body_unread(false);
                return Ok(None);
            };
            if let Ok(data) = frame.map_err(BodyError::Broken)?.into_data() {
                return Ok(Some(data));
            }
        }
    }

    /// The whole body, once there is memory for it. One that announces more than `limit` bytes is refused unread.
    pub async fn collect(&mut self, limit: usize) -> Result<Bytes, BodyError> {
        let announced = usize::try_from(self.incoming.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > limit {
            return Err(BodyError::TooLong(limit));
        }
        let (mut whole, claim, mut stall) =
            (BytesMut::new(), self.exchanges.claim.clone(), StallDetector::new(&self.env));
        claim.check(announced.saturating_mul(COPIES_OF_A_BODY))?;
        while let Some(chunk) = stall.watch(&claim, self.chunk()).await?? {
            stall.moved(chunk.len());
            let length = announced.max(whole.len() + chunk.len());
            if length > limit {
                return Err(BodyError::TooLong(limit));
            }
            stall.grow(&claim, COPIES_OF_A_BODY * length).await?;
            whole.reserve(length - whole.len());
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.freeze())
    }
}
