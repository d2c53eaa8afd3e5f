//! The journal in each of its directories. Every call blocks on the disk.
//!
//! A change is made in all of them. One that fails is left out until the next start, and the last one to fail is the
//! journal's failure. One that is left out looks whole, and may later be the only one that is found. So its mark, if
//! that can still be written, and a mark on the witness's disk say that the journal went on.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use howdah_runtime::{Open, is_out_of_space};

use super::directory::Directory;
use super::folder::{Folder, Stored};
use super::mark::Mark;
use super::segment::{Resumption, Segment};

pub struct Mirror {
    directory: Arc<Directory>,
    segment: Segment,
    mark: Mark,
}

impl Mirror {
    pub fn resume(directory: Arc<Directory>, resumption: &Resumption) -> io::Result<Self> {
        let disk = &*directory.current.disk;
        let segment = directory.reserve.spend(0, || Segment::resume(disk, resumption))?;
        let mark = directory.reserve.spend(0, || Mark::open(disk, &directory.root, resumption.last()))?;
        Ok(Self { directory, segment, mark })
    }
}

pub struct Mirrors {
    /// At least one.
    live: Vec<Mirror>,
    /// Still locked, so that no second NameNode starts on what they hold.
    dropped: Vec<Arc<Directory>>,
    witness: Option<PathBuf>,
    /// A directory was left out, and no mark says yet that it lacks a transaction.
    owes_notice: bool,
    /// The first transaction of the open segment.
    pub segment: u64,
    /// The last transaction.
    pub last: u64,
}

impl Mirrors {
    pub fn new(first: Mirror, segment: u64, witness: Option<PathBuf>) -> Self {
        let last = first.segment.next - 1;
        Self { live: vec![first], dropped: Vec::new(), witness, owes_notice: false, segment, last }
    }

    pub fn add(&mut self, mirror: Mirror) {
        self.live.push(mirror);
    }

    /// `None` for a directory that could not be locked.
    pub fn leave_out(&mut self, directory: Option<Arc<Directory>>) {
        self.dropped.extend(directory);
        self.owes_notice = true;
    }

    pub fn directories(&self) -> impl ExactSizeIterator<Item = &Arc<Directory>> {
        self.live.iter().map(|mirror| &mirror.directory)
    }

    /// After a want of space, it may be called again with the same edits.
    pub fn append(&mut self, edits: &[u8]) -> io::Result<()> {
        let first = self.last + 1;
        self.in_each(|Mirror { directory, segment, mark }| {
            if segment.next == first {
                segment.append(edits, &directory.reserve)?;
            }
            directory.reserve.spend(0, || mark.record(segment.next - 1))
        })?;
        self.last = self.live[0].segment.next - 1;
        if std::mem::take(&mut self.owes_notice) {
            self.give_notice();
        }
        Ok(())
    }

    /// Ends a start: the witness keeps a mark only while a directory is left out.
    pub fn settle_notice(&self) -> io::Result<()> {
        let disk = &self.live[0].directory.current.disk;
        match &self.witness {
            _ if self.owes_notice => self.give_notice(),
            Some(witness) if disk.size(&Mark::path(witness)).is_ok() => {
                disk.remove_file(&Mark::path(witness))?;
                disk.sync_dir(witness)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn give_notice(&self) {
        let disk = &*self.live[0].directory.current.disk;
        for place in self.dropped.iter().map(|directory| &directory.root).chain(&self.witness) {
            if let Err(error) = disk.create_dir_all(place).and_then(|()| Mark::store(disk, place, self.last)) {
                log::warn!("cannot note that the journal goes on without a directory: {error}");
            }
        }
    }

    /// Begins a new segment, unless the open one is empty or no file can be made just now.
    pub fn roll(&mut self, salt: u64) -> io::Result<()> {
        let first = self.last + 1;
        if self.segment == first || !self.directories().any(|directory| self.may_roll(&directory.current)) {
            return Ok(());
        }
        let rolled = self.in_each(|Mirror { directory, segment, .. }| {
            let current = &directory.current;
            let path = current.path_of(Stored::Segment(first));
            let next = directory.reserve.spend(0, || Segment::create(&*current.disk, &path, salt, first, &[]))?;
            let former = std::mem::replace(segment, next);
            match directory.reserve.spend(0, || former.seal()) {
                // A crash just before the seal would have left it so too.
                Err(error) if is_out_of_space(&error) => Ok(()),
                sealed => sealed,
            }
        });
        let current = &self.live[0].directory.current;
        match rolled {
            // Only the last directory's failure comes here, and it has not begun the new segment.
            Err(error) if is_out_of_space(&error) && !current.list()?.segments.contains(&first) => {
                log::warn!("no new segment of the journal can be begun: {error}");
                Ok(())
            }
            rolled => rolled.map(|()| self.segment = first),
        }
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

    fn in_each(&mut self, change: impl Fn(&mut Mirror) -> io::Result<()>) -> io::Result<()> {
        let mut index = 0;
        while let Some(mirror) = self.live.get_mut(index) {
            match change(mirror) {
                Ok(()) => index += 1,
                Err(error) if self.live.len() == 1 => return Err(error),
                Err(error) => {
                    let directory = self.live.remove(index).directory;
                    log::error!("the journal goes on without {} until a restart: {error}", directory.root.display());
                    self.leave_out(Some(directory));
                }
            }
        }
        Ok(())
    }
}
