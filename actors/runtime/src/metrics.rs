//! Counters, gauges and histograms, in Prometheus's terms. Every name gets the prefix `howdah_`.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::encoding::EncodeMetric;
use prometheus_client::metrics::TypedMetric;
pub use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
pub use prometheus_client::metrics::gauge::Gauge;
pub use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::histogram::exponential_buckets;
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;

/// The metrics of a process, seen through a set of labels. Asking again for a name gives the same series, so a
/// restarted actor carries on its predecessor's.
#[derive(Clone, Default)]
pub struct Metrics {
    shared: Arc<Mutex<Shared>>,
    labels: Labels,
}

#[derive(Default)]
struct Shared {
    registry: Registry,
    families: BTreeMap<&'static str, Box<dyn Any + Send>>,
}

impl Metrics {
    pub fn with_label(&self, name: &'static str, value: &str) -> Self {
        let mut labels = self.labels.clone();
        labels.retain(|(other, _)| *other != name);
        labels.push((name, value.escape_default().to_string()));
        Self { shared: self.shared.clone(), labels }
    }

    pub fn counter(&self, name: &'static str, help: &str) -> Counter {
        self.series(name, help, Counter::default)
    }

    pub fn gauge(&self, name: &'static str, help: &str) -> Gauge {
        self.series(name, help, Gauge::default)
    }

    /// For latencies in seconds, from 50 µs to 13 s.
    pub fn histogram(&self, name: &'static str, help: &str) -> Histogram {
        self.series(name, help, || Histogram::new(exponential_buckets(50e-6, 4.0, 10)))
    }

    /// Every series of the process, in the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.shared.lock().registry)
            .expect("a String takes any text");
        text
    }

    fn series<M>(&self, name: &'static str, help: &str, new: fn() -> M) -> M
    where
        M: EncodeMetric + TypedMetric + Clone + std::fmt::Debug + Send + Sync + 'static,
    {
        let Shared { registry, families } = &mut *self.shared.lock();
        let family = families.entry(name).or_insert_with(|| {
            let family = Family::<Labels, M>::new_with_constructor(new);
            registry.register(format!("howdah_{name}"), help, family.clone());
            Box::new(family)
        });
        family
            .downcast_ref::<Family<Labels, M>>()
            .expect("one name, one kind of metric")
            .get_or_create(&self.labels)
            .clone()
    }
}
