//! The file system client's basic tests. With `HOWDAH_TEST_HDFS=hdfs://HOST:PORT` they run against that cluster, as
//! its superuser, instead of one of their own: the slow interop tier points them at Apache's servers.

use std::io::SeekFrom;
use std::time::{Duration, UNIX_EPOCH};

use futures::executor::block_on;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use howdah::Cluster;
use howdah::fs::{CreateOptions, ErrorKind, FileSystem};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

pub const MIB: usize = 1 << 20;

/// Bytes that follow from their offsets.
pub fn contents(length: usize) -> Vec<u8> {
    (0..length as u64).map(|offset| (offset.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8).collect()
}

pub fn small_blocks() -> CreateOptions {
    CreateOptions::new().block_size(MIB as u64)
}

/// A test's own directory.
struct Site {
    url: String,
    directory: String,
}

impl Site {
    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.directory)
    }
}

/// Runs a test on an executor with no timers and no sockets, as the client brings its own.
fn with_file_system(name: &str, test: impl AsyncFnOnce(FileSystem, &Site)) {
    let mut own = None;
    let url = std::env::var("HOWDAH_TEST_HDFS").unwrap_or_else(|_| {
        let cluster = Cluster::builder().datanodes(3).regionservers(0).start_blocking().unwrap();
        own.insert(cluster).endpoints().hdfs.clone()
    });
    let site = Site { url, directory: format!("/client-tests/{name}") };
    block_on(async {
        let fs = FileSystem::connect(&site.url).await.unwrap();
        fs.delete_recursive(&site.directory).await.unwrap();
        fs.mkdirs(&site.directory).await.unwrap();
        test(fs, &site).await;
    });
}

