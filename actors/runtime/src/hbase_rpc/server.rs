//! The server of HBase RPC: it turns frames into typed calls, and their results into frames.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use actix::dev::ToEnvelope;
use actix::{Addr, Handler};
use bytes::{BufMut, Bytes};
use futures::FutureExt;
use howdah_protocol::hbase::cluster::{ProbeRequest, RegisterRequest};
use howdah_protocol::hbase::rpc::{
    self, CONNECTION_CALL_ID, ConnectionHeader, Exception, RequestHeader, ResponseHeader,
};
use howdah_protocol::hbase::{Body, GetConnectionRegistryRequest, ScanRequest, exception};
use howdah_protocol::{Call, CallContext, ClientVersion, RemoteError, Rpc};
use prost::Message;
use tokio::io::AsyncWriteExt;

use super::{decode_body, encode_frame};
use crate::budget::{Layer, Overload};
use crate::metrics::{Meter, Timing};
use crate::wire::{Frame, FrameAction, FrameReader, InboundFrame, answer_frames};
use crate::{ConnectionSlot, Env, Listener, Placement, Stream};

/// It holds a few names, which are kept for as long as the connection and quoted in refusals.
const MAX_CONNECTION_HEADER_BYTES: usize = 64 << 10;
/// Those that only servers call.
const OWN_SERVICES: [&str; 2] = [RegisterRequest::SERVICE, ProbeRequest::SERVICE];
/// An action of a batch takes some 30 bytes on the wire, and many times that with its result in memory.
const GROWTH_OF_A_MESSAGE: usize = 16;
const NO_AUTHENTICATION: &str = "Howdah serves simple authentication only";
/// A fault can pick one of the jobs of a Scan call. A lookup in `hbase:meta` is an open and a close.
const SCAN_PARTS: [&[u8]; 4] = [b"Scan.open", b"Scan.renew", b"Scan.close", b"Scan.next"];

struct Route {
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
        let route = Route { meter: Meter::of::<R>(), handle: Box::new(route) };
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
            (Some(route), _) => (route.handle)(context, arguments, route.meter.begin(env)),
            (None, Some(refusal)) => FrameAction::Reply(failure(context.call_id as u32, refusal.clone())),
            (None, None) => {
                Meter::count_unknown(env);
                let method = String::from_utf8_lossy(&method[..method.len().min(200)]);
                refuse(context.call_id as u32, format!("Howdah does not serve the method {method} of {service} here"))
            }
        }
    }
}

async fn run_connection(
    router: Arc<Router>,
    env: Env,
    Stream { reader, mut writer, local, peer }: Stream,
) -> io::Result<()> {
    let mut frames = FrameReader::new(reader, rpc::MAX_FRAME_BYTES);
    let context = CallContext { arrived_on: local, peer, call_id: CONNECTION_CALL_ID as i32, ..CallContext::local("") };
    let fatal = |class, cause: &str| failure(CONNECTION_CALL_ID, RemoteError::new(class, cause)).into_vec();
    let mut preamble = frames.preamble::<6>().await?;
    if preamble == *rpc::SECURITY_PREAMBLE {
        writer.write_all(&fatal(exception::SECURITY_NOT_ENABLED, NO_AUTHENTICATION)).await?;
        preamble = frames.preamble().await?;
    }
    let farewell = match &preamble {
        rpc::PREAMBLE => {
            let mut session =
                Session { router: router.clone(), env: env.clone(), context, service: None, codec: false };
            return answer_frames(&env, (Layer::Tables, weigh), frames, writer, |frame| session.on_frame(frame)).await;
        }
        rpc::REGISTRY_PREAMBLE => answer_registry(&router, &env, context).await,
        [b'H', b'B', b'a', b's', 0, _] => sasl_refusal(),
        [b'H', b'B', b'a', b's', ..] => fatal(exception::WRONG_VERSION, "this port speaks version 0 of HBase RPC"),
        // Clients recognise the first two words.
        _ => fatal(exception::FATAL_CONNECTION, "Expected HEADER=HBas: this port speaks HBase RPC"),
    };
    writer.write_all(&farewell).await
}

