//! Space that a role keeps for the writes by which a user leaves a full disk, such as the record of a deletion.
//!
//! Another program can take every free byte, so the space is really allocated, to a file of zeros.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Disk, Open, Space};

/// It holds no data, and need not be copied.
pub const RESERVE_FILE: &str = "reserve";
/// What is given up first. It doubles until the write fits, since whatever is left over may be taken by others.
const FIRST_SLICE: u64 = 64 << 10;

/// Every call blocks on the disk.
pub struct Reserve {
    disk: Arc<dyn Disk>,
    directory: PathBuf,
    state: Mutex<State>,
}

struct State {
    held: u64,
    /// The file could not grow though the disk showed room, as under a quota.
    is_starved: bool,
}

impl Reserve {
    /// No reserve grows into the last free bytes, or one role would take what another has just given up for a write.
    pub const MARGIN: u64 = 1 << 20;

    /// Starts with what an earlier process left in `directory`, and changes nothing.
    pub fn new(disk: Arc<dyn Disk>, directory: &Path) -> Self {
        let held = disk.size(&directory.join(RESERVE_FILE)).unwrap_or(0);
        Self { disk, directory: directory.into(), state: Mutex::new(State { held, is_starved: false }) }
    }

    pub fn held(&self) -> u64 {
        self.state.lock().held
    }

    /// The disk's space, with the reserve counted as available.
    pub fn space(&self) -> io::Result<Space> {
        let state = self.state.lock();
        let Space { total, available } = self.disk.space(&self.directory)?;
        Ok(Space { total, available: state.held.saturating_add(if state.is_starved { 0 } else { available }) })
    }

    /// Grows to `target`, as far as there is room. An excess is kept while the disk is nearly full, because an earlier
    /// process may have set it aside for work that is still to come.
    pub fn keep(&self, target: u64) {
        let (state, path) = (&mut *self.state.lock(), self.path());
        // Someone in need of space may have removed it.
        (state.held, state.is_starved) = (self.disk.size(&path).unwrap_or(0), false);
        if state.held == target {
            return;
        }
        let Ok(Space { available, .. }) = self.disk.space(&self.directory) else { return };
        let size = target.min(state.held.saturating_add(available.saturating_sub(Self::MARGIN)));
        if size > state.held {
            let file = self.disk.open(&path, if state.held == 0 { Open::Create } else { Open::Write });
            let grown = file.and_then(|file| file.allocate(size));
            state.is_starved = grown.as_ref().is_err_and(is_out_of_space);
            state.held = self.disk.size(&path).unwrap_or(0);
        } else if size < state.held && available > state.held {
            self.shrink(state, size);
        }
    }

    /// Runs `write`, and while it fails for want of space, again with more of the reserve given up, down to `kept`.
    pub fn spend<T>(&self, kept: u64, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let mut slice = FIRST_SLICE;
        loop {
            match write() {
                Err(error) if is_out_of_space(&error) && self.give_up(slice, kept) => slice = slice.saturating_mul(2),
                outcome => return outcome,
            }
        }
    }

    fn give_up(&self, bytes: u64, kept: u64) -> bool {
        let state = &mut *self.state.lock();
        state.held > kept && self.shrink(state, state.held.saturating_sub(bytes).max(kept))
    }

    fn shrink(&self, state: &mut State, size: u64) -> bool {
        let shrunk = self.disk.open(&self.path(), Open::Write).and_then(|file| file.set_size(size));
        shrunk.map(|()| state.held = size).is_ok()
    }

    fn path(&self) -> PathBuf {
        self.directory.join(RESERVE_FILE)
    }
}

pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::Sim;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_reserve_is_given_up_down_to_what_is_kept_and_is_regained() {
        Sim::run(1, async |sim| {
            let (disk, root) = (sim.env().disk(), Path::new("/"));
            let held = || disk.size(&root.join(RESERVE_FILE)).unwrap();
            sim.set_capacity(Some(8 * MIB));
            let reserve = Reserve::new(disk.clone(), root);
            reserve.keep(4 * MIB);
            let [other, own] = ["/other", "/own"].map(|path| disk.open(path.as_ref(), Open::Create).unwrap());
            other.allocate(4 * MIB).unwrap();
            assert_eq!(own.write_all_at(b"x", 0).unwrap_err().kind(), ErrorKind::StorageFull);

            reserve.spend(0, || own.write_all_at(b"x", 0)).unwrap();
            reserve.keep(4 * MIB);
            assert_eq!(held(), 4 * MIB - FIRST_SLICE);
            assert_eq!(reserve.spend(2 * MIB, || own.allocate(3 * MIB)).unwrap_err().kind(), ErrorKind::StorageFull);
            assert_eq!(held(), 2 * MIB);

            other.set_size(0).unwrap();
            reserve.keep(4 * MIB);
            assert_eq!(held(), 4 * MIB);
        });
    }
}
