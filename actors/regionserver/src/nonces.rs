//! What lets a write that is sent twice count once.
//!
//! A write with a nonce leaves a receipt, in its log record and then in its region's manifest:
//!
//! ```text
//! receipt  = u64 nonce group, u64 nonce, what is needed to give the write's answer again
//! snapshot = for each receipt, oldest first: u64 sequence id, u32 length, receipt
//! ```
//!
//! A receipt is kept for 30 minutes, unless the server's budget runs out. Then the oldest of the longest list go. The
//! receipts that a region opened with are a list of their own: theirs are the answers that a crash may have lost, so
//! new writes must not push them out.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;

use crate::clock::Sequence;
use crate::wal::Edit;

const KEPT_MILLIS: i64 = 30 * 60 * 1000;
const NONCE_BYTES: usize = 16;
/// What a receipt takes beside its bytes: its allocation, and its places in a queue and a tree that may be half empty.
const OVERHEAD_BYTES: usize = 32 + 2 * size_of::<(Sequence, Receipt)>() + 2 * size_of::<Receipt>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nonce([u8; NONCE_BYTES]);

impl Nonce {
    /// Zero stands for none.
    pub fn new(group: u64, nonce: u64) -> Option<Self> {
        (nonce != 0).then(|| Self((u128::from(group) << 64 | u128::from(nonce)).to_be_bytes()))
    }

    pub fn receipt(self, answer: &[u8]) -> Bytes {
        [&self.0, answer].concat().into()
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("its nonces are malformed")]
pub struct MalformedNonces;

/// The receipts of all regions of a server. Clones share them.
#[derive(Clone)]
pub struct NoncePool(Arc<Mutex<Pool>>);

struct Pool {
    budget: usize,
    bytes: usize,
    lists: BTreeMap<(u64, Origin), List>,
    regions_seen: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Inherited,
    Own,
}

#[derive(Default)]
struct List {
    by_age: VecDeque<(Sequence, Receipt)>,
    by_nonce: BTreeSet<Receipt>,
    bytes: usize,
}

/// Ordered by its nonce alone.
#[derive(Clone)]
struct Receipt(Arc<[u8]>);

/// The receipts of one region. They leave the pool with the last clone.
#[derive(Clone)]
pub struct Nonces(Arc<Member>);

struct Member {
    pool: NoncePool,
    region: u64,
}

impl NoncePool {
    pub fn new(budget: usize) -> Self {
        Self(Arc::new(Mutex::new(Pool { budget, bytes: 0, lists: BTreeMap::new(), regions_seen: 0 })))
    }

    pub fn region(&self) -> Nonces {
        let mut pool = self.0.lock();
        pool.regions_seen += 1;
        Nonces(Arc::new(Member { pool: self.clone(), region: pool.regions_seen }))
    }
}

impl Nonces {
    /// Keeps the write's receipt, if it has one.
    pub fn record(&self, edit: &Edit, sequence: Sequence) {
        if let Some(receipt) = Receipt::new(edit.receipt()) {
            self.0.pool.0.lock().add((self.0.region, Origin::Own), sequence, receipt);
        }
    }

    /// What followed `nonce` in its receipt. The write may still be on its way to the log.
    pub fn answer(&self, nonce: Nonce) -> Option<Vec<u8>> {
        let pool = self.0.pool.0.lock();
        let receipt = pool.lists_of(self.0.region).find_map(|list| list.by_nonce.get(&nonce.0[..]))?;
        Some(receipt.0[NONCE_BYTES..].to_vec())
    }

    /// The receipts of the writes up to `through`. A later write may yet be lost, and must then count when it is resent.
    pub fn snapshot(&self, through: Sequence, now: Sequence) -> Bytes {
        let mut snapshot = Vec::new();
        for (sequence, receipt) in self.0.pool.0.lock().lists_of(self.0.region).flat_map(|list| &list.by_age) {
            if *sequence <= through && !expired(*sequence, now) {
                snapshot.put_u64(sequence.0);
                snapshot.put_u32(receipt.0.len() as u32);
                snapshot.put_slice(&receipt.0);
            }
        }
        snapshot.into()
    }

    pub fn restore(&self, mut snapshot: &[u8]) -> Result<(), MalformedNonces> {
        while !snapshot.is_empty() {
            let sequence = Sequence(snapshot.try_get_u64().map_err(|_| MalformedNonces)?);
            let length = snapshot.try_get_u32().map_err(|_| MalformedNonces)?;
            let receipt = snapshot.split_off(..length as usize).and_then(Receipt::new).ok_or(MalformedNonces)?;
            self.0.pool.0.lock().add((self.0.region, Origin::Own), sequence, receipt);
        }
        Ok(())
    }

