//! The journal's reserve of space, and how much of it is left. A deletion is an edit too, so without one a full disk
//! could not be emptied.

use std::sync::Arc;

use super::directory::Directory;

/// Some twenty thousand edits.
const RESERVE_BYTES: u64 = 2 << 20;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum JournalRoom {
    #[default]
    Ample,
    /// The disk is full, and the journal lives on its reserve.
    Short,
    /// What is left of that is for deletions.
    Last,
}

impl JournalRoom {
    /// Of the directory that has the most, since one that runs out is left out. While a reserve is whole, this does
    /// not touch the disk.
    pub(super) fn of<'a>(directories: impl Iterator<Item = &'a Arc<Directory>>) -> Self {
        let judge = |Directory { reserve, .. }: &Directory| {
            let space = (reserve.held() < RESERVE_BYTES).then(|| reserve.space().ok()).flatten();
            match space.map_or(RESERVE_BYTES, |space| space.available) {
                RESERVE_BYTES.. => Self::Ample,
                spare if spare >= RESERVE_BYTES / 4 => Self::Short,
                _ => Self::Last,
            }
        };
        directories.map(|directory| judge(directory)).min().unwrap_or_default()
    }

    /// Like `of`, once each reserve has taken back what it can.
    pub(super) fn regain(directories: &[Arc<Directory>]) -> Self {
        directories.iter().for_each(|directory| directory.reserve.keep(RESERVE_BYTES));
        Self::of(directories.iter())
    }
}
