//! Who gets in on a secured cluster, as far as that takes no KDC.

use howdah_protocol::Scope;
use howdah_runtime::Settings;
use howdah_runtime::security::sasl::frame;
use howdah_runtime::sim::Sim;
use howdah_security::layer::Layer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::encoding::Protocol;
use super::sasl::Front;
use super::*;
use crate::testing::{claims, last_words, with_gateway};

fn call(method: &str, protocol: Protocol, is_framed: bool, argument: Vec<u8>) -> Vec<u8> {
    let envelope = Envelope { protocol, is_framed, kind: CALL, method: method.into(), sequence: 1 };
    envelope.encode(&Value::record([Value::binary(argument)]))
}

fn list_tables() -> Vec<u8> {
    call("getTableNames", Protocol::Binary, false, Vec::new())
}

fn step(status: u8, payload: &[u8]) -> Vec<u8> {
    [vec![status], frame(payload)].concat()
}

#[test]
fn a_connection_without_a_certificate_is_told_what_it_lacks_in_its_own_protocol() {
    with_gateway(Settings::default(), async |it| {
        let denied = "AccessDeniedException: this port needs TLS with a client certificate";
        for (request, start, words) in [
            (list_tables(), "\u{fffd}\u{1}\0\u{2}", denied),
            (call("getRow", Protocol::Compact, true, vec![0; 9000]), "\0\0", denied),
            (call("getClusterId", Protocol::Binary, false, Vec::new()), "\u{fffd}\u{1}\0\u{3}", "needs TLS"),
            (step(sasl::START, b"GSSAPI"), "\u{3}", "needs TLS"),
            (b"POST / HTTP/1.1\r\n\r\n".into(), "HTTP/1.0 403", "needs TLS"),
        ] {
            for stream in [it.env.connect(it.thrift).await.unwrap(), it.connect_tls(it.thrift, None).await] {
                let reply = last_words(stream, &request).await;
                assert!(reply.starts_with(start) && reply.contains(words), "{reply:?}");
            }
        }
    });
}

#[test]
fn a_certificate_counts_as_its_user_until_it_is_revoked() {
    with_gateway(Settings::default(), async |it| {
        let ada = claims("ada", Scope::Everything, 7);
        let mut stream = it.connect_tls(it.thrift, Some(&ada)).await;
        stream.writer.write_all(&list_tables()).await.unwrap();
        let mut reply = Vec::new();
        while !String::from_utf8_lossy(&reply).contains("seen ") || !reply.ends_with(&[0, 0]) {
            assert_ne!(stream.reader.read_buf(&mut reply).await.unwrap(), 0, "{}", reply.escape_ascii());
        }
        let expected = "org.apache.hadoop.hbase.security.AccessDeniedException: seen ada Everything 7";
        assert!(String::from_utf8_lossy(&reply).contains(expected), "{}", reply.escape_ascii());
        it.revoke(7);
        assert_eq!(it.env.timeout(Duration::from_secs(60), last_words(stream, b"")).await.unwrap(), "");
        let reply = last_words(it.connect_tls(it.thrift, Some(&ada)).await, &list_tables()).await;
        assert!(reply.contains("has been revoked"), "{reply:?}");
    });
}

#[test]
fn a_bad_step_of_sasl_is_refused_with_its_cause() {
    let settings = Settings::default()
        .with(security::Config::AUTHENTICATION, "kerberos")
        .with("dfs.namenode.kerberos.principal", "hdfs/localhost@EXAMPLE.COM")
        .with("hbase.thrift.kerberos.principal", "hbase/localhost@EXAMPLE.COM")
        .with("hbase.thrift.keytab.file", "/none");
    with_gateway(settings, async |it| {
        let after_start = |rest: &[u8]| [&step(sasl::START, b"GSSAPI"), rest].concat();
        for (request, cause) in [
            (step(sasl::START, b"PLAIN"), "is GSSAPI"),
            (vec![sasl::START, 0xff, 0xff, 0xff, 0xff], "over a handshake's limit"),
            (after_start(&[2, 0, 1, 0, 1]), "over a handshake's limit"),
            (after_start(&step(4, b"no ticket")), "the status 4"),
            (after_start(&step(2, b"no ticket")), ""),
        ] {
            let reply = last_words(it.env.connect(it.thrift).await.unwrap(), &request).await;
            assert!(reply.starts_with('\u{3}') && reply.contains(cause), "{reply:?}");
        }
        let reply = last_words(it.env.connect(it.thrift).await.unwrap(), &list_tables()).await;
        assert!(reply.contains("needs a Kerberos ticket"), "{reply:?}");
    });
}

#[test]
fn a_call_may_lie_in_several_wrapped_frames_and_a_reply_has_one() {
    Sim::run(1, async |sim| {
        let (env, key) = (sim.env(), [&[1; 16][..], &[2; 16]]);
        let frames = || Frames::new(Some(Layer::aes_ctr(key, key).unwrap()));
        let listener = env.listen(([127, 0, 0, 1], 0).into()).unwrap();
        let mut client = env.connect(listener.address()).await.unwrap();
        let (arrivals, mut arrived) = tokio::sync::mpsc::channel(1);
        env.serve(listener, Placement::Home, move |stream| {
            assert!(arrivals.try_send(stream).is_ok());
            std::future::pending()
        });
        let Stream { reader, writer, .. } = arrived.recv().await.unwrap();
        let (mut own, mut transport) = (frames(), Transport::new(env.clone(), reader, writer, Some(frames()), 1 << 20));
        let sending = async {
            for part in call("getRow", Protocol::Binary, false, vec![7; 100_000]).chunks(30_000) {
                client.writer.write_all(&own.enclose(part).unwrap()).await.unwrap();
            }
        };
        let ((), received) = tokio::join!(biased; sending, transport.receive());
        let Received::Message(envelope, body) = received.unwrap() else { panic!("it is no message") };
        assert_eq!((&*envelope.method, body.len()), ("getRow", 100_008));
        let receiving = async {
            loop {
                match own.open(1 << 20).unwrap() {
                    Front::Opened(reply) => return reply,
                    Front::Short(_) => assert_ne!(client.reader.read_buf(&mut own.arrived).await.unwrap(), 0),
                }
            }
        };
        let (sent, reply) = tokio::join!(biased; transport.send(&body), receiving);
        assert!(sent.is_ok() && reply == body);
    });
}
