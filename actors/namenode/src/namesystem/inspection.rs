//! The lists that an operator asks for: files that are open, and files that have lost a block.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::corrupt_file_blocks::{Holders, Page};
use howdah_protocol::hdfs::exception::ILLEGAL_ARGUMENT;
use howdah_protocol::hdfs::list_open_files::Selection;
use howdah_protocol::hdfs::{
    CorruptFileBlocks, ListCorruptFileBlocks, ListOpenFiles, OpenFiles, RECOVERY_HOLDER, open_files,
};

use super::{Caller, Namesystem, Result};
use crate::block_manager::SLICE;
use crate::namespace::{Slot, Writer};

impl Namesystem {
    pub fn list_open_files(&self, caller: &Caller<'_>, request: &ListOpenFiles) -> Result<OpenFiles> {
        self.check_superuser(caller)?;
        let wants = |selection| request.selections().any(|asked| asked == selection);
        if !wants(Selection::All) && !wants(Selection::BlockingDecommission) {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, "listOpenFiles names no kind of open file"));
        }
        let top = self.walk(caller, request.path.as_deref().unwrap_or("/"))?.found();
        let tree = &self.namespace.tree;
        let mut selected = (self.namespace.writers.after(request.after))
            .filter_map(|(id, writer)| Some((tree.find(id)?, writer)))
            .filter(|(file, _)| self.is_below(*file, top) && (wants(Selection::All) || self.holds_up_a_node(*file)));
        let describe = |(file, writer): (Slot, &Writer)| {
            let client = match writer {
                Writer::Client(client) => Some(client),
                Writer::Recovery => None,
            };
            open_files::File {
                id: tree[file].id,
                path: tree.path(file),
                client: client.map_or(RECOVERY_HOLDER, |client| client).into(),
                machine: client.and_then(|it| self.machines.get(it)).map(ToString::to_string).unwrap_or_default(),
                has_lapsed: Some(client.is_some_and(|client| self.lapsed.contains(client))),
            }
        };
        let files = selected.by_ref().take(self.config.listing_limit).map(describe).collect();
        Ok(OpenFiles { files, has_more: selected.next().is_some(), selections: request.selections.clone() })
    }

    /// Looks at one slice of the block map, from the slot in the cookie. Only past the map's end does the reply repeat
    /// the cookie.
    pub fn list_corrupt_file_blocks(
        &self,
        caller: &Caller<'_>,
        request: &ListCorruptFileBlocks,
    ) -> Result<CorruptFileBlocks> {
        self.check_superuser(caller)?;
        let bad_cookie = |_| RemoteError::new(ILLEGAL_ARGUMENT, format!("{:?} is no cookie", request.cookie()));
        let start: usize = request.cookie.as_deref().map_or(Ok(0), str::parse).map_err(bad_cookie)?;
        let (top, blocks) = (self.walk(caller, &request.path)?.found(), &self.namespace.blocks);
        let end = blocks.slot_limit().min(start.saturating_add(SLICE)).max(start);
        let view = self.view(caller);
        let is_lost = |block: &Slot| match self.namespace.is_settled(*block) {
            true if request.wants_all_troubled() => {
                self.block_manager.is_short(&view, *block)
                    || self.block_manager.corrupt_replicas(&view, *block).count() > 0
            }
            true => !self.block_manager.has_live_replica(&view, *block),
            false => self.block_manager.is_pipeline_lost(&view, *block),
        };
        // What only a snapshot has lies below no inode, so this goes by paths.
        let top = top.map(|top| format!("{}/", self.namespace.tree.path(top).trim_end_matches('/')));
        let is_below = |block: &Slot| {
            top.as_ref().is_some_and(|top| (self.namespace.path_of_block(*block) + "/").starts_with(top))
        };
        let lost = blocks.within(start..end).filter(is_lost).filter(is_below);
        let lost: Vec<_> = lost.take(self.config.listing_limit).collect();
        let next = lost.get(self.config.listing_limit - 1).map_or(end, |last| *last as usize + 1);
        let node = |storage| self.datanodes.describe(self.datanodes.node_of(storage), caller.context).id;
        let holders = lost.iter().filter(|_| request.wants_all_troubled()).map(|block| Holders {
            sound: self.block_manager.live_replicas(&view, *block).map(node).collect(),
            corrupt: self.block_manager.corrupt_replicas(&view, *block).map(node).collect(),
        });
        let holders = holders.collect();
        let (files, blocks) = lost.into_iter().map(|it| (self.namespace.path_of_block(it), blocks.get(it).id)).unzip();
        Ok(CorruptFileBlocks { page: Page { files, blocks, holders, cookie: next.to_string() } })
    }

    /// Nothing is below a path that does not exist.
    fn is_below(&self, file: Slot, top: Option<Slot>) -> bool {
        self.namespace.tree.lineage(file).any(|inode| Some(inode) == top)
    }

    /// Its last block is being written to a node that is leaving.
    fn holds_up_a_node(&self, file: Slot) -> bool {
        let Some(block) = self.namespace.last_block(file).filter(|block| !self.namespace.is_settled(*block)) else {
            return false;
        };
        let mut leaving = self.datanodes.all().iter().filter(|node| node.is_leaving());
        leaving.any(|node| self.block_manager.pipeline(block).iter().any(|member| member.is(node)))
    }
}
