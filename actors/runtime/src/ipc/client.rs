//! The client of Hadoop IPC.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hdfs::exception::{DISK_OUT_OF_SPACE, RETRIABLE, SAFE_MODE, STANDBY};
use howdah_protocol::ipc::call_header::Origin;
use howdah_protocol::ipc::reply_header::Status;
use howdah_protocol::ipc::{self, CallHeader, ConnectionContext, MethodHeader, ReplyHeader, connection_context};
use howdah_protocol::{CallContext, RemoteError, Rpc};
use parking_lot::Mutex;
use prost::Message;

use crate::wire::{CallError, Channel, Dialect, Frame};
use crate::{Backoff, Env, Stream};

/// Hadoop's `ipc.client.rpc-timeout.ms`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// How long one of several servers may be silent before the next is asked. It doubles with each lap.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// No further lap begins after this.
const FAILOVER_TIME: Duration = Duration::from_secs(20);
/// Far fewer than it takes for call ids to wrap around.
const CALLS_TO_NAME_AN_ABANDONED_ONE: i32 = 1 << 24;
const LAPS: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

/// One user's connection to a server, or to any of the NameNodes of one file system. Usable from any executor.
///
/// A call to one server is never repeated. Of several, the next is asked when one fails or is a standby, under the
/// same ids, by which a NameNode knows a call that has run.
#[derive(Clone)]
pub struct Client {
    env: Env,
    /// At least one.
    servers: Arc<[Channel<Ipc>]>,
    /// The one that is asked first.
    current: Arc<AtomicUsize>,
    /// The latest call that ended with no outcome on record. A server may still hold it, and would run it out of order.
    abandoned: Arc<Mutex<Option<i32>>>,
    client_id: Bytes,
    timeout: Duration,
}

#[derive(Clone)]
struct Ipc {
    protocol: String,
    user: String,
    client_id: Bytes,
}

impl Ipc {
    fn introduction(&self, user: Option<&str>) -> Vec<u8> {
        let user = user.map(|user| connection_context::User { effective: Some(user.into()), real: None });
        let context = ConnectionContext { user, protocol: Some(self.protocol.clone()) };
        frame_for(ipc::CONTEXT_CALL_ID, &self.client_id, None, None).message(&context).into_vec()
    }
}

impl Dialect for Ipc {
    const MAX_FRAME_BYTES: usize = ipc::MAX_FRAME_BYTES;
    type Header = ReplyHeader;

    async fn open(&self, env: &Env, address: &str, stream: Stream) -> Result<(Stream, Bytes), CallError> {
        if env.login().is_empty() {
            return Ok((stream, [&ipc::PREAMBLE[..], &self.introduction(Some(&self.user))].concat().into()));
        }
        let (stream, is_known) = super::sasl::log_in(env, stream, address, &self.protocol, &self.user).await?;
        Ok((
            stream,
            self.introduction(if is_known { env.login().proxied(&self.user) } else { Some(&self.user) }).into(),
        ))
    }

    fn call_id(header: &ReplyHeader) -> Result<i32, RemoteError> {
        if header.status() == Status::Fatal { Err(refusal(header)) } else { Ok(header.call_id as i32) }
    }
}

pub(super) fn refusal(header: &ReplyHeader) -> RemoteError {
    RemoteError { class: header.exception_class().to_owned().into(), message: header.message().into() }
}

fn body_of((header, body): (ReplyHeader, Bytes)) -> Result<Bytes, CallError> {
    if header.status == Status::Success as i32 { Ok(body) } else { Err(refusal(&header).into()) }
}

fn is_soon_after(call_id: i32, earlier: i32) -> bool {
    call_id.wrapping_sub(earlier) & i32::MAX < CALLS_TO_NAME_AN_ABANDONED_ONE
}

fn frame_for(call_id: i32, client_id: &Bytes, origin: Option<Origin>, abandoned: Option<i32>) -> Frame {
    let header = CallHeader {
        rpc_kind: Some(ipc::KIND_PROTOBUF),
        rpc_op: Some(0),
        call_id,
        client_id: client_id.clone(),
        retry_count: Some(0),
        origin,
        abandoned,
    };
    Frame::default().message(&header)
}

/// Not generic, so that the code of a connection is compiled once, and not for each caller.
fn channels(env: &Env, addresses: &str, dialect: &Ipc) -> Arc<[Channel<Ipc>]> {
    addresses.split(',').map(|address| Channel::new(env, address, dialect.clone())).collect()
}

