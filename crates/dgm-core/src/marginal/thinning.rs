//! Learning from a long column in bounded memory.

use crate::Rng;

/// With this many cells, the share below any value is known to a few thousandths.
const MOST_CELLS: usize = 1 << 17;

/// The cells that are not gaps. Of more than 131,072, it is a random choice of at most about that
/// many, always from the same places, and then the smallest and the largest.
pub fn thinned(cells: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let mut present = cells.filter(|cell| !cell.is_nan());
    let start = (0_usize, [f64::INFINITY, f64::NEG_INFINITY]);
    let (count, extremes) = present
        .clone()
        .fold(start, |(count, [low, high]), cell| (count + 1, [low.min(cell), high.max(cell)]));
    if count <= MOST_CELLS {
        return present.collect();
    }
    // Strides vary, so as not to fall in with any period of the rows.
    let (skips, mut rng) = (2 * count.div_ceil(MOST_CELLS) as u64 - 1, Rng::seeded(0));
    std::iter::from_fn(|| present.nth((rng.seed() % skips) as usize)).chain(extremes).collect()
}
