//! The most that can be pieced together from folders of which none is whole: the newest sound image of any, and then
//! the longest sound copy of each segment, up to the first gap. Every call blocks on the disk, and changes nothing.

use std::io;

use super::folder::{Folder, Listing, Stored};
use super::segment::Resumption;
use super::state::{Replay, State};

pub struct Salvage {
    /// Each with its last transaction.
    files: Vec<(Folder, Stored, u64)>,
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
            files: Vec::from_iter(base.map(|(number, folder)| (folder.clone(), Stored::Image(number), number))),
            last: base.map_or(0, |(number, _)| number),
            reaches_the_end: false,
        };
        let newest = journals.iter().filter_map(|(_, listing)| listing.segments.last().copied()).max();
        loop {
            let first = salvage.last + 1;
            let copies =
                journals.iter().filter_map(|(folder, listing)| Some((measure(folder, listing, first)?, folder)));
            let Some(((last, is_open), folder)) = copies.max_by_key(|(extent, _)| *extent) else { return salvage };
            salvage.files.push((folder.clone(), Stored::Segment(first), last));
            (salvage.last, salvage.reaches_the_end) = (last, is_open && newest == Some(first));
            if last < first {
                return salvage;
            }
        }
    }

    pub fn replay(&self) -> io::Result<State> {
        let mut replay = Replay::default();
        for &(ref folder, file, last) in &self.files {
            match file {
                Stored::Image(number) => folder.read_image(number, |batch| file.replay(&mut replay, batch))?,
                Stored::Segment(first) => {
                    let mut reader = folder.open_segment(first)?;
                    let read = reader.read(|all| all.within(0, last).map_or(Ok(()), |it| file.replay(&mut replay, it)));
                    // What stops the reading after the last transaction is the damage that is known.
                    read.map(drop).or_else(|error| if reader.next > last { Ok(()) } else { Err(error) })?;
                }
            }
        }
        let state = replay.finish().map_err(io::Error::other)?;
        match state.namespace.defect().or((state.last.index != self.last).then_some("has changed while it was read")) {
            Some(defect) => Err(io::Error::other(format!("what is left of the journal {defect}"))),
            None => Ok(state),
        }
    }
}

/// The last sound transaction that counts in a segment, and whether the segment ends there as one that takes writes does.
fn measure(folder: &Folder, listing: &Listing, first: u64) -> Option<(u64, bool)> {
    let mut reader = folder.open_segment(first).ok()?;
    let read = reader.read(|_| Ok(()));
    let end = if let Ok(Some(successor)) = read { successor.max(first) - 1 } else { listing.end_of(first) };
    Some((end.min(reader.next - 1), matches!(read, Ok(None)) && Resumption::after(reader).is_ok()))
}
