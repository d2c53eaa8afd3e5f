//! A page of a directory's entries.

use howdah_protocol::hdfs::listing::{Entry, ListingWriter};
use howdah_protocol::hdfs::{GetPackedListing, PackedListingReply};

use super::access::{EXECUTE, READ};
use super::lookup::Found;
use super::{Caller, Namesystem, Result};
use crate::namespace::{Attributes, InodeView};

struct Page<'a> {
    namesystem: &'a Namesystem,
    /// If it is to have locations.
    reader: Option<&'a Caller<'a>>,
    writer: ListingWriter,
    /// What the last entry's shared fields follow from: its attributes, its kind, and whether it takes snapshots.
    shared: Option<(*const Attributes, bool, bool)>,
    entries: usize,
    locations: usize,
}

impl Page<'_> {
    /// Says whether there is room for another.
    fn add(&mut self, name: &[u8], inode: InodeView<'_>) -> bool {
        let Self { namesystem, reader, .. } = *self;
        let shared = (inode.attributes() as *const _, inode.is_directory(), namesystem.is_snapshottable(inode));
        if self.shared.replace(shared) != Some(shared) {
            self.writer.share(&namesystem.status(inode));
        }
        let entry = Entry {
            name,
            length: inode.length(),
            modification_time: inode.modified(),
            access_time: inode.accessed(),
            file_id: inode.id(),
            children: inode.child_count() as i32,
            locations: reader.and_then(|caller| namesystem.locations_for(caller, inode)),
        };
        self.writer.add(&entry);
        let blocks = entry.locations.iter().flat_map(|file| &file.blocks);
        self.locations += blocks.map(|block| block.locations.len()).sum::<usize>();
        self.entries += 1;
        self.entries.max(self.locations) < namesystem.config.listing_limit
    }
}

impl Namesystem {
    pub fn get_listing(&self, caller: &Caller<'_>, request: &GetPackedListing) -> Result<PackedListingReply> {
        let Some(found) = self.find(caller, &request.path)? else { return Ok(PackedListingReply::default()) };
        let inode = match found {
            Found::Inode(inode) => inode,
            Found::Snapshots(top) => self.namespace.view(top),
        };
        let (limit, reader) = (self.config.listing_limit, request.need_locations.then_some(caller));
        let writer = ListingWriter::with_room_for(inode.child_count().clamp(1, limit.max(1)));
        let mut page = Page { namesystem: self, reader, writer, shared: None, entries: 0, locations: 0 };
        if !inode.is_directory() {
            page.add(b"", inode);
            return Ok(page.writer.finish(0));
        }
        self.check_view(caller, inode, READ | EXECUTE)?;
        let remaining = if let Found::Inode(InodeView { snapshot: None, slot, .. }) = found {
            let (tree, children) = (&self.namespace.tree, self.namespace.tree.children(slot));
            let position = tree.position(slot, &request.start_after);
            let (start, skipped) = (position.unwrap_or_else(|gap| gap), usize::from(position.is_ok()));
            let mut ahead = children.starting_at(start).skip(skipped);
            ahead.all(|child| page.add(tree[child].name(), self.namespace.view(child)));
            children.len() - children.rank(start) - skipped - page.entries
        } else {
            let mut ahead = self.entries(caller, found, &request.start_after);
            ahead.all(|(name, child)| page.add(name, child));
            // A snapshot's entries have to be counted one by one, and clients ask only whether there are any.
            ahead.take(limit).count()
        };
        Ok(page.writer.finish(remaining as u32))
    }
}
