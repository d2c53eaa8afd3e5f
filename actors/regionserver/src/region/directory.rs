//! A region's directory, as one owner uses it.
//!
//! ```text
//! <region>/.manifest-<number>        the one with the greatest number names the region's files
//! <region>/<family>/<file>           a store file
//! <region>/.tmp/<epoch>-<random>/    the owner's temporary directory, which also has its marks
//! <region>/.regioninfo               for Apache's tools
//! <region>/.salvaged/                the reports of salvages, and the files that they left out
//! ```
//!
//! A file appears by a rename out of the temporary directory, and goes by a rename into it. Each new owner renames its
//! predecessors' temporary directories before it reads the manifest, so a server that was replaced can change nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::{fmt, io};

use bytes::Bytes;
use howdah_table_model::apache_layout::{REGION_INFO_FILE, TABLE_INFO_FILE, region_info_file, table_info_file};
use howdah_table_model::{Family, RegionInfo, Schema, StorePath, archived_path};

use super::Shared;
use super::links::open_link;
use super::manifest::{FileEntry, Manifest};
use super::marks::Mark;
use super::salvage::SALVAGED;
use crate::clock::Sequence;
use crate::files::{Files, Output, parent_of};
use crate::hfile::{BlockCache, HFile, StoreFile};
use crate::janitor::Janitor;
use crate::store::{ListedFile, Readers, Stores};

const MANIFEST_PREFIX: &str = ".manifest-";
const FENCED_SUFFIX: &str = "-fenced";

pub struct RegionDirectory {
    files: Arc<dyn Files>,
    cache: BlockCache,
    janitor: Janitor,
    root: String,
    table_path: String,
    path: String,
    epoch: u64,
    temp_dir: String,
    /// What the former owners left, as far as an open asks.
    had_region_info: bool,
    former_family: Option<String>,
    archives: AtomicBool,
    /// Makes names, so that no attempt meets what an earlier one left.
    next_name: AtomicU64,
    next_manifest: AtomicU64,
    /// The earliest manifest that this owner has yet to delete.
    oldest_manifest: AtomicU64,
}

impl RegionDirectory {
    /// Why a region that has been opened before cannot be again, if it shows without a claim. A claim makes the
    /// directory, which would be in the way of whoever puts the real one back.
    pub async fn find_absence(shared: &Shared, info: &RegionInfo) -> io::Result<Option<io::Error>> {
        let path = info.directory(&shared.root);
        let cause = match &shared.files.list(&path).await?[..] {
            [] => format!("the region's directory {path:?} is missing"),
            names if !names.iter().any(|it| it.starts_with(MANIFEST_PREFIX)) => {
                format!("the manifest of the region {path:?} is missing")
            }
            _ => return Ok(None),
        };
        Ok(Some(io::Error::new(io::ErrorKind::NotFound, cause)))
    }

    /// Fences the former owners.
    pub async fn claim(shared: &Shared, info: &RegionInfo, epoch: u64) -> io::Result<Self> {
        let directory = Self::new(shared, info, epoch);
        directory.fence().await?;
        directory.survey().await
    }

    /// Only to read.
    pub async fn visit(shared: &Shared, info: &RegionInfo) -> io::Result<Self> {
        Self::new(shared, info, 0).survey().await
    }

    fn new(shared: &Shared, info: &RegionInfo, epoch: u64) -> Self {
        let (path, random) = (info.directory(&shared.root), shared.env.random() as u32);
        Self {
            files: shared.files.clone(),
            cache: shared.cache.clone(),
            janitor: shared.janitor.clone(),
            root: shared.root.clone(),
            table_path: info.table().directory(&shared.root),
            temp_dir: format!("{path}/.tmp/{epoch}-{random:08x}"),
            path,
            epoch,
            had_region_info: false,
            former_family: None,
            archives: AtomicBool::new(false),
            next_name: AtomicU64::new(u64::from(random) << 32),
            next_manifest: AtomicU64::new(0),
            oldest_manifest: AtomicU64::new(0),
        }
    }

    async fn survey(mut self) -> io::Result<Self> {
        let names = self.files.list(&self.path).await?;
        self.had_region_info = names.iter().any(|name| name == REGION_INFO_FILE);
        self.former_family = names.iter().find(|name| !name.starts_with('.')).cloned();
        if let Some(latest) = latest_manifest(&names) {
            self.oldest_manifest.store(latest, Ordering::Relaxed);
            self.next_manifest.store(latest.saturating_add(1), Ordering::Relaxed);
        }
        Ok(self)
    }

