//! Counters, gauges and histograms, in Prometheus's terms. Every name gets the prefix `howdah_`.
//!
//! Finding a series takes a lock, and changing it only atomic operations. So a hot path keeps the series that it found.

mod calls;
mod histogram;
#[cfg(test)]
mod tests;
mod traffic;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, text};
pub use prometheus_client::metrics::counter::Counter;
pub use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::{MetricType, TypedMetric};
use prometheus_client::registry::Registry;

pub(crate) use calls::{Meter, Timing};
pub use histogram::{Distribution, Histogram};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Vec<(&'static str, String)>);

impl Labels {
    /// Empty if there is no such label.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(other, _)| *other == name).map_or("", |(_, value)| value)
    }
}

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

/// The series of one name. Unlike the library's, it can be read back, and keeps an order.
#[derive(Clone, Debug, Default)]
struct Family<M>(Arc<Mutex<BTreeMap<Labels, M>>>);

impl<M: EncodeMetric + TypedMetric> EncodeMetric for Family<M> {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        self.0.lock().iter().try_for_each(|(labels, metric)| {
            let labels: Vec<_> = labels.0.iter().map(|(name, value)| (*name, escape(value))).collect();
            metric.encode(encoder.encode_family(&labels)?)
        })
    }

    fn metric_type(&self) -> MetricType {
        M::TYPE
    }
}

impl Metrics {
    pub fn with_label(&self, name: &'static str, value: &str) -> Self {
        let mut labels = self.labels.clone();
        labels.0.retain(|(other, _)| *other != name);
        labels.0.push((name, value.into()));
        Self { shared: self.shared.clone(), labels }
    }

    pub fn counter(&self, name: &'static str, help: &str) -> Counter {
        self.series(name, help)
    }

    pub fn gauge(&self, name: &'static str, help: &str) -> Gauge {
        self.series(name, help)
    }

    pub fn histogram(&self, name: &'static str, help: &str) -> Histogram {
        self.series(name, help)
    }

    /// The process's series of one name and kind, whatever their labels.
    pub fn all<M: Clone + 'static>(&self, name: &str) -> Vec<(Labels, M)> {
        let shared = self.shared.lock();
        let family = shared.families.get(name).and_then(|family| family.downcast_ref::<Family<M>>());
        family.map(|family| family.0.lock().clone().into_iter().collect()).unwrap_or_default()
    }

    /// Every series of the process, in the OpenMetrics text format.
    pub fn render(&self) -> String {
        Self::render_all(&[self])
    }

    /// As one document. They must have no name in common.
    pub fn render_all(parts: &[&Self]) -> String {
        let mut document = String::new();
        let written = parts.iter().try_for_each(|it| text::encode_registry(&mut document, &it.shared.lock().registry));
        written.and_then(|()| text::encode_eof(&mut document)).expect("a String takes any text");
        document
    }

    fn series<M>(&self, name: &'static str, help: &str) -> M
    where
        M: EncodeMetric + TypedMetric + Clone + Default + fmt::Debug + Send + Sync + 'static,
    {
        let Shared { registry, families } = &mut *self.shared.lock();
        let family = families.entry(name).or_insert_with(|| {
            let family = Family::<M>::default();
            registry.register(format!("howdah_{name}"), help, family.clone());
            Box::new(family)
        });
        let family = family.downcast_ref::<Family<M>>().expect("one name, one kind of metric");
        family.0.lock().entry(self.labels.clone()).or_default().clone()
    }

    /// Counts an actor as running until the result is dropped.
    pub(crate) fn running_actor(&self, name: &str) -> impl Drop + use<> {
        struct Running(Gauge);

        impl Drop for Running {
            fn drop(&mut self) {
                self.0.dec();
            }
        }

        let actors = self.with_label("actor", name).gauge("actors", "Actors that are running");
        actors.inc();
        Running(actors)
    }
}
