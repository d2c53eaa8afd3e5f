//! The open scanners: their ids, their leases and the sequence of their calls.
//!
//! ```text
//! id = 24 bits of the incarnation's serial number, 40 bits of count
//! ```
//!
//! A call borrows its scanner. One that fails, or is dropped, takes the scanner with it, since how far it got is unknown.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use actix::{Addr, Recipient};
use dashmap::DashMap;
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::exception::{LEASE, OUT_OF_ORDER_SCANNER_NEXT, UNKNOWN_SCANNER};
use howdah_runtime::lease::{LeaseEvent, LeaseManager, Limits, Release, Renew};
use howdah_runtime::{Env, Gauge};

use super::scan::Scanner;

const COUNT_BITS: u32 = 40;

pub struct Scanners {
    env: Env,
    pub lease: Duration,
    leases: Addr<LeaseManager<u64>>,
    next_id: AtomicU64,
    slots: DashMap<u64, Slot>,
    open: Gauge,
}

struct Slot {
    next_call_seq: u64,
    /// The scanner and the end of its last call, unless a call has it.
    idle: Option<(Box<Scanner>, Instant)>,
}

/// A call's hold on a scanner's id.
pub struct Loan<'a> {
    scanners: &'a Scanners,
    id: u64,
}

impl Scanners {
    pub fn start(env: &Env, serial: u32, lease: Duration, owner: Recipient<LeaseEvent<u64>>) -> Self {
        let open = env.metrics().gauge("scanners", "Scanners that hold a lease");
        open.set(0);
        Self {
            env: env.clone(),
            lease,
            leases: LeaseManager::start(env, Limits { soft: None, hard: lease }, owner),
            next_id: AtomicU64::new((u64::from(serial) << COUNT_BITS) + 1),
            slots: DashMap::new(),
            open,
        }
    }

    pub fn allot_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Keeps a scanner that has more to give after the call that opened it.
    pub fn keep(&self, id: u64, scanner: Box<Scanner>) {
        self.slots.insert(id, Slot { next_call_seq: 0, idle: Some((scanner, self.env.now())) });
        self.open.inc();
        self.leases.do_send(Renew(id));
    }

    /// Checks the call's number, if it has one, and counts it before any row is read.
    pub fn borrow(&self, id: u64, call_seq: Option<u64>) -> Result<(Loan<'_>, Box<Scanner>), RemoteError> {
        let mut slot = self.slots.get_mut(&id).ok_or_else(|| {
            let causes = format!("it was closed, its server restarted, or it was idle for {:?}", self.lease);
            RemoteError::new(UNKNOWN_SCANNER, format!("the scanner {id} is unknown: {causes}"))
        })?;
        let expected = slot.next_call_seq;
        if let Some(received) = call_seq.filter(|received| *received != expected) {
            let message = format!("the scanner {id} expected nextCallSeq {expected}, but received {received}");
            return Err(RemoteError::new(OUT_OF_ORDER_SCANNER_NEXT, message));
        }
        let busy = || RemoteError::new(LEASE, format!("the scanner {id} is still serving an earlier call"));
        let (scanner, _) = slot.idle.take().ok_or_else(busy)?;
        slot.next_call_seq += u64::from(call_seq.is_some());
        Ok((Loan { scanners: self, id }, scanner))
    }

    pub fn close(&self, id: u64) {
        if self.slots.remove(&id).is_some() {
            self.open.dec();
            self.leases.do_send(Release(id));
        }
    }

    /// A call that is running, or that ended while this news was on its way, takes the lease anew.
    pub fn expire(&self, id: u64) {
        let expired = |slot: &Slot| slot.idle.as_ref().is_some_and(|(_, since)| self.env.now() - *since >= self.lease);
        if self.slots.remove_if(&id, |_, slot| expired(slot)).is_some() {
            self.open.dec();
        }
    }
}

impl Loan<'_> {
    /// Puts the scanner back under a fresh lease, unless it has been closed meanwhile.
    pub fn give_back(self, scanner: Box<Scanner>) {
        if let Some(mut slot) = self.scanners.slots.get_mut(&self.id) {
            slot.idle = Some((scanner, self.scanners.env.now()));
            self.scanners.leases.do_send(Renew(self.id));
        }
        std::mem::forget(self);
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.scanners.close(self.id);
    }
}
