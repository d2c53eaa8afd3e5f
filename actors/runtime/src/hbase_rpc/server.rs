//! The server of HBase RPC: it turns frames into typed calls, and their results into frames.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use actix::dev::ToEnvelope;
use actix::{Addr, Handler};
use bytes::Bytes;
use futures::FutureExt;
use howdah_protocol::hbase::cluster::{ProbeRequest, RegisterRequest};
use howdah_protocol::hbase::rpc::{self, CONNECTION_CALL_ID, Exception, RequestHeader, ResponseHeader};
use howdah_protocol::hbase::{Body, GetConnectionRegistryRequest, ScanRequest, exception};
use howdah_protocol::{Call, CallContext, ClientVersion, RemoteError, Rpc, Rule, Scope, unserved};
use prost::Message;

use super::greeting::{self, Greeted};
use super::{decode_body, encode_frame};
use crate::budget::{Layer, Overload};
use crate::metrics::{Meter, Timing};
use crate::security::{Guard, Method, Wire};
use crate::wire::{Frame, FrameAction, FrameReader, InboundFrame, answer_frames};
use crate::{ConnectionSlot, Env, Listener, Placement, Stream};

/// Of a call to the registry without credentials. One so small claims nothing of the memory budget.
const MAX_STRANGERS_BYTES: usize = 4 << 10;
/// Those that only servers call.
const OWN_SERVICES: [&str; 2] = [RegisterRequest::SERVICE, ProbeRequest::SERVICE];
/// An action of a batch takes some 30 bytes on the wire, and many times that with its result in memory.
const GROWTH_OF_A_MESSAGE: usize = 16;
/// A fault can pick one of the jobs of a Scan call. A lookup in `hbase:meta` is an open and a close.
const SCAN_PARTS: [&[u8]; 4] = [b"Scan.open", b"Scan.renew", b"Scan.close", b"Scan.next"];

struct Route {
    /// Its service and its name.
    method: [&'static str; 2],
    rule: Rule,
    meter: Meter,
    handle: Box<dyn Fn(CallContext, Arguments, Timing) -> FrameAction + Send + Sync>,
}

struct Arguments {
    bytes: Bytes,
    cell_block: Option<rpc::CellBlock>,
    codec: bool,
}

/// The methods of one port, by service and name.
#[derive(Default)]
pub struct Router {
    services: HashMap<&'static str, HashMap<&'static [u8], Route>>,
    /// For the calls that it does not serve.
    refusal: Option<RemoteError>,
}

impl Router {
    /// For a server that is to serve more later.
    pub fn refusing_with(refusal: RemoteError) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }

