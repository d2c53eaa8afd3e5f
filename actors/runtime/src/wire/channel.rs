//! The client's end of a connection. It connects at the first call, and again at the first call after a failure.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use howdah_protocol::RemoteError;
use tokio::sync::{mpsc, oneshot};

use super::frames::{Frame, FrameReader};
use super::outbox::Outbox;
use crate::budget::{Claim, Layer};
use crate::{Env, Stopped, Stream, TimedOut};

/// Callers wait once this many calls are queued, which happens when this many bytes are unsent.
const MAX_QUEUED_CALLS: usize = 1024;
const MAX_UNSENT_BYTES: usize = 16 << 20;
/// A gateway holds a reply, the values that it picks from it, and their encoding for its own client.
const COPIES_OF_A_REPLY: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server's answer.
    #[error(transparent)]
    Remote(#[from] RemoteError),
    /// No usable answer came, so the call may or may not have run.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a [`Channel`] needs to know of its protocol.
pub trait Dialect: Send + Sync + 'static {
    const MAX_FRAME_BYTES: usize;
    /// The header that starts a reply.
    type Header: prost::Message + Default + 'static;

    /// Authenticates, if `env` has credentials. Gives the bytes that are to come before the first call.
    fn open(
        &self,
        env: &Env,
        address: &str,
        stream: Stream,
    ) -> impl Future<Output = Result<(Stream, Bytes), CallError>> + Send;
    /// The call that a reply belongs to. An error fails every call, and ends the connection.
    fn call_id(header: &Self::Header) -> Result<i32, RemoteError>;
}

/// Usable from any executor. The connection closes with the last clone.
pub struct Channel<D: Dialect> {
    queue: mpsc::Sender<Request<D>>,
    next_id: Arc<AtomicI32>,
}

impl<D: Dialect> Clone for Channel<D> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), next_id: self.next_id.clone() }
    }
}

struct Request<D: Dialect> {
    id: i32,
    frame: Frame,
    timeout: Duration,
    payer: Option<Claim>,
    caller: Caller<D>,
}

type Caller<D> = oneshot::Sender<Result<Reply<D>, CallError>>;

enum Reply<D: Dialect> {
    Whole(D::Header, Bytes),
    /// Its payer had no room for so many bytes. To wait for that would hold up the replies behind it.
    Dropped(usize),
}

impl<D: Dialect> Channel<D> {
    pub fn new(env: &Env, address: &str, dialect: D) -> Self {
        let (queue, requests) = mpsc::channel(MAX_QUEUED_CALLS);
        let connection = Connection {
            env: env.clone(),
            address: address.into(),
            dialect,
            requests,
            waiting: BTreeMap::new(),
            has_had_payers: false,
        };
        env.spawn(connection.run());
        Self { queue, next_id: Arc::default() }
    }

    /// Sends the frame that `encode` makes for a fresh call id, and gives the reply's header and what follows it.
    ///
    /// The call is made once, unless a gateway's claim is [paying for](Claim::paying_for) it.
    pub async fn call(
        &self,
        timeout: Duration,
        encode: impl Fn(i32) -> Frame,
    ) -> Result<(D::Header, Bytes), CallError> {
        self.call_as(|| self.next_id(), timeout, encode).await
    }

    pub fn next_id(&self) -> i32 {
        self.next_id.fetch_add(1, Ordering::Relaxed) & i32::MAX
    }

    /// Like [`Self::call`], for a caller that numbers its calls itself.
    pub async fn call_as(
        &self,
        id: impl Fn() -> i32,
        timeout: Duration,
        encode: impl Fn(i32) -> Frame,
    ) -> Result<(D::Header, Bytes), CallError> {
        let payer = Claim::current().filter(|claim| claim.layer() == Layer::Gateway);
        loop {
            match (self.send(id(), timeout, &encode, payer.clone()).await?, &payer) {
                (Reply::Whole(header, rest), _) => return Ok((header, rest)),
                (Reply::Dropped(bytes), Some(payer)) => payer.make_room(bytes).await.map_err(io::Error::from)?,
                (Reply::Dropped(_), None) => unreachable!("only a payer can lack room"),
            }
        }
    }

    async fn send(
        &self,
        id: i32,
        timeout: Duration,
        encode: impl Fn(i32) -> Frame,
        payer: Option<Claim>,
    ) -> Result<Reply<D>, CallError> {
        let frame = encode(id);
        if frame.body_len() > D::MAX_FRAME_BYTES {
            let cause = format!("a request of {} bytes is over the limit of {}", frame.body_len(), D::MAX_FRAME_BYTES);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause).into());
        }
        let (caller, reply) = oneshot::channel();
        self.queue.send(Request { id, frame, timeout, payer, caller }).await.map_err(|_| io::Error::from(Stopped))?;
        reply.await.map_err(|_| io::Error::from(Stopped))?
    }
}

struct Connection<D: Dialect> {
    env: Env,
    address: String,
    dialect: D,
    requests: mpsc::Receiver<Request<D>>,
    waiting: BTreeMap<i32, Waiting<D>>,
    has_had_payers: bool,
}

struct Waiting<D: Dialect> {
    deadline: Instant,
    timeout: Duration,
    /// Until it has paid.
    payer: Option<Claim>,
    caller: Caller<D>,
}

