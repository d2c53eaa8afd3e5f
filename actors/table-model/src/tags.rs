//! A cell's tags. The only one that has a meaning here is the cell's own time to live.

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
pub fn cell_ttl(mut tags: &[u8]) -> Option<i64> {
    loop {
        let (length, rest) = tags.split_first_chunk()?;
        let (tag, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        if let [TTL_TYPE, millis @ ..] = tag {
            return millis.try_into().ok().map(i64::from_be_bytes);
        }
        tags = rest;
    }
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
