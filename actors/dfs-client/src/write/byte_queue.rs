//! The bytes of a file that wait to be cut into packets. Large pieces pass through without a copy.

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};

/// Copying less than this is cheaper than keeping track of it as a piece.
const SMALL_PIECE_BYTES: usize = 4 << 10;
const LARGEST_BUFFER_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct ByteQueue {
    /// None is empty.
    pieces: VecDeque<Bytes>,
    /// Follows the pieces, and gathers what is copied in.
    tail: BytesMut,
    /// Doubles with each new tail, so that a small file allocates little and a large one seldom.
    buffer_bytes: usize,
}

impl ByteQueue {
    pub fn len(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum::<usize>() + self.tail.len()
    }

    pub fn push_copy(&mut self, bytes: &[u8]) {
        if self.tail.capacity() - self.tail.len() < bytes.len() {
            self.seal_tail();
            self.buffer_bytes = (2 * self.buffer_bytes).clamp(SMALL_PIECE_BYTES, LARGEST_BUFFER_BYTES);
            self.tail = BytesMut::with_capacity(self.buffer_bytes.max(bytes.len()));
        }
        self.tail.extend_from_slice(bytes);
    }

    pub fn push(&mut self, bytes: Bytes) {
        if bytes.len() < SMALL_PIECE_BYTES {
            self.push_copy(&bytes);
        } else {
            self.seal_tail();
            self.pieces.push_back(bytes);
        }
    }

    /// Removes the first `length` bytes, as segments of whole chunks, so that each has checksums of its own. If the
    /// last chunk is short it is handed out but also stays, because the next packet must start with it again.
    pub fn take_chunks(&mut self, mut length: usize, chunk: usize) -> Vec<Bytes> {
        self.seal_tail();
        let mut segments = Vec::new();
        while length > 0 {
            let at_hand = self.pieces.front().map_or(0, Bytes::len);
            let usable = if at_hand >= length { length } else { at_hand - at_hand % chunk };
            let segment = self.take(if usable > 0 { usable } else { length.min(chunk) });
            length -= segment.len();
            let short = segment.len() % chunk;
            if short > 0 {
                self.pieces.push_front(segment.slice(segment.len() - short..));
            }
            segments.push(segment);
        }
        segments
    }

    /// Copies only if the bytes span pieces.
    fn take(&mut self, length: usize) -> Bytes {
        let first = self.take_from_one_piece(length);
        if first.len() == length {
            return first;
        }
        let mut joined = BytesMut::with_capacity(length);
        joined.extend_from_slice(&first);
        while joined.len() < length {
            joined.extend_from_slice(&self.take_from_one_piece(length - joined.len()));
        }
        joined.freeze()
    }

    fn take_from_one_piece(&mut self, most: usize) -> Bytes {
        let mut piece = self.pieces.pop_front().expect("no more is taken than was pushed");
        let taken = piece.split_to(most.min(piece.len()));
        if piece.has_remaining() {
            self.pieces.push_front(piece);
        }
        taken
    }

    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            self.pieces.push_back(self.tail.split().freeze());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_large_pieces_only_the_chunk_across_their_seam_is_copied() {
        let (first, second) = (Bytes::from(vec![1; 5000]), Bytes::from(vec![2; 5240]));
        let mut queue = ByteQueue::default();
        queue.push(first.clone());
        queue.push(second.clone());

        let segments = queue.take_chunks(10240, 512);

        assert_eq!(segments.iter().map(Bytes::len).collect::<Vec<_>>(), [4608, 512, 5120]);
        assert_eq!(segments[0].as_ptr(), first.as_ptr());
        assert_eq!(segments[2].as_ptr(), second[120..].as_ptr());
    }
}
