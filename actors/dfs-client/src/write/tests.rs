use std::time::Duration;

use futures::FutureExt;
use howdah_protocol::hdfs::exception;
use tokio::io::AsyncWriteExt;

use super::packet_queue::WINDOW_BYTES;
use crate::testing::{BLOCK_BYTES, Behaviour, Stage, contents};
use crate::{CreateOptions, Error, ErrorKind, OutputStream};

const BLOCK_CALLS: [&str; 3] = ["addBlock", "abandonBlock", "complete"];

async fn flushed_file(stage: &Stage) -> OutputStream {
    let mut file = stage.fs.create("/file").await.unwrap();
    file.write_all(b"first").await.unwrap();
    file.hflush().await.unwrap();
    file
}

async fn failed_flush(file: &mut OutputStream) -> Error {
    file.write_all(b"second").await.unwrap();
    let error = file.hflush().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Broken);
    error
}

/// Fails a node, when the NameNode will not let the pipeline be rebuilt.
fn doom(stage: &Stage, node: usize, behaviour: Behaviour) {
    stage.set_behaviour(node, behaviour);
    stage.script.update(|script| script.refusals.push_back(("updateBlockForPipeline", exception::LEASE_EXPIRED)));
}

#[test]
fn each_block_is_committed_at_its_length_and_a_full_last_one_gets_no_successor() {
    Stage::run(async |stage| {
        stage.fs.write("/file", contents(0..2 * BLOCK_BYTES)).await.unwrap();
        assert_eq!(
            stage.seen(&BLOCK_CALLS),
            ["addBlock after none on [0, 1, 2]", "addBlock after 1:16384 on [0, 1, 2]", "complete 2:16384 true"]
        );
        assert_eq!(stage.stored(), contents(0..2 * BLOCK_BYTES));
    });
}

#[test]
fn an_empty_file_needs_no_block_even_if_it_is_synced() {
    Stage::run(async |stage| {
        let mut file = stage.fs.create("/file").await.unwrap();
        file.hsync().await.unwrap();
        file.close().await.unwrap();
        assert_eq!(stage.seen(&BLOCK_CALLS), ["complete none true"]);
    });
}

#[test]
fn a_flush_is_one_packet_that_leaves_unpolled_and_asks_the_namenode_nothing() {
    Stage::run(async |stage| {
        let mut file = flushed_file(&stage).await;
        stage.script.update(|script| script.seen.clear());
        file.write_all(b"second").await.unwrap();
        let synced = file.hsync();
        stage.pass(1).await;
        assert_eq!(stage.seen(&[""]), ["packet 0..11"]);
        assert!(matches!(synced.now_or_never(), Some(Ok(()))));
    });
}

