//! SASL in Hadoop IPC. The client asks, the server lists its methods, the client begins one, and they go on until the
//! server says "success". All of it, and whatever is wrapped afterwards, travels in frames with the call id -33.

use std::io;

use bytes::{Bytes, BytesMut};
use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::CLIENT_PROTOCOL;
use howdah_protocol::ipc::reply_header::Status;
use howdah_protocol::ipc::sasl::{Method, State};
use howdah_protocol::ipc::{self, CallHeader, ConnectionContext, ReplyHeader, Sasl};
use howdah_security::digest::{self, Challenge};
use howdah_security::{Denied, Principal, gssapi};
use prost::Message;
use tokio::io::AsyncWriteExt;

use crate::security::sasl::{Accepted, Exchange, read_frame, show_ticket, show_token};
use crate::security::stream::{Framing, protect};
use crate::security::{Caller, Guard, HOW_TO_GET_IN, Login, Service};
use crate::wire::{CallError, Frame};
use crate::{Env, Stream};

const TOKEN: &str = "TOKEN";
const KERBEROS: &str = "KERBEROS";
/// Apache takes such a frame, and so lets anybody on the way make calls in the caller's name.
const UNPROTECTED: &str = "the client has sent a call without the protection that it agreed to, as the Go client does: \
                           for such a client, add `authentication` to the servers' hadoop.rpc.protection";

fn step(state: State, token: Vec<u8>) -> Sasl {
    Sasl { state: state.into(), token: Some(token.into()), methods: Vec::new() }
}

fn call_frame(message: &Sasl) -> Vec<u8> {
    let (rpc_kind, call_id) = (Some(ipc::KIND_PROTOBUF), ipc::SASL_CALL_ID);
    Frame::default()
        .message(&CallHeader { rpc_kind, rpc_op: Some(0), call_id, ..Default::default() })
        .message(message)
        .into_vec()
}

fn reply_frame(message: &Sasl) -> Vec<u8> {
    Frame::default()
        .message(&ReplyHeader { call_id: ipc::SASL_CALL_ID as u32, ..Default::default() })
        .message(message)
        .into_vec()
}

/// Nothing, for a frame outside SASL.
fn open_call(mut frame: Bytes) -> io::Result<Option<Sasl>> {
    let is_sasl = CallHeader::decode_length_delimited(&mut frame)?.call_id == ipc::SASL_CALL_ID;
    Ok(is_sasl.then(|| Sasl::decode_length_delimited(frame)).transpose()?)
}

fn open_reply(mut frame: Bytes) -> Result<Sasl, CallError> {
    let header = ReplyHeader::decode_length_delimited(&mut frame).map_err(io::Error::from)?;
    if header.status != Status::Success as i32 {
        return Err(super::client::refusal(&header).into());
    }
    Ok(Sasl::decode_length_delimited(frame).map_err(io::Error::from)?)
}

fn wrapped_in(message: Sasl) -> BytesMut {
    message.token.unwrap_or_default().into()
}

const SERVER_FRAMING: Framing = Framing::Enclosed {
    max_bytes: ipc::MAX_FRAME_BYTES,
    enclose: |wrapped| reply_frame(&step(State::Wrap, wrapped)),
    open: |frame| open_call(frame.freeze())?.map(wrapped_in).ok_or_else(|| io::Error::other(Denied::from(UNPROTECTED))),
};

const CLIENT_FRAMING: Framing = Framing::Enclosed {
    max_bytes: ipc::MAX_FRAME_BYTES,
    enclose: |wrapped| call_frame(&step(State::Wrap, wrapped)),
    open: |frame| open_reply(frame.freeze()).map(wrapped_in).map_err(io::Error::other),
};

struct ServerEnd<'a>(&'a mut Stream);

impl ServerEnd<'_> {
    async fn next(&mut self) -> io::Result<Sasl> {
        let message = open_call(read_frame(&mut self.0.reader).await?.into())?;
        message.ok_or_else(|| io::Error::other("a frame has come outside SASL"))
    }

    async fn say(&mut self, message: Sasl) -> Result<(), CallError> {
        Ok(self.0.writer.write_all(&reply_frame(&message)).await?)
    }
}

impl Exchange for ServerEnd<'_> {
    async fn send(&mut self, token: Vec<u8>) -> Result<(), CallError> {
        self.say(step(State::Challenge, token)).await
    }

    async fn receive(&mut self) -> Result<Vec<u8>, CallError> {
        Ok(self.next().await?.token().into())
    }
}

