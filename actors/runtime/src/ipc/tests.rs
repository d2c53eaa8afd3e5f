use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hdfs::exception::{DISK_OUT_OF_SPACE, RETRIABLE, SAFE_MODE};
use howdah_protocol::ipc::reply_header::Status;
use howdah_protocol::ipc::{self, CallHeader, ReplyHeader, Sasl};
use howdah_protocol::{Call, RemoteError, rpcs};
use parking_lot::Mutex;
use prost::Message;
use tokio::io::AsyncWriteExt;

use super::{Client, Router};
use crate::sim::Sim;
use crate::wire::{CallError, Frame, FrameReader};
use crate::{Env, Placement};

#[derive(Clone, PartialEq, Message)]
struct Greet {
    #[prost(uint64, tag = 1)]
    after_seconds: u64,
}

#[derive(Clone, PartialEq, Message)]
struct Fail {}

#[derive(Clone, PartialEq, Message)]
struct Unserved {}

rpcs!("Test", User; "greet": Greet => String, "fail": Fail => (), "unserved": Unserved => ());

fn server(env: &Env, port: u16) -> (Env, SocketAddr) {
    let (role, timers) = (env.role("server"), env.clone());
    let listener = role.listen(([127, 0, 0, 1], port).into()).unwrap();
    let address = listener.address();
    let greet = move |call: Call<Greet>| {
        let pause = timers.sleep(Duration::from_secs(call.request.after_seconds));
        async move {
            pause.await;
            Ok(format!("{} at {}", call.context.user, call.context.arrived_on))
        }
    };
    let fail = |_: Call<Fail>| async { Err(RemoteError::io("as asked")) };
    Router::default().route(greet).route(fail).serve(&role, listener, Placement::Home);
    (role, address)
}

fn remote(error: CallError) -> RemoteError {
    match error {
        CallError::Remote(error) => error,
        CallError::Io(error) => panic!("expected the server's answer, got {error}"),
    }
}

#[test]
fn a_slow_call_holds_up_no_other_and_each_carries_its_context() {
    Sim::run(1, async |sim| {
        let (_, address) = server(sim.env(), 0);
        let client = Client::new(sim.env(), address, "Test", "ada/host@REALM");
        let timed =
            async |after_seconds| (client.call(Greet { after_seconds }).await.unwrap(), sim.elapsed().as_secs());
        let greeting = format!("ada at {address}");
        assert_eq!(tokio::join!(biased; timed(9), timed(0)), ((greeting.clone(), 9), (greeting, 0)));
    });
}

#[test]
fn errors_unserved_methods_and_timeouts_leave_the_connection_up() {
    Sim::run(1, async |sim| {
        let (_, address) = server(sim.env(), 0);
        let client = Client::new(sim.env(), address, "Test", "ada").with_timeout(Duration::from_secs(5));
        let slow = client.clone().with_timeout(Duration::from_secs(60));
        let (survivor, ()) = tokio::join!(biased; slow.call(Greet { after_seconds: 30 }), async {
            assert_eq!(remote(client.call(Fail {}).await.unwrap_err()), RemoteError::io("as asked"));
            assert!(remote(client.call(Unserved {}).await.unwrap_err()).is(ipc::NO_SUCH_METHOD));
            let late = client.call(Greet { after_seconds: 6 }).await;
            assert!(matches!(late, Err(CallError::Io(error)) if error.kind() == io::ErrorKind::TimedOut));
            assert_eq!(sim.elapsed().as_secs(), 5);
        });
        assert!(survivor.is_ok());
    });
}

#[test]
fn a_lost_connection_fails_its_calls_and_the_next_call_connects_again() {
    Sim::run(1, async |sim| {
        let (role, address) = server(sim.env(), 0);
        let client = Client::new(sim.env(), address, "Test", "ada");
        let (lost, ()) = tokio::join!(biased; client.call(Greet { after_seconds: 9 }), async {
            sim.env().sleep(Duration::from_secs(1)).await;
            role.kill().await;
        });
        assert_eq!(lost.unwrap_err().to_string(), format!("{address}: the server closed the connection"));
        server(sim.env(), address.port());
        assert!(client.call(Greet::default()).await.is_ok());
    });
}

/// The first reply to these bytes.
#[test]
fn a_refused_call_that_a_silent_server_may_hold_is_repeated_as_itself_or_abandoned() {
    for (class, is_repeated) in [(RETRIABLE, true), (SAFE_MODE, false), (DISK_OUT_OF_SPACE, false)] {
        Sim::run(1, async |sim| {
            let (role, calls) = (sim.env().role("leader"), Arc::new(Mutex::new(Vec::new())));
            let (listener, seen) = (role.listen(([127, 0, 0, 1], 0).into()).unwrap(), calls.clone());
            let addresses = format!("{},{}", server(sim.env(), 0).1, listener.address());
            let refuse_once = move |Call { context, .. }: Call<Greet>| {
                seen.lock().push((context.call_id, context.abandoned));
                let is_first = seen.lock().len() == 1;
                async move { if is_first { Err(RemoteError::new(class, "not now")) } else { Ok(String::new()) } }
            };
            Router::default().route(refuse_once).serve(&role, listener, Placement::Home);
            let (client, slow) = (Client::new(sim.env(), addresses, "Test", "ada"), Greet { after_seconds: 60 });
            assert_eq!(client.call(slow.clone()).await.is_ok(), is_repeated, "{class}");
            client.call(slow).await.unwrap();
            let calls = calls.lock().clone();
            let id = calls[0].0;
            let (repeated, abandoned) = ([(id, None), (id, None), (id + 1, None)], [(id, None), (id + 1, Some(id))]);
            assert_eq!(calls, if is_repeated { &repeated[..] } else { &abandoned }, "{class}");
        });
    }
}

fn reply_to(bytes: &[u8]) -> (ReplyHeader, Bytes) {
    Sim::run(1, async |sim| {
        let mut stream = sim.env().connect(server(sim.env(), 0).1).await.unwrap();
        stream.writer.write_all(bytes).await.unwrap();
        let mut frame = FrameReader::new(stream.reader, 1 << 20).next().await.unwrap().unwrap();
        (ReplyHeader::decode_length_delimited(&mut frame).unwrap(), frame)
    })
}

fn bare_frame(call_id: i32) -> Vec<u8> {
    Frame::default().message(&CallHeader { call_id, ..Default::default() }).into_vec()
}

#[test]
fn a_client_that_offers_sasl_is_told_to_go_on_without() {
    let (header, body) = reply_to(&[&b"hrpc\x09\0\xDF"[..], &bare_frame(ipc::SASL_CALL_ID)].concat());
    assert_eq!((header.call_id, header.status()), (0xFFFF_FFDF, Status::Success));
    assert_eq!(Sasl::decode_length_delimited(body).unwrap().state, 0);
}

#[test]
fn a_broken_conversation_ends_with_its_cause() {
    let after_preamble = |bytes: &[u8]| [&ipc::PREAMBLE[..], bytes].concat();
    for (bytes, cause) in [
        (b"hrpc\x08\0\0".to_vec(), "speaks version 9"),
        (after_preamble(&[0xFF; 4]), "4294967295 bytes is over the limit"),
        (after_preamble(&[0, 0, 0, 2, 9, 9]), "failed to decode"),
        (after_preamble(&bare_frame(0)), "before the connection context"),
        (after_preamble(&bare_frame(ipc::SASL_CALL_ID)), "out of place"),
    ] {
        let (header, _) = reply_to(&bytes);
        assert_eq!(header.status(), Status::Fatal);
        assert!(header.message().contains(cause), "{header:?}");
    }
}
