//! What follows the header of a request or a response: a message, and perhaps a block of cells.

use bytes::Bytes;

/// A message, and the KeyValueCodec block that travels behind it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WithCells<M> {
    pub message: M,
    pub cells: Bytes,
    /// Whether the connection has a cell codec. If a request's has none, the reply must carry its cells inline.
    pub codec: bool,
}

impl<M> WithCells<M> {
    pub fn new(message: M, cells: Bytes) -> Self {
        Self { message, cells, codec: true }
    }
}

impl<M> From<M> for WithCells<M> {
    fn from(message: M) -> Self {
        Self::new(message, Bytes::new())
    }
}

/// A request or a reply that HBase RPC can carry.
pub trait Body: Send + 'static {
    type Message: prost::Message + Default;

    fn from_parts(message: Self::Message, cells: Bytes, codec: bool) -> Self;

    fn parts(&self) -> (&Self::Message, Bytes);
}

impl<M: prost::Message + Default + 'static> Body for M {
    type Message = M;

    fn from_parts(message: M, _: Bytes, _: bool) -> Self {
        message
    }

    fn parts(&self) -> (&M, Bytes) {
        (self, Bytes::new())
    }
}

impl<M: prost::Message + Default + 'static> Body for WithCells<M> {
    type Message = M;

    fn from_parts(message: M, cells: Bytes, codec: bool) -> Self {
        Self { message, cells, codec }
    }

    fn parts(&self) -> (&M, Bytes) {
        (&self.message, self.cells.clone())
    }
}
