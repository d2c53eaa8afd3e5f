//! Random calls of every kind, and then a restart: from the journal, from an image, or from both.

use howdah_protocol::hdfs::xattr::Prefix;

use super::acls::entries;
use super::checkpoints::{save, serve};
use super::leases::{order_for, settlement};
use super::quotas::{NONE, set_quota};
use super::reshaping::{FULL, append, concat, fill, truncate};
use super::xattrs::{set, xattr};
use super::*;
use crate::namespace::edit::{Counters, Edit, LastBlock, Make, NewFile, Restore, Touch};
use crate::namespace::{Namespace, ROOT_ID};

/// Many are refused, which must leave no trace either.
pub async fn random_call(rig: &Rig, nodes: &[Node], random: &mut fastrand::Rng) {
    let mut path = || (0..random.usize(1..3)).map(|_| format!("/{}", random.char('a'..='c'))).collect::<String>();
    let (path, other) = (path(), path());
    let creation = Create { flags: create_flag::CREATE | create_flag::OVERWRITE, ..creation(&path) };
    let lengths = &[random.u64(1..100), FULL, random.u64(1..100)][..random.usize(1..4)];
    let label = xattr(Prefix::User, &other[..2], &path);
    match random.u8(0..20) {
        0 => drop(rig.mkdirs(&path, random.u32(0..0o1777)).await),
        1 if rig.call(creation.clone()).await.is_ok() => drop(rig.add_block(&path, None).await),
        2..6 if rig.call(creation).await.is_ok() => drop(fill(rig, &path, None, lengths, nodes).await),
        6 => drop(rig.delete(&path, random.bool()).await),
        7 => drop(rig.rename(&path, &other).await),
        8 => drop(rig.rename2(&path, &other, random.bool()).await),
        9 => drop(append(rig, &path, create_flag::NEW_BLOCK * random.u32(0..2)).await),
        10 => drop(truncate(rig, &path, random.u64(0..50)).await),
        11 | 12 => drop(concat(rig, &path, &[&format!("{}b", &path[..path.len() - 1])]).await),
        13 => drop(rig.call(RecoverLease { path, client: "rival".into() }).await),
        14 => {
            if let Some(order) = order_for(rig, &nodes[0]).await {
                let length = order.truncate_to.map_or(random.u64(0..2), |cut| cut.length());
                // The replicas have all that the writer has told of.
                let length = if order.truncate_to.is_some() { length } else { length.max(order.block.block.length()) };
                rig.call(settlement(&order, &nodes[0], length)).await.unwrap();
            }
        }
        15 => drop(rig.call(SetReplication { path, replication: random.u32(1..4) }).await),
        16 => {
            let entries = entries(["user:eve:6", "default:group:ops:5"][random.usize(0..2)]);
            drop(rig.call(ModifyAclEntries { path, entries }).await);
        }
        17 => drop(set(rig, &path, label, xattr_flag::CREATE).await),
        18 => drop(rig.call(RemoveXattr { path, xattr: Some(label) }).await),
        _ => drop(set_quota(rig, &path[..random.usize(1..3)], random.u64(3..20), NONE).await),
    }
}

/// All that clients can learn, and the finished replicas.
async fn observe(rig: &Rig) -> (Vec<String>, Vec<PoolBlock>) {
    let (mut facts, mut replicas) = (Vec::new(), Vec::new());
    let (root, everything) = (("/".into(), rig.status("/").await.unwrap()), rig.everything().await);
    for (path, status) in everything.iter().chain([&root]) {
        let path = || String::clone(path);
        let acl = rig.call(GetAclStatus { path: path() }).await.unwrap();
        let xattrs = rig.call(GetXattrs { path: path(), xattrs: Vec::new() }).await.unwrap();
        let usage = rig.call(GetQuotaUsage { path: path() }).await.unwrap().usage;
        let inside = format!("{}/", path().trim_end_matches('/'));
        assert_eq!(usage.names, 1 + everything.iter().filter(|(other, _)| other.starts_with(&inside)).count() as u64);
        let located = rig.call(GetLocatedFileInfo { path: Some(path()), to_read: None }).await.unwrap();
        let located = located.status.unwrap().locations.unwrap_or_default();
        let blocks: Vec<_> =
            located.blocks.iter().chain(located.last_block.as_deref()).map(|one| one.block.clone()).collect();
        let state = (located.under_construction, located.last_block_complete);
        // A refusal names the writer, and tells a recovery from a truncate.
        let writer = rig.call(Fsync { path: path(), client: "rival".into(), ..Fsync::default() }).await;
        let cut = truncate(rig, &path(), i64::MAX as u64).await;
        facts.push(format!(
            "{} {status:?} {acl:?} {xattrs:?} {usage:?} {blocks:?} {state:?} {writer:?} {cut:?}",
            path()
        ));
        replicas.extend(blocks.into_iter().filter(|block| block.length() > 0));
    }
    (facts, replicas)
}

