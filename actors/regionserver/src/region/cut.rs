//! A region's part in a snapshot of its table: the files that have just the writes before one sequence id.
//!
//! Servers' clocks differ, and stock clients carry none from one server to the next. So one read point for all regions
//! could take in a write that was sent only after another, which it leaves out, had been answered. Each region is cut by
//! its own clock instead, and *holds* the later writes: they are logged, but neither answered nor read until the Master
//! has heard that every region is cut. Whatever follows from such a write then comes after every cut.

use tokio::sync::oneshot;

use super::contents::ByFamily;
use crate::clock::Sequence;
use crate::store::Stores;

pub struct Cut {
    pub id: u64,
    pub at: Sequence,
    /// Present once the hold has been released.
    waiter: Option<oneshot::Sender<ByFamily>>,
    /// Present once read points have reached the cut. Flushes of earlier writes add to them.
    files: Option<ByFamily>,
}

impl Cut {
    pub fn new(id: u64, at: Sequence) -> Self {
        Self { id, at, waiter: None, files: None }
    }

    pub fn is_held(&self) -> bool {
        self.waiter.is_none()
    }

    pub fn release(&mut self, waiter: oneshot::Sender<ByFamily>) {
        self.waiter = Some(waiter);
    }

    pub fn reached(&mut self, stores: &Stores) {
        self.files = Some(current_files(stores));
    }

    /// No file of a flush has writes from both sides.
    pub fn flushed(&mut self, written: ByFamily) {
        if let Some(files) = &mut self.files {
            files.extend(written.into_iter().filter(|(_, file)| file.newest <= self.at));
        }
    }

    /// `unflushed` is the first write that is in no file.
    pub fn is_complete(&self, unflushed: Option<Sequence>) -> bool {
        self.files.is_some() && unflushed.is_none_or(|first| first > self.at)
    }

    pub fn answer(self) {
        self.waiter.into_iter().zip(self.files).for_each(|(waiter, files)| drop(waiter.send(files)));
    }
}

pub fn current_files(stores: &Stores) -> ByFamily {
    let families = stores.0.values().enumerate();
    families.flat_map(|(family, store)| store.current().map(move |file| (family, file.clone()))).collect()
}
