//! Apache's names and layout for the files of one pool in one storage directory.
//!
//! ```text
//! tmp/                                     copies that are not whole yet
//! synced/<id>                              Howdah's own: how much of an open replica is synced
//! current/rbw/                             replicas that are not finalized
//! current/finalized/subdirA/subdirB/       A is bits 16 to 20 of the block's id, B is bits 8 to 12
//! blk_<id>                                 the data
//! blk_<id>_<generation>.meta               version 1 (2) | checksum type (1) | chunk size (4) | checksums
//! ```

use std::ffi::OsString;
use std::fmt::{self, Write};
use std::io;
use std::path::{Path, PathBuf};

use howdah_protocol::hdfs::checksum::Checksum;

const META_VERSION: u16 = 1;
pub const META_HEADER_BYTES: usize = 7;

/// The two files of a replica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaPaths {
    pub data: PathBuf,
    pub meta: PathBuf,
}

impl ReplicaPaths {
    pub fn new(directory: &Path, id: u64, generation: u64) -> Self {
        let id = id.cast_signed();
        let data = join(directory, format_args!("blk_{id}"));
        Self { data, meta: join(directory, format_args!("blk_{id}_{generation}.meta")) }
    }
}

/// In one allocation, since a small block's files are named many times.
fn join(directory: &Path, name: fmt::Arguments<'_>) -> PathBuf {
    const NAME_BYTES: usize = 64;
    let mut path = OsString::with_capacity(directory.as_os_str().len() + NAME_BYTES);
    path.push(directory);
    write!(path, "/{name}").expect("a string takes any text");
    path.into()
}

/// What the name of a file says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileName {
    Data { id: u64 },
    Meta { id: u64, generation: u64 },
}

impl FileName {
    pub fn parse(name: &str) -> Option<Self> {
        let id = |text: &str| text.parse().ok().map(i64::cast_unsigned);
        let name = name.strip_prefix("blk_")?;
        match name.strip_suffix(".meta") {
            None => Some(Self::Data { id: id(name)? }),
            Some(stem) => {
                let (block, generation) = stem.split_once('_')?;
                Some(Self::Meta { id: id(block)?, generation: generation.parse().ok()? })
            }
        }
    }
}

/// Where under `finalized` a block belongs.
pub fn subdirectory(finalized: &Path, id: u64) -> PathBuf {
    join(finalized, format_args!("subdir{}/subdir{}", (id >> 16) & 0x1F, (id >> 8) & 0x1F))
}

pub fn meta_header(checksum: Checksum) -> [u8; META_HEADER_BYTES] {
    let [high, low] = META_VERSION.to_be_bytes();
    let [a, b, c, d] = (checksum.chunk_bytes() as u32).to_be_bytes();
    [high, low, checksum.kind() as u8, a, b, c, d]
}

pub fn parse_meta_header([high, low, kind, chunk_bytes @ ..]: [u8; META_HEADER_BYTES]) -> io::Result<Checksum> {
    let version = u16::from_be_bytes([high, low]);
    if version != META_VERSION {
        let cause = format!("a checksum file has version {version}, and only version {META_VERSION} can be read");
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
    }
    Ok(Checksum::new(kind.into(), u32::from_be_bytes(chunk_bytes))?)
}

/// The length of the checksum file of `data_length` bytes. For the start of a chunk, that is where its checksum is.
pub fn meta_length(checksum: Checksum, data_length: u64) -> u64 {
    checksum.sums_length(data_length).saturating_add(META_HEADER_BYTES as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_headers_are_apaches() {
        assert_eq!(subdirectory(Path::new("f"), 1_073_741_825), Path::new("f/subdir0/subdir0"));
        assert_eq!(subdirectory(Path::new("f"), 0x4023_2501), Path::new("f/subdir3/subdir5"));
        let paths = ReplicaPaths::new(Path::new("rbw"), u64::MAX, 1001);
        assert_eq!((paths.data.to_str(), paths.meta.to_str()), (Some("rbw/blk_-1"), Some("rbw/blk_-1_1001.meta")));
        assert_eq!(FileName::parse("blk_-1"), Some(FileName::Data { id: u64::MAX }));
        assert_eq!(FileName::parse("blk_7_1001.meta"), Some(FileName::Meta { id: 7, generation: 1001 }));
        assert_eq!(FileName::parse("blk_7.restart"), None);
        assert_eq!(meta_header(Checksum::CRC32C), [0, 1, 2, 0, 0, 2, 0]);
        assert_eq!(parse_meta_header([0, 1, 2, 0, 0, 2, 0]).unwrap(), Checksum::CRC32C);
        assert_eq!(parse_meta_header([0, 2, 2, 0, 0, 2, 0]).unwrap_err().kind(), io::ErrorKind::Unsupported);
    }
}
