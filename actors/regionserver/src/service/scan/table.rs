//! The scanners of a server: their ids, their leases and the sequence of their calls.
//!
//! ```text
//! id = 24 bits of the incarnation's serial number, 40 bits of count
//! ```
//!
//! The calls of one scanner take turns. One that has given its last batch stays for one more lease, to give it again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use actix::{Addr, Recipient};
use bytes::Bytes;
use dashmap::DashMap;
use howdah_protocol::hbase::exception::{LEASE, OUT_OF_ORDER_SCANNER_NEXT, UNKNOWN_SCANNER, refusal};
use howdah_protocol::{CallContext, RemoteError};
use howdah_runtime::lease::{LeaseEvent, LeaseManager, Limits, Release, Renew};
use howdah_runtime::{Counter, Env, Gauge};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, Semaphore};

use super::origins::Origins;
use super::replies::Replies;
use super::scanner::{Batch, Order, Scanner};
use super::snapshots::Snapshots;
use super::status::ScannerStatus;
use crate::Tuning;
use crate::service::Server;

const COUNT_BITS: u32 = 40;
/// So many idle scanners keep the blocks that they have read ahead. The others keep only their place.
const WARM_SCANNERS: usize = 8;

pub struct Scanners {
    env: Env,
    pub lease: Duration,
    replays: bool,
    max_open: usize,
    leases: Addr<LeaseManager<u64>>,
    next_id: AtomicU64,
    slots: DashMap<u64, Slot>,
    /// The latest scanners to have ended, no more of them than may be open.
    ended: Mutex<VecDeque<u64>>,
    replies: Mutex<Replies>,
    warm: Arc<Semaphore>,
    pub(super) origins: Origins,
    pub(super) snapshots: Snapshots,
    open: Mutex<usize>,
    /// All the server's incarnations share it.
    shown_open: Gauge,
    replayed: Counter,
}

struct Slot {
    calls: Arc<tokio::sync::Mutex<Calls>>,
    status: ScannerStatus,
    idle_since: Instant,
    has_ended: bool,
}

struct Calls {
    /// Or else what is said to the calls that were waiting for it.
    scanner: Result<Scanner, RemoteError>,
    next_call_seq: u64,
    /// The last number went to a renewal, which has moved nothing.
    was_renewed: bool,
}

impl Scanners {
    pub fn start(env: &Env, serial: u32, tuning: &Tuning, owner: Recipient<LeaseEvent<u64>>) -> Self {
        let shown_open = env.metrics().gauge("scanners", "Open scanners");
        shown_open.set(0);
        let leases = LeaseManager::start(env, Limits { soft: None, hard: tuning.scanner_lease }, owner);
        Self {
            env: env.clone(),
            lease: tuning.scanner_lease,
            replays: tuning.scanner_replay,
            max_open: tuning.max_scanners,
            snapshots: Snapshots::new(env, leases.clone(), tuning.max_scanners),
            leases,
            next_id: AtomicU64::new((u64::from(serial) << COUNT_BITS) + 1),
            slots: DashMap::new(),
            ended: Mutex::default(),
            replies: Mutex::new(Replies::new(env, tuning.scanner_replay_bytes)),
            warm: Arc::new(Semaphore::new(WARM_SCANNERS)),
            origins: Origins::default(),
            open: Mutex::new(0),
            shown_open,
            replayed: env.metrics().counter("scanner_replays", "Batches that were sent again"),
        }
    }

    pub(super) fn lease_millis(&self) -> u32 {
        self.lease.as_millis().min(i32::MAX as u128) as u32
    }

