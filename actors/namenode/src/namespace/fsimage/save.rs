//! Writes a namespace as an fsimage.

use std::io;

use howdah_protocol::hdfs::{Block, RECOVERY_HOLDER};

use super::container::ImageWriter;
use super::messages::{self, Children, DIRECTORY, FILE, Info, InodesHeader, Reference, section};
use super::packing::Packer;
use super::{PROGRESS_STRIDE, Progress};
use crate::namespace::{Applied, InodeView, Namespace, ROOT, Slot, SnapshotId, Writer};

/// What Apache's counters are in a file system that has never had such a block.
const NO_LEGACY_GENERATION: u64 = 1000;
const NO_STRIPED_BLOCK: u64 = i64::MIN.cast_unsigned();

pub(super) struct Saver<'a> {
    pub namespace: &'a Namespace,
    pub output: &'a mut ImageWriter,
    pub packer: Packer,
    pub references: Vec<Reference>,
    /// For each snapshot, the first inode's id that it does not see. They rise together.
    pub inode_limits: Vec<(u64, SnapshotId)>,
}

pub fn save(
    mut namespace: Namespace,
    transaction: u64,
    output: &mut ImageWriter,
    progress: Progress<'_>,
) -> io::Result<()> {
    for backup in Vec::from_iter(namespace.snapshots.of_kind(ROOT, true)) {
        namespace.snapshots.delete(backup).map_err(io::Error::other)?;
    }
    namespace.collect(0..=u64::MAX, &mut Applied::default());
    let namespace = &namespace;
    let is_unfinished = |file: &Slot| {
        namespace.tree[*file].is_deleted() || namespace.writers.cut_of(namespace.tree[*file].id).is_some()
    };
    if let Some(file) = namespace.writers.after(0).filter_map(|(id, _)| namespace.tree.find(id)).find(is_unfinished) {
        let path = namespace.last_view(file).path();
        return Err(io::Error::other(format!("{path:?} is being recovered. Start the cluster until that is done")));
    }

    let origin = namespace.origin.as_ref();
    output.put(&Info {
        namespace_id: namespace.identity.namespace_id,
        last_legacy_generation: origin.map_or(NO_LEGACY_GENERATION, |it| it.last_legacy_generation),
        last_generation: namespace.next_generation - 1,
        legacy_generation_limit: origin.map_or(0, |it| it.legacy_generation_limit),
        last_block_id: namespace.next_block_id - 1,
        transaction,
        rolling_upgrade_start: None,
        last_striped_block_id: origin.and_then(|it| it.last_striped_block_id).or(Some(NO_STRIPED_BLOCK)),
    })?;
    output.end_section(section::INFO);
    let inode_limits = namespace.snapshots.inode_limits().collect();
    let mut saver = Saver { namespace, output, packer: Packer::default(), references: Vec::new(), inode_limits };
    saver.save_inodes(progress)?;
    saver.save_children()?;
    saver.save_snapshots()?;
    saver.save_diffs()?;
    saver.references.iter().try_for_each(|reference| saver.output.put(reference))?;
    saver.output.end_section(section::REFERENCES);
    saver.packer.write(saver.output)
}

pub(super) fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

impl<'a> Saver<'a> {
    pub fn inodes(&self) -> impl Iterator<Item = Slot> + use<'a> {
        self.namespace.tree.subtree(ROOT).chain(self.namespace.deleted_inodes())
    }

    pub fn blocks(&self, view: InodeView<'_>) -> Vec<Block> {
        view.blocks().map(|(block, _)| self.namespace.blocks.get(block).to_wire()).collect()
    }

    /// Its name in its last place.
    pub fn name(&self, inode: Slot) -> String {
        self.namespace.places(inode).last().map(|(_, name, _)| text(name)).unwrap_or_default()
    }

    pub fn describe(&mut self, view: InodeView<'_>, name: String) -> messages::Inode {
        let inode = messages::Inode { id: view.id(), name, ..messages::Inode::default() };
        if view.is_directory() {
            return messages::Inode { kind: DIRECTORY, directory: Some(self.packer.directory(view)), ..inode };
        }
        let writer = self.namespace.writers.of(view.id()).map(|writer| match writer {
            Writer::Client(client) => messages::Writer { client: String::from(&**client) },
            Writer::Recovery => messages::Writer { client: RECOVERY_HOLDER.into() },
        });
        let file = messages::File { blocks: self.blocks(view), writer, ..self.packer.file(view) };
        messages::Inode { kind: FILE, file: Some(file), ..inode }
    }

    /// Gives its position.
    pub fn refer(&mut self, reference: Reference) -> u32 {
        self.references.push(reference);
        self.references.len() as u32 - 1
    }

    fn save_inodes(&mut self, progress: Progress<'_>) -> io::Result<()> {
        let count = self.namespace.tree.count() as u64;
        self.output.put(&InodesHeader { last_id: self.namespace.next_inode_id - 1, count })?;
        for (done, inode) in (0..).zip(self.inodes()) {
            let described = self.describe(self.namespace.last_view(inode), self.name(inode));
            self.output.put(&described)?;
            if done % PROGRESS_STRIDE == 0 {
                progress(done, count);
            }
        }
        self.output.end_section(section::INODES);
        Ok(())
    }

    fn save_children(&mut self) -> io::Result<()> {
        let tree = &self.namespace.tree;
        for directory in tree.subtree(ROOT).filter(|inode| !tree.children(*inode).is_empty()) {
            let mut children = Children { parent: tree[directory].id, ..Children::default() };
            for child in tree.children(directory).iter() {
                match self.reference_to_present(child) {
                    Some(reference) => children.references.push(self.refer(reference)),
                    None => children.ids.push(tree[child].id),
                }
            }
            self.output.put(&children)?;
        }
        self.output.end_section(section::CHILDREN);
        Ok(())
    }
}
