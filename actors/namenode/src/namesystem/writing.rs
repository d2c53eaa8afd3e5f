//! A file's way from `create` to `complete`. Every call after `create` can be repeated safely.

use std::collections::BTreeSet;

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::exception::{FILE_ALREADY_EXISTS, LEASE_EXPIRED, NOT_REPLICATED_YET, UNSUPPORTED_OPERATION};
use howdah_protocol::hdfs::*;

use super::access::{WRITE, not_found};
use super::attributes::check_label;
use super::names::Modes;
use super::{Awaited, Caller, Namesystem, Outcome, Result};
use crate::block_manager::PipelineNode;
use crate::datanodes::{StorageKey, Wanted};
use crate::namespace::edit::{Edit, LastBlock, NewFile, Touch};
use crate::namespace::{Slot, Writer};

impl Namesystem {
    pub fn create(&mut self, caller: &Caller<'_>, request: &Create) -> Result<StatusReply> {
        self.check_create_options(request)?;
        let path = &request.path;
        let mut target = self.resolve_new(caller, path)?;
        // The checks come in Apache's order, which decides the class of a call that is wrong in two ways.
        self.check_way(caller, target)?;
        let exists = |what: &str| RemoteError::new(FILE_ALREADY_EXISTS, format!("{path} already exists{what}"));
        let overwrites = request.flags & create_flag::OVERWRITE != 0;
        match target.found() {
            Some(occupant) if self.namespace.tree[occupant].is_directory() => return Err(exists(" as a directory")),
            Some(occupant) if overwrites => self.check(caller, occupant, WRITE)?,
            Some(_) => {}
            None if request.flags & create_flag::CREATE == 0 => return Err(not_found(path)),
            None => target.check_parent(request.create_parent)?,
        }
        self.check_replication(path, request.replication)?;
        let plain_path;
        match target.found() {
            Some(occupant) if overwrites => {
                // The path may be one by id, which leads nowhere once its inode is gone.
                plain_path = self.namespace.tree.path(occupant);
                self.remove(caller, occupant);
                target = self.walk(caller, &plain_path)?;
            }
            Some(occupant) => {
                self.contest_lease(caller, occupant, &request.client)?;
                return Err(exists(""));
            }
            None => self.check_room(target)?,
        }
        let as_above = Permission { bits: self.namespace.tree.attributes(target.deepest).mode.into() };
        let (parent, name) = self.make_parents(caller, target, Modes::new(as_above, None));
        let new = NewFile {
            replication: request.replication,
            block_size: request.block_size,
            client: request.client.clone(),
        };
        let file = self.make(caller, parent, name, Modes::new(request.permission, request.unmasked), Some(new));
        self.renew(caller, &request.client);
        Ok(StatusReply { status: Some(self.status_for_writer(caller, file).into()) })
    }

