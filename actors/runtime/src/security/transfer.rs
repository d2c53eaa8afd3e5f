//! SASL on a DataNode's transfer port: four magic bytes, and then DIGEST-MD5 in four messages, of which the client's
//! first is empty. Under privacy, the last may bring keys for AES, which then takes the place of SASL's own cipher.

use std::io;

use bytes::{Bytes, BytesMut};
use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::exception::INVALID_TOKEN;
use howdah_protocol::hdfs::op_header::Base;
use howdah_protocol::hdfs::transfer::MAX_PACKET_BYTES;
use howdah_protocol::hdfs::transfer_sasl::{self, Status};
use howdah_protocol::hdfs::{DataEncryptionKey, OpReply, PoolBlock, Token, TransferSasl};
use howdah_security::digest::{self, Agreement, Challenge, Cipher, Password, Response};
use howdah_security::layer::Layer;
use howdah_security::{BlockAccess, Denied, Protection};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::sasl::{Accepted, read_message};
use super::stream::{Framing, protect};
use super::{Caller, Guard, HOW_TO_GET_IN};
use crate::wire::CallError;
use crate::{Env, Stream};

const MAGIC: u32 = 0xDEAD_BEEF;
const REALM: &str = "0";
const URI: &str = "hdfs/0";
const AES_CTR: i32 = 2;
const FRAMING: Framing = Framing::Length(MAX_PACKET_BYTES);
/// A client that is told this asks the NameNode for another key.
const UNKNOWN_KEY: &str = "org.apache.hadoop.hdfs.protocol.datatransfer.InvalidEncryptionKeyException";

async fn send(stream: &mut Stream, message: &impl Message) -> io::Result<()> {
    stream.writer.write_all(&message.encode_length_delimited_to_vec()).await
}

async fn receive(stream: &mut Stream) -> io::Result<TransferSasl> {
    let mut length = 0;
    // Three bytes of a varint reach beyond the limit.
    for shift in [0, 7, 14] {
        let byte = stream.reader.read_u8().await?;
        length |= u64::from(if shift < 14 { byte & 0x7F } else { byte }) << shift;
        if byte < 0x80 {
            break;
        }
    }
    let message = TransferSasl::decode(Bytes::from(read_message(&mut stream.reader, length).await?))?;
    if message.status != i32::from(Status::Success) {
        return Err(Denied(message.message().into()).into());
    }
    Ok(message)
}

fn step(payload: Vec<u8>, ciphers: Option<transfer_sasl::Cipher>) -> TransferSasl {
    TransferSasl { payload: Some(payload.into()), ciphers: ciphers.into_iter().collect(), ..TransferSasl::default() }
}

/// A client's end, with an encryption key.
pub async fn show_key(env: &Env, stream: Stream, key: &DataEncryptionKey) -> io::Result<Stream> {
    show(env, stream, &Password::of_key(key), &[Protection::Privacy]).await
}

/// A client's end, where the NameNode gives no encryption keys.
pub async fn show_block_token(env: &Env, stream: Stream, token: &Token) -> io::Result<Stream> {
    let accepted = Some(&env.login().transfer_protections[..]).filter(|named| !named.is_empty());
    show(env, stream, &Password::of_token(token), accepted.unwrap_or(&Protection::ALL)).await
}

async fn show(env: &Env, mut stream: Stream, password: &Password, accepted: &[Protection]) -> io::Result<Stream> {
    let opening = step(Vec::new(), None).encode_length_delimited_to_vec();
    stream.writer.write_all(&[&MAGIC.to_be_bytes()[..], &opening].concat()).await?;
    let challenge = Challenge::parse(receive(&mut stream).await?.payload())?;
    let (response, responded) = digest::respond(&challenge, password, URI, accepted, env.secret_bytes())?;
    let wish = transfer_sasl::Cipher { suite: AES_CTR, ..Default::default() };
    send(&mut stream, &step(response, Some(wish).filter(|_| !challenge.is_howdahs()))).await?;
    let last = receive(&mut stream).await?;
    match (responded.finish(last.payload())?, last.ciphers.first()) {
        (Agreement { layer: Some(mut layer), cipher: Some(_), .. }, Some(aes)) if !challenge.is_howdahs() => {
            let mut unwrap = |key: &[u8]| layer.receiving.unwrap(BytesMut::from(key));
            let (towards, back) = (unwrap(aes.in_key())?, unwrap(aes.out_key())?);
            Ok(protect(stream, Some(Layer::aes_ctr([&towards, aes.in_iv()], [&back, aes.out_iv()])?), Framing::None))
        }
        (agreement, _) => Ok(protect(stream, agreement.layer, FRAMING)),
    }
}

impl Guard {
    /// Whether the NameNode gives out encryption keys, which DataNodes then insist on.
    pub fn encrypts_transfers(&self) -> bool {
        self.shared.config.transfer_protections.is_empty()
    }

    /// For a DataNode's own ops.
    pub fn block_token(&self, block: &PoolBlock, mode: Mode) -> Token {
        let access = BlockAccess { user: &self.shared.config.superusers[0], obtained_with: 0, mode };
        self.secret().block_token(block, access, self.shared.env.wall_millis())
    }