fn weigh(head: &[u8], length: usize) -> usize {
    let cells = RequestHeader::decode_length_delimited(head).ok().and_then(|header| header.cell_block);
    // Without a cell block the message is mostly values, which do not grow.
    cells.map_or(0, |cells| 2 * length + GROWTH_OF_A_MESSAGE * length.saturating_sub(cells.length as usize))
}

async fn answer_registry(router: &Router, env: &Env, context: CallContext) -> Vec<u8> {
    let bytes = GetConnectionRegistryRequest {}.encode_length_delimited_to_vec().into();
    let (service, method) = (GetConnectionRegistryRequest::SERVICE, GetConnectionRegistryRequest::METHOD.as_bytes());
    let arguments = Arguments { bytes, cell_block: None, codec: false };
    match router.dispatch(env, service, method, context, arguments).settled().await {
        FrameAction::Reply(reply) => reply.into_vec(),
        _ => Vec::new(),
    }
}

/// A client that asked for SASL reads no frame, but a status of 1 for an error, a class and a message.
fn sasl_refusal() -> Vec<u8> {
    let mut bytes = 1_u32.to_be_bytes().to_vec();
    for text in [exception::BAD_AUTH, NO_AUTHENTICATION] {
        bytes.put_u32(text.len() as u32);
        bytes.put_slice(text.as_bytes());
    }
    bytes
}

struct Session {
    router: Arc<Router>,
    env: Env,
    context: CallContext,
    /// Known once the connection header has come.
    service: Option<String>,
    codec: bool,
}

impl Session {
    fn on_frame(&mut self, frame: io::Result<InboundFrame>) -> FrameAction {
        let step = match (frame, &self.service) {
            (Err(error), _) => Err(RemoteError::new(exception::REQUEST_TOO_BIG, error.to_string())),
            (Ok(frame), Some(service)) => self.call(service, frame),
            (Ok(InboundFrame { refusal: Some(refusal), .. }), None) => Err(unreadable(refusal)),
            (Ok(frame), None) => self.handshake(frame.bytes).map(|()| FrameAction::Silent),
        };
        step.unwrap_or_else(|error| FrameAction::Close(failure(CONNECTION_CALL_ID, error)))
    }

    fn handshake(&mut self, frame: Bytes) -> Result<(), RemoteError> {
        if frame.len() > MAX_CONNECTION_HEADER_BYTES {
            return Err(unreadable(format!("it is over the limit of {MAX_CONNECTION_HEADER_BYTES} bytes")));
        }
        let header = ConnectionHeader::decode(frame).map_err(unreadable)?;
        let refused = [
            (exception::UNSUPPORTED_CODEC, Some(header.codec()).filter(|codec| *codec != rpc::KEY_VALUE_CODEC)),
            (exception::UNSUPPORTED_COMPRESSOR, header.compressor.as_deref()),
            (exception::FATAL_CONNECTION, header.cipher.as_deref()),
        ];
        for (class, name) in refused {
            if let Some(name) = name.filter(|name| !name.is_empty()) {
                return Err(RemoteError::new(class, format!("Howdah does not serve {name} on a connection")));
            }
        }
        self.codec = !header.codec().is_empty();
        self.context.client_version = header.version.and_then(|stated| ClientVersion::parse(&stated.version));
        self.context.user = header.user.unwrap_or_default().effective.into();
        if header.service.as_deref().is_some_and(|service| OWN_SERVICES.contains(&service)) {
            ConnectionSlot::current().pin_for(Duration::MAX);
        }
        self.service = Some(header.service.unwrap_or_default());
        Ok(())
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

fn unreadable(cause: impl std::fmt::Display) -> RemoteError {
    RemoteError::new(exception::FATAL_CONNECTION, format!("cannot read a header: {cause}"))
}

/// Fails the call and keeps the connection.
fn refuse(call_id: u32, cause: String) -> FrameAction {
    FrameAction::Reply(failure(call_id, exception::refusal(cause)))
}

fn failure(call_id: u32, RemoteError { class, message }: RemoteError) -> Frame {
    let exception = Exception { do_not_retry: Some(exception::is_final(&class)), class: class.into(), text: message };
    Frame::default().message(&ResponseHeader { call_id, exception: Some(exception), cell_block: None })
}
