//! The server of Hadoop IPC: it turns frames into typed calls, and their results into frames.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use actix::dev::ToEnvelope;
use actix::{Addr, Handler};
use bytes::Bytes;
use futures::FutureExt;
use howdah_protocol::group::GROUP_PROTOCOL;
use howdah_protocol::hdfs::exception;
use howdah_protocol::ipc::reply_header::{Detail, Status};
use howdah_protocol::ipc::{self, CallHeader, ConnectionContext, MethodHeader, ReplyHeader, Sasl};
use howdah_protocol::{Call, CallContext, RemoteError, Rpc, Rule, Scope, unserved};
use prost::Message;
use tokio::io::AsyncReadExt;

use super::sasl;
use super::writers::pin_if_writer;
use crate::budget::{Layer, Overload};
use crate::metrics::{Meter, Timing};
use crate::security::{Caller, Guard, MAX_USER_BYTES, Method, Wire};
use crate::wire::{CallError, Frame, FrameAction, FrameReader, InboundFrame, answer_frames, decode_limited};
use crate::{Env, Listener, Placement, Stream, Watched};

/// Large calls are lists of small things, such as the blocks of a report.
const GROWTH_OF_A_MESSAGE: usize = 4;
const HTTP_ANSWER: &[u8] = b"HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This port speaks Hadoop IPC, not HTTP. Use it in an hdfs:// address.\r\n";

struct Route {
    /// Its protocol and its name.
    method: [&'static str; 2],
    rule: Rule,
    meter: Meter,
    handle: Box<dyn Fn(ReplyTo, CallContext, Bytes, Timing) -> FrameAction + Send + Sync>,
}

impl Route {
    fn call(&self, env: &Env, to: ReplyTo, context: CallContext, arguments: Bytes) -> FrameAction {
        match Guard::check_rule(self.rule, self.method[1], &context) {
            Ok(()) => (self.handle)(to, context, arguments, self.meter.begin(env)),
            Err(refusal) => FrameAction::Reply(to.failure(Status::Error, Detail::Application, refusal)),
        }
    }
}

/// The methods of one port, by protocol and name.
#[derive(Default)]
pub struct Router {
    protocols: HashMap<&'static [u8], HashMap<&'static [u8], Route>>,
    /// A call that it does not serve closes the connection, so that the client comes again or goes elsewhere.
    is_stopgap: bool,
}

/// A port that is being served.
pub struct Serving {
    env: Env,
    address: SocketAddr,
    router: Watched<Arc<Router>>,
}

impl Serving {
    /// Serves new connections with `router`.
    pub fn switch_to(&self, router: Router) {
        if let Some(faults) = self.env.faults() {
            #[expect(clippy::disallowed_methods, reason = "they go into a sorted set")]
            faults.serves(router.protocols.values().flat_map(HashMap::keys).copied());
        }
        if let Some(guard) = self.env.guard() {
            let (address, wire) = (self.address, Wire::HadoopIpc);
            let listed = |&Route { method: [service, name], rule, .. }| Method { address, wire, service, name, rule };
            #[expect(clippy::disallowed_methods, reason = "they go into a sorted set")]
            guard.note_methods(router.protocols.values().flat_map(HashMap::values).map(listed));
        }
        self.router.set(Arc::new(router));
    }
}

impl Router {
    /// For a server that can answer only a few calls until it has started.
    pub fn stopgap() -> Self {
        Self { is_stopgap: true, ..Self::default() }
    }

