//! Who is at the other end of a connection: the holder of a certificate, or of a Kerberos ticket. Anybody else is told
//! what is lacking, in the protocol that they speak, and no more of their request is kept than its method's name.

use std::io;

use howdah_protocol::hdfs::exception::STANDBY;
use howdah_runtime::security::{Caller, Denied, Guard, Opened};
use howdah_runtime::wire::CallError;
use howdah_runtime::{Env, Reader, Stream};
use tokio::io::AsyncReadExt;

use super::decoding::Fault;
use super::failure::Failure;
use super::sasl::{self, Frames};
use super::transport::envelope_of;

pub struct Admitted {
    pub stream: Stream,
    pub caller: Caller,
    /// After SASL.
    pub frames: Option<Frames>,
}

/// `None` once the client has been refused.
pub async fn admit(env: &Env, guard: &Guard, stream: Stream) -> io::Result<Option<Admitted>> {
    let Opened { mut stream, is_tls, certified } = guard.in_time(guard.open(stream)).await?;
    let (peer, mut head) = (stream.peer, Vec::new());
    let identifying = async {
        if let Some(certified) = certified {
            return Ok((guard.admit_certified(certified).await?, None));
        }
        head.push(stream.reader.read_u8().await?);
        if head != [sasl::START] || guard.principal().is_none() {
            return Err(lack(guard).into());
        }
        let accepted = sasl::accept(guard, &mut stream, is_tls).await?;
        Ok((accepted.caller, Some(Frames::new(accepted.layer))))
    };
    let (cause, is_passing) = match guard.handshake(peer, identifying).await {
        Ok((caller, frames)) => return Ok(Some(Admitted { stream, caller, frames })),
        Err(CallError::Remote(error)) => (error.message.clone(), error.is(STANDBY)),
        Err(CallError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => (error.to_string(), false),
        Err(CallError::Io(error)) => return Err(error),
    };
    let last_words = guard.in_time(refusal(&mut stream.reader, head, cause, is_passing)).await?;
    stream.part_with(env, &last_words).await;
    Ok(None)
}

fn lack(guard: &Guard) -> Denied {
    let ticket = if guard.principal().is_some() { "a Kerberos ticket by Thrift's SASL transport, or " } else { "" };
    Denied(format!(
        "this port needs {ticket}TLS with a client certificate: `howdah admin credentials USER --out DIR` makes \
         DIR/client.pem, and DIR/ca.pem to trust"
    ))
}

/// `head` is what has been read already. A reply has to name the call that it answers.
async fn refusal(reader: &mut Reader, mut head: Vec<u8>, cause: String, is_passing: bool) -> io::Result<Vec<u8>> {
    while head != [sasl::START] {
        match envelope_of(&head) {
            Ok(envelope) if is_passing => return Ok(Failure::Busy(cause).encode(envelope)),
            Ok(envelope) => return Ok(Failure::Denied(cause).encode(envelope)),
            Err(Fault::Short(_)) => head.push(reader.read_u8().await?),
            Err(Fault::Malformed(_)) => {
                return Ok(format!("HTTP/1.0 403 Forbidden\r\nContent-Type: text/plain\r\n\r\n{cause}\n").into());
            }
        }
    }
    Ok(sasl::refusal(&cause))
}
