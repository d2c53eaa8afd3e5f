//! The state that the journal rebuilds. It changes only through [`Namespace::apply`], which reads no clock and draws
//! no random number, so the same edits always give the same namespace.

mod attributes;
mod blocks;
pub mod edit;
mod image;
mod quotas;
mod reshape;
mod slab;
mod tree;
mod writers;

use std::collections::BTreeSet;

use howdah_protocol::hdfs::Xattr;

pub use attributes::Attributes;
pub use blocks::{Blocks, Displaced, Flaw, Holder, Orphan, StorageKey};
use edit::{Amend, Edit, Identity, LastBlock, Make, Quota};
use quotas::Quotas;
pub use quotas::Use;
pub use slab::Slot;
pub use tree::{ROOT, Tree};
pub use writers::{Client, Writer, Writers};

/// Apache's first values.
pub const ROOT_ID: u64 = 16_385;
const FIRST_BLOCK_ID: u64 = (1 << 30) + 1;
const FIRST_GENERATION: u64 = 1001;

pub struct Namespace {
    pub identity: Identity,
    pub tree: Tree,
    pub blocks: Blocks,
    pub writers: Writers,
    quotas: Quotas,
    /// The DataNodes that an operator has ordered to leave.
    pub decommissioned: BTreeSet<String>,
    pub next_inode_id: u64,
    pub next_block_id: u64,
    pub next_generation: u64,
}

/// What an edit set free.
#[derive(Default)]
pub struct Released {
    pub blocks: Vec<Orphan>,
    pub replicas: Vec<Displaced>,
    /// Clients that are left without an open file.
    pub clients: Vec<Client>,
}

#[derive(Debug, thiserror::Error)]
#[error("this edit does not fit the namespace: {0}")]
pub struct Misfit(String);

pub fn same_xattr(one: &Xattr, other: &Xattr) -> bool {
    (one.prefix, &one.name) == (other.prefix, &other.name)
}

impl Default for Namespace {
    fn default() -> Self {
        Self {
            identity: Identity::default(),
            tree: Tree::default(),
            blocks: Blocks::default(),
            writers: Writers::default(),
            quotas: Quotas::default(),
            decommissioned: BTreeSet::new(),
            next_inode_id: ROOT_ID,
            next_block_id: FIRST_BLOCK_ID,
            next_generation: FIRST_GENERATION,
        }
    }
}

impl Namespace {
    /// After an error the namespace is half changed, and of no more use.
    pub fn apply(&mut self, edit: &Edit) -> Result<Released, Misfit> {
        let mut released = Released::default();
        let before = edit.resized().and_then(|file| self.counted_use(file));
        self.change(edit, &mut released).ok_or_else(|| Misfit(format!("{edit:?}")))?;
        if let Some((file, before)) = before {
            self.count_resize(file, before);
        }
        Ok(released)
    }

