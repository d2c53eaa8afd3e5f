//! What the journal's transactions add up to, and how records become transactions.
//!
//! A batch is a list of records. Field 2 is a transaction, as Raft has it. Field 1 is a bare edit: in a segment a
//! transaction of term 0, as all are in version 1 and a new file system's first two, and in an image a part of it.

use std::collections::VecDeque;

use bytes::Bytes;
use howdah_protocol::group::members::{Member, Voters};
use howdah_protocol::group::{Entry, LogId, Members};
use prost::Message;

use super::framing::Batch;
use crate::namespace::edit::{Edit, EditReader, Restore};
use crate::namespace::{Applied, Namespace};

const ENTRY_FIELD: u32 = 2;
const ENTRY_KEY: u8 = 0x12;
/// Of the NameNode that began a file system.
const FOUNDER: u64 = 1;

/// The namespace after a transaction, and the group's members then.
pub struct State {
    pub namespace: Namespace,
    pub last: LogId,
    pub members: Members,
}

impl Default for State {
    fn default() -> Self {
        Self { namespace: Namespace::default(), last: LogId::default(), members: alone(FOUNDER, LogId::default()) }
    }
}

/// The members of a NameNode that has no peers.
pub fn alone(id: u64, since: LogId) -> Members {
    let members = vec![Member { id, address: String::new() }];
    Members { members, voters: vec![Voters { ids: vec![id] }], since: Some(since) }
}

/// The id of a NameNode that has never had peers. Nobody else has its transactions, so all that it stored are committed.
pub fn lone_id(members: &Members) -> Option<u64> {
    match &members.members[..] {
        [Member { id, address }] if address.is_empty() => Some(*id),
        _ => None,
    }
}

/// Whether each set of voters has one, and each of them is a member.
pub fn is_sound(Members { members, voters, .. }: &Members) -> bool {
    let are_known = |Voters { ids }: &Voters| ids.iter().all(|id| members.iter().any(|member| member.id == *id));
    (1..=2).contains(&voters.len()) && voters.iter().all(|set| !set.ids.is_empty() && are_known(set))
}

pub fn put_entry(entry: &Entry, batch: &mut Vec<u8>) {
    prost::encoding::message::encode(ENTRY_FIELD, entry, batch);
}

/// Whether the first record of a batch is a transaction, and no bare edit.
pub fn is_entry(batch: &[u8]) -> bool {
    batch.first() == Some(&ENTRY_KEY)
}

/// Takes the first record off a batch.
pub fn take_entry(batch: &mut &[u8]) -> Result<Entry, String> {
    let (whole, key) = (*batch, batch.split_off_first().copied());
    let length = prost::decode_length_delimiter(&mut *batch).map_err(|error| error.to_string())?;
    let bytes = batch.split_off(..length).ok_or("a transaction is cut short")?;
    if key != Some(ENTRY_KEY) {
        let edits = Some(Bytes::copy_from_slice(&whole[..whole.len() - batch.len()]));
        return Ok(Entry { edits, ..Entry::default() });
    }
    let entry = Entry::decode(bytes).map_err(|error| error.to_string())?;
    if entry.encoded_len() < length {
        return Err("a transaction is of a kind that only a newer Howdah knows".into());
    }
    if entry.term >= 1 << 48 || !entry.members.as_ref().is_none_or(is_sound) {
        return Err("a transaction has a term or members that cannot be".into());
    }
    Ok(entry)
}

pub fn apply_edits(namespace: &mut Namespace, mut edits: &[u8]) -> Result<(), String> {
    while !edits.is_empty() {
        namespace.apply(&Edit::take_from(&mut edits)?).map_err(|error| error.to_string())?;
    }
    while namespace.tree.has_garbage() {
        namespace.free_garbage(&mut Applied::default());
    }
    Ok(())
}

impl State {
    fn apply(&mut self, entry: &Entry) -> Result<(), String> {
        self.last = LogId { term: entry.term, index: self.last.index + 1 };
        if let Some(members) = &entry.members {
            self.members = Members { since: Some(self.last), ..members.clone() };
        }
        apply_edits(&mut self.namespace, entry.edits())
    }

    /// The last record of an image.
    pub(super) fn position(&self) -> Entry {
        Entry { term: self.last.term, members: Some(self.members.clone()), ..Entry::default() }
    }
}

/// The newest transactions, in memory.
#[derive(Clone, Default)]
pub struct Window {
    /// The one before them.
    pub before: LogId,
    entries: VecDeque<Entry>,
    bytes: usize,
}

fn weight(entry: &Entry) -> usize {
    size_of::<Entry>() + entry.edits().len()
}

