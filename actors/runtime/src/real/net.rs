//! TCP.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;

use futures::future::BoxFuture;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::net::{TcpListener, TcpStream};

use crate::env::net::{Accepted, Acceptor, SocketWriter};
use crate::{Listener, Stream};

const BACKLOG: i32 = 4096;

/// Joins an event loop at its first accept, so that it can be bound from any thread.
struct TcpAcceptor {
    bound: Option<std::net::TcpListener>,
    registered: Option<TcpListener>,
}

impl Drop for TcpAcceptor {
    /// Closing is not enough to free the port: a child process that is being started holds a copy of the descriptor.
    fn drop(&mut self) {
        let socket = self.bound.as_ref().map(AsFd::as_fd).or(self.registered.as_ref().map(AsFd::as_fd));
        let _ = socket.map(|socket| rustix::net::shutdown(socket, rustix::net::Shutdown::Both));
    }
}

pub fn listen(address: SocketAddr) -> io::Result<Listener> {
    let socket = std::net::TcpListener::bind(address)?;
    rustix::net::listen(&socket, BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(Listener::new(socket.local_addr()?, TcpAcceptor { bound: Some(socket), registered: None }))
}

impl Acceptor for TcpAcceptor {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<Accepted>> {
        Box::pin(async {
            if let Some(socket) = self.bound.take() {
                self.registered = Some(TcpListener::from_std(socket)?);
            }
            let listener = self.registered.as_ref().ok_or(io::ErrorKind::NotConnected)?;
            let socket = listener.accept().await?.0.into_std()?;
            Ok(Box::new(move || into_stream(TcpStream::from_std(socket)?)) as Accepted)
        })
    }
}

pub async fn connect(address: String) -> io::Result<Stream> {
    into_stream(TcpStream::connect(address).await?)
}

fn into_stream(socket: TcpStream) -> io::Result<Stream> {
    socket.set_nodelay(true)?;
    rustix::net::sockopt::set_socket_keepalive(&socket, true)?;
    let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let (local, peer) = (canonical(socket.local_addr()?), canonical(socket.peer_addr()?));
    let (reader, writer) = socket.into_split();
    Ok(Stream { reader: Box::new(reader), writer: Box::new(writer), local, peer })
}

impl SocketWriter for OwnedWriteHalf {
    #[cfg(target_os = "linux")]
    fn send_file<'a>(
        &'a mut self,
        mut header: &'a [u8],
        file: &'a crate::File,
        mut offset: u64,
        length: usize,
    ) -> BoxFuture<'a, io::Result<()>> {
        use rustix::net::SendFlags;
        use tokio::io::Interest;

        Box::pin(async move {
            let socket: &TcpStream = (*self).as_ref();
            let source = file.descriptor().ok_or(io::ErrorKind::Unsupported)?;
            // MORE keeps the header from leaving in a segment of its own.
            let flags = SendFlags::NOSIGNAL | if length > 0 { SendFlags::MORE } else { SendFlags::empty() };
            while !header.is_empty() {
                let sent =
                    socket.async_io(Interest::WRITABLE, || Ok(rustix::net::send(socket, header, flags)?)).await?;
                header = &header[sent..];
            }
            let end = offset + length as u64;
            while offset < end {
                let left = (end - offset) as usize;
                let send = || Ok(rustix::fs::sendfile(socket, source, Some(&mut offset), left)?);
                if socket.async_io(Interest::WRITABLE, send).await? == 0 {
                    return Err(io::Error::new(
                        io::ErrorKind::UnexpectedEof,
                        "the file is shorter than the range to send",
                    ));
                }
            }
            Ok(())
        })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_listener_frees_its_port_while_a_copy_of_its_descriptor_lives() {
        let socket = std::net::TcpListener::bind("127.0.0.79:0").unwrap();
        let (address, _copy) = (socket.local_addr().unwrap(), socket.try_clone().unwrap());
        drop(TcpAcceptor { bound: Some(socket), registered: None });
        assert_eq!(listen(address).unwrap().address(), address);
    }
}
