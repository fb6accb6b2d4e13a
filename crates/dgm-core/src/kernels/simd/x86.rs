//! AVX-512 and AVX2 vectors.
//!
//! SAFETY, throughout: the instructions exist (see the parent module), and memory is touched only
//! within the slices passed in, through a lane mask where they are short.

#[path = "bf16.rs"]
mod bf16;

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::tiled::{Exact, Tiled, multiply};
use super::*;
use crate::kernels::math::{Single, single_precision_functions};
use crate::kernels::pair::Pair;
use crate::kernels::vector::Vector;

#[derive(Clone, Copy)]
pub struct Avx512(__m512);

#[derive(Clone, Copy)]
pub struct Avx2(__m256);

operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Vector<f32> for Avx512 {
    const LANES: usize = 16;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    fn load(values: &[f32]) -> Self {
        Self(match values.len() {
            16.. => unsafe { _mm512_loadu_ps(values.as_ptr()) },
            len => unsafe { _mm512_maskz_loadu_ps((1 << len) - 1, values.as_ptr()) },
        })
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        match out.len() {
            16.. => unsafe { _mm512_storeu_ps(out.as_mut_ptr(), self.0) },
            len => unsafe { _mm512_mask_storeu_ps(out.as_mut_ptr(), (1 << len) - 1, self.0) },
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(unsafe { _mm512_fmadd_ps(self.0, factor.0, term.0) })
    }

    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        let below = unsafe { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, bound.0) };
        Self(unsafe { _mm512_mask_blend_ps(below, otherwise.0, then.0) })
    }

    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        Self(unsafe { _mm512_max_ps(bound.0, self.0) })
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        Self(unsafe { _mm512_min_ps(bound.0, self.0) })
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(unsafe { _mm512_abs_ps(self.0) })
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(unsafe { _mm512_sqrt_ps(self.0) })
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        unsafe { _mm512_reduce_add_ps(self.0) }
    }

    single_precision_functions!();
}

impl Register<f32> for Avx512 {
    type Interleaved = Pair<Pair<Self>>;

    /// Interleaving the upper half of the rows with the lower half, four times, transposes them.
    #[inline(always)]
    fn transpose(read: impl Fn(usize) -> Self, mut write: impl FnMut(usize, Self)) {
        let mut block = [Self::of(0.0); 16];
        unrolled!(row < Self::LANES => block[row] = read(row));
        for _ in 0..4 {
            let before = block;
            for i in 0..8 {
                (block[2 * i], block[2 * i + 1]) = before[i].interleave(before[i + 8]);
            }
        }
        unrolled!(column < Self::LANES => write(column, block[column]));
    }
}

impl Single for Avx512 {
    #[inline(always)]
    fn power_of_two(self) -> Self {
        unsafe { Self(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0)))) }
    }

    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let mantissa =
            unsafe { _mm512_getmant_ps::<_MM_MANT_NORM_1_2, _MM_MANT_SIGN_ZERO>(self.0) };
        (Self(mantissa), Self(unsafe { _mm512_getexp_ps(self.0) }))
    }
}

impl Tiled for Avx512 {
    const TILE_VECTORS: usize = 4;
    const SPARSE_BELOW: f32 = 0.25;

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "avx512f")]
        fn run(work: impl FnOnce()) {
            work();
        }
        unsafe { run(work) }
    }

    #[inline(always)]
    fn nonzero_lanes(self) -> u64 {
        unsafe { _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.0, _mm512_setzero_ps()) }.into()
    }
}

impl Avx512 {
    /// `[a0, b0, a1, b1, …]`, in two halves.
    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        unsafe {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            let (a, b) = (self.0, other.0);
            (Self(_mm512_permutex2var_ps(a, low, b)), Self(_mm512_permutex2var_ps(a, high, b)))
        }
    }
}

impl Avx2 {
    #[inline(always)]
    fn first_lanes(len: usize) -> __m256i {
        unsafe {
            _mm256_cmpgt_epi32(
                _mm256_set1_epi32(len as i32),
                _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
            )
        }
    }
}

