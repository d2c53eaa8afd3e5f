//! Two numbers in 11 bytes. Times up to the year 2527 fit, as do real lengths and generations, but a client may give any.

use std::collections::BTreeMap;

use super::slab::Slot;

const BITS: u32 = 44;
const BYTES: usize = 2 * BITS as usize / 8;
const MASK: u64 = (1 << BITS) - 1;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Pair([u8; BYTES]);

/// Stands for a pair that is in [`WidePairs`].
const WIDE: Pair = Pair([0xFF; BYTES]);

/// The pairs of one table that do not fit, by their rows.
#[derive(Default)]
pub struct WidePairs(BTreeMap<Slot, (u64, u64)>);

impl WidePairs {
    #[inline]
    pub fn pack(&mut self, row: Slot, (first, second): (u64, u64)) -> Pair {
        if first.max(second) >= MASK {
            self.0.insert(row, (first, second));
            return WIDE;
        }
        self.forget(row);
        let bytes = (u128::from(first) << BITS | u128::from(second)).to_le_bytes();
        Pair(std::array::from_fn(|at| bytes[at]))
    }

    #[inline]
    pub fn unpack(&self, row: Slot, pair: Pair) -> (u64, u64) {
        if pair == WIDE {
            return self.0[&row];
        }
        let mut bytes = [0; 16];
        bytes[..BYTES].copy_from_slice(&pair.0);
        let both = u128::from_le_bytes(bytes);
        ((both >> BITS) as u64, both as u64 & MASK)
    }

    #[inline]
    pub fn forget(&mut self, row: Slot) {
        self.0.remove(&row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_numbers_come_back() {
        let (mut wide, edges) = (WidePairs::default(), [u64::MAX, MASK + 1, MASK, MASK - 1, 1, 0]);
        for numbers in edges.into_iter().flat_map(|first| edges.map(|second| (first, second))) {
            let pair = wide.pack(7, numbers);
            assert_eq!(wide.unpack(7, pair), numbers);
        }
        assert!(wide.0.is_empty());
    }
}
