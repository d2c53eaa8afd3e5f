//! SASL in HBase RPC. The preamble names the mechanism. The client's messages are each behind their length, and the
//! server's behind a status too: 0, or 1 for a refusal, whose class and text follow. The server sends no empty one.

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::MASTER_SERVICE;
use howdah_protocol::hbase::rpc::{self, ResponseHeader, ServerPrincipal};
use howdah_security::Denied;
use howdah_security::digest::Challenge;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::security::sasl::{Accepted, Exchange, frame, read_frame, read_message, show_ticket, show_token};
use crate::security::stream::{Framing, protect};
use crate::security::{Guard, Service};
use crate::wire::CallError;
use crate::{Env, Stream};

pub const FRAMING: Framing = Framing::Length(rpc::MAX_FRAME_BYTES);
/// In the place of a length: Apache's server has no authentication.
const USE_SIMPLE: i32 = -88;

pub fn refusal_bytes(class: &str, cause: &str) -> Vec<u8> {
    [1_u32.to_be_bytes().into(), frame(class.as_bytes()), frame(cause.as_bytes())].concat()
}

struct ServerEnd<'a>(&'a mut Stream);

impl Exchange for ServerEnd<'_> {
    async fn send(&mut self, token: Vec<u8>) -> Result<(), CallError> {
        Ok(self.0.writer.write_all(&[vec![0; 4], frame(&token)].concat()).await?)
    }

    async fn receive(&mut self) -> Result<Vec<u8>, CallError> {
        Ok(read_frame(&mut self.0.reader).await?)
    }
}

/// The server's end, after the preamble.
pub async fn accept(
    guard: &Guard,
    stream: &mut Stream,
    by_kerberos: bool,
    is_tls: bool,
) -> Result<Accepted, CallError> {
    let mut end = ServerEnd(stream);
    let first = end.receive().await?;
    if by_kerberos {
        return guard.accept_kerberos(&mut end, first, is_tls).await;
    }
    let challenge = guard.challenge(is_tls);
    end.send(challenge.to_bytes()).await?;
    let accepted = guard.accept_token(&challenge, &end.receive().await?).await?;
    end.send(accepted.last_token.clone()).await.map(|()| accepted)
}

struct ClientEnd<'a>(&'a mut Stream);

impl Exchange for ClientEnd<'_> {
    async fn send(&mut self, token: Vec<u8>) -> Result<(), CallError> {
        Ok(self.0.writer.write_all(&frame(&token)).await?)
    }

    async fn receive(&mut self) -> Result<Vec<u8>, CallError> {
        let reader = &mut self.0.reader;
        if reader.read_u32().await? != 0 {
            let [class, message] = [read_frame(reader).await?, read_frame(reader).await?].map(String::from_utf8);
            return Err(
                RemoteError { class: class.unwrap_or_default().into(), message: message.unwrap_or_default() }.into()
            );
        }
        match reader.read_i32().await? {
            USE_SIMPLE => Err(Denied::from(super::NO_AUTHENTICATION).into()),
            length => Ok(read_message(reader, length.cast_unsigned().into()).await?),
        }
    }
}

/// The client's end, from the preamble on.
pub async fn log_in(
    env: &Env,
    mut stream: Stream,
    address: &str,
    service: &str,
    user: &str,
) -> Result<Stream, CallError> {
    let (login, service) =
        (env.login(), if service == MASTER_SERVICE { Service::Master } else { Service::RegionServer });
    let layer = if let Some(token) = login.token(user, (address, stream.peer), env.wall_millis()) {
        stream.writer.write_all(&[&rpc::TOKEN_PREAMBLE[..], &frame(&[])].concat()).await?;
        let mut end = ClientEnd(&mut stream);
        let challenge = Challenge::parse(&end.receive().await?)?;
        show_token(env, &mut end, service, &challenge, &token).await?
    } else {
        let principal = match login.principal_of(service, address) {
            Some(principal) => principal,
            None => ask_for_principal(&mut stream).await?,
        };
        login.check_principal(service, &principal)?;
        stream.writer.write_all(rpc::KERBEROS_PREAMBLE).await?;
        show_ticket(env, &mut ClientEnd(&mut stream), service, principal).await?
    };
    Ok(protect(stream, layer, FRAMING))
}

async fn ask_for_principal(stream: &mut Stream) -> Result<String, CallError> {
    stream.writer.write_all(rpc::SECURITY_PREAMBLE).await?;
    let mut reply = Bytes::from(read_frame(&mut stream.reader).await?);
    let is_told = ResponseHeader::decode_length_delimited(&mut reply).is_ok_and(|header| header.exception.is_none());
    // Apache's 2.6 names whoever started it, from before its login. A service's principal has a host.
    let told = ServerPrincipal::decode_length_delimited(reply).ok().filter(|it| is_told && it.principal.contains('/'));
    let lack =
        "the server names no Kerberos principal; if it has one, set hbase.master.kerberos.principal and its like";
    Ok(told.ok_or(Denied::from(lack))?.principal)
}
