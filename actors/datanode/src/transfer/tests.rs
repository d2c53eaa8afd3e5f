use std::path::Path;
use std::time::Duration;

use howdah_protocol::hdfs::Status::{Error, ErrorChecksum, Success};
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::{HEARTBEAT_SEQUENCE, UNKNOWN_SEQUENCE};
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{ChecksumSpec, ReadBlock, WriteBlock};

use super::*;
use crate::testing::{
    Client, GENERATION, MOMENT, Mark, Node, content, finalized, on_three_nodes, packet, packet_under, write_request,
};

fn recovery(stage: Stage, downstream: &[&Node], acknowledged: u64, sent: u64) -> Op {
    Op::Write(WriteBlock {
        stage: stage.into(),
        new_generation: GENERATION + 1,
        min_bytes_received: acknowledged,
        max_bytes_received: sent,
        ..write_request(1, downstream)
    })
}

#[test]
fn a_stream_is_acknowledged_in_order_by_every_node_and_each_serves_it() {
    on_three_nodes(async |sim, nodes| {
        let data = content(2_500_000);
        let mut client = Client::create(sim, 1, &nodes).await;
        let pieces = data.chunks(64_512).chain([&[][..]]).enumerate();
        for (index, piece) in pieces.clone() {
            let mark = if piece.is_empty() { Mark::Last } else { Mark::Plain };
            client.send(packet(index as i64, data.len().min(index * 64_512), piece, mark)).await;
        }
        for (index, _) in pieces {
            assert_eq!(client.ack().await, (index as i64, vec![Success; 3]));
        }
        for node in nodes {
            assert!(Client::get(sim, node, 1).await.unwrap() == data);
        }
    });
}

#[test]
fn flushed_bytes_are_readable_on_every_node_while_their_chunk_is_sent_again() {
    on_three_nodes(async |sim, nodes| {
        let data = content(1100);
        let mut client = Client::create(sim, 1, &nodes).await;
        for (start, end, mark) in
            [(0, 3, Mark::Plain), (0, 700, Mark::Sync), (512, 1024, Mark::Plain), (1024, 1100, Mark::Sync)]
        {
            client.write(start, &data[start..end], mark).await;
            for node in nodes {
                assert_eq!(Client::get(sim, node, 1).await.unwrap(), data[..end]);
            }
        }
    });
}

#[test]
fn heartbeat_packets_keep_an_idle_pipeline_open_and_silence_ends_it() {
    on_three_nodes(async |sim, nodes| {
        let mut client = Client::create(sim, 1, &nodes).await;
        client.write(0, b"kept", Mark::Plain).await;
        for _ in 0..5 {
            sim.env().sleep(Duration::from_secs(30)).await;
            client.send(packet(HEARTBEAT_SEQUENCE, 0, &[], Mark::Plain)).await;
            assert_eq!(client.ack().await, (HEARTBEAT_SEQUENCE, vec![Success; 3]));
        }
        assert_eq!(client.ack().await, (UNKNOWN_SEQUENCE, vec![Error]));
        assert_eq!(sim.elapsed().as_secs(), 210);
        assert_eq!(Client::get(sim, nodes[2], 1).await.unwrap(), b"kept");
    });
}

#[test]
fn a_damaged_packet_is_refused_and_not_stored() {
    on_three_nodes(async |sim, nodes| {
        let mut client = Client::create(sim, 1, &nodes).await;
        client.write(0, b"good", Mark::Plain).await;
        let mut frame = packet(1, 0, b"good and bad", Mark::Last).frame.to_vec();
        *frame.last_mut().unwrap() ^= 1;
        client.0.output.send(&frame).await.unwrap();
        assert_eq!(client.ack().await.1, [ErrorChecksum]);
        for node in nodes {
            assert_eq!(Client::get(sim, node, 1).await.unwrap(), b"good");
        }
    });
}

