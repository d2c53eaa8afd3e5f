//! Each archive in `fixtures` is a data directory that some version left when it was killed. Every later one opens it.
//!
//! An archive is never changed. When a stored format changes, add another:
//! `cargo test --test cluster upgrades -- --ignored --nocapture` writes one, and says where.

use std::path::Path;
use std::process::Command;

use futures::TryStreamExt;
use futures::executor::block_on;
use howdah::fs::{CreateOptions, OutputStream};
use howdah::table::{Delete, FamilyDescriptor, Get, Increment, NamespaceDescriptor, Put, Scan, TableDescriptor};
use howdah::{Bytes, Cluster, Role};
use howdah_protocol::hdfs::SaveNamespace;
use howdah_runtime::Disk;
use howdah_runtime::sim::Sim;

const TABLE: &str = "herd:animals";
const ACL: &str = "user::rwx,user:ada:r-x,group::r--,mask::r-x,other::---";

fn contents(length: usize) -> Bytes {
    (0..length).map(|at| (at % 251) as u8).collect()
}

fn key(row: u32) -> String {
    format!("row{row:02}")
}

async fn start(data: &Path) -> Cluster {
    let builder = Cluster::builder().data_dir(data).setting("dfs.namenode.fs-limits.min-block-size", 0);
    builder.start().await.unwrap()
}

async fn fill(cluster: &Cluster) -> OutputStream {
    let (fs, small_blocks) = (cluster.fs(), CreateOptions::new().block_size(1024));
    let mut closed = fs.create_with("/kept/closed", small_blocks.clone()).await.unwrap();
    closed.write_bytes(contents(2500)).await.unwrap();
    closed.close().await.unwrap();
    fs.set_acl("/kept", ACL).await.unwrap();
    fs.set_xattr("/kept/closed", "user.colour", "grey").await.unwrap();
    fs.set_name_quota("/kept", Some(50)).await.unwrap();
    fs.write("/draft", contents(10)).await.unwrap();
    fs.client().call(SaveNamespace::default()).await.unwrap();
    fs.rename("/draft", "/kept/renamed").await.unwrap();
    let mut open = fs.create_with("/kept/open", small_blocks).await.unwrap();
    open.write_bytes(contents(1300)).await.unwrap();
    open.hflush().await.unwrap();

    let (tables, admin) = (cluster.tables().unwrap(), cluster.tables().unwrap().admin());
    admin.create_namespace(&NamespaceDescriptor::new("herd")).await.unwrap();
    let packed = FamilyDescriptor::new("packed").with_option("COMPRESSION", "ZSTD").with_option("VERSIONS", "3");
    // Without compactions the halves of a split go on reading their parent's files.
    let descriptor = TableDescriptor::new(TABLE).with_option("COMPACTION_ENABLED", "false");
    admin.create_table(&descriptor.with_family("plain").with_family(packed)).await.unwrap();
    admin.create_table(&TableDescriptor::new("disabled").with_family("f")).await.unwrap();
    admin.disable_table("disabled").await.unwrap();
    let table = tables.table(TABLE).unwrap();
    let put =
        |row, at: i64| Put::new(key(row)).version("plain", "q", at, key(row)).version("packed", "q", at, [at as u8]);
    table.put_all((0..20).map(|row| put(row, 1))).await.unwrap();
    admin.flush(TABLE).await.unwrap();
    admin.split_region_at(&admin.regions(TABLE).await.unwrap()[0], key(10)).await.unwrap();

    // These are in the log alone.
    table.put_all((5..25).map(|row| put(row, 2))).await.unwrap();
    table.delete(Delete::new(key(0))).await.unwrap();
    table.increment(Increment::new("count").column("plain", "n", 42)).await.unwrap();
    open
}

