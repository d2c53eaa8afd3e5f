//! Adds files that were written elsewhere, all at one sequence id.
//!
//! The files are the user's only copy. So the manifest says where each came from before it is moved, and after a
//! failure or a crash they are moved back.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::refusal;
use howdah_table_model::SEQUENCE_MARK;

use super::RegionHandle;
use super::contents::Change;
use super::manifest::{BulkLoadMove, FileEntry};
use super::messages::Apply;
use crate::clock::Sequence;
use crate::compactor::Reconsider;
use crate::files::{Files, parent_of};

struct Incoming {
    family: usize,
    name: String,
    paths: BulkLoadMove,
}

impl RegionHandle {
    /// Takes the files at these paths, by family. It runs to its end even if the caller stops waiting.
    pub async fn bulk_load(self: &Arc<Self>, files: Vec<(Bytes, String)>) -> Result<(), RemoteError> {
        let directory = &self.core.directory;
        let plan = |(family, from): (Bytes, String)| {
            let unknown = || refusal(format!("{} has no column family {}", self.schema.name, family.escape_ascii()));
            let family = self.schema.family_index(&family).ok_or_else(unknown)?;
            // In a snapshot, only the name tells Apache that the file's cells outrank the earlier writes.
            let name = format!("{}{SEQUENCE_MARK}{}_", directory.new_name(), self.core.shared.tick().0);
            let destinations = directory.destinations(&self.schema.families[family], &name);
            Ok(Incoming { family, name, paths: BulkLoadMove { from, destinations } })
        };
        let incoming = files.into_iter().map(plan).collect::<Result<_, RemoteError>>()?;
        self.core.shared.env.spawn(self.clone().load_files(incoming)).await.map_err(|_| self.core.closed())?
    }

    async fn load_files(self: Arc<Self>, incoming: Vec<Incoming>) -> Result<(), RemoteError> {
        let (core, moves) = (&self.core, incoming.iter().map(|it| it.paths.clone()).collect::<Vec<_>>());
        let _keeps_region_from_closing = core.delay_close().await;
        self.flush().await?;
        core.while_open(|state| state.contents_mut().begin_bulk_load(&moves))?;
        let outcome = match self.take_in(incoming).await {
            Ok(change) => self.actor.send(Apply(change)).await.ok().and_then(Result::ok).ok_or_else(|| core.closed()),
            Err(error) => Err(RemoteError::io(format!("cannot load files into {}: {error}", core.directory))),
        };
        if outcome.is_ok() {
            core.commit_until_done(false).await;
        } else {
            // Once the region is closed, a split or a drop may delete its directory.
            core.until_done("give back the files of a bulk load into", || give_back(&*core.shared.files, &moves)).await;
            core.update(|state| state.contents_mut().abandon_bulk_load(&moves));
        }
        core.shared.compactor.do_send(Reconsider(super::region_key(&core.info)));
        outcome
    }

    async fn take_in(&self, incoming: Vec<Incoming>) -> io::Result<Change> {
        self.core.commit(false).await?;
        let mut files = Vec::new();
        for Incoming { family: index, name, paths } in incoming {
            let (directory, family) = (&self.core.directory, &self.schema.families[index]);
            self.core.shared.files.rename(&paths.from, &directory.draft_path(&name)).await?;
            if let Some(replicas) = family.replication {
                self.core.shared.files.set_replication(&directory.draft_path(&name), replicas).await?;
            }
            directory.place(family, &name).await?;
            let entry = FileEntry::own(name, Sequence::NEVER..Sequence::NEVER, Sequence::NEVER);
            files.push((index, directory.open(family, entry).await?));
        }
        Ok(Change::Load(files))
    }
}

/// Undoes those of the moves that were made, unless a file has taken the old place.
pub async fn give_back(files: &dyn Files, moves: &[BulkLoadMove]) -> io::Result<()> {
    for BulkLoadMove { from, destinations } in moves {
        for destination in destinations {
            if exists(files, destination).await? && !exists(files, from).await? {
                files.mkdirs(parent_of(from)).await?;
                files.rename(destination, from).await?;
            }
        }
    }
    Ok(())
}

async fn exists(files: &dyn Files, path: &str) -> io::Result<bool> {
    let (directory, name) = path.rsplit_once('/').unwrap_or_default();
    Ok(files.list(directory).await?.iter().any(|entry| entry == name))
}