    /// What keeps a namespace from being served, although each of its stored edits has fitted.
    pub fn defect(&self) -> Option<&'static str> {
        if self.tree.find(ROOT_ID).is_none_or(|root| !self.tree[root].is_directory()) {
            return Some("has no root directory");
        }
        let counters = [self.next_inode_id, self.next_block_id, self.next_generation];
        counters.iter().any(|next| next.cast_signed() < 0).then_some("has an id or a generation of over 63 bits")
    }

    pub fn last_block(&self, file: Slot) -> Option<Slot> {
        self.tree.blocks(file).last().copied()
    }

    /// With what is recorded of a block still being written.
    pub fn length(&self, file: Slot) -> u64 {
        self.tree.blocks(file).iter().fold(0, |sum, block| sum.saturating_add(self.blocks[*block].length))
    }

    fn change(&mut self, edit: &Edit, released: &mut Released) -> Option<()> {
        match edit {
            Edit::Format(identity) => self.identity = identity.clone(),
            Edit::Make(make) => {
                self.next_inode_id = (make.id >= self.next_inode_id).then_some(make.id)?.checked_add(1)?;
                let inode = self.make(make, make.time)?;
                self.count_in(inode);
            }
            Edit::Remove(removal) => {
                let top = self.tree.find(removal.id)?;
                self.count_out(top);
                self.tree.detach(top, removal.time)?;
                for inode in self.tree.subtree(top).collect::<Vec<_>>() {
                    released.blocks.extend(self.tree.blocks(inode).iter().map(|block| self.blocks.remove(*block)));
                    released.clients.extend(self.writers.close(self.tree[inode].id));
                    self.set_quota(inode, Quota::default());
                    self.tree.free(inode);
                }
            }
            Edit::Move(to) => {
                let (inode, parent) = (self.tree.find(to.id)?, self.tree.find(to.parent)?);
                self.tree.lineage(parent).all(|ancestor| ancestor != inode).then_some(())?;
                self.count_move(inode, parent);
                self.tree.detach(inode, to.time)?;
                self.tree.attach(inode, parent, &to.name, to.time)?;
            }
            Edit::Amend(amend) => self.amend(amend)?,
            Edit::AddBlock(new) => {
                let file = self.open_file(new.file)?;
                self.next_block_id = (new.id >= self.next_block_id).then_some(new.id)?.checked_add(1)?;
                let block = self.blocks.insert(new.id, new.generation, file);
                self.tree.push_block(file, block);
                self.update_last_block(new, released)?;
            }
            Edit::UpdateBlock(update) => self.update_last_block(update, released)?,
            Edit::DropBlock(file) => {
                let block = self.tree.pop_block(self.open_file(*file)?)?;
                released.blocks.push(self.blocks.remove(block));
            }
            Edit::Close(closing) => {
                let file = self.open_file(closing.id)?;
                self.tree.blocks(file).iter().for_each(|block| self.blocks.end_pipeline(*block));
                self.tree.set_times(file, Some(closing.time), None);
                released.clients.extend(self.writers.close(closing.id));
            }
            Edit::BeginRecovery(id) => {
                let block = self.last_block(self.open_file(*id)?)?;
                self.uncommit(block, released);
                released.clients.extend(self.writers.close(*id));
                self.writers.open_for_recovery(*id, None);
            }
            Edit::IssueGeneration(generation) => self.use_generation(*generation)?,
            Edit::Reopen(reopen) => self.reopen(reopen, released)?,
            Edit::Shorten(shorten) => self.shorten(shorten, released)?,
            Edit::Join(join) => self.join(join)?,
            Edit::Restore(restore) => self.restore(restore)?,
            Edit::Counters(next) => self.raise_counters(*next),
            Edit::Decommission(order) if order.is_undone => drop(self.decommissioned.remove(&order.node)),
            Edit::Decommission(order) => drop(self.decommissioned.insert(order.node.clone())),
        }
        Some(())
    }

    /// `time` is when its directory changed.
    fn make(&mut self, make: &Make, time: u64) -> Option<Slot> {
        let is_root = make.id == ROOT_ID;
        let parent = if is_root { None } else { Some(self.tree.find(make.parent)?) };
        self.tree.find(make.id).is_none().then_some(())?;
        let (replication, block_size) =
            make.file.as_ref().map_or((0, 0), |file| (file.replication as u16, file.block_size));
        let (owner, group, acl) = (make.owner.as_str().into(), make.group.as_str().into(), make.acl.clone());
        let attributes = Attributes { owner, group, mode: make.mode as u16, replication, block_size, acl };
        let inode = self.tree.make(make.id, make.file.is_none(), attributes, make.time);
        if let Some(file) = make.file.as_ref().filter(|file| !file.client.is_empty()) {
            self.writers.open(make.id, Writer::Client(file.client.as_str().into()));
        }
        if let Some(parent) = parent {
            self.tree.attach(inode, parent, &make.name, time)?;
        }
        Some(inode)
    }

    fn amend(&mut self, amend: &Amend) -> Option<()> {
        let inode = self.tree.find(amend.id)?;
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
        Some(())
    }

    fn update_last_block(&mut self, update: &LastBlock, released: &mut Released) -> Option<()> {
        let block =
            self.last_block(self.open_file(update.file)?).filter(|block| self.blocks[*block].id == update.id)?;
        if !update.nodes.is_empty() {
            self.blocks.set_pipeline(block, &update.nodes);
        }
        released.replicas.extend(self.blocks.update(block, update.generation, update.length, update.committed));
        self.use_generation(update.generation)
    }

    fn uncommit(&mut self, block: Slot, released: &mut Released) {
        let (generation, length) = (self.blocks[block].generation, self.blocks[block].length);
        released.replicas.extend(self.blocks.update(block, generation, length, false));
    }

    fn use_generation(&mut self, generation: u64) -> Option<()> {
        self.next_generation = self.next_generation.max(generation.checked_add(1)?);
        Some(())
    }

    fn open_file(&self, id: u64) -> Option<Slot> {
        self.writers.of(id).and(self.tree.find(id))
    }
}
