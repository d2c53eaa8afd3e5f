//! Images, mirrors and the Secondary, through the NameNode's port.

use std::io;
use std::path::Path;

use howdah_runtime::wire::CallError;
use howdah_runtime::{Open, Watched, ipc};

use super::*;
use crate::secondary;

const ADDRESS: &str = "127.0.0.1:8020";
const MIRROR: &str = "/mirror";
const SECOND_DIRECTORY: &str = "/second";

async fn serve_on(sim: &Sim, directories: &[&str]) -> io::Result<Rig> {
    serve_with(sim, directories, Settings::default()).await
}

pub async fn serve_with(sim: &Sim, directories: &[&str], settings: Settings) -> io::Result<Rig> {
    let env = sim.env().role("namenode");
    let config = Config::from_settings(&settings, directories[0].into(), SUPERUSER)?;
    let config = config.mirrored_to(directories[1..].iter().map(Into::into).collect());
    let namenode = crate::start(env.clone(), config, env.listen(ADDRESS.parse().unwrap())?).await?.actor().clone();
    Ok(Rig { sim: sim.clone(), settings, env, namenode, user: SUPERUSER })
}

pub async fn serve(sim: &Sim) -> Rig {
    serve_on(sim, &[DIRECTORY, MIRROR]).await.unwrap()
}

async fn refusal(sim: &Sim, directories: &[&str]) -> String {
    serve_on(sim, directories).await.err().unwrap().to_string()
}

pub async fn start_secondary(sim: &Sim, settings: &[(&str, &str)]) -> io::Result<Env> {
    let named = |all: Settings, (key, value): &(&str, &str)| all.with(format!("dfs.namenode.checkpoint.{key}"), value);
    let (env, settings) = (sim.env().role("secondary"), settings.iter().fold(Settings::default(), named));
    let config = secondary::Config::from_settings(&settings, SECOND_DIRECTORY.into(), ADDRESS, SUPERUSER)?;
    secondary::start(env.clone(), config).await.map(|()| env)
}

pub fn client(rig: &Rig) -> ipc::Client {
    ipc::Client::new(rig.sim.env(), ADDRESS, NAMENODE_PROTOCOL, rig.user)
}

pub async fn save(rig: &Rig) {
    assert!(client(rig).call(SaveNamespace::default()).await.unwrap().saved());
}

/// Without the zeros in their names.
fn files(sim: &Sim, directory: &str) -> Vec<String> {
    let short = |name: &str| format!("{}{}", &name[..6], name[6..].trim_start_matches('0'));
    sim.env().disk().list(&Path::new(directory).join("current")).unwrap().iter().map(|it| short(&it.name)).collect()
}

pub fn flip_a_bit(sim: &Sim, path: &str, offset: usize) {
    let mut bytes = sim.env().disk().read(path.as_ref()).unwrap();
    bytes[offset] ^= 1;
    sim.env().disk().open(path.as_ref(), Open::Write).unwrap().write_all_at(&bytes, 0).unwrap();
}

pub async fn make(rig: &Rig, paths: &[&str]) {
    for path in paths {
        rig.mkdirs(path, 0o755).await.unwrap();
    }
}

#[test]
fn the_secondary_makes_an_image_by_count_and_by_period_and_old_files_go() {
    Sim::run(1, async |sim| {
        let rig = serve(&sim).await;
        start_secondary(&sim, &[("txns", "3")]).await.unwrap();
        rig.wait(61).await;
        assert_eq!(files(&sim, DIRECTORY), ["edits_4", "image_3"]);
        make(&rig, &["/a", "/b"]).await;
        rig.wait(60).await;
        assert_eq!(files(&sim, DIRECTORY), ["edits_4", "image_3"]);
        make(&rig, &["/c"]).await;
        rig.wait(60).await;
        assert_eq!(files(&sim, DIRECTORY), ["edits_4", "edits_7", "image_3", "image_6"]);
        make(&rig, &["/d"]).await;
        rig.wait(3500).await;
        assert_eq!(files(&sim, SECOND_DIRECTORY), ["edits_7", "image_6"]);
        rig.wait(10_000).await;
        for directory in [DIRECTORY, MIRROR] {
            assert_eq!(files(&sim, directory), ["edits_7", "edits_8", "image_6", "image_7"]);
        }
    });
}

