//! Tells a machine that has gone silent from one that is slow.
//!
//! A machine that has lost its power or its link refuses nothing, and a timeout has to be long enough for a slow disk.
//! So a peer that keeps its caller waiting is probed: the caller connects, and ends its own side at once. Any server
//! that runs hangs up in return, without a look at its disk.

use std::collections::BTreeMap;
use std::io::ErrorKind::{HostUnreachable, NetworkUnreachable};
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, WeakShared};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

use super::{Env, TimedOut};

/// Before a peer's first probe, and between two.
pub const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// Time for a lost SYN to be sent again.
const PERIODS_FOR_AN_ANSWER: u32 = 3;

/// By address, so that all who wait for one peer share its probes.
#[derive(Default)]
pub struct Probes(Mutex<BTreeMap<String, WeakShared<BoxFuture<'static, ()>>>>);

impl Env {
    /// Like [`Env::timeout`], but over within seconds if `peer` goes silent. Name the peer only where there is another
    /// to turn to, since one that is merely paused would have gone on.
    pub async fn await_peer<F: Future>(
        &self,
        peer: Option<&str>,
        limit: Duration,
        work: F,
    ) -> Result<F::Output, TimedOut> {
        let giving_up = async {
            let peer = peer.filter(|_| limit > PROBE_PERIOD);
            self.sleep(if peer.is_some() { PROBE_PERIOD } else { limit }).await;
            let Some(peer) = peer else { return TimedOut(limit) };
            self.timeout(limit - PROBE_PERIOD, self.silence_of(peer)).boxed().await.unwrap_or(TimedOut(limit))
        };
        tokio::select! {
            biased;
            output = work => Ok(output),
            late = giving_up => Err(late),
        }
    }

    /// Probes `peer`, a `host:port`, until it gives no answer.
    pub fn silence_of(&self, peer: &str) -> impl Future<Output = TimedOut> + Send + use<> {
        let mut probes = self.0.probes.0.lock();
        probes.retain(|_, probing| probing.upgrade().is_some_and(|probing| probing.peek().is_none()));
        let probing = probes.get(peer).and_then(WeakShared::upgrade).unwrap_or_else(|| {
            let probing = self.clone().probe_until_silent(peer.into()).boxed().shared();
            probes.extend(probing.downgrade().map(|weak| (peer.into(), weak)));
            probing
        });
        probing.map(|()| TimedOut(PROBE_PERIOD * PERIODS_FOR_AN_ANSWER))
    }

    async fn probe_until_silent(self, peer: String) {
        while self.answers_probe(&peer).await {
            self.sleep(PROBE_PERIOD).await;
        }
    }

    async fn answers_probe(&self, peer: &str) -> bool {
        let mut probe = pin!(async {
            let mut stream = self.connect(peer).await?;
            drop(stream.writer);
            stream.reader.read_u8().await
        });
        // A stall of this process uses up one period, however long it lasts, and so is not blamed on the peer.
        for _ in 0..PERIODS_FOR_AN_ANSWER {
            if let Ok(outcome) = self.timeout(PROBE_PERIOD, &mut probe).await {
                return !outcome.is_err_and(|error| matches!(error.kind(), HostUnreachable | NetworkUnreachable));
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::future::join_all;

    use super::*;
    use crate::sim::Sim;
    use crate::{Placement, Watched};

    #[test]
    fn a_slow_peer_gets_all_its_time_and_a_silent_one_gets_four_seconds() {
        Sim::run(1, async |sim| {
            let (server, probes, limit) = (sim.machine(1), Watched::new(0), Duration::from_secs(60));
            let listener = server.env().listen((server.ip(), 0).into()).unwrap();
            let (address, counted) = (listener.address().to_string(), probes.clone());
            server.env().serve(listener, Placement::Home, move |mut stream| {
                counted.update(|count| *count += 1);
                async move { stream.reader.read_u8().await.map(drop) }
            });
            let wait = |peer| sim.env().await_peer(peer, limit, pending::<()>());
            assert_eq!(join_all((0..100).map(|_| wait(Some(&address)))).await, [Err(TimedOut(limit)); 100]);
            assert!((50..60).contains(&probes.get()), "{} probes", probes.get());

            let _cut = sim.link_to(&server).cut();
            assert_eq!(wait(Some(&address)).await, Err(TimedOut(Duration::from_secs(3))));
            assert_eq!(sim.elapsed().as_secs(), 64);
            assert_eq!(wait(None).await, Err(TimedOut(limit)));
        });
    }
}
