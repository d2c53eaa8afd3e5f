//! The scanners of a server: their ids, their leases and the sequence of their calls.
//!
//! ```text
//! id = 24 bits of the incarnation's serial number, 39 bits of count, 1 if it reads `hbase:meta`
//! ```
//!
//! The calls of one scanner take turns. When its lease ends it frees its buffers, and lies dormant for the grace
//! period: its next call, or a repeat of its last, finds it as it was. That holds after its last batch too.
//!
//! | A call's `nextCallSeq` is                     | It gets                                       |
//! |-----------------------------------------------|-----------------------------------------------|
//! | the next, or past some renewals that got lost | the next batch                                |
//! | the last, which went to a batch               | that batch again: kept, or else read again    |
//! | the last, which went to a renewal             | the next batch                                |
//! | any other                                     | `OutOfOrderScannerNextException`              |

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use actix::{Addr, Recipient};
use bytes::Bytes;
use dashmap::DashMap;
use dashmap::mapref::one::RefMut;
use howdah_protocol::hbase::exception::{LEASE, OUT_OF_ORDER_SCANNER_NEXT, UNKNOWN_SCANNER, refusal};
use howdah_protocol::{CallContext, ClientVersion, RemoteError};
use howdah_runtime::lease::{LeaseEvent, LeaseManager, Limits, Release, Renew};
use howdah_runtime::{Counter, Env, Gauge};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, Semaphore};

use super::batch::Batch;
use super::counts::{Entry, ScannerCounts, Stage};
use super::losses::without_mixing;
use super::origins::Origins;
use super::replies::Replies;
use super::scanner::{BatchRequest, Scanner};
use super::snapshots::Snapshots;
use super::status::ScannerStatus;
use crate::Tuning;
use crate::service::Server;
use crate::service::access::{Grounds, Ownership};

const SERIAL_SHIFT: u32 = 40;
const META_BIT: u64 = 1;
/// In the id of a scan that ended in its first reply, and so was never kept.
pub(super) const ENDED_BIT: u64 = 1 << (SERIAL_SHIFT - 1);
/// So many idle scanners keep the blocks that they have read ahead. The others keep only their place.
const WARM_SCANNERS: usize = 8;

pub struct Scanners {
    env: Env,
    pub lease: Duration,
    /// How long after its last call a scanner is forgotten.
    lifetime: Duration,
    replays: bool,
    max_open: usize,
    leases: Addr<LeaseManager<u64>>,
    next_id: AtomicU64,
    slots: DashMap<u64, Slot>,
    counts: Mutex<ScannerCounts>,
    /// The latest that a fault has expired. Their clients are told so in Apache's way.
    expired_on_purpose: Mutex<BTreeSet<u64>>,
    replies: Mutex<Replies>,
    warm: Arc<Semaphore>,
    pub(super) origins: Origins,
    pub(super) snapshots: Snapshots,
    /// All the server's incarnations share it.
    shown_open: Gauge,
    replayed: Counter,
}

struct Slot {
    calls: Arc<tokio::sync::Mutex<Calls>>,
    status: ScannerStatus,
    grounds: Grounds,
    idle_since: Instant,
    entry: Entry,
}

struct Calls {
    /// Or else what is said to the calls that were waiting for it.
    scanner: Result<Scanner, RemoteError>,
    next_call_seq: u64,
    /// The last number went to a renewal, which has moved nothing.
    was_renewed: bool,
    /// The connection of the last call for rows, if that had no number.
    unnumbered_from: Option<SocketAddr>,
    /// The number of the last call that moved the scanner on.
    last_advance: Option<u64>,
}

impl Calls {
    fn new(scanner: Scanner) -> Self {
        Self { scanner: Ok(scanner), next_call_seq: 0, was_renewed: false, unnumbered_from: None, last_advance: None }
    }

    /// A client repeats a number when it has lost the reply. To move on twice under one would make it miss rows.
    fn advance(&mut self, call_seq: u64) {
        let earlier = self.last_advance.replace(call_seq);
        debug_assert!(earlier < Some(call_seq), "the call {call_seq} of a scanner gets a second batch");
    }

