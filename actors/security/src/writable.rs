//! Hadoop's `Writable` numbers and texts. A reader gives `None` for bytes that are cut short or malformed.

use bytes::Buf;

/// Small numbers take one byte. Any other has a first byte that gives its sign and length.
pub fn put_number(number: i64, out: &mut Vec<u8>) {
    if (-112..=127).contains(&number) {
        return out.push(number as u8);
    }
    let (magnitude, base) = if number < 0 { (!number, -120) } else { (number, -112) };
    let zeros = magnitude.leading_zeros() as usize / 8;
    out.push((base - (8 - zeros) as i8) as u8);
    out.extend(&magnitude.to_be_bytes()[zeros..]);
}

pub fn put_bytes(bytes: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    put_number(bytes.as_ref().len() as i64, out);
    out.extend(bytes.as_ref());
}

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn number<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let number = match self.0.try_get_i8().ok()? {
            small @ -112.. => small.into(),
            first @ -120.. => self.0.try_get_uint((-112 - first) as usize).ok()? as i64,
            first => !(self.0.try_get_uint((-120 - first) as usize).ok()? as i64),
        };
        number.try_into().ok()
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number::<usize>()?;
        self.0.split_off(..length)
    }

    pub fn text(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?.into()).ok()
    }

    /// Behind four bytes of length, of which -1 is Java's null.
    pub fn string(&mut self) -> Option<String> {
        let length = self.0.try_get_i32().ok()?.max(0) as usize;
        String::from_utf8(self.0.split_off(..length)?.into()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_hadoops_bytes() {
        let cases: [(i64, &[u8]); 6] = [
            (127, &[0x7F]),
            (-112, &[0x90]),
            (128, &[0x8F, 0x80]),
            (-113, &[0x87, 0x70]),
            (1 << 40, &[0x8A, 1, 0, 0, 0, 0, 0]),
            (i64::MIN, &[0x80, 0x7F, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF]),
        ];
        for (number, bytes) in cases {
            let mut written = Vec::new();
            put_number(number, &mut written);
            assert_eq!((&written[..], Reader(bytes).number()), (bytes, Some(number)));
            assert_eq!(Reader(&bytes[..bytes.len() - 1]).number::<i64>(), None);
        }
    }
}