    /// Serves `R` with a function.
    pub fn route<R, F>(mut self, handle: impl Fn(Call<R>) -> F + Send + Sync + 'static) -> Self
    where
        R: Rpc<Reply: Message> + Message + Default,
        F: Future<Output = Result<R::Reply, RemoteError>> + Send + 'static,
    {
        let route = move |to: ReplyTo, context: CallContext, mut arguments: Bytes, timing: Timing| {
            let is_relayed = context.relayed_in_term.is_some();
            let request = decode_limited::<R>(&mut arguments);
            if let Ok(Err(refusal)) = request.as_ref().map(pin_if_writer) {
                timing.end(false);
                return FrameAction::Reply(to.failure(Status::Error, Detail::Application, refusal));
            }
            match request {
                Ok(request) => FrameAction::Later(Box::pin(handle(Call { context, request }).map(move |result| {
                    timing.end(result.is_ok());
                    match result {
                        Ok(reply) => FrameAction::Reply(to.success(&reply)),
                        Err(error) if error.is(ipc::IN_DOUBT) && !is_relayed => FrameAction::Cut,
                        Err(error) => FrameAction::Reply(to.failure(Status::Error, Detail::Application, error)),
                    }
                }))),
                Err(error) => {
                    timing.end(false);
                    to.refuse(
                        Detail::Application,
                        ipc::SERVER_ERROR,
                        format!("bad arguments for {}: {error}", R::METHOD),
                    )
                }
            }
        };
        let route =
            Route { method: [R::SERVICE, R::METHOD], rule: R::RULE, meter: Meter::of::<R>(), handle: Box::new(route) };
        self.protocols.entry(R::SERVICE.as_bytes()).or_default().insert(R::METHOD.as_bytes(), route);
        self
    }

    /// Serves `R` by sending it to an actor: `router.actor::<Mkdirs, _>(&address)`.
    pub fn actor<R, A>(self, address: &Addr<A>) -> Self
    where
        R: Rpc<Reply: Message> + Message + Default,
        A: Handler<Call<R>, Context: ToEnvelope<A, Call<R>>>,
    {
        let address = address.clone();
        self.route(move |call: Call<R>| address.send(call).map(|delivery| delivery?))
    }

    pub fn serve(self, env: &Env, listener: Listener, placement: Placement) -> Serving {
        let serving = Serving { env: env.clone(), address: listener.address(), router: Watched::default() };
        serving.switch_to(self);
        let (router, role) = (serving.router.clone(), env.clone());
        env.serve(listener, placement, move |stream| run_connection(router.get(), role.clone(), stream));
        serving
    }
}

async fn run_connection(router: Arc<Router>, env: Env, mut stream: Stream) -> io::Result<()> {
    let context = CallContext { arrived_on: stream.local, peer: stream.peer, ..CallContext::local("") };
    let session =
        Session { router, env: env.clone(), context, introduced: false, sasl_allowed: false, may_relay: false };
    let Some(guard) = env.guard() else {
        let sasl_allowed = read_preamble(&env, &mut stream).await?;
        return Session { sasl_allowed, ..session }.run(stream).await;
    };
    let (stream, caller) = Box::pin(authenticate(&env, guard, stream)).await?;
    let may_relay = caller.proof.scope() == Scope::Server;
    let context = CallContext { arrived_on: stream.local, ..caller.context(stream.peer) };
    guard.serve(&caller, Session { context, introduced: true, may_relay, ..session }.run(stream)).await
}

/// Says whether the client asks for SASL.
async fn read_preamble(env: &Env, stream: &mut Stream) -> io::Result<bool> {
    let mut preamble = [0; 7];
    stream.reader.read_exact(&mut preamble).await?;
    let farewell = match preamble {
        [magic @ .., ipc::VERSION, _service_class, auth] if magic == *ipc::MAGIC => return Ok(auth == ipc::AUTH_SASL),
        [b'G', b'E', b'T', b' ', ..] => HTTP_ANSWER.into(),
        _ => {
            let cause = format!("this port speaks version {} of Hadoop IPC", ipc::VERSION);
            let error = RemoteError::new(ipc::VERSION_MISMATCH, cause);
            ReplyTo::NOBODY.failure(Status::Fatal, Detail::VersionMismatch, error).into_vec()
        }
    };
    stream.part_with(env, &farewell).await;
    Err(io::Error::other("the client does not speak this version of Hadoop IPC"))
}

async fn authenticate(env: &Env, guard: &Guard, mut stream: Stream) -> io::Result<(Stream, Caller)> {
    const FIRST_CALL_ID: i32 = 1;
    let (peer, mut asks_for_sasl) = (stream.peer, false);
    let accepting = async {
        asks_for_sasl = read_preamble(env, &mut stream).await?;
        sasl::accept(guard, &mut stream, asks_for_sasl).await
    };
    // The Go client knows a refusal for one only if it has the id of the call that the client waits for.
    let (refusal, call_id) = match guard.handshake(peer, accepting).await {
        Ok(accepted) => {
            let caller;
            (stream, caller) = sasl::protect_server(stream, accepted);
            match guard.handshake(peer, sasl::accept_context(guard, &mut stream, caller)).await {
                Ok(caller) => return Ok((stream, caller)),
                Err(refusal) => (refusal, FIRST_CALL_ID),
            }
        }
        Err(refusal) => (refusal, if asks_for_sasl { ipc::SASL_CALL_ID } else { FIRST_CALL_ID }),
    };
    if let CallError::Remote(error) = &refusal {
        let farewell = ReplyTo { call_id, client_id: None }.failure(Status::Fatal, Detail::Unauthorized, error.clone());
        stream.part_with(env, &farewell.into_vec()).await;
    }
    Err(io::Error::other(refusal))
}

struct Session {
    router: Arc<Router>,
    env: Env,
    context: CallContext,
    introduced: bool,
    sasl_allowed: bool,
    /// The client is a NameNode, which makes calls for others.
    may_relay: bool,
}

impl Session {
    async fn run(mut self, Stream { reader, writer, .. }: Stream) -> io::Result<()> {
        let (env, frames) = (self.env.clone(), FrameReader::new(reader, ipc::MAX_FRAME_BYTES));
        let weigh = |_: &[u8], length| GROWTH_OF_A_MESSAGE * length;
        answer_frames(&env, (Layer::Files, weigh), frames, writer, |frame| self.on_frame(frame)).await
    }