    pub(super) fn allot_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Keeps a scanner after the call that opened it.
    pub(super) fn keep(&self, id: u64, scanner: Scanner, context: &CallContext) -> Result<(), RemoteError> {
        // Clients must still be able to find regions, so scanners of meta have room beyond the limit.
        let room = if scanner.read_point().is_some() { self.max_open } else { self.max_open.saturating_mul(2) };
        if !scanner.has_ended() && *self.open.lock() >= room {
            scanner.release();
            let cause = "some client leaves them open, or howdah.scanner.max is too low";
            return Err(refusal(format!("this server has its limit of {} open scanners: {cause}", self.max_open)));
        }
        let status = ScannerStatus {
            id,
            region: scanner.region.clone(),
            user: context.user.clone(),
            client: context.peer,
            position: Bytes::new(),
            next_call_seq: 0,
            read_point: scanner.read_point().map(|read_point| read_point.0),
            lease_left: self.lease,
            rows_sent: 0,
        };
        let calls =
            Arc::new(tokio::sync::Mutex::new(Calls { scanner: Ok(scanner), next_call_seq: 0, was_renewed: false }));
        let mut turn = calls.clone().try_lock_owned().expect("nobody else has the lock yet");
        self.count_open(1);
        self.slots.insert(id, Slot { calls, status, idle_since: self.env.now(), has_ended: false });
        self.end_turn(id, &mut turn, None);
        Ok(())
    }

    /// The scanner's next batch, or its last one again if the call has that one's number.
    pub(super) async fn next(
        &self,
        server: &Server,
        id: u64,
        call_seq: Option<u64>,
        order: Order,
    ) -> Result<Batch, RemoteError> {
        let mut calls = self.take_turn(id).await?;
        let batch = if self.is_repeat(id, &mut calls, call_seq)? {
            let cause = "its last batch has made way for newer ones (howdah.scanner.replay.budget)";
            let kept = self.replies.lock().get(id);
            kept.inspect(|_| _ = self.replayed.inc()).ok_or_else(|| out_of_order(id, &calls, call_seq, cause))?
        } else {
            self.replies.lock().forget(id);
            let scanner = calls.scanner.as_mut().map_err(|error| error.clone())?;
            let (fetched, reset) = (scanner.fetch(server, order).await, scanner.reset);
            fetched.map_err(|error| match error.is("java.io.IOException") {
                true => self.fail(id, &mut calls, RemoteError::new(reset, error.message)),
                false => self.fail(id, &mut calls, error),
            })?
        };
        self.end_turn(id, &mut calls, call_seq.filter(|_| self.replays).map(|_| batch.clone()));
        Ok(batch)
    }

    pub(super) async fn renew(&self, server: &Server, id: u64, call_seq: Option<u64>) -> Result<(), RemoteError> {
        let mut calls = self.take_turn(id).await?;
        if self.is_repeat(id, &mut calls, call_seq)? {
            return Err(out_of_order(id, &calls, call_seq, "that number was a batch's, and this call is a renewal"));
        }
        if let Err(error) = calls.scanner.as_mut().map_or(Ok(None), |scanner| scanner.stores(server)) {
            return Err(self.fail(id, &mut calls, error));
        }
        calls.was_renewed |= call_seq.is_some();
        self.end_turn(id, &mut calls, None);
        Ok(())
    }

    async fn take_turn(&self, id: u64) -> Result<OwnedMutexGuard<Calls>, RemoteError> {
        let calls = self.slots.get(&id).map(|slot| slot.calls.clone()).ok_or_else(|| self.unknown(id))?;
        let busy = |_| RemoteError::new(LEASE, format!("the scanner {id} is still serving an earlier call"));
        let calls = if self.replays { calls.lock_owned().await } else { calls.try_lock_owned().map_err(busy)? };
        calls.scanner.as_ref().map_err(RemoteError::clone)?;
        Ok(calls)
    }

    /// Whether the call has the number of the last batch. If it is a new call, its number is counted.
    fn is_repeat(&self, id: u64, calls: &mut Calls, call_seq: Option<u64>) -> Result<bool, RemoteError> {
        let Some(received) = call_seq else { return Ok(false) };
        if received == calls.next_call_seq {
            (calls.next_call_seq, calls.was_renewed) = (received + 1, false);
            Ok(false)
        } else if Some(received) != calls.next_call_seq.checked_sub(1) {
            Err(out_of_order(id, calls, call_seq, "that is neither the next call nor the last"))
        } else if self.replays {
            // A client that has lost the reply to a renewal uses the same number for whatever it asks next.
            Ok(!std::mem::take(&mut calls.was_renewed))
        } else {
            Err(out_of_order(id, calls, call_seq, "howdah.scanner.replay is off"))
        }
    }

