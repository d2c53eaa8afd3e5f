//! A folder of images and segments. What it holds is its newest image, and then each segment after that.
//!
//! Every call blocks on the disk.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use howdah_protocol::group::Entry;
use howdah_runtime::{Disk, Open};

use super::framing::{Batch, Reader, STRIDE};
use super::image;
use super::segment::{self, Resumption};
use super::state::{Replay, State, take_entry};
use crate::namespace::edit::{Identity, Restore};

const DRAFT: &str = ".tmp";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stored {
    /// By the last transaction that it covers.
    Image(u64),
    /// By its first transaction.
    Segment(u64),
}

impl Stored {
    fn name(self) -> String {
        match self {
            Self::Image(number) => format!("image_{number:019}"),
            Self::Segment(number) => format!("edits_{number:019}"),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        let number = name.split_once('_')?.1.parse().ok().filter(|number| (1..1 << 48).contains(number))?;
        [Self::Image(number), Self::Segment(number)].into_iter().find(|stored| stored.name() == name)
    }
}

/// Each in ascending order.
#[derive(Clone, Default, PartialEq)]
pub struct Listing {
    pub images: Vec<u64>,
    pub segments: Vec<u64>,
}

impl Listing {
    /// 0 without an image.
    pub fn checkpoint(&self) -> u64 {
        self.images.last().copied().unwrap_or(0)
    }

    /// The last transaction that counts in a segment: the next one has those after it.
    pub fn end_of(&self, segment: u64) -> u64 {
        self.segments.iter().find(|next| **next > segment).map_or(u64::MAX, |next| next - 1)
    }

    pub fn files(&self) -> impl Iterator<Item = Stored> {
        self.images.iter().copied().map(Stored::Image).chain(self.segments.iter().copied().map(Stored::Segment))
    }
}

/// What a folder was found to hold, with every checksum checked.
pub struct Inventory {
    pub listing: Listing,
    pub identity: Identity,
    pub resumption: Resumption,
    /// The last transaction, if one follows the image.
    pub last_entry: Option<Entry>,
}

/// Transaction `number` of a segment's batch, as every directory that has it must have it.
pub fn entry_in(batch: &Batch<'_>, number: u64) -> Result<Option<Entry>, String> {
    let entry = batch.within(number, number).map(|mut record| take_entry(&mut record.body)).transpose()?;
    Ok(entry.map(|entry| Entry { committed: None, ..entry }))
}

impl Stored {
    pub fn replay(self, replay: &mut Replay, batch: Batch<'_>) -> Result<(), String> {
        match self {
            Self::Image(number) => replay.take_image(number, batch.body),
            // Closed segments hold only what is committed.
            Self::Segment(first) => replay.commit(first - 1).and_then(|()| replay.take_segment(batch)),
        }
    }
}

#[derive(Clone)]
pub struct Folder {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
}

impl Folder {
    pub fn path_of(&self, file: Stored) -> PathBuf {
        self.path.join(file.name())
    }

    pub fn draft_of(&self, image: u64) -> PathBuf {
        self.path.join(Stored::Image(image).name() + DRAFT)
    }

    /// One that holds only other people's files is `Unsupported`.
    pub fn list(&self) -> io::Result<Listing> {
        let (mut listing, mut stranger) = (Listing::default(), None);
        for entry in self.disk.list(&self.path)? {
            match Stored::parse(&entry.name) {
                Some(Stored::Image(number)) => listing.images.push(number),
                Some(Stored::Segment(number)) => listing.segments.push(number),
                None if entry.name.strip_suffix(DRAFT).and_then(Stored::parse).is_some() => {}
                None => stranger = Some(entry.name),
            }
        }
        let Some(name) = stranger.filter(|_| listing == Listing::default()) else { return Ok(listing) };
        let cause = format!(
            "{} holds {name:?} but no journal: it belongs to another role, to a newer Howdah or to Apache HDFS",
            self.path.display()
        );
        Err(io::Error::new(io::ErrorKind::Unsupported, cause))
    }

    /// `None` if the folder is empty.
    pub fn inventory(&self) -> io::Result<Option<Inventory>> {
        let listing = self.list()?;
        if listing == Listing::default() {
            return Ok(None);
        }
        let (mut identity, mut last_entry) = (None, None);
        let (newest, successor) = self.read(&listing, |file, batch| {
            if identity.is_none() {
                identity = Some(image::identity(batch.body)?);
            }
            if matches!(file, Stored::Segment(_)) {
                last_entry = entry_in(&batch, batch.last)?;
            }
            Ok(())
        })?;
        if let Some(successor) = successor {
            return Err(self.missing(successor));
        }
        let resumption = Resumption::after(newest)?;
        Ok(Some(Inventory { listing, identity: identity.unwrap_or_default(), resumption, last_entry }))
    }

