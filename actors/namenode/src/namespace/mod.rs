//! The state that the journal rebuilds. It changes only through [`Namespace::apply`], which reads no clock and draws
//! no random number, so the same edits always give the same namespace. Nothing that DataNodes report is here.

mod attributes;
mod blocks;
mod children;
pub mod edit;
pub mod fsimage;
mod image;
mod invariants;
mod omitted;
mod pair;
mod quotas;
mod removal;
mod reshape;
mod retry_cache;
mod slab;
mod snapshot_edits;
mod snapshots;
mod tokens;
mod totals;
mod tree;
mod writers;

use std::collections::BTreeMap;

use howdah_protocol::hdfs::{self, Xattr};

pub use attributes::Attributes;
use blocks::Block;
pub use blocks::Blocks;
use edit::{Amend, Edit, Identity, LastBlock, Make, Move, Origin, Touch};
use omitted::Omitted;
use quotas::Quotas;
pub use quotas::Use;
pub use retry_cache::RetryCache;
pub use slab::Slot;
use snapshots::Snapshots;
pub use snapshots::{Difference, InodeView, SnapshotId};
use tokens::Tokens;
pub use totals::{Contents, Totals};
pub use tree::{ROOT, Tree, compare_names};
use writers::Cut;
pub use writers::{Client, Writer, Writers};

/// Apache's first values.
pub const ROOT_ID: u64 = 16_385;
const FIRST_BLOCK_ID: u64 = (1 << 30) + 1;
const FIRST_GENERATION: u64 = 1001;

/// In place of a pipeline, for an open block from Apache's image, which names none. Whoever reports the block is in it.
pub const UNKNOWN_NODES: &str = "unknown";

const NO_BLOCK: &str = "the file has no block";

/// Outside this module, no method of the public fields changes what the namespace holds.
pub struct Namespace {
    identity: Identity,
    origin: Option<Origin>,
    pub tree: Tree,
    pub blocks: Blocks,
    pub writers: Writers,
    pub replies: RetryCache,
    pub tokens: Tokens,
    pub snapshots: Snapshots,
    pub omitted: Omitted,
    quotas: Quotas,
    decommissioned: BTreeMap<String, Option<u64>>,
    next_inode_id: u64,
    next_block_id: u64,
    next_generation: u64,
}

/// What an edit did, for the state that is kept beside the namespace.
#[derive(Default)]
pub struct Applied {
    pub changed_block: Option<ChangedBlock>,
    /// Each with the slot that it had.
    pub removed_blocks: Vec<(Slot, hdfs::Block)>,
    pub closes_files: bool,
    /// The blocks that have had pipelines, of the files that are no longer open.
    pub finished_blocks: Vec<Slot>,
    /// Some file's highest replication was one that only a snapshot had wanted.
    pub lowers_replication: bool,
    /// Those that are left without an open file.
    pub released_clients: Vec<Client>,
}

/// The last block of an open file was added, reopened or updated.
#[derive(Clone, Copy)]
pub struct ChangedBlock {
    pub block: Slot,
    pub former: hdfs::Block,
    pub has_new_pipeline: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("this edit does not fit the namespace, since {cause}: {edit}")]
pub struct EditError {
    cause: &'static str,
    edit: String,
}

/// The error names the condition that is broken.
type Checked<T = ()> = Result<T, &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Checked {
    holds.then_some(()).ok_or(otherwise)
}

fn successor(number: u64) -> Checked<u64> {
    number.checked_add(1).ok_or("an id or a generation is the highest that there is")
}

pub fn same_xattr(one: &Xattr, other: &Xattr) -> bool {
    (one.prefix, &one.name) == (other.prefix, &other.name)
}

impl Default for Namespace {
    fn default() -> Self {
        Self {
            identity: Identity::default(),
            origin: None,
            tree: Tree::default(),
            blocks: Blocks::default(),
            writers: Writers::default(),
            replies: RetryCache::default(),
            tokens: Tokens::default(),
            snapshots: Snapshots::default(),
            omitted: Omitted::default(),
            quotas: Quotas::default(),
            decommissioned: BTreeMap::new(),
            next_inode_id: ROOT_ID,
            next_block_id: FIRST_BLOCK_ID,
            next_generation: FIRST_GENERATION,
        }
    }
}