    /// In a debug build, at the end of each call.
    fn check_invariants(&self) {
        debug_assert!(self.last_advance < Some(self.next_call_seq), "a scanner expects a number that it has answered");
        let is_shared = self.was_renewed && self.last_advance == self.next_call_seq.checked_sub(1);
        debug_assert!(!is_shared, "a renewal has taken a batch's number, whose repeat would then skip rows");
    }
}

impl Scanners {
    pub fn start(env: &Env, serial: u32, tuning: &Tuning, owner: Recipient<LeaseEvent<u64>>) -> Self {
        let shown_open = env.metrics().gauge("scanners", "Open scanners");
        shown_open.set(0);
        let lifetime = tuning.scanner_lease + if tuning.scanner_replay { tuning.scanner_grace } else { Duration::ZERO };
        let leases = LeaseManager::start(env, Limits { soft: Some(tuning.scanner_lease), hard: lifetime }, owner);
        Self {
            env: env.clone(),
            lease: tuning.scanner_lease,
            lifetime,
            replays: tuning.scanner_replay,
            max_open: tuning.max_scanners,
            snapshots: Snapshots::new(env, leases.clone(), tuning.max_scanners),
            leases,
            next_id: AtomicU64::new((u64::from(serial) << SERIAL_SHIFT) + 2),
            slots: DashMap::new(),
            counts: Mutex::default(),
            expired_on_purpose: Mutex::default(),
            replies: Mutex::new(Replies::new(env, tuning.scanner_replay_bytes)),
            warm: Arc::new(Semaphore::new(WARM_SCANNERS)),
            origins: Origins::default(),
            shown_open,
            replayed: env.metrics().counter("scanner_replays", "Batches that were sent again"),
        }
    }

    pub(super) fn lease_millis(&self) -> u32 {
        self.lease.as_millis().min(i32::MAX as u128) as u32
    }

    pub(super) fn allot_id(&self, scanner: &Scanner) -> u64 {
        self.next_id.fetch_add(2, Ordering::Relaxed) | if scanner.read_point().is_none() { META_BIT } else { 0 }
    }

