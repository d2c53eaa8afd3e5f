//! Writes one store file from a memstore or from other files, a piece at a time, away from the threads that serve.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use howdah_protocol::hdfs::Claim;
use howdah_runtime::Env;
use howdah_table_model::{Family, Key, cell_ttl};
use tokio::sync::Notify;

use super::core::Core;
use super::manifest::FileEntry;
use crate::clock::Sequence;
use crate::files::{Output, parent_of};
use crate::hfile::{FileOptions, HFileWriter, StoreFile, StoredCell};
use crate::store::{Extent, ListedFile, Memstore, Merge, Pruner, RowRange, Wanted};

const PIECE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Rewrite {
    pub family: usize,
    pub source: Source,
    pub cells: Cells,
    /// No cell of the file is newer than `newest`. Of a memstore, only the cells from `first` to there are taken.
    pub first: Sequence,
    pub newest: Sequence,
}

#[derive(Clone)]
pub enum Source {
    Memstore(Arc<Memstore>),
    /// The work is given up if the region closes.
    Files(Vec<StoreFile>),
}

/// Which cells go to the file. Expiry is judged at the instant.
#[derive(Clone, Copy)]
pub enum Cells {
    All,
    Kept(Extent, i64),
    Dropped(Extent, i64),
}

pub struct Written {
    /// There is none without a cell.
    pub file: Option<ListedFile>,
    pub left_out_cells: bool,
}

impl Rewrite {
    pub async fn run(self, core: &Arc<Core>) -> io::Result<Written> {
        let (directory, family) = (&core.directory, &core.schema.families[self.family]);
        let entry = FileEntry::own(directory.new_name(), self.first..Sequence::NEVER, self.newest);
        let name = entry.name.clone();
        let outcome = async {
            let (wrote, left_out_cells) =
                off_thread(&core.shared.env, self.write(core.clone(), directory.draft_path(&name))).await?;
            if !wrote {
                return Ok(Written { file: None, left_out_cells });
            }
            let opened = match directory.place(family, &name).await {
                Ok(()) => directory.open(family, entry).await,
                Err(error) => Err(error),
            };
            if opened.is_err() {
                // The file may be in place, and the next try writes another.
                let _ = directory.discard(&directory.file_path(family, &name)).await;
            }
            Ok(Written { file: Some(opened?), left_out_cells })
        };
        directory.unless_failed(&name, outcome.await).await
    }

    /// For a file that the region will not have. Gives its length, if there is a cell for it.
    pub async fn run_into(self, core: &Arc<Core>, path: String) -> io::Result<Option<u64>> {
        let files = &core.shared.files;
        files.mkdirs(parent_of(&path)).await?;
        let (wrote, _) = off_thread(&core.shared.env, self.write(core.clone(), path.clone())).await?;
        Ok(if wrote { Some(files.open(&path).await?.length()) } else { None })
    }

    /// Says whether there is a draft, and whether a cell was left out.
    async fn write(self, core: Arc<Core>, path: String) -> io::Result<(bool, bool)> {
        let family = &core.schema.families[self.family];
        let mut merge = Merge::new(RowRange::default(), false);
        match &self.source {
            Source::Memstore(memstore) => merge.add_memstore(memstore),
            Source::Files(files) => files.iter().for_each(|file| merge.add_file(file, Wanted::ALL)),
        }
        merge.seek(Key::first_on_row(b"")).await?;
        let mut judge = match self.cells {
            Cells::All => None,
            Cells::Kept(extent, now) | Cells::Dropped(extent, now) => Some((Pruner::new(family, extent, now), now)),
        };
        // A region closes without a compaction, but not without a flush.
        let claim = if let Source::Files(_) = self.source { Claim::Ordinary } else { Claim::Upkeep };
        let wants_kept = !matches!(self.cells, Cells::Dropped(..));
        let (mut writer, mut output) = (HFileWriter::new(FileOptions::of(family)), None);
        let (mut left_out, mut since_pause) = (false, 0);
        while let Some(cell) = merge.cell() {
            since_pause += cell.encoded.len();
            if matches!(self.source, Source::Files(_)) || (self.first..=self.newest).contains(&cell.sequence) {
                let kept = judge.as_mut().is_none_or(|(pruner, now)| pruner.keeps(cell.key, has_outlived(&cell, *now)));
                match kept == wants_kept {
                    true => writer.append(cell),
                    false => left_out = true,
                }
            }
            merge.advance().await?;
            if since_pause >= PIECE_BYTES {
                since_pause = 0;
                if let Source::Files(_) = self.source {
                    core.while_open(|_| ()).map_err(io::Error::other)?;
                }
                if let Some(piece) = writer.take(PIECE_BYTES / 2) {
                    draft(&mut output, &core, family, &path, claim).await?.write(piece).await?;
                }
                tokio::task::yield_now().await;
            }
        }
        if writer.cells() > 0 {
            draft(&mut output, &core, family, &path, claim).await?.write(writer.finish(self.newest)).await?;
        }
        match output {
            Some(output) => output.close().await.map(|()| (true, left_out)),
            None => Ok((false, left_out)),
        }
    }
}

fn has_outlived(cell: &StoredCell<'_>, now: i64) -> bool {
    cell_ttl(cell.tags).is_some_and(|ttl| cell.key.timestamp.saturating_add(ttl) < now)
}

async fn draft<'a>(
    output: &'a mut Option<Box<dyn Output>>,
    core: &Core,
    family: &Family,
    path: &str,
    claim: Claim,
) -> io::Result<&'a mut Box<dyn Output>> {
    match output {
        Some(output) => Ok(output),
        None => {
            let files = &core.shared.files;
            let output = output.insert(files.create_claiming(path, claim).await?);
            if let Some(replicas) = family.replication {
                files.set_replication(path, replicas).await?;
            }
            Ok(output)
        }
    }
}

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Runs each step of `work` as a blocking job, so its decoding, merging and compressing hold up no call.
async fn off_thread<T: Send + 'static>(
    env: &Env,
    work: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    let mut work: Pin<Box<dyn Future<Output = io::Result<T>> + Send>> = Box::pin(work);
    let woken = Arc::new(Woken(Notify::new()));
    loop {
        let waker = Waker::from(woken.clone());
        let step = env.blocking(move || Ok((work.as_mut().poll(&mut Context::from_waker(&waker)), work)));
        match step.await? {
            (Poll::Ready(outcome), _) => return outcome,
            (Poll::Pending, unfinished) => work = unfinished,
        }
        woken.0.notified().await;
    }
}
