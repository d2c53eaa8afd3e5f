//! Which connections must not be closed to make room for others. Hadoop's client notices a closed connection only by
//! the failure of its next call, and a writer does not try that call again.

use std::any::Any;
use std::time::Duration;

use howdah_protocol::hdfs::{self, AddBlock, Append, Create, RenewLease, exception};
use howdah_protocol::{RemoteError, Rpc};

use crate::{ConnectionSlot, WriterPriority};

/// A writer renews its lease twice in this time, and a DataNode calls more often still.
const PINNED_FOR: Duration = Duration::from_secs(60);

/// Pins the connection of a writer or a server. Refuses to open a file when no descriptors are left for its blocks.
pub fn pin_if_writer<R: Rpc + Any>(request: &R) -> Result<(), RemoteError> {
    let request: &dyn Any = request;
    let opener = (request.downcast_ref().map(|create: &Create| &create.client))
        .or(request.downcast_ref().map(|append: &Append| &append.client));
    if opener.is_some_and(|client| !client.starts_with(WriterPriority::SERVER_CLIENT)) {
        let room = ConnectionSlot::current().has_room_for(WriterPriority::NewFile);
        room.map_err(|shortage| RemoteError::new(exception::IO, shortage.to_string()))?;
    }
    let is_server =
        [hdfs::DATANODE_PROTOCOL, hdfs::INTER_DATANODE_PROTOCOL, hdfs::NAMENODE_PROTOCOL].contains(&R::SERVICE);
    if is_server || opener.is_some() || request.is::<AddBlock>() || request.is::<RenewLease>() {
        ConnectionSlot::current().pin_for(PINNED_FOR);
    }
    Ok(())
}