async fn check(cluster: &Cluster) {
    let fs = cluster.fs();
    for (name, length) in [("closed", 2500), ("renamed", 10), ("open", 1300)] {
        assert!(fs.read(&format!("/kept/{name}")).await.unwrap() == contents(length), "{name}");
    }
    assert!(!fs.exists("/draft").await.unwrap());
    assert!(fs.acl("/kept").await.unwrap().iter().any(|entry| entry.to_string() == "user:ada:r-x"));
    assert_eq!(fs.xattr("/kept/closed", "user.colour").await.unwrap().unwrap(), "grey");
    assert_eq!(fs.content_summary("/kept").await.unwrap().name_quota, Some(50));

    let tables = cluster.tables().unwrap();
    let (admin, table) = (tables.admin(), tables.table(TABLE).unwrap());
    assert_eq!((admin.regions(TABLE).await.unwrap().len(), admin.is_enabled("disabled").await.unwrap()), (2, false));
    assert_eq!(table.get(Get::new("count")).await.unwrap().unwrap().counter("plain", "n"), Some(42));
    let rows: Vec<_> = table.scan(Scan::new().prefix("row").versions(3)).await.unwrap().try_collect().await.unwrap();
    assert_eq!(rows.len(), 24);
    for (found, row) in rows.iter().zip(1..) {
        let packed = found.cells().iter().filter(|cell| cell.family() == b"packed");
        let expected = [(row >= 5).then_some(2), (row < 20).then_some(1)].into_iter().flatten();
        assert!(packed.map(|cell| cell.value()[0]).eq(expected), "{found:?}");
        assert_eq!((found.key(), found.value("plain", "q")), (key(row).as_bytes(), Some(key(row).as_bytes())));
    }
}

fn tar(arguments: &[&str], archive: &Path, directory: &Path) {
    let status = Command::new("tar").arg("-f").arg(archive).arg("-C").arg(directory).args(arguments).status();
    assert!(status.unwrap().success());
}

#[test]
fn what_each_version_stored_opens_whole_takes_writes_and_opens_again() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cluster/fixtures");
    let archives: Vec<_> = fixtures.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let data = tempfile::tempdir().unwrap();
        tar(&["-xz"], &archive, data.path());
        block_on(async {
            let cluster = start(data.path()).await;
            assert!(!cluster.fs().is_file_closed("/kept/open").await.unwrap());
            check(&cluster).await;
            cluster.fs().recover("/kept/open").await.unwrap();
            cluster.fs().client().call(SaveNamespace::default()).await.unwrap();
            let table = cluster.tables().unwrap().table(TABLE).unwrap();
            table.put(Put::new("new").column("plain", "q", "v")).await.unwrap();
            cluster.stop().await.unwrap();
            check(&start(data.path()).await).await;
        });
    }
}

fn released_directory() -> tempfile::TempDir {
    let data = tempfile::tempdir().unwrap();
    tar(&["-xz"], &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cluster/fixtures/07f52c6.tar.gz"), data.path());
    data
}

#[test]
fn a_released_directory_grows_into_three_namenodes() {
    let data = released_directory();
    block_on(async {
        let cluster = Cluster::builder().data_dir(data.path()).namenodes(3).start().await.unwrap();
        cluster.role(Role::NameNode).kill().await.unwrap();
        check(&cluster).await;
    });
}

fn copy_to(disk: &dyn Disk, from: &Path, to: &Path) {
    disk.create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_to(disk, &entry.path(), &to.join(entry.file_name())),
            false => disk.write_atomically(&to.join(entry.file_name()), &std::fs::read(entry.path()).unwrap()).unwrap(),
        }
    }
}

#[test]
fn a_released_directory_outlives_a_power_loss_at_any_step_of_its_namenodes_first_start() {
    let original = released_directory();
    let has_started_within = |steps| {
        Sim::run(steps, async |sim| {
            copy_to(&*sim.env().disk(), original.path(), "/data".as_ref());
            let first = sim.env().role("first");
            sim.stop_disk_after(Some(steps));
            let started = Cluster::builder().alone(Role::NameNode).data_dir("/data/namenode").start_on(&first).await;
            first.kill().await;
            sim.power_loss("/data");
            sim.stop_disk_after(None);
            check(&Cluster::builder().data_dir("/data").start_on(&sim.env().role("second")).await.unwrap()).await;
            started.is_ok()
        })
    };
    assert!((0..).find(|steps| has_started_within(*steps)).unwrap() > 5);
}

#[test]
#[ignore = "writes a new fixture"]
fn write_a_fixture() {
    let data = tempfile::tempdir().unwrap();
    block_on(async {
        let builder = Cluster::builder().data_dir(data.path()).setting("dfs.namenode.fs-limits.min-block-size", 0);
        let cluster = builder.namenodes(3).start().await.unwrap();
        let open_file = fill(&cluster).await;
        check(&cluster).await;
        drop((cluster, open_file));
    });
    let archive = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixture.tar.gz");
    tar(&["-cz", "--owner=0", "--group=0", "--numeric-owner", "."], &archive, data.path());
    println!("{}", archive.display());
}
