//! Reads a file's data blocks. The lowest level of its index stays in memory, so a seek costs one read.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use howdah_table_model::Key;

use super::block::{BlockKind, take_block};
use super::damaged;
use super::index::{IndexEntry, decode_non_root, decode_root};
use super::summary::{FileInfo, TRAILER_BYTES, Trailer, name};
use crate::clock::Sequence;
use crate::files::Input;

/// Far above what the smallest index blocks need for the largest file.
const MAX_INDEX_LEVELS: u32 = 16;

struct Source {
    path: String,
    length: u64,
    input: Box<dyn Input>,
}

pub struct HFile {
    source: Source,
    blocks: Vec<IndexEntry>,
    last_row: Vec<u8>,
    flushed_through: Sequence,
}

impl HFile {
    pub async fn open(path: String, input: Box<dyn Input>) -> io::Result<Self> {
        let source = Source { path, length: input.length(), input };
        let summary = async {
            let (blocks, info) = source.read_summary().await?;
            let last_key = Key::decode(info.get(name::LAST_KEY).unwrap_or_default()).map_err(damaged)?;
            let flushed_through = (info.get(name::FLUSHED_THROUGH))
                .and_then(|mut value| u64::try_from(value.try_get_i64().ok()?).ok())
                .ok_or_else(|| damaged("its file info has no sequence id"))?;
            Ok((blocks, last_key.row.to_vec(), Sequence(flushed_through)))
        };
        let (blocks, last_row, flushed_through) = summary.await.map_err(|error| source.blame(None, error))?;
        Ok(Self { source, blocks, last_row, flushed_through })
    }

    pub fn flushed_through(&self) -> Sequence {
        self.flushed_through
    }

    /// The blocks that can hold rows from `start` and before `stop`. Reads grow up to `read_ahead` bytes.
    pub fn blocks(self: &Arc<Self>, start: &[u8], stop: Option<&[u8]>, read_ahead: u64) -> FileBlocks {
        let end = match stop {
            _ if start > &self.last_row[..] => 0,
            Some(stop) => self.blocks.partition_point(|block| block.key().row < stop),
            None => self.blocks.len(),
        };
        FileBlocks { file: self.clone(), left: 0..end, ahead: Bytes::new(), ahead_offset: 0, window: 0, read_ahead }
    }
}

impl Source {
    async fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.length {
            return Err(damaged(format!("it points to bytes {range:?} of its {}", self.length)));
        }
        self.input.read(range).await
    }

    async fn read_summary(&self) -> io::Result<(Vec<IndexEntry>, FileInfo)> {
        let trailer_offset = self.length.saturating_sub(TRAILER_BYTES as u64);
        let trailer = Trailer::parse(&self.read(trailer_offset..self.length).await?)?;
        if !(1..=MAX_INDEX_LEVELS).contains(&trailer.index_levels) {
            return Err(damaged(format!("its index has {} levels", trailer.index_levels)));
        }
        let mut tail = self.read(trailer.root_index_offset..trailer_offset).await?;
        let mut entries = decode_root(&take_block(BlockKind::RootIndex, &mut tail)?, trailer.root_entries)?;
        let _meta_index = take_block(BlockKind::RootIndex, &mut tail)?;
        let info = FileInfo::parse(&take_block(BlockKind::FileInfo, &mut tail)?)?;
        for level in (1..trailer.index_levels).rev() {
            let kind = if level == 1 { BlockKind::LeafIndex } else { BlockKind::IntermediateIndex };
            for parent in in_file_order(std::mem::take(&mut entries))? {
                let mut block = self.read(parent.offset..parent.end()).await?;
                entries.extend(decode_non_root(&take_block(kind, &mut block)?)?);
            }
        }
        Ok((in_file_order(entries)?, info))
    }

    fn blame(&self, offset: Option<u64>, error: io::Error) -> io::Error {
        let place = offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default();
        io::Error::new(error.kind(), format!("cannot read the store file {:?}{place}: {error}", self.path))
    }
}

fn in_file_order(entries: Vec<IndexEntry>) -> io::Result<Vec<IndexEntry>> {
    match entries.is_sorted_by(|before, after| before.end() <= after.offset) {
        true => Ok(entries),
        false => Err(damaged("its index names blocks that overlap")),
    }
}

/// A forward walk over data blocks. The longer it runs without a jump, the more each read brings.
pub struct FileBlocks {
    file: Arc<HFile>,
    left: Range<usize>,
    ahead: Bytes,
    ahead_offset: u64,
    window: u64,
    read_ahead: u64,
}

impl FileBlocks {
    /// Passes over the blocks that end before `key`.
    pub fn skip_to(&mut self, key: Key<'_>) {
        let holder = self.file.blocks.partition_point(|block| block.key() < key).saturating_sub(1);
        if holder > self.left.start {
            self.left.start = holder;
            self.window = 0;
        }
    }

    /// The payload of the next block.
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let HFile { source, blocks, .. } = &*self.file;
        let Some(left @ [block, ..]) = blocks.get(self.left.clone()) else { return Ok(None) };
        let blame = |error| source.blame(Some(block.offset), error);
        if block.end() > self.ahead_offset + self.ahead.len() as u64 {
            let within_window = left.partition_point(|later| later.end() - block.offset <= self.window);
            let end = left[within_window.saturating_sub(1)].end();
            self.ahead = source.read(block.offset..end).await.map_err(blame)?;
            self.ahead_offset = block.offset;
            self.window = (4 * (end - block.offset)).min(self.read_ahead);
        }
        let start = (block.offset - self.ahead_offset) as usize;
        let payload = take_block(BlockKind::Data, &mut self.ahead.slice(start..)).map_err(blame)?;
        self.left.start += 1;
        Ok(Some(payload))
    }
}