    /// Gives each batch to `take`, as far as it counts. Returns the reader of the last segment, and the number of its
    /// end mark.
    pub fn read(
        &self,
        listing: &Listing,
        mut take: impl FnMut(Stored, Batch<'_>) -> Result<(), String>,
    ) -> io::Result<(Reader, Option<u64>)> {
        let checkpoint = listing.checkpoint();
        if checkpoint > 0 {
            self.read_image(checkpoint, |batch| take(Stored::Image(checkpoint), batch))?;
        }
        let mut last: Option<(Reader, Option<u64>)> = None;
        for &first in listing.segments.iter().filter(|first| **first > checkpoint) {
            match &last {
                None if first != checkpoint + 1 => return Err(self.missing(checkpoint + 1)),
                Some((_, Some(successor))) if first != *successor => return Err(self.missing(*successor)),
                Some((before, None)) if first > before.next => {
                    return Err(before.damage(format!("it should go on to transaction {}", first - 1)));
                }
                _ => {}
            }
            let (mut reader, end) = (self.open_segment(first)?, listing.end_of(first));
            let successor =
                reader.read(|batch| batch.within(first, end).map_or(Ok(()), |it| take(Stored::Segment(first), it)))?;
            last = Some((reader, successor));
        }
        last.ok_or_else(|| self.missing(checkpoint + 1))
    }

    /// The state after transaction `last`, which ends a segment.
    pub fn merge(&self, last: u64) -> io::Result<State> {
        self.merge_omitting(last, |_| false)
    }

    /// The same without some of the image's files.
    pub fn merge_omitting(&self, last: u64, omits: impl Fn(&Restore) -> bool) -> io::Result<State> {
        let mut replay = Replay::default();
        let reader = self.read_through(last, |file, batch| match file {
            Stored::Image(number) => replay.take_image_omitting(number, batch.body, &omits),
            Stored::Segment(_) => file.replay(&mut replay, batch),
        })?;
        let Some(reader) = reader else { return Ok(replay.state) };
        match replay.finish().map_err(|cause| reader.damage(cause))? {
            state if state.last.index == last => Ok(state),
            _ => Err(reader.damage(format!("it should go on to transaction {last}"))),
        }
    }

    /// Gives the batches up to transaction `last` to `take`. Returns the reader of the last segment, if it took any.
    pub fn read_through(
        &self,
        last: u64,
        mut take: impl FnMut(Stored, Batch<'_>) -> Result<(), String>,
    ) -> io::Result<Option<Reader>> {
        let mut listing = self.list()?;
        listing.segments.retain(|first| *first <= last);
        if listing.checkpoint() == last {
            return self.read_image(last, |batch| take(Stored::Image(last), batch)).map(|()| None);
        }
        let (reader, _) = self.read(&listing, |file, batch| match file {
            Stored::Image(_) => take(file, batch),
            Stored::Segment(_) => batch.within(0, last).map_or(Ok(()), |batch| take(file, batch)),
        })?;
        Ok(Some(reader))
    }

    /// The highest transaction that a damaged folder shows any sign of.
    pub fn reach(&self) -> u64 {
        let listing = self.list().unwrap_or_default();
        let in_segment =
            |first: &u64| self.open_segment(*first).and_then(|mut it| it.tail()).map_or(0, |tail| tail.highest);
        let newest = listing.segments.last().map_or(0, |first| in_segment(first).max(first - 1));
        newest.max(listing.checkpoint())
    }

    /// At most [`STRIDE`] bytes, and none at the end.
    pub fn read_piece(&self, file: Stored, offset: u64) -> io::Result<Vec<u8>> {
        let file = self.disk.open(&self.path_of(file), Open::Read)?;
        let size = file.size()?;
        let mut piece = vec![0; size.saturating_sub(offset).min(STRIDE as u64) as usize];
        file.read_exact_at(&mut piece, offset.min(size))?;
        Ok(piece)
    }

    /// Makes a draft the image that it is of, if it is whole and of this file system. Then removes all but the newest
    /// `kept` images, and the segments that those do not need.
    pub fn install(&self, number: u64, pool: &str, kept: usize) -> io::Result<()> {
        let (draft, mut identity) = (self.draft_of(number), None);
        image::read(&*self.disk, draft.clone(), number, |batch| {
            if identity.is_none() {
                identity = Some(image::identity(batch.body)?);
            }
            Ok(())
        })?;
        if identity.is_none_or(|identity| identity.pool != pool) {
            return Err(io::Error::other("the image is of another file system"));
        }
        if !self.list()?.segments.contains(&(number + 1)) {
            return Err(io::Error::other(format!("no segment begins after transaction {number}")));
        }
        self.disk.open(&draft, Open::Write)?.sync()?;
        self.disk.rename(&draft, &self.path_of(Stored::Image(number)))?;
        self.disk.sync_dir(&self.path)?;

        let listing = self.list()?;
        let oldest = listing.images.iter().rev().take(kept).min().copied().unwrap_or(0);
        let is_spent = |file: &Stored| match *file {
            Stored::Image(number) => number < oldest,
            Stored::Segment(first) => first <= oldest,
        };
        listing.files().filter(is_spent).try_for_each(|file| self.disk.remove_file(&self.path_of(file)))
    }

    pub fn discard_image_drafts(&self) -> io::Result<()> {
        let is_draft = |name: &str| matches!(name.strip_suffix(DRAFT).and_then(Stored::parse), Some(Stored::Image(_)));
        let mut drafts = self.disk.list(&self.path)?.into_iter().filter(|entry| is_draft(&entry.name));
        drafts.try_for_each(|entry| self.disk.remove_file(&self.path.join(entry.name)))
    }

    pub fn read_image(&self, number: u64, take: impl FnMut(Batch<'_>) -> Result<(), String>) -> io::Result<()> {
        image::read(&*self.disk, self.path_of(Stored::Image(number)), number, take)
    }

    pub fn open_segment(&self, first: u64) -> io::Result<Reader> {
        Reader::open(&*self.disk, self.path_of(Stored::Segment(first)), segment::MAGIC, first)
    }

    fn missing(&self, segment: u64) -> io::Error {
        let cause = format!("{} is missing", self.path_of(Stored::Segment(segment)).display());
        io::Error::new(io::ErrorKind::InvalidData, cause)
    }
}
