//! What lets a write that is sent twice count once.
//!
//! A write with a nonce leaves a receipt, in its log record and then in its region's manifest:
//!
//! ```text
//! receipt  = u64 nonce group, u64 nonce, what is needed to give the write's answer again
//! snapshot = for each receipt or file: u64 sequence id, u32 length, receipt
//! file     = a receipt of 16 zeros, u64 time of expiry, u64 number, u64 count of receipts, u64 newest sequence id
//! ```
//!
//! Nothing marks a call as a retry, so a forgotten receipt could not be told from a fresh write. None is forgotten
//! for 30 minutes: when the server's budget runs out, the longest list goes to a file.

mod archive;
mod list;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;

pub use archive::Archive;

use crate::clock::Sequence;
use crate::wal::Edit;
use archive::ReceiptFile;
use list::{List, Receipt, is_expired};

const KEPT: Duration = Duration::from_secs(30 * 60);
const NONCE_BYTES: usize = 16;
const NO_NONCE: [u8; NONCE_BYTES] = [0; NONCE_BYTES];
/// Each fresh nonce is looked for in all its region's files, so this many of like size become one.
const FILES_PER_MERGE: usize = 4;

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
pub struct NoncePool(Arc<Pool>);

struct Pool {
    budget: usize,
    archive: Arc<Archive>,
    ledgers: Mutex<Ledgers>,
    /// One list is written at a time, and one merge runs beside that.
    spilling: tokio::sync::Mutex<()>,
    merging: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Ledgers {
    by_region: BTreeMap<u64, Ledger>,
    regions_seen: u64,
    bytes: usize,
    /// The sequence id of the newest receipt.
    latest: Sequence,
}

/// One region's receipts.
#[derive(Default)]
struct Ledger {
    active: List,
    /// On its way to a file.
    frozen: Option<Arc<List>>,
    files: Vec<Arc<ReceiptFile>>,
}

/// The receipts of one region. They leave the pool with the last clone.
#[derive(Clone)]
pub struct Nonces(Arc<Member>);

struct Member {
    pool: Arc<Pool>,
    region: u64,
}

impl NoncePool {
    pub fn new(budget: usize, archive: Arc<Archive>) -> Self {
        let (ledgers, spilling, merging) = Default::default();
        Self(Arc::new(Pool { budget, archive, ledgers, spilling, merging }))
    }

    pub fn region(&self) -> Nonces {
        let mut ledgers = self.0.ledgers.lock();
        ledgers.regions_seen += 1;
        let region = ledgers.regions_seen;
        ledgers.by_region.insert(region, Ledger::default());
        Nonces(Arc::new(Member { pool: self.0.clone(), region }))
    }
}

impl Nonces {
    /// Keeps the write's receipt, if it has one.
    pub fn record(&self, edit: &Edit, sequence: Sequence) {
        if let Some(receipt) = Receipt::new(edit.receipt()) {
            self.add(sequence, receipt);
        }
    }

    fn add(&self, sequence: Sequence, receipt: Receipt) {
        let mut ledgers = self.0.pool.ledgers.lock();
        ledgers.latest = ledgers.latest.max(sequence);
        ledgers.change(self.0.region, |ledger| {
            ledger.active.add(sequence, receipt);
            ledger.active.forget_expired(sequence);
        });
    }

    /// What followed `nonce` in its receipt, whose write may still be on its way to the log. If there is none, there is
    /// room for one. The caller has locked the row, so no other call with this nonce is at work.
    pub async fn answer(&self, nonce: Nonce) -> io::Result<Option<Vec<u8>>> {
        let Member { pool, region } = &*self.0;
        let (files, is_full) = {
            let ledgers = pool.ledgers.lock();
            let ledger = &ledgers.by_region[region];
            if let Some(answer) = ledger.lists().find_map(|list| list.answer(nonce)) {
                return Ok(Some(answer.to_vec()));
            }
            (ledger.files.clone(), ledgers.bytes > pool.budget)
        };
        for file in files.iter().filter(|file| !file.is_expired(pool.archive.env.wall_millis())) {
            if let Some(answer) = pool.archive.find(file, nonce).await? {
                return Ok(Some(answer));
            }
        }
        if is_full {
            self.make_room().await?;
        }
        Ok(None)
    }

    /// Waits until the server's receipts are within their budget.
    pub async fn make_room(&self) -> io::Result<()> {
        let pool = &self.0.pool;
        if !pool.is_full() {
            return Ok(());
        }
        // In a task of its own, so that a call that is given up leaves no file half written.
        pool.archive.env.spawn(pool.clone().spill()).await.map_err(io::Error::other)?
    }

    /// The receipts of the writes up to `through`. A later write may yet be lost, and must then count when it is
    /// resent.
    pub fn snapshot(&self, through: Sequence, now: Sequence) -> Bytes {
        let (pool, mut snapshot) = (&self.0.pool, Vec::new());
        let mut put = |sequence: Sequence, receipt: &[u8]| {
            snapshot.put_u64(sequence.0);
            snapshot.put_u32(receipt.len() as u32);
            snapshot.put_slice(receipt);
        };
        let ledger = &pool.ledgers.lock().by_region[&self.0.region];
        for file in ledger.files.iter().filter(|file| !file.is_expired(pool.archive.env.wall_millis())) {
            let (through, description) = file.describe(through);
            put(through, &Nonce(NO_NONCE).receipt(&description));
        }
        for (sequence, receipt) in ledger.lists().flat_map(List::by_age) {
            if *sequence <= through && !is_expired(*sequence, now) {
                put(*sequence, receipt.bytes());
            }
        }
        snapshot.into()
    }