    /// Starts a fresh lease, unless the scanner has been removed meanwhile.
    fn end_turn(&self, id: u64, calls: &mut Calls, batch: Option<Batch>) {
        let (Ok(scanner), Some(mut slot)) = (&mut calls.scanner, self.slots.get_mut(&id)) else { return };
        scanner.rest(&self.warm);
        (slot.status.position, slot.status.next_call_seq) = (scanner.position().to_vec().into(), calls.next_call_seq);
        (slot.status.rows_sent, slot.idle_since) = (scanner.rows_sent, self.env.now());
        if let Some(batch) = batch {
            self.replies.lock().keep(id, batch);
        }
        self.leases.do_send(Renew(id));
        if scanner.has_ended() && !std::mem::replace(&mut slot.has_ended, true) {
            drop(slot);
            self.count_open(-1);
            let mut ended = self.ended.lock();
            ended.push_back(id);
            if ended.len() > self.max_open {
                ended.pop_front().and_then(|oldest| self.remove(oldest, |_| true));
            }
        }
    }

    fn fail(&self, id: u64, calls: &mut Calls, error: RemoteError) -> RemoteError {
        calls.scanner = Err(error.clone());
        self.remove(id, |_| true);
        error
    }

    pub(super) async fn close(&self, id: u64) {
        let Some(slot) = self.remove(id, |_| true) else { return };
        let scanner = std::mem::replace(&mut slot.calls.lock().await.scanner, Err(self.unknown(id)));
        scanner.into_iter().for_each(Scanner::release);
    }

    /// A call that is running, or that ended while this news was on its way, takes the lease anew.
    pub fn expire(&self, id: u64) {
        self.remove(id, |slot| slot.calls.try_lock().is_ok() && self.env.now() - slot.idle_since >= self.lease);
        self.snapshots.expire(id, self.lease);
    }

    /// Ends a scanner as the end of its lease would. Says whether there was one.
    pub fn expire_now(&self, id: u64) -> bool {
        self.remove(id, |_| true).is_some()
    }

    fn remove(&self, id: u64, is_due: impl FnOnce(&Slot) -> bool) -> Option<Slot> {
        let (_, slot) = self.slots.remove_if(&id, |_, slot| is_due(slot))?;
        if !slot.has_ended {
            self.count_open(-1);
        }
        self.replies.lock().forget(id);
        self.leases.do_send(Release(id));
        Some(slot)
    }

    fn count_open(&self, change: isize) {
        let mut open = self.open.lock();
        *open = open.saturating_add_signed(change);
        // A call can outlast its incarnation.
        if self.env.is_alive() {
            self.shown_open.set(*open as i64);
        }
    }

    /// The open scanners, oldest first.
    pub fn list(&self) -> Vec<ScannerStatus> {
        self.page(0, usize::MAX).0
    }

    /// The oldest of the open scanners whose ids are above `after`, and the number of all that are open.
    pub fn page(&self, after: u64, limit: usize) -> (Vec<ScannerStatus>, usize) {
        let mut ids: Vec<_> = self.slots.iter().filter(|slot| !slot.has_ended).map(|slot| *slot.key()).collect();
        ids.sort_unstable();
        let describe = |id| {
            let slot = self.slots.get(id)?;
            let lease_left = self.lease.saturating_sub(self.env.now() - slot.idle_since);
            Some(ScannerStatus { lease_left, ..slot.status.clone() })
        };
        (ids.iter().filter(|id| **id > after).filter_map(describe).take(limit).collect(), ids.len())
    }

    fn unknown(&self, id: u64) -> RemoteError {
        let causes = format!("it was closed, its server restarted, or it was idle for {:?}", self.lease);
        RemoteError::new(UNKNOWN_SCANNER, format!("the scanner {id} is unknown: {causes}"))
    }
}

fn out_of_order(id: u64, calls: &Calls, call_seq: Option<u64>, cause: &str) -> RemoteError {
    let (expected, received) = (calls.next_call_seq, call_seq.unwrap_or_default());
    let message = format!("the scanner {id} expected nextCallSeq {expected}, but received {received}: {cause}");
    RemoteError::new(OUT_OF_ORDER_SCANNER_NEXT, message)
}
