//! Cuts a replica's life short before each change that it makes to the disk, and checks what a start makes of it.

use std::path::Path;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use howdah_protocol::hdfs::ReplicaState;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_runtime::sim::Sim;
use howdah_runtime::{DirEntry, DirLock, DiskFile, File, Open, Settings, Space};

use super::tests::{pool, reader, verified};
use super::*;
use crate::testing::{GENERATION, Mark, config, content, namespace, packet};

/// A disk or a file of a process that dies after a number of changes.
struct Crashing<T> {
    inner: T,
    changes_left: Arc<AtomicIsize>,
}

impl<T> Crashing<T> {
    fn change(&self) -> io::Result<&T> {
        if self.changes_left.fetch_sub(1, Relaxed) > 0 { Ok(&self.inner) } else { Err(io::Error::other("killed")) }
    }
}

impl Disk for Crashing<Arc<dyn Disk>> {
    fn open(&self, path: &Path, mode: Open) -> io::Result<File> {
        let disk = if matches!(mode, Open::Read | Open::Write) { &self.inner } else { self.change()? };
        Ok(Arc::new(Crashing { inner: disk.open(path, mode)?, changes_left: self.changes_left.clone() }))
    }
    fn size(&self, path: &Path) -> io::Result<u64> {
        self.inner.size(path)
    }
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.inner.list(dir)
    }
    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.change()?.create_dir(dir)
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change()?.rename(from, to)
    }
    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.change()?.remove_file(path)
    }
    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.change()?.remove_dir_all(dir)
    }
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.change()?.sync_dir(dir)
    }
    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.inner.space(dir)
    }
    fn lock(&self, dir: &Path) -> io::Result<DirLock> {
        self.inner.lock(dir)
    }
}

impl DiskFile for Crashing<File> {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.inner.read_exact_at(buffer, offset)
    }
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.change()?.write_all_at(bytes, offset)
    }
    fn size(&self) -> io::Result<u64> {
        self.inner.size()
    }
    fn set_size(&self, size: u64) -> io::Result<()> {
        self.change()?.set_size(size)
    }
    fn allocate(&self, size: u64) -> io::Result<()> {
        self.inner.allocate(size)
    }
    fn sync(&self) -> io::Result<()> {
        self.change()?.sync()
    }
}

/// What has been acknowledged so far.
#[derive(Debug, Default)]
struct Promised {
    flushed: usize,
    synced: usize,
    generation: u64,
    finalized: bool,
}

#[derive(Clone, Copy, Debug)]
enum Ending {
    Close,
    RebuildPipeline,
    RecoverBlock,
    /// Under this generation.
    Append(u64),
    Truncate,
    ReplaceByCopy,
}

const FLUSHES: [(usize, Mark); 7] = [
    (100, Mark::Plain),
    (200, Mark::Sync),
    (300, Mark::Plain),
    (400, Mark::Plain),
    (1100, Mark::Plain),
    (1200, Mark::Sync),
    (2100, Mark::Plain),
];

fn live(store: &Store, ending: Ending, promised: &mut Promised) -> Result<(), ReplicaError> {
    let data = content(2200);
    let flush = |writer: &mut ReplicaWriter, promised: &mut Promised, (end, mark)| {
        let start = promised.flushed / 512 * 512;
        writer.write(&[packet(0, start, &data[start..end], mark)])?;
        promised.flushed = end;
        if mark != Mark::Plain {
            promised.synced = end;
        }
        Ok::<_, ReplicaError>(())
    };
    let (pool, checksum) = (store.open_pool(&namespace("ours"))?, Checksum::CRC32C);
    let reopening =
        |generation, appends| Reopening { generations: GENERATION..=generation, length: 0..=2100, checksum, appends };
    let mut writer = pool.create(Block::new(1, GENERATION, 0), checksum)?;
    FLUSHES.into_iter().try_for_each(|step| flush(&mut writer, promised, step))?;
    match ending {
        Ending::Close => flush(&mut writer, promised, (2200, Mark::Last))?,
        Ending::RebuildPipeline => {
            let mut writer = writer.replica().reopen(reopening(1002, false))?;
            promised.generation = 1002;
            flush(&mut writer, promised, (2200, Mark::Last))?;
        }
        Ending::Append(generation) => {
            flush(&mut writer, promised, (2100, Mark::Last))?;
            let mut writer = writer.replica().reopen(reopening(generation, true))?;
            promised.generation = generation;
            flush(&mut writer, promised, (2150, Mark::Plain))?;
            flush(&mut writer, promised, (2200, Mark::Last))?;
        }
        Ending::ReplaceByCopy => {
            // The pipeline went on without this node, so its replica counts for nothing.
            *promised = Promised::default();
            let mut copy = pool.begin_copy(Block::new(1, 1002, 2200), checksum)?;
            copy.write(&[packet(0, 0, &data, Mark::Last)])?;
            pool.install(copy.replica(), ReplicaState::Finalized)?;
            *promised = Promised { flushed: 2200, synced: 2200, generation: 1002, finalized: true };
        }
        Ending::RecoverBlock | Ending::Truncate => {
            if let Ending::Truncate = ending {
                flush(&mut writer, promised, (2100, Mark::Last))?;
            }
            // No more than this is wanted, or another node has no more and the pipeline acknowledged no more.
            (promised.flushed, promised.synced) = (1300, promised.synced.min(1300));
            writer.replica().begin_recovery(GENERATION, 1002)?;
            writer.replica().finish_recovery(1002, 1300)?;
            (promised.synced, promised.generation) = (1300, 1002);
        }
    }
    promised.finalized = true;
    Ok(())
}

