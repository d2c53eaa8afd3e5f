use std::path::Path;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use howdah_protocol::hdfs::ReplicaState;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_runtime::sim::Sim;
use howdah_runtime::{DirEntry, DirLock, File, Open, Settings, Space};
use proptest::collection::vec;
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;
use crate::testing::{GENERATION, Mark, POOL, config, content, finalized, namespace, packet};

fn store(sim: &Sim, directories: &[&str]) -> io::Result<Store> {
    Store::open(sim.env(), &sim.env().disk(), &config(&Settings::default(), directories))
}

pub fn pool(sim: &Sim, directories: &[&str]) -> Arc<Pool> {
    store(sim, directories).unwrap().open_pool(&namespace("ours")).unwrap()
}

/// All of a replica, checked against its checksums.
pub fn verified(reader: &ReplicaReader) -> Vec<u8> {
    let mut data = vec![0; reader.range().end as usize];
    reader.data().read_exact_at(&mut data, 0).unwrap();
    reader.checksum().verify(&data, &reader.sums(reader.range()).unwrap()).unwrap();
    data
}

pub fn reader(replica: &Arc<Replica>) -> ReplicaReader {
    ReplicaReader::open(replica, 0..replica.status().length).unwrap()
}

fn write(pool: &Pool, id: u64, length: usize, mark: Mark) -> ReplicaWriter {
    let mut writer = pool.create(Block::new(id, GENERATION, 0), Checksum::CRC32C).unwrap();
    writer.write(&[packet(0, 0, &content(length), mark)]).unwrap();
    writer
}

fn overwrite(sim: &Sim, name: &str, offset: u64, bytes: &[u8]) {
    let path = format!("/a/current/{POOL}/current/{name}");
    sim.env().disk().open(path.as_ref(), Open::Write).unwrap().write_all_at(bytes, offset).unwrap();
}

