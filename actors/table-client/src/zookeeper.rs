//! Asks ZooKeeper where HBase is, for those who know nothing but a quorum.

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use howdah_protocol::hbase::zookeeper::MAX_PACKET_BYTES;
use howdah_protocol::hbase::{ClusterIdZnode, PROTOBUF_MAGIC, ServerZnode};
use howdah_runtime::{Env, Stream};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::connection::{address_of, join_address};

const TIMEOUT: Duration = Duration::from_secs(5);
const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const CLOSE: i32 = -11;

/// Servers are named by `host:port`.
pub struct Found {
    pub cluster_id: String,
    /// The Master and the server of `hbase:meta`, or whichever of them is up.
    pub registries: Vec<String>,
    pub regionservers: Vec<String>,
}

pub async fn look_up(env: &Env, quorum: &[String], parent: &str) -> Result<Found, String> {
    let mut causes = Vec::new();
    for member in quorum {
        match env.timeout(TIMEOUT, ask(env, member, parent)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(found) if found.registries.is_empty() => {
                return Err(format!("ZooKeeper at {member} has no HBase under {parent}"));
            }
            Ok(found) => return Ok(found),
            Err(error) => causes.push(format!("{member}: {error}")),
        }
    }
    Err(format!("no ZooKeeper answers: {}", causes.join("; ")))
}

async fn ask(env: &Env, member: &str, parent: &str) -> io::Result<Found> {
    let mut stream = env.connect(member).await?;
    // A new session: no version, last transaction or id, a timeout, and a password of zeros.
    let timeout = (TIMEOUT.as_millis() as i32).to_be_bytes();
    exchange(&mut stream, &[&[0; 12][..], &timeout, &[0; 8], &16_i32.to_be_bytes(), &[0; 16]].concat()).await?;
    let mut replies = Vec::new();
    for (xid, leaf) in (1..).zip(["hbaseid", "master", "meta-region-server", "rs"]) {
        let (path, mut request) = (format!("{}/{leaf}", parent.trim_end_matches('/')), Vec::new());
        let opcode = if leaf == "rs" { GET_CHILDREN } else { GET_DATA };
        [xid, opcode, path.len() as i32].into_iter().for_each(|number| request.put_i32(number));
        request.extend(path.bytes().chain([u8::from(false)]));
        // After its header a reply has nothing, unless the node exists.
        let reply = exchange(&mut stream, &request).await?;
        replies.push(reply.slice(reply.len().min(16)..));
    }
    // The session would end by itself too.
    let _ = exchange(&mut stream, &[5, CLOSE].map(i32::to_be_bytes).concat()).await;
    let registries = replies[1..3].iter().filter_map(message_in::<ServerZnode>).map(|it| address_of(&it.server));
    let mut listing = replies[3].slice(replies[3].len().min(4)..);
    let regionservers = std::iter::from_fn(|| take_buffer(&mut listing)).filter_map(|child| {
        let mut parts = str::from_utf8(&child).ok()?.split(',');
        Some(join_address(parts.next()?, parts.next()?))
    });
    Ok(Found {
        cluster_id: message_in::<ClusterIdZnode>(&replies[0]).unwrap_or_default().cluster_id,
        registries: registries.collect(),
        regionservers: regionservers.collect(),
    })
}

async fn exchange(stream: &mut Stream, request: &[u8]) -> io::Result<Bytes> {
    stream.writer.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
    let length = stream.reader.read_u32().await? as usize;
    if length > MAX_PACKET_BYTES {
        return Err(io::Error::other("it does not speak ZooKeeper's protocol"));
    }
    let mut reply = vec![0; length];
    stream.reader.read_exact(&mut reply).await?;
    Ok(reply.into())
}

/// A node's data is 0xFF, its writer, `PBUF` and the message.
fn message_in<M: Message + Default>(reply: &Bytes) -> Option<M> {
    let mut data = take_buffer(&mut reply.clone())?;
    let (_magic, _writer) = (data.try_get_u8().ok()?, take_buffer(&mut data)?);
    M::decode(data.strip_prefix(PROTOBUF_MAGIC)?).ok()
}

fn take_buffer(bytes: &mut Bytes) -> Option<Bytes> {
    let length = bytes.try_get_u32().ok()? as usize;
    (length <= bytes.len()).then(|| bytes.split_to(length))
}
