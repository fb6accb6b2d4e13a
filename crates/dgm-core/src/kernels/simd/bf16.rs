//! Products of bfloat16 factors, with AVX-512 BF16.
//!
//! One instruction multiplies two pairs of them in each lane. So each matrix is folded to half its depth, with the
//! two halves sharing each lane, and the usual tiles multiply the folded matrices.

use std::arch::x86_64::*;
use std::mem::transmute;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::Avx512;
use crate::kernels::Gemm;
use crate::kernels::operand::Operand;
use crate::kernels::simd::tiled::{self, Arithmetic};
use crate::kernels::vector::{Vector, for_each_span};
use crate::{Activation, Var};

struct Pairs;

impl Arithmetic<Avx512> for Pairs {
    #[inline(always)]
    fn mul_add(a: Avx512, b: Avx512, sum: Avx512) -> Avx512 {
        let pairs = |lanes: Avx512| unsafe { transmute::<__m512, __m512bh>(lanes.0) };
        Avx512(unsafe { _mm512_dpbf16_ps(sum.0, pairs(a), pairs(b)) })
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
        fn run(work: impl FnOnce()) {
            work();
        }
        unsafe { run(work) }
    }
}

/// Like [`tiled::multiply`], for an `a` and a B that are each contiguous along one axis.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
pub fn multiply(a: ArrayView2<f32>, product: &Gemm<f32>, c: ArrayViewMut2<f32>) -> Activation {
    let (a, b) = (Folded::new(a.t()), Folded::new(product.b));
    let folded = product.with_factors(Operand::Strided(a.view().reversed_axes()), b.view());
    tiled::multiply::<Avx512, Pairs>(&folded, c)
}

/// A matrix of k rows as ⌈k/2⌉ rows of pairs, which lie in memory in the order that it did.
struct Folded {
    lines: Var<f32>,
    is_transposed: bool,
}

impl Folded {
    #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
    fn new(matrix: ArrayView2<f32>) -> Self {
        let is_transposed = matrix.strides()[1] != 1;
        let (upper, lower) = matrix.split_at(Axis(0), matrix.nrows().div_ceil(2));
        let [upper, lower] =
            [upper, lower].map(|half| if is_transposed { half.reversed_axes() } else { half });
        let (count, width) = upper.dim();
        let mut lines = Var::scratch([count, width]);
        // Lane i takes the i-th of the first sixteen numbers, and the i-th of the second.
        let order: [i16; 32] = std::array::from_fn(|i| (i / 2 + i % 2 * 16) as i16);
        let order = unsafe { transmute::<[i16; 32], __m512i>(order) };
        let mut seconds =
            lower.outer_iter().map(|line| line.to_slice().expect("a contiguous line"));
        for (first, out) in upper.outer_iter().zip(lines.values_mut().chunks_exact_mut(width)) {
            let first = first.to_slice().expect("a contiguous line");
            let second = seconds.next().unwrap_or_default();
            for_each_span(
                width,
                Avx512::LANES,
                #[inline(always)]
                |start, end| {
                    let second = Avx512::load(second.get(start..).unwrap_or_default());
                    let rounded = _mm512_cvtne2ps_pbh(second.0, Avx512::load(&first[start..end]).0);
                    let rounded = unsafe { transmute::<__m512bh, __m512i>(rounded) };
                    Avx512(_mm512_castsi512_ps(_mm512_permutexvar_epi16(order, rounded)))
                        .store(&mut out[start..end]);
                },
            );
        }
        Self { lines, is_transposed }
    }

    fn view(&self) -> ArrayView2<'_, f32> {
        if self.is_transposed { self.lines.matrix().reversed_axes() } else { self.lines.matrix() }
    }
}
