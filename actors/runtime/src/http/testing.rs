//! A client for tests, which sends exactly what it is told to.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::{Env, Reader, Writer};

pub struct Client {
    reader: BufReader<Reader>,
    writer: Writer,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

impl Client {
    pub async fn connect(env: &Env, address: SocketAddr) -> io::Result<Self> {
        let stream = env.connect(address).await?;
        Ok(Self { reader: BufReader::new(stream.reader), writer: stream.writer })
    }

    /// `line` is like `GET /path`, and each of `headers` like `Accept: text/plain`.
    pub async fn request(&mut self, line: &str, headers: &[&str], body: &[u8]) -> io::Result<Reply> {
        let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
        self.send(format!("{line} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n", body.len())).await?;
        self.send(body).await?;
        self.reply().await
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.writer.write_all(bytes.as_ref()).await
    }

    pub async fn reply(&mut self) -> io::Result<Reply> {
        let status = self.line().await?.split(' ').nth(1).unwrap_or_default().parse().map_err(io::Error::other)?;
        let mut reply = Reply { status, headers: BTreeMap::new(), body: Vec::new() };
        while let Some((name, value)) = self.line().await?.split_once(": ") {
            reply.headers.insert(name.to_ascii_lowercase(), value.to_owned());
        }
        if let Some(length) = reply.headers.get("content-length") {
            reply.body = self.bytes(length.parse().map_err(io::Error::other)?).await?;
        } else if reply.headers.contains_key("transfer-encoding") {
            loop {
                let length = usize::from_str_radix(&self.line().await?, 16).map_err(io::Error::other)?;
                reply.body.extend(self.bytes(length).await?);
                self.line().await?;
                if length == 0 {
                    break;
                }
            }
        }
        Ok(reply)
    }

    async fn bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.reader.read_exact(&mut bytes).await?;
        Ok(bytes)
    }

    async fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.reader.read_line(&mut line).await?;
        line.strip_suffix("\r\n").map(String::from).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}
