//! Snapshots of directories.

use std::collections::BTreeMap;

use super::checkpoints::{save, serve};
use super::leases::{order_for, settlement};
use super::quotas::{NONE, set_quota};
use super::replay::random_call;
use super::reshaping::{FULL, append, concat, fill, store, truncate};
use super::*;

impl Rig {
    pub(super) async fn allow(&self, path: &str) -> Result<Empty> {
        self.mkdirs(path, 0o777).await?;
        self.call(AllowSnapshot { path: path.into() }).await
    }

    pub(super) async fn snap(&self, path: &str, name: &str) -> Result<String> {
        Ok(self.call(CreateSnapshot { path: path.into(), name: Some(name.into()) }).await?.path)
    }

    async fn hold_for_backup(&self, name: &str, is_renewal: bool) -> Result<Empty> {
        self.call(HoldBackupSnapshot { name: name.into(), is_renewal }).await
    }

    /// Waits for the collection too.
    pub(super) async fn unsnap(&self, path: &str, name: &str) {
        self.call(DeleteSnapshot { path: path.into(), name: name.into() }).await.unwrap();
        self.wait(1).await;
    }

    async fn diff(&self, path: &str, from: &str, to: &str) -> Vec<String> {
        let request = GetSnapshotDiffReport { path: path.into(), from: from.into(), to: to.into() };
        let show = |it: snapshot_diff_report::Entry| {
            format!("{}{} {}", it.label, it.path.escape_ascii(), it.target().escape_ascii())
        };
        self.call(request).await.unwrap().report.entries.into_iter().map(|it| show(it).trim().into()).collect()
    }

    async fn blocks(&self, path: &str) -> Vec<(u64, u64)> {
        self.locate(path).await.unwrap().blocks.iter().map(|it| (it.block.id, it.block.length())).collect()
    }

    pub(super) async fn usage(&self, path: &str) -> (u64, u64) {
        let usage = self.call(GetQuotaUsage { path: path.into() }).await.unwrap().usage;
        (usage.names, usage.space_consumed)
    }

    pub(super) async fn inodes_and_blocks(&self) -> (u64, u64) {
        let status = self.call(howdah_protocol::status::GetStatus {}).await.unwrap();
        (status.inodes, status.blocks)
    }

    /// All that is below a directory. An open file's last block can still be lost, and a truncate's be replaced.
    pub(super) async fn tree(&self, top: &str) -> Vec<String> {
        let (mut facts, mut ahead) = (Vec::new(), vec![String::new()]);
        while let Some(directory) = ahead.pop() {
            let request = GetInventory { path: format!("{top}/{directory}"), start_after: Default::default() };
            for mut entry in self.call(request).await.unwrap().entries {
                let path = format!("{directory}/{}", entry.status.name.escape_ascii());
                ahead.extend((entry.status.kind() == file_status::Kind::Directory).then(|| path.clone()));
                let lengths = entry.blocks.drain(..).map(|block| block.length()).filter(|length| *length > 0);
                let lengths = Vec::from_iter(lengths);
                (entry.is_open, entry.status.flags) = (None, None);
                facts.push(format!("{path} {lengths:?} {entry:?}"));
            }
        }
        facts
    }
}

