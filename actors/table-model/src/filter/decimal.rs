//! Java's `BigDecimal` as HBase stores it: an `i32` scale, then the unscaled value in two's complement.

use std::cmp::Ordering;

use num_bigint::{BigInt, BigUint, Sign};

/// Bringing two numbers to one scale takes more than linear time. This is about 150,000 digits.
const MAX_BYTES: usize = 64 << 10;

pub struct Decimal {
    unscaled: BigInt,
    scale: i64,
}

impl Decimal {
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        match bytes.split_first_chunk() {
            Some((scale, unscaled @ [_, ..])) if bytes.len() <= MAX_BYTES => {
                Ok(Self { unscaled: BigInt::from_signed_bytes_be(unscaled), scale: i32::from_be_bytes(*scale).into() })
            }
            _ => Err(format!("a value of {} bytes is no decimal number, which takes 5 to {MAX_BYTES}", bytes.len())),
        }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let sign = self.unscaled.sign();
        if sign != other.unscaled.sign() || sign == Sign::NoSign {
            return sign.cmp(&other.unscaled.sign());
        }
        let (left, right) = (self.unscaled.magnitude(), other.unscaled.magnitude());
        let shift = self.scale.abs_diff(other.scale);
        let order =
            if self.scale <= other.scale { shifted(left, shift, right) } else { shifted(right, shift, left).reverse() };
        if sign == Sign::Minus { order.reverse() } else { order }
    }
}

/// The order of `left`, which is not zero, with `digits` zeros appended, against `right`.
fn shifted(left: &BigUint, digits: u64, right: &BigUint) -> Ordering {
    // Each digit adds more than three bits, so a wild scale is never multiplied out.
    if digits * 3 >= right.bits() {
        return Ordering::Greater;
    }
    (left * BigUint::from(10u8).pow(digits as u32)).cmp(right)
}
