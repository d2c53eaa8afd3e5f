//! Who can read a real data directory, and what becomes of the files that an Apache DataNode leaves in one.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use futures::executor::block_on;
use howdah::Cluster;
use rustix::process::Signal;

use crate::up::Up;

fn tree(top: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(top).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
    children.chain([top.into()]).collect()
}

fn open_to_others(top: &Path) -> Vec<PathBuf> {
    // A running cluster removes some files.
    tree(top).into_iter().filter(|path| fs::metadata(path).is_ok_and(|it| it.mode() & 0o077 != 0)).collect()
}

fn named(top: &Path, prefix: &str) -> Vec<PathBuf> {
    tree(top).into_iter().filter(|path| path.file_name().unwrap().to_string_lossy().starts_with(prefix)).collect()
}

#[test]
fn data_is_private_when_it_is_new_older_or_copied_and_its_parent_is_left_alone() {
    let home = tempfile::tempdir().unwrap();
    let (home, data) = (home.path(), &home.path().join("data"));
    let run = || assert_eq!(Up::spawn(home, &["up", "--data", "data"]).greeted().end(Signal::TERM).0, Some(0));
    run();
    assert!(!named(data, "blk_").is_empty());
    assert_eq!(open_to_others(data), [""; 0].map(PathBuf::from));

    tree(home).iter().for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap());
    let copy = Up::spawn(home, &["up", "--from", "data"]).greeted();
    assert_eq!(open_to_others(&named(home, "howdah-")[0]), [""; 0].map(PathBuf::from));
    assert_eq!(open_to_others(data), tree(data));
    copy.end(Signal::TERM);

    run();
    assert_eq!(open_to_others(home), [home]);
}

#[test]
fn apaches_replica_cache_is_removed_and_the_hard_links_of_its_upgrade_keep_their_bytes() {
    let home = tempfile::tempdir().unwrap();
    let data = &home.path().join("data");
    let start = || Cluster::builder().data_dir(data).regionservers(0).start();
    block_on(async {
        let cluster = start().await.unwrap();
        for path in ["/longer", "/shorter"] {
            cluster.fs().write(path, "as it was").await.unwrap();
        }
        cluster.stop().await.unwrap();
        let cache = named(data, "rbw")[0].with_file_name("replicas");
        fs::write(&cache, "what Apache last held").unwrap();
        let link = |file: PathBuf| {
            let previous = home.path().join(file.file_name().unwrap());
            fs::hard_link(&file, &previous).unwrap();
            (previous, fs::read(file).unwrap())
        };
        let previous: Vec<_> = named(data, "blk_").into_iter().map(link).collect();
        assert_eq!(previous.len(), 4);

        let cluster = start().await.unwrap();
        assert!(!cache.exists());
        let mut longer = cluster.fs().append("/longer").await.unwrap();
        longer.write_bytes(", and more".into()).await.unwrap();
        longer.close().await.unwrap();
        cluster.fs().truncate("/shorter", 2).await.unwrap();
        assert_eq!(cluster.fs().read("/longer").await.unwrap(), "as it was, and more");
        assert_eq!(cluster.fs().read("/shorter").await.unwrap(), "as");
        previous.iter().for_each(|(path, bytes)| assert_eq!(fs::read(path).unwrap(), *bytes));
    });
}