impl Namespace {
    /// After an error the namespace is half changed, and of no more use.
    pub fn apply(&mut self, edit: &Edit) -> Result<Applied, EditError> {
        let mut applied = Applied::default();
        if let Some(inode) = edit.changed().and_then(|id| self.tree.find(id)) {
            self.preserve(inode);
        }
        let before = edit.resized().and_then(|file| self.counted_use(file));
        let resized = edit.resized().and_then(|id| self.tree.find_live(id)).map(|it| (it, self.own_totals(it)));
        self.change(edit, &mut applied).map_err(|cause| EditError { cause, edit: format!("{edit:?}") })?;
        if let Some((file, before)) = before {
            self.charge(file, self.own_use(file) - before);
        }
        if let Some((file, before)) = resized {
            self.tree.add_below(self.tree[file].parent, self.own_totals(file) - before);
        }
        Ok(applied)
    }

    /// What keeps a namespace from being served, although each of its stored edits has fitted.
    pub fn defect(&self) -> Option<&'static str> {
        if self.tree.find(ROOT_ID).is_none_or(|root| !self.tree[root].is_directory()) {
            return Some("has no root directory");
        }
        let counters = [self.next_inode_id, self.next_block_id, self.next_generation];
        if counters.iter().any(|next| next.cast_signed() < 0) {
            return Some("has an id or a generation of over 63 bits");
        }
        // A debug build panics when an invariant breaks while it serves. What was read from a disk must get an error.
        if cfg!(debug_assertions) { self.check_invariants().err() } else { None }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// The block is from Apache's time, and the operator may yet go back.
    pub fn is_kept_for_apache(&self, block_id: u64) -> bool {
        self.origin
            .as_ref()
            .and_then(|it| it.kept_below)
            .is_some_and(|limit| block_id.cast_signed() < limit.cast_signed())
    }

    /// The DataNodes that an operator has ordered to leave.
    pub fn decommissioned(&self) -> &BTreeMap<String, Option<u64>> {
        &self.decommissioned
    }

    pub fn next_inode_id(&self) -> u64 {
        self.next_inode_id
    }

    pub fn next_block_id(&self) -> u64 {
        self.next_block_id
    }

    pub fn next_generation(&self) -> u64 {
        self.next_generation
    }

    /// No writer will change the block.
    pub fn is_settled(&self, block: Slot) -> bool {
        let stored = self.blocks.get(block);
        stored.committed && (!self.blocks.has_pipeline(block) || self.last_block(stored.file) != Some(block))
    }

    /// The highest that the block's file has, now or in a snapshot.
    pub fn replication(&self, block: Slot) -> usize {
        let file = self.blocks.get(block).file;
        let kept = if self.snapshots.has_histories() { self.kept_replication(file) } else { 0 };
        self.tree.attributes(file).replication.max(kept).max(1).into()
    }

    pub fn last_block(&self, file: Slot) -> Option<Slot> {
        self.tree.blocks(file).last().copied()
    }

    /// Where the block's bytes are: in itself, unless a truncate has yet to copy them.
    pub fn readable(&self, block: Slot) -> Slot {
        let Block { committed, file, .. } = self.blocks.get(block);
        if committed { block } else { self.writers.source_of(self.tree[file].id).unwrap_or(block) }
    }

    /// With what is recorded of a block still being written.
    pub fn length(&self, file: Slot) -> u64 {
        self.tree.blocks(file).iter().fold(0, |sum, block| sum.saturating_add(self.blocks.get(*block).length))
    }

