//! What needs no tables: the transports, the protocols and their limits. `tests/interop` tries the calls.

use std::time::Duration;

use howdah_runtime::sim::Sim;
use howdah_runtime::{Settings, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::encoding::{EXCEPTION, Protocol, Type};
use super::*;

const LIMIT: usize = 4096;
const FORMS: [(Protocol, bool); 4] =
    [(Protocol::Binary, false), (Protocol::Binary, true), (Protocol::Compact, false), (Protocol::Compact, true)];

fn with_gateway(story: impl AsyncFnOnce(&Env, &dyn Fn() -> futures::future::BoxFuture<'static, Stream>)) {
    Sim::run(1, async |sim| {
        let env = sim.env().clone();
        let listener = env.listen(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, settings) = (listener.address(), Settings::default().with(Config::MAX_REQUEST, LIMIT));
        start(env.role("gateway"), Config::from_settings(&settings, Vec::new()).unwrap(), listener);
        let connect = || {
            let env = env.clone();
            Box::pin(async move { env.connect(address).await.unwrap() }) as _
        };
        story(&env, &connect).await;
    });
}

fn envelope((protocol, is_framed): (Protocol, bool), kind: u8, method: &str) -> Envelope {
    Envelope { protocol, is_framed, kind, method: method.into(), sequence: -7 }
}

fn type_reply(form: (Protocol, bool)) -> Vec<u8> {
    envelope(form, REPLY, "getThriftServerType").encode(&Value::Struct(vec![(0, Value::i32(1))]))
}

async fn expect(stream: &mut Stream, expected: &[u8]) {
    let mut reply = vec![0; expected.len()];
    stream.reader.read_exact(&mut reply).await.unwrap();
    assert_eq!(reply.escape_ascii().to_string(), expected.escape_ascii().to_string());
}

async fn last_words(mut stream: Stream, request: &[u8]) -> String {
    stream.writer.write_all(request).await.unwrap();
    let mut reply = Vec::new();
    stream.reader.read_to_end(&mut reply).await.unwrap();
    String::from_utf8_lossy(&reply).into()
}

/// The reply of a gateway with the default limits, and without a cluster.
fn reply_to(method: &str, arguments: impl IntoIterator<Item = Value>) -> String {
    let request = envelope(FORMS[3], CALL, method).encode(&Value::record(arguments));
    Sim::run(1, async |sim| {
        let listener = sim.env().listen(([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.address();
        start(sim.env().clone(), Config::from_settings(&Settings::default(), Vec::new()).unwrap(), listener);
        let mut stream = sim.env().connect(address).await.unwrap();
        stream.writer.write_all(&request).await.unwrap();
        stream.writer.shutdown().await.unwrap();
        last_words(stream, b"").await
    })
}

fn empty_structs(count: usize) -> Value {
    Value::structs((0..count).map(|_| Value::record([])))
}

#[test]
fn each_form_is_answered_in_kind_however_it_is_cut_and_however_long_the_connection_was_idle() {
    with_gateway(async |env, connect| {
        let mut stream = connect().await;
        let unknown = Value::Struct(vec![
            (1, Value::Bool(true)),
            (40, Value::List(Type::I64, (0..20).map(|shift| Value::i64(-1 << (3 * shift))).collect())),
            (41, Value::Map(Type::Struct, vec![(b"key".into(), Value::record([Value::Bool(false)]))])),
        ]);
        for form in FORMS {
            for byte in envelope(form, CALL, "getThriftServerType").encode(&unknown) {
                stream.writer.write_all(&[byte]).await.unwrap();
                env.sleep(Duration::from_secs(1)).await;
            }
            expect(&mut stream, &type_reply(form)).await;
            env.sleep(Duration::from_secs(8 * 3600)).await;
        }
    });
}

#[test]
fn the_binary_protocol_without_versions_is_understood() {
    with_gateway(async |_, connect| {
        let (mut stream, call) = (connect().await, b"\0\0\0\x13getThriftServerType\x01\xff\xff\xff\xf9\0");
        stream.writer.write_all(&[&call[..], b"\0\0\0\x1d", call].concat()).await.unwrap();
        expect(&mut stream, &[type_reply(FORMS[0]), type_reply(FORMS[1])].concat()).await;
    });
}

#[test]
fn a_wrong_call_gets_an_exception_on_a_connection_that_stays_up() {
    with_gateway(async |_, connect| {
        let mut stream = connect().await;
        let cases = [
            ("ping", Value::i32(1), "Invalid method name: 'ping'; this port serves HBase's Thrift 1 and 2", 1),
            ("scannerClose", Value::binary("1"), "a value has the type Binary, where I32 belongs", 7),
        ];
        for (method, argument, cause, kind) in cases {
            stream
                .writer
                .write_all(&envelope(FORMS[2], CALL, method).encode(&Value::record([argument])))
                .await
                .unwrap();
            let exception = Value::record([Value::binary(cause), Value::i32(kind)]);
            expect(&mut stream, &envelope(FORMS[2], EXCEPTION, method).encode(&exception)).await;
        }
    });
}

#[test]
fn what_is_past_a_limit_is_refused_from_its_first_bytes() {
    with_gateway(async |_, connect| {
        let deep = (0..decoding::MAX_DEPTH).fold(Value::record([]), |inner, _| Value::record([inner]));
        for form in FORMS {
            let large = envelope(form, CALL, "get").encode(&Value::record([Value::Binary(vec![0; LIMIT])]));
            assert!(last_words(connect().await, &large[..40]).await.contains("over the limit of 4096"));
        }
        let deep = envelope(FORMS[0], CALL, "get").encode(&deep);
        assert!(last_words(connect().await, &deep).await.contains("nested more than 64 deep"));
        let endless_list = b"\x80\x01\0\x01\0\0\0\x03get\0\0\0\0\x0f\0\x01\x0c\x7f\xff\xff\xff";
        assert!(last_words(connect().await, endless_list).await.contains("over the limit of 4096"));
        assert!(last_words(connect().await, b"POST / HTTP/1.1\r\n").await.starts_with("HTTP/1.0 400"));
        assert_eq!(last_words(connect().await, b"\x80\x01\0\x01\0\0").await, "");
    });
}

#[test]
fn a_long_key_with_many_cells_is_refused_before_they_are_made() {
    let (table, row) = (|| Value::binary("t"), || Value::binary([b'r'; 30_000]));
    let strings = || Value::List(Type::Binary, (0..10_000).map(|_| Value::binary("f:")).collect());
    for reply in [
        reply_to("mutateRow", [table(), row(), empty_structs(10_000)]),
        reply_to("mutateRows", [table(), Value::structs([Value::record([row(), empty_structs(10_000)])])]),
        reply_to("append", [Value::record([table(), row(), strings(), strings()])]),
    ] {
        assert!(reply.contains("the keys of the cells come to more than"), "{reply}");
    }
}

#[test]
fn a_list_of_structs_has_the_limit_of_any_other() {
    assert!(reply_to("incrementRows", [empty_structs(1_000_001)]).contains("over the limit of 1000000"));
}

#[test]
fn a_schema_of_too_many_families_is_refused() {
    assert!(reply_to("createTable", [Value::binary("t"), empty_structs(1001)]).contains("1001 families is over"));
}

#[test]
fn no_damaged_message_causes_a_panic() {
    let mutation = Value::record([Value::Bool(true), Value::binary("f:q")]);
    let attributes = Value::Map(Type::Binary, vec![(b"k".into(), Value::binary("v"))]);
    let arguments = Value::record([Value::structs([mutation]), attributes, Value::i64(i64::MIN)]);
    let read = |bytes: &[u8]| {
        let arguments = Struct::at(Cursor::open(bytes, false)?.1)?;
        let flags = arguments.need::<fields::Structs<'_>>(1, "")?.take(9).map(|it| it?.need::<bool>(1, ""));
        let flags = flags.collect::<Result<Vec<_>, _>>()?;
        Ok::<_, decoding::Fault>((flags, arguments.need::<Pairs<'_>>(2, "")?.0.concat(), arguments.need(3, "")?))
    };
    for form in [FORMS[0], FORMS[2]] {
        let message = envelope(form, CALL, "m").encode(&arguments);
        assert_eq!(read(&message).unwrap(), (vec![true], b"kv".to_vec(), i64::MIN));
        for at in 0..message.len() {
            assert!(matches!(read(&message[..at]), Err(decoding::Fault::Short(_))), "cut at {at}");
            (0..=255).for_each(|byte| drop(read(&[&message[..at], &[byte], &message[at + 1..]].concat())));
        }
    }
}
