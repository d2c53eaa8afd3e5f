//! Both ends of the two SASL mechanisms, over whichever wire carries their messages.

use std::io;

use howdah_protocol::Scope;
use howdah_protocol::hdfs::Token;
use howdah_security::digest::{self, Agreement, Challenge, Cipher, Password, Response};
use howdah_security::layer::Layer;
use howdah_security::{Denied, Protection, gssapi};
use tokio::io::AsyncReadExt;

use super::guard::invalid_token;
use super::{Caller, Guard, Service};
use crate::wire::CallError;
use crate::{Env, Reader};

/// A ticket from Active Directory can have 48 KB. No more than this is read of anyone who has proved nothing.
pub const MAX_MESSAGE_BYTES: usize = 64 << 10;
pub(super) const REALM: &str = "default";

/// One wire's way to carry the messages of a handshake.
pub trait Exchange: Send {
    fn send(&mut self, token: Vec<u8>) -> impl Future<Output = Result<(), CallError>> + Send;
    fn receive(&mut self) -> impl Future<Output = Result<Vec<u8>, CallError>> + Send;
}

/// A server's end of a handshake that has succeeded.
pub struct Accepted {
    pub caller: Caller,
    /// Still to be sent, unless it is empty.
    pub last_token: Vec<u8>,
    pub layer: Option<Layer>,
}

/// Reads no further, since what follows may be encrypted. Memory is taken only for what has arrived.
pub async fn read_message(reader: &mut Reader, length: u64) -> io::Result<Vec<u8>> {
    if length > MAX_MESSAGE_BYTES as u64 {
        let cause = format!("a message of {length} bytes is over a handshake's limit of {MAX_MESSAGE_BYTES}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    let mut message = Vec::with_capacity(length.min(1024) as usize);
    let is_whole = reader.take(length).read_to_end(&mut message).await? as u64 == length;
    is_whole.then_some(message).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// One behind four bytes of length.
pub async fn read_frame(reader: &mut Reader) -> io::Result<Vec<u8>> {
    let length = reader.read_u32().await?;
    read_message(reader, length.into()).await
}

pub fn frame(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

/// The library may wait for a disk or the KDC.
async fn off_the_workers<T: Send + 'static>(
    env: &Env,
    job: impl FnOnce() -> Result<T, Denied> + Send + 'static,
) -> Result<T, CallError> {
    Ok(env.blocking(move || Ok(job())).await??)
}

impl Guard {
    pub fn challenge(&self, is_tls: bool) -> Challenge {
        Challenge::new(
            REALM,
            self.shared.env.secret_bytes(),
            self.protections(is_tls),
            &[Cipher::TripleDes, Cipher::AesGcm],
        )
    }

    pub async fn accept_token(&self, challenge: &Challenge, response: &[u8]) -> Result<Accepted, CallError> {
        let response = Response::parse(response)?;
        let identifier = response.identifier()?;
        // A user's identifier begins with a zero.
        if self.service == Service::DataNode && identifier.first() != Some(&0) {
            return self.accept_block_token(challenge, &response).await.map(|(accepted, _)| accepted);
        }
        let (claims, password) = self.secret().expected_password(&identifier).map_err(invalid_token)?;
        let (last_token, Agreement { protection, layer, .. }) =
            challenge.verify(&response, &password).map_err(invalid_token)?;
        // These are good at every port. A false server could pass this challenge on to their holder, even out of TLS,
        // and keep a connection that SASL does not protect.
        if matches!(claims.scope(), Scope::Server | Scope::Everything) && protection != Protection::Privacy {
            return Err(
                Denied::from("these credentials need hadoop.rpc.protection=privacy, as their site files have").into()
            );
        }
        Ok(Accepted { caller: self.admit(claims).await?, last_token, layer })
    }

    /// Gives the cipher too.
    pub(super) async fn accept_block_token(
        &self,
        challenge: &Challenge,
        response: &Response,
    ) -> Result<(Accepted, Option<Cipher>), CallError> {
        let expected = self.secret().expected_block_password(&response.identifier()?, self.shared.env.wall_millis());
        let (claims, password) = expected.map_err(invalid_token)?;
        let (last_token, Agreement { layer, cipher, .. }) =
            challenge.verify(response, &password).map_err(invalid_token)?;
        let caller = self.admit_to_blocks(claims.obtained_with(), Some(claims.block_id)).await?;
        Ok((Accepted { caller, last_token, layer }, cipher))
    }

    /// Gives the answer too, which a client needs if it has asked the server to prove itself.
    pub(crate) async fn accept_ticket(&self, ticket: Vec<u8>) -> Result<(Caller, Vec<u8>, gssapi::Context), CallError> {
        let lack = || Denied(format!("this port has no Kerberos: {}", super::HOW_TO_GET_IN));
        let keytab = self.keytab().ok_or_else(lack)?.path.clone();
        let accepting = off_the_workers(&self.shared.env, move || {
            let mut context = gssapi::Context::server(&keytab)?;
            Ok((context.accept(&ticket)?, context))
        });
        let ((principal, answer), context) = accepting.await?;
        Ok((self.admit_principal(principal).await?, answer, context))
    }

    pub async fn accept_kerberos(
        &self,
        exchange: &mut impl Exchange,
        ticket: Vec<u8>,
        is_tls: bool,
    ) -> Result<Accepted, CallError> {
        let ((caller, answer, mut context), offered) = (self.accept_ticket(ticket).await?, self.protections(is_tls));
        if !answer.is_empty() {
            exchange.send(answer).await?;
            exchange.receive().await?;
        }
        exchange.send(context.name_protections(offered)?).await?;
        let protection = context.chosen(&exchange.receive().await?, offered)?;
        Ok(Accepted { caller, last_token: Vec::new(), layer: context.into_layer(protection) })
    }
}

/// A client's answer to a challenge, up to the server's proof.
pub(crate) async fn show_token(
    env: &Env,
    exchange: &mut impl Exchange,
    service: Service,
    challenge: &Challenge,
    token: &Token,
) -> Result<Option<Layer>, CallError> {
    // HBase's servers give SASL no protocol's name, which Java spells out.
    let uri = format!("{}/{REALM}", if service.has_tables() { "null" } else { "" });
    let accepted = env.login().protections(service, Some(token));
    let (response, responded) =
        digest::respond(challenge, &Password::of_token(token), &uri, accepted, env.secret_bytes())?;
    exchange.send(response).await?;
    Ok(responded.finish(&exchange.receive().await?)?.layer)
}

/// A client's part of Kerberos, which ends with a message of its own.
pub(crate) async fn show_ticket(
    env: &Env,
    exchange: &mut impl Exchange,
    service: Service,
    principal: String,
) -> Result<Option<Layer>, CallError> {
    let login = env.login().clone();
    let asking = off_the_workers(env, move || {
        let mut context = login.context_for(&principal)?;
        Ok((context.initiate(&[])?, context))
    });
    let (ticket, mut context) = asking.await?;
    exchange.send(ticket).await?;
    let nothing = context.initiate(&exchange.receive().await?)?;
    context.is_complete.then_some(()).ok_or(Denied::from("the server has not proved itself"))?;
    exchange.send(nothing).await?;
    let protection = context.choose(&exchange.receive().await?, env.login().protections(service, None))?;
    exchange.send(context.name_protections(&[protection])?).await?;
    Ok(context.into_layer(protection))
}
