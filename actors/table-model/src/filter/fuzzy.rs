//! `FuzzyRowFilter`: row keys in which some positions are fixed and the others free.
//!
//! As in Apache, a row shorter than a pattern matches on the bytes it has, but no seek aims at such a row.

use howdah_protocol::ClientVersion;

use super::decode::Decoded;
use super::messages::{self, Arguments};
use super::rows::{after_prefix, as_read};
use super::{Capabilities, FilterError, Hint, Rule, Verdict};
use crate::Key;

pub fn fuzzy(arguments: &Arguments, client: Option<ClientVersion>, reversed: bool) -> Decoded {
    let message: messages::Fuzzy = arguments.read()?;
    let patterns = message.keys.iter().map(|key| Pattern::decode(key, client.filter(|_| !message.is_mask_v2())));
    let patterns = patterns.collect::<Result<Vec<_>, _>>().map_err(|cause| arguments.invalid(cause))?;
    if patterns.is_empty() {
        return Err(arguments.invalid("there is no key"));
    }
    let targets = vec![Target::Unknown; patterns.len()];
    Ok(Box::new(Fuzzy { patterns, targets, reversed, last_match: 0, rejected: false, done: false }))
}

/// The byte that each position must have, through the last that is fixed.
struct Pattern(Vec<Option<u8>>);

impl Pattern {
    /// Users write 0 for fixed and 1 for free, and some clients send just that. Others send 255 for fixed, and for free
    /// 2 or, in the oldest, 0. So only the client's release can say what a mask of all zeros means.
    fn decode(given: &messages::FuzzyKey, client: Option<ClientVersion>) -> Result<Self, String> {
        let messages::FuzzyKey { key, mask } = given;
        if key.len() != mask.len() {
            return Err(format!("a key of {} bytes has a mask of {}", key.len(), mask.len()));
        }
        let is_oldest = matches!(
            client,
            Some(ClientVersion(0, ..) | ClientVersion(1, 0, _) | ClientVersion(1, 1, ..5) | ClientVersion(1, 2, ..2))
        );
        let zero_is_free = mask.iter().all(|byte| matches!(byte, 0 | 255)) && (is_oldest || mask.contains(&255));
        let positions = key.iter().zip(mask).map(|(&byte, mask)| match mask {
            0 if zero_is_free => Ok(None),
            0 | 255 => Ok(Some(byte)),
            1 | 2 => Ok(None),
            _ => Err(format!("a mask holds {mask}, which is neither 0 (fixed) nor 1 (free)")),
        });
        let mut positions = positions.collect::<Result<Vec<_>, _>>()?;
        positions.truncate(positions.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        Ok(Self(positions))
    }

    fn first_mismatch(&self, row: &[u8]) -> Option<usize> {
        self.0.iter().zip(row).position(|(fixed, byte)| fixed.is_some_and(|fixed| fixed != *byte))
    }

    /// Where a read that stands on `row` will meet the next match.
    fn target(&self, row: &[u8], reversed: bool) -> Target {
        let Some(mismatch) = self.first_mismatch(row) else { return Target::Row(row.into()) };
        let (first_byte, step) = if reversed { (u8::MAX, -1) } else { (0, 1) };
        let mut target = row[..mismatch].to_vec();
        if as_read(Some(row[mismatch]).cmp(&self.0[mismatch]), reversed).is_gt() {
            // The fixed byte lies behind, so an earlier free one has to move on.
            let moved = |at: usize| Some((at, row[at].checked_add_signed(step).filter(|_| self.0[at].is_none())?));
            let Some((at, byte)) = (0..mismatch).rev().find_map(moved) else { return Target::Exhausted };
            target.truncate(at);
            target.push(byte);
        }
        target.extend(self.0[target.len()..].iter().map(|fixed| fixed.unwrap_or(first_byte)));
        if reversed { after_prefix(&target).map_or(Target::Exhausted, Target::Row) } else { Target::Row(target) }
    }
}

#[derive(Clone)]
enum Target {
    Unknown,
    Row(Vec<u8>),
    Exhausted,
}

struct Fuzzy {
    patterns: Vec<Pattern>,
    /// One for each pattern, kept until the read reaches it.
    targets: Vec<Target>,
    reversed: bool,
    /// Neighbouring cells mostly match the same pattern, so it is tried first.
    last_match: usize,
    rejected: bool,
    done: bool,
}

impl Rule for Fuzzy {
    fn capabilities(&self) -> Capabilities {
        Capabilities::LEADS
    }

    fn judge(&mut self, key: Key<'_>, _: &[u8]) -> Result<Verdict, FilterError> {
        let mut order = (self.last_match..self.patterns.len()).chain(0..self.last_match);
        let found = order.find(|&index| self.patterns[index].first_mismatch(key.row).is_none());
        self.last_match = found.unwrap_or(0);
        self.rejected |= found.is_none();
        Ok(Verdict::include_or(found.is_some(), Verdict::Seek))
    }

    fn hint(&mut self, key: Key<'_>) -> Option<Hint> {
        let order = |left: &[u8], right: &[u8]| as_read(left.cmp(right), self.reversed);
        for (pattern, target) in self.patterns.iter().zip(&mut self.targets) {
            match target {
                Target::Row(row) if order(key.row, row).is_lt() => {}
                Target::Exhausted => {}
                _ => *target = pattern.target(key.row, self.reversed),
            }
        }
        let rows =
            self.targets.iter().filter_map(|target| if let Target::Row(row) = target { Some(row) } else { None });
        let nearest = rows.min_by(|left, right| order(left, right));
        self.done |= nearest.is_none();
        nearest.map(|row| Hint::row(row))
    }

    fn rejects_row(&mut self) -> bool {
        self.rejected
    }

    fn reset(&mut self) {
        self.rejected = false;
    }

    fn is_done(&self) -> bool {
        self.done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_is_understood_and_zeros_are_fixed_unless_it_is_of_the_oldest() {
        let read = |mask: [u8; 2], client| {
            let given = messages::FuzzyKey { key: "ab".into(), mask: mask.to_vec().into() };
            Pattern::decode(&given, ClientVersion::parse(client)).unwrap().0
        };
        for client in ["3.0.0-beta-1", "2.4.7", "1.2.6", ""] {
            assert_eq!(read([0, 0], client), [Some(b'a'), Some(b'b')], "{client}");
            for mask in [[1, 0], [2, 255], [0, 255]] {
                assert_eq!(read(mask, client), [None, Some(b'b')], "{client}");
            }
        }
        assert_eq!([read([0, 0], "1.2.0-cdh5.16.2"), read([0, 0], "1.1.4")], [[]; 2]);
    }
}
