//! The archive, and the one place where its files are deleted.
//!
//! Once a table has had a snapshot, none of its store files is deleted by a region or with one. They go to the archive,
//! under the same path. A file there is garbage if no snapshot names it and no region links to it. Nothing can then come
//! to use it, since a new snapshot has only what regions have, and a new clone only what a snapshot has.
//!
//! A pass reads the archive, the links and the snapshots, in that order. A snapshot that begins after the second step can
//! name no file of the first but those links. But a clone could take a file over from a snapshot that is then deleted, and
//! the pass would miss both. So it counts only if no clone was made during it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use howdah_dfs_client::{Error, ErrorKind, FileSystem};
use howdah_protocol::RemoteError;
use howdah_table_model::{INCOMING_SNAPSHOTS, archive_directory, archived_path, has_expired};

use super::SnapshotService;
use super::directory::{CALLS_AT_ONCE, ReadError};
use crate::layout::names;
use crate::state::Switch;
use crate::work::{WorkError, Worker};

/// After a pass that a clone has made void, and while a snapshot is being taken.
const PAUSE: Duration = Duration::from_secs(1);

/// What is below a directory, apart from hidden names. Each directory comes before its children.
#[derive(Default)]
struct Tree {
    directories: Vec<String>,
    files: Vec<String>,
}

/// Moves the store files below a table's or a region's directory to the archive.
pub async fn archive_tree(worker: &Worker, top: &str) -> Result<(), WorkError> {
    let (fs, root, files) = (&worker.fs, &worker.snapshots.root, list_tree(&worker.fs, top).await?.files);
    // The files cannot go through the Master's own directory, since readers must find them at every moment. But if that
    // is still there, the listing has no file of a table that a later Master has made under the same name.
    worker.confirm_lock().await?;
    let archive = |file: String| async move {
        let archived = archived_path(root, &file);
        fs.mkdirs(archived.rsplit_once('/').unwrap_or_default().0).await?;
        fs.rename_overwriting(&file, &archived).await
    };
    stream::iter(files).map(archive).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;
    worker.has_garbage.set(true);
    Ok(())
}

async fn list_tree(fs: &FileSystem, top: &str) -> Result<Tree, Error> {
    let (mut tree, mut ahead) = (Tree::default(), vec![top.to_owned()]);
    while let Some(directory) = ahead.pop() {
        let entries = match fs.list(&directory).await {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            entries => entries?,
        };
        for entry in entries.into_iter().filter(|entry| !entry.name().starts_with('.')) {
            if entry.is_dir { &mut ahead } else { &mut tree.files }.push(entry.path);
        }
        tree.directories.push(directory);
    }
    Ok(tree)
}

impl SnapshotService {
    /// Makes a pass after each deletion, and each `period`.
    pub async fn collect(self: Arc<Self>, period: Duration) {
        let Worker { env, has_garbage, .. } = &*self.worker;
        loop {
            let _ = env.timeout(period, has_garbage.wait_for(|has_garbage| has_garbage.then_some(()))).await;
            has_garbage.set(false);
            if let Err(error) = self.delete_expired().await {
                log::debug!("cannot delete the snapshots that have expired: {error}");
            }
            match self.pass().await {
                Ok(true) => {}
                Ok(false) => {
                    has_garbage.set(true);
                    env.sleep(PAUSE).await;
                }
                Err(error) => log::warn!("the archive keeps all its files for now: {}", error.message),
            }
        }
    }

    async fn delete_expired(&self) -> Result<(), RemoteError> {
        let (directory, now) = (&self.worker.snapshots, self.worker.env.wall_millis());
        for snapshot in
            directory.descriptions().await.map_err(ReadError::from)?.iter().filter(|it| has_expired(it, now))
        {
            let _no_clone = self.readers.write().await;
            let name = snapshot.name.clone();
            let may_go = self.decide(move |state, _| {
                Ok(state.is_on(Switch::SnapshotCleanup)
                    && state.last_snapshot(&name).is_none_or(|(_, is_running)| !is_running))
            });
            // Another may have taken its name since.
            if may_go.await? && self.find(&snapshot.name).await?.as_ref() == Some(snapshot) {
                log::info!("deleting the snapshot {}, whose TTL is over", snapshot.name);
                self.remove(&snapshot.name).await?;
            }
        }
        Ok(())
    }

    /// False if it has to be made again.
    async fn pass(&self) -> Result<bool, RemoteError> {
        let (fs, archive) = (&self.worker.fs, archive_directory(&self.worker.snapshots.root));
        if !fs.exists(&archive).await.map_err(ReadError::from)? {
            return Ok(true);
        }
        let Tree { directories, mut files } = list_tree(fs, &archive).await.map_err(ReadError::from)?;
        let (links, last_clone) = loop {
            match self.decide(|state, _| Ok(state.links().map(|links| (links, state.last_clone)))).await? {
                Some(found) => break found,
                None => self.worker.env.sleep(PAUSE).await,
            }
        };
        let named = self.files_of_snapshots().await?;
        // A snapshot that is copied in may count on a file that is about to go. Its clone will then find that missing.
        let _no_clone = self.readers.write().await;
        if self.decide(|state, _| Ok(state.last_clone)).await? != last_clone {
            return Ok(false);
        }
        self.worker.confirm_lock().await.map_err(|error| RemoteError::io(error.to_string()))?;
        let is_used =
            |file: &String| file.get(archive.len() + 1..).is_some_and(|it| named.contains(it) || links.contains(it));
        let in_use = files.iter().filter(|file| is_used(file));
        let needed: BTreeSet<_> =
            in_use.flat_map(|file| file.match_indices('/').map(|(end, _)| file[..end].to_owned())).collect();
        files.retain(|file| !is_used(file));
        let deletions = stream::iter(files).map(|file| async move { fs.delete(&file).await.map(drop) });
        deletions.buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await.map_err(ReadError::from)?;
        for directory in directories.iter().rev().filter(|directory| !needed.contains(*directory)) {
            // It is refused if a file has arrived meanwhile.
            let _ = fs.delete(directory).await;
        }
        Ok(true)
    }

    /// A snapshot that cannot be read may name any file, so it ends the pass.
    async fn files_of_snapshots(&self) -> Result<BTreeSet<String>, ReadError> {
        let (directory, mut named) = (&self.worker.snapshots, BTreeSet::new());
        let mut add = |found: Option<(_, Vec<howdah_table_model::SnapshotFile>)>| {
            named.extend(found.into_iter().flat_map(|(_, files)| files).map(|file| file.link.path));
        };
        // These come first, since they turn into the others.
        for name in names(&directory.fs, &directory.path(INCOMING_SNAPSHOTS)).await? {
            match directory.files(&format!("{INCOMING_SNAPSHOTS}/{name}")).await {
                // Its files are copied only after its manifest, so the archive's listing had none of them.
                Err(ReadError::Damaged(..)) => {}
                found => add(found?),
            }
        }
        for name in directory.names().await? {
            add(directory.files(&name).await?);
        }
        Ok(named)
    }
}