    /// The last one that the former owners made.
    pub async fn manifest(&self) -> io::Result<Option<Manifest>> {
        let Some(number) = self.next_manifest.load(Ordering::Relaxed).checked_sub(1) else { return Ok(None) };
        read_manifest(&*self.files, &self.path, number).await.map(Some)
    }

    /// Those of the former owners. Their empty directories go, since each open that fails leaves one.
    pub async fn former_marks(&self) -> io::Result<Vec<Mark>> {
        let mut marks = Vec::new();
        for temp_dir in self.other_temp_dirs().await?.iter().filter(|path| path.ends_with(FENCED_SUFFIX)) {
            match &self.files.list(temp_dir).await?[..] {
                [] => self.files.delete(temp_dir).await?,
                names => marks.extend(names.iter().filter_map(|name| Mark::parse(name))),
            }
        }
        Ok(marks)
    }

    pub async fn mark(&self, mark: Mark) -> io::Result<()> {
        let name = format!("{mark}-{}", self.new_name());
        self.unless_failed(&name, self.files.mkdir(&self.draft_path(&name)).await).await
    }

    /// Deletes the marks that a committed flush has made void.
    pub async fn clear_marks(&self, through: Sequence) -> io::Result<()> {
        let is_void = |name: &&String| Mark::parse(name).is_some_and(|mark| mark.sequence <= through);
        for name in self.files.list(&self.temp_dir).await?.iter().filter(is_void) {
            self.files.delete(&self.draft_path(name)).await?;
        }
        Ok(())
    }

    async fn fence(&self) -> io::Result<()> {
        // Ours comes first: of two servers that do this at once, at least one then sees the other.
        self.files.mkdirs(&self.temp_dir).await?;
        let others = self.other_temp_dirs().await?;
        let epochs = others.iter().filter_map(|path| path.rsplit_once('/')?.1.split_once('-')?.0.parse::<u64>().ok());
        if let Some(later) = epochs.max().filter(|epoch| *epoch > self.epoch) {
            self.files.delete(&self.temp_dir).await?;
            return Err(io::Error::other(format!("{self} has been opened at the later epoch {later}")));
        }
        for other in others.iter().filter(|path| !path.ends_with(FENCED_SUFFIX)) {
            self.files.rename(other, &format!("{other}{FENCED_SUFFIX}")).await?;
        }
        Ok(())
    }

    async fn other_temp_dirs(&self) -> io::Result<Vec<String>> {
        let parent = format!("{}/.tmp", self.path);
        let paths = self.files.list(&parent).await?.into_iter().map(|name| format!("{parent}/{name}"));
        Ok(paths.filter(|path| *path != self.temp_dir).collect())
    }

    /// The manifest of a closed region of the same table.
    pub async fn manifest_of(&self, other: &RegionInfo) -> io::Result<Manifest> {
        let path = format!("{}/{}", self.table_path, other.encoded_name());
        let unusable = |why| damaged(format!("{self} cannot start from its parent {path:?}, which {why}"));
        let number = latest_manifest(&self.files.list(&path).await?).ok_or_else(|| unusable("has no manifest"))?;
        let manifest = read_manifest(&*self.files, &path, number).await?;
        if manifest.closed { Ok(manifest) } else { Err(unusable("was not closed")) }
    }

    /// Fails if there is a family's directory, as there is only after a manifest was made.
    pub fn check_new(&self) -> io::Result<()> {
        match &self.former_family {
            Some(name) => Err(damaged(format!("{self} has the directory {name:?}, but no manifest"))),
            None => Ok(()),
        }
    }

    /// Makes the directory hold what the manifest that was just committed names, and nothing else. After a salvage
    /// the other store files are set aside, since something may yet be read from them, unless a snapshot may name them.
    pub async fn tidy(&self, schema: &Schema, stores: &Stores, is_salvage: bool) -> io::Result<()> {
        let (others, present) = tokio::try_join!(biased; self.other_temp_dirs(), self.files.list(&self.path))?;
        for other in others {
            self.discard(&other).await?;
        }
        let committed = manifest_name(self.next_manifest.load(Ordering::Relaxed) - 1);
        let is_stale = |name: &&String| match name.starts_with('.') {
            true => name.starts_with(MANIFEST_PREFIX) && **name != committed,
            false => schema.family_index(name.as_bytes()).is_none(),
        };
        for name in present.iter().filter(is_stale) {
            let path = format!("{}/{name}", self.path);
            if !name.starts_with('.') && self.archives.load(Ordering::SeqCst) {
                for file in self.files.list(&path).await? {
                    self.retire(&format!("{path}/{file}")).await?;
                }
            }
            self.discard(&path).await?;
        }
        for (family, store) in schema.families.iter().zip(stores.0.values()) {
            let is_listed = |name: &&String| store.files.iter().any(|it| it.reference.is_none() && it.name == **name);
            if present.contains(&family.name) {
                for orphan in self.files.list(&self.family_path(family)).await?.iter().filter(|it| !is_listed(it)) {
                    let path = self.file_path(family, orphan);
                    let sets_aside = is_salvage && !self.archives.load(Ordering::SeqCst);
                    if sets_aside { self.set_aside(&path, orphan).await? } else { self.retire(&path).await? }
                }
            }
        }
        Ok(())
    }