    pub fn add_block(&mut self, caller: &Caller<'_>, request: &AddBlock) -> Result<Outcome<LocatedBlockReply>> {
        let file = self.held_file(caller, &request.path, request.file_id(), &request.client)?;
        let mut earlier = self.namespace.tree.blocks(file).iter().rev().copied();
        let (last, before_last) = (earlier.next(), earlier.next());
        let previous = request.previous.as_ref();
        if !self.names(previous, last) {
            // The reply to the same call was lost.
            let is_unused = |block: &Slot| {
                !self.namespace.blocks.get(*block).committed && self.namespace.blocks.get(*block).length == 0
            };
            return match last.filter(is_unused).filter(|_| self.names(previous, before_last)) {
                // A reply names only the nodes that are registered, and a restart may be what lost the first one.
                Some(block) => Ok(match self.pipeline_reply(caller, block) {
                    short if short.block.locations.len() <= 1 && self.expects_more_nodes(caller, file) => await_nodes(),
                    reply => Outcome::done(reply),
                }),
                None => Err(RemoteError::io(format!(
                    "cannot add a block to {}: the previous one given is not its last",
                    request.path
                ))),
            };
        }
        if self.namespace.tree.blocks(file).len() >= self.config.max_blocks_per_file {
            let limit = self.config.max_blocks_per_file;
            return Err(RemoteError::io(format!(
                "{} is at dfs.namenode.fs-limits.max-blocks-per-file, which is {limit}",
                request.path
            )));
        }
        if let Some(late) = before_last.filter(|block| !self.is_complete(caller, *block)) {
            let refusal = RemoteError::new(NOT_REPLICATED_YET, format!("Not replicated yet: {}", request.path));
            return Ok(Outcome {
                result: Err(refusal),
                awaited: Some(Awaited::Replica(self.namespace.blocks.get(late).id)),
            });
        }
        if let Some((block, previous)) = last.zip(previous) {
            self.commit_block(caller, block, previous)?;
        }
        self.check_growth(file, self.namespace.tree.attributes(file).block_size.into())?;
        let pipeline = match self.choose_pipeline(caller, file, request) {
            // Clients retry this class, and give up their stream on any other.
            Err(refusal)
                if caller.now < self.nodes_return_by
                    && !self.datanodes.has_enough(self.config.min_replication, caller.now) =>
            {
                let refusal = RemoteError::new(NOT_REPLICATED_YET, refusal.message);
                return Ok(Outcome { result: Err(refusal), awaited: Some(Awaited::Node) });
            }
            Ok(pipeline) if pipeline.len() == 1 && self.expects_more_nodes(caller, file) => return Ok(await_nodes()),
            chosen => chosen?,
        };
        let (id, generation) = (self.namespace.next_block_id(), self.namespace.next_generation());
        let nodes = self.datanodes.uuids(&pipeline);
        self.commit(Edit::AddBlock(LastBlock {
            file: self.namespace.tree[file].id,
            id,
            generation,
            nodes,
            ..LastBlock::default()
        }));
        self.open_blocks.note_addition(id, caller);
        let block = self.namespace.last_block(file).expect("it was just added");
        let (block_manager, view) = self.block_manager_mut(caller);
        block_manager.expect_replicas(&view, block, &pipeline, None);
        // The previous block's pipeline may have lost nodes, and the file may stay open for long.
        previous.into_iter().for_each(|previous| block_manager.review_soon(&view, previous.id));
        Ok(Outcome::done(self.pipeline_reply(caller, block)))
    }

    pub fn abandon_block(&mut self, caller: &Caller<'_>, request: &AbandonBlock) -> Result<Empty> {
        let file = self.held_file(caller, &request.path, request.file_id(), &request.client)?;
        let blocks = &self.namespace.blocks;
        if let Some(last) = self
            .namespace
            .last_block(file)
            .filter(|it| blocks.get(*it).id == request.block.id && !blocks.get(*it).committed)
        {
            if blocks.get(last).length > 0 && self.namespace.is_kept(last) {
                return Err(RemoteError::io(format!("cannot abandon {}: a snapshot has bytes of it", request.block)));
            }
            self.commit(Edit::DropBlock(self.namespace.tree[file].id));
        }
        Ok(Empty {})
    }

    pub fn complete(&mut self, caller: &Caller<'_>, request: &Complete) -> Result<Outcome<Verdict>> {
        let file = self.file_named(caller, &request.path, request.file_id())?;
        let (last, is_closed) = (self.namespace.last_block(file), self.writer_of(file).is_none());
        let names_last = self.names(request.last.as_ref(), last);
        if is_closed && names_last {
            return Ok(Outcome::done(true.into()));
        }
        self.check_holder(file, &request.client)?;
        if !names_last {
            return Err(RemoteError::io(format!(
                "cannot close {}: the last block given is not its last",
                request.path
            )));
        }
        if let Some((block, given)) = last.zip(request.last.as_ref()) {
            self.commit_block(caller, block, given)?;
        }
        if let Some(late) =
            self.namespace.tree.blocks(file).iter().rev().take(2).find(|block| !self.is_complete(caller, **block))
        {
            return Ok(Outcome {
                result: Ok(false.into()),
                awaited: Some(Awaited::Replica(self.namespace.blocks.get(*late).id)),
            });
        }
        self.close(caller.wall_millis, file);
        Ok(Outcome::done(true.into()))
    }

    /// The call names no block, so one that an `addBlock` has overtaken brings the length of the block before.
    pub fn fsync(&mut self, caller: &Caller<'_>, request: &Fsync) -> Result<Empty> {
        let file = self.held_file(caller, &request.path, request.file_id(), &request.client)?;
        let open = self.namespace.last_block(file).filter(|block| !self.namespace.blocks.get(*block).committed);
        if let Some((block, length)) = open.zip(u64::try_from(request.last_block_length()).ok())
            && length > self.namespace.blocks.get(block).length
            && !self.open_blocks.is_older_than(self.namespace.blocks.get(block).id, caller)
        {
            self.commit(Edit::UpdateBlock(LastBlock { length, ..self.as_edit(block) }));
        }
        Ok(Empty {})
    }

