//! An HFile is opened, verified as for a bulk load, and read. Its blocks get sound checksums first.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::FutureExt;
use futures::executor::block_on;
use howdah_regionserver::internals::*;
use howdah_table_model::{BloomKind, Compression, Key};

use crate::cells::{WRITTEN, holding, read_every_way, sample_block};

const HEADER_BYTES: usize = 33;

struct InMemory(Bytes);

impl Input for InMemory {
    fn length(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Pending<'_, Bytes> {
        std::future::ready(Ok(self.0.slice(range.start as usize..range.end as usize))).boxed()
    }
}

pub fn read(input: &[u8]) -> bool {
    let mut bytes = input.to_vec();
    let mut rest = &mut bytes[..];
    while let Some(later) = mend_checksum(rest) {
        rest = later;
    }
    let Ok(file) = block_on(HFile::open(String::new(), Box::new(InMemory(bytes.into())))) else { return false };
    let (file, mut store) = (Arc::new(file.cached_in(&BlockCache::new(1 << 20))), Store::default());
    let is_sound = block_on(file.verify(b"f")).is_ok();
    store.add(ListedFile {
        file: file.into(),
        reference: None,
        name: String::new(),
        seen: WRITTEN..Sequence::NEVER,
        newest: WRITTEN,
        bytes: 0,
        major: false,
        readers: Default::default(),
    });
    read_every_way(&holding(store)) && is_sound
}

/// Of a block with one chunk. Gives what follows it.
fn mend_checksum(bytes: &mut [u8]) -> Option<&mut [u8]> {
    let covered = bytes.get(HEADER_BYTES - 4..HEADER_BYTES)?.get_u32() as usize;
    let (block, rest) = bytes.split_at_mut_checked(covered.max(HEADER_BYTES))?;
    let (checksum, rest) = rest.split_first_chunk_mut().filter(|_| !block.starts_with(b"TRABLK"))?;
    *checksum = crc_fast::crc32_iscsi(block).to_be_bytes();
    Some(rest)
}

pub fn samples() -> Vec<Vec<u8>> {
    let stores = holding(Store::default());
    stores.insert(&sample_block(6), WRITTEN).unwrap();
    let write = async |(compression, bloom, block_bytes)| {
        let mut writer =
            HFileWriter::new(FileOptions { block_bytes, compression, bloom, index_block_bytes: block_bytes });
        let mut merge = Merge::new(RowRange::default(), false);
        stores.0.values().for_each(|store| store.sources(&mut merge, WRITTEN, Wanted::ALL));
        merge.seek(Key::first_on_row(b"")).await.unwrap();
        while let Some(cell) = merge.cell() {
            writer.append(cell);
            merge.advance().await.unwrap();
        }
        writer.finish(WRITTEN).into()
    };
    let forms = [
        (Compression::None, BloomKind::Row, 80),
        (Compression::None, BloomKind::RowCol, 1000),
        (Compression::Gz, BloomKind::None, 1000),
        (Compression::Snappy, BloomKind::None, 1000),
        (Compression::Lz4, BloomKind::None, 1000),
        (Compression::Zstd, BloomKind::None, 1000),
    ];
    forms.map(|form| block_on(write(form))).into()
}
