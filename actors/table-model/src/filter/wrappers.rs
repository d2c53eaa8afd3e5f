//! Filters that widen another's refusal of a cell: to its row, or to the rest of the read.
//!
//! As in Apache, anything but a plain "include" counts as a refusal, and the inner filter gives no hints and drops no
//! cells at the end of a row.

use super::decode::{Decoded, Decoder};
use super::messages::{Arguments, Wrapper};
use super::{Capabilities, FilterError, Rule, Value, Verdict};
use crate::Key;

pub fn skip(arguments: &Arguments, decoder: &mut Decoder) -> Decoded {
    Ok(Box::new(Skip { inner: decoder.rule(&arguments.read::<Wrapper>()?.filter)?, rejected: false }))
}

/// Its inner filter is asked about cells only, never about a row or its key.
struct Skip {
    inner: Box<dyn Rule>,
    rejected: bool,
}

impl Rule for Skip {
    fn capabilities(&self) -> Capabilities {
        Capabilities { transforms: self.inner.capabilities().transforms, ..Capabilities::JUDGES_ROWS }
    }

    fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        let verdict = self.inner.judge(key, value)?;
        self.rejected |= verdict != Verdict::Include;
        Ok(verdict)
    }

    fn transform<'a>(&self, value: Value<'a>) -> Value<'a> {
        self.inner.transform(value)
    }

    fn rejects_row(&mut self) -> bool {
        self.rejected
    }

    fn reset(&mut self) {
        self.inner.reset();
        self.rejected = false;
    }

    fn needs_family(&self, family: &[u8]) -> bool {
        self.inner.needs_family(family)
    }
}

pub fn while_match(arguments: &Arguments, decoder: &mut Decoder) -> Decoded {
    Ok(Box::new(WhileMatch { inner: decoder.rule(&arguments.read::<Wrapper>()?.filter)?, refused: false }))
}

struct WhileMatch {
    inner: Box<dyn Rule>,
    refused: bool,
}

impl Rule for WhileMatch {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            transforms: self.inner.capabilities().transforms,
            remembers_keys: true,
            ..Capabilities::JUDGES_ROWS
        }
    }

    fn rejects_row_key(&mut self, row: &[u8]) -> Result<bool, FilterError> {
        if self.is_done() {
            return Ok(true);
        }
        self.refused = self.inner.rejects_row_key(row)?;
        Ok(self.refused)
    }

    fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        let verdict = self.inner.judge(key, value)?;
        self.refused |= verdict != Verdict::Include;
        Ok(verdict)
    }

    fn transform<'a>(&self, value: Value<'a>) -> Value<'a> {
        self.inner.transform(value)
    }

    fn rejects_row(&mut self) -> bool {
        let rejected = self.inner.rejects_row();
        self.refused |= rejected;
        rejected
    }

    fn reset(&mut self) {
        self.inner.reset();
    }

    fn is_done(&self) -> bool {
        self.refused || self.inner.is_done()
    }

    fn needs_family(&self, family: &[u8]) -> bool {
        self.inner.needs_family(family)
    }
}
