//! A random order that is computed, not stored.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Rng;

/// Enough to make the orders of even a handful of numbers about equally likely.
const ROUNDS: usize = 12;

/// A permutation of the numbers below a count, any place of which is found in constant time.
///
/// A number is a line and a column of a rectangle that just holds them all. Each in turn is moved
/// by a hash of the other, which can be undone; a result past the count goes round again (Black and
/// Rogaway, "Ciphers with arbitrary finite domains", 2002).
#[derive(Clone, Debug)]
pub struct Shuffle {
    count: usize,
    sides: [u64; 2],
    key: u64,
}

impl Shuffle {
    pub(crate) fn new(count: usize, rng: &mut Rng) -> Self {
        // A side of 2 or 3 would mix slowly.
        let lines = (count as u64).isqrt().max(4);
        Self { count, sides: [lines, (count as u64).div_ceil(lines).max(4)], key: rng.seed() }
    }

    /// The number at `place`.
    ///
    /// # Panics
    /// If `place` is not below the count.
    pub fn at(&self, place: usize) -> usize {
        assert!(place < self.count, "shuffle: place {place} of {}", self.count);
        let mut number = self.scramble(place as u64);
        while number >= self.count as u64 {
            number = self.scramble(number);
        }
        number as usize
    }

    /// All the numbers, in this order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.count).map(|place| self.at(place))
    }

    /// The rows in this order, in two parts: whole groups that come to about `count` rows, and the rest. Each part has
    /// a group at least, if there are two.
    pub fn split_groups(&self, group: impl Fn(usize) -> usize, count: usize) -> [Vec<usize>; 2] {
        let mut sizes = FxHashMap::default();
        (0..self.count).for_each(|row| *sizes.entry(group(row)).or_insert(0) += 1);
        // In the rows' order, large groups would come first.
        let mut groups = Vec::from_iter(sizes);
        groups.sort_unstable_by_key(|&(group, _)| mix(self.key.wrapping_add(group as u64)));
        let (mut chosen, mut taken) = (FxHashSet::default(), 0);
        for &(group, size) in &groups {
            if taken < count && 2 * (taken + size) <= 3 * count {
                taken += size;
                chosen.insert(group);
            }
        }
        if chosen.is_empty() || chosen.len() == groups.len() {
            chosen = groups
                .iter()
                .min_by_key(|&&(_, size)| size)
                .map(|&(group, _)| group)
                .into_iter()
                .collect();
        }
        let (first, rest) = self.iter().partition(|&row| chosen.contains(&group(row)));
        [first, rest]
    }

    fn scramble(&self, number: u64) -> u64 {
        let mut parts = [number / self.sides[1], number % self.sides[1]];
        for round in 0..ROUNDS {
            let (side, other) = (self.sides[round % 2], parts[1 - round % 2]);
            let hash = mix(self.key.wrapping_add(other << 8 | round as u64));
            let moved = parts[round % 2] + ((u128::from(hash) * u128::from(side)) >> 64) as u64;
            parts[round % 2] = if moved < side { moved } else { moved - side };
        }
        parts[0] * self.sides[1] + parts[1]
    }
}

/// The multipliers and shifts of SplitMix64 (Steele, Lea and Flood, 2014), whose high bits are used.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb)
}