#[test]
fn only_the_owner_takes_snapshots_where_a_superuser_has_allowed_them() {
    with_namenode(async |rig| {
        rig.mkdirs("/d/inner", 0o777).await.unwrap();
        assert_eq!(class_of(rig.snap("/d", "s").await), "Snapshot");
        assert_eq!(class_of(rig.by("ada").allow("/d").await), "AccessControl");
        rig.allow("/d").await.unwrap();
        for nested in ["/", "/d/inner"] {
            assert_eq!(class_of(rig.allow(nested).await), "Snapshot");
        }
        assert_eq!(class_of(rig.by("ada").snap("/d", "s").await), "AccessControl");
        assert_eq!(rig.snap("/d", "s").await.unwrap(), "/d/.snapshot/s");
        assert_eq!(class_of(rig.snap("/d", "s").await), "Snapshot");
        assert_eq!(class_of(rig.snap("/d", "a/b").await), "InvalidPath");
        assert_eq!(class_of(rig.mkdirs("/d/.snapshot/s/new", 0o777).await), "SnapshotAccessControl");
        assert_eq!(class_of(rig.delete("/d/.snapshot/s/inner", true).await), "SnapshotAccessControl");
        assert_eq!(class_of(rig.delete("/d", true).await), "Snapshot");
        assert_eq!(class_of(rig.rename("/d", "/e").await), "Snapshot");
        assert_eq!(class_of(rig.call(DisallowSnapshot { path: "/d".into() }).await), "Snapshot");
        rig.unsnap("/d", "s").await;
        assert!(rig.delete("/d", true).await.unwrap());
    });
}

#[test]
fn a_snapshot_is_read_under_the_modes_that_it_has_and_a_backups_by_superusers_alone() {
    with_namenode(async |rig| {
        rig.allow("/d").await.unwrap();
        rig.mkdirs("/d/private", 0o700).await.unwrap();
        rig.touch("/d/private/f").await.unwrap();
        rig.snap("/d", "s").await.unwrap();
        rig.call(SetPermission { path: "/d/private".into(), permission: Permission { bits: 0o755 } }).await.unwrap();
        rig.hold_for_backup("b", false).await.unwrap();
        let ada = rig.by("ada");
        assert!(ada.locate("/d/private/f").await.is_ok() && rig.locate("/.snapshot/b/d/private/f").await.is_ok());
        assert_eq!(class_of(ada.locate("/d/.snapshot/s/private/f").await), "AccessControl");
        assert_eq!(class_of(ada.locate("/.snapshot/b/d/private/f").await), "FileNotFound");
        assert_eq!(ada.list("/.snapshot", "").await.unwrap().unwrap().entries, []);
        let diff = GetSnapshotDiffReport { path: "/d".into(), from: "s".into(), to: String::new() };
        assert_eq!(class_of(ada.call(diff).await), "AccessControl");
    });
}

#[test]
fn a_truncate_copies_a_kept_block_and_the_blocks_go_with_the_last_snapshot() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        rig.allow("/d").await.unwrap();
        let kept = store(&rig, "/d/f", &[100], &nodes).await.remove(0);
        rig.snap("/d", "s").await.unwrap();
        // The truncate frees this block's slot in the edit that makes the copy.
        append(&rig, "/d/f", create_flag::NEW_BLOCK).await.unwrap();
        fill(&rig, "/d/f", Some(kept.clone()), &[20], &nodes).await.unwrap();
        assert_eq!(truncate(&rig, "/d/f", 60).await, Ok(false));
        assert_eq!(rig.blocks("/d/f").await, [(kept.id, 100)]);
        rig.snap("/d", "meanwhile").await.unwrap();
        assert_eq!(rig.blocks("/d/.snapshot/meanwhile/f").await, [(kept.id, 60)]);

        let order = order_for(&rig, &nodes[0]).await.unwrap();
        let copy = order.truncate_to.unwrap().id;
        assert_eq!((&order.block.block, copy), (&kept, kept.id + 2));
        rig.call(settlement(&order, &nodes[0], 60)).await.unwrap();
        for (path, block) in
            [("/d/f", (copy, 60)), ("/d/.snapshot/meanwhile/f", (copy, 60)), ("/d/.snapshot/s/f", (kept.id, 100))]
        {
            assert_eq!(rig.blocks(path).await, [block]);
        }
        assert_eq!(rig.deletions(&nodes[0]).await.iter().filter(|(id, _)| *id == kept.id).count(), 0);
        rig.unsnap("/d", "s").await;
        assert_eq!(rig.deletions(&nodes[0]).await, [(kept.id, kept.generation)]);
    });
}

