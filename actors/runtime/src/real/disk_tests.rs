//! What the real disk shows to, and shares with, other programs.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{FlockOperation, fcntl_lock};

use super::disk::RealDisk;
use super::share_lock;
use crate::{Disk, LOCK_FILE, Open};

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

#[test]
fn the_lock_and_the_kind_that_java_takes_exclude_each_other_in_both_orders() {
    let dir = tempfile::tempdir().unwrap();
    let (dir, java) = (dir.path(), fs::File::create(dir.path().join(LOCK_FILE)).unwrap());
    let ours = RealDisk.lock(dir).unwrap();
    // A failed try closes a descriptor of the file, which would end a lock that belonged to the process.
    assert_eq!(RealDisk.lock(dir).err().unwrap().kind(), ErrorKind::WouldBlock);
    assert_eq!(fcntl_lock(&java, FlockOperation::NonBlockingLockExclusive), Err(rustix::io::Errno::AGAIN));
    drop(ours);

    for take in [|dir| RealDisk.lock(dir), share_lock] {
        fcntl_lock(&java, FlockOperation::NonBlockingLockExclusive).unwrap();
        assert_eq!(take(dir).err().unwrap().kind(), ErrorKind::WouldBlock);
    }
    fcntl_lock(&java, FlockOperation::Unlock).unwrap();
    let _readers = [share_lock(dir).unwrap(), share_lock(dir).unwrap()];
    assert_eq!(RealDisk.lock(dir).err().unwrap().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_directory_is_tightened_only_if_all_in_it_is_ours_and_no_link_is_followed() {
    let outer = tempfile::tempdir().unwrap();
    let at = |name: &str| outer.path().join(name);
    fs::create_dir_all(at("data/current")).unwrap();
    for file in ["data/current/block", "data/notes", "elsewhere"] {
        fs::write(at(file), "x").unwrap();
    }
    std::os::unix::fs::symlink(at("elsewhere"), at("data/current/link")).unwrap();
    let all = ["", "data", "data/current", "data/current/block", "data/notes", "elsewhere"].map(at);
    all.iter().for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap());

    RealDisk.make_private(&at("data"), &|name| name == "current");
    assert_eq!(all.each_ref().map(mode), [0o755, 0o755, 0o700, 0o700, 0o755, 0o755]);
    fs::remove_file(at("data/notes")).unwrap();
    RealDisk.make_private(&at("data"), &|name| name == "current");
    assert_eq!([at(""), at("data")].map(mode), [0o755, 0o700]);
}

#[test]
fn no_write_goes_through_a_hard_link() {
    let dir = tempfile::tempdir().unwrap();
    for (open, expected) in [(Open::Write, "new and old"), (Open::Create, "new")] {
        let [previous, current] = ["previous", "current"].map(|name| dir.path().join(format!("{name}-{open:?}")));
        fs::write(&previous, "old and old").unwrap();
        fs::hard_link(&previous, &current).unwrap();
        RealDisk.open(&current, open).unwrap().write_all_at(b"new", 0).unwrap();
        assert_eq!(fs::read_to_string(&previous).unwrap(), "old and old");
        assert_eq!((&*fs::read_to_string(&current).unwrap(), mode(&current)), (expected, 0o600));
    }
    assert_eq!(RealDisk.list(dir.path()).unwrap().len(), 4);
}
