//! What is refused, and where blocks still go, when disks are full. Reads, deletions and the closing of files go on.

use std::any::Any;
use std::collections::BTreeMap;

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{DISK_OUT_OF_SPACE, RETRIABLE};
use howdah_protocol::hdfs::*;
use howdah_protocol::status::{GetRoom, Room};

use super::{Caller, Namesystem, Result};
use crate::datanodes::{Node, StorageKey, Usage, Wanted};
use crate::journal::JournalRoom;

const NAMENODE_IS_FULL: &str = "the NameNode's disk is full";
const DATANODES_ARE_FULL: &str = "the disks of all DataNodes are full";
const USUAL_REPLICAS: u64 = 3;

fn advise(cause: &str) -> String {
    format!("No space left: {cause}. Delete files, drop tables or free space there, and writes resume by themselves.")
}

fn no_space(cause: &str) -> RemoteError {
    RemoteError::new(DISK_OUT_OF_SPACE, advise(cause))
}

/// The claim of a change that adds to the namespace. `None` for one that removes, or finishes what was begun.
fn addition(request: &dyn Any) -> Option<Claim> {
    macro_rules! is_any_of {
        ($($request:ty),+) => { $(request.is::<$request>())||+ };
    }
    if let Some(mkdirs) = request.downcast_ref::<Mkdirs>() {
        // With the trash on, `rm` begins so.
        return Some(if mkdirs.path.contains("/.Trash/") { Claim::Upkeep } else { mkdirs.claim() });
    }
    let is_ordinary = is_any_of!(
        Append,
        Concat,
        CreateSnapshot,
        SetXattr,
        SetAcl,
        ModifyAclEntries,
        SetPermission,
        SetOwner,
        SetTimes
    );
    request.downcast_ref().map(Create::claim).or(is_ordinary.then_some(Claim::Ordinary))
}

impl Namesystem {
    pub fn get_room(&self, caller: &Caller<'_>, _: &GetRoom) -> Result<Room> {
        let remaining = self.remaining(caller);
        let cause = match self.journal_room.get() {
            JournalRoom::Ample => (remaining == Some(0)).then_some(DATANODES_ARE_FULL),
            _ => Some(NAMENODE_IS_FULL),
        };
        Ok(Room { remaining, shortage: cause.map(advise) })
    }

    /// Refuses a change for which there is no room.
    pub fn check_disk_room(&self, caller: &Caller<'_>, request: &dyn Any) -> Result<()> {
        match (self.journal_room.get(), addition(request)) {
            (JournalRoom::Short | JournalRoom::Last, Some(Claim::Ordinary)) => return Err(no_space(NAMENODE_IS_FULL)),
            // The tables' servers wait this out, as they do a NameNode that is starting.
            (JournalRoom::Last, Some(_)) => return Err(RemoteError::new(RETRIABLE, advise(NAMENODE_IS_FULL))),
            _ => {}
        }
        let needs_nodes = request.is::<Append>() || request.is::<GetAdditionalDatanode>();
        if needs_nodes && self.remaining(caller) == Some(0) {
            return Err(no_space(DATANODES_ARE_FULL));
        }
        // A DataNode's ack cannot name a cause. So a writer hears it here, once it is down to one node that is full. Until
        // then it may be the tables' log, for which the other nodes still have some of their reserve.
        let is_full = |node: &Node| !node.storages.is_empty() && self.datanodes.usage(node).remaining == 0;
        if let Some([only]) = request.downcast_ref::<UpdatePipeline>().map(|update| &update.nodes[..])
            && self.datanodes.live(&only.uuid, caller.now).is_some_and(is_full)
        {
            return Err(no_space(&format!("the disk of the DataNode {} is full", only.link_name())));
        }
        Ok(())
    }

    /// A disk with less room than a whole block may stop the writer half-way, which costs Java its stream unless a spare
    /// node is at hand. Most files are small, though. So such disks are used when there are no others, and full ones
    /// when there are no others and the writer has a claim on their reserve.
    pub(super) fn place_block(
        &mut self,
        caller: &Caller<'_>,
        mut wanted: Wanted<'_>,
        request: &AddBlock,
    ) -> Result<Vec<StorageKey>> {
        let needed = usize::from(self.config.min_replication);
        // Howdah's own writer carries on without a node that fills, so it loses nothing by trying one.
        let steps: &[_] = match request.claim() {
            Claim::Ordinary => &[(wanted.bytes, needed), (1, needed)],
            _ => &[(wanted.bytes, wanted.replicas.max(needed)), (1, needed), (0, needed)],
        };
        let mut found = 0;
        for &(bytes, enough) in steps {
            wanted.bytes = bytes;
            let storages = self.datanodes.place(&wanted, caller.now, &mut self.random);
            if storages.len() >= enough {
                return Ok(self.without_overdue(caller, storages, |storage| Some(self.datanodes.node_of(*storage))));
            }
            found = storages.len();
        }
        let passed_over = self.datanodes.objections(&wanted, caller.now);
        let cause = if passed_over.is_empty() { "no more have registered".into() } else { passed_over.join("; ") };
        let cause = format!("a block of {} needs {needed} DataNode(s), and {found} can take it: {cause}", request.path);
        // Whoever has a claim was not stopped by that.
        let is_full = request.claim() == Claim::Ordinary && self.remaining(caller) == Some(0);
        Err(if is_full { no_space(&cause) } else { RemoteError::io(cause) })
    }

    /// About how many bytes of files still fit. `None` if no DataNode that is heard from has said.
    fn remaining(&self, caller: &Caller<'_>) -> Option<u64> {
        let has_said = |node: &&Node| !node.storages.is_empty() && !self.datanodes.is_stale(node, caller.now);
        let (mut disks, mut with_room) = (BTreeMap::new(), 0);
        for node in self.datanodes.in_service(caller.now).filter(has_said) {
            let Usage { capacity, remaining, .. } = self.datanodes.usage(node);
            // Nodes of one size on one machine are taken to share a disk, as under `up`, and so to offer the same space.
            let offer = disks.entry((&node.id.ip, capacity)).or_insert(0);
            *offer = remaining.max(*offer);
            with_room += u64::from(remaining > 0);
        }
        disks.into_values().reduce(u64::saturating_add).map(|sum| sum.div_ceil(with_room.clamp(1, USUAL_REPLICAS)))
    }
}
