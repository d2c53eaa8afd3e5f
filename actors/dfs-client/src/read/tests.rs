use std::io::{self, SeekFrom};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use howdah_protocol::hdfs::LocatedBlocks;
use howdah_protocol::hdfs::op_header::Base;
use howdah_runtime::LocalReplicas;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::testing::{BLOCK_BYTES, Behaviour, Stage, contents};
use crate::{ErrorKind, InputStream};

async fn stored_file(stage: &Stage, length: usize, nodes: &[usize]) -> InputStream {
    stage.script.update(|script| script.store(&contents(0..length), nodes));
    stage.fs.open("/file").await.unwrap()
}

async fn assert_reads(file: &InputStream, range: std::ops::Range<usize>) {
    assert!(file.read_at(range.start as u64, range.len()).await.unwrap() == contents(range));
}

#[test]
fn reads_share_a_connection_until_it_has_been_idle_for_three_seconds() {
    Stage::run(async |stage| {
        let file = stored_file(&stage, 2 * BLOCK_BYTES + 10, &[0]).await;
        for range in [0..1, 511..513, 5000..2 * BLOCK_BYTES + 10] {
            assert_reads(&file, range).await;
        }
        assert_eq!(stage.seen(&["connect"]).len(), 1);
        stage.pass(3).await;
        assert_reads(&file, 0..1).await;
        assert_eq!(stage.seen(&["connect"]).len(), 2);
    });
}

#[test]
fn a_pooled_connection_that_was_closed_is_not_held_against_its_node() {
    Stage::run(async |stage| {
        stage.set_behaviour(0, Behaviour::KeepsNoConnection);
        let file = stored_file(&stage, 100, &[0, 1]).await;
        assert_reads(&file, 0..10).await;
        assert_reads(&file, 10..20).await;
        assert_eq!(stage.seen(&["read"]), ["read 1 at 0 from 0", "read 1 at 10 from 0"]);
    });
}

#[test]
fn a_node_that_fails_is_passed_over_and_tried_last_from_then_on() {
    for behaviour in [Behaviour::Refuses, Behaviour::Silent, Behaviour::HangsUpAfter(0), Behaviour::SkipsAPacket] {
        Stage::run(async |stage| {
            stage.set_behaviour(0, behaviour);
            assert_reads(&stored_file(&stage, 2 * BLOCK_BYTES, &[0, 1]).await, 0..2 * BLOCK_BYTES).await;
            assert_eq!(
                stage.seen(&["read", "report"]),
                ["read 1 at 0 from 0", "read 1 at 0 from 1", "read 2 at 0 from 1"]
            );
        });
    }
}

#[test]
fn a_read_that_is_cut_off_goes_on_where_it_was() {
    Stage::run(async |stage| {
        stage.set_behaviour(0, Behaviour::HangsUpAfter(3));
        assert_reads(&stored_file(&stage, BLOCK_BYTES, &[0]).await, 0..BLOCK_BYTES).await;
        assert_eq!(stage.seen(&["read"]), ["read 1 at 0 from 0", "read 1 at 12288 from 0"]);
    });
}

#[test]
fn replicas_corrupt_in_different_places_give_the_whole_block_and_are_reported() {
    Stage::run(async |stage| {
        stage.set_behaviour(0, Behaviour::CorruptAt(5000));
        stage.set_behaviour(1, Behaviour::CorruptAt(13_000));
        assert_reads(&stored_file(&stage, BLOCK_BYTES, &[0, 1]).await, 0..BLOCK_BYTES).await;
        assert_eq!(stage.seen(&["report"]), ["reportBadBlocks 1 on 0", "reportBadBlocks 1 on 1"]);
    });
}

#[test]
fn replicas_corrupt_in_neighbouring_chunks_of_one_packet_give_the_whole_block() {
    for (first, second) in [(4200, 4700), (4700, 4200)] {
        Stage::run(async |stage| {
            stage.set_behaviour(0, Behaviour::CorruptAt(first));
            stage.set_behaviour(1, Behaviour::CorruptAt(second));
            assert_reads(&stored_file(&stage, BLOCK_BYTES, &[0, 1]).await, 0..BLOCK_BYTES).await;
        });
    }
}

#[test]
fn bytes_corrupt_everywhere_are_an_error_and_are_reported() {
    for (nodes, report) in [(&[0][..], "reportBadBlocks 1 on 0"), (&[0, 1], "reportBadBlocks 1 on 0 and 1")] {
        Stage::run(async |stage| {
            nodes.iter().for_each(|&node| stage.set_behaviour(node, Behaviour::CorruptAt(5000)));
            let error = stored_file(&stage, BLOCK_BYTES, nodes).await.read_at(0, BLOCK_BYTES).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(error.to_string().contains("9000: checksum mismatch in the chunk at byte 4608"), "{error}");
            assert_eq!(stage.seen(&["report"]), [report]);
        });
    }
}