/// The next reply that has no payer, or one with room for it. It can be cancelled.
async fn next_with_room<D: Dialect>(
    frames: &mut FrameReader,
    waiting: &mut BTreeMap<i32, Waiting<D>>,
    has_had_payers: bool,
) -> io::Result<Option<Bytes>> {
    while has_had_payers && let Some(length) = frames.announce().await? {
        let header = prost::Message::decode_length_delimited(frames.head(length)).ok();
        let Some(id) = header.and_then(|header| D::call_id(&header).ok()) else { break };
        let Some(payer) = waiting.get_mut(&id).and_then(|call| call.payer.take()) else { break };
        if payer.try_grow(COPIES_OF_A_REPLY * length) {
            frames.trust(length);
            break;
        }
        frames.skip(length);
        waiting.remove(&id).map(|call| call.caller.send(Ok(Reply::Dropped(COPIES_OF_A_REPLY * length))));
    }
    frames.next().await
}

impl<D: Dialect> Connection<D> {
    async fn run(mut self) {
        while let Some(first) = self.requests.recv().await {
            let Err(error) = self.run_connection(first).await else { return };
            for (_, waiting) in std::mem::take(&mut self.waiting) {
                let _ = waiting.caller.send(Err(match &error {
                    CallError::Remote(refusal) => refusal.clone().into(),
                    CallError::Io(error) => io::Error::new(error.kind(), error.to_string()).into(),
                }));
            }
        }
    }

    /// Ends well only when nobody can call any more.
    async fn run_connection(&mut self, first: Request<D>) -> Result<(), CallError> {
        let mut outbox = Outbox::default();
        let timeout = first.timeout;
        // One timer, for the earliest deadline or sooner.
        let mut alarm_at = Some(self.admit(first, &mut outbox));
        let mut alarm = self.env.sleep(timeout).boxed();
        let opening = async {
            let stream = self.env.connect(self.address.clone()).await?;
            // Boxed, since a connection's task would otherwise keep the room of its handshake.
            Box::pin(self.dialect.open(&self.env, &self.address, stream)).await.map_err(|error| match error {
                CallError::Io(error) => naming(&self.address, error),
                refusal => refusal,
            })
        };
        let (mut stream, greeting) = tokio::select! {
            biased;
            opened = opening => opened?,
            () = &mut alarm => return Err(self.naming_server(TimedOut(timeout).into())),
        };
        outbox.put_first(greeting);
        let mut frames = FrameReader::new(stream.reader, D::MAX_FRAME_BYTES);
        loop {
            let next_deadline = tokio::select! {
                biased;
                frame = next_with_room(&mut frames, &mut self.waiting, self.has_had_payers) => {
                    self.deliver(frame)?;
                    None
                }
                request = self.requests.recv(), if outbox.len() < MAX_UNSENT_BYTES => match request {
                    Some(request) => Some(self.admit(request, &mut outbox)),
                    None => return Ok(()),
                },
                written = outbox.send_some(&mut stream.writer), if !outbox.is_empty() => {
                    written.map_err(|error| self.naming_server(error))?;
                    None
                }
                () = &mut alarm, if alarm_at.is_some() => {
                    alarm_at = None;
                    self.expire(&outbox)?
                }
            };
            if let Some(deadline) = next_deadline.filter(|deadline| alarm_at.is_none_or(|set_for| *deadline < set_for))
            {
                alarm_at = Some(deadline);
                alarm = self.env.sleep(deadline - self.env.now()).boxed();
            }
        }
    }

    fn admit(&mut self, Request { id, frame, timeout, payer, caller }: Request<D>, outbox: &mut Outbox) -> Instant {
        let deadline = self.env.now() + timeout;
        outbox.push(frame);
        self.has_had_payers |= payer.is_some();
        self.waiting.insert(id, Waiting { deadline, timeout, payer, caller });
        deadline
    }

    fn deliver(&mut self, frame: io::Result<Option<Bytes>>) -> Result<(), CallError> {
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection");
        let mut frame = frame.and_then(|frame| frame.ok_or_else(closed)).map_err(|error| self.naming_server(error))?;
        let header =
            prost::Message::decode_length_delimited(&mut frame).map_err(|error| self.naming_server(error.into()))?;
        // A call that has timed out is no longer here.
        if let Some(waiting) = self.waiting.remove(&D::call_id(&header)?) {
            let _ = waiting.caller.send(Ok(Reply::Whole(header, frame)));
        }
        Ok(())
    }

    /// Fails the calls that are late, and gives the next deadline.
    fn expire(&mut self, outbox: &Outbox) -> Result<Option<Instant>, CallError> {
        let now = self.env.now();
        let late: Vec<_> = self
            .waiting
            .iter()
            .filter(|(_, call)| call.deadline <= now)
            .map(|(id, call)| (*id, call.timeout))
            .collect();
        for (id, timeout) in late {
            let error = self.naming_server(TimedOut(timeout).into());
            // A server that does not even read would otherwise keep the queued calls waiting without a deadline.
            if outbox.len() >= MAX_UNSENT_BYTES {
                return Err(error);
            }
            self.waiting.remove(&id).map(|call| call.caller.send(Err(error)));
        }
        Ok(self.waiting.values().map(|call| call.deadline).min())
    }

    fn naming_server(&self, error: io::Error) -> CallError {
        naming(&self.address, error)
    }
}

fn naming(address: &str, error: io::Error) -> CallError {
    io::Error::new(error.kind(), format!("{address}: {error}")).into()
}
