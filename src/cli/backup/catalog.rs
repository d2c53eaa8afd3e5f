//! What one backup consists of. A catalog is a series of numbered pages, each a length of four bytes and an envelope.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;

use howdah_protocol::envelope::Envelope;
use howdah_protocol::hbase::{SnapshotManifest, TableInventory};
use howdah_protocol::hdfs::InventoryEntry;
use howdah_protocol::hdfs::file_status::Kind;
use prost::Message;

use super::repository::{Blocks, Draft, Repository};
use crate::Outcome;

const ENVELOPE: Envelope = Envelope { magic: b"HOWDAHBK", version: 1, kind: "a page of a backup's catalog" };
const PAGE_BYTES: usize = 1 << 20;

#[derive(Message)]
struct Page {
    #[prost(uint64, tag = 1)]
    number: u64,
    /// Each directory comes before what is in it.
    #[prost(message, repeated, tag = 2)]
    entries: Vec<Entry>,
    /// Only the last page has it.
    #[prost(message, optional, tag = 3)]
    summary: Option<Summary>,
}

#[derive(Message)]
pub struct Entry {
    /// For a store file, the path by which snapshots name it.
    #[prost(string, tag = 1)]
    pub path: String,
    #[prost(message, required, tag = 2)]
    pub inode: InventoryEntry,
    #[prost(bool, tag = 3)]
    pub is_store_file: bool,
}

#[derive(Message)]
pub struct Summary {
    #[prost(uint64, tag = 1)]
    pub created_millis: u64,
    #[prost(uint64, tag = 2)]
    pub lineage: u64,
    /// Absent if the cluster served files alone.
    #[prost(message, optional, tag = 3)]
    pub inventory: Option<TableInventory>,
    /// Of the tables.
    #[prost(message, repeated, tag = 4)]
    pub manifests: Vec<SnapshotManifest>,
    /// What could not be copied, a sentence each.
    #[prost(string, repeated, tag = 5)]
    pub omissions: Vec<String>,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.inode.status.kind() == Kind::File
    }

    /// For messages.
    pub fn name(&self) -> String {
        format!("the {} {}", if self.is_store_file { "store file" } else { "file" }, self.path)
    }
}

pub struct CatalogWriter {
    draft: Draft,
    page: Page,
    page_bytes: usize,
}

impl CatalogWriter {
    pub fn new(repository: &Repository) -> io::Result<Self> {
        Ok(Self { draft: repository.draft()?, page: Page::default(), page_bytes: 0 })
    }

    pub fn add(&mut self, entry: Entry) -> io::Result<()> {
        self.page_bytes += entry.encoded_len();
        self.page.entries.push(entry);
        if self.page_bytes >= PAGE_BYTES { self.end_page() } else { Ok(()) }
    }

    /// Gives the backup's id.
    pub fn finish(mut self, repository: &Repository, summary: Summary) -> io::Result<u64> {
        repository.blocks(summary.lineage).sync()?;
        self.page.summary = Some(summary);
        self.end_page()?;
        let id = repository.ids()?.last().map_or(1, |last| last + 1);
        self.draft.name_durably(&repository.catalog(id)).map(|()| id)
    }

    fn end_page(&mut self) -> io::Result<()> {
        let sealed = ENVELOPE.seal(&self.page);
        (self.page, self.page_bytes) = (Page { number: self.page.number + 1, ..Page::default() }, 0);
        let length = u32::try_from(sealed.len()).map_err(io::Error::other)?;
        self.draft.file.write_all(&[&length.to_be_bytes()[..], &sealed].concat())
    }
}

/// One whose catalog has been read through, and is sound.
pub struct Backup {
    pub id: u64,
    pub summary: Summary,
    pub blocks: Blocks,
    catalog: PathBuf,
}

impl Backup {
    /// Without an id, the newest.
    pub fn read(repository: &Repository, id: Option<u64>) -> Outcome<Self> {
        let (ids, place) = (repository.ids()?, repository.root.display());
        let id = match id {
            Some(id) if !ids.contains(&id) => return Err(format!("{place} has no backup {id}: see `--list`").into()),
            _ => id.or(ids.last().copied()).ok_or_else(|| format!("{place} has no backup that was finished"))?,
        };
        let catalog = repository.catalog(id);
        let summary =
            pages(catalog.clone()).try_fold(None, |_, page| page.map(|page| page.summary))?.unwrap_or_default();
        Ok(Self { id, blocks: repository.blocks(summary.lineage), summary, catalog })
    }

    pub fn entries(&self) -> impl Iterator<Item = Outcome<Entry>> + use<> {
        pages(self.catalog.clone()).flat_map(|page| match page {
            Ok(page) => Vec::from_iter(page.entries.into_iter().map(Ok)),
            Err(error) => vec![Err(error)],
        })
    }
}

/// They end with the last page, or with an error.
fn pages(path: PathBuf) -> impl Iterator<Item = Outcome<Page>> {
    let (mut file, mut next) = (None, Some(0));
    std::iter::from_fn(move || {
        let number = next.take()?;
        let mut read = || -> Outcome<Page> {
            let file = match &mut file {
                Some(file) => file,
                None => file.insert(BufReader::new(File::open(&path)?)),
            };
            let (mut length, mut sealed) = ([0; 4], Vec::new());
            file.read_exact(&mut length).map_err(|error| format!("it ends early: {error}"))?;
            file.take(u32::from_be_bytes(length).into()).read_to_end(&mut sealed)?;
            let page: Page = ENVELOPE.open(&sealed)?;
            if page.number == number { Ok(page) } else { Err("its pages are out of order".into()) }
        };
        let page = read()
            .map_err(|error| format!("cannot read the catalog {}, at page {number}: {error}", path.display()).into());
        next = page.as_ref().is_ok_and(|page| page.summary.is_none()).then_some(number + 1);
        Some(page)
    })
}