#[test]
fn a_namenode_starts_on_the_secondarys_directory_with_an_image_of_many_pieces() {
    Sim::run(1, async |sim| {
        let rig = serve(&sim).await;
        let paths: Vec<_> =
            (0..20).map(|top| format!("/{top}{}", format!("/{}", "n".repeat(250)).repeat(30))).collect();
        for copy in 0..8 {
            make(&rig, &Vec::from_iter(paths.iter().map(String::as_str))).await;
            for top in 0..20 {
                rig.rename(&format!("/{top}"), &format!("/{copy}-{top}")).await.unwrap();
            }
        }
        let secondary = start_secondary(&sim, &[]).await.unwrap();
        rig.wait(61).await;
        assert!(sim.env().disk().size("/name/current/image_0000000000000000323".as_ref()).unwrap() > 1 << 20);
        let expected = rig.list("/", "").await.unwrap();
        rig.env.kill().await;
        secondary.kill().await;

        let rebuilt = serve_on(&sim, &[SECOND_DIRECTORY]).await.unwrap();
        assert_eq!(rebuilt.list("/", "").await.unwrap(), expected);
        assert!(rebuilt.status(&paths[19].replace("/19", "/7-19")).await.is_some());
    });
}

#[test]
fn the_secondary_refuses_a_namenode_that_has_gone_back_or_is_another() {
    Sim::run(1, async |sim| {
        serve(&sim).await.env.kill().await;
        let rig = serve_on(&sim, &[DIRECTORY]).await.unwrap();
        make(&rig, &["/a"]).await;
        let secondary = start_secondary(&sim, &[]).await.unwrap();
        rig.wait(61).await;
        rig.env.kill().await;

        let old = serve_on(&sim, &[MIRROR]).await.unwrap();
        assert!(secondary.failed().await.contains("holds transaction 5, and the NameNode has gone back to 4"));
        old.env.kill().await;
        serve_on(&sim, &["/new"]).await.unwrap();
        assert!(start_secondary(&sim, &[]).await.err().unwrap().to_string().contains("belongs to another cluster"));
        assert_eq!(files(&sim, SECOND_DIRECTORY), ["edits_6", "image_5"]);
    });
}

#[test]
fn the_journals_calls_are_the_superusers_alone() {
    Sim::run(1, async |sim| {
        let rig = serve(&sim).await;
        let stranger = client(&rig.by("ada"));
        let read = ReadJournalFile { is_image: false, number: 1, offset: 0 };
        for outcome in [
            stranger.call(RollEdits {}).await.map(drop),
            stranger.call(SaveNamespace::default()).await.map(drop),
            stranger.call(read).await.map(drop),
            stranger.call(PutImage::default()).await.map(drop),
        ] {
            assert!(matches!(outcome, Err(CallError::Remote(error)) if error.is(exception::ACCESS_CONTROL)));
        }
        assert_eq!(files(&sim, DIRECTORY), ["edits_1"]);
    });
}

#[test]
fn a_roll_of_nothing_and_a_save_within_its_window_write_nothing() {
    Sim::run(1, async |sim| {
        let rig = serve(&sim).await;
        for _ in 0..2 {
            assert_eq!(client(&rig).call(RollEdits {}).await.unwrap().id, 4);
        }
        save(&rig).await;
        make(&rig, &["/a"]).await;
        let unless_recent = SaveNamespace { window_seconds: Some(100), transactions: Some(2) };
        assert!(!client(&rig).call(unless_recent).await.unwrap().saved());
        assert_eq!(files(&sim, DIRECTORY), ["edits_4", "image_3"]);
        rig.wait(100).await;
        assert!(client(&rig).call(unless_recent).await.unwrap().saved());
    });
}

