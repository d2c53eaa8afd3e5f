//! Files and directories. An inode takes 64 bytes, with a name of up to 22 bytes and one block inside.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Index;

use howdah_protocol::hdfs::Xattr;

use super::attributes::{Attributes, SharedAttributes};
use super::slab::{IdSlab, Identified, Slab, Slot};
use super::{Checked, require};

/// The slot of `/`, which is its own parent.
pub const ROOT: Slot = 0;

/// The parent of an inode that only snapshots have.
const DELETED: Slot = Slot::MAX;
const INLINE_NAME_BYTES: usize = 22;

pub struct Inode {
    pub id: u64,
    pub modified: u64,
    pub accessed: u64,
    pub parent: Slot,
    name: Name,
    attributes: Slot,
    body: Body,
}

const _: () = assert!(size_of::<Option<Inode>>() == 64);

enum Name {
    Inline(u8, [u8; INLINE_NAME_BYTES]),
    Heap(Box<[u8]>),
}

#[derive(Clone, Copy)]
enum Body {
    /// A list of children, sorted by name.
    Directory(Slot),
    NoBlock,
    OneBlock(Slot),
    /// A list of blocks.
    Blocks(Slot),
}

impl Name {
    fn new(name: &str) -> Self {
        let mut bytes = [0; INLINE_NAME_BYTES];
        match bytes.get_mut(..name.len()) {
            Some(start) => start.copy_from_slice(name.as_bytes()),
            None => return Self::Heap(name.as_bytes().into()),
        }
        Self::Inline(name.len() as u8, bytes)
    }
}

/// Bytes compare as signed, as in Apache's listings.
#[inline]
pub(super) fn compare_names(one: &[u8], other: &[u8]) -> Ordering {
    let signed = |byte: &u8| byte.cast_signed();
    // The sign matters only beyond ASCII, and the plain comparison is much quicker.
    if one.is_ascii() && other.is_ascii() {
        one.cmp(other)
    } else {
        one.iter().map(signed).cmp(other.iter().map(signed))
    }
}

impl Inode {
    pub fn name(&self) -> &[u8] {
        match &self.name {
            Name::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Name::Heap(bytes) => bytes,
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.body, Body::Directory(_))
    }

    /// Only snapshots have it.
    pub fn is_deleted(&self) -> bool {
        self.parent == DELETED
    }
}

impl Identified for Inode {
    fn id(&self) -> u64 {
        self.id
    }
}

#[derive(Default)]
pub struct Tree {
    inodes: IdSlab<Inode>,
    lists: Slab<Vec<Slot>>,
    attributes: SharedAttributes,
    xattrs: BTreeMap<Slot, Vec<Xattr>>,
}

impl Index<Slot> for Tree {
    type Output = Inode;

    fn index(&self, inode: Slot) -> &Inode {
        &self.inodes[inode]
    }
}

impl Tree {
    pub fn find(&self, id: u64) -> Option<Slot> {
        self.inodes.find(id)
    }

    /// Passes over what only snapshots have.
    pub fn find_live(&self, id: u64) -> Option<Slot> {
        self.find(id).filter(|inode| !self[*inode].is_deleted())
    }

    pub fn count(&self) -> usize {
        self.inodes.count()
    }

    pub fn attributes(&self, inode: Slot) -> &Attributes {
        self.attributes.get(self[inode].attributes)
    }

    /// The one set last comes first.
    pub fn xattrs(&self, inode: Slot) -> &[Xattr] {
        self.xattrs.get(&inode).map_or(&[], Vec::as_slice)
    }

    /// Sorted by name; none for a file.
    pub fn children(&self, inode: Slot) -> &[Slot] {
        match self[inode].body {
            Body::Directory(list) => &self.lists[list],
            _ => &[],
        }
    }

    /// Where `name` is among the children, or else where it would go.
    pub fn position(&self, directory: Slot, name: &[u8]) -> Result<usize, usize> {
        self.children(directory).binary_search_by(|child| compare_names(self[*child].name(), name))
    }

    pub fn child(&self, directory: Slot, name: &str) -> Option<Slot> {
        self.position(directory, name.as_bytes()).ok().map(|position| self.children(directory)[position])
    }

    /// None for a directory.
    pub fn blocks(&self, inode: Slot) -> &[Slot] {
        match &self[inode].body {
            Body::OneBlock(block) => std::slice::from_ref(block),
            Body::Blocks(list) => &self.lists[*list],
            Body::NoBlock | Body::Directory(_) => &[],
        }
    }

    /// From `inode` up to the root, both included. A deleted one is alone.
    pub fn lineage(&self, inode: Slot) -> impl Iterator<Item = Slot> {
        std::iter::successors(Some(inode), |inode| {
            (*inode != ROOT).then(|| self[*inode].parent).filter(|it| *it != DELETED)
        })
    }

    /// `top` and all below it, each before its children, and those in their order.
    pub fn subtree(&self, top: Slot) -> impl Iterator<Item = Slot> {
        let mut ahead = vec![top];
        std::iter::from_fn(move || ahead.pop().inspect(|inode| ahead.extend(self.children(*inode).iter().rev())))
    }

    pub fn path(&self, inode: Slot) -> String {
        let mut names: Vec<_> = self.lineage(inode).map(|inode| String::from_utf8_lossy(self[inode].name())).collect();
        names.reverse();
        if inode == ROOT { "/".into() } else { names.join("/") }
    }

    /// False for a slot that is not in use.
    pub(super) fn is_directory(&self, inode: Slot) -> bool {
        self.inodes.rows().contains(inode) && self[inode].is_directory()
    }

