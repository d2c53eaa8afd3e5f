//! A start on a journal that has lost something: it is mended from another copy, or refused with a way on.

use std::io;
use std::path::Path;

use super::checkpoints::{client, flip_a_bit, make, save, start_secondary};
use super::*;
use crate::Surroundings;
use crate::journal::mark::Mark;

const SEGMENT: &str = "/name/current/edits_0000000000000000001";
const ONE: &[&str] = &[DIRECTORY];
const TWO: &[&str] = &[DIRECTORY, "/mirror"];

async fn start(sim: &Sim, directories: &[&str], recover_to: u64) -> io::Result<Rig> {
    let settings = Settings::default().with("howdah.namenode.recover-to", recover_to);
    let surroundings =
        Surroundings { traces: Vec::new(), secondary: Some("/second".into()), witness: Some("/data".into()) };
    let config = Config::from_settings(&settings, directories[0].into(), SUPERUSER)?;
    let config = config.mirrored_to(directories[1..].iter().map(Into::into).collect()).within(surroundings);
    let env = sim.env().role("namenode");
    let namenode =
        crate::start(env.clone(), config, env.listen("127.0.0.1:8020".parse().unwrap())?).await?.actor().clone();
    Ok(Rig { sim: sim.clone(), settings, env, namenode, user: SUPERUSER })
}

/// Starts, makes these directories, and is killed. Gives the paths that it began with.
async fn run(sim: &Sim, directories: &[&str], recover_to: u64, paths: &[&str]) -> Vec<String> {
    let rig = start(sim, directories, recover_to).await.unwrap();
    let found = rig.paths().await;
    make(&rig, paths).await;
    rig.env.kill().await;
    found
}

async fn refusal(sim: &Sim, directories: &[&str], recover_to: u64) -> String {
    start(sim, directories, recover_to).await.err().unwrap().to_string()
}

fn put(sim: &Sim, path: &str, bytes: &[u8]) {
    sim.env().disk().write_atomically(path.as_ref(), bytes).unwrap();
}

fn used_length(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1
}

#[test]
fn a_cut_or_a_flipped_bit_anywhere_in_the_newest_segment_is_refused_untouched() {
    Sim::run(1, async |sim| {
        run(&sim, ONE, 0, &["/a", "/b", "/c"]).await;
        let sound = sim.env().disk().read(SEGMENT.as_ref()).unwrap();
        for at in 0..used_length(&sound) {
            let mut flipped = sound.clone();
            flipped[at] ^= 4;
            for damaged in [&flipped[..], &sound[..at]] {
                put(&sim, SEGMENT, damaged);
                let refusal = refusal(&sim, ONE, 0).await;
                assert!(refusal.starts_with(SEGMENT), "byte {at}: {refusal}");
                assert!(sim.env().disk().read(SEGMENT.as_ref()).unwrap() == damaged);
            }
        }
        put(&sim, SEGMENT, &sound[..sound.len() / 2]);
        assert_eq!(run(&sim, ONE, 0, &[]).await, ["/a", "/b", "/c"]);
    });
}

#[test]
fn the_operator_gives_up_just_the_transactions_that_the_refusal_names() {
    Sim::run(1, async |sim| {
        run(&sim, ONE, 0, &["/a", "/b", "/c/d"]).await;
        flip_a_bit(&sim, SEGMENT, used_length(&sim.env().disk().read(SEGMENT.as_ref()).unwrap()) - 1);
        for other in [0, 4, 6] {
            let refusal = refusal(&sim, ONE, other).await;
            assert!(refusal.contains("transactions 6 to 6") && refusal.ends_with("recover-to=5"), "{refusal}");
        }
        assert_eq!(run(&sim, ONE, 5, &["/e"]).await, ["/a", "/b"]);
        sim.power_loss("/");
        assert_eq!(run(&sim, ONE, 5, &[]).await, ["/a", "/b", "/e"]);
        assert!(sim.env().disk().size("/name/replaced/edits_0000000000000000001".as_ref()).is_ok());
    });
}

