//! NEON vectors.
//!
//! SAFETY, throughout: every 64-bit Arm processor has the instructions, and memory is touched only
//! within the slices passed in.

use std::arch::aarch64::*;
use std::arch::asm;
use std::ops::{Add, Div, Mul, Sub};

use super::tiled::Tiled;
use super::*;
use crate::kernels::math::{Single, single_precision_functions};
use crate::kernels::pair::Pair;
use crate::kernels::vector::Vector;

#[derive(Clone, Copy)]
pub struct Neon(float32x4_t);

operators!(Neon: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Vector<f32> for Neon {
    const LANES: usize = 4;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(unsafe { vdupq_n_f32(value) })
    }

    #[inline(always)]
    fn load(values: &[f32]) -> Self {
        let lanes = match *values {
            [a, b, c, d, ..] => [a, b, c, d],
            [a, b, c] => [a, b, c, 0.0],
            [a, b] => [a, b, 0.0, 0.0],
            [a] => [a, 0.0, 0.0, 0.0],
            [] => [0.0; 4],
        };
        Self(unsafe { vld1q_f32(lanes.as_ptr()) })
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        let mut lanes = [0.0; 4];
        unsafe { vst1q_f32(lanes.as_mut_ptr(), self.0) };
        match out {
            [_, _, _, _, ..] => out[..4].copy_from_slice(&lanes),
            [a, b, c] => [*a, *b, *c, _] = lanes,
            [a, b] => [*a, *b, ..] = lanes,
            [a] => [*a, ..] = lanes,
            [] => {}
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(unsafe { vfmaq_f32(term.0, self.0, factor.0) })
    }

    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self(unsafe { vbslq_f32(vcltq_f32(self.0, bound.0), then.0, otherwise.0) })
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(unsafe { vabsq_f32(self.0) })
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(unsafe { vsqrtq_f32(self.0) })
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        unsafe { vaddvq_f32(self.0) }
    }

    single_precision_functions!();
}

impl Register<f32> for Neon {
    type Interleaved = Pair<Pair<Self>>;

    /// Interleaving the upper half of the rows with the lower half, twice, transposes them.
    #[inline(always)]
    fn transpose(read: impl Fn(usize) -> Self, mut write: impl FnMut(usize, Self)) {
        let mut block = [read(0).0, read(1).0, read(2).0, read(3).0];
        for _ in 0..2 {
            let [a, b, c, d] = block;
            block =
                unsafe { [vzip1q_f32(a, c), vzip2q_f32(a, c), vzip1q_f32(b, d), vzip2q_f32(b, d)] };
        }
        unrolled!(column < Self::LANES => write(column, Self(block[column])));
    }
}

impl Single for Neon {
    #[inline(always)]
    fn power_of_two(self) -> Self {
        unsafe { Self(vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(self.0)))) }
    }

    #[inline(always)]
    fn split(self) -> (Self, Self) {
        unsafe {
            let mantissa = vbslq_f32(vdupq_n_u32(0x007f_ffff), self.0, vdupq_n_f32(1.0));
            let biased = vcvtq_f32_u32(vshrq_n_u32::<23>(vreinterpretq_u32_f32(self.0)));
            (Self(mantissa), Self(biased) - Self::of(127.0))
        }
    }
}

impl Tiled for Neon {
    const TILE_VECTORS: usize = 4;
    const SPARSE_BELOW: f32 = 0.3;

    #[inline(never)]
    fn apart(work: impl FnOnce()) {
        work();
    }

    #[inline(always)]
    fn nonzero_lanes(self) -> u64 {
        unsafe { vaddvq_u32(vbicq_u32(vld1q_u32([1, 2, 4, 8].as_ptr()), vceqzq_f32(self.0))) }
            .into()
    }
}

#[inline(always)]
pub fn prefetch(address: *const f32) {
    // SAFETY: a prefetch never faults.
    unsafe {
        asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// The kernel sets that this processor can run, widest first.
pub fn sets() -> Vec<&'static dyn Kernels<f32>> {
    struct NeonKernels;
    implement!(NeonKernels, "neon", f32, Neon, tiled::multiply::<Neon, tiled::Exact>, #[inline]);
    vec![&NeonKernels]
}