    fn on_frame(&mut self, frame: io::Result<InboundFrame>) -> FrameAction {
        let parsed = frame.and_then(|mut it| Ok((CallHeader::decode_length_delimited(&mut it.bytes)?, it)));
        let (header, InboundFrame { bytes: body, refusal }) = match parsed {
            Ok(parsed) => parsed,
            Err(error) => return ReplyTo::NOBODY.close(Detail::UndecodableRequest, error),
        };
        let to = ReplyTo { call_id: header.call_id, client_id: Some(header.client_id.clone()) };
        if let Some(refusal) = refusal {
            let class = if refusal == Overload::Busy { exception::RETRIABLE } else { exception::IO };
            return to.refuse(Detail::Application, class, refusal.to_string());
        }
        match header.call_id {
            ipc::PING_CALL_ID => FrameAction::Silent,
            ipc::SASL_CALL_ID if std::mem::take(&mut self.sasl_allowed) => {
                FrameAction::Reply(to.success(&Sasl::default()))
            }
            ipc::CONTEXT_CALL_ID if !self.introduced => self.handshake(to, body),
            id @ ..0 => to.close(Detail::InvalidHeader, format!("a frame with the id {id} is out of place")),
            _ if !self.introduced => to.close(Detail::InvalidHeader, "a call came before the connection context"),
            _ if header.rpc_kind != Some(ipc::KIND_PROTOBUF) || header.rpc_op != Some(0) => {
                to.close(Detail::InvalidHeader, "only protobuf calls in one frame are served")
            }
            _ => self.dispatch(to, header, body),
        }
    }

    fn handshake(&mut self, to: ReplyTo, body: Bytes) -> FrameAction {
        let context = match ConnectionContext::decode_length_delimited(body) {
            Ok(context) => context,
            Err(error) => return to.close(Detail::UndecodableRequest, error),
        };
        self.may_relay = context.protocol() == GROUP_PROTOCOL;
        let user = context.user.and_then(|user| user.effective.or(user.real)).unwrap_or_default();
        // A Kerberos-style name counts by its first part, as under Hadoop's default rule.
        let short_name = user.split(['/', '@']).next().unwrap_or_default();
        if short_name.is_empty() || short_name.len() > MAX_USER_BYTES {
            let cause = format!("the connection context must name a user, in at most {MAX_USER_BYTES} bytes");
            return FrameAction::Close(to.failure(
                Status::Fatal,
                Detail::Unauthorized,
                RemoteError::new(ipc::UNAUTHORIZED, cause),
            ));
        }
        self.context.user = short_name.into();
        self.introduced = true;
        FrameAction::Silent
    }