#[test]
fn a_closed_stream_takes_no_write_and_claims_no_sync() {
    Stage::run(async |stage| {
        let mut file = flushed_file(&stage).await;
        file.shutdown().await.unwrap();
        assert_eq!(file.write_bytes("late".into()).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(file.hsync().await.unwrap_err().kind(), ErrorKind::InvalidInput);
        file.close().await.unwrap();
    });
}

#[test]
fn not_yet_is_retried_within_milliseconds() {
    Stage::run(async |stage| {
        stage.script.update(|script| {
            script.refusals.extend([("create", exception::RETRIABLE), ("addBlock", exception::NOT_REPLICATED_YET)]);
            script.incomplete = 2;
        });
        stage.fs.write("/file", "abc").await.unwrap();
        assert_eq!(stage.seen(&["complete"]), ["complete 1:3 false", "complete 1:3 false", "complete 1:3 true"]);
        assert!(stage.sim.elapsed() < Duration::from_millis(100));
    });
}

#[test]
fn a_close_that_the_namenode_never_grants_is_an_error() {
    Stage::run(async |stage| {
        stage.script.update(|script| script.incomplete = usize::MAX);
        let error = stage.fs.write("/file", "abc").await.unwrap_err();
        assert_eq!((error.kind(), stage.sim.elapsed().as_secs()), (ErrorKind::Broken, 20));
    });
}

#[test]
fn a_refusal_keeps_its_class_and_loses_its_stack_trace() {
    Stage::run(async |stage| {
        stage.script.update(|script| script.refusals.push_back(("create", exception::ACCESS_CONTROL)));
        let error = stage.fs.create("/file").await.unwrap_err();
        assert_eq!((error.kind(), error.exception()), (ErrorKind::PermissionDenied, Some(exception::ACCESS_CONTROL)));
        assert_eq!(error.to_string(), "as scripted");
    });
}

#[test]
fn the_node_that_fails_a_set_up_is_left_out_for_ten_minutes() {
    Stage::run(async |stage| {
        stage.set_behaviour(1, Behaviour::Refuses);
        let mut file = flushed_file(&stage).await;
        stage.set_behaviour(1, Behaviour::Sound);
        for seconds in [599, 1] {
            stage.pass(seconds).await;
            file.write_bytes(contents(0..BLOCK_BYTES)).await.unwrap();
            file.hflush().await.unwrap();
        }
        let expected = [
            "addBlock after none on [0, 1, 2]",
            "abandonBlock 1",
            "addBlock after none on [0, 2]",
            "addBlock after 2:16384 on [0, 2]",
            "addBlock after 3:16384 on [0, 1, 2]",
        ];
        assert_eq!(stage.seen(&BLOCK_CALLS), expected);
    });
}

#[test]
fn with_no_node_left_the_error_says_what_each_did() {
    Stage::run(async |stage| {
        (0..3).for_each(|node| stage.set_behaviour(node, Behaviour::Refuses));
        let error = stage.fs.write("/file", "abc").await.unwrap_err().to_string();
        assert!(
            ["9000: refused", "9001: refused", "9002: refused"].iter().all(|cause| error.contains(cause)),
            "{error}"
        );
    });
}

#[test]
fn an_idle_pipeline_is_kept_open_by_heartbeats() {
    Stage::run(async |stage| {
        let file = flushed_file(&stage).await;
        stage.pass(301).await;
        assert_eq!(stage.seen(&["heartbeat"]).len(), 10);
        file.close().await.unwrap();
    });
}

#[test]
fn a_writer_waits_once_a_window_is_unacknowledged() {
    Stage::run(async |stage| {
        stage.set_behaviour(0, Behaviour::Silent);
        let mut file = stage.fs.create_with("/file", CreateOptions::new().block_size(1 << 30)).await.unwrap();
        let piece = contents(0..64 << 10);
        while stage.sim.env().timeout(Duration::from_secs(1), file.write_bytes(piece.clone())).await.is_ok() {}
        assert_eq!(file.position(), WINDOW_BYTES);

        stage.set_behaviour(0, Behaviour::Sound);
        file.write_bytes(piece).await.unwrap();
        file.close().await.unwrap();
        assert_eq!(stage.stored().len() as u64, WINDOW_BYTES + (64 << 10));
    });
}

#[test]
fn a_node_that_fails_or_falls_silent_is_dropped_and_what_was_not_acknowledged_is_sent_again() {
    for (node, behaviour, rest) in [(2, Behaviour::Refuses, "0 and 1"), (0, Behaviour::Silent, "1 and 2")] {
        Stage::run(async |stage| {
            let mut file = flushed_file(&stage).await;
            stage.set_behaviour(node, behaviour);
            file.write_bytes(contents(0..BLOCK_BYTES)).await.unwrap();
            file.close().await.unwrap();
            assert_eq!(stage.seen(&["updatePipeline"]), [format!("updatePipeline blk_1_2:5 on {rest}")]);
            assert_eq!(
                stage.seen(&["addBlock"])[1],
                format!("addBlock after 1:16384 on [{}]", rest.replace(" and", ","))
            );
            assert!(stage.stored() == [&b"first"[..], &contents(0..BLOCK_BYTES)].concat());
        });
    }
}

#[test]
fn a_writer_goes_on_with_one_node_only_once_a_second_has_had_time_to_come_back() {
    for (away_seconds, rest) in [(2, "on 0 and 1"), (8, "on 0")] {
        Stage::run(async |stage| {
            let mut file = flushed_file(&stage).await;
            (1..3).for_each(|node| stage.set_behaviour(node, Behaviour::Down));
            let synced = file.hsync();
            stage.pass(away_seconds).await;
            stage.set_behaviour(1, Behaviour::Sound);
            synced.await.unwrap();
            let updates = stage.seen(&["updatePipeline"]);
            assert!(matches!(&updates[..], [only] if only.ends_with(rest)), "{updates:?}");
        });
    }
}

#[test]
fn a_node_that_is_up_and_fails_each_packet_is_not_taken_back_for_ever() {
    Stage::run(async |stage| {
        stage.set_behaviour(2, Behaviour::Refuses);
        let mut file = flushed_file(&stage).await;
        stage.set_behaviour(0, Behaviour::FailsPackets);
        file.hsync().await.unwrap();
        assert!(stage.seen(&["updatePipeline"]).last().unwrap().ends_with("on 1"));
    });
}

#[test]
fn a_pipeline_that_the_namenode_may_not_have_recorded_is_rebuilt_again_before_any_packet() {
    Stage::run(async |stage| {
        let mut file = flushed_file(&stage).await;
        stage.set_behaviour(2, Behaviour::Refuses);
        stage.script.update(|script| script.refusals.push_back(("updatePipeline", exception::SAFE_MODE)));
        file.hsync().await.unwrap();
        let expected = ["packet 5..5", "updatePipeline refused", "updatePipeline blk_1_3:5 on 0 and 1", "packet 5..5"];
        assert_eq!(stage.seen(&["updatePipeline", "packet 5"]), expected);
    });
}

#[test]
fn a_block_that_the_nodes_finalized_unheard_is_closed_anew_at_its_full_length() {
    Stage::run(async |stage| {
        (0..3).for_each(|node| stage.set_behaviour(node, Behaviour::FinalizesUnheard));
        stage.fs.write("/file", "abc").await.unwrap();
        let expected = ["updatePipeline blk_1_6:3 on 1 and 2", "complete 1:3 true"];
        assert_eq!(stage.seen(&["updatePipeline", "complete"]), expected);
    });
}

#[test]
fn the_last_node_is_waited_for_and_an_earlier_flush_outlives_its_loss() {
    Stage::run(async |stage| {
        let mut file = flushed_file(&stage).await;
        let earlier = file.hflush();
        (0..3).for_each(|node| stage.set_behaviour(node, Behaviour::Refuses));
        let error = failed_flush(&mut file).await.to_string();
        assert!(error.starts_with("writing \"/file\" failed: blk_1_1: DataNode 127.0.0.1:9002: refused"), "{error}");
        assert_eq!(stage.sim.elapsed().as_secs(), 30);
        earlier.await.unwrap();
    });
}

#[test]
fn five_recoveries_without_an_ack_break_the_stream() {
    Stage::run(async |stage| {
        (0..3).for_each(|node| stage.set_behaviour(node, Behaviour::FailsPackets));
        let error = stage.fs.write("/file", "abc").await.unwrap_err().to_string();
        assert!(error.ends_with("its ack says ERROR"), "{error}");
        assert_eq!(stage.seen(&["updatePipeline"]).len(), 5);
    });
}

#[test]
fn a_broken_stream_has_its_file_recovered_once_it_is_let_go() {
    Stage::run(async |stage| {
        let mut file = flushed_file(&stage).await;
        doom(&stage, 2, Behaviour::Refuses);
        assert_eq!(failed_flush(&mut file).await.exception(), Some(exception::LEASE_EXPIRED));
        assert_eq!(file.write_bytes("more".into()).await.unwrap_err().kind(), ErrorKind::Broken);
        stage.pass(1).await;
        assert!(stage.seen(&["recoverLease"]).is_empty());

        assert_eq!(file.close().await.unwrap_err().kind(), ErrorKind::Broken);
        stage.pass(1).await;
        assert_eq!(stage.seen(&["recoverLease", "complete"]), ["recoverLease"]);
    });
}

#[test]
fn a_broken_stream_waits_for_as_long_as_the_namenode_cannot_recover_its_file() {
    Stage::run(async |stage| {
        let mut file = flushed_file(&stage).await;
        doom(&stage, 2, Behaviour::Refuses);
        failed_flush(&mut file).await;
        stage.script.update(|script| script.refusals.extend([("fsync", exception::SAFE_MODE); 200]));
        drop(file);
        stage.pass(600).await;
        assert_eq!(stage.seen(&["recoverLease"]), ["recoverLease"]);
    });
}

#[test]
fn a_broken_stream_leaves_alone_a_file_that_is_another_writers() {
    for replaced in [true, false] {
        Stage::run(async |stage| {
            let mut file = flushed_file(&stage).await;
            doom(&stage, 2, Behaviour::Refuses);
            failed_flush(&mut file).await;
            stage.script.update(|script| match replaced {
                true => script.file_id += 1,
                false => script.refusals.push_back(("fsync", exception::LEASE_EXPIRED)),
            });
            drop(file);
            stage.pass(1).await;
            assert_eq!((stage.seen(&["fsync"]).len(), stage.seen(&["recoverLease"]).len()), (2, 0));
        });
    }
}

#[test]
fn the_first_flush_into_each_block_fails_if_the_lease_is_gone_though_the_pipeline_takes_it() {
    Stage::run(async |stage| {
        let mut file = flushed_file(&stage).await;
        file.write_all(b"more").await.unwrap();
        file.hflush().await.unwrap();
        assert_eq!(stage.seen(&["fsync"]).len(), 1);
        stage.script.update(|script| script.refusals.push_back(("fsync", exception::LEASE_EXPIRED)));
        file.write_bytes(contents(0..BLOCK_BYTES)).await.unwrap();
        failed_flush(&mut file).await;
    });
}

#[test]
fn a_dropped_stream_closes_its_file_with_all_that_was_written() {
    Stage::run(async |stage| {
        stage.fs.create("/file").await.unwrap().write_all(b"abc").await.unwrap();
        stage.pass(1).await;
        assert_eq!(stage.seen(&["complete"]), ["complete 1:3 true"]);
    });
}

#[test]
fn a_create_that_is_given_up_leaves_no_file_open() {
    Stage::run(async |stage| {
        assert!(stage.fs.create("/file").now_or_never().is_none());
        stage.pass(1).await;
        assert_eq!(stage.seen(&["create", "complete"]), ["create", "complete none true"]);
    });
}

#[test]
fn killing_the_clients_role_fails_the_flushes_that_wait() {
    Stage::run(async |stage| {
        let mut file = flushed_file(&stage).await;
        stage.set_behaviour(0, Behaviour::Silent);
        let synced = file.hsync();
        stage.client.kill().await;
        assert_eq!(synced.await.unwrap_err().kind(), ErrorKind::Broken);
        assert_eq!(stage.fs.create("/other").await.unwrap_err().kind(), ErrorKind::Unavailable);
    });
}

#[test]
fn one_renewal_every_30_seconds_covers_all_open_files_and_ends_with_the_last() {
    Stage::run(async |stage| {
        let renewals_after = async |seconds| {
            stage.pass(seconds).await;
            stage.seen(&["renewLease"]).len()
        };
        assert_eq!(renewals_after(100).await, 0);
        let (first, second) = (stage.fs.create("/1").await.unwrap(), stage.fs.create("/2").await.unwrap());
        assert_eq!(renewals_after(61).await, 2);
        first.close().await.unwrap();
        assert_eq!(renewals_after(30).await, 3);
        second.close().await.unwrap();
        assert_eq!(renewals_after(100).await, 3);
        let _third = stage.fs.create("/3").await.unwrap();
        assert_eq!(renewals_after(31).await, 4);
    });
}

#[test]
fn a_file_whose_block_size_rules_out_an_append_is_not_left_open() {
    Stage::run(async |stage| {
        let refusal = stage.fs.append("/file").await.unwrap_err();
        assert!(refusal.to_string().contains("blocks of 0 bytes"), "{refusal}");
        assert_eq!(stage.seen(&["append", "recoverLease"]), ["append", "recoverLease"]);
    });
}

#[test]
fn a_failed_renewal_is_repeated_after_a_second() {
    Stage::run(async |stage| {
        stage.script.update(|script| script.refusals.push_back(("renewLease", exception::SAFE_MODE)));
        let _file = stage.fs.create("/file").await.unwrap();
        stage.pass(32).await;
        assert_eq!(stage.seen(&["renewLease"]), ["renewLease refused", "renewLease"]);
    });
}

#[test]
fn a_recovery_is_asked_for_again_only_every_ten_seconds_and_not_for_ever() {
    Stage::run(async |stage| {
        stage.script.update(|script| script.open = true);
        let finish = async {
            stage.pass(15).await;
            stage.script.update(|script| script.open = false);
        };
        futures::future::join(stage.fs.recover("/file"), finish).await.0.unwrap();
        assert_eq!((stage.seen(&["recoverLease"]).len(), stage.sim.elapsed().as_secs()), (2, 15));

        stage.script.update(|script| script.open = true);
        assert_eq!(stage.fs.recover("/file").await.unwrap_err().kind(), ErrorKind::Unavailable);
    });
}
