//! The limit for a server: it answers the same bytes over the same sockets, and does nothing else.
//!
//! It stands before a real server. The first time that it is asked for something it passes the call on, and it
//! remembers the answer. So it suits only works that change nothing, and only their second run counts.
#![expect(clippy::disallowed_methods, reason = "it is to cost what the sockets do, without Howdah's runtime")]

use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error;
use std::net::SocketAddr;
use std::rc::Rc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use clap::{Parser, ValueEnum};
use howdah_protocol::hbase::rpc::{RequestHeader, ResponseHeader};
use howdah_protocol::ipc::{CallHeader, MethodHeader, ReplyHeader};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
/// Whole replies, by the method and arguments of their calls.
type Answers = Rc<RefCell<HashMap<Bytes, Bytes>>>;

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Parser)]
struct Flags {
    protocol: Protocol,
    listen: SocketAddr,
    upstream: SocketAddr,
}

#[derive(Clone, Copy, ValueEnum)]
enum Protocol {
    Hdfs,
    Hbase,
}

struct Lookup {
    id: u32,
    client: Option<Bytes>,
    question: Bytes,
}

impl Protocol {
    fn preamble_bytes(self) -> usize {
        match self {
            Self::Hdfs => 7,
            Self::Hbase => 6,
        }
    }

    /// The call in this frame, if it only reads.
    fn lookup(self, mut frame: Bytes) -> Option<Lookup> {
        match self {
            Self::Hdfs => {
                let header = CallHeader::decode_length_delimited(&mut frame).ok()?;
                let method = MethodHeader::decode_length_delimited(frame.clone()).ok()?.method;
                let (id, client) = (header.call_id.cast_unsigned(), Some(header.client_id));
                let only_reads = matches!(&method[..], b"getFileInfo" | b"getBlockLocations" | b"getListing");
                only_reads.then_some(Lookup { id, client, question: frame })
            }
            Self::Hbase => {
                let header = RequestHeader::decode_length_delimited(&mut frame).ok()?;
                let only_reads = matches!(header.method(), b"Get" | b"Scan");
                let is_for_meta = frame.windows(10).take(16).any(|name| name == b"hbase:meta");
                (only_reads && !is_for_meta).then_some(Lookup { id: header.call_id, client: None, question: frame })
            }
        }
    }

    fn id_of_reply(self, frame: Bytes) -> Outcome<u32> {
        Ok(match self {
            Self::Hdfs => ReplyHeader::decode_length_delimited(frame)?.call_id,
            Self::Hbase => ResponseHeader::decode_length_delimited(frame)?.call_id,
        })
    }

    /// Puts the length and header of a remembered reply for a new call, and gives its body.
    fn readdress(self, mut reply: Bytes, Lookup { id, client, .. }: Lookup, out: &mut BytesMut) -> Outcome<Bytes> {
        let header = match self {
            Self::Hdfs => {
                let header = ReplyHeader::decode_length_delimited(&mut reply)?;
                ReplyHeader { call_id: id, client_id: client, ..header }.encode_length_delimited_to_vec()
            }
            Self::Hbase => {
                let header = ResponseHeader::decode_length_delimited(&mut reply)?;
                ResponseHeader { call_id: id, ..header }.encode_length_delimited_to_vec()
            }
        };
        out.put_u32((header.len() + reply.len()) as u32);
        out.put_slice(&header);
        Ok(reply)
    }
}

/// With its length.
fn take_frame(buffer: &mut BytesMut) -> Option<Bytes> {
    let length = 4 + u32::from_be_bytes(*buffer.first_chunk()?) as usize;
    (buffer.len() >= length).then(|| buffer.split_to(length).freeze())
}

async fn serve(flags: Flags, mut client: TcpStream, answers: Answers) -> Outcome {
    let (protocol, mut server) = (flags.protocol, TcpStream::connect(flags.upstream).await?);
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut preamble = vec![0; protocol.preamble_bytes()];
    client.read_exact(&mut preamble).await?;
    server.write_all(&preamble).await?;
    let (mut calls, mut replies, mut out) = (BytesMut::new(), BytesMut::new(), BytesMut::new());
    let mut passed_on = HashMap::new();
    loop {
        calls.reserve(BUFFER_BYTES);
        replies.reserve(BUFFER_BYTES);
        let read = tokio::select! {
            read = client.read_buf(&mut calls) => read?,
            read = server.read_buf(&mut replies) => read?,
        };
        if read == 0 {
            return Ok(());
        }
        while let Some(frame) = take_frame(&mut calls) {
            let lookup = protocol.lookup(frame.slice(4..));
            let known = lookup.as_ref().and_then(|lookup| answers.borrow().get(&lookup.question).cloned());
            match (lookup, known) {
                (Some(lookup), Some(reply)) => match protocol.readdress(reply, lookup, &mut out)? {
                    body if body.len() < BUFFER_BYTES => out.put(body),
                    body => client.write_all_buf(&mut out.split().chain(body)).await?,
                },
                (lookup, _) => {
                    passed_on.extend(lookup.map(|lookup| (lookup.id, Bytes::copy_from_slice(&lookup.question))));
                    server.write_all(&frame).await?;
                }
            }
        }
        while let Some(frame) = take_frame(&mut replies) {
            if let Some(question) = passed_on.remove(&protocol.id_of_reply(frame.slice(4..))?) {
                answers.borrow_mut().insert(question, Bytes::copy_from_slice(&frame[4..]));
            }
            out.put(frame);
        }
        client.write_all_buf(&mut out).await?;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let (flags, answers) = (Flags::parse(), Answers::default());
    let listener = TcpListener::bind(flags.listen).await?;
    println!("listening");
    let accepting = async {
        loop {
            tokio::task::spawn_local(serve(flags, listener.accept().await?.0, answers.clone()));
        }
    };
    tokio::task::LocalSet::new().run_until(accepting).await
}