#[test]
fn a_roll_is_refused_while_no_file_can_be_opened_and_the_journal_goes_on() {
    const SEGMENT: &str = "/name/current/edits_0000000000000000001";
    Sim::run(1, async |sim| {
        let (rig, disk) = (serve_on(&sim, &[DIRECTORY]).await.unwrap(), sim.env().disk());
        // As without descriptors, the open file takes writes and opening it again fails.
        disk.rename(SEGMENT.as_ref(), "/aside".as_ref()).unwrap();
        disk.create_dir(SEGMENT.as_ref()).unwrap();
        let roll = client(&rig).call(RollEdits {}).await.unwrap_err();
        for refusal in [roll, client(&rig).call(SaveNamespace::default()).await.unwrap_err()] {
            assert!(refusal.to_string().contains("cannot make a file for a new segment"), "{refusal}");
        }
        make(&rig, &["/a"]).await;
        disk.remove_dir_all(SEGMENT.as_ref()).unwrap();
        disk.rename("/aside".as_ref(), SEGMENT.as_ref()).unwrap();
        save(&rig).await;
        assert_eq!(files(&sim, DIRECTORY), ["edits_5", "image_4"]);
    });
}

#[test]
fn an_image_that_is_damaged_short_or_misnamed_is_not_taken() {
    Sim::run(1, async |sim| {
        let rig = serve(&sim).await;
        save(&rig).await;
        let (namenode, old) = (client(&rig), sim.env().disk().read("/name/current/image_0000000000000000003".as_ref()));
        make(&rig, &["/a"]).await;
        namenode.call(RollEdits {}).await.unwrap();
        let old = bytes::Bytes::from(old.unwrap());
        for image in [old.clone(), old.slice(..old.len() - 1), "nonsense".into()] {
            let offset = image.len() as u64;
            namenode.call(PutImage { number: 4, offset: 0, piece: image }).await.unwrap();
            let refusal = namenode.call(PutImage { number: 4, offset, ..PutImage::default() }).await.unwrap_err();
            assert!(refusal.to_string().contains("is damaged at offset"), "{refusal}");
        }
        let refusal = namenode.call(PutImage { number: u64::MAX, offset: u64::MAX, piece: old }).await.unwrap_err();
        assert!(refusal.to_string().contains("is of no use: the newest is of 3"), "{refusal}");
        assert_eq!(files(&sim, DIRECTORY), ["edits_4", "edits_5", "image_3"]);
    });
}

#[test]
fn the_only_image_damaged_and_a_missing_segment_are_refused_by_name_and_the_older_image_still_serves() {
    const OLDER: &str = "/name/current/image_0000000000000000003";
    const IMAGE: &str = "/name/current/image_0000000000000000004";
    Sim::run(1, async |sim| {
        let (rig, disk) = (serve_on(&sim, &[DIRECTORY]).await.unwrap(), sim.env().disk());
        save(&rig).await;
        make(&rig, &["/a"]).await;
        save(&rig).await;
        make(&rig, &["/b"]).await;
        client(&rig).call(RollEdits {}).await.unwrap();
        rig.env.kill().await;

        disk.rename(OLDER.as_ref(), "/older".as_ref()).unwrap();
        for offset in (0..disk.size(IMAGE.as_ref()).unwrap() as usize).step_by(5) {
            flip_a_bit(&sim, IMAGE, offset);
            assert!(refusal(&sim, &[DIRECTORY]).await.starts_with(&format!("{IMAGE} is damaged at offset ")));
            flip_a_bit(&sim, IMAGE, offset);
        }
        disk.rename("/older".as_ref(), OLDER.as_ref()).unwrap();
        disk.remove_file(IMAGE.as_ref()).unwrap();
        for first in 4..=6 {
            let segment = format!("/name/current/edits_{first:019}");
            disk.rename(segment.as_ref(), "/aside".as_ref()).unwrap();
            assert!(refusal(&sim, &[DIRECTORY]).await.starts_with(&format!("{segment} is missing")));
            disk.rename("/aside".as_ref(), segment.as_ref()).unwrap();
        }
        assert_eq!(serve_on(&sim, &[DIRECTORY]).await.unwrap().paths().await, ["/a", "/b"]);
    });
}

