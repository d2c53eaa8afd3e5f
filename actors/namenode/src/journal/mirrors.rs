//! The journal in each of its directories. Every call blocks on the disk.
//!
//! A change is made in all of them. One that fails is left out until the next start, and the last one to fail is the
//! journal's failure. One that is left out looks whole, and may later be the only one that is found. So its mark, if
//! that can still be written, and a mark on the witness's disk say that the journal went on.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use howdah_runtime::{Open, is_out_of_space};

use super::ballot::Ballot;
use super::directory::Directory;
use super::folder::{Folder, Stored};
use super::mark::Mark;
use super::segment::{Resumption, Segment};
use super::state::State;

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

    fn has_segment(&self, first: u64) -> io::Result<bool> {
        Ok(self.directory.current.list()?.segments.contains(&first))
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
        if edits.is_empty() {
            return Ok(());
        }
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

    pub fn write_ballot(&mut self, ballot: &Ballot) -> io::Result<()> {
        self.in_each(|Mirror { directory, .. }| {
            directory.reserve.spend(0, || ballot.write(&*directory.current.disk, &directory.root))
        })
    }

    /// Like [`Self::begin_segment`], unless the open one begins there or no file can be made just now.
    pub fn roll(&mut self, first: u64, rest: &[u8], salt: u64) -> io::Result<()> {
        if self.segment == first || !self.directories().any(|directory| self.may_roll(&directory.current)) {
            return Ok(());
        }
        match self.begin_segment(first, rest, salt) {
            // Only the last directory's failure comes here.
            Err(error) if is_out_of_space(&error) && !self.live[0].has_segment(first)? => {
                log::warn!("no new segment of the journal can be begun: {error}");
                Ok(())
            }
            begun => begun,
        }
    }

    /// Undoes the transactions after `last`. `rest` is a batch of those from `first` to there.
    pub fn truncate(&mut self, last: u64, first: u64, rest: &[u8], salt: u64) -> io::Result<()> {
        // A start takes a journal that ends before its mark for a damaged one.
        self.in_each(|Mirror { directory, .. }| Mark::store(&*directory.current.disk, &directory.root, last))?;
        self.begin_segment(first, rest, salt)
    }

    /// Puts the batch `rest` in the place of the transactions from `first` on, in a new segment.
    pub fn begin_segment(&mut self, first: u64, rest: &[u8], salt: u64) -> io::Result<()> {
        let is_replaced = self.segment == first;
        self.in_each(|Mirror { directory, segment, .. }| {
            let current = &directory.current;
            let path = current.path_of(Stored::Segment(first));
            let next = directory.reserve.spend(0, || Segment::create(&*current.disk, &path, salt, first, rest))?;
            let former = std::mem::replace(segment, next);
            match directory.reserve.spend(0, || if is_replaced { Ok(()) } else { former.seal(first) }) {
                // A crash just before the seal would have left it so too.
                Err(error) if is_out_of_space(&error) => Ok(()),
                sealed => sealed,
            }
        })?;
        (self.segment, self.last) = (first, self.live[0].segment.next - 1);
        Ok(())
    }

    /// Leaves an image of `state`, and the batch `rest` after it.
    pub fn install(&mut self, state: &State, rest: &[u8], salt: u64) -> io::Result<()> {
        let first = state.last.index + 1;
        self.in_each(|mirror| {
            let Mirror { directory, .. } = mirror;
            directory.replace_with_image_of(state, rest, salt)?;
            let mut reader = directory.current.open_segment(first)?;
            reader.read(|_| Ok(()))?;
            Mirror::resume(directory.clone(), &Resumption::after(reader)?).map(|resumed| *mirror = resumed)
        })?;
        (self.segment, self.last) = (first, self.live[0].segment.next - 1);
        Ok(())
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
