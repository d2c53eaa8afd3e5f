//! A directory's entries in the order of their names, as a B-tree of two levels. So a change moves one page of them.

use std::cmp::Ordering;

use super::slab::Slot;

const PAGE_SLOTS: usize = 1024;

pub enum Children {
    Few(Vec<Slot>),
    Many(Box<Pages>),
}

/// Two or more, and none is empty.
pub struct Pages {
    pages: Vec<Vec<Slot>>,
    count: usize,
}

/// A page, and a place in it or at its end.
#[derive(Clone, Copy, Default)]
pub struct Position(usize, usize);

impl Default for Children {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Children {
    pub const NONE: &Self = &Self::Few(Vec::new());

    pub fn len(&self) -> usize {
        match self {
            Self::Few(page) => page.len(),
            Self::Many(many) => many.count,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Slot> {
        self.pages().iter().flatten().copied()
    }

    pub fn starting_at(&self, Position(page, place): Position) -> impl Iterator<Item = Slot> {
        self.pages()[page][place..].iter().chain(self.pages()[page + 1..].iter().flatten()).copied()
    }

    pub fn at(&self, Position(page, place): Position) -> Slot {
        self.pages()[page][place]
    }

    /// How many come before it.
    pub fn rank(&self, Position(page, place): Position) -> usize {
        self.pages()[..page].iter().map(Vec::len).sum::<usize>() + place
    }

    pub fn end(&self) -> Position {
        let last = self.pages().len() - 1;
        Position(last, self.pages()[last].len())
    }

    /// As a slice's `binary_search_by`.
    #[inline]
    pub fn search(&self, compare: impl Fn(Slot) -> Ordering) -> Result<Position, Position> {
        let page = self.pages()[1..].partition_point(|page| compare(page[0]).is_le());
        let found = self.pages()[page].binary_search_by(|child| compare(*child));
        found.map(|place| Position(page, place)).map_err(|place| Position(page, place))
    }

    pub(super) fn insert(&mut self, Position(page, place): Position, child: Slot) {
        let (count, mut upper) = (self.len() + 1, None);
        let is_last = (page + 1, place) == (self.pages().len(), PAGE_SLOTS);
        let slots = &mut self.pages_mut()[page];
        if slots.len() == slots.capacity() {
            // Doubling would leave a quarter of all this memory unused.
            slots.reserve_exact(2 + slots.len() / 8);
        }
        slots.insert(place, child);
        if slots.len() > PAGE_SLOTS {
            // Entries that come in order leave full pages.
            upper = Some(slots.split_off(if is_last { place } else { PAGE_SLOTS / 2 }));
            slots.shrink_to_fit();
        }
        match (&mut *self, upper) {
            (Self::Few(_), None) => {}
            (Self::Few(first), Some(second)) => {
                *self = Self::Many(Box::new(Pages { pages: vec![std::mem::take(first), second], count }));
            }
            (Self::Many(many), upper) => {
                upper.into_iter().for_each(|upper| many.pages.insert(page + 1, upper));
                many.count = count;
            }
        }
    }

    pub(super) fn remove(&mut self, Position(page, place): Position) -> Slot {
        let slots = &mut self.pages_mut()[page];
        let child = slots.remove(place);
        if slots.len() < slots.capacity() / 4 {
            slots.shrink_to_fit();
        }
        if let Self::Many(many) = self {
            many.count -= 1;
            if many.pages[page].is_empty() {
                many.pages.remove(page);
            }
            if let [only] = &mut many.pages[..] {
                *self = Self::Few(std::mem::take(only));
            }
        }
        child
    }

    pub(super) fn pop(&mut self) -> Option<Slot> {
        let Position(page, end) = self.end();
        end.checked_sub(1).map(|last| self.remove(Position(page, last)))
    }

    fn pages(&self) -> &[Vec<Slot>] {
        match self {
            Self::Few(page) => std::slice::from_ref(page),
            Self::Many(many) => &many.pages,
        }
    }

    fn pages_mut(&mut self) -> &mut [Vec<Slot>] {
        match self {
            Self::Few(page) => std::slice::from_mut(page),
            Self::Many(many) => &mut many.pages,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn entries_stay_in_order_while_pages_split_and_go() {
        let (mut children, mut model, mut random) = (Children::default(), BTreeSet::new(), fastrand::Rng::with_seed(1));
        for entry in (0..3000).chain(std::iter::repeat_with(|| random.u32(..8000)).take(12_000)).chain(0..6000) {
            match children.search(|child| child.cmp(&entry)) {
                Ok(position) => assert!(children.remove(position) == entry && model.remove(&entry)),
                Err(position) => {
                    children.insert(position, entry);
                    assert!(model.insert(entry));
                }
            }
        }
        assert!(children.len() == model.len() && children.pages().len() > 3);
        for first in (0..8100).step_by(97) {
            let position = children.search(|child| child.cmp(&first)).unwrap_or_else(|gap| gap);
            assert!(children.starting_at(position).eq(model.range(first..).copied()));
            assert_eq!(children.rank(position), model.range(..first).count());
        }
        assert!(std::iter::from_fn(|| children.pop()).eq(model.into_iter().rev()));
        assert!(children.is_empty());
    }
}