    /// Sets apart what was restored and replayed. Call it once, before the region takes writes.
    pub fn inherit(&self) {
        let mut pool = self.0.pool.0.lock();
        if let Some(mut list) = pool.lists.remove(&(self.0.region, Origin::Own)) {
            list.by_age.make_contiguous().sort_by_key(|(sequence, _)| *sequence);
            pool.lists.insert((self.0.region, Origin::Inherited), list);
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut pool = self.pool.0.lock();
        let lists = [Origin::Inherited, Origin::Own].map(|origin| pool.lists.remove(&(self.region, origin)));
        pool.bytes -= lists.iter().flatten().map(|list| list.bytes).sum::<usize>();
        // Others need not wait while the lists are freed.
        drop(pool);
    }
}

impl Pool {
    fn lists_of(&self, region: u64) -> impl Iterator<Item = &List> {
        self.lists.range((region, Origin::Inherited)..=(region, Origin::Own)).map(|(_, list)| list)
    }

    fn add(&mut self, list: (u64, Origin), sequence: Sequence, receipt: Receipt) {
        let list = self.lists.entry(list).or_default();
        if list.by_nonce.insert(receipt.clone()) {
            list.bytes += receipt.cost();
            self.bytes += receipt.cost();
            list.by_age.push_back((sequence, receipt));
        }
        self.bytes -= list.trim(|_, oldest| expired(oldest, sequence));
        if self.bytes > self.budget {
            self.bytes -=
                self.lists.values_mut().map(|it| it.trim(|_, oldest| expired(oldest, sequence))).sum::<usize>();
        }
        while self.bytes > self.budget
            && let Some(longest) = self.lists.values_mut().max_by_key(|list| list.bytes)
        {
            // More than is needed, so that the search for the longest is rare.
            let kept = longest.bytes - longest.bytes.div_ceil(64);
            self.bytes -= longest.trim(|bytes, _| bytes > kept);
        }
    }
}

impl List {
    /// Drops the oldest while `too_many` holds for the list's bytes and that receipt's write. Gives the bytes freed.
    fn trim(&mut self, too_many: impl Fn(usize, Sequence) -> bool) -> usize {
        let before = self.bytes;
        while self.by_age.front().is_some_and(|(oldest, _)| too_many(self.bytes, *oldest))
            && let Some((_, receipt)) = self.by_age.pop_front()
        {
            self.by_nonce.remove::<Receipt>(&receipt);
            self.bytes -= receipt.cost();
        }
        if self.by_age.len() < self.by_age.capacity() / 4 {
            self.by_age.shrink_to(2 * self.by_age.len());
        }
        before - self.bytes
    }
}

fn expired(written: Sequence, now: Sequence) -> bool {
    now.timestamp() - written.timestamp() > KEPT_MILLIS
}

impl Receipt {
    fn new(bytes: &[u8]) -> Option<Self> {
        (bytes.len() >= NONCE_BYTES).then(|| Self(bytes.into()))
    }

    fn nonce(&self) -> &[u8] {
        &self.0[..NONCE_BYTES]
    }

    fn cost(&self) -> usize {
        self.0.len() + OVERHEAD_BYTES
    }
}

impl Borrow<[u8]> for Receipt {
    fn borrow(&self) -> &[u8] {
        self.nonce()
    }
}

impl Ord for Receipt {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nonce().cmp(other.nonce())
    }
}

impl PartialOrd for Receipt {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Receipt {
    fn eq(&self, other: &Self) -> bool {
        self.nonce() == other.nonce()
    }
}

impl Eq for Receipt {}

#[cfg(test)]
mod tests {
    use super::*;

    const COST: usize = NONCE_BYTES + 1 + OVERHEAD_BYTES;

    fn nonce(number: u64) -> Nonce {
        Nonce::new(7, number).unwrap()
    }

    /// The write of each number happens at that millisecond.
    fn record(nonces: &Nonces, numbers: impl IntoIterator<Item = u64>) {
        for number in numbers {
            let edit = Edit::new(Bytes::new(), nonce(number).receipt(&[number as u8]));
            nonces.record(&edit, Sequence::first_of(number));
        }
    }

    fn known(nonces: &Nonces) -> Vec<u64> {
        (1..200).filter(|number| nonces.answer(nonce(*number)) == Some(vec![*number as u8])).collect()
    }

    #[test]
    fn a_snapshot_holds_the_living_receipts_of_flushed_writes() {
        let pool = NoncePool::new(1 << 20);
        let (parent, child) = (pool.region(), pool.region());
        record(&parent, 1..=4);
        let snapshot = parent.snapshot(Sequence::first_of(3), Sequence::first_of(KEPT_MILLIS as u64 + 2));
        assert_eq!(known(&child), []);
        child.restore(&snapshot).unwrap();
        assert_eq!(known(&child), [2, 3]);
        assert_eq!(child.restore(&snapshot[..snapshot.len() - 1]), Err(MalformedNonces));
        record(&parent, [KEPT_MILLIS as u64 + 4]);
        assert_eq!(known(&parent), [4]);
    }

    #[test]
    fn a_busy_region_pushes_out_neither_a_quiet_one_nor_what_it_inherited() {
        let pool = NoncePool::new(7 * COST);
        let (quiet, busy) = (pool.region(), pool.region());
        record(&quiet, [1]);
        record(&busy, [2, 3]);
        busy.inherit();
        record(&busy, 4..=100);
        assert_eq!((known(&quiet), known(&busy)), (vec![1], vec![2, 3, 97, 98, 99, 100]));
        drop(busy);
        assert_eq!(pool.0.lock().bytes, COST);
    }
}
