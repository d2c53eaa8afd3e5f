//! Cell blocks as `KeyValueCodec` lays them out: each cell behind a u32 of its length. `KeyValueCodecWithTags`
//! is the same, but its cells may have tags.

use bytes::{Buf, BufMut, Bytes};

use crate::cell::TAGS_LENGTH_BYTES;
use crate::{Cell, CellError, CellRef};

const LENGTH_BYTES: usize = 4;

/// Appends one cell to a block.
#[inline]
pub fn encode_cell(cell: CellRef<'_>, block: &mut impl BufMut) {
    block.put_u32(cell.encoded_len() as u32);
    cell.encode(block);
}

/// Appends one cell and its tags, which must be shorter than 64 KiB.
#[inline]
pub fn encode_tagged_cell(cell: CellRef<'_>, tags: &[u8], block: &mut impl BufMut) {
    if tags.is_empty() {
        return encode_cell(cell, block);
    }
    block.put_u32((cell.encoded_len() + TAGS_LENGTH_BYTES + tags.len()) as u32);
    cell.encode(block);
    block.put_u16(tags.len() as u16);
    block.put_slice(tags);
}

/// The cells of a block without tags, borrowed from it. Nothing follows an error.
#[derive(Clone, Debug)]
pub struct CellRefs<'a>(pub &'a [u8]);

impl<'a> Iterator for CellRefs<'a> {
    type Item = Result<CellRef<'a>, CellError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let block = std::mem::take(&mut self.0);
        (!block.is_empty()).then(|| {
            let (bytes, rest) = split_cell(block)?;
            match CellRef::decode(bytes)? {
                (cell, []) => {
                    self.0 = rest;
                    Ok(cell)
                }
                (_, tags) => Err(CellError::Tagged(tags.len())),
            }
        })
    }
}

/// The cells of a block, with their tags, each sharing its buffer. Nothing follows an error.
#[derive(Clone, Debug)]
pub struct Cells(pub Bytes);

impl Iterator for Cells {
    type Item = Result<Cell, CellError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut block = std::mem::take(&mut self.0);
        (!block.is_empty()).then(|| {
            let length = split_cell(&block)?.0.len();
            block.advance(LENGTH_BYTES);
            let cell = Cell::decode(block.split_to(length))?;
            self.0 = block;
            Ok(cell)
        })
    }
}

/// Takes the first cell off a block, with its tags.
#[inline]
pub fn take_tagged_cell<'a>(block: &mut &'a [u8]) -> Result<(CellRef<'a>, &'a [u8]), CellError> {
    let (cell, rest) = split_cell(block)?;
    *block = rest;
    CellRef::decode_tagged(cell)
}

#[inline]
fn split_cell(block: &[u8]) -> Result<(&[u8], &[u8]), CellError> {
    (block.split_first_chunk::<LENGTH_BYTES>())
        .and_then(|(length, rest)| rest.split_at_checked(u32::from_be_bytes(*length) as usize))
        .ok_or(CellError::Truncated)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CellType, Key};

    fn cells_and_block() -> (Vec<Cell>, Vec<u8>) {
        let key = |row| Key { row, family: b"f", qualifier: b"q", timestamp: 7, kind: CellType::Put };
        let cells = vec![Cell::new(key(b"a"), b"one").unwrap(), Cell::new(key(b"b"), b"").unwrap()];
        let mut block = Vec::new();
        cells.iter().for_each(|cell| encode_cell(cell.view(), &mut block));
        (cells, block)
    }

    #[test]
    fn a_block_gives_back_its_cells() {
        let (cells, block) = cells_and_block();
        assert!(CellRefs(&block).map(Result::unwrap).eq(cells.iter().map(Cell::view)));
        assert_eq!(Cells(block.into()).collect::<Result<Vec<_>, _>>(), Ok(cells));
    }

    #[test]
    fn tags_come_back_from_a_block_that_may_have_them() {
        let (cells, mut block) = (cells_and_block().0, Vec::new());
        encode_tagged_cell(cells[0].view(), b"tags", &mut block);
        assert_eq!(CellRefs(&block).collect::<Vec<_>>(), [Err(CellError::Tagged(6))]);
        let tagged = Cells(block.into()).next().unwrap().unwrap();
        assert_eq!((tagged.key_value(), tagged.tags()), (&cells[0].encoded()[..], &b"tags"[..]));
        assert_eq!(cells[0].tags(), b"");
        let cut = tagged.encoded().slice(..tagged.encoded().len() - 1);
        assert_eq!(Cell::decode(cut), Err(CellError::MalformedTags));
    }

    #[test]
    fn a_cut_block_ends_with_one_error() {
        let (cells, mut block) = cells_and_block();
        block.pop();
        assert_eq!(CellRefs(&block).collect::<Vec<_>>(), [Ok(cells[0].view()), Err(CellError::Truncated)]);
        assert_eq!(Cells(block.into()).collect::<Vec<_>>(), [Ok(cells[0].clone()), Err(CellError::Truncated)]);
    }
}
