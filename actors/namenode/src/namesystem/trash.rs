//! Emptying the trash. Clients move what they delete into `/user/NAME/.Trash/Current`. Each round renames that to a
//! checkpoint, and deletes the checkpoints that are older than `fs.trash.interval`.
//!
//! A checkpoint's name is the local time, because `hadoop fs -expunge` reads it as that and deletes by it.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Caller, Namesystem};
use crate::namespace::{ROOT, Slot};

const STAMP_DIGITS: usize = 12;

fn stamp(wall_millis: u64, zone: &TimeZone) -> String {
    let time = Timestamp::from_millisecond(wall_millis.cast_signed()).unwrap_or_default();
    zone.to_datetime(time).strftime("%y%m%d%H%M%S").to_string()
}

/// The latest that a checkpoint can have been made. Its name is a stamp, and then `-N` if that was taken.
fn made_by(name: &[u8], modified: u64, zone: &TimeZone) -> Option<u64> {
    let is_number = |digits: &[u8]| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    let (stamp, rest) = name.split_at_checked(STAMP_DIGITS)?;
    (is_number(stamp) && (rest.is_empty() || rest.strip_prefix(b"-").is_some_and(is_number))).then_some(())?;
    let time = DateTime::strptime("%Y%m%d%H%M%S", [b"20", stamp].concat()).ok()?;
    // An hour that the end of summer time repeats counts as its second pass.
    let read_in =
        |zone: &TimeZone| u64::try_from(zone.to_ambiguous_timestamp(time).later().ok()?.as_millisecond()).ok();
    let local = read_in(zone)?;
    // None is made before its last change. So this one was named in another zone, most often UTC.
    if local + 1000 <= modified { Some(modified.max(read_in(&TimeZone::UTC)?)) } else { Some(local) }
}

impl Namesystem {
    pub fn empty_trash(&mut self, caller: &Caller<'_>) {
        let tree = &self.namespace.tree;
        let homes = tree.child(ROOT, "user").into_iter().flat_map(|users| tree.children(users).iter());
        for trash in homes.filter_map(|home| tree.child(home, ".Trash")).collect::<Vec<_>>() {
            self.delete_old_checkpoints(caller, trash);
            self.make_checkpoint(caller, trash);
        }
    }

    fn delete_old_checkpoints(&mut self, caller: &Caller<'_>, trash: Slot) {
        let tree = &self.namespace.tree;
        let cutoff = caller.wall_millis.saturating_sub(self.config.trash_minutes.saturating_mul(60_000));
        let made = |entry: Slot| made_by(tree[entry].name(), tree.modified(entry), &self.config.trash_zone);
        let old = tree.children(trash).iter().filter(|entry| made(*entry).is_some_and(|made| made <= cutoff));
        let old = old.filter(|checkpoint| self.check_without_snapshots(*checkpoint).is_ok());
        for checkpoint in old.collect::<Vec<_>>() {
            log::debug!("emptying {:?}", self.namespace.tree.path(checkpoint));
            self.remove(caller, checkpoint);
        }
    }

    fn make_checkpoint(&mut self, caller: &Caller<'_>, trash: Slot) {
        let (tree, stamp) = (&self.namespace.tree, stamp(caller.wall_millis, &self.config.trash_zone));
        let mut names = std::iter::once(stamp.clone()).chain((1..).map(|number: u64| format!("{stamp}-{number}")));
        if let Some(current) = tree.child(trash, "Current")
            && self.check_without_snapshots(current).is_ok()
            && let Some(name) = names.find(|name| tree.child(trash, name).is_none())
        {
            self.relocate(caller, current, trash, name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(time: &str) -> u64 {
        time.parse::<Timestamp>().unwrap().as_millisecond() as u64
    }

    #[test]
    fn a_checkpoint_is_named_and_read_in_local_time_and_never_seems_older_than_it_is() {
        let (tokyo, noon) = (TimeZone::posix("JST-9").unwrap(), millis("2026-03-01T12:00Z"));
        assert_eq!(stamp(noon, &tokyo), "260301210000");
        assert_eq!(made_by(b"260301210000-2", noon - 5000, &tokyo), Some(noon));
        assert_eq!(made_by(b"260301120000", noon - 5000, &tokyo), Some(noon));
        assert_eq!(made_by(b"261301120000", 0, &tokyo), None);

        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let second_pass = millis("2026-10-25T01:30Z");
        assert_eq!(made_by(stamp(second_pass, &berlin).as_bytes(), 0, &berlin), Some(second_pass));
    }
}
