//! Emptying the trash. Clients move what they delete into `/user/NAME/.Trash/Current`. Each round renames that to a
//! checkpoint, whose name is the time in UTC, and deletes the checkpoints that are older than `fs.trash.interval`.

use super::{Caller, Namesystem};
use crate::namespace::{ROOT, Slot};

const STAMP_DIGITS: usize = 12;

/// These sort as their times do, within a century.
fn stamp(wall_millis: u64) -> String {
    let time = jiff::Timestamp::from_millisecond(wall_millis.cast_signed()).unwrap_or_default();
    time.strftime("%y%m%d%H%M%S").to_string()
}

/// A checkpoint's name is a stamp, and then `-N` if that was taken.
fn stamp_of(name: &[u8]) -> Option<&[u8]> {
    let is_number = |digits: &[u8]| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    let (stamp, rest) = name.split_at_checked(STAMP_DIGITS)?;
    (is_number(stamp) && (rest.is_empty() || rest.strip_prefix(b"-").is_some_and(is_number))).then_some(stamp)
}

impl Namesystem {
    pub fn empty_trash(&mut self, caller: &Caller<'_>) {
        let tree = &self.namespace.tree;
        let homes = tree.child(ROOT, "user").map_or(&[][..], |users| tree.children(users));
        for trash in homes.iter().filter_map(|home| tree.child(*home, ".Trash")).collect::<Vec<_>>() {
            self.delete_old_checkpoints(caller, trash);
            self.make_checkpoint(caller, trash);
        }
    }

    fn delete_old_checkpoints(&mut self, caller: &Caller<'_>, trash: Slot) {
        let tree = &self.namespace.tree;
        let cutoff = caller.wall_millis.saturating_sub(self.config.trash_minutes.saturating_mul(60_000));
        let last_to_go = stamp(cutoff);
        let is_old = |entry: &Slot| stamp_of(tree[*entry].name()).is_some_and(|stamp| stamp <= last_to_go.as_bytes());
        // A client's own checkpoint is named in its time zone, and may look older than it is.
        let old = tree.children(trash).iter().copied().filter(is_old).filter(|entry| tree[*entry].modified <= cutoff);
        for checkpoint in old.collect::<Vec<_>>() {
            log::debug!("emptying {:?}", self.namespace.tree.path(checkpoint));
            self.remove(caller, checkpoint);
        }
    }

    fn make_checkpoint(&mut self, caller: &Caller<'_>, trash: Slot) {
        let (tree, stamp) = (&self.namespace.tree, stamp(caller.wall_millis));
        let mut names = std::iter::once(stamp.clone()).chain((1..).map(|number: u64| format!("{stamp}-{number}")));
        if let Some(current) = tree.child(trash, "Current")
            && let Some(name) = names.find(|name| tree.child(trash, name).is_none())
        {
            self.relocate(caller, current, trash, name);
        }
    }
}
