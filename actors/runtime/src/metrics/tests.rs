use std::time::Duration;

use howdah_protocol::hdfs::{CLIENT_PROTOCOL, Delete, Mkdirs, Verdict};
use howdah_protocol::{Call, RemoteError};

use super::*;
use crate::sim::Sim;
use crate::{Placement, ipc};

#[test]
fn a_latency_on_a_bound_falls_in_that_bucket() {
    let metrics = Metrics::default().with_label("name", "a\"b\\c\n'é");
    let histogram = metrics.histogram("wait_seconds", "");
    [0, 25, 26, 50, 51, 3_600_000_000].into_iter().for_each(|micros| histogram.observe(Duration::from_micros(micros)));
    let text = metrics.render();
    for (bound, count) in [("0.000025", 2), ("0.00005", 4), ("0.0001", 5), ("13.1072", 5), ("+Inf", 6)] {
        let line = text.lines().find(|line| line.contains(&format!("le=\"{bound}\""))).expect(&text);
        assert!(line.contains(r#"name="a\"b\\c\n'é""#) && line.ends_with(&format!(" {count}")), "{line}");
    }
}

#[test]
fn a_quantile_is_of_what_came_since() {
    let histogram = Histogram::default();
    histogram.observe(Duration::from_secs(100));
    let before = histogram.distribution();
    assert_eq!((before.quantile(0.5), before.since(&before).quantile(0.5)), (Some(13.1072), None));
    (0..10).for_each(|_| histogram.observe(Duration::from_micros(150)));
    let median = histogram.distribution().since(&before).quantile(0.5).unwrap();
    assert!((median - 150e-6).abs() < 1e-12, "{median}");
}

#[test]
fn a_server_counts_calls_errors_time_and_bytes_and_no_unknown_name() {
    Sim::run(1, async |sim| {
        let (env, clock) = (sim.env(), sim.env().clone());
        let listener = env.listen(([127, 0, 0, 1], 0).into()).unwrap().metered(env.metrics());
        let client = ipc::Client::new(env, listener.address(), CLIENT_PROTOCOL, "ada");
        let mkdirs = move |call: Call<Mkdirs>| {
            let pause = clock.sleep(Duration::from_secs(1));
            async move {
                pause.await;
                if call.request.path.is_empty() { Err(RemoteError::io("no path")) } else { Ok(Verdict::from(true)) }
            }
        };
        ipc::Router::default().route(mkdirs).serve(env, listener, Placement::Home);
        client.call(Mkdirs { path: "x".repeat(5000), ..Mkdirs::default() }).await.unwrap();
        client.call(Mkdirs::default()).await.unwrap_err();
        client.call(Delete::default()).await.unwrap_err();

        let text = env.metrics().render();
        for (name, value) in [("calls_total", "2"), ("errors_total", "1"), ("latency_seconds_sum", "2.0")] {
            let line = format!("howdah_rpc_{name}{{service=\"ClientProtocol\",method=\"mkdirs\"}} {value}");
            assert!(text.contains(&line), "{line} in {text}");
        }
        assert!(!text.contains("delete"), "{text}");
        let count = |name| env.metrics().all::<Counter>(name)[0].1.get();
        assert_eq!(count("rpc_unknown_calls"), 1);
        assert!((5000..6000).contains(&count("received_bytes")) && (100..1000).contains(&count("sent_bytes")));
    });
}