#[test]
fn a_restart_gives_back_all_that_clients_could_see() {
    for seed in 0..8 {
        Sim::run(seed, async |sim| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut rig = serve(&sim).await;
            let mut nodes = rig.nodes(1).await;
            for image_after in [None, Some(50), Some(25), Some(50), None, Some(50)] {
                for call in 1..=50 {
                    random_call(&rig, &nodes, &mut random).await;
                    if image_after == Some(call) {
                        save(&rig).await;
                    }
                }
                let (facts, replicas) = observe(&rig).await;
                rig.env.kill().await;
                sim.power_loss(DIRECTORY);
                rig = serve(&sim).await;
                nodes = rig.nodes(1).await;
                let replicas: Vec<_> = replicas.iter().map(|block| (block, ReplicaState::Finalized)).collect();
                rig.report_all(&nodes[0], &replicas).await;
                assert_eq!(observe(&rig).await.0, facts);
            }
        });
    }
}

#[test]
fn an_image_with_false_counters_issues_no_id_twice_or_is_refused() {
    let mut namespace = Namespace::default();
    assert_eq!(namespace.defect(), Some("has no root directory"));
    let root = Restore { inode: Make { id: ROOT_ID, ..Make::default() }, ..Restore::default() };
    namespace.apply(&Edit::Restore(root.into())).unwrap();
    namespace.apply(&Edit::Counters(Counters::default())).unwrap();
    assert_eq!((namespace.next_inode_id(), namespace.defect()), (ROOT_ID + 1, None));
    namespace.apply(&Edit::Counters(Counters { block_id: u64::MAX, ..Counters::default() })).unwrap();
    assert_eq!(namespace.defect(), Some("has an id or a generation of over 63 bits"));
}

const FILE: u64 = ROOT_ID + 1;

/// The root, and the open file `/f`.
fn with_open_file() -> Namespace {
    let (mut namespace, file) = (Namespace::default(), NewFile { client: WRITER.into(), ..NewFile::default() });
    let file = Make { id: FILE, parent: ROOT_ID, name: "f".into(), file: Some(file), ..Make::default() };
    for make in [Make { id: ROOT_ID, ..Make::default() }, file] {
        namespace.apply(&Edit::Make(make)).unwrap();
    }
    namespace
}

#[test]
fn an_edit_that_does_not_fit_names_the_broken_condition() {
    let make = |id, parent| Edit::Make(Make { id, parent, name: "f".into(), ..Make::default() });
    for (edit, cause) in [
        (make(FILE, ROOT_ID), "the inode's id was issued before"),
        (make(FILE + 1, ROOT_ID), "the name is taken"),
        (make(FILE + 1, FILE), "it takes a file for a directory"),
        (make(FILE + 1, 7), "an inode that it names does not exist"),
        (Edit::DropBlock(FILE), "the file has no block"),
        (Edit::DropBlock(ROOT_ID), "the file is not open"),
    ] {
        let error = with_open_file().apply(&edit).err().unwrap().to_string();
        assert_eq!(error, format!("this edit does not fit the namespace, since {cause}: {edit:?}"));
    }
}

#[test]
fn edits_that_each_fit_can_still_break_an_invariant() {
    let mut namespace = with_open_file();
    let block =
        LastBlock { file: FILE, id: namespace.next_block_id(), nodes: vec!["dn0".into()], ..LastBlock::default() };
    namespace.apply(&Edit::AddBlock(block)).unwrap();
    assert_eq!(namespace.check_invariants(), Ok(()));
    namespace.apply(&Edit::Close(Touch { id: FILE, time: 0 })).unwrap();
    assert_eq!(namespace.check_invariants(), Err("has a block without a length that nobody is writing"));
}
