//! An open file: what it says about itself, and its blocks by their locations.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use howdah_table_model::{Compression, Key};

use super::block::{Block, BlockKind, Location, check_size, take_block};
use super::bloom::Bloom;
use super::cache::{BlockCache, FileCache};
use super::cells::{DataBlock, Layout};
use super::index::{Entries, Index, decode_key};
use super::summary::{CELLS_WITH_SEQUENCE_IDS, FileInfo, TRAILER_BYTES, Trailer, name};
use super::{codec, damaged, encoding};
use crate::clock::Sequence;
use crate::files::Input;

/// Far above what the smallest index blocks need for the largest file.
const MAX_INDEX_LEVELS: u32 = 16;
/// What follows the entries of a root above leaves: the location of a leaf, and a rank in it.
const MIDDLE_BYTES: usize = Location::BYTES + 4;

pub struct HFile {
    source: Source,
    cache: Option<FileCache>,
    summary: Summary,
}

struct Source {
    path: String,
    length: u64,
    input: Box<dyn Input>,
}

struct Summary {
    root: Index,
    index_levels: usize,
    bloom: Option<Bloom>,
    compression: Compression,
    data_kind: BlockKind,
    layout: Layout,
    compressed_tags: bool,
    cells: u64,
    last_key: Bytes,
    time_range: RangeInclusive<i64>,
    earliest_put: i64,
    flushed_through: Sequence,
    has_tags: bool,
    compacted: Bytes,
}

impl HFile {
    pub async fn open(path: String, input: Box<dyn Input>) -> io::Result<Self> {
        Self::open_with(path, input, Trailer::check_order).await
    }

    /// For `hbase:meta`, whose rows have an order of their own. Such a file can only be [walked](Self::walk).
    pub async fn open_in_any_order(path: String, input: Box<dyn Input>) -> io::Result<Self> {
        Self::open_with(path, input, |_| Ok(())).await
    }

    async fn open_with(path: String, input: Box<dyn Input>, check: fn(&Trailer) -> io::Result<()>) -> io::Result<Self> {
        let source = Source { path, length: input.length(), input };
        let summary = source.read_summary(check).await.map_err(|error| source.blame(None, error))?;
        Ok(Self { source, cache: None, summary })
    }

    /// True too if it cannot be read, which [`Self::open`] will explain.
    pub async fn has_cells(input: &dyn Input) -> bool {
        let end = input.read(input.length().saturating_sub(TRAILER_BYTES as u64)..input.length()).await;
        !end.and_then(|end| Trailer::parse(&end)).is_ok_and(|trailer| trailer.cells == 0)
    }

    pub fn cached_in(self, cache: &BlockCache) -> Self {
        Self { cache: Some(cache.for_new_file()), ..self }
    }

    pub fn path(&self) -> &str {
        &self.source.path
    }

    pub fn size(&self) -> u64 {
        self.source.length
    }

    pub fn cells(&self) -> u64 {
        self.summary.cells
    }

    pub fn first_key(&self) -> Key<'_> {
        self.summary.root.key(0)
    }

    pub fn last_key(&self) -> Key<'_> {
        decode_key(&self.summary.last_key)
    }

    /// The times that the file's cells bear on. A marker that hides all earlier versions makes them start at zero.
    pub fn time_range(&self) -> RangeInclusive<i64> {
        self.summary.time_range.clone()
    }

    /// No put in the file is older.
    pub fn earliest_put(&self) -> i64 {
        self.summary.earliest_put
    }

    /// By this its writer has ordered it among the files of its store.
    pub fn flushed_through(&self) -> Sequence {
        self.summary.flushed_through
    }

    pub fn has_tags(&self) -> bool {
        self.summary.has_tags
    }

    /// Apache's list of the files that this one has replaced.
    pub fn compacted(&self) -> &[u8] {
        &self.summary.compacted
    }

    pub fn has_bloom_of_columns(&self) -> bool {
        self.summary.bloom.as_ref().is_some_and(|bloom| bloom.by_column)
    }

    /// False only if nothing here bears on these columns of `row`. No qualifiers mean all.
    pub async fn may_hold(&self, row: &[u8], qualifiers: &[Bytes]) -> io::Result<bool> {
        let Some(bloom) = self.summary.bloom.as_ref().filter(|it| !it.by_column || !qualifiers.is_empty()) else {
            return Ok(true);
        };
        // The markers of a whole family have the empty qualifier.
        let columns = qualifiers.iter().filter(|_| bloom.by_column).map(|qualifier| &qualifier[..]);
        let probes: Vec<_> = columns.chain([&b""[..]]).filter_map(|qualifier| bloom.locate(row, qualifier)).collect();
        for (location, hashes) in probes {
            if bloom.passes(hashes, &self.block(BlockKind::Bloom, location).await?.bytes) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn root(&self) -> &Index {
        &self.summary.root
    }

    pub(super) fn index_levels(&self) -> usize {
        self.summary.index_levels
    }

    /// The index block at `location`, which is `depth` steps below the root.
    pub(super) async fn index(&self, depth: usize, location: Location) -> io::Result<Index> {
        let kind = if depth + 1 == self.index_levels() { BlockKind::LeafIndex } else { BlockKind::IntermediateIndex };
        self.block(kind, location).await.map(Index)
    }

    /// A reader that `keeps` no blocks does not make those stay that it finds.
    pub(super) fn cached_data(&self, location: Location, keeps: bool) -> Option<DataBlock> {
        let find = if keeps { FileCache::get } else { FileCache::peek };
        let block = find(self.cache.as_ref()?, self.summary.data_kind, location.offset)?;
        Some(DataBlock { block, layout: self.summary.layout })
    }

    /// `stored` starts with the block at `offset`.
    pub(super) fn unpack_data(&self, offset: u64, stored: Bytes, keeps: bool) -> io::Result<DataBlock> {
        Ok(DataBlock {
            block: self.unpack(self.summary.data_kind, offset, stored, keeps)?,
            layout: self.summary.layout,
        })
    }

    pub(super) async fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.source.read(range.clone()).await.map_err(|error| self.blame(range.start, error))
    }

    pub(super) fn blame(&self, offset: u64, error: io::Error) -> io::Error {
        self.source.blame(Some(offset), error)
    }

    async fn block(&self, kind: BlockKind, location: Location) -> io::Result<Arc<Block>> {
        match self.cache.as_ref().and_then(|cache| cache.get(kind, location.offset)) {
            Some(block) => Ok(block),
            None => self.unpack(kind, location.offset, self.read(location.offset..location.end()).await?, true),
        }
    }

    fn unpack(&self, kind: BlockKind, offset: u64, mut stored: Bytes, keeps: bool) -> io::Result<Arc<Block>> {
        let Summary { compression, layout, compressed_tags, .. } = self.summary;
        let cache = self.cache.as_ref().filter(|_| keeps);
        // A block in the cache must not hold on to the larger buffer that it was read in.
        let is_slice = cache.is_some() && compression == Compression::None;
        let own = |payload: Bytes| if is_slice { Bytes::copy_from_slice(&payload) } else { payload };
        let block = take_block(kind, compression, &mut stored).and_then(|payload| match kind {
            BlockKind::Data => DataBlock::check(own(payload), layout),
            BlockKind::EncodedData => DataBlock::check(encoding::decode(&payload, layout, compressed_tags)?, layout),
            BlockKind::Bloom => Ok(Block { bytes: own(payload), ..Block::default() }),
            _ => Entries::parse_non_root(&payload)?.into_guided_block(),
        });
        let block = Arc::new(block.map_err(|error| self.blame(offset, error))?);
        if let Some(cache) = cache {
            cache.insert(kind, offset, block.clone());
        }
        Ok(block)
    }
}

