//! A scanner's hold on its snapshot, which outlasts the region's stay on this server.
//!
//! Most clients would lose their snapshot by reopening. Store files never change, so a scanner reads on in those of a
//! region that has moved, split or merged. The next owners keep the files for a lease and the grace period, and for
//! as long again each time that they are asked to.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::PinSnapshotRequest;
use howdah_runtime::hbase_rpc::Client;
use howdah_runtime::process_user;
use howdah_table_model::{RegionInfo, host_and_port};

use crate::clock::Sequence;
use crate::region::Pin;
use crate::service::Server;
use crate::store::Stores;

/// A little more than an owner waits for a region that is opening.
const RENEWAL_TIME: Duration = Duration::from_secs(4);

pub struct Hold {
    pin: Pin,
    /// When the history was last known to be pinned, here or by the next owners.
    confirmed: Option<Instant>,
}

impl Hold {
    pub fn new(pin: Pin) -> Self {
        Self { pin, confirmed: None }
    }

    pub fn read_point(&self) -> Sequence {
        self.pin.read_point()
    }

    /// Lets go of the history without a grace period.
    pub fn release(self) {
        self.pin.release();
    }

    /// The stores that hold the read point.
    pub async fn stores(&mut self, server: &Server, region: &RegionInfo) -> Result<Arc<Stores>, RemoteError> {
        server.incarnation.check_lease()?;
        let (now, tuning) = (server.incarnation.shared.env.now(), &server.incarnation.shared.tuning);
        let mut closed = match self.pin.stores() {
            Ok(stores) => {
                self.confirmed = Some(now);
                return Ok(stores);
            }
            Err(closed) => closed,
        };
        let may_stay = tuning.scanner_replay && server.catalog.is_enabled(region.table());
        let Some(confirmed) = self.confirmed.filter(|_| may_stay) else { return Err(closed) };
        if now - confirmed >= tuning.scanner_grace / 4 {
            match Box::pin(pin_at_owners(server, region, self.read_point())).await {
                Ok(()) => self.confirmed = Some(now),
                // It gives up while a client that can reopen still has the time to.
                Err(cause) if now - confirmed >= tuning.scanner_grace / 2 => {
                    closed.message += &format!(", and its history cannot be kept where it went: {cause}");
                    return Err(closed);
                }
                Err(_) => {}
            }
        }
        Ok(self.pin.last_stores())
    }
}

async fn pin_at_owners(server: &Server, former: &RegionInfo, read_point: Sequence) -> Result<(), String> {
    let env = &server.incarnation.shared.env;
    let client = &Client::new(env, &env.login().user().map_or_else(process_user, String::from));
    let pins = server.catalog.regions_over(former).map(|(region, owner)| async move {
        let owner = owner.ok_or_else(|| format!("the region {} has no server", region.encoded_name()))?;
        let (regions, read_point) = (vec![region.specifier()], Some(read_point.0));
        let request = PinSnapshotRequest { id: env.random(), regions, read_point, release: None };
        let address = host_and_port(owner, Ipv4Addr::LOCALHOST.into());
        client.call(&address, &request, RENEWAL_TIME).await.map_err(|error| error.to_string())
    });
    try_join_all(pins.collect::<Vec<_>>()).await.map(drop)
}
