//! HBase RPC, with uncompressed KeyValueCodec cell blocks.

mod client;
mod greeting;
mod sasl;
mod server;
#[cfg(test)]
mod tests;

use std::io;

use bytes::Bytes;
use howdah_protocol::hbase::Body;
use howdah_protocol::hbase::rpc::CellBlock;
use prost::Message;

pub use client::Client;
pub use server::Router;

use crate::wire::{Frame, decode_limited};

const NO_AUTHENTICATION: &str = "this cluster has no authentication, and the client has credentials for one that has";

/// A frame of the header that `header` makes around the size of the cell block, and then `body`.
fn encode_frame<H: Message>(body: &impl Body, header: impl FnOnce(Option<CellBlock>) -> H) -> Frame {
    let (message, cells) = body.parts();
    let block = (!cells.is_empty()).then_some(CellBlock { length: cells.len() as u32 });
    Frame::default().message(&header(block)).message(message).tail(cells)
}

/// Reads what follows a header.
fn decode_body<B: Body>(mut rest: Bytes, block: Option<CellBlock>, codec: bool) -> io::Result<B> {
    let message = decode_limited(&mut rest)?;
    let stated = block.map_or(0, |block| block.length as usize);
    if stated != rest.len() {
        let cause = format!("the header states a cell block of {stated} bytes, but {} follow", rest.len());
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(B::from_parts(message, rest, codec))
}