    pub(super) fn check_children(&self, inode: Slot) -> Checked {
        let children = self.children(inode);
        let is_own = |child: &Slot| self.inodes.rows().contains(*child) && self[*child].parent == inode;
        require(children.iter().all(is_own), "has a directory with a child that is not its own")?;
        let is_in_order =
            children.is_sorted_by(|one, next| compare_names(self[*one].name(), self[*next].name()).is_lt());
        require(is_in_order, "has a directory whose names repeat, or are out of order")
    }

    /// Makes an inode that is in no directory yet. The first one is the root.
    pub(super) fn make(&mut self, id: u64, is_directory: bool, attributes: Attributes, time: u64) -> Slot {
        let (body, accessed) =
            if is_directory { (Body::Directory(self.lists.insert(Vec::new())), 0) } else { (Body::NoBlock, time) };
        let attributes = self.attributes.share(attributes);
        self.inodes.insert(Inode { id, modified: time, accessed, parent: ROOT, name: Name::new(""), attributes, body })
    }

    /// For one that waits for its directory, and counts as deleted until then.
    pub(super) fn make_loose(&mut self, inode: Slot, name: &str) {
        (self.inodes[inode].parent, self.inodes[inode].name) = (DELETED, Name::new(name));
    }

    /// It looks at every inode.
    pub(super) fn loose(&self) -> impl Iterator<Item = Slot> {
        self.inodes.rows().iter().filter(|(_, inode)| inode.is_deleted()).map(|(slot, _)| slot)
    }

    pub(super) fn attach(&mut self, inode: Slot, parent: Slot, name: &str, time: u64) -> Checked {
        // An image lists each directory in order, and so do many writers.
        let siblings = self.children(parent);
        let is_last = siblings.last().is_some_and(|last| compare_names(self[*last].name(), name.as_bytes()).is_lt());
        let position = if is_last {
            siblings.len()
        } else {
            self.position(parent, name.as_bytes()).err().ok_or("the name is taken")?
        };
        self.changed_children(parent, time)?.insert(position, inode);
        (self.inodes[inode].parent, self.inodes[inode].name) = (parent, Name::new(name));
        Ok(())
    }

    pub(super) fn detach(&mut self, inode: Slot, time: u64) -> Checked {
        let parent = self[inode].parent;
        let position = self.position(parent, self[inode].name()).map_err(|_| "the root is in no directory")?;
        self.changed_children(parent, time)?.remove(position);
        Ok(())
    }

    /// For one that is detached, or whose directory is being deleted too.
    pub(super) fn mark_deleted(&mut self, inode: Slot) {
        self.inodes[inode].parent = DELETED;
        self.xattrs.remove(&inode);
        if let Body::Directory(list) = self[inode].body {
            self.lists[list] = Vec::new();
        }
    }

    pub(super) fn take_blocks(&mut self, file: Slot) -> Vec<Slot> {
        let blocks = match self[file].body {
            Body::OneBlock(block) => vec![block],
            Body::Blocks(list) => self.lists.remove(list),
            Body::NoBlock | Body::Directory(_) => return Vec::new(),
        };
        self.inodes[file].body = Body::NoBlock;
        blocks
    }

    /// Frees one detached inode, but not its children or blocks.
    pub(super) fn free(&mut self, inode: Slot) {
        self.xattrs.remove(&inode);
        let inode = self.inodes.remove(inode);
        self.attributes.release(inode.attributes);
        if let Body::Directory(list) | Body::Blocks(list) = inode.body {
            self.lists.remove(list);
        }
    }

    pub(super) fn set_attributes(&mut self, inode: Slot, attributes: Attributes) {
        let shared = self.attributes.share(attributes);
        self.attributes.release(std::mem::replace(&mut self.inodes[inode].attributes, shared));
    }

    pub(super) fn set_xattrs(&mut self, inode: Slot, xattrs: Vec<Xattr>) {
        if xattrs.is_empty() {
            self.xattrs.remove(&inode);
        } else {
            self.xattrs.insert(inode, xattrs);
        }
    }

    pub(super) fn set_times(&mut self, inode: Slot, modified: Option<u64>, accessed: Option<u64>) {
        let inode = &mut self.inodes[inode];
        (inode.modified, inode.accessed) = (modified.unwrap_or(inode.modified), accessed.unwrap_or(inode.accessed));
    }

    pub(super) fn push_block(&mut self, file: Slot, block: Slot) {
        match self[file].body {
            Body::NoBlock => self.inodes[file].body = Body::OneBlock(block),
            Body::OneBlock(first) => self.inodes[file].body = Body::Blocks(self.lists.insert(vec![first, block])),
            Body::Blocks(list) => self.lists[list].push(block),
            Body::Directory(_) => unreachable!("only files get blocks"),
        }
    }

    pub(super) fn pop_block(&mut self, file: Slot) -> Option<Slot> {
        match self[file].body {
            Body::OneBlock(block) => {
                self.inodes[file].body = Body::NoBlock;
                Some(block)
            }
            Body::Blocks(list) => self.lists[list].pop(),
            Body::NoBlock | Body::Directory(_) => None,
        }
    }

    fn changed_children(&mut self, directory: Slot, time: u64) -> Checked<&mut Vec<Slot>> {
        let Body::Directory(list) = self[directory].body else { return Err("it takes a file for a directory") };
        self.inodes[directory].modified = self[directory].modified.max(time);
        Ok(&mut self.lists[list])
    }
}
