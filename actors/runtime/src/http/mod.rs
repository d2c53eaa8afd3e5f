//! HTTP/1 over an [`Env`]'s connections, so that a server is killed, paused and simulated with its role.
//!
//! Every port keeps the same rules, whatever is mounted on it: requests from other web origins and for unknown host
//! names are refused, a browser may run only a [`Response::page`] or [`Response::asset`], a stalled request is cut off,
//! and an idle connection is kept for as long as the client likes.

mod auth;
mod origin_check;
mod request;
mod response;
mod socket;
#[cfg(any(test, feature = "sim"))]
pub mod testing;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
pub use howdah_protocol::Rule;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
pub use hyper::{Method, StatusCode, header};
use hyper_util::rt::TokioIo;

use crate::budget::Layer;
use crate::security::{self, Caller, Certified, Guard, Opened, Wire};
use crate::{ConnectionSlot, Env, Listener, Placement, SettingError, Settings, Stream, Watched};
pub use request::{Body, BodyError, Request};
pub use response::Response;
use socket::{Exchanges, Socket};

/// The request line and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// What a connection reads at once, and how much of a streamed response it asks for ahead of the client.
pub const BUFFER_BYTES: usize = MAX_HEAD_BYTES;
/// A program may pause for long between two writes to a file that it has open.
const DEFAULT_STALL_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Config {
    /// Host names that are known besides addresses and one-label names. A leading `*` stands for any text.
    pub hosts: Vec<String>,
    /// How long the body of a request or of a response may stand still.
    pub stall_limit: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self { hosts: Vec::new(), stall_limit: DEFAULT_STALL_LIMIT }
    }
}

impl Config {
    pub const HOSTS: &str = "howdah.http.hosts";
    pub const STALL_LIMIT: &str = "howdah.http.stall-timeout";

    /// `advertised` is the host that clients are told to use, if there is one.
    pub fn from_settings(settings: &Settings, advertised: Option<&str>) -> Result<Self, SettingError> {
        let stall_limit = settings.duration(Self::STALL_LIMIT, DEFAULT_STALL_LIMIT, Duration::from_secs(1))?;
        settings.require(Self::STALL_LIMIT, !stall_limit.is_zero(), "above zero")?;
        let hosts = settings.list(Self::HOSTS).into_iter().chain(advertised).map(String::from).collect();
        Ok(Self { hosts, stall_limit })
    }
}

type Handler = Box<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// The handlers of one port.
#[derive(Default)]
#[must_use]
pub struct Router {
    /// Longest prefix first, each without a slash at its end.
    mounts: Vec<(&'static str, Rule, Handler)>,
}

impl Router {
    /// Gives `handler` the path `prefix` and those below it, unless a longer prefix claims them. `/` takes the rest.
    ///
    /// A handler runs to its end even if the client leaves; reading the body then fails.
    pub fn mount<F: Future<Output = Response> + Send + 'static>(
        mut self,
        prefix: &'static str,
        rule: Rule,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self {
        let prefix = prefix.trim_end_matches('/');
        let place = self.mounts.partition_point(|(other, ..)| other.len() >= prefix.len());
        self.mounts.insert(place, (prefix, rule, Box::new(move |request| handler(request).boxed())));
        self
    }

    /// Serves on `listener` until `env` is killed.
    pub fn serve(self, env: &Env, config: Config, listener: Listener) {
        if let Some(guard) = env.guard() {
            let (address, wire) = (listener.address(), Wire::Http);
            guard.note_methods(self.mounts.iter().map(|&(name, rule, _)| security::Method {
                address,
                wire,
                service: "",
                name,
                rule,
            }));
        }
        let server = Arc::new(Server { env: env.clone(), config, router: self });
        // A handler may pass a file on from a DataNode.
        env.serve(listener.taking_descriptors(2), Placement::Spread, move |stream| {
            server.clone().run_connection(stream)
        });
    }

