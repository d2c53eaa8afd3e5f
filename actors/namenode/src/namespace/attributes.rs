//! What many inodes have in common, stored once.

use std::collections::HashMap;
use std::sync::Arc;

use howdah_protocol::hdfs::AclEntry;

use super::edit::{Make, NewFile};
use super::slab::{Slab, Slot};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attributes {
    pub owner: Arc<str>,
    pub group: Arc<str>,
    pub mode: u16,
    /// Both 0 for a directory.
    pub replication: u16,
    pub block_size: u64,
    /// The entries that the mode cannot hold, sorted. With any of the access scope, the mode's group bits are the mask.
    pub acl: Vec<AclEntry>,
}

impl Attributes {
    pub(super) fn of(make: &Make) -> Self {
        let (replication, block_size) = layout_of(make);
        let (owner, group, acl) = (make.owner.as_str().into(), make.group.as_str().into(), make.acl.clone());
        Self { owner, group, mode: make.mode as u16, replication, block_size, acl }
    }

    fn are_those_of(&self, make: &Make) -> bool {
        (self.mode, (self.replication, self.block_size)) == (make.mode as u16, layout_of(make))
            && (&*self.owner, &*self.group, &self.acl) == (&make.owner, &make.group, &make.acl)
    }

    /// Without an id, a place or a writer.
    pub(super) fn to_edit(&self, time: u64, is_file: bool) -> Make {
        let file = NewFile { replication: self.replication.into(), block_size: self.block_size, client: String::new() };
        let (owner, group, acl) = (String::from(&*self.owner), String::from(&*self.group), self.acl.clone());
        Make { owner, group, mode: self.mode.into(), time, file: is_file.then_some(file), acl, ..Make::default() }
    }
}

/// The replication and the block size.
fn layout_of(make: &Make) -> (u16, u64) {
    make.file.as_ref().map_or((0, 0), |file| (file.replication as u16, file.block_size))
}

#[derive(Default)]
pub struct SharedAttributes {
    /// Each with the count of inodes that use it.
    sets: Slab<(Attributes, u32)>,
    slots: HashMap<Attributes, Slot>,
    /// The next inode most often has the same.
    latest: Slot,
}

impl SharedAttributes {
    pub fn get(&self, slot: Slot) -> &Attributes {
        &self.sets[slot].0
    }

    pub fn share_those_of(&mut self, make: &Make) -> Slot {
        if !self.sets.contains(self.latest) || !self.get(self.latest).are_those_of(make) {
            return self.share(Attributes::of(make));
        }
        self.sets[self.latest].1 += 1;
        self.latest
    }

    pub fn share(&mut self, attributes: Attributes) -> Slot {
        self.latest = *self.slots.entry(attributes).or_insert_with_key(|new| self.sets.insert((new.clone(), 0)));
        self.sets[self.latest].1 += 1;
        self.latest
    }

    pub fn release(&mut self, slot: Slot) {
        self.sets[slot].1 -= 1;
        if self.sets[slot].1 == 0 {
            self.slots.remove(&self.sets.remove(slot).0);
        }
    }
}
