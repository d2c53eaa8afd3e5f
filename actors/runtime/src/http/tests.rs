use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::testing::Client;
use super::*;
use crate::sim::Sim;

const PIECE: &[u8] = &[7; 64 << 10];

fn describing(name: &'static str) -> impl Fn(Request) -> std::future::Ready<Response> {
    move |request| {
        let line = format!("{name} {} {} {}", request.authority, request.path(), request.query());
        std::future::ready(Response::text(StatusCode::OK, line))
    }
}

async fn echo(mut request: Request) -> Response {
    match request.body.collect(10).await {
        Ok(body) => Response::new(StatusCode::OK).body("text/html", body),
        Err(error) => Response::text(error.status(), error),
    }
}

fn serve(env: &Env, router: Router) -> SocketAddr {
    let listener = env.listen(([127, 0, 0, 1], 9870).into()).unwrap();
    let (address, settings) = (listener.address(), Settings::default().with(Config::HOSTS, "*.Corp.test, listed.test"));
    router.serve(env, Config::from_settings(&settings, Some("advertised.test")).unwrap(), listener);
    address
}

async fn connect(sim: &Sim, router: Router) -> Client {
    Client::connect(sim.env(), serve(sim.env(), router)).await.unwrap()
}

#[test]
fn the_longest_prefix_of_whole_segments_gets_the_request() {
    Sim::run(1, async |sim| {
        let router =
            Router::default().mount("/a", Rule::User, describing("a")).mount("/", Rule::User, describing("rest"));
        let mut client = connect(&sim, router.mount("/a/b", Rule::User, describing("b"))).await;
        for (line, answer) in
            [("GET /a", "a nn:1  \n"), ("GET /a/b/%20?x=1", "b nn:1 /%20 x=1\n"), ("GET /ab", "rest nn:1 /ab \n")]
        {
            assert_eq!(client.request(line, &["Host: nn:1"], b"").await.unwrap().text(), answer);
        }
        assert_eq!(client.request("GET /a", &[], b"").await.unwrap().text(), "a 127.0.0.1:9870  \n");
    });
}

