//! Makes the next image from the last one and the segments after it, without loading the whole namespace.
//!
//! Nearly all of an image is closed files that no edit has named since. They are *omitted*: they stay on disk while the
//! edits are applied to the rest, and are then copied to the new image if their directories still exist. An edit can
//! reach them only through a snapshot of their directory. The namespace notes that, and the merge begins again with that
//! directory whole.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use howdah_runtime::Disk;

use super::folder::{Folder, Stored};
use super::image::Writer;
use super::state::{State, is_entry, take_entry};
use crate::namespace::edit::{Edit, EditReader, Restore};
use crate::namespace::{Slot, compare_names};

pub struct Checkpoint {
    source: Folder,
    /// The image that it begins with, or 0.
    base: u64,
    needed: Needed,
    /// Without the omitted files.
    pub state: State,
}

/// The ids of what has to be loaded.
#[derive(Default)]
struct Needed {
    inodes: BTreeSet<u64>,
    /// A concat can leave a snapshot's block to a file that no snapshot sees.
    blocks: BTreeSet<u64>,
    directories: BTreeSet<u64>,
}

impl Needed {
    fn find(source: &Folder, last: u64) -> io::Result<Self> {
        let (mut needed, mut reader) = (Self::default(), EditReader::default());
        source.read_through(last, |file, batch| {
            let mut body = batch.body;
            while !body.is_empty() {
                match file {
                    Stored::Image(_) if Edit::skip_restore(&mut body) => {}
                    Stored::Image(_) if !is_entry(body) => needed.note(reader.take(&mut body)?),
                    _ => {
                        let entry = take_entry(&mut body)?;
                        let mut edits = entry.edits();
                        while !edits.is_empty() {
                            needed.note(reader.take(&mut edits)?);
                        }
                    }
                }
            }
            Ok(())
        })?;
        Ok(needed)
    }

    fn note(&mut self, edit: &Edit) {
        self.inodes.extend(edit.subjects());
        if let Edit::History(part) = edit {
            self.blocks.extend(part.version.iter().flat_map(|version| &version.blocks).map(|block| block.id));
        }
    }

    fn omits(&self, restore: &Restore) -> bool {
        let Restore { inode, blocks, kept_blocks, in_recovery, is_deleted, .. } = restore;
        let is_closed_file = inode.file.as_ref().is_some_and(|file| file.client.is_empty());
        let is_special = *in_recovery || *is_deleted || !kept_blocks.is_empty();
        let is_needed = || {
            self.inodes.contains(&inode.id)
                || self.directories.contains(&inode.parent)
                || blocks.iter().any(|block| self.blocks.contains(&block.id))
        };
        is_closed_file && !is_special && !is_needed()
    }
}

impl Checkpoint {
    /// Up to transaction `last`, which ends a segment.
    pub fn merge(source: &Folder, last: u64) -> io::Result<Self> {
        let (base, mut needed) = (source.list()?.checkpoint(), Needed::find(source, last)?);
        loop {
            let mut state = source.merge_omitting(last, |restore| needed.omits(restore))?;
            let missed = state.namespace.omitted.take_missed();
            if missed.is_empty() {
                return Ok(Self { source: source.clone(), base, needed, state });
            }
            needed.directories.extend(missed);
        }
    }

    /// Leaves syncing to the caller.
    pub fn write(&self, disk: &dyn Disk, path: &Path) -> io::Result<()> {
        let (namespace, mut image) = (&self.state.namespace, Writer::create(disk, path, &self.state)?);
        let is_beside_omitted = |inode: Slot| {
            let inode = &namespace.tree[inode];
            !inode.is_directory() && !inode.is_deleted() && namespace.omitted.count(inode.parent) > 0
        };
        namespace.image_of_inodes(|inode| !is_beside_omitted(inode)).try_for_each(|edit| image.put(edit))?;
        if self.base > 0 {
            self.copy_omitted(&mut image)?;
        }
        namespace.image_of_the_rest().try_for_each(|edit| image.put(edit))?;
        image.finish()
    }

    /// The loaded files go between their omitted neighbours, since a directory loads fastest in the order of its names.
    fn copy_omitted(&self, image: &mut Writer) -> io::Result<()> {
        let (namespace, tree) = (&self.state.namespace, &self.state.namespace.tree);
        let (mut begun, mut directory, mut loaded) = (BTreeSet::new(), None, Vec::new());
        let mut copy = |restore: &Restore, record: &[u8]| {
            let Some(parent) = tree.find_live(restore.inode.parent) else { return Ok(()) };
            if directory.replace(parent) != Some(parent) && begun.insert(parent) {
                loaded.drain(..).rev().try_for_each(|file| image.put(namespace.record(file)))?;
                loaded.extend(tree.children(parent).iter().rev().filter(|child| !tree[*child].is_directory()));
            }
            let comes_first =
                |file: &mut Slot| compare_names(tree[*file].name(), restore.inode.name.as_bytes()).is_lt();
            while let Some(file) = loaded.pop_if(comes_first) {
                image.put(namespace.record(file))?;
            }
            image.put_record(record)
        };
        let (mut reader, mut written) = (EditReader::default(), Ok(()));
        let read = self.source.read_image(self.base, |batch| {
            let mut body = batch.body;
            while !body.is_empty() && !is_entry(body) {
                let before = body;
                if let Edit::Restore(restore) = reader.take(&mut body)?
                    && self.needed.omits(restore)
                {
                    written = copy(restore, &before[..before.len() - body.len()]);
                    written.as_ref().map_err(ToString::to_string)?;
                }
            }
            Ok(())
        });
        // A failure to write is no damage to what is read.
        written.and(read)?;
        loaded.into_iter().rev().try_for_each(|file| image.put(namespace.record(file)))
    }
}
