//! Receipts in memory.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{KEPT, NONCE_BYTES, Nonce};
use crate::clock::Sequence;

/// What a receipt takes beside its bytes: its allocation, and its places in a queue and a tree that may be half empty.
const OVERHEAD_BYTES: usize = 32 + 4 * size_of::<(Sequence, Receipt)>();

#[derive(Default)]
pub struct List {
    by_age: VecDeque<(Sequence, Receipt)>,
    by_nonce: BTreeMap<Receipt, Sequence>,
    bytes: usize,
}

/// Ordered by its nonce alone.
#[derive(Clone)]
pub struct Receipt(Arc<[u8]>);

impl List {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, sequence: Sequence, receipt: Receipt) {
        if let Entry::Vacant(place) = self.by_nonce.entry(receipt.clone()) {
            place.insert(sequence);
            self.bytes += receipt.cost();
            self.by_age.push_back((sequence, receipt));
        }
    }

    pub fn answer(&self, nonce: Nonce) -> Option<&[u8]> {
        self.by_nonce.get_key_value(&nonce.0[..]).map(|(receipt, _)| receipt.answer())
    }

    pub fn by_age(&self) -> impl Iterator<Item = &(Sequence, Receipt)> {
        self.by_age.iter()
    }

    pub fn by_nonce(&self) -> &BTreeMap<Receipt, Sequence> {
        &self.by_nonce
    }

    pub fn forget_expired(&mut self, now: Sequence) {
        while self.by_age.front().is_some_and(|(oldest, _)| is_expired(*oldest, now))
            && let Some((_, receipt)) = self.by_age.pop_front()
        {
            self.by_nonce.remove::<Receipt>(&receipt);
            self.bytes -= receipt.cost();
        }
        if self.by_age.len() < self.by_age.capacity() / 4 {
            self.by_age.shrink_to(2 * self.by_age.len());
        }
    }
}

pub fn is_expired(written: Sequence, now: Sequence) -> bool {
    now.timestamp() - written.timestamp() > KEPT.as_millis() as i64
}

impl Receipt {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        (bytes.len() >= NONCE_BYTES).then(|| Self(bytes.into()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn nonce(&self) -> &[u8] {
        &self.0[..NONCE_BYTES]
    }

    pub fn answer(&self) -> &[u8] {
        &self.0[NONCE_BYTES..]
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
