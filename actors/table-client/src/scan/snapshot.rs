//! One read point for all regions of a scan, and the pins that keep its history. Only Howdah's servers serve this.
//!
//! First each server keeps all that its regions hold from now on, and tells its clock. The greatest clock is the read
//! point, so every acknowledged write is in the snapshot. Then each pins that point and moves its clock past it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use howdah_protocol::hbase::{PinSnapshotRequest, PinSnapshotResponse};
use howdah_runtime::AbortOnDrop;

use super::cursor::CLOSE_TIMEOUT;
use super::range::Range;
use crate::connection::Attempts;
use crate::locate::Location;
use crate::{Result, Table};

/// Pins are renewed this often until a server has said how long it keeps them.
const FIRST_PERIOD: Duration = Duration::from_secs(10);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

/// Asks the server of `location`, once for the connection.
pub async fn is_served(table: &Table, location: &Location, attempts: &Attempts) -> Result<bool> {
    if let Some(known) = table.shared.has_snapshots.get() {
        return Ok(*known);
    }
    match table.shared.call_at(location, &PinSnapshotRequest::default(), attempts).await {
        Err(error) if error.is_transient() || error.exception().is_none() => Err(error),
        outcome => Ok(*table.shared.has_snapshots.get_or_init(|| outcome.is_ok())),
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub table: Table,
    pub range: Range,
    pub id: u64,
}

impl Snapshot {
    /// Finds the read point that is now. It has to be [held](Self::hold) next.
    pub async fn now(&self) -> Result<u64> {
        Ok(self.ask(None, false, self.table.shared.attempts()).await?.read_point)
    }

    pub async fn hold(self, read_point: u64) -> Result<PinRenewer> {
        let reply = self.ask(Some(read_point), false, self.table.shared.attempts()).await?;
        Ok(self.renew_after(period(&reply), read_point))
    }

    /// For a read point that an open scanner keeps meanwhile.
    pub fn hold_soon(self, read_point: u64) -> PinRenewer {
        self.renew_after(Duration::ZERO, read_point)
    }

    fn renew_after(self, mut pause: Duration, read_point: u64) -> PinRenewer {
        let (snapshot, shared) = (self.clone(), self.table.shared.clone());
        let renewals = self.table.shared.env.spawn(async move {
            loop {
                shared.env.sleep(pause).await;
                pause = match snapshot.ask(Some(read_point), false, shared.attempts()).await {
                    Ok(reply) => period(&reply),
                    // If the scan still needs what is gone, it will be told.
                    Err(error) => {
                        log::debug!("cannot renew the snapshot of {}: {error}", snapshot.table.name);
                        if pause.is_zero() { FIRST_PERIOD } else { pause }
                    }
                };
            }
        });
        PinRenewer { snapshot: self, read_point, _renewals: renewals.abort_on_drop() }
    }

    /// Asks every server that has a part of the range. Gives the greatest read point and the shortest time.
    async fn ask(&self, read_point: Option<u64>, release: bool, attempts: Attempts) -> Result<PinSnapshotResponse> {
        let Table { shared, name } = &self.table;
        let attempt = |attempts| async move {
            let mut servers: BTreeMap<String, Vec<Arc<Location>>> = BTreeMap::new();
            for location in shared.locate_range(name, self.range.ascending(), &attempts).await? {
                servers.entry(location.address.clone()).or_default().push(location);
            }
            let mut calls = Vec::new();
            for (address, locations) in servers {
                let regions = locations.iter().map(|location| location.region.specifier()).collect();
                let request = PinSnapshotRequest { id: self.id, regions, read_point, release: Some(release) };
                calls.push(async move {
                    let outcome = shared.call(&address, &request, &attempts).await;
                    outcome.inspect_err(|error| {
                        locations.iter().for_each(|it| shared.locations.forget_if_transient(it, error))
                    })
                });
            }
            let mut all = PinSnapshotResponse { read_point: 0, keep_millis: u32::MAX };
            for reply in join_all(calls).await {
                let reply = reply?;
                all.read_point = all.read_point.max(reply.read_point);
                all.keep_millis = all.keep_millis.min(reply.keep_millis);
            }
            Ok(all)
        };
        shared.with_retries(attempts, attempt).await
    }
}

fn period(reply: &PinSnapshotResponse) -> Duration {
    SHORTEST_PERIOD.max(Duration::from_millis(reply.keep_millis.into()) / 3)
}

/// Renews the pins of a snapshot. Once it is dropped, they last for the servers' grace period.
pub struct PinRenewer {
    snapshot: Snapshot,
    read_point: u64,
    _renewals: AbortOnDrop<()>,
}

impl PinRenewer {
    pub fn release(self) -> impl Future<Output = ()> + Send + use<> {
        let Self { snapshot, read_point, .. } = self;
        async move {
            let attempts = snapshot.table.shared.attempts_within(CLOSE_TIMEOUT);
            drop(snapshot.ask(Some(read_point), true, attempts).await);
        }
    }
}