#[test]
fn any_mix_of_resent_and_resumed_chunks_in_any_batches_gives_a_sound_replica() {
    let config = proptest::test_runner::Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let batches = vec(vec((0..1200_usize, 0..3_usize), 1..4), 1..6);
    let outcome = TestRunner::new(config).run(&batches, |batches| {
        Sim::run(1, async |sim| {
            let (data, mut length) = (content(20_000), 0);
            let mut writer = write(&pool(&sim, &["/a"]), 1, 0, Mark::Plain);
            for batch in batches {
                let (earlier, earlier_length) = (reader(writer.replica()), length);
                let next = |&(growth, style): &(usize, usize)| {
                    let chunk = length / 512 * 512;
                    let (start, end) = match style {
                        0 => (length, (length + growth).min(chunk + 512)),
                        1 => (chunk, length + growth),
                        _ => (chunk.saturating_sub(1024), length + growth),
                    };
                    length = end;
                    packet(0, start, &data[start..end], Mark::Plain)
                };
                writer.write(&batch.iter().map(next).collect::<Vec<_>>()).unwrap();
                assert_eq!(verified(&reader(writer.replica())), data[..length]);
                assert_eq!(verified(&earlier), data[..earlier_length]);
            }
        });
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_packet_that_does_not_continue_the_replica_is_refused() {
    Sim::run(1, async |sim| {
        let pool = pool(&sim, &["/a"]);
        let cases =
            [(101, "a packet starts at 101"), (0, "has other bytes at 0"), (100, "starts in one chunk and leaves it")];
        for (id, (offset, cause)) in (1..).zip(cases) {
            let mut writer = write(&pool, id, 100, Mark::Plain);
            let error = writer.write(&[packet(1, offset, &[9; 500], Mark::Plain)]).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
            assert_eq!(verified(&reader(writer.replica())), content(100));
        }
    });
}

#[test]
fn replicas_go_to_the_directories_in_turn_and_are_found_again_with_their_sizes() {
    Sim::run(1, async |sim| {
        let summary = |pool: &Pool| {
            let lists = pool.replicas_by_storage().into_iter().zip(pool.usage());
            lists.map(|((storage, list), usage)| (storage.id, list.len(), usage.used())).collect::<Vec<_>>()
        };
        let first = pool(&sim, &["/a", "/b"]);
        for id in 0..4 {
            write(&first, id << 15, 1000, if id == 0 { Mark::Plain } else { Mark::Last });
        }
        first.delete(Block::new(1 << 15, GENERATION, 0)).unwrap();
        let before = summary(&first);
        assert_eq!(before.iter().map(|it| (it.1, it.2)).collect::<Vec<_>>(), [(2, 2000), (1, 1000)]);
        drop(first);
        assert_eq!(summary(&pool(&sim, &["/a", "/b"])), before);
    });
}

#[test]
fn a_start_deletes_what_a_later_generation_of_the_replica_has_outranked() {
    Sim::run(1, async |sim| {
        let (disk, current) = (sim.env().disk(), Path::new("/a/current").join(POOL).join("current"));
        write(&pool(&sim, &["/a"]), 1, 700, Mark::Last);
        let (rbw, leaf) = (current.join("rbw"), current.join("finalized/subdir0/subdir0"));
        let meta = |generation| format!("blk_1_{generation}.meta");
        let copy = |from: &str, to: &Path| disk.write_atomically(to, &disk.read(&leaf.join(from)).unwrap()).unwrap();
        copy("blk_1", &rbw.join("blk_1"));
        [&rbw, &leaf].iter().for_each(|directory| copy(&meta(GENERATION), &directory.join(meta(GENERATION - 1))));

        let pool = pool(&sim, &["/a"]);
        assert_eq!((pool.replica(1).unwrap().block(), pool.usage()[0].used()), (Block::new(1, GENERATION, 700), 700));
        assert_eq!([rbw, leaf].map(|directory| disk.list(&directory).unwrap().len()), [0, 2]);
    });
}

#[test]
fn a_full_report_lists_more_replicas_than_one_stride() {
    Sim::run(1, async |sim| {
        let pool = pool(&sim, &["/a"]);
        (0..4100).for_each(|id| drop(pool.create(Block::new(id, GENERATION, 0), Checksum::CRC32C).unwrap()));
        assert!(pool.replicas_by_storage()[0].1.iter().map(|replica| replica.id).eq(0..4100));
    });
}

#[test]
fn directories_in_use_or_of_others_are_refused_and_nothing_is_formatted() {
    Sim::run(1, async |sim| {
        let refusal = |directories, namespace: NamespaceInfo| {
            store(&sim, directories).and_then(|store| store.open_pool(&namespace)).err().unwrap().to_string()
        };
        let held = pool(&sim, &["/a"]);
        assert_eq!(refusal(&["/a"], namespace("ours")), "/a: another server is using this directory");
        drop((held, pool(&sim, &["/b"])));
        assert_eq!(refusal(&["/a", "/b"], namespace("ours")), "/a and /b belong to different DataNodes");
        assert!(refusal(&["/new", "/a"], namespace("theirs")).ends_with("belongs to another cluster"));
        let mut reformatted = namespace("ours");
        reformatted.storage.namespace_id += 1;
        assert!(refusal(&["/new", "/a"], reformatted).ends_with("belongs to another namespace"));
        assert!(
            refusal(&["/new"], NamespaceInfo { pool: "BP-/../..".into(), ..namespace("ours") })
                .ends_with("no usable name")
        );
        sim.env().disk().write_atomically(Path::new("/b/current/VERSION"), b"layoutVersion=-58\n").unwrap();
        assert!(refusal(&["/new", "/b"], namespace("ours")).ends_with("that layout cannot be read"));
        assert_eq!(sim.env().disk().list(Path::new("/new")).unwrap(), []);
    });
}

#[test]
fn a_directory_that_has_lost_a_version_file_gets_it_back_and_keeps_its_replicas() {
    for lost in ["/a/current/VERSION".to_owned(), format!("/a/current/{POOL}/current/VERSION")] {
        Sim::run(1, async |sim| {
            drop(write(&pool(&sim, &["/a"]), 1, 100, Mark::Plain));
            sim.env().disk().remove_file(lost.as_ref()).unwrap();
            assert_eq!(verified(&reader(&pool(&sim, &["/a"]).replica(1).unwrap())), content(100));
            assert!(sim.env().disk().read(lost.as_ref()).unwrap().ends_with(b"layoutVersion=-57\n"));
        });
    }
}

#[test]
fn a_start_leaves_an_unreadable_replica_alone_and_serves_the_rest() {
    Sim::run(1, async |sim| {
        let first = pool(&sim, &["/a"]);
        drop([write(&first, 1, 100, Mark::Plain), write(&first, 2, 100, Mark::Plain)]);
        drop(first);
        overwrite(&sim, "rbw/blk_1_1001.meta", 0, &[0, 2]);
        let second = pool(&sim, &["/a"]);
        assert!(second.replica(1).unwrap().status().damaged);
        assert_eq!(second.replica(2).unwrap().status().state, ReplicaState::Rwr);
        assert_eq!(sim.env().disk().list(format!("/a/current/{POOL}/current/rbw").as_ref()).unwrap().len(), 4);
    });
}

#[test]
fn a_start_deletes_a_replica_whose_header_never_reached_the_disk() {
    Sim::run(1, async |sim| {
        drop(write(&pool(&sim, &["/a"]), 1, 100, Mark::Plain));
        overwrite(&sim, "rbw/blk_1_1001.meta", 0, &[0; 7]);
        assert!(pool(&sim, &["/a"]).replica(1).is_none());
        assert_eq!(sim.env().disk().list(format!("/a/current/{POOL}/current/rbw").as_ref()).unwrap().len(), 0);
    });
}

#[test]
fn a_replica_that_the_disk_fails_on_at_a_start_is_never_called_absent_and_is_loaded_later() {
    let is_left_unread = |(seed, is_half_moved)| {
        Sim::run(seed, async |sim| {
            let (block, disk) = (Block::new(1, GENERATION, 0), sim.env().disk());
            drop(write(&pool(&sim, &["/a"]), 1, 100, Mark::Last));
            let whole_or_half = ["blk_1", "blk_1_1001.meta"].into_iter().skip(usize::from(is_half_moved));
            for name in whole_or_half {
                let [from, to] = [finalized("a"), format!("/a/current/{POOL}/current/rbw")];
                disk.rename(&Path::new(&from).join(name), &Path::new(&to).join(name)).unwrap();
            }
            let store = store(&sim, &["/a"]).unwrap();
            sim.set_disk_error_chance(0.1);
            let opened = store.open_pool(&namespace("ours"));
            sim.set_disk_error_chance(0.0);
            let Ok(pool) = opened else { return false };
            let is_unread = pool.replica(1).is_none();
            if is_unread {
                assert!(matches!(pool.find(block), Err(ReplicaError::Disk(_))), "seed {seed}");
                assert!(matches!(pool.create(block, Checksum::CRC32C), Err(ReplicaError::Disk(_))), "seed {seed}");
            }
            assert_eq!(pool.load_unread(store.volumes().next().unwrap()).unwrap(), is_unread);
            assert_eq!(verified(&reader(&pool.find(block).unwrap())), content(100));
            is_unread
        })
    };
    let cases = (0..60).flat_map(|seed| [(seed, false), (seed, true)]);
    assert!(cases.filter(|case| is_left_unread(*case)).count() > 10);
}

#[test]
fn recovery_puts_no_new_checksum_on_a_damaged_chunk() {
    Sim::run(1, async |sim| {
        let replica = write(&pool(&sim, &["/a"]), 1, 1000, Mark::Plain).replica().clone();
        replica.begin_recovery(GENERATION, 1005).unwrap();
        overwrite(&sim, "rbw/blk_1", 600, b"rot");
        let error = replica.finish_recovery(1005, 700).unwrap_err();
        assert_eq!(error.to_string(), "the chunk at byte 512 does not match its checksum");
    });
}

/// A disk that finds no descriptor once, after a number of calls that take one.
struct Starved {
    inner: Arc<dyn Disk>,
    countdown: AtomicIsize,
}

impl Starved {
    fn with_descriptor(&self) -> io::Result<&Arc<dyn Disk>> {
        if self.countdown.fetch_sub(1, Relaxed) == 0 { Err(io::Error::from_raw_os_error(24)) } else { Ok(&self.inner) }
    }
}

impl Disk for Starved {
    fn open(&self, path: &Path, mode: Open) -> io::Result<File> {
        self.with_descriptor()?.open(path, mode)
    }
    fn size(&self, path: &Path) -> io::Result<u64> {
        self.inner.size(path)
    }
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.with_descriptor()?.list(dir)
    }
    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.inner.create_dir(dir)
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inner.rename(from, to)
    }
    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.inner.remove_file(path)
    }
    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.with_descriptor()?.remove_dir_all(dir)
    }
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.with_descriptor()?.sync_dir(dir)
    }
    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.inner.space(dir)
    }
    fn lock(&self, dir: &Path) -> io::Result<DirLock> {
        self.with_descriptor()?.lock(dir)
    }
}

#[test]
fn running_out_of_descriptors_during_a_start_costs_no_directory_and_no_replica() {
    Sim::run(1, async |sim| {
        let first = pool(&sim, &["/a", "/b"]);
        drop([write(&first, 1, 100, Mark::Plain), write(&first, 2, 100, Mark::Plain)]);
        drop(first);
        let tolerant = Config { failed_volumes_tolerated: 1, ..config(&Settings::default(), &["/a", "/b"]) };
        for calls in 0..30 {
            let disk: Arc<dyn Disk> = Arc::new(Starved { inner: sim.env().disk(), countdown: AtomicIsize::new(calls) });
            let start = || Store::open(sim.env(), &disk, &tolerant);
            let started = start().or_else(|_| start()).unwrap();
            let load = || started.open_pool(&namespace("ours"));
            let loaded = load().or_else(|_| load()).unwrap();
            let used: Vec<u64> = loaded.usage().iter().map(|usage| usage.used()).collect();
            assert_eq!(used, [100, 100], "after {calls} calls");
        }
    });
}