impl Client {
    /// `address` is `host:port`, or several with commas between. `protocol` is the one that most calls will belong to.
    pub fn new(env: &Env, address: impl ToString, protocol: &str, user: &str) -> Self {
        // Whoever guessed it could ask for this client's replies again.
        let client_id = Bytes::from_owner(env.secret_bytes::<16>());
        let dialect = Ipc { protocol: protocol.into(), user: user.into(), client_id: client_id.clone() };
        let servers = channels(env, &address.to_string(), &dialect);
        let (current, abandoned) = Default::default();
        Self { env: env.clone(), servers, current, abandoned, client_id, timeout: DEFAULT_TIMEOUT }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub async fn call<R: Rpc<Reply: Message + Default> + Message>(&self, request: R) -> Result<R::Reply, CallError> {
        let abandoned = *self.abandoned.lock();
        self.call_for(None, |id| abandoned.filter(|earlier| is_soon_after(id, *earlier)), &request).await
    }

    /// Calls with arguments that cannot be read, so the refusal shows how far a caller gets, and nothing is changed.
    pub async fn knock(&self, protocol: &'static str, method: &'static str) -> Result<(), CallError> {
        let method = MethodHeader { method: method.into(), protocol: protocol.into(), protocol_version: 1 };
        self.exchange(&|id| frame_for(id, &self.client_id, None, None).message(&method)).await.map(drop)
    }

    /// Passes a call on to the leader of `term`, which serves it as that of its first caller.
    pub async fn relay<R: Rpc<Reply: Message + Default> + Message>(
        &self,
        CallContext { user, proof, client_id, call_id, abandoned, peer, .. }: &CallContext,
        term: u64,
        request: &R,
    ) -> Result<R::Reply, CallError> {
        let (user, client_id, peer) = (user.to_string(), client_id.clone(), peer.to_string());
        let origin = Origin { user, client_id, call_id: *call_id, peer, term, proof: proof.as_deref().cloned() };
        self.call_for(Some(origin), |_| *abandoned, request).await
    }

    async fn call_for<R: Rpc<Reply: Message + Default> + Message>(
        &self,
        origin: Option<Origin>,
        abandoned: impl Fn(i32) -> Option<i32> + Sync,
        request: &R,
    ) -> Result<R::Reply, CallError> {
        let method = MethodHeader { method: R::METHOD.into(), protocol: R::SERVICE.into(), protocol_version: 1 };
        let encode =
            |id| frame_for(id, &self.client_id, origin.clone(), abandoned(id)).message(&method).message(request);
        Ok(R::Reply::decode_length_delimited(self.exchange(&encode).await?).map_err(io::Error::from)?)
    }

    async fn exchange(&self, encode: &(dyn Fn(i32) -> Frame + Sync)) -> Result<Bytes, CallError> {
        if let [only] = &self.servers[..] {
            return body_of(only.call(self.timeout, encode).await?);
        }
        let (id, began, count) = (self.servers[0].next_id(), self.env.now(), self.servers.len());
        let (mut patience, mut laps) = (FIRST_PATIENCE.min(self.timeout / 2), LAPS);
        // A server that did not answer may still hold a copy. That runs later, unless the leader has logged the call's
        // outcome, and it logs no refusal for want of room, in safe mode, or that asks for the call again.
        let mut may_be_held = false;
        loop {
            let (first, mut is_any_up, mut last_error) = (self.current.load(Relaxed), false, None);
            for turn in (first..first + count).map(|turn| turn % count) {
                let error = match self.servers[turn].call_as(|| id, patience, encode).await.and_then(body_of) {
                    Err(CallError::Remote(refusal)) if refusal.is(STANDBY) => refusal.into(),
                    Err(CallError::Remote(refusal)) if may_be_held && refusal.is(RETRIABLE) => {
                        (is_any_up, last_error) = (true, Some(refusal.into()));
                        break;
                    }
                    Err(CallError::Remote(it)) if may_be_held && (it.is(SAFE_MODE) || it.is(DISK_OUT_OF_SPACE)) => {
                        self.abandon(id);
                        return Err(it.into());
                    }
                    Err(CallError::Io(error)) if error.kind() != io::ErrorKind::InvalidInput => error.into(),
                    answer => return answer,
                };
                let _ = self.current.compare_exchange(turn, (turn + 1) % count, Relaxed, Relaxed);
                let is_up = !matches!(&error, CallError::Io(it) if it.kind() == io::ErrorKind::ConnectionRefused);
                is_any_up |= is_up;
                may_be_held |= is_up && matches!(error, CallError::Io(_));
                last_error = Some(error);
            }
            let is_late = self.env.now() - began >= FAILOVER_TIME.min(self.timeout);
            if let Some(error) = last_error.filter(|_| is_late || !is_any_up) {
                if is_late {
                    self.abandon(id);
                }
                return Err(error);
            }
            patience = FAILOVER_TIME.min(patience * 2);
            laps.wait(&self.env).await;
        }
    }

    fn abandon(&self, id: i32) {
        let mut abandoned = self.abandoned.lock();
        *abandoned = abandoned.filter(|other| is_soon_after(*other, id)).or(Some(id));
    }
}
