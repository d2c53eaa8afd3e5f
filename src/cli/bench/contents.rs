//! Each item's contents are its own window on a pool of random bytes, so making and checking them costs next to nothing.

use bytes::Bytes;

pub const MIB: usize = 1 << 20;

pub struct Pool(Bytes);

impl Pool {
    pub fn new() -> Self {
        let mut bytes = vec![0; 2 * MIB];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        Self(bytes.into())
    }

    /// `length` is at most a mebibyte.
    pub fn window(&self, item: u64, length: usize) -> &[u8] {
        &self.0[(item.wrapping_mul(7919) % MIB as u64) as usize..][..length]
    }

    pub fn shared(&self, item: u64, length: usize) -> Bytes {
        self.0.slice_ref(self.window(item, length))
    }
}
