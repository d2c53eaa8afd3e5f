//! Receipts that no longer fit in memory, in store files whose rows are nonces.
//!
//! The files of all regions lie in one directory, and each is named for the time when it expires. None is deleted
//! before then, so the halves of a split can share one, and nobody has to own it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut};
use howdah_runtime::Env;
use howdah_table_model::{CellRef, CellType, Key};
use tokio::sync::OnceCell;

use super::list::List;
use super::{KEPT, Nonce};
use crate::clock::Sequence;
use crate::files::{Files, Output};
use crate::hfile::{BlockCache, FileCursor, FileOptions, HFile, HFileWriter, StoredCell};
use crate::store::{Merge, RowRange, Wanted};

/// A bloom filter lets some fresh nonces through, and each of those costs the read of a block.
const BLOCK_BYTES: usize = 4 << 10;
const PIECE_BYTES: usize = 256 << 10;
/// A file stays for this long after it has expired, which is far more than two servers' clocks may differ.
const SWEEP_PERIOD: Duration = Duration::from_secs(300);

pub struct Archive {
    pub env: Env,
    files: Arc<dyn Files>,
    cache: BlockCache,
    directory: String,
}

/// A file as one region sees it.
pub struct ReceiptFile {
    /// The time when it expires, in milliseconds, and a random number.
    pub name: (u64, u64),
    pub receipts: u64,
    newest: Sequence,
    /// The writes after this may have been lost with their server. Those that were not are known from its log.
    through: Sequence,
    opened: OnceCell<Arc<HFile>>,
}

struct Draft {
    name: (u64, u64),
    writer: HFileWriter,
    output: Box<dyn Output>,
    newest: Sequence,
}

impl Archive {
    pub fn start(env: &Env, files: Arc<dyn Files>, cache: BlockCache, root: &str) -> Arc<Self> {
        let directory = format!("{}/nonces", root.trim_end_matches('/'));
        let archive = Arc::new(Self { env: env.clone(), files, cache, directory });
        env.spawn(archive.clone().sweep());
        archive
    }

    pub async fn find(&self, file: &ReceiptFile, nonce: Nonce) -> io::Result<Option<Vec<u8>>> {
        let search = async {
            let opened = self.open(file).await?;
            if !opened.may_hold(&nonce.0, &[]).await? {
                return Ok(None);
            }
            let mut cursor = FileCursor::new(&opened.clone().into(), false);
            cursor.seek(Key::first_on_row(&nonce.0), None).await?;
            let cell = cursor.cell().filter(|cell| cell.key.row == nonce.0 && cell.sequence <= file.through);
            Ok(cell.map(|cell| cell.value().to_vec()))
        };
        search.await.map_err(|cause: io::Error| {
            let (path, seconds) = (self.path(file.name), file.name.0.saturating_sub(self.env.wall_millis()) / 1000);
            let doubt = format!("it is in doubt whether this write was made before, as {path:?} cannot be read");
            io::Error::new(cause.kind(), format!("{doubt}, which is needed for {seconds} s more: {cause}"))
        })
    }

    /// `list` is not empty.
    pub async fn write(&self, list: &List) -> io::Result<ReceiptFile> {
        let mut draft = self.draft(self.env.wall_millis() + KEPT.as_millis() as u64).await?;
        let mut encoded = Vec::new();
        for (receipt, &sequence) in list.by_nonce() {
            let key = Key { timestamp: 0, kind: CellType::Put, ..Key::first_on_row(receipt.nonce()) };
            encoded.clear();
            CellRef { key, value: receipt.answer() }.encode(&mut encoded);
            draft.append(StoredCell { key, encoded: &encoded, tags: &[], sequence }).await?;
        }
        draft.finish().await
    }

