//! Which files a save writes.
//!
//! A stored record is a head and some parts, which the head names. Each part has the tables and procedures that changed
//! after the part before it was made. The head has those that have changed since, and all else. So most saves write
//! only a small head. When that grows too large its tables and procedures become a new part, which also takes the place
//! of the last parts as long as they are not much larger. So an entry is written again only a logarithm of times.

use bytes::Bytes;

use crate::state::Record;
use crate::stored::Changes;
use crate::tracked::Stamp;

const MAX_HEAD_CHANGES_BYTES: usize = 16 << 10;

/// Of the tables, and of the procedures.
pub type Stamps = (Stamp, Stamp);

#[derive(Debug)]
pub struct Save {
    pub head: Bytes,
    /// The names of all the parts that the head needs.
    pub parts: Vec<String>,
    /// The last of those, if it is new.
    pub new_part: Option<Bytes>,
}

#[derive(Clone, Debug)]
struct Part {
    name: String,
    through: Stamps,
    bytes: usize,
}

/// The oldest first.
#[derive(Clone, Debug, Default)]
pub struct Parts(Vec<Part>);

impl Parts {
    /// Also gives the parts that there are once the save has succeeded. No part has ever had `unused_name`.
    pub fn plan_save(&self, record: &Record, unused_name: String) -> (Save, Self) {
        let (mut parts, mut new_part) = (self.clone(), None);
        let mut changes = Changes::since(record, parts.through());
        if changes.bytes() > MAX_HEAD_CHANGES_BYTES {
            let mut bytes = changes.bytes();
            while let Some(merged) = parts.0.pop_if(|last| last.bytes <= 2 * bytes) {
                bytes += merged.bytes;
            }
            if parts.0.len() < self.0.len() {
                changes = Changes::since(record, parts.through());
            }
            let part = new_part.insert(std::mem::take(&mut changes).into_part());
            parts.0.push(Part { name: unused_name, through: record.stamps(), bytes: part.len() });
        }
        (Save { head: changes.into_head(record, parts.names()), parts: parts.names(), new_part }, parts)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|part| part.name.clone()).collect()
    }

    /// The first file has all entries up to here, and so no need to say which were removed.
    pub fn first_through(&self) -> Option<Stamps> {
        self.0.first().map(|part| part.through)
    }

    fn through(&self) -> Option<Stamps> {
        self.0.last().map(|part| part.through)
    }
}