impl Window {
    pub fn after(before: LogId) -> Self {
        Self { before, ..Self::default() }
    }

    pub fn last(&self) -> LogId {
        let index = self.before.index + self.entries.len() as u64;
        LogId { term: self.entries.back().map_or(self.before.term, |entry| entry.term), index }
    }

    pub fn push(&mut self, entry: Entry) {
        self.bytes += weight(&entry);
        self.entries.push_back(entry);
    }

    /// Those that it has from `first` on, each with its number.
    pub fn from(&self, first: u64) -> impl Iterator<Item = (u64, &Entry)> {
        let skipped = first.saturating_sub(self.before.index + 1).min(self.entries.len() as u64);
        (self.before.index + 1 + skipped..).zip(self.entries.range(skipped as usize..))
    }

    pub fn truncate_after(&mut self, last: u64) {
        while self.last().index > last
            && let Some(entry) = self.entries.pop_back()
        {
            self.bytes -= weight(&entry);
        }
    }

    pub fn drop_through(&mut self, last: u64) {
        while self.before.index < last
            && let Some(entry) = self.entries.pop_front()
        {
            self.bytes -= weight(&entry);
            self.before = LogId { term: entry.term, index: self.before.index + 1 };
        }
    }

    /// Like [`Self::drop_through`], also if `last` is beyond its end.
    pub fn skip_to(&mut self, last: LogId) {
        self.drop_through(last.index);
        if self.before.index < last.index {
            self.before = last;
        }
    }

    /// The last transaction that has to go for the rest to fit in so many bytes.
    pub fn excess(&self, bytes: usize) -> u64 {
        let mut left = self.bytes;
        let goes = |entry: &&Entry| left > bytes && { (left -= weight(entry), true).1 };
        self.before.index + self.entries.iter().take_while(goes).count() as u64
    }
}

/// Reads an image and then segments, and applies each transaction once it is known to be committed.
#[derive(Default)]
pub struct Replay {
    pub state: State,
    /// Those that are not applied, and before them as many as fit in `kept_bytes`.
    pub window: Window,
    kept_bytes: usize,
}

impl Replay {
    pub fn keeping(kept_bytes: usize) -> Self {
        Self { kept_bytes, ..Self::default() }
    }

    /// A batch of the image of transaction `number`.
    pub fn take_image(&mut self, number: u64, body: &[u8]) -> Result<(), String> {
        self.take_image_omitting(number, body, |_| false)
    }

    pub fn take_image_omitting(
        &mut self,
        number: u64,
        mut body: &[u8],
        omits: impl Fn(&Restore) -> bool,
    ) -> Result<(), String> {
        let mut reader = EditReader::default();
        while !body.is_empty() {
            if is_entry(body) {
                let Entry { term, members, .. } = take_entry(&mut body)?;
                (self.state.last.term, self.state.members) = (term, members.ok_or("it names no members")?);
                continue;
            }
            match reader.take(&mut body)? {
                Edit::Restore(file) if omits(file) => self.state.namespace.omit_file_in(file.inode.parent)?,
                edit => _ = self.state.namespace.apply(edit).map_err(|error| error.to_string())?,
            }
        }
        self.state.last.index = number;
        self.window = Window::after(self.state.last);
        Ok(())
    }

    pub fn take_segment(&mut self, Batch { mut body, .. }: Batch<'_>) -> Result<(), String> {
        while !body.is_empty() {
            let mut entry = take_entry(&mut body)?;
            if entry.term < self.window.last().term {
                return Err("a transaction has an older term than the one before".into());
            }
            // Term 0 has no leader: it is from before there was a group.
            let committed = if entry.term == 0 { Some(u64::MAX) } else { entry.committed.take() };
            self.window.push(entry);
            committed.map_or(Ok(()), |committed| self.commit(committed))?;
        }
        Ok(())
    }

    /// Applies those up to `last` that have been read.
    pub fn commit(&mut self, last: u64) -> Result<(), String> {
        for (_, entry) in self.window.from(self.state.last.index + 1).take_while(|(number, _)| *number <= last) {
            self.state.apply(entry)?;
        }
        self.window.drop_through(self.window.excess(self.kept_bytes).min(self.state.last.index));
        Ok(())
    }

    /// As of the last transaction that has been read, committed or not.
    pub fn latest_members(&self) -> &Members {
        let pending = self.window.from(self.state.last.index + 1).filter_map(|(_, entry)| entry.members.as_ref());
        pending.last().unwrap_or(&self.state.members)
    }

    /// The state after all that has been read.
    pub fn finish(mut self) -> Result<State, String> {
        self.commit(u64::MAX).map(|()| self.state)
    }
}
