//! Moves a namespace between Apache's NameNode and Howdah's, while both are stopped. Every call blocks on the disk.
//!
//! The identity of the file system and all ids are kept, so DataNodes of either kind go on with the blocks that they have.

mod edits;
mod name_directory;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use howdah_protocol::group::LogId;
use howdah_protocol::hdfs::NAMENODE_LAYOUT_VERSION;
use howdah_runtime::Env;

use crate::journal::directory::Directory;
use crate::journal::state::{Replay, State};
use crate::namespace::fsimage::Loaded;
pub use crate::namespace::fsimage::{LAYOUTS, Obstacle, Progress};
use crate::namespace::{Namespace, ROOT};
pub use name_directory::NameDirectory;

/// What an Apache NameNode's directory has.
pub struct Survey {
    pub cluster_id: String,
    pub contents: Contents,
    /// Each with the paths that have it, if it is about paths.
    pub obstacles: BTreeMap<Obstacle, Vec<String>>,
    /// Why the image may lack changes.
    pub staleness: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub directories: u64,
    pub files: u64,
    pub open_files: u64,
    pub snapshots: u64,
    pub blocks: u64,
    pub bytes: u64,
}

impl Survey {
    pub fn can_move(&self) -> bool {
        self.staleness.is_none() && !self.obstacles.keys().any(|obstacle| obstacle.stops_the_move())
    }
}

impl Contents {
    fn of(namespace: &Namespace) -> Self {
        let (tree, snapshots) = (&namespace.tree, &namespace.snapshots);
        let mut contents = Self {
            open_files: namespace.writers.count() as u64,
            snapshots: snapshots.snapshottable().flat_map(|top| snapshots.of_kind(top, false)).count() as u64,
            blocks: namespace.blocks.count() as u64,
            bytes: namespace.blocks.iter().fold(0, |sum, (_, block)| sum.saturating_add(block.length)),
            ..Self::default()
        };
        for inode in tree.subtree(ROOT) {
            *if tree[inode].is_directory() { &mut contents.directories } else { &mut contents.files } += 1;
        }
        contents
    }
}

/// Changes nothing.
pub fn check(source: &NameDirectory, progress: Progress<'_>) -> io::Result<Survey> {
    read(source, progress).map(|(survey, _)| survey)
}

/// Writes `data` only if the survey finds that the namespace can move.
pub fn import(env: &Env, source: &NameDirectory, data: &Path, progress: Progress<'_>) -> io::Result<Survey> {
    if !Directory::is_vacant(&*env.disk(), data)? {
        return Err(io::Error::other(format!("{} is not empty. Choose a new directory", data.display())));
    }
    let (survey, state) = read(source, progress)?;
    if survey.can_move() {
        Directory::open(env.disk(), data)?.replace_with_image_of(&state, &[], env.random())?;
    }
    Ok(survey)
}

/// `layout` is that of the release which is to start on it: by default the one that the namespace came from.
pub fn export(
    env: &Env,
    data: &Path,
    target: &NameDirectory,
    layout: Option<i32>,
    progress: Progress<'_>,
) -> io::Result<Contents> {
    target.check_vacant()?;
    let no_journal = || io::Error::other(format!("{} is no NameNode's directory", data.display()));
    Directory::peek(env.disk(), data).list().ok().filter(|it| !it.segments.is_empty()).ok_or_else(no_journal)?;
    let (directory, mut replay) = (Directory::open(env.disk(), data)?, Replay::default());
    let listing = directory.inventory()?.ok_or_else(no_journal)?.listing;
    let (newest, _) = directory.current.read(&listing, |file, batch| file.replay(&mut replay, batch))?;
    let State { namespace, last, .. } = replay.finish().map_err(|cause| newest.damage(cause))?;
    let layout = layout.or(namespace.origin().map(|origin| origin.layout)).unwrap_or(NAMENODE_LAYOUT_VERSION);
    let contents = Contents::of(&namespace);
    target.write(namespace, last.index.max(last.term) + 1, layout, progress).map(|()| contents)
}

fn read(source: &NameDirectory, progress: Progress<'_>) -> io::Result<(Survey, State)> {
    let Loaded { namespace, transaction, obstacles } = source.read(progress)?;
    let (cluster_id, contents) = (namespace.identity().cluster_id.clone(), Contents::of(&namespace));
    let (transaction, staleness) = source.review_edits(transaction)?;
    let survey = Survey { cluster_id, contents, obstacles, staleness };
    // A running DataNode obeys the NameNode that names the highest number. Apache names its transaction, and Howdah its term.
    let last = LogId { term: transaction + 1, index: transaction + 1 };
    Ok((survey, State { namespace, last, ..State::default() }))
}
