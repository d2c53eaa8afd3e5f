//! The journal in each of its directories. Every call blocks on the disk.
//!
//! A change is made in all of them. One that fails is left out until the next start, and the last one to fail is the
//! journal's failure.

use std::io;
use std::sync::Arc;

use super::directory::Directory;
use super::folder::Stored;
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

    /// Begins a new segment, unless the open one is empty.
    pub fn roll(&mut self, salt: u64) -> io::Result<()> {
        let first = self.last + 1;
        if std::mem::replace(&mut self.segment, first) == first {
            return Ok(());
        }
        self.in_each(|Directory { current, .. }, segment| {
            let next = Segment::create(&*current.disk, &current.path_of(Stored::Segment(first)), salt, first, &[])?;
            std::mem::replace(segment, next).seal()
        })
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