    /// Only issues a generation: some clients ask for one and never use it.
    pub fn update_block_for_pipeline(
        &mut self,
        caller: &Caller<'_>,
        request: &UpdateBlockForPipeline,
    ) -> Result<LocatedBlockReply> {
        self.held_block(caller, &request.block, &request.client)?;
        let block = PoolBlock { generation: self.issue_generation(), ..request.block.clone() };
        Ok(LocatedBlockReply {
            block: self.allowing(caller, Mode::Write, LocatedBlock { block, ..LocatedBlock::default() }),
        })
    }

    pub fn update_pipeline(&mut self, caller: &Caller<'_>, request: &UpdatePipeline) -> Result<Empty> {
        let block = self.held_block(caller, &request.old_block, &request.client)?;
        let (old, new) = (self.as_edit(block), &request.new_block);
        let was_issued = (old.generation..self.namespace.next_generation()).contains(&new.generation);
        if new.id != old.id || !was_issued || !self.may_have(block, new.length()) || request.nodes.is_empty() {
            return Err(RemoteError::io(format!(
                "{new} with {} bytes cannot follow {}",
                new.length(),
                request.old_block
            )));
        }
        if let Some(stranger) = request.nodes.iter().find(|node| self.datanodes.live(&node.uuid, caller.now).is_none())
        {
            return Err(RemoteError::io(format!("{} is not a live DataNode", stranger.link_name())));
        }
        if request.nodes.iter().map(|node| &node.uuid).collect::<BTreeSet<_>>().len() < request.nodes.len() {
            return Err(RemoteError::io(format!("the pipeline of {new} has a DataNode twice")));
        }
        let nodes = request.nodes.iter().map(|node| node.uuid.clone()).collect();
        self.commit(Edit::UpdateBlock(LastBlock { generation: new.generation, length: new.length(), nodes, ..old }));
        Ok(Empty {})
    }

    pub(super) fn close(&mut self, time: u64, file: Slot) {
        // First, since a deleted file may go as it is closed. The review itself comes later.
        self.block_manager.review_file(&self.namespace, file);
        self.commit(Edit::Close(Touch { id: self.namespace.tree[file].id, time }));
    }

    pub(super) fn writer_of(&self, file: Slot) -> Option<&Writer> {
        self.namespace.writers.of(self.namespace.tree[file].id)
    }

    /// The edit that would leave an open file's last block as it is.
    pub(super) fn as_edit(&self, block: Slot) -> LastBlock {
        let block = self.namespace.blocks.get(block);
        let file = self.namespace.tree[block.file].id;
        LastBlock {
            file,
            id: block.id,
            generation: block.generation,
            length: block.length,
            committed: block.committed,
            nodes: Vec::new(),
        }
    }

    fn check_create_options(&self, request: &Create) -> Result<()> {
        check_label("a client", &request.client)?;
        let (size, least) = (request.block_size.cast_signed(), self.config.min_block_size.max(1));
        if size < least.cast_signed() {
            return Err(RemoteError::io(format!(
                "the block size {size} is below dfs.namenode.fs-limits.min-block-size, which is {least}"
            )));
        }
        if !matches!(request.erasure_coding_policy(), "" | "replication")
            || !matches!(request.storage_policy(), "" | "HOT")
        {
            return Err(RemoteError::new(
                UNSUPPORTED_OPERATION,
                "Howdah has no erasure coding and no storage policies",
            ));
        }
        Ok(())
    }

    fn choose_pipeline(&mut self, caller: &Caller<'_>, file: Slot, request: &AddBlock) -> Result<Vec<StorageKey>> {
        let attributes = self.namespace.tree.attributes(file);
        let wanted = Wanted {
            replicas: attributes.replication.into(),
            bytes: attributes.block_size,
            is_excluded: &|node| request.excluded.iter().any(|excluded| excluded.id.uuid == node.id.uuid),
            favored: &request.favored,
            writer: caller.context.peer.ip(),
        };
        self.place_block(caller, wanted, request)
    }

    /// Nodes register again one by one after a start, and a block that went to the first alone would be lost with its
    /// disk. The journal names only the nodes of open pipelines, so those are the ones to wait for.
    fn expects_more_nodes(&self, caller: &Caller<'_>, file: Slot) -> bool {
        let Self { namespace, datanodes, .. } = self;
        let open_blocks =
            namespace.writers.after(0).filter_map(|(id, _)| namespace.last_block(namespace.tree.find(id)?));
        let is_away =
            |it: &PipelineNode| datanodes.live(&it.uuid, caller.now).is_none_or(|node| node.storages.is_empty());
        caller.now < self.nodes_return_by
            && namespace.tree.attributes(file).replication > 1
            && open_blocks.flat_map(|block| self.block_manager.pipeline(block)).any(is_away)
    }