    fn change(&mut self, edit: &Edit, applied: &mut Applied) -> Checked {
        match edit {
            Edit::Format(identity) => self.identity = identity.clone(),
            Edit::Make(make) => {
                require(make.id >= self.next_inode_id, "the inode's id was issued before")?;
                self.next_inode_id = successor(make.id)?;
                let inode = self.make(make)?;
                self.attach(inode, make, make.time)?;
                self.count_in(inode);
            }
            Edit::Remove(removal) => self.remove(removal, applied)?,
            Edit::Move(to) => self.relocate(to)?,
            Edit::Amend(amend) => self.amend(amend)?,
            Edit::AddBlock(new) => {
                let file = self.open_file(new.file)?;
                require(new.id >= self.next_block_id, "the block's id was issued before")?;
                self.next_block_id = successor(new.id)?;
                let block = self.blocks.insert(Block {
                    id: new.id,
                    generation: new.generation,
                    length: 0,
                    file,
                    committed: false,
                });
                self.tree.push_block(file, block);
                self.update_last_block(new, applied)?;
            }
            Edit::UpdateBlock(update) => self.update_last_block(update, applied)?,
            Edit::DropBlock(file) => {
                let block = self.tree.pop_block(self.open_file(*file)?).ok_or(NO_BLOCK)?;
                self.take_from_versions(block, applied);
                applied.removed_blocks.push(self.blocks.remove(block));
            }
            Edit::Close(closing) => self.close(closing, applied)?,
            Edit::BeginRecovery(id) => {
                self.reopen_last_block(self.open_file(*id)?, &[], applied)?;
                applied.released_clients.extend(self.writers.close(*id));
                self.writers.open_for_recovery(*id, None);
            }
            Edit::IssueGeneration(generation) => self.use_generation(*generation)?,
            Edit::Reopen(reopen) => self.reopen(reopen, applied)?,
            Edit::Shorten(shorten) => self.shorten(shorten, applied)?,
            Edit::Join(join) => self.join(join, applied)?,
            Edit::Restore(restore) => self.restore(restore)?,
            Edit::Counters(next) => self.end_image(*next),
            Edit::Decommission(order) if order.is_undone => drop(self.decommissioned.remove(&order.node)),
            Edit::Decommission(order) => drop(self.decommissioned.insert(order.node.clone(), order.until)),
            Edit::Reply(reply) => self.replies.insert(reply)?,
            Edit::Token(record) => self.tokens.insert(record),
            Edit::RemoveToken(id) => self.tokens.remove(*id),
            Edit::Snapshottable(order) => self.set_snapshottable(order)?,
            Edit::CreateSnapshot(new) => self.create_snapshot(new)?,
            Edit::RenameSnapshot(name) => self.snapshots.rename(name)?,
            Edit::DeleteSnapshot(id) => self.snapshots.delete(*id)?,
            Edit::Collect(ids) => self.collect(ids.first..=ids.last, applied),
            Edit::History(part) => self.restore_history(part)?,
            Edit::Origin(origin) => self.origin = Some(origin.clone()),
        }
        Ok(())
    }

    /// It is in no directory yet.
    fn make(&mut self, make: &Make) -> Checked<Slot> {
        require(self.tree.find(make.id).is_none(), "another inode has its id")?;
        let inode = self.tree.make(make);
        self.omitted.clear(inode);
        if let Some(file) = make.file.as_ref().filter(|file| !file.client.is_empty()) {
            self.writers.open(make.id, Writer::Client(file.client.as_str().into()));
        }
        Ok(inode)
    }

    /// `time` is when its directory changed.
    fn attach(&mut self, inode: Slot, make: &Make, time: u64) -> Checked {
        if make.id == ROOT_ID {
            return Ok(());
        }
        let parent = self.inode(make.parent)?;
        require(parent != inode, "it is its own parent")?;
        self.preserve(parent);
        self.tree.attach(inode, parent, &make.name, time)
    }

    fn relocate(&mut self, to: &Move) -> Checked {
        let (inode, parent) = (self.inode(to.id)?, self.inode(to.parent)?);
        require(!self.tree.is_within(parent, inode), "the target is inside the source")?;
        let source = self.tree[inode].parent;
        self.count_move(inode, parent);
        self.preserve(source);
        self.preserve(parent);
        let left_behind = self.leave_place(inode, Some(parent));
        self.charge(source, left_behind);
        self.tree.detach(inode, to.time)?;
        self.tree.attach(inode, parent, &to.name, to.time)
    }

