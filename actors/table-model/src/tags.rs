//! A cell's tags. The only one of Apache's that is served is the cell's own time to live.

const TTL_TYPE: u8 = 8;
const TTL_TAG_BYTES: usize = 2 + 1 + 8;

/// The tags of a cell that lives for `millis` after its timestamp.
pub fn ttl_tag(millis: i64) -> [u8; TTL_TAG_BYTES] {
    let mut tag = [0; TTL_TAG_BYTES];
    tag[..3].copy_from_slice(&[0, TTL_TAG_BYTES as u8 - 2, TTL_TYPE]);
    tag[3..].copy_from_slice(&millis.to_be_bytes());
    tag
}

/// For how many milliseconds after its timestamp a cell with these tags lives, if they say.
#[inline]
pub fn cell_ttl(tags: &[u8]) -> Option<i64> {
    let millis = each_tag(tags).find_map(|tag| tag.strip_prefix(&[TTL_TYPE]))?;
    millis.try_into().ok().map(i64::from_be_bytes)
}

/// The table in whose MOB files the value lies, if the cell has only a pointer to it.
pub fn mob_table(tags: &[u8]) -> Option<&[u8]> {
    each_tag(tags).find(|tag| tag.starts_with(&[5])).and(each_tag(tags).find_map(|tag| tag.strip_prefix(&[6])))
}

/// Why a cell with these tags cannot be stored: Apache would hide it from some readers, or give another value for it.
pub fn objection_to_tags(tags: &[u8]) -> Option<&'static str> {
    let pointer = || each_tag(tags).find(|tag| tag.starts_with(&[5]));
    restriction_in_tags(tags)
        .or_else(|| pointer().map(|_| "which only points to its value in a MOB file: use `howdah migrate tables`"))
}

/// The part of [`objection_to_tags`] that is about who may read.
pub fn restriction_in_tags(tags: &[u8]) -> Option<&'static str> {
    each_tag(tags).find_map(|tag| match tag {
        [1, ..] => Some("whose ACL is not served"),
        [2 | 4 | 7, ..] => Some("whose visibility labels are not served"),
        _ => None,
    })
}

/// Each starts with its type.
#[inline]
fn each_tag(mut tags: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = tags.split_first_chunk()?;
        let (tag, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        tags = rest;
        Some(tag)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_to_live_is_found_among_other_tags() {
        assert_eq!(&ttl_tag(258), b"\0\x09\x08\0\0\0\0\0\0\x01\x02");
        let tags = [&b"\0\x03\x01ab"[..], &ttl_tag(258)].concat();
        assert_eq!(cell_ttl(&tags), Some(258));
        assert!((0..tags.len()).all(|length| cell_ttl(&tags[..length]).is_none()));
    }
}