    pub async fn check_block_token(&self, Base { block, token }: &Base, mode: Mode) -> Result<(), Denied> {
        let (token, now) = (token.clone().unwrap_or_default(), self.shared.env.wall_millis());
        let obtained_with = self.secret().check_block_token(&token, block, mode, now)?;
        self.standing(obtained_with).await.map(drop).map_err(|error| Denied(error.message))
    }

    /// A DataNode's end of its connection to another, for an op with this header.
    pub async fn secure_transfer(&self, stream: Stream, Base { block, token }: &Base) -> io::Result<Stream> {
        let env = &self.shared.env;
        match token.as_ref().filter(|_| !self.encrypts_transfers()) {
            Some(token) => show_block_token(env, stream, token).await,
            None => {
                show_key(
                    env,
                    stream,
                    &self.secret().encryption_key(&block.pool, 0, env.secret_bytes(), env.wall_millis()),
                )
                .await
            }
        }
    }

    /// The DataNode's end. Each op has still to bring its block's token.
    pub async fn accept_transfer(&self, mut stream: Stream) -> io::Result<(Stream, Caller)> {
        match self.handshake(stream.peer, self.shake_hands(&mut stream)).await {
            Ok((Accepted { caller, layer, .. }, framing)) => Ok((protect(stream, layer, framing), caller)),
            Err(CallError::Io(error)) => Err(error),
            Err(CallError::Remote(RemoteError { class, message })) => {
                let status = if class == UNKNOWN_KEY { Status::UnknownKey } else { Status::Error }.into();
                let (cause, is_token_error) = (Some(message.clone()), Some(class == INVALID_TOKEN));
                let refusal = TransferSasl { status, message: cause, is_token_error, ..Default::default() };
                stream.part_with(&self.shared.env, &refusal.encode_length_delimited_to_vec()).await;
                Err(Denied(message).into())
            }
        }
    }

    async fn shake_hands(&self, stream: &mut Stream) -> Result<(Accepted, Framing), CallError> {
        if stream.reader.read_u32().await? != MAGIC {
            let cause = format!("this DataNode takes no op without SASL: {HOW_TO_GET_IN}");
            send(stream, &OpReply::failure(howdah_protocol::hdfs::Status::ErrorAccessToken, &cause)).await?;
            return Err(Denied(cause).into());
        }
        receive(stream).await?;
        let (env, config) = (&self.shared.env, &self.shared.config);
        let offered = if self.encrypts_transfers() { &[Protection::Privacy] } else { &config.transfer_protections[..] };
        // The Go client has no better one, and comes only by Kerberos.
        let ciphers = &[Cipher::Rc4, Cipher::TripleDes, Cipher::AesGcm][usize::from(config.kerberos.is_none())..];
        let challenge = Challenge::new(REALM, env.secret_bytes(), offered, ciphers);
        send(stream, &step(challenge.to_bytes(), None)).await?;
        let given = receive(stream).await?;
        let response = Response::parse(given.payload())?;
        let (mut accepted, cipher) = match self.encrypts_transfers() {
            true => self.accept_key(&challenge, &response).await?,
            false => self.accept_block_token(&challenge, &response).await?,
        };
        let (proof, wants_aes) =
            (std::mem::take(&mut accepted.last_token), given.ciphers.iter().any(|it| it.suite == AES_CTR));
        let Some(layer) = accepted.layer.as_mut().filter(|_| wants_aes && cipher.is_some_and(|it| it < Cipher::AesGcm))
        else {
            send(stream, &step(proof, None)).await?;
            return Ok((accepted, FRAMING));
        };
        let [in_key, in_iv, out_key, out_iv] = [(); 4].map(|()| env.secret_bytes::<16>().to_vec());
        let aes = Layer::aes_ctr([&out_key, &out_iv], [&in_key, &in_iv])?;
        let mut wrap = |mut key: Vec<u8>| layer.sending.wrap(&mut key, 0).map(|()| Some(key.into()));
        let (in_key, out_key, in_iv, out_iv) = (wrap(in_key)?, wrap(out_key)?, Some(in_iv.into()), Some(out_iv.into()));
        send(stream, &step(proof, Some(transfer_sasl::Cipher { suite: AES_CTR, in_key, in_iv, out_key, out_iv })))
            .await?;
        Ok((Accepted { layer: Some(aes), ..accepted }, Framing::None))
    }

    async fn accept_key(
        &self,
        challenge: &Challenge,
        response: &Response,
    ) -> Result<(Accepted, Option<Cipher>), CallError> {
        let expected = self.secret().expected_encryption_key(&response.user, self.shared.env.wall_millis());
        let (obtained_with, key) = expected.map_err(|Denied(cause)| RemoteError::new(UNKNOWN_KEY, cause))?;
        let (last_token, Agreement { layer, cipher, .. }) = challenge.verify(response, &key)?;
        Ok((Accepted { caller: self.admit_to_blocks(obtained_with, None).await?, last_token, layer }, cipher))
    }
}
