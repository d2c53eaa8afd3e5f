//! The client of HBase RPC.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::rpc::connection_header::{User, Version};
use howdah_protocol::hbase::rpc::{self, ConnectionHeader, Exception, RequestHeader, ResponseHeader};
use howdah_protocol::hbase::{ADMIN_SERVICE, Body};
use howdah_protocol::hdfs::exception::ACCESS_CONTROL;
use howdah_protocol::{RemoteError, Rpc};
use parking_lot::Mutex;
use prost::Message;

use super::{decode_body, encode_frame};
use crate::security::sasl::frame;
use crate::wire::{CallError, Channel, Dialect, Frame};
use crate::{Env, Stream};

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
    service: &'static str,
    user: String,
}

impl Dialect for Hbase {
    const MAX_FRAME_BYTES: usize = rpc::MAX_FRAME_BYTES;
    type Header = ResponseHeader;

    async fn open(&self, env: &Env, address: &str, mut stream: Stream) -> Result<(Stream, Bytes), CallError> {
        let (mut preamble, mut user) = (&rpc::PREAMBLE[..], Some(&*self.user));
        if !env.login().is_empty() {
            stream =
                super::sasl::log_in(env, stream, address, self.service, &self.user).await.map_err(in_hbases_terms)?;
            (preamble, user) = (&[], env.login().proxied(&self.user));
        }
        let header = ConnectionHeader {
            user: user.map(|user| User { effective: user.into(), real: None }),
            service: Some(self.service.into()),
            codec: Some(if self.service == ADMIN_SERVICE { rpc::TAGGED_CODEC } else { rpc::KEY_VALUE_CODEC }.into()),
            version: Some(Version { version: PROTOCOL_LEVEL.into(), ..Default::default() }),
            ..Default::default()
        };
        Ok((stream, [preamble, &frame(&header.encode_to_vec())].concat().into()))
    }

    fn call_id(header: &ResponseHeader) -> Result<i32, RemoteError> {
        match &header.exception {
            Some(exception) if header.call_id == rpc::CONNECTION_CALL_ID => Err(remote(exception.clone())),
            _ => Ok(header.call_id as i32),
        }
    }
}

fn in_hbases_terms(error: CallError) -> CallError {
    match error {
        CallError::Remote(error) if error.is(ACCESS_CONTROL) => super::greeting::refusal_of(error).into(),
        other => other,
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

    /// Calls with arguments that cannot be read, so the refusal shows how far a caller gets, and nothing is changed.
    pub async fn knock(
        &self,
        address: &str,
        service: &'static str,
        method: &'static str,
        timeout: Duration,
    ) -> Result<(), CallError> {
        let header = |id| RequestHeader {
            call_id: id as u32,
            method: Some(method.into()),
            has_message: Some(true),
            ..Default::default()
        };
        let encode = |id| Frame::default().message(&header(id));
        let (header, _) = self.channel(address, service).call(timeout, encode).await?;
        header.exception.map_or(Ok(()), |exception| Err(remote(exception).into()))
    }

    fn channel(&self, address: &str, service: &'static str) -> Channel<Hbase> {
        let mut by_service = self.0.by_service.lock();
        let channels = by_service.entry(service).or_default();
        if let Some(channel) = channels.get(address) {
            return channel.clone();
        }
        let dialect = Hbase { service, user: self.0.user.clone() };
        channels.entry(address.into()).or_insert(Channel::new(&self.0.env, address, dialect)).clone()
    }
}