impl Source {
    async fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start >= range.end || range.end > self.length {
            return Err(damaged(format!("it points to bytes {range:?} of its {}", self.length)));
        }
        check_size((range.end - range.start) as usize)?;
        self.input.read(range).await
    }

    async fn read_summary(&self, check: fn(&Trailer) -> io::Result<()>) -> io::Result<Summary> {
        let trailer_offset = (self.length.checked_sub(TRAILER_BYTES as u64))
            .ok_or_else(|| damaged(format!("with {} bytes it is too short to be an HFile", self.length)))?;
        let trailer = Trailer::parse(&self.read(trailer_offset..self.length).await?)?;
        check(&trailer)?;
        let compression = codec::from_number(trailer.compression)?;
        if trailer.cells == 0 {
            return Err(damaged("it has no cells"));
        }
        if !(1..=MAX_INDEX_LEVELS).contains(&trailer.index_levels) {
            return Err(damaged(format!("its index has {} levels", trailer.index_levels)));
        }

        let mut tail = self.read(trailer.root_index_offset..trailer_offset).await?;
        let mut root_payload = &take_block(BlockKind::RootIndex, compression, &mut tail)?[..];
        let root = Entries::take_root(&mut root_payload, trailer.root_entries)?.into_guided_block()?;
        if root_payload.len() != if trailer.index_levels > 1 { MIDDLE_BYTES } else { 0 } {
            return Err(damaged("its trailer and its root index disagree"));
        }
        let _meta_index = take_block(BlockKind::RootIndex, compression, &mut tail)?;
        let info = FileInfo::parse(&take_block(BlockKind::FileInfo, compression, &mut tail)?)?;
        let bloom = match tail.starts_with(BlockKind::BloomIndex.magic()) {
            true => Bloom::parse(&info, &take_block(BlockKind::BloomIndex, compression, &mut tail)?)?,
            false => None,
        };

        let last_key = Bytes::copy_from_slice(info.get(name::LAST_KEY).unwrap_or_default());
        Key::decode(&last_key).map_err(|_| damaged("its file info has no last key"))?;
        let is_encoded = info.get(name::ENCODING).map_or(Ok(false), encoding::is_encoded)?;
        let number = |name| info.get(name).and_then(|mut value| value.try_get_i64().ok());
        Ok(Summary {
            root: Index(Arc::new(root)),
            index_levels: trailer.index_levels as usize,
            bloom,
            compression,
            data_kind: if is_encoded { BlockKind::EncodedData } else { BlockKind::Data },
            layout: Layout {
                tags: info.get(name::LONGEST_TAGS).is_some(),
                sequences: info.get(name::CELL_FORMAT) == Some(&CELLS_WITH_SEQUENCE_IDS),
            },
            compressed_tags: info.get(name::COMPRESSED_TAGS).is_some_and(|value| value != [0]),
            has_tags: info.get(name::LONGEST_TAGS).is_some_and(|longest| longest.iter().any(|byte| *byte != 0)),
            compacted: Bytes::copy_from_slice(info.get(name::COMPACTED).unwrap_or_default()),
            cells: trailer.cells,
            last_key,
            time_range: info.time_range(),
            earliest_put: number(name::EARLIEST_PUT).unwrap_or(i64::MIN),
            flushed_through: Sequence(number(name::FLUSHED_THROUGH).unwrap_or(0).max(0).cast_unsigned()),
        })
    }

    fn blame(&self, offset: Option<u64>, error: io::Error) -> io::Error {
        let place = offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default();
        io::Error::new(error.kind(), format!("cannot read the store file {:?}{place}: {error}", self.path))
    }
}
