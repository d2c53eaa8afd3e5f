//! The journal in each of its directories. Every call blocks on the disk.
//!
//! A change is made in all of them. One that fails is left out until the next start, and the last one to fail is the
//! journal's failure.

use std::io;
use std::sync::Arc;

use howdah_runtime::Open;

use super::directory::Directory;
use super::folder::{Folder, Stored};
use super::segment::Segment;

pub struct Mirrors {
    /// At least one.
    live: Vec<(Arc<Directory>, Segment)>,
    /// Still locked, so that no second NameNode starts on what they hold.
    dropped: Vec<Arc<Directory>>,
    /// The first transaction of the open segment.
    pub segment: u64,
    /// The last transaction.
    pub last: u64,
}

impl Mirrors {
    pub fn new(live: Vec<(Arc<Directory>, Segment)>, dropped: Vec<Arc<Directory>>, segment: u64, last: u64) -> Self {
        Self { live, dropped, segment, last }
    }

    pub fn directories(&self) -> impl ExactSizeIterator<Item = &Arc<Directory>> {
        self.live.iter().map(|(directory, _)| directory)
    }

    pub fn append(&mut self, edits: &[u8]) -> io::Result<()> {
        self.in_each(|_, segment| segment.append(edits))?;
        self.last = self.live[0].1.next - 1;
        Ok(())
    }

    /// Begins a new segment, unless the open one is empty or no file can be opened just now.
    pub fn roll(&mut self, salt: u64) -> io::Result<()> {
        let first = self.last + 1;
        if self.segment == first || !self.directories().any(|directory| self.may_roll(&directory.current)) {
            return Ok(());
        }
        self.segment = first;
        self.in_each(|Directory { current, .. }, segment| {
            let next = Segment::create(&*current.disk, &current.path_of(Stored::Segment(first)), salt, first, &[])?;
            std::mem::replace(segment, next).seal()
        })
    }

    /// A roll cannot turn back, and a want of file descriptors must not cost a directory. So the two that it takes are
    /// tried first. A segment that has vanished is for the roll to fail on: the writes to it are being lost.
    fn may_roll(&self, folder: &Folder) -> bool {
        let open = || folder.disk.open(&folder.path_of(Stored::Segment(self.segment)), Open::Read);
        match open().and_then(|_held| open()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                log::warn!("no new segment of the journal can be begun: {error}");
                false
            }
            _ => true,
        }
    }

    fn in_each(&mut self, change: impl Fn(&Directory, &mut Segment) -> io::Result<()>) -> io::Result<()> {
        let mut index = 0;
        while let Some((directory, segment)) = self.live.get_mut(index) {
            match change(directory, segment) {
                Ok(()) => index += 1,
                Err(error) if self.live.len() == 1 => return Err(error),
                Err(error) => {
                    let (directory, _) = self.live.remove(index);
                    log::error!("the journal goes on without {} until a restart: {error}", directory.root.display());
                    self.dropped.push(directory);
                }
            }
        }
        Ok(())
    }
}
