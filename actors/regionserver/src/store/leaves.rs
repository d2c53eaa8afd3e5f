//! An ordered set that is quick to take runs of neighbours, such as the cells of one row.
//!
//! Items lie in short sorted vectors under a tree. A run that falls into one gap costs one search and one move.

use std::collections::BTreeMap;
use std::ops::Bound;

/// A leaf splits in the middle when it has this many items, so it is at least half full.
const LEAF_ITEMS: usize = 64;

pub struct Leaves<T> {
    first: Vec<T>,
    /// Each by an item equal to its first.
    others: BTreeMap<T, Vec<T>>,
}

impl<T> Default for Leaves<T> {
    fn default() -> Self {
        Self { first: Vec::new(), others: BTreeMap::new() }
    }
}

impl<T: Ord + Clone> Leaves<T> {
    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    /// Takes the items in any order, and leaves `items` empty. One replaces its equal.
    pub fn insert_all(&mut self, items: &mut Vec<T>) {
        while let Some(item) = items.first() {
            let leaf = self.others.range_mut(..=item).next_back().map_or(&mut self.first, |(_, leaf)| leaf);
            let gap = match leaf.binary_search(item) {
                Ok(equal) => {
                    leaf[equal] = items.remove(0);
                    continue;
                }
                Err(gap) => gap,
            };
            // The gap at a leaf's end reaches to the next leaf, which is not at hand.
            let fits = |pair: &&[T]| pair[0] < pair[1] && leaf.get(gap).is_some_and(|next| pair[1] < *next);
            let followers = items.windows(2).take(LEAF_ITEMS - 1 - leaf.len()).take_while(fits).count();
            leaf.splice(gap..gap, items.drain(..=followers));
            if leaf.len() == LEAF_ITEMS {
                let mut upper = Vec::with_capacity(LEAF_ITEMS);
                upper.extend(leaf.drain(LEAF_ITEMS / 2..));
                self.others.insert(upper[0].clone(), upper);
            }
        }
    }

    pub fn after<'a>(&'a self, item: &'a T) -> impl Iterator<Item = &'a T> {
        let leaf = self.leaf_up_to(Bound::Included(item));
        // Most reads end within the first leaf, and so never search for the next.
        let later = std::iter::once_with(move || self.others.range((Bound::Excluded(item), Bound::Unbounded)));
        leaf[leaf.partition_point(|other| other <= item)..].iter().chain(later.flatten().flat_map(|(_, leaf)| leaf))
    }

    pub fn last_before(&self, limit: Option<&T>) -> Option<&T> {
        let leaf = self.leaf_up_to(limit.map_or(Bound::Unbounded, Bound::Excluded));
        leaf[..leaf.partition_point(|item| limit.is_none_or(|limit| item < limit))].last()
    }

    /// The last leaf that starts within `end`.
    fn leaf_up_to(&self, end: Bound<&T>) -> &[T] {
        self.others.range((Bound::Unbounded, end)).next_back().map_or(&self.first, |(_, leaf)| leaf)
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;
    use std::collections::BTreeSet;

    use super::*;

    /// Ordered by its key alone, so that a replacement shows.
    #[derive(Clone, Debug)]
    struct Item(u32, usize);

    impl Ord for Item {
        fn cmp(&self, other: &Self) -> Ordering {
            self.0.cmp(&other.0)
        }
    }

    impl PartialOrd for Item {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            Some(self.cmp(other))
        }
    }

    impl PartialEq for Item {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }

    impl Eq for Item {}

    #[test]
    fn runs_of_any_shape_give_what_a_tree_gives() {
        for seed in 0..20 {
            let (mut random, keys) = (fastrand::Rng::with_seed(seed), 200 << (seed % 8));
            let (mut leaves, mut model, mut serial) = (Leaves::default(), BTreeSet::new(), 0..);
            for _ in 0..100 {
                let (mut key, least_step) = (random.u32(1..keys), random.i32(-2..=1));
                let length = random.usize(..[4, 12, 150][seed as usize % 3]);
                let mut run = Vec::new();
                for number in serial.by_ref().take(length) {
                    key = key.saturating_add_signed(random.i32(least_step..3)).max(1);
                    run.push(Item(key, number));
                    model.replace(Item(key, number));
                }
                leaves.insert_all(&mut run);
                assert_eq!(leaves.is_empty(), model.is_empty());
            }
            let both = |item: &Item| (item.0, item.1);
            assert!(leaves.after(&Item(0, 0)).map(both).eq(model.iter().map(both)), "seed {seed}");
            assert_eq!(leaves.last_before(None), model.last());
            for probe in model.iter().flat_map(|item| [Item(item.0, 0), Item(item.0 + 1, 0)]) {
                let later = model.range((Bound::Excluded(&probe), Bound::Unbounded));
                assert!(leaves.after(&probe).take(2).eq(later.take(2)), "seed {seed}, {probe:?}");
                assert_eq!(leaves.last_before(Some(&probe)), model.range(..&probe).next_back());
            }
        }
    }
}