    fn find(&self, path: &str) -> Option<&(&'static str, Rule, Handler)> {
        let is_below = |prefix| path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.mounts.iter().find(|(prefix, ..)| is_below(*prefix))
    }
}

struct Server {
    env: Env,
    config: Config,
    router: Router,
}

/// What the requests of one connection share.
struct Link {
    local: SocketAddr,
    peer: SocketAddr,
    is_tls: bool,
    certified: Option<Certified>,
    /// That of the latest request, which may be streaming for hours.
    caller: Watched<Option<Caller>>,
}

impl Link {
    async fn lapse(&self, guard: &Guard) -> io::Error {
        loop {
            let changed = self.caller.changed();
            let Some(caller) = self.caller.get() else {
                changed.await;
                continue;
            };
            tokio::select! {
                biased;
                () = changed => {}
                lapse = guard.lapse_of(&caller) => return lapse,
            }
        }
    }
}

impl Server {
    async fn run_connection(self: Arc<Self>, stream: Stream) -> io::Result<()> {
        let guard = self.env.guard().cloned();
        let Opened { stream, is_tls, certified } = match &guard {
            Some(guard) => Box::pin(guard.in_time(guard.open(stream))).await?,
            None => Opened { stream, is_tls: false, certified: None },
        };
        let link =
            Arc::new(Link { local: stream.local, peer: stream.peer, is_tls, certified, caller: Watched::new(None) });
        let serving = self.serve_requests(stream, link.clone());
        let Some(guard) = guard else { return serving.await };
        tokio::select! {
            biased;
            lapse = link.lapse(&guard) => Err(lapse),
            outcome = serving => outcome,
        }
    }

    async fn serve_requests(self: Arc<Self>, Stream { reader, writer, .. }: Stream, link: Arc<Link>) -> io::Result<()> {
        let exchanges = Arc::new(Exchanges::new(self.env.claim(Layer::Gateway)));
        let mut socket = Socket::new(self.env.clone(), reader, writer, exchanges.clone(), self.config.stall_limit);
        let service = service_fn(move |request| {
            let (server, link, exchange) = (self.clone(), link.clone(), exchanges.begin());
            async move {
                ConnectionSlot::current().set_busy(true);
                let response = server.answer(request, exchange.exchanges(), &link).await;
                ConnectionSlot::current().set_busy(false);
                Ok::<_, Infallible>(response.into_wire(exchange))
            }
        });
        let connection = http1::Builder::new()
            // It would read the machine's clock.
            .auto_date_header(false)
            // It would also end idle connections; `Socket` times a head from its first byte.
            .header_read_timeout(None)
            .half_close(true)
            .title_case_headers(true)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(&mut socket), service);
        let outcome = connection.await;
        socket.close().await;
        outcome.map_err(io::Error::other)
    }

    async fn answer(&self, request: hyper::Request<Incoming>, exchanges: Arc<Exchanges>, link: &Link) -> Response {
        let (head, incoming) = request.into_parts();
        let body = Body::new(self.env.clone(), incoming, exchanges, self.config.stall_limit);
        let authority = match origin_check::admit(&head, &self.config.hosts) {
            Ok(authority) => authority.map_or_else(|| link.local.to_string(), |authority| authority.to_string()),
            Err(refusal) => return Response::text(refusal.status(), refusal),
        };
        let Some((prefix, rule, handler)) = self.router.find(head.uri.path()) else {
            return Response::text(StatusCode::NOT_FOUND, "nothing is served at this path");
        };
        let mut request = Request::new(head, prefix.len(), authority, link, body);
        let Some(guard) = self.env.guard().filter(|_| *rule != Rule::Anyone) else { return handler(request).await };
        let admitted = match Box::pin(auth::admit(guard, &request, link.certified.clone(), (prefix, *rule))).await {
            Ok(admitted) => admitted,
            Err(refusal) => return refusal,
        };
        link.caller.set(Some(admitted.caller.clone()));
        request.caller = Some(admitted.caller);
        // Java shows its ticket with this method, to get the cookie.
        let response =
            if request.method == Method::OPTIONS { Response::new(StatusCode::OK) } else { handler(request).await };
        admitted.headers.into_iter().fold(response, |response, (name, value)| response.header(name, value))
    }
}
