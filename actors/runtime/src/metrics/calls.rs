//! Counts and times the calls of an RPC server.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use howdah_protocol::Rpc;

use super::{Counter, Histogram};
use crate::Env;

/// Of one method. Its series appear at its first call, since most methods are never called.
pub(crate) struct Meter {
    service: &'static str,
    method: &'static str,
    series: OnceLock<Arc<Series>>,
}

struct Series {
    env: Env,
    calls: Counter,
    errors: Counter,
    latency: Histogram,
}

/// A call under way.
pub(crate) struct Timing {
    series: Arc<Series>,
    began: Instant,
}

impl Meter {
    pub fn of<R: Rpc>() -> Self {
        let service = R::SERVICE.rsplit('.').next().unwrap_or_default();
        Self { service, method: R::METHOD, series: OnceLock::new() }
    }

    pub fn begin(&self, env: &Env) -> Timing {
        let series = self.series.get_or_init(|| {
            let metrics = env.metrics().with_label("service", self.service).with_label("method", self.method);
            Arc::new(Series {
                env: env.clone(),
                calls: metrics.counter("rpc_calls", "Calls that have arrived"),
                errors: metrics.counter("rpc_errors", "Calls that were answered with an exception"),
                latency: metrics.histogram("rpc_latency_seconds", "From the arrival of a call to its answer"),
            })
        });
        series.calls.inc();
        Timing { series: series.clone(), began: env.now() }
    }

    /// The name is the client's choice, so it becomes no label.
    pub fn count_unknown(env: &Env) {
        env.metrics().counter("rpc_unknown_calls", "Calls of methods that are not served").inc();
    }
}

impl Timing {
    pub fn end(self, succeeded: bool) {
        self.series.latency.observe(self.series.env.now() - self.began);
        if !succeeded {
            self.series.errors.inc();
        }
    }
}
