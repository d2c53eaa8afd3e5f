//! Looks through Apache's edit log for changes that an image lacks. None is replayed.
//!
//! A segment has a header of 8 bytes. A record is its kind (1), its length from there on (4), its transaction (8), its
//! fields, and a checksum (4) that the length leaves out.

use std::io;
use std::path::Path;

use howdah_runtime::{Disk, Open};

use super::name_directory::unusable;

const HEADER_BYTES: u64 = 8;
/// It fills the end of a segment that is open.
const PADDING: u8 = 0xFF;
/// Those about delegation tokens and their keys, and a segment's end and start.
const HARMLESS: [u8; 6] = [18, 19, 20, 21, 23, 24];

pub struct Later {
    /// The end of the transactions that follow the image without a gap.
    pub last: u64,
    pub changes: u64,
}

pub fn after(disk: &dyn Disk, folder: &Path, image: u64) -> io::Result<Later> {
    let range = |name: &str| {
        let numbers = name.strip_prefix("edits_")?;
        let (first, last) = numbers
            .strip_prefix("inprogress_")
            .map(|first| (first, None))
            .or_else(|| numbers.split_once('-').map(|(first, last)| (first, Some(last))))?;
        Some((first.parse::<u64>().ok()?, last.map_or(Ok(u64::MAX), str::parse).ok()?))
    };
    let mut segments =
        Vec::from_iter(disk.list(folder)?.into_iter().filter_map(|it| Some((range(&it.name)?, it.name))));
    segments.sort();
    let mut later = Later { last: image, changes: 0 };
    for (_, name) in segments.into_iter().filter(|((_, last), _)| *last > image) {
        let (path, mut offset) = (folder.join(name), HEADER_BYTES);
        let file = disk.open(&path, Open::Read)?;
        let (size, mut start) = (file.size()?, [0; 13]);
        while offset + start.len() as u64 <= size {
            file.read_exact_at(&mut start, offset)?;
            let [kind, l0, l1, l2, l3, transaction @ ..] = start;
            let (length, transaction) = (u32::from_be_bytes([l0, l1, l2, l3]), u64::from_be_bytes(transaction));
            if kind == PADDING {
                break;
            } else if length < 12 {
                return Err(unusable(&path, "it is damaged, so it may have changes that the image lacks"));
            }
            later.changes += u64::from(transaction > image && !HARMLESS.contains(&kind));
            later.last += u64::from(transaction == later.last + 1);
            offset += 1 + u64::from(length) + 4;
        }
    }
    Ok(later)
}
