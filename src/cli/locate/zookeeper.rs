//! Asks ZooKeeper where HBase is, for site files that name nothing but a quorum.

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use howdah_protocol::hbase::ServerZnode;
use howdah_protocol::hbase::zookeeper::MAX_PACKET_BYTES;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const TIMEOUT: Duration = Duration::from_secs(5);
const GET_DATA: i32 = 4;
const CLOSE: i32 = -11;

/// The Master and the server of `hbase:meta`, or whichever of them is up, with a comma between.
pub async fn find_servers(quorum: &[String], parent: &str) -> Result<String, String> {
    let mut causes = Vec::new();
    for member in quorum {
        let answer = tokio::time::timeout(TIMEOUT, ask(member, parent)).await;
        match answer.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(servers) if servers.is_empty() => {
                return Err(format!("ZooKeeper at {member} has no HBase under {parent}"));
            }
            Ok(servers) => return Ok(servers.join(",")),
            Err(error) => causes.push(format!("{member}: {error}")),
        }
    }
    Err(format!("no ZooKeeper of the settings answers: {}", causes.join("; ")))
}

async fn ask(member: &str, parent: &str) -> io::Result<Vec<String>> {
    let mut stream = TcpStream::connect(member).await?;
    // A new session: no version, last transaction or id, a timeout, and a password of zeros.
    let timeout = (TIMEOUT.as_millis() as i32).to_be_bytes();
    exchange(&mut stream, &[&[0; 12][..], &timeout, &[0; 8], &16_i32.to_be_bytes(), &[0; 16]].concat()).await?;
    let mut servers = Vec::new();
    for (xid, leaf) in (1..).zip(["master", "meta-region-server"]) {
        let (path, mut request) = (format!("{}/{leaf}", parent.trim_end_matches('/')), Vec::new());
        [xid, GET_DATA, path.len() as i32].into_iter().for_each(|number| request.put_i32(number));
        request.extend(path.bytes().chain([u8::from(false)]));
        servers.extend(server_in(exchange(&mut stream, &request).await?));
    }
    // The session would end by itself too.
    let _ = exchange(&mut stream, &[3, CLOSE].map(i32::to_be_bytes).concat()).await;
    Ok(servers)
}

async fn exchange(stream: &mut TcpStream, request: &[u8]) -> io::Result<Bytes> {
    stream.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
    let length = stream.read_u32().await? as usize;
    if length > MAX_PACKET_BYTES {
        return Err(io::Error::other("it does not speak ZooKeeper's protocol"));
    }
    let mut reply = vec![0; length];
    stream.read_exact(&mut reply).await?;
    Ok(reply.into())
}

/// A reply has a header, and then the node's data unless there is none: 0xFF, its writer, `PBUF` and the message.
fn server_in(mut reply: Bytes) -> Option<String> {
    let buffer = |bytes: &mut Bytes| {
        let length = bytes.try_get_u32().ok()? as usize;
        (length <= bytes.len()).then(|| bytes.split_to(length))
    };
    let (_xid, _zxid, _status) = (reply.try_get_i32().ok()?, reply.try_get_i64().ok()?, reply.try_get_i32().ok()?);
    let mut data = buffer(&mut reply)?;
    let (_magic, _writer) = (data.try_get_u8().ok()?, buffer(&mut data)?);
    let server = ServerZnode::decode(data.strip_prefix(b"PBUF")?).ok()?.server;
    let is_ipv6 = server.host.contains(':') && !server.host.starts_with('[');
    Some(if is_ipv6 {
        format!("[{}]:{}", server.host, server.port)
    } else {
        format!("{}:{}", server.host, server.port)
    })
}
