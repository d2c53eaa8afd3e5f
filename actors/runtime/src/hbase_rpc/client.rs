//! The client of HBase RPC.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::Body;
use howdah_protocol::hbase::rpc::connection_header::{User, Version};
use howdah_protocol::hbase::rpc::{self, ConnectionHeader, Exception, RequestHeader, ResponseHeader};
use howdah_protocol::{RemoteError, Rpc};
use parking_lot::Mutex;
use prost::Message;

use super::{decode_body, encode_frame};
use crate::Env;
use crate::wire::{CallError, Channel, Dialect, Frame};

/// The HBase client whose behaviour this one follows. Apache's servers choose the form of their replies by it.
const PROTOCOL_LEVEL: &str = "2.6.0";

/// One user's connections, one for each service of each server. It repeats no call that has failed. Usable from any executor.
#[derive(Clone)]
pub struct Client(Arc<Connections>);

struct Connections {
    env: Env,
    user: String,
    by_service: Mutex<HashMap<&'static str, HashMap<String, Channel<Hbase>>>>,
}

struct Hbase {
    greeting: Bytes,
}

impl Dialect for Hbase {
    const MAX_FRAME_BYTES: usize = rpc::MAX_FRAME_BYTES;
    type Header = ResponseHeader;

    fn greeting(&self) -> Bytes {
        self.greeting.clone()
    }

    fn call_id(header: &ResponseHeader) -> Result<i32, RemoteError> {
        match &header.exception {
            Some(exception) if header.call_id == rpc::CONNECTION_CALL_ID => Err(remote(exception.clone())),
            _ => Ok(header.call_id as i32),
        }
    }
}

fn remote(exception: Exception) -> RemoteError {
    RemoteError { class: exception.class.into(), message: exception.text }
}

impl Client {
    pub fn new(env: &Env, user: &str) -> Self {
        Self(Arc::new(Connections { env: env.clone(), user: user.into(), by_service: Mutex::default() }))
    }

    /// `address` is `host:port`. The server is told of `timeout` too.
    pub async fn call<R>(&self, address: &str, request: &R, timeout: Duration) -> Result<R::Reply, CallError>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let header = |id, cell_block| RequestHeader {
            call_id: id as u32,
            method: Some(R::METHOD.into()),
            has_message: Some(true),
            cell_block,
            priority: None,
            timeout_millis: Some(timeout.as_millis().clamp(1, i32::MAX as u128) as u32),
        };
        let encode = |id| encode_frame(request, |cell_block| header(id, cell_block));
        let outcome = self.channel(address, R::SERVICE).call(timeout, encode).await;
        if outcome.is_err() {
            // The server may be gone for good, or the connection dead without a sign. Calls on it still finish.
            self.0.by_service.lock().entry(R::SERVICE).or_default().remove(address);
        }
        match outcome? {
            (ResponseHeader { exception: Some(exception), .. }, _) => Err(remote(exception).into()),
            (header, rest) => Ok(decode_body(rest, header.cell_block, true)?),
        }
    }

    fn channel(&self, address: &str, service: &'static str) -> Channel<Hbase> {
        let mut by_service = self.0.by_service.lock();
        let channels = by_service.entry(service).or_default();
        if let Some(channel) = channels.get(address) {
            return channel.clone();
        }
        let header = ConnectionHeader {
            user: Some(User { effective: self.0.user.clone() }),
            service: Some(service.into()),
            codec: Some(rpc::KEY_VALUE_CODEC.into()),
            version: Some(Version { version: PROTOCOL_LEVEL.into(), ..Default::default() }),
            ..Default::default()
        };
        let introduction = Frame::default().tail(header.encode_to_vec().into()).into_vec();
        let greeting = [&rpc::PREAMBLE[..], &introduction].concat().into();
        channels.entry(address.into()).or_insert(Channel::new(&self.0.env, address, Hbase { greeting })).clone()
    }
}
