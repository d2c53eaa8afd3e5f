//! What must not look at a whole tree in one go: its removal, its summary, and a checkpoint.

use super::checkpoints::{client, save, serve};
use super::replay::random_call;
use super::*;
use crate::journal::checkpoint::Checkpoint;
use crate::journal::directory::Directory;
use crate::journal::state::Replay;
use crate::journal::{image, state};
use crate::namespace::edit::{Edit, LastBlock, Make, NewFile, Restore, Touch};
use crate::namespace::{Namespace, ROOT, ROOT_ID};

const TOP: u64 = ROOT_ID + 1;
const FILES: u64 = 5000;

/// `/d` has files of 10 bytes, and the first of them is open.
fn large_namespace() -> Namespace {
    let mut namespace = Namespace::default();
    let directories = [(ROOT_ID, 0), (TOP, ROOT_ID)].map(|(id, parent)| Make { id, parent, ..Make::default() });
    directories.into_iter().for_each(|make| drop(namespace.apply(&Edit::Make(Make { name: "d".into(), ..make }))));
    for id in TOP + 1..=TOP + FILES {
        let file = NewFile { replication: 3, block_size: 10, client: if id == TOP + 1 { WRITER } else { "" }.into() };
        let inode = Make { id, parent: TOP, name: id.to_string(), file: Some(file), ..Make::default() };
        let blocks = vec![LastBlock { id, length: 10, committed: true, ..LastBlock::default() }];
        namespace.apply(&Edit::Restore(Restore { inode, blocks, ..Restore::default() }.into())).unwrap();
    }
    namespace
}

#[test]
fn a_large_tree_is_gone_at_once_and_freed_in_slices() {
    let mut namespace = large_namespace();
    let totals = namespace.contents(ROOT).present;
    assert_eq!((totals.files.0, totals.directories.0, totals.length, totals.space), (5000, 2, 50_000, 150_000));
    let mut applied = namespace.apply(&Edit::Remove(Touch { id: TOP, time: 1 })).unwrap();
    assert!(applied.removed_blocks.len() < FILES as usize / 2 && applied.released_clients.len() == 1);
    assert!((TOP..=TOP + FILES).all(|id| namespace.tree.find_live(id).is_none()));
    assert_eq!(namespace.contents(ROOT).present.names(), 1);
    assert_eq!(namespace.image().filter(|edit| matches!(edit, Edit::Restore(_))).count(), 1);
    while namespace.tree.has_garbage() {
        assert_eq!(namespace.check_invariants(), Ok(()));
        namespace.free_garbage(&mut applied);
    }
    assert_eq!((applied.removed_blocks.len(), namespace.tree.count(), namespace.blocks.count()), (5000, 1, 0));
}

#[test]
fn a_replay_leaves_no_garbage() {
    let (mut namespace, mut edits) = (large_namespace(), Vec::new());
    Edit::Remove(Touch { id: TOP, time: 1 }).append_to(&mut edits);
    state::apply_edits(&mut namespace, &edits).unwrap();
    assert_eq!((namespace.tree.count(), namespace.blocks.count()), (1, 0));
}

#[test]
fn the_namenode_frees_a_large_tree_by_itself() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        let block = rig.write("/d/0", &nodes).await;
        for number in 0..300 {
            rig.mkdirs(&format!("/d/{}/a/b/c/d/e/f/g", number + 1), 0o755).await.unwrap();
        }
        assert!(rig.delete("/d", true).await.unwrap());
        rig.wait(1).await;
        assert_eq!(rig.inodes_and_blocks().await, (1, 0));
        assert_eq!(rig.deletions(&nodes[0]).await, [(block.id, block.generation)]);
    });
}

#[test]
fn a_checkpoint_that_omits_files_equals_one_that_loads_them() {
    let mut omitted = 0;
    for seed in 0..6 {
        Sim::run(seed, async |sim| {
            let (mut random, rig) = (fastrand::Rng::with_seed(seed), serve(&sim).await);
            let (nodes, mut taken, disk) = (rig.nodes(1).await, Vec::new(), sim.env().disk());
            for round in 0..50 {
                // No random call names it, so only what happens to its directories reaches it.
                drop(rig.touch(&format!("/{}/{}/{round}", random.char('a'..='c'), random.char('a'..='c'))).await);
                for _ in 0..4 {
                    random_call(&rig, &nodes, &mut random).await;
                }
                let (top, name) = (["/a", "/b"][random.usize(..2)], round.to_string());
                if random.bool() && rig.allow(top).await.is_ok() && rig.snap(top, &name).await.is_ok() {
                    taken.push((top, name));
                } else if !taken.is_empty() && random.bool() {
                    let (top, name) = taken.swap_remove(random.usize(..taken.len()));
                    rig.unsnap(top, &name).await;
                }
                let last = client(&rig).call(RollEdits {}).await.unwrap().id - 1;
                let folder = Directory::peek(disk.clone(), DIRECTORY.as_ref());
                let (whole, checkpoint) = (folder.merge(last).unwrap(), Checkpoint::merge(&folder, last).unwrap());
                checkpoint.write(&*disk, "/image".as_ref()).unwrap();
                let mut read = Replay::default();
                image::read(&*disk, "/image".into(), last, |batch| read.take_image(last, batch.body)).unwrap();
                for (streamed, loaded) in read.state.namespace.image().zip(whole.namespace.image()) {
                    assert_eq!(streamed, loaded, "seed {seed}, round {round}");
                }
                omitted += whole.namespace.tree.count() - checkpoint.state.namespace.tree.count();
                save(&rig).await;
            }
        });
    }
    assert!(omitted > 300, "{omitted}");
}
