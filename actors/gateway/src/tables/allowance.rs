//! A request names a row once, and each cell of the write repeats its key. So a small request can stand for a huge
//! write.

const MAX_BYTES: usize = 256 << 20;

/// What is left for the repeated keys of one request.
pub struct KeyBudget(usize);

impl Default for KeyBudget {
    fn default() -> Self {
        Self(MAX_BYTES)
    }
}

impl KeyBudget {
    /// Call it before the cells are made.
    pub fn spend(&mut self, key: &[u8], cells: usize) -> Result<(), String> {
        self.0 = self.0.checked_sub(key.len().saturating_mul(cells)).ok_or_else(|| {
            format!("the keys of the cells come to more than {MAX_BYTES} bytes: write fewer at a time")
        })?;
        Ok(())
    }
}
