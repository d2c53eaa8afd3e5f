//! Which files are open, and for whom. Files are named by their ids.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use super::{Checked, Slot, require};

/// The name under which a client holds its lease.
pub type Client = Arc<str>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writer {
    Client(Client),
    /// The NameNode has taken the file, to close it.
    Recovery,
}

/// A truncate inside a block.
#[derive(Clone, Copy)]
pub struct Cut {
    pub length: u64,
    /// The block that a snapshot keeps, from whose start the file's last block is to be copied.
    pub source: Option<Slot>,
}

#[derive(Default)]
pub struct Writers {
    by_file: BTreeMap<u64, Writer>,
    by_writer: BTreeSet<(Writer, u64)>,
    cuts: BTreeMap<u64, Cut>,
}

impl Writers {
    pub fn count(&self) -> usize {
        self.by_file.len()
    }

    pub fn of(&self, file: u64) -> Option<&Writer> {
        self.by_file.get(&file)
    }

    /// If the file's recovery serves a truncate, the length that its last block is to have.
    pub fn cut_of(&self, file: u64) -> Option<u64> {
        self.cuts.get(&file).map(|cut| cut.length)
    }

    /// See [`Cut::source`].
    pub fn source_of(&self, file: u64) -> Option<Slot> {
        self.cuts.get(&file)?.source
    }

    pub fn files_of(&self, writer: &Writer) -> impl Iterator<Item = u64> + use<'_> {
        self.by_writer.range((writer.clone(), 0)..=(writer.clone(), u64::MAX)).map(|(_, file)| *file)
    }

    /// The open files whose ids are above this one, in order.
    pub fn after(&self, file: u64) -> impl Iterator<Item = (u64, &Writer)> {
        self.by_file.range((Bound::Excluded(file), Bound::Unbounded)).map(|(file, writer)| (*file, writer))
    }

    /// Once for each open file.
    pub fn clients(&self) -> impl Iterator<Item = &Client> {
        self.by_file.values().filter_map(|writer| match writer {
            Writer::Client(client) => Some(client),
            Writer::Recovery => None,
        })
    }

    pub(super) fn check_invariants(&self) -> Checked {
        let agree = self.by_writer.iter().all(|(writer, file)| self.of(*file) == Some(writer));
        require(agree && self.by_writer.len() == self.count(), "has an open file with two writers, or none")?;
        require(
            self.cuts.keys().all(|file| self.of(*file) == Some(&Writer::Recovery)),
            "has a truncate outside a recovery",
        )
    }

    pub(super) fn open(&mut self, file: u64, writer: Writer) {
        self.by_writer.insert((writer.clone(), file));
        self.by_file.insert(file, writer);
    }

    pub(super) fn open_for_recovery(&mut self, file: u64, cut: Option<Cut>) {
        self.open(file, Writer::Recovery);
        self.cuts.extend(cut.map(|cut| (file, cut)));
    }

    /// Gives the client, if this was its last open file.
    pub(super) fn close(&mut self, file: u64) -> Option<Client> {
        let writer = self.by_file.remove(&file)?;
        self.cuts.remove(&file);
        self.by_writer.remove(&(writer.clone(), file));
        match &writer {
            Writer::Client(client) if self.files_of(&writer).next().is_none() => Some(client.clone()),
            _ => None,
        }
    }
}
