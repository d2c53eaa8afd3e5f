//! The most that can be pieced together from folders of which none is whole: the newest sound image of any, and then
//! the longest sound copy of each segment, up to the first gap. Every call blocks on the disk, and changes nothing.

use std::io;

use super::folder::{Folder, Listing, Stored};
use super::image;
use super::segment::Resumption;
use crate::namespace::Namespace;

pub struct Salvage {
    files: Vec<(Folder, Stored)>,
    /// The last transaction, and 0 if there is nothing to begin with.
    pub last: u64,
    /// It ends where the newest segment does, and nothing shows that a later one has gone.
    pub reaches_the_end: bool,
}

impl Salvage {
    /// Only the images of `checkpoints` count: the empty segment of a Secondary says nothing of where the journal ended.
    pub fn find(journals: &[Folder], checkpoints: Option<&Folder>) -> Self {
        let list = |folder: &Folder| (folder.clone(), folder.list().unwrap_or_default());
        let journals: Vec<(Folder, Listing)> = journals.iter().map(list).collect();
        let checkpoints = checkpoints.map(list);
        let mut images: Vec<_> = (journals.iter().chain(&checkpoints))
            .flat_map(|(folder, listing)| listing.images.iter().map(move |number| (*number, folder)))
            .collect();
        images.sort_by_key(|(number, _)| std::cmp::Reverse(*number));
        let base = images.into_iter().find(|(number, folder)| folder.read_image(*number, |_| Ok(())).is_ok());
        let mut salvage = Self {
            files: Vec::from_iter(base.map(|(number, folder)| (folder.clone(), Stored::Image(number)))),
            last: base.map_or(0, |(number, _)| number),
            reaches_the_end: false,
        };
        let newest = journals.iter().filter_map(|(_, listing)| listing.segments.last().copied()).max();
        loop {
            let first = salvage.last + 1;
            let copies = journals.iter().filter_map(|(folder, _)| Some((measure(folder, first)?, folder)));
            let Some(((last, is_open), folder)) = copies.max_by_key(|(extent, _)| *extent) else { return salvage };
            salvage.files.push((folder.clone(), Stored::Segment(first)));
            (salvage.last, salvage.reaches_the_end) = (last, is_open && newest == Some(first));
            if last < first {
                return salvage;
            }
        }
    }

    pub fn replay(&self) -> io::Result<Namespace> {
        let (mut namespace, mut last) = (Namespace::default(), 0);
        for (folder, file) in &self.files {
            last = match *file {
                Stored::Image(number) => {
                    folder.read_image(number, |batch| image::apply(&mut namespace, batch.body)).map(|()| number)?
                }
                Stored::Segment(first) => {
                    let mut reader = folder.open_segment(first)?;
                    let read = reader.read(|batch| image::apply(&mut namespace, batch.body));
                    // What stops the reading after the last transaction is the damage that is known.
                    read.map(drop).or_else(|error| if reader.next > self.last { Ok(()) } else { Err(error) })?;
                    reader.next - 1
                }
            };
        }
        match namespace.defect().or((last != self.last).then_some("has changed while it was read")) {
            Some(defect) => Err(io::Error::other(format!("what is left of the journal {defect}"))),
            None => Ok(namespace),
        }
    }
}

/// The last sound transaction of a segment, and whether the segment ends there as one that takes writes does.
fn measure(folder: &Folder, first: u64) -> Option<(u64, bool)> {
    let mut reader = folder.open_segment(first).ok()?;
    let is_unsealed = matches!(reader.read(|_| Ok(())), Ok(false));
    Some((reader.next - 1, is_unsealed && Resumption::after(reader).is_ok()))
}
