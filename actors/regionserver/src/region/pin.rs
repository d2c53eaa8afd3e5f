//! A scan's hold on the history of its read point.

use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::{SNAPSHOT_EXPIRED, refusal};

use super::RegionHandle;
use super::eras::Reach;
use super::messages::ReviewHistory;
use super::state::State;
use crate::clock::Sequence;
use crate::store::Stores;

/// Once it is dropped, the history stays for the grace period.
pub struct Pin {
    region: Arc<RegionHandle>,
    reach: Reach,
    grace: Duration,
}

impl RegionHandle {
    /// Pins `asked`, or else the present. The writes up to it are visible, and all later ones come after it.
    pub async fn pin(self: &Arc<Self>, asked: Option<Sequence>) -> Result<Pin, RemoteError> {
        let shared = &self.core.shared;
        if let Some(asked) = asked {
            self.reach(asked).await?;
        }
        let hold =
            |state: &mut State| self.hold(Reach::Point(asked.unwrap_or_else(|| state.read_point(shared))), state);
        let pin = self.core.while_open(hold)??;
        shared.read_point_bound.cover(pin.read_point()).await?;
        Ok(pin)
    }

    /// Pins the present, and every later read point too.
    pub fn pin_onward(self: &Arc<Self>) -> Result<Pin, RemoteError> {
        self.core.while_open(|state| self.hold(Reach::Onward(state.read_point(&self.core.shared)), state))?
    }

    async fn reach(&self, asked: Sequence) -> Result<(), RemoteError> {
        let shared = &self.core.shared;
        // Another server's clock may be ahead of the Master's by as much as this one's is behind.
        let (wall, skew, own) = (shared.env.wall_millis(), 2 * shared.max_skew.as_millis() as u64, shared.tick());
        // A scan moves this clock at most `skew` ahead. A greater lead comes from wall clocks that were once fast, and
        // then the other servers' clocks are ahead too, so their read points are judged against this one.
        let base = if own.lead_over(wall) > 2 * skew { own.timestamp() as u64 } else { wall };
        if asked.lead_over(base) > skew && asked > own {
            let cause = "lies in the future: it is not from this cluster, or the clocks have been set back";
            return Err(refusal(self.blame(asked, cause)));
        }
        shared.clock.observe(asked);
        match self.core.while_open(|state| state.read_point(shared) >= asked)? {
            true => Ok(()),
            false => self.await_visible().await,
        }
    }

    fn hold(self: &Arc<Self>, reach: Reach, state: &mut State) -> Result<Pin, RemoteError> {
        let (contents, grace) = (state.contents_mut(), self.core.shared.tuning.scanner_grace);
        if contents.pin(reach) {
            return Ok(Pin { region: self.clone(), reach, grace });
        }
        let cause = match reach.first() < contents.born() {
            true => {
                "is from before the table was created: it may have been truncated, or dropped and made again".into()
            }
            false => format!(
                "is too old: its history is gone from the region {}, which serves read points from {} on. History is \
                 kept while a scanner is open, and for {grace:?} after it is lost (howdah.scanner.grace)",
                self.info().encoded_name(),
                contents.eras().horizon().0,
            ),
        };
        Err(RemoteError::new(SNAPSHOT_EXPIRED, self.blame(reach.first(), &cause)))
    }

    fn blame(&self, read_point: Sequence, cause: &str) -> String {
        format!("the read point {} of a scan of {} {cause}", read_point.0, self.info().table())
    }
}

impl Pin {
    pub fn read_point(&self) -> Sequence {
        self.reach.first()
    }

    /// They hold all that the read point shows.
    pub fn stores(&self) -> Result<Arc<Stores>, RemoteError> {
        self.region.core.while_open(State::stores_for_read)
    }

    /// The same, even after the region has closed here. Its next owner keeps their files for the grace period.
    pub fn last_stores(&self) -> Arc<Stores> {
        self.region.core.stores()
    }

    /// Lets go of the history without a grace period.
    pub fn release(mut self) {
        self.grace = Duration::ZERO;
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let core = &self.region.core;
        let held_the_past =
            core.update(|state| state.contents_mut().unpin(self.reach, core.shared.env.now() + self.grace));
        if held_the_past {
            self.region.actor.do_send(ReviewHistory);
        }
    }
}
