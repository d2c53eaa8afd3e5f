//! A histogram of latencies that takes no lock. `prometheus_client`'s takes one for each observation.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{array, fmt};

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::{MetricType, TypedMetric};

/// Each further bound is twice the one before.
const FIRST_BOUND_NANOS: u64 = 25_000;
/// The last has no bound.
const BUCKETS: usize = 21;

#[derive(Clone, Debug, Default)]
pub struct Histogram(Arc<Cells>);

#[derive(Debug, Default)]
struct Cells {
    counts: [AtomicU64; BUCKETS],
    sum_micros: AtomicU64,
}

/// How many observations each bucket held at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Distribution([u64; BUCKETS]);

fn bound_seconds(bucket: usize) -> f64 {
    (FIRST_BOUND_NANOS << bucket) as f64 / 1e9
}

impl Histogram {
    pub fn observe(&self, latency: Duration) {
        let nanos = u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX / 2);
        let bucket = nanos.div_ceil(FIRST_BOUND_NANOS).next_power_of_two().ilog2() as usize;
        self.0.counts[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
        self.0.sum_micros.fetch_add(nanos.saturating_add(500) / 1000, Relaxed);
    }

    pub fn distribution(&self) -> Distribution {
        Distribution(array::from_fn(|bucket| self.0.counts[bucket].load(Relaxed)))
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    /// What has been observed since `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self(array::from_fn(|bucket| self.0[bucket].saturating_sub(earlier.0[bucket])))
    }

    /// In seconds. As in Prometheus, observations are taken to lie evenly within a bucket.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.count() as f64;
        for (bucket, count) in self.0.iter().map(|count| *count as f64).enumerate() {
            if count > 0.0 && rank <= count {
                let low = bucket.checked_sub(1).map_or(0.0, bound_seconds);
                return Some(low + (bound_seconds(bucket.min(BUCKETS - 2)) - low) * rank / count);
            }
            rank -= count;
        }
        None
    }
}

impl std::iter::Sum for Distribution {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self(array::from_fn(|bucket| sum.0[bucket] + part.0[bucket])))
    }
}

impl TypedMetric for Histogram {
    const TYPE: MetricType = MetricType::Histogram;
}

impl EncodeMetric for Histogram {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let (seen, sum) = (self.distribution(), self.0.sum_micros.load(Relaxed) as f64 / 1e6);
        let bound = |bucket| if bucket == BUCKETS - 1 { f64::MAX } else { bound_seconds(bucket) };
        let buckets: [_; BUCKETS] = array::from_fn(|bucket| (bound(bucket), seen.0[bucket]));
        encoder.encode_histogram::<NoLabelSet>(sum, seen.count(), &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        Self::TYPE
    }
}
