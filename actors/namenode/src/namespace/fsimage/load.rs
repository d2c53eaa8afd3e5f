//! Builds a namespace from an fsimage, in one pass over each section.
//!
//! Inodes come in any order, and before the lists of children. So each is first *loose*, in no directory, and those that
//! are still out of the root's reach at the end are the ones that only snapshots have.

use std::collections::BTreeMap;

use howdah_protocol::hdfs::Block;

use super::container::Image;
use super::messages::{self, CachesHeader, Children, Info, InodesHeader, Reference, TokensHeader, section};
use super::packing::{Unpacked, Unpacker};
use super::{Obstacle, Outcome, PROGRESS_STRIDE, Progress};
use crate::namespace::edit::{Counters, Identity, LastBlock, Make, NewFile, Origin, Quota};
use crate::namespace::{Attributes, Namespace, ROOT, ROOT_ID, Slot, UNKNOWN_NODES, require, successor};

pub struct Loaded {
    pub namespace: Namespace,
    /// The last one that the image has.
    pub transaction: u64,
    /// Each with the paths that have it, if it is about paths. With any that stops the move, the namespace is not whole.
    pub obstacles: BTreeMap<Obstacle, Vec<String>>,
}

pub(super) struct Loader<'a> {
    pub image: &'a Image,
    pub namespace: Namespace,
    pub unpacker: Unpacker,
    pub references: Vec<Reference>,
    /// They are set last, since each then counts what is below it.
    pub quotas: BTreeMap<Slot, Quota>,
    /// Each with an inode's id.
    obstacles: Vec<(Obstacle, u64)>,
}

pub fn load(image: &Image, identity: Identity, progress: Progress<'_>) -> Outcome<Loaded> {
    let info: Info = image.section(section::INFO).expect()?;
    require(info.namespace_id == identity.namespace_id, "it is of another namespace than VERSION names")?;
    let (unpacker, namespace) =
        (Unpacker::read(image.section(section::STRINGS))?, Namespace { identity, ..Namespace::default() });
    let (references, quotas, obstacles) = Default::default();
    let mut loader = Loader { image, namespace, unpacker, references, quotas, obstacles };
    loader.load_inodes(progress)?;
    loader.load_children()?;
    loader.load_snapshots()?;

    let Loader { mut namespace, quotas, obstacles: of_inodes, .. } = loader;
    namespace.total_all_anew();
    quotas.into_iter().for_each(|(directory, quota)| namespace.set_quota(directory, quota));
    let generation = successor(info.last_generation.max(info.last_legacy_generation))?;
    namespace.end_image(Counters { block_id: successor(info.last_block_id)?, generation, ..Counters::default() });
    namespace.origin = Some(Origin {
        layout: image.layout(),
        kept_below: Some(namespace.next_block_id),
        last_legacy_generation: info.last_legacy_generation,
        legacy_generation_limit: info.legacy_generation_limit,
        last_striped_block_id: info.last_striped_block_id,
    });
    if let Some(defect) = namespace.defect().or_else(|| namespace.check_invariants().err()) {
        return Err(format!("its namespace {defect}").into());
    }

    let mut obstacles: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (obstacle, inode) in of_inodes.into_iter().filter_map(|(it, id)| Some((it, namespace.tree.find(id)?))) {
        obstacles.entry(obstacle).or_default().push(namespace.last_view(inode).path());
    }
    obstacles.values_mut().for_each(|paths| paths.sort_unstable());
    let tokens = image.section(section::TOKENS).next::<TokensHeader>()?.unwrap_or_default().tokens;
    let pools = image.section(section::CACHES).next::<CachesHeader>()?.unwrap_or_default().pools;
    let of_cluster = [
        (Obstacle::RollingUpgrade, info.rolling_upgrade_start.is_some()),
        (Obstacle::DelegationToken, tokens > 0),
        (Obstacle::CachePool, pools > 0),
    ];
    obstacles.extend(of_cluster.into_iter().filter(|(_, is_there)| *is_there).map(|(it, _)| (it, Vec::new())));
    Ok(Loaded { namespace, transaction: info.transaction, obstacles })
}

pub(super) fn check_name(name: &str) -> Outcome {
    Ok(require(!matches!(name, "" | "." | "..") && !name.contains('/'), "an inode has a name that cannot be")?)
}

