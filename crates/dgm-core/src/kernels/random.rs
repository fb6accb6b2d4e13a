//! Random numbers as a function of a key and a position.

use super::vector::Vector;
use crate::Real;

/// Threefry-2×32 with 20 rounds (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3",
/// 2011). It needs only additions, rotations and exclusive-ors, so it vectorises everywhere.
#[inline(always)]
pub fn threefry(key: u64, counter: [u32; 2]) -> [u32; 2] {
    let (low, high) = (key as u32, (key >> 32) as u32);
    let keys = [low, high, low ^ high ^ 0x1bd1_1bda];
    let [mut a, mut b] = [counter[0].wrapping_add(low), counter[1].wrapping_add(high)];
    // Written out, as the loop over lanes vectorises only if it is the innermost one.
    macro_rules! rounds {
        ($($group:literal: $($rotation:literal)+;)+) => {$(
            $(a = a.wrapping_add(b); b = b.rotate_left($rotation) ^ a;)+
            a = a.wrapping_add(keys[$group % 3]);
            b = b.wrapping_add(keys[($group + 1) % 3]).wrapping_add($group);
        )+};
    }
    rounds!(1: 13 15 26 6; 2: 17 29 16 24; 3: 13 15 26 6; 4: 17 29 16 24; 5: 13 15 26 6;);
    [a, b]
}

/// A new key for each `(key, index)`.
#[inline]
pub fn derive(key: u64, index: u64) -> u64 {
    let [low, high] = threefry(key, [index as u32, (index >> 32) as u32]);
    u64::from(low) | u64::from(high) << 32
}

/// Fills `out` with numbers in the open interval (0, 1), the same on every instruction set.
#[inline(always)]
pub fn uniform<T: Real, V: Vector<T>>(key: u64, draw: u32, out: &mut [T]) {
    const COUNTERS: usize = 16;
    #[inline(always)]
    fn unit<T: Real>(bits: u32) -> T {
        T::of((((bits >> 8) | 1) as i32 as f32 / 16_777_216.0).into())
    }
    for (block, out) in out.chunks_mut(2 * COUNTERS).enumerate() {
        let mut values = [T::zero(); 2 * COUNTERS];
        for lane in 0..COUNTERS {
            let [a, b] = threefry(key, [(block * COUNTERS + lane) as u32, draw]);
            (values[lane], values[COUNTERS + lane]) = (unit(a), unit(b));
        }
        for (out, values) in out.chunks_mut(V::LANES).zip(values.chunks_exact(V::LANES)) {
            V::load(values).store(out);
        }
    }
}