#[test]
fn unknown_hosts_and_other_origins_are_refused() {
    Sim::run(1, async |sim| {
        let mut client = connect(&sim, Router::default().mount("/", Rule::User, describing(""))).await;
        let cases: &[(&[&str], u16)] = &[
            (&["Host: 10.1.2.3:80"], 200),
            (&["Host: [::ffff:10.1.2.3]:80"], 200),
            (&["Host: name_node"], 200),
            (&["Host: Advertised.test:1"], 200),
            (&["Host: listed.test"], 200),
            (&["Host: a.corp.test"], 200),
            (&["Host: notcorp.test"], 403),
            (&["Host: 127.0.0.1.other.test"], 403),
            (&["Host: other.test@localhost"], 400),
            (&["Host: localhost:port"], 400),
            (&["Host: localhost", "Host: other.test"], 400),
            (&["Host: localhost:1", "Origin: http://localhost:1", "Sec-Fetch-Site: same-origin"], 200),
            (&["Host: localhost:1", "Origin: http://localhost:2"], 403),
            (&["Host: localhost:1", "Origin: null"], 403),
            (&["Host: localhost", "Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: script"], 403),
            (&["Host: localhost", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: iframe"], 403),
            (&["Host: localhost", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"], 200),
        ];
        for (headers, status) in cases {
            assert_eq!(client.request("GET /", headers, b"").await.unwrap().status, *status, "{headers:?}");
        }
        let refusal = client.request("GET http://other.test/", &["Host: localhost"], b"").await.unwrap();
        assert!(refusal.text().contains(Config::HOSTS), "{refusal:?}");
    });
}

#[test]
fn only_an_asset_may_run_in_a_browser() {
    Sim::run(1, async |sim| {
        let router = Router::default().mount("/page", Rule::User, async |_| Response::asset("text/html", b"<p>"));
        let mut client = connect(&sim, router.mount("/echo", Rule::User, echo)).await;
        let echoed = client.request("PUT /echo", &[], b"<script>").await.unwrap();
        assert!(echoed.headers["content-security-policy"].starts_with("sandbox;"));
        assert_eq!(echoed.headers["x-content-type-options"], "nosniff");
        let page = client.request("GET /page", &[], b"").await.unwrap();
        assert!(page.headers["content-security-policy"].starts_with("default-src 'self';"));
    });
}

#[test]
fn an_idle_connection_lasts_but_a_stalled_head_does_not() {
    Sim::run(1, async |sim| {
        let mut client = connect(&sim, Router::default().mount("/", Rule::User, echo)).await;
        for _ in 0..2 {
            sim.env().sleep(Duration::from_secs(3600)).await;
            assert_eq!(client.request("PUT /", &[], b"hello").await.unwrap().text(), "hello");
        }
        client.send("GET / HT").await.unwrap();
        sim.env().sleep(Duration::from_secs(20)).await;
        client.send("TP/1.1\r\n").await.unwrap();
        assert_eq!(client.reply().await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        assert_eq!(sim.elapsed().as_secs(), 7230);
    });
}

#[test]
fn a_request_past_a_limit_is_told_so() {
    Sim::run(1, async |sim| {
        let address = serve(sim.env(), Router::default().mount("/", Rule::User, echo));
        let long_header = format!("X: {}\r\n\r\n", "x".repeat(MAX_HEAD_BYTES));
        // The client is still sending this when it is refused.
        let long_body = format!("Content-Length: 4000000\r\n\r\n{}", "x".repeat(4_000_000));
        for (rest, status) in [
            (long_header.as_str(), 431),
            (long_body.as_str(), 413),
            ("Content-Length: 99999999999\r\nExpect: 100-continue\r\n\r\n", 413),
            ("Transfer-Encoding: chunked\r\n\r\n6\r\nabcdef\r\n6\r\nabcdef\r\n", 413),
            ("Transfer-Encoding: chunked\r\n\r\nnonsense\r\n", 400),
            ("Content-Length: 5\r\n\r\nabc", 408),
        ] {
            let mut client = Client::connect(sim.env(), address).await.unwrap();
            client.send(format!("PUT / HTTP/1.1\r\n{rest}")).await.unwrap();
            let reply = client.reply().await.unwrap();
            assert_eq!((reply.status, reply.headers["connection"].as_str()), (status, "close"));
        }
    });
}

#[test]
fn a_stream_keeps_pace_with_its_reader_and_is_dropped_when_that_stalls() {
    Sim::run(1, async |sim| {
        let made = Arc::new(AtomicUsize::new(0));
        let counter = Arc::downgrade(&made);
        let endless = move |_| {
            let made = counter.upgrade().unwrap();
            let pieces = stream::repeat_with(move || {
                made.fetch_add(PIECE.len(), Ordering::Relaxed);
                Ok(Bytes::from_static(PIECE))
            });
            std::future::ready(Response::new(StatusCode::OK).stream("application/octet-stream", None, pieces))
        };
        let mut client = connect(&sim, Router::default().mount("/", Rule::User, endless)).await;
        client.send("GET / HTTP/1.1\r\n\r\n").await.unwrap();
        sim.env().sleep(DEFAULT_STALL_LIMIT - Duration::from_secs(1)).await;
        assert!(made.load(Ordering::Relaxed) < 2 << 20);
        assert_eq!(Arc::strong_count(&made), 2);
        sim.env().sleep(Duration::from_secs(2)).await;
        assert_eq!(Arc::strong_count(&made), 1);
    });
}

#[test]
fn a_stream_that_fails_does_not_look_whole() {
    Sim::run(1, async |sim| {
        let pieces = async |request: Request| {
            let failure = (request.query() == "fail").then(|| Err(io::Error::other("lost")));
            let pieces = stream::iter([Ok(Bytes::from_static(PIECE))]).chain(stream::iter(failure));
            Response::new(StatusCode::OK).stream("application/octet-stream", None, pieces)
        };
        let mut client = connect(&sim, Router::default().mount("/", Rule::User, pieces)).await;
        assert_eq!(client.request("GET /", &[], b"").await.unwrap().body, PIECE);
        assert_eq!(client.request("GET /?fail", &[], b"").await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    });
}