    pub fn restore(&self, mut snapshot: &[u8]) -> Result<(), MalformedNonces> {
        while !snapshot.is_empty() {
            let sequence = Sequence(snapshot.try_get_u64().map_err(|_| MalformedNonces)?);
            let length = snapshot.try_get_u32().map_err(|_| MalformedNonces)?;
            let receipt = snapshot.split_off(..length as usize).and_then(Receipt::new).ok_or(MalformedNonces)?;
            if receipt.nonce() != NO_NONCE {
                self.add(sequence, receipt);
                continue;
            }
            let file = ReceiptFile::described(sequence, receipt.answer()).ok_or(MalformedNonces)?;
            self.0.pool.ledgers.lock().change(self.0.region, |ledger| {
                // The parents of a merge may be the halves of a split.
                if ledger.files.iter().all(|known| known.name != file.name) {
                    ledger.files.push(Arc::new(file));
                }
            });
        }
        // Each half of a split restores all, and no write may come that would make room. If this fails, the next does.
        if self.0.pool.is_full() {
            self.0.pool.archive.env.spawn(self.0.pool.clone().spill());
        }
        Ok(())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut ledgers = self.pool.ledgers.lock();
        let ledger = ledgers.by_region.remove(&self.region);
        ledgers.bytes -= ledger.as_ref().map_or(0, Ledger::bytes);
        // Others need not wait while the lists are freed.
        drop(ledgers);
    }
}

impl Pool {
    fn is_full(&self) -> bool {
        self.ledgers.lock().bytes > self.budget
    }

    async fn spill(self: Arc<Self>) -> io::Result<()> {
        let _turn = self.spilling.lock().await;
        let freeze = || self.ledgers.lock().freeze_longest(self.budget);
        while let Some((region, list)) = freeze() {
            let file = self.archive.write(&list).await.map_err(|cause| {
                io::Error::new(cause.kind(), format!("nonces fill their memory, and cannot be stored: {cause}"))
            })?;
            self.ledgers.lock().change(region, |ledger| {
                ledger.frozen = None;
                ledger.files.retain(|file| !file.is_expired(self.archive.env.wall_millis()));
                ledger.files.push(Arc::new(file));
            });
            self.archive.env.spawn(self.clone().merge(region));
        }
        Ok(())
    }

    async fn merge(self: Arc<Self>, region: u64) {
        let _turn = self.merging.lock().await;
        let choose = || self.ledgers.lock().by_region.get(&region)?.files_to_merge();
        while let Some(inputs) = choose() {
            let merged = match self.archive.merge(&inputs).await {
                Ok(merged) => merged,
                Err(error) => return log::warn!("cannot merge files of nonces: {error}"),
            };
            self.ledgers.lock().change(region, |ledger| {
                ledger.files.retain(|file| inputs.iter().all(|input| input.name != file.name));
                ledger.files.push(Arc::new(merged));
            });
        }
    }
}

impl Ledgers {
    /// Does nothing if the region has left.
    fn change(&mut self, region: u64, change: impl FnOnce(&mut Ledger)) {
        if let Some(ledger) = self.by_region.get_mut(&region) {
            self.bytes -= ledger.bytes();
            change(ledger);
            self.bytes += ledger.bytes();
        }
    }

    /// The list to put in a file, if there is no room. One that a failure has left frozen is still counted in its
    /// ledger.
    fn freeze_longest(&mut self, budget: usize) -> Option<(u64, Arc<List>)> {
        if self.bytes > budget {
            self.by_region.values_mut().for_each(|ledger| ledger.active.forget_expired(self.latest));
            self.bytes = self.by_region.values().map(Ledger::bytes).sum();
        }
        let ledgers = (self.bytes > budget).then_some(&mut self.by_region)?;
        let (region, ledger) = ledgers.iter_mut().max_by_key(|(_, ledger)| ledger.bytes())?;
        Some((*region, ledger.frozen.get_or_insert_with(|| std::mem::take(&mut ledger.active).into()).clone()))
    }
}

impl Ledger {
    /// The older first.
    fn lists(&self) -> impl Iterator<Item = &List> {
        self.frozen.as_deref().into_iter().chain([&self.active])
    }

    fn bytes(&self) -> usize {
        self.lists().map(List::bytes).sum()
    }

    fn files_to_merge(&self) -> Option<Vec<Arc<ReceiptFile>>> {
        let mut by_size: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for file in self.files.iter().filter(|file| file.is_whole()) {
            by_size.entry(file.receipts.checked_ilog(FILES_PER_MERGE as u64)).or_default().push(file.clone());
        }
        by_size.into_values().find(|files| files.len() >= FILES_PER_MERGE)
    }
}
