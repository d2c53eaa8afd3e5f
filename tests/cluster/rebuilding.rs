//! Damaged replicas of finished blocks, with real DataNodes at the default intervals on the simulated Env.

use std::path::{Path, PathBuf};
use std::time::Duration;

use howdah::fs::ErrorKind;
use howdah::table::{Get, TableDescriptor};
use howdah::{Bytes, Cluster, Role};
use howdah_protocol::hdfs::{GetBlockLocations, LocatedBlock, ReportBadBlocks};
use howdah_runtime::Open;
use howdah_runtime::sim::Sim;

use crate::files::contents;

const LENGTH: usize = 20_000;
const A_MINUTE: Duration = Duration::from_secs(60);
/// The scrubber's first pass is ten minutes after a start.
const A_SCRUB: Duration = Duration::from_secs(700);

#[derive(Clone, Copy, Debug)]
enum Part {
    Data,
    Checksums,
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    /// The bits of a byte to invert.
    Flip(Part, u64, u8),
    Cut(Part, u64),
    Delete(Part),
}

use Damage::{Cut, Delete, Flip};
use Part::{Checksums, Data};

struct Site {
    sim: Sim,
    cluster: Cluster,
}

fn with_nodes(datanodes: usize, story: impl AsyncFnOnce(Site)) {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir("/data").datanodes(datanodes).regionservers(0);
        let cluster = builder.start_on(&sim.env().role("machine")).await.unwrap();
        story(Site { sim, cluster }).await;
    });
}

impl Site {
    /// A file of one block, which is returned, on every node.
    async fn write(&self, path: &str, length: usize) -> LocatedBlock {
        self.cluster.fs().write(path, Bytes::from(contents(length))).await.unwrap();
        self.wait(Duration::from_secs(1)).await;
        let request = GetBlockLocations { path: path.into(), offset: 0, length: 1 };
        self.cluster.fs().client().call(request).await.unwrap().locations.unwrap().blocks.remove(0)
    }

    async fn wait(&self, time: Duration) {
        self.sim.env().sleep(time).await;
    }

    fn path(&self, node: usize, located: &LocatedBlock, part: Part) -> PathBuf {
        let block = &located.block;
        let name = match part {
            Data => format!("blk_{}", block.id),
            Checksums => format!("{block}.meta"),
        };
        let below = format!("current/{}/current/finalized/subdir0/subdir0/{name}", block.pool);
        Path::new("/data").join(Role::DataNode(node).to_string()).join(below)
    }

    fn damage(&self, node: usize, block: &LocatedBlock, damage: Damage) {
        let disk = self.sim.env().disk();
        let open = |part| disk.open(&self.path(node, block, part), Open::Write).unwrap();
        match damage {
            Flip(part, offset, bits) => {
                let mut byte = [0];
                open(part).read_exact_at(&mut byte, offset).unwrap();
                open(part).write_all_at(&[byte[0] ^ bits], offset).unwrap();
            }
            Cut(part, length) => open(part).set_size(length).unwrap(),
            Delete(part) => disk.remove_file(&self.path(node, block, part)).unwrap(),
        }
    }

    async fn damage_while_down(&self, node: usize, damages: &[(&LocatedBlock, Damage)]) {
        self.cluster.role(Role::DataNode(node)).kill().await.unwrap();
        damages.iter().for_each(|(block, damage)| self.damage(node, block, *damage));
        self.cluster.role(Role::DataNode(node)).restart().await.unwrap();
    }

    fn files(&self, node: usize, block: &LocatedBlock) -> [Option<Vec<u8>>; 2] {
        [Data, Checksums].map(|part| self.sim.env().disk().read(&self.path(node, block, part)).ok())
    }

    async fn assert_reads(&self, path: &str, length: usize) {
        assert!(self.cluster.fs().read(path).await.unwrap() == contents(length));
    }

    /// Missing, with a corrupt replica, and under-replicated.
    async fn bad_blocks(&self) -> [u64; 3] {
        let stats = self.cluster.fs().stats().await.unwrap();
        [stats.missing_blocks, stats.corrupt_blocks, stats.under_replicated_blocks]
    }
}

#[test]
fn a_block_is_rebuilt_from_replicas_that_are_each_damaged_in_another_place() {
    for (first, second) in [(100, 900_000), (900_000, 100), (1_100_000, 1_100_600)] {
        with_nodes(2, async |site| {
            let block = site.write("/file", 1_200_000).await;
            let sound = site.files(0, &block);
            site.damage(0, &block, Flip(Data, first, 1));
            site.damage(1, &block, Flip(Data, second, 1));
            // A reader that has met only one of the two.
            let accused = LocatedBlock { locations: block.locations[..1].to_vec(), ..block.clone() };
            site.cluster.fs().client().call(ReportBadBlocks { blocks: vec![accused] }).await.unwrap();
            site.wait(A_MINUTE).await;
            assert!(site.files(0, &block) == sound && site.files(1, &block) == sound, "{first} and {second}");
            assert_eq!(site.bad_blocks().await[..2], [0, 0]);
        });
    }
}

#[test]
fn a_reader_gets_the_sound_chunks_of_a_replica_that_is_known_to_be_corrupt() {
    with_nodes(2, async |site| {
        let block = site.write("/file", LENGTH).await;
        site.damage(0, &block, Flip(Data, 100, 1));
        site.damage(1, &block, Flip(Data, 9000, 1));
        for _ in 0..2 {
            let file = site.cluster.fs().open("/file").await.unwrap();
            assert!(file.read_at(0, 200).await.unwrap() == contents(200));
            site.assert_reads("/file", LENGTH).await;
        }
    });
}

