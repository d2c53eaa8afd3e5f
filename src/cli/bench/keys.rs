//! The rows' keys, and how often each is asked for. Both are those of YCSB's core workload.

use fastrand::Rng;

/// YCSB draws from ten billion ranks whatever the table's size, and scatters them over its rows.
const RANKS: f64 = 1e10;
const SKEW: f64 = 0.99;
/// The sum of rank^-SKEW over all of them.
const WEIGHT: f64 = 26.469_028_201_783_02;

/// The number in the key of a row: FNV-1a of its index, made positive.
pub fn id(index: u64) -> u64 {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
    index.to_le_bytes().into_iter().fold(0xCBF2_9CE4_8422_2325, mix).cast_signed().unsigned_abs()
}

pub fn key(id: u64) -> String {
    format!("user{id}")
}

pub fn id_in(key: &[u8]) -> Option<u64> {
    str::from_utf8(key.strip_prefix(b"user")?).ok()?.parse().ok()
}

/// Keys that cut a table into regions of about one size. Nine ids in ten have 19 digits.
pub fn split_keys(regions: u16) -> impl Iterator<Item = String> {
    let least = 10_u64.pow(18);
    let step = (i64::MAX as u64 - least) / u64::from(regions);
    (1..regions.into()).map(move |region: u64| key(least + region * step))
}

/// Draws ranks by the approximation of Gray et al.
pub struct Zipfian {
    rows: u64,
    weight_of_two: f64,
    stretch: f64,
}

impl Zipfian {
    pub fn new(rows: u64) -> Self {
        let weight_of_two = 1.0 + 0.5_f64.powf(SKEW);
        Self { rows, weight_of_two, stretch: (1.0 - (2.0 / RANKS).powf(1.0 - SKEW)) / (1.0 - weight_of_two / WEIGHT) }
    }

    pub fn draw_id(&self, random: &mut Rng) -> u64 {
        let share = random.f64();
        let rank = match share * WEIGHT {
            weight if weight < self.weight_of_two => u64::from(weight >= 1.0),
            _ => (RANKS * (1.0 - self.stretch * (1.0 - share)).powf(1.0 / (1.0 - SKEW))) as u64,
        };
        id(id(rank) % self.rows)
    }
}