    /// Serves `R` with a function. Calls of one connection reach it in the order they were sent.
    pub fn route<R, F>(mut self, handle: impl Fn(Call<R>) -> F + Send + Sync + 'static) -> Self
    where
        R: Rpc<Reply: Body> + Body,
        F: Future<Output = Result<R::Reply, RemoteError>> + Send + 'static,
    {
        let route = move |context: CallContext, Arguments { bytes, cell_block, codec }, timing: Timing| {
            let call_id = context.call_id as u32;
            match decode_body(bytes, cell_block, codec) {
                Ok(request) => FrameAction::Call(Box::pin(handle(Call { context, request }).map(move |result| {
                    timing.end(result.is_ok());
                    match result {
                        Ok(reply) => {
                            encode_frame(&reply, |cell_block| ResponseHeader { call_id, exception: None, cell_block })
                        }
                        Err(error) => failure(call_id, error),
                    }
                }))),
                Err(error) => {
                    timing.end(false);
                    refuse(call_id, format!("bad arguments for {}: {error}", R::METHOD))
                }
            }
        };
        let route =
            Route { method: [R::SERVICE, R::METHOD], rule: R::RULE, meter: Meter::of::<R>(), handle: Box::new(route) };
        self.services.entry(R::SERVICE).or_default().insert(R::METHOD.as_bytes(), route);
        self
    }

    /// Serves `R` by sending it to an actor: `router.actor::<CreateTableRequest, _>(&address)`.
    pub fn actor<R, A>(self, address: &Addr<A>) -> Self
    where
        R: Rpc<Reply: Body> + Body,
        A: Handler<Call<R>, Context: ToEnvelope<A, Call<R>>>,
    {
        let address = address.clone();
        self.route(move |call: Call<R>| address.send(call).map(|delivery| delivery?))
    }

    pub fn serve(self, env: &Env, listener: Listener, placement: Placement) {
        if let Some(faults) = env.faults() {
            #[expect(clippy::disallowed_methods, reason = "they go into a sorted set")]
            let methods: Vec<_> = self.services.values().flat_map(HashMap::keys).copied().collect();
            faults.serves(SCAN_PARTS.into_iter().filter(|_| methods.contains(&&b"Scan"[..])));
            faults.serves(methods);
        }
        if let Some(guard) = env.guard() {
            let (address, wire) = (listener.address(), Wire::HbaseRpc);
            let listed = |&Route { method: [service, name], rule, .. }| Method { address, wire, service, name, rule };
            #[expect(clippy::disallowed_methods, reason = "they go into a sorted set")]
            guard.note_methods(self.services.values().flat_map(HashMap::values).map(listed));
        }
        let (router, clock) = (Arc::new(self), env.clone());
        env.serve(listener, placement, move |stream| run_connection(router.clone(), clock.clone(), stream));
    }

    fn dispatch(
        &self,
        env: &Env,
        service: &str,
        method: &[u8],
        context: CallContext,
        arguments: Arguments,
    ) -> FrameAction {
        match (self.services.get(service).and_then(|methods| methods.get(method)), &self.refusal) {
            (Some(route), _) => match Guard::check_rule(route.rule, route.method[1], &context) {
                Ok(()) => (route.handle)(context, arguments, route.meter.begin(env)),
                Err(refusal) => FrameAction::Reply(failure(context.call_id as u32, greeting::refusal_of(refusal))),
            },
            (None, Some(refusal)) => FrameAction::Reply(failure(context.call_id as u32, refusal.clone())),
            (None, None) => {
                Meter::count_unknown(env);
                let method = String::from_utf8_lossy(&method[..method.len().min(200)]);
                refuse(context.call_id as u32, unserved::refusal(&method, service))
            }
        }
    }
}

async fn run_connection(router: Arc<Router>, env: Env, stream: Stream) -> io::Result<()> {
    let Greeted { stream, header, caller } = Box::pin(greeting::accept(&router, &env, stream)).await?;
    let mut context = match &caller {
        Some(caller) => caller.context(stream.peer),
        None => {
            CallContext { peer: stream.peer, ..CallContext::local(&header.user.clone().unwrap_or_default().effective) }
        }
    };
    context.arrived_on = stream.local;
    context.client_version = header.version.as_ref().and_then(|stated| ClientVersion::parse(&stated.version));
    let scope = context.proof.as_ref().map(|proof| proof.scope());
    if OWN_SERVICES.contains(&header.service()) && scope.is_none_or(|scope| scope == Scope::Server) {
        ConnectionSlot::current().pin_for(Duration::MAX);
    }
    let (service, codec) = (header.service().into(), !header.codec().is_empty());
    let session = Session { router, env: env.clone(), context, service, codec };
    let max_bytes = if scope == Some(Scope::Nothing) { MAX_STRANGERS_BYTES } else { rpc::MAX_FRAME_BYTES };
    let frames = FrameReader::new(stream.reader, max_bytes);
    let serving = answer_frames(&env, (Layer::Tables, weigh), frames, stream.writer, |frame| session.on_frame(frame));
    match env.guard().zip(caller) {
        Some((guard, caller)) => guard.serve(&caller, serving).await,
        None => serving.await,
    }
}

fn weigh(head: &[u8], length: usize) -> usize {
    let cells = RequestHeader::decode_length_delimited(head).ok().and_then(|header| header.cell_block);
    // Without a cell block the message is mostly values, which do not grow.
    cells.map_or(0, |cells| 2 * length + GROWTH_OF_A_MESSAGE * length.saturating_sub(cells.length as usize))
}

pub(super) async fn answer_registry(router: &Router, env: &Env, context: CallContext) -> Vec<u8> {
    let bytes = GetConnectionRegistryRequest {}.encode_length_delimited_to_vec().into();
    let (service, method) = (GetConnectionRegistryRequest::SERVICE, GetConnectionRegistryRequest::METHOD.as_bytes());
    let arguments = Arguments { bytes, cell_block: None, codec: false };
    match router.dispatch(env, service, method, context, arguments).settled().await {
        FrameAction::Reply(reply) => reply.into_vec(),
        _ => Vec::new(),
    }
}

struct Session {
    router: Arc<Router>,
    env: Env,
    context: CallContext,
    service: String,
    codec: bool,
}

impl Session {
    fn on_frame(&self, frame: io::Result<InboundFrame>) -> FrameAction {
        let too_big = |error: io::Error| RemoteError::new(exception::REQUEST_TOO_BIG, error.to_string());
        let step = frame.map_err(too_big).and_then(|frame| self.call(&self.service, frame));
        step.unwrap_or_else(|error| FrameAction::Close(failure(CONNECTION_CALL_ID, error)))
    }