#[test]
fn a_block_that_has_moved_is_found_again() {
    for behaviour in [Behaviour::Refuses, Behaviour::CorruptAt(0)] {
        Stage::run(async |stage| {
            let file = stored_file(&stage, 100, &[0]).await;
            stage.set_behaviour(0, behaviour);
            stage.script.update(|script| script.blocks[0].nodes = vec![2]);
            assert_reads(&file, 0..100).await;
            assert_eq!(stage.seen(&["read"]), ["read 1 at 0 from 0", "read 1 at 0 from 2"]);
        });
    }
}

#[test]
fn a_file_that_is_replaced_never_mixes_into_a_read() {
    Stage::run(async |stage| {
        let file = stored_file(&stage, 100, &[0]).await;
        stage.script.update(|script| script.store(&[7; 100], &[0]));
        assert_eq!(file.read_at(0, 100).await.unwrap_err().kind(), ErrorKind::Broken);
    });
}

#[test]
fn a_stream_that_failed_carries_on_from_its_position_when_the_node_is_back() {
    Stage::run(async |stage| {
        let (mut file, mut bytes) = (stored_file(&stage, 2 * BLOCK_BYTES, &[0]).await, Vec::new());
        stage.script.update(|script| script.blocks[1].nodes.clear());
        stage.set_behaviour(0, Behaviour::CorruptAt(5000));
        assert_eq!(file.read_to_end(&mut bytes).await.unwrap_err().kind(), std::io::ErrorKind::InvalidData);

        stage.set_behaviour(0, Behaviour::Sound);
        let error = file.read_to_end(&mut bytes).await.unwrap_err();
        assert_eq!(error.to_string(), "cannot read blk_2_1 of \"/file\": the NameNode knows of no replica");

        stage.script.update(|script| script.blocks[1].nodes = vec![1]);
        file.read_to_end(&mut bytes).await.unwrap();
        assert!(bytes == contents(0..2 * BLOCK_BYTES));
    });
}

#[test]
fn a_short_seek_forward_keeps_the_read_going() {
    Stage::run(async |stage| {
        let mut file = stored_file(&stage, BLOCK_BYTES, &[0]).await;
        for offset in [0, 9000, 100] {
            file.seek(SeekFrom::Start(offset as u64)).await.unwrap();
            assert_eq!(file.read_u8().await.unwrap(), contents(offset..offset + 1)[0]);
        }
        assert_eq!(stage.seen(&["read"]), ["read 1 at 0 from 0", "read 1 at 100 from 0"]);
    });
}

#[test]
fn an_open_files_length_comes_from_the_first_datanode_that_knows_it() {
    Stage::run(async |stage| {
        stage.script.update(|script| script.open = true);
        stage.set_behaviour(0, Behaviour::Refuses);
        let file = stored_file(&stage, BLOCK_BYTES + 77, &[0, 1]).await;
        assert_eq!(file.length(), BLOCK_BYTES as u64 + 77);
        assert_reads(&file, 0..BLOCK_BYTES + 77).await;

        stage.set_behaviour(1, Behaviour::Refuses);
        assert_eq!(stage.fs.open("/file").await.unwrap().length(), BLOCK_BYTES as u64);
    });
}

#[test]
fn an_open_file_of_unknown_length_is_an_error_and_never_a_shorter_file() {
    Stage::run(async |stage| {
        stage.script.update(|script| {
            script.store(&contents(0..77), &[0, 1]);
            (script.open, script.manners) = (true, [Behaviour::Refuses, Behaviour::Silent, Behaviour::Sound]);
        });
        assert_eq!(stage.fs.open("/file").await.unwrap_err().kind(), ErrorKind::Unavailable);
    });
}

#[test]
fn encrypted_and_erasure_coded_files_are_refused_by_name() {
    let encrypted = LocatedBlocks { encryption: Some("key".into()), ..LocatedBlocks::default() };
    let striped = LocatedBlocks { erasure_coding: Some("policy".into()), ..LocatedBlocks::default() };
    for (extras, form) in [(encrypted, "encrypted"), (striped, "erasure-coded")] {
        Stage::run(async |stage| {
            stage.script.update(|script| script.extras = extras);
            assert!(stage.fs.open("/file").await.unwrap_err().to_string().contains(form));
        });
    }
}

/// It has the first block alone.
struct InProcess;

impl LocalReplicas for InProcess {
    fn read(&self, base: Base, range: std::ops::Range<u64>) -> BoxFuture<'_, io::Result<Bytes>> {
        let bytes = (base.block.id == 1).then(|| contents(range.start as usize..range.end as usize));
        Box::pin(std::future::ready(bytes.ok_or(io::ErrorKind::NotFound.into())))
    }
}

#[test]
fn a_node_in_this_process_is_asked_over_a_socket_only_for_what_it_has_refused() {
    Stage::run(async |stage| {
        let (file, replicas) = (stored_file(&stage, 2 * BLOCK_BYTES, &[0]).await, Arc::new(InProcess));
        stage.sim.env().offer_replicas("127.0.0.1:8020", "0", Arc::<InProcess>::downgrade(&replicas));
        assert_reads(&file, 7..BLOCK_BYTES + 10).await;
        assert_eq!(stage.seen(&["read"]), ["read 2 at 0 from 0"]);
    });
}