impl Vector<f32> for Avx2 {
    const LANES: usize = 8;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(unsafe { _mm256_set1_ps(value) })
    }

    #[inline(always)]
    fn load(values: &[f32]) -> Self {
        Self(match values.len() {
            8.. => unsafe { _mm256_loadu_ps(values.as_ptr()) },
            len => unsafe { _mm256_maskload_ps(values.as_ptr(), Self::first_lanes(len)) },
        })
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        match out.len() {
            8.. => unsafe { _mm256_storeu_ps(out.as_mut_ptr(), self.0) },
            // In pieces, as a masked store takes dozens of cycles on AMD's processors.
            len => unsafe {
                let (mut to, mut lanes) = (out.as_mut_ptr(), _mm256_castps256_ps128(self.0));
                if len & 4 != 0 {
                    _mm_storeu_ps(to, lanes);
                    (to, lanes) = (to.add(4), _mm256_extractf128_ps::<1>(self.0));
                }
                if len & 2 != 0 {
                    _mm_storeu_si64(to.cast(), _mm_castps_si128(lanes));
                    (to, lanes) = (to.add(2), _mm_movehl_ps(lanes, lanes));
                }
                if len & 1 != 0 {
                    _mm_store_ss(to, lanes);
                }
            },
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(unsafe { _mm256_fmadd_ps(self.0, factor.0, term.0) })
    }

    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        let below = unsafe { _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, bound.0) };
        Self(unsafe { _mm256_blendv_ps(otherwise.0, then.0, below) })
    }

    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        Self(unsafe { _mm256_max_ps(bound.0, self.0) })
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        Self(unsafe { _mm256_min_ps(bound.0, self.0) })
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(unsafe { _mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0) })
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(unsafe { _mm256_sqrt_ps(self.0) })
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        unsafe {
            let four =
                _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
    }

    single_precision_functions!();
}

impl Register<f32> for Avx2 {
    type Interleaved = Pair<Pair<Self>>;

    /// The four squares of 4×4 are transposed where they lie, and then two of them change places.
    #[inline(always)]
    fn transpose(read: impl Fn(usize) -> Self, mut write: impl FnMut(usize, Self)) {
        let mut block = [Self::of(0.0).0; 8];
        unrolled!(row < Self::LANES => block[row] = read(row).0);
        for _ in 0..2 {
            let before = block;
            for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
                block[to] = unsafe { _mm256_unpacklo_ps(before[from], before[from + 2]) };
                block[to + 1] = unsafe { _mm256_unpackhi_ps(before[from], before[from + 2]) };
            }
        }
        unrolled!(column < Self::LANES => {
            let (upper, lower) = (block[column % 4], block[column % 4 + 4]);
            write(column, Self(match column < 4 {
                true => unsafe { _mm256_permute2f128_ps::<0x20>(upper, lower) },
                false => unsafe { _mm256_permute2f128_ps::<0x31>(upper, lower) },
            }))
        });
    }
}

impl Single for Avx2 {
    #[inline(always)]
    fn power_of_two(self) -> Self {
        unsafe { Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0)))) }
    }

    #[inline(always)]
    fn split(self) -> (Self, Self) {
        unsafe {
            let bits = _mm256_castps_si256(self.0);
            let fraction =
                _mm256_castsi256_ps(_mm256_and_si256(bits, _mm256_set1_epi32(0x007f_ffff)));
            let exponent = _mm256_sub_epi32(_mm256_srli_epi32::<23>(bits), _mm256_set1_epi32(127));
            (Self(_mm256_or_ps(fraction, _mm256_set1_ps(1.0))), Self(_mm256_cvtepi32_ps(exponent)))
        }
    }
}

impl Tiled for Avx2 {
    const TILE_VECTORS: usize = 2;
    const SPARSE_BELOW: f32 = 0.6;

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma")]
        fn run(work: impl FnOnce()) {
            work();
        }
        unsafe { run(work) }
    }

    #[inline(always)]
    fn nonzero_lanes(self) -> u64 {
        let zeros = unsafe { _mm256_setzero_ps() };
        unsafe { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(self.0, zeros)) as u64 }
    }
}

#[inline(always)]
pub fn prefetch(address: *const f32) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
}

#[inline(always)]
fn multiply_on_avx512(product: &Gemm<f32>, c: ArrayViewMut2<f32>) -> Activation {
    match product.a.view().filter(|_| product.is_rounded && has_bf16()) {
        Some(a) => unsafe { bf16::multiply(a, product, c) },
        None => multiply::<Avx512, Exact>(product, c),
    }
}

/// The kernel sets that this processor can run, widest first.
pub fn sets() -> Vec<&'static dyn Kernels<f32>> {
    struct Avx2Kernels;
    struct Avx512Kernels;
    implement!(Avx2Kernels, "avx2", f32, Avx2, multiply::<Avx2, Exact>, #[target_feature(enable = "avx2,fma")]);
    implement!(Avx512Kernels, "avx512", f32, Avx512, multiply_on_avx512, #[target_feature(enable = "avx512f")]);

    let mut sets: Vec<&'static dyn Kernels<f32>> = Vec::new();
    if is_x86_feature_detected!("avx512f") {
        sets.push(&Avx512Kernels);
    }
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        sets.push(&Avx2Kernels);
    }
    sets
}