/// The server's end, after the preamble.
pub async fn accept(guard: &Guard, stream: &mut Stream, asks_for_sasl: bool) -> Result<Accepted, CallError> {
    let (challenge, mut end) = (guard.challenge(false), ServerEnd(stream));
    let method = |name: &str, mechanism: &str, service: &str, host: &str| Method {
        name: name.into(),
        mechanism: mechanism.into(),
        service: Some(service.into()),
        host: Some(host.into()),
        challenge: None,
    };
    let token = |it: Challenge| Method {
        challenge: Some(it.to_bytes().into()),
        ..method(TOKEN, digest::MECHANISM, "", "default")
    };
    let principal = guard.principal().and_then(Principal::parse);
    let kerberos = principal.map(|it| method(KERBEROS, gssapi::MECHANISM, it.name, it.host.unwrap_or_default()));
    if !asks_for_sasl {
        // Tools look for Apache's words.
        let ways = if kerberos.is_some() { "[TOKEN, KERBEROS]: run `kinit`, or" } else { "[TOKEN]:" };
        return Err(Denied(format!("SIMPLE authentication is not enabled.  Available:{ways} {HOW_TO_GET_IN}")).into());
    }
    end.next().await?;
    // Credentials need privacy, and their clients read the first challenge. Go takes Kerberos's level from the last.
    let for_tickets = kerberos.into_iter().flat_map(|kerberos| [token(challenge.naming_the_weakest()), kerberos]);
    let methods = [token(challenge.naming_privacy())].into_iter().chain(for_tickets).collect();
    end.say(Sasl { state: State::Negotiate.into(), token: None, methods }).await?;
    let first = end.next().await?;
    let mut accepted = match first.methods.first().map(|method| &*method.name) {
        Some(TOKEN) => guard.accept_token(&challenge, first.token()).await?,
        Some(KERBEROS) => guard.accept_kerberos(&mut end, first.token().into(), false).await?,
        _ => return Err(Denied::from("the client has chosen a method that was not offered").into()),
    };
    let token = Some(std::mem::take(&mut accepted.last_token).into()).filter(|token: &Bytes| !token.is_empty());
    end.say(Sasl { state: State::Success.into(), token, methods: Vec::new() }).await?;
    Ok(accepted)
}

pub fn protect_server(stream: Stream, Accepted { caller, layer, .. }: Accepted) -> (Stream, Caller) {
    (protect(stream, layer, SERVER_FRAMING), caller)
}

/// Reads the connection's context, in which the caller may name a user whom it acts for.
pub async fn accept_context(guard: &Guard, stream: &mut Stream, caller: Caller) -> Result<Caller, CallError> {
    let refused = |error: io::Error| error.downcast::<Denied>().map_or_else(CallError::from, CallError::from);
    let mut frame = Bytes::from(read_frame(&mut stream.reader).await.map_err(refused)?);
    if CallHeader::decode_length_delimited(&mut frame).map_err(io::Error::from)?.call_id != ipc::CONTEXT_CALL_ID {
        return Err(RemoteError::new(ipc::SERVER_ERROR, "a call came before the connection context").into());
    }
    let named =
        ConnectionContext::decode_length_delimited(frame).map_err(io::Error::from)?.user.and_then(|it| it.effective);
    Ok(guard.act_as(caller, named.as_deref(), stream.peer).await?)
}

struct ClientEnd<'a> {
    stream: &'a mut Stream,
    /// Until the first message has named it.
    method: Option<Method>,
}

impl Exchange for ClientEnd<'_> {
    async fn send(&mut self, token: Vec<u8>) -> Result<(), CallError> {
        let state = if self.method.is_some() { State::Initiate } else { State::Response };
        let methods = self.method.take().map(|method| Method { challenge: None, ..method }).into_iter().collect();
        Ok(self.stream.writer.write_all(&call_frame(&Sasl { methods, ..step(state, token) })).await?)
    }

    async fn receive(&mut self) -> Result<Vec<u8>, CallError> {
        Ok(open_reply(read_frame(&mut self.stream.reader).await?.into())?.token().into())
    }
}

/// The client's end, from the preamble on. Says whether the server has asked for anything.
pub async fn log_in(
    env: &Env,
    mut stream: Stream,
    address: &str,
    protocol: &str,
    user: &str,
) -> Result<(Stream, bool), CallError> {
    let (login, asking) = (env.login(), Sasl { state: State::Negotiate.into(), ..Sasl::default() });
    stream.writer.write_all(&[&ipc::PREAMBLE[..6], &[ipc::AUTH_SASL], &call_frame(&asking)].concat()).await?;
    let methods = open_reply(read_frame(&mut stream.reader).await?.into())?.methods;
    let offered = |name| methods.iter().find(|method| method.name == name).cloned();
    if methods.is_empty() || offered("SIMPLE").is_some() {
        // A false NameNode could order deletions, so a server's own calls never do without.
        let cause =
            format!("{address} has no authentication, and this client has credentials; see {}", Login::FALLBACK);
        return (login.may_fall_back && protocol == CLIENT_PROTOCOL)
            .then_some((stream, false))
            .ok_or(Denied(cause).into());
    }
    let service = if protocol.ends_with("DatanodeProtocol") && protocol != howdah_protocol::hdfs::DATANODE_PROTOCOL {
        Service::DataNode
    } else {
        Service::NameNode
    };
    let challenge = offered(TOKEN).map(|method| Challenge::parse(method.challenge())).transpose()?;
    // Apache's servers do not have the cluster's secret.
    let challenge = challenge.filter(|challenge| challenge.is_howdahs() || !login.is_server());
    let layer = match (challenge.zip(login.token(user, (address, stream.peer), env.wall_millis())), offered(KERBEROS)) {
        (Some((challenge, token)), _) => {
            show_token(env, &mut ClientEnd { stream: &mut stream, method: offered(TOKEN) }, service, &challenge, &token)
                .await?
        }
        (None, Some(method)) if login.has_tickets() => {
            let principal =
                login.principal_of(service, address).unwrap_or(format!("{}/{}", method.service(), method.host()));
            login.check_principal(service, &principal)?;
            let mut end = ClientEnd { stream: &mut stream, method: Some(method) };
            let layer = show_ticket(env, &mut end, service, principal).await?;
            end.receive().await.map(|_| layer)?
        }
        _ => {
            let names = Vec::from_iter(methods.iter().map(|method| &method.name));
            return Err(
                Denied(format!("{address} takes {names:?}, and this client has no such credentials for it")).into()
            );
        }
    };
    Ok((protect(stream, layer, CLIENT_FRAMING), true))
}
