//! Cell blocks as `KeyValueCodec` lays them out: each cell behind a u32 of its length.

use bytes::{Buf, BufMut, Bytes};

use crate::{Cell, CellError, CellRef};

const LENGTH_BYTES: usize = 4;

/// Appends one cell to a block.
#[inline]
pub fn encode_cell(cell: CellRef<'_>, block: &mut impl BufMut) {
    block.put_u32(cell.encoded_len() as u32);
    cell.encode(block);
}

/// The cells of a block, borrowed from it. Nothing follows an error.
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

/// The cells of a block, each sharing its buffer. Nothing follows an error.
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
    fn a_cut_block_ends_with_one_error() {
        let (cells, mut block) = cells_and_block();
        block.pop();
        assert_eq!(CellRefs(&block).collect::<Vec<_>>(), [Ok(cells[0].view()), Err(CellError::Truncated)]);
        assert_eq!(Cells(block.into()).collect::<Vec<_>>(), [Ok(cells[0].clone()), Err(CellError::Truncated)]);
    }
}