fn kind<T: std::fmt::Debug>(outcome: Result<T, howdah::fs::Error>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

#[test]
fn appends_and_truncates_that_end_at_and_around_each_kind_of_edge_read_back_whole() {
    with_file_system("reshaping", async |fs, site| {
        let (path, bytes) = (site.path("file"), contents(2 * MIB + 9));
        assert_eq!(kind(fs.append(&path).await), ErrorKind::NotFound);
        fs.create_with(&path, small_blocks()).await.unwrap().close().await.unwrap();
        for end in [5, 5, 300, 512, 2000, MIB, MIB, MIB + 1, 2 * MIB + 9] {
            let mut file = fs.append(&path).await.unwrap();
            let new = &bytes[file.position() as usize..end];
            let (first, rest) = new.split_at(new.len().min(3));
            file.write_all(first).await.unwrap();
            file.hflush().await.unwrap();
            file.write_all(rest).await.unwrap();
            assert_eq!(kind(fs.append(&path).await), ErrorKind::Busy);
            file.close().await.unwrap();
            assert!(fs.read(&path).await.unwrap() == bytes[..end], "appended up to {end}");
        }
        assert_eq!(kind(fs.truncate(&path, 3 * MIB as u64).await), ErrorKind::InvalidInput);
        for end in [2 * MIB, MIB + 700, 0] {
            fs.truncate(&path, end as u64).await.unwrap();
            assert!(fs.read(&path).await.unwrap() == bytes[..end], "truncated to {end}");
        }
    });
}

#[test]
fn files_that_end_at_and_around_each_kind_of_edge_read_back_whole() {
    with_file_system("edges", async |fs, site| {
        for length in [0, 1, 511, 512, 513, 256 << 10, MIB - 1, MIB, MIB + 1, 5 * MIB + 12_345] {
            let (path, bytes) = (site.path(&length.to_string()), contents(length));
            let mut file = fs.create_with(&path, small_blocks()).await.unwrap();
            let (copied, moved) = bytes.split_at(length / 3);
            file.write_all(copied).await.unwrap();
            file.write_bytes(moved.to_vec().into()).await.unwrap();
            file.close().await.unwrap();

            assert_eq!(fs.status(&path).await.unwrap().length, length as u64);
            let mut streamed = Vec::new();
            fs.open(&path).await.unwrap().read_to_end(&mut streamed).await.unwrap();
            assert!(streamed == bytes && fs.read(&path).await.unwrap() == bytes, "a file of {length} bytes");
        }
    });
}

#[test]
fn seeks_and_concurrent_positioned_reads_give_the_bytes_at_their_offsets() {
    with_file_system("positions", async |fs, site| {
        let (path, bytes) = (site.path("file"), contents(2 * MIB + 700));
        let mut file = fs.create_with(&path, small_blocks()).await.unwrap();
        file.write_all(&bytes).await.unwrap();
        file.shutdown().await.unwrap();
        let mut file = fs.open(&path).await.unwrap();

        let offsets: Vec<_> = (0..bytes.len()).step_by(61_001).collect();
        let pieces = try_join_all(offsets.iter().map(|&offset| file.read_at(offset as u64, 65_536))).await.unwrap();
        for (&offset, piece) in offsets.iter().zip(pieces) {
            assert!(piece == bytes[offset..bytes.len().min(offset + 65_536)], "at {offset}");
        }
        assert!(file.read_at(u64::MAX, 10).await.unwrap().is_empty());

        let seeks = [
            (SeekFrom::Start(1000), 1000),
            (SeekFrom::Current(100_000), 101_100),
            (SeekFrom::Current(-150), 101_050),
            (SeekFrom::End(-100), bytes.len() - 100),
            (SeekFrom::Start(MIB as u64 - 50), MIB - 50),
        ];
        for (to, offset) in seeks {
            let mut piece = [0; 100];
            assert_eq!(file.seek(to).await.unwrap(), offset as u64);
            file.read_exact(&mut piece).await.unwrap();
            assert_eq!(piece, bytes[offset..offset + 100]);
        }
        file.seek(SeekFrom::End(5)).await.unwrap();
        assert_eq!(file.read(&mut [0; 8]).await.unwrap(), 0);
        assert_eq!(file.seek(SeekFrom::Current(i64::MIN)).await.unwrap_err().kind(), std::io::ErrorKind::InvalidInput);
    });
}

#[test]
fn what_is_flushed_can_be_read_while_the_file_is_open() {
    with_file_system("flushes", async |fs, site| {
        let (path, bytes) = (site.path("log"), contents(MIB + 5000));
        let mut log = fs.create_with(&path, small_blocks()).await.unwrap();
        for end in [0, 100, 300, 1024, MIB, MIB + 1] {
            log.write_all(&bytes[log.position() as usize..end]).await.unwrap();
            log.hflush().await.unwrap();
            assert!(fs.read(&path).await.unwrap() == bytes[..end], "flushed to {end}");
            log.hsync().await.unwrap();
        }

        let mut syncs = Vec::new();
        for record in bytes[MIB + 1..].chunks(37) {
            log.write_all(record).await.unwrap();
            syncs.push(log.hsync());
        }
        try_join_all(syncs).await.unwrap();
        assert!(fs.read(&path).await.unwrap() == bytes);

        log.publish_length().await.unwrap();
        assert_eq!(fs.status(&path).await.unwrap().length, bytes.len() as u64);
        assert!(!fs.is_file_closed(&path).await.unwrap());
        log.close().await.unwrap();
        assert!(fs.is_file_closed(&path).await.unwrap());
    });
}

#[test]
fn recovery_keeps_what_was_flushed_and_shuts_the_writer_out() {
    with_file_system("recovery", async |fs, site| {
        let (path, other) = (site.path("log"), FileSystem::connect(&site.url).await.unwrap());
        let mut log = fs.create(&path).await.unwrap();
        log.write_all(b"kept").await.unwrap();
        log.hflush().await.unwrap();
        assert_eq!(kind(other.create(&path).await), ErrorKind::Busy);

        other.recover(&path).await.unwrap();

        let too_late = async {
            log.write_bytes("lost".into()).await?;
            log.hflush().await
        };
        assert_eq!(kind(too_late.await), ErrorKind::Broken);
        assert_eq!(kind(log.close().await), ErrorKind::Broken);
        assert_eq!(other.read(&path).await.unwrap(), "kept");
        assert!(other.recover_lease(&path).await.unwrap());
    });
}

#[test]
fn a_file_can_be_renamed_while_it_is_written_and_its_stream_outlives_the_client() {
    with_file_system("moved", async |fs, site| {
        let mut file = fs.create(&site.path("before")).await.unwrap();
        fs.rename(&site.path("before"), &site.path("after")).await.unwrap();
        drop(fs);
        file.write_all(b"followed").await.unwrap();
        file.close().await.unwrap();
        let fs = FileSystem::connect(&site.url).await.unwrap();
        assert_eq!(fs.read(&site.path("after")).await.unwrap(), "followed");
    });
}

#[test]
fn creating_renaming_and_deleting_replace_nothing_unless_asked() {
    with_file_system("names", async |fs, site| {
        let [a, b, missing, deep] = ["a", "tree/b", "missing", "missing/deep"].map(|name| site.path(name));
        fs.write(&a, "first").await.unwrap();
        fs.write(&a, "a").await.unwrap();
        fs.write(&b, "b").await.unwrap();

        assert_eq!(kind(fs.create(&a).await), ErrorKind::AlreadyExists);
        assert_eq!(kind(fs.mkdirs(&a).await), ErrorKind::AlreadyExists);
        assert_eq!(kind(fs.rename(&a, &b).await), ErrorKind::AlreadyExists);
        assert_eq!(kind(fs.create_with(&deep, CreateOptions::new().create_parents(false)).await), ErrorKind::NotFound);
        assert_eq!(kind(fs.mkdir(&deep).await), ErrorKind::NotFound);
        assert_eq!(kind(fs.rename(&a, &deep).await), ErrorKind::NotFound);
        assert_eq!(kind(fs.open(&missing).await), ErrorKind::NotFound);
        assert_eq!(kind(fs.status(&missing).await), ErrorKind::NotFound);
        assert_eq!(kind(fs.list(&missing).await), ErrorKind::NotFound);
        assert_eq!(kind(fs.set_replication(&missing, 1).await), ErrorKind::NotFound);
        assert_eq!(kind(fs.create(&site.path("a/below")).await), ErrorKind::InvalidInput);
        assert_eq!(kind(fs.create("relative").await), ErrorKind::InvalidInput);
        assert_eq!(
            kind(fs.create_with(&missing, CreateOptions::new().block_size(1_048_577)).await),
            ErrorKind::InvalidInput
        );
        assert_eq!(kind(fs.delete(&site.path("tree")).await), ErrorKind::InvalidInput);

        fs.rename_overwriting(&a, &b).await.unwrap();
        assert_eq!(fs.read(&b).await.unwrap(), "a");
        assert!(!fs.exists(&a).await.unwrap());
        assert!(!fs.delete(&a).await.unwrap());
        assert!(fs.delete_recursive(&site.path("tree")).await.unwrap());
        assert_eq!(fs.list(&site.directory).await.unwrap(), []);
    });
}

#[test]
fn a_listing_longer_than_a_page_has_each_name_once_and_in_order() {
    with_file_system("listing", async |fs, site| {
        let paths: Vec<_> = (0..1005).map(|n| site.path(&format!("entry {n:04} é"))).collect();
        stream::iter(&paths).map(Ok).try_for_each_concurrent(64, |path| fs.mkdir(path)).await.unwrap();

        let listed = fs.list(&format!("{}/", site.directory)).await.unwrap();

        assert!(listed.iter().map(|entry| &entry.path).eq(&paths));
        assert_eq!((listed[0].name(), listed[0].is_dir, listed[0].permission), ("entry 0000 é", true, 0o755));
    });
}

#[test]
fn attributes_are_kept_summed_and_enforced() {
    with_file_system("attributes", async |fs, site| {
        let path = site.path("file");
        let mut file = fs.create_with(&path, small_blocks().replication(1).permission(0o666)).await.unwrap();
        file.write_all(b"12345").await.unwrap();
        file.close().await.unwrap();
        let created = fs.status(&path).await.unwrap();
        assert_eq!((created.permission, created.replication, created.block_size), (0o666, 1, MIB as u64));

        let then = UNIX_EPOCH + Duration::from_millis(1_234_567_890_123);
        fs.set_times(&path, Some(then), None).await.unwrap();
        fs.set_owner(&path, Some("alice"), Some("staff")).await.unwrap();
        fs.set_permission(&path, 0o600).await.unwrap();
        fs.set_replication(&path, 2).await.unwrap();
        fs.msync().await.unwrap();

        let changed = fs.status(&path).await.unwrap();
        assert_eq!((&*changed.owner, &*changed.group, changed.permission), ("alice", "staff", 0o600));
        assert_eq!((changed.modified, changed.accessed, changed.replication), (then, created.accessed, 2));
        assert_eq!(fs.list(&path).await.unwrap(), [changed]);
        let summary = fs.content_summary(&site.directory).await.unwrap();
        assert_eq!((summary.files, summary.directories, summary.length, summary.space_consumed), (1, 1, 5, 10));
        let stats = fs.stats().await.unwrap();
        assert!(0 < stats.remaining && stats.remaining <= stats.capacity, "{stats:?}");

        let user = async |name| FileSystem::builder(&site.url).user(name).connect().await.unwrap();
        assert_eq!(user("alice").await.read(&path).await.unwrap(), "12345");
        assert_eq!(kind(user("bob").await.open(&path).await), ErrorKind::PermissionDenied);
    });
}

#[test]
fn settings_give_new_files_their_defaults() {
    with_file_system("settings", async |_, site| {
        let builder = FileSystem::builder(&site.url).setting("dfs.blocksize", "2m").setting("dfs.replication", 2);
        let fs = builder.setting("fs.permissions.umask-mode", "077").connect().await.unwrap();
        fs.write(&site.path("file"), "").await.unwrap();
        let status = fs.status(&site.path("file")).await.unwrap();
        assert_eq!((status.block_size, status.replication, status.permission), (2 << 20, 2, 0o600));
    });
}
