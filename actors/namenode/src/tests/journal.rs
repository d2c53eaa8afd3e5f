use std::path::Path;

use futures::future::join_all;
use howdah_runtime::Open;
use tokio::join;

use super::*;

const SEGMENT: &str = "/name/current/edits_0000000000000000001";
const MARK: &str = "/name/acknowledged";

fn syncs(rig: &Rig) -> u64 {
    rig.env.metrics().counter("journal_syncs", "").get()
}

fn stored(rig: &Rig) -> Vec<u8> {
    rig.env.disk().read(SEGMENT.as_ref()).unwrap()
}

/// Starts again on a journal with these bytes.
async fn reopen_on(rig: &Rig, bytes: &[u8]) -> std::io::Result<Rig> {
    rig.env.kill().await;
    rig.env.disk().open(SEGMENT.as_ref(), Open::Create).unwrap().write_all_at(bytes, 0).unwrap();
    Rig::open(rig.sim.clone(), Settings::default()).await
}

async fn random_call(rig: &Rig, nodes: &[Node], random: &mut fastrand::Rng) {
    let mut path = || (0..random.usize(1..4)).map(|_| format!("/{}", random.char('a'..='c'))).collect::<String>();
    let (path, other) = (path(), path());
    let overwriting = Create { flags: create_flag::CREATE | create_flag::OVERWRITE, ..creation(&path) };
    // Many of these are refused, which must leave no trace either.
    match random.u8(0..10) {
        0 => drop(rig.mkdirs(&path, random.u32(0..0o1777)).await),
        1 => drop(rig.call(overwriting).await),
        2 if rig.call(overwriting).await.is_ok() => {
            let block = sized(&rig.add_block(&path, None).await.unwrap().block, random.u64(1..1000));
            rig.report(&nodes[0], Status::Received, &block).await;
            rig.complete(&path, Some(block)).await.unwrap();
        }
        3 => drop(rig.delete(&path, random.bool()).await),
        4 => drop(rig.rename(&path, &other).await),
        5 => drop(rig.rename2(&path, &other, random.bool()).await),
        6 => drop(rig.call(SetOwner { path, owner: Some(other), group: None }).await),
        7 => drop(rig.add_block(&path, None).await),
        8 => drop(rig.call(RecoverLease { path, client: "rival".into() }).await),
        _ => drop(rig.call(SetReplication { path, replication: random.u32(1..4) }).await),
    }
}

#[test]
fn a_replay_after_a_power_loss_gives_the_namespace_that_was_acknowledged() {
    for seed in 0..10 {
        Sim::run(seed, async |sim| {
            let (mut rig, mut random) =
                (Rig::open(sim, Settings::default()).await.unwrap(), fastrand::Rng::with_seed(seed));
            for _ in 0..4 {
                let nodes = rig.nodes(1).await;
                for _ in 0..60 {
                    random_call(&rig, &nodes, &mut random).await;
                }
                let acknowledged = rig.everything().await;
                rig = rig.after_power_loss().await;
                assert_eq!(rig.everything().await, acknowledged);
            }
        });
    }
}

#[test]
fn ids_and_generations_are_never_issued_twice() {
    with_namenode(async |rig| {
        rig.nodes(1).await;
        let (block, file) = (rig.begin("/f").await, rig.status("/f").await.unwrap());
        let issued =
            rig.call(UpdateBlockForPipeline { block: block.clone(), client: WRITER.into() }).await.unwrap().block.block;
        rig.delete("/f", false).await.unwrap();
        let rig = rig.after_power_loss().await;
        rig.nodes(1).await;
        let next = rig.begin("/f").await;
        assert!(next.id > block.id && next.generation > issued.generation);
        assert!(rig.status("/f").await.unwrap().file_id > file.file_id);
    });
}

#[test]
fn calls_that_come_together_share_one_sync() {
    with_namenode(async |rig| {
        let paths: Vec<_> = (0..25).map(|number| format!("/{number}")).collect();
        let before = syncs(&rig);
        join_all(paths.iter().map(|path| rig.mkdirs(path, 0o755))).await;
        assert_eq!(syncs(&rig) - before, 1);
        rig.mkdirs("/0", 0o755).await.unwrap();
        assert_eq!((syncs(&rig) - before, rig.after_power_loss().await.paths().await.len()), (1, 25));
    });
}

#[test]
fn calls_in_successive_turns_share_a_sync_but_an_endless_row_of_them_holds_up_none() {
    with_namenode(async |rig| {
        let syncs_of_calls = async |count: usize| {
            let (before, rig) = (syncs(&rig), &rig);
            let call = async |turns| {
                for _ in 0..turns {
                    tokio::task::yield_now().await;
                }
                rig.mkdirs(&format!("/{count}.{turns}"), 0o755).await.unwrap();
            };
            join_all((0..count).map(call)).await;
            syncs(rig) - before
        };
        assert_eq!(syncs_of_calls(5).await, 1);
        assert!(syncs_of_calls(25).await > 1);
    });
}

