//! The figures of one stretch of work.

use std::time::Duration;

use howdah_runtime::Env;

use crate::datanode::Fleet;

pub struct Stretch<'a> {
    env: &'a Env,
    work: &'static str,
    fleet: &'a Fleet,
    began_millis: u64,
    reports_before: (u64, u64),
}

impl<'a> Stretch<'a> {
    pub fn begin(env: &'a Env, work: &'static str, fleet: &'a Fleet) -> Self {
        Self { env, work, fleet, began_millis: env.wall_millis(), reports_before: fleet.reports_sent() }
    }

    pub fn end(self, mut latencies: Vec<Duration>) {
        latencies.sort_unstable();
        let micros = |percent: usize| {
            latencies.get(latencies.len().saturating_sub(1) * percent / 100).map_or(0, |it| it.as_micros() as u64)
        };
        let (incremental, full) = self.fleet.reports_sent();
        let figures = serde_json::json!({
            "work": self.work,
            "began_millis": self.began_millis,
            "ended_millis": self.env.wall_millis(),
            "count": latencies.len(),
            "p50_micros": micros(50),
            "p99_micros": micros(99),
            "most_micros": micros(100),
            "incremental_reports": incremental - self.reports_before.0,
            "full_reports": full - self.reports_before.1,
        });
        println!("{figures}");
    }
}
