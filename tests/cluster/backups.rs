//! `howdah backup` and `howdah restore`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use futures::TryStreamExt;
use futures::executor::block_on;
use howdah::fs::{CreateOptions, FileSystem};
use howdah::table::{Delete, FamilyDescriptor, NamespaceDescriptor, Put, Resource, Scan, TableDescriptor};
use howdah::{Auth, CallFault, Cluster, ClusterBuilder};
use serde_json::Value;

const BLOCK: usize = 4096;

fn builder() -> ClusterBuilder {
    Cluster::builder().setting("dfs.namenode.fs-limits.min-block-size", 0).setting("dfs.blocksize", BLOCK).faults(true)
}

fn command(cluster: &Cluster, words: &str, directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_howdah"));
    let write_conf = || block_on(cluster.write_client_conf(&cluster.data_dir().join("client"))).unwrap();
    // Some callers are inside `block_on`, which does not nest.
    let variables = std::thread::scope(|scope| scope.spawn(write_conf).join().unwrap());
    command.args(words.split(' ')).arg(directory).arg("--json").envs(variables.values);
    command
}

/// The last line of a command that succeeds.
#[track_caller]
fn run(cluster: &Cluster, words: &str, directory: &Path) -> Value {
    let done = command(cluster, words, directory).output().unwrap();
    assert!(done.status.success(), "{words}: {}", String::from_utf8_lossy(&done.stderr));
    serde_json::from_str(str::from_utf8(&done.stdout).unwrap().lines().last().unwrap()).unwrap()
}

#[track_caller]
fn fails(cluster: &Cluster, words: &str, directory: &Path, status: i32, cause: &str) {
    let done = command(cluster, words, directory).output().unwrap();
    let complaint = String::from_utf8_lossy(&done.stderr);
    assert!(done.status.code() == Some(status) && complaint.contains(cause), "{words}: {}: {complaint}", done.status);
}