#[test]
fn giving_up_on_a_truncates_nodes_has_the_copy_made_where_its_source_is() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(2).await;
        rig.allow("/d").await.unwrap();
        let kept = store(&rig, "/d/f", &[100], &nodes[..1]).await.remove(0);
        rig.snap("/d", "s").await.unwrap();
        assert_eq!(truncate(&rig, "/d/f", 60).await, Ok(false));
        rig.wait(10).await;
        rig.report_all(&nodes[0], &[]).await;
        rig.report_all(&nodes[1], &[(&kept, ReplicaState::Finalized)]).await;
        assert!(!rig.call(GiveUpLastBlock { path: "/d/f".into() }).await.unwrap().result);
        let order = order_for(&rig, &nodes[1]).await.unwrap();
        rig.call(settlement(&order, &nodes[1], 60)).await.unwrap();
        assert_eq!(rig.blocks("/d/f").await, [(kept.id + 1, 60)]);
    });
}

#[test]
fn an_open_file_keeps_its_length_and_is_recovered_if_it_is_deleted() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        rig.allow("/d").await.unwrap();
        let block = rig.begin("/d/f").await;
        let sync = |length| Fsync {
            path: "/d/f".into(),
            client: WRITER.into(),
            last_block_length: Some(length),
            file_id: None,
        };
        rig.call(sync(10)).await.unwrap();
        rig.snap("/d", "s").await.unwrap();
        rig.call(sync(30)).await.unwrap();
        let abandon = AbandonBlock { block: block.clone(), path: "/d/f".into(), client: WRITER.into(), file_id: None };
        assert_eq!(class_of(rig.call(abandon).await), "IO");
        assert!(rig.delete("/d/f", false).await.unwrap());
        let order = order_for(&rig, &nodes[0]).await.unwrap();
        rig.call(settlement(&order, &nodes[0], 40)).await.unwrap();
        let inventory = rig.call(GetInventory { path: "/d/.snapshot/s".into(), start_after: Default::default() });
        assert!(inventory.await.unwrap().entries[0].is_open(), "a backup asks for what it had beyond that length");
        let located = rig.locate("/d/.snapshot/s/f").await.unwrap();
        assert_eq!(
            (located.file_length, located.under_construction, nodes_of(&located.blocks[0])),
            (10, false, vec!["dn0"])
        );
        rig.unsnap("/d", "s").await;
        assert_eq!(rig.inodes_and_blocks().await, (2, 0));
    });
}

#[test]
fn quotas_count_what_users_snapshots_keep_and_a_backup_is_no_burden_to_anyone() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        rig.allow("/d").await.unwrap();
        set_quota(&rig, "/d", 100, NONE).await.unwrap();
        for (path, length) in [("/d/a", 1), ("/d/b", 10), ("/d/c", 100), ("/d/e", FULL)] {
            store(&rig, path, &[length], &nodes).await;
        }
        rig.hold_for_backup("b", false).await.unwrap();
        concat(&rig, "/d/e", &["/d/c"]).await.unwrap();
        rig.delete("/d/e", false).await.unwrap();
        assert_eq!((rig.usage("/d").await, rig.blocks("/.snapshot/b/d/c").await[0].1), ((3, 33), 100));

        rig.snap("/d", "s").await.unwrap();
        assert_eq!(class_of(concat(&rig, "/d/a", &["/d/b"]).await), "Snapshot");
        rig.delete("/d/a", false).await.unwrap();
        rig.rename("/d/b", "/b").await.unwrap();
        assert_eq!((rig.usage("/d").await, rig.usage("/b").await), ((3, 33), (1, 30)));
        rig.unsnap("/d", "s").await;
        assert_eq!(rig.usage("/d").await, (1, 0));

        rig.wait(3500).await;
        rig.hold_for_backup("b", true).await.unwrap();
        rig.wait(3700).await;
        assert_eq!(class_of(rig.hold_for_backup("b", true).await), "Snapshot");
        assert_eq!(rig.inodes_and_blocks().await, (3, 1));
    });
}