    /// After an error the manifest may have taken effect or not.
    pub async fn commit(&self, manifest: &Manifest) -> io::Result<()> {
        let number = self.next_manifest.fetch_add(1, Ordering::Relaxed);
        let path = |number| format!("{}/{}", self.path, manifest_name(number));
        self.write(&path(number), manifest.to_bytes()).await?;
        // An earlier one that stayed would pass for the newest if that went missing, and silently undo flushes. To
        // delete it is safe even for an owner that has just been fenced, since its successor reads this one or a later
        // one.
        for earlier in self.oldest_manifest.load(Ordering::Relaxed)..number {
            self.files.delete(&path(earlier)).await?;
            self.oldest_manifest.store(earlier + 1, Ordering::Relaxed);
        }
        Ok(())
    }

    /// For Apache's tools. A change of schema reopens every region, so the first one keeps its table's file current.
    pub async fn describe(&self, info: &RegionInfo, schema: &Schema) -> io::Result<()> {
        let of_region = async {
            if !self.had_region_info {
                self.write(&format!("{}/{REGION_INFO_FILE}", self.path), region_info_file(info).into()).await?;
            }
            Ok(())
        };
        let of_table = async {
            if info.start_key().is_empty() {
                let (path, name) = (format!("{}/{TABLE_INFO_FILE}", self.table_path), self.new_name());
                let outcome = async {
                    let draft = fill(self.start_draft(&name).await?, table_info_file(schema).into());
                    let (drafted, made) = tokio::join!(biased; draft, self.files.mkdirs(parent_of(&path)));
                    drafted.and(made)?;
                    self.files.replace(&self.draft_path(&name), &path).await
                };
                self.unless_failed(&name, outcome.await).await?;
            }
            Ok(())
        };
        let (of_region, of_table): (io::Result<()>, _) = tokio::join!(biased; of_region, of_table);
        of_region.and(of_table)
    }

    /// `hbck` takes a region without a family's directory for a leftover. Only after a commit: see [`Self::check_new`].
    pub async fn describe_family(&self, schema: &Schema) -> io::Result<()> {
        match schema.families.first().filter(|first| self.former_family.as_ref() != Some(&first.name)) {
            Some(first) => self.files.mkdir(&self.family_path(first)).await,
            None => Ok(()),
        }
    }

    /// An earlier attempt at the same salvage has seen more, so its report stays.
    pub async fn keep_report(&self, name: &str, report: Bytes) -> io::Result<()> {
        let directory = format!("{}/{SALVAGED}", self.path);
        self.files.mkdirs(&directory).await?;
        match self.files.list(&directory).await?.iter().any(|present| present == name) {
            true => Ok(()),
            false => self.write(&format!("{directory}/{name}"), report).await,
        }
    }

    async fn set_aside(&self, path: &str, name: &str) -> io::Result<()> {
        let (directory, destination) = (format!("{}/{SALVAGED}", self.path), self.draft_path(&self.new_name()));
        self.files.mkdirs(&directory).await?;
        self.files.rename(path, &destination).await?;
        self.files.rename(&destination, &format!("{directory}/{name}")).await
    }

    async fn write(&self, path: &str, bytes: Bytes) -> io::Result<()> {
        let name = self.new_name();
        let outcome = async {
            fill(self.start_draft(&name).await?, bytes).await?;
            self.files.rename(&self.draft_path(&name), path).await
        };
        self.unless_failed(&name, outcome.await).await
    }

    pub fn new_name(&self) -> String {
        format!("{:016x}{:016x}", self.epoch, self.next_name.fetch_add(1, Ordering::Relaxed))
    }

    pub async fn start_draft(&self, name: &str) -> io::Result<Box<dyn Output>> {
        self.files.create(&self.draft_path(name)).await
    }

    /// Removes a draft that failed, since it may be what fills the disk.
    pub async fn unless_failed<T>(&self, name: &str, outcome: io::Result<T>) -> io::Result<T> {
        if outcome.is_err() && self.files.delete(&self.draft_path(name)).await.is_err() {
            self.janitor.delete_later(self.draft_path(name));
        }
        outcome
    }