#[test]
fn a_journal_that_cannot_be_written_acknowledges_nothing_and_deletes_no_block() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        rig.write("/f", &nodes).await;
        rig.sim.stop_disk_after(Some(0));
        let heartbeat = Heartbeat { registration: nodes[0].registration.clone(), ..Heartbeat::default() };
        let (deleted, repeated, commands) =
            join!(biased; rig.delete("/f", false), rig.delete("/f", false), rig.call(heartbeat));
        for refusal in [deleted.unwrap_err(), repeated.unwrap_err(), commands.unwrap_err()] {
            assert_eq!(refusal, RemoteError::io("the server is stopping"));
        }
        assert!(
            rig.env.failure().unwrap().starts_with("namenode stopped: cannot write the journal: /name/current/edits_")
        );
        rig.sim.stop_disk_after(None);
        assert_eq!(rig.after_power_loss().await.paths().await, ["/f"]);
    });
}

#[test]
fn no_reader_sees_a_change_before_it_is_on_disk() {
    with_namenode(async |rig| {
        rig.sim.stop_disk_after(Some(0));
        let (made, seen) = join!(biased; rig.mkdirs("/a", 0o755), rig.call(GetFileInfo { path: "/a".into() }));
        assert_eq!([made.unwrap_err(), seen.unwrap_err()], [0, 1].map(|_| RemoteError::io("the server is stopping")));
    });
}

#[test]
fn a_change_for_which_even_the_reserve_makes_no_room_waits_for_space() {
    with_namenode(async |rig| {
        let nodes = rig.nodes(1).await;
        rig.write("/f", &nodes).await;
        rig.sim.set_full(Some(Path::new(DIRECTORY)));
        let deleting = async { (rig.delete("/f", false).await.is_ok(), rig.env.now()) };
        let freeing = async {
            rig.wait(60).await;
            rig.sim.set_full(None);
            rig.env.now()
        };
        let ((is_deleted, answered), freed) = join!(biased; deleting, freeing);
        assert!(is_deleted && answered >= freed);
        assert!(rig.after_power_loss().await.paths().await.is_empty());
    });
}

#[test]
fn a_batch_whose_sync_failed_is_on_disk_before_anything_follows_it() {
    let mut replayed = 0;
    for seed in 0..20 {
        replayed += Sim::run(seed, async |sim| {
            let rig = Rig::open(sim.clone(), Settings::default()).await.unwrap();
            sim.set_disk_error_chance(0.5);
            let is_acknowledged = rig.mkdirs("/a", 0o755).await.is_ok();
            sim.set_disk_error_chance(0.0);
            rig.env.kill().await;
            let rig = Rig::open(sim, Settings::default()).await.unwrap();
            rig.mkdirs("/b", 0o755).await.unwrap();
            let paths = rig.paths().await;
            assert_eq!(rig.after_power_loss().await.paths().await, paths);
            u32::from(!is_acknowledged && paths.len() == 2)
        });
    }
    assert!(replayed > 0);
}

#[test]
fn a_last_batch_torn_at_any_byte_is_cut_off_whole() {
    with_namenode(async |mut rig| {
        rig.mkdirs("/kept", 0o755).await.unwrap();
        let (before, mark) = (stored(&rig), rig.env.disk().read(MARK.as_ref()).unwrap());
        rig.mkdirs("/torn/with/its/parents", 0o755).await.unwrap();
        let after = stored(&rig);
        let changed: Vec<_> = (0..after.len()).filter(|at| before[*at] != after[*at]).collect();
        for &cut in changed.iter().step_by(9) {
            for torn in [
                [&after[..cut], &before[cut..]].concat(),
                after[..cut].to_vec(),
                [&before[..=cut], &after[cut + 1..]].concat(),
            ] {
                // A batch that is torn has not been marked.
                rig.env.disk().write_atomically(MARK.as_ref(), &mark).unwrap();
                rig = reopen_on(&rig, &torn).await.unwrap();
                rig.mkdirs("/new", 0o755).await.unwrap();
                rig = rig.after_power_loss().await;
                assert_eq!(rig.paths().await, ["/kept", "/new"], "torn at {cut}");
            }
        }
    });
}

#[test]
fn damage_before_the_last_batch_is_refused_with_its_place_and_left_untouched() {
    with_namenode(async |rig| {
        rig.mkdirs("/first", 0o755).await.unwrap();
        let sound_until = stored(&rig).iter().rposition(|byte| *byte != 0).unwrap();
        rig.mkdirs("/second", 0o755).await.unwrap();
        let sound = stored(&rig);
        for at in (0..=sound_until).step_by(3) {
            let mut damaged = sound.clone();
            damaged[at] ^= 0x40;
            let refusal = reopen_on(&rig, &damaged).await.err().unwrap().to_string();
            assert!(refusal.starts_with(&format!("{SEGMENT} is damaged at offset ")), "byte {at}: {refusal}");
            assert!(stored(&rig) == damaged);
        }
    });
}

#[test]
fn a_newer_format_a_strange_directory_and_a_second_namenode_are_refused() {
    with_namenode(async |rig| {
        let refusal = async || Rig::open(rig.sim.clone(), Settings::default()).await.err().unwrap().to_string();
        assert_eq!(refusal().await, "/name: another server is using this directory");

        let mut newer = stored(&rig);
        newer[11] = 3;
        let checksum = crc_fast::crc32_iscsi(&newer[..20]);
        newer[20..24].copy_from_slice(&checksum.to_be_bytes());
        assert!(reopen_on(&rig, &newer).await.err().unwrap().to_string().contains("has format version 3"));
        assert!(stored(&rig) == newer);

        rig.env.disk().rename(SEGMENT.as_ref(), "/name/current/fsimage_7".as_ref()).unwrap();
        assert!(refusal().await.contains(r#"holds "fsimage_7" but no journal"#));
    });
}
