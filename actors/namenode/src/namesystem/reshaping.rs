//! Changing what a closed file holds: append, truncate and concat.

use std::collections::BTreeSet;

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::exception::{
    ALREADY_BEING_CREATED, FILE_ALREADY_EXISTS, ILLEGAL_ARGUMENT, JAVA_ILLEGAL_ARGUMENT, RETRIABLE, SNAPSHOT,
};
use howdah_protocol::hdfs::*;

use super::access::{READ, WRITE};
use super::attributes::check_label;
use super::{Awaited, Caller, Namesystem, Outcome, Result};
use crate::datanodes::{Node, StorageKey};
use crate::namespace::Slot;
use crate::namespace::edit::{Edit, Join, Reopen, Shorten};

impl Namesystem {
    /// The last block keeps its generation: Java asks for a new one, and other clients go on under the old.
    pub fn append(&mut self, caller: &Caller<'_>, request: &Append) -> Result<Outcome<AppendReply>> {
        check_label("a client", &request.client)?;
        let file = self.resolve(caller, &request.path)?.existing()?;
        if self.namespace.tree[file].is_directory() {
            let cause = format!("cannot append to {}: it is a directory", request.path);
            return Err(RemoteError::new(FILE_ALREADY_EXISTS, cause));
        }
        self.check(caller, file, WRITE)?;
        self.contest_lease(caller, file, &request.client)?;
        let last = self.namespace.last_block(file);
        let pipeline = last.map(|block| self.pipeline_to_reopen(caller, block)).transpose()?.unwrap_or_default();
        let room = last.map_or(0, |block| self.room_in(block));
        self.check_growth(file, room.into())?;
        let wants_new_block = request.flags() & create_flag::NEW_BLOCK != 0;
        let reopened = last.filter(|_| room > 0 && !wants_new_block);
        if let Some(wait) = reopened.and_then(|block| self.await_replicas(caller, block, pipeline.len())) {
            return Ok(wait);
        }
        let pipeline = if reopened.is_some() { pipeline } else { Vec::new() };
        let (id, client) = (self.namespace.tree[file].id, request.client.clone());
        self.commit(Edit::Reopen(Reopen { file: id, client, nodes: self.datanodes.uuids(&pipeline) }));
        self.expect_reopened_replicas(caller, file, &pipeline);
        self.renew(caller, &request.client);
        let block = last.filter(|_| room > 0 || wants_new_block).map(|block| {
            let located = self.locate_pipeline(
                caller,
                block,
                self.namespace.length(file) - self.namespace.blocks.get(block).length,
            );
            // A block that stays closed is only named.
            if reopened.is_some() { self.allowing(caller, Mode::Write, located) } else { located }
        });
        Ok(Outcome::done(AppendReply { block, status: Some(self.status_for_writer(caller, file)) }))
    }

    /// Until DataNodes have cut the last block, the file's length includes all of it. Clients watch for the change.
    pub fn truncate(&mut self, caller: &Caller<'_>, request: &Truncate) -> Result<Outcome<Verdict>> {
        let Truncate { path, length, client } = request;
        let cannot = |class, cause: &str| {
            RemoteError::new(class, format!("cannot truncate {path} to {} bytes: {cause}", length.cast_signed()))
        };
        if length.cast_signed() < 0 {
            return Err(cannot(ILLEGAL_ARGUMENT, "a length cannot be negative"));
        }
        let file = self.permitted_file(caller, path, WRITE)?;
        let id = self.namespace.tree[file].id;
        if let Some(cut) = self.namespace.writers.cut_of(id) {
            let is_repeat = self.namespace.extent(file, *length) == (self.namespace.tree.blocks(file).len(), Some(cut));
            return is_repeat
                .then(|| Outcome::done(false.into()))
                .ok_or_else(|| cannot(ALREADY_BEING_CREATED, "it is being truncated to another length"));
        }
        self.contest_lease(caller, file, client)?;
        let old_length = self.namespace.length(file);
        if *length > old_length {
            return Err(cannot(ILLEGAL_ARGUMENT, &format!("it has only {old_length}")));
        }
        if *length == old_length {
            return Ok(Outcome::done(true.into()));
        }
        let (kept, cut) = self.namespace.extent(file, *length);
        let reopened = cut.map(|_| self.namespace.tree.blocks(file)[kept - 1]);
        let pipeline = reopened.map(|block| self.pipeline_to_reopen(caller, block)).transpose()?.unwrap_or_default();
        if let Some(wait) = reopened.and_then(|block| self.await_replicas(caller, block, pipeline.len())) {
            return Ok(wait);
        }
        let copied = reopened.filter(|block| self.namespace.is_kept(*block));
        if copied.is_some() && self.namespace.is_in_users_snapshot(file) {
            self.check_growth(file, cut.unwrap_or(0).into())?;
        }
        let (time, nodes) = (caller.wall_millis, self.datanodes.uuids(&pipeline));
        self.commit(Edit::Shorten(Shorten { file: id, length: *length, time, nodes, copies: copied.is_some() }));
        self.expect_reopened_replicas(caller, file, &pipeline);
        self.effects.wakeups.extend(cut.map(|_| Awaited::Command));
        Ok(Outcome::done(cut.is_none().into()))
    }