/// Returns whether the replica got to the end of its life first.
fn crash_after(changes: isize, ending: Ending, power_loss: Option<u64>) -> bool {
    Sim::run(power_loss.unwrap_or(0), async |sim| {
        let disk: Arc<dyn Disk> =
            Arc::new(Crashing { inner: sim.env().disk(), changes_left: Arc::new(changes.into()) });
        let mut promised = Promised::default();
        let store = Store::open(sim.env(), &disk, &config(&Settings::default(), &["/a"]));
        if let Err(error) = store.map_err(ReplicaError::from).and_then(|store| live(&store, ending, &mut promised)) {
            assert_eq!(error.to_string(), "killed");
        }
        if power_loss.is_some() {
            sim.power_loss("/a");
        }

        let story = format!("{ending:?} cut off after {changes} changes, with {promised:?}");
        let least = if power_loss.is_some() { promised.synced } else { promised.flushed };
        let Some(replica) = pool(&sim, &["/a"]).replica(1) else {
            assert_eq!(least, 0, "{story}");
            return false;
        };
        let status = replica.status();
        assert!(status.length >= least as u64 && status.generation >= promised.generation, "{story}: {status:?}");
        assert!(status.state == ReplicaState::Finalized || !promised.finalized, "{story}: {status:?}");
        assert!(verified(&reader(&replica)) == content(status.length as usize), "{story}");

        replica.begin_recovery(GENERATION, 1009).unwrap();
        replica.finish_recovery(1009, status.length).unwrap();
        assert!(verified(&reader(&replica)) == content(status.length as usize), "{story}");
        promised.finalized
    })
}

fn crash_at_every_point(power_loss: Option<u64>) {
    use Ending::*;
    for ending in [Close, RebuildPipeline, RecoverBlock, Append(GENERATION), Append(1002), Truncate, ReplaceByCopy] {
        assert!((0..200).any(|changes| crash_after(
            changes,
            ending,
            power_loss.map(|seed| seed * 200 + changes as u64)
        )));
    }
}

#[test]
fn a_kill_at_any_point_loses_no_acknowledged_byte() {
    crash_at_every_point(None);
}

#[test]
fn a_power_loss_at_any_point_loses_no_synced_byte() {
    (0..8).for_each(|seed| crash_at_every_point(Some(seed)));
}

#[test]
fn bytes_that_a_failed_sync_left_only_in_the_cache_are_on_disk_after_a_recovery() {
    for (seed, restarts) in (0..40).flat_map(|seed| [(seed, false), (seed, true)]) {
        Sim::run(seed, async |sim| {
            let (mut held, data) = (pool(&sim, &["/a"]), content(2000));
            let mut writer = held.create(Block::new(1, GENERATION, 0), Checksum::CRC32C).unwrap();
            writer.write(&[packet(0, 0, &data[..1024], Mark::Sync)]).unwrap();
            sim.set_disk_error_chance(0.3);
            drop((writer.write(&[packet(1, 1024, &data[1024..], Mark::Sync)]), writer));
            sim.set_disk_error_chance(0.0);
            if restarts {
                drop(held);
                held = pool(&sim, &["/a"]);
            }
            let replica = held.replica(1).unwrap();
            let length = replica.begin_recovery(GENERATION, 1002).unwrap().0.length();
            replica.finish_recovery(1002, length).unwrap();
            drop((replica, held));
            sim.power_loss("/a");
            let found = verified(&reader(&pool(&sim, &["/a"]).replica(1).unwrap()));
            assert_eq!(found, data[..length.max(1024) as usize], "seed {seed}");
        });
    }
}

#[test]
fn a_replica_whose_sync_failed_takes_no_further_writer_but_can_be_recovered() {
    Sim::run(1, async |sim| {
        let (pool, checksum) = (pool(&sim, &["/a"]), Checksum::CRC32C);
        let mut writer = pool.create(Block::new(1, GENERATION, 0), checksum).unwrap();
        // The data and its checksum are written.
        sim.stop_disk_after(Some(2));
        let failure = writer.write(&[packet(0, 0, &content(100), Mark::Sync)]).unwrap_err();
        assert!(failure.to_string().ends_with("the disk has stopped"), "{failure}");
        sim.stop_disk_after(None);

        let reopening = Reopening { generations: GENERATION..=1002, length: 0..=100, checksum, appends: false };
        let refusal = writer.replica().reopen(reopening).err().unwrap().to_string();
        assert!(refusal.contains("could not be synced"), "{refusal}");
        writer.replica().begin_recovery(GENERATION, 1003).unwrap();
        writer.replica().finish_recovery(1003, 100).unwrap();
    });
}
