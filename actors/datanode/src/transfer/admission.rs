//! Keeps a writer's connection when descriptors run short, and refuses the writers that they would not suffice for.

use std::collections::VecDeque;
use std::time::Duration;

use howdah_protocol::hdfs::WriteBlock;
use howdah_protocol::hdfs::write_block::Stage;
use howdah_runtime::{ConnectionSlot, NoDescriptors, WriterPriority};
use parking_lot::Mutex;

/// A write has its socket, a replica's two files, and perhaps a socket to the next node.
pub const MOST_DESCRIPTORS: usize = 4;
const REMEMBERED_WRITERS: usize = 1024;

/// The clients whose blocks ended last. A block does not name its file, so their next ones count as going on with one.
#[derive(Default)]
pub struct RecentWriters(Mutex<VecDeque<String>>);

impl RecentWriters {
    pub fn note(&self, client: String) {
        let mut recent = self.0.lock();
        recent.truncate(REMEMBERED_WRITERS - 1);
        recent.push_front(client);
    }

    /// Pins the connection whose task this is, so that it is never evicted, or refuses the writer.
    pub fn admit(&self, request: &WriteBlock) -> Result<(), NoDescriptors> {
        let (slot, client) = (ConnectionSlot::current(), &request.header.client);
        let priority = if client.is_empty() || client.starts_with(WriterPriority::SERVER_CLIENT) {
            WriterPriority::Server
        } else if request.stage != Stage::Create as i32 || self.0.lock().contains(client) {
            WriterPriority::Returning
        } else {
            WriterPriority::NewBlock
        };
        slot.has_room_for(priority)?;
        slot.pin_for(Duration::MAX);
        slot.needs_only(MOST_DESCRIPTORS - usize::from(request.targets.is_empty()));
        Ok(())
    }
}
