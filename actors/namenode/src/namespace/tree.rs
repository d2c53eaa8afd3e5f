//! Files and directories. An inode takes 56 bytes, with a name of up to 22 bytes and one block inside.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Index;

use howdah_protocol::hdfs::Xattr;

use super::attributes::{Attributes, SharedAttributes};
use super::children::{Children, Position};
use super::edit::Make;
use super::pair::{Pair, WidePairs};
use super::slab::{IdSlab, Identified, Slab, Slot};
use super::{Checked, Totals, require};

/// The slot of `/`, which is its own parent.
pub const ROOT: Slot = 0;

/// The parent of an inode that only snapshots have, and of the top of some garbage.
const DELETED: Slot = Slot::MAX;
const INLINE_NAME_BYTES: usize = 22;

pub struct Inode {
    pub id: u64,
    pub parent: Slot,
    name: Name,
    attributes: Slot,
    /// Of its last modification, and of its last access.
    times: Pair,
    kind: Kind,
    body: Slot,
}

const _: () = assert!(size_of::<Option<Inode>>() == 56);

enum Name {
    Inline(u8, [u8; INLINE_NAME_BYTES]),
    Heap(Box<[u8]>),
}

/// What an inode's body is the slot of.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Directory,
    NoBlock,
    OneBlock,
    BlockList,
}

#[derive(Default)]
struct Directory {
    children: Children,
    below: Totals,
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
pub fn compare_names(mut one: &[u8], mut other: &[u8]) -> Ordering {
    while let Some(((word, rest), (same, others))) = one.split_first_chunk::<8>().zip(other.split_first_chunk::<8>())
        && word == same
    {
        (one, other) = (rest, others);
    }
    let signed = |byte: &u8| byte.cast_signed();
    one.iter().map(signed).cmp(other.iter().map(signed))
}

impl Inode {
    pub fn name(&self) -> &[u8] {
        match &self.name {
            Name::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Name::Heap(bytes) => bytes,
        }
    }

    pub fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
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
    wide_times: WidePairs,
    directories: Slab<Directory>,
    block_lists: Slab<Vec<Slot>>,
    attributes: SharedAttributes,
    xattrs: BTreeMap<Slot, Vec<Xattr>>,
    /// The tops of removed trees that are yet to be freed. Those of a tree that has been begun lie above its own.
    garbage: Vec<Slot>,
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