#[test]
fn a_directory_that_fails_is_dropped_and_is_healed_at_the_next_start() {
    Sim::run(1, async |sim| {
        let rig = serve(&sim).await;
        sim.set_full(Some(DIRECTORY.as_ref()));
        make(&rig, &["/a"]).await;
        save(&rig).await;
        assert_eq!(rig.env.metrics().gauge("journal_directories", "").get(), 1);
        rig.env.kill().await;

        let rig = serve(&sim).await;
        make(&rig, &["/b"]).await;
        rig.env.kill().await;
        sim.set_full(None);
        serve(&sim).await.env.kill().await;
        assert_eq!(serve_on(&sim, &[DIRECTORY]).await.unwrap().paths().await, ["/a", "/b"]);
    });
}

#[test]
fn a_damaged_directory_is_healed_unless_it_had_more_and_directories_that_disagree_are_refused() {
    const SEGMENT: &str = "/name/current/edits_0000000000000000001";
    Sim::run(1, async |sim| {
        serve(&sim).await.env.kill().await;
        flip_a_bit(&sim, SEGMENT, 50);
        serve(&sim).await.env.kill().await;
        assert!(sim.env().disk().size("/name/replaced/edits_0000000000000000001".as_ref()).is_ok());

        let use_alone = async |directory, paths| {
            let rig = serve_on(&sim, &[directory]).await.unwrap();
            make(&rig, paths).await;
            rig.env.kill().await;
        };
        use_alone(DIRECTORY, &["/a", "/b"]).await;
        flip_a_bit(&sim, SEGMENT, 50);
        assert!(refusal(&sim, &[DIRECTORY, MIRROR]).await.contains("transactions 5 to 7"));
        assert!(refusal(&sim, &["/empty", DIRECTORY]).await.contains("is damaged at offset 24"));
        flip_a_bit(&sim, SEGMENT, 50);

        use_alone(MIRROR, &["/c"]).await;
        assert!(refusal(&sim, &[DIRECTORY, MIRROR]).await.contains("each hold edits that the other lacks"));
        use_alone("/empty", &[]).await;
        assert!(refusal(&sim, &[DIRECTORY, "/empty"]).await.contains("hold different file systems"));
    });
}

/// Each step on the disk is a point to fail at, also inside one blocking job: the disk stops after a random number.
#[test]
fn a_power_loss_at_any_step_leaves_each_directory_whole_with_all_that_was_acknowledged() {
    for seed in 0..150 {
        Sim::run(seed, async |sim| {
            serve_on(&sim, &[DIRECTORY]).await.unwrap().env.kill().await;
            let (machine, acknowledged) = (sim.env().role("machine"), Watched::new(0));
            sim.stop_disk_after(Some(seed * 2));
            let work = async {
                let rig = serve_on(&sim, &[DIRECTORY, MIRROR]).await.ok()?;
                let secondary = start_secondary(&sim, &[("period", "20ms")]).await;
                let namenode = ipc::Client::new(&machine, ADDRESS, NAMENODE_PROTOCOL, SUPERUSER);
                for count in 1..=20 {
                    if rig.mkdirs(&format!("/{count}"), 0o755).await.is_err() {
                        break;
                    }
                    acknowledged.set(count);
                    sim.env().sleep(Duration::from_millis(sim.env().random() % 15)).await;
                    if sim.env().random().is_multiple_of(6) {
                        drop(namenode.call(SaveNamespace::default()).await);
                    }
                }
                rig.env.kill().await;
                secondary.ok()?.kill().await;
                Some(())
            };
            work.await;
            sim.power_loss("/");
            sim.stop_disk_after(None);

            // An empty one is formatted, and has no path.
            let least = acknowledged.get();
            for (directories, least) in
                [(&[DIRECTORY, MIRROR][..], least), (&[MIRROR], least), (&[SECOND_DIRECTORY], 0)]
            {
                let rig = serve_on(&sim, directories).await.unwrap();
                let paths = rig.paths().await;
                assert!(paths.len() >= least && (1..=paths.len()).all(|count| paths.contains(&format!("/{count}"))));
                rig.env.kill().await;
            }
        });
    }
}
