use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::Call;
use howdah_protocol::hbase::rpc::{self, CellBlock, ConnectionHeader, RequestHeader, ResponseHeader};
use howdah_protocol::hbase::{
    ClusterIdResponse, GetConnectionRegistryRequest, GetRequest, ScanRequest, ScanResponse, WithCells, exception,
};
use prost::Message;
use tokio::io::AsyncWriteExt;

use super::{Client, Router};
use crate::sim::Sim;
use crate::wire::{CallError, Frame, FrameReader};
use crate::{Counter, Env, Placement};

const MINUTE: Duration = Duration::from_secs(60);

/// Answers a scan with its own cells, the seconds left to it as the id, and whether it had a codec as `heartbeat`.
fn server(env: &Env) -> String {
    let (listener, clock) = (env.listen(([127, 0, 0, 1], 0).into()).unwrap(), env.clone());
    let address = listener.address().to_string();
    let scan = move |Call { context, request }: Call<WithCells<ScanRequest>>| {
        let scanner_id = context.deadline.map(|deadline| (deadline - clock.now()).as_secs());
        let message = ScanResponse { scanner_id, heartbeat: Some(request.codec), ..Default::default() };
        async { Ok(WithCells::new(message, request.cells)) }
    };
    let registry = |_: Call<GetConnectionRegistryRequest>| async { Ok(ClusterIdResponse { cluster_id: "c".into() }) };
    Router::default().route(scan).route(registry).serve(env, listener, Placement::Home);
    address
}

/// Sends raw bytes, and gives the first `count` replies.
fn exchange(parts: &[&[u8]], count: usize) -> Vec<(ResponseHeader, Bytes)> {
    Sim::run(1, async |sim| {
        let mut stream = sim.env().connect(server(sim.env())).await.unwrap();
        stream.writer.write_all(&parts.concat()).await.unwrap();
        let (mut frames, mut replies) = (FrameReader::new(stream.reader, 1 << 20), Vec::new());
        for _ in 0..count {
            let mut frame = frames.next().await.unwrap().unwrap();
            replies.push((ResponseHeader::decode_length_delimited(&mut frame).unwrap(), frame));
        }
        replies
    })
}

fn introduction(header: ConnectionHeader) -> Vec<u8> {
    let header = ConnectionHeader { service: Some("ClientService".into()), ..header };
    [&rpc::PREAMBLE[..], &Frame::default().tail(header.encode_to_vec().into()).into_vec()].concat()
}

fn scan(cell_block: Option<CellBlock>) -> Vec<u8> {
    let header = RequestHeader { call_id: 9, method: Some("Scan".into()), cell_block, ..Default::default() };
    Frame::default().message(&header).message(&ScanRequest::default()).into_vec()
}

fn class(reply: &(ResponseHeader, Bytes)) -> &str {
    &reply.0.exception.as_ref().unwrap().class
}

#[test]
fn a_call_carries_cells_and_its_deadline_also_after_an_unserved_one() {
    Sim::run(1, async |sim| {
        let (address, client) = (server(sim.env()), Client::new(sim.env(), "ada"));
        let Err(CallError::Remote(refusal)) =
            client.call(&address, &WithCells::from(GetRequest::default()), MINUTE).await
        else {
            panic!("Get is not routed")
        };
        assert_eq!(refusal, exception::refusal("Howdah does not serve the method Get of ClientService"));
        let reply =
            client.call(&address, &WithCells::new(ScanRequest::default(), "cells".into()), MINUTE).await.unwrap();
        assert_eq!((reply.message.scanner_id, reply.message.heartbeat), (Some(60), Some(true)));
        assert_eq!(reply.cells, "cells");
    });
}

#[test]
fn the_registry_preamble_gets_the_cluster_id_even_after_the_security_preamble() {
    let replies = exchange(&[rpc::SECURITY_PREAMBLE, rpc::REGISTRY_PREAMBLE], 2);
    assert_eq!(class(&replies[0]), exception::SECURITY_NOT_ENABLED);
    assert_eq!(replies[1].0.call_id, rpc::CONNECTION_CALL_ID);
    assert_eq!(ClusterIdResponse::decode_length_delimited(&replies[1].1[..]).unwrap().cluster_id, "c");
}

#[test]
fn a_cell_block_that_is_not_there_fails_its_call_alone() {
    let replies = exchange(&[&introduction(Default::default()), &scan(Some(CellBlock { length: 5 })), &scan(None)], 2);
    assert_eq!((replies[0].0.call_id, class(&replies[0])), (9, exception::DO_NOT_RETRY));
    let reply = ScanResponse::decode_length_delimited(&replies[1].1[..]).unwrap();
    assert_eq!((reply.scanner_id, reply.heartbeat), (None, Some(false)));
}

#[test]
fn a_connection_that_cannot_be_served_is_told_why() {
    let plain = introduction(Default::default());
    let coded = introduction(ConnectionHeader { codec: Some("other".into()), ..Default::default() });
    let compressed = introduction(ConnectionHeader { compressor: Some("snappy".into()), ..Default::default() });
    let cases: [(&[&[u8]], _); 6] = [
        (&[b"GET / HTTP/1.1"], exception::FATAL_CONNECTION),
        (&[b"HBas\x01\x50"], exception::WRONG_VERSION),
        (&[&coded], exception::UNSUPPORTED_CODEC),
        (&[&compressed], exception::UNSUPPORTED_COMPRESSOR),
        (&[&plain, b"\x7F\xFF\xFF\xFF"], exception::REQUEST_TOO_BIG),
        (&[&plain, b"\0\0\0\x01\xFF"], exception::FATAL_CONNECTION),
    ];
    for (sent, expected) in cases {
        let reply = &exchange(sent, 1)[0];
        assert_eq!((reply.0.call_id, class(reply)), (rpc::CONNECTION_CALL_ID, expected));
    }
}

#[test]
fn clients_that_never_read_hold_a_bounded_backlog_and_keep_no_other_waiting() {
    Sim::run(1, async |sim| {
        let (env, served) = (&sim.env().with_memory_budget(4 << 30), Counter::<u64>::default());
        let (listener, cells) = (env.listen(([127, 0, 0, 1], 0).into()).unwrap(), Bytes::from(vec![0; 16 << 20]));
        let (address, counter) = (listener.address().to_string(), served.clone());
        let large = move |_: Call<WithCells<ScanRequest>>| {
            counter.inc();
            std::future::ready(Ok(WithCells::new(ScanResponse::default(), cells.clone())))
        };
        Router::default().route(large).serve(env, listener, Placement::Home);
        let mut deaf = Vec::new();
        for _ in 0..20 {
            let mut stream = env.connect(&address).await.unwrap();
            let calls = [introduction(ConnectionHeader::default()), scan(None).repeat(100)];
            stream.writer.write_all(&calls.concat()).await.unwrap();
            deaf.push(stream);
        }
        env.sleep(Duration::from_millis(500)).await;
        // As many as fill an eighth of the budget, and one for each connection.
        assert!((32..=32 + 20).contains(&served.get()), "{}", served.get());
        let request = WithCells::from(ScanRequest::default());
        let reply = Client::new(env, "ada").call(&address, &request, Duration::from_millis(400)).await.unwrap();
        assert_eq!(reply.cells.len(), 16 << 20);
        env.sleep(Duration::from_secs(2)).await;
        assert_eq!(deaf[0].writer.write(b"?").await.unwrap_err().kind(), std::io::ErrorKind::BrokenPipe);
    });
}
