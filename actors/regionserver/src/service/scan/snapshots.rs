//! PinSnapshot: holds one read point in several regions for Howdah's client, before its scan has come to them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use actix::Addr;
use howdah_protocol::hbase::exception::{ACCESS_DENIED, refusal};
use howdah_protocol::hbase::{PinSnapshotRequest, PinSnapshotResponse, RegionSpecifier};
use howdah_protocol::{Call, CallContext, RemoteError};
use howdah_runtime::Env;
use howdah_runtime::lease::{LeaseManager, Release, Renew};
use parking_lot::Mutex;

use crate::clock::Sequence;
use crate::region::Pin;
use crate::region::region_key;
use crate::service::access::own_id;
use crate::service::{Server, Target};
use crate::wal::RegionKey;

/// Sets the leases of snapshots apart from those of scanners.
const SNAPSHOT_BIT: u64 = 1 << 63;

type Pins = BTreeMap<RegionKey, Pin>;

pub struct Snapshots {
    env: Env,
    leases: Addr<LeaseManager<u64>>,
    limit: usize,
    held: Mutex<BTreeMap<u64, Snapshot>>,
}

struct Snapshot {
    pins: Pins,
    /// None until the client has chosen it.
    read_point: Option<Sequence>,
    renewed: Instant,
}

impl Server {
    pub async fn pin_snapshot(self, call: Call<PinSnapshotRequest>) -> Result<PinSnapshotResponse, RemoteError> {
        let (request, scanners) = (&call.request, &self.incarnation.scanners);
        let (id, asked) = (own_id(&call.context, request.id) | SNAPSHOT_BIT, request.read_point.map(Sequence));
        if request.release() {
            scanners.snapshots.release(id);
        } else if !request.regions.is_empty() {
            scanners.snapshots.check_room(id)?;
            let (mut pins, mut outcome) = (Pins::new(), Ok(()));
            for region in &request.regions {
                outcome = outcome.and(self.pin_region(&call.context, region, asked, &mut pins).await);
            }
            // Whoever may pin nothing must not take up the server's room for snapshots.
            if !pins.is_empty() || !outcome.as_ref().is_err_and(|error| error.is(ACCESS_DENIED)) {
                scanners.snapshots.replace(id, pins, asked);
            }
            outcome?;
        }
        let now = self.incarnation.shared.tick();
        self.incarnation.check_lease()?;
        Ok(PinSnapshotResponse { read_point: asked.unwrap_or(now).0, keep_millis: scanners.lease_millis() })
    }

    async fn pin_region(
        &self,
        context: &CallContext,
        region: &RegionSpecifier,
        at: Option<Sequence>,
        pins: &mut Pins,
    ) -> Result<(), RemoteError> {
        if let Target::Region(region) = self.target(region)? {
            self.restricted(context, "PinSnapshot").map_or(Ok(()), |it| it.check_pin(region.info().table()))?;
            let pin = if at.is_some() { region.pin(at).await? } else { region.pin_onward()? };
            pins.insert(region_key(region.info()), pin).into_iter().for_each(Pin::release);
        }
        Ok(())
    }
}

impl Snapshots {
    pub fn new(env: &Env, leases: Addr<LeaseManager<u64>>, limit: usize) -> Self {
        Self { env: env.clone(), leases, limit, held: Mutex::default() }
    }

    fn check_room(&self, id: u64) -> Result<(), RemoteError> {
        let held = self.held.lock();
        match held.len() < self.limit || held.contains_key(&id) {
            true => Ok(()),
            false => {
                Err(refusal(format!("this server has its limit of {} snapshots (howdah.scanner.max)", self.limit)))
            }
        }
    }

    /// An old pin that has no successor lingers: the client may only have lost track of its region.
    fn replace(&self, id: u64, pins: Pins, read_point: Option<Sequence>) {
        let mut held = self.held.lock();
        // A first call that its client had given up on can run after the second.
        if read_point.is_none() && held.get(&id).is_some_and(|snapshot| snapshot.read_point.is_some()) {
            return pins.into_values().for_each(Pin::release);
        }
        let old = held.remove(&id).map(|snapshot| snapshot.pins);
        old.into_iter().flatten().filter(|(region, _)| pins.contains_key(region)).for_each(|(_, pin)| pin.release());
        held.insert(id, Snapshot { pins, read_point, renewed: self.env.now() });
        self.leases.do_send(Renew(id));
    }

    fn release(&self, id: u64) {
        let mut held = self.held.lock();
        if let Some(Snapshot { pins, .. }) = held.remove(&id) {
            pins.into_values().for_each(Pin::release);
            self.leases.do_send(Release(id));
        }
    }

    pub fn expire(&self, id: u64, lease: Duration) {
        let mut held = self.held.lock();
        if held.get(&id).is_some_and(|snapshot| self.env.now() - snapshot.renewed >= lease) {
            held.remove(&id);
        }
    }
}
