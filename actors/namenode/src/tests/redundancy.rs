//! Repair, with DataNodes played by sets of blocks that do as they are told. Races are scripts, in the workspace's
//! `tests/races`.

use std::collections::BTreeMap;

use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::hdfs::get_datanode_report::Selection;

use super::*;

struct Farm {
    rig: Rig,
    nodes: Vec<Node>,
    stored: Vec<BTreeMap<u64, PoolBlock>>,
    silent: Vec<usize>,
    /// Copies to this node fail.
    unreachable: Option<usize>,
    /// The ids of the blocks copied so far, in order.
    copied: Vec<u64>,
}

fn with_farm(count: u32, settings: Settings, story: impl AsyncFnOnce(Farm)) {
    with_settings(settings.with("dfs.blocksize", "1m"), async |rig| story(Farm::new(rig, count).await).await);
}

fn put_file(rig: &Rig, path: &str, text: &str) {
    rig.env.disk().write_atomically(path.as_ref(), text.as_bytes()).unwrap();
}

/// Starts again with `/racks` and `/excluded`.
async fn with_lists(rig: Rig, racks: &str) -> Rig {
    put_file(&rig, "/racks", racks);
    put_file(&rig, "/excluded", "");
    let settings =
        rig.settings.clone().with("net.topology.table.file.name", "/racks").with("dfs.hosts.exclude", "/excluded");
    Rig { settings, ..rig }.after_power_loss().await
}

impl Farm {
    async fn new(rig: Rig, count: u32) -> Self {
        let nodes = rig.nodes(count).await;
        for node in &nodes {
            rig.report_all(node, &[]).await;
        }
        Self {
            rig,
            stored: vec![BTreeMap::new(); nodes.len()],
            nodes,
            silent: Vec::new(),
            unreachable: None,
            copied: Vec::new(),
        }
    }

    /// A file of one block of a MiB, on just these nodes.
    async fn write(&mut self, path: &str, replication: u32, holders: &[usize]) -> PoolBlock {
        self.rig.call(Create { replication, ..creation(path) }).await.unwrap();
        let block = sized(&self.rig.add_block(path, None).await.unwrap().block, 1 << 20);
        for &node in holders {
            self.store(node, &block).await;
        }
        assert!(self.rig.complete(path, Some(block.clone())).await.unwrap());
        block
    }

    async fn store(&mut self, node: usize, block: &PoolBlock) {
        self.stored[node].insert(block.id, block.clone());
        self.rig.report(&self.nodes[node], Status::Received, block).await;
    }

    async fn run(&mut self, seconds: u32) {
        for _ in 0..seconds / 3 {
            self.rig.wait(3).await;
            for node in (0..self.nodes.len()).filter(|node| !self.silent.contains(node)).collect::<Vec<_>>() {
                for command in
                    self.rig.heartbeat(&self.nodes[node]).await.into_iter().filter_map(|command| command.blocks)
                {
                    self.obey(node, command).await;
                }
            }
        }
    }

    async fn obey(&mut self, node: usize, command: BlockCommand) {
        for (at, block) in command.blocks.iter().enumerate() {
            let block = block.in_pool(&command.pool);
            if command.action() == block_command::Action::Invalidate {
                self.stored[node].remove(&block.id);
                self.rig.report(&self.nodes[node], Status::Deleted, &block).await;
                continue;
            }
            assert!(self.stored[node].contains_key(&block.id));
            let target = self.nodes.iter().position(|node| node.name == command.targets[at].nodes[0].id.uuid).unwrap();
            if self.unreachable != Some(target) && !self.silent.contains(&target) {
                self.copied.push(block.id);
                self.store(target, &block).await;
            }
        }
    }

    fn holders(&self, block: &PoolBlock) -> Vec<usize> {
        (0..self.nodes.len()).filter(|node| self.stored[*node].contains_key(&block.id)).collect()
    }

    async fn accuse(&self, node: usize, block: &PoolBlock) {
        let locations = vec![self.nodes[node].registration.id.clone().into()];
        self.rig
            .call(ReportBadBlocks {
                blocks: vec![LocatedBlock { block: block.clone(), locations, ..Default::default() }],
            })
            .await
            .unwrap();
    }

    async fn standings(&self) -> Vec<Standing> {
        let report = self.rig.call(GetDatanodeReport { selection: Selection::All.into() }).await.unwrap();
        report.nodes.iter().map(DatanodeInfo::standing).collect()
    }
}