#[test]
fn the_ack_points_at_the_node_that_died_or_whose_disk_is_full() {
    on_three_nodes(async |sim, nodes| {
        let (mut first, mut second) = (Client::create(sim, 1, &nodes).await, Client::create(sim, 2, &nodes).await);
        sim.set_full(Some(Path::new("/b")));
        assert_eq!(first.try_write(0, b"data", Mark::Plain).await, [Success, Error]);
        assert_eq!(Client::get(sim, nodes[0], 1).await.unwrap(), b"");
        sim.set_full(None);
        nodes[2].env.kill().await;
        assert_eq!(second.try_write(0, b"data", Mark::Plain).await, [Success, Success, Error]);
    });
}

#[test]
fn a_failed_setup_names_the_first_bad_link() {
    on_three_nodes(async |sim, [a, b, c]| {
        let set_up = async |id| Client::connect(sim, a).await.ask(Op::Write(write_request(id, &[b, c]))).await;
        c.env.kill().await;
        assert_eq!(set_up(1).await.first_bad_link(), c.handle.id().link_name());
        sim.set_full(Some(Path::new("/b")));
        assert_eq!(set_up(2).await.first_bad_link(), b.handle.id().link_name());
        let repeated = set_up(1).await;
        assert_eq!((repeated.status(), repeated.first_bad_link()), (Status::ErrorExists, ""));
    });
}

#[test]
fn a_rebuilt_pipeline_fences_the_old_one_and_carries_on_from_what_was_acknowledged() {
    on_three_nodes(async |sim, [a, b, c]| {
        let data = content(3000);
        let mut old = Client::create(sim, 1, &[a, b, c]).await;
        old.write(0, &data[..700], Mark::Plain).await;
        b.env.kill().await;
        assert_eq!(old.try_write(512, &data[512..2048], Mark::Plain).await, [Success, Error]);

        let too_much = Client::connect(sim, c).await.ask(recovery(Stage::StreamingRecovery, &[], 701, 2048)).await;
        assert_eq!(too_much.message(), "blk_1_1001 has 700 bytes, and the writer expects 701..=2048");
        let mut new = Client::connect(sim, a).await;
        assert!(new.ask(recovery(Stage::StreamingRecovery, &[c], 700, 2048)).await.is_success());
        new.write(512, &data[512..2048], Mark::Plain).await;
        new.write(2048, &data[2048..], Mark::Last).await;
        for node in [a, c] {
            assert_eq!(Client::get(sim, node, 1).await.unwrap(), data);
        }
    });
}

#[test]
fn close_recovery_finalizes_under_the_new_generation_whether_or_not_the_last_packet_came() {
    on_three_nodes(async |sim, [a, b, _]| {
        Client::put(sim, 1, &[a], b"data").await;
        let mut old = Client::create(sim, 1, &[b]).await;
        old.write(0, b"data", Mark::Plain).await;
        assert!(Client::connect(sim, a).await.ask(recovery(Stage::CloseRecovery, &[b], 4, 4)).await.is_success());
        assert_eq!(old.try_write(0, b"data and more", Mark::Last).await, [Error]);
        for node in ["a", "b"] {
            let leaf = finalized(node);
            let names: Vec<_> = sim.env().disk().list(leaf.as_ref()).unwrap().into_iter().map(|it| it.name).collect();
            assert_eq!(names, ["blk_1", "blk_1_1002.meta"]);
        }
    });
}

#[test]
fn reads_are_widened_to_chunks_and_share_a_connection_until_it_idles() {
    on_three_nodes(async |sim, [a, ..]| {
        let data = content(300_100);
        Client::put(sim, 1, &[a], &data).await;
        let mut client = Client::connect(sim, a).await;
        for (asked, sent) in
            [(600..601, 512..1024), (513..300_099, 512..300_100), (300_099..300_100, 300_032..300_100), (0..0, 0..0)]
        {
            for send_checksums in [None, Some(false)] {
                let read = client.read(ReadBlock { send_checksums, ..Client::read_request(1, asked.clone()) }).await;
                assert!(read.unwrap() == (sent.start as u64, data[sent.clone()].to_vec()), "{asked:?}");
            }
        }
        let idle_since = sim.elapsed();
        assert!(!client.0.input.has_more(Duration::from_secs(60)).await.unwrap());
        assert_eq!((sim.elapsed() - idle_since).as_secs(), 4);
    });
}

