//! What comes before a connection's first call: perhaps TLS, a preamble, perhaps SASL, and the connection's header.

use std::io;

use howdah_protocol::hbase::exception;
use howdah_protocol::hbase::rpc::{self, CONNECTION_CALL_ID, ConnectionHeader, ResponseHeader, ServerPrincipal};
use howdah_protocol::hdfs::exception::STANDBY;
use howdah_protocol::{CallContext, RemoteError};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::server::{answer_registry, failure, unreadable};
use super::{NO_AUTHENTICATION, Router, sasl};
use crate::security::sasl::{Accepted, read_frame};
use crate::security::stream::protect;
use crate::security::{Caller, Guard, Opened};
use crate::wire::{CallError, Frame};
use crate::{Env, Stream};

pub struct Greeted {
    pub stream: Stream,
    pub header: ConnectionHeader,
    /// Absent without authentication. One that has not asked for SASL is nobody, and may only find the cluster.
    pub caller: Option<Caller>,
}

/// A guard's refusal, under the class by which HBase's clients know whether to try again.
pub fn refusal_of(error: RemoteError) -> RemoteError {
    let class = if error.is(STANDBY) { exception::SERVER_NOT_RUNNING_YET } else { exception::ACCESS_DENIED };
    RemoteError::new(class, error.message)
}

fn fatal(class: &'static str, cause: &str) -> Vec<u8> {
    failure(CONNECTION_CALL_ID, RemoteError::new(class, cause)).into_vec()
}

pub async fn accept(router: &Router, env: &Env, stream: Stream) -> io::Result<Greeted> {
    match env.guard() {
        Some(guard) => guard.in_time(async { greet(router, env, guard.open(stream).await?).await }).await,
        None => greet(router, env, Opened { stream, is_tls: false, certified: None }).await,
    }
}

async fn greet(router: &Router, env: &Env, Opened { mut stream, is_tls, .. }: Opened) -> io::Result<Greeted> {
    let mut preamble = [0; 6];
    stream.reader.read_exact(&mut preamble).await?;
    if preamble == *rpc::SECURITY_PREAMBLE {
        stream.writer.write_all(&principal_of(env.guard())).await?;
        stream.reader.read_exact(&mut preamble).await?;
    }
    let farewell = match (&preamble, env.guard()) {
        (rpc::PREAMBLE, guard) => return read_header(env, stream, guard.map(|_| Caller::nobody())).await,
        (rpc::KERBEROS_PREAMBLE | rpc::TOKEN_PREAMBLE, Some(guard)) => {
            let (peer, by_kerberos) = (stream.peer, preamble == *rpc::KERBEROS_PREAMBLE);
            match guard.handshake(peer, sasl::accept(guard, &mut stream, by_kerberos, is_tls)).await {
                Ok(Accepted { caller, layer, .. }) => {
                    return read_header(env, protect(stream, layer, sasl::FRAMING), Some(caller)).await;
                }
                Err(CallError::Io(error)) => return Err(error),
                Err(CallError::Remote(error)) => {
                    let RemoteError { class, message } = refusal_of(error);
                    sasl::refusal_bytes(&class, &message)
                }
            }
        }
        (rpc::REGISTRY_PREAMBLE, _) => {
            let (arrived_on, call_id) = (stream.local, CONNECTION_CALL_ID as i32);
            answer_registry(router, env, CallContext { arrived_on, call_id, ..Caller::nobody().context(stream.peer) })
                .await
        }
        ([b'H', b'B', b'a', b's', 0, _], None) => sasl::refusal_bytes(exception::BAD_AUTH, NO_AUTHENTICATION),
        ([b'H', b'B', b'a', b's', 0, _], Some(_)) => {
            sasl::refusal_bytes(exception::BAD_AUTH, "Howdah takes tokens and Kerberos, and no other mechanism")
        }
        ([b'H', b'B', b'a', b's', ..], _) => fatal(exception::WRONG_VERSION, "this port speaks version 0 of HBase RPC"),
        // Clients recognise the first two words.
        _ => fatal(exception::FATAL_CONNECTION, "Expected HEADER=HBas: this port speaks HBase RPC"),
    };
    stream.part_with(env, &farewell).await;
    Err(io::Error::other("the client has had its answer"))
}

fn principal_of(guard: Option<&Guard>) -> Vec<u8> {
    let Some(principal) = guard.and_then(Guard::principal).map(String::from) else {
        return fatal(exception::SECURITY_NOT_ENABLED, "this cluster has no Kerberos");
    };
    let header = ResponseHeader { call_id: CONNECTION_CALL_ID, exception: None, cell_block: None };
    Frame::default().message(&header).message(&ServerPrincipal { principal }).into_vec()
}

async fn read_header(env: &Env, mut stream: Stream, caller: Option<Caller>) -> io::Result<Greeted> {
    let header = match read_frame(&mut stream.reader).await {
        Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
        frame => frame.and_then(|frame| Ok(ConnectionHeader::decode(&frame[..])?)).map_err(unreadable),
    };
    let checking = async {
        let header = header.and_then(check_options)?;
        let Some((guard, caller)) = env.guard().zip(caller) else { return Ok((header, None)) };
        let named = header.user.as_ref().map(|user| &*user.effective).filter(|_| !caller.user.is_empty());
        let caller = guard.act_as(caller, named, stream.peer).await.map_err(refusal_of)?;
        Ok::<_, RemoteError>((header, Some(caller)))
    };
    match checking.await {
        Ok((header, caller)) => Ok(Greeted { stream, header, caller }),
        Err(refusal) => {
            stream.part_with(env, &failure(CONNECTION_CALL_ID, refusal.clone()).into_vec()).await;
            Err(io::Error::other(refusal))
        }
    }
}

fn check_options(header: ConnectionHeader) -> Result<ConnectionHeader, RemoteError> {
    let is_served = |codec| {
        codec == rpc::KEY_VALUE_CODEC
            || (codec, header.service()) == (rpc::TAGGED_CODEC, howdah_protocol::hbase::ADMIN_SERVICE)
    };
    let refused = [
        (exception::UNSUPPORTED_CODEC, Some(header.codec()).filter(|codec| !is_served(codec))),
        (exception::UNSUPPORTED_COMPRESSOR, header.compressor.as_deref()),
        (exception::FATAL_CONNECTION, header.cipher.as_deref()),
    ];
    for (class, name) in refused {
        if let Some(name) = name.filter(|name| !name.is_empty()) {
            return Err(RemoteError::new(class, format!("Howdah does not serve {name} on a connection")));
        }
    }
    Ok(header)
}
