//! The way to the calls that only operators make. None of it is stable API.

use std::time::Duration;

use howdah_protocol::Rpc;
use howdah_protocol::hdfs::DatanodeId;
use howdah_protocol::status::{GetRoom, Room};
use howdah_runtime::ipc;
use prost::Message;

use crate::error::Result;
use crate::{DfsClient, Error, ErrorKind, FileSystem};

/// These calls only give an order, so a node that takes longer is stuck.
const DATANODE_TIMEOUT: Duration = Duration::from_secs(10);

impl FileSystem {
    #[doc(hidden)]
    pub fn client(&self) -> &DfsClient {
        &self.client
    }

    /// Unlike `stats`, it takes no longer for more blocks. Only Howdah's NameNode serves it.
    #[doc(hidden)]
    pub async fn room(&self) -> Result<Room> {
        self.client.call(GetRoom {}).await
    }
}

impl DfsClient {
    /// Calls a DataNode once, on a connection of its own.
    pub async fn call_datanode<R>(&self, node: &DatanodeId, request: R) -> Result<R::Reply>
    where
        R: Rpc<Reply: Message + Default> + Message,
    {
        let address = node.ipc_address().map_err(|error| Error::new(ErrorKind::Other, error.to_string()))?;
        let client = ipc::Client::new(self.env(), address, R::SERVICE, &self.config().user);
        client.with_timeout(DATANODE_TIMEOUT).call(request).await.map_err(Error::of_call)
    }
}
