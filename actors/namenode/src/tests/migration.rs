//! Apache's image, out and in again. `tests/interop/test_migration.py` has Apache itself at the other end.

use std::path::Path;

use howdah_runtime::Open;

use super::leases::{order_for, settlement};
use super::quotas::{NONE, set_quota};
use super::replay::random_call;
use super::reshaping::store;
use super::*;
use crate::migrate::{self, NameDirectory};

fn name_directory(sim: &Sim, root: &str) -> NameDirectory {
    NameDirectory { disk: sim.env().disk(), root: root.into(), edits_root: None }
}

impl Rig {
    /// Stops it, and leaves only `/apache`.
    async fn export(&self) -> NameDirectory {
        let (env, apache) = (self.sim.env(), name_directory(&self.sim, "/apache"));
        self.env.kill().await;
        drop(env.disk().remove_dir_all(&apache.root));
        migrate::export(env, DIRECTORY.as_ref(), &apache, None, &|_, _| ()).unwrap();
        env.disk().remove_dir_all(DIRECTORY.as_ref()).unwrap();
        apache
    }

    async fn through_apache(&self) -> Self {
        let apache = self.export().await;
        assert!(migrate::import(self.sim.env(), &apache, DIRECTORY.as_ref(), &|_, _| ()).unwrap().can_move());
        self.after_power_loss().await
    }

    async fn finish_recoveries(&self, node: &Node) {
        for _ in 0..20 {
            while let Some(order) = order_for(self, node).await {
                let length = order.truncate_to.map_or(order.block.block.length().max(1), |cut| cut.length());
                self.call(settlement(&order, node, length)).await.unwrap();
            }
            // An order that nobody has answered is given again.
            self.wait(20).await;
        }
    }
}

#[test]
fn random_trees_with_snapshots_come_back_from_an_image_as_they_were() {
    for seed in 0..4 {
        Sim::run(seed, async |sim| {
            let (mut random, mut rig) =
                (fastrand::Rng::with_seed(seed), Rig::open(sim, Settings::default()).await.unwrap());
            let (mut nodes, mut tops) = (rig.nodes(1).await, vec!["/".to_owned()]);
            set_quota(&rig, "/", 10_000, NONE).await.unwrap();
            for round in 0..36 {
                for _ in 0..8 {
                    random_call(&rig, &nodes, &mut random).await;
                }
                let (top, name) = (["/a", "/a", "/b"][random.usize(..3)], format!("s{round}"));
                if rig.allow(top).await.is_ok() {
                    tops.extend(rig.snap(top, &name).await);
                }
                if tops.len() > 4 {
                    let doomed = tops.remove(random.usize(1..tops.len()));
                    rig.unsnap(&doomed[..2], doomed.rsplit('/').next().unwrap()).await;
                }
                if round % 12 == 11 {
                    for file in
                        rig.call(ListOpenFiles { selections: vec![1], ..Default::default() }).await.unwrap().files
                    {
                        drop(rig.call(RecoverLease { path: file.path, client: "rival".into() }).await);
                    }
                    rig.finish_recoveries(&nodes[0]).await;
                    let describe =
                        async |rig: &Rig| futures::future::join_all(tops.iter().map(|top| rig.tree(top))).await;
                    let before = describe(&rig).await;
                    rig = rig.through_apache().await;
                    nodes = rig.nodes(1).await;
                    assert_eq!(describe(&rig).await, before, "seed {seed}, round {round}");
                }
            }
            for snapshot in &tops[1..] {
                rig.unsnap(&snapshot[..2], snapshot.rsplit('/').next().unwrap()).await;
            }
            for top in ["/a", "/b", "/c"] {
                rig.delete(top, true).await.unwrap();
            }
            assert_eq!((rig.inodes_and_blocks().await, rig.usage("/").await), ((1, 0), (1, 0)));
        });
    }
}

