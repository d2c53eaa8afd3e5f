//! The replicas of one storage in a full block report, in either of two forms.
//!
//! Buffers: four varints a replica (zigzag id, length, generation, state), cut into pieces wherever they fall.
//! Longs: the counts of finalized and of other replicas; id, length and generation of each finalized one; three
//! times -1; then id, length, generation and state of each other one.

use bytes::{Buf, Bytes};
use prost::encoding::{decode_varint, encode_varint};

use super::{Malformed, ReplicaState, Storage, StorageBlocks};

const BUFFER_BYTES: usize = 64 << 10;
const SEPARATOR: [u64; 3] = [u64::MAX; 3];
/// The buffer form reserves the bits above these.
const LENGTH_MASK: u64 = (1 << 48) - 1;
const STATE_MASK: u64 = 0xF;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReportedReplica {
    pub id: u64,
    pub generation: u64,
    pub length: u64,
    pub state: ReplicaState,
}

impl StorageBlocks {
    pub fn in_buffers(storage: Storage, replicas: &[ReportedReplica]) -> Self {
        let mut encoded = Vec::new();
        for replica in replicas {
            let zigzag = (replica.id << 1) ^ (replica.id.cast_signed() >> 63).cast_unsigned();
            for value in [zigzag, replica.length, replica.generation, replica.state as u64] {
                encode_varint(value, &mut encoded);
            }
        }
        let encoded = Bytes::from(encoded);
        let buffers = encoded.chunks(BUFFER_BYTES).map(|piece| encoded.slice_ref(piece)).collect();
        Self { storage, longs: Vec::new(), count: Some(replicas.len() as u64), buffers }
    }

    pub fn in_longs(storage: Storage, replicas: &[ReportedReplica]) -> Self {
        let (finalized, open): (Vec<&ReportedReplica>, Vec<_>) =
            replicas.iter().partition(|replica| replica.state == ReplicaState::Finalized);
        let mut longs = vec![finalized.len() as u64, open.len() as u64];
        longs.extend(finalized.iter().flat_map(|replica| [replica.id, replica.length, replica.generation]));
        longs.extend(SEPARATOR);
        longs.extend(open.iter().flat_map(|it| [it.id, it.length, it.generation, it.state as u64]));
        Self { storage, longs, count: None, buffers: Vec::new() }
    }

    pub fn replicas(&self) -> Result<Vec<ReportedReplica>, Malformed> {
        match self.count {
            Some(_) if !self.longs.is_empty() => Err(Malformed("a block report is in both forms at once".into())),
            Some(count) => from_buffers(count, &self.buffers.concat()),
            None => from_longs(&self.longs),
        }
    }
}

fn from_buffers(count: u64, mut encoded: &[u8]) -> Result<Vec<ReportedReplica>, Malformed> {
    // Each takes four bytes or more.
    let mut replicas = Vec::with_capacity(count.min(encoded.len() as u64 / 4) as usize);
    while encoded.has_remaining() {
        let mut next = || decode_varint(&mut encoded);
        let (zigzag, length, generation, state) = (next()?, next()?, next()?, next()?);
        let id = (zigzag >> 1) ^ (zigzag & 1).wrapping_neg();
        replicas.push(replica([id, length & LENGTH_MASK, generation, state & STATE_MASK])?);
    }
    if replicas.len() as u64 != count {
        return Err(Malformed(format!("a block report announces {count} replicas and holds {}", replicas.len())));
    }
    Ok(replicas)
}

fn from_longs(longs: &[u64]) -> Result<Vec<ReportedReplica>, Malformed> {
    if matches!(longs, [] | [0, 0]) {
        return Ok(Vec::new());
    }
    let (finalized, open) =
        split_longs(longs).ok_or_else(|| Malformed("a block report's counts do not match its length".into()))?;
    let finalized = finalized.as_chunks().0.iter().map(|&[id, length, generation]| [id, length, generation, 0]);
    finalized.chain(open.as_chunks().0.iter().copied()).map(replica).collect()
}

fn split_longs(longs: &[u64]) -> Option<(&[u64], &[u64])> {
    let (&[finalized_count, open_count], rest) = longs.split_first_chunk()?;
    let (finalized, rest) = rest.split_at_checked(usize::try_from(finalized_count.checked_mul(3)?).ok()?)?;
    let open = if rest.is_empty() { rest } else { rest.strip_prefix(&SEPARATOR)? };
    (open.len() as u64 == open_count.checked_mul(4)?).then_some((finalized, open))
}

fn replica([id, length, generation, state]: [u64; 4]) -> Result<ReportedReplica, Malformed> {
    let known = i32::try_from(state).ok().and_then(|state| ReplicaState::try_from(state).ok());
    let state = known.ok_or_else(|| Malformed(format!("a block report has the unknown replica state {state}")))?;
    Ok(ReportedReplica { id, generation, length, state })
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPEN: ReportedReplica = ReportedReplica { id: u64::MAX, generation: 7, length: 5, state: ReplicaState::Rwr };
    const DONE: ReportedReplica = ReportedReplica { id: 3, generation: 9, length: 300, state: ReplicaState::Finalized };

    #[test]
    fn both_forms_have_the_documented_layout() {
        let buffers = StorageBlocks::in_buffers(Storage::default(), &[OPEN, DONE]);
        assert_eq!(buffers.buffers.concat(), [1, 5, 7, 2, 6, 0xAC, 2, 9, 0]);
        assert_eq!(buffers.replicas().unwrap(), [OPEN, DONE]);

        let longs = StorageBlocks::in_longs(Storage::default(), &[OPEN, DONE]);
        assert_eq!(longs.longs, [1, 1, 3, 300, 9, !0, !0, !0, !0, 5, 7, 2]);
        assert_eq!(longs.replicas().unwrap(), [DONE, OPEN]);
    }

    #[test]
    fn a_replica_may_straddle_two_buffers() {
        let replicas: Vec<_> = (0..20_000).map(|index| ReportedReplica { id: (1 << 30) + index, ..DONE }).collect();
        let report = StorageBlocks::in_buffers(Storage::default(), &replicas);
        assert_eq!(report.buffers.len(), 3);
        assert_eq!(report.replicas().unwrap(), replicas);
    }

    #[test]
    fn counts_that_do_not_match_are_refused() {
        let report = StorageBlocks::in_buffers(Storage::default(), &[DONE]);
        let refusal = |report: StorageBlocks| report.replicas().unwrap_err().0;
        let overstated = StorageBlocks { count: Some(u64::MAX), ..report.clone() };
        assert_eq!(refusal(overstated), format!("a block report announces {} replicas and holds 1", u64::MAX));
        assert_eq!(refusal(StorageBlocks { longs: vec![0, 0], ..report }), "a block report is in both forms at once");
        for longs in [vec![1], vec![u64::MAX, 0], vec![0, u64::MAX], vec![1, 0, 3, 300], vec![0, 1, !0, !0, !0, 1]] {
            let report = StorageBlocks { longs, ..StorageBlocks::default() };
            assert_eq!(refusal(report), "a block report's counts do not match its length");
        }
    }
}