#[test]
fn a_replica_that_was_cut_still_gives_the_chunk_that_the_other_has_lost() {
    for is_down in [true, false] {
        with_nodes(2, async |site| {
            let block = site.write("/file", 400_000).await;
            let sound = site.files(0, &block);
            site.damage(1, &block, Flip(Data, 199_000, 1));
            match is_down {
                true => site.damage_while_down(0, &[(&block, Cut(Data, 200_000))]).await,
                false => site.damage(0, &block, Cut(Data, 200_000)),
            }
            site.assert_reads("/file", 400_000).await;
            site.wait(A_SCRUB).await;
            assert!(site.files(0, &block) == sound && site.files(1, &block) == sound, "down: {is_down}");
        });
    }
}

#[test]
fn any_damage_to_the_files_of_one_node_is_read_past_and_mended() {
    let header = (0..7).flat_map(|offset| [1, 2].map(|bits| Flip(Checksums, offset, bits)));
    let damages = [Flip(Data, 5000, 1), Flip(Checksums, 40, 1), Delete(Data), Delete(Checksums)].into_iter();
    let cuts = [Cut(Data, 0), Cut(Data, 5000), Cut(Data, 30_000), Cut(Checksums, 3), Cut(Checksums, 40)];
    let damages: Vec<_> = damages.chain(header).chain(cuts).collect();
    for is_down in [true, false] {
        with_nodes(3, async |site| {
            let mut blocks = Vec::new();
            for number in 0..damages.len() {
                blocks.push(site.write(&format!("/{number}"), LENGTH).await);
            }
            let harms: Vec<_> = blocks.iter().zip(damages.iter().copied()).collect();
            match is_down {
                true => site.damage_while_down(0, &harms).await,
                false => harms.iter().for_each(|(block, damage)| site.damage(0, block, *damage)),
            }
            for number in 0..damages.len() {
                site.assert_reads(&format!("/{number}"), LENGTH).await;
            }
            site.wait(A_SCRUB).await;
            // A data file that has grown is served as it was, until a start finds its length wrong.
            for (block, damage) in harms.iter().filter(|(_, it)| is_down || !matches!(it, Cut(Data, 30_000))) {
                assert!(site.files(0, block) == site.files(1, block), "{damage:?}, down: {is_down}");
            }
            assert_eq!(site.bad_blocks().await, [0, 0, 0]);
        });
    }
}

#[test]
fn a_lower_replication_keeps_a_sound_replica_whichever_were_damaged_unseen() {
    for sound in 0..3 {
        with_nodes(3, async |site| {
            let block = site.write("/file", LENGTH).await;
            (0..3).filter(|node| *node != sound).for_each(|node| site.damage(node, &block, Flip(Data, 5000, 1)));
            site.cluster.fs().set_replication("/file", 1).await.unwrap();
            site.wait(A_MINUTE).await;
            let left: Vec<_> = (0..3).filter_map(|node| site.files(node, &block)[0].take()).collect();
            assert!(left == [contents(LENGTH)], "{sound} was sound");
        });
    }
}

#[test]
fn an_only_replica_stays_whatever_is_said_of_it_and_is_cleared_if_it_is_sound() {
    with_nodes(1, async |site| {
        let (damaged, slandered) = (site.write("/damaged", LENGTH).await, site.write("/slandered", LENGTH).await);
        site.damage(0, &damaged, Flip(Data, 5000, 1));
        assert_eq!(site.cluster.fs().read("/damaged").await.unwrap_err().kind(), ErrorKind::Corrupt);
        site.cluster.fs().client().call(ReportBadBlocks { blocks: vec![slandered] }).await.unwrap();
        assert_eq!(site.bad_blocks().await[0], 2);
        site.wait(A_MINUTE).await;
        assert_eq!(site.bad_blocks().await[0], 1);
        let file = site.cluster.fs().open("/damaged").await.unwrap();
        assert!(file.read_at(6000, LENGTH).await.unwrap() == contents(LENGTH)[6000..]);
    });
}

#[test]
fn a_master_keeps_a_record_whose_sound_replicas_are_away() {
    Sim::run(1, async |sim| {
        let builder = Cluster::builder().data_dir("/data").datanodes(3);
        let site = Site { cluster: builder.start_on(&sim.env().role("machine")).await.unwrap(), sim };
        let (cluster, others) = (&site.cluster, [Role::DataNode(1), Role::DataNode(2)]);
        let admin = cluster.tables().unwrap().admin();
        admin.create_table(&TableDescriptor::new("t").with_family("f")).await.unwrap();
        site.wait(Duration::from_secs(5)).await;
        for role in [Role::Master, Role::RegionServer(0)].into_iter().chain(others) {
            cluster.role(role).kill().await.unwrap();
        }
        let first_in = async |path: &str| cluster.fs().list(path).await.unwrap().remove(0).path;
        let path = first_in(&first_in("/hbase/master").await).await;
        let located = cluster.fs().client().call(GetBlockLocations { path, offset: 0, length: 1 }).await.unwrap();
        site.damage(0, &located.locations.unwrap().blocks[0], Flip(Data, 20, 1));
        cluster.role(Role::NameNode).restart().await.unwrap();

        let returning = async {
            site.wait(2 * A_MINUTE).await;
            for role in others.into_iter().chain([Role::RegionServer(0)]) {
                cluster.role(role).restart().await.unwrap();
            }
        };
        futures::future::join(cluster.role(Role::Master).restart(), returning).await.0.unwrap();
        site.wait(A_MINUTE).await;
        assert_eq!(admin.failed_regions().await.unwrap(), []);
        assert!(cluster.tables().unwrap().table("t").unwrap().get(Get::new("1")).await.unwrap().is_none());
    });
}