fn bytes(length: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn block_files(directory: &Path) -> Vec<PathBuf> {
    let below = |path: PathBuf| fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
    below(directory.join("blocks")).flat_map(below).flat_map(below).collect()
}

/// All that a restore has to bring back of a tree.
async fn describe_files(fs: &FileSystem, top: &str) -> Vec<String> {
    let (mut facts, mut ahead) = (Vec::new(), vec![fs.status(top).await.unwrap()]);
    while let Some(status) = ahead.pop() {
        let (path, summary) = (&status.path, fs.content_summary(&status.path).await.unwrap());
        let contents = if status.is_dir { 0 } else { crc_fast::crc32_iscsi(&fs.read(path).await.unwrap()) };
        let (acl, xattrs) = (fs.acl(path).await.unwrap(), fs.xattrs(path).await.unwrap());
        let attributes =
            (&status.owner, &status.group, status.permission, status.modified, status.replication, status.block_size);
        facts.push(format!("{} {attributes:?} {acl:?} {xattrs:?} {summary:?} {contents}", &path[top.len()..]));
        if status.is_dir {
            ahead.extend(fs.list(path).await.unwrap());
        }
    }
    facts
}

async fn describe_table(cluster: &Cluster, name: &str) -> String {
    let (tables, resource) = (cluster.tables().unwrap(), Resource::Table(name.into()));
    let (admin, scanner) =
        (tables.admin(), tables.table(name).unwrap().scan(Scan::new().raw().versions(9)).await.unwrap());
    let splits = Vec::from_iter(admin.regions(name).await.unwrap().iter().map(|region| region.start_key().to_vec()));
    let (rows, grants) = (scanner.try_collect::<Vec<_>>().await.unwrap(), admin.permissions(&resource).await.unwrap());
    format!("{:?} {splits:?} {grants:?} {rows:?}", admin.describe(name).await.unwrap())
}

async fn fill(cluster: &Cluster) {
    let (fs, tables) = (cluster.fs(), cluster.tables().unwrap());
    for (number, length) in [0, 1, BLOCK, 3 * BLOCK + 5].into_iter().enumerate() {
        fs.write(&format!("/d/sub {number}/ünï"), bytes(length, number as u64)).await.unwrap();
    }
    fs.create_with("/d/wide", CreateOptions::new().replication(2).block_size(1 << 20))
        .await
        .unwrap()
        .close()
        .await
        .unwrap();
    fs.set_owner("/d/wide", Some("ada"), Some("staff")).await.unwrap();
    fs.set_acl("/d/wide", "user::rw-,group::r--,mask::rwx,other::---").await.unwrap();
    fs.modify_acl("/d", "user:bob:rwx,mask::r-x,default:group:ops:r-x").await.unwrap();
    fs.set_permission("/d/sub 1", 0o1770).await.unwrap();
    for name in ["user.a", "trusted.b"] {
        fs.set_xattr("/d/sub 2", name, name).await.unwrap();
    }
    fs.set_times("/d/sub 3", Some(UNIX_EPOCH + Duration::from_millis(1234)), None).await.unwrap();
    fs.set_name_quota("/d/sub 3", Some(2)).await.unwrap();
    fs.set_space_quota("/d", Some(1 << 30)).await.unwrap();
    fs.allow_snapshots("/d").await.unwrap();

    let (admin, family) = (tables.admin(), FamilyDescriptor::new("f").with_option("VERSIONS", "3"));
    admin.create_namespace(&NamespaceDescriptor::new("shop").with_option("team", "sales")).await.unwrap();
    admin.create_split_table(&TableDescriptor::new("shop:t").with_family(family), ["m"]).await.unwrap();
    let table = tables.table("shop:t").unwrap();
    table
        .put_all((1..4).flat_map(|time| ["a", "x"].map(|row| Put::new(row).version("f", "q", time, row))))
        .await
        .unwrap();
    admin.flush("shop:t").await.unwrap();
    table.delete(Delete::new("x")).await.unwrap();
    admin.create_table(&TableDescriptor::new("off").with_family("f")).await.unwrap();
    admin.disable_table("off").await.unwrap();
}

#[test]
fn a_restore_gives_a_cluster_of_another_size_the_same_files_tables_and_grants() {
    let (directory, start) =
        (tempfile::tempdir().unwrap(), |it: ClusterBuilder| it.auth(Auth::Token).start_blocking().unwrap());
    let (directory, old, new) = (directory.path(), start(builder()), start(builder().datanodes(2).regionservers(2)));
    block_on(async {
        fill(&old).await;
        let (old_admin, new_admin) = (old.tables().unwrap().admin(), new.tables().unwrap().admin());
        old_admin.grant("ada", "R", &Resource::Family { table: "shop:t".into(), family: "f".into() }).await.unwrap();
        old_admin.grant("@ops", "C", &Resource::Namespace("shop".into())).await.unwrap();
        let mut log = old.fs().create("/open").await.unwrap();
        for line in ["told to the NameNode, ", "and only flushed"] {
            log.write_bytes(line.into()).await.unwrap();
            log.hflush().await.unwrap();
        }
        assert_eq!(run(&old, "backup", directory)["tables"], 2);
        assert!(old_admin.list_snapshots().await.unwrap().is_empty() && !old.fs().exists("/.snapshot").await.unwrap());

        run(&new, "restore", directory);
        assert_eq!(describe_files(&new.fs(), "/d").await, describe_files(&old.fs(), "/d").await);
        assert_eq!(new.fs().read("/open").await.unwrap(), "told to the NameNode, and only flushed");
        assert_eq!(
            (new.fs().xattrs("/").await.unwrap(), new.fs().snapshottable_directories().await.unwrap()),
            (vec![], vec!["/d".into()])
        );
        assert_eq!(describe_table(&new, "shop:t").await, describe_table(&old, "shop:t").await);
        assert_eq!(
            new_admin.describe_namespace("shop").await.unwrap(),
            old_admin.describe_namespace("shop").await.unwrap()
        );
        assert_eq!(new_admin.permissions(&Resource::Namespace("shop".into())).await.unwrap()[0].user, "@ops");
        assert!(!new_admin.is_enabled("off").await.unwrap() && new_admin.list_snapshots().await.unwrap().is_empty());

        fails(&new, "restore", directory, 1, "the cluster is not empty");
        fails(&new, "backup", directory, 1, "choose another directory");
        let foreign = tempfile::tempdir().unwrap();
        fs::create_dir(foreign.path().join("backups")).unwrap();
        fails(&new, "backup", foreign.path(), 1, "is no directory of Howdah's backups");
        fails(&old, "restore --path /d", directory, 1, "/d exists");
        fails(&old, "restore --table shop:t", directory, 1, "shop:t exists");
        run(&old, "restore --path /d --to /again", directory);
        assert_eq!(describe_files(&old.fs(), "/again").await, describe_files(&new.fs(), "/d").await);
        let wide = describe_files(&old.fs(), "/d/wide").await;
        old.fs().delete("/d/wide").await.unwrap();
        run(&old, "restore --path /d/wide", directory);
        assert_eq!(describe_files(&old.fs(), "/d/wide").await, wide);
        run(&old, "restore --table shop:t --to again", directory);
        let rows = |table: String| table.rsplit_once("] [").unwrap().1.to_owned();
        assert_eq!(rows(describe_table(&old, "again").await), rows(describe_table(&old, "shop:t").await));
    });
}

#[test]
fn a_later_backup_moves_only_new_blocks_and_damage_is_named() {
    let (directory, cluster) = (tempfile::tempdir().unwrap(), builder().regionservers(0).start_blocking().unwrap());
    let (directory, fs) = (directory.path(), cluster.fs());
    block_on(async {
        fs.write("/big", bytes(10 * BLOCK, 1)).await.unwrap();
        fs.write("/small", "soon gone").await.unwrap();
        assert_eq!(run(&cluster, "backup --no-tables", directory)["moved_bytes"], 10 * BLOCK + 9);
        fs.rename("/big", "/moved").await.unwrap();
        fs.delete("/small").await.unwrap();
        let mut file = fs.append("/moved").await.unwrap();
        file.write_bytes("more".into()).await.unwrap();
        file.close().await.unwrap();
        assert_eq!(run(&cluster, "backup --no-tables", directory)["moved_bytes"], 4);
        run(&cluster, "restore --at 1 --path /small --to /back", directory);
        assert_eq!(fs.read("/back").await.unwrap(), "soon gone");
        fs.delete("/back").await.unwrap();
        assert_eq!(run(&cluster, "backup --no-tables --keep 2", directory)["freed_bytes"], 9 + 4);
        assert_eq!(run(&cluster, "backup --verify", directory)["id"], 3);

        let block = block_files(directory).remove(0);
        let mut stored = fs::read(&block).unwrap();
        stored[1] ^= 1;
        fs::write(&block, stored).unwrap();
        fails(&cluster, "restore --path /moved --to /back", directory, 3, "the file /moved is damaged");
        assert_eq!(fs.list("/").await.unwrap().len(), 1);
        fails(&cluster, "backup --verify", directory, 3, block.to_str().unwrap());
        assert_ne!(run(&cluster, "backup --no-tables", directory)["moved_bytes"], 0);
        run(&cluster, "backup --verify", directory);

        let catalog = fs::OpenOptions::new().write(true).open(directory.join("backups/4")).unwrap();
        catalog.set_len(catalog.metadata().unwrap().len() - 1).unwrap();
        fails(&cluster, "restore --path /moved --to /back", directory, 1, "backups/4");
        fails(&cluster, "backup --no-tables --keep 2", directory, 1, "no backup is deleted");
    });
}

#[test]
fn a_cluster_that_was_set_back_does_not_pass_its_new_blocks_off_as_those_of_the_last_backup() {
    let (directory, base) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    block_on(builder().regionservers(0).data_dir(base.path()).start_blocking().unwrap().stop()).unwrap();
    for contents in ["one", "two"] {
        let cluster = builder().regionservers(0).copy_of(base.path()).start_blocking().unwrap();
        block_on(cluster.fs().write("/f", contents)).unwrap();
        run(&cluster, "backup --no-tables", directory.path());
        run(&cluster, "restore --path /f --to /g", directory.path());
        assert_eq!(block_on(cluster.fs().read("/g")).unwrap(), contents);
    }
}

#[test]
fn a_backup_under_load_and_its_restore_go_on_after_a_kill_and_hold_a_gapless_prefix() {
    let (directory, old, new) = (tempfile::tempdir().unwrap(), builder().regionservers(2), builder());
    let (directory, old, new) = (directory.path(), old.start_blocking().unwrap(), new.start_blocking().unwrap());
    let (tables, is_done) = (old.tables().unwrap(), AtomicBool::new(false));
    let key = |number: usize| format!("{}{number:06}", ['a', 'z'][number % 2]);
    block_on(async {
        tables.admin().create_split_table(&TableDescriptor::new("t").with_family("f"), ["n"]).await.unwrap();
        for number in 0..40 {
            old.fs().write(&format!("/d/{number}"), bytes(100, number)).await.unwrap();
        }
    });
    // Each file then takes long enough for the kill to come between two.
    let kill_when = |cluster: &Cluster, words: &str, method: &str, is_midway: &dyn Fn() -> bool| {
        block_on(cluster.inject(CallFault::delay(method, Duration::from_millis(300)).count(48))).unwrap();
        let mut child = command(cluster, words, directory).stdout(Stdio::null()).spawn().unwrap();
        while !is_midway() {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(5));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    };
    let made = std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                block_on(tables.table("t").unwrap().put(Put::new(key(number)).column("f", "q", ""))).unwrap();
            }
        });
        let backing_up = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            kill_when(&old, "backup", "getBlockLocations", &|| !block_files(directory).is_empty());
            run(&old, "backup", directory)
        }));
        is_done.store(true, Ordering::Relaxed);
        backing_up.unwrap()
    });
    assert!(made["id"] == 1 && made["moved_bytes"].as_u64() < made["bytes"].as_u64(), "{made}");

    kill_when(&new, "restore", "rename2", &|| block_on(new.fs().exists("/d/0")).unwrap());
    run(&new, "restore", directory);
    block_on(async {
        assert_eq!(describe_files(&new.fs(), "/d").await, describe_files(&old.fs(), "/d").await);
        let scanner = new.tables().unwrap().table("t").unwrap().scan(Scan::new()).await.unwrap();
        let rows: Vec<_> = scanner.map_ok(|row| row.key().escape_ascii().to_string()).try_collect().await.unwrap();
        let mut expected = Vec::from_iter((0..rows.len().max(1)).map(key));
        expected.sort();
        assert_eq!(rows, expected);
    });
}