fn no_balancing() -> Settings {
    Settings::default().with("howdah.balancer.threshold", 0)
}

#[test]
fn the_blocks_of_a_dead_node_are_copied_but_not_those_of_a_merely_silent_one() {
    with_farm(4, no_balancing(), async |mut farm| {
        let block = farm.write("/f", 3, &[0, 1, 2]).await;
        farm.silent = vec![0];
        farm.run(620).await;
        assert_eq!(farm.holders(&block), [0, 1, 2]);
        farm.run(21).await;
        assert_eq!(farm.holders(&block), [0, 1, 2, 3]);
        assert_eq!(farm.rig.call(GetFsStats {}).await.unwrap().under_replicated, 0);
    });
}

#[test]
fn the_most_endangered_block_is_copied_first() {
    with_farm(3, no_balancing().with("dfs.namenode.replication.max-streams", 1), async |mut farm| {
        let short = farm.write("/short", 3, &[0, 1]).await;
        let lone = farm.write("/lone", 3, &[0]).await;
        // Both have one source.
        farm.silent = vec![1];
        farm.rig.wait(31).await;
        farm.run(30).await;
        assert_eq!(farm.copied, [lone.id, short.id]);
    });
}

#[test]
fn a_finished_block_gets_its_replicas_while_its_file_is_still_open() {
    with_farm(3, no_balancing(), async |mut farm| {
        farm.run(30).await;
        let block = sized(&farm.rig.begin("/log").await, 1 << 20);
        farm.store(0, &block).await;
        farm.rig.add_block("/log", Some(block.clone())).await.unwrap();
        farm.run(30).await;
        assert_eq!(farm.holders(&block), [0, 1, 2]);
    });
}

#[test]
fn a_copy_that_fails_is_tried_again() {
    with_farm(2, no_balancing(), async |mut farm| {
        let block = farm.write("/f", 2, &[0]).await;
        farm.unreachable = Some(1);
        farm.run(30).await;
        assert_eq!(farm.holders(&block), [0]);
        farm.unreachable = None;
        farm.run(30).await;
        assert_eq!(farm.holders(&block), [0, 1]);
    });
}

#[test]
fn replicas_follow_a_files_replication_up_and_down() {
    with_farm(5, no_balancing(), async |mut farm| {
        let block = farm.write("/f", 2, &[0, 1]).await;
        for (replication, expected) in [(4, 4), (9, 5), (1, 1)] {
            farm.rig.call(SetReplication { path: "/f".into(), replication }).await.unwrap();
            farm.run(30).await;
            assert_eq!(farm.holders(&block).len(), expected);
            assert_eq!(farm.rig.locate("/f").await.unwrap().blocks[0].locations.len(), expected);
        }
    });
}

#[test]
fn no_replica_is_in_excess_while_another_holder_misses_its_heartbeats() {
    with_farm(3, no_balancing(), async |mut farm| {
        let block = farm.write("/f", 3, &[0, 1, 2]).await;
        farm.run(15).await;
        farm.silent = vec![2];
        farm.run(6).await;
        farm.rig.call(SetReplication { path: "/f".into(), replication: 1 }).await.unwrap();
        farm.run(18).await;
        assert_eq!(farm.holders(&block), [0, 1, 2]);
        farm.silent.clear();
        farm.run(45).await;
        assert_eq!(farm.holders(&block).len(), 1);
    });
}

#[test]
fn no_move_puts_two_replicas_on_one_machine() {
    with_farm(3, Settings::default(), async |mut farm| {
        farm.nodes[0].registration.id.ip = "127.0.0.2".into();
        farm.rig.call(RegisterDatanode { registration: farm.nodes[0].registration.clone() }).await.unwrap();
        farm.rig.report_all(&farm.nodes[0], &[]).await;
        let mut blocks = Vec::new();
        for number in 0..6 {
            blocks.push(farm.write(&format!("/{number}"), 2, &[0, 1]).await);
        }
        farm.run(120).await;
        assert!(blocks.iter().all(|block| farm.holders(block).contains(&0)));
    });
}

