//! The seeded generator that everything random starts from.

use ndarray_rand::rand::{self, RngCore};

use crate::Shuffle;
use crate::kernels::random::derive;

/// A counter-based generator: its output is a function of the seed and the position alone.
///
/// It implements `rand`'s `RngCore`, so `ndarray-rand` and `rand`'s distributions can use it.
#[derive(Clone, Debug)]
pub struct Rng {
    key: u64,
    position: u64,
}

impl Rng {
    /// The generator for `seed`.
    pub fn seeded(seed: u64) -> Self {
        Self { key: seed, position: 0 }
    }

    /// A seed from the operating system, short enough to type and to survive JSON readers.
    pub fn fresh_seed() -> u64 {
        rand::random::<u32>().into()
    }

    /// The independent generator number `index` under this one, wherever this one has got to.
    pub fn stream(&self, index: u64) -> Self {
        Self::seeded(derive(!self.key, index))
    }

    /// The next 64 bits, to seed something else with.
    pub fn seed(&mut self) -> u64 {
        self.position += 1;
        derive(self.key, self.position)
    }

    /// A random order of the numbers below `count` that takes no memory.
    pub fn shuffle(&mut self, count: usize) -> Shuffle {
        Shuffle::new(count, self)
    }

    /// Up to `most` different numbers below `count`, in random order.
    pub fn choose(&mut self, most: usize, count: usize) -> Vec<usize> {
        self.shuffle(count).iter().take(most).collect()
    }

    /// The numbers below `count`, in random order.
    pub fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..count).collect();
        // Not `rand`'s shuffle, whose results may change between versions: a saved model's
        // orders are drawn again when it is loaded.
        for last in (1..count).rev() {
            order.swap(last, ((u128::from(self.seed()) * (last as u128 + 1)) >> 64) as usize);
        }
        order
    }
}

impl RngCore for Rng {
    fn next_u32(&mut self) -> u32 {
        self.seed() as u32
    }

    fn next_u64(&mut self) -> u64 {
        self.seed()
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        rand::rand_core::impls::fill_bytes_via_next(self, bytes);
    }
}