    pub fn concat(&mut self, caller: &Caller<'_>, request: &Concat) -> Result<Empty> {
        let target = &request.target;
        if request.sources.is_empty() {
            return Err(RemoteError::new(JAVA_ILLEGAL_ARGUMENT, format!("no files were given to join to {target}")));
        }
        let file = self.permitted_file(caller, target, WRITE)?;
        if self.writer_of(file).is_some() {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("cannot join files to {target}: it is open")));
        }
        let sources = request.sources.iter().map(|path| self.source_for(caller, file, path));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        if sources.iter().collect::<BTreeSet<_>>().len() < sources.len() {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("cannot join a file to {target} twice")));
        }
        let tree = &self.namespace.tree;
        let replication = |file: Slot| i128::from(tree.attributes(file).replication);
        let growth = |&source| self.namespace.reserved_length(source) * (replication(file) - replication(source));
        self.check_space(file, sources.iter().map(growth).sum())?;
        let sources = sources.iter().map(|source| tree[*source].id).collect();
        self.commit(Edit::Join(Join { file: tree[file].id, sources, time: caller.wall_millis }));
        self.block_manager.review_file(&self.namespace, file);
        Ok(Empty {})
    }

    /// How many more bytes the block could hold.
    pub(super) fn room_in(&self, block: Slot) -> u64 {
        let block = self.namespace.blocks.get(block);
        self.namespace.tree.attributes(block.file).block_size.saturating_sub(block.length)
    }

    fn source_for(&self, caller: &Caller<'_>, target: Slot, path: &str) -> Result<Slot> {
        let resolved = self.resolve(caller, path)?;
        self.check_removal(caller, resolved)?;
        let (source, tree) = (self.permitted_file(caller, path, READ)?, &self.namespace.tree);
        if self.namespace.is_in_users_snapshot(source) {
            return Err(RemoteError::new(SNAPSHOT, format!("cannot join {path} to another file: it is in a snapshot")));
        }
        let cause = if tree[source].parent != tree[target].parent {
            "it is in another directory"
        } else if source == target {
            "they are the same"
        } else if self.writer_of(source).is_some() {
            "it is open"
        } else if tree.blocks(source).is_empty() {
            "it is empty"
        } else if tree.attributes(source).block_size > tree.attributes(target).block_size {
            "its block size is larger"
        } else {
            return Ok(source);
        };
        Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("cannot join {path} to {}: {cause}", tree.path(target))))
    }

    /// The storages on which a finished block can be changed.
    fn pipeline_to_reopen(&self, caller: &Caller<'_>, block: Slot) -> Result<Vec<StorageKey>> {
        let pipeline: Vec<_> = self.block_manager.live_replicas(&self.view(caller), block).collect();
        let (found, needed) = (pipeline.len(), self.config.min_replication.into());
        if found < needed {
            let stored = self.namespace.blocks.get(block);
            let (block, path) = (stored.to_wire(), self.namespace.tree.path(stored.file));
            return Err(RemoteError::io(format!(
                "{block} of {path} has {found} sound replica(s) on live DataNodes, and changing it needs {needed}"
            )));
        }
        Ok(self.without_overdue(caller, pipeline, |storage| Some(self.datanodes.node_of(*storage))))
    }

    /// Reopening a block outdates every replica outside its new pipeline. A file closes with its first replica's
    /// report, and after a start the nodes come back one by one, so the others may only be late, and are waited for.
    fn await_replicas<T>(&self, caller: &Caller<'_>, block: Slot, found: usize) -> Option<Outcome<T>> {
        let replication = self.namespace.replication(block);
        let (nodes, arrived) = (self.datanodes.in_service(caller.now), caller.parked_since.unwrap_or(caller.now));
        let mut expected = nodes.clone().take(replication).count();
        // With two at hand, nothing rests on a single disk. A third is worth a moment, unless its node may be gone.
        let is_worth_it = |node: &&Node| {
            !self.datanodes.is_overdue(node, caller.now) && caller.now < arrived + self.config.report_wait / 4
        };
        if found >= 2 && self.config.group.has_peers() {
            expected = nodes.filter(is_worth_it).take(replication).count();
        }
        // That counts only the nodes that are back. How many there were is not stored, but one replica is too few.
        if caller.now < self.nodes_return_by && self.namespace.blocks.get(block).generation < self.first_generation {
            expected = expected.max(replication.min(2));
        }
        let deadline = self.deadline(Awaited::MoreReplicas, arrived);
        (found < expected && caller.now < deadline).then(|| Outcome {
            result: Err(RemoteError::new(RETRIABLE, "the block's replicas are not all reported yet")),
            awaited: Some(Awaited::MoreReplicas),
        })
    }

    fn expect_reopened_replicas(&mut self, caller: &Caller<'_>, file: Slot, pipeline: &[StorageKey]) {
        if let Some(block) = self.namespace.last_block(file) {
            let (block_manager, view) = self.block_manager_mut(caller);
            // A truncate's copy has no replica yet.
            let finished =
                (view.namespace.readable(block) == block).then(|| view.namespace.blocks.get(block).to_wire());
            block_manager.expect_replicas(&view, block, pipeline, finished);
        }
    }
}
