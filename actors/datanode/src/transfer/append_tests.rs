use howdah_protocol::hdfs::block_checksum_options::Kind;
use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::op_reply::ChecksumInfo;
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{BlockChecksumOptions, ChecksumType, PoolBlock, WriteBlock, op_header};
use howdah_runtime::sim::Sim;
use md5::{Digest, Md5};

use super::*;
use crate::testing::{Client, GENERATION, Mark, Node, block, content, on_three_nodes, packet_under, write_request};

fn append(stage: Stage, downstream: &[&Node], length: u64, new_generation: u64) -> WriteBlock {
    WriteBlock { stage: stage.into(), new_generation, min_bytes_received: length, ..write_request(1, downstream) }
}

async fn open(sim: &Sim, node: &Node, request: WriteBlock) -> Result<Client, String> {
    let mut client = Client::connect(sim, node).await;
    let reply = client.ask(Op::Write(request)).await;
    if reply.is_success() { Ok(client) } else { Err(reply.message().to_owned()) }
}

async fn digest(sim: &Sim, node: &Node, kind: Kind, length: u64) -> ChecksumInfo {
    let header = op_header::Base { block: PoolBlock { length: Some(length), ..block(1) }, token: None };
    let options = Some(BlockChecksumOptions { kind: Some(kind.into()), stripe_length: None });
    Client::connect(sim, node).await.ask(Op::Checksum(BlockChecksum { header, options })).await.checksum.unwrap()
}

fn sums(checksum: Checksum, data: &[u8]) -> Vec<u8> {
    let mut sums = Vec::new();
    checksum.compute(data, &mut sums);
    sums
}

#[test]
fn an_append_resumes_inside_a_chunk_under_the_same_generation_or_a_new_one() {
    on_three_nodes(async |sim, [a, b, c]| {
        let data = content(2000);
        Client::put(sim, 1, &[a, b, c], &data[..100]).await;
        for (generation, from, edge, to) in [(GENERATION, 100, 512, 700), (GENERATION + 1, 700, 1024, 2000)] {
            let mut client = open(sim, a, append(Stage::Append, &[b, c], from as u64, generation)).await.unwrap();
            assert_eq!(Client::get(sim, c, 1).await.unwrap(), data[..from]);
            client.write(from, &data[from..edge], Mark::Plain).await;
            client.write(edge, &data[edge..to], Mark::Last).await;
            for node in [a, b, c] {
                assert_eq!(Client::get(sim, node, 1).await.unwrap(), data[..to]);
            }
        }
    });
}

#[test]
fn an_append_with_another_checksum_type_is_stored_under_the_replicas_own() {
    on_three_nodes(async |sim, [a, b, _]| {
        let (data, crc32) = (content(1500), Checksum::new(1, 512).unwrap());
        Client::put(sim, 1, &[a, b], &data[..100]).await;
        let request = WriteBlock { checksum: crc32.into(), ..append(Stage::Append, &[b], 100, 1002) };
        let mut client = open(sim, a, request).await.unwrap();
        for (from, to, mark) in [(100, 512, Mark::Plain), (512, 700, Mark::Plain), (512, 1500, Mark::Last)] {
            client.send(packet_under(crc32, 0, from, &data[from..to], mark)).await;
            assert_eq!(client.ack().await.1, [Status::Success; 2]);
        }
        assert_eq!(Client::get(sim, b, 1).await.unwrap(), data);
        assert_eq!(digest(sim, b, Kind::Md5OfCrcs, 1500).await.kind(), ChecksumType::Crc32c);
    });
}

#[test]
fn an_append_that_does_not_fit_the_replica_is_refused_and_its_recovery_fences_it() {
    on_three_nodes(async |sim, [a, b, _]| {
        Client::put(sim, 1, &[a, b], b"data").await;
        let refusal = async |request| open(sim, a, request).await.err().unwrap();
        let other_chunks = Checksum::new(2, 1024).unwrap().into();
        assert!(refusal(append(Stage::Append, &[], 3, 1002)).await.ends_with("the writer expects 3..=3"));
        assert!(refusal(append(Stage::Append, &[], 4, 1000)).await.ends_with("from generation 1001 to 1000"));
        let request = WriteBlock { checksum: other_chunks, ..append(Stage::Append, &[], 4, 1002) };
        assert!(refusal(request).await.ends_with("for each 512 bytes, not for each 1024"));

        let mut first = open(sim, a, append(Stage::Append, &[], 4, 1002)).await.unwrap();
        assert!(refusal(append(Stage::Append, &[], 4, 1003)).await.ends_with("cannot be appended to"));
        let mut second = open(sim, a, append(Stage::AppendRecovery, &[b], 4, 1003)).await.unwrap();
        assert_eq!(first.try_write(4, b" lost", Mark::Plain).await, [Status::Error]);
        second.write(4, b" kept", Mark::Last).await;
        assert_eq!(Client::get(sim, a, 1).await.unwrap(), b"data kept");
    });
}

#[test]
fn a_block_checksum_covers_the_bytes_asked_for_as_far_as_there_are_any() {
    on_three_nodes(async |sim, [a, ..]| {
        let data = content(1300);
        Client::put(sim, 1, &[a], &data).await;
        let one_chunk = Checksum::new(2, 1 << 20).unwrap();
        for length in [1, 512, 700, 1024, 1299, 1300, 5000] {
            let part = &data[..length.min(1300)];
            let md5 = digest(sim, a, Kind::Md5OfCrcs, length as u64).await;
            assert_eq!(md5.digest[..], Md5::digest(sums(Checksum::CRC32C, part))[..], "{length}");
            assert_eq!((md5.bytes_per_checksum, md5.chunks), (512, 3));
            assert_eq!(digest(sim, a, Kind::CompositeCrc, length as u64).await.digest, sums(one_chunk, part));
        }
    });
}