    pub fn draft_path(&self, name: &str) -> String {
        format!("{}/{name}", self.temp_dir)
    }

    /// Everywhere that a file from outside may be on its way into the family, also after this owner is fenced.
    pub fn destinations(&self, family: &Family, name: &str) -> Vec<String> {
        vec![self.draft_path(name), format!("{}{FENCED_SUFFIX}/{name}", self.temp_dir), self.file_path(family, name)]
    }

    /// Makes a draft a file of the family. It is an orphan until a manifest names it.
    pub async fn place(&self, family: &Family, name: &str) -> io::Result<()> {
        self.files.mkdirs(&self.family_path(family)).await?;
        self.files.rename(&self.draft_path(name), &self.file_path(family, name)).await
    }

    /// From now on, a snapshot may have any of the store files.
    pub fn begin_archiving(&self) {
        self.archives.store(true, Ordering::SeqCst);
    }

    /// Gives up a store file that the region no longer needs.
    pub async fn retire(&self, path: &str) -> io::Result<()> {
        if !self.archives.load(Ordering::SeqCst) {
            return self.discard(path).await;
        }
        // A snapshot's readers must find the file at every moment, so it cannot go through the temporary directory. If
        // that is still there, though, the file was found to be unneeded before any later owner could have written it.
        if !self
            .files
            .list(parent_of(&self.temp_dir))
            .await?
            .iter()
            .any(|name| self.temp_dir.ends_with(&format!("/{name}")))
        {
            return Err(io::Error::other(format!("{self} has another owner")));
        }
        let archived = archived_path(&self.root, path);
        let attempt = async || {
            self.files.mkdirs(parent_of(&archived)).await?;
            self.files.replace(path, &archived).await
        };
        // The Master removes the archive's empty directories, and may do so between the two.
        if attempt().await.is_ok() { Ok(()) } else { attempt().await }
    }

    pub async fn discard(&self, path: &str) -> io::Result<()> {
        let bin = self.draft_path(&self.new_name());
        self.files.rename(path, &bin).await?;
        self.files.delete(&bin).await
    }

    pub async fn open(&self, family: &Family, entry: FileEntry) -> io::Result<ListedFile> {
        let reference = Some(entry.reference.clone()).filter(|reference| !reference.is_empty());
        let path = match &reference {
            Some(link) if StorePath::is_link(link) => link.clone(),
            Some(parent) => format!("{}/{parent}/{}/{}", self.table_path, family.name, entry.name),
            None => self.file_path(family, &entry.name),
        };
        let opened = match StorePath::is_link(&entry.reference) {
            true => open_link(&*self.files, &self.root, &path).await,
            false => self.files.open(&path).await.map(|input| (path.clone(), input)),
        };
        let (path, input) = opened.map_err(|error| blame("open the store file", &path, error))?;
        let file = HFile::open(path, input).await?;
        let file = Arc::new(if family.caches_blocks { file.cached_in(&self.cache) } else { file });
        let newest = Sequence(entry.newest);
        let file = StoreFile { file, rows: entry.rows(), sequence: entry.loaded.then_some(newest) };
        let (seen, bytes) = (Sequence(entry.seen_from)..Sequence(entry.seen_until), file.size().await?);
        let FileEntry { name, major, .. } = entry;
        Ok(ListedFile { file, reference, name, seen, newest, bytes, major, readers: Readers::default() })
    }

    pub fn file_path(&self, family: &Family, name: &str) -> String {
        format!("{}/{name}", self.family_path(family))
    }

    fn family_path(&self, family: &Family) -> String {
        format!("{}/{}", self.path, family.name)
    }
}

async fn fill(mut file: Box<dyn Output>, bytes: Bytes) -> io::Result<()> {
    file.write(bytes).await?;
    file.close().await
}

fn manifest_name(number: u64) -> String {
    format!("{MANIFEST_PREFIX}{number:016x}")
}

fn latest_manifest(names: &[String]) -> Option<u64> {
    let number_of = |name: &String| u64::from_str_radix(name.strip_prefix(MANIFEST_PREFIX)?, 16).ok();
    names.iter().filter_map(number_of).max()
}

async fn read_manifest(files: &dyn Files, region_path: &str, number: u64) -> io::Result<Manifest> {
    let path = format!("{region_path}/{}", manifest_name(number));
    let read = async {
        let input = files.open(&path).await?;
        Manifest::parse(&input.read(0..input.length()).await?)
    };
    read.await.map_err(|error| blame("read the manifest", &path, error))
}

fn damaged(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

fn blame(action: &str, path: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {path:?}: {error}"))
}

impl fmt::Display for RegionDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the region {:?}", self.path)
    }
}
