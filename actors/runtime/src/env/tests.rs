//! The two worlds keep one contract.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use futures::executor::block_on;
use tokio::io::AsyncReadExt;

use crate::sim::Sim;
use crate::{Env, Open, Placement, Stopped, TimedOut};

fn in_both_worlds(story: impl AsyncFn(Env, &Path)) {
    Sim::run(1, async |sim| story(sim.env().clone(), Path::new("/data")).await);
    let (env, _threads) = Env::real(2).unwrap();
    block_on(story(env, tempfile::tempdir().unwrap().path()));
}

#[test]
fn files_are_written_listed_renamed_and_locked() {
    in_both_worlds(async |env, root| {
        let (disk, dir) = (env.disk(), root.join("a/b"));
        assert_eq!(disk.open(&dir.join("x"), Open::Create).err().unwrap().kind(), ErrorKind::NotFound);
        disk.create_dir_all(&dir).unwrap();
        disk.write_atomically(&dir.join("x"), b"hello").unwrap();
        assert_eq!(disk.open(&dir.join("x"), Open::CreateNew).err().unwrap().kind(), ErrorKind::AlreadyExists);
        disk.open(&dir.join("x"), Open::Write).unwrap().write_all_at(b"p!!", 3).unwrap();
        disk.rename(&dir, &root.join("a/c")).unwrap();
        assert_eq!(disk.read(&root.join("a/c/x")).unwrap(), b"help!!");
        let listing = disk.list(&root.join("a")).unwrap();
        assert_eq!(listing.iter().map(|entry| (&*entry.name, entry.is_dir)).collect::<Vec<_>>(), [("c", true)]);

        let lock = disk.lock(root).unwrap();
        assert!(disk.lock(root).err().unwrap().to_string().ends_with("another server is using this directory"));
        drop(lock);
        disk.lock(root).unwrap();
    });
}

#[test]
fn a_range_of_a_file_follows_its_header_over_a_socket() {
    in_both_worlds(async |env, root| {
        let bytes: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
        env.disk().create_dir_all(root).unwrap();
        env.disk().write_atomically(&root.join("f"), &bytes).unwrap();
        let file = env.disk().open(&root.join("f"), Open::Read).unwrap();
        let listener = env.listen(([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.address();
        env.serve(listener, Placement::Spread, move |mut stream| {
            let file = file.clone();
            async move { stream.writer.send_file(b"head", &file, 7, 2_900_000).await }
        });
        let mut received = Vec::new();
        env.connect(address).await.unwrap().reader.read_to_end(&mut received).await.unwrap();
        assert!(received == [b"head", &bytes[7..2_900_007]].concat());
    });
}

#[test]
fn killing_a_role_ends_its_tasks_and_frees_its_port() {
    in_both_worlds(async |env, _| {
        let role = env.role("victim");
        let listener = role.listen(([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.address();
        role.serve(listener, Placement::Home, |_| async { Ok(()) });
        let task = role.spawn(std::future::pending::<()>());
        role.kill().await;
        assert_eq!(task.await, Err(Stopped));
        assert_eq!(role.spawn(async { 1 }).await, Err(Stopped));
        assert_eq!(role.blocking(|| Ok(())).await.unwrap_err().downcast().ok(), Some(Stopped));
        env.listen(address).unwrap();
        let limit = Duration::from_millis(1);
        assert_eq!(env.timeout(limit, std::future::pending::<()>()).await, Err(TimedOut(limit)));
    });
}

#[test]
fn real_workers_are_actix_systems_and_the_callers_thread_is_none() {
    let (env, _threads) = Env::real(2).unwrap();
    for _ in 0..2 {
        assert_eq!(block_on(env.spawn_spread(async { actix_rt::Arbiter::current().alive() })), Ok(true));
    }
    assert!(!actix_rt::System::is_registered());
}

#[test]
fn a_power_loss_keeps_what_was_synced_and_may_lose_the_rest() {
    let outcomes = (0..40).map(|seed| {
        Sim::run(seed, async |sim| {
            let (disk, dir) = (sim.env().disk(), Path::new("/data"));
            disk.create_dir_all(dir).unwrap();
            disk.write_atomically(&dir.join("log"), b"a").unwrap();
            disk.open(&dir.join("log"), Open::Write).unwrap().write_all_at(b"bc", 1).unwrap();
            disk.open(&dir.join("unnamed"), Open::Create).unwrap().sync().unwrap();
            sim.power_loss(dir);
            (String::from_utf8(disk.read(&dir.join("log")).unwrap()).unwrap(), disk.list(dir).unwrap().len())
        })
    });
    let (contents, files): (BTreeSet<_>, BTreeSet<_>) = outcomes.unzip();
    assert_eq!(Vec::from_iter(contents), ["a", "ab", "abc"]);
    assert_eq!(Vec::from_iter(files), [1, 2]);
}