#[test]
fn a_journal_that_has_vanished_is_not_begun_anew_and_a_mirror_brings_it_back() {
    for (gone, is_file) in [(SEGMENT, true), ("/name/current", false)] {
        Sim::run(1, async |sim| {
            let disk = sim.env().disk();
            run(&sim, TWO, 0, &["/a"]).await;
            if is_file { disk.remove_file(gone.as_ref()) } else { disk.remove_dir_all(gone.as_ref()) }.unwrap();
            assert!(refusal(&sim, ONE, 0).await.starts_with("/name/current has lost its images and segments"));
            run(&sim, TWO, 0, &[]).await;
            assert_eq!(run(&sim, ONE, 0, &[]).await, ["/a"]);
        });
    }
}

#[test]
fn a_damaged_mark_is_written_again() {
    Sim::run(1, async |sim| {
        run(&sim, ONE, 0, &["/a"]).await;
        flip_a_bit(&sim, "/name/acknowledged", 15);
        assert_eq!(run(&sim, ONE, 0, &[]).await, ["/a"]);
        assert_eq!(Mark::read(&*sim.env().disk(), DIRECTORY.as_ref()).unwrap(), Some(5));
    });
}

#[test]
fn a_damaged_image_is_made_good_from_the_older_one_or_from_the_secondarys() {
    for has_secondary in [false, true] {
        Sim::run(1, async |sim| {
            let rig = start(&sim, ONE, 0).await.unwrap();
            if has_secondary {
                make(&rig, &["/a"]).await;
                let secondary = start_secondary(&sim, &[]).await.unwrap();
                rig.wait(61).await;
                secondary.kill().await;
            } else {
                save(&rig).await;
                make(&rig, &["/a"]).await;
                save(&rig).await;
            }
            make(&rig, &["/b"]).await;
            rig.env.kill().await;
            flip_a_bit(&sim, "/name/current/image_0000000000000000004", 60);
            assert_eq!(run(&sim, ONE, 0, &[]).await, ["/a", "/b"]);
        });
    }
}

#[test]
fn two_directories_that_are_damaged_in_different_segments_make_one_whole() {
    Sim::run(1, async |sim| {
        let rig = start(&sim, TWO, 0).await.unwrap();
        make(&rig, &["/a"]).await;
        client(&rig).call(RollEdits {}).await.unwrap();
        make(&rig, &["/b"]).await;
        rig.env.kill().await;
        flip_a_bit(&sim, SEGMENT, 50);
        sim.env().disk().remove_file("/mirror/current/edits_0000000000000000005".as_ref()).unwrap();
        assert_eq!(run(&sim, TWO, 0, &[]).await, ["/a", "/b"]);
        assert_eq!(run(&sim, &["/mirror"], 0, &[]).await, ["/a", "/b"]);
    });
}

#[test]
fn a_directory_that_was_left_out_does_not_pass_for_the_whole_journal() {
    Sim::run(1, async |sim| {
        let rig = start(&sim, TWO, 0).await.unwrap();
        make(&rig, &["/a"]).await;
        sim.set_full(Some(Path::new(DIRECTORY)));
        make(&rig, &["/b"]).await;
        rig.env.kill().await;
        sim.set_full(None);
        sim.power_loss("/");
        sim.env().disk().remove_dir_all("/mirror".as_ref()).unwrap();
        for directories in [TWO, ONE] {
            let refusal = refusal(&sim, directories, 0).await;
            assert!(refusal.starts_with("the journal went on without /name") && refusal.ends_with("=4"), "{refusal}");
        }
        assert_eq!(run(&sim, TWO, 4, &[]).await, ["/a"]);
        assert_eq!(run(&sim, TWO, 0, &[]).await, ["/a"]);
    });
}