    fn pipeline_reply(&self, caller: &Caller<'_>, last: Slot) -> LocatedBlockReply {
        let located = self.locate_pipeline(caller, last, self.namespace.length(self.namespace.blocks.get(last).file));
        LocatedBlockReply { block: self.allowing(caller, Mode::Write, located) }
    }

    /// Fixes the length of a file's last block, as its writer gives it.
    fn commit_block(&mut self, caller: &Caller<'_>, block: Slot, given: &PoolBlock) -> Result<()> {
        let (stored, length) = (self.as_edit(block), given.length());
        if !self.may_have(block, length) || (stored.committed && length != stored.length) {
            return Err(RemoteError::io(format!("{given} has {} bytes, and cannot end at {length}", stored.length)));
        }
        if !stored.committed {
            self.commit(Edit::UpdateBlock(LastBlock { length, committed: true, ..stored }));
            let (block_manager, view) = self.block_manager_mut(caller);
            block_manager.count_whole_replicas_outside_pipeline(&view, block);
        }
        Ok(())
    }

    /// Whether its writer can be right that an open block has this length. What `fsync` has recorded of any block but a
    /// file's first may be the length of the one before.
    fn may_have(&self, block: Slot, length: u64) -> bool {
        let stored = self.namespace.blocks.get(block);
        let is_first = self.namespace.tree.blocks(stored.file).first() == Some(&block);
        length.cast_signed() >= 0 && length >= if is_first { stored.length } else { self.namespace.kept_length(block) }
    }

    /// Whether the writer has the right idea of a block. One that appends is not told of a last block that is full.
    fn names(&self, given: Option<&PoolBlock>, block: Option<Slot>) -> bool {
        let blocks = &self.namespace.blocks;
        let is_untold = |block| blocks.get(block).committed && !blocks.has_pipeline(block) && self.room_in(block) == 0;
        if given.is_none() && block.is_some_and(is_untold) {
            return true;
        }
        let stored = block.map(|block| self.namespace.blocks.get(block));
        given.map(|given| (given.id, given.generation)) == stored.map(|stored| (stored.id, stored.generation))
    }

    /// By id where the client has one, so that an open file can be renamed.
    fn file_named(&self, caller: &Caller<'_>, path: &str, id: u64) -> Result<Slot> {
        let inode = if id == 0 { self.resolve(caller, path)?.found() } else { self.namespace.tree.find_live(id) };
        let file = inode.filter(|inode| !self.namespace.tree[*inode].is_directory()).ok_or_else(|| not_found(path))?;
        self.check_writer(caller, file).map(|()| file)
    }

    fn held_file(&self, caller: &Caller<'_>, path: &str, id: u64, client: &str) -> Result<Slot> {
        let file = self.file_named(caller, path, id)?;
        self.check_holder(file, client).map(|()| file)
    }

    fn held_block(&self, caller: &Caller<'_>, given: &PoolBlock, client: &str) -> Result<Slot> {
        let blocks = &self.namespace.blocks;
        let block = blocks.find(given.id).filter(|block| !blocks.get(*block).committed);
        let block = block.ok_or_else(|| RemoteError::io(format!("{given} is not being written")))?;
        self.check_writer(caller, blocks.get(block).file)?;
        self.check_holder(blocks.get(block).file, client).map(|()| block)
    }

    fn check_holder(&self, file: Slot, client: &str) -> Result<()> {
        let state = match self.writer_of(file) {
            Some(Writer::Client(holder)) if **holder == *client => return Ok(()),
            Some(Writer::Client(holder)) => format!("open for {holder}"),
            Some(Writer::Recovery) => "being recovered".into(),
            None => "closed".into(),
        };
        Err(RemoteError::new(
            LEASE_EXPIRED,
            format!("{client} has no lease on {}: it is {state}", self.namespace.tree.path(file)),
        ))
    }
}

fn await_nodes() -> Outcome<LocatedBlockReply> {
    let refusal = RemoteError::new(NOT_REPLICATED_YET, "the DataNodes are not all back yet");
    Outcome { result: Err(refusal), awaited: Some(Awaited::Node) }
}
