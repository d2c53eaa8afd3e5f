//! The client of Hadoop IPC.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::ipc::reply_header::Status;
use howdah_protocol::ipc::{self, CallHeader, ConnectionContext, MethodHeader, ReplyHeader, connection_context};
use howdah_protocol::{RemoteError, Rpc};
use prost::Message;

use crate::Env;
use crate::wire::{CallError, Channel, Dialect, Frame};

/// Hadoop's `ipc.client.rpc-timeout.ms`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// One user's connection to one server. It never repeats a call. Usable from any executor.
#[derive(Clone)]
pub struct Client {
    channel: Channel<Ipc>,
    client_id: Bytes,
    timeout: Duration,
}

struct Ipc {
    greeting: Bytes,
}

impl Dialect for Ipc {
    const MAX_FRAME_BYTES: usize = ipc::MAX_FRAME_BYTES;
    type Header = ReplyHeader;

    fn greeting(&self) -> Bytes {
        self.greeting.clone()
    }

    fn call_id(header: &ReplyHeader) -> Result<i32, RemoteError> {
        if header.status() == Status::Fatal { Err(refusal(header)) } else { Ok(header.call_id as i32) }
    }
}

fn refusal(header: &ReplyHeader) -> RemoteError {
    RemoteError { class: header.exception_class().to_owned().into(), message: header.message().into() }
}

fn frame_for(call_id: i32, client_id: &Bytes) -> Frame {
    let header = CallHeader {
        rpc_kind: Some(ipc::KIND_PROTOBUF),
        rpc_op: Some(0),
        call_id,
        client_id: client_id.clone(),
        retry_count: Some(0),
    };
    Frame::default().message(&header)
}

impl Client {
    /// `address` is `host:port`, and `protocol` the one that most calls will belong to.
    pub fn new(env: &Env, address: impl ToString, protocol: &str, user: &str) -> Self {
        let client_id: Bytes = [env.random().to_be_bytes(), env.random().to_be_bytes()].concat().into();
        let user = connection_context::User { effective: Some(user.into()), real: None };
        let context = ConnectionContext { user: Some(user), protocol: Some(protocol.into()) };
        let introduction = frame_for(ipc::CONTEXT_CALL_ID, &client_id).message(&context).into_vec();
        let greeting = [&ipc::PREAMBLE[..], &introduction].concat().into();
        Self { channel: Channel::new(env, address, Ipc { greeting }), client_id, timeout: DEFAULT_TIMEOUT }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub async fn call<R: Rpc<Reply: Message + Default> + Message>(&self, request: R) -> Result<R::Reply, CallError> {
        let method = MethodHeader { method: R::METHOD.into(), protocol: R::SERVICE.into(), protocol_version: 1 };
        let encode = |id| frame_for(id, &self.client_id).message(&method).message(&request);
        let (header, body) = self.channel.call(self.timeout, encode).await?;
        if header.status != Status::Success as i32 {
            return Err(refusal(&header).into());
        }
        Ok(R::Reply::decode_length_delimited(body).map_err(io::Error::from)?)
    }
}
