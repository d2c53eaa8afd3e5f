//! Who may take the last of a volume's space.
//!
//! A table is neither closed nor recovered without a flush, so a user could not drop one on a disk that has no room
//! for that. A volume therefore holds a reserve, and adds to it as the tables' log grows, since each record will be
//! written once more in a store file. Ordinary writes never get the reserve, and the log only gets its slack.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use howdah_protocol::hdfs::Claim;
use howdah_runtime::{Disk, Reserve, Space, Watched, is_out_of_space};
use parking_lot::Mutex;

use super::Volume;

/// For the Master's record and the manifests of a few hundred regions.
const BASE: u64 = 4 << 20;
/// At most this much more is for the records that are on their way when the disk fills.
const LOG_SLACK: u64 = 32 << 20;
/// The disk is measured again after this much was written.
const STRIDE: u64 = 1 << 20;

pub struct Room {
    reserve: Reserve,
    /// `dfs.datanode.du.reserved`.
    pub du_reserved: u64,
    usage: Mutex<Usage>,
    /// What is offered to ordinary writes, whenever that has changed by enough to tell the NameNodes at once.
    pub to_report: Watched<u64>,
}

#[derive(Default)]
struct Usage {
    /// Free or in the reserve, when last measured.
    spare: u64,
    written_since: u64,
    /// By block id, the flushing that each replica of a log stands for, and the sum of that.
    logs: BTreeMap<u64, u64>,
    logged: u64,
    /// The part of it that is still to come.
    owed: u64,
}

impl Usage {
    /// The part of the reserve that such a write must leave.
    fn kept_from(&self, claim: Claim) -> u64 {
        match claim {
            Claim::Ordinary => BASE + self.owed + self.owed.min(LOG_SLACK),
            Claim::Log => BASE / 2 + self.owed,
            Claim::Upkeep => 0,
        }
    }

    /// Cutting a file waits for the file system's journal, and the log waits for the reserve. So while flushes pay off
    /// what is owed, the reserve shrinks in a few large steps.
    fn reserve_after(&self, held: u64) -> u64 {
        let needed = self.kept_from(Claim::Ordinary);
        if (needed..=needed + self.owed).contains(&held) { held } else { needed }
    }

    fn note_written(&mut self, block: u64, claim: Claim, bytes: u64) {
        self.written_since += bytes;
        match claim {
            Claim::Ordinary => {}
            Claim::Log => {
                // A store file adds a sequence id to each cell, and an index and a Bloom filter.
                let flushed = bytes + bytes / 4;
                for sum in [self.logs.entry(block).or_default(), &mut self.logged, &mut self.owed] {
                    *sum += flushed;
                }
            }
            Claim::Upkeep => self.owed = self.owed.saturating_sub(bytes),
        }
    }
}

impl Room {
    pub fn new(disk: Arc<dyn Disk>, root: &Path, du_reserved: u64) -> Self {
        Self { reserve: Reserve::new(disk, root), du_reserved, usage: Mutex::default(), to_report: Watched::default() }
    }

    /// What is offered to ordinary writes. It is put in `latest` first, since the heartbeat that
    /// `to_report` sets off reads it there. With `regains`, the reserve first takes what it lacks.
    pub(super) fn measure(&self, regains: bool, latest: &Mutex<Space>) -> io::Result<Space> {
        if regains {
            let held = self.reserve.held();
            let target = self.usage.lock().reserve_after(held);
            self.reserve.keep(target);
        }
        let Space { total, available: spare } = self.reserve.space()?;
        let usage = &mut *self.usage.lock();
        (usage.spare, usage.written_since) = (spare, 0);
        let (available, told) = (self.offered(usage), self.to_report.get());
        let space = Space { total: total.saturating_sub(self.du_reserved), available };
        *latest.lock() = space;
        if available.abs_diff(told) > told / 4 {
            self.to_report.set(available);
        }
        Ok(space)
    }

    pub(super) fn note_deleted(&self, block: u64) {
        let usage = &mut *self.usage.lock();
        usage.logged -= usage.logs.remove(&block).unwrap_or(0);
        usage.owed = usage.owed.min(usage.logged);
    }

    /// For a small write that keeps what is stored in order, such as a rename. It may run more than once.
    pub(super) fn spend_reserve<T>(&self, write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        self.reserve.spend(0, write)
    }

    fn offered(&self, usage: &Usage) -> u64 {
        let taken = usage.written_since + usage.kept_from(Claim::Ordinary) + Reserve::MARGIN;
        usage.spare.saturating_sub(taken).saturating_sub(self.du_reserved)
    }
}

impl Volume {
    pub(super) fn is_full(&self) -> bool {
        self.health.space().available == 0
    }

    /// Refuses a write for which there is no room.
    pub(super) fn admit(&self, claim: Claim) -> io::Result<()> {
        let is_sure = |usage: &Usage| usage.written_since < STRIDE && self.room.offered(usage) > 0;
        if is_sure(&self.room.usage.lock()) || self.measure()?.available > 0 {
            return Ok(());
        }
        let usage = self.room.usage.lock();
        match claim {
            Claim::Upkeep => Ok(()),
            Claim::Log if usage.spare > usage.kept_from(claim) => Ok(()),
            _ => Err(io::Error::new(ErrorKind::StorageFull, format!("the disk of {} is full", self.root.display()))),
        }
    }

    /// Adds `bytes` to a block by `write`, which may run more than once.
    pub(super) fn write_claiming(
        &self,
        (block, claim): (u64, Claim),
        bytes: u64,
        write: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        self.admit(claim)?;
        let kept = self.room.usage.lock().kept_from(claim);
        match self.room.reserve.spend(kept, write) {
            Ok(()) => self.room.usage.lock().note_written(block, claim, bytes),
            Err(error) if is_out_of_space(&error) => return self.measure().and(Err(error)),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_covers_a_log_throughout_its_flush_and_is_cut_only_a_few_times() {
        let mut usage = Usage::default();
        usage.note_written(1, Claim::Log, 800 << 20);
        let (mut held, mut cuts) = (usage.reserve_after(BASE), 0);
        for _ in 0..1000 {
            usage.note_written(2, Claim::Upkeep, 1 << 20);
            let next = usage.reserve_after(held);
            assert!(next >= usage.kept_from(Claim::Ordinary));
            cuts += usize::from(std::mem::replace(&mut held, next) > next);
        }
        assert_eq!(held, BASE);
        assert!(cuts < 20, "{cuts} cuts");
    }
}