    /// Each of `inputs` is whole.
    pub async fn merge(&self, inputs: &[Arc<ReceiptFile>]) -> io::Result<ReceiptFile> {
        let mut merge = Merge::new(RowRange::default(), false);
        for input in inputs {
            merge.add_file(&self.open(input).await?.clone().into(), Wanted::ALL);
        }
        merge.seek(Key::first_on_row(b"")).await?;
        let mut draft = self.draft(inputs.iter().map(|input| input.name.0).max().unwrap_or_default()).await?;
        while let Some(cell) = merge.cell() {
            draft.append(cell).await?;
            merge.advance().await?;
        }
        draft.finish().await
    }

    async fn open<'a>(&self, file: &'a ReceiptFile) -> io::Result<&'a Arc<HFile>> {
        let open = async || {
            let path = self.path(file.name);
            let input = self.files.open(&path).await?;
            Ok(Arc::new(HFile::open(path, input).await?.cached_in(&self.cache)))
        };
        match file.opened.get() {
            Some(opened) => Ok(opened),
            None => Box::pin(file.opened.get_or_try_init(open)).await,
        }
    }

    /// What a failure leaves of it expires like any other file.
    async fn draft(&self, expires: u64) -> io::Result<Draft> {
        let name = (expires, self.env.random());
        self.files.mkdirs(&self.directory).await?;
        let output = self.files.create(&self.path(name)).await?;
        let writer = HFileWriter::new(FileOptions { block_bytes: BLOCK_BYTES, ..FileOptions::default() });
        Ok(Draft { name, writer, output, newest: Sequence::default() })
    }

    fn path(&self, (expires, number): (u64, u64)) -> String {
        format!("{}/{expires}-{number:016x}", self.directory)
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            self.env.sleep(SWEEP_PERIOD).await;
            if let Err(error) = self.delete_expired().await {
                log::debug!("{} cannot delete expired nonces: {error}", self.env.name());
            }
        }
    }

    async fn delete_expired(&self) -> io::Result<()> {
        let long_ago = self.env.wall_millis().saturating_sub(SWEEP_PERIOD.as_millis() as u64);
        for name in self.files.list(&self.directory).await? {
            if name.split_once('-').is_some_and(|(expires, _)| expires.parse().is_ok_and(|it: u64| it < long_ago)) {
                self.files.delete(&format!("{}/{name}", self.directory)).await?;
            }
        }
        Ok(())
    }
}

impl Draft {
    async fn append(&mut self, cell: StoredCell<'_>) -> io::Result<()> {
        self.newest = self.newest.max(cell.sequence);
        self.writer.append(cell);
        if let Some(piece) = self.writer.take(PIECE_BYTES) {
            self.output.write(piece).await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn finish(self) -> io::Result<ReceiptFile> {
        let Self { name, writer, mut output, newest } = self;
        let receipts = writer.cells();
        output.write(writer.finish(newest)).await?;
        output.close().await?;
        Ok(ReceiptFile { name, receipts, newest, through: newest, opened: OnceCell::new() })
    }
}

impl ReceiptFile {
    /// Whether all its receipts count.
    pub fn is_whole(&self) -> bool {
        self.newest <= self.through
    }

    pub fn is_expired(&self, wall_millis: u64) -> bool {
        self.name.0 < wall_millis
    }

    /// For a snapshot of the writes up to `through`: its sequence id there, and what follows its nonce of zero.
    pub fn describe(&self, through: Sequence) -> (Sequence, Vec<u8>) {
        let mut bytes = Vec::new();
        [self.name.0, self.name.1, self.receipts, self.newest.0].into_iter().for_each(|field| bytes.put_u64(field));
        (self.through.min(through), bytes)
    }

    pub fn described(through: Sequence, mut bytes: &[u8]) -> Option<Self> {
        let mut field = || bytes.try_get_u64().ok();
        let (name, receipts, newest) = ((field()?, field()?), field()?, Sequence(field()?));
        Some(Self { name, receipts, newest, through, opened: OnceCell::new() })
    }
}