#[test]
fn a_corrupt_replica_goes_after_its_replacement_has_come_or_to_make_room_for_it() {
    for (nodes, expected) in [(4, [1, 2, 3]), (3, [0, 1, 2])] {
        with_farm(nodes, no_balancing(), async |mut farm| {
            let block = farm.write("/f", 3, &[0, 1, 2]).await;
            farm.accuse(0, &block).await;
            farm.unreachable = Some(3);
            farm.run(30).await;
            assert_eq!(farm.holders(&block), [0, 1, 2]);
            farm.unreachable = None;
            farm.run(30).await;
            assert_eq!((farm.holders(&block), &farm.copied), (expected.into(), &vec![block.id]));
            assert_eq!(farm.rig.call(GetFsStats {}).await.unwrap().corrupt_blocks, 0);
        });
    }
}

#[test]
fn corrupt_replicas_stay_while_there_is_no_sound_one() {
    with_farm(2, no_balancing(), async |mut farm| {
        let block = farm.write("/f", 2, &[0, 1]).await;
        farm.accuse(0, &block).await;
        farm.accuse(1, &block).await;
        farm.run(60).await;
        assert_eq!((farm.holders(&block), farm.copied.len()), (vec![0, 1], 0));
    });
}

#[test]
fn a_last_replica_that_was_called_corrupt_is_replaced_if_a_copy_of_it_arrives() {
    with_farm(2, no_balancing(), async |mut farm| {
        let block = farm.write("/f", 1, &[0]).await;
        farm.accuse(0, &block).await;
        farm.unreachable = Some(1);
        farm.run(60).await;
        assert_eq!(farm.holders(&block), [0]);
        farm.unreachable = None;
        farm.run(60).await;
        assert_eq!(farm.holders(&block), [1]);
        assert!(!farm.rig.locate("/f").await.unwrap().blocks[0].corrupt);
    });
}

#[test]
fn a_corrupt_last_replica_is_tried_ever_less_often_until_its_node_reports_anew() {
    with_farm(2, no_balancing(), async |mut farm| {
        let block = farm.write("/f", 1, &[0]).await;
        farm.accuse(0, &block).await;
        farm.unreachable = Some(1);
        farm.run(1200).await;
        farm.unreachable = None;
        farm.run(60).await;
        assert_eq!(farm.holders(&block), [0]);
        farm.rig.report_all(&farm.nodes[0], &[(&block, ReplicaState::Finalized)]).await;
        farm.run(30).await;
        assert_eq!(farm.holders(&block), [1]);
    });
}

#[test]
fn a_pipeline_spans_two_racks_and_a_block_in_one_is_spread() {
    with_settings(no_balancing(), async |rig| {
        let racks = "\u{feff}# racks\r\n127.0.0.1 /a\r\n\r\n127.0.0.1:9003\t/b # spare\r\n127.0.0.1:9004 /b\r\n";
        let mut farm = Farm::new(with_lists(rig, racks).await, 5).await;
        for number in 0..10 {
            let path = format!("/{number}");
            farm.rig.call(creation(&path)).await.unwrap();
            let pipeline = farm.rig.add_block(&path, None).await.unwrap().locations;
            assert!(pipeline[0].rack != pipeline[1].rack && pipeline[1].rack == pipeline[2].rack, "{pipeline:?}");
        }
        let block = farm.write("/f", 3, &[0, 1, 2]).await;
        farm.run(30).await;
        assert!(matches!(farm.holders(&block)[..], [0..=2, 0..=2, 3..=4]), "{:?}", farm.holders(&block));
    });
}

#[test]
fn a_node_in_maintenance_has_only_its_last_replicas_copied_until_its_time_is_over() {
    with_farm(4, no_balancing(), async |mut farm| {
        let (shared, lone) = (farm.write("/shared", 3, &[0, 1, 2]).await, farm.write("/lone", 1, &[0]).await);
        let order = SetExcluded { datanode_uuid: "dn0".into(), excluded: true, maintenance_millis: Some(1_000_000) };
        farm.rig.call(order).await.unwrap();
        farm.run(30).await;
        assert_eq!((farm.holders(&lone).len(), farm.standings().await[0]), (2, Standing::InMaintenance));
        farm.silent = vec![0];
        farm.run(900).await;
        assert_eq!(farm.holders(&shared), [0, 1, 2]);
        assert_eq!(farm.rig.call(GetFsStats {}).await.unwrap().under_replicated, 0);
        farm.run(100).await;
        assert_eq!((farm.holders(&shared), farm.standings().await[0]), (vec![0, 1, 2, 3], Standing::InService));
    });
}

