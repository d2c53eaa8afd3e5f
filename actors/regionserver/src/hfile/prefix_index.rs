//! A few bytes of each of some sorted rows, side by side. A search that begins here visits one key of a block instead
//! of ten, each of which would miss the processor's cache.

use std::cmp::Ordering;
use std::ops::Range;

const MAX_COMMON_BYTES: usize = 32;

#[derive(Default)]
pub struct PrefixIndex {
    /// All the rows start with the first `common_length` of these.
    common: [u8; MAX_COMMON_BYTES],
    common_length: usize,
    /// The bytes that follow in each row, padded with zeros.
    marks: Box<[u64]>,
}

impl PrefixIndex {
    pub fn of(rows: &[&[u8]]) -> Self {
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Self::default() };
        let common_length = first.iter().zip(*last).take(MAX_COMMON_BYTES).take_while(|(a, b)| a == b).count();
        let mut common = [0; MAX_COMMON_BYTES];
        common[..common_length].copy_from_slice(&first[..common_length]);
        Self { common, common_length, marks: rows.iter().map(|row| mark(row, common_length)).collect() }
    }

    /// The rows before these are less than `row`, and those after them greater.
    pub fn candidates(&self, row: &[u8]) -> Range<usize> {
        match row[..row.len().min(self.common_length)].cmp(&self.common[..self.common_length]) {
            Ordering::Less => 0..0,
            Ordering::Greater => self.marks.len()..self.marks.len(),
            Ordering::Equal => {
                let wanted = mark(row, self.common_length);
                let start = self.marks.partition_point(|mark| *mark < wanted);
                start..start + self.marks[start..].partition_point(|mark| *mark == wanted)
            }
        }
    }

    pub fn size(&self) -> usize {
        size_of_val(&*self.marks)
    }
}

fn mark(row: &[u8], from: usize) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| *row.get(from + at).unwrap_or(&0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_candidates_of_any_row_lie_between_the_lesser_rows_and_the_greater() {
        let mut random = fastrand::Rng::with_seed(1);
        for stem_bytes in [0, 3, 31, 32, 40] {
            let mut row = || {
                let (stem, tail) = (stem_bytes - usize::from(random.u8(..50) == 0).min(stem_bytes), random.usize(..12));
                [vec![1; stem], std::iter::repeat_with(|| random.u8(..3)).take(tail).collect()].concat()
            };
            for count in 0..40 {
                let mut rows: Vec<_> = std::iter::repeat_with(&mut row).take(count).collect();
                rows.sort();
                let prefix_index = PrefixIndex::of(&rows.iter().map(Vec::as_slice).collect::<Vec<_>>());
                for probe in std::iter::repeat_with(&mut row).take(40).chain(rows.clone()) {
                    let Range { start, end } = prefix_index.candidates(&probe);
                    assert!(rows[..start].iter().all(|row| *row < probe) && rows[end..].iter().all(|row| *row > probe));
                }
            }
        }
        assert_eq!(PrefixIndex::of(&[b"user1", b"user2", b"user3"]).candidates(b"user2"), 1..2);
    }
}