#[test]
fn a_diff_names_the_tops_of_changes_and_follows_renames_within_its_scope() {
    with_namenode(async |rig| {
        rig.allow("/d").await.unwrap();
        for path in ["/d/old/x", "/d/gone/x", "/d/out", "/d/same", "/in"] {
            rig.touch(path).await.unwrap();
        }
        rig.snap("/d", "a").await.unwrap();
        rig.rename("/d/old", "/d/new").await.unwrap();
        rig.call(SetReplication { path: "/d/new/x".into(), replication: 2 }).await.unwrap();
        rig.delete("/d/gone", true).await.unwrap();
        rig.rename("/d/out", "/out").await.unwrap();
        rig.rename("/in", "/d/in").await.unwrap();
        rig.touch("/d/made/x").await.unwrap();
        rig.snap("/d", "b").await.unwrap();
        assert_eq!(rig.diff("/d", "a", "b").await, ["M", "-gone", "+in", "+made", "Rold new", "Mold/x", "-out"]);
        assert_eq!(rig.diff("/d", "", "a").await, ["M", "+gone", "-in", "-made", "Rnew old", "Mold/x", "+out"]);
        assert_eq!(rig.diff("/d/new", "a", "b").await, ["Mx"]);
        assert_eq!(rig.diff("/d", "b", "").await, [""; 0]);
    });
}

#[test]
fn each_snapshot_stays_as_it_was_through_random_calls_and_restarts_and_leaves_nothing_behind() {
    for seed in 0..6 {
        Sim::run(seed, async |sim| {
            let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), serve(&sim).await);
            let (mut nodes, mut taken) = (rig.nodes(1).await, BTreeMap::new());
            set_quota(&rig, "/", 10_000, NONE).await.unwrap();
            for round in 0..48 {
                for _ in 0..8 {
                    random_call(&rig, &nodes, &mut random).await;
                }
                let (top, name) = (["/", "/a", "/a", "/b"][random.usize(..4)], format!("s{round}"));
                let is_made = match top {
                    "/" => rig.hold_for_backup(&name, false).await.is_ok(),
                    _ => rig.allow(top).await.is_ok() && rig.snap(top, &name).await.is_ok(),
                };
                if is_made {
                    let (frozen, present) = (rig.tree(&snapshot_path(top, &name)).await, rig.tree(top).await);
                    let is_being_cut = rig.call(ListOpenFiles { selections: vec![1], ..Default::default() }).await;
                    assert!(frozen == present || !is_being_cut.unwrap().files.is_empty(), "{frozen:#?} {present:#?}");
                    taken.insert((top, name), frozen);
                }
                if let Some((top, name)) = random.choice(taken.keys()).cloned().filter(|_| random.u8(..5) < 3) {
                    rig.call(DeleteSnapshot { path: top.into(), name: name.clone() }).await.unwrap();
                    taken.remove(&(top, name));
                }
                if round % 12 == 11 {
                    rig.wait(1).await;
                    let used = rig.usage("/").await;
                    if round % 24 == 11 {
                        save(&rig).await;
                    }
                    rig.env.kill().await;
                    rig = serve(&sim).await;
                    nodes = rig.nodes(1).await;
                    rig.call(SetSafeMode { action: set_safe_mode::Action::Leave.into() }).await.unwrap();
                    assert_eq!(rig.usage("/").await, used);
                }
                for ((top, name), facts) in &taken {
                    assert_eq!(
                        rig.tree(&snapshot_path(top, name)).await,
                        *facts,
                        "seed {seed}: {top} {name} in {round}"
                    );
                }
            }
            for (top, name) in taken.keys() {
                rig.unsnap(top, name).await;
            }
            for top in ["/a", "/b", "/c"] {
                rig.delete(top, true).await.unwrap();
            }
            assert_eq!((rig.inodes_and_blocks().await, rig.usage("/").await), ((1, 0), (1, 0)));
        });
    }
}