    fn close(&mut self, closing: &Touch, applied: &mut Applied) -> Checked {
        let file = self.open_file(closing.id)?;
        self.tree.set_times(file, Some(closing.time), None);
        self.end_writing(file, applied);
        if self.tree[file].is_deleted() {
            self.strip_deleted(file, applied);
        }
        Ok(())
    }

    fn end_writing(&mut self, file: Slot, applied: &mut Applied) {
        let id = self.tree[file].id;
        if self.writers.of(id).is_some() {
            let source = self.writers.source_of(id);
            applied.closes_files = true;
            applied.finished_blocks.extend(self.tree.blocks(file).iter().filter(|it| self.blocks.end_pipeline(**it)));
            applied.released_clients.extend(self.writers.close(id));
            source.into_iter().for_each(|source| self.release_blocks(file, vec![source], applied));
        }
    }

    fn amend(&mut self, amend: &Amend) -> Checked {
        let inode = self.inode(amend.id)?;
        let old = self.tree.attributes(inode).clone();
        let attributes = Attributes {
            owner: amend.owner.as_deref().map_or(old.owner, Into::into),
            group: amend.group.as_deref().map_or(old.group, Into::into),
            mode: amend.mode.map_or(old.mode, |mode| mode as u16),
            replication: amend.replication.map_or(old.replication, |replication| replication as u16),
            block_size: old.block_size,
            acl: amend.acl.as_ref().map_or(old.acl, |acl| acl.entries.clone()),
        };
        self.tree.set_attributes(inode, attributes);
        self.tree.set_times(inode, amend.modified, amend.accessed);
        if let Some(named) = amend.set_xattr.as_ref().or(amend.remove_xattr.as_ref()) {
            let others = self.tree.xattrs(inode).iter().filter(|other| !same_xattr(other, named));
            let xattrs = amend.set_xattr.iter().chain(others).cloned().collect();
            self.tree.set_xattrs(inode, xattrs);
        }
        if let Some(quota) = amend.quota {
            self.set_quota(inode, quota);
        }
        Ok(())
    }

    fn update_last_block(&mut self, update: &LastBlock, applied: &mut Applied) -> Checked {
        let block = self.change_last_block(self.open_file(update.file)?, &update.nodes, applied)?;
        require(self.blocks.get(block).id == update.id, "the block is not its file's last")?;
        self.blocks.reshape(block, (update.generation, update.length), update.committed);
        self.use_generation(update.generation)
    }

    fn reopen_last_block(&mut self, file: Slot, nodes: &[String], applied: &mut Applied) -> Checked {
        let block = self.change_last_block(file, nodes, applied)?;
        let Block { generation, length, .. } = self.blocks.get(block);
        self.blocks.reshape(block, (generation, length), false);
        Ok(())
    }

    /// Comes before any change of a block, so that the BlockManager hears of each change.
    fn change_last_block(&mut self, file: Slot, nodes: &[String], applied: &mut Applied) -> Checked<Slot> {
        let block = self.last_block(file).ok_or(NO_BLOCK)?;
        let former = self.blocks.get(block).to_wire();
        applied.changed_block = Some(ChangedBlock { block, former, has_new_pipeline: !nodes.is_empty() });
        self.blocks.set_pipeline(block, nodes);
        Ok(block)
    }

    fn use_generation(&mut self, generation: u64) -> Checked {
        self.next_generation = self.next_generation.max(successor(generation)?);
        Ok(())
    }

    fn inode(&self, id: u64) -> Checked<Slot> {
        self.tree.find_live(id).ok_or("an inode that it names does not exist")
    }

    fn open_file(&self, id: u64) -> Checked<Slot> {
        self.tree.find(id).filter(|_| self.writers.of(id).is_some()).ok_or("the file is not open")
    }
}
