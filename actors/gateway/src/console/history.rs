//! The last minutes of this process's work, kept so that a chart is full when its page opens.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use howdah_runtime::{Counter, Distribution, Env, Histogram, Labels, Metrics};
use parking_lot::Mutex;

pub const PERIOD: Duration = Duration::from_secs(2);
const SAMPLES: usize = 151;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Files,
    Tables,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Files, Self::Tables];

    pub fn name(self) -> &'static str {
        ["Files", "Tables"][self as usize]
    }

    /// None for what is no work of clients: heartbeats, reports, and the asking after the cluster's status.
    pub fn of_call(labels: &Labels) -> Option<Self> {
        match labels.get("service") {
            "ClientProtocol" => Some(Self::Files),
            "ClientService" | "MasterService" if labels.get("method") != "GetClusterStatus" => Some(Self::Tables),
            _ => None,
        }
    }

    /// The one that its data goes through.
    pub fn data_port(self) -> &'static str {
        ["datanode", "regionserver"][self as usize]
    }

    pub fn call_ports(self) -> &'static [&'static str] {
        [&["hdfs"][..], &["hbase", "regionserver"]][self as usize]
    }
}

/// Since the process started.
struct Totals {
    calls: Distribution,
    read: u64,
    written: u64,
}

/// One period of one side.
#[derive(Clone, Copy)]
pub struct Sample {
    pub calls_a_second: f64,
    pub slow_call_seconds: Option<f64>,
    pub read_a_second: f64,
    pub written_a_second: f64,
}

pub struct History(Arc<Mutex<VecDeque<[Sample; 2]>>>);

impl History {
    pub fn record(env: &Env) -> Self {
        let samples = Arc::new(Mutex::new(VecDeque::new()));
        let (own, kept) = (env.clone(), samples.clone());
        env.spawn(async move {
            let mut before = (own.now(), totals(own.metrics()));
            loop {
                own.sleep(PERIOD).await;
                let now = (own.now(), totals(own.metrics()));
                let mut kept = kept.lock();
                if kept.len() == SAMPLES {
                    kept.pop_front();
                }
                kept.push_back([0, 1].map(|side| now.1[side].since(&before.1[side], now.0 - before.0)));
                before = now;
            }
        });
        Self(samples)
    }

    /// The oldest first.
    pub fn of(&self, side: Side) -> Vec<Sample> {
        self.0.lock().iter().map(|sample| sample[side as usize]).collect()
    }
}

fn totals(metrics: &Metrics) -> [Totals; 2] {
    let calls = metrics.all::<Histogram>("rpc_latency_seconds");
    let (sent, received) = (metrics.all::<Counter>("sent_bytes"), metrics.all::<Counter>("received_bytes"));
    Side::BOTH.map(|side| {
        let bytes = |ports: &[(Labels, Counter)]| {
            ports.iter().filter(|(labels, _)| labels.get("port") == side.data_port()).map(|it| it.1.get()).sum()
        };
        let calls = calls.iter().filter(|(labels, _)| Side::of_call(labels) == Some(side));
        Totals { calls: calls.map(|it| it.1.distribution()).sum(), read: bytes(&sent), written: bytes(&received) }
    })
}

impl Totals {
    fn since(&self, earlier: &Self, passed: Duration) -> Sample {
        let (calls, rate) = (self.calls.since(&earlier.calls), |count: u64| count as f64 / passed.as_secs_f64());
        Sample {
            calls_a_second: rate(calls.count()),
            slow_call_seconds: calls.quantile(0.99),
            read_a_second: rate(self.read - earlier.read),
            written_a_second: rate(self.written - earlier.written),
        }
    }
}

#[cfg(test)]
mod tests {
    use howdah_runtime::sim::Sim;

    use super::*;

    #[test]
    fn it_keeps_five_minutes_of_the_rates_of_clients_work() {
        Sim::run(1, async |sim| {
            let (env, history) = (sim.env(), History::record(sim.env()));
            env.sleep(PERIOD * 200 + PERIOD / 2).await;
            for service in ["ClientProtocol", "ClientProtocol", "DatanodeProtocol"] {
                env.metrics().with_label("service", service).histogram("rpc_latency_seconds", "").observe(PERIOD);
            }
            env.metrics().with_label("port", "regionserver").counter("sent_bytes", "").inc_by(1000);
            env.sleep(PERIOD * 2).await;
            let [files, tables] = Side::BOTH.map(|side| history.of(side));
            let rates = |sample: &Sample| (sample.calls_a_second.round(), sample.read_a_second.round());
            assert_eq!(files[149..].iter().map(rates).collect::<Vec<_>>(), [(1.0, 0.0), (0.0, 0.0)]);
            assert_eq!((rates(&tables[149]), tables[149].slow_call_seconds), ((0.0, 500.0), None));
        });
    }
}