    fn call(
        &self,
        service: &str,
        InboundFrame { mut bytes, refusal }: InboundFrame,
    ) -> Result<FrameAction, RemoteError> {
        let header = RequestHeader::decode_length_delimited(&mut bytes).map_err(unreadable)?;
        if let Some(refusal) = refusal {
            return Ok(FrameAction::Reply(failure(header.call_id, refusal.into())));
        }
        let timeout = header.timeout_millis.filter(|millis| *millis > 0);
        let deadline = timeout.map(|millis| self.env.now() + Duration::from_millis(millis.into()));
        let context = CallContext { call_id: header.call_id as i32, deadline, ..self.context.clone() };
        let arguments = Arguments { bytes, cell_block: header.cell_block, codec: self.codec };
        let Some(faults) = self.env.faults() else {
            return Ok(self.router.dispatch(&self.env, service, header.method(), context, arguments));
        };
        let (router, service, method) = (self.router.clone(), service.to_owned(), header.method().to_owned());
        let part = if method == b"Scan" { scan_part(arguments.bytes.clone()) } else { b"" };
        let (env, call_id) = (self.env.clone(), header.call_id);
        let dispatch = move || router.dispatch(&env, &service, &method, context, arguments);
        Ok(faults.intercept(&self.env, &[header.method(), part], dispatch, move |error| failure(call_id, error)))
    }
}

impl From<Overload> for RemoteError {
    fn from(overload: Overload) -> Self {
        match overload {
            Overload::TooLarge { .. } => exception::refusal(overload.to_string()),
            Overload::Busy | Overload::Stalled => Self::new(exception::CALL_QUEUE_TOO_BIG, overload.to_string()),
        }
    }
}

fn scan_part(arguments: Bytes) -> &'static [u8] {
    let [open, renew, close, next] = SCAN_PARTS;
    match ScanRequest::decode_length_delimited(arguments).unwrap_or_default() {
        request if request.scanner_id.is_none() => open,
        request if request.renew() => renew,
        request if request.close_scanner() => close,
        _ => next,
    }
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> RemoteError {
    RemoteError::new(exception::FATAL_CONNECTION, format!("cannot read a header: {cause}"))
}

/// Fails the call and keeps the connection.
fn refuse(call_id: u32, cause: String) -> FrameAction {
    FrameAction::Reply(failure(call_id, exception::refusal(cause)))
}

pub(super) fn failure(call_id: u32, RemoteError { class, message }: RemoteError) -> Frame {
    let exception = Exception { do_not_retry: Some(exception::is_final(&class)), class: class.into(), text: message };
    Frame::default().message(&ResponseHeader { call_id, exception: Some(exception), cell_block: None })
}
