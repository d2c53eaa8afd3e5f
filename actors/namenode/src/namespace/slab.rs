//! Dense tables whose rows are named by four bytes instead of a pointer.

use std::ops::{Index, IndexMut};

use hashbrown::HashTable;

/// Rows come a page at a time, so growth copies nothing and wastes at most one page.
const PAGE_ROWS: usize = 1024;
/// An index that grows is built anew, which for all of a large one would hold up calls for seconds.
const INDEX_SHARDS: usize = 256;

pub type Slot = u32;

pub struct Slab<T> {
    pages: Vec<Vec<Option<T>>>,
    free: Vec<Slot>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    pub fn insert(&mut self, row: T) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            if self.pages.last().is_none_or(|page| page.len() == PAGE_ROWS) {
                self.pages.push(Vec::with_capacity(PAGE_ROWS));
            }
            let slot = self.slot_limit();
            self.pages[slot / PAGE_ROWS].push(None);
            Slot::try_from(slot).expect("memory runs out before slots do")
        });
        *self.cell(slot) = Some(row);
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> T {
        self.free.push(slot);
        self.cell(slot).take().expect("a slot in use")
    }

    pub fn contains(&self, slot: Slot) -> bool {
        let page = self.pages.get(slot as usize / PAGE_ROWS);
        page.and_then(|page| page.get(slot as usize % PAGE_ROWS)).is_some_and(Option::is_some)
    }

    /// Above every slot in use.
    pub fn slot_limit(&self) -> usize {
        self.pages.last().map_or(0, |last| (self.pages.len() - 1) * PAGE_ROWS + last.len())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        (0..).zip(self.pages.iter().flatten()).filter_map(|(slot, row)| Some((slot, row.as_ref()?)))
    }

    fn cell(&mut self, slot: Slot) -> &mut Option<T> {
        &mut self.pages[slot as usize / PAGE_ROWS][slot as usize % PAGE_ROWS]
    }
}

impl<T> Index<Slot> for Slab<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        self.pages[slot as usize / PAGE_ROWS][slot as usize % PAGE_ROWS].as_ref().expect("a slot in use")
    }
}

impl<T> IndexMut<Slot> for Slab<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        self.cell(slot).as_mut().expect("a slot in use")
    }
}

pub trait Identified {
    fn id(&self) -> u64;
}

/// A [`Slab`] that also finds a row by its id. The index holds slots alone: 6 to 12 bytes a row.
pub struct IdSlab<T> {
    rows: Slab<T>,
    index: Box<[HashTable<Slot>; INDEX_SHARDS]>,
    count: usize,
}

impl<T> Default for IdSlab<T> {
    fn default() -> Self {
        Self { rows: Slab::default(), index: Box::new([const { HashTable::new() }; INDEX_SHARDS]), count: 0 }
    }
}

/// Ids are ours and consecutive, so one multiplication spreads them well. The low bits place a row, and keep each run of
/// ids in one cache line, for an image and a block report. The high bits tell the rows of a line apart.
fn hash(id: u64) -> u64 {
    const RUN: u64 = 8;
    const PLACE: u64 = (1 << 48) - 1;
    let spread = |number: u64| number.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    // The low bits of a product follow from the low bits alone, so those that all of a shard's ids share are left out.
    let (page, shards) = (PAGE_ROWS as u64, INDEX_SHARDS as u64);
    let in_shard = id / (page * shards) * page + id % page;
    (spread(id) & !PLACE) | ((spread(in_shard / RUN).wrapping_mul(RUN) + id % RUN) & PLACE)
}

fn shard(id: u64) -> usize {
    id as usize / PAGE_ROWS % INDEX_SHARDS
}

impl<T: Identified> IdSlab<T> {
    pub fn insert(&mut self, row: T) -> Slot {
        let id = row.id();
        let slot = self.rows.insert(row);
        self.count += 1;
        self.index[shard(id)].insert_unique(hash(id), slot, |slot| hash(self.rows[*slot].id()));
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> T {
        let row = self.rows.remove(slot);
        let entry = self.index[shard(row.id())].find_entry(hash(row.id()), |other| *other == slot);
        entry.expect("every row is indexed").remove();
        self.count -= 1;
        row
    }

    #[inline]
    pub fn find(&self, id: u64) -> Option<Slot> {
        self.index[shard(id)].find(hash(id), |slot| self.rows[*slot].id() == id).copied()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn rows(&self) -> &Slab<T> {
        &self.rows
    }
}

impl<T> Index<Slot> for IdSlab<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        &self.rows[slot]
    }
}

impl<T> IndexMut<Slot> for IdSlab<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.rows[slot]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_ids_of_a_shard_each_get_a_place_of_their_own() {
        const PLACES: usize = 1 << 14;
        let pages = (1 << 30..).step_by(PAGE_ROWS).filter(|first| shard(*first) == 7);
        let ids = pages.flat_map(|first| first..first + PAGE_ROWS as u64).take(PLACES);
        assert_eq!(BTreeSet::from_iter(ids.map(|id| hash(id) as usize % PLACES)).len(), PLACES);
    }
}