    /// Passes over what only snapshots have, and garbage.
    pub fn find_live(&self, id: u64) -> Option<Slot> {
        let is_garbage = |inode| self.has_garbage() && !self.is_within(inode, ROOT);
        self.find(id).filter(|inode| !self[*inode].is_deleted() && !is_garbage(*inode))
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

    pub fn modified(&self, inode: Slot) -> u64 {
        self.wide_times.unpack(inode, self[inode].times).0
    }

    pub fn accessed(&self, inode: Slot) -> u64 {
        self.wide_times.unpack(inode, self[inode].times).1
    }

    /// None for a file.
    pub fn children(&self, inode: Slot) -> &Children {
        self.directory(inode).map_or(Children::NONE, |directory| &directory.children)
    }

    pub fn below(&self, inode: Slot) -> Totals {
        self.directory(inode).map(|directory| directory.below).unwrap_or_default()
    }

    /// Where `name` is among the children, or else where it would go.
    pub fn position(&self, directory: Slot, name: &[u8]) -> Result<Position, Position> {
        self.children(directory).search(|child| compare_names(self[child].name(), name))
    }

    pub fn child(&self, directory: Slot, name: &str) -> Option<Slot> {
        self.position(directory, name.as_bytes()).ok().map(|position| self.children(directory).at(position))
    }

    /// None for a directory.
    pub fn blocks(&self, inode: Slot) -> &[Slot] {
        let Inode { kind, body, .. } = &self[inode];
        match kind {
            Kind::OneBlock => std::slice::from_ref(body),
            Kind::BlockList => &self.block_lists[*body],
            Kind::NoBlock | Kind::Directory => &[],
        }
    }

    /// From `inode` up to the root, both included. A deleted one is alone.
    pub fn lineage(&self, inode: Slot) -> impl Iterator<Item = Slot> {
        std::iter::successors(Some(inode), |inode| {
            (*inode != ROOT).then(|| self[*inode].parent).filter(|it| *it != DELETED)
        })
    }

    pub fn is_within(&self, inode: Slot, top: Slot) -> bool {
        self.lineage(inode).any(|ancestor| ancestor == top)
    }

    /// `top` and all below it, each before its children, and those in their order.
    pub fn subtree(&self, top: Slot) -> impl Iterator<Item = Slot> {
        let mut ahead = vec![top];
        std::iter::from_fn(move || ahead.pop().inspect(|inode| ahead.extend(self.children(*inode).iter().rev())))
    }

    /// The directories among those. It passes over the entries of each that has only files.
    pub fn directories(&self, top: Slot) -> impl Iterator<Item = Slot> {
        let mut ahead = Vec::from_iter(self[top].is_directory().then_some(top));
        std::iter::from_fn(move || {
            let next = ahead.pop()?;
            if self.below(next).directories.0 > 0 {
                ahead.extend(self.children(next).iter().rev().filter(|child| self[*child].is_directory()));
            }
            Some(next)
        })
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
        let is_own = |child| self.inodes.rows().contains(child) && self[child].parent == inode;
        require(children.iter().all(is_own), "has a directory with a child that is not its own")?;
        let is_in_order =
            children.iter().is_sorted_by(|one, next| compare_names(self[*one].name(), self[*next].name()).is_lt());
        require(is_in_order, "has a directory whose names repeat, or are out of order")
    }

    /// Makes an inode that is in no directory yet. The first one is the root.
    pub(super) fn make(&mut self, make: &Make) -> Slot {
        let (kind, body, accessed) = match make.file {
            None => (Kind::Directory, self.directories.insert(Directory::default()), 0),
            Some(_) => (Kind::NoBlock, 0, make.time),
        };
        let (attributes, name, times) = (self.attributes.share_those_of(make), Name::new(""), Pair::default());
        let inode = self.inodes.insert(Inode { id: make.id, parent: ROOT, name, attributes, times, kind, body });
        self.set_times(inode, Some(make.time), Some(accessed));
        inode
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
        let last = siblings.iter().next_back();
        let position = match last.is_some_and(|last| compare_names(self[last].name(), name.as_bytes()).is_lt()) {
            true => siblings.end(),
            false => self.position(parent, name.as_bytes()).err().ok_or("the name is taken")?,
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
        if let Some(directory) = self.directory_mut(inode) {
            *directory = Directory::default();
        }
    }

    /// For a new one, in place of attaching it.
    pub(super) fn restore_deleted(&mut self, inode: Slot, name: &str) {
        self.inodes[inode].name = Name::new(name);
        self.mark_deleted(inode);
    }

    /// For one that is detached. Its tree becomes garbage.
    pub(super) fn discard(&mut self, top: Slot) {
        self.inodes[top].parent = DELETED;
        self.garbage.push(top);
    }

    pub fn has_garbage(&self) -> bool {
        !self.garbage.is_empty()
    }

    pub(super) fn garbage(&self) -> impl Iterator<Item = Slot> {
        self.garbage.iter().flat_map(|top| self.subtree(*top))
    }

    /// The next inode to free, which has no children left. Its ancestors stay until then, so it still has a lineage.
    pub(super) fn take_garbage(&mut self) -> Option<Slot> {
        while let Some(child) = self.directory_mut(*self.garbage.last()?).and_then(|it| it.children.pop()) {
            self.garbage.push(child);
        }
        self.garbage.pop()
    }

    /// Adds to the totals of this directory, and of those above it.
    pub(super) fn add_below(&mut self, mut directory: Slot, change: Totals) {
        while directory != DELETED {
            self.set_below(directory, self.below(directory) + change);
            directory = if directory == ROOT { DELETED } else { self[directory].parent };
        }
    }

    pub(super) fn set_below(&mut self, directory: Slot, totals: Totals) {
        if let Some(directory) = self.directory_mut(directory) {
            directory.below = totals;
        }
    }

    pub(super) fn take_blocks(&mut self, file: Slot) -> Vec<Slot> {
        let Inode { kind, body, .. } = &mut self.inodes[file];
        let blocks = match kind {
            Kind::OneBlock => vec![*body],
            Kind::BlockList => self.block_lists.remove(*body),
            Kind::NoBlock | Kind::Directory => return Vec::new(),
        };
        *kind = Kind::NoBlock;
        blocks
    }

    /// Frees one detached inode, but not its children or blocks.
    pub(super) fn free(&mut self, inode: Slot) {
        self.xattrs.remove(&inode);
        self.wide_times.forget(inode);
        let Inode { attributes, kind, body, .. } = self.inodes.remove(inode);
        self.attributes.release(attributes);
        match kind {
            Kind::Directory => drop(self.directories.remove(body)),
            Kind::BlockList => drop(self.block_lists.remove(body)),
            Kind::NoBlock | Kind::OneBlock => {}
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
        let former = self.wide_times.unpack(inode, self[inode].times);
        let times = (modified.unwrap_or(former.0), accessed.unwrap_or(former.1));
        self.inodes[inode].times = self.wide_times.pack(inode, times);
    }

    pub(super) fn push_block(&mut self, file: Slot, block: Slot) {
        let Inode { kind, body, .. } = &mut self.inodes[file];
        match kind {
            Kind::NoBlock => (*kind, *body) = (Kind::OneBlock, block),
            Kind::OneBlock => (*kind, *body) = (Kind::BlockList, self.block_lists.insert(vec![*body, block])),
            Kind::BlockList => self.block_lists[*body].push(block),
            Kind::Directory => unreachable!("only files get blocks"),
        }
    }

    pub(super) fn pop_block(&mut self, file: Slot) -> Option<Slot> {
        match self[file].kind {
            Kind::BlockList => self.block_lists[self.inodes[file].body].pop(),
            _ => self.take_blocks(file).pop(),
        }
    }

    fn directory(&self, inode: Slot) -> Option<&Directory> {
        let inode = &self[inode];
        inode.is_directory().then(|| &self.directories[inode.body])
    }

    fn directory_mut(&mut self, inode: Slot) -> Option<&mut Directory> {
        let inode = &self.inodes[inode];
        inode.is_directory().then(|| &mut self.directories[inode.body])
    }

    fn changed_children(&mut self, directory: Slot, time: u64) -> Checked<&mut Children> {
        if time > self.modified(directory) {
            self.set_times(directory, Some(time), None);
        }
        Ok(&mut self.directory_mut(directory).ok_or("it takes a file for a directory")?.children)
    }
}
