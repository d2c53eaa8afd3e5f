//! What is known of one directory's disk. Reading it never waits for that disk, so a bad one holds up no heartbeat.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use howdah_runtime::{Open, Space, Watched, is_out_of_space};
use parking_lot::Mutex;

use super::{Replica, Volume};

pub const PROBE_FILE: &str = "probe.tmp";
/// With more than this waiting, the disk is at fault, and the rest are found by a pass of the scrubber.
const MAX_SUSPECTS: usize = 1024;
/// `ENFILE` and `EMFILE`, which have no `ErrorKind`.
const OUT_OF_DESCRIPTORS: [i32; 2] = [23, 24];

pub struct Health {
    /// As last measured, less what is reserved.
    space: Mutex<Space>,
    /// It has a `VERSION` file.
    formatted: AtomicBool,
    /// Something went wrong on it since the last check.
    needs_probe: AtomicBool,
    failed: AtomicBool,
    /// Replicas whose reading failed.
    suspects: Watched<VecDeque<Weak<Replica>>>,
}

impl Health {
    pub(super) fn new() -> Self {
        Self {
            space: Mutex::new(Space { total: 0, available: 0 }),
            formatted: false.into(),
            needs_probe: false.into(),
            failed: false.into(),
            suspects: Watched::default(),
        }
    }

    pub fn space(&self) -> Space {
        *self.space.lock()
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    /// Makes the next check a thorough one.
    pub fn request_probe(&self) {
        self.needs_probe.store(true, Relaxed);
    }

    pub async fn next_suspect(&self) -> Option<Arc<Replica>> {
        self.suspects.wait_for(|suspects| suspects.front().map(drop)).await;
        self.suspects.update(VecDeque::pop_front)?.upgrade()
    }

    pub(super) fn suspect(&self, replica: Weak<Replica>) {
        self.request_probe();
        self.suspects.update(|suspects| {
            if suspects.len() < MAX_SUSPECTS && !suspects.iter().any(|other| other.ptr_eq(&replica)) {
                suspects.push_back(replica);
            }
        });
    }

    pub(super) fn note_formatted(&self) {
        self.formatted.store(true, Relaxed);
    }

    /// Returns whether it had not failed before.
    pub(super) fn fail(&self) -> bool {
        !self.failed.swap(true, Relaxed)
    }
}

impl Volume {
    pub(super) fn check_sound(&self) -> io::Result<()> {
        let failure = || io::Error::other(format!("{} has failed", self.root.display()));
        if self.health.has_failed() { Err(failure()) } else { Ok(()) }
    }

    /// Measures the free space and sees that the directory is still there. If a probe was requested, tries a synced
    /// write. An error means that it has failed; a full one has not.
    pub fn examine(&self) -> io::Result<()> {
        let examine = || {
            self.measure()?;
            if self.health.formatted.load(Relaxed) {
                self.disk.size(&self.root.join("current/VERSION"))?;
            }
            if self.health.needs_probe.swap(false, Relaxed) { self.probe() } else { Ok(()) }
        };
        examine().or_else(|error| if is_shortage(&error) { Ok(()) } else { Err(error) })
    }

    pub fn measure(&self) -> io::Result<Space> {
        // Until a pool is loaded, the directory may turn out to be another cluster's.
        self.room.measure(self.health.formatted.load(Relaxed), &self.health.space)
    }

    fn probe(&self) -> io::Result<()> {
        let path = self.root.join(PROBE_FILE);
        let file = self.disk.open(&path, Open::Create)?;
        let written = file.write_all_at(&[0], 0).and_then(|()| file.sync());
        written.and(self.disk.remove_file(&path))
    }
}

/// Whether an error comes of wanting space, memory or descriptors. It then says nothing against the disk or the data.
pub fn is_shortage(error: &io::Error) -> bool {
    is_out_of_space(error) || error.kind() == ErrorKind::OutOfMemory || is_out_of_descriptors(error)
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    // The number is lost when the error is given its path, and the text is not.
    let has_text_of = |code| error.to_string().ends_with(&io::Error::from_raw_os_error(code).to_string());
    OUT_OF_DESCRIPTORS.into_iter().any(has_text_of)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_descriptors_is_a_shortage_and_an_io_error_is_not() {
        let named = |code| io::Error::other(format!("/a/blk_1: {}", io::Error::from_raw_os_error(code)));
        assert!(is_shortage(&named(24)));
        assert!(!is_shortage(&named(5)));
    }
}
