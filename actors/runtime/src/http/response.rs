//! What a handler gives back.

use std::fmt::Display;
use std::io;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::{Body as _, Frame};
use hyper::header::{self, HeaderValue, IntoHeaderName};

use super::socket::Exchange;

/// Whatever a browser makes of the body, it runs no script, loads nothing and belongs to no origin.
const DATA_POLICY: &str = "sandbox; default-src 'none'";
const ASSET_POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

type Content = UnsyncBoxBody<Bytes, io::Error>;

#[must_use]
pub struct Response {
    message: hyper::Response<Content>,
    policy: &'static str,
}

impl Response {
    /// Without a body.
    pub fn new(status: StatusCode) -> Self {
        let mut message = hyper::Response::default();
        *message.status_mut() = status;
        Self { message, policy: DATA_POLICY }
    }

    /// One line of plain text.
    pub fn text(status: StatusCode, line: impl Display) -> Self {
        Self::new(status).body("text/plain; charset=utf-8", format!("{line}\n"))
    }

    /// A script, style sheet or image that is part of the program.
    pub fn asset(content_type: &'static str, content: &'static [u8]) -> Self {
        Self { policy: ASSET_POLICY, ..Self::new(StatusCode::OK).body(content_type, content) }
    }

    /// HTML in which the caller has escaped all that users wrote. It can load assets, and run nothing inline.
    pub fn page(status: StatusCode, html: String) -> Self {
        Self { policy: ASSET_POLICY, ..Self::new(status).body("text/html; charset=utf-8", html) }
    }

    pub fn status(&self) -> StatusCode {
        self.message.status()
    }

    /// In the place of the status's usual phrase, for clients that show nothing else.
    pub fn reason(mut self, phrase: &'static str) -> Self {
        self.message.extensions_mut().insert(hyper::ext::ReasonPhrase::from_static(phrase.as_bytes()));
        self
    }

    /// A value with control characters cannot be sent, and turns the response into an error.
    pub fn header(mut self, name: impl IntoHeaderName, value: impl Display) -> Self {
        match HeaderValue::try_from(value.to_string()) {
            Ok(value) => {
                self.message.headers_mut().append(name, value);
                self
            }
            Err(_) => Self::text(StatusCode::INTERNAL_SERVER_ERROR, "a header of the response has control characters"),
        }
    }

    pub fn body(self, content_type: &'static str, content: impl Into<Bytes>) -> Self {
        self.with(content_type, Full::new(content.into()).map_err(|never| match never {}).boxed_unsync())
    }

    /// A body that is asked for as fast as the client takes it; in chunks, unless its `length` is given. An error
    /// breaks the connection, so that the client cannot take a part for the whole.
    ///
    /// The request's claim has to cover what the stream holds.
    pub fn stream(
        self,
        content_type: &'static str,
        length: Option<u64>,
        pieces: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Self {
        let mut response = self.with(content_type, StreamBody::new(pieces.map_ok(Frame::data)).boxed_unsync());
        response.message.headers_mut().extend(length.map(|length| (header::CONTENT_LENGTH, length.into())));
        response
    }

    fn with(mut self, content_type: &'static str, content: Content) -> Self {
        self.message.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        *self.message.body_mut() = content;
        Self { policy: DATA_POLICY, ..self }
    }

    /// The exchange lasts until the body has been sent.
    pub(super) fn into_wire(mut self, exchange: Exchange) -> hyper::Response<Content> {
        let headers = self.message.headers_mut();
        headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(self.policy));
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
        headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
        if exchange.is_body_unread() {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        if let Some(bytes) = self.message.body().size_hint().exact() {
            exchange.exchanges().hold_response(bytes as usize);
        }
        let holding_the_turn = move |error| {
            let _held = &exchange;
            error
        };
        self.message.map(|content| content.map_err(holding_the_turn).boxed_unsync())
    }
}
