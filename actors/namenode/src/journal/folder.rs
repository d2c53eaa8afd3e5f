//! A folder of images and segments. What it holds is its newest image, and then each segment after that.
//!
//! Every call blocks on the disk.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use howdah_runtime::{Disk, Open};

use super::framing::{Batch, Reader, STRIDE};
use super::image;
use super::segment::{self, Resumption};
use crate::namespace::Namespace;
use crate::namespace::edit::Identity;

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

    pub fn files(&self) -> impl Iterator<Item = Stored> {
        self.images.iter().copied().map(Stored::Image).chain(self.segments.iter().copied().map(Stored::Segment))
    }
}

/// What a folder was found to hold, with every checksum checked.
pub struct Inventory {
    pub listing: Listing,
    pub identity: Identity,
    pub resumption: Resumption,
    /// Of the last batch, if one follows the image.
    pub last_checksum: Option<u32>,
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
        let (mut identity, mut last_checksum) = (None, None);
        let (newest, is_sealed) = self.read(&listing, |file, batch| {
            if identity.is_none() {
                identity = Some(image::identity(batch.body)?);
            }
            last_checksum = matches!(file, Stored::Segment(_)).then_some(batch.checksum);
            Ok(())
        })?;
        if is_sealed {
            return Err(self.missing(newest.next));
        }
        let resumption = Resumption::after(newest)?;
        Ok(Some(Inventory { listing, identity: identity.unwrap_or_default(), resumption, last_checksum }))
    }

    /// Gives each batch to `take`. Returns the reader of the last segment, and whether that has its end mark.
    pub fn read(
        &self,
        listing: &Listing,
        mut take: impl FnMut(Stored, Batch<'_>) -> Result<(), String>,
    ) -> io::Result<(Reader, bool)> {
        let checkpoint = listing.checkpoint();
        if checkpoint > 0 {
            self.read_image(checkpoint, |batch| take(Stored::Image(checkpoint), batch))?;
        }
        let mut last: Option<(Reader, bool)> = None;
        for &first in listing.segments.iter().filter(|first| **first > checkpoint) {
            match &last {
                None if first != checkpoint + 1 => return Err(self.missing(checkpoint + 1)),
                Some((before, true)) if first != before.next => return Err(self.missing(before.next)),
                Some((before, false)) if first != before.next => {
                    return Err(before.damage(format!("it should go on to transaction {}", first - 1)));
                }
                _ => {}
            }
            let mut reader = self.open_segment(first)?;
            let is_sealed = reader.read(|batch| take(Stored::Segment(first), batch))?;
            last = Some((reader, is_sealed));
        }
        last.ok_or_else(|| self.missing(checkpoint + 1))
    }

    /// The namespace after transaction `last`, which ends a segment.
    pub fn merge(&self, last: u64) -> io::Result<Namespace> {
        let (mut listing, mut namespace) = (self.list()?, Namespace::default());
        listing.segments.retain(|first| *first <= last);
        if listing.checkpoint() == last {
            self.read_image(last, |batch| image::apply(&mut namespace, batch.body))?;
            return Ok(namespace);
        }
        let (reader, _) = self.read(&listing, |_, batch| image::apply(&mut namespace, batch.body))?;
        if reader.next != last + 1 {
            return Err(reader.damage(format!("it should go on to transaction {last}")));
        }
        Ok(namespace)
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