    fn caller(&self, CallHeader { call_id, client_id, origin, abandoned, .. }: CallHeader) -> Option<CallContext> {
        let Some(origin) = origin else {
            return Some(CallContext { call_id, client_id, abandoned, ..self.context.clone() });
        };
        (self.may_relay && (1..=MAX_USER_BYTES).contains(&origin.user.len())).then_some(CallContext {
            user: origin.user.into(),
            // A NameNode's own calls have none but that of its connection.
            proof: self.context.proof.as_ref().map(|own| origin.proof.map_or(own.clone(), Arc::new)),
            client_id: origin.client_id,
            call_id: origin.call_id,
            abandoned,
            peer: origin.peer.parse().ok()?,
            relayed_in_term: Some(origin.term),
            ..self.context.clone()
        })
    }

    fn dispatch(&self, to: ReplyTo, header: CallHeader, mut body: Bytes) -> FrameAction {
        let MethodHeader { method, protocol, .. } = match MethodHeader::decode_length_delimited(&mut body) {
            Ok(method) => method,
            Err(error) => return to.close(Detail::UndecodableRequest, error),
        };
        let name = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(200)]).into_owned();
        let methods = self.router.protocols.get(&protocol[..]);
        if self.router.is_stopgap && methods.is_none_or(|methods| !methods.contains_key(&method[..])) {
            return FrameAction::Cut;
        }
        let Some(methods) = methods else {
            Meter::count_unknown(&self.env);
            let cause = format!("Unknown protocol. {}", unserved::refusal(&name(&method), &name(&protocol)));
            return to.refuse(Detail::NoSuchProtocol, ipc::NO_SUCH_PROTOCOL, cause);
        };
        let Some(route) = methods.get(&method[..]) else {
            Meter::count_unknown(&self.env);
            let cause = unserved::refusal(&name(&method), &name(&protocol));
            return to.refuse(Detail::NoSuchMethod, ipc::NO_SUCH_METHOD, cause);
        };
        let Some(context) = self.caller(header) else {
            return to.close(Detail::InvalidHeader, "only a NameNode passes calls on, and it names their origin");
        };
        let Some(faults) = self.env.faults() else { return route.call(&self.env, to, context, body) };
        let (router, env, chosen, caller) = (self.router.clone(), self.env.clone(), method.clone(), to.clone());
        let dispatch = move || router.protocols[&protocol[..]][&chosen[..]].call(&env, caller, context, body);
        faults.intercept(&self.env, &[&method], dispatch, |error| to.failure(Status::Error, Detail::Application, error))
    }
}

#[derive(Clone)]
struct ReplyTo {
    call_id: i32,
    client_id: Option<Bytes>,
}

impl ReplyTo {
    const NOBODY: Self = Self { call_id: ipc::INVALID_CALL_ID, client_id: None };

    fn header(self, status: Status) -> ReplyHeader {
        let ipc_version = Some(ipc::VERSION.into());
        ReplyHeader {
            call_id: self.call_id as u32,
            status: status.into(),
            ipc_version,
            client_id: self.client_id,
            ..Default::default()
        }
    }

    fn success(self, reply: &impl Message) -> Frame {
        Frame::default().message(&self.header(Status::Success)).message(reply)
    }

    fn failure(self, status: Status, detail: Detail, error: RemoteError) -> Frame {
        let (exception_class, message) = (Some(error.class.into_owned()), Some(error.message));
        Frame::default().message(&ReplyHeader {
            exception_class,
            message,
            detail: Some(detail.into()),
            ..self.header(status)
        })
    }

    /// Fails the call and keeps the connection.
    fn refuse(self, detail: Detail, class: &'static str, cause: String) -> FrameAction {
        FrameAction::Reply(self.failure(Status::Error, detail, RemoteError::new(class, cause)))
    }

    fn close(self, detail: Detail, cause: impl ToString) -> FrameAction {
        FrameAction::Close(self.failure(Status::Fatal, detail, RemoteError::new(ipc::SERVER_ERROR, cause.to_string())))
    }
}