impl Loader<'_> {
    pub fn inode(&self, id: u64) -> Outcome<Slot> {
        Ok(self.namespace.tree.find(id).ok_or("it names an inode that it lacks")?)
    }

    /// Each inode, with its name there.
    pub fn named(&self, ids: &[u64], references: &[u32]) -> Outcome<Vec<(Slot, String)>> {
        let referred = references.iter().map(|position| {
            let reference = self.references.get(*position as usize).ok_or("it names a reference that it lacks")?;
            Ok((reference.id, reference.name.clone()))
        });
        let with_name = |child: Outcome<(u64, Option<String>)>| {
            let (id, name) = child?;
            let inode = self.inode(id)?;
            let name = name.unwrap_or_else(|| String::from_utf8_lossy(self.namespace.tree[inode].name()).into_owned());
            check_name(&name)?;
            require(inode != ROOT, "a directory has the root as a child")?;
            Ok((inode, name))
        };
        ids.iter().map(|id| Ok((*id, None))).chain(referred).map(with_name).collect()
    }

    /// `is_open` says that its length is not final.
    pub fn add_block(&mut self, file: Slot, block: &Block, is_open: bool) -> Outcome<Slot> {
        let (Block { id, generation, .. }, nodes) = (*block, Vec::from_iter(is_open.then(|| UNKNOWN_NODES.into())));
        let stored = LastBlock { file: 0, id, generation, length: block.length(), committed: !is_open, nodes };
        Ok(self.namespace.restore_block(file, &stored)?)
    }

    fn load_inodes(&mut self, progress: Progress<'_>) -> Outcome {
        let mut section = self.image.section(section::INODES);
        let InodesHeader { last_id, count } = section.expect()?;
        self.namespace.next_inode_id = successor(last_id)?;
        // It must have the first slot.
        self.namespace.make(&Make { id: ROOT_ID, ..Make::default() })?;
        for done in 0..count {
            self.add_inode(section.expect()?)?;
            if done % PROGRESS_STRIDE == 0 {
                progress(done, count);
            }
        }
        Ok(require(self.namespace.tree.count() as u64 == count, "it does not have the root just once")?)
    }

    fn add_inode(&mut self, stored: messages::Inode) -> Outcome {
        let (mut state, obstacles) = self.unpack(&stored)?;
        self.obstacles.extend(obstacles.into_iter().map(|obstacle| (obstacle, stored.id)));
        let writer = stored.file.as_ref().and_then(|file| file.writer.as_ref());
        if let Some((file, writer)) = state.inode.file.as_mut().zip(writer) {
            require(!writer.client.is_empty(), "an open file has no writer")?;
            file.client.clone_from(&writer.client);
        }
        let inode = if stored.id == ROOT_ID {
            require(state.inode.file.is_none(), "its root is a file")?;
            self.namespace.tree.set_attributes(ROOT, Attributes::of(&state.inode));
            ROOT
        } else {
            state.inode.id = stored.id;
            let inode = self.namespace.make(&state.inode)?;
            self.namespace.tree.make_loose(inode, &stored.name);
            inode
        };
        self.namespace.tree.set_times(inode, Some(state.inode.time), Some(state.accessed));
        self.namespace.tree.set_xattrs(inode, state.xattrs);
        self.quotas.extend(state.quota.map(|quota| (inode, quota)));
        let blocks = stored.file.as_ref().filter(|file| !file.is_striped).map_or(&[][..], |file| &file.blocks);
        for (position, block) in blocks.iter().enumerate() {
            let block = self.add_block(inode, block, writer.is_some() && position + 1 == blocks.len())?;
            self.namespace.tree.push_block(inode, block);
        }
        Ok(())
    }

    fn unpack(&self, inode: &messages::Inode) -> Outcome<Unpacked> {
        match (&inode.file, &inode.directory, &inode.symbolic_link) {
            (Some(file), None, None) => self.unpacker.file(file),
            (None, Some(directory), None) => self.unpacker.directory(directory),
            // An empty file stands in for it, so that it has a path to be named by.
            (None, None, Some(_)) => {
                let mut unpacked = Unpacked::default();
                unpacked.0.inode.file = Some(NewFile { replication: 1, block_size: 1, client: String::new() });
                Ok((unpacked.0, vec![Obstacle::SymbolicLink]))
            }
            _ => Err("an inode is of no kind".into()),
        }
    }

    fn load_children(&mut self) -> Outcome {
        let mut section = self.image.section(section::REFERENCES);
        while let Some(reference) = section.next()? {
            self.references.push(reference);
        }
        let mut section = self.image.section(section::CHILDREN);
        while let Some(Children { parent, ids, references }) = section.next()? {
            let parent = self.inode(parent)?;
            for (child, name) in self.named(&ids, &references)? {
                require(self.namespace.tree[child].is_deleted(), "an inode is in two directories")?;
                self.namespace.tree.attach(child, parent, &name, 0)?;
            }
        }
        let tree = &self.namespace.tree;
        let reached = tree.loose().chain([ROOT]).flat_map(|top| tree.subtree(top));
        Ok(require(reached.count() == tree.count(), "a directory is inside itself")?)
    }
}
