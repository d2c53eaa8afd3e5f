//! Where the cells of a region are: memstores, and files that each read point sees or not.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::Shared;
use howdah_table_model::{CellError, StorePath};
use tokio::sync::oneshot;

use super::run::Run;
use super::{Memstore, Merge, Wanted};
use crate::clock::Sequence;
use crate::hfile::StoreFile;

/// A file as its region lists it.
#[derive(Clone)]
pub struct ListedFile {
    pub file: StoreFile,
    /// Unless it is the region's own: the encoded name of the parent in whose directory it lies, or a link's path.
    pub reference: Option<String>,
    pub name: String,
    /// The read points that see it. A file that later ones do not see is *history*.
    pub seen: Range<Sequence>,
    /// No cell has a later sequence id.
    pub newest: Sequence,
    /// Of the rows that count.
    pub bytes: u64,
    /// A compaction of all the family's files wrote it.
    pub major: bool,
    pub readers: Readers,
}

/// Goes with each copy of a [`ListedFile`], so that the file is deleted only after the last.
#[derive(Clone)]
pub struct Readers(Arc<(oneshot::Sender<()>, Shared<oneshot::Receiver<()>>)>);

/// Where the cells of one family are.
#[derive(Clone, Default)]
pub struct Store {
    pub(super) active: Arc<Memstore>,
    /// Takes no more writes, and is on its way to a file.
    pub frozen: Option<Arc<Memstore>>,
    /// In a [draft](Stores::draft): the memstore that takes the region's writes.
    beneath: Option<Arc<Memstore>>,
    /// By their newest cell.
    pub files: Vec<ListedFile>,
}

/// A region's stores by family. A change replaces the whole value, so a reader keeps a consistent one without a lock.
#[derive(Clone)]
pub struct Stores(pub BTreeMap<Bytes, Store>);

impl ListedFile {
    pub fn is_history(&self) -> bool {
        self.seen.end < Sequence::NEVER
    }

    /// It lies in the directory of a region that was split or merged, or is a link that no snapshot could name.
    pub fn is_inherited(&self) -> bool {
        let is_cut_twice = matches!(self.cuts(), (Some(_), Some(_)));
        self.reference.as_deref().is_some_and(|reference| !StorePath::is_link(reference) || is_cut_twice)
    }

    /// The first row that counts and the one after the last, where the file has rows beyond.
    pub fn cuts(&self) -> (Option<&[u8]>, Option<&[u8]>) {
        let (file, rows) = (&self.file.file, &self.file.rows);
        let start = (file.first_key().row < rows.start).then_some(&rows.start[..]);
        (start, rows.stop.as_deref().filter(|stop| *stop <= file.last_key().row))
    }
}

impl Default for Readers {
    fn default() -> Self {
        let (held, dropped) = oneshot::channel();
        Self(Arc::new((held, dropped.shared())))
    }
}

impl Readers {
    /// Ends when every copy has been dropped.
    pub fn gone(self) -> impl Future<Output = ()> + Send + use<> {
        self.0.1.clone().map(drop)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Store {
    /// Gives `merge` all that a read at `read_point` may see.
    pub fn sources(&self, merge: &mut Merge, read_point: Sequence, wanted: Wanted<'_>) {
        self.frozen.iter().chain(&self.beneath).chain([&self.active]).for_each(|memstore| merge.add_memstore(memstore));
        for listed in self.files.iter().filter(|listed| listed.seen.contains(&read_point)) {
            merge.add_file(&listed.file, wanted.clone());
        }
    }

    /// The files that are not history, oldest first.
    pub fn current(&self) -> impl Iterator<Item = &ListedFile> {
        self.files.iter().filter(|listed| !listed.is_history())
    }

    pub fn add(&mut self, listed: ListedFile) {
        self.files.insert(self.files.partition_point(|earlier| earlier.newest <= listed.newest), listed);
    }
}

impl Stores {
    /// Adds the cells of one write, but for those of families that are gone. Gives the memory that they take.
    pub fn insert(&self, cells: &Bytes, sequence: Sequence) -> Result<usize, CellError> {
        let (mut runs, mut rest) = (None, cells.clone());
        while !rest.is_empty() {
            let run = Run::take(&mut rest, sequence)?;
            if let Some(store) = self.0.get(run.last_key().family) {
                *runs.get_or_insert(0) += store.active.insert(run);
            }
        }
        Ok(runs.map_or(0, |runs| Memstore::cost(runs, cells.len())))
    }

    /// The same cells, with those in memory set aside for a flush. No other flush may be under way.
    pub fn frozen(&self) -> Self {
        let mut stores = self.clone();
        for store in stores.0.values_mut().filter(|store| !store.active.is_empty()) {
            store.frozen = Some(std::mem::take(&mut store.active));
        }
        stores
    }

    /// The same cells, in stores whose further writes nobody else sees.
    pub fn draft(&self) -> Self {
        let mut stores = self.clone();
        stores.0.values_mut().for_each(|store| store.beneath = Some(std::mem::take(&mut store.active)));
        stores
    }

    /// Each family's frozen memstore, by the family's place in the schema.
    pub fn frozen_memstores(&self) -> Vec<(usize, Arc<Memstore>)> {
        self.0.values().enumerate().filter_map(|(family, store)| Some((family, store.frozen.clone()?))).collect()
    }

    /// By the family's place in the schema.
    pub fn at_mut(&mut self, family: usize) -> &mut Store {
        self.0.values_mut().nth(family).expect("each family of the schema has a store")
    }
}