    /// Keeps a scanner after the call that opened it.
    pub(super) fn keep(
        &self,
        id: u64,
        scanner: Scanner,
        context: &CallContext,
        grounds: Grounds,
    ) -> Result<(), RemoteError> {
        // Clients must still be able to find regions, so scanners of meta have room beyond the limit.
        let room = if scanner.read_point().is_some() { self.max_open } else { self.max_open.saturating_mul(2) };
        if !scanner.has_ended() && self.counts.lock().open() >= room {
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
        let calls = Arc::new(tokio::sync::Mutex::new(Calls::new(scanner)));
        let mut turn = calls.clone().try_lock_owned().expect("nobody else has the lock yet");
        let entry = self.count(|counts| counts.enter(id, Stage::Open, 0));
        self.slots.insert(id, Slot { calls, status, grounds, idle_since: self.env.now(), entry });
        self.end_turn(id, &mut turn, None);
        Ok(())
    }

    pub(super) fn ownership(&self, id: u64) -> Result<Ownership, RemoteError> {
        let slot = self.slots.get(&id).ok_or_else(|| self.unknown(id))?;
        let Slot { status: ScannerStatus { user, region, .. }, grounds, .. } = &*slot;
        Ok(Ownership { user: user.clone(), table: region.table().clone(), grounds: grounds.clone() })
    }

    /// The scanner's next batch, or its last one again if the call has that one's number.
    pub(super) async fn next(
        &self,
        server: &Server,
        (id, call_seq): (u64, Option<u64>),
        peer: SocketAddr,
        wanted: BatchRequest,
    ) -> Result<Batch, RemoteError> {
        let mut calls = self.take_turn(id).await?;
        // Such a client sends a call again, on a new connection, when the reply is lost. It would miss those rows.
        if call_seq.is_none() && self.replays && calls.unnumbered_from.replace(peer).is_some_and(|last| last != peer) {
            let cause = "its connection broke, and its client does not number its calls, so a batch may be missing";
            return Err(self.fail(id, &mut calls, refusal(format!("the scanner {id} cannot go on: {cause}"))));
        }
        let is_repeat = self.is_repeat(id, &mut calls, call_seq)?;
        if let Some(call_seq) = call_seq.filter(|_| !is_repeat) {
            calls.advance(call_seq);
        }
        let kept = self.replies.lock().forget(id).filter(|_| is_repeat);
        let scanner = calls.scanner.as_mut().map_err(|error| error.clone())?;
        let fetched = match kept {
            Some(batch) => Ok(Some(batch)),
            None if is_repeat => Box::pin(scanner.fetch_again(server, wanted)).await,
            None => scanner.fetch(server, wanted).await.map(Some),
        };
        let reset = scanner.reset;
        let batch = fetched.map_err(|error| match error.is("java.io.IOException") {
            true => self.fail(id, &mut calls, RemoteError::new(reset, error.message)),
            false => self.fail(id, &mut calls, error),
        })?;
        self.end_turn(id, &mut calls, batch.clone().filter(|_| self.replays && call_seq.is_some()));
        let cause = "its last batch has made way for newer ones (howdah.scanner.replay.budget)";
        let batch = batch.ok_or_else(|| out_of_order(id, &calls, call_seq, cause))?;
        if is_repeat {
            self.replayed.inc();
        }
        Ok(batch)
    }

    pub(super) async fn renew(&self, server: &Server, id: u64, call_seq: Option<u64>) -> Result<(), RemoteError> {
        let mut calls = self.take_turn(id).await?;
        if self.is_repeat(id, &mut calls, call_seq)? {
            return Err(out_of_order(id, &calls, call_seq, "that number was a batch's, and this call is a renewal"));
        }
        let scanner = calls.scanner.as_mut().map_err(|error| error.clone())?;
        if let Err(error) = scanner.check(server).await {
            return Err(self.fail(id, &mut calls, error));
        }
        calls.was_renewed |= call_seq.is_some();
        self.end_turn(id, &mut calls, None);
        Ok(())
    }

    /// What the client of this scanner is told of an error. Meta has no snapshot to lose.
    pub(super) fn report(&self, id: u64, error: RemoteError, client: Option<ClientVersion>) -> RemoteError {
        let is_apaches = !self.replays || id & META_BIT != 0 || self.expired_on_purpose.lock().contains(&id);
        if is_apaches { error } else { without_mixing(error, client) }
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
        let skipped = received.checked_sub(calls.next_call_seq);
        if skipped.is_some_and(|skipped| skipped == 0 || skipped <= self.renewals_missed(id)) {
            (calls.next_call_seq, calls.was_renewed) = (received.saturating_add(1), false);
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

    /// The most renewals that can have been lost since the last call. The async client sends one every half a lease,
    /// and counts it whether or not it arrives.
    fn renewals_missed(&self, id: u64) -> u64 {
        let idle = self.slots.get(&id).filter(|_| self.replays).map(|slot| self.env.now() - slot.idle_since);
        (4.0 * idle.unwrap_or_default().div_duration_f64(self.lease)) as u64
    }

    /// Starts a fresh lease, unless the scanner has been removed meanwhile.
    fn end_turn(&self, id: u64, calls: &mut Calls, batch: Option<Batch>) {
        calls.check_invariants();
        let (Ok(scanner), Some(mut slot)) = (&mut calls.scanner, self.slots.get_mut(&id)) else { return };
        scanner.rest(&self.warm);
        if let Some(position) = scanner.position() {
            slot.status.position = position.to_vec().into();
        }
        (slot.status.rows_sent, slot.status.next_call_seq) = (scanner.rows_sent, calls.next_call_seq);
        slot.idle_since = self.env.now();
        if let Some(batch) = batch {
            self.replies.lock().keep(id, batch);
        }
        self.leases.do_send(Renew(id));
        self.move_on(slot, if scanner.has_ended() { Stage::Ended } else { Stage::Open }, scanner);
    }

    fn move_on(&self, mut slot: RefMut<'_, u64, Slot>, stage: Stage, scanner: &Scanner) {
        if slot.entry.stage == stage {
            return;
        }
        slot.entry = self.count(|counts| {
            counts.leave(slot.entry);
            counts.enter(*slot.key(), stage, scanner.remembered_bytes())
        });
        drop(slot);
        let surplus = || self.counts.lock().surplus(self.max_open);
        while surplus().and_then(|oldest| self.remove(oldest)).is_some() {}
    }

    fn fail(&self, id: u64, calls: &mut Calls, error: RemoteError) -> RemoteError {
        calls.scanner = Err(error.clone());
        self.remove(id);
        error
    }

    pub(super) async fn close(&self, id: u64) {
        let Some(slot) = self.remove(id) else { return };
        let scanner = std::mem::replace(&mut slot.calls.lock().await.scanner, Err(self.unknown(id)));
        scanner.into_iter().for_each(Scanner::release);
    }

    /// Its lease has ended, or the grace period after that. A call that is running, or that ended while this news was
    /// on its way, takes the lease anew.
    pub fn expire(&self, id: u64) {
        self.snapshots.expire(id, self.lease);
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let idle = self.env.now() - slot.idle_since;
        let Some(mut calls) = slot.calls.clone().try_lock_owned().ok().filter(|_| idle >= self.lease) else { return };
        match &mut calls.scanner {
            Ok(scanner) if idle < self.lifetime && id & META_BIT == 0 => {
                scanner.free_buffers();
                self.replies.lock().forget(id);
                self.move_on(slot, if scanner.has_ended() { Stage::Ended } else { Stage::Dormant }, scanner);
            }
            scanner => {
                drop(slot);
                self.remove(id);
                // With replay it has had its grace period.
                let scanner = std::mem::replace(scanner, Err(self.unknown(id)));
                scanner.into_iter().filter(|_| self.replays).for_each(Scanner::release);
            }
        }
    }

    /// Ends a scanner as the end of its lease would on Apache. Says whether there was one.
    pub fn expire_now(&self, id: u64) -> bool {
        let mut expired = self.expired_on_purpose.lock();
        let existed = self.remove(id).is_some();
        if existed && expired.insert(id) && expired.len() > self.max_open {
            expired.pop_first();
        }
        existed
    }

    fn remove(&self, id: u64) -> Option<Slot> {
        let (_, slot) = self.slots.remove(&id)?;
        self.count(|counts| counts.leave(slot.entry));
        self.replies.lock().forget(id);
        self.leases.do_send(Release(id));
        Some(slot)
    }

    fn count<T>(&self, change: impl FnOnce(&mut ScannerCounts) -> T) -> T {
        let mut counts = self.counts.lock();
        let outcome = change(&mut counts);
        counts.check_invariants();
        // A call can outlast its incarnation.
        if self.env.is_alive() {
            self.shown_open.set(counts.open() as i64);
        }
        outcome
    }

    /// The open scanners, oldest first.
    pub fn list(&self) -> Vec<ScannerStatus> {
        self.page(0, 0, usize::MAX).0
    }

    /// The oldest of the open scanners whose ids are above `after`, and the number of all that are open.
    pub fn page(&self, after: u64, skip: usize, limit: usize) -> (Vec<ScannerStatus>, usize) {
        let mut ids: Vec<_> =
            self.slots.iter().filter(|slot| slot.entry.stage == Stage::Open).map(|slot| *slot.key()).collect();
        ids.sort_unstable();
        let describe = |id| {
            let slot = self.slots.get(id)?;
            let lease_left = self.lease.saturating_sub(self.env.now() - slot.idle_since);
            Some(ScannerStatus { lease_left, ..slot.status.clone() })
        };
        (ids.iter().filter(|id| **id > after).skip(skip).filter_map(describe).take(limit).collect(), ids.len())
    }

    fn unknown(&self, id: u64) -> RemoteError {
        let causes = format!("it was closed, its server restarted, or it was idle for {:?}", self.lifetime);
        RemoteError::new(UNKNOWN_SCANNER, format!("the scanner {id} is unknown: {causes}"))
    }
}

fn out_of_order(id: u64, calls: &Calls, call_seq: Option<u64>, cause: &str) -> RemoteError {
    let (expected, received) = (calls.next_call_seq, call_seq.unwrap_or_default());
    let message = format!("the scanner {id} expected nextCallSeq {expected}, but received {received}: {cause}");
    RemoteError::new(OUT_OF_ORDER_SCANNER_NEXT, message)
}
