//! The works on the file system.

use futures::{StreamExt, TryStreamExt, stream};
use howdah::fs::FileSystem;
use howdah_dfs_client::DfsClient;
use howdah_runtime::Env;

use super::contents::{MIB, Pool};
use super::driver::{Checked, Operation, Workload, expect};
use super::{Size, Work};
use crate::Outcome;
use crate::settings::Settings;

const SMALL_FILE_BYTES: usize = 4096;
const PARALLEL_CHECKS: usize = 16;

pub struct Files {
    /// For all that is not timed.
    fs: FileSystem,
    root: String,
    size: Size,
    pool: Pool,
    /// The items, unless they come by their numbers.
    order: Option<Vec<u32>>,
}

impl Files {
    pub async fn new(url: Option<String>, settings: &Settings, name: &str, size: Size) -> Outcome<Self> {
        let fs = crate::fs::connect(&crate::locate::file_system(url, settings)?, settings).await?;
        let root = format!("{}/{name}", size.directory.trim_end_matches('/'));
        let mut order = size.shuffled.then(|| Vec::from_iter(0..size.files.get()));
        order.iter_mut().for_each(|order| fastrand::Rng::with_seed(1).shuffle(order));
        Ok(Self { fs, root, size, pool: Pool::new(), order })
    }

    fn files(&self) -> u64 {
        self.size.files.get().into()
    }

    fn entries(&self) -> u64 {
        self.size.entries.get().into()
    }

    fn directory(&self, tree: &str, item: u64) -> String {
        format!("{}/{tree}/{}", self.root, item / self.entries())
    }

    /// Its name has 20 bytes.
    fn path(&self, tree: &str, item: u64) -> String {
        format!("{}/part-{item:015}", self.directory(tree, item))
    }

    fn renamed(&self, item: u64) -> String {
        format!("{}/done-{item:015}", self.directory("empty", item))
    }

    fn stream_path(&self, stream: u64) -> String {
        format!("{}/streams/{stream}", self.root)
    }

    async fn write_stream(&self, fs: &FileSystem, stream: u64) -> Checked<u64> {
        let (mut file, mebibytes) = (fs.create(&self.stream_path(stream)).await?, self.size.mebibytes.get().into());
        for part in 0..mebibytes {
            file.write_bytes(self.pool.shared(stream + part, MIB)).await?;
        }
        file.close().await?;
        Ok(mebibytes)
    }

    async fn read_stream(&self, fs: &FileSystem, stream: u64) -> Checked<u64> {
        let (path, mebibytes) = (self.stream_path(stream), u64::from(self.size.mebibytes.get()));
        let (mut chunks, mut offset) = (fs.open(&path).await?.chunks(0, u64::MAX), 0);
        while let Some(mut chunk) = chunks.try_next().await? {
            while !chunk.is_empty() {
                let rest = &self.pool.window(stream + (offset / MIB) as u64, MIB)[offset % MIB..];
                let piece = chunk.split_to(chunk.len().min(rest.len()));
                expect(rest.starts_with(&piece), || format!("{path} is wrong from about byte {offset}"))?;
                offset += piece.len();
            }
        }
        expect(offset as u64 == mebibytes * MIB as u64, || format!("{path} ends at byte {offset}"))?;
        Ok(mebibytes)
    }

    async fn check_small_file(&self, item: u64) -> Checked {
        let path = self.path("small", item);
        expect(self.fs.read(&path).await? == self.pool.window(item, SMALL_FILE_BYTES), || format!("{path} is wrong"))
    }

    async fn expect_names(&self, tree: &str, files: u64, leaves: u64) -> Checked {
        let found = self.fs.content_summary(&format!("{}/{tree}", self.root)).await?;
        let (found, made) =
            ((found.files, found.directories), (files, 1 + self.files().div_ceil(self.entries()) + leaves));
        expect(found == made, || format!("there are {found:?} files and directories instead of {made:?}"))
    }
}

impl Workload for Files {
    type Client = FileSystem;

    async fn connect(&self, env: &Env) -> Checked<FileSystem> {
        let client = DfsClient::another_on(env.clone(), &self.fs);
        client.server_defaults().await?;
        Ok(client.file_system())
    }

    async fn prepare(&self, _: Work) -> Checked<impl Sized> {
        Ok(self.fs.mkdirs(&self.root).await?)
    }

    fn steps(&self, work: Work) -> u64 {
        if work == Work::Write { self.size.clients_of(work) as u64 } else { self.files() }
    }

    async fn step(&self, fs: &FileSystem, Operation { work, number, random }: Operation<'_>) -> Checked<u64> {
        let next =
            || self.order.as_ref().and_then(|order| order.get(number as usize)).map_or(number, |it| (*it).into());
        let item = if work.repeats() { random.u64(..self.files()) } else { next() };
        let is_right = match work {
            Work::Write => return self.write_stream(fs, number).await,
            Work::Read => return self.read_stream(fs, number % self.steps(Work::Write)).await,
            Work::Mkdirs => fs.mkdirs(&self.path("directories", item)).await.map(|()| true)?,
            Work::Create => fs.create(&self.path("empty", item)).await?.close().await.map(|()| true)?,
            Work::Rename => fs.rename(&self.path("empty", item), &self.renamed(item)).await.map(|()| true)?,
            Work::Delete => fs.delete(&self.renamed(item)).await?,
            Work::SmallFiles => {
                fs.write(&self.path("small", item), self.pool.shared(item, SMALL_FILE_BYTES)).await.map(|()| true)?
            }
            Work::Stat => fs.status(&self.path("small", item)).await?.length == SMALL_FILE_BYTES as u64,
            Work::Locate => matches!(
                &fs.block_locations(&self.path("small", item)).await?[..],
                [only] if only.length == SMALL_FILE_BYTES as u64 && !only.datanodes.is_empty()
            ),
            _ => {
                let first = item - item % self.entries();
                fs.list(&self.directory("small", item)).await?.len() as u64 == self.entries().min(self.files() - first)
            }
        };
        expect(is_right, || format!("the answer for item {item} is wrong")).map(|()| 1)
    }

    async fn verify(&self, work: Work) -> Checked {
        match work {
            Work::Mkdirs => self.expect_names("directories", 0, self.files()).await,
            Work::Create => self.expect_names("empty", self.files(), 0).await,
            Work::Rename => Ok(self.fs.status(&self.renamed(self.files() - 1)).await.map(drop)?),
            Work::Delete => self.expect_names("empty", 0, 0).await,
            Work::SmallFiles => {
                let checks = stream::iter(0..self.files()).map(|item| self.check_small_file(item));
                checks.buffer_unordered(PARALLEL_CHECKS).try_collect().await
            }
            Work::Write => self.read_stream(&self.fs, 0).await.map(drop),
            _ => Ok(()),
        }
    }

    async fn remove(&self) -> Checked {
        Ok(self.fs.delete_recursive(&self.root).await.map(drop)?)
    }
}