#[test]
fn a_read_of_an_open_replica_waits_for_bytes_that_are_on_their_way() {
    on_three_nodes(async |sim, [a, ..]| {
        let (mut writer, mut reader) = (Client::create(sim, 1, &[a]).await, Client::connect(sim, a).await);
        let late = async {
            sim.env().sleep(MOMENT).await;
            writer.write(0, b"late", Mark::Plain).await;
        };
        assert_eq!(tokio::join!(biased; reader.read(Client::read_request(1, 0..4)), late).0.unwrap().1, b"late");
        let never = reader.read(Client::read_request(1, 0..5)).await.unwrap_err();
        assert_eq!(never.message(), "blk_1_1001 has 4 bytes, and bytes 0..5 were asked for");
    });
}

#[test]
fn what_cannot_be_served_is_refused_with_the_cause() {
    on_three_nodes(async |sim, [a, ..]| {
        Client::put(sim, 1, &[a], b"data").await;
        let write = |change: fn(&mut WriteBlock)| {
            let mut request = write_request(2, &[]);
            change(&mut request);
            Op::Write(request)
        };
        let mut newer = Client::read_request(1, 0..4);
        newer.header.base.block.generation += 1;
        let refusals = [
            (Op::Other(83), "op 83 is not served"),
            (write(|it| it.stage = Stage::Close.into()), "the write stage CLOSE is not served"),
            (write(|it| (it.stage, it.header.client) = (0, String::new())), "APPEND without a client is not served"),
            (write(|it| it.checksum = ChecksumSpec { kind: 9, bytes_per_checksum: 512 }), "unknown checksum type 9"),
            (write(|it| it.header.base.block.pool = "../..".into()), r#"does not serve the block pool "../..""#),
            (Op::Read(Client::read_request(2, 0..4)), "has no replica of blk_2_1001"),
            (Op::Read(Client::read_request(1, u64::MAX - 1..u64::MAX)), "has 4 bytes"),
            (Op::Read(newer), "blk_1_1001 is older than generation 1002"),
        ];
        for (op, cause) in refusals {
            let reply = Client::connect(sim, a).await.ask(op).await;
            assert!(!reply.is_success() && reply.message().contains(cause), "{reply:?}");
        }
        let mut browser = Client::connect(sim, a).await;
        browser.0.output.send(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        assert_eq!(browser.0.input.message::<OpReply>().await.unwrap().status(), Status::ErrorInvalid);
    });
}

#[test]
fn a_read_without_checksums_is_told_of_the_chunks_that_it_is_widened_to() {
    on_three_nodes(async |sim, [a, ..]| {
        let (checksum, mut client) = (Checksum::new(2, 4096).unwrap(), Client::connect(sim, a).await);
        let request = WriteBlock { checksum: checksum.into(), ..write_request(1, &[]) };
        assert!(client.ask(Op::Write(request)).await.is_success());
        client.send(packet_under(checksum, 0, 0, &content(5000), Mark::Last)).await;
        client.ack().await;
        let request = ReadBlock { send_checksums: Some(false), ..Client::read_request(1, 1000..1100) };
        let info = Client::connect(sim, a).await.ask(Op::Read(request)).await.read.unwrap();
        assert_eq!((info.chunk_offset, info.checksum.kind, info.checksum.bytes_per_checksum), (0, 0, 4096));
    });
}

#[test]
fn a_second_try_at_a_new_block_takes_over_an_empty_replica_and_no_other() {
    on_three_nodes(async |sim, [a, b, c]| {
        c.env.kill().await;
        let create = async |downstream: &[&Node], new_generation| {
            let mut client = Client::connect(sim, a).await;
            let mut request = WriteBlock { new_generation, ..write_request(1, downstream) };
            request.header.base.block.generation = GENERATION.max(new_generation);
            let reply = client.ask(Op::Write(request)).await;
            (client, reply.status())
        };
        assert_eq!(create(&[b, c], 0).await.1, Error);
        let (mut client, status) = create(&[b], GENERATION + 1).await;
        assert_eq!(status, Success);
        client.write(0, b"data", Mark::Plain).await;
        assert_eq!(create(&[b], GENERATION + 2).await.1, Status::ErrorExists);
        assert_eq!(Client::get(sim, b, 1).await.unwrap(), b"data");
    });
}