#[test]
fn no_replica_from_apaches_time_is_deleted_until_the_move_is_accepted() {
    with_namenode(async |rig| {
        let old = rig.write("/old", &rig.nodes(1).await).await;
        let rig = rig.through_apache().await;
        let nodes = rig.nodes(1).await;
        rig.report_all(&nodes[0], &[(&old, ReplicaState::Finalized)]).await;
        let new = store(&rig, "/new", &[1], &nodes).await.remove(0);
        assert!(rig.delete("/old", false).await.unwrap() && rig.delete("/new", false).await.unwrap());
        assert_eq!(rig.deletions(&nodes[0]).await, [(new.id, new.generation)]);

        assert_eq!(class_of(rig.by("ada").call(AcceptMove {}).await), "AccessControl");
        assert!(rig.call(AcceptMove {}).await.unwrap().result && !rig.call(AcceptMove {}).await.unwrap().result);
        assert_eq!(rig.heartbeat(&nodes[0]).await, [Command::register()]);
        let nodes = rig.nodes(1).await;
        rig.report_all(&nodes[0], &[(&old, ReplicaState::Finalized)]).await;
        assert_eq!(rig.deletions(&nodes[0]).await, [(old.id, old.generation)]);
    });
}

#[test]
fn an_open_block_is_recovered_on_whichever_nodes_report_it() {
    with_namenode(async |rig| {
        rig.nodes(1).await;
        let block = rig.begin("/f").await;
        let rig = rig.through_apache().await;
        let nodes = rig.nodes(2).await;
        rig.report_all(&nodes[1], &[(&sized(&block, 70), ReplicaState::Rbw)]).await;
        rig.call(RecoverLease { path: "/f".into(), client: "rival".into() }).await.unwrap();
        rig.wait(10).await;
        let order = order_for(&rig, &nodes[1]).await.unwrap();
        assert_eq!(nodes_of(&order.block), ["dn1"]);
        rig.call(settlement(&order, &nodes[1], 70)).await.unwrap();
        assert_eq!(rig.status("/f").await.unwrap().length, 70);
    });
}

#[test]
fn an_image_that_is_damaged_cut_or_behind_its_edits_is_refused_by_name() {
    with_namenode(async |rig| {
        rig.touch("/f").await.unwrap();
        let (apache, env, current) = (rig.export().await, rig.sim.env(), Path::new("/apache/current"));
        let (disk, import) = (env.disk(), || migrate::import(env, &apache, "/new".as_ref(), &|_, _| ()));
        let name = disk.list(current).unwrap().into_iter().find(|it| it.name.starts_with("fsimage")).unwrap().name;
        let (image, transaction) = (current.join(&name), name["fsimage_".len()..].parse::<u64>().unwrap());
        let sound = disk.read(&image).unwrap();
        for damaged in [&sound[..sound.len() - 1], &[&sound[..20], b"x", &sound[21..]].concat()] {
            disk.write_atomically(&image, damaged).unwrap();
            assert!(import().err().unwrap().to_string().contains(&format!("{name}: it is damaged or cut")));
        }
        disk.write_atomically(&image, &sound).unwrap();

        disk.write_atomically(&current.join("seen_txid"), format!("{}", transaction + 1).as_bytes()).unwrap();
        assert!(import().unwrap().staleness.unwrap().contains("--edits-dir"));
        let record =
            |kind, number: u64| [&[kind, 0, 0, 0, 12][..], &(transaction + number).to_be_bytes(), &[0; 4]].concat();
        let edits = disk.open(&current.join(format!("edits_inprogress_{}", transaction + 1)), Open::Create).unwrap();
        edits.write_all_at(&[vec![0; 8], record(24, 1), record(3, 2), vec![0xFF; 30]].concat(), 0).unwrap();
        assert!(import().unwrap().staleness.unwrap().contains("1 change(s)") && disk.list("/new".as_ref()).is_err());
        edits.set_size(8 + 17).unwrap();
        assert!(import().unwrap().can_move());
        assert!(import().err().unwrap().to_string().contains("/new is not empty"));
    });
}