#[test]
fn a_node_is_decommissioned_once_nothing_depends_on_it() {
    with_settings(no_balancing(), async |rig| {
        let mut farm = Farm::new(with_lists(rig, "").await, 3).await;
        let block = farm.write("/f", 1, &[0]).await;
        farm.rig.begin("/open").await;
        put_file(&farm.rig, "/excluded", "127.0.0.1:9000,127.0.0.1:9001\n");
        let refusal = farm.rig.call(RefreshNodes {}).await.unwrap_err();
        assert!(refusal.message.starts_with("/excluded: line 1: "), "{refusal}");
        put_file(&farm.rig, "/excluded", "127.0.0.1:9000\n");
        assert_eq!(class_of(farm.rig.by("eve").call(RefreshNodes {}).await), "AccessControl");
        farm.rig.call(RefreshNodes {}).await.unwrap();

        farm.run(30).await;
        assert_eq!((farm.holders(&block).len(), farm.standings().await[0]), (2, Standing::Decommissioning));
        farm.rig.delete("/open", false).await.unwrap();
        farm.run(9).await;
        assert_eq!(farm.standings().await, [Standing::Decommissioned, Standing::InService, Standing::InService]);
        farm.rig.call(creation("/new")).await.unwrap();
        assert_eq!(nodes_of(&farm.rig.add_block("/new", None).await.unwrap()), ["dn1", "dn2"]);

        put_file(&farm.rig, "/excluded", "");
        farm.rig.call(RefreshNodes {}).await.unwrap();
        farm.run(12).await;
        assert_eq!((farm.holders(&block).len(), farm.standings().await[0]), (1, Standing::InService));
    });
}

#[test]
fn only_listed_hosts_join_however_the_list_was_saved() {
    for text in
        ["\u{feff}# ours\r\n\r\n 127.0.0.1:9000 \r\n", "# ours\r127.0.0.1:9000\r", "a\n\u{feff}127.0.0.1:9000 # b"]
    {
        with_namenode(async |rig| {
            put_file(&rig, "/included", text);
            let rig =
                Rig { settings: rig.settings.clone().with("dfs.hosts", "/included"), ..rig }.after_power_loss().await;
            let mut registration = rig.nodes(1).await.remove(0).registration;
            registration.id = DatanodeId { uuid: "other".into(), transfer_port: 9001, ..registration.id };
            assert_eq!(class_of(rig.call(RegisterDatanode { registration }).await), "DisallowedDatanode");
        });
    }
}

#[test]
fn an_empty_node_gets_its_share_and_then_nothing_moves() {
    with_farm(3, Settings::default(), async |mut farm| {
        let mut blocks = Vec::new();
        for number in 0..15 {
            blocks.push(farm.write(&format!("/{number}"), 2, &[0, 1]).await);
        }
        farm.run(90).await;
        assert!(farm.stored.iter().all(|stored| (9..=11).contains(&stored.len())), "{:?}", farm.copied);
        assert!(blocks.iter().all(|block| farm.holders(block).len() == 2));
        assert_eq!(farm.copied.len(), farm.stored[2].len());
    });
}

#[test]
fn a_storage_that_heartbeats_stop_naming_loses_its_replicas() {
    with_farm(3, no_balancing(), async |mut farm| {
        let block = farm.write("/f", 2, &[0, 1]).await;
        farm.run(15).await;
        farm.rig
            .call(Heartbeat { registration: farm.nodes[0].registration.clone(), ..Heartbeat::default() })
            .await
            .unwrap();
        farm.silent = vec![0];
        farm.run(9).await;
        assert_eq!(farm.holders(&block), [0, 1, 2]);
        assert_eq!(nodes_of(&farm.rig.locate("/f").await.unwrap().blocks[0]), ["dn1", "dn2"]);
    });
}

#[test]
fn a_writer_gets_a_further_node_after_those_it_has() {
    with_farm(3, no_balancing(), async |farm| {
        let block = farm.rig.begin("/f").await;
        let node = |number: usize| vec![DatanodeInfo::from(farm.nodes[number].registration.id.clone())];
        let request = GetAdditionalDatanode {
            block,
            existing: node(2),
            excluded: node(1),
            count: 1,
            client: WRITER.into(),
            ..Default::default()
        };
        let located = farm.rig.call(request.clone()).await.unwrap().block;
        assert_eq!(located.locations.iter().map(|node| &node.id.uuid).collect::<Vec<_>>(), ["dn2", "dn0"]);
        assert_eq!(
            class_of(farm.rig.call(GetAdditionalDatanode { client: "rival".into(), ..request }).await),
            "LeaseExpired"
        );
    });
}
